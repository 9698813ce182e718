"""CSV and its kin. Python's parser reads the first lines and explains faults; PyArrow's reads the rest."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from linkfit.data.files.layout import LONGEST_LINE, SAMPLE_ROWS, Record, find_layout, records
from linkfit.data.files.textfile import TextFile, occurrences
from linkfit.errors import DataError


class Delimited:
    """The cells of a table in text. `sample` has the first of each column. A sheet's rows are `numbered`."""

    def __init__(self, file: TextFile, delimiter: str, numbered: bool = False) -> None:
        self.file, self.name, self.delimiter, self.numbered = file, file.name, delimiter, numbered
        head = list(islice(records(file.lines(), delimiter, self.name), SAMPLE_ROWS))
        self.layout = find_layout([row for _, row in head], self.name)
        body = head[self.layout.header + 1 :]
        if not any(any(row) for _, row in body):
            raise DataError(f"{self.name} has a header but no rows.")
        self.sample = [[row[at] for _, row in body if at < len(row)] for at in range(self.layout.width)]
        self._with_gaps = {at for at, cells in enumerate(self.sample) if "" in cells}
        self._lines_above, self._is_checked = body[0][0] - 1, False

    def parse(
        self, run: bytes, is_first: bool, positions: Sequence[int], floats: set[int], every_row: bool
    ) -> pa.Table:
        """Some columns of a run of lines, with a null for each bare NA. `floats` are float64 if they can be."""
        skipped = self._lines_above * is_first
        try:
            table = self._parsed(run, skipped, positions, floats)
        except pa.ArrowInvalid:
            if floats:
                return self.parse(run, is_first, positions, set(), every_row)
            self._check()
            raise
        # A stray quote swallows the lines after it, and may leave the width right.
        if b'"' in run and (occurrences(run, '"') % 2 or occurrences(run, "\n") != skipped + len(table)):
            self._check()
        if self._keeps_empty(every_row) or not _empty_rows(table).any():
            return table
        return table.filter(~_empty_rows(self._parsed(run, skipped, range(self.layout.width), set())))

    def _parsed(self, run: bytes, skipped: int, positions: Sequence[int], floats: set[int]) -> pa.Table:
        """PyArrow's reading of a run, after its first `skipped` lines. It raises ArrowInvalid for a misfit."""
        names = [str(at) for at in range(self.layout.width)]
        types = {str(at): pa.float64() if at in floats else pa.large_string() for at in positions}
        # The parser takes one mark for null. Searching a run is slow, so that is done only if floats have gaps.
        has_marks = self._with_gaps.isdisjoint(floats) or (b"N" in run and b"NA" in run)
        is_quoted = b'"' in run  # and then a line may end inside a cell, so the run is not cut up
        block = len(run) + 1 if is_quoted else LONGEST_LINE
        table = csv.read_csv(
            pa.BufferReader(run),
            csv.ReadOptions(use_threads=False, block_size=block, skip_rows=skipped, column_names=names),
            csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=is_quoted,
                ignore_empty_lines=len(names) > 1,
                invalid_row_handler=self._skip_if_empty,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=["NA" if has_marks else ""],
                strings_can_be_null=has_marks,
                quoted_strings_can_be_null=False,
            ),
        ).combine_chunks()  # now, while they are in cache
        may_hold_nan = b"n" in run or b"N" in run
        for at in floats:
            cells = table[str(at)]
            if may_hold_nan and pc.any(pc.is_nan(cells)).as_py():
                raise pa.ArrowInvalid("the mark NaN would go uncounted")
            if cells.null_count and not has_marks:
                table = table.set_column(table.column_names.index(str(at)), str(at), cells.fill_null(np.nan))
        return table

    def _skip_if_empty(self, row: csv.InvalidRow) -> str:
        return "error" if re.sub(rf'[\s"{re.escape(self.delimiter)}]', "", row.text) else "skip"

    def _keeps_empty(self, every_row: bool) -> bool:
        """With one column, an empty line is how a missing value looks."""
        return every_row or self.layout.width == 1

    def _records(self) -> Iterator[Record]:
        rows = records(self.file.lines(), self.delimiter, self.name)
        return islice(enumerate((row for _, row in rows), 1) if self.numbered else rows, self.layout.header + 1, None)

    def locate(self, every_row: bool, start: int, row: int) -> str:
        """Where the file's owner finds the row that is `row` after `start`."""
        width, keeps_empty = self.layout.width, self._keeps_empty(every_row)
        numbers = (n for n, cells in self._records() if any(cells) or (keeps_empty and max(len(cells), 1) == width))
        with suppress(DataError, StopIteration):
            return f"{'row' if self.numbered else 'line'} {next(islice(numbers, start + row, None))} of {self.name}"
        return f"row {start + row + 1} under the header of {self.name}"

    def _check(self) -> None:
        """Raise the file's first fault, with its line."""
        for number, row in () if self._is_checked else self._records():
            if any(row) and len(row) != self.layout.width:
                raise DataError(
                    f"Line {number} of {self.name} should have {self.layout.width} cells but has {len(row)}: "
                    f"{self.delimiter.join(row)[:60]!r}. Mend or delete it, or put quotes around a value that "
                    f"holds {self.delimiter!r}; if that is not the file's delimiter, give delimiter= (--delimiter)."
                )
        self._is_checked = True


def _empty_rows(table: pa.Table) -> np.ndarray:
    empty = np.ones(len(table), bool)
    for cells in table.columns:
        if empty.any():
            found = pc.is_nan(cells) if cells.type == pa.float64() else pc.equal(pc.utf8_trim_whitespace(cells), "")
            empty &= found.fill_null(False).to_numpy()
    return empty
