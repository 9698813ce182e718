"""The normal model of independent studies, which is a regression with the weights 1 / (variance + τ²).

Its one spread can be searched for on a grid, so that no peak of the likelihood is missed, and a fit takes so
little time that every study can be left out in turn. Nothing here divides by τ² or subtracts precisions, so a
study may be as precise as it likes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.inference.wald import tails_of
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_GRID_STEPS = 5  # for each power of ten in τ²
_NEGLIGIBLE = 1e-3  # of the smallest variance: below this τ² the likelihood is monotone
_ROOT_TOLERANCE = 1e-12  # relative
# A leverage has 16 digits, so in tr(P) a variance counts as at least this share of the median.
_SMALLEST_VARIANCE = 1e-9
_EXACT_FIT = 1e-18  # a Q below this is rounding error


class WeightedFit(NamedTuple):
    """A weighted least-squares fit. The studies are along the last axis, after any axis for values of τ²."""

    weights: Array
    residuals: Array  # times the roots of the weights
    leverages: Array
    logdet: Array  # of X'WX

    @property
    def q(self) -> Array:
        return np.einsum("...k,...k", self.residuals, self.residuals)

    @property
    def trace(self) -> Array:
        """Of P = W - WX(X'WX)⁻¹X'W."""
        return np.einsum("...k,...k", self.weights, 1 - self.leverages)


class Mean(NamedTuple):
    """A pooled effect with no moderators."""

    estimate: float
    se: float
    df: float
    tau2: float


@dataclass(frozen=True)
class NormalModel:
    """effect ~ Normal(columns' @ β, variance + τ²), with columns that are linearly independent."""

    effects: Array
    variances: Array
    columns: Array  # (coefficients, studies)

    @classmethod
    def plain(cls, effects: Array, variances: Array) -> "NormalModel":
        """The model with no moderators."""
        return cls(effects, variances, np.ones((1, len(effects))))

    @property
    def df(self) -> int:
        return len(self.effects) - len(self.columns)

    def project(self, tau2: Array | float, variances: Array | None = None) -> WeightedFit:
        """By modified Gram and Schmidt, which keeps its digits however unequal the weights are."""
        weights = 1 / np.add.outer(tau2, self.variances if variances is None else variances)
        roots = np.sqrt(weights)
        residuals, leverages, logdet = roots * self.effects, np.zeros_like(weights), np.zeros(np.shape(tau2))
        basis: list[Array] = []
        for column in self.columns:
            direction = roots * column
            for earlier in basis:
                direction -= earlier * _dot(earlier, direction)
            square = _dot(direction, direction)
            basis.append(direction / np.sqrt(square))
            residuals -= basis[-1] * _dot(basis[-1], residuals)
            leverages += basis[-1] ** 2
            logdet += np.log(square[..., 0])
        return WeightedFit(weights, residuals, leverages, logdet)

    @cached_property
    def q(self) -> float:
        """Cochran's Q: the weighted sum of squares about the common-effect fit."""
        return float(self.project(0.0).q) if self.df else 0.0

    @cached_property
    def typical_variance(self) -> float:
        """Of a study's estimate, as I² needs it: (k - p) / tr(P)."""
        if not self.df:
            return float(self.variances.mean())
        return self.df / float(self.project(0.0, self._floored_variances).trace)

    @cached_property
    def _floored_variances(self) -> Array:
        return np.maximum(self.variances, _SMALLEST_VARIANCE * np.median(self.variances))

    def loglik(self, tau2: Array | float, restricted: bool) -> Array:
        """At the best coefficients or, if restricted, with them integrated out."""
        fit = self.project(tau2)
        count = self.df if restricted else len(self.effects)
        return 0.5 * (
            np.log(fit.weights).sum(axis=-1) - fit.q - restricted * fit.logdet - count * math.log(2 * math.pi)
        )

    def _score(self, tau2: Array | float, restricted: bool) -> Array:
        """Twice the slope of `loglik`."""
        fit = self.project(tau2, self._floored_variances)
        return np.einsum("...k,...k", fit.weights, fit.residuals**2 - 1 + restricted * fit.leverages)

    @cached_property
    def _sum_of_squares(self) -> float:
        """About the unweighted fit. The weighted one at any τ² is at most this over τ²."""
        return float(self.project(1.0, np.zeros(len(self.effects))).q)

    def maximum(self, restricted: bool) -> float:
        """The τ² of the highest peak of the likelihood. Precise studies that agree can make a lower one near 0."""
        # Beyond the last point the score is negative.
        first, last = _NEGLIGIBLE * self._floored_variances.min(), 2 * self._sum_of_squares + self.variances.max()
        steps = math.ceil(_GRID_STEPS * math.log10(last / first))
        grid = np.append(0.0, first * (last / first) ** (np.arange(steps + 1) / steps))
        rising = self._score(grid, restricted) > 0
        peaks = [] if rising[0] else [0.0]
        for i in np.flatnonzero(rising[:-1] & ~rising[1:]):
            peaks.append(_root(lambda tau2: self._score(tau2, restricted), grid[i], grid[i + 1]))
        return peaks[0] if len(peaks) == 1 else peaks[int(self.loglik(np.array(peaks), restricted).argmax())]

    def matching(self, q: float) -> float:
        """The τ² at which the weighted sum of squares falls to `q`, or 0 if it starts below."""
        if self.q <= q:
            return 0.0
        return _root(lambda tau2: self.project(tau2).q - q, 0.0, 2 * self._sum_of_squares / q)

    def moment_estimate(self, q: float) -> float:
        """DerSimonian and Laird's τ², at which the expected Q is `q`."""
        return max(q - self.df, 0.0) * self.typical_variance / self.df

    def tau2(self, method: str) -> float:
        """By "reml", "ml", "dl" or "pm". Any other method takes the effect as common."""
        if not self.df:
            return 0.0
        if method in ("reml", "ml"):
            return self.maximum(restricted=method == "reml")
        return self.moment_estimate(self.q) if method == "dl" else self.matching(self.df) if method == "pm" else 0.0

    def q_profile(self, level: float) -> tuple[float, float]:
        """The interval of τ² in which the weighted sum of squares is in the middle of its χ² distribution."""
        if not self.df:
            return math.nan, math.nan
        largest, least = scipy.special.chdtri(self.df, tails_of(level))
        return self.matching(largest), self.matching(least)

    def tau2_se(self, tau2: float, restricted: bool) -> float:
        """From the expected information, which is half of tr(P²), or of tr(W²) without the restriction."""
        fit = self.project(tau2, self._floored_variances)
        information = fit.weights @ fit.weights
        if restricted:
            basis = np.linalg.qr((self.columns * np.sqrt(fit.weights)).T)[0]
            information += (((basis.T * fit.weights) @ basis) ** 2).sum() - 2 * fit.weights**2 @ fit.leverages
        return math.sqrt(2 / information) if information > 0 else math.nan

    def knapp_hartung(self, tau2: float) -> float:
        """The factor of (X'WX)⁻¹. Effects that agree exactly would make it 0, and then it is 1."""
        q = float(self.project(tau2).q)
        return q / self.df if q > _EXACT_FIT else 1.0

    def mean(self, method: str, test: str) -> Mean:
        """The pooled effect of a model with no moderators. `test` is "knha" or "z"."""
        tau2 = self.tau2(method)
        weights = 1 / (self.variances + tau2)
        factor, df = (self.knapp_hartung(tau2), self.df) if test == "knha" and self.df else (1.0, math.inf)
        return Mean(weights @ self.effects / weights.sum(), math.sqrt(factor / weights.sum()), df, tau2)

    def regression(self, tau2: float) -> tuple[Array, Array]:
        """The coefficients, and (X'WX)⁻¹."""
        roots = 1 / np.sqrt(self.variances + tau2)
        basis, triangle = np.linalg.qr((self.columns * roots).T)
        inverse = np.linalg.inv(triangle)
        return inverse @ (basis.T @ (roots * self.effects)), inverse @ inverse.T


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("...k,...k", left, right)[..., None]


def _root(function: Callable[[float], Array], low: float, high: float) -> float:
    return scipy.optimize.brentq(function, low, high, xtol=TINY, rtol=_ROOT_TOLERANCE, maxiter=500)
