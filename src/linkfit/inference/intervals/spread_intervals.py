"""Intervals for the group-level standard deviations and correlations: a row of (lower, upper) for each."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from linkfit.engines.quasi_newton import Differentiable, secant_ascent
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators.multilevel import MultilevelSolution
from linkfit.inference.wald import critical_value
from linkfit.numerics.types import Array
from linkfit.terms.penalty import Correlation, Penalty, Spread
from linkfit.terms.unstructured import Unstructured

USUAL = 0.95  # the level of a summary, whose limits a model file keeps
_EVALUATIONS = 50  # of the likelihood, for the two limits of one spread
_FEW_SPREADS = 6  # of one factor, for which that holds
_CHEAP = 1_500_000  # microseconds, by the engine's rough figure
_OVERRUN = 2  # how many times that a profile may take before it is given up
_COST_OF_FAILURE = 200  # evaluations
_CHEAP_PARAMETERS = 300
# A standard error of log sd or of Fisher's z above which the boundary is too near for a Wald interval.
_NEAR_BOUNDARY = 0.5
_NO_ERROR = 1e-9  # a standard error, against its estimate, that only rounding error gives a held parameter
_STIFFNESS = 10.0  # of the spring that draws a spread toward its target, against the likelihood's own curvature
_ON_TARGET = 0.01  # in the root of the deviance; Newton's last step then squares the error
_AT_END = 1e-3  # of a stride
_STIFFER = 10.0
_JUMP = 8.0  # how many times further than the nearest point outside the slope may put the limit
_STEPS = 40


def is_cheap(solution: MultilevelSolution) -> bool:
    """Whether profiling every spread takes about a second or less. The answer rests on sizes alone."""
    marginal, count = solution.marginal, len(solution.maximum.parameters)
    # A search takes longer among the many spreads of one factor, and much longer if its covariance is singular.
    widest = max(group.penalty.size for group in marginal.groups)
    evaluations = _EVALUATIONS * max(widest / _FEW_SPREADS, 1) ** 3 * (count - marginal.fixed_size)
    return count <= _CHEAP_PARAMETERS and evaluations * marginal.cost <= _CHEAP


def standard_errors(estimate: Estimate) -> Array:
    """The spreads' standard errors: NaN for one that is on a boundary or was fixed."""
    values = np.concatenate([[], *(g.spreads for g in estimate.groups)])
    errors = np.concatenate([[], *(g.spread_se for g in estimate.groups)])
    return np.where(errors > _NO_ERROR * abs(values), errors, np.nan)


def wald_limits(estimate: Estimate, level: float) -> Array:
    """Limits that are symmetric in log sd and in Fisher's z, or NaN near the boundary, where those mislead."""
    values, reach = np.concatenate([[], *(g.spreads for g in estimate.groups)]), critical_value(level, math.inf)
    is_sd = [isinstance(each, Spread) for g in estimate.model.groupings for each in g.penalty.parameters]
    with np.errstate(all="ignore"):
        errors = standard_errors(estimate) / np.where(is_sd, values, 1 - values**2)
        moves = np.multiply.outer([-reach, reach], np.where(errors <= _NEAR_BOUNDARY, errors, np.nan))
        return np.where(is_sd, values * np.exp(moves), np.tanh(np.arctanh(values) + moves)).T


def cheap_profile_limits(solution: MultilevelSolution) -> Array | None:
    """The usual `profile_limits`, unless they look dear, or turn out so."""
    if is_cheap(solution):
        with suppress(_OverBudgetError):
            return profile_limits(solution, USUAL, _OVERRUN * _CHEAP / solution.marginal.cost)
    return None


class _OverBudgetError(Exception):
    """A profile has taken more evaluations than it was allowed."""


@dataclass
class _Budgeted:
    """A likelihood that counts its evaluations. One that fails has spent a whole search for the mode."""

    marginal: Differentiable
    left: float

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        value, gradient = self.marginal(parameters)
        self.left -= 1 if math.isfinite(value) else _COST_OF_FAILURE
        if self.left < 0:
            raise _OverBudgetError
        return value, gradient


def profile_limits(solution: MultilevelSolution, level: float, evaluations: float = math.inf) -> Array:
    """Where the likelihood that the fit maximised, with everything else free, has fallen by half of χ²'s quantile."""
    likelihood = _Budgeted(solution.marginal, evaluations)
    cutoff, limits = critical_value(level, math.inf), list[list[float]]()
    for f in range(len(solution.estimate.groups)):
        penalty, first = solution.marginal.groups[f].penalty, len(limits)
        for number, parameter in enumerate(penalty.parameters):
            if parameter.fixed is not None:
                limits.append([parameter.fixed] * 2)
            elif any(limits[first + sd][0] == 0 for sd in _spreads_under(penalty, number)):
                limits.append([-1.0, 1.0])  # an effect that may not vary at all can have any correlation
            else:
                profile = _Profile(solution, likelihood, f, number, _stride(solution, f, number))
                limits.append([profile.limit(side, cutoff) for side in (-1, 1)])
    return np.reshape(limits, (-1, 2))


def _spreads_under(penalty: Penalty, number: int) -> Sequence[int]:
    """If this parameter is a correlation, the earlier sds without which it means nothing."""
    if not isinstance(penalty.parameters[number], Correlation):
        return ()
    if isinstance(penalty, Unstructured):
        return penalty.correlated[number - len(penalty.blocks)]
    return [sd for sd in range(number) if isinstance(penalty.parameters[sd], Spread)]


