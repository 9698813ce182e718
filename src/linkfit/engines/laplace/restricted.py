"""Restricted maximum likelihood (REML): the marginal likelihood with the coefficients integrated out too."""

import math
from collections.abc import Sequence

import numpy as np

from linkfit.design.assembly import sparse_from
from linkfit.design.design import Batch
from linkfit.engines.laplace.marginal import Marginal
from linkfit.linalg.factorizations import Cholesky
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouped


class Restricted(Marginal):
    """Adds -½ log det of the coefficients' information. This is exact for normal errors and the identity link."""

    def __init__(self, likelihood: Likelihood, batch: Batch, groups: Sequence[Grouped], coefficients: Array):
        super().__init__(likelihood, batch, groups)
        self.coefficients = coefficients

    def at(self, fixed: Array, roots: Sequence[Array]) -> tuple[float, Array, Sequence[Array]]:
        value, by_fixed, by_root = super().at(fixed, roots)
        if (mode := self.last) is None:
            return value, by_fixed, by_root
        system, at = self.system, self.coefficients
        information, crossed, response = self.fixed_curvature(mode)
        if (factor := Cholesky.of(information[np.ix_(at, at)])) is None:
            return math.nan, by_fixed, by_root
        couplings = zip(system.couplings, mode.stacks, strict=True)
        starts = [int(place[0, 0]) for place in system.places]
        listed = [b for c, stack in couplings for b in system.as_blocks(c, stack, (starts[c.first], starts[c.second]))]
        half, moved = sparse_from(listed, (system.size,) * 2), system.scaled(roots, response[:, at])
        unexplained = (crossed[:, at] - half @ moved - half.T @ moved) @ factor.inverse
        extra = [
            np.einsum("alj,blj->ab", unexplained[place], part)
            for place, part in zip(system.places, system.split(response[:, at]), strict=True)
        ]
        if self.likelihood.family.constants:
            # Scaling sigma and every root by c scales the information by 1 / c², which gives sigma's share.
            by_fixed[-1] += len(at) - sum((root * more).sum() for root, more in zip(roots, extra, strict=True))
        value += 0.5 * (len(at) * math.log(2 * math.pi) - factor.logdet())
        return value, by_fixed, [own + more for own, more in zip(by_root, extra, strict=True)]
