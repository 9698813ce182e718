"""Leverage and Cook's distance in a model with group effects, for each row or for each group of rows.

The spreads are held at their estimates. The coefficients and group effects then solve one weighted least-squares
problem, whose inverse K⁻¹ has C for the coefficients, -RC beside it, and Σ + RCR' for the effects. Here R is minus
the effects' derivative in the coefficients, and Σ their covariance given the coefficients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy

from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Picker
from linkfit.errors import FitError, OptionError, suggestion
from linkfit.inference.checking import diagnostics
from linkfit.inference.estimate import JointEffects
from linkfit.inference.estimators.multilevel import MultilevelSolution
from linkfit.inference.predictions.linear_maps import rows_scaled
from linkfit.linalg.information import Dense
from linkfit.model.likelihood import pairs
from linkfit.numerics.slices import slices
from linkfit.numerics.types import AnyMatrix, Array

_BLOCK_NUMBERS = 2_000_000
_WHOLE_UP_TO = 6_000  # effects, whose covariance is then held whole
_PAIR_COST = 20  # of one entry of that covariance found alone, in entries of the whole
_DENSE_COLUMNS = 200
_MOST_PAIRS = 30_000_000  # of effects that share a group, when it is not
_DETERMINED = 1e-9  # the least share of a direction's information that the other groups must hold


@dataclass(frozen=True)
class JointInverse:
    """K⁻¹, as the fitted rows see it, or some of them."""

    solution: MultilevelSolution
    rows: Array | None = None

    @cached_property
    def batch(self) -> Batch:
        """The rows, with the group effects and any absorbed levels among their offsets."""
        batch = self.solution.marginal.conditional(self.solution.mode)
        return batch if self.rows is None else batch.take(self.rows)

    @property
    def joint(self) -> JointEffects:
        return self.solution.joint

    @cached_property
    def covered(self) -> Array:
        """Marks the parameters that follow a row."""
        design, solution = self.batch.design, self.solution
        predictors = np.repeat(np.arange(len(design.matrices)), np.diff(design.starts))
        return solution.maximum.free[: design.size] & np.isin(predictors, solution.problem.likelihood.inferred)

    @cached_property
    def covariance(self) -> Array:
        """C."""
        if (solver := Dense(self.solution.curvature.information).factorize(self.covered)) is None:
            raise FitError("The information is singular given the spreads, so influence is not defined. Drop a term.")
        return solver.inverse()

    @cached_property
    def loadings(self) -> dict[int, AnyMatrix]:
        """Each predictor's Z."""
        problem, marginal = self.solution.problem, self.solution.marginal
        terms = [*problem.model.grouped(problem.rows.part), *(marginal.groups[f] for f in marginal.system.flat)]
        terms = terms if self.rows is None else [term.take(Picker(self.rows)) for term in terms]
        groups = list(zip(terms, self.joint.groups, strict=True))
        return {
            j: scipy.sparse.hstack([group.sparse(j, found.spreads[None]) for group, found in groups], format="csr")
            for j in problem.likelihood.inferred
        }

    def between(self, design: Design, first: int, second: int) -> Array:
        """The covariance of two predictors in each row, group effects included."""
        products = self.joint.between(self.loadings[first], self.loadings[second])
        sides, step = [(design.sparse(j), self.loadings[j]) for j in (first, second)], _BLOCK_NUMBERS // design.size + 1
        for run in slices(design.rows, step):
            left, right = (x[run].toarray() - z[run] @ self.joint.response for x, z in sides)
            products[run] += np.einsum("ij,ij->i", left @ self.covariance, right)
        return products


def row_influence(solution: MultilevelSolution, rows: Array | None = None) -> Array:
    """Each row's leverage and Cook's distance, as lme4's `hatvalues` and `cooks.distance` define them."""
    inverse = JointInverse(solution, rows)
    parameters = solution.mode.fixed
    count = int(np.count_nonzero(inverse.covered)) + solution.marginal.system.absorbed or 1
    return diagnostics.influences(solution.problem.likelihood, parameters, inverse, count, False, inverse.batch)


