"""Counts with their own model for zeros, as wrappers around the count families."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linkfit.errors import OptionError
from linkfit.families.base import Bound, Family, Values
from linkfit.families.counts import NegBin, Poisson
from linkfit.families.links import LINKS
from linkfit.families.outcome import Outcome
from linkfit.families.parameters import Location, Parameter
from linkfit.numerics.expressions import Value, exp, indicator, maximum, where
from linkfit.numerics.special import log1mexp, logsumexp, softplus
from linkfit.numerics.types import Array

_COUNTS: dict[str, Family] = {"poisson": Poisson(), "negbin": NegBin()}
_SATURATED = 12.0  # a log odds past which the fit has all but reached a probability of 0 or 1


@dataclass(frozen=True)
class ZeroModel(Family):
    """The predictors are the count's, the log odds of a zero, and then the count family's own."""

    links = ("log",)
    discrete = True
    wider = ()
    ratios = {"log": "ratio"}

    family: Family | str = "poisson"
    zero: str = "1"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family not in _COUNTS and not (
            type(self.family) in (Poisson, NegBin) and self.count.curve.name == "log"
        ):
            raise OptionError(
                f"{type(self).__name__} takes 'poisson' or 'negbin' with the log link, not {self.family!r}."
            )

    @cached_property
    def count(self) -> Family:
        return _COUNTS[self.family] if isinstance(self.family, str) else self.family

    @property
    def main_parameters(self) -> tuple[Parameter, ...]:
        return Location("count"), Parameter("zero", link=LINKS["logit"], formula=self.zero)

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return self.count.auxiliary

    @property
    def wider_form(self) -> str:
        zero = f", zero={self.zero!r}" if self.zero != "1" else ""
        return f"lf.{type(self).__name__}('negbin'{zero})" if isinstance(self.count, Poisson) else ""

    def _inner(self, eta: Values) -> Values:
        return [eta[0], *eta[2:]]

    def _log_share(self, eta: Values) -> Value:
        """The log of the factor by which the count family's chance of any positive count is multiplied."""
        raise NotImplementedError

    def auxiliary_values(self, eta: Values) -> dict[str, Value]:
        return self.count.auxiliary_values(self._inner(eta))

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        return self.count.encode(outcome)

    def constant(self, y: Values, weight: Value) -> Value:
        return self.count.constant(y, weight)

    def contains(self, other: Family) -> bool:
        return isinstance(other, type(self)) and self.count.contains(other.count)

    def borders(self, other: Family) -> bool:
        return not isinstance(other, ZeroModel) or self.count.borders(other.count)

    def moments(self, y: Values) -> Values:
        return [y[0], indicator(y[0] > 0)]

    def mean(self, eta: Values) -> Values:
        return [exp(self._log_share(eta) + self._inner(eta)[0])]

    def variance(self, eta: Values, trials: Value) -> Values:
        inner, (mean,) = self._inner(eta), self.mean(eta)
        square = self.count.variance(inner, trials)[0] + exp(2 * inner[0])
        return [exp(self._log_share(eta)) * square - mean * mean]

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        with np.errstate(divide="ignore"):  # in the branch of log1mexp that is not taken
            share = np.exp(self._log_share(eta))
        return Rescaled(self.count.distribution(self._inner(eta), trials, weight), share)


