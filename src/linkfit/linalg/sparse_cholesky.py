"""Cholesky's factorization of a sparse matrix, and the entries of its inverse where the matrix has its own."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from linkfit.linalg.factorizations import Cholesky, Determinant
from linkfit.linalg.stochastic import StochasticFactorization
from linkfit.numerics.types import AnyMatrix, Array

_DENSE_UP_TO = 400  # rows; so small a matrix is factorized whole, which loads no compiler
_FULL_ROW = 10  # times the root of the size: entries in a row that the library's order leaves to the end
_MOST_WORK = 4e9  # multiplications in a factorization
_DENSE_SPEED = 100  # a dense factor's size cubed, over the sparse multiplications that take as long
_SOLVED_NUMBERS = 4_000_000  # in one block of right-hand sides


class SparsePattern:
    """Where a symmetric matrix has entries. Its fill-reducing order is found once, for every set of values.

    The matrix is M + M', where M has `values[i]` at `(rows[i], columns[i])`. A place may be listed many times,
    and each place on the diagonal must be listed.
    """

    def __init__(self, rows: Array, columns: Array, size: int):
        self.rows, self.columns, self.size = rows, columns, size
        self._solver: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SparsePattern, (self.rows, self.columns, self.size)

    @classmethod
    def of(cls, matrix: AnyMatrix) -> tuple["SparsePattern", Array]:
        """A symmetric matrix's pattern, and its values."""
        upper = scipy.sparse.triu(matrix, format="coo")
        return cls(upper.row, upper.col, matrix.shape[0]), np.where(upper.row == upper.col, 0.5, 1.0) * upper.data

    @cached_property
    def _upper(self) -> tuple[Array, Array, Array]:
        """The upper triangle by compressed columns (their rows and starts), and each listed entry's place in it."""
        keys = np.maximum(self.rows, self.columns).astype(np.int64) * self.size + np.minimum(self.rows, self.columns)
        keys, places = np.unique(keys, return_inverse=True)
        return keys % self.size, np.searchsorted(keys, np.arange(self.size + 1) * self.size), places

    def factorize(self, values: Array) -> "Cholesky | SparseCholesky | None":
        """The factorization, or None if the matrix is not positive definite."""
        if self.size <= _DENSE_UP_TO:
            half = np.bincount(self.rows * self.size + self.columns, values, self.size**2).reshape(self.size, -1)
            return Cholesky.of(half + half.T)
        rows, starts, places = self._upper
        entries = np.bincount(places, values, len(rows))
        entries[starts[1:] - 1] *= 2
        if self._solver is None:
            import qdldl

            # The library refuses a zero pivot as it analyses, so it is shown the identity on this pattern.
            identity = np.zeros(len(rows))
            identity[starts[1:] - 1] = 1
            self._solver = qdldl.Solver(scipy.sparse.csc_array((identity, rows, starts)), upper=True)
        self._solver.update(scipy.sparse.csc_array((entries, rows, starts)), upper=True)
        lower, pivots, order = self._solver.factors()
        return SparseCholesky(lower, pivots, order) if (pivots > 0).all() else None


