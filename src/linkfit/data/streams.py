"""Files and Polars queries, read in blocks at every pass."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from linkfit.data.fingerprints import Fingerprint
from linkfit.data.table import Table, from_frame
from linkfit.errors import DataError
from linkfit.progress import progress

if TYPE_CHECKING:
    from linkfit.data.files import File

_BLOCK_NUMBERS = 4_000_000
_FEWEST_ROWS, _MOST_ROWS = 4_096, 500_000


def block_rows(columns: int) -> int:
    return min(max(_BLOCK_NUMBERS // max(columns, 1), _FEWEST_ROWS), _MOST_ROWS)


class Stream(ABC):
    """Rows that are read in blocks, the same at every pass. Calling it starts one. A row's label is its position."""

    changed: str  # the message for when a pass does not

    def __init__(self, wanted: Sequence[str]):
        self.wanted, self.passes = wanted, 0
        self._first: Fingerprint | None = None

    @abstractmethod
    def _tables(self, rows: int) -> Iterator[Table]: ...

    def __call__(self) -> Iterator[Table]:
        self.passes += 1
        blocks, seen = self._fingerprinted(), Fingerprint()
        fetch: Any = partial(copy_context().run, next, blocks, None)  # with the caller's number of threads
        with (
            progress(f"Reading the data, pass {self.passes}", self._first.rows if self._first else None) as advance,
            ThreadPoolExecutor(1, "linkfit-reader") as reader,
        ):
            ahead = reader.submit(fetch)
            while block := ahead.result():
                ahead = reader.submit(fetch)
                table, fingerprint = block
                yield table
                seen += fingerprint
                advance(table.rows)
        self._check_pass(seen)
        if not seen.rows:
            yield from_frame(pd.DataFrame(columns=self.wanted, dtype=float), self.wanted)

    def _check_pass(self, seen: Fingerprint) -> None:
        self._first = self._first or seen
        if seen != self._first:
            raise DataError(self.changed)

    def _fingerprint(self, table: Table) -> Fingerprint:
        return Fingerprint.of(table)

    def _fingerprinted(self) -> Iterator[tuple[Table, Fingerprint]]:
        return ((table, self._fingerprint(table)) for table in self._tables(block_rows(len(self.wanted))))


class FileStream(Stream):
    """A file, which must not be written to between passes."""

    def __init__(self, file: "File", wanted: Sequence[str], how: dict[str, Any]):
        super().__init__(wanted)
        self.file, self.how, self.changed = file, how, _changed_file(file.name)
        self._stamps = {path: _stamp(path) for path in file.paths}

    def _check_pass(self, seen: Fingerprint) -> None:
        self._check_stamps()
        super()._check_pass(seen)

    def _tables(self, rows: int) -> Iterator[Table]:
        self._check_stamps()
        start = 0
        try:
            for loaded in self.file.batches(self.wanted, rows, **self.how):
                index = pd.RangeIndex(start, start := start + len(loaded.frame))
                yield Table(dict(loaded.frame.items()), index, loaded.marks, loaded.locate)
        except DataError:
            self._check_stamps()  # a file that is being rewritten looks damaged
            raise

    def _fingerprint(self, table: Table) -> Fingerprint:
        """Only the count: any write to a file changes its stamp, and hashing the rows costs a fifth of a pass."""
        return Fingerprint(table.rows)

    def _check_stamps(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise DataError(_changed_file(path))


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _changed_file(name: object) -> str:
    return (
        f"{name} has changed or gone since it was first read, and a streamed fit reads it again for every step and "
        "statistic. Fit again, on a copy if something is still writing to it."
    )


class QueryStream(Stream):
    """A Polars LazyFrame."""

    changed = (
        "The LazyFrame gave other rows than when it was first run: a file under it has changed, or it has a step that "
        "varies from run to run. Write it out with sink_parquet() and fit that file, or pass stream=False."
    )

    def __init__(self, query: Any, wanted: Sequence[str]):
        super().__init__(wanted)
        self.query = query

    def _tables(self, rows: int) -> Iterator[Table]:
        start = 0
        with running_query():
            for frame in self.query.collect_batches(chunk_size=rows):
                table = from_frame(frame, self.wanted, partial(_query_row, start))
                table.index = pd.RangeIndex(start, start := start + table.rows)
                yield table


def _query_row(start: int, position: int) -> str:
    return f"row {start + position}"


@contextmanager
def running_query() -> Iterator[None]:
    from polars.exceptions import PolarsError

    try:
        yield
    except (PolarsError, OSError) as error:
        raise DataError(f"The LazyFrame cannot be run: {str(error).partition(chr(10))[0]}") from error