class ZeroInflated(ZeroModel):
    """Counts from `family` ("poisson" or "negbin"), mixed with structural zeros.

    `zero` is the right side of a logit model for the chance of a structural zero.

    >>> lf.fit("visits ~ age + chronic", data, lf.ZeroInflated("negbin", zero="insured"))
    """

    name = "zero_inflated"
    title = "Zero-inflated"
    notation = "is 0 with probability π, and otherwise {0.count.notation}"
    has_fixed_bounds = False

    def _log_share(self, eta: Values) -> Value:
        return -softplus(eta[1])

    def loglik(self, y: Values, eta: Values) -> Value:
        counted = self.count.loglik(y, self._inner(eta))
        return where(y[0] > 0, counted, logsumexp([eta[1], counted])) + self._log_share(eta)

    def guess(self, y: Values, averages: Values) -> Values:
        first, *own = self.count.guess(y, averages)
        return [first, LINKS["logit"].guess(0.05 + 0.4 * (1 - averages[1])), *own]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        # A zero is certain if either part makes it so, and it survives the loss of the structural zeros.
        zero, certainty = 1 - indicator(y[0] > 0), maximum(eta[1], -eta[0])
        certain = zero * indicator(certainty > _SATURATED)
        return [
            Bound({0: -1}, margin=certain * certainty),
            Bound({0: 1}, 1 - certain),
            Bound({1: 1}, zero * indicator(eta[1] > -_SATURATED), certain * certainty),
            Bound({1: -1}, 1 - certain),
        ]

    def contains(self, other: Family) -> bool:
        return super().contains(other) or self.count.contains(other)

    def boundary(self, infinite: Mapping[Any, float]) -> str:
        if all(name[0] == "zero" and not value > 0 for name, value in infinite.items()):
            return f"these rows have no more zeros than the {self.count.name} family gives"
        return ""

    def describe(self) -> list[str]:
        return [f"The counts are {self.count.name}; the zero part is the log odds of a structural zero."]


class Hurdle(ZeroModel):
    """A logit model for any zero, and `family` ("poisson" or "negbin") truncated at zero for the positive counts.

    `zero` is the right side of the logit model. Its signs are opposite to those of R's `pscl::hurdle`.
    """

    name = "hurdle"
    title = "Hurdle"
    notation = "is 0 with probability π, and otherwise {0.count.notation}, given that it is above 0"

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        advice = (
            "The positive counts have a longer tail than any truncated negative binomial, so theta falls to 0. "
            "Add predictors, fix it with Hurdle(NegBin(theta=...)), or use lf.sample."
        )
        return tuple(replace(parameter, vanishing=advice) for parameter in self.count.auxiliary)

    def _inner(self, eta: Values) -> Values:
        # Below this every positive count is 1, and the chance of any would underflow.
        return [maximum(eta[0], -60.0), *eta[2:]]

    def _log_share(self, eta: Values) -> Value:
        return -softplus(eta[1]) - log1mexp(self.count.loglik([0.0], self._inner(eta)))

    def loglik(self, y: Values, eta: Values) -> Value:
        return where(y[0] > 0, self.count.loglik(y, self._inner(eta)) + self._log_share(eta), -softplus(-eta[1]))

    def guess(self, y: Values, averages: Values) -> Values:
        first, *own = self.count.guess(y, averages)
        return [first, LINKS["logit"].guess(0.999 - 0.998 * averages[1]), *own]

    def informs(self, y: Values) -> Values:
        return [indicator(y[0] > 0), *super().informs(y)[1:]]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        positive = indicator(y[0] > 0)
        counts = [Bound({0: -1}, positive), Bound({0: 1}, indicator(y[0] > 1))]
        return [*counts, Bound({1: 1}, 1 - positive), Bound({1: -1}, positive)]

    def describe(self) -> list[str]:
        return [f"The positive counts are truncated {self.count.name}; the zero part is the log odds of a zero."]


@dataclass(frozen=True)
class Rescaled:
    """A count distribution whose positive counts have their chances multiplied by `share`; zero takes the rest."""

    counts: Any
    share: Array

    def cdf(self, values: Array) -> Array:
        return np.where(values < 0, 0.0, 1 - self.share * self.counts.sf(values))

    def ppf(self, level: Value) -> Array:
        with np.errstate(divide="ignore"):
            tail = np.clip((1 - level) / self.share, 1e-300, 1)
        # SciPy's isf loses the far tail of a tiny mean, where every positive count is 1.
        return np.where(tail >= self.counts.sf(1), tail < self.counts.sf(0), self.counts.isf(tail))

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        if np.all(self.share <= 1):
            return self.counts.rvs(size=size, random_state=random_state) * (random_state.random(size) < self.share)
        return self.ppf(random_state.random(size)).astype(np.int64)
