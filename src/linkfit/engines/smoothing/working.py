"""The restricted likelihood of the smooths' spreads τ, were the log-likelihood exactly quadratic.

It needs only a gradient and an information, so it never goes back to the rows. A rough coefficient has the precision
s = Σ weight / τ². With the other coefficients eliminated, D = diag(s)^-½ and A = D F D, the restricted likelihood is
½ b'D (I + A)⁻¹ D b - ½ log det(I + A). That is the root form, in which a straight line is the ordinary point τ = 0.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linkfit.engines.newton import Point, Search, newton
from linkfit.linalg.factorizations import Cholesky
from linkfit.linalg.information import Dense
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_SUMS_TOLERANCE = 1e-3  # enough for a start
_NEARLY_STRAIGHT = 0.05  # the degrees of freedom of a smooth's first curve at the least τ from which a search sets out
_STRAIGHT = 1e-7  # a share of that τ which stands for 0
_LEAST_INFORMATION = 1e-14  # of a coefficient, against the largest
_GRID_POINTS, _BEYOND_MODERATE = 30, 10  # the search for other peaks, and how far it goes
_NEARLY_AS_HIGH = 1.0  # a shortfall that the exact criterion might make up, once the other spreads follow
_LEVEL = 0.15  # how far the quadratic model may be off, a few degrees of freedom away
_RIDGE = 1e-9  # keeps a step finite where the criterion is flat


class SmoothCoefficients(NamedTuple):
    """The penalty on the positions, and masks of those that are coefficients."""

    weights: Array  # (spreads, positions)
    free: Array  # all that are estimated for given spreads and constants
    integrated: Array  # those of them whose uncertainty the criterion allows for

    @property
    def rough(self) -> Array:
        return self.weights.sum(axis=0) > 0

    def precisions(self, spreads: Array) -> Array:
        return spreads**-2 @ self.weights


class SpreadSlopes(NamedTuple):
    """The criterion at some τ, with its derivatives in log τ."""

    value: float
    gradient: Array
    information: Array
    freedom: Array  # the degrees of freedom that each spread governs
    shares: Array  # of each spread (rows) in each rough coefficient's precision


class WorkingModel:
    """The quadratic that has this gradient and information at these parameters. `scale` divides it."""

    def __init__(self, coefficients: SmoothCoefficients, parameters: Array, gradient: Array, information: Array):
        rough, self.weights = np.flatnonzero(coefficients.rough), coefficients.weights[:, coefficients.rough]
        flat = coefficients.free & ~coefficients.rough
        self.profiled, pull = _eliminated(information, gradient, rough, np.flatnonzero(flat))
        self.target = pull + self.profiled @ parameters[rough]
        self.integrated = self.profiled
        if (flat & ~coefficients.integrated).any():
            counted = np.flatnonzero(flat & coefficients.integrated)
            self.integrated = _eliminated(information, gradient, rough, counted)[0]

    def ranges(self) -> tuple[Array, Array]:
        """For each spread: one that leaves its smooth all but straight, and one that shrinks half its coefficients."""
        diagonal = self.profiled.diagonal()
        diagonal = np.maximum(diagonal, _LEAST_INFORMATION * diagonal.max(initial=0.0) + TINY)
        halving = [np.sqrt(weights[weights > 0] / diagonal[weights > 0]) for weights in self.weights]
        least, moderate = np.array([min(x) for x in halving]), np.array([np.median(x) for x in halving])
        return math.sqrt(_NEARLY_STRAIGHT) * least, moderate

    def floors(self) -> Array:
        return _STRAIGHT * self.ranges()[0]

    def at(self, spreads: Array, scale: float) -> SpreadSlopes | None:
        parts = self.weights / spreads[:, None] ** 2
        precisions = parts.sum(axis=0)
        shares, sds = parts / precisions, precisions**-0.5
        if (found := _shrinkage(self.profiled, sds)) is None:
            return None
        factor, kept = found
        if self.integrated is not self.profiled and (found := _shrinkage(self.integrated, sds)) is None:
            return None
        determinant, counted = found
        target = sds * self.target / math.sqrt(scale)
        u = factor.solve(target)
        excess, pulls = u * u - counted.diagonal(), shares * u
        gradient = shares @ excess
        hessian = (4 * shares * excess) @ shares.T - 2 * np.diag(gradient) + 2 * shares @ counted**2 @ shares.T
        hessian -= 4 * pulls @ kept @ pulls.T
        value = 0.5 * (target @ u - determinant.logdet())
        return SpreadSlopes(value, gradient, -hessian, shares @ counted.diagonal(), shares)

    def maximize(self, start: Array | None, scale: float) -> Array:
        """The best spreads. A search never starts at a straight line, where every slope is 0."""
        least, moderate = self.ranges()

        def objective(logs: Array) -> Point:
            if (slopes := self.at(np.exp(logs), scale)) is None:
                return Point(math.nan, logs, None)
            return Point(slopes.value, slopes.gradient, Dense(slopes.information + _RIDGE * np.eye(len(logs))))

        every = np.ones(len(least), bool)
        search = Search(every, logarithms=np.flatnonzero(every), tolerance=_SUMS_TOLERANCE, iterations=50, patient=True)
        logs = np.log(moderate if start is None else np.maximum(start, least))
        return np.maximum(np.exp(newton(objective, logs, search).parameters), _STRAIGHT * least)

    def rival_peaks(self, spreads: Array, scale: float, is_exact: bool) -> Iterator[Array]:
        """The other peaks along each spread that are nearly as high as this one, as when a weak bend may be noise."""
        least, moderate = self.ranges()
        for j, spread in enumerate(spreads):
            grid = np.geomspace(least[j], _BEYOND_MODERATE * moderate[j], _GRID_POINTS)
            grid = np.insert(grid, here := int(np.searchsorted(grid, spread)), spread)
            values, freedom = self._along(j, spreads, grid, scale)
            rises = np.diff(values, prepend=-np.inf, append=-np.inf) > 0
            peaks = np.flatnonzero(rises[:-1] & ~rises[1:])
            peaks = np.delete(peaks, np.argsort(abs(peaks - here))[:1])
            peaks = peaks[values[peaks] > values[here] - _NEARLY_AS_HIGH]
            if not (is_exact or here or len(peaks)):  # a shelf that leads away from a straight line may hide one
                peaks = np.flatnonzero((values > values[0] - _LEVEL) & (freedom > 1))[-1:]
            yield from (np.where(np.arange(len(spreads)) == j, grid[peak], spreads) for peak in peaks)

    def _along(self, j: int, spreads: Array, grid: Array, scale: float) -> tuple[Array, Array]:
        """With one spread at each of these values: the criterion but for a constant, and the degrees of freedom."""
        governed = self.weights[j] > 0
        others = np.delete(spreads, j) ** -2 @ np.delete(self.weights, j, axis=0)
        places = np.flatnonzero(governed), np.flatnonzero(~governed)
        information, target = _eliminated(self.profiled + np.diag(others), self.target, *places)
        sds, variances = self.weights[j, governed] ** -0.5, grid[:, None] ** 2
        sizes, directions = np.linalg.eigh(information * sds * sds[:, None])
        growth = variances * sizes.clip(0)
        fit = variances * (sds * target @ directions) ** 2 / (1 + growth) / scale
        shared = variances * others[governed] * sds**2  # with the other margins of a tensor product
        values = 0.5 * (fit - np.log1p(growth) + np.log1p(shared)).sum(axis=1)
        return values, (1 / (1 + shared) - 1 / (1 + growth)).sum(axis=1)


def _shrinkage(information: Array, sds: Array) -> tuple[Cholesky, Array] | None:
    """The factor of I + A, and (I + A)⁻¹A, whose diagonal is the coefficients' degrees of freedom."""
    scaled = information * sds * sds[:, None]
    factor = Cholesky.of(scaled + np.eye(len(sds)))
    if factor is None:
        return None
    # Each form keeps its digits where the other cancels.
    kept = np.where(scaled.diagonal() > 1, np.eye(len(sds)) - factor.inverse, factor.inverse @ scaled)
    return factor, kept


def _eliminated(information: Array, gradient: Array, kept: Array, others: Array) -> tuple[Array, Array]:
    """The information and gradient of some coordinates, with the others at their maximum."""
    block, border = information[others[:, None], others], information[others[:, None], kept]
    factor = Cholesky.of(block)
    gain = factor.solve(border) if factor else np.linalg.lstsq(block, border)[0]
    return information[kept[:, None], kept] - border.T @ gain, gradient[kept] - gradient[others] @ gain
