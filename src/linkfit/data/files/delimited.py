"""CSV and its kin. Python's parser reads the first lines and explains faults; PyArrow's reads the rest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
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
from linkfit.data.files.text import Grid, TextTable
from linkfit.data.files.textfile import TextFile
from linkfit.errors import DataError
from linkfit.numerics.threads import in_parallel

_RUN_BYTES = 1 << 23


class _NotSimple(DataError):
    """The quick parser met something that it cannot handle. After a survey, only a change to the file does that."""

    def __str__(self) -> str:
        return f"{self.args[0]} changed while it was read. Try again."


def open_text(file: TextFile, options: ReadOptions) -> "Delimited | Grid":
    lines = list(islice(file.lines(), SAMPLE_ROWS))
    if not lines:
        raise DataError(f"{file.name} is empty.")
    delimiter = options.delimiter or find_delimiter(lines)
    rows = records(file.lines(), delimiter, file.name)
    # PyArrow knows neither runs of spaces nor a space before an opening quote.
    if delimiter == " " or any(re.search(f'(^|{re.escape(delimiter)}) +"', line) for line in lines):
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
        # With one column, an empty line is how a missing value looks, and dropping it would shift the predictions.
        self._keeps_empty = self.layout.width == 1
        # Until the file proves less simple than its first rows, fractions are parsed straight
        # to float64 and blocks are split at any line end, which is several times faster.
        self._simple = True
        # That parser does not tell marks apart, so it is given the first rows' commonest and no other.
        marks = Counter(cell for at in self._fractions for cell in self.sampled(at) if cell in ("", *NUMBER_MARKS))
        self.null_mark = max(marks, key=marks.__getitem__, default="")

    def table(self, positions: Sequence[int]) -> pa.Table:
        with suppress(_NotSimple):
            if self._simple:
                with self._explaining(simple=True):
                    # PyArrow's own threads would read the whole file into memory ahead of the parser.
                    runs = in_parallel(partial(self._parse, positions), self._file.runs_of_lines(_RUN_BYTES) or [None])
                return self._tidy(pa.concat_tables(runs), 0)
        self._simple = False
        return super().table(positions)

    def _parse(self, positions: Sequence[int], run: tuple[int, int] | None) -> pa.Table:
        settings = self._settings(positions, LONGEST_LINE, simple=True)
        with self._file.open() as stream:
            if run is None:
                return csv.read_csv(stream, **settings)
            settings["read_options"].use_threads = False
            settings["read_options"].skip_rows = 0 if run[0] else self._skipped_lines
            return csv.read_csv(pa.BufferReader(stream.read_at(run[1] - run[0], run[0])), **settings)

    def survey(self, wanted: Sequence[int]) -> dict[int, str]:
        with suppress(_NotSimple):
            return super().survey(wanted)
        self._simple = False
        return super().survey(wanted)

    def tables(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        start = 0
        for table in self._stream(positions, self._simple):
            yield self._tidy(table, start)
            start += table.num_rows

    def locate(self, row: int) -> str:
        numbers = (number for number, cells in self._records() if any(cells) or self._keeps_empty)
        with suppress(DataError, StopIteration):
            return f"line {next(islice(numbers, row, None))} of {self.name}"
        return f"row {row + 1} under the header of {self.name}"

    @cached_property
    def _fractions(self) -> set[int]:
        """The columns that start with plain fractions, which no later number can give another meaning."""
        if any(map(is_number, self.conventions.na or ())):
            return set()
        first = self.first_evidence.items()
        return {at for at, found in first if found.decimals == {"."} and self.conventions.notation(found) == "plain"}

    def _settings(self, positions: Sequence[int], block: int, simple: bool) -> dict[str, Any]:
        floats = self._fractions.intersection(positions if simple else ())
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
                delimiter=self.delimiter,
                newlines_in_values=not simple,
                ignore_empty_lines=not self._keeps_empty,
                invalid_row_handler=self._skip_if_empty,
            ),
            "convert_options": csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[self.null_mark]
            ),
        }

    @property
    def _last(self) -> int:
        return self.layout.width - 1

    def _skip_if_empty(self, row: Any) -> str:
        return "error" if re.sub(rf'[\s"{re.escape(self.delimiter)}]', "", row.text) else "skip"

    def _stream(self, positions: Sequence[int], simple: bool) -> Iterator[pa.Table]:
        settings = self._settings(positions, LONGEST_LINE, simple)
        with self._explaining(simple), self._file.open() as stream:
            for batch in csv.open_csv(stream, **settings):
                yield pa.Table.from_batches([batch])

    @contextmanager
    def _explaining(self, simple: bool) -> Iterator[None]:
        with reading(self.name, "a table in text"):
            try:
                yield
            except (pa.ArrowInvalid, UnicodeError):
                if simple:
                    raise _NotSimple(self.name) from None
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
        # PyArrow takes the mark NaN for a number, and it would go uncounted.
        if any(pc.any(pc.is_nan(cells)).as_py() for cells in table.columns if pa.types.is_floating(cells.type)):
            raise _NotSimple(self.name)
        text = [cells for cells in table.columns if not pa.types.is_floating(cells.type)]
        if not self._checked and any(pc.any(pc.match_substring_regex(cells, "[\r\n]")).as_py() for cells in text):
            self._check()
        if self._keeps_empty:
            return table
        if self.null_mark and len(text) < table.num_columns:
            return table  # An empty cell would have stopped the quick parser.
        empty = _empty(table)
        if empty.any() and table.num_columns < self.layout.width:
            empty &= np.isin(np.arange(start, start + table.num_rows), self._empty_rows)
        return table.filter(~empty) if empty.any() else table

    @cached_property
    def _empty_rows(self) -> np.ndarray:
        tables = self._stream(range(self.layout.width), simple=False)
        return np.flatnonzero(np.concatenate([_empty(table) for table in tables]))


def _empty(table: pa.Table) -> np.ndarray:
    empty = np.ones(table.num_rows, bool)
    for cells in table.columns:
        if not empty.any():
            break
        found = cells.is_null() if pa.types.is_floating(cells.type) else pc.equal(pc.utf8_trim_whitespace(cells), "")
        empty &= found.to_numpy()
    return empty
