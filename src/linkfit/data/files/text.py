"""Tables whose cells are text, and so have to be given types."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from linkfit.data.files.cells import Cells, Conventions, Evidence, to_pandas
from linkfit.data.files.layout import SAMPLE_ROWS, Record, Row, find_layout
from linkfit.data.files.source import Column, Loaded, ReadOptions, regroup
from linkfit.errors import DataError

_TOTAL = r"(?i)^\s*(grand )?totals?:?\s*$"


def _as_cells(rows: Sequence[Row], at: int) -> Cells:
    return pa.chunked_array([pa.array([row[at] if at < len(row) else "" for row in rows], pa.large_string())])


class TextTable(ABC):
    """A subclass supplies the cells, as tables whose columns are named by their position in a row."""

    null_mark = ""  # What the nulls of a float64 column stand for.

    def __init__(self, name: str, head: Sequence[Record], options: ReadOptions, delimiter: str | None) -> None:
        self.name, self.delimiter = name, delimiter
        self.layout = find_layout([row for _, row in head], name)
        self.names = [name for _, name in self.layout.columns]
        self.sample = [row for _, row in head[self.layout.header + 1 :] if any(row)]
        if not self.sample:
            raise DataError(f"{name} has a header but no rows.")
        self._stated = Conventions(options.na, options.decimal, commas_likely=delimiter == ";")
        self._surveyed: dict[frozenset[int], dict[int, str]] = {}

    @abstractmethod
    def tables(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        """These columns in runs of rows, less the empty rows. One that is already float64 is taken as it is."""

    @abstractmethod
    def locate(self, row: int) -> str: ...

    def table(self, positions: Sequence[int]) -> pa.Table:
        return pa.concat_tables(self.tables(positions))

    @cached_property
    def conventions(self) -> Conventions:
        """The decimal marks shown come from every column, so a value never depends on which others are read."""
        allowed = [found.decimals for found in self.first_evidence.values()] if self.delimiter else []
        return replace(self._stated, shown=frozenset().union(*(marks for marks in allowed if len(marks) == 1)))

    @cached_property
    def first_evidence(self) -> dict[int, Evidence]:
        """What the first rows show of each column that holds a point or a comma."""
        marked = [at for at in range(self.layout.width) if re.search("[.,]", "".join(self.sampled(at)))]
        return {at: self._stated.weigh(_as_cells(self.sample, at)) for at in marked}

    def sampled(self, at: int) -> list[str]:
        return [row[at] for row in self.sample if at < len(row)]

    def load(self, wanted: Sequence[int], strict: bool) -> Loaded:
        table = self.table(self._positions(wanted))
        return self._loaded(wanted, table, 0, self._survey([table], wanted, strict))

    def batches(self, wanted: Sequence[int], rows: int) -> Iterator[Loaded]:
        # The last row can change what the first one means, so types take a pass of their own, once.
        if (key := frozenset(wanted)) not in self._surveyed:
            self._surveyed[key] = self.survey(wanted)
        for start, table in regroup(self.tables(self._positions(wanted)), rows):
            yield self._loaded(wanted, table, start, self._surveyed[key])

    def survey(self, wanted: Sequence[int]) -> dict[int, str]:
        return self._survey(self.tables(self._positions(wanted)), wanted, strict=True)

    def _positions(self, wanted: Sequence[int]) -> list[int]:
        """Always with the first column, where a row of totals has its label."""
        return sorted({self.layout.columns[column][0] for column in (0, *wanted)})

    def _cells(self, table: pa.Table, column: int) -> Cells:
        return table[str(self.layout.columns[column][0])]

    def _survey(self, tables: Iterable[pa.Table], wanted: Sequence[int], strict: bool) -> dict[int, str]:
        """The notation of each column of text, from all of its rows."""
        evidence: dict[int, Evidence] = {}
        rows, totals, last = 0, 0, ""
        for table in tables:
            for column in wanted:
                if not pa.types.is_floating((cells := self._cells(table, column)).type):
                    evidence[column] = evidence.get(column, Evidence()) & self.conventions.weigh(cells)
            rows += table.num_rows
            if table.num_rows and not pa.types.is_floating((labels := self._cells(table, 0)).type):
                totals += pc.sum(pc.match_substring_regex(labels, _TOTAL)).as_py()
                last = labels[-1].as_py().strip()
        if totals == 1 and rows > 2 and re.match(_TOTAL, last):
            raise DataError(
                f"The last row, {self.locate(rows - 1)}, is labelled {last!r} and would count as an observation. "
                "Delete it, or move it up if it is one."
            )
        notations = {column: self.conventions.notation(found) for column, found in evidence.items()}
        for column, notation in notations.items():
            if strict and notation == "ambiguous":
                raise self._ambiguous(column, evidence[column].separated)
        return notations

    def _ambiguous(self, column: int, cell: str) -> DataError:
        row = 0
        for table in self.tables(self._positions([column])):
            if (at := pc.index(pc.utf8_trim_whitespace(self._cells(table, column)), cell).as_py()) >= 0:
                row += at
                break
            row += table.num_rows
        whole, fraction = re.sub("[.,]", "", cell), cell.replace(",", ".")
        return DataError(
            f"Column {self.names[column]!r} holds {cell!r} on {self.locate(row)}, which may be {whole} or the "
            f"fraction {fraction}. Give the file's decimal mark: decimal='.' or decimal=',' (--decimal)."
        )

    def _loaded(self, wanted: Sequence[int], table: pa.Table, start: int, notations: dict[int, str]) -> Loaded:
        columns = [self._column(self._cells(table, column), notations.get(column, "plain")) for column in wanted]
        return Loaded.of([self.names[column] for column in wanted], columns, len(table), partial(self._from, start))

    def _column(self, cells: Cells, notation: str) -> Column:
        if not pa.types.is_floating(cells.type):
            return self.conventions.convert(cells, notation)
        return to_pandas(cells), {self.null_mark: cells.null_count} if self.null_mark and cells.null_count else {}

    def _from(self, start: int, row: int) -> str:
        return self.locate(start + row)

    def check_width(self, number: int, row: Row) -> None:
        if any(row) and len(row) != self.layout.width:
            raise DataError(
                f"Line {number} of {self.name} should have {self.layout.width} cells but has {len(row)}: "
                f"{(self.delimiter or '').join(row)[:60]!r}. Mend or delete it, or put quotes around a value that "
                f"holds {self.delimiter!r}; if that is not the file's delimiter, give delimiter= (--delimiter)."
            )


class Grid(TextTable):
    """Rows held in memory: a sheet (which has no delimiter), or text that PyArrow cannot split."""

    streams = False

    def __init__(self, name: str, records: Sequence[Record], options: ReadOptions, delimiter: str | None) -> None:
        super().__init__(name, records[:SAMPLE_ROWS], options, delimiter)
        self._records = [(number, row) for number, row in records[self.layout.header + 1 :] if any(row)]
        self.size = 8 * len(self._records) * len(self.names)
        if delimiter is not None:
            for number, row in self._records:
                self.check_width(number, row)

    def tables(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        rows = [row for _, row in self._records]
        yield pa.table({str(at): _as_cells(rows, at) for at in positions})

    def locate(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self._records[row][0]} of {self.name}"
