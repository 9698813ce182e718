"""Whether one model is a special case of another, and which restrictions on the coefficients make it so.

Names cannot tell: `poly(x, 2)` contains `x`, and `(0 + task | person)` contains `(1 | person)`. So the columns of the
smaller model are regressed on those of the larger.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import scipy

from linkfit import limits
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel, Outputs, Sums
from linkfit.families.base import Family
from linkfit.inference.testing.hypotheses import selecting
from linkfit.model.likelihood import pairs
from linkfit.model.problem import Problem
from linkfit.model.two_models import sum_over_pairs
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns
from linkfit.terms.markov import Markov
from linkfit.terms.structured import StructuredPenalty

_EXACT = 1e-12  # a mean squared misfit below which one design reproduces another's predictors, which are about 1
_MATCHED = 1e-10  # half the squared relative gap below which two covariances are the same
_UNUSED = 1e-7  # a coefficient that moves its predictor by less than this plays no part


def is_nested(small: Problem, large: Problem) -> bool:
    return large.family.contains(small.family) and _has_groups_of(large, small) and Projection(large, small).is_exact()


class Projection:
    """Least squares from the smaller model's predictors, offsets included, to the larger model's parameters."""

    def __init__(self, large: Problem, small: Problem):
        self.large, self.small = large, small
        equations = [equation for equation in small.family.equations if min(equation) < len(small.family.modelled)]
        counterparts = _counterparts(equations, small.family, large.family)
        self._misfit = partial(_misfit, _least_squares(large.family, counterparts), equations)

    def _sums(self, coefficients: Array, parameters: Array) -> Sums:
        return sum_over_pairs(partial(self._misfit, coefficients, parameters), self.large, self.small)

    def closest(self, coefficients: Array) -> Array:
        """The larger model's parameters that come nearest to the smaller one at these."""
        normal = self._sums(coefficients, np.zeros(self.large.parameter_table.size))
        return normal.matrix.factorize(self.large.identified.free).solve(normal.vector[:, None])[:, 0]

    def is_exact(self) -> bool:
        """Whether nothing is lost at random coefficients, and so at any."""
        coefficients = _random_coefficients(self.small)
        misfit = self._sums(coefficients, self.closest(coefficients)).totals[0]
        return bool(misfit < _EXACT * self.small.data_summary.rows)


def restrictions(small: Problem, large: Problem) -> tuple[Array, Array]:
    """Weights on the larger model's coefficients (columns) and constants whose sums are 0 just in the smaller model."""
    positions, identified, projection = large.parameter_table.positions, large.identified, Projection(large, small)
    free = np.flatnonzero(identified.free[positions])
    kept = small.parameter_table.positions[small.identified.free[small.parameter_table.positions]]
    sizes = identified.norms[positions[free]] / math.sqrt(large.data_summary.rows)

    def image(coefficients: Array) -> Array:
        """In units in which 1 moves a predictor by about 1."""
        return identified.basis.reported(projection.closest(coefficients))[positions[free]] * sizes

    random = _random_coefficients(small)
    if len(unused := free[abs(image(random)) < _UNUSED]) == len(free) - len(kept):  # it only lacks some columns
        return selecting(unused, len(positions)), np.zeros(len(unused))
    limits.check_dense(len(free))
    origin = image(0 * random)
    span = [image(random * (np.arange(len(random)) == position)) - origin for position in kept]
    normals = scipy.linalg.qr(np.reshape(span, (len(kept), len(free))).T)[0][:, len(kept) :]
    weights = np.zeros((len(positions), normals.shape[1]))
    weights[free] = normals * sizes[:, None]
    return weights, -origin @ normals


def _has_groups_of(large: Problem, small: Problem) -> bool:
    """Whether the larger model's group effects can have any covariance that the smaller one's can."""
    if not small.model.groupings:
        return True
    if not large.model.groupings:
        return False
    wider, narrower = (problem.model.grouped(problem.rows.part) for problem in (large, small))
    rows = small.data_summary.rows
    return all(any(_contains(other, group, rows) for other in wider) for group in narrower)


def _contains(large: GroupColumns, small: GroupColumns, rows: int) -> bool:
    """Whether both divide the rows alike, and the larger's effects can have the covariance of the smaller's."""
    if not small.levels == large.levels == len(pd.unique(small.codes.astype(np.int64) * large.levels + large.codes)):
        return False
    penalties = large.penalty, small.penalty
    if any(isinstance(each, StructuredPenalty) for each in penalties):
        return not any(isinstance(each, Markov) for each in penalties) and _has_covariances_of(large, small, rows)
    return large.penalty.contains(small.penalty) and all(
        any(_recoding(large, theirs, small, effects, rows) is not None for theirs in large.penalty.correlated_sets())
        for effects in small.penalty.correlated_sets()
    )


