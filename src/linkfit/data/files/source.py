"""What the reader of every format is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import pandas as pd
import pyarrow as pa

from linkfit.errors import DataError, LinkfitError, OptionError, check_choice

Marks = dict[str, int]
Column = tuple[pd.Series | pd.Categorical, Marks]


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say of itself; `read` describes each field."""

    sheet: str | int | None = None
    encoding: str = "utf-8"
    na: tuple[str, ...] | None = None
    delimiter: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.na is not None:
            marks = self.na if isinstance(self.na, Iterable) and not isinstance(self.na, str) else [self.na]
            object.__setattr__(self, "na", tuple(str(mark).strip() for mark in marks))
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if (mark := self.delimiter) is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise OptionError(f"delimiter={mark!r} must be one character, such as ';', or 'tab'.")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, ".,")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise OptionError(f"encoding={self.encoding!r} is not known. Usual ones are 'cp1252', 'utf-16'.") from None


@dataclass(frozen=True)
class Loaded:
    """Rows of a file, and how often each column held each mark of a missing value."""

    frame: pd.DataFrame
    marks: dict[str, Marks]
    _locate: Callable[[int], str]

    @classmethod
    def of(cls, names: Sequence[str], columns: Sequence[Column], rows: int, locate: Callable[[int], str]) -> "Loaded":
        """Put columns side by side without copying them. Names may repeat."""
        frame = pd.DataFrame(dict(enumerate(values for values, _ in columns)), index=pd.RangeIndex(rows), copy=False)
        frame.columns = pd.Index(names, dtype="str")
        return cls(frame, {name: marks for name, (_, marks) in zip(names, columns, strict=True) if marks}, locate)

    def locate(self, position: int) -> str:
        """Where the file's owner finds a row of the frame, such as "line 14 of deaths.csv"."""
        return self._locate(int(position))


class Source(Protocol):
    """One format's reader. Columns are asked for by their position in `names`."""

    names: list[str]
    size: int
    streams: bool

    def load(self, wanted: Sequence[int], strict: bool) -> Loaded:
        """Every row. A column with no one meaning is an error if `strict`, and is otherwise left as it is."""

    def batches(self, wanted: Sequence[int], rows: int) -> Iterator[Loaded]:
        """The same values, at most `rows` at a time."""


@contextmanager
def reading(name: object, kind: str) -> Iterator[None]:
    """Blame the file for a library's failure on it: fed damaged bytes, they raise errors of every type."""
    try:
        yield
    except (LinkfitError, MemoryError):
        raise
    except PermissionError:
        raise DataError(f"There is no permission to read {name}. Is it open in another program?") from None
    except Exception as error:
        cause = str(error).partition("\n")[0][:160]
        raise DataError(f"{name} is damaged or is not {kind} ({cause!r}). Save or fetch it again.") from error


def regroup(tables: Iterable[pa.Table], rows: int) -> Iterator[tuple[int, pa.Table]]:
    """Cut a run of tables into pieces of `rows`, each with the position of its first row."""
    start, held, count = 0, [], 0
    for table in tables:
        held.append(table)
        count += table.num_rows
        while count >= rows:
            joined = pa.concat_tables(held)
            yield start, joined.slice(0, rows)
            start, held, count = start + rows, [joined.slice(rows)], count - rows
    if count:
        yield start, pa.concat_tables(held)
