"""Outcomes with their own model for zeros, as wrappers around other families."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from linkfit.data.labels import Label
from linkfit.errors import DataError, check_choice
from linkfit.families.base import SATURATED, Bound, Family, Values
from linkfit.families.beta import Beta
from linkfit.families.continuous import Gamma
from linkfit.families.counts import Poisson
from linkfit.families.distributions import WithZeros
from linkfit.families.links import LINKS, PROBABILITY_LINKS, Link
from linkfit.families.negative_binomial import NegBin, NegBin1
from linkfit.families.outcome import Outcome, OutcomeSummary
from linkfit.families.parameters import Location, Parameter
from linkfit.families.proportions import BetaBinomial, Binomial
from linkfit.families.truncated import Truncated
from linkfit.families.wrapper import Wrapper
from linkfit.numerics.expressions import Value, exp, indicator, log, maximum, where
from linkfit.numerics.floats import TINY
from linkfit.numerics.special import logsumexp
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class ZeroModel(Wrapper):
    """0 with a chance π, and otherwise a draw from `remainder`.

    The predictors are the remainder's location, then π's, and then the remainder's auxiliary parameters.
    """

    links = ("log",)
    ratios = {"log": "ratio", "logit": "ratio"}

    zero: str = "1"
    zero_link: str = field(default="logit", kw_only=True)

    def __post_init__(self) -> None:
        check_choice("zero_link", self.zero_link, PROBABILITY_LINKS)
        super().__post_init__()
        if self.zero_link != "logit":  # then the zero part's coefficients are no logarithms of ratios
            self._override(ratios={})

    @property
    def remainder(self) -> Family:
        return self.inner

    @cached_property
    def zero_curve(self) -> Link:
        return LINKS[self.zero_link]

    @property
    def main_parameters(self) -> tuple[Parameter, ...]:
        return Location("count"), Parameter("zero", link=self.zero_curve, formula=self.zero)

    def moments(self, y: Values) -> Values:
        return [*self.inner.moments(y), indicator(y[0] > 0)]

    def mean(self, eta: Values) -> Values:
        (mean,) = self.remainder.mean(self.inner_predictors(eta))
        return [exp(self.zero_curve.log_complement(eta[1]) + log(mean))]

    def variance(self, eta: Values, trials: Value) -> Values:
        inner = self.inner_predictors(eta)
        (mean,), (variance,) = self.remainder.mean(inner), self.remainder.full_variance(inner, trials)
        return [self.zero_curve.complement(eta[1]) * (variance + self.zero_curve.mean(eta[1]) * mean * mean)]

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        remainder = self.remainder.distribution(self.inner_predictors(eta), trials, 1.0)
        return WithZeros(remainder, self.zero_curve.complement(eta[1]))

    def contains(self, other: Family) -> bool:
        return super().contains(other) and self.zero_link == getattr(other, "zero_link", None)

    @property
    def wider_form(self) -> str:
        wider = {Poisson: "negbin", Binomial: "betabinomial"}.get(type(self.inner))
        zero = f", zero={self.zero!r}" if self.zero != "1" else ""
        return f"lf.{type(self).__name__}({wider!r}{zero})" if wider else ""

    @property
    def _zero_scale(self) -> str:
        return "the log odds" if self.zero_link == "logit" else f"the {self.zero_link} of the chance"


class ZeroInflated(ZeroModel):
    """Counts from `family`, mixed with structural zeros.

    `family` is "poisson", "negbin", "negbin1", "binomial" or "betabinomial". `zero` is the right side of a model
    for the chance of a structural zero, whose link is `zero_link`.

    >>> lf.fit("visits ~ age + chronic", data, lf.ZeroInflated("negbin", zero="insured"))
    """

    name = "zero_inflated"
    title = "Zero-inflated"
    notation = "is 0 with probability π, and otherwise {0.inner.notation}"
    wraps = (Poisson, NegBin, NegBin1, Binomial, BetaBinomial)
    mixing_predictor = 1

    def settled(self, summary: OutcomeSummary) -> Self:
        family = super().settled(summary)
        if self.is_binomial and not family.form.counts:
            raise DataError(
                f"{summary.name!r} is one trial a row, which cannot tell a structural zero from a failure. "
                "Write cbind(successes, failures), or use family='binomial'."
            )
        return family

    def loglik(self, y: Values, eta: Values) -> Value:
        counted = self.inner.loglik(y, self.inner_predictors(eta)) + self.zero_curve.log_complement(eta[1])
        return where(y[0] > 0, counted, logsumexp([self.zero_curve.log_mean(eta[1]), counted]))

    def guess(self, y: Values, averages: Values) -> Values:
        location, *others = self.inner.guess(y, averages[:-1])
        return [location, self.zero_curve.guess(0.05 + 0.4 * (1 - averages[-1])), *others]

    def all_bounds(self, y: Values, eta: Values) -> list[Bound]:
        # A zero is certain if either part makes it so, and it survives the loss of either part while the other stays.
        inner, zero = self.inner_predictors(eta), 1 - indicator(y[0] > 0)
        log_odds = self.zero_curve.log_mean(eta[1]) - self.zero_curve.log_complement(eta[1])
        certainty = maximum(log_odds, -self.curve.log_mean(eta[0]))
        certain = zero * indicator(certainty > SATURATED)
        can_fail: Value = 1.0
        if self.is_binomial:
            can_fail = indicator(y[1] > 0) * (1 - zero * indicator(self.curve.log_complement(eta[0]) < -SATURATED))
        spread = self.inner.spread_bounds(y, inner, 1 - certain) if self.dispersion else []
        return [
            Bound({0: -1}, can_fail, certain * certainty),
            Bound({0: 1}, 1 - certain),
            Bound({1: 1}, zero * indicator(log_odds > -SATURATED), certain * certainty),
            Bound({1: -1}, 1 - certain, -log_odds),
            *map(_past_zero_part, spread),
        ]

    def contains(self, other: Family) -> bool:
        return super().contains(other) or self.inner.contains(other)

    def explain_limit(self, infinite: Mapping[Label, Array], constants: Mapping[str, float]) -> str:
        if infinite.keys() == {"zero"} and not (infinite["zero"] > 0).any():
            return f"these rows have no more zeros than the {self.inner.name} family gives"
        return ""

    def describe(self) -> list[str]:
        parts = f"The counts are {self.inner.name}; the zero part is {self._zero_scale} of a structural zero."
        return [*self.inner.describe(), parts]


class Hurdle(ZeroModel):
    """One model for whether the outcome is 0, and `family` for the outcomes above 0.

    `family` is "poisson", "negbin" or "negbin1", truncated at zero, or "gamma" or "beta". `zero` is the right side of
    the model for a zero, whose link is `zero_link`. Its signs are opposite to those of R's `pscl::hurdle`.

    >>> lf.fit("cost ~ age + chronic", data, lf.Hurdle("gamma", zero="insured"))
    """

    name = "hurdle"
    title = "Hurdle"
    notation = "is 0 with probability π, and otherwise {0.remainder.notation}"
    wraps = (Poisson, NegBin, NegBin1, Gamma, Beta)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._override(has_zero_mass=not self.discrete, has_fixed_bounds=self.remainder.has_fixed_bounds)

    @cached_property
    def remainder(self) -> Family:
        return Truncated(self.family, link=self.link, dispersion=self.dispersion) if self.discrete else self.inner

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        if self.discrete:
            return super().encode(outcome)
        y = outcome.counts(outcome.name, whole=False)
        self.inner.encode(replace(outcome, columns={outcome.name: np.where(y == 0, 0.5, y)}))  # checks the others
        return [y], outcome.weights

    def loglik(self, y: Values, eta: Values) -> Value:
        positive = self.remainder.loglik(y, self.inner_predictors(eta)) + self.zero_curve.log_complement(eta[1])
        return where(y[0] > 0, positive, self.zero_curve.log_mean(eta[1]))

    def constant(self, y: Values, weight: Value) -> Value:
        return where(y[0] > 0, super().constant(y, weight), 0.0)

    def guess(self, y: Values, averages: Values) -> Values:
        *moments, share = averages
        # Without any outcome above 0, any finite guess will do.
        among_positive = [where(share > 0, moment / maximum(share, TINY), 0.75) for moment in moments]
        location, *others = self.remainder.guess([where(y[0] > 0, y[0], among_positive[0])], among_positive)
        return [location, self.zero_curve.guess(0.999 - 0.998 * share), *others]

    def informs(self, y: Values) -> Values:
        positive = indicator(y[0] > 0)
        return [positive, 1.0, *(1.0 if each.is_constant else positive for each in self.parameters[2:])]

    def all_bounds(self, y: Values, eta: Values) -> list[Bound]:
        positive = indicator(y[0] > 0)
        bounds = [bound.only_in(positive) for bound in self.remainder.all_bounds(y, self.inner_predictors(eta))]
        return [*map(_past_zero_part, bounds), Bound({1: 1}, 1 - positive), Bound({1: -1}, positive)]

    def misfit(self, y: Values, eta: Values) -> Value:
        inner = self.inner_predictors(eta)
        positive = self.remainder.full_misfit(y, inner) - 2 * self.zero_curve.log_complement(eta[1])
        return where(y[0] > 0, positive, -2 * self.zero_curve.log_mean(eta[1]))

    def explain_limit(self, infinite: Mapping[Label, Array], constants: Mapping[str, float]) -> str:
        return "" if "zero" in infinite else self.remainder.explain_limit(infinite, constants)

    def describe(self) -> list[str]:
        positive = f"counts are truncated {self.inner.name}" if self.discrete else f"amounts are {self.inner.name}"
        return [f"The positive {positive}; the zero part is {self._zero_scale} of a zero."]


def _past_zero_part(bound: Bound) -> Bound:
    """A bound of the family inside, with its predictors numbered as they are beside the zero part's."""
    return bound._replace(signs={j + (j > 0): sign for j, sign in bound.signs.items()})
