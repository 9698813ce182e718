"""The bytes and lines of a text file, which may be compressed or come down a pipe."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from linkfit.data.files.source import reading
from linkfit.errors import DataError, listing


def _unzip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise DataError(f"{path} must hold one table, but holds {listing(members) or 'nothing'}. Unpack it.")
        return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _unzip,
}


@dataclass(frozen=True)
class TextFile:
    name: str
    content: Path | bytes
    encoding: str

    @property
    def size(self) -> int:
        if isinstance(self.content, bytes):
            return len(self.content)
        # Few formats record the unpacked size, and tables of numbers shrink to about a quarter.
        return self.content.stat().st_size * (4 if self.content.suffix.lower() in DECOMPRESSORS else 1)

    def open(self) -> Any:
        """A binary stream."""
        if isinstance(self.content, bytes):
            return pa.BufferReader(self.content)
        if decompress := DECOMPRESSORS.get(self.content.suffix.lower()):
            return decompress(self.content)
        return pa.OSFile(str(self.content))

    def runs_of_lines(self, size: int) -> list[tuple[int, int]]:
        """Byte ranges of about this size that end with a line; none if the file cannot be entered part-way."""
        if isinstance(self.content, bytes) or self.content.suffix.lower() in DECOMPRESSORS or self.encoding != "utf-8":
            return []
        edges, end = [0], self.size
        with self.content.open("rb") as file:
            while edges[-1] < end:
                file.seek(edges[-1] + size)
                edges.append(min(edges[-1] + size + len(file.readline()), end))
        return list(pairwise(edges))

    def lines(self) -> Iterator[str]:
        with reading(self.name, "a table in text"), io.TextIOWrapper(self.open(), self.encoding, newline="") as text:
            try:
                for number, line in enumerate(text):
                    if "\0" in line:
                        raise self._not_text()
                    yield line if number else line.removeprefix("\ufeff")
            except UnicodeError:
                raise self._not_text() from None

    def _not_text(self) -> DataError:
        return DataError(
            f"{self.name} is not {self.encoding} text. Give its encoding, such as encoding='cp1252' or 'utf-16' "
            "(--encoding). A workbook or other binary file needs its usual extension."
        )
