"""Set up a multilevel model from its single-level fit, check that its groups can be estimated, and maximise it."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from linkfit import limits
from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.restricted import Restricted
from linkfit.engines.laplace.search import Summit, climb, finish, secant_ascent, settle_points
from linkfit.engines.laplace.system import is_nested
from linkfit.engines.maximum import maximize, separate
from linkfit.engines.newton import Ascent, Search, newton, objective_of
from linkfit.engines.separation import Separation
from linkfit.errors import DataError, FitError, OptionError
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouped
from linkfit.terms.markov import Markov


@dataclass(frozen=True)
class MultilevelMaximum:
    marginal: Marginal  # in whitened effects
    changes: list[Array]  # from those to the effects as reported, for each factor
    summit: Summit
    separation: Separation | None


def maximize_multilevel(problem: Problem, points: int | None, restricted: bool = False) -> MultilevelMaximum:
    groups = groups_of(problem)
    check_separable(problem, groups)
    if points is not None and points > 1:
        _check_points(points, groups)
    limits.check_dense(problem.parameter_table.size)
    fixed, free, separation = _single_level(problem)
    batch = _at_limit(problem, separation)
    fixed = _with_dispersion(problem, batch, fixed)
    white, changes = zip(*map(Grouped.whitened, groups), strict=True)
    marginal = (
        Marginal(problem.likelihood, batch, white)
        if not restricted
        else Restricted(problem.likelihood, batch, white, np.flatnonzero(free[: batch.design.starts[1]]))
    )
    start = marginal.pack(fixed, marginal.first_thetas(fixed))
    free = np.append(free, np.ones(len(start) - len(free), bool))
    search = Search(free, logarithms=problem.parameter_table.constants, tolerance=1e-7, patient=True)
    marginal.use_points(points or 1)
    ascent, search = climb(problem, marginal, start, search)
    if points is None and not restricted and _has_independent_levels(groups) and len(groups[0].values) == 1:
        ascent, search = settle_points(problem, marginal, ascent, search)
    if not problem.family.has_fixed_bounds:
        separation, search = _separate_at_summit(problem, marginal, ascent, search)
        if separation is not None:
            marginal = marginal.on(_at_limit(problem, separation))
            ascent, search = climb(problem, marginal, ascent.parameters, search)
    return MultilevelMaximum(marginal, list(changes), finish(problem, marginal, ascent, search), separation)


def groups_of(problem: Problem) -> list[Grouped]:
    """The model's grouping factors in its rows."""
    model, family = problem.model, problem.family
    if family.is_quasi:
        raise OptionError(
            f"The {family.name} family has no likelihood, which group-level terms need. {family.way_out} "
            "Or keep this family without the group-level term and give cluster= for robust standard errors."
        )
    groups = model.grouped(problem.rows.part)
    for grouping, group in zip(model.groupings, groups, strict=True):
        if group.levels < 2:
            raise DataError(
                f"The grouping factor {grouping.name!r} has only one level, so it has no spread. Drop the term."
            )
        for a, (effect, values) in enumerate(zip(grouping.effects, group.values, strict=True)):
            earlier = [group.values[b] for b in range(a) if group.predictors[b] == group.predictors[a]]
            if not np.any(values) or (np.ptp(values) == 0 and any(np.ptp(other) == 0 for other in earlier)):
                raise DataError(f"{effect!r} is the same in every row, so it cannot have a slope by {grouping.name!r}.")
    return groups


def check_separable(problem: Problem, groups: list[Grouped]) -> None:
    """Refuse a factor whose spread the likelihood cannot tell from the residual's, or from another factor's."""
    family, groupings, rows = problem.family, problem.model.groupings, problem.census.nobs
    has_scale = any(own.is_dispersion or own.kind == "scale" for own in family.constants)
    has_own_spread = any(own.kind != "coefficient" for own in family.constants)
    one_trial = family.has_trials and not family.form.counts
    # The links between a series' levels tell it apart from anything independent.
    independent = [pair for pair in zip(groupings, groups, strict=True) if not isinstance(pair[1].penalty, Markov)]
    for grouping, group in independent:
        each = group.predictors.count(0) if has_scale else 1
        if (has_own_spread or one_trial) and group.against is None and each * group.levels >= rows:
            raise DataError(
                f"{grouping.name!r} has {each * group.levels:,} effects for {rows:,.0f} rows, so in the {family.name} "
                "family their spread cannot be told apart from the residual's. Drop the term, or group more coarsely."
            )
    for (first, a), (second, b) in combinations(independent, 2):
        if a.levels == b.levels and set(first.effects) & set(second.effects) and is_nested(a, b):
            raise DataError(f"{first.name!r} and {second.name!r} group the rows in the same way. Keep one of them.")


def _has_independent_levels(groups: list[Grouped]) -> bool:
    """Whether the integral is a product of one for each level."""
    return len(groups) == 1 and groups[0].against is None and not isinstance(groups[0].penalty, Markov)


def _check_points(points: int, groups: list[Grouped]) -> None:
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
    own, identified = problem.parameter_table.constants, problem.identified
    fixed, free, separation = identified.solution.copy(), identified.free.copy(), None
    try:
        maximum = maximize(problem)
    except FitError:
        return fixed, free, None
    if maximum.separation is None or problem.family.has_fixed_bounds:
        fixed = 0.5 * (maximum.parameters + fixed) if maximum.on_edge else maximum.parameters.copy()
        free, separation = maximum.search.free.copy(), maximum.separation
        fixed[own] = np.where(free[own] & (fixed[own] < 8), fixed[own], identified.solution[own])
        free[own] = True
    return fixed, free, separation


def _at_limit(problem: Problem, separation: Separation | None) -> Batch:
    return problem.batches.part if separation is None else separation.limit(problem.batches.part)


def _with_dispersion(problem: Problem, batch: Batch, fixed: Array) -> Array:
    """Bring near its maximum a dispersion, which the single-level search left out."""
    likelihood, own = problem.likelihood, problem.parameter_table.constants
    if likelihood.searched == likelihood.everything:
        return fixed
    objective = objective_of(Whole(batch), likelihood.ascent(likelihood.everything[-len(own) :], 2))
    search = Search(np.isin(np.arange(len(fixed)), own), logarithms=own, tolerance=1.0, iterations=30)
    return newton(objective, fixed, search).parameters


def _separate_at_summit(
    problem: Problem, marginal: Marginal, ascent: Ascent, search: Search
) -> tuple[Separation | None, Search]:
    """Let whatever is running off go further, then look for separation with the group effects at their modes."""
    closer = replace(search, tolerance=1e-10, iterations=30, finishes=False)
    parameters = secant_ascent(marginal, ascent.parameters, ascent.point.information.matrix, closer).parameters
    mode = marginal.mode(*marginal.unpack(parameters))
    assert mode is not None
    separation, free = separate(problem, Whole(marginal.conditional(mode)), mode.fixed, search.free)
    return separation, replace(search, free=free)
