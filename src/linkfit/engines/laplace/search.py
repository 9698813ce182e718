"""Maximise a marginal likelihood: climb near the peak, settle the quadrature, and finish with a measured Hessian."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from linkfit.engines.laplace.boundaries import (
    along_white_ridge,
    constants_at_limits,
    folded,
    on_boundaries,
    past_idle_series,
)
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.newton import Ascent, Point, Search
from linkfit.engines.quasi_newton import DIFFERENCE, approach, measured_information, positive, resume, secant_ascent
from linkfit.engines.separation import Separation
from linkfit.engines.single_level.maximum import no_convergence
from linkfit.errors import FitError
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

# Newton's decrements, each twice the gain in log-likelihood that is still to be had.
_CLOSE = 1e-5  # a climb is over
_NEAR_ENOUGH = 1e-2  # one that has stalled may still be finished with a measured Hessian
_FINISHED = 1e-7  # a step with the measured Hessian squares it
_UNMOVED = 1e-4  # a squared distance, in standard errors, within which the measured information still holds
_BESIDE_BOUNDARY = 1e-3  # and one within which a boundary is tried
NO_LOSS = 1e-7  # of log-likelihood
_ROUNDING = 1e-13  # of the log-likelihood, against its size
_SINGULAR = 1e6  # a decrement that, after a whole approach, shows a spike of the approximation and not a peak
_SPIKE = 100.0  # times the slope that a true peak could have
_CLIMBS, _FINISHES = 6, 5

_POINTS = (1, 5, 9, 15, 25, 41, 71, 121)
_RULES_AGREE, _RULES_AGREE_RELATIVE = 1e-5, 1e-8  # in log-likelihood
_RULES_DISAGREE, _RULES_DISAGREE_RELATIVE = 0.05, 1e-3

# Steps of a finite difference, in standard errors.
_FINE_DIFFERENCE = 2e-5  # so short that one side is enough
_ROUGH_DIFFERENCE = 0.2  # for a gradient that comes from iterative solves
# With this many levels or rows, the likelihood is so nearly quadratic that a difference on one side is enough.
_ONE_SIDED_LEVELS, _ONE_SIDED_ROWS = 500, 20_000


@dataclass(frozen=True)
class MarginalMaximum:
    """The highest point of a marginal likelihood: its fixed parameters, and then each penalty's θ."""

    marginal: Marginal
    parameters: Array
    value: float
    free: Array  # without whatever lies on a boundary
    mode: Mode
    measure: Callable[[], Array]  # gives the information, which may cost more than the fit did
    separation: Separation | None = None

    @cached_property
    def information(self) -> Array:
        """Minus the Hessian."""
        return self.measure()

    @cached_property
    def covariance(self) -> Array:
        """The information's inverse, and 0 for whatever is held."""
        solver = Dense(positive(self.information, self.free)).factorize(self.free)
        assert solver is not None
        return solver.inverse()


@dataclass
class _Watched:
    """A mixture's likelihood, which stops a climb up a spike. One rises wherever an effect's curvature falls to 0."""

    marginal: Marginal
    best: float = -math.inf
    steepest: float = math.inf

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        value, gradient = self.marginal(parameters)
        if value > self.best:
            # Near a true peak, the slope in the logarithm of a spread is about the number of effects or less.
            slope = abs(parameters * gradient)[self.marginal.fixed_size :].max(initial=0.0)
            if slope > self.steepest:
                raise FitError(
                    "The fit did not converge: an effect with few rows cannot tell structural zeros from a low mean, "
                    "so the approximate likelihood has spikes. Use a Hurdle, larger groups, or lf.sample."
                )
            if self.best == -math.inf:
                self.steepest = _SPIKE * (slope + self.marginal.system.size)
            self.best = value
        return value, gradient

    def steering(self, parameters: Array, gradient: Array) -> Array:
        return self.marginal.steering(parameters, gradient)


