"""Exact statistics of a numeric variable that may be spread over partitions."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from linkfit.data.partitions import Partitions, Whole
from linkfit.numerics.types import Array

_BINS = 2**14

# The values that are not missing, and how often each occurred (None for once).
Values = tuple[Array, Array | None]


class VariableValues:
    """The values of one variable, from which a transform learns."""

    def __init__(self, parts: Partitions[Values]):
        self.parts = parts

    @cached_property
    def count(self) -> float:
        return float(self.parts.reduce(lambda part: len(part[0]) if part[1] is None else part[1].sum()))

    def mean(self, function: Callable[[Array], Array] = np.asarray) -> Any:
        """The average of a function of the values, which may give several rows."""

        def total(part: Values) -> Any:
            values, frequencies = part
            return function(values).sum(axis=-1) if frequencies is None else function(values) @ frequencies

        return self.parts.reduce(total) / self.count

    def range(self) -> tuple[float, float]:
        ends = self.parts.reduce(lambda part: [part[0].max(initial=-np.inf), -part[0].min(initial=np.inf)], np.maximum)
        return -float(ends[1]), float(ends[0])

    def between(self, low: float, high: float) -> "VariableValues":
        return VariableValues(self.parts.map(partial(_between, low, high)))

    def quantiles(self, probabilities: Array) -> Array:
        """R's default (type 7) quantiles."""
        exact = probabilities * (self.count - 1)
        ranks = np.floor(exact)
        below, above = self._ranked(np.append(ranks, np.minimum(ranks + 1, self.count - 1))).reshape(2, -1)
        return below + (exact - ranks) * (above - below)

    def _ranked(self, ranks: Array) -> Array:
        """The values at these ranks, counted from 0."""
        if not len(ranks):
            return ranks
        if isinstance(self.parts, Whole):
            values, frequencies = self.parts.part
            if frequencies is None:
                return np.sort(values)[ranks.astype(int)]
            order = np.argsort(values)
            return values[order[np.searchsorted(frequencies[order].cumsum(), ranks, "right")]]
        # Each pass narrows every rank to one bin of a histogram, until that bin holds a single value.
        brackets, ranks = [self.range()] * len(ranks), ranks.copy()
        while open_ := sorted({bracket for bracket in brackets if bracket[0] < bracket[1]}):
            tables = dict(zip(open_, self.parts.reduce(partial(_histograms, open_), _merged), strict=True))
            for i, bracket in enumerate(brackets):
                if bracket in tables:
                    counts, lows, highs = tables[bracket]
                    chosen = np.searchsorted(counts.cumsum(), ranks[i], "right")
                    brackets[i], ranks[i] = (-lows[chosen], highs[chosen]), ranks[i] - counts[:chosen].sum()
        return np.array([low for low, _ in brackets])


def _between(low: float, high: float, part: Values) -> Values:
    values, frequencies = part
    inside = (values >= low) & (values <= high)
    return values[inside], None if frequencies is None else frequencies[inside]


def _histograms(brackets: list[tuple[float, float]], part: Values) -> Array:
    """For each bracket and bin: the count, minus the least value, and the greatest."""
    tables = np.full((len(brackets), 3, _BINS), -np.inf)
    for table, (low, high) in zip(tables, brackets, strict=True):
        values, frequencies = _between(low, high, part)
        bins = ((values - low) / (high - low) * (_BINS - 1)).astype(np.int64)
        table[0] = np.bincount(bins, frequencies, _BINS)
        np.maximum.at(table[1], bins, -values)
        np.maximum.at(table[2], bins, values)
    return tables


def _merged(first: Array, second: Array) -> Array:
    return np.concatenate([first[:, :1] + second[:, :1], np.maximum(first[:, 1:], second[:, 1:])], axis=1)