def _recoding(large: GroupColumns, theirs: Array, small: GroupColumns, effects: Array, rows: int) -> Array | None:
    """The matrix that turns these effects of the smaller term into those of the larger, if there is one."""
    recoding = np.zeros((len(large.values), len(effects)))
    for at, effect in enumerate(effects):
        target = np.broadcast_to(small.values[effect], rows)
        alike = [a for a in theirs if large.predictors[a] == small.predictors[effect]]
        columns = np.reshape([np.broadcast_to(large.values[a], rows) for a in alike], (len(alike), rows)).T
        recoding[alike, at] = np.linalg.lstsq(columns, target)[0]
        left = target - columns @ recoding[alike, at]
        if left @ left > _EXACT * (target @ target):
            return None
    return recoding


def _has_covariances_of(large: GroupColumns, small: GroupColumns, rows: int) -> bool:
    """Whether the larger term can match the covariances that the smaller has at a few values of its θ."""
    recoding = _recoding(large, np.arange(len(large.values)), small, np.arange(len(small.values)), rows)
    if recoding is None:
        return False
    theirs, ours = (np.sqrt([np.mean(np.square(column)) for column in group.values]) for group in (large, small))

    def covariance(root: Array) -> Array:
        scaled = theirs[:, None] * root  # so that every effect counts alike, whatever its column's units
        return (scaled @ scaled.T).ravel()

    def is_matched(theta: Array) -> bool:
        target = covariance(recoding @ small.penalty.root(theta))

        def gaps(trial: Array) -> Array:
            return (covariance(large.penalty.root(trial)) - target) / target.max()

        searches = (scipy.optimize.least_squares(gaps, start, x_scale="jac") for start in starts(large, theirs))
        return any(search.cost < _MATCHED for search in searches)

    def starts(group: GroupColumns, sizes: Array) -> list[Array]:
        """The penalty's own starts, moved off any special case such as no correlation."""
        usual, nudge = group.penalty.starts(1 / sizes), 0.1 / sizes.max()
        return [each * rng.uniform(0.7, 1, len(each)) + (each == 0) * by for each in usual for by in (-nudge, nudge)]

    rng = np.random.default_rng(0)
    return all(map(is_matched, starts(small, ours)))


def _random_coefficients(problem: Problem) -> Array:
    """Random coefficients, each of which moves its predictor by about 1 in a typical row."""
    free, norms = problem.identified.free, problem.identified.norms
    sizes = np.random.default_rng(0).uniform(1, 2, len(free)) * math.sqrt(problem.data_summary.rows)
    return np.divide(sizes, norms, out=np.zeros(len(free)), where=free)


def _misfit(
    kernel: Kernel,
    equations: Sequence[tuple[int, ...]],
    coefficients: Array,
    parameters: Array,
    large: Batch,
    small: Batch,
) -> Sums:
    """The least-squares sums of the larger design at `parameters`, against the smaller's at `coefficients`."""
    eta = small.design.predictors(coefficients)
    return large.design.sums(kernel, parameters, [sum(eta[j] for j in equation) for equation in equations])


def _counterparts(equations: Sequence[tuple[int, ...]], small: Family, large: Family) -> list[tuple[int, ...]]:
    """The same equations in the larger family, which may have a zero part before its spread."""
    first, more = len(small.main_parameters), len(large.main_parameters) - len(small.main_parameters)
    return [tuple(j + more * (j >= first) for j in equation) for equation in equations]


def _least_squares(family: Family, equations: Sequence[tuple[int, ...]]) -> Kernel:
    """The sum of squares and normal equations that fit these equations of the family to a column each."""
    predictors = range(len(family.parameters))
    gram = {(j, k): float(sum(j in each and k in each for each in family.equations)) for j, k in pairs(predictors)}

    def outputs(eta: Sequence[Value], targets: Sequence[Value]) -> Outputs:
        gaps = {each: target - sum(eta[j] for j in each) for each, target in zip(equations, targets, strict=True)}
        slopes = {j: sum(gap for each, gap in gaps.items() if j in each) for j in predictors}
        return Outputs([sum(gap * gap for gap in gaps.values())], slopes, gram)

    return Kernel(outputs, len(predictors), len(equations))
