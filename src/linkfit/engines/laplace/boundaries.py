"""Maxima at which a spread is 0: putting one exactly there, and leaving one that is not the highest."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from linkfit.engines.laplace.marginal import Marginal
from linkfit.numerics.types import Array
from linkfit.terms.penalty import Correlation
from linkfit.terms.unstructured import Unstructured

# A log-likelihood and its gradient. The parameters start as a marginal's do, and may go on.
Function = Callable[[Array], tuple[float, Array]]

_SLIGHT = 1e-4  # of log-likelihood
_CONSTANT = 0.999  # a correlation from which a series may be no more than an intercept
_FAINT = 0.05  # a share of a moderate sd, below which a series may be on its way to 0
_TRIAL_CORRELATIONS = (-0.98, -0.8, -0.5, -0.2, 0.2, 0.5, 0.8, 0.95)
_TRIAL_SHARES = (0.3, 0.1, 0.03)  # of a moderate sd


def on_boundaries(
    marginal: Marginal,
    function: Function,
    parameters: Array,
    free: Array,
    information: Array,
    *,
    reach: float,
    least: float,
) -> tuple[Array, Array]:
    """Put each penalty exactly on those of its boundaries that cost nothing, and hold it there.

    One is tried if it is within `reach`, a squared distance in standard errors, and taken if it gives over `least`.
    """
    free = free.copy()
    for start, group in zip(marginal.starts, marginal.groups, strict=False):
        for alternatives in group.penalty.boundaries():
            for zeroed, held in alternatives:
                at, trial = start + zeroed, parameters.copy()
                trial[at] = 0
                if parameters[at] @ information[np.ix_(at, at)] @ parameters[at] < reach and function(trial)[0] > least:
                    parameters, free[start + held] = trial, False
                    break
    return parameters, free


def past_idle_series(
    marginal: Marginal, function: Function, parameters: Array, free: Array
) -> tuple[Array, Array] | None:
    """Where to climb from next, and what to vary, if a series has an sd of 0 here or repeats a varying intercept.

    The likelihood is then flat in the series' correlation, or in how the two share their variance, so a search stops.
    Another correlation may still gain. If none does, it is held at 0, and the intercept takes its variance.
    """
    for f in marginal.system.linked:
        penalty, span = marginal.groups[f].penalty, slice(*marginal.starts[f : f + 2])
        if [isinstance(each, Correlation) for each in penalty.free] != [False, True]:
            continue
        sd, correlation = penalty.spreads(parameters[span])
        moderate = marginal.moderate_spreads(parameters[: marginal.starts[0]])[f][0]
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


def _with_intercept_widened(marginal: Marginal, parameters: Array, sd: float) -> Iterator[Array]:
    """For each varying intercept in turn, the parameters with the square of this sd added to its variance."""
    for start, group in zip(marginal.starts, marginal.groups, strict=False):
        if not isinstance(penalty := group.penalty, Unstructured):
            continue
        span = slice(start, start + penalty.size)
        for a in (a for a, column in enumerate(group.values) if not np.ndim(column)):
            stacked = np.vstack([penalty.root(parameters[span]).T, sd * np.eye(len(group.values))[a]])
            widened = parameters.copy()
            widened[span] = np.linalg.qr(stacked)[1].T[penalty.entries]
            yield widened
