"""Set up a multilevel model from its single-level fit, check that its groups can be estimated, and maximise it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from linkfit import limits
from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.engines.laplace import identifiability
from linkfit.engines.laplace.absorption import Absorption, absorb
from linkfit.engines.laplace.edges import climb_inside, is_clear_of_edges
from linkfit.engines.laplace.gaussian import GaussianMarginal, ProfiledGaussian, has_closed_form
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mixtures import highest_mixture
from linkfit.engines.laplace.peaks import other_peaks
from linkfit.engines.laplace.restricted import RestrictedMarginal
from linkfit.engines.laplace.search import (
    NO_LOSS,
    MarginalMaximum,
    climb,
    finish,
    follow_peak,
    information_at,
    is_close,
    settle_points,
)
from linkfit.engines.newton import Ascent, Search
from linkfit.engines.quasi_newton import Phases, approach, resume
from linkfit.engines.separation import Separation, at_limit
from linkfit.engines.single_level.maximum import maximize, maximize_constants, separate
from linkfit.errors import FitError, OptionError
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns
from linkfit.terms.markov import Markov

_TOLERANCE = 1e-6  # of Newton's decrement, before a last step that is not evaluated
_AVERAGED = Phases(handover=1e-2)  # the average information steers better than secant updates until then
_SMALL_SYSTEM, _SMALL_TOLERANCE = 500, 1e-9  # effects; with few, the steps cost little and converge less sharply
_FALLBACK_POINTS, _MOST_EFFECTS = 7, 3  # of the quadrature that replaces a Laplace approximation that fails
_SMALL_GROUP = 10  # rows, on average
_RUNNING_OFF = 1e-10  # the decrement down to which coefficients are followed on their way to infinity
_LARGEST_START = 8.0  # from a constant's guess; beyond it, the single-level fit was on its way to a limit
_KEEPS_DIGITS = 1e-7  # the least share of the sum of squares that the effects may leave, if it is found by subtraction


def maximize_multilevel(problem: Problem, points: int | None, restricted: bool = False) -> MarginalMaximum:
    """The maximum of the marginal likelihood, in whitened effects. Without `points`, quadrature chooses how many."""
    groups = [group.whitened()[0] for group in groups_of(problem)]
    identifiability.check_factors(problem, groups)
    if points is not None and points > 1:
        _check_points(points, groups)
    if has_closed_form(problem.family, groups):
        origin, free = problem.identified.solution, problem.identified.free
        batch, flat, absorption = _absorb(problem, problem.batches.part, origin, free, 1)
        origin, free = origin[absorption.kept], free[absorption.kept]
        gaussian = GaussianMarginal(problem.likelihood, batch, groups + flat, origin, free, restricted, absorption)
        if (maximum := maximize_gaussian(problem, gaussian)) is not None:
            return maximum
    try:
        return maximize_laplace(problem, groups, points, restricted)
    except FitError as error:
        had_no_digits = has_closed_form(problem.family, groups) and problem.family.estimates_sigma
        if had_no_digits or any(_determines_outcome(problem, group) for group in groups):
            raise FitError(
                "The terms fit the outcome exactly, or all but exactly, so the residual's spread falls to 0. If the "
                "outcome is the same throughout each group, fit one row for each group instead."
            ) from error
        # A likelihood that levels off is not concave in the effects, and Laplace's has a spike wherever it is flat.
        can_integrate = _has_independent_levels(groups) and len(groups[0].values) <= _MOST_EFFECTS and not restricted
        if problem.family.has_fixed_bounds or not can_integrate or (points or 1) > 1:
            raise
        if points is not None:
            raise FitError(f"{error} Laplace's approximation may have broken down: leave out quadrature=.") from None
    return maximize_laplace(problem, groups, None, restricted, has_spikes=True)


def _determines_outcome(problem: Problem, group: GroupColumns) -> bool:
    """Whether a continuous outcome is the same throughout each level, of which some have several rows."""
    y, last = problem.batches.part.data[0], np.zeros(group.levels)
    last[group.codes] = y
    return not problem.family.discrete and group.levels < len(group.codes) and bool((last[group.codes] == y).all())


def _absorb(
    problem: Problem, batch: Batch, origin: Array, free: Array, points: int | None
) -> tuple[Batch, list[GroupColumns], Absorption]:
    """`absorb`, where that is possible.

    Quadrature, and the searches for limits that group effects can change, need every coefficient in view.
    """
    family = problem.family
    is_plain = family.has_fixed_bounds and family.mixing_predictor is None and not problem.likelihood.has_edge
    found = absorb(batch, origin, free) if is_plain and (points or 1) == 1 else (batch, [], Absorption.none(len(free)))
    limits.check_dense(len(found[2].kept))
    return found


def groups_of(problem: Problem) -> list[GroupColumns]:
    """The model's grouping factors in its rows."""
    model, family = problem.model, problem.family
    if family.is_quasi:
        raise OptionError(
            f"The {family.name} family has no likelihood, which group-level terms need. {family.likelihood_advice} "
            "Or keep this family without the group-level term and give cluster= for robust standard errors."
        )
    groups = model.grouped(problem.rows.part)
    for grouping, group in zip(model.groupings, groups, strict=True):
        identifiability.check_columns(grouping, group)
    return groups


