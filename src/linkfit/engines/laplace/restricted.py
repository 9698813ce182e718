"""Restricted maximum likelihood (REML): the marginal likelihood with the coefficients integrated out too."""

import math
from collections.abc import Sequence

import numpy as np

from linkfit.design.design import Batch
from linkfit.engines.laplace.absorption import Absorption
from linkfit.engines.laplace.marginal import Marginal
from linkfit.linalg.factorizations import Cholesky
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns


class RestrictedMarginal(Marginal):
    """The marginal likelihood less ½ log det of the coefficients' information, which is exact for a linear model."""

    is_restricted = True

    def __init__(
        self,
        likelihood: Likelihood,
        batch: Batch,
        groups: Sequence[GroupColumns],
        absorption: Absorption | None,
        coefficients: Array,
    ):
        super().__init__(likelihood, batch, groups, absorption)
        self.coefficients = coefficients  # the positions of those that are estimated

    def at(self, fixed: Array, thetas: Sequence[Array]) -> tuple[float, Array, Sequence[Array]]:
        value, by_fixed, by_theta = super().at(fixed, thetas)
        if (mode := self.last) is None:
            return value, by_fixed, by_theta
        system, at = self.system, self.coefficients
        information, _, crossed, response = self.fixed_curvature(mode)
        if (factor := Cholesky.of(information[np.ix_(at, at)])) is None:
            return math.nan, by_fixed, by_theta
        response = response[:, at]
        moved = system.scaled(mode.roots, response)
        unexplained = mode.unexplained(crossed[:, at], response) @ factor.inverse
        extra = mode.product_slopes(unexplained, -0.5 * response @ factor.inverse, response)
        if self.likelihood.family.constants:
            # Scaling sigma and every root by c scales the information by 1 / c², which gives sigma's share.
            by_fixed[-1] += len(at) - (unexplained * moved).sum()
        value += 0.5 * ((len(at) + system.absorbed) * math.log(2 * math.pi) - factor.logdet())
        return value, by_fixed, [slope + more for slope, more in zip(by_theta, extra, strict=True)]
