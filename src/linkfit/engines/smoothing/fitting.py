"""Choose the smooths' penalties: on the sums while far from the maximum, and then by the exact criterion."""

import math
from dataclasses import dataclass, replace

import numpy as np

from linkfit import limits
from linkfit.design.design import Batch
from linkfit.engines.laplace.boundaries import on_boundaries, past_idle_series
from linkfit.engines.laplace.fitting import groups_of
from linkfit.engines.laplace.identifiability import check_factors, check_spreads
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.noise import without_noise
from linkfit.engines.newton import Point, Search, Secant, newton, objective_of
from linkfit.engines.separation import Separation
from linkfit.engines.single_level.maximum import at_limits, feasible_start, first_search, no_convergence, separate
from linkfit.engines.smoothing.criterion import Criterion, Evaluation, ProfiledDispersion
from linkfit.engines.smoothing.profiles import Expansion, GroupedProfile, Profile
from linkfit.engines.smoothing.working import Coefficients, WorkingModel
from linkfit.errors import FitError, listing
from linkfit.families.parameters import Location
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem, sum_kernel
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_NEAR = 1e-2  # a decrement at which the search on the sums hands over
_FRESH_STARTS = 2  # of its rounds, which set out from moderate spreads since the first weights can mislead
_TOLERANCE = 1e-7
# With many rows an evaluation is dear, and this still keeps each fitted value within 1% of its error.
_MANY_ROWS, _TOLERANCE_FOR_MANY = 50_000, 1e-4
_STRAIGHT = 0.05  # degrees of freedom, below which a smooth's slope may be too small to follow
_BESIDE_BOUNDARY = 0.1  # a squared distance, in standard errors, within which a boundary is tried
_ROUNDING = 1e-13  # of a sum over the rows
_EXACT_FIT = 1e-18  # a dispersion that stands for 0, as a share of the outcome's variance
_UNINFORMED = 1e-20  # a column's information as a share of the largest, once its rows are at their limit
_SETTLED = 1e-9  # a decrement that the coefficients reach, unless they are running off


@dataclass(frozen=True)
class SmoothedMaximum:
    """The maximum of the criterion. `search` says which of its parameters are not held at a limit."""

    criterion: Criterion
    evaluation: Evaluation
    search: Search
    separation: Separation | None


def maximize_smoothed(problem: Problem, restricted: bool = True) -> SmoothedMaximum:
    """Unless `restricted`, only the penalized coefficients are integrated out."""
    table, search = problem.parameter_table, _first_search(problem)[0]
    criterion, at, thetas = start_smoothing(problem, restricted)
    at, spreads = _settle(criterion, at, thetas, search)
    parameters, separation = np.concatenate([at.fixed, *thetas, spreads]), None
    outer = np.append(search.free & ~criterion.coefficients.free, np.ones(len(parameters) - table.size, bool))
    tolerance = _TOLERANCE if problem.data_summary.rows < _MANY_ROWS else _TOLERANCE_FOR_MANY
    search = replace(search, free=outer, unit=1.0, tolerance=tolerance)
    criterion, separation = _separated(problem, criterion, at, parameters)
    criterion.has_many_rows = tolerance == _TOLERANCE_FOR_MANY
    evaluation, search = _climb(problem, criterion, parameters, search)
    if separation is None and not problem.family.has_fixed_bounds:
        criterion, separation = _separated(problem, criterion, evaluation.expansion, evaluation.parameters)
        evaluation, search = _climb(problem, criterion, evaluation.parameters, search)
    return SmoothedMaximum(criterion, *_on_boundaries(criterion, evaluation, search), separation)


def start_smoothing(problem: Problem, restricted: bool = True) -> tuple[Criterion, Expansion, list[Array]]:
    """The criterion, and the expansion and each θ from which to search. Many rows begin from a sample of them."""
    limits.check_dense(problem.parameter_table.size)
    likelihood, (search, guess) = problem.likelihood, _first_search(problem)
    coefficients = _coefficients(problem, search.free, restricted)
    if problem.model.groupings:
        check_factors(problem, groups := groups_of(problem))
        white = [group.whitened()[0] for group in groups]
        marginal = Marginal(likelihood, problem.batches.part, white)
        check_spreads(problem, marginal, guess)
        grouped = GroupedProfile(likelihood, problem.batches, likelihood.everything, marginal)
        # The constants start from the fit without groups: beside effects at their mode, a spread can collapse.
        flat = _begin(problem, Profile(likelihood, problem.batches, likelihood.everything), coefficients, [guess], 0)
        return _begin(problem, grouped, coefficients, [_settle(*flat, search)[0].fixed, guess], 0)
    profile = Profile(
        likelihood, problem.batches, likelihood.searched if _is_scaled(problem) else likelihood.everything
    )
    starts = [guess]
    if problem.sample is not None:
        part = replace(profile, batches=problem.sample.map(problem.identified.basis.batch))
        begun = _begin(problem, part, coefficients, starts, part.batches.reduce(Batch.count_observations))
        starts.insert(0, _settle(*begun, search)[0].fixed)
    return _begin(problem, profile, coefficients, starts, problem.data_summary.nobs)


