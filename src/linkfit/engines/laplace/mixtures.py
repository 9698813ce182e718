"""The other peaks of a mixture with group effects, which can take up the zeros that structural ones would."""

from dataclasses import replace

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.search import NO_LOSS, climb
from linkfit.engines.mixtures import rival_peaks, some_rows
from linkfit.engines.newton import Ascent, Search
from linkfit.errors import FitError
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

# The rivals are found with the group effects held at their modes, which favours the known peak. Effects that
# follow a rival can make up about this much of the log-likelihood, and more if there are many of them.
_HANDICAP, _HANDICAP_PER_EFFECT = 10.0, 0.5


def highest_mixture(
    problem: Problem, marginal: Marginal, best: tuple[Ascent, Search], start: Array, search: Search
) -> tuple[Ascent, Search]:
    """`best`, or a higher climb. If that has no structural zeros, its search holds their coefficients."""
    size, mode = problem.parameter_table.size, marginal.value_and_mode(best[0].parameters)[1]
    some = some_rows(problem, Whole(marginal.conditional(mode)))
    share = sum(batch.design.rows for batch in some) / problem.census.rows
    conditional = replace(search, free=search.free[:size])
    for rival in rival_peaks(problem, some, mode.fixed, problem.identified.solution, conditional):
        if rival.lead < -_HANDICAP - _HANDICAP_PER_EFFECT * share * marginal.system.size:
            continue
        constants, parameters = problem.parameter_table.constants, np.append(rival.parameters, start[size:])
        parameters[constants] = start[constants]  # given the modes, a spread is too small
        try:
            found = climb(
                problem, marginal, parameters, replace(search, free=np.append(rival.free, search.free[size:]))
            )
        except FitError:
            continue
        best = found if found[0].value > best[0].value + NO_LOSS else best
    return best
