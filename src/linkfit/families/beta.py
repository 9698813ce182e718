"""Beta regression, for shares that are not counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.families.base import Family, Values
from linkfit.families.links import PROBABILITY_LINKS, Link
from linkfit.families.outcome import Outcome
from linkfit.families.parameters import Parameter
from linkfit.numerics.expressions import Value, exp, log, log1p, maximum
from linkfit.numerics.floats import TINY
from linkfit.numerics.special import lgamma
from linkfit.numerics.types import Array

_WAYS_OUT = (
    "For shares with exact zeros, use lf.Hurdle('beta'), and for exact ones the same on 1 minus the share. "
    "For both, use family='quasibinomial'; for counts out of trials, cbind(successes, failures) with 'betabinomial'."
)
_LEAST_VARIANCE = 1e-12  # as a share of the mean square, so that a constant outcome has a finite start


@dataclass(frozen=True)
class Beta(Family):
    """A share strictly between 0 and 1, with shapes mu·phi and (1 − mu)·phi: variance mu (1 − mu) / (1 + phi)."""

    name = "beta"
    title = "Beta"
    notation = "~ Beta(μ phi, (1 − μ) phi)"
    links = PROBABILITY_LINKS
    ratios = {"logit": "ratio of μ / (1 − μ)"}

    link: str | Link | None = None

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return (Parameter("phi"),)

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        (y,) = outcome.columns.values()
        advice = "If it is a percentage, divide it by 100." if y.max(initial=0.0) > 1 else _WAYS_OUT
        outcome.require((y > 0) & (y < 1), y, f"{outcome.name!r} must be above 0 and below 1", advice)
        return [y], outcome.weights

    def _shapes(self, eta: Values) -> tuple[Value, Value]:
        phi = exp(eta[1])
        return phi * self.curve.mean(eta[0]), phi * self.curve.complement(eta[0])

    def loglik(self, y: Values, eta: Values) -> Value:
        return _beta_kernel(y[0], *self._shapes(eta), exp(eta[1]))

    def constant(self, y: Values, weight: Value) -> Value:
        return -weight * (log(y[0]) + log1p(-y[0]))

    def moments(self, y: Values) -> Values:
        return [y[0], y[0] * y[0]]

    def guess(self, y: Values, averages: Values) -> Values:
        mean, square = averages
        phi = (mean - square) / maximum(square - mean * mean, _LEAST_VARIANCE * square)
        return [self.curve.guess(0.9 * y[0] + 0.1 * mean), log(phi + 1)]

    def variance(self, eta: Values, trials: Value) -> Values:
        return [self.curve.mean(eta[0]) * self.curve.complement(eta[0]) / (1 + exp(eta[1]))]

    def misfit(self, y: Values, eta: Values) -> Value:
        phi = exp(eta[1])
        return 2 * abs(_beta_kernel(y[0], phi * y[0], phi * (1 - y[0]), phi) - self.loglik(y, eta))

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        return scipy.stats.beta(*(np.maximum(shape, TINY) for shape in self._shapes(eta)))


def _beta_kernel(y: Value, first: Value, second: Value, total: Value) -> Value:
    """The log density at these two shapes, less the part that is free of them."""
    return first * log(y) + second * log1p(-y) + lgamma(total) - lgamma(first) - lgamma(second)
