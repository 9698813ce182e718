"""Choose the smooths' penalties: on the sums while far from the maximum, and then by the exact criterion."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linkfit import limits
from linkfit.design.design import Batch
from linkfit.engines.laplace.boundaries import constants_at_limits
from linkfit.engines.laplace.fitting import groups_of
from linkfit.engines.laplace.identifiability import check_factors, check_spreads
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.newton import Search
from linkfit.engines.quasi_newton import Phases, approach
from linkfit.engines.separation import Separation
from linkfit.engines.single_level.maximum import first_search, no_convergence, separate
from linkfit.engines.smoothing.criterion import Criterion, CriterionPoint, ProfiledDispersion
from linkfit.engines.smoothing.profiles import Expansion, GroupedProfile, Profile
from linkfit.engines.smoothing.working import SmoothCoefficients, WorkingModel
from linkfit.errors import FitError, listing
from linkfit.model.problem import Problem, sum_kernel
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_NEAR = 1e-2  # a decrement at which the search on the sums hands over
_FRESH_STARTS = 2  # of its rounds, which set out from moderate spreads since the first weights can mislead
_WORKING_ROUNDS, _CLIMBS = 50, 8
# Under complete separation the criterion's value is too rough for scoring, which must hand over before it stalls.
_PHASES = Phases(handover=0.1, scoring_steps=15, secant_steps=40)
_TOLERANCE = 1e-7
# With many rows an evaluation is costly, and this still keeps each fitted value within 1% of its error.
_MANY_ROWS, _TOLERANCE_FOR_MANY = 50_000, 1e-4
_DISTINCT = 1e-3  # the gain that tells a higher peak from the same one
_STRAIGHT = 0.05  # degrees of freedom, below which a smooth's slope may be too small to follow
_RISING = 0.05  # a slope there, for each of those degrees of freedom, that shows a saddle
_ROUNDING = 1e-13  # of a sum over the rows
_EXACT_FIT = 1e-18  # a dispersion that stands for 0, as a share of the outcome's variance
_UNINFORMED = 1e-20  # a column's information as a share of the largest, once its rows are at their limit
_RUNAWAY, _SPENT = 100.0, 1e-2  # a spread, and the information in rows that its curve has left, on the way to infinity
_SETTLED = 1e-9  # a decrement that the coefficients reach, unless they are running off


@dataclass(frozen=True)
class SmoothedMaximum:
    """The maximum of the criterion. `search` says which of its parameters are not held at a limit."""

    criterion: Criterion
    evaluation: CriterionPoint
    search: Search
    separation: Separation | None


def maximize_smoothed(problem: Problem, restricted: bool = True) -> SmoothedMaximum:
    """The best smoothness, and the coefficients there. Unless `restricted`, only the rough ones are integrated out."""
    criterion, search = start_smoothing(problem, restricted), _first_search(problem)[0]
    spreads = _approach_on_sums(criterion, search)
    parameters = np.concatenate([criterion.first.fixed, *criterion.first.thetas, spreads])
    outer = np.append(search.free & ~criterion.coefficients.free, np.ones(len(parameters) - len(search.free), bool))
    has_many_rows = problem.data_summary.rows >= _MANY_ROWS
    search = replace(search, free=outer, tolerance=_TOLERANCE_FOR_MANY if has_many_rows else _TOLERANCE)
    criterion, separation = _separated(problem, criterion, criterion.first, parameters)
    criterion.has_many_rows = has_many_rows
    found, search = _highest_peak(problem, criterion, parameters, search)
    if separation is None and not problem.family.has_fixed_bounds:
        criterion, separation = _separated(problem, criterion, found.expansion, found.parameters)
        found, search = _climb(problem, criterion, found.parameters, search)
    steering, least = partial(criterion.approximate_information, found), found.value - search.tolerance
    parameters, free = criterion.profile.on_boundaries(criterion, found.parameters, search.free, steering, least)
    if parameters is not found.parameters:
        criterion(parameters)
        found = criterion.last or found
    return SmoothedMaximum(criterion, found, replace(search, free=free), separation)


def start_smoothing(problem: Problem, restricted: bool = True) -> Criterion:
    """The criterion, with the expansion from which to search. That comes from a cheaper fit, where there is one."""
    limits.check_dense(problem.parameter_table.size)
    likelihood, (search, guess), rows = problem.likelihood, _first_search(problem), problem.data_summary.nobs
    coefficients, guesses = _coefficients(problem, search.free, restricted), [guess]
    active = likelihood.searched if _has_profiled_dispersion(problem) else likelihood.predictors
    profile, cheaper = Profile(likelihood, problem.batches, active), None
    if problem.model.groupings:
        check_factors(problem, groups := groups_of(problem))
        marginal = Marginal(likelihood, problem.batches.part, [group.whitened()[0] for group in groups])
        check_spreads(problem, marginal, guess)
        # The constants start from the fit without groups: beside effects at their mode, a spread can collapse.
        cheaper = _criterion(problem, profile, coefficients, guesses, rows)
        profile = GroupedProfile(likelihood, problem.batches, active, marginal)
    elif problem.sample is not None:
        sample = problem.sample.map(problem.identified.basis.batch)
        some = replace(profile, batches=sample)
        cheaper = _criterion(problem, some, coefficients, guesses, sample.reduce(Batch.count_observations))
    if cheaper is not None:
        _approach_on_sums(cheaper, search)
        guesses.insert(0, cheaper.first.fixed)
    return _criterion(problem, profile, coefficients, guesses, rows)


def _has_profiled_dispersion(problem: Problem) -> bool:
    """Whether the log-likelihood is minus a deviance over twice the dispersion, and so gives that in closed form."""
    family = problem.family
    return family.is_quasi or (family.estimates_sigma and not problem.model.groupings)


def _first_search(problem: Problem) -> tuple[Search, Array]:
    """What to vary among the fixed parameters, and from where."""
    table, free, guess = problem.parameter_table, problem.identified.free, problem.identified.solution
    if _has_profiled_dispersion(problem):
        search, guess = first_search(problem)
        free = search.free
    return Search(free | table.rough, logarithms=table.constants, patient=True, finishes=False), guess


def _coefficients(problem: Problem, free: Array, restricted: bool) -> SmoothCoefficients:
    """The penalty, and which coefficients are estimated and integrated out.

    One that may run off to a limit is not integrated out: its flat prior would draw it there.
    """
    table, family = problem.parameter_table, problem.family
    free = free & ~np.isin(np.arange(table.size), table.constants)
    integrated = free & (table.rough | restricted)
    for j, parameter in enumerate(family.modelled):
        if j not in family.locations and (parameter.limits or not family.has_fixed_bounds):
            integrated[table.span(j)] &= table.rough[table.span(j)]
    weights = [np.bincount(c.rough, row, table.size) for c in table.curves for row in c.penalty.weights]
    return SmoothCoefficients(np.array(weights), free, integrated)


def _criterion(
    problem: Problem, profile: Profile, coefficients: SmoothCoefficients, guesses: list[Array], rows: float
) -> Criterion:
    """The criterion on the profile's rows, of which there are so many."""
    if (at := profile.start(problem, guesses)) is None:
        raise FitError("The likelihood cannot be computed at its start. Use the family's default link.")
    check = partial(_check_curves, problem)
    if not _has_profiled_dispersion(problem):
        return Criterion(profile, coefficients, at, None, check)
    deviance = sum_kernel(profile.batches, profile.likelihood.fit_statistics(), at.fixed).totals[0]
    least = max(_ROUNDING * max(deviance, abs(at.value)) / rows, _EXACT_FIT * first_search(problem)[0].unit)
    return Criterion(profile, coefficients, at, ProfiledDispersion(at.value + deviance / 2, rows, least), check)