def climb(problem: Problem, marginal: Marginal, start: Array, search: Search) -> tuple[Ascent, Search]:
    """Get close to a maximum. The search that comes back holds any parameter that has gone to infinity."""
    noise = marginal.system.noise
    search = replace(search, tolerance=max(search.tolerance, noise))
    for _ in range(_CLIMBS):
        ascent = approach(marginal if problem.family.mixing_predictor is None else _Watched(marginal), start, search)
        if ascent.point.information is None or ascent.decrement > _SINGULAR:
            break
        start, free = _at_limits(problem, marginal, ascent, search)
        if onward := past_idle_series(marginal, marginal, start, free) or along_white_ridge(marginal, start, free):
            start, free = onward
        elif is_close(ascent, noise) and (free == search.free).all():
            return ascent, search
        search = replace(search, free=free)
    if ascent.decrement < _NEAR_ENOUGH:
        return ascent, search
    raise no_convergence(problem, _in_model(marginal, ascent))


def follow_peak(problem: Problem, marginal: Marginal, ascent: Ascent, search: Search) -> tuple[Ascent, Search]:
    """As `climb`, from the maximum of a likelihood that has since changed a little."""
    ascent = resume(marginal, ascent, search)
    if is_close(ascent, marginal.system.noise):
        return ascent, search
    return climb(problem, marginal, ascent.parameters, search)


def _in_model(marginal: Marginal, ascent: Ascent) -> Ascent:
    """The ascent with its vectors in the model's positions, as single-level code takes them."""
    widened = marginal.absorption.widened
    return ascent._replace(parameters=widened(ascent.parameters), step=widened(ascent.step))


def _at_limits(problem: Problem, marginal: Marginal, ascent: Ascent, search: Search) -> tuple[Array, Array]:
    """The parameters with any constant that is running off at its limit, and what is then free."""
    absorption = marginal.absorption

    def function(parameters: Array) -> tuple[float, Array]:
        return marginal(absorption.narrowed(parameters))

    wide = replace(search, free=absorption.widened(search.free))
    parameters, free = constants_at_limits(problem, function, marginal.anchor, _in_model(marginal, ascent), wide)
    return absorption.narrowed(parameters), absorption.narrowed(free)


def is_close(ascent: Ascent, noise: float) -> bool:
    """A stochastic likelihood and its gradient disagree a little, which can end the line search early."""
    return ascent.decrement < max(_CLOSE, math.sqrt(noise))


def settle_points(problem: Problem, marginal: Marginal, ascent: Ascent, search: Search) -> tuple[Ascent, Search]:
    """Add quadrature points until more would change neither the log-likelihood nor the estimates."""
    while True:
        solver, (value, gradient) = ascent.point.information.factorize(search.free), marginal(ascent.parameters)
        current = chosen = marginal.points
        for points in (points for points in _POINTS if points > current):
            marginal.use_points(points)
            (finer, slope), coarser = marginal(ascent.parameters), (value, gradient)
            change, (value, gradient) = slope - coarser[1], (finer, slope)
            values_agree = abs(finer - coarser[0]) < max(_RULES_AGREE, _RULES_AGREE_RELATIVE * abs(finer))
            if values_agree and change @ solver.solve(change) < _FINISHED:
                break
            chosen = points
        else:
            _check_settled(problem, marginal, ascent.parameters, current)
        marginal.use_points(chosen)
        if chosen == current:
            return ascent, search
        ascent, search = follow_peak(problem, marginal, ascent, search)


def _check_settled(problem: Problem, marginal: Marginal, parameters: Array, points: int) -> None:
    """Refuse a maximum, found with the finest rule, whose likelihood still depends on the rule."""
    if points < _POINTS[-1]:
        return
    finest = marginal(parameters)[0]
    marginal.use_points(_POINTS[-2])
    if abs(marginal(parameters)[0] - finest) > max(_RULES_DISAGREE, _RULES_DISAGREE_RELATIVE * abs(finest)):
        raise FitError(
            f"The spread by {problem.model.groupings[0].name!r} grows without settling, as it does when each "
            "group's outcomes are all alike. Fit one row for each group, or use lf.sample."
        )


