"""Whatever a user passes as `data`, opened without reading its rows."""

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linkfit.data.partitions import Partitions, Streamed, Whole
from linkfit.data.streams import FileStream, QueryStream, running_query
from linkfit.data.table import Table, check_columns, column_names, from_frame, stacked
from linkfit.errors import DataError, check_choice

if TYPE_CHECKING:
    from linkfit.data.files import File

LARGE_BYTES = 250_000_000  # of the columns used
_TEXT_ALLOWANCE = 6  # text takes over twice the bytes of its numbers, and far longer to parse again at every pass


class Source:
    """A frame in memory."""

    def __init__(self, data: Any):
        self.data, self.columns = data, self._names(data)
        self.paths: list[Path] = []

    def table(self, wanted: Sequence[str], labels: Collection[str] = (), every_row: bool = False) -> Table:
        """These columns, whole.

        From a file, those in `labels` keep their numbers as written, and `every_row` keeps empty rows and totals.
        """
        return self._load(self._checked(wanted), labels=labels, every_row=every_row)

    def tables(
        self, wanted: Sequence[str], labels: Collection[str] = (), stream: bool | None = None, every_row: bool = False
    ) -> Partitions[Table]:
        """The same, in partitions if the source is too large to load or `stream` asks for that."""
        check_choice("stream", stream, (None, True, False))
        wanted, how = self._checked(wanted), {"labels": labels, "every_row": every_row}
        parts = None if stream is False else self._partitions(wanted, bool(stream), **how)
        return parts or Whole(self._load(wanted, **how))

    def _checked(self, wanted: Sequence[str]) -> Sequence[str]:
        """With no column wanted, one is read to count the rows."""
        check_columns(wanted, self.columns)
        return list(dict.fromkeys(wanted)) or self.columns[:1]

    def _names(self, data: Any) -> list[str]:
        return column_names(data)

    def _load(self, wanted: Sequence[str], **how: Any) -> Table:
        return from_frame(self.data, wanted).copied_if_small()

    def _partitions(self, wanted: Sequence[str], insist: bool, **how: Any) -> Partitions[Table] | None:
        return None


class FileSource(Source):
    """A file, or the Parquet files of a folder."""

    def __init__(self, file: "File", text: Collection[str] = ()):
        self.data, self.columns, self.paths, self._text = file, file.columns, file.paths, text

    def _bytes(self, wanted: Sequence[str]) -> int:
        return self.data.reader.size * len(wanted) // len(self.columns)

    def _load(self, wanted: Sequence[str], **how: Any) -> Table:
        _check_room(self.data.name, self._bytes(wanted))
        frame, marks, locate = self.data.load(wanted, text=self._text, **how)
        return Table(dict(frame.items()), frame.index, marks, locate)

    def _partitions(self, wanted: Sequence[str], insist: bool, **how: Any) -> Partitions[Table] | None:
        size, largest = self._bytes(wanted), LARGE_BYTES * (_TEXT_ALLOWANCE if self.data.is_text else 1)
        if self.data.reader.streams and (insist or size > largest or not _has_room(size)):
            return Streamed(FileStream(self.data, wanted, how | {"text": self._text}))
        return None


class QuerySource(Source):
    """A Polars LazyFrame."""

    def _names(self, data: Any) -> list[str]:
        with running_query():
            return data.collect_schema().names()

    def _query(self, wanted: Sequence[str]) -> Any:
        import polars

        # By position, since Polars takes a name such as "^a$" for a pattern.
        return self.data.select(polars.nth([self.columns.index(name) for name in wanted]))

    def _load(self, wanted: Sequence[str], **how: Any) -> Table:
        import polars

        with running_query():
            rows = self.data.select(polars.len()).collect(engine="streaming").item()
            _check_room("the LazyFrame", 8 * rows * len(wanted))
            return from_frame(self._query(wanted).collect(), wanted)

    def _partitions(self, wanted: Sequence[str], insist: bool, **how: Any) -> Partitions[Table] | None:
        # Before 1.38, Polars ends its batches quietly at a damaged file, so such a query is loaded whole.
        can_stream = tuple(map(int, sys.modules["polars"].__version__.split(".")[:2])) >= (1, 38)
        return Streamed(QueryStream(self._query(wanted), wanted)) if can_stream else None


class DaskSource(Source):
    """A Dask frame."""

    def _names(self, data: Any) -> list[str]:
        return [str(name) for name in data.columns]

    def _load(self, wanted: Sequence[str], **how: Any) -> Table:
        parts = self._partitions(wanted, True)
        _check_room("the Dask frame", 8 * len(wanted) * parts.reduce(lambda table: table.rows))
        return from_frame(stacked(list(parts.map(Table.frame))), wanted)

    def _partitions(self, wanted: Sequence[str], insist: bool, **how: Any) -> Partitions[Table]:
        from linkfit.data.cluster import Distributed

        # In another order than the frame's, each pass would copy them.
        return Distributed.of(self.data[list(self.data.columns[sorted(map(self.columns.index, wanted))])], wanted)


def _free_bytes() -> int:
    import psutil

    return psutil.virtual_memory().available


def _has_room(size: int) -> bool:
    """While they are loaded, the columns are held twice."""
    return size <= LARGE_BYTES or 2 * size <= _free_bytes()


def _check_room(name: str, size: int) -> None:
    if not _has_room(size):
        needed, free = 2 * size, _free_bytes()
        raise DataError(
            f"Loading the columns used from {name} takes about {needed / 1e9:.3g} GB of memory, and {free / 1e9:.3g} "
            "GB is free. Only fits without group-level terms, method='poisson' or sampling work in blocks, from "
            "Parquet, CSV, a LazyFrame or Dask. Use such a fit (cluster= allows for groups), or fewer rows."
        )


def _is_from(module: str, kind: str, data: Any) -> bool:
    """Whether the data are of a class in an optional library, which is not imported just to ask."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], kind))


def open_data(data: Any, text: Collection[str] = ()) -> Source:
    """A file's columns that are in `text` are read as text, even if every cell could be a number."""
    if isinstance(data, FileSource) and text:
        return FileSource(data.data, text)
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        from linkfit.data.files import File

        return FileSource(File(data), text)
    if _is_from("polars", "LazyFrame", data):
        return QuerySource(data)
    return DaskSource(data) if _is_from("dask.dataframe", "DataFrame", data) else Source(data)
