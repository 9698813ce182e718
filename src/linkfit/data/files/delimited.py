"""CSV and its kin. Python's parser reads the first lines and explains faults; PyArrow's reads the rest."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from linkfit.data.files.cells import NUMBER_MARKS, is_number
from linkfit.data.files.layout import LONGEST_LINE, SAMPLE_ROWS, Record, find_delimiter, records
from linkfit.data.files.source import ReadOptions, reading
from linkfit.data.files.text import Grid, TextTable, as_cells
from linkfit.data.files.textfile import TextFile
from linkfit.errors import DataError

# PyArrow reads some tens of blocks ahead, which is what a stream's memory comes to.
_STREAM_BLOCK = 1 << 20


def open_text(file: TextFile, options: ReadOptions) -> "Delimited | Grid":
    lines = list(islice(file.lines(), SAMPLE_ROWS))
    if not lines:
        raise DataError(f"{file.name} is empty.")
    delimiter = options.delimiter or find_delimiter(lines)
    rows = records(file.lines(), delimiter, file.name)
    # PyArrow knows neither runs of spaces nor a space before an opening quote.
    if delimiter == " " or any(f'{delimiter} "' in line for line in lines):
        return Grid(file.name, list(rows), options, delimiter)
    return Delimited(file, list(islice(rows, SAMPLE_ROWS)), options, delimiter)


class Delimited(TextTable):
    delimiter: str

    def __init__(self, file: TextFile, head: Sequence[Record], options: ReadOptions, delimiter: str) -> None:
        super().__init__(file.name, head, options, delimiter)
        self.size, self.streams = file.size, isinstance(file.content, Path)
        self._file = file
        self._skipped_lines = next((number - 1 for number, _ in head[self.layout.header + 1 :]), 0)
        self._checked = False

    def table(self, positions: Sequence[int]) -> pa.Table:
        # Parse fractions straight to float64, and split blocks at any line end. If the file proves
        # less simple than its first rows, read it again as text.
        fractions = [at for at in positions if self._starts_with_fractions(at)]
        with reading(self.name, "a table in text"), suppress(pa.ArrowInvalid, UnicodeError):
            with self._file.open(whole=True) as stream:
                table = csv.read_csv(stream, **self._settings(positions, fractions, LONGEST_LINE, multiline=False))
            if not any(pc.any(pc.is_nan(table[str(at)])).as_py() for at in fractions):
                return self._tidy(table, 0)
        return super().table(positions)

    def tables(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        start = 0
        for table in self._stream(positions):
            yield self._tidy(table, start)
            start += table.num_rows

    def locate(self, row: int) -> str:
        numbers = (number for number, cells in self._records() if any(cells))
        with suppress(DataError, StopIteration):
            return f"line {next(islice(numbers, row, None))} of {self.name}"
        return f"row {row + 1} under the header of {self.name}"

    def _starts_with_fractions(self, at: int) -> bool:
        cells = self._sampled(at)
        if any(map(is_number, self.conventions.na or ())) or not set(cells).isdisjoint(NUMBER_MARKS):
            return False
        evidence = self.conventions.weigh(as_cells(self.sample, at))
        return evidence.decimals == {"."} and self.conventions.notation(evidence) == "plain"

    def _settings(self, positions: Sequence[int], floats: Sequence[int], block: int, multiline: bool) -> dict[str, Any]:
        # The last column comes too: a stray quote there swallows rows and leaves the width right.
        types = {str(at): pa.float64() if at in floats else pa.large_string() for at in (*positions, self._last)}
        return {
            "read_options": csv.ReadOptions(
                column_names=[str(at) for at in range(self.layout.width)],
                skip_rows=self._skipped_lines,
                block_size=block,
                encoding=self._file.encoding,
            ),
            "parse_options": csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=multiline, invalid_row_handler=self._skip_if_empty
            ),
            "convert_options": csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""]),
        }

    @property
    def _last(self) -> int:
        return self.layout.width - 1

    def _skip_if_empty(self, row: Any) -> str:
        return "error" if re.sub(rf'[\s"{re.escape(self.delimiter)}]', "", row.text) else "skip"

    def _stream(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        with self._explaining(), self._file.open() as stream:
            for batch in csv.open_csv(stream, **self._settings(positions, [], _STREAM_BLOCK, multiline=True)):
                yield pa.Table.from_batches([batch])

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        with reading(self.name, "a table in text"):
            try:
                yield
            except (pa.ArrowInvalid, UnicodeError):
                self._check()
                raise

    def _records(self) -> Iterator[Record]:
        return islice(records(self._file.lines(), self.delimiter, self.name), self.layout.header + 1, None)

    def _check(self) -> None:
        """Raise the file's first fault, with its line."""
        if not self._checked:
            for number, row in self._records():
                self.check_width(number, row)
            self._checked = True

    def _tidy(self, table: pa.Table, start: int) -> pa.Table:
        """Drop the rows that are empty in every column, read or not."""
        text = [cells for cells in table.columns if not pa.types.is_floating(cells.type)]
        if not self._checked and any(pc.any(pc.match_substring_regex(cells, "[\r\n]")).as_py() for cells in text):
            self._check()
        empty = _empty(table)
        if empty.any() and table.num_columns < self.layout.width:
            empty &= np.isin(np.arange(start, start + table.num_rows), self._empty_rows)
        return table.filter(~empty) if empty.any() else table

    @cached_property
    def _empty_rows(self) -> np.ndarray:
        return np.flatnonzero(np.concatenate([_empty(table) for table in self._stream(range(self.layout.width))]))


def _empty(table: pa.Table) -> np.ndarray:
    empty = np.ones(table.num_rows, bool)
    for cells in table.columns:
        if not empty.any():
            break
        found = cells.is_null() if pa.types.is_floating(cells.type) else pc.equal(pc.utf8_trim_whitespace(cells), "")
        empty &= found.to_numpy()
    return empty
