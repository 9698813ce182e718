"""The boundary at which a series takes up all of a continuous outcome's noise, as pure autoregressive errors do."""

import math
from collections.abc import Callable

import numpy as np

from linkfit.engines.laplace.marginal import Mode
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
    if not (ratio := mode.signal_to_noise) > _SUSPICIOUS:
        return at, free
    is_spread, power = np.arange(len(at)) == constants[0], -0.5 if family.constants[0].kind == "scale" else 1.0
    before, trial = (
        at + is_spread * power * math.log(target / ratio) for target in (min(ratio, _RELIABLE), _NOISELESS)
    )
    gain = function(trial)[0] - function(before)[0]
    return (
        (trial, free & ~is_spread) if -_NO_LOSS < gain < _LEVELLED + len(mode.u) / min(ratio, _RELIABLE) else (at, free)
    )
