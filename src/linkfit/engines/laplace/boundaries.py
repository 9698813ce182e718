"""Maxima at which a spread is 0: putting one exactly there, and leaving one that is not the highest.

Each function takes the log-likelihood to judge by. Its parameters start as the marginal's do, and may go on.
"""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.newton import Ascent, Search
from linkfit.engines.quasi_newton import Differentiable
from linkfit.engines.single_level.maximum import at_limits
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.penalty import Correlation
from linkfit.terms.unstructured import Unstructured

_SLIGHT = 1e-4  # of log-likelihood
_CONSTANT = 0.999  # a correlation from which a series may be no more than an intercept
_WEAK = 0.3  # one below which it may be no more than the noise
_FAR = 2.0  # a correlation's θ, which is within ±1 unless a step has overshot
_FAINT = 0.05  # a share of a moderate sd, below which a series may be on its way to 0
_TRIAL_CORRELATIONS = (-0.98, -0.8, -0.5, -0.2, 0.2, 0.5, 0.8, 0.95)
_TRIAL_SHARES = (0.3, 0.1, 0.03)  # of a moderate sd
# Ratios of a series' signal to the noise.
_SUSPICIOUS = 1e3  # may be on its way to infinity
_NOISELESS = 1e6  # stands for infinity; any more would lose the digits of the marginal likelihood
_RELIABLE = 1e5  # a search that has gone further is judged from here
_NO_LOSS = 1e-5  # of log-likelihood
_LEVELLED = 1.0  # a greater gain from the last step of the way shows that replicates measure the noise


def on_boundaries(
    marginal: Marginal,
    function: Differentiable,
    parameters: Array,
    free: Array,
    information: Array,
    reach: float,
    least: float,
) -> tuple[Array, Array]:
    """Put each penalty exactly on those of its boundaries that cost nothing, and hold it there.

    One is tried if it is within `reach`, a squared distance in standard errors, and taken if it gives over `least`.
    """
    free = free.copy()
    for span, group in zip(marginal.theta_spans, marginal.groups, strict=True):
        for alternatives in group.penalty.boundaries():
            for zeroed, held in alternatives:
                at, trial = span.start + zeroed, parameters.copy()
                trial[at] = 0
                if parameters[at] @ information[np.ix_(at, at)] @ parameters[at] < reach and function(trial)[0] > least:
                    parameters, free[span.start + held] = trial, False
                    break
    return parameters, free


def past_idle_series(
    marginal: Marginal, function: Differentiable, parameters: Array, free: Array
) -> tuple[Array, Array] | None:
    """Where to climb from next, and what to vary, if a series has an sd of 0 here or repeats a varying intercept.

    The likelihood is then flat in the series' correlation, or in how the two share their variance, so a search stops.
    Another correlation may still gain. If none does, it is held at 0, and the intercept takes its variance.
    """
    if (back := folded(marginal, parameters)) is not None:
        return back, free
    for f in marginal.system.linked:
        penalty, span = marginal.groups[f].penalty, marginal.theta_spans[f]
        if [isinstance(each, Correlation) for each in penalty.free] != [False, True]:
            continue
        sd, correlation = penalty.spreads(parameters[span])
        moderate = marginal.moderate_spreads(parameters[: marginal.fixed_size])[f][0]
        if not (sd < _FAINT * moderate or correlation > _CONSTANT):
            continue
        value, silent = function(parameters)[0], parameters.copy()
        silent[span.start] = 0
        equivalents = [*(_with_intercept_widened(marginal, silent, sd) if correlation > _CONSTANT else ()), silent]
        if (idle := next((each for each in equivalents if function(each)[0] > value - _SLIGHT), None)) is None:
            continue
        is_series = np.isin(np.arange(len(free)), range(span.start, span.stop))
        for share in _TRIAL_SHARES:
            trials = np.tile(idle, (len(_TRIAL_CORRELATIONS), 1))
            trials[:, span] = list(product([share * moderate], np.tanh(np.arctanh(_TRIAL_CORRELATIONS) / 2)))
            values = np.nan_to_num([function(trial)[0] for trial in trials], nan=-np.inf)
            if values.max() > value + _SLIGHT:
                return trials[values.argmax()], free | is_series
        if free[span].any():
            return idle, free & ~is_series
    return None