def _approach_on_sums(criterion: Criterion, search: Search) -> Array:
    """Move the criterion's start near the maximum, and give the spreads there.

    Each of Newton's steps takes the spreads that are best for the quadratic model, and costs one pass.
    """
    at, spreads = criterion.first, None
    free = criterion.coefficients.free if at.thetas else search.free
    search = replace(search, free=free, tolerance=_NEAR, iterations=1)
    for count in range(_WORKING_ROUNDS):
        working = WorkingModel(criterion.coefficients, at.fixed, at.gradient, at.information)
        scale = criterion.scale(at, spreads)
        spreads = working.maximize(None if count < _FRESH_STARTS else spreads, scale)
        at, before = criterion.ascend(at, spreads, replace(search, unit=scale)).point.information.expansion, at
        if at is before:
            break
    assert spreads is not None
    criterion.first, criterion.floors = at, working.floors()
    return spreads


def _separated(
    problem: Problem, criterion: Criterion, at: Expansion, parameters: Array
) -> tuple[Criterion, Separation | None]:
    """If some coefficients will not settle, the criterion with those at their limit."""
    coefficients, spreads = criterion.coefficients, criterion.unpack(parameters)[2]
    search = Search(coefficients.free, criterion.scale(at, spreads), tolerance=_SETTLED, finishes=False)
    ascent = criterion.ascend(at, spreads, search)
    criterion.first = at = ascent.point.information.expansion
    if ascent.converged:
        return criterion, None
    separation, free = separate(problem, criterion.profile.conditional(at), at.fixed, coefficients.free)
    if separation is None:
        return criterion, None
    profile = criterion.profile.at_limit(separation)
    if (limited := profile.expand(at.fixed, at.thetas)) is None:
        raise no_convergence(problem, ascent)
    informed = limited.information.diagonal() > _UNINFORMED * problem.moments[0]
    curves = problem.parameter_table.curves
    for term in {curve.term for curve in curves if curve.predictor in problem.family.locations}:
        if not any(informed[curve.positions].any() for curve in curves if curve.term is term):
            raise FitError(
                f"The outcome is perfectly predicted in every row (separation), which leaves nothing from which to "
                f"estimate {term.name}. Use lf.sample, whose priors keep it finite."
            )
    coefficients = coefficients._replace(free=free, integrated=coefficients.integrated & free)
    moved = Criterion(profile, coefficients, limited, criterion.dispersion, criterion.check)
    moved.floors = criterion.floors
    return moved, separation


