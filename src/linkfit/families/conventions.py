"""Where a family's results follow R's glm rather than plain maximum likelihood."""

import math
from collections.abc import Sequence
from typing import ClassVar

from linkfit.numerics.expressions import Value


class GlmConventions:
    """The choices that R's glm makes for an exponential family. By default none of them applies."""

    classical: ClassVar[bool] = False  # errors are from the coefficients' expected information, and it has a deviance
    canonical: ClassVar[str] = ""  # the link, if any, under which observed and expected information agree
    estimates_dispersion: ClassVar[bool] = False  # from Pearson's statistic, with t and F tests
    is_quasi: ClassVar[bool] = False  # it states a mean and a variance, but no likelihood
    # A single-level fit's log-likelihood counts a row as often as its weight, although the weight is a precision.
    reports_weights_as_rows: ClassVar[bool] = False

    def dispersion_unit(self, averages: Sequence[Value]) -> Value:
        """The likely size of an estimated dispersion, so that a fit stops alike in any units."""
        return 1.0

    def dispersion_predictor(self, dispersion: float) -> float:
        """The value of the `is_dispersion` predictor that goes with a dispersion."""
        raise NotImplementedError

    @property
    def dispersion_slope(self) -> float:
        """The multiple of the dispersion's logarithm that its predictor is."""
        return self.dispersion_predictor(math.e)

    def dispersion_from_deviance(self, deviance: float, rows: float, weight: float) -> float:
        """The dispersion at which R reports the log-likelihood."""
        return deviance / (weight if self.reports_weights_as_rows else rows)