def folded(marginal: Marginal, parameters: Array) -> Array | None:
    """The same point with 1 / θ for any correlation's θ that a long step took far past ±1.

    Out there the correlation tends to 0 and cannot change its sign, so the likelihood levels off as if at a maximum.
    """
    far = [
        at
        for span, group in zip(marginal.theta_spans, marginal.groups, strict=True)
        if not isinstance(group.penalty, Unstructured)
        for at, each in enumerate(group.penalty.free, span.start)
        if isinstance(each, Correlation) and abs(parameters[at]) > _FAR
    ]
    back = parameters.copy()
    back[far] = 1 / parameters[far]
    return back if far else None


def along_white_ridge(marginal: Marginal, parameters: Array, free: Array) -> tuple[Array, Array] | None:
    """The point where a weakly correlated series has taken up all of σ, and what to vary there, if it is no worse.

    With ρ near 0 the rows show only the total variance and sd² ρ, and a search creeps along the ridge that keeps both.
    """
    at = marginal.fixed_size - 1
    if not (marginal.likelihood.family.estimates_sigma and free[at]):
        return None
    for f in marginal.system.linked:
        penalty, span = marginal.groups[f].penalty, marginal.theta_spans[f]
        if [isinstance(each, Correlation) for each in penalty.free] != [False, True] or not free[span].all():
            continue
        sd, correlation = penalty.spreads(parameters[span])
        if abs(correlation) < _WEAK:
            total, trial = math.hypot(sd, math.exp(parameters[at])), parameters.copy()
            trial[at] = math.log(total / math.sqrt(_NOISELESS))
            trial[span] = total, math.tanh(math.atanh(correlation * (sd / total) ** 2) / 2)
            if marginal(trial)[0] > marginal(parameters)[0] - _NO_LOSS:
                return trial, free & (np.arange(len(free)) != at)
    return None


def _with_intercept_widened(marginal: Marginal, parameters: Array, sd: float) -> Iterator[Array]:
    """For each varying intercept in turn, the parameters with the square of this sd added to its variance."""
    for span, group in zip(marginal.theta_spans, marginal.groups, strict=True):
        if not isinstance(penalty := group.penalty, Unstructured):
            continue
        for a in (a for a, column in enumerate(group.values) if not np.ndim(column)):
            stacked = np.vstack([penalty.root(parameters[span]).T, sd * np.eye(len(group.values))[a]])
            widened = parameters.copy()
            widened[span] = np.linalg.qr(stacked)[1].T[penalty.entries]
            yield widened


def constants_at_limits(
    problem: Problem, function: Differentiable, mode: Mode | None, ascent: Ascent, search: Search
) -> tuple[Array, Array]:
    """The parameters with each constant that is running off at its limit, and what is then free.

    Beside the limits that the family states, its spread can fall to 0 if a series takes up all the noise, as pure
    autoregressive errors do. It is then held at all but 0, if that does no worse.
    """
    at, free = at_limits(problem, function, ascent, search)
    family, constants = problem.family, problem.parameter_table.constants
    if mode is None or not mode.precisions or family.discrete or not len(constants) or not free[constants[0]]:
        return at, free
    is_spread, power = np.arange(len(at)) == constants[0], -0.5 if family.constants[0].kind == "scale" else 1.0
    # The mode may be from an earlier step of the search.
    ratio = mode.signal_to_noise * math.exp((at[constants[0]] - mode.fixed[-len(constants)]) / power)
    if not ratio > _SUSPICIOUS:
        return at, free
    judged = min(ratio, _RELIABLE)
    before, trial = (at + is_spread * power * math.log(target / ratio) for target in (judged, _NOISELESS))
    # The series has yet to take up the variance that is removed, which costs a little until it does.
    gain, levels = function(trial)[0] - function(before)[0], len(mode.u)
    is_level = -_NO_LOSS - levels / judged**2 < gain < _LEVELLED + levels / judged
    return (trial, free & ~is_spread) if is_level else (at, free)
