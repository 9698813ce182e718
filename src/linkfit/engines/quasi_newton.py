"""Maximise a log-likelihood that has an exact gradient but no Hessian, and measure that Hessian at the end.

The marginal likelihoods of group effects, of smooths and of a sampler's start are all of this kind.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from linkfit.engines.newton import Ascent, Point, Search, Secant, newton
from linkfit.linalg.information import Dense
from linkfit.numerics.types import Array

Differentiable = Callable[[Array], tuple[float, Array]]  # gives a log-likelihood and its gradient

DIFFERENCE = 1e-3  # the step of a finite difference, in standard errors


class Steered(Protocol):
    """A log-likelihood with its exact gradient, and an information that is near enough to steer by."""

    def __call__(self, parameters: Array, /) -> tuple[float, Array]: ...

    def steering(self, parameters: Array, gradient: Array, /) -> Array:
        """That information, at the parameters that were last evaluated."""


class Phases(NamedTuple):
    """When scoring hands over to secant steps, and how many of those may follow."""

    handover: float = 2.0  # Newton's decrement
    scoring_steps: int = 25
    secant_steps: int = 25


_USUAL = Phases()


def positive(information: Array, free: Array) -> Array:
    """The matrix itself if it is positive definite, and otherwise with its negative curvature turned round."""
    whole = Dense(information)
    return information if whole.factorize(free) else whole.reflected(free).matrix


def approach(
    function: Steered,
    start: Array,
    search: Search,
    phases: Phases = _USUAL,
    at_start: tuple[float, Array] | None = None,
) -> Ascent:
    """Score while far from the maximum, and then take secant steps.

    `at_start` is the function's answer there, if that was its last evaluation.
    """

    def scoring(parameters: Array, known: tuple[float, Array] | None = None) -> Point:
        value, gradient = known or function(parameters)
        if not math.isfinite(value + gradient.sum()):
            return Point(math.nan, gradient, None)
        return Point(value, gradient, Dense(positive(function.steering(parameters, gradient), search.free)))

    rough = replace(search, tolerance=phases.handover, iterations=phases.scoring_steps, finishes=False)
    if (near := newton(scoring, start, rough, scoring(start, at_start))).point.information is None:
        return near
    return resume(function, near, replace(search, iterations=phases.secant_steps), near.point)


def secant_ascent(
    function: Differentiable, start: Array, information: Array, search: Search, point: Point | None = None
) -> Ascent:
    """Quasi-Newton steps from a first guess at the information."""
    secant = Secant(function, information, search.free)
    return newton(secant, start, search, secant.noted(start, *point[:2]) if point else None)


def resume(function: Differentiable, ascent: Ascent, search: Search, point: Point | None = None) -> Ascent:
    """Secant steps from where an ascent ended, and from its information. `point` is the function's answer there."""
    return secant_ascent(function, ascent.parameters, ascent.point.information.matrix, search, point)


def measured_information(
    function: Differentiable,
    at: Array,
    gradient: Array,
    guess: Array,
    free: Array,
    central: bool,
    exact: Array | None = None,
    length: float = DIFFERENCE,
) -> Array:
    """Minus the Hessian, by differences of the exact gradient along directions that the guess makes uncorrelated.

    Among the parameters marked `exact`, the guess is already right, and no difference is taken.
    """
    measured = free if exact is None else free & ~exact
    root = np.linalg.cholesky(positive(guess, measured)[np.ix_(measured, measured)])
    changes = np.zeros((len(root), len(at)))
    for change, direction in zip(changes, np.linalg.inv(root), strict=True):
        step = np.zeros(len(at))
        step[measured] = length * direction
        ahead, behind = function(at + step), function(at - step) if central else (0.0, gradient)
        is_possible = math.isfinite(ahead[0] + behind[0])
        change[free] = (behind[1] - ahead[1])[free] / (length * (1 + central)) if is_possible else np.nan
    rows, information = root @ changes, guess * np.outer(free, free)
    information[measured], information[:, measured] = rows, rows.T
    information[np.ix_(measured, measured)] = 0.5 * (rows[:, measured] + rows[:, measured].T)
    return information