class SparseCholesky:
    """L D L' of a matrix whose rows and columns are taken in `order`. `lower` is L without its diagonal of ones."""

    def __init__(self, lower: AnyMatrix, pivots: Array, order: Array):
        self.lower, self.pivots, self.order = lower, pivots, order
        self.ranks = np.empty(len(order), np.int64)
        self.ranks[order] = np.arange(len(order))
        self._columns = lower.indptr.astype(np.int64), lower.indices.astype(np.uint32), lower.data

    def solve(self, right: Array) -> Array:
        from linkfit.linalg.compiled.triangular import solve_lower, solve_upper

        solution = np.ascontiguousarray(right[self.order], np.float64).reshape(len(right), -1)
        solve_lower(*self._columns, solution)
        solution /= self.pivots[:, None]
        solve_upper(*self._columns, solution)
        return solution[self.ranks].reshape(right.shape)

    def logdet(self) -> float:
        return float(np.log(self.pivots).sum())

    def scatter(self, noise: Array) -> Array:
        from linkfit.linalg.compiled.triangular import solve_upper

        draws = np.ascontiguousarray(noise.reshape(len(noise), -1) / np.sqrt(self.pivots)[:, None])
        solve_upper(*self._columns, draws)
        return draws[self.ranks].reshape(noise.shape)

    @cached_property
    def _selected(self) -> tuple[Array, Array, Array, Array]:
        """The inverse on L's pattern: the columns' starts, rows and values, and the diagonal."""
        from linkfit.linalg.compiled.triangular import select_inverse

        starts, rows, values = self._columns
        below, diagonal = np.zeros(len(values)), 1 / self.pivots
        select_inverse(starts, rows, values, below, diagonal, np.full(len(diagonal), -1, np.int64))
        return starts, rows, below, diagonal

    def entries(self, rows: Array, columns: Array) -> Array:
        """The inverse at these places; NaN where the factor has no entry."""
        from linkfit.linalg.compiled.triangular import look_up

        found = np.empty(len(rows))
        look_up(*self._selected, self.ranks[rows], self.ranks[columns], found)
        return found

    def between(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """Rows whose pairs of entries all lie on the factor's pattern need no solve."""
        from linkfit.linalg.compiled.triangular import selected_products

        left, right = scipy.sparse.csr_array(left), scipy.sparse.csr_array(right)
        sides = [(side.indptr.astype(np.int64), self.ranks[side.indices], 1.0 * side.data) for side in (left, right)]
        products = np.empty(left.shape[0])
        selected_products(*self._selected, sides[0], sides[1], products)
        others, step = np.flatnonzero(np.isnan(products)), max(_SOLVED_NUMBERS // len(self.order), 1)
        for start in range(0, len(others), step):
            run = others[start : start + step]
            products[run] = (left[run] * self.solve(right[run].toarray().T).T).sum(axis=1)
        return products


def inverse_entries(factor: Determinant, rows: Array, columns: Array) -> Array:
    """The inverse at places where the matrix itself has entries."""
    if isinstance(factor, SparseCholesky | StochasticFactorization):
        return factor.entries(rows, columns)
    assert isinstance(factor, Cholesky)
    return factor.inverse[rows, columns]


def is_worth_factorizing(rows: Array, columns: Array, size: int, leading: int, dense: int) -> bool:
    """Whether a sparse factor of a matrix with entries at these places is affordable, and beats a dense one.

    The first `leading` coordinates would be eliminated at no cost, and the dense factor would be of size `dense`.
    """
    return envelope_work(rows, columns, size, leading) < min(_MOST_WORK, dense**3 / _DENSE_SPEED)


def envelope_work(rows: Array, columns: Array, size: int, leading: int) -> float:
    """About the most multiplications that a sparse factor would take.

    The library cannot be asked without doing the work, so the work is bounded by that within the envelope of
    Cuthill and McKee's order, with the few very full rows last.
    """
    degrees = np.bincount(rows, minlength=size) + np.bincount(columns, minlength=size)
    is_full = degrees > _FULL_ROW * np.sqrt(size)
    kept = ~(is_full[rows] | is_full[columns])
    half = scipy.sparse.csr_array((np.ones(np.count_nonzero(kept), bool), (rows[kept], columns[kept])), (size, size))
    graph = half + half.T + scipy.sparse.eye_array(size, dtype=bool, format="csr")
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)
    ranks = np.full(size, size)
    ranks[order[order >= leading]] = np.arange(size - leading)
    firsts = np.minimum.reduceat(ranks[graph.indices], graph.indptr[:-1])
    ranks[:leading] = firsts[:leading]  # an eliminated row joins all its neighbours
    firsts = np.minimum.reduceat(ranks[graph.indices], graph.indptr[:-1])[leading:]
    heights = np.cumsum(np.bincount(firsts, minlength=size - leading) - 1) + np.count_nonzero(is_full)
    return float(np.sum(1.0 * heights * heights) + np.sum(1.0 * degrees[:leading] ** 2))
