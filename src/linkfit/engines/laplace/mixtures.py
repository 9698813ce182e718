"""The other peaks of a mixture with group effects, which can take up the zeros that structural ones would."""

from dataclasses import replace

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.search import NO_LOSS, climb
from linkfit.engines.newton import Ascent, Search
from linkfit.engines.single_level.mixtures import (
    GAIN_OF_A_STEP,
    is_absent,
    is_step,
    mixing_coefficients,
    rival_peaks,
    some_rows,
)
from linkfit.errors import FitError
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

# The rivals are found with the group effects held at their modes, which favours the known peak. Effects that
# follow a rival can make up about this much of the log-likelihood, and more if there are many of them.
_HANDICAP, _HANDICAP_PER_EFFECT = 10.0, 0.5
_IDLE = 1e-7  # a slope of the log-likelihood, for each row


def highest_mixture(
    problem: Problem, marginal: Marginal, best: tuple[Ascent, Search], start: Array, search: Search
) -> tuple[Ascent, Search]:
    """`best`, or a higher climb. If that has no structural zeros, its search holds their coefficients."""
    size, mode = problem.parameter_table.size, marginal.value_and_mode(best[0].parameters)[1]
    some = some_rows(problem, Whole(marginal.conditional(mode)))
    share = sum(batch.design.rows for batch in some) / problem.data_summary.rows
    conditional = replace(search, free=search.free[:size])

    def merit(ascent: Ascent) -> float:
        return ascent.value - GAIN_OF_A_STEP * is_step(problem, some, ascent.parameters[:size])

    for rival in rival_peaks(problem, some, mode.fixed, problem.identified.solution, conditional):
        if rival.lead < -_HANDICAP - _HANDICAP_PER_EFFECT * share * marginal.system.size:
            continue
        constants, parameters = problem.parameter_table.constants, np.append(rival.parameters, start[size:])
        parameters[constants] = start[constants]  # given the modes, a spread is too small
        free = np.append(rival.free, search.free[size:])
        if (rival.free != conditional.free).any():  # without structural zeros, their group effects do nothing
            idle = size + np.flatnonzero(abs(marginal(parameters)[1][size:]) < _IDLE * problem.data_summary.nobs)
            parameters[idle], free[idle] = 0.0, False
        try:
            found = climb(problem, marginal, parameters, replace(search, free=free))
        except FitError:
            continue
        best = found if merit(found[0]) > merit(best[0]) + NO_LOSS else best
    ascent, search = best
    if is_absent(problem, some, ascent.parameters[:size]):
        held = np.pad(mixing_coefficients(problem), (0, len(search.free) - size))
        search = replace(search, free=search.free & ~held)
    return ascent, search
