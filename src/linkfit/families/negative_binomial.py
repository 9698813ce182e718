"""The negative binomial families: counts whose variance is above their mean."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.families.base import SATURATED, Bound, Values
from linkfit.families.counts import LEAST_LOG_MEAN, CountFamily
from linkfit.families.links import check_positive
from linkfit.families.parameters import INFINITE, Limit, Parameter
from linkfit.numerics.expressions import Value, exp, indicator, log, log1p, maximum
from linkfit.numerics.floats import TINY
from linkfit.numerics.special import minimum, negative_binomial_constant, negative_binomial_kernel, softplus, times

_POISSON = "The counts vary no more than the Poisson family allows"


class NegativeBinomial(CountFamily):
    """Variance mu + mu² / size. The two families differ in how the size depends on the mean."""

    narrower = "quasipoisson"

    def log_mean_and_size(self, eta: Values) -> tuple[Value, Value]:
        raise NotImplementedError

    def loglik(self, y: Values, eta: Values) -> Value:
        return negative_binomial_kernel(y[0], *self.log_mean_and_size(eta)) + self.curve.barrier(eta[0])

    def constant(self, y: Values, weight: Value) -> Value:
        return weight * negative_binomial_constant(y[0])

    def log_chance_of_zero(self, eta: Values) -> Value:
        log_mean, log_size = self.log_mean_and_size(eta)
        return -exp(log_size) * softplus(log_mean - log_size)

    def variance(self, eta: Values, trials: Value) -> Values:
        log_mean, log_size = self.log_mean_and_size(eta)
        return [exp(log_mean) + exp(2 * log_mean - log_size)]

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        with np.errstate(divide="ignore"):
            mean, size = map(np.exp, self.log_mean_and_size(eta))
        size = np.minimum(size, 1e8 * mean + TINY)  # beyond this SciPy's probability rounds to 1
        return scipy.stats.nbinom(size, size / (size + mean))


@dataclass(frozen=True)
class NegBin(NegativeBinomial):
    """Overdispersed counts, with variance mu + mu² / theta. `theta` is estimated unless it is given."""

    name = "negbin"
    title = "Negative binomial"
    notation = "~ NegativeBinomial(mean μ, variance μ + μ² / theta)"
    links = ("log", "identity", "sqrt")

    theta: float | None = None

    def __post_init__(self) -> None:
        if self.theta is not None:
            check_positive("NegBin's theta", self.theta)
        super().__post_init__()

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return () if self.theta else (Parameter("theta", limits=(Limit(1, "Poisson", _POISSON),)),)

    def auxiliary_values(self, eta: Values) -> dict[str, Value]:
        return {"theta": float(self.theta) if self.theta else exp(eta[1])}

    def log_mean_and_size(self, eta: Values) -> tuple[Value, Value]:
        return self.curve.log_mean(eta[0]), math.log(self.theta) if self.theta else self.log_spread(eta)

    def guess(self, y: Values, averages: Values) -> Values:
        return [*super().guess(y, averages), 0.5][: len(self.parameters)]

    def deviance(self, y: Values, eta: Values) -> Value:
        mean, theta = map(exp, self.log_mean_and_size(eta))
        return 2 * (times(y[0], log(y[0] / mean)) - (y[0] + theta) * log1p((y[0] - mean) / (mean + theta)))

    # Given a count above 0, theta and the mean can fall to 0 together. What is left is the logarithmic series.

    def positive_predictors(self, eta: Values) -> Values:
        if self.theta:
            return super().positive_predictors(eta)
        lift = maximum(-INFINITE - eta[1], 0.0)
        log_theta = eta[1] + lift
        return [maximum(eta[0] + lift, minimum(log_theta, 0.0) + LEAST_LOG_MEAN), log_theta]

    def positive_bounds(self, y: Values, eta: Values) -> list[Bound]:
        if self.theta:
            return super().positive_bounds(y, eta)
        vanishing, several = indicator(eta[1] < -SATURATED), indicator(y[0] > 1)
        uncertain = maximum(several, indicator(eta[0] > -SATURATED))
        usual = [*super().positive_bounds(y, eta), *self.spread_bounds(y, eta, uncertain)]
        ratio = [Bound({0: -1, 1: 1}), Bound({0: 1, 1: -1}, several), Bound({1: -1})]
        return [*(b.only_in(1 - vanishing) for b in usual), *(b.only_in(vanishing) for b in ratio)]


class NegBin1(NegativeBinomial):
    """Overdispersed counts whose variance is in proportion to their mean: mu (1 + alpha).

    It is the quasi-Poisson's variance with a full likelihood, and glmmTMB's `nbinom1`.
    """

    name = "negbin1"
    title = "Linear negative binomial"
    notation = "~ NegativeBinomial(mean μ, variance μ (1 + alpha))"
    links = ("log",)
    classical = False

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return (Parameter("alpha", limits=(Limit(-1, "Poisson", _POISSON),)),)

    def log_mean_and_size(self, eta: Values) -> tuple[Value, Value]:
        log_mean = maximum(eta[0], LEAST_LOG_MEAN)
        return log_mean, log_mean - self.log_spread(eta)

    def guess(self, y: Values, averages: Values) -> Values:
        return [*super().guess(y, averages), log(0.5 * averages[0] + 0.2)]

    def misfit(self, y: Values, eta: Values) -> Value:
        return 2 * (self.loglik(y, [log(y[0] + TINY), *eta[1:]]) - self.loglik(y, eta))

    def positive_predictors(self, eta: Values) -> Values:
        return eta

    def positive_bounds(self, y: Values, eta: Values) -> list[Bound]:
        # Given a count above 0, a mean that falls to 0 leaves the logarithmic series, whatever the count.
        has_size = indicator(eta[0] - eta[1] > -SATURATED)
        return [Bound({0: -1}), Bound({0: 1}, indicator(y[0] > 1) * has_size), *self.spread_bounds(y, eta, 1.0)]
