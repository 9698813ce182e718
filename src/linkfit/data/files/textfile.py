"""The bytes and lines of a text file, which may be compressed or come down a pipe."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from linkfit.data.files.layout import LONGEST_LINE, SAMPLE_ROWS, find_delimiter, single_spaced
from linkfit.data.files.reader import reading
from linkfit.errors import DataError, listing

_RUN_BYTES = 1 << 23
_LINE_BYTES = 1 << 14  # the room for the rest of the last line, which grows if need be


def occurrences(run: bytes, character: str) -> int:
    """Unlike `bytes.count`, this lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(run, np.uint8) == ord(character)))


def _whole_lines(source: Any) -> Any:
    """The next run in UTF-8, up to the end of a line. Bytes are read in place, since a copy takes fresh pages."""
    if isinstance(source, io.TextIOBase):
        return (source.read(_RUN_BYTES) + source.readline()).encode()
    run = bytearray(_RUN_BYTES + _LINE_BYTES)
    length = source.readinto(memoryview(run)[:_RUN_BYTES])
    run[length:] = source.readline()
    return run


def _unzip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise DataError(f"{path} must hold one table, but holds {listing(members) or 'nothing'}. Unpack it.")
        return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(pa.input_stream(path, compression="zstd")),
    ".zip": _unzip,
}


@dataclass(frozen=True)
class TextFile:
    """A path, or the bytes of what can be read only once."""

    name: str
    content: Path | bytes
    encoding: str

    @property
    def size(self) -> int:
        if isinstance(self.content, bytes):
            return len(self.content)
        # Few formats record the unpacked size, and tables of numbers shrink to about a quarter.
        return self.content.stat().st_size * (4 if self.content.suffix.lower() in DECOMPRESSORS else 1)

    def _open(self) -> Any:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return DECOMPRESSORS.get(self.content.suffix.lower(), partial(open, mode="rb"))(self.content)

    @contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        with reading(self.name, "a table in text"), io.TextIOWrapper(self._open(), self.encoding, newline="") as text:
            try:
                yield text
            except UnicodeError:
                raise self._not_text() from None

    def runs(self) -> Iterator[bytes]:
        """Some megabytes of whole rows at a time, in UTF-8."""
        with self._text() as text:
            source: Any = text.buffer if self.encoding == "utf-8" else text
            encoded = bytes if source is text.buffer else str.encode
            while run := _whole_lines(source):
                rest, is_quoted = bytearray(), b'"' in run and occurrences(run, '"') % 2
                while is_quoted and len(rest) < LONGEST_LINE and (line := encoded(source.readline())):
                    rest += line
                    is_quoted ^= line.count(b'"') % 2
                yield run + rest if rest else run

    def lines(self) -> Iterator[str]:
        with self._text() as text:
            for number, line in enumerate(text):
                if "\0" in line:
                    raise self._not_text()
                yield line if number else line.removeprefix("\ufeff")

    def delimited(self, delimiter: str | None) -> tuple["TextFile", str]:
        """The file with its delimiter. PyArrow knows neither runs of spaces nor one before a quote, so those go."""
        if not (head := list(islice(self.lines(), SAMPLE_ROWS))):
            raise DataError(f"{self.name} is empty.")
        if (delimiter := delimiter or find_delimiter(head)) == " ":
            text = "".join(map(single_spaced, self.lines()))
        elif any(re.search(f'(^|{re.escape(delimiter)}) +"', line) for line in head if ' "' in line):
            text = re.sub(f'(^|{re.escape(delimiter)}) *("(?:[^"]|"")*")', r"\1\2", "".join(self.lines()), flags=re.M)
        else:
            return self, delimiter
        return TextFile(self.name, text.encode(), "utf-8"), delimiter

    def _not_text(self) -> DataError:
        return DataError(
            f"{self.name} is not {self.encoding} text. Give its encoding, such as encoding='cp1252' or 'utf-16' "
            "(--encoding). A workbook or other binary file needs its usual extension."
        )
