"""The Poisson family, and the quasi-likelihoods for counts and for amounts with exact zeros."""

from dataclasses import dataclass
from typing import Any, ClassVar

import scipy

from linkfit.errors import OptionError
from linkfit.families.base import Bound, Family, Values
from linkfit.families.links import Link, check_positive
from linkfit.families.outcome import Outcome
from linkfit.numerics.expressions import Value, exp, indicator, log, maximum
from linkfit.numerics.floats import TINY
from linkfit.numerics.special import lgamma, times
from linkfit.numerics.types import Array

LEAST_LOG_MEAN = -60.0  # below this no digit of a probability changes, and a mean or a size could underflow


class CountFamily(Family):
    """An outcome that is 0 or more."""

    classical = discrete = True
    ratios = {"log": "rate ratio"}

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        advice = "For a rate, give the count and exposure=; for other amounts, use family='quasipoisson'."
        return [outcome.counts(outcome.name, not self.is_quasi, advice)], outcome.weights

    def constant(self, y: Values, weight: Value) -> Value:
        return -weight * lgamma(y[0] + 1)

    def guess(self, y: Values, averages: Values) -> Values:
        return [self.curve.guess(0.5 * (y[0] + averages[0] + indicator(averages[0] < TINY)))]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        return [Bound({0: -1}), Bound({0: 1}, indicator(y[0] > 0) if self.curve.reaches_zero else 1.0)]

    def off_edge(self, y: Values, amount: Value) -> Values | None:
        return None if self.curve.reaches_zero else [y[0] + amount]

    # What truncation at zero needs

    def log_chance_of_zero(self, eta: Values) -> Value:
        return self.loglik([0.0], eta)

    def positive_predictors(self, eta: Values) -> Values:
        """Predictors that give the positive counts the same chances, but whose chance of any does not underflow."""
        return [maximum(eta[0], LEAST_LOG_MEAN), *eta[1:]]

    def positive_bounds(self, y: Values, eta: Values) -> list[Bound]:
        """`all_bounds`, given that the count is above 0. A mean of 0 then makes every count 1."""
        return [Bound({0: -1}), Bound({0: 1}, indicator(y[0] > 1))]


@dataclass(frozen=True)
class Poisson(CountFamily):
    """Counts whose variance equals their mean. Give `exposure=` to model a rate."""

    name = "poisson"
    title = "Poisson"
    notation = "~ Poisson(μ)"
    links = ("log", "identity", "sqrt")
    canonical = "log"
    wider: ClassVar[tuple[str, ...]] = ("negbin", "quasipoisson")
    narrower = "quasipoisson"

    link: str | Link | None = None

    def loglik(self, y: Values, eta: Values) -> Value:
        events = y[0] * eta[0] if self.curve.name == "log" else times(y[0], self.curve.log_mean(eta[0]))
        return events - self.curve.mean(eta[0]) + self.curve.barrier(eta[0])

    def deviance(self, y: Values, eta: Values) -> Value:
        mean = self.curve.mean(eta[0])
        return 2 * (times(y[0], log(y[0] / mean)) - (y[0] - mean))

    def variance(self, eta: Values, trials: Value) -> Values:
        return self.mean(eta)

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        return scipy.stats.poisson(self.curve.mean(eta[0]))


class QuasiPoisson(Poisson):
    """Poisson estimates, with standard errors scaled by an estimated dispersion. The outcome need not be whole."""

    name = "quasipoisson"
    title = "Quasi-Poisson"
    notation = "has mean μ and variance φ μ"
    estimates_dispersion = True
    is_quasi = True
    likelihood_advice = "Use family='negbin'."
    wider = ()
    narrower = ""

    def dispersion_unit(self, averages: Values) -> float:
        return min(averages[0], 1.0) or 1.0


@dataclass(frozen=True)
class Tweedie(CountFamily):
    """A quasi-likelihood with variance in proportion to mu ** power: amounts with exact zeros, such as claims."""

    name = "tweedie"
    title = "Tweedie"
    notation = "has mean μ and variance φ μ^{0.power}"
    links = ("log",)
    estimates_dispersion = True
    is_quasi = precision_weights = True
    discrete = False
    ratios = {"log": "ratio of means"}

    power: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("Tweedie's power", self.power)
        if self.power <= 1 or self.power == 2:
            raise OptionError(
                f"Tweedie's power must be above 1 and not 2, but is {self.power}. "
                "A power of 1 is family='quasipoisson', and 2 is family='gamma'."
            )

    @property
    def fixed_parameters(self) -> dict[str, float]:
        return {"power": float(self.power)}

    @property
    def likelihood_advice(self) -> str:
        if self.power > 2:
            return "Use family='gamma'."
        return "Use family='compound_poisson', which is the same model with its full likelihood."

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        (y,), weights = super().encode(outcome)
        if self.power > 2:
            outcome.require(y > 0, y, f"{outcome.name!r} must be above 0", "A power below 2 allows zeros.")
        return [y], weights

    def loglik(self, y: Values, eta: Values) -> Value:
        low, high = 1 - self.power, 2 - self.power
        return times(y[0], exp(low * eta[0])) / low - exp(high * eta[0]) / high

    def deviance(self, y: Values, eta: Values) -> Value:
        low, high = 1 - self.power, 2 - self.power
        return 2 * (exp(high * log(y[0])) / (low * high) - self.loglik(y, eta))

    def variance(self, eta: Values, trials: Value) -> Values:
        return [exp(self.power * eta[0])]

    def dispersion_unit(self, averages: Values) -> float:
        return (averages[0] or 1.0) ** (2 - self.power)
