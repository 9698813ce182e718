"""The total score of each cluster, summed over rows that may come in many partitions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import scipy

from linkfit.data.labels import Label
from linkfit.design.design import Batch, Design
from linkfit.design.kernel import Outputs
from linkfit.design.matrix import Matrix, Piece
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.model.data_summary import Levels
from linkfit.model.likelihood import Likelihood, Row, kernel
from linkfit.model.problem import Problem
from linkfit.model.rows import Rows
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array

_DENSE_NUMBERS = 8_000_000  # totals up to this many are held dense, however few of them are not 0
_DENSE_COLUMNS = 300


@dataclass(frozen=True)
class ClusterTotals:
    """A row of `scores` for each cluster, which the number in `keys` identifies."""

    keys: Array
    scores: AnyMatrix

    def __add__(self, other: "ClusterTotals") -> "ClusterTotals":
        if np.array_equal(self.keys, other.keys):
            return ClusterTotals(self.keys, self.scores + other.scores)
        keys = np.concatenate([self.keys, other.keys])
        return ClusterTotals(keys, stacked([self.scores, other.scores])).merged(keys)

    def merged(self, keys: Array) -> "ClusterTotals":
        """The totals of larger clusters, given the key of the one that each of these lies in."""
        codes, distinct = pd.factorize(keys)
        return ClusterTotals(distinct, _membership(np.ones(len(codes)), codes, len(distinct)) @ self.scores)

    def scaled(self, factors: Array | float) -> AnyMatrix:
        """The scores whose outer products are these factors times those of the clusters."""
        return scipy.sparse.diags_array(np.sqrt(factors) + np.zeros(len(self.keys))) @ self.scores


def stacked(matrices: Sequence[AnyMatrix]) -> AnyMatrix:
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.concatenate(matrices)
    return scipy.sparse.vstack([scipy.sparse.csr_array(matrix) for matrix in matrices], "csr")


def levels_of(problem: Problem, role: str) -> list[Label]:
    """The levels that the fitted rows have in the column with this role, such as "cluster"."""
    levels = problem.data_summary.identifiers[role]
    assert isinstance(levels, Levels)
    return levels.used


def cluster_totals(solution: SingleLevelSolution, roles: Sequence[str]) -> ClusterTotals:
    """The totals of each combination of levels in the columns with these roles. Its key has their codes as digits."""
    problem = solution.problem
    levels = {role: levels_of(problem, role) for role in roles}
    totals = partial(_totals_of_rows, problem.likelihood, solution.parameters, levels)
    return solution.reduce_with_rows(totals)


def _totals_of_rows(
    likelihood: Likelihood, parameters: Array, levels: Mapping[str, Sequence[Label]], rows: Rows, batch: Batch
) -> ClusterTotals:
    first, *others = (rows.identifiers[role].recoded(used) for role, used in levels.items())
    codes, keys = first.codes, np.arange(len(first.levels))
    for other in others:
        codes, keys = pd.factorize(keys[codes] * len(other.levels) + other.codes)
    entries = rows.count * sum(matrix.panel.size + len(matrix.slots) for matrix in batch.design.matrices)
    total: Callable[..., AnyMatrix] = _sparse_totals
    if batch.design.size <= _DENSE_COLUMNS and len(keys) * batch.design.size <= max(_DENSE_NUMBERS, 2 * entries):
        total = _dense_totals
    return ClusterTotals(keys, total(likelihood, batch.independent(parameters), parameters, codes, len(keys)))


def _membership(values: Array, codes: Array, clusters: int) -> AnyMatrix:
    """The (clusters, rows) matrix that has each row's value in the line of its cluster."""
    starts = np.arange(len(codes) + 1, dtype=np.int32)
    return scipy.sparse.csc_array((values, codes.astype(np.int32, copy=False), starts), shape=(clusters, len(codes)))


def _dense_totals(likelihood: Likelihood, batch: Batch, parameters: Array, codes: Array, clusters: int) -> Array:
    """With the clusters' indicators as one more predictor's columns, the totals are a block of cross-products."""
    design, indicators = batch.design, Piece(1.0, codes.astype(np.int32, copy=False), clusters, factor="clusters")
    wider = Design([*design.matrices, Matrix(design.rows, [indicators])], [*design.offsets, 0.0])
    products = wider.sums(_crossing_kernel(likelihood), np.pad(parameters, (0, clusters)), batch.data).matrix
    return (products @ np.eye(wider.size, design.size))[design.size :]


@kernel(predictors=1)
def _crossing_kernel(likelihood: Likelihood, row: Row) -> Outputs:
    scores = likelihood.slopes(row, likelihood.value(row), likelihood.inferred)
    return Outputs(matrix={(j, len(row.eta)): score for j, score in scores.items()})


def _sparse_totals(likelihood: Likelihood, batch: Batch, parameters: Array, codes: Array, clusters: int) -> AnyMatrix:
    scores = dict(zip(likelihood.inferred, batch.sums(likelihood.scores_by_row(), parameters).rows, strict=True))
    blocks = []
    for j, matrix in enumerate(batch.design.matrices):
        members = _membership(scores.get(j, np.zeros(len(codes))), codes, clusters).tocsr()
        blocks += in_parallel(partial(_piece_totals, members), matrix.pieces)
    return scipy.sparse.hstack(blocks, "csc").tocsr()


def _piece_totals(members: AnyMatrix, piece: Piece) -> AnyMatrix:
    """`members` times a piece's columns. Two counting sorts take half the time of a sparse product."""
    if piece.codes is None:
        return scipy.sparse.csc_array(members @ np.broadcast_to(piece.values, members.shape[1])[:, None])
    values = members.data * (piece.values[members.indices] if isinstance(piece.values, np.ndarray) else piece.values)

    def by_level(codes: Array) -> AnyMatrix:
        shape = (members.shape[0], piece.size)
        totals = scipy.sparse.csr_array((values, codes[members.indices], members.indptr), shape).tocsc()
        totals.sum_duplicates()
        totals.eliminate_zeros()
        return totals

    return by_level(piece.codes) if piece.against is None else by_level(piece.codes) - by_level(piece.against)
