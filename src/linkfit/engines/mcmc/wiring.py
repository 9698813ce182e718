"""Lay a model out in memory for the compiled density."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy

from linkfit.design.compiled.plan import CompiledPass, pinned
from linkfit.design.compiled.sweep import workspace
from linkfit.design.design import Batch, Design
from linkfit.engines.mcmc.approximation import Approximation
from linkfit.engines.mcmc.compiled.density import ADD, COPY, SPREAD, Density, Stages
from linkfit.engines.mcmc.unconstrained import Unconstrained
from linkfit.engines.multilevel.kernels import joint_slopes
from linkfit.model.grouping import Grouped, group_matrices, lower_entries
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.calculus import gradient
from linkfit.numerics.covariances import cholesky, dot, outer, solve_lower, solve_transposed, transposed
from linkfit.numerics.expressions import Value, inputs, log, product
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array

Move = tuple[int, int, Array]  # the kind, the tape's output, and where it goes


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
        self.centre, self.scales = (
            np.append(found.centre, np.zeros(len(found.evidence.root))),
            np.ones(self.size - len(self.root)),
        )
        couplings = [each.coupling.reshape(each.shift.size, -1) for each in factors]
        before_last = sum(each.shift.size for each in factors[:-1])
        self._evidence = (
            space.positions,
            found.fixed[space.positions],
            np.concatenate([[], *(each.shift.ravel() for each in factors)]),
            np.ascontiguousarray(np.concatenate(couplings).T) if groups else np.empty((0, 0)),
            ((before_last + rows).astype(np.uint64), (fixed.size + others).astype(np.uint64), values),
        )
        self._held: list[Array] = []

    @property
    def recorded(self) -> int:
        """The numbers in a draw: the fixed parameters, the group effects, and the roots' entries."""
        return self.parameters + self.space.size - len(self.space.positions)

    def density(self) -> Density:
        space = self.space
        point, slopes = np.zeros((2, self.size + 16))[:, : self.size]
        natural, adjoint = np.zeros((2, self.recorded + 17))[:, : self.recorded + 1]
        evidence = np.zeros((2, self.effects))
        at = [*space.positions.tolist(), *range(self.parameters, self.recorded)]
        z = [point[i:] for i in range(space.size)]
        delivered: list[Move] = [*((COPY, i, natural[p:]) for i, p in enumerate(at)), (COPY, space.size, natural[-1:])]
        forward, backward = [], []
        effect, starts = 0, np.cumsum([len(space.positions), *(len(rows) for rows, _ in space.entries)])
        for own in self.found.evidence.factors:
            group, place = self.groups[own.number], self.places[own.number]
            (size, levels), entries = place.shape, range(starts[own.number], starts[own.number + 1])
            span, roots = slice(effect, effect + place.size), np.zeros((len(entries), levels))
            delivered += [(SPREAD, i, row) for i, row in zip(entries, roots, strict=True)]
            epsilon, by_epsilon, shift, by_shift = (
                each[span].reshape(size, levels) for each in (point[space.size :], slopes[space.size :], *evidence)
            )
            given = [*epsilon, *shift, *np.ascontiguousarray(own.precision).reshape(-1, levels), *roots]
            out: list[Move] = [
                *((COPY, a, natural[row[0] :]) for a, row in enumerate(place)),
                (ADD, size, natural[-1:]),
            ]
            back: list[Move] = [(COPY, i, row) for i, row in enumerate([*by_epsilon, *by_shift])]
            back += [(ADD, i, adjoint[at[e] :]) for i, e in enumerate(entries, 2 * size)]
            tapes = effect_tapes(tuple(group.blocks))
            forward.append((tapes[0], levels, given, out))
            backward.append((tapes[1], levels, [*given, *(adjoint[row[0] :] for row in place)], back))
            effect = span.stop
        last = (space.backward, 1, [*z, *(adjoint[p:] for p in at)], [(COPY, i, slopes[i:]) for i in range(space.size)])
        stages = self._stages([(space.forward, 1, z, delivered), *forward, *reversed(backward), last])
        memory = (point, slopes, evidence, natural, adjoint, np.zeros(self._pass.edges[-1]), *workspace(self._plan))
        return Density(self.centre, self.root, self.scales, stages, *self._evidence, self._plan, self._summed, *memory)

    def _stages(self, stages: Sequence[tuple[Tape, int, Sequence[Array], Sequence[Move]]]) -> Stages:
        moves: list[tuple[int, int, int, int]] = []
        table, steps, registers = [], [], []
        step_count = register_count = 0
        for tape, rows, given, delivered in stages:
            program = tape.program()
            memory = np.zeros((program.registers, rows))
            memory[program.inputs : program.inputs + len(program.constants)] = program.constants[:, None]
            self._held += [memory, *given]
            own = memory.ctypes.data + memory.strides[0] * np.arange(program.registers)
            own[: len(given)] = [array.ctypes.data for array in given]
            table.append(
                (
                    step_count,
                    step_count + len(program.body),
                    register_count,
                    rows,
                    len(moves),
                    len(moves) + len(delivered),
                )
            )
            for kind, output, target in delivered:
                moves.append(
                    (kind, own[program.outputs[output]], target.ctypes.data, len(target) if kind == SPREAD else rows)
                )
            steps.append(program.body)
            registers.append(own)
            step_count, register_count = step_count + len(program.body), register_count + len(own)
        return Stages(
            np.array(table, np.int64), np.concatenate(steps), np.concatenate(registers), np.array(moves, np.int64)
        )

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
