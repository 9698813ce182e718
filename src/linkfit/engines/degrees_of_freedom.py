"""The degrees of freedom of the t and F distributions to which Wald statistics are referred."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from linkfit.numerics.types import Array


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
        """For the parameters at these positions, if it does not vary."""
        values = np.full(len(positions), self.value, float)
        return values if self.unmeasured is None else np.where(self.unmeasured[positions], np.nan, values)

    def each(self, gradients: Array) -> Array:
        """For each combination of the parameters, given as a column of weights. NaN means that it has no test."""
        if self.unmeasured is None:
            return np.full(gradients.shape[1], self.value, float)
        unseen, seen = (1.0 * marks @ abs(gradients) for marks in (self.unmeasured, ~self.unmeasured))
        return np.where((unseen > 0) & (seen == 0), np.nan, self.value)

    def joint(self, gradients: Array) -> float:
        """The denominator's, for the F test that all these combinations (independent columns) are 0."""
        return float(self.each(gradients).min(initial=self.value))


LARGE_SAMPLE = DegreesOfFreedom()
