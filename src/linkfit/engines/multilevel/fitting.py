"""Set up a multilevel model from its single-level fit, check that its groups can be estimated, and maximise it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from linkfit import limits
from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.engines.maximum import first_search, maximize, objective_of
from linkfit.engines.multilevel.marginal import Marginal, whitened
from linkfit.engines.multilevel.restricted import Restricted
from linkfit.engines.multilevel.search import Summit, climb, finish, settle_points
from linkfit.engines.multilevel.system import is_nested
from linkfit.engines.newton import Search, newton
from linkfit.engines.separation import Separation
from linkfit.errors import DataError, FitError, OptionError
from linkfit.model.grouping import Grouped
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array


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
    limits.check_dense(problem.layout.size)
    batch, fixed, free, separation = _single_level(problem)
    white, changes = zip(*map(whitened, groups), strict=True)
    if restricted:
        marginal: Marginal = Restricted(
            problem.likelihood, batch, white, np.flatnonzero(free[: batch.design.starts[1]])
        )
    else:
        marginal = Marginal(problem.likelihood, batch, white)
    start = marginal.pack(fixed, first_roots(marginal, fixed))
    search = Search(
        np.append(free, np.ones(len(start) - len(free), bool)),
        logarithms=problem.layout.own,
        tolerance=1e-7,
        patient=True,
    )
    marginal.use_points(points or 1)
    ascent = climb(problem, marginal, start, search)
    if points is None and not restricted and len(groups) == len(groups[0].values) == 1 and groups[0].against is None:
        ascent = settle_points(problem, marginal, ascent, search)
    return MultilevelMaximum(marginal, list(changes), finish(problem, marginal, ascent, search), separation)


def groups_of(problem: Problem) -> list[Grouped]:
    """The model's grouping factors in its rows."""
    model, family = problem.model, problem.family
    if family.instead:
        raise OptionError(
            f"The {family.name} family has no likelihood, which group-level terms need. Use family={family.instead!r}, "
            "or keep this family without the group-level term and give cluster= for robust standard errors."
        )
    assert isinstance(problem.rows, Whole)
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
    has_scale = any(own.is_dispersion or own.kind == "scale" for own in family.auxiliary)
    has_own_spread = any(own.kind != "coefficient" for own in family.auxiliary)
    one_trial = family.takes_labels != "never" and not family.form.counts
    for grouping, group in zip(groupings, groups, strict=True):
        each = len(group.values) if has_scale else 1
        if (has_own_spread or one_trial) and group.against is None and each * group.levels >= rows:
            raise DataError(
                f"{grouping.name!r} has {each * group.levels:,} effects for {rows:,.0f} rows, so in the {family.name} "
                "family their spread cannot be told apart from the residual's. Drop the term, or group more coarsely."
            )
    for (first, a), (second, b) in combinations(zip(groupings, groups, strict=True), 2):
        if a.levels == b.levels and set(first.effects) & set(second.effects) and is_nested(a, b):
            raise DataError(f"{first.name!r} and {second.name!r} group the rows in the same way. Keep one of them.")


def _check_points(points: int, groups: list[Grouped]) -> None:
    if len(groups) > 1 or groups[0].against is not None:
        raise OptionError("Quadrature needs a single grouping factor. With nested or crossed ones, use quadrature=1.")
    if points > 150 or points ** len(groups[0].values) > limits.QUADRATURE_NODES:
        raise OptionError(
            f"quadrature={points} is too many: the limits are 150 points, and {limits.QUADRATURE_NODES:,} nodes "
            "(points to the power of the effects in each group). Use fewer."
        )


def _single_level(problem: Problem) -> tuple[Batch, Array, Array, Separation | None]:
    """The fit without group effects. It gives the start, and the same coefficients are separated in both."""
    search, guess = first_search(problem)
    own, batches, separation = problem.layout.own, problem.batches, None
    try:
        maximum = maximize(problem)
        fixed, free, batches, separation = (
            maximum.parameters.copy(),
            maximum.search.free.copy(),
            maximum.batches,
            maximum.separation,
        )
        if maximum.on_edge:
            fixed = 0.5 * (fixed + guess)
    except FitError:
        fixed, free = guess, search.free
    free[own], fixed[own] = (
        True,
        np.where(search.free[own] & (fixed[own] < 8), fixed[own], problem.identified.solution[own]),
    )
    if not search.free[own].all():
        only_own = np.isin(np.arange(len(free)), own)
        objective = objective_of(batches, problem.likelihood.ascent(problem.likelihood.everything[-len(own) :], 2))
        fixed = newton(objective, fixed, Search(only_own, logarithms=own, tolerance=1.0, iterations=30)).parameters
    assert isinstance(batches, Whole)
    return batches.part, fixed, free, separation


def first_roots(marginal: Marginal, fixed: Array) -> list[Array]:
    """Moderate spreads: on the link's own scale if it has one, and otherwise on that of a row's noise."""
    scale, likelihood, batch = 0.6, marginal.likelihood, marginal.batch
    if not likelihood.family.curve.reaches_zero:
        scores = batch.sums(likelihood.scores_by_row(), fixed).rows[0]
        scale /= float(np.sqrt(np.mean(scores * scores))) or 1.0
    elif likelihood.family.curve.name == "log" and likelihood.family.takes_labels != "never":
        scale = 0.1  # a probability must stay below 1
    return [np.diag([scale / 2 if np.ndim(values) else scale for values in group.values]) for group in marginal.groups]
