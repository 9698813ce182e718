"""The part of a sampler's density that goes over the rows: their log-likelihood, and its gradient in every effect."""

from collections.abc import Sequence

import numpy as np

from linkfit.design.compiled.plan import CompiledPass
from linkfit.design.compiled.sets import SetArrays
from linkfit.design.compiled.sweep import Plan, workspace
from linkfit.design.design import Batch, Design
from linkfit.design.kernel import Kernel, Outputs
from linkfit.design.matrix import Column, Picker
from linkfit.design.sets import SetBatch
from linkfit.engines.laplace.kernels import joint_slopes
from linkfit.engines.mcmc.compiled.density import Conditioning
from linkfit.model.likelihood import Likelihood
from linkfit.terms.grouping import GroupColumns, group_matrices


class RowPass:
    """One sweep over independent rows, whose design is that of the fixed parameters and then of the group effects."""

    def __init__(self, likelihood: Likelihood, batch: Batch, groups: Sequence[GroupColumns]):
        self.batch, fixed = batch, batch.design
        random = tuple(sorted({j for group in groups for j in group.predictors}))
        matrices, places = group_matrices(groups, fixed.rows, random)
        self.places = [fixed.size + place for place in places]
        self.design = Design([*fixed.matrices, *matrices], fixed.offsets + (0.0,) * len(random), expand=False)
        kernel = self._slopes_kernel(likelihood, random)
        self._slopes = self._compiled(kernel)
        self.sums = self._slopes.edges[-1]
        self.summed = np.concatenate([np.empty(0, np.int64), *self.design.prepared(kernel).places])

    def _slopes_kernel(self, likelihood: Likelihood, random: tuple[int, ...]) -> Kernel:
        return joint_slopes(likelihood, random)

    def _compiled(self, kernel: Kernel) -> CompiledPass:
        return CompiledPass(kernel, self.design.matrices, self.design.prepared(kernel).products)

    def _plan(self, data: Sequence[Column]) -> Plan:
        return self._slopes.plan([*self.design.offsets, *data])

    def for_one_chain(self) -> tuple[Plan, Conditioning]:
        """The sweep, and what must come before it. Independent rows need nothing, so that has no sets."""
        plan, whole, nothing = self._plan(self.batch.data), np.empty(0, np.int64), np.empty(0)
        return plan, Conditioning(plan, SetArrays(whole, *[nothing] * 7), nothing, whole)


class SetPass(RowPass):
    """Two sweeps over rows in sets: the first gives the predictors, and the second sums the sets' residuals."""

    batch: SetBatch

    def _slopes_kernel(self, likelihood: Likelihood, random: tuple[int, ...]) -> Kernel:
        count = 1 + len(random)
        return Kernel(lambda _, data: Outputs([0.0], dict.fromkeys(range(count), data[0])), count, 1)

    def for_one_chain(self) -> tuple[Plan, Conditioning]:
        sets = self.batch.arrays(np.zeros(self.design.rows))
        predictors = Kernel(lambda eta, _: Outputs(rows=[sum(eta)]), len(self.design.matrices))
        first = self._compiled(predictors).plan(self.design.offsets, [sets.eta])
        return self._plan([sets.chances]), Conditioning(first, sets, *workspace(first))


def row_pass(likelihood: Likelihood, batch: Batch, groups: Sequence[GroupColumns]) -> RowPass:
    if not isinstance(batch, SetBatch):
        return RowPass(likelihood, batch, groups)
    order = batch.sets.order
    return SetPass(likelihood, batch.take(order), [group.take(Picker(order)) for group in groups])
