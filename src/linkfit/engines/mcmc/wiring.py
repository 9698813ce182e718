"""Lay a model out in memory for the compiled density."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy

from linkfit.design.compiled.plan import CompiledPass, pinned
from linkfit.design.compiled.sweep import workspace
from linkfit.design.design import Batch, Design
from linkfit.engines.laplace.kernels import joint_slopes
from linkfit.engines.mcmc.approximation import Approximation
from linkfit.engines.mcmc.compiled.density import ADD, COPY, SPREAD, Density
from linkfit.engines.mcmc.stages import Move, Stage, link
from linkfit.engines.mcmc.unconstrained import Unconstrained
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.calculus import gradient
from linkfit.numerics.covariances import cholesky, dot, outer, solve_lower, solve_transposed, transposed
from linkfit.numerics.expressions import Value, inputs, log, product
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouped, group_matrices, lower_entries


@lru_cache(maxsize=32)
def effect_tapes(blocks: tuple[int, ...]) -> tuple[Tape, Tape]:
    """From standardized effects ε to the effects b, for one level; and the gradient's way back.

    With the level's evidence (h, G), u = Λ⁻¹b is about normal with precision H = I + Λ'GΛ and mean H⁻¹Λ'h,
    and ε is u standardized by those. So a level with few data is non-centred, one with many is centred, and
    neither makes a funnel. The change of variables is exact, however rough the evidence.
    """
    size, entries = len(blocks), list(zip(*lower_entries(blocks), strict=True))
    epsilon, shift, precision, own, slopes = map(inputs, (size, size, size * size, len(entries), size))
    root: list[list[Value]] = [[0.0] * size for _ in blocks]
    for (a, b), entry in zip(entries, own, strict=True):
        root[a][b] = entry
    columns = transposed(root)
    inner = outer(outer(columns, [precision[a * size : (a + 1) * size] for a in range(size)]), columns)
    lower = cholesky([[value + float(a == b) for b, value in enumerate(row)] for a, row in enumerate(inner)])
    mean = solve_lower(lower, [dot(column, shift) for column in columns])
    u = solve_transposed(lower, [m + e for m, e in zip(mean, epsilon, strict=True)])
    effects = [dot(row, u) for row in root]
    density = -0.5 * dot(u, u) - log(product([lower[a][a] for a in range(size)]))
    given = [*epsilon, *shift, *precision, *own]
    backward = gradient(density + dot(slopes, effects), [*epsilon, *shift, *own])
    return Tape(given, [*effects, density]), Tape([*given, *slopes], backward)


class Wiring:
    """Makes a density for each chain. They share the rows and the map from x, and hold bare addresses into this."""

    def __init__(
        self,
        likelihood: Likelihood,
        batch: Batch,
        groups: Sequence[Grouped],
        space: Unconstrained,
        found: Approximation,
    ):
        self.groups, self.space, self.found = groups, space, found
        random = tuple(sorted({j for group in groups for j in group.predictors}))
        fixed, kernel = batch.design, joint_slopes(likelihood, random)
        matrices, places = group_matrices(groups, fixed.rows, random)
        self.places = [fixed.size + place for place in places]
        design = Design([*fixed.matrices, *matrices], fixed.offsets + (0.0,) * len(random), expand=False)
        self.parameters = design.size
        products, _, summed = design.prepared(kernel)
        self._pass = CompiledPass(kernel, design.matrices, products)
        self._given = [pinned(column) for column in (*design.offsets, *batch.data)]
        self._plan, self._summed = self._pass.plan(self._given), np.concatenate([np.empty(0, np.int64), *summed])
        self.effects = sum(place.size for place in places)
        self.size = space.size + self.effects
        factors, (rows, others, values) = found.evidence.factors, found.evidence.crossing
        self.root = scipy.linalg.block_diag(found.root, found.evidence.root)
        self.centre = np.append(found.centre, np.zeros(len(found.evidence.root)))
        self.scales = np.ones(self.size - len(self.root))
        couplings = [each.coupling.reshape(each.shift.size, -1) for each in factors]
        before_last = sum(each.shift.size for each in factors[:-1])
        self._evidence = (
            space.positions,
            found.fixed[space.positions],
            np.concatenate([[], *(each.shift.ravel() for each in factors)]),
            np.ascontiguousarray(np.concatenate(couplings).T) if groups else np.empty((0, 0)),
            ((before_last + rows).astype(np.uint64), (fixed.size + others).astype(np.uint64), values),
        )
        self._alive: list[Array] = []

    @property
    def recorded(self) -> int:
        """The numbers in a draw: the fixed parameters, the group effects, and the roots' entries."""
        return self.parameters + self.space.size - len(self.space.positions)

    def density(self) -> Density:
        """A chain's own working memory, and the stages that run on it."""
        space, roots = self.space, self.recorded - self.parameters
        point, slopes = _apart(self.size), _apart(self.size)
        natural, adjoint = _apart(self.recorded + 1), _apart(self.recorded + 1)
        evidence = np.zeros((2, self.effects))
        # Where each output of the prior's tape belongs in `natural`. The last of all is the log prior.
        homes = [*space.positions.tolist(), *range(self.parameters, self.parameters + roots)]
        from_prior = [Move(COPY, i, natural[home:]) for i, home in enumerate([*homes, -1])]
        first_entries = np.cumsum([len(space.positions), *(len(rows) for rows, _ in space.entries)])
        forward, backward, done = [], [], 0
        for factor in self.found.evidence.factors:
            place, entries = self.places[factor.number], range(*first_entries[factor.number : factor.number + 2])
            (size, levels), span = place.shape, slice(done, done := done + place.size)
            parts = (point[space.size :], slopes[space.size :], *evidence)
            epsilon, by_epsilon, shift, by_shift = (part[span].reshape(size, levels) for part in parts)
            root = np.zeros((len(entries), levels))
            from_prior += [Move(SPREAD, entry, row) for entry, row in zip(entries, root, strict=True)]
            inputs = [*epsilon, *shift, *np.ascontiguousarray(factor.precision).reshape(-1, levels), *root]
            there, back = effect_tapes(tuple(self.groups[factor.number].blocks))
            moves = [Move(COPY, a, natural[start:]) for a, start in enumerate(place[:, 0])]
            forward.append(Stage(there, levels, inputs, [*moves, Move(ADD, size, natural[-1:])]))
            moves = [Move(COPY, i, row) for i, row in enumerate([*by_epsilon, *by_shift])]
            moves += [Move(ADD, i, adjoint[homes[entry] :]) for i, entry in enumerate(entries, 2 * size)]
            backward.append(Stage(back, levels, [*inputs, *(adjoint[start:] for start in place[:, 0])], moves))
        z, to_slopes = [point[i:] for i in range(space.size)], [Move(COPY, i, slopes[i:]) for i in range(space.size)]
        first = Stage(space.forward, 1, z, from_prior)
        last = Stage(space.backward, 1, [*z, *(adjoint[home:] for home in homes)], to_slopes)
        stages, alive = link([first, *forward, *reversed(backward), last])
        self._alive += alive
        memory = (point, slopes, evidence, natural, adjoint, _apart(self._pass.edges[-1]), *workspace(self._plan))
        return Density(self.centre, self.root, self.scales, stages, *self._evidence, self._plan, self._summed, *memory)

    def split(self, draws: Array) -> tuple[Array, list[Array], list[Array]]:
        """From rows of recorded numbers: the fixed parameters, and each factor's effects and roots."""
        effects, roots, start = [], [], self.parameters
        for place, (rows, columns) in zip(self.places, self.space.entries, strict=True):
            is_one_run = place[-1, -1] - place[0, 0] == place.size - 1
            effects.append(
                draws[:, place[0, 0] : place[-1, -1] + 1].reshape(-1, *place.shape) if is_one_run else draws[:, place]
            )
            roots.append(np.zeros((len(draws), len(place), len(place))))
            roots[-1][:, rows, columns], start = draws[:, start : start + len(rows)], start + len(rows)
        return draws[:, : len(self.found.fixed)], effects, roots


def _apart(size: int) -> Array:
    """Zeros with a gap after them, so that two chains never write to one cache line."""
    return np.zeros(size + 16)[:size]
