"""No penalty at all: the coefficients of a huge factor, which an engine finds together with the group effects."""

from dataclasses import dataclass

import numpy as np

from linkfit.numerics.types import Array
from linkfit.terms.penalty import Penalty


@dataclass(frozen=True, eq=False)
class FlatPenalty(Penalty):
    """A penalty with no θ, whose Λ is I. An effect that is not `estimated` has a column of zeros and stays at 0."""

    estimated: Array  # (effects, levels)

    def root(self, theta: Array) -> Array:
        return np.eye(len(self.estimated))

    def root_slopes(self, theta: Array) -> Array:
        return np.empty((0, len(self.estimated), len(self.estimated)))

    def spreads(self, theta: Array) -> Array:
        return theta
