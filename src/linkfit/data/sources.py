"""Whatever a user passes as `data`, opened without reading its rows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from linkfit.data.partitions import Partitions, Whole
from linkfit.data.table import Table, check_columns, column_names, from_frame


class Source:
    """A frame in memory."""

    def __init__(self, data: Any):
        self.data, self.columns = data, column_names(data)
        self.paths: list[Path] = []

    def table(self, wanted: Sequence[str]) -> Table:
        """These columns, whole."""
        return from_frame(self.data, wanted)

    def tables(self, wanted: Sequence[str], stream: bool | None = None) -> Partitions[Table]:
        """These columns, in partitions if the source is too large to load."""
        return Whole(self.table(wanted))


class FileSource(Source):
    def __init__(self, file: Any):
        self.data, self.columns, self.paths = file, file.columns, file.paths

    def table(self, wanted: Sequence[str]) -> Table:
        check_columns(wanted, self.columns)
        loaded = self.data.load(wanted or self.columns[:1])
        return Table(dict(loaded.frame.items()), loaded.frame.index, loaded.marks, loaded.locate)


def open_data(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        from linkfit.data.files import File

        return FileSource(File(data))
    return Source(data)
