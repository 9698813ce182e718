"""Bring a large fit close to its maximum cheaply, so that Newton's method has little left but to confirm it.

The start is the maximum of a sample. From there, passes skip the information wherever it costs much more than the
gradient. They steer by limited-memory BFGS, whose first guess is a cheap stand-in for the information.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.design.design import COMPILED_ROWS, Batch
from linkfit.engines.newton import Objective, Point, Search, newton, objective_of
from linkfit.linalg.information import Solver
from linkfit.model.problem import Problem
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_WIDE_WORK = 1e9  # rows × columns², from which a fit of few rows is large too
_WORTH_SKIPPING = 2.4  # gradient passes to one with the information
_COSTLY = 8.0  # and the number from which the information is worth several passes to avoid
_SAMPLE_TOLERANCE = 0.1  # of the decrement, for each parameter; sampling error alone gives about 1
_ROUNDING = 1e-11  # of the log-likelihood, against its size
_CLOSE = 1e-13  # a decrement from which one more step leaves Newton's method nothing to do
_UNFELT = 2e-8  # a move of a predictor that changes the information by less than its eighth digit
_SQUARED_AWAY = 2e-6  # a last step that leaves only its square, where the information is summed again after it
_LAST_STEP = 10  # how much shorter each step is taken to be than the one before
_THIN_ROWS_PER_COLUMN, _THINNEST = 300, 8  # of a sample that only steers, which is at most this share of the rows
_MEMORY = 20  # steps
_PASSES = 150


class Steering(NamedTuple):
    """A stand-in for the information: `scale` times its inverse is about the true one. None means unknown."""

    solver: Solver
    scale: float | None = 1.0


SteeringSource = Callable[[Array], Steering | None]


def is_large(problem: Problem) -> bool:
    rows = problem.data_summary.rows
    return rows >= COMPILED_ROWS or rows * problem.parameter_table.size**2 >= _WIDE_WORK


def with_resolution(problem: Problem, search: Search) -> Search:
    """The search that ends once no predictor feels a step, if the problem is large and its predictors have no units."""
    if not (is_large(problem) and isinstance(problem.raw, Whole) and problem.family.curve.reaches_zero):
        return search
    rows = problem.data_summary.rows if problem.sample is None else problem.sample.reduce(Batch.count_rows)
    sizes = np.maximum(problem.identified.norms / math.sqrt(rows), problem.parameter_table.is_indicator)
    move = _UNFELT if problem.likelihood.reuses_last_step else _SQUARED_AWAY
    return replace(search, resolution=move / np.maximum(sizes, TINY))


def warm_start(problem: Problem, search: Search, guess: Array) -> Array | None:
    """A better start than the guess, or None."""
    likelihood, batches, rows = problem.likelihood, problem.batches, problem.data_summary.rows
    if problem.sample is None and not is_large(problem):
        return None
    cheap, exact = (likelihood.derivatives(likelihood.searched, order) for order in (1, 2))
    start, steering = None, None
    if problem.sample is not None:
        sample = problem.sample.map(problem.identified.basis.batch)
        rough = replace(search, tolerance=_SAMPLE_TOLERANCE * search.free.sum(), iterations=12)
        ascent = newton(objective_of(sample, exact), guess, rough)
        if ascent.converged and ascent.solver is not None:
            start, steering = ascent.parameters, Steering(ascent.solver, sample.reduce(Batch.count_rows) / rows)
    # A stream's pass costs its reading whatever it sums, and a quadratic needs only one.
    if search.is_quadratic or not isinstance(batches, Whole):
        return start
    ratio = batches.part.design.cost(exact) / batches.part.design.cost(cheap)
    if ratio < _WORTH_SKIPPING or likelihood.has_edge:
        return start
    sources: list[tuple[SteeringSource, float]] = (
        [(lambda _: steering, ratio)] if steering else _stand_ins(problem, search, ratio)
    )
    sources.append((_summed(batches.part, problem, search), ratio))
    if search.resolution is not None and ratio < _COSTLY:
        search = replace(search, resolution=_LAST_STEP * search.resolution)
    objective = QuasiNewton(objective_of(batches, cheap), sources, search)
    search = replace(search, tolerance=_CLOSE, iterations=_PASSES, patient=True, strides=False)
    return newton(objective, guess if start is None else start, search).parameters


def _summed(batch: Batch, problem: Problem, search: Search) -> SteeringSource:
    """Steering by the information of these rows."""
    likelihood, share = problem.likelihood, batch.design.rows / problem.data_summary.rows
    objective = objective_of(Whole(batch), likelihood.derivatives(likelihood.searched, 2))

    def source(parameters: Array) -> Steering | None:
        solver = objective(parameters).information.factorize(search.free)
        return solver and Steering(solver, share)

    return source


def _stand_ins(problem: Problem, search: Search, ratio: float) -> list[tuple[SteeringSource, float]]:
    """Cheap sources of steering, each with the cost of the next in gradient passes.

    With many predictors a thin sample of the rows will do. With many columns there is the design's Gram matrix.
    """
    batch, gram = problem.batches.part, problem.identified.solver
    step = batch.design.rows // (_THIN_ROWS_PER_COLUMN * max(matrix.width for matrix in batch.design.matrices))
    if step >= _THINNEST and batch.rows_are_independent:
        thin = _summed(batch.take(np.arange(0, batch.design.rows, step)), problem, search)
        return [(thin, ratio / step), (thin, ratio)]
    return [] if gram is None or ratio < _COSTLY else [(lambda _: Steering(gram, None), ratio)]


class QuasiNewton:
    """An objective whose information is limited-memory BFGS's, begun from each source of steering in turn.

    Each source comes with the cost of the next. It is given up once the passes that it would still need, at the
    rate at which the decrement has fallen, would cost more than that. The last can be used again and again.
    """

    def __init__(self, gradients: Objective, sources: list[tuple[SteeringSource, float]], search: Search):
        self._gradients, self._sources, self._free, self._goal = gradients, sources, search.free, _CLOSE * search.unit
        self._steering: Steering | None = None
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)  # step, fall in gradient, their product
        self._best: tuple[Array, Point] | None = None
        self._decrements: list[float] = []  # under this steering
        self._cost, self._step = 0.0, np.empty(0)

    def __call__(self, parameters: Array) -> Point:
        point = self._gradients(parameters)
        point = Point(point.value, point.gradient * self._free, self)
        floor = -math.inf if self._best is None else self._best[1].value - _ROUNDING * abs(self._best[1].value)
        if not (floor <= point.value < math.inf and np.isfinite(point.gradient).all()):
            return point  # the line search will refuse it
        if self._best is not None:
            step, fall = parameters - self._best[0], self._best[1].gradient - point.gradient
            if (product := float(step @ fall)) > 0:
                self._pairs.append((step, fall, product))
        self._best = parameters, point
        if self._steering is not None:
            self._steer(point.gradient)
        if self._steering is None or self._is_slow():
            self._renew(parameters, point.gradient)
        return point

    def _renew(self, parameters: Array, gradient: Array) -> None:
        self._steering, self._decrements, is_last = None, [], False
        self._pairs.clear()
        while self._steering is None and not is_last:
            is_last = len(self._sources) == 1
            source, self._cost = self._sources[0] if is_last else self._sources.pop(0)
            self._steering = source(parameters)
        if self._steering is None:  # the likelihood is not concave here, and Newton's method takes over
            self._step = np.zeros_like(parameters)
        else:
            self._steer(gradient)

    def factorize(self, free: Array, ridge: float = 0.0) -> "QuasiNewton":
        return self

    def solve(self, right: Array) -> Array:
        """For the gradient at the best point, which is the only one that Newton's method asks about."""
        return self._step

    def _steer(self, gradient: Array) -> None:
        """The two-loop recursion."""
        assert self._steering is not None
        (solver, scale), step, shares = self._steering, gradient.copy(), []
        for moved, fall, product in reversed(self._pairs):
            shares.append(moved @ step / product)
            step -= shares[-1] * fall
        if scale is None and self._pairs:
            _, fall, product = self._pairs[-1]
            scale = product / (fall @ solver.solve(fall))
        step = (scale or 1.0) * solver.solve(step) * self._free
        for (moved, fall, product), share in zip(self._pairs, reversed(shares), strict=True):
            step += (share - fall @ step / product) * moved
        self._step = step
        self._decrements.append(float(gradient @ step))

    def _is_slow(self) -> bool:
        window = max(2, int(self._cost / 4))
        if len(self._decrements) <= window or (now := min(self._decrements[-2:])) <= self._goal:
            return False
        fall = math.log(max(self._decrements[-1 - window] / now, 1.0)) / window
        return math.log(now / self._goal) > fall * (self._cost + 5)
