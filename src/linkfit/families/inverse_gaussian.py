"""The inverse Gaussian family."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.families.base import Family, Values
from linkfit.families.links import Link
from linkfit.families.outcome import Outcome
from linkfit.families.parameters import Parameter
from linkfit.numerics.expressions import Value, exp, log, maximum
from linkfit.numerics.special import LOG_SQRT_2PI
from linkfit.numerics.types import Array

_ROUNDING = 1e-15  # of a difference of two averages, as a share of either


@dataclass(frozen=True)
class InverseGaussian(Family):
    """Positive amounts with a longer right tail than the gamma's, such as waiting times: variance sigma² mu³."""

    name = "inverse_gaussian"
    title = "Inverse Gaussian"
    notation = "~ InverseGaussian(mean μ, variance sigma² μ³)"
    links = ("log", "inverse_squared", "inverse", "identity")
    canonical = "inverse_squared"
    classical = estimates_dispersion = precision_weights = reports_weights_as_rows = True

    link: str | Link | None = None

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        # Not the usual shape, 1 / sigma²: that has the outcome's units, so its default prior would depend on them.
        return (Parameter("sigma", "scale", is_dispersion=True),)

    @property
    def plateau(self) -> str:
        return "as the mean grows" if self.curve.name in ("log", "identity") else ""

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        return [outcome.positive()], outcome.weights

    def loglik(self, y: Values, eta: Values) -> Value:
        return self.weighted(y, eta, 1.0)

    def weighted(self, y: Values, eta: Values, weight: Value) -> Value:
        return -0.5 * exp(-2 * eta[1]) * weight * self.deviance(y, eta) - eta[1] + self.curve.barrier(eta[0])

    def constant(self, y: Values, weight: Value) -> Value:
        return 0.5 * log(weight) - 1.5 * log(y[0]) - LOG_SQRT_2PI

    def deviance(self, y: Values, eta: Values) -> Value:
        gap = y[0] * exp(-self.curve.log_mean(eta[0])) - 1
        return gap * gap / y[0]

    def moments(self, y: Values) -> Values:
        return [y[0], 1 / y[0]]

    def dispersion_unit(self, averages: Values) -> Value:
        """The estimate of sigma² without predictors, kept above its rounding error."""
        mean, mean_reciprocal = averages
        return maximum(mean_reciprocal - 1 / mean, _ROUNDING * mean_reciprocal)

    def guess(self, y: Values, averages: Values) -> Values:
        return [self.curve.guess(0.9 * y[0] + 0.1 * averages[0]), 0.5 * log(self.dispersion_unit(averages))]

    def variance(self, eta: Values, trials: Value) -> Values:
        return [exp(3 * self.curve.log_mean(eta[0]))]

    def dispersion_predictor(self, dispersion: float) -> float:
        return 0.5 * np.log(dispersion)

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        shape = np.exp(-2 * eta[1]) * weight
        return scipy.stats.invgauss(self.curve.mean(eta[0]) / shape, scale=shape)
