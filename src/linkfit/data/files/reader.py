"""What the reader of every format is given, and what it gives back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linkfit.data.labels import NUMBER, as_label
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


class Request(NamedTuple):
    """What to read from a file. Columns are given by their position among its names."""

    columns: Sequence[int]
    labels: Collection[str] = ()  # the columns whose numbers name something, and so keep their spelling
    text: Collection[str] = ()  # those that hold words, even where all of them could be numbers
    every_row: bool = False  # keep empty rows and totals, so that an output lines up with the file
    rows: int | None = None  # the most in one block; by default all
    strict: bool = True  # a column with no one meaning is an error, rather than left as it is
    verbatim: bool = False  # text stays exactly as it was written


class Loaded(NamedTuple):
    """Rows of a file, how often each column held each mark of a missing value, and where each row is."""

    frame: pd.DataFrame
    marks: dict[str, Marks]
    locate: Callable[[int], str]

    @classmethod
    def of(cls, names: Sequence[str], columns: Sequence[Column], rows: int, locate: Callable[[int], str]) -> "Loaded":
        """Put columns side by side without copying them. Names may repeat."""
        frame = pd.DataFrame(dict(enumerate(values for values, _ in columns)), index=pd.RangeIndex(rows), copy=False)
        frame.columns = pd.Index(names)
        return cls(frame, {name: dict(marks) for name, (_, marks) in zip(names, columns, strict=True) if marks}, locate)

    def split(self, rows: int | None) -> Iterator["Loaded"]:
        """In blocks of at most this many rows. The first has the counts of all the marks."""
        if rows is None:
            yield self
            return
        for start in range(0, len(self.frame), rows):
            frame = self.frame.iloc[start : start + rows].reset_index(drop=True)
            yield Loaded(frame, {} if start else self.marks, partial(_shifted, self.locate, start))


def _shifted(locate: Callable[[int], str], start: int, row: int) -> str:
    return locate(start + row)


class FormatReader(Protocol):
    """One format's reader."""

    names: list[str]
    size: int  # roughly the bytes of data
    streams: bool  # whether its blocks take bounded memory

    def blocks(self, request: Request) -> Iterator[Loaded]: ...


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


def without(cells: pa.ChunkedArray, marks: Sequence[str]) -> tuple[pa.ChunkedArray, Marks]:
    """Null in place of each mark, and how often the visible ones were met. Among numbers, "-99" is -99."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        numbers = pa.array([float(mark) for mark in marks if NUMBER.fullmatch(mark)], pa.float64())
        kind = cells.type if pa.types.is_floating(cells.type) else pa.float64()
        marked = pc.is_in(cells.cast(kind, safe=False), numbers.cast(kind))
    elif pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        marked = pc.is_in(cells, pa.array(marks, cells.type))
    else:
        return cells, {}
    if not pc.any(marked).as_py():
        return cells, {}
    met = pc.value_counts(cells.filter(marked)).to_pylist()
    counts = {str(as_label(each["values"])): each["counts"] for each in met if each["values"] != ""}
    return pc.if_else(marked, None, cells), counts
