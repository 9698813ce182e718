"""An estimate reported with its standard error, as a study gives it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from linkfit.families.base import Family, Values
from linkfit.numerics.expressions import Value, log
from linkfit.numerics.special import LOG_SQRT_2PI


@dataclass(frozen=True)
class KnownVariance(Family):
    """Normal, with a known variance: the prior weight is 1 / se²."""

    name = "normal"
    links = ("identity",)
    precision_weights = True

    def loglik(self, y: Values, eta: Values) -> Value:
        return -0.5 * self.deviance(y, eta)

    def constant(self, y: Values, weight: Value) -> Value:
        return 0.5 * log(weight) - LOG_SQRT_2PI

    def deviance(self, y: Values, eta: Values) -> Value:
        return (y[0] - eta[0]) * (y[0] - eta[0])

    def guess(self, y: Values, averages: Values) -> Values:
        return y

    def variance(self, eta: Values, trials: Value) -> Values:
        return [1.0]

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        return scipy.stats.norm(eta[0], 1 / np.sqrt(weight))

    @property
    def is_linear_normal(self) -> bool:
        return True
