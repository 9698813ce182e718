"""Learn each smooth's knots and centring from the rows that are fitted, wherever those are."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.errors import DataError, FormulaError
from linkfit.formula.smooths import Margin, SmoothCall
from linkfit.formula.transforms import State
from linkfit.model.rows import Rows
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array
from linkfit.terms.coding import Shape
from linkfit.terms.smooth import tensor
from linkfit.terms.splines import SplineBasis, wrap

_DISTINCT_VALUES = 2**20  # of more than this many, knots are placed among a sample
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing, which picks that sample by the values alone
_BLOCK_ROWS = 65_536
_CROWDED = 1e-12  # a gap between knots, against their range


def learn_smooths(calls: Sequence[SmoothCall], shapes: Mapping[str, Shape], rows: Partitions[Rows]) -> dict[str, State]:
    """The state of each smooth, by its text. It takes two passes, however many smooths there are."""
    if not calls:
        return {}
    for call in calls:
        _check_variables(call, shapes)
    margins = list(dict.fromkeys(margin for call in calls for margin in call.margins))
    distinct = dict(zip(margins, rows.reduce(partial(_distinct_values, margins), _merged), strict=True))
    bases = [[_basis(call, margin, distinct[margin]) for margin in call.margins] for call in calls]
    totals = np.split(rows.reduce(partial(_totals, calls, bases)), np.cumsum([_width(each) for each in bases]))
    states = {}
    for call, listed, total in zip(calls, bases, totals, strict=False):
        is_centred = call.by is None or isinstance(shapes[call.by], tuple)
        means = (total[1:] / total[0]).tolist() if is_centred else None
        states[call.text] = {"bases": [basis.state() for basis in listed], "means": means}
    return states


def _check_variables(call: SmoothCall, shapes: Mapping[str, Shape]) -> None:
    for name in call.variables:
        if isinstance(shapes[name], tuple) and name != call.by:
            raise DataError(
                f"{call.name} needs numbers, but {name!r} holds categories. For a curve in each, write "
                f"s(x, by={name}); for effects that are shrunk together, (1 | {name})."
            )
        if isinstance(shapes[name], int) and shapes[name]:
            raise FormulaError(f"{call.name} needs one column for each variable, but {name} is a basis.")


def _distinct_values(margins: Sequence[Margin], rows: Rows) -> list[Array]:
    def distinct(margin: Margin) -> Array:
        x = np.asarray(rows.variables[margin.variable], float) if rows.count else np.empty(0)
        return _limited(np.unique(x if margin.period is None else np.append(wrap(x, *margin.period), margin.period)))

    return in_parallel(distinct, margins) if rows.count > _BLOCK_ROWS else list(map(distinct, margins))


def _merged(first: Sequence[Array], second: Sequence[Array]) -> list[Array]:
    return [_limited(np.union1d(a, b)) for a, b in zip(first, second, strict=True)]


def _limited(values: Array) -> Array:
    """The two ends, and the values with the smallest hashes. How the rows were split makes no difference to those."""
    if len(values) <= _DISTINCT_VALUES:
        return values
    hashes = values.view(np.uint64) * _SCRAMBLE
    hashes = (hashes ^ (hashes >> np.uint64(32))) * _SCRAMBLE
    kept = hashes <= np.partition(hashes, _DISTINCT_VALUES - 1)[_DISTINCT_VALUES - 1]
    kept[[0, -1]] = True
    return values[kept]


def _basis(call: SmoothCall, margin: Margin, distinct: Array) -> SplineBasis:
    """One variable's basis, with knots at even quantiles. If the distinct values are fewer, each is a knot."""
    is_cyclic = margin.period is not None
    if len(distinct) < 3 + is_cyclic:
        found = "is the same in every row" if len(distinct) == 1 else "has too few distinct values"
        advice = "Drop the term" if len(distinct) == 1 else f"Write {margin.variable} alone"
        raise DataError(f"{call.name} has no curve to fit: {margin.variable!r} {found}, and it needs 3. {advice}.")
    places = np.linspace(0, len(distinct) - 1, min(margin.knots, len(distinct)))
    below = distinct[places.astype(int)]
    knots = below + places % 1 * (distinct[np.ceil(places).astype(int)] - below)
    if not np.diff(knots).min() > _CROWDED * np.ptp(knots):
        raise DataError(
            f"{call.name} has knots that are all but equal, since {margin.variable!r} runs from {knots[0]:g} to "
            f"{knots[-1]:g} with values crowded together. Correct any wild value, or smooth its logarithm."
        )
    return SplineBasis.at(knots, is_cyclic)


def _width(bases: Sequence[SplineBasis]) -> int:
    return int(np.prod([len(basis.values) for basis in bases]))


def _totals(calls: Sequence[SmoothCall], bases: Sequence[Sequence[SplineBasis]], rows: Rows) -> Array:
    """The totals of every smooth's columns, with each row as often as it occurred."""

    def block(start: int) -> Array:
        span, parts = slice(start, start + _BLOCK_ROWS), []
        for call, listed in zip(calls, bases, strict=True):
            xs = [np.asarray(rows.variables[margin.variable])[span] for margin in call.margins]
            counts = np.ones(len(xs[0])) if rows.frequencies is None else rows.frequencies[span]
            if len(listed) == 1:
                parts.append(listed[0].totals(xs[0], counts))
            else:
                *others, last = (basis(x) for basis, x in zip(listed, xs, strict=True))
                parts.append((tensor([counts[None], *others]) @ last.T).ravel())
        return np.concatenate(parts)

    return sum(in_parallel(block, range(0, rows.count, _BLOCK_ROWS)), np.zeros(sum(map(_width, bases))))