def _is_scaled(problem: Problem) -> bool:
    """Whether the log-likelihood is minus a deviance over twice the dispersion, and so gives that in closed form."""
    family = problem.family
    return family.is_quasi or (family.is_linear_normal and family.estimates_dispersion and not problem.model.groupings)


def _first_search(problem: Problem) -> tuple[Search, Array]:
    table, identified = problem.parameter_table, problem.identified
    search, guess = first_search(problem)
    free = (search.free if _is_scaled(problem) else identified.free) | table.rough
    search = Search(free, logarithms=table.constants, patient=True, finishes=False)
    return search, guess if _is_scaled(problem) else identified.solution


def _coefficients(problem: Problem, free: Array, restricted: bool) -> Coefficients:
    """A coefficient that may run off to a limit is not integrated out: its flat prior would draw it there."""
    table, family = problem.parameter_table, problem.family
    free = free & ~np.isin(np.arange(table.size), table.constants)
    integrated = free & (table.rough | restricted)
    for j, parameter in enumerate(family.modelled):
        if not isinstance(parameter, Location) and (parameter.limits or not family.has_fixed_bounds):
            integrated[table.span(j)] &= table.rough[table.span(j)]
    weights = [np.bincount(c.rough, row, table.size) for c in table.curves for row in c.penalty.weights]
    return Coefficients(np.array(weights), free, integrated)


def _begin(
    problem: Problem, profile: Profile, coefficients: Coefficients, starts: list[Array], rows: float
) -> tuple[Criterion, Expansion, list[Array]]:
    """The criterion on these rows, and a start."""
    thetas, at, quasi = [], None, None
    if not isinstance(profile, GroupedProfile):
        at = profile.expand(starts[0], [])
    if at is None:
        fixed = feasible_start(
            problem, objective_of(profile.batches, profile.likelihood.ascent(profile.active, 0)), iter(starts)
        )[0]
        thetas = profile.marginal.first_thetas(fixed) if isinstance(profile, GroupedProfile) else []
        if (at := profile.expand(fixed, thetas)) is None:
            raise FitError("The likelihood cannot be computed at its start. Use the family's default link.")
    if _is_scaled(problem):
        deviance = sum_kernel(profile.batches, profile.likelihood.fit_statistics(), at.fixed).totals[0]
        least = max(_ROUNDING * max(deviance, abs(at.value)) / rows, _EXACT_FIT * first_search(problem)[0].unit)
        quasi = ProfiledDispersion(at.value + deviance / 2, rows, least)
    return Criterion(profile, coefficients, [len(theta) for theta in thetas], quasi), at, thetas


def _settle(criterion: Criterion, at: Expansion, thetas: list[Array], search: Search) -> tuple[Expansion, Array]:
    """Take Newton's steps, each with the spreads that are best for the quadratic model. A step costs one pass."""
    spreads, search = None, replace(search, free=criterion.coefficients.free) if thetas else search
    for count in range(50):
        working, scale = (
            WorkingModel(criterion.coefficients, at.fixed, at.gradient, at.information),
            criterion.scale(at, spreads),
        )
        spreads = working.maximize(None if count < _FRESH_STARTS else spreads, scale)
        ascent = criterion.ascend(at, thetas, spreads, replace(search, unit=scale, tolerance=_NEAR, iterations=1))
        at, before = ascent.point.information.expansion, at
        if at is before:
            break
    assert spreads is not None
    criterion.first, criterion.floors = at, working.floors()
    return at, spreads


