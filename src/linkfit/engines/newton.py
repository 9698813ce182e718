"""Newton's method, with a line search and a cure for negative curvature. Every maximum is found here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column
from linkfit.linalg.information import Dense, Solver
from linkfit.model.problem import run_kernel
from linkfit.numerics.types import Array

_RIDGES = (1e-10, 1e-7, 1e-4, 1e-2, 0.3, 1.5, 10.0, 1e3, 1e6)
_REFLECTED_UP_TO = 600  # coordinates; an eigendecomposition of more costs too much
_LONGEST_LOG_STEP = 2.0
_NEGLIGIBLE = 1e-9  # a decrement below which the search may stop before its tolerance
_LINEAR = 0.02  # a ratio of decrements above which convergence is not quadratic


class Point(NamedTuple):
    value: float  # not finite where the parameters are impossible
    gradient: Array
    information: Any  # with `factorize(free, ridge)` and `diagonal()`, as in numerics.information


Objective = Callable[[Array], Point]


@dataclass(frozen=True)
class Search:
    """What to vary, and when to stop. Tolerances are on the decrement: twice the gain that a step promises."""

    free: Array
    unit: float = 1.0  # of the objective: its dispersion, times the typical weight
    logarithms: Array | None = None  # positions of parameters on a log scale, whose steps are kept short
    tolerance: float = 1e-15
    iterations: int = 200
    patient: bool = False  # go on when convergence is only linear, as it is on the way to infinity
    finishes: bool = True  # take the last step, which is within the tolerance, without evaluating it
    normal: Array | None = None  # steps are at right angles to this vector, or to each of these columns


class Ascent(NamedTuple):
    parameters: Array
    value: float
    point: Point  # the last one evaluated, a negligible step before `parameters`
    solver: Solver | None  # for that point's information, if it is positive definite
    step: Array
    decrement: float  # in units
    converged: bool
    linear: bool  # the last step gained much less than Newton's steps do near a maximum


def objective_of(batches: Partitions[Batch], kernel: Kernel, *extra: Column) -> Objective:
    """A kernel's sums over the rows, as a function of the parameters."""

    def objective(parameters: Array) -> Point:
        totals, gradient, information, _ = batches.reduce(partial(run_kernel, kernel, parameters, extra))
        return Point(float(totals[0]), gradient, information)

    return objective


def newton(objective: Objective, start: Array, search: Search, point: Point | None = None) -> Ascent:
    parameters, point = start, point or objective(start)
    step, decrement, solver, linear = np.zeros_like(start), math.inf, None, False
    for _ in range(search.iterations):
        if not math.isfinite(point.value) or (found := _direction(point, search)) is None:
            break
        step, solver = found
        previous, decrement = decrement, float(point.gradient @ step) / search.unit
        linear = decrement > _LINEAR * previous
        if _is_finished(decrement, previous, search):
            converged = solver is not None and (search.patient or not linear)
            if search.finishes:
                value = point.value + 0.5 * decrement * search.unit
                return Ascent(parameters + step, value, point, solver, step, decrement, converged, linear)
            return Ascent(parameters, point.value, point, solver, step, decrement, converged, linear)
        if (moved := _line_search(objective, parameters, point, step, search)) is None:
            break
        parameters, point = moved
    return Ascent(parameters, point.value, point, solver, step, decrement, False, linear)


def _is_finished(decrement: float, previous: float, search: Search) -> bool:
    if decrement < search.tolerance:
        return True
    if not (decrement < _NEGLIGIBLE and previous < math.inf):
        return False
    # The ratio of two decrements is about the share by which the information would change in the next step.
    is_settled = decrement < 1e-8 * previous
    is_rounding_error = decrement > 0.95 * previous
    is_drifting = decrement > _LINEAR * previous and not search.patient
    return is_settled or is_rounding_error or is_drifting


def _direction(point: Point, search: Search) -> tuple[Array, Solver | None] | None:
    information, free = point.information, search.free
    exact = solver = information.factorize(free)
    if solver is None and not np.isfinite(information.diagonal()[free]).all():
        return None
    if solver is None and isinstance(information, Dense) and len(free) <= _REFLECTED_UP_TO:
        solver = information.reflected(free).factorize(free)
    for ridge in _RIDGES:
        solver = solver or information.factorize(free, ridge)
    if solver is None:
        return None
    step = solver.solve(point.gradient)
    if search.normal is not None:
        normals = search.normal.reshape(len(step), -1)
        across = solver.solve(normals)
        if not (np.isfinite(across).all() and np.isfinite(step).all()):
            return None
        step -= across @ np.linalg.lstsq(normals.T @ across, normals.T @ step)[0]
    return step, exact


def _line_search(
    objective: Objective, parameters: Array, point: Point, step: Array, search: Search
) -> tuple[Array, Point] | None:
    slope, length = float(point.gradient @ step), 1.0
    if search.logarithms is not None and len(search.logarithms):
        length = _LONGEST_LOG_STEP / max(float(abs(step[search.logarithms]).max()), _LONGEST_LOG_STEP)
    # A sum of many terms cannot show a gain below its own rounding error.
    noise = 1e-13 * abs(point.value) + 1e-7 * search.unit * (slope < 1e-6 * search.unit)
    for attempt in range(40):
        trial = objective(moved := parameters + length * step)
        gain = trial.value - point.value
        if math.isfinite(gain) and gain >= 1e-4 * length * slope - noise and np.isfinite(trial.gradient).all():
            return (moved, trial) if attempt == 0 or gain > noise else None
        parabola = 0.5 * slope * length / (slope * length - gain) if math.isfinite(gain) and gain < 0 else 0.5
        length *= min(max(parabola, 0.1), 0.5) if attempt < 8 else 0.1
    return None


class Secant:
    """Makes an objective of a value and gradient alone, by updating a first guess at the information (BFGS)."""

    def __init__(self, function: Callable[[Array], tuple[float, Array]], information: Array, free: Array):
        self.function, self.matrix, self.free = function, information, free
        self._best: tuple[float, Array, Array] | None = None

    def __call__(self, parameters: Array) -> Point:
        return self.noted(parameters, *self.function(parameters))

    def noted(self, parameters: Array, value: float, gradient: Array) -> Point:
        if not math.isfinite(value):
            return Point(value, gradient, None)
        if not np.isfinite(gradient[self.free]).all():
            return Point(-math.inf, gradient, None)
        if self._best is None:
            self._best = value, parameters, gradient
        elif value >= self._best[0] - 1e-11 * abs(value):
            self._update(parameters - self._best[1], (self._best[2] - gradient) * self.free)
            self._best = value, parameters, gradient
        return Point(value, gradient, Dense(self.matrix))

    def _update(self, step: Array, change: Array) -> None:
        expected = self.matrix @ step
        assumed, seen = step @ expected, step @ change
        if not assumed > 0:
            return
        if seen < 0.2 * assumed:  # Powell's damping keeps the matrix positive definite
            change = expected + (change - expected) * 0.8 * assumed / (assumed - seen)
        self.matrix = self.matrix + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / assumed