def _measure(marginal: Marginal, at: Array, guess: Array | None, free: Array) -> Point:
    """The value, gradient and information. Without a guess at the last, the marginal's steering is one."""
    system, rows = marginal.system, marginal.batch.design.rows
    # A normal model's H, or a series', can be so ill conditioned that a tiny step would measure rounding error.
    is_fine = not (system.noise or system.linked or marginal.likelihood.family.is_linear_normal)
    is_quadratic = min(group.levels for group in marginal.groups) >= _ONE_SIDED_LEVELS or rows >= _ONE_SIDED_ROWS
    length = _FINE_DIFFERENCE if is_fine else _ROUGH_DIFFERENCE if system.noise else DIFFERENCE
    with marginal.finely():
        value, gradient = marginal(at)
        guess = marginal.steering(at, gradient) if guess is None else guess
        central = not (is_fine or is_quadratic)
        information = measured_information(marginal, at, gradient, guess, free, central, marginal.exact, length)
    return Point(value, gradient, information)


def information_at(marginal: Marginal, parameters: Array, free: Array) -> Array:
    """Minus the Hessian, measured from scratch."""
    return _measure(marginal, parameters, None, free).information


def finish(problem: Problem, marginal: Marginal, ascent: Ascent, search: Search) -> MarginalMaximum:
    """Measure the information, leave a saddle if that is where the ascent stopped, and settle any boundary."""
    for _ in range(_FINISHES):
        if (back := folded(marginal, ascent.parameters)) is not None:
            ascent, search = climb(problem, marginal, back, search)
        parameters, guess, free = ascent.parameters, ascent.point.information.matrix, search.free
        value, gradient, information = _measure(marginal, parameters, guess, free)
        if not np.isfinite(information).all():
            break
        if (uphill := _off_the_saddle(marginal, parameters, value, information, guess, free)) is not None:
            ascent, search = climb(problem, marginal, uphill, search)
            continue
        if not (noise := marginal.system.noise):
            last_steps, point = replace(search, tolerance=_FINISHED), Point(value, gradient, None)
            ascent = secant_ascent(marginal, parameters, positive(information, free), last_steps, point)
            travelled = ascent.parameters - parameters
            # Along a singular root's flat valley, the steps keep promising a little, and gain nothing.
            has_stalled = ascent.decrement < _CLOSE and ascent.value < value + NO_LOSS
            if not ((ascent.decrement < _FINISHED or has_stalled) and travelled @ information @ travelled < _UNMOVED):
                continue
        reach, least = _BESIDE_BOUNDARY + noise, ascent.value - max(NO_LOSS, noise) - _ROUNDING * abs(ascent.value)
        parameters, free = on_boundaries(marginal, marginal, ascent.parameters, free, information, reach, least)
        if Dense(information).factorize(free) is None:
            if not _has_singular_root(marginal, free):
                raise _flat(marginal, information, free)
            information = positive(information, free)
        value, mode = marginal.value_and_mode(parameters)
        return MarginalMaximum(marginal, parameters, value, free, mode, partial(np.asarray, information))
    raise no_convergence(problem, _in_model(marginal, ascent))


def _has_singular_root(marginal: Marginal, free: Array) -> bool:
    """Whether three or more effects vary in fewer directions. Roots that differ much then give nearly one covariance.

    That flatness is the root's own, and says nothing against the spreads, which were found identifiable beforehand.
    """
    spans = zip(marginal.theta_spans, marginal.groups, strict=True)
    return any(len(group.values) > 2 and not free[span].all() for span, group in spans)


def _flat(marginal: Marginal, information: Array, free: Array) -> FitError:
    """Name the penalties whose θ moves along the direction of least curvature."""
    scales, direction = np.sqrt(abs(information.diagonal()[free])) + np.finfo(float).tiny, np.zeros(len(free))
    direction[free] = np.linalg.eigh(information[np.ix_(free, free)] / scales / scales[:, None]).eigenvectors[:, 0]
    moves = zip(marginal.groups, marginal.unpack(abs(direction))[1], strict=True)
    names = [each.name for group, move in moves if move.max(initial=0.0) > 0.1 for each in group.penalty.free]
    subject = ", ".join(names) or "the model's variances"
    return FitError(
        f"The data cannot determine {subject}: the likelihood is flat along some combination of the parameters. "
        "Drop a group-level term, or a correlation with (x || group)."
    )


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
    trials = (at + size * step for size in (1, -1, 0.2, -0.2, 0.03))
    return next((trial for trial in trials if marginal(trial)[0] > value + NO_LOSS), None)
