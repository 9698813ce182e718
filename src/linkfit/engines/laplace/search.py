"""Maximise a marginal likelihood: by scoring while far, then by secant steps, then with a measured Hessian."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from linkfit.engines.laplace.marginal import Marginal, Mode
from linkfit.engines.maximum import at_limits, no_convergence
from linkfit.engines.newton import Ascent, Point, Search, Secant, newton
from linkfit.errors import FitError
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

Function = Callable[[Array], tuple[float, Array]]

_POINTS = (1, 5, 9, 15, 25, 41, 71, 121)
_DIFFERENCE = 1e-3  # the step of a finite difference, in standard errors
_ONE_SIDED_FROM = 500  # levels; with this many the likelihood is so nearly quadratic that one side is enough


@dataclass(frozen=True)
class Summit:
    parameters: Array
    value: float
    free: Array  # without whatever lies on a boundary
    information: Array
    mode: Mode


def positive(information: Array, free: Array) -> Array:
    whole = Dense(information)
    return information if whole.factorize(free) else whole.reflected(free).matrix


def approach(marginal: Marginal, start: Array, search: Search) -> Ascent:
    """Score until near the maximum, and then take secant steps."""

    def scoring(parameters: Array) -> Point:
        value, gradient = marginal(parameters)
        if not math.isfinite(value + gradient.sum()) or marginal.last is None:
            return Point(math.nan, gradient, None)
        information = marginal.approximate_information(marginal.last, gradient)
        return Point(value, gradient, Dense(positive(information, search.free)))

    search = replace(search, iterations=25)
    near = newton(scoring, start, replace(search, tolerance=2.0, finishes=False))
    if near.point.information is None:
        return near
    return secant_ascent(marginal, near.parameters, near.point.information.matrix, search, near.point)


def climb(problem: Problem, marginal: Marginal, start: Array, search: Search) -> tuple[Ascent, Search]:
    """Get close to the maximum. The search that comes back holds any parameter that has gone to infinity."""
    for _ in range(6):
        ascent = approach(marginal, start, search)
        if ascent.point.information is None:
            break
        start, free = at_limits(problem, lambda parameters: Point(*marginal(parameters), None), ascent, search)
        if ascent.decrement < 1e-5 and (free == search.free).all():
            return ascent, search
        search = replace(search, free=free)
    if ascent.decrement < 1e-2:
        return ascent, search
    raise no_convergence(problem, ascent)


def secant_ascent(
    function: Function, start: Array, information: Array, search: Search, point: Point | None = None
) -> Ascent:
    secant = Secant(function, information, search.free)
    return newton(secant, start, search, secant.noted(start, *point[:2]) if point else None)


def settle_points(problem: Problem, marginal: Marginal, ascent: Ascent, search: Search) -> tuple[Ascent, Search]:
    """Add quadrature points until more would change neither the log-likelihood nor the estimates."""
    while True:
        solver, (value, gradient) = ascent.point.information.factorize(search.free), marginal(ascent.parameters)
        current = chosen = marginal.points
        for points in (points for points in _POINTS if points > current):
            marginal.use_points(points)
            (finer, slope), coarser = marginal(ascent.parameters), (value, gradient)
            change, (value, gradient) = slope - coarser[1], (finer, slope)
            if abs(finer - coarser[0]) < max(1e-5, 1e-8 * abs(finer)) and change @ solver.solve(change) < 1e-7:
                break
            chosen = points
        else:
            _check_settled(problem, marginal, ascent.parameters, current)
        marginal.use_points(chosen)
        if chosen == current:
            return ascent, search
        ascent = secant_ascent(marginal, ascent.parameters, ascent.point.information.matrix, search)
        if not ascent.decrement < 1e-5:
            ascent, search = climb(problem, marginal, ascent.parameters, search)


def _check_settled(problem: Problem, marginal: Marginal, parameters: Array, points: int) -> None:
    """Refuse a maximum, found with the finest rule, whose likelihood still depends on the rule."""
    if points < _POINTS[-1]:
        return
    finest = marginal(parameters)[0]
    marginal.use_points(_POINTS[-2])
    if abs(marginal(parameters)[0] - finest) > max(0.05, 1e-3 * abs(finest)):
        raise FitError(
            f"The spread by {problem.model.groupings[0].name!r} grows without settling, as it does when each "
            "group's outcomes are all alike. Fit one row for each group, or use lf.sample."
        )


def measured_information(
    function: Function, at: Array, gradient: Array, guess: Array, free: Array, central: bool
) -> Array:
    """Minus the Hessian, by differences of the exact gradient along directions that the guess makes uncorrelated."""
    grid = np.ix_(free, free)
    root = np.linalg.cholesky(positive(guess, free)[grid])
    columns = []
    for direction in np.linalg.inv(root):
        step = np.zeros(len(at))
        step[free] = _DIFFERENCE * direction
        ahead, behind = function(at + step), function(at - step) if central else (0.0, gradient)
        change = (behind[1] - ahead[1])[free] / (_DIFFERENCE * (1 + central))
        columns.append(change if math.isfinite(ahead[0] + behind[0]) else change * np.nan)
    half = root @ np.array(columns)
    information = np.zeros_like(guess)
    information[grid] = 0.5 * (half + half.T)
    return information


def finish(problem: Problem, marginal: Marginal, ascent: Ascent, search: Search) -> Summit:
    """Measure the information, leave a saddle if that is where the ascent stopped, and settle any boundary."""
    central = min(group.levels for group in marginal.groups) < _ONE_SIDED_FROM and problem.census.rows < 20_000
    for _ in range(5):
        parameters, guess, free = ascent.parameters, ascent.point.information.matrix, search.free
        value, gradient = marginal(parameters)
        information = measured_information(marginal, parameters, gradient, guess, free, central)
        if not np.isfinite(information).all():
            break
        if (uphill := _off_the_saddle(marginal, parameters, value, information, guess, free)) is not None:
            ascent, search = climb(problem, marginal, uphill, search)
            continue
        ascent = secant_ascent(
            marginal,
            parameters,
            positive(information, free),
            replace(search, tolerance=1e-10),
            Point(value, gradient, None),
        )
        travelled = ascent.parameters - parameters
        if ascent.decrement < 1e-7 and travelled @ information @ travelled < 1e-4:
            parameters, free = _on_boundaries(marginal, ascent, information, free)
            value = marginal(parameters)[0]
            if Dense(information).factorize(free) is None:
                raise FitError(
                    "The data cannot tell the model's variances apart: the likelihood is flat along some "
                    "combination of them. Drop a group-level term, or a correlation with (x || group)."
                )
            assert marginal.last is not None
            return Summit(parameters, value, free, information, marginal.last)
    raise no_convergence(problem, ascent)


def _off_the_saddle(
    marginal: Marginal, at: Array, value: float, information: Array, guess: Array, free: Array
) -> Array | None:
    """A better point along the direction of most negative curvature, if there is one."""
    if Dense(information).factorize(free):
        return None
    grid = np.ix_(free, free)
    inverse = np.linalg.inv(np.linalg.cholesky(positive(guess, free)[grid]))
    step = np.zeros(len(at))
    step[free] = inverse.T @ np.linalg.eigh(inverse @ information[grid] @ inverse.T).eigenvectors[:, 0]
    return next(
        (at + size * step for size in (1, -1, 0.2, -0.2, 0.03) if marginal(at + size * step)[0] > value + 1e-7), None
    )


def _on_boundaries(marginal: Marginal, ascent: Ascent, information: Array, free: Array) -> tuple[Array, Array]:
    """Put each penalty exactly on those of its boundaries that cost nothing, and hold it there."""
    parameters, free = ascent.parameters, free.copy()
    for start, group in zip(marginal.starts, marginal.groups, strict=False):
        for alternatives in group.penalty.boundaries():
            for zeroed, held in alternatives:
                at, trial = start + zeroed, parameters.copy()
                trial[at] = 0
                close = parameters[at] @ information[np.ix_(at, at)] @ parameters[at] < 1e-3
                if close and marginal(trial)[0] > ascent.value - 1e-7 - 1e-13 * abs(ascent.value):
                    parameters, free[start + held] = trial, False
                    break
    return parameters, free
