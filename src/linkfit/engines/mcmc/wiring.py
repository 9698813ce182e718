"""Lay a model out in memory for the compiled density."""

from collections.abc import Sequence

import numpy as np
import scipy

from linkfit.design.compiled.sweep import workspace
from linkfit.design.design import Batch
from linkfit.engines.mcmc.approximation import Approximation
from linkfit.engines.mcmc.compiled.density import COPY, SPREAD, Density
from linkfit.engines.mcmc.evidence import NO_CROSSING
from linkfit.engines.mcmc.row_passes import row_pass
from linkfit.engines.mcmc.stages import Move, Stage, link
from linkfit.engines.mcmc.standardization import Ports, standardizing_stages
from linkfit.engines.mcmc.unconstrained import UnconstrainedSpace
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns


class DensityLayout:
    """Makes a density for each chain. They share the rows and the map from x."""

    def __init__(
        self,
        likelihood: Likelihood,
        batch: Batch,
        groups: Sequence[GroupColumns],
        space: UnconstrainedSpace,
        found: Approximation,
    ):
        self.groups, self.space, self.found = groups, space, found
        self._rows = row_pass(likelihood, batch, groups)
        self.places, self.parameters = self._rows.places, self._rows.design.size
        self.effects = sum(place.size for place in self.places)
        self.size = space.size + self.effects
        factors = found.evidence.factors
        self.root = scipy.linalg.block_diag(found.root, found.evidence.root)
        self.centre = np.append(found.centre, np.zeros(len(found.evidence.root)))
        self.scales = np.ones(self.size - len(self.root))
        couplings = [each.coupling.reshape(each.shift.size, -1) for each in factors]
        counts = [len(each.crossing.values) for each in factors]
        rows, others, values = map(np.concatenate, zip(NO_CROSSING, *(each.crossing for each in factors), strict=True))
        rows += np.repeat(np.cumsum([0, *(each.shift.size for each in factors)])[:-1], np.array(counts, int))
        self._evidence = (  # the fields of `Density` from `positions` to `crossing_starts`
            space.positions,
            found.fixed[space.positions],
            np.concatenate([[], *(each.shift.ravel() for each in factors)]),
            np.ascontiguousarray(np.concatenate(couplings).T) if groups else np.empty((0, 0)),
            (rows.astype(np.uint64), (batch.design.size + others).astype(np.uint64), values),
            np.cumsum([0, *counts]),
        )

    @property
    def recorded(self) -> int:
        """The numbers in a draw: the fixed parameters, the group effects, and each penalty's θ."""
        return self.parameters + self.space.size - len(self.space.positions)

    def density(self) -> Density:
        """A chain's own working memory, and the stages that run on it."""
        space, thetas = self.space, self.recorded - self.parameters
        point, slopes = _apart(self.size), _apart(self.size)
        natural, adjoint = _apart(self.recorded + 1), _apart(self.recorded + 1)
        evidence = np.zeros((2, self.effects))
        # Where each output of the prior's tape belongs in `natural`. The last of all is the log prior.
        homes = [*space.positions.tolist(), *range(self.parameters, self.parameters + thetas)]
        from_prior = [Move(COPY, i, natural[home:]) for i, home in enumerate([*homes, -1])]
        forward, backward, done = [], [], 0
        for factor in self.found.evidence.factors:
            place, entries = self.places[factor.number], range(*space.starts[factor.number : factor.number + 2])
            (size, levels), span = place.shape, slice(done, done := done + place.size)
            parts = (point[space.size :], slopes[space.size :], *evidence)
            epsilon, by_epsilon, shift, by_shift = (part[span].reshape(size, levels) for part in parts)
            theta, precision = np.zeros((len(entries), levels)), np.ascontiguousarray(factor.precision)
            from_prior += [Move(SPREAD, entry, row) for entry, row in zip(entries, theta, strict=True)]
            effects, by_effects = ([vector[start:] for start in place[:, 0]] for vector in (natural, adjoint))
            given = (epsilon, shift, precision.reshape(-1, levels), theta, effects, natural[-1:])
            ports = Ports(*given, by_epsilon, by_shift, [adjoint[homes[entry] :] for entry in entries], by_effects)
            there, back = standardizing_stages(self.groups[factor.number].penalty, ports)
            forward.append(there)
            backward.append(back)
        z, to_slopes = [point[i:] for i in range(space.size)], [Move(COPY, i, slopes[i:]) for i in range(space.size)]
        first = Stage(space.forward, 1, z, from_prior)
        last = Stage(space.backward, 1, [*z, *(adjoint[home:] for home in homes)], to_slopes)
        stages = link([first, *forward, *reversed(backward), last])
        plan, conditioning = self._rows.for_one_chain()
        memory = (point, slopes, evidence, natural, adjoint, _apart(self._rows.sums), *workspace(plan))
        of_rows = conditioning, plan, self._rows.summed
        return Density(self.centre, self.root, self.scales, stages, *self._evidence, *of_rows, *memory)

    def split(self, draws: Array) -> tuple[Array, list[Array], list[Array], list[Array]]:
        """Split rows of recorded numbers into the fixed parameters, and each term's effects, roots and spreads."""
        effects, roots, spreads, start = [], [], [], self.parameters
        for place, group in zip(self.places, self.groups, strict=True):
            is_one_run = place[-1, -1] - place[0, 0] == place.size - 1
            effects.append(
                draws[:, place[0, 0] : place[-1, -1] + 1].reshape(-1, *place.shape) if is_one_run else draws[:, place]
            )
            theta = draws[:, start : (start := start + group.penalty.size)]
            roots.append(group.penalty.root(theta))
            spreads.append(group.penalty.spreads(theta))
        return draws[:, : len(self.found.fixed)], effects, roots, spreads


def _apart(size: int) -> Array:
    """Zeros with a gap after them, so that two chains never write to one cache line."""
    return np.zeros(size + 16)[:size]
