"""Batches for rows in memory whose smooths' columns would take many times the room of the rows themselves."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from linkfit.data.partitions import Part, Partitions, Result, Steps, Whole, applied
from linkfit.design.design import COMPILED_ROWS, Batch
from linkfit.model.model import Model
from linkfit.model.rows import Rows
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_KEPT_NUMBERS = 8_000_000  # smooths' columns of up to this many are computed once
_BLOCK_ROWS = 65_000
_SHARES = 4  # of the blocks, for threads; fixed, so that neither the sums nor the memory depend on how many there are


class RecomputedBatches(Whole[Part]):
    """Rows in memory whose columns each sum builds afresh, block by block, unless all are asked for at once."""

    def __init__(self, model: Model, rows: Rows, blocks: Sequence[Rows], steps: Steps):
        self.model, self.rows, self.blocks, self.steps = model, rows, blocks, steps

    @cached_property
    def part(self) -> Part:  # type: ignore[override]
        return applied(self.steps, self.rows)

    def map(self, function: Callable[[Part], Result]) -> "RecomputedBatches[Result]":
        return RecomputedBatches(self.model, self.rows, self.blocks, (*self.steps, function))

    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Any, Any], Result] = operator.add
    ) -> Result:
        def total(blocks: Sequence[Rows]) -> Result:
            return reduce(combine, (function(applied(self.steps, block)) for block in blocks))

        edges = [len(self.blocks) * share // _SHARES for share in range(_SHARES + 1)]
        return reduce(combine, in_parallel(total, [self.blocks[start:stop] for start, stop in pairwise(edges)]))

    def take(self, chosen: Array) -> Part:
        return applied(self.steps, self.model.subset_of(self.rows, chosen))


def batches_of(model: Model, rows: Partitions[Rows]) -> Partitions[Batch]:
    """The model's design and data for these rows. Group effects need all the rows at every step, so keep theirs."""
    parameter_table = model.parameter_table  # refuses a model that is too large, before any column is built
    if not (model.spec.smooths and isinstance(rows, Whole)) or model.groupings:
        return rows.map(model.batch)
    whole = rows.part
    columns = sum(curve.term.width // curve.term.cells for curve in parameter_table.curves if not curve.level)
    if whole.count * columns <= _KEPT_NUMBERS or whole.count < 4 * COMPILED_ROWS:
        return rows.map(model.batch)
    count = _SHARES * max(whole.count // (_SHARES * _BLOCK_ROWS), 1)
    edges = np.linspace(0, whole.count, count + 1).astype(int).tolist()
    blocks = [model.subset_of(whole, slice(start, stop)) for start, stop in pairwise(edges)]
    return RecomputedBatches(model, whole, blocks, (model.batch,))
