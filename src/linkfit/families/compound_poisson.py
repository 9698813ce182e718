"""Tweedie's distribution for powers between 1 and 2: a Poisson number of gamma amounts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linkfit.errors import OptionError
from linkfit.families.base import Bound, Family, Values
from linkfit.families.distributions import GammaJumps
from linkfit.families.links import Link, check_positive
from linkfit.families.outcome import Outcome
from linkfit.families.parameters import Limit, Parameter
from linkfit.numerics.expressions import Value, exp, expm1, indicator, log, maximum, where
from linkfit.numerics.floats import TINY
from linkfit.numerics.jump_density import log_jump_density
from linkfit.numerics.special import expit, softplus
from linkfit.numerics.types import Array

# As the power falls to 1 the density becomes a row of spikes, and the likelihood has no bound.
_LEAST_POWER = 1.001
_LIMITS = (
    Limit(1, "gamma", "The amounts are no more often near 0 than the gamma family allows"),
    Limit(-1, "scaled Poisson", "The amounts vary as multiples of one unit do (for counts, use family='negbin1')"),
)
_LEAST_VARIANCE = 1e-6  # over the squared mean, so that a constant outcome has a finite start
_NEAREST_TO_TWO = 1e-9  # of the power; any nearer needs more jumps than NumPy can draw


class PowerLink(Link):
    """The logit of an estimated power's place in its range."""

    name = "power"

    def mean(self, eta: Value) -> Value:
        return 2 - (2 - _LEAST_POWER) * expit(-eta)

    def log_slope(self, eta: Value) -> Value:
        return eta - 2 * softplus(eta)


@dataclass(frozen=True)
class CompoundPoisson(Family):
    """Amounts with exact zeros, such as a pure premium: variance phi · mu ** power / weight.

    It is `Tweedie` with the full likelihood, so it has an AIC, group-level terms and a posterior. `power`, which
    lies between 1 and 2, is estimated unless it is given.

    >>> lf.fit("premium ~ age + region", policies, "compound_poisson", weights="years")
    """

    name = "compound_poisson"
    title = "Compound Poisson"
    notation = "~ Tweedie(mean μ, variance phi μ^power)"
    links = ("log",)
    has_zero_mass = precision_weights = True

    power: float | None = None

    def __post_init__(self) -> None:
        if self.power is not None:
            check_positive("CompoundPoisson's power", self.power)
            if not 1 < self.power < 2:
                raise OptionError(
                    f"CompoundPoisson's power must be between 1 and 2, but is {self.power}. "
                    "A power of 1 is family='quasipoisson', 2 is family='gamma', and 3 family='inverse_gaussian'."
                )
        super().__post_init__()

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        power = () if self.power else (Parameter("power", "power", _LIMITS, link=PowerLink()),)
        return (Parameter("phi", "scale"), *power)

    def auxiliary_values(self, eta: Values) -> dict[str, Value]:
        return {"phi": exp(eta[1]), "power": float(self.power) if self.power else PowerLink().mean(eta[2])}

    def _margins(self, eta: Values) -> tuple[Value, Value]:
        """How far the power is above 1, and how far below 2. The second over the first is each amount's shape."""
        below_two = 2 - self.power if self.power else (2 - _LEAST_POWER) * expit(-eta[2])
        return 1 - below_two, below_two

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        return [outcome.counts(outcome.name, whole=False)], outcome.weights

    def loglik(self, y: Values, eta: Values) -> Value:
        return self.weighted(y, eta, 1.0)

    def weighted(self, y: Values, eta: Values, weight: Value) -> Value:
        (above_one, below_two), log_precision = self._margins(eta), log(weight) - eta[1]
        log_rate = below_two * log(y[0]) + log_precision - log(below_two)  # of jumps, if the mean were y
        at_own_mean = where(y[0] > 0, log_jump_density(log_rate, log(below_two / above_one)), 0.0)
        return at_own_mean - 0.5 * exp(log_precision) * self.deviance(y, eta)

    def constant(self, y: Values, weight: Value) -> Value:
        return where(y[0] > 0, -log(y[0]), 0.0)

    def deviance(self, y: Values, eta: Values) -> Value:
        """The unit deviance, in a form that keeps its digits as the power nears 1 or 2."""
        (above_one, below_two), gap = self._margins(eta), eta[0] - log(y[0])
        positive = expm1(below_two * gap) / below_two + expm1(-above_one * gap) / above_one
        return 2 * where(y[0] > 0, positive, 1 / below_two) * exp(below_two * where(y[0] > 0, log(y[0]), eta[0]))

    def weighted_deviance(self, y: Values, eta: Values, weight: Value) -> Value:
        """Deviances at different powers do not compare, so this is -2 log-likelihood."""
        return -2 * (self.weighted(y, eta, weight) + self.constant(y, weight))

    def misfit(self, y: Values, eta: Values) -> Value:
        return self.deviance(y, eta) * exp(-eta[1])

    def moments(self, y: Values) -> Values:
        return [y[0], y[0] * y[0]]

    def guess(self, y: Values, averages: Values) -> Values:
        mean = averages[0] + indicator(averages[0] < TINY)
        variance = maximum(averages[1] - mean * mean, _LEAST_VARIANCE * mean * mean)
        log_phi = log(variance) - (self.power or 1.5) * log(mean)
        return [log(0.3 * y[0] + 0.7 * mean), log_phi, 0.0][: len(self.parameters)]

    def dispersion_predictor(self, dispersion: float) -> float:
        return np.log(dispersion)

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        return [Bound({0: -1}, margin=eta[1] - eta[0]), Bound({0: 1}, indicator(y[0] > 0))]

    def variance(self, eta: Values, trials: Value) -> Values:
        return [exp(eta[1] + (1 + self._margins(eta)[0]) * eta[0])]

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        above_one, below_two = self._margins(eta)
        below_two, phi = np.maximum(below_two, _NEAREST_TO_TWO), np.exp(eta[1]) / weight
        rate = np.exp(below_two * eta[0]) / (phi * below_two)
        return GammaJumps(rate, below_two / above_one, phi * above_one * np.exp(above_one * eta[0]))
