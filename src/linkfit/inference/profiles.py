"""Intervals from the profile likelihood: the exact roots, where R interpolates."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from linkfit.engines.multilevel.fitting import first_roots
from linkfit.errors import OptionError
from linkfit.inference.estimate import tail_of
from linkfit.inference.multilevel import Multilevel
from linkfit.inference.solution import Solution
from linkfit.numerics.types import Array

_STEPS = 60


def profile_limits(solution: Solution, numbers: Sequence[int], level: float) -> Array:
    """A row of (lower, upper) for each of these coefficients; NaN where the profile could not be followed."""
    family = solution.problem.family
    if solution.options.method == "firth" and family.curve.name != family.canonical:
        raise OptionError("Under this link Firth's method has no penalised likelihood to profile. Use method='wald'.")
    cutoff = -float(scipy.special.ndtri(tail_of(level)))
    return np.array([[_limit(solution, number, side, cutoff) for side in (-1, 1)] for number in numbers]).reshape(-1, 2)


def _limit(solution: Solution, number: int, side: int, cutoff: float) -> float:
    """Newton's method on the root of the deviance, which is nearly straight, inside a shrinking bracket."""
    estimate, problem, scale = solution.estimate, solution.problem, solution.dispersion
    position, coefficient = problem.layout.positions[number], estimate.coefficients[number]
    if not estimate.estimated[position] or not scale > 0:
        return math.nan
    separated = not math.isfinite(coefficient)
    if separated and not side * coefficient < 0:
        return side * math.inf
    normal = np.zeros(len(solution.parameters))
    normal[: problem.layout.size] = side * estimate.gradient(np.eye(len(estimate.finite), 1, -number))[:, 0]
    base = solution.parameters.copy()
    if separated:  # start afresh, from coefficients that separate nothing
        base[problem.layout.positions] = problem.identified.solution[problem.layout.positions]
        along = normal / (normal @ normal)
        stride = float(math.sqrt(problem.census.rows) / problem.identified.norms[position])
        inside, trial = -math.inf, float(normal @ base)
    else:
        response = solution.response(normal)
        stride, along = math.sqrt(scale * (normal @ response)), response / (normal @ response)
        inside = float(normal @ base)
        trial = inside + cutoff * stride
    outside, impossible = math.inf, False
    for _ in range(_STEPS):
        ascent = solution.constrained(base + along * (trial - normal @ base), normal, separated)
        proposal = math.nan
        if not ascent.decrement < 1e-3:
            outside, impossible = trial, True
        else:
            root = math.sqrt(max(2 * (solution.value - ascent.value) / scale, 1e-12))
            if separated and ascent.solver is not None:  # follow the profile's own path, which stays possible
                response = ascent.solver.solve(normal)
                base, along = ascent.parameters, response / (normal @ response)
            slope = -float(ascent.point.gradient @ along) / scale / root
            proposal = trial + (cutoff - root) / slope if slope > 0 else math.nan
            if abs(root - cutoff) < (1e-7 if separated or solution.on_edge else 1e-3) and slope > 0:
                return side * proposal
            if root < cutoff:
                inside, base = trial, ascent.parameters
                if impossible and not solution.on_edge and outside - inside < 0.05 * stride:
                    outside, impossible = math.inf, False  # that point may only have lacked a possible start
            else:
                outside, impossible = trial, False
        if outside - inside < 1e-6 * stride:
            return side * inside
        if inside < proposal < outside and abs(proposal - trial) < 4 * stride:
            trial = proposal
        elif math.isfinite(outside - inside):
            trial = 0.5 * (inside + outside)
        else:
            stride *= 1.5
            trial = inside + stride if outside == math.inf else outside - stride
    return side * math.inf if outside == math.inf and stride > 1e6 * estimate.standard_errors[number] else math.nan


def spread_limits(solution: Multilevel, factor: int, number: int, level: float) -> tuple[float, float]:
    """The profile interval of a group-level standard deviation or correlation."""
    group, cutoff = solution.estimate.groups[factor], -float(scipy.special.ndtri(tail_of(level)))
    estimate, is_sd = solution.spreads(factor, solution.parameters)[number], number < len(group.root)
    if math.isnan(estimate):
        return -1.0, 1.0
    typical = abs(solution.found.changes[factor][number]).max() * _noise(solution) if is_sd else 1.0
    stride = group.spread_se[number] if group.spread_se[number] > 1e-3 * typical else 0.1 * typical

    def quantity(parameters: Array) -> float:
        return float(solution.spreads(factor, parameters)[number])

    def profile(target: float) -> tuple[float, float]:
        reached, value = solution.drawn_toward(quantity, target, 30 / stride**2)
        return reached, math.sqrt(max(2 * (solution.value - value), 0)) - cutoff

    def limit(side: int, end: float) -> float:
        near = estimate
        for doubling in range(12):
            far = estimate + side * cutoff * stride * 1.3 * 2**doubling
            reached, excess = profile(far)
            if excess > 0:
                crossing = scipy.optimize.brentq(lambda target: profile(target)[1], near, far, xtol=1e-4 * stride)
                return profile(crossing)[0]
            if side * (end - reached) < 1e-3 * stride:
                break
            near = far
        return end

    return limit(-1, 0.0 if is_sd else -1.0), limit(1, math.inf if is_sd else 1.0)


def _noise(solution: Multilevel) -> float:
    return float(first_roots(solution.marginal, solution.mode.fixed)[0].max())
