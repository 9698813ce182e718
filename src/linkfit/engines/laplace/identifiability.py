"""Refuse, by name, group-level spreads that no outcome could determine from these rows.

The rows' covariance is linear in the groups' variances and covariances, V = Σ θᵢVᵢ, with the residual as one more
term. They are identified if the Vᵢ are linearly independent, which their inner products tr(WVᵢWVⱼ) show.
"""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from linkfit.design.matrix import Column
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.system import parents_of
from linkfit.errors import DataError, listing
from linkfit.families.base import Family
from linkfit.linalg.factorizations import Cholesky, dependent_columns
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns, Grouping
from linkfit.terms.markov import Markov
from linkfit.terms.unstructured import Unstructured

_COLLINEAR = 1e-13  # the share of a column's variance that the earlier ones leave unexplained
_DEPENDENT = 1e-11  # an eigenvalue of the inner products, once their diagonal is 1
_ABSORBED = 1e-9  # the share of an effect's curvature that the coefficients leave
_INVOLVED = 1e-4  # a variance's part in a dependence, against the largest
_FIRST_ROWS = 2_000  # columns that are independent in these are so in all


def check_columns(grouping: Grouping, group: GroupColumns) -> None:
    """Refuse a factor with one level, and a varying slope that is constant or that those before it explain."""
    if group.levels < 2:
        raise DataError(
            f"The grouping factor {grouping.name!r} has only one level, so it has no spread. Drop the term."
        )
    if all(np.ndim(values) == 0 for values in group.values):
        return
    blocks = group.penalty.blocks if isinstance(group.penalty, Unstructured) else range(len(group.values))
    for predictor in dict.fromkeys(group.predictors):
        effects = [a for a, j in enumerate(group.predictors) if j == predictor]
        constant = [a for a in effects if _is_constant(group.values[a])]
        if refused := [a for a in constant if a != constant[0] or not np.any(group.values[a])]:
            raise DataError(
                f"{grouping.effects[refused[0]]!r} is the same in every row, so it cannot have a slope by "
                f"{grouping.name!r}."
            )
        for block in dict.fromkeys(blocks[a] for a in effects):
            members = [a for a in effects if blocks[a] == block]
            if (explained := _first_explained([group.values[a] for a in members])) is not None:
                raise DataError(
                    f"{grouping.effects[members[explained]]!r} is a combination of "
                    f"{listing([grouping.effects[a] for a in members[:explained]])}, so it cannot have its own "
                    f"varying effect by {grouping.name!r}. Drop it from the group-level term."
                )


def _is_constant(column: Column) -> bool:
    return not isinstance(column, np.ndarray) or (column[0] == column[-1] and bool((column == column[0]).all()))


def _first_explained(columns: Sequence[Column]) -> int | None:
    """The number of the first column that those before it explain. Beside an intercept, they are centred."""
    varying = [a for a, column in enumerate(columns) if np.ndim(column)]
    if len(varying) < 2:
        return None
    for rows in (slice(_FIRST_ROWS), slice(None)):
        values = np.array([np.asarray(columns[a])[rows] for a in varying], float)
        if len(varying) < len(columns):
            values -= values.mean(axis=1, keepdims=True)
        gram = values @ values.T
        if not (dependent := dependent_columns(gram, _COLLINEAR * gram.diagonal())).any():
            return None
    return varying[int(dependent.argmax())]


