"""The degrees of freedom of the t and F distributions to which Wald statistics are referred."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from linkfit.numerics.types import Array

_FEWEST_JOINT = 2.0  # at or below this, a squared t has no mean to match


@dataclass(frozen=True)
class DegreesOfFreedom:
    """One number for every test, which is infinite where the tests are z and χ².

    A subclass whose answer depends on what is tested sets `varies` and overrides both methods. Its `value` then
    serves only quantities that are no combination of the parameters, such as a group's own effect.
    """

    varies: ClassVar[bool] = False

    value: float = math.inf
    # Marks the parameters whose noise a sandwich cannot see, as that of a level within one cluster, and those held.
    unmeasured: Array | None = field(default=None, kw_only=True)

    def at(self, positions: Array) -> Array:
        """The degrees of freedom of the parameters at these positions, where `varies` is False."""
        values = np.full(len(positions), self.value, float)
        return values if self.unmeasured is None else np.where(self.unmeasured[positions], np.nan, values)

    def each(self, gradients: Array) -> Array:
        """The degrees of freedom of each combination (a column of weights), or NaN if it has no test."""
        if self.unmeasured is None:
            return np.full(gradients.shape[1], self.value, float)
        unseen, seen = (1.0 * marks @ abs(gradients) for marks in (self.unmeasured, ~self.unmeasured))
        return np.where((unseen > 0) & (seen == 0), np.nan, self.value)

    def joint(self, gradients: Array) -> float:
        """The denominator's df of the F test that all these combinations (independent columns) are 0."""
        return float(self.each(gradients).min(initial=self.value))


LARGE_SAMPLE = DegreesOfFreedom()


def welch_df(*parts: tuple[Array, Array | float]) -> Array:
    """Welch and Satterthwaite's degrees of freedom of a sum of variances, each given with its own."""
    total = sum(variance for variance, _ in parts)
    with np.errstate(all="ignore"):
        noise = sum(np.where(variance > 0, variance**2 / df, 0.0) for variance, df in parts)
        return np.where(noise > 0, total**2 / noise, math.inf)


def mean_matching_df(each: Array) -> float:
    """The denominator's df for the F whose mean is that of the average of squared t's with these df."""
    if len(each) <= 1:
        return float(each.min(initial=math.inf))
    if each.min() <= _FEWEST_JOINT:
        return min(_FEWEST_JOINT, float(each.max()))
    excess = float(np.mean(2 / (each - 2)))  # of the mean of F over 1
    return 2 + 2 / excess if excess else math.inf