def maximize_gaussian(problem: Problem, marginal: GaussianMarginal) -> MarginalMaximum | None:
    """Search over the relative roots alone, with β and σ profiled out.

    The result is None where the sums have lost too many digits, as when the groups differ by thousands of residual sds.
    """
    profiled, system, sums = ProfiledGaussian(marginal), marginal.system, marginal.sums
    identifiability.check_spreads(problem, marginal, marginal.origin, sums.stacks)
    start = profiled.start()
    identifiability.check_unabsorbed(problem, marginal, np.append(marginal.origin, start), marginal.coefficients)
    tolerance = max(_SMALL_TOLERANCE if system.size < _SMALL_SYSTEM else _TOLERANCE, system.noise)
    search = Search(np.ones(len(start), bool), tolerance=tolerance, patient=True)
    best = approach(profiled, start, search, _AVERAGED)
    if (noiseless := profiled.without_noise(best.parameters)) is not None:
        without_sigma = search_over(marginal, np.append(marginal.coefficients, search.free))
        return finish(problem, marginal, *climb(problem, marginal, marginal.parameters_at(noiseless), without_sigma))
    if best.point.information is None or (fit := marginal.solve(best.parameters)) is None:
        return None
    if sums.has_scale and fit.squares < _KEEPS_DIGITS * sums.products[-1, -1]:
        return None
    value, mode = marginal.value_and_mode(parameters := marginal.parameters_at(best.parameters))
    for thetas in other_peaks(marginal, mode, marginal.coefficients):
        rival = approach(profiled, np.concatenate(thetas) / marginal.scale(mode.fixed), search)
        if rival.value > best.value + NO_LOSS:
            best = rival
            value, mode = marginal.value_and_mode(parameters := marginal.parameters_at(best.parameters))
    free = np.append(problem.identified.free[marginal.absorption.kept], search.free)
    if not is_close(best, system.noise):
        return finish(problem, marginal, *climb(problem, marginal, parameters, search_over(marginal, free)))
    if not profiled.is_inside(best.parameters, guess := best.point.information.matrix):
        point = best.point._replace(information=Dense(marginal.extended(parameters, guess)))
        ascent = best._replace(parameters=parameters, point=point, step=np.zeros(len(parameters)))
        return finish(problem, marginal, ascent, search_over(marginal, free))
    return MarginalMaximum(marginal, parameters, value, free, mode, partial(information_at, marginal, parameters, free))


