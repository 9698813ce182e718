"""Information matrices that are dense, bordered by one huge factor, or sparse. `crossed` has a fourth form.

Each can be factorized over the coordinates marked free. The solver that results works in all the
coordinates, and gives 0 for those that are held. `factorize` gives None unless the matrix is positive definite
once its diagonal is raised by `ridge` times its size.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Protocol, Self

import numpy as np
import scipy

from linkfit import limits
from linkfit.linalg import blocks
from linkfit.linalg.conjugate_gradients import TIGHT, conjugate_gradients
from linkfit.linalg.factorizations import (
    Cholesky,
    Elimination,
    bilinear_rows,
    dense,
    dependent_columns,
    gram,
    unit_columns,
)
from linkfit.numerics.floats import TINY
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array

_THREADED_ENTRIES = 200_000
_SMALLEST_CURVATURE = 1e-13  # of a reflected matrix, against its largest
DEPENDENT = 1e-10  # the share of a column's sum of squares that is left if the others explain it
_ROUNDING = 1e-8  # an entry of a null vector, against its largest
_COLUMNS = 64  # solved for at a time
_EXACT = 1e-13  # an error in the linear predictors that is not worth mending
_LOOSEST, _TIGHTEST = 3e-3, 1e-5  # relative residuals of an inexact Newton step
_UNRESISTED = 1e-9  # the curvature against a common shift, as a share of the whole diagonal


class Solver(Protocol):
    """The inverse of an information matrix, over its free coordinates."""

    def solve(self, right: Array) -> Array:
        """The columns of a matrix are solved for exactly. A vector is a Newton step, which may be inexact."""


class Information(Protocol):
    """A symmetric matrix in the form that suits its pattern. Two of the same form add."""

    def __matmul__(self, right: Array) -> Array: ...

    def diagonal(self) -> Array: ...

    def factorize(self, free: Array, ridge: float = 0.0) -> Any:
        """A `Solver`, or None."""

    def dependent(self, order: Array, tolerances: Array) -> Array:
        """Those of the columns in `order` that the ones before them explain, but for a relative tolerance."""


def forcing_term(gradient: Array, diagonal: Array) -> float:
    """The relative residual to which a Newton step is solved. The next step mends it, and a long one is rough anyway.

    Both arrays are over the free coordinates alone.
    """
    curvatures = abs(diagonal)  # far from a maximum, some can be negative
    length = np.sqrt(gradient @ (gradient / curvatures) / (curvatures.sum() + TINY))
    return float(np.clip(max(0.02 * length, _EXACT / (length + TINY)), _TIGHTEST, _LOOSEST))


def raised(diagonal: Array, ridge: float) -> Array:
    """What a ridge adds to a diagonal. An entry that has underflowed to 0 still gets something."""
    return ridge * np.where(diagonal == 0, 1.0, np.abs(diagonal))


def pinned(matrix: Array, free: Array, ridge: float = 0.0) -> Array:
    """A copy of a matrix or a stack with a ridge added, in which held rows and columns are those of the identity."""
    result, diagonal = np.where(free[:, None] & free, matrix, 0.0), np.diag_indices(len(matrix))
    result[diagonal] += np.where(free, raised(result[diagonal], ridge), 1.0)
    return result


@dataclass(frozen=True)
class Dense:
    """An information matrix held whole."""

    matrix: Array
    levels: slice | None = None  # a large factor's coordinates, whose diagonal block is cheap to eliminate

    def __add__(self, other: Self) -> Self:
        return replace(self, matrix=self.matrix + other.matrix)

    def __matmul__(self, right: Array) -> Array:
        return self.matrix @ right

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def factorize(self, free: Array, ridge: float = 0.0) -> "DenseSolver | None":
        at = free.nonzero()[0]
        if self.levels is not None and not ridge:
            is_level = (at >= self.levels.start) & (at < self.levels.stop)
            first, second = at[is_level], at[~is_level]
            columns = self.matrix.take(second, 1)
            eliminated = Elimination.of(self.diagonal()[first][None, None], columns[first], columns[second])
            return None if eliminated is None else DenseSolver(eliminated, np.append(first, second), len(free))
        part = self.matrix if len(at) == len(free) else self.matrix.take(at, 0).take(at, 1)
        factor = Cholesky.of(part + np.diag(raised(part.diagonal(), ridge)) if ridge else part)
        return None if factor is None else DenseSolver(factor, at, len(free))

    def reflected(self, free: Array) -> "Dense":
        """The nearest thing to this matrix that is positive definite: negative curvature is turned round."""
        at = np.ix_(free, free)
        scale = np.sqrt(raised(self.diagonal()[free], 1.0))
        values, vectors = np.linalg.eigh(self.matrix[at] / scale / scale[:, None])
        root = (
            scale[:, None]
            * vectors
            * np.sqrt(np.maximum(abs(values), _SMALLEST_CURVATURE * abs(values).max(initial=1.0)))
        )
        matrix = np.zeros_like(self.matrix)
        matrix[at] = root @ root.T
        return Dense(matrix)

    def dependent(self, order: Array, tolerances: Array) -> Array:
        part = self.matrix.take(order, 0).take(order, 1)
        return order[dependent_columns(part, part.diagonal() * tolerances[order])]


@dataclass(frozen=True)
class DenseSolver:
    """A factorization of the rows and columns `at` of a dense matrix of this size."""

    factor: Cholesky | Elimination
    at: Array
    size: int

    def solve(self, right: Array) -> Array:
        solution = np.zeros(right.shape)
        solution[self.at] = self.factor.solve(right[self.at])
        return solution

    def logdet(self) -> float:
        return self.factor.logdet()

    def inverse(self) -> Array:
        whole, factor = np.zeros((self.size, self.size)), self.factor
        if isinstance(factor, Cholesky):
            whole[self.at[:, None], self.at] = factor.inverse
            return whole
        # With F = [-gain; I], the inverse is F S⁻¹ F' plus that of the levels' block.
        first, second = np.split(self.at, [len(factor.gain)])
        through = np.zeros((self.size, len(second)))
        through[first], through[second] = -factor.gain, np.eye(len(second))
        np.matmul(through @ factor.rest.inverse, through.T, out=whole)
        whole[first, first] += factor.block_inverse[0, 0]
        return whole


@dataclass(frozen=True)
class Bordered:
    """An information matrix with one huge factor, whose block is diagonal since its levels never share a row."""

    leading: Array  # a stack: one block for each level
    border: AnyMatrix
    rest: Array
    first: Array  # the coordinates of the leading part, then those of the rest
    second: Array

    def __add__(self, other: Self) -> Self:
        return replace(
            self, leading=self.leading + other.leading, border=self.border + other.border, rest=self.rest + other.rest
        )

    def __matmul__(self, right: Array) -> Array:
        product = np.empty(right.shape)
        product[self.first] = blocks.times_matrix(self.leading, right[self.first]) + self.border @ right[self.second]
        product[self.second] = self.border.T @ right[self.first] + self.rest @ right[self.second]
        return product

    def diagonal(self) -> Array:
        diagonal = np.empty(len(self.first) + len(self.second))
        diagonal[self.first], diagonal[self.second] = self.leading.diagonal().T.ravel(), self.rest.diagonal()
        return diagonal

    def factorize(self, free: Array, ridge: float = 0.0) -> "BorderedSolver | None":
        leading, border, rest = self._pinned(free, ridge)
        factor = Elimination.of(leading, border, rest)
        return None if factor is None else BorderedSolver(factor, self.first, self.second, free)

    def dependent(self, order: Array, tolerances: Array) -> Array:
        """As for the dense form, but the huge factor counts as coming before every other column."""
        free = np.zeros(len(tolerances), bool)
        free[order] = True
        floors = self.diagonal() * tolerances
        levels = self.first.reshape(len(self.leading), -1)
        free[levels] = blocks.independent(self.leading, free[levels], floors[levels])
        leading, border, rest = self._pinned(free, 0.0)
        schur = rest - gram(blocks.times_matrix(blocks.inverse_root(leading), border))  # type: ignore[arg-type]
        later = order[np.isin(order, self.second)]
        at = np.searchsorted(self.second, later)
        free[later[dependent_columns(schur[np.ix_(at, at)], floors[later])]] = False
        return order[~free[order]]

    def _pinned(self, free: Array, ridge: float) -> tuple[Array, AnyMatrix, Array]:
        """The three parts, with the rows and columns of held coordinates made those of the identity."""
        rows, columns = free[self.first], free[self.second]
        leading = pinned(self.leading, rows.reshape(len(self.leading), -1), ridge)
        rest = pinned(self.rest, columns, ridge)
        if isinstance(self.border, np.ndarray):
            return leading, self.border * (rows[:, None] & columns), rest
        starts, indices = self.border.indptr, self.border.indices
        kept = self.border.data * (np.repeat(rows, np.diff(starts)) & columns[indices])
        return leading, scipy.sparse.csr_array((kept, indices, starts), shape=self.border.shape), rest


@dataclass(frozen=True)
class BorderedSolver:
    """A bordered matrix with its leading part eliminated."""

    factor: Elimination
    first: Array
    second: Array
    free: Array

    def solve(self, right: Array) -> Array:
        order = np.concatenate([self.first, self.second])
        solution = np.empty(right.shape)
        solution[order] = self.factor.solve((right.T * self.free).T[order])
        return solution

    def logdet(self) -> float:
        return self.factor.logdet()

    def inverse_diagonal(self) -> Array:
        diagonal = np.empty(len(self.free))
        diagonal[self.first] = self.factor.leading_inverse.diagonal().T.ravel()
        diagonal[self.second] = self.factor.rest.inverse.diagonal()
        return diagonal * self.free

    def bilinear(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """The diagonal of `left @ inverse @ right.T`, for sparse rows."""
        left, right = (scipy.sparse.csr_array(rows * self.free) for rows in (left, right))
        within = (left[:, self.first] @ blocks.as_sparse(self.factor.block_inverse) * right[:, self.first]).sum(axis=1)
        reduced = [rows[:, self.second] - rows[:, self.first] @ self.factor.gain for rows in (left, right)]
        return within + bilinear_rows(reduced[0], self.factor.rest.inverse, reduced[1])


@dataclass(frozen=True)
class Sparse:
    """The matrix `half + half.T`, whose entries lie so much at random that any factorization would fill in."""

    summed: AnyMatrix
    _: KW_ONLY
    by_row: tuple[AnyMatrix, ...] = ()  # the rest of the half, off the diagonal: an entry for each row, unsorted
    shiftable: slice = field(default_factory=lambda: slice(0))  # coordinates whose common shift changes no row
    first: Array | tuple[()] = ()  # coordinates that the caller knows to be independent of one another

    @cached_property
    def half(self) -> AnyMatrix:
        return sum((part.tocsr() for part in self.by_row), self.summed)

    def __add__(self, other: Self) -> Self:
        return replace(self, summed=self.half + other.half, by_row=())

    @cached_property
    def _parts(self) -> list[AnyMatrix]:
        return [each for part in (*self.by_row, self.summed) for each in (part, part.T)]

    def __matmul__(self, right: Array) -> Array:
        if sum(part.nnz for part in self.by_row) < _THREADED_ENTRIES:
            return reduce(np.add, (part @ right for part in self._parts))
        return reduce(np.add, in_parallel(lambda part: part @ right, self._parts))

    def diagonal(self) -> Array:
        return 2 * self.summed.diagonal()

    def factorize(self, free: Array, ridge: float = 0.0) -> "IterativeSolver | None":
        diagonal = self.diagonal()
        extra = raised(diagonal, ridge)
        return IterativeSolver(self, free, extra, diagonal + extra) if ((diagonal + extra)[free] > 0).all() else None

    @property
    def can_be_whole(self) -> bool:
        return self.summed.shape[0] <= limits.DENSE_COEFFICIENTS

    @cached_property
    def whole(self) -> Dense:
        limits.check_dense(self.summed.shape[0])
        half = dense(self.half)
        return Dense(half + half.T)

    def dependent(self, order: Array, tolerances: Array) -> Array:
        if not len(self.first):
            return self.whole.dependent(order, tolerances)
        known = np.isin(order, self.first)
        if known.all():
            return order[:0]
        rest, solver = order[~known], self.factorize(np.isin(np.arange(len(tolerances)), order[known]))
        assert solver is not None
        return rest[dependent_columns(unexplained(self, solver.solve, rest), (self.diagonal() * tolerances)[rest])]


@dataclass(frozen=True)
class IterativeSolver:
    """Conjugate gradients, preconditioned by the diagonal and by the common shift of the shiftable coordinates."""

    information: Sparse
    free: Array
    extra: Array
    diagonal: Array

    def solve(self, right: Array) -> Array:
        free, shift = self.free, self._shift
        tolerance = TIGHT if right.ndim == 2 else forcing_term(right[free], self.diagonal[free])
        reciprocal = free / np.where(free, self.diagonal, 1.0)

        def product(rows: Array) -> Array:
            return free * (np.array([self.information @ row for row in rows]) + self.extra * rows)

        def precondition(rows: Array) -> Array:
            return reciprocal * rows + np.outer(rows @ shift, shift)

        systems = np.where(free, np.atleast_2d(right.T), 0.0)
        return conjugate_gradients(product, precondition, systems, tolerance).T.reshape(right.shape)

    @cached_property
    def _shift(self) -> Array:
        """The free coordinates shift together against only the held ones, which is the slowest direction by far."""
        shift, at = np.zeros(len(self.free)), self.information.shiftable
        free, diagonal = self.free[at], self.diagonal[at]
        if (stiffness := diagonal[~free].sum() + self.extra[at][free].sum()) > _UNRESISTED * diagonal.sum():
            shift[at] = free / np.sqrt(stiffness)
        return shift


def unexplained(gram: Information, solve: Callable[[Array], Array], columns: Array) -> Array:
    """The Gram matrix of these columns' residuals on those that `solve` covers. A solve's error enters it squared."""
    size, parts = len(gram.diagonal()), []
    for start in range(0, len(columns), _COLUMNS):
        units = unit_columns(size, columns[start : start + _COLUMNS])
        residuals = units - solve(gram @ units)
        parts.append((residuals, gram @ residuals))
    return np.block([[left.T @ right for _, right in parts] for left, _ in parts])


def null_space(gram: Information, order: Array, norms: Array) -> tuple[Array, AnyMatrix]:
    """The dependent columns among those in `order`, and for each a sparse null vector that is 1 there.

    `norms` are the columns' natural sizes, by which an entry is told from rounding error.
    """
    size = len(norms)
    empty = order[gram.diagonal()[order] == 0]
    order = order[gram.diagonal()[order] > 0]
    dependent = gram.dependent(order, np.full(size, DEPENDENT))
    identity = scipy.sparse.eye_array(size, format="csc")
    vectors = [identity[:, empty]]
    sound = np.zeros(size, bool)
    sound[order], sound[dependent] = True, False
    solver = gram.factorize(sound) if len(dependent) else None
    for start in range(0, len(dependent), _COLUMNS):
        assert solver is not None
        units = identity[:, dependent[start : start + _COLUMNS]].toarray()
        block = units - solver.solve(gram @ units)
        sizes = abs(block) * norms[:, None]
        vectors.append(scipy.sparse.csc_array(np.where(sizes > _ROUNDING * sizes.max(axis=0), block, 0.0)))
    return np.concatenate([empty, dependent]), scipy.sparse.hstack(vectors, format="csr")


def as_array(information: Information) -> Array:
    """The matrix written out, whatever its form."""
    if isinstance(information, Dense):
        return information.matrix
    if not isinstance(information, Bordered):
        return information @ np.eye(len(information.diagonal()))
    border, places = information.border, np.argsort(np.append(information.first, information.second))
    parts = [[blocks.as_sparse(information.leading), border], [border.T, information.rest]]
    return scipy.sparse.block_array(parts, format="csr")[places][:, places].toarray()