def _highest_peak(
    problem: Problem, criterion: Criterion, parameters: Array, search: Search
) -> tuple[CriterionPoint, Search]:
    """Climb from these parameters, and then from each other peak that the quadratic model shows there."""
    best, held = _climb(problem, criterion, parameters, search)
    at, known = best.expansion, best.spreads
    working = WorkingModel(criterion.coefficients, at.fixed, at.gradient + best.determinant, at.information)
    is_exact = problem.family.is_linear_normal or criterion.has_many_rows
    for spreads in working.rival_peaks(known, criterion.scale(at, known), is_exact):
        start = np.append(best.parameters[: criterion.first_spread], np.where(spreads == known, best.spreads, spreads))
        with suppress(FitError):
            found, its_held = _climb(problem, criterion, start, search)
            if found.value > best.value + _DISTINCT:
                best, held = found, its_held
    return best, held


def _climb(problem: Problem, criterion: Criterion, parameters: Array, search: Search) -> tuple[CriterionPoint, Search]:
    """Reach a maximum that is no saddle at a straight line. The search that comes back holds what is at a limit."""
    first = criterion.first_spread
    for _ in range(_CLIMBS):
        at_start = criterion(parameters)
        if criterion.last is None:
            raise _no_maximum(problem)
        # The data say nothing of a curve whose rows are all at their limit.
        has_freedom = criterion.last.slopes.freedom / criterion.last.spreads**2 > _UNINFORMED
        search = replace(search, free=search.free & np.append(np.ones(first, bool), has_freedom))
        ascent, found = approach(criterion, parameters, search, _PHASES, at_start), criterion.last
        if found is None or not np.array_equal(found.parameters[search.free], ascent.parameters[search.free]):
            criterion(ascent.parameters)
            if (found := criterion.last) is None:
                break
        parameters, free = constants_at_limits(problem, criterion, found.expansion.mode, ascent, search)
        if onward := criterion.profile.past_idle_series(criterion, parameters, free):
            parameters, search = onward[0], replace(search, free=onward[1])
            continue
        # Near a straight line the criterion is too flat for the tolerance to tell a maximum from a saddle.
        slopes = found.slopes
        rising = (slopes.freedom < _STRAIGHT) & (slopes.gradient > _RISING * slopes.freedom) & search.free[first:]
        if ascent.decrement < 100 * search.tolerance and (free == search.free).all() and not rising.any():
            return found, search
        parameters, search = parameters.copy(), replace(search, free=free)
        parameters[first:][rising] = (found.spreads * np.sqrt(2 * _STRAIGHT / abs(slopes.freedom + TINY)))[rising]
    if found is not None and ascent.decrement < _NEAR:
        return found, search
    raise _no_maximum(problem)


def _check_curves(problem: Problem, found: CriterionPoint) -> None:
    """Refuse a curve that separates its rows. The criterion then grows without limit, as the curve's errors do."""
    if not problem.family.discrete or found.spreads.max() < _RUNAWAY:
        return
    information = found.expansion.information.diagonal() * problem.data_summary.nobs / problem.weight
    curves = [curve for curve in problem.parameter_table.curves for _ in curve.penalty.weights]
    for curve, spread in zip(curves, found.spreads, strict=True):
        if spread > _RUNAWAY and _UNINFORMED < information[curve.positions].max() < _SPENT:
            raise FitError(
                f"The outcome is perfectly predicted (separation) in the rows of {curve.name}, so that curve has no "
                "finite estimate. Lower k, or use lf.sample, whose priors keep it finite. method='ml' smooths more."
            )


def _no_maximum(problem: Problem) -> FitError:
    names = listing(dict.fromkeys(curve.term.name for curve in problem.parameter_table.curves))
    if problem.likelihood.has_edge:
        return FitError(
            f"Under the {problem.family.curve} link, the smoothness of {names} would not settle, as happens when a "
            "fitted mean reaches the end of its range. Use a spline with no penalty, such as ns(x, df=4), or the "
            "default link with marginal_effects(). For risk ratios, there is also family='poisson' with cov='HC0'."
        )
    return FitError(
        f"The fit did not converge: the smoothness of {names} would not settle, as happens when a curve can predict "
        "the outcome perfectly, takes a mean out of its range, or says nothing that a factor does not. "
        "Lower k, drop a term, use the family's default link, or lf.sample."
    )