def maximize_laplace(
    problem: Problem, groups: list[GroupColumns], points: int | None, restricted: bool, has_spikes: bool = False
) -> MarginalMaximum:
    """The maximum for any family and penalties, by Laplace's approximation or by quadrature."""
    fixed, free, separation = _single_level(problem)
    batch, coefficients = at_limit(problem.batches, separation).part, free.copy()
    coefficients[problem.parameter_table.constants] = False
    if problem.likelihood.searched != problem.likelihood.predictors:  # the single-level search left a dispersion out
        fixed = maximize_constants(problem, Whole(batch), fixed, tolerance=1.0, iterations=30).parameters
    batch, flat, absorption = _absorb(problem, batch, fixed, free, points)
    fixed, free, coefficients = (each[absorption.kept] for each in (fixed, free, coefficients))
    given = (problem.likelihood, batch, groups + flat, absorption)
    marginal = RestrictedMarginal(*given, np.flatnonzero(coefficients)) if restricted else Marginal(*given)
    identifiability.check_spreads(problem, marginal, fixed)
    start = marginal.pack(fixed, marginal.first_thetas(fixed))
    identifiability.check_unabsorbed(problem, marginal, start, coefficients)
    marginal.use_points(points or (_FALLBACK_POINTS if has_spikes or _is_prone_to_spikes(marginal) else 1))
    free = np.append(free, np.ones(len(start) - len(free), bool))
    if not len(start) and points == 1 and not flat:  # every spread is given, and there is only the mode to find
        value, mode = marginal.value_and_mode(start)
        return MarginalMaximum(marginal, start, value, free, mode, partial(np.empty, (0, 0)))
    ascent, search = _highest_peak(problem, marginal, start, search_over(marginal, free), coefficients)
    if problem.family.mixing_predictor is not None:
        ascent, search = highest_mixture(problem, marginal, (ascent, search), start, search_over(marginal, free))
    if flat and not problem.family.is_linear_normal:
        ascent, search = _settle_levels(problem, marginal, ascent, search)
    if points is None and _suits_quadrature(marginal, ascent.parameters):
        ascent, search = settle_points(problem, marginal, ascent, search)
    if not problem.family.has_fixed_bounds:
        separation, search = _separate_at_maximum(problem, marginal, ascent, search, coefficients)
        if separation is not None:
            marginal = marginal.on(at_limit(problem.batches, separation).part)
            ascent, search = follow_peak(problem, marginal, ascent, search)
    return replace(finish(problem, marginal, ascent, search), separation=separation)


def _is_prone_to_spikes(marginal: Marginal) -> bool:
    """Whether to begin with quadrature: a small group's zeros, being structural or not, can leave its effect flat."""
    groups, is_mixture = marginal.groups, marginal.likelihood.family.mixing_predictor is not None
    is_small = marginal.batch.design.rows < _SMALL_GROUP * groups[0].levels
    return is_mixture and is_small and _has_independent_levels(groups) and len(groups[0].values) == 1


def _suits_quadrature(marginal: Marginal, parameters: Array) -> bool:
    """One effect for each level, an integral that Laplace does not have exactly, and no edge of the means in reach."""
    groups, likelihood = marginal.groups, marginal.likelihood
    if likelihood.family.is_linear_normal or not _has_independent_levels(groups) or len(groups[0].values) > 1:
        return False
    return not likelihood.has_edge or is_clear_of_edges(marginal, marginal.value_and_mode(parameters)[1])


def search_over(marginal: Marginal, free: Array) -> Search:
    """A search that keeps its steps short in the family's constants, which are the last fixed parameters."""
    constants = np.arange(marginal.fixed_size - len(marginal.likelihood.family.constants), marginal.fixed_size)
    return Search(free, logarithms=constants, tolerance=_TOLERANCE, patient=True)


