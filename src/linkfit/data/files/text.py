"""A table whose cells are text, read as typed columns. The first rows suggest the types, and the rest confirm them."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from linkfit.data.columns import to_pandas, written_numbers
from linkfit.data.files.cells import (
    ANY,
    NUMBER_MARKS,
    NUMERIC,
    Cells,
    Decimals,
    Notations,
    narrowed,
    proven_marks,
    with_point,
)
from linkfit.data.files.delimited import Delimited
from linkfit.data.files.reader import Column, Loaded, Marks, ReadOptions, Request, reading, without
from linkfit.data.files.totals import RunningTotals
from linkfit.errors import DataError, listing
from linkfit.numerics.threads import in_parallel, in_waves

_CODE = re.compile("[A-Z]{2}|EMEA|APAC|LATAM")  # of countries and regions, among which NA is one
_SHORT_CODE = 6  # characters
_TEXT = ("text", "ambiguous", "digits", "empty")


class _Converted(NamedTuple):
    """A column in a run of rows. If its expected notation is not among those `fitting`, it must be read again."""

    values: Cells
    marks: Marks
    fitting: Notations


class _Block(NamedTuple):
    """The wanted columns of one run of rows."""

    columns: dict[int, _Converted]
    totals: RunningTotals


class TextReader:
    """Reads delimited text. `shown` gives the decimal marks that are proven, where the cells alone cannot."""

    def __init__(self, cells: Delimited, options: ReadOptions, shown: frozenset[str] | None = None) -> None:
        self.cells, self.name, self.na = cells, cells.name, options.na
        self.positions, self.names = list(cells.layout.columns), list(cells.layout.columns.values())
        self.size, self.streams = cells.file.size, isinstance(cells.file.content, Path)
        self._marks = (*NUMBER_MARKS, *(self.na or ()))
        self._fitting: dict[int, Notations] = {}  # of each column, as far as it has been read
        self._confirmed: set[int] = set()
        if shown is None:
            marked = [
                column for column, at in enumerate(self.positions) if re.search("[.,]", "".join(cells.sample[at]))
            ]
            shown = proven_marks(list(map(self._possible, marked)))
        self.decimals = Decimals(options.decimal, shown, cells.delimiter == ";")

    def may_be_codes(self) -> list[str]:
        """The columns of fractions, as far as they have been read, that start short or repeat as codes like 1.10 do."""
        samples = {column: self.cells.sample[at] for column, at in enumerate(self.positions)}
        return [
            self.names[column]
            for column, cells in samples.items()
            if (max(map(len, cells), default=0) <= _SHORT_CODE or 2 * len(set(cells)) <= len(cells))
            and self.decimals.notation(self._possible(column)) in ("plain", ".", ",")
        ]

    def _possible(self, column: int) -> Notations:
        if column not in self._fitting:
            cells = [cell for cell in self.cells.sample[self.positions[column]] if cell not in self._marks]
            self._fitting[column] = narrowed(ANY, pa.chunked_array([cells], pa.large_string()))[0]
        return self._fitting[column]

    def _notations(self, request: Request) -> dict[int, str]:
        if request.verbatim:
            return dict.fromkeys(request.columns, "verbatim")
        return {
            at: "text" if self.names[at] in request.text else self.decimals.notation(self._possible(at))
            for at in request.columns
        }

    def blocks(self, request: Request) -> Iterator[Loaded]:
        notations, blocks = self._notations(request), []
        # The last row can change what the first means, so a stream takes a pass to learn its types.
        if not self._confirmed.issuperset(request.columns):
            blocks = [block for block in self._blocks(request) if not request.rows]
            self._confirmed.update(() if request.verbatim else request.columns)
        for column, notation in (confirmed := self._notations(request)).items():
            if request.strict and notation == "ambiguous" and self.names[column] not in request.labels:
                raise self._ambiguous(column)
        start, held = 0, []
        for block in blocks if blocks and confirmed == notations else self._blocks(request):
            held.append(block)
            if request.rows and 2 * sum(each.totals.rows for each in held) > request.rows:
                yield from (loaded := self._loaded(request, held, start)).split(request.rows)
                start, held = start + len(loaded.frame), []
        if held:
            yield from self._loaded(request, held, start).split(request.rows)

    def _blocks(self, request: Request) -> Iterator[_Block]:
        """Read the rows in the notations that are expected, and note any that they rule out."""
        notations = self._notations(request)
        possible = {column: self._possible(column) for column in notations}
        labels = {column for column in notations if self.names[column] in request.labels}
        # The parser reads these itself, which is quicker. A mark such as -99 needs the text.
        plain = (at for at in notations.keys() - labels if notations[at] == "plain" and possible[at] == {"plain", "."})
        floats = set() if self.na else {self.positions[column] for column in plain}
        positions = sorted({self.positions[column] for column in (0, *notations)})  # a total's label is in the first

        def read(number_and_run: tuple[int, bytes]) -> _Block:
            number, run = number_and_run
            table = self.cells.parse(run, not number, positions, floats, request.every_row)
            columns = {
                at: self._converted(at, table[str(self.positions[at])], possible[at], notation, at in labels, run)
                for at, notation in notations.items()
            }
            return _Block(
                columns, RunningTotals.of(table[0], {self.names[at]: each.values for at, each in columns.items()})
            )

        totals = RunningTotals()
        with reading(self.name, "a table in text"):
            for block in in_waves(read, enumerate(self.cells.file.runs())):
                self._fitting |= {at: self._fitting[at] & each.fitting for at, each in block.columns.items()}
                totals += block.totals
                yield block
        if not request.every_row:
            totals.check(partial(self.cells.locate, False, 0))

    def _converted(
        self, column: int, cells: Cells, possible: Notations, notation: str, is_label: bool, run: bytes
    ) -> _Converted:
        if notation == "verbatim":
            return _Converted(cells.fill_null("NA"), {}, possible)
        if cells.type == pa.float64():
            return _Converted(cells, {"NA": cells.null_count}, possible)
        text = pc.utf8_trim_whitespace(cells)
        values, marks = without(text.fill_null("NA"), self._marks) if possible else (text, {})
        fitting, converted = narrowed(possible, values)
        if is_label and notation in NUMERIC & fitting:
            return _Converted(with_point(notation, values), marks, fitting)
        if notation == "empty" and self.na is None and notation in fitting:
            return _Converted(values.cast(pa.float64()), marks, fitting)
        if notation in _TEXT or notation not in fitting:
            return _Converted(*self._words(column, cells, text, run), fitting)
        return _Converted(converted[notation], marks, fitting)

    def _words(self, column: int, cells: Cells, text: Cells, run: bytes) -> tuple[Cells, Marks]:
        """By default a bare NA is missing, and a quoted one is text."""
        if self.na is not None:
            return without(text.fill_null("NA"), ("", *self.na))
        bare = pc.and_(pc.equal(text, "NA"), pc.not_equal(cells, "NA")).fill_null(True)
        words, marks = without(pc.if_else(bare, None, text), ("", "#N/A"))
        if count := pc.sum(bare).as_py():
            others = words.drop_null().unique()[:1000].to_pylist()
            codes = [word for word in others if _CODE.fullmatch(word)]
            if 2 * len(codes) > len(others) and f'"{codes[0]}"'.encode() not in run:
                raise DataError(
                    f"Column {self.names[column]!r} of {self.name} holds NA among codes such as {listing(codes, 3)}. "
                    "If it is one of them, give na=[] (--na alone); if it marks a missing value, na=['NA'] (--na NA)."
                )
        return words, {"NA": count, **marks}

    def _loaded(self, request: Request, blocks: list[_Block], start: int) -> Loaded:
        notations = self._notations(request)

        def column(at: int) -> Column:
            notation = notations[at]
            parts = [block.columns[at] for block in blocks]
            cells = pa.chunked_array([chunk for part in parts for chunk in part.values.chunks], parts[0].values.type)
            is_label = notation in NUMERIC and self.names[at] in request.labels
            values = written_numbers(cells, are_codes=notation == "digits") if is_label else to_pandas(cells)
            return values, sum((Counter(part.marks) for part in parts if any(part.marks.values())), Counter())

        columns = in_parallel(column, list(notations)) if len(blocks) > 1 else list(map(column, notations))
        names, rows = [self.names[at] for at in request.columns], sum(block.totals.rows for block in blocks)
        return Loaded.of(names, columns, rows, partial(self.cells.locate, request.every_row, start))

    def _ambiguous(self, column: int) -> DataError:
        blocks = self.blocks(Request([column], verbatim=True, every_row=True, rows=100_000))
        found = ((block, block.frame.iloc[:, 0].str.strip()) for block in blocks)
        block, cells = next((block, hits) for block, text in found if len(hits := text[text.str.contains(r"\d[.,]\d")]))
        cell, place = cells.iloc[0], block.locate(cells.index[0])
        return DataError(
            f"Column {self.names[column]!r} holds {cell!r} on {place}, which may be {re.sub('[.,]', '', cell)} or the "
            f"fraction {cell.replace(',', '.')}. Give the file's decimal mark: decimal='.' or decimal=',' (--decimal)."
        )
