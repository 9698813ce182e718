"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017)."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from linkfit.numerics.types import Array


@dataclass(frozen=True, eq=False)
class Loo:
    """The expected log predictive density of a new row, summed over the rows; higher is better."""

    pointwise: pd.Series
    pareto_k: pd.Series  # above 0.7, a row's value is not to be trusted
    p_loo: float  # the effective number of parameters
    frequencies: Array

    @classmethod
    def of(cls, densities: Array, frequencies: Array, index: pd.Index | None = None) -> "Loo":
        """From what `smoothed` gives for each unit that was left out, and how often each unit occurred."""
        held_out, k, in_sample = densities
        pointwise, pareto_k = pd.Series(held_out, index, name="elpd"), pd.Series(k, index, name="pareto_k")
        return cls(pointwise, pareto_k, float(frequencies @ (in_sample - held_out)), frequencies)

    @property
    def elpd(self) -> float:
        """The sum of `pointwise` over the observations."""
        return float(self.frequencies @ self.pointwise.to_numpy())

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        return self._error(self.pointwise.to_numpy())

    @property
    def unreliable(self) -> int:
        """How many rows have a Pareto k above 0.7."""
        return int((self.pareto_k > 0.7).sum())

    def difference_se(self, other: "Loo") -> float:
        """The standard error of the difference from another model's `elpd` on the same rows."""
        return self._error(self.pointwise.to_numpy() - other.pointwise.to_numpy())

    def _error(self, values: Array) -> float:
        return math.sqrt(self.frequencies @ (values - np.average(values, weights=self.frequencies)) ** 2)

    def __repr__(self) -> str:
        text = f"PSIS-LOO: elpd = {self.elpd:.1f} (se {self.se:.1f}), p_loo = {self.p_loo:.1f}"
        if self.unreliable:
            text += f"\nPareto k is above 0.7 in {self.unreliable:,} rows: they sway the fit too much to trust this."
        return text


def smoothed(logliks: Array) -> Array:
    """Each row's log leave-one-out density, Pareto k and log in-sample density, from (rows, draws)."""
    count = logliks.shape[1]
    tail = math.ceil(min(count / 5, 3 * math.sqrt(count)))
    ordered = np.partition(logliks, tail, axis=1)
    worst = np.sort(ordered[:, :tail], axis=1)[:, ::-1]
    least, top = worst[:, -1:], logliks.max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        raw, rest = np.exp(least - worst), np.exp(least - ordered[:, tail:])  # the weights, the largest being 1
        k, scale = _pareto(raw - rest[:, :1])
        levels = (np.arange(tail) + 0.5) / tail
        quantiles = np.minimum(rest[:, :1] + scale * np.expm1(-k * np.log1p(-levels)) / k, 1)
        weights = np.where(np.isfinite(k), quantiles, raw)
        # An unsmoothed weight times its likelihood is the same for every draw.
        mass = count - tail + np.where(np.isfinite(k), np.exp(np.log(weights) + worst - least), 1).sum(axis=1)
        held_out = least[:, 0] + np.log(mass / (weights.sum(axis=1) + rest.sum(axis=1)))
        in_sample = top[:, 0] + np.log(np.exp(logliks - top).mean(axis=1))
    unfitted = np.where(rest[:, 0] > 0.5, 0.0, np.inf)
    return np.array([held_out, np.where(np.isfinite(k[:, 0]), k[:, 0], unfitted), in_sample])


def _pareto(excess: Array) -> tuple[Array, Array]:
    """The shape and scale of a generalized Pareto for each sorted row, by Zhang and Stephens' (2009) posterior mean."""
    count = excess.shape[1]
    points = 30 + int(math.sqrt(count))
    quartile = excess[:, [max(int(count / 4 + 0.5) - 1, 0)]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-rate[:, None] * excess).mean(axis=1) for rate in grid.T])
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (grid * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    return (count * shape + 5) / (count + 10), -shape / rate  # a weak prior draws the shape toward 0.5