def _settle_levels(problem: Problem, marginal: Marginal, ascent: Ascent, search: Search) -> tuple[Ascent, Search]:
    """Take absorbed levels from their joint mode to the marginal likelihood's maximum, and follow with the rest."""
    previous = np.inf
    while search.tolerance < (decrement := marginal.retilt(marginal.value_and_mode(ascent.parameters)[1])) < previous:
        previous, ascent = decrement, resume(marginal, ascent, replace(search, tolerance=decrement))
    return follow_peak(problem, marginal, ascent, search)


def _highest_peak(
    problem: Problem, marginal: Marginal, start: Array, search: Search, coefficients: Array
) -> tuple[Ascent, Search]:
    """Climb from the start, and then from wherever else a peak may lie."""
    best = (climb_inside if problem.likelihood.has_edge else climb)(problem, marginal, start, search)
    if (mode := marginal.last) is None:
        return best
    # A mixture's share may have run off, and from there it could only wander.
    settled = best[1].free[: len(coefficients)] & (problem.family.mixing_predictor is None)
    fixed = np.where(settled, mode.fixed, start[: len(coefficients)])
    for thetas in other_peaks(marginal, mode, coefficients):
        with suppress(FitError):
            rival = climb(problem, marginal, marginal.pack(fixed, thetas), search)
            best = rival if rival[0].value > best[0].value + NO_LOSS else best
    return best


def _has_independent_levels(groups: Sequence[GroupColumns]) -> bool:
    """Whether the integral is a product of one for each level."""
    return len(groups) == 1 and groups[0].against is None and not isinstance(groups[0].penalty, Markov)


def _check_points(points: int, groups: list[GroupColumns]) -> None:
    if not _has_independent_levels(groups):
        raise OptionError(
            "Quadrature needs a single grouping factor. With nested or crossed ones, or a series, use quadrature=1."
        )
    if points > limits.QUADRATURE_POINTS or points ** len(groups[0].values) > limits.QUADRATURE_NODES:
        raise OptionError(
            f"quadrature={points} is too many: the limits are {limits.QUADRATURE_POINTS} points, and "
            f"{limits.QUADRATURE_NODES:,} nodes (points to the power of the effects in each group). Use fewer."
        )


def _single_level(problem: Problem) -> tuple[Array, Array, Separation | None]:
    """A start, what to vary, and any separation that group effects cannot change, from the fit without them."""
    constants, identified = problem.parameter_table.constants, problem.identified
    fixed, free, separation = identified.solution.copy(), identified.free.copy(), None
    try:
        maximum = maximize(problem)
    except FitError:
        return fixed, free, None
    if maximum.separation is None or problem.family.has_fixed_bounds:
        fixed = 0.5 * (maximum.parameters + fixed) if maximum.on_edge else maximum.parameters.copy()
        free, separation = maximum.search.free.copy(), maximum.separation
        if separation is not None:  # a constant such as the chance of a draw may be part of it
            constants = constants[separation.direction[constants] == 0]
        is_moderate = free[constants] & (abs(fixed[constants] - identified.solution[constants]) < _LARGEST_START)
        fixed[constants] = np.where(is_moderate, fixed[constants], identified.solution[constants])
        free[constants] = True
    return fixed, free, separation


def _separate_at_maximum(
    problem: Problem, marginal: Marginal, ascent: Ascent, search: Search, coefficients: Array
) -> tuple[Separation | None, Search]:
    """Let whatever is running off go further, then look for separation with the group effects at their modes."""
    closer = replace(search, tolerance=_RUNNING_OFF, iterations=30, finishes=False)
    parameters = resume(marginal, ascent, closer).parameters
    mode = marginal.mode(*marginal.unpack(parameters))
    assert mode is not None
    free = search.free.copy()
    free[: len(coefficients)] |= coefficients  # some may have been held at a mixture's limit
    separation, free = separate(problem, Whole(marginal.conditional(mode)), mode.fixed, free)
    return separation, replace(search, free=free)
