"""Families for binary outcomes and for successes out of trials: binomial and beta-binomial."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from linkfit.errors import DataError, listing
from linkfit.families.base import Bound, Family, Values
from linkfit.families.links import PROBABILITY_LINKS, Link, Robit
from linkfit.families.outcome import Outcome, OutcomeForm, OutcomeSummary
from linkfit.families.parameters import Limit, Parameter
from linkfit.numerics.beta_binomial import BetaBinomialDistribution
from linkfit.numerics.expressions import Value, exp, indicator, log, maximum, where
from linkfit.numerics.floats import TINY
from linkfit.numerics.special import log_multinomial, log_rising, times
from linkfit.numerics.types import Array

_LEAST_SHAPE = 1e-90  # of a beta distribution, so that the third derivatives stay finite
_NEARLY_WHOLE = 1e-3  # for a count that is made from a rounded proportion
_LEAST_COUNT = 1e-6  # gives an outcome that never varies a finite start


@dataclass(frozen=True)
class Binomial(Family):
    """A binary outcome, `cbind(successes, failures)`, or a proportion with the trials as `weights=`.

    The event is 1, True, or the second of two levels.
    """

    name = "binomial"
    title = "Binomial"
    notation = "~ Binomial(n, p)"
    links: ClassVar[tuple[str, ...]] = (*PROBABILITY_LINKS, "log", "identity", "robit")
    canonical = "logit"
    classical = discrete = True
    is_binomial = True
    wider: ClassVar[tuple[str, ...]] = ("betabinomial", "quasibinomial")
    narrower = "quasibinomial"
    ratios = {"logit": "odds ratio", "log": "risk ratio", "cloglog": "hazard ratio"}

    link: str | Link | None = None

    def settled(self, summary: OutcomeSummary) -> Self:
        if len(summary.counts) > 2:
            raise DataError(f"{summary.name} has more than two columns. Use family='multinomial' or 'ordinal'.")
        if summary.counts:
            return replace(self, form=OutcomeForm(summary.counts[::-1], counts=True))
        if not summary.labels:
            shares = not summary.binary and (summary.weighted or self.is_quasi)
            categories = (f"1 - {summary.name}", summary.name) if shares else (0, 1)
            return replace(self, form=OutcomeForm(categories, counts=shares))
        labels = summary.declared if len(summary.declared) == 2 else summary.labels
        if len(labels) != 2:
            advice = " For more, use family='multinomial' or 'ordinal'." if len(labels) > 2 else ""
            raise DataError(f"A binary outcome has two values, but {summary.name!r} has {listing(labels)}.{advice}")
        return replace(self, form=OutcomeForm(labels))

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        if outcome.labels is not None:
            return [outcome.codes(self.form.categories)], outcome.weights
        if len(outcome.columns) == 2:
            advice = "For shares that are not counts, use family='quasibinomial'."
            return [outcome.counts(name, not self.is_quasi, advice) for name in outcome.columns], outcome.weights
        y = outcome.columns[outcome.name]
        if not self.form.counts:
            advice = (
                f"To model one of its values, write such as I({outcome.name} == 2). For a proportion, give the trials "
                "as weights=; for counts, write cbind(successes, failures)."
            )
            outcome.require((y == 0) | (y == 1), y, f"{outcome.name!r} must be 0 or 1", advice)
            return [y], outcome.weights
        rule = f"{outcome.name!r} must be a proportion from 0 to 1"
        outcome.require((y >= 0) & (y <= 1), y, rule, "For counts, write cbind(successes, failures).")
        trials = 1.0 if outcome.weights is None else outcome.weights
        counts = np.stack([y * trials, (1 - y) * trials])
        if not self.is_quasi:
            whole = abs(counts - np.rint(counts)).max(axis=0) <= _NEARLY_WHOLE
            advice = "Give the exact counts as cbind(successes, failures), or use family='quasibinomial'."
            outcome.require(whole, y, f"{outcome.name!r} times its weight must be a whole count", advice)
        return list(counts), None

    def _counts(self, y: Values) -> Values:
        return y if len(y) == 2 else [y[0], 1 - y[0]]

    def loglik(self, y: Values, eta: Values) -> Value:
        link = self.curve
        if len(y) == 1 and link.symmetric:
            return link.log_mean((2 * y[0] - 1) * eta[0])
        successes, failures = self._counts(y)
        both = times(successes, link.log_mean(eta[0])) + times(failures, link.log_complement(eta[0]))
        return both + link.barrier(eta[0], at_most_one=True)

    def constant(self, y: Values, weight: Value) -> Value:
        return weight * log_multinomial(y) if len(y) == 2 else 0.0

    def moments(self, y: Values) -> Values:
        return self._counts(y)

    def guess(self, y: Values, averages: Values) -> Values:
        overall = (averages[0] + _LEAST_COUNT) / (averages[0] + averages[1] + 2 * _LEAST_COUNT)
        return [self.curve.guess(0.5 * (self.observed(y)[0] + overall))]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        successes, failures = self._counts(y)
        return [
            Bound({0: 1}, indicator(successes > 0) if self.curve.reaches_zero else 1.0),
            Bound({0: -1}, indicator(failures > 0) if self.curve.reaches_one else 1.0),
        ]

    def off_edge(self, y: Values, amount: Value) -> Values | None:
        successes, failures = self._counts(y)
        if self.curve.reaches_one:
            return None
        return [successes + amount * (not self.curve.reaches_zero), failures + amount]

    def trials(self, y: Values) -> Value:
        return y[0] + y[1] if len(y) == 2 else 1.0

    def observed(self, y: Values) -> Values:
        return [y[0] / self.trials(y)]

    def expected(self, y: Values, eta: Values) -> Values:
        return [self.trials(y) * chance for chance in self._chances(eta)]

    def _chances(self, eta: Values) -> Values:
        return [self.curve.mean(eta[0]), exp(self.curve.log_complement(eta[0]))]

    def variance(self, eta: Values, trials: Value) -> Values:
        success, failure = self._chances(eta)
        return [success * failure / trials]

    def deviance(self, y: Values, eta: Values) -> Value:
        perfect = sum(times(count, log(count / self.trials(y))) for count in y) if len(y) == 2 else 0.0
        return 2 * (perfect - self.loglik(y, eta))

    def discount(self, y: Values, eta: Values) -> Value:
        if not isinstance(self.curve, Robit):
            return None
        successes, failures = self._counts(y)
        both = times(successes, self.curve.weight(eta[0])) + times(failures, self.curve.weight(-eta[0]))
        return both / self.trials(y)

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        return scipy.stats.binom(np.rint(trials).astype(np.int64), np.clip(self.curve.mean(eta[0]), 0, 1))

    def describe(self) -> list[str]:
        failure, event = self.form.categories
        return [f"The event modelled is {event!r}, against {failure!r}."]


class QuasiBinomial(Binomial):
    """Binomial estimates, with standard errors scaled by an estimated dispersion. Shares need not be counts."""

    name = "quasibinomial"
    title = "Quasi-binomial"
    notation = "has mean n p and variance φ n p (1 − p)"
    estimates_dispersion = True
    is_quasi = True
    likelihood_advice = "Use family='betabinomial'."
    wider = ()
    narrower = ""


class BetaBinomial(Binomial):
    """Overdispersed successes out of trials: each row's probability is beta, with shapes mu·phi and (1 − mu)·phi."""

    name = "betabinomial"
    title = "Beta-binomial"
    notation = "~ BetaBinomial(n, p phi, (1 − p) phi)"
    links = ("logit", "probit", "cloglog")
    canonical = ""
    classical = False
    wider = ()

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        binomial = Limit(1, "binomial", "The counts vary no more than the binomial family allows")
        single = Limit(-1, "one-trial binomial", "The trials of each row all agree")
        return (Parameter("phi", limits=(binomial, single)),)

    def settled(self, summary: OutcomeSummary) -> Self:
        family = super().settled(summary)
        if not family.form.counts:
            raise DataError(
                f"{summary.name!r} is one trial a row, which cannot show overdispersion. Write cbind(successes, "
                "failures), or use family='binomial' with a group-level term such as (1 | group)."
            )
        return family

    def loglik(self, y: Values, eta: Values) -> Value:
        phi = exp(self.log_spread(eta))
        shapes = [maximum(phi * chance, _LEAST_SHAPE) for chance in self._chances(eta)]
        rising = sum(where(count > 0, log_rising(shape, count), 0.0) for count, shape in zip(y, shapes, strict=True))
        return super().loglik(y, eta) + rising - log_rising(phi, self.trials(y))

    def guess(self, y: Values, averages: Values) -> Values:
        return [*super().guess(y, averages), 2.0]

    def variance(self, eta: Values, trials: Value) -> Values:
        return [super().variance(eta, trials)[0] * (1 + (trials - 1) / (exp(self.log_spread(eta)) + 1))]

    deviance = Family.deviance

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        phi = np.exp(np.clip(eta[1], -18, 18))  # beyond these it is the binomial, or all or nothing
        shapes = [np.maximum(phi * chance, TINY) for chance in self._chances(eta)]
        return BetaBinomialDistribution(np.rint(trials).astype(np.int64), *shapes)