def group_influence(solution: MultilevelSolution, name: str) -> pd.DataFrame:
    """For each level of a grouping factor: its rows, their total leverage, and Cook's distance for leaving them out.

    The distance is in the coefficients, but for the levels of any huge factor. It comes from one Newton step, which
    is exact in a Gaussian model.
    """
    problem, inverse = solution.problem, JointInverse(solution)
    groupings = {grouping.name: f for f, grouping in enumerate(problem.model.groupings) if not grouping.players}
    if name not in groupings:
        raise OptionError(f"by={name!r} is no grouping factor of this model. {suggestion(name, list(groupings))}")
    group, batch = solution.marginal.groups[groupings[name]], inverse.batch
    size, (design, weighted, scores, ends) = batch.design.size, _rows_by_group(inverse, group.codes, group.levels)
    runs = [slice(*bounds) for bounds in pairwise([0, *ends.tolist()])]
    touched = [np.unique(design.indices[design.indptr[run.start] : design.indptr[run.stop]]) for run in runs]
    effects_covariance = _effects_covariance(inverse.joint, [each[each >= size] - size for each in touched], name)
    through, found = np.vstack([np.eye(size), -inverse.joint.response]), np.empty((group.levels, 2))
    for level, (run, columns) in enumerate(zip(runs, touched, strict=True)):
        rows = _cut_out(design, run, columns)
        curvature = rows.T @ _cut_out(weighted, run, columns)
        reach, effects = through[columns], slice(np.searchsorted(columns, size), None)
        covariance = reach @ inverse.covariance @ reach.T
        covariance[effects, effects] += effects_covariance(level)
        share = curvature @ covariance
        pull = reach.T @ _step_without(share, scores[run] @ rows)
        found[level] = share.trace(), pull @ inverse.covariance @ pull / max(np.count_nonzero(inverse.covered), 1)
    totals = np.bincount(group.codes, np.broadcast_to(batch.frequencies, len(group.codes)), group.levels).astype(int)
    index = pd.Index(problem.model.groupings[groupings[name]].levels, name=name)
    return pd.DataFrame({"rows": totals, "leverage": found[:, 0], "cooks_distance": found[:, 1]}, index)


def _rows_by_group(inverse: JointInverse, codes: Array, levels: int) -> tuple[AnyMatrix, AnyMatrix, Array, Array]:
    """[X Z], W [X Z] and the scores of every predictor, with their rows sorted by group; and where each group ends."""
    batch, likelihood, parameters = inverse.batch, inverse.solution.problem.likelihood, inverse.solution.mode.fixed
    matrices = [scipy.sparse.hstack([batch.design.sparse(j), z], format="csr") for j, z in inverse.loadings.items()]
    weighted = [scipy.sparse.csr_array(matrices[0].shape) for _ in matrices]
    by_pair = batch.sums(likelihood.weights_by_row(), parameters).rows
    for (j, k), weights in zip(pairs(range(len(matrices))), by_pair, strict=True):
        for a, b in {(j, k), (k, j)}:
            weighted[a] += rows_scaled(matrices[b], weights * batch.frequencies)
    scores, codes = np.ravel(batch.sums(likelihood.scores_by_row(), parameters).rows), np.tile(codes, len(matrices))
    order = np.argsort(codes, kind="stable")
    design, product = (scipy.sparse.vstack(each, format="csr")[order] for each in (matrices, weighted))
    return design, product, scores[order], np.bincount(codes, minlength=levels).cumsum()


def _cut_out(matrix: AnyMatrix, run: slice, columns: Array) -> AnyMatrix:
    """Some consecutive rows, in these columns, which hold all their entries. A small part is made dense."""
    starts = matrix.indptr[run.start : run.stop + 1]
    shape, entries = (len(starts) - 1, len(columns)), slice(starts[0], starts[-1])
    values, places = matrix.data[entries], np.searchsorted(columns, matrix.indices[entries])
    if len(columns) > _DENSE_COLUMNS:
        return scipy.sparse.csr_array((values, places, starts - starts[0]), shape)
    rows = np.zeros(shape)
    np.add.at(rows, (np.repeat(np.arange(len(rows)), np.diff(starts)), places), values)
    return rows


def _step_without(share: Array, scores: Array) -> Array:
    """Solve (I - share) x = scores; NaN if the group alone determines some coefficient."""
    factors, pivots, _ = scipy.linalg.lapack.dgetrf(np.eye(len(share)) - share)
    if not abs(factors.diagonal()).min() > _DETERMINED:
        return np.full(len(scores), np.nan)
    return scipy.linalg.lapack.dgetrs(factors, pivots, scores)[0]


def _effects_covariance(joint: JointEffects, touched: Sequence[Array], name: str) -> Callable[[int], Array]:
    """A function from a group's number to Σ among the effects that its rows touch."""
    size, counts = len(joint.places), np.array([len(each) ** 2 for each in touched])
    if size <= _WHOLE_UP_TO and counts.sum() > size * max(10, size // _PAIR_COST):
        whole = joint.loadings @ joint.curvature.solve(joint.loadings.T.toarray())
        return lambda level: whole[np.ix_(touched[level], touched[level])]
    if counts.sum() > _MOST_PAIRS:
        raise FitError(
            f"The groups of {name!r} share their rows with {counts.sum():,} pairs of effects, and the limit for "
            f"influence(by=) is {_MOST_PAIRS:,}. Use influence() for the rows, or refit without the groups in doubt."
        )
    identity = scipy.sparse.eye_array(size, format="csr")
    left, right = (np.concatenate([spread(each, len(each)) for each in touched]) for spread in (np.repeat, np.tile))
    entries = np.split(joint.between(identity[left], identity[right]), np.cumsum(counts))
    return lambda level: entries[level].reshape(len(touched[level]), len(touched[level]))
