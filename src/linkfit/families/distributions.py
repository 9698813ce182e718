"""Distributions that SciPy lacks, with its `cdf`, `ppf` and `rvs`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.numerics import jumps
from linkfit.numerics.expressions import Value
from linkfit.numerics.floats import TINY
from linkfit.numerics.special import stirling_error
from linkfit.numerics.types import Array

_RESOLVED_TAIL = 1e-10  # SciPy's quantiles work from 1 minus the tail, and lose a smaller one


@dataclass(frozen=True)
class AboveZero:
    """One of SciPy's count distributions, given that the count is not 0."""

    counts: Any

    def sf(self, values: Value) -> Array:
        return np.where(values < 1, 1.0, self.counts.sf(values) / self.counts.sf(0))

    def cdf(self, values: Array) -> Array:
        return 1 - self.sf(values)

    def isf(self, tail: Value) -> Array:
        tail = np.maximum(tail * self.counts.sf(0), TINY)
        is_resolved = tail.min(initial=1.0) > _RESOLVED_TAIL
        return np.maximum(self.counts.isf(tail) if is_resolved else _count_with_tail(self.counts, tail), 1)

    def ppf(self, level: Value) -> Array:
        return self.isf(1 - level)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        """A quantile costs far more than a draw, so only the zeros are replaced by one."""
        drawn = self.counts.rvs(size=size, random_state=random_state)
        zeros = drawn == 0
        again = AboveZero(self.counts.dist(*(np.broadcast_to(each, size)[zeros] for each in self.counts.args)))
        drawn[zeros] = again.ppf(random_state.random(np.count_nonzero(zeros)))
        return drawn


def _count_with_tail(counts: Any, tail: Array) -> Array:
    """The least count above which lies no more than this tail: doubled until it is passed, and then bisected."""
    high = np.ones(np.broadcast(tail, counts.sf(0)).shape)
    while (short := (counts.sf(high) > tail) & (high < 2.0**53)).any():
        high = np.where(short, 2 * high, high)
    low = np.full(high.shape, -1.0)
    while (high - low > 1).any():
        middle = np.ceil(0.5 * (low + high))
        short = counts.sf(middle) > tail
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high


@dataclass(frozen=True)
class WithZeros:
    """A draw from `remainder`, which is never negative, with chance `share`; and otherwise exactly 0."""

    remainder: Any
    share: Array

    def cdf(self, values: Array) -> Array:
        return np.where(values < 0, 0.0, 1 - self.share * self.remainder.sf(values))

    def ppf(self, level: Value) -> Array:
        with np.errstate(divide="ignore"):
            tail = (1 - level) / self.share
        return np.where(tail < 1, self.remainder.isf(np.minimum(tail, 1)), 0.0)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return self.remainder.rvs(size=size, random_state=random_state) * (random_state.random(size) < self.share)


@dataclass(frozen=True)
class GammaJumps:
    """The sum of a Poisson number of gamma amounts."""

    rate: Array
    shape: Array
    scale: Array

    def var(self) -> Array:
        return self.rate * self.shape * (1 + self.shape) * self.scale**2

    def cdf(self, values: Value) -> Array:
        """A sum over the likely numbers of jumps, or over every so many where it changes slowly enough."""
        rate, shape, scaled = np.broadcast_arrays(self.rate, self.shape, np.maximum(values, 0) / self.scale)
        first, last, _ = jumps.window(rate, np.zeros(()))
        stride = np.where(first > 1, jumps.window(rate, shape)[2], 1.0)
        counts = np.nan_to_num((last - first) / stride, posinf=0.0) + 1
        below, total, rows = np.exp(-rate.ravel()), np.exp(-rate.ravel()), np.arange(rate.size)
        for k in range(int(counts.max(initial=0))):
            rows = rows[counts.take(rows) > k]
            j, mean = first.take(rows) + k * stride.take(rows), rate.take(rows)
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                distance = np.where(mean > 1, j * np.log1p((j - mean) / mean), j * np.log(j / mean)) - (j - mean)
            chance = stride.take(rows) * np.exp(-distance - stirling_error(j)) / np.sqrt(2 * np.pi * j)
            below[rows] += chance * scipy.special.gammainc(j * shape.take(rows), scaled.take(rows))
            total[rows] += chance
        return np.where(np.less(values, 0), 0.0, (below / total).reshape(rate.shape))

    def ppf(self, level: Value) -> Array:
        from scipy.optimize.elementwise import find_root  # slow to import, and seldom needed

        def gap(value: Array, level: Array, rate: Array, shape: Array, scale: Array) -> Array:
            return GammaJumps(rate, shape, scale).cdf(value) - level

        # By Cantelli's inequality, no quantile is further above the mean than this.
        highest = self.rate * self.shape * self.scale + np.sqrt(self.var() * level / (1 - level))
        found = find_root(
            gap, (0.0, highest), args=(level, self.rate, self.shape, self.scale), tolerances={"xrtol": 1e-9}
        )
        return np.where(level <= np.exp(-self.rate), 0.0, found.x)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return random_state.gamma(random_state.poisson(self.rate, size) * self.shape, self.scale)
