"""Newton's method, with a line search and a cure for negative curvature. Every maximum is found here."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column
from linkfit.linalg.conjugate_gradients import IndefiniteError
from linkfit.linalg.information import BorderedSolver, Dense, DenseSolver, Solver
from linkfit.model.problem import sum_kernel
from linkfit.numerics.types import Array

# Levenberg and Marquardt's damping: multiples of its diagonal that are added to an indefinite information, in turn.
RIDGES = (1e-10, 1e-7, 1e-4, 1e-2, 0.3, 1.5, 10.0, 1e3, 1e6)
_REFLECTED_UP_TO = 600  # coordinates; an eigendecomposition of more costs too much
LONGEST_LOG_STEP = 2.0
_SMALL = 1e-5  # a decrement below which a search may stop because its step is too short to matter
_NEGLIGIBLE = 1e-9  # a decrement below which the search may stop before its tolerance

# Ratios of a decrement to the one before.
_QUADRATIC = 1e-8  # below this, one more step would change no digit of the information that matters
LINEAR = 0.02  # above this, convergence is not quadratic
_STAGNANT = 0.95  # above this, what is left is rounding error

# The backtracking line search.
ARMIJO = 1e-4  # the share of the gain that the slope promises which a step must deliver
_RELATIVE_ROUNDING = 1e-13  # of a sum over the rows, against its size
_FLAT_SLOPE, _FLAT_ROUNDING = 1e-6, 1e-7  # in units: where the slope is below the first, the second is forgiven too
_SHORTEST, _LONGEST = 0.1, 0.5  # what one backtrack may multiply the length by
_INTERPOLATIONS, _BACKTRACKS = 8, 40

# On the way to a supremum at infinity, each step gains 1 - 1 / e of what is left, so longer ones are tried.
_RUNNING_OFF = (0.35, 0.39)  # ratios of decrements
_LONGEST_STRIDE = 6.0  # in steps
_REPEATED = 0.5  # the share by which a step may differ from the last
_STRIDE_GAIN = 0.8  # the share of what is left that a stride must gain

# BFGS updates.
_POWELL = 0.2  # the least share of the assumed curvature that an update keeps
_NO_WORSE = 1e-11  # a loss, against the value, that still counts as progress


class Point(NamedTuple):
    """An objective's value, its gradient, and its information, which is minus the Hessian."""

    value: float  # not finite where the parameters are impossible
    gradient: Array
    information: Any  # with `factorize(free, ridge)` and `diagonal()`, as in linalg.information


Objective = Callable[[Array], Point]


@dataclass(frozen=True)
class Search:
    """What to vary, and when to stop. Tolerances are on Newton's decrement g'H⁻¹g: twice a step's promised gain."""

    free: Array
    unit: float = 1.0  # of the objective: its dispersion, times the typical weight
    logarithms: Array | None = None  # positions of parameters on a log scale, whose steps are kept short
    tolerance: float = 1e-15
    iterations: int = 200
    patient: bool = False  # go on when convergence is only linear, as it is on the way to infinity
    strides: bool = False  # lengthen the steps on that way
    is_quadratic: bool = False  # so one step reaches the maximum, unless it was solved for by iteration
    finishes: bool = True  # take the last step, which is within the tolerance, without evaluating it
    resolution: Array | None = None  # a step that is below this in every parameter ends the search too
    normal: Array | None = None  # steps are at right angles to this vector, or to each of these columns


class Ascent(NamedTuple):
    """Where Newton's method stopped, and how it was converging there."""

    parameters: Array
    value: float
    point: Point  # the last one evaluated, a negligible step before `parameters`
    solver: Solver | None  # for that point's information, if it is positive definite
    step: Array
    decrement: float  # in units
    converged: bool
    linear: bool  # the last step gained much less than Newton's steps do near a maximum

    @classmethod
    def at(cls, parameters: Array, value: float = math.nan, converged: bool = True) -> "Ascent":
        """A point that no Newton's step led to, and so has no gradient or information."""
        zeros, decrement = np.zeros_like(parameters), 0.0 if converged else math.inf
        return cls(parameters, value, Point(value, zeros, None), None, zeros, decrement, converged, False)


