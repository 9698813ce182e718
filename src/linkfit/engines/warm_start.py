"""Bring a large fit close to its maximum cheaply, so that Newton's method has little left but to confirm it.

The start is the maximum of a sample. From there, passes skip the information wherever it costs much more than
the gradient, and steer by the last one that was summed for as long as that keeps closing in.
"""

import math
from dataclasses import replace

from linkfit.data.partitions import Whole
from linkfit.design.design import COMPILED_ROWS, Batch
from linkfit.engines.newton import Objective, Point, Search, newton, objective_of
from linkfit.linalg.information import Solver
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_WORTH_SKIPPING = 3.5  # gradient passes to one with the information
_SAMPLE_TOLERANCE = 0.1  # a decrement far below the sample's sampling error
_ROUNDING = 1e-11  # of the log-likelihood, against its size
_CLOSE = 1e-13  # a decrement from which one more step leaves Newton's method nothing to do


def warm_start(problem: Problem, search: Search, guess: Array) -> Array | None:
    """A better start than the guess, or None."""
    likelihood, batches, rows = problem.likelihood, problem.batches, problem.data_summary.rows
    if problem.sample is None and rows < COMPILED_ROWS:
        return None
    cheap, exact = (likelihood.ascent(likelihood.searched, order) for order in (1, 2))
    start, steering = None, None
    if problem.sample is not None:
        sample = problem.sample.map(problem.identified.basis.batch)
        ascent = newton(objective_of(sample, exact), guess, replace(search, tolerance=_SAMPLE_TOLERANCE, iterations=12))
        if ascent.converged and ascent.solver is not None:
            start, steering = ascent.parameters, StaleInformation(ascent.solver, sample.reduce(_rows) / rows)
    if not isinstance(batches, Whole):  # then a pass costs its reading, whatever it sums
        return start
    ratio = batches.part.design.cost(exact) / batches.part.design.cost(cheap)
    if ratio < _WORTH_SKIPPING or likelihood.softens:
        return start
    # A stale information is kept while, pass for pass, it gains as much as a fresh one would.
    objective = ChordObjective(
        objective_of(batches, cheap), objective_of(batches, exact), search.free, steering, math.exp(-12 / ratio)
    )
    return newton(
        objective, guess if start is None else start, replace(search, tolerance=_CLOSE, iterations=60, patient=True)
    ).parameters


def _rows(batch: Batch) -> int:
    return batch.design.rows


class StaleInformation:
    """An information that is already factorized, and is this share of the one that it stands for."""

    def __init__(self, solver: Solver, share: float = 1.0):
        self._solver, self._share = solver, share
        self._last: tuple[Array, Array] | None = None

    def factorize(self, free: Array, ridge: float = 0.0) -> "StaleInformation":
        return self

    def solve(self, right: Array) -> Array:
        if self._last is None or self._last[0] is not right:
            self._last = right, self._share * self._solver.solve(right)
        return self._last[1]


class ChordObjective:
    """An objective for the chord method: the information is summed again only if the decrement falls too slowly."""

    def __init__(self, cheap: Objective, exact: Objective, free: Array, stale: StaleInformation | None, rate: float):
        self.cheap, self.exact, self.free, self.stale, self.rate = cheap, exact, free, stale, rate
        self._value, self._decrement = -math.inf, math.inf

    def __call__(self, parameters: Array) -> Point:
        if self.stale is not None:
            point = self.cheap(parameters)._replace(information=self.stale)
            if not point.value >= self._value - _ROUNDING * abs(self._value):
                return point  # the line search will refuse it
            decrement = float(point.gradient @ self.stale.solve(point.gradient))
            if decrement < self.rate * self._decrement:
                self._value, self._decrement = point.value, decrement
                return point
        point = self.exact(parameters)
        solver = point.information.factorize(self.free) if math.isfinite(point.value) else None
        self.stale = solver and StaleInformation(solver)
        if self.stale is None:
            return point
        self._value, self._decrement = point.value, float(point.gradient @ self.stale.solve(point.gradient))
        return point._replace(information=self.stale)
