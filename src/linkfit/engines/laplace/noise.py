"""The boundary at which a series takes up all of a continuous outcome's noise, as pure autoregressive errors do."""

import math
from collections.abc import Callable

import numpy as np

from linkfit.engines.laplace.mode import Mode
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

# Ratios of signal to noise.
_SUSPICIOUS = 1e3
_NOISELESS = 1e6  # stands for infinity; any more would lose the digits of the marginal likelihood
_RELIABLE = 1e5  # a search that has gone further is judged from here
_NO_LOSS = 1e-5  # of log-likelihood
_LEVELLED = 1.0  # a greater gain from the last step of the way shows that replicates measure the noise


def without_noise(
    problem: Problem, function: Callable[[Array], tuple[float, Array]], mode: Mode | None, at: Array, free: Array
) -> tuple[Array, Array]:
    """Put the family's spread at all but 0, and hold it there, if it is on its way and does no worse for it."""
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
