"""The other peaks of a mixture with group effects, which can take up the zeros that structural ones would."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.search import NO_LOSS, climb
from linkfit.engines.newton import Ascent, Search
from linkfit.engines.single_level.mixtures import GAIN_OF_A_STEP, Mixture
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
    mixture = Mixture(problem, Whole(marginal.conditional(mode)))
    share, conditional = mixture.rows / problem.data_summary.rows, replace(search, free=search.free[:size])

    def merit(ascent: Ascent) -> float:
        return ascent.value - GAIN_OF_A_STEP * mixture.is_step(ascent.parameters[:size])

    for rival in mixture.rivals(mode.fixed, problem.identified.solution, conditional):
        if rival.lead < -_HANDICAP - _HANDICAP_PER_EFFECT * share * marginal.system.size:
            continue
        constants, parameters = problem.parameter_table.constants, np.append(rival.parameters, start[size:])
        parameters[constants] = start[constants]  # given the modes, a spread is too small
        free = np.append(rival.free, search.free[size:])
        if (rival.free != conditional.free).any():  # without structural zeros, their group effects do nothing
            idle = size + np.flatnonzero(abs(marginal(parameters)[1][size:]) < _IDLE * problem.data_summary.nobs)
            parameters[idle], free[idle] = 0.0, False
        with suppress(FitError):
            found = climb(problem, marginal, parameters, replace(search, free=free))
            best = found if merit(found[0]) > merit(best[0]) + NO_LOSS else best
    ascent, search = best
    if mixture.is_absent(ascent.parameters[:size]):
        held = np.pad(mixture.coefficients, (0, len(search.free) - size))
        search = replace(search, free=search.free & ~held)
    return ascent, search