def objective_of(batches: Partitions[Batch], kernel: Kernel, *extra: Column) -> Objective:
    """A kernel's sums over the rows, as a function of the parameters."""

    def objective(parameters: Array) -> Point:
        totals, gradient, information, _ = sum_kernel(batches, kernel, parameters, *extra)
        return Point(float(totals[0]), gradient, information)

    return objective


def newton(objective: Objective, start: Array, search: Search, point: Point | None = None) -> Ascent:
    """Maximise from `start`, where the objective is `point` if that is known already."""
    parameters, point = start, point or objective(start)
    step, decrement, solver, linear = np.zeros_like(start), math.inf, None, False
    stride = 1.0  # the length of the last step, if it was lengthened
    for _ in range(search.iterations):
        if not math.isfinite(point.value) or (found := _direction(point, search)) is None:
            break
        last_step, (step, solver) = step, found
        previous, decrement = decrement * math.exp(1 - stride), float(point.gradient @ step) / search.unit
        linear = decrement > LINEAR * previous or stride > 1
        is_unfelt = search.resolution is not None and decrement < _SMALL and (abs(step) < search.resolution).all()
        is_exact = search.is_quadratic and isinstance(solver, DenseSolver | BorderedSolver)
        if is_exact or is_unfelt or is_finished(decrement, previous, search):
            converged = solver is not None and (search.patient or not linear)
            if search.finishes:
                value = point.value + 0.5 * decrement * search.unit
                return Ascent(parameters + step, value, point, solver, step, decrement, converged, linear)
            return Ascent(parameters, point.value, point, solver, step, decrement, converged, linear)
        moved, stride = None, 1.0
        if search.strides and _RUNNING_OFF[0] < decrement / previous < _RUNNING_OFF[1]:
            moved, stride = _stride(objective, parameters, point, step, last_step, search)
        if (moved := moved or _line_search(objective, parameters, point, step, search)) is None:
            break
        parameters, point = moved
    return Ascent(parameters, point.value, point, solver, step, decrement, False, linear)


def is_finished(decrement: Any, previous: Any, search: Search) -> Any:
    """Whether to stop at this decrement, given the one before. They are numbers, or arrays for several searches."""
    # The ratio of two decrements is about the share by which the information would change in the next step.
    is_settled = decrement < _QUADRATIC * previous
    is_rounding_error = decrement > _STAGNANT * previous
    is_drifting = (decrement > LINEAR * previous) & (not search.patient)
    is_negligible = (decrement < _NEGLIGIBLE) & (previous < math.inf)
    return (decrement < search.tolerance) | (is_negligible & (is_settled | is_rounding_error | is_drifting))


def rounding_error(value: Any, slope: Any, unit: Any) -> Any:
    """The gain that a sum of many terms cannot show, on a step with this slope."""
    return _RELATIVE_ROUNDING * abs(value) + _FLAT_ROUNDING * unit * (slope < _FLAT_SLOPE * unit)


def _direction(point: Point, search: Search) -> tuple[Array, Solver | None] | None:
    """Newton's step, damped if need be, and the information's solver if it needed no damping."""
    information, free = point.information, search.free
    exact = solver = information.factorize(free)
    if solver is None and not np.isfinite(information.diagonal()[free]).all():
        return None
    if solver is None and isinstance(information, Dense) and len(free) <= _REFLECTED_UP_TO:
        solver = information.reflected(free).factorize(free)
    for ridge in RIDGES:
        solver = solver or information.factorize(free, ridge)
    if solver is None:
        return None
    try:
        step = solver.solve(point.gradient)
    except IndefiniteError:  # an iterative solver finds out only as it solves
        exact = None
        if (damped := _damped_iterative_step(point, free)) is None:
            return None
        step, solver = damped
    if search.normal is not None:
        normals = search.normal.reshape(len(step), -1)
        across = solver.solve(normals)
        if not (np.isfinite(across).all() and np.isfinite(step).all()):
            return None
        step -= across @ np.linalg.lstsq(normals.T @ across, normals.T @ step)[0]
    return step, exact


