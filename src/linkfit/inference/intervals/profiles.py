"""Intervals from the profile likelihood: the exact roots, where R interpolates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from linkfit.engines.newton import Ascent
from linkfit.errors import OptionError
from linkfit.inference.estimators.solution import Solution
from linkfit.inference.wald import tail_of
from linkfit.numerics.types import Array

_STEPS = 60
_AT_MAXIMUM = 1e-3  # Newton's decrement, for a point of the profile
# Errors in the root of the deviance. Newton's last step squares the first; the second is for a profile with a kink.
_NEAR_CUTOFF, _AT_CUTOFF = 1e-3, 1e-7
_LEAST_DEVIANCE = 1e-12  # keeps the root's slope finite
_CLOSED = 1e-6  # the width of a bracket, in strides


def profile_limits(solution: Solution, numbers: Sequence[int], level: float) -> Array:
    """A row of (lower, upper) for each of these coefficients; NaN where the profile could not be followed."""
    if not solution.errors.uses_likelihood:
        raise OptionError(
            f"A profile interval rests on the model's likelihood, which this fit's errors do not. "
            f"{solution.errors.describe()} Use method='wald'."
        )
    solution.method.check_profile(solution.problem)
    solution = solution.at_maximum_likelihood  # REML has no likelihood for the coefficients
    cutoff = -float(scipy.special.ndtri(tail_of(level)))
    return np.array([[_limit(solution, number, side, cutoff) for side in (-1, 1)] for number in numbers]).reshape(-1, 2)


def _limit(solution: Solution, number: int, side: int, cutoff: float) -> float:
    """Newton's method on the root of the deviance, which is nearly straight, inside a shrinking bracket."""
    estimate = solution.estimate
    if not estimate.estimated[solution.problem.parameter_table.positions[number]] or not solution.dispersion > 0:
        return math.nan
    coefficient = estimate.coefficients[number]
    separated = not math.isfinite(coefficient)
    if separated and not side * coefficient < 0:
        return side * math.inf
    path = _Path(solution, number, side, separated)
    bracket = _Bracket(-math.inf if separated else path.start, path.stride, solution.on_edge)
    trial = path.start if separated else path.start + cutoff * path.stride
    tolerance = _AT_CUTOFF if separated or solution.on_edge else _NEAR_CUTOFF
    for _ in range(_STEPS):
        ascent, proposal = path.maximum_at(trial), math.nan
        if not ascent.decrement < _AT_MAXIMUM:
            bracket.move_outside(trial, impossible=True)
        else:
            root, slope = path.root_and_slope(ascent)
            proposal = trial + (cutoff - root) / slope if slope > 0 else math.nan
            if abs(root - cutoff) < tolerance and slope > 0:
                return side * proposal
            if root < cutoff:
                path.base = ascent.parameters
                bracket.move_inside(trial)
            else:
                bracket.move_outside(trial)
        if bracket.is_closed:
            return side * bracket.inside
        trial = bracket.next_trial(trial, proposal)
    is_endless = bracket.outside == math.inf and bracket.stride > 1e6 * estimate.standard_errors[number]
    return side * math.inf if is_endless else math.nan


class _Path:
    """The maxima with one coefficient held. It is signed, as `normal @ parameters`, so that it grows to the limit.

    Each search starts on the line through `base` in the direction `along`. `stride` is a typical step.
    """

    def __init__(self, solution: Solution, number: int, side: int, separated: bool):
        estimate, problem = solution.estimate, solution.problem
        self.solution, self.separated, self.base = solution, separated, solution.parameters.copy()
        self.normal = normal = np.zeros(len(solution.parameters))
        gradient = estimate.gradient(np.eye(len(estimate.finite), 1, -number))[:, 0]
        normal[: len(gradient)] = side * gradient
        if separated:  # start afresh, from coefficients that separate nothing
            positions = problem.parameter_table.positions
            self.base[positions] = problem.identified.solution[positions]
            self.stride = float(math.sqrt(problem.data_summary.rows) / problem.identified.norms[positions[number]])
            self._head(normal)
        else:
            response = solution.covariance_with(normal)
            self.stride = math.sqrt(solution.dispersion * (normal @ response))
            self._head(response)
        self.start = float(normal @ self.base)

    def _head(self, direction: Array) -> None:
        self.along = direction / (self.normal @ direction)

    def maximum_at(self, value: float) -> Ascent:
        start = self.base + self.along * (value - self.normal @ self.base)
        ascent = self.solution.constrained(start, self.normal, self.separated)
        if self.separated and ascent.decrement < _AT_MAXIMUM and ascent.solver is not None:
            self.base = ascent.parameters  # follow the profile's own path, which stays possible
            self._head(ascent.solver.solve(self.normal))
        return ascent

    def root_and_slope(self, ascent: Ascent) -> tuple[float, float]:
        """The root of the scaled deviance at this maximum, and its derivative in the held value."""
        scale = self.solution.dispersion
        root = math.sqrt(max(2 * (self.solution.value - ascent.value) / scale, _LEAST_DEVIANCE))
        return root, -float(ascent.point.gradient @ self.along) / scale / root


@dataclass
class _Bracket:
    """The nearest values known to be inside the interval and outside it."""

    inside: float
    stride: float
    on_edge: bool
    outside: float = math.inf
    impossible: bool = False  # no maximum was found at `outside`

    @property
    def is_closed(self) -> bool:
        return self.outside - self.inside < _CLOSED * self.stride

    def move_outside(self, value: float, impossible: bool = False) -> None:
        self.outside, self.impossible = value, impossible

    def move_inside(self, value: float) -> None:
        self.inside = value
        if self.impossible and not self.on_edge and self.outside - value < 0.05 * self.stride:
            self.move_outside(math.inf)  # that point may only have lacked a possible start

    def next_trial(self, last: float, proposal: float) -> float:
        """The proposal if it is modest; else the middle or, with an open end, a growing stride toward it."""
        if self.inside < proposal < self.outside and abs(proposal - last) < 4 * self.stride:
            return proposal
        if math.isfinite(self.outside - self.inside):
            return 0.5 * (self.inside + self.outside)
        self.stride *= 1.5
        return self.inside + self.stride if self.outside == math.inf else self.outside - self.stride