def _separated(
    problem: Problem, criterion: Criterion, at: Expansion, parameters: Array
) -> tuple[Criterion, Separation | None]:
    """If some coefficients will not settle, the criterion with those at their limit."""
    coefficients, (_, thetas, spreads) = criterion.coefficients, criterion.unpack(parameters)
    search = Search(coefficients.free, criterion.scale(at, spreads), tolerance=_SETTLED, finishes=False)
    ascent = criterion.ascend(at, thetas, spreads, search)
    criterion.first = at = ascent.point.information.expansion
    if ascent.converged:
        return criterion, None
    separation, free = separate(problem, criterion.profile.conditional(at), at.fixed, coefficients.free)
    if separation is None:
        return criterion, None
    profile = criterion.profile.at_limit(separation)
    if (limited := profile.expand(at.fixed, thetas)) is None:
        raise no_convergence(problem, ascent)
    informed = limited.information.diagonal() > _UNINFORMED * problem.moments[0]
    curves = problem.parameter_table.curves
    for term in {curve.term for curve in curves if isinstance(problem.family.parameters[curve.predictor], Location)}:
        if not any(informed[curve.positions].any() for curve in curves if curve.term is term):
            raise FitError(
                f"The outcome is perfectly predicted in every row (separation), which leaves nothing from which to "
                f"estimate {term.name}. Use lf.sample, whose priors keep it finite."
            )
    coefficients = coefficients._replace(free=free, integrated=coefficients.integrated & free)
    moved = Criterion(profile, coefficients, np.diff(criterion.starts).tolist(), criterion.quasi)
    moved.first, moved.floors = limited, criterion.floors
    return moved, separation


def _climb(problem: Problem, criterion: Criterion, parameters: Array, search: Search) -> tuple[Evaluation, Search]:
    """Score until near the maximum, and then take secant steps. The search that comes back holds what is at a limit."""
    first = criterion.starts[-1]

    def scoring(at: Array) -> Point:
        value, gradient = criterion(at)
        if criterion.last is None:
            return Point(math.nan, gradient, None)
        return Point(value, gradient, Dense(criterion.steering(criterion.last)).reflected(search.free))

    for _ in range(8):
        if (point := scoring(parameters)).information is None or criterion.last is None:
            raise _no_maximum(problem)
        # The data say nothing of a curve whose rows are all at their limit.
        has_freedom = criterion.last.slopes.freedom / criterion.last.spreads**2 > _UNINFORMED
        search = replace(search, free=search.free & np.append(np.ones(first, bool), has_freedom))
        near = newton(scoring, parameters, replace(search, tolerance=0.1, iterations=15), point)
        secant = Secant(criterion, near.point.information.matrix, search.free)
        ascent = newton(
            secant, near.parameters, replace(search, iterations=40), secant.noted(near.parameters, *near.point[:2])
        )
        found = criterion.last
        if found is None or not np.array_equal(found.parameters[search.free], ascent.parameters[search.free]):
            criterion(ascent.parameters)
            if (found := criterion.last) is None:
                break
        parameters, free = at_limits(problem, lambda at: Point(*criterion(at), None), ascent, search)
        parameters, free = without_noise(problem, criterion, found.expansion.mode, parameters, free)
        marginal = criterion.profile.marginal if isinstance(criterion.profile, GroupedProfile) else None
        if marginal and (onward := past_idle_series(marginal, criterion, parameters, free)):
            parameters, search = onward[0], replace(search, free=onward[1])
            continue
        # Near a straight line the criterion is too flat for the tolerance to tell a maximum from a saddle.
        slopes = found.slopes
        rising = (slopes.freedom < _STRAIGHT) & (slopes.gradient > 0.05 * slopes.freedom) & search.free[first:]
        if ascent.decrement < 100 * search.tolerance and (free == search.free).all() and not rising.any():
            return found, search
        parameters, search = parameters.copy(), replace(search, free=free)
        parameters[first:][rising] = (found.spreads * np.sqrt(2 * _STRAIGHT / abs(slopes.freedom + TINY)))[rising]
    if found is not None and ascent.decrement < _NEAR:
        return found, search
    raise _no_maximum(problem)


def _on_boundaries(criterion: Criterion, found: Evaluation, search: Search) -> tuple[Evaluation, Search]:
    """Put each group-level penalty exactly on those of its boundaries that cost nothing, and hold it there."""
    if not isinstance(profile := criterion.profile, GroupedProfile):
        return found, search
    parameters, free = on_boundaries(
        profile.marginal,
        criterion,
        found.parameters,
        search.free,
        criterion.steering(found),
        reach=_BESIDE_BOUNDARY,
        least=found.value - search.tolerance,
    )
    if parameters is not found.parameters:
        criterion(parameters)
        found = criterion.last or found
    return found, replace(search, free=free)


def _no_maximum(problem: Problem) -> FitError:
    names = listing(dict.fromkeys(curve.term.name for curve in problem.parameter_table.curves))
    return FitError(
        f"The fit did not converge: the smoothness of {names} would not settle, as happens when a curve can predict "
        "the outcome perfectly or take a mean out of its range. Lower k, use the family's default link, or lf.sample."
    )