def check_factors(problem: Problem, groups: Sequence[GroupColumns]) -> None:
    """Refuse an effect for each row where the family has a spread of its own, and one factor under two names."""
    family, rows = problem.family, problem.data_summary.nobs
    has_own_spread = any(parameter.kind != "coefficient" for parameter in family.auxiliary)
    # The links between a series' levels tell it apart from anything independent.
    named = list(zip(problem.model.groupings, groups, strict=True))
    pairs = [(grouping, group) for grouping, group in named if not isinstance(group.penalty, Markov)]
    for grouping, group in pairs:
        has_slope = len(group.values) > 1 or np.ndim(group.values[0])  # `check_spreads` settles those
        is_by_row = group.against is None and group.levels >= rows and not (_has_scale(family) and has_slope)
        if is_by_row and (has_own_spread or family.has_single_trials):
            raise DataError(
                f"{grouping.name!r} has a level for each of the {rows:,.0f} rows, so in the {family.name} family "
                "its spread cannot be told apart from the residual's. Drop the term, or group more coarsely."
            )
    if rows > (distinct := problem.data_summary.rows) and _has_scale(family) and not family.discrete:
        for grouping, group in named:
            if group.levels >= distinct and len(np.unique(group.codes)) == distinct:
                raise DataError(
                    f"{grouping.name!r} has an effect for each row, and frequencies= repeats each row exactly, so "
                    "nothing is left for the residual. If a row is the mean of several, give their number as weights=."
                )
    for (first, a), (second, b) in combinations(pairs, 2):
        if a.levels == b.levels and set(first.effects) & set(second.effects) and parents_of(a, b) is not None:
            raise DataError(f"{first.name!r} and {second.name!r} group the rows in the same way. Keep one of them.")


def _has_scale(family: Family) -> bool:
    """Whether the rows have a residual variance that is free of their mean."""
    return any(parameter.is_dispersion or parameter.kind == "scale" for parameter in family.auxiliary)


def check_spreads(problem: Problem, marginal: Marginal, fixed: Array, stacks: Sequence[Array] | None = None) -> None:
    """Refuse variances and covariances that the rows confound. `stacks` are a linear normal model's Z'WZ."""
    family = problem.family
    checked = {
        f: group.penalty
        for f, group in enumerate(marginal.groups)
        if isinstance(group.penalty, Unstructured) and group.against is None
    }
    directions = {}  # for each factor, a symmetric matrix for each variance and covariance
    for f, penalty in checked.items():
        halves = penalty.root_slopes(np.zeros(penalty.size))
        halves = halves[[penalty.predictors[a] in family.locations for a in penalty.entries[0]]]
        directions[f] = halves + halves.swapaxes(1, 2)
    if sum(map(len, directions.values())) + _has_scale(family) < 2:
        return
    gram = _inner_products(marginal, stacks or _neutral_stacks(marginal, fixed), directions, problem.data_summary.nobs)
    gram = gram if _has_scale(family) else gram[:-1, :-1]
    sizes = np.sqrt(abs(gram.diagonal()))
    sizes = np.where(sizes > np.sqrt(_DEPENDENT) * sizes.max(), sizes, sizes.max() or 1.0)
    gram = gram / sizes / sizes[:, None]
    if Cholesky.of(gram - _DEPENDENT * np.eye(len(gram))):
        return
    values, vectors = np.linalg.eigh(gram)
    if (flat := abs(values) < _DEPENDENT).any():
        vectors = vectors[:, flat] * (abs(vectors[:, flat]) > _INVOLVED)
        raise _confounded(checked, directions, vectors / sizes[:, None])


def _neutral_stacks(marginal: Marginal, fixed: Array) -> Sequence[Array]:
    """Z'WZ at the start or, if the residual counts, where each outcome is at its mean, so that W is its precision."""
    family, system, data = marginal.likelihood.family, marginal.system, marginal.batch.data
    if not _has_scale(family):
        return system.evaluate(np.zeros(system.design.size), marginal.batch.design.predictors(fixed), data)[2]
    predictors = [float(family.curve.guess(0.5))] + [0.0] * (len(family.parameters) - 1)
    return system.evaluate(np.zeros(system.design.size), predictors, (0.5, *data[1:]))[2]


