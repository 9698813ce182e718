"""Counts that start at 1."""

from collections.abc import Mapping
from typing import Any

from linkfit.data.labels import Label
from linkfit.families.base import Bound, Values
from linkfit.families.counts import CountFamily, Poisson
from linkfit.families.distributions import AboveZero
from linkfit.families.negative_binomial import NegBin, NegBin1
from linkfit.families.outcome import Outcome
from linkfit.families.wrapper import Wrapper
from linkfit.numerics.expressions import Value, exp, log, maximum
from linkfit.numerics.special import log1mexp
from linkfit.numerics.types import Array


class Truncated(Wrapper):
    """Counts from `family` ("poisson", "negbin" or "negbin1") that are seen only if they are 1 or more.

    Coefficients are for the mean before truncation. Predictions are of the mean after it.

    >>> lf.fit("nights ~ age", stays, lf.Truncated("negbin"))
    """

    name = "truncated"
    title = "Truncated"
    notation = "{0.inner.notation}, given that it is above 0"
    links = ("log",)
    ratios = {"log": "ratio of untruncated means"}
    wraps = (Poisson, NegBin, NegBin1)
    inner: CountFamily

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        (y,), weights = self.inner.encode(outcome)
        advice = "For counts that can be 0, use family='hurdle', whose count part is this model."
        outcome.require(y > 0, y, f"{outcome.name!r} must be 1 or more", advice)
        return [y], weights

    def _log_share(self, inner: Values) -> Value:
        """The log of the factor by which truncation raises the chance of each count."""
        return -log1mexp(self.inner.log_chance_of_zero(inner))

    def loglik(self, y: Values, eta: Values) -> Value:
        inner = self.inner.positive_predictors(eta)
        return self.inner.loglik(y, inner) + self._log_share(inner)

    def guess(self, y: Values, averages: Values) -> Values:
        return self.inner.guess([y[0] - 0.5], [averages[0] - 0.5])

    def all_bounds(self, y: Values, eta: Values) -> list[Bound]:
        return self.inner.positive_bounds(y, eta)

    def mean(self, eta: Values) -> Values:
        inner = self.inner.positive_predictors(eta)
        return [exp(log(self.inner.mean(inner)[0]) + self._log_share(inner))]

    def variance(self, eta: Values, trials: Value) -> Values:
        inner, (mean,) = self.inner.positive_predictors(eta), self.mean(eta)
        (untruncated,) = self.inner.mean(inner)
        return [mean * maximum(self.inner.variance(inner, trials)[0] / untruncated + untruncated - mean, 0.0)]

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        return AboveZero(self.inner.distribution(self.inner.positive_predictors(eta), trials, 1.0))

    @property
    def wider_form(self) -> str:
        return "'truncated_negbin'" if isinstance(self.inner, Poisson) else ""

    def explain_limit(self, infinite: Mapping[Label, Array], constants: Mapping[str, float]) -> str:
        mean_vanishes = all((each < 0).all() for each in infinite.values())
        is_series = constants.get("theta") == 0 or ("alpha" in constants and mean_vanishes)
        if is_series and constants.get("alpha") != 0:
            return "the positive counts follow the logarithmic series, which this family nears as its mean falls to 0"
        return ""

    def describe(self) -> list[str]:
        return [f"The counts are {self.inner.name}, truncated at 0; coefficients are for the mean before truncation."]