def _damped_iterative_step(point: Point, free: Array) -> tuple[Array, Solver] | None:
    for ridge in RIDGES:
        with suppress(IndefiniteError):
            if (solver := point.information.factorize(free, ridge)) is not None:
                return solver.solve(point.gradient), solver
    return None


def _stride(
    objective: Objective, parameters: Array, point: Point, step: Array, last_step: Array, search: Search
) -> tuple[tuple[Array, Point] | None, float]:
    """Several steps at once and their number, if they gain what they would on the way to infinity.

    Only the parameters that repeat their last step go further. The others are near their maximum, and would overshoot.
    """
    slope = float(point.gradient @ step)
    length = min(_LONGEST_STRIDE, math.log(slope / search.unit / _NEGLIGIBLE))
    if length > 2 and (search.logarithms is None or (length * abs(step[search.logarithms]) < LONGEST_LOG_STEP).all()):
        repeats = abs(step - last_step) < _REPEATED * abs(step)
        trial = objective(moved := parameters + np.where(repeats, length, 1.0) * step)
        if _STRIDE_GAIN * slope < trial.value - point.value < math.inf and np.isfinite(trial.gradient).all():
            return (moved, trial), length
    return None, 1.0


def _line_search(
    objective: Objective, parameters: Array, point: Point, step: Array, search: Search
) -> tuple[Array, Point] | None:
    """Backtrack along the step until Armijo's condition holds. None if no point on it is measurably higher."""
    slope, length = float(point.gradient @ step), 1.0
    if search.logarithms is not None and len(search.logarithms):
        length = LONGEST_LOG_STEP / max(float(abs(step[search.logarithms]).max()), LONGEST_LOG_STEP)
    rounding = rounding_error(point.value, slope, search.unit)
    for attempt in range(_BACKTRACKS):
        trial = objective(moved := parameters + length * step)
        gain = trial.value - point.value
        if math.isfinite(gain) and gain >= ARMIJO * length * slope - rounding and np.isfinite(trial.gradient).all():
            return (moved, trial) if attempt == 0 or gain > rounding else None
        # The top of the parabola through the two values and the slope, as a share of the length tried.
        vertex = 0.5 * slope * length / (slope * length - gain) if math.isfinite(gain) and gain < 0 else _LONGEST
        length *= min(max(vertex, _SHORTEST), _LONGEST) if attempt < _INTERPOLATIONS else _SHORTEST
    return None


class Secant:
    """Makes an objective of a value and gradient alone, by updating a first guess at the information (BFGS)."""

    def __init__(self, function: Callable[[Array], tuple[float, Array]], information: Array, free: Array):
        self.function, self.matrix, self.free = function, information, free
        self._best: tuple[float, Array, Array] | None = None

    def __call__(self, parameters: Array) -> Point:
        return self.noted(parameters, *self.function(parameters))

    def noted(self, parameters: Array, value: float, gradient: Array) -> Point:
        """Learn from a value and gradient, and give them with the updated information."""
        if not math.isfinite(value):
            return Point(value, gradient, None)
        if not np.isfinite(gradient[self.free]).all():
            return Point(-math.inf, gradient, None)
        if self._best is None:
            self._best = value, parameters, gradient
        elif value >= self._best[0] - _NO_WORSE * abs(value):
            self._update(parameters - self._best[1], (self._best[2] - gradient) * self.free)
            self._best = value, parameters, gradient
        return Point(value, gradient, Dense(self.matrix))

    def _update(self, step: Array, change: Array) -> None:
        expected = self.matrix @ step
        assumed, seen = step @ expected, step @ change
        if not assumed > 0:
            return
        if seen < _POWELL * assumed:  # Powell's damping keeps the matrix positive definite
            change = expected + (change - expected) * (1 - _POWELL) * assumed / (assumed - seen)
        self.matrix = self.matrix + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / assumed
