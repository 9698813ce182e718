"""Distributions that SciPy lacks, with its `cdf` and `rvs`, and its `ppf` where they are not counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.numerics import jumps
from linkfit.numerics.expressions import Value
from linkfit.numerics.quantiles import quantiles
from linkfit.numerics.special import stirling_error
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class AboveZero:
    """One of SciPy's count distributions, given that the count is not 0."""

    counts: Any

    def sf(self, values: Value) -> Array:
        return np.where(values < 1, 1.0, self.counts.sf(values) / self.counts.sf(0))

    def cdf(self, values: Array) -> Array:
        return 1 - self.sf(values)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        """A quantile costs far more than a draw, so only the zeros are replaced by one."""
        drawn = self.counts.rvs(size=size, random_state=random_state)
        zeros = drawn == 0
        parameters = [np.broadcast_to(each, size)[zeros] for each in self.counts.args]
        levels = random_state.random(np.count_nonzero(zeros))

        def cdf(values: Array, which: Array) -> Array:
            return AboveZero(self.counts.dist(*(each[which] for each in parameters))).cdf(values)

        drawn[zeros] = quantiles(cdf, levels, np.ones(len(levels)), 1.0, least=1, discrete=True)
        return drawn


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
        """Sought from the quantile of the gamma distribution with the same mean and variance."""
        level, rate, shape, scale = np.broadcast_arrays(level, self.rate, self.shape, self.scale)

        def cdf(values: Array, which: Array) -> Array:
            return GammaJumps(*(each.ravel()[which] for each in (rate, shape, scale))).cdf(values)

        size, unit = rate * shape / (1 + shape), (1 + shape) * scale
        start = np.where(level <= np.exp(-rate), 0.0, unit * scipy.special.gammaincinv(size, level))
        found = quantiles(cdf, level.ravel(), start.ravel(), (unit * np.sqrt(size)).ravel(), least=0.0)
        return found.reshape(level.shape)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return random_state.gamma(random_state.poisson(self.rate, size) * self.shape, self.scale)
