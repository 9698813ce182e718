"""Newton's method on many small models at once, each with its own steps and its own end.

It finds only ordinary maxima. A model with an aliased column, or whose maximum is at infinity or hard to reach,
is dropped as soon as that shows, and is left to `engines.single_level.maximum`.
"""

from typing import NamedTuple

import numpy as np

from linkfit.design.kernel import Kernel
from linkfit.design.segments import Segments, SegmentSums
from linkfit.engines.newton import ARMIJO, LINEAR, LONGEST_LOG_STEP, RIDGES, Search, is_finished, rounding_error
from linkfit.engines.single_level.maximum import objective_unit
from linkfit.families.base import SATURATED
from linkfit.linalg import blocks
from linkfit.linalg.information import raised
from linkfit.model.identification import ILL_CONDITIONED
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_PASSES = 40


class Maxima(NamedTuple):
    """The segments that have an ordinary maximum, and a column for each of them."""

    segments: Array
    parameters: Array
    roots: Array  # the R with R H R' = I, for the observed information H of the parameters that were searched


class Lockstep:
    """The problem's model, fitted to each segment of its rows."""

    def __init__(self, problem: Problem, segments: Segments):
        self.problem, self.segments, self.size = problem, segments, problem.parameter_table.size
        family, constants = problem.family, problem.parameter_table.constants
        self.dispersions = constants[np.array([each.is_dispersion for each in family.constants], bool)]
        self.searched = np.setdiff1d(problem.candidates, self.dispersions)
        everyone = np.arange(len(segments.sizes))
        totals = segments.sums(problem.likelihood.moments(), np.zeros((self.size, len(everyone))), everyone).totals
        with np.errstate(all="ignore"):
            averages = totals[1:] / totals[0]
            each = zip((totals[0] / segments.sizes).tolist(), averages.T, strict=True)
            self._units = np.array([objective_unit(family, weight, means) for weight, means in each])
        self._averages = [segments.by_row(each) for each in averages]

    @np.errstate(all="ignore")
    def maximize(self, chosen: Array) -> Maxima:
        """Newton's method with backtracking on these segments. Those that are missing from the result were dropped."""
        likelihood, at = self.problem.likelihood, self.searched
        kernel, search = likelihood.newton_kernel, Search(at)
        chosen, parameters = self._starts(chosen)
        found = [Maxima(chosen[:0], parameters[:, :0], np.empty((len(at), len(at), 0)))]
        # Each segment's last accepted point, the step from it, and the share of that step that is being tried.
        value, slope, length = np.full(len(chosen), -np.inf), np.full(len(chosen), np.inf), np.zeros(len(chosen))
        step = np.zeros_like(parameters)
        for _ in range(_PASSES):
            if not len(chosen):
                break
            unit, trial = self._units[chosen], parameters + length * step
            sums = self.segments.sums(kernel, trial, chosen)
            promised = np.where(length > 0, ARMIJO * length * slope - rounding_error(value, slope, unit), 0.0)
            accepted = np.isfinite(sums.totals[0]) & (sums.totals[0] - value >= promised)
            roots, new_step = self._steps(sums)
            new_slope = np.einsum("il,il->l", sums.vector, new_step)
            finished = accepted & is_finished(new_slope / unit, slope / unit, search)
            is_done = finished & (new_slope <= LINEAR * slope) & np.isfinite(roots[-1, -1]) & self._is_inside(trial)
            found.append(Maxima(chosen[is_done], (trial + new_step)[:, is_done], roots[..., is_done]))
            longest = abs(new_step[self.problem.parameter_table.constants]).max(axis=0, initial=LONGEST_LOG_STEP)
            after = (trial, new_step, sums.totals[0], new_slope, LONGEST_LOG_STEP / longest)
            before = (parameters, step, value, slope, length / 2)
            going = ~finished & np.where(accepted, np.isfinite(new_slope) & self._is_inside(trial), length > 0)
            parameters, step, value, slope, length = (
                np.where(accepted, new, old)[..., going] for new, old in zip(after, before, strict=True)
            )
            chosen = chosen[going]
        return Maxima(*(np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)))

    def inverse_roots(self, kernel: Kernel, maxima: Maxima, positions: Array) -> Array:
        """As `Maxima.roots`, for the information that another kernel sums."""
        stack = self.segments.sums(kernel, maxima.parameters, maxima.segments).matrix
        return blocks.inverse_roots(stack[np.ix_(positions, positions)])

    def _starts(self, chosen: Array) -> tuple[Array, Array]:
        """The segments in which no column is nearly explained by others, and least squares on the family's guesses."""
        at, start = self.problem.candidates, np.zeros((self.size, len(chosen)))
        sums = self.segments.sums(self.problem.likelihood.least_squares(False, False), start, chosen, self._averages)
        gram = sums.matrix[np.ix_(at, at)]
        roots = blocks.inverse_roots(gram)
        unexplained = 1 / (roots.diagonal() ** 2 * gram.diagonal())
        start[at], start[self.dispersions] = _solved(roots, sums.vector[at]), 0.0
        is_sound = (unexplained > ILL_CONDITIONED).all(axis=1) & (self.segments.sizes[chosen] > len(at))
        return chosen[is_sound], start[:, is_sound]

    def _steps(self, sums: SegmentSums) -> tuple[Array, Array]:
        """The information's inverse roots, NaN unless it is positive definite, and the steps, damped if it is not."""
        at, step = self.searched, np.zeros_like(sums.vector)
        stack = sums.matrix[np.ix_(at, at)]
        roots = blocks.inverse_roots(stack)
        step[at] = _solved(roots, sums.vector[at])
        for ridge in RIDGES:
            if not (lacking := np.isnan(step[at[0]]) & np.isfinite(sums.totals[0])).any():
                break
            damped = stack[..., lacking]
            damped[np.diag_indices(len(at))] += raised(damped.diagonal().T, ridge)
            step[np.ix_(at, lacking)] = _solved(blocks.inverse_roots(damped), sums.vector[np.ix_(at, lacking)])
        return roots, step

    def _is_inside(self, parameters: Array) -> Array:
        """Whether no constant is on its way to a limit, as theta is to infinity."""
        inside = np.ones(parameters.shape[1], bool)
        for position, constant in self.problem.parameter_table.constant_parameters.items():
            for limit in constant.limits:
                inside &= limit.side * parameters[position] <= SATURATED
        return inside


def _solved(roots: Array, vectors: Array) -> Array:
    return blocks.apply(blocks.transpose(roots), blocks.apply(roots, vectors))