def _inner_products(marginal: Marginal, stacks: Sequence[Array], directions: dict[int, Array], rows: float) -> Array:
    """tr(WVᵢWVⱼ) for the factors' directions and then the residual, which is scaled to the rows' mean weight."""
    system, starts = marginal.system, np.cumsum([0, *map(len, directions.values())])
    spans = {f: slice(start, start + len(each)) for (f, each), start in zip(directions.items(), starts, strict=False)}
    gram = np.zeros((starts[-1] + 1,) * 2)
    for coupling, stack in zip(system.couplings, stacks, strict=True):
        f, g = coupling.first, coupling.second
        if f in spans and g in spans:
            if f == g:
                stack = stack + stack.swapaxes(0, 1)
                gram[-1, spans[f]] = gram[spans[f], -1] = (directions[f] * stack.sum(axis=2)).sum(axis=(1, 2))
            cells = stack.reshape(-1, stack.shape[2])
            moments = (cells @ cells.T).reshape(stack.shape[:2] * 2).swapaxes(1, 2).reshape(len(stack) ** 2, -1)
            left, right = (directions[h].reshape(len(directions[h]), len(system.places[h]) ** 2) for h in (f, g))
            gram[spans[f], spans[g]] += left @ moments @ right.T
            gram[spans[g], spans[f]] = gram[spans[f], spans[g]].T
    weight = abs(gram[-1]).max() / rows or 1.0
    gram[-1] *= weight
    gram[:, -1] *= weight
    gram[-1, -1] = rows * weight**2
    return gram


def _confounded(penalties: dict[int, Unstructured], directions: dict[int, Array], flat: Array) -> DataError:
    """Name the spreads that move along these flat combinations (columns) of the directions and the residual."""
    names, start = [], 0
    for f, penalty in penalties.items():
        change = penalty.reported(np.eye(len(penalty.blocks)))
        moves = change @ np.tensordot(flat[start : start + len(directions[f])].T, directions[f], 1) @ change.T
        units = np.linalg.norm(change, axis=1)
        sizes = abs(moves).max(axis=0) / units / units[:, None]
        pairs = [(a, a) for a in range(len(sizes))] + penalty.correlated
        moved = [sizes[pair] > _INVOLVED * sizes.max() for pair in pairs]
        names += [parameter.name for parameter, is_moved in zip(penalty.parameters, moved, strict=True) if is_moved]
        start += len(directions[f])
    if flat[start:].any():
        names.append("the residual's spread")
    return DataError(
        f"The data cannot determine {', '.join(names)}: other values fit these rows exactly as well. A slope needs "
        "a column that varies within groups, and more rows in some groups than they have effects. Drop the effects "
        "that the design does not support, or their correlations with (x || group). For a spread that differs "
        "between kinds of group, write (0 + kind || group)."
    )


def check_unabsorbed(problem: Problem, marginal: Marginal, start: Array, coefficients: Array) -> None:
    """Refuse an effect whose every level the coefficients can reproduce, as in `y ~ C(g) + (1 | g)`."""
    system, count = marginal.system, np.count_nonzero(coefficients)
    groups = marginal.groups[: len(problem.model.groupings)]
    for (f, group), flat in product(enumerate(groups), marginal.groups[len(groups) :]):
        constant = [a for a, values in enumerate(group.values) if not np.ndim(values)]
        has_intercepts = any(np.isin(values[:_FIRST_ROWS], (0, 1)).all() for values in map(np.asarray, flat.values))
        if constant and has_intercepts and f not in system.linked and parents_of(flat, group) is not None:
            raise _absorbed(problem.model.groupings[f], problem.model.groupings[f].effects[constant[0]])
    suspects = [f for f, group in enumerate(groups) if group.levels <= count and group.against is None]
    if not suspects or (mode := marginal.mode(*marginal.unpack(start))) is None:
        return
    curvature = marginal.fixed_curvature(mode)
    if (solver := Dense(curvature.conditional).factorize(coefficients)) is None:
        return
    for f in suspects:
        grouping, totals = problem.model.groupings[f], system.level_curvature(mode.stacks, f).sum(axis=2).diagonal()
        for effect, places, total in zip(grouping.effects, system.places[f], totals, strict=True):
            crossed = curvature.crossed[places].T
            if abs(total - np.sum(crossed * solver.solve(crossed))) < _ABSORBED * total:
                raise _absorbed(grouping, effect)


def _absorbed(grouping: Grouping, effect: str) -> DataError:
    return DataError(
        f"The other terms already give each level of {grouping.name!r} its own {effect}, so the data cannot determine "
        "its spread. Drop that group-level effect, or the terms that take its place."
    )
