"""Families for measurements: Gaussian, Student t and gamma."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.families.base import Family, Values
from linkfit.families.links import Link, check_positive
from linkfit.families.outcome import Outcome
from linkfit.families.parameters import Limit, Parameter
from linkfit.numerics.expressions import Value, exp, log, maximum, where
from linkfit.numerics.special import LOG_SQRT_2PI, lgamma, student_t_log_density
from linkfit.numerics.types import Array

_LIGHT_TAILS = "The tails are no heavier than the Gaussian family allows"
_ROUNDING = 1e-15  # of a difference of two averages, as a share of either
_LEAST_VARIANCE = 1e-100  # for an outcome that is 0 throughout


class ContinuousFamily(Family):
    """An outcome with a location and a scale, in any units."""

    def moments(self, y: Values) -> Values:
        return [y[0], y[0] * y[0]]

    def spread(self, averages: Values) -> Value:
        """The outcome's variance, kept above the rounding error of its own computation."""
        mean, square = averages
        return maximum(square - mean * mean, _ROUNDING * square + _LEAST_VARIANCE)

    def guess(self, y: Values, averages: Values) -> Values:
        mean, log_scale = averages[0], 0.5 * log(self.spread(averages))
        if self.curve.name == "identity":
            return [y[0], log_scale]
        # These links need a value of the mean's own sign.
        return [self.curve.guess(where(y[0] * mean > 0, 0.9 * y[0], 0.0) + 0.1 * mean), log_scale]


@dataclass(frozen=True)
class Gaussian(ContinuousFamily):
    """Normal errors with a standard deviation `sigma`. Prior weights are precisions, as in R."""

    name = "gaussian"
    title = "Gaussian"
    notation = "~ Normal(μ, sigma)"
    links = ("identity", "log", "inverse")
    canonical = "identity"
    classical = estimates_dispersion = precision_weights = True

    link: str | Link | None = None

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return (Parameter("sigma", "scale", is_dispersion=True),)

    def loglik(self, y: Values, eta: Values) -> Value:
        return self.weighted(y, eta, 1.0)

    def weighted(self, y: Values, eta: Values, weight: Value) -> Value:
        return -0.5 * exp(-2 * eta[1]) * weight * self.deviance(y, eta) - eta[1]

    def constant(self, y: Values, weight: Value) -> Value:
        return 0.5 * log(weight) - LOG_SQRT_2PI

    def deviance(self, y: Values, eta: Values) -> Value:
        residual = y[0] - self.curve.mean(eta[0])
        return residual * residual

    def variance(self, eta: Values, trials: Value) -> Values:
        return [1.0]

    dispersion_unit = ContinuousFamily.spread

    @property
    def is_linear_normal(self) -> bool:
        return self.curve.name == "identity" and self.dispersion is None

    def dispersion_predictor(self, dispersion: float) -> float:
        return 0.5 * np.log(dispersion)

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        return scipy.stats.norm(self.curve.mean(eta[0]), np.exp(eta[1]) / np.sqrt(weight))


@dataclass(frozen=True)
class StudentT(ContinuousFamily):
    """Robust regression: errors from Student's t with scale `sigma`, so that outliers are discounted.

    `df` fixes the degrees of freedom; by default they are estimated. The fit's `robust_weights` show
    how much each row counted.
    """

    name = "student_t"
    title = "Student t"
    notation = "~ Student t(df, μ, sigma)"
    links = ("identity",)

    df: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.df is not None:
            check_positive("StudentT's df", self.df)

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        tails = () if self.df else (Parameter("df", "tails", limits=(Limit(1, "Gaussian", _LIGHT_TAILS),)),)
        advice = "So many rows can be fitted exactly that sigma falls to 0. Use fewer terms, or fix a larger df."
        return (Parameter("sigma", "scale", vanishing=advice), *tails)

    def auxiliary_values(self, eta: Values) -> dict[str, Value]:
        return {"sigma": exp(eta[1]), "df": self._df(eta)}

    def _df(self, eta: Values) -> Value:
        return float(self.df) if self.df else exp(eta[2])

    def loglik(self, y: Values, eta: Values) -> Value:
        return student_t_log_density(self._df(eta), (y[0] - eta[0]) * exp(-eta[1])) - eta[1]

    def guess(self, y: Values, averages: Values) -> Values:
        return [*super().guess(y, averages), math.log(5)][: len(self.parameters)]

    def variance(self, eta: Values, trials: Value) -> Values:
        return [exp(2 * eta[1])]  # the squared scale, since the variance need not exist

    def misfit(self, y: Values, eta: Values) -> Value:
        return 2 * (self.loglik(eta[:1], eta) - self.loglik(y, eta))

    def discount(self, y: Values, eta: Values) -> Value:
        z, df = (y[0] - eta[0]) * exp(-eta[1]), self._df(eta)
        return (df + 1) / (df + z * z)

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        return scipy.stats.t(self._df(eta), eta[0], np.exp(eta[1]))


@dataclass(frozen=True)
class Gamma(Family):
    """Positive amounts whose standard deviation is in proportion to their mean: variance mu² / shape.

    Prior weights are precisions: they multiply the shape, as the number of claims behind an average does.
    """

    name = "gamma"
    title = "Gamma"
    notation = "~ Gamma(mean μ, variance μ² / shape)"
    links = ("log", "inverse", "identity")
    canonical = "inverse"
    classical = estimates_dispersion = precision_weights = reports_weights_as_rows = True

    link: str | Link | None = None

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return (Parameter("shape", is_dispersion=True),)

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        return [outcome.positive()], outcome.weights

    def loglik(self, y: Values, eta: Values) -> Value:
        return self.weighted(y, eta, 1.0)

    def weighted(self, y: Values, eta: Values, weight: Value) -> Value:
        shape = weight * exp(eta[1])
        for_each_shape = eta[1] + log(weight) - 1 - 0.5 * self.deviance(y, eta)
        return shape * for_each_shape - lgamma(shape) + self.curve.barrier(eta[0])

    def constant(self, y: Values, weight: Value) -> Value:
        return -log(y[0])

    def deviance(self, y: Values, eta: Values) -> Value:
        log_mean = self.curve.log_mean(eta[0])
        return 2 * (y[0] * exp(-log_mean) - 1 - (log(y[0]) - log_mean))

    def guess(self, y: Values, averages: Values) -> Values:
        return [self.curve.guess(0.9 * y[0] + 0.1 * averages[0]), 0.0]

    def variance(self, eta: Values, trials: Value) -> Values:
        return [exp(2 * self.curve.log_mean(eta[0]))]

    def dispersion_predictor(self, dispersion: float) -> float:
        return -np.log(dispersion)

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        shape = np.exp(eta[1]) * weight
        return scipy.stats.gamma(shape, scale=self.curve.mean(eta[0]) / shape)
