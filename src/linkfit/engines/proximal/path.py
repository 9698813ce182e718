"""The elastic net along a path of strengths, with cross-validation, and its exact solution at one of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit.engines.proximal.folds import NO_FOLD, ColumnSpreads, FoldPasses, FoldPoints
from linkfit.engines.proximal.newton import FoldedRows, ProximalNewton
from linkfit.engines.proximal.quadratic import HELD, Metric, Shrinkage
from linkfit.errors import FitError
from linkfit.numerics.types import Array

STRENGTHS = 100
_RANGES = {True: 1e-4, False: 1e-2}  # the last strength against the first, by whether rows outnumber columns
_RIDGE_START = 1e3  # against the curvature: a ridge that leaves a thousandth of each coefficient
_MARGIN = 1e-6  # by which the first strength is above the one at which a coefficient enters
_APPROACH = 0.4  # between the strengths that lead to a given one, where columns outnumber rows

# Decrements for each row, at which a point of the path is good enough to draw and to cross-validate.
_ROUGH, _FINE = 2e-7, 1e-11
_FEWEST_ROWS = 10_000  # that the rough one counts; it then leaves a twentieth of a standard error in all
_SMALL_NUMBERS = 300_000  # rows × columns, up to which the finer one costs little
_EXACT = 1e-16  # a decrement

_PREDICTORS_AT_ONCE = 64
_WEIGHTS_AT_ONCE = 2_000_000

# Breaking the lasso's ties.
_TIED = 1e-7  # the relative gap between a gradient and its bound
_TIE_RIDGE = 1e-7  # against the curvature
_NEGLIGIBLE = 1e-6  # a coefficient against the largest
_TIES_ALONG_PATH = 300  # columns, up to which they are broken at every strength


@dataclass(frozen=True)
class ElasticNetProblem:
    """A likelihood with the elastic net's penalty, for every strength and fold."""

    training: FoldedRows
    start: Array  # the maximum with every penalized coefficient at 0
    spreads: ColumnSpreads
    l1_ratio: float
    standardize: bool
    row_curvature: float  # the average information of a row, for each unit of weight

    def shrinkage(self, strength: float, folds: Array | int = NO_FOLD) -> Shrinkage:
        """The penalty of the fit without each of these folds, from the total weight and spreads of its own rows."""
        scales, weight = self._scales(folds), strength * self.spreads.weight[folds, None]
        at, shape = self.training.penalized, (*np.shape(folds), len(self.start))
        l1, l2 = np.full(shape, HELD), np.zeros(shape)
        l1[..., self.training.unpenalized] = 0.0
        l1[..., at] = np.where(scales > 0, weight * self.l1_ratio * scales, HELD)
        l2[..., at] = weight * (1 - self.l1_ratio) * scales**2
        return Shrinkage(l1, l2)

    def _scales(self, folds: Array | int = NO_FOLD) -> Array:
        sd = self.spreads.sd[folds][..., self.training.penalized]
        return sd if self.standardize else np.ones(sd.shape)

    @cached_property
    def _curvature(self) -> float:
        """The information of the average penalized coefficient, on the scale on which it is penalized."""
        sd = self.spreads.sd[NO_FOLD, self.training.penalized]
        return self.row_curvature * (1.0 if self.standardize else float(np.mean(sd**2)) or 1.0)

    @property
    def is_tall(self) -> bool:
        return self.training.batch.design.rows > len(self.training.penalized)

    @cached_property
    def at_start(self) -> FoldPoints:
        return FoldPasses(self.training.likelihood, self.training.batch, 0.0, [NO_FOLD], False)(self.start[None])

    def strengths(self) -> Array:
        """The path, even in the logarithm: from where the first coefficient enters to where the penalty is slight."""
        scales, ratio, gradient = self._scales(), self.l1_ratio, self.at_start.gradients[0]
        steepest = abs(gradient[self.training.penalized][scales > 0] / scales[scales > 0]).max(initial=0.0)
        entry = (1 + _MARGIN) * steepest / self.spreads.weight[NO_FOLD] / ratio if ratio and steepest else np.inf
        ridge = self._curvature / (1 - ratio) if ratio < 1 else np.inf
        first = entry if entry < np.inf else _RIDGE_START * self._curvature
        return np.geomspace(first, _RANGES[self.is_tall] * min(first, ridge), STRENGTHS)

    @property
    def _path_tolerance(self) -> float:
        design = self.training.batch.design
        is_small = design.rows * design.size <= _SMALL_NUMBERS
        return _FINE * design.rows if is_small else _ROUGH * max(design.rows, _FEWEST_ROWS)

    def walk(self, strengths: Array, folds: int, ceiling: float, advance: Callable[[float], None]) -> "PathFits":
        """The path, as far as every fit converges and until the log-likelihood of all the rows reaches the ceiling."""
        training, left_out = self.training, [NO_FOLD, *range(folds)]
        width = len(training.likelihood.searched)
        together = _PREDICTORS_AT_ONCE // len(training.likelihood.predictors)
        if not training.is_dense:
            together = min(together, _WEIGHTS_AT_ONCE // (training.batch.design.rows * width**2))
        path, held_out, reached = [], np.empty((len(strengths), folds + 1)), len(strengths)
        for first in range(0, len(left_out), together := max(together, 1)):
            solver = ProximalNewton(training, left_out[first : first + together], self.start)
            for i, strength in enumerate(strengths[:reached].tolist()):
                if not self._converges(solver, strength, self._path_tolerance):
                    reached = i
                    break
                held_out[i, solver.left_out] = solver.evaluations.held_out
                advance(len(solver.left_out))
                if solver.left_out[0] == NO_FOLD:
                    is_cheap = training.is_dense and len(self.start) <= _TIES_ALONG_PATH
                    path.append(self._untied(solver, strength) if is_cheap else solver.targets[0].copy())
                    if solver.evaluations.values[0] > ceiling:
                        reached = i + 1
                        break
        if not reached:
            raise _no_convergence(strengths[0])
        return PathFits(strengths[:reached], np.array(path[:reached]), held_out[:reached, :folds])

    def solve(self, strength: float, near: Array | None = None) -> "PenalizedMaximum":
        """The fit to all the rows, to the last digits. `near` is a better start than the one with every penalized 0."""
        solver = ProximalNewton(self.training, [NO_FOLD], self.start if near is None else near)
        if near is None and not self.is_tall:  # too many columns would enter at once
            above, last = self.strengths()[[0, -1]]
            while (above := _APPROACH * above) > max(strength, last):
                self._converges(solver, above, self._path_tolerance)
        is_near = self._converges(solver, strength, self._path_tolerance)
        if not (is_near and self._converges(solver, strength, _EXACT, exact=True)):
            raise _no_convergence(strength)
        curvature, step = solver.fresh_metric(0), solver.targets[0] - solver.parameters[0]
        return PenalizedMaximum(self._untied(solver, strength), step, curvature, self.shrinkage(strength))

    def _converges(self, solver: ProximalNewton, strength: float, tolerance: float, exact: bool = False) -> bool:
        try:
            return solver.maximize(self.shrinkage(strength, solver.left_out), tolerance, exact)
        except FloatingPointError:
            return False

    def _untied(self, solver: ProximalNewton, strength: float) -> Array:
        """Of the first fit's solutions, the one with the least ridge penalty: the limit as `l1_ratio` rises to 1.

        The solutions differ only in coefficients whose gradients are at their bounds, and along directions that
        change no row. A trace of a ridge picks one.
        """
        (l1, l2), at = self.shrinkage(strength), self.training.penalized
        curvature, point = solver.metrics[0], solver.targets[0].copy()
        if l2.any() or not point[at].any():
            return point
        gradient = solver.evaluations.gradients[0] - curvature.times(point - solver.parameters[0])
        signs = np.sign(np.where(point != 0, point, gradient))
        is_tied = (point != 0) | (abs(gradient) >= (1 - _TIED) * l1)
        ridge = np.zeros(len(point))
        ridge[at] = _TIE_RIDGE * self._curvature * self.spreads.weight[NO_FOLD] * self._scales() ** 2
        if curvature.is_curved_beyond(ridge, is_tied):
            return point
        size = float(ridge @ point**2)
        slopes = np.where(is_tied & (l1 < HELD), l1 * signs, 0.0)
        shrinkage = Shrinkage(np.where(is_tied, l1, HELD), ridge)
        step = curvature.target(point, slopes, shrinkage, _NEGLIGIBLE**2 * size, True) - point
        if ridge @ step**2 <= _NEGLIGIBLE**2 * size:
            return point
        # The ridge has also shrunk a trace of what the rows do determine. A second step, centred here, takes that back.
        slopes += ridge * (point + step) - curvature.times(step)
        untied = curvature.target(point + step, slopes, shrinkage, _NEGLIGIBLE**2 * size, True)
        untied[(ridge > 0) & (point == 0) & (ridge * untied**2 < _NEGLIGIBLE**2 * size)] = 0.0
        step = untied - point
        return untied if step @ curvature.times(step) < ridge @ step**2 else point


class PathFits(NamedTuple):
    """A row for each strength: the parameters of the fit to all the rows, and each fold's held-out log-likelihood."""

    strengths: Array
    parameters: Array
    held_out: Array


class PenalizedMaximum(NamedTuple):
    """The solution at one strength."""

    parameters: Array
    last_step: Array
    curvature: Metric
    shrinkage: Shrinkage


def _no_convergence(strength: float) -> FitError:
    return FitError(
        f"The penalized fit did not converge at the strength {strength:.4g}. Its likelihood may have no maximum "
        "there: try a greater strength, fewer free terms, or the family's default link."
    )
