"""Sums that need two models' batches of the same rows, though the rows may be split differently for each."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import TypeVar

from linkfit.data.fingerprints import Fingerprint
from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.model.identification import Basis
from linkfit.model.model import Model
from linkfit.model.problem import Problem
from linkfit.model.rows import Rows

Result = TypeVar("Result")


def sum_over_pairs(function: Callable[[Batch, Batch], Result], large: Problem, small: Problem) -> Result:
    if isinstance(large.rows, Whole) or not _holds_columns_of(large, small):
        return reduce(operator.add, (function(*pair) for pair in _aligned(large, small)))
    models = [(problem.model, problem.identified.basis) for problem in (large, small)]
    return large.rows.reduce(partial(_on_both, function, models))


def _holds_columns_of(large: Problem, small: Problem) -> bool:
    """Whether the smaller model can be evaluated on the larger one's rows, where they lie."""
    columns = small.model.spec.columns()
    fingerprint = partial(_fingerprint, columns)
    has_columns = set(columns) <= set(large.model.spec.columns())
    return has_columns and large.rows.reduce(fingerprint) == small.rows.reduce(fingerprint)


def _fingerprint(columns: Sequence[str], rows: Rows) -> Fingerprint:
    table = rows.used_table()
    return Fingerprint.of_columns(table.rows, (table[name] for name in columns))


def _on_both(function: Callable[[Batch, Batch], Result], models: Sequence[tuple[Model, Basis]], rows: Rows) -> Result:
    table = rows.used_table()
    return function(*(basis.batch(model.batch(model.rows(table))) for model, basis in models))


def _aligned(large: Problem, small: Problem) -> Iterator[tuple[Batch, Batch]]:
    """Both problems' batches, cut wherever either one is."""
    others, other, used = (batch for batch in small.batches if batch.design.rows), None, 0
    for batch in large.batches:
        start = 0
        while start < batch.design.rows:
            if other is None or used == other.design.rows:
                other, used = next(others), 0
            count = min(batch.design.rows - start, other.design.rows - used)
            yield _run(batch, start, count), _run(other, used, count)
            start, used = start + count, used + count
    next(others, None)  # a stream checks that its rows are unchanged when it ends


def _run(batch: Batch, start: int, count: int) -> Batch:
    return batch if count == batch.design.rows else batch.take(slice(start, start + count))
