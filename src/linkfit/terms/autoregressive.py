"""`ar1(time | group)`: stationary effects whose correlation is ρ to the power of the time between them."""

import numpy as np

from linkfit.numerics.expressions import Value, sqrt
from linkfit.terms.markov import Gap
from linkfit.terms.penalty import Correlation, Penalty, Spread
from linkfit.terms.series import SeriesPenalty
from linkfit.terms.unstructured import Unstructured


class Autoregressive(SeriesPenalty):
    """A first-order autoregression. Each u has variance 1, so the noise makes up what the carried share lacks."""

    function = "ar1"
    whole_times = True  # a negative ρ has no other powers

    @classmethod
    def declare(cls, label: str) -> tuple[Spread | Correlation, ...]:
        return Spread(f"sd({label})"), Correlation(f"cor({label})")

    def step(self, gap: Gap, *values: Value) -> tuple[Value, Value]:
        _, rho = values
        carried = gap.power(rho)
        return carried, sqrt(1 - carried * carried)

    def contains(self, other: Penalty) -> bool:
        """Independent effects are the case of ρ = 0, and another series must have the same gaps."""
        if not isinstance(other, Autoregressive):
            return isinstance(other, Unstructured)
        mine, theirs = (np.sort(links.gaps * links.follows) for links in (self.links, other.links))
        return np.array_equal(mine, theirs)