def _stride(solution: MultilevelSolution, f: int, number: int) -> float:
    """A typical step: the standard error if it says anything, and otherwise a small share of a moderate value."""
    penalty, error, typical = solution.marginal.groups[f].penalty, solution.estimate.groups[f].spread_se[number], 1.0
    root = penalty.reported(np.diag(solution.marginal.moderate_spreads(solution.mode.fixed)[f]))
    if isinstance(parameter := penalty.parameters[number], Spread):
        typical = parameter.unit * abs(root[parameter.effect]).max()
    elif isinstance(penalty, Unstructured):  # a slope on a column far from 0, such as a year, leaves little room
        first, second = root[list(_spreads_under(penalty, number))]
        typical = 1 - (first @ second) ** 2 / (first @ first) / (second @ second)
    if not error > _AT_END * typical:
        return 0.2 * typical
    return min(error, 0.5 * max(typical, solution.estimate.groups[f].spreads[number]))


@dataclass(frozen=True)
class _Profile:
    """The profile of one spread, which is a function of θ rather than one of its entries.

    A spring draws the spread toward a target. Wherever the maximum then lies is a point of the profile, and the
    spring's pull there is the profile's slope.
    """

    solution: MultilevelSolution
    likelihood: Differentiable
    factor: int
    number: int
    stride: float

    def spread(self, parameters: Array) -> tuple[float, Array]:
        """The spread, and its gradient."""
        marginal, slopes = self.solution.marginal, np.zeros(len(parameters))
        at, penalty = marginal.theta_spans[self.factor], marginal.groups[self.factor].penalty
        slopes[at] = penalty.spread_slopes(parameters[at])[self.number]
        return float(penalty.spreads(parameters[at])[self.number]), slopes

    def drawn(self, start: Array, target: float, stiffness: float) -> tuple[Array, float, float]:
        """The maximum with the spring, the spread there, and the root of the deviance."""
        search, nudge, information = self.solution.loosened

        def with_spring(parameters: Array) -> tuple[float, Array]:
            (value, gradient), (spread, slopes) = self.likelihood(parameters), self.spread(parameters)
            return value - 0.5 * stiffness * (spread - target) ** 2, gradient - stiffness * (spread - target) * slopes

        start = np.where(abs(start) < 0.1 * nudge, nudge, start)
        slopes = self.spread(start)[1]
        ascent = secant_ascent(with_spring, start, information + stiffness * np.outer(slopes, slopes), search)
        reached = self.spread(ascent.parameters)[0]
        loss = self.solution.value - ascent.value - 0.5 * stiffness * (reached - target) ** 2
        return ascent.parameters, reached, math.sqrt(2 * max(loss, 0.0))

    def limit(self, side: int, cutoff: float) -> float:
        """Newton's method on the root of the deviance, inside a bracket. Distances are from the estimate, outward.

        `room` is the distance to the end of the spread's range, and `inside` and `outside` bracket the limit. A
        spring stops short of its target, so it is aimed further than `trial` by the `lag` that is expected.
        """
        parameter = self.solution.marginal.groups[self.factor].penalty.parameters[self.number]
        end = float(side) if isinstance(parameter, Correlation) else 0.0 if side < 0 else math.inf
        start = self.solution.maximum.parameters
        estimate = self.spread(start)[0]
        room, inside, outside, lost = abs(end - estimate), 0.0, math.inf, math.inf
        trial, lag, stiffness = min(cutoff * self.stride, 0.7 * room), 0.0, _STIFFNESS / self.stride**2
        scale = self.stride
        for _ in range(_STEPS):
            if room - inside <= _AT_END * min(self.stride, room) + _NO_ERROR * self.stride:
                return end
            # A spring that has not left a boundary gives a slope without meaning, so the lag is kept within reason.
            aim = trial + min(lag, self.stride) if isinstance(parameter, Correlation) else min(trial + lag, room)
            parameters, spread, root = self.drawn(start, estimate + side * aim, stiffness)
            reached = side * (spread - estimate)
            slope = stiffness * (aim - reached) / root if root else 0.0
            proposal = reached + (cutoff - root) / slope if slope > 0 else math.inf
            if abs(root - cutoff) < _ON_TARGET and proposal < room:
                return estimate + side * proposal
            is_weak = trial == room or not inside < reached < outside  # as where the profile bends the wrong way
            if root < cutoff:
                start, inside = parameters, max(inside, reached)
                if math.isfinite(lost) and proposal - reached > _JUMP * (outside - reached) > 0:
                    outside = math.inf  # the profile cannot jump, so that long step had found a lower peak
            else:  # an impossible point counts as outside
                outside, lost = min(outside, reached if math.isfinite(root) else trial), root
            if outside - inside < _AT_END * self.stride:
                return estimate + side * inside
            if not inside < proposal < outside:
                proposal = 0.5 * (inside + outside)
            stiffness *= _STIFFER if is_weak else 1
            trial = min(proposal, 3 * max(inside, self.stride), room)
            # Far out, the profile flattens and the spring must too, or its pull throws the search onto another peak.
            wider = max(scale, 0.3 * trial)
            stiffness, scale = stiffness * (scale / wider) ** 2, wider
            past_end = _AT_END * self.stride if trial == room else 0.0
            lag = max(slope, 0.0) * cutoff / stiffness + past_end if slope < math.inf else 0.0
        return end if math.isinf(outside) else estimate + side * inside
