"""The information of a design with several huge factors, which is kept as its rows' weights and never formed.

With Z the factors' columns and X the few others, the matrix is [[Z'WZ, Z'WX], [X'WZ, X'WX]]. The largest factor's
block is diagonal, and is eliminated. Conjugate gradients solve for the rest, at one sweep of the rows a step.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from linkfit import limits
from linkfit.linalg import blocks
from linkfit.linalg.components import Placement, as_columns, coarse_solver, component_vectors
from linkfit.linalg.conjugate_gradients import TIGHT, Operator, conjugate_gradients
from linkfit.linalg.factorizations import Cholesky, dense, dependent_columns
from linkfit.linalg.incidence import Incidence, pooled
from linkfit.linalg.information import DEPENDENT, Bordered, forcing_term, pinned, raised, unexplained
from linkfit.linalg.probing import hold_null_space
from linkfit.numerics.types import AnyMatrix, Array

_PROBE_RIDGE = 1e-12  # keeps rounding error from making a singular matrix indefinite
_FEW_COLUMNS = 30  # up to which it pays to sweep once for each, and then use the Schur complement written out
_LEAST_REMAINING = 1e-10  # of a level's weight, once the largest factor is eliminated; less is rounding error
_FOR_SQUARES = 1e-7  # a relative residual, where the answer's error is its square


@dataclass(frozen=True)
class Crossed:
    """An information matrix in which two or more factors are too large for a dense block."""

    placement: Placement
    parts: tuple[tuple[Incidence, Array], ...]  # sets of rows, with their weights (rows, predictors, predictors)
    border: AnyMatrix  # Z'WX, with each level's predictors together
    rest: Array  # X'WX

    def __add__(self, other: Self) -> Self:
        parts = self.parts + other.parts
        # Pooling whenever the rows have doubled keeps both time and memory linear.
        if sum(incidence.rows for incidence, _ in parts) > 2 * parts[0][0].rows:
            parts = (pooled(parts),)
        return replace(self, parts=parts, border=self.border + other.border, rest=self.rest + other.rest)

    @cached_property
    def rows(self) -> tuple[Incidence, Array]:
        return self.parts[0] if len(self.parts) == 1 else pooled(self.parts)

    @cached_property
    def level_blocks(self) -> Array:
        """The diagonal blocks of Z'WZ: (levels, predictors, predictors)."""
        return self.rows[0].totals(self.rows[1])

    @cached_property
    def first(self) -> Array:
        """The levels' coordinates, with the larger factors' first."""
        levels = self.placement.levels.ravel()
        return levels[levels < self.placement.size]

    @cached_property
    def _diagonal(self) -> Array:
        return self.placement.scattered(np.append(self.level_blocks.diagonal(0, 1, 2), self.rest.diagonal()))

    def diagonal(self) -> Array:
        return self._diagonal

    def __matmul__(self, right: Array) -> Array:
        (incidence, weights), given = self.rows, self.placement.gathered(right.reshape(len(right), -1))
        flat, rest = np.split(given, [self.border.shape[0]], axis=1)
        leading, others = np.split(flat.reshape(len(flat), -1, weights.shape[1]), incidence.sizes[:1], axis=1)
        leading_blocks = self.level_blocks[: incidence.sizes[0]]
        totals, sums = incidence.eliminated_product(weights, others, np.zeros_like(leading_blocks), -leading)
        levels = np.concatenate([totals + _times_blocks(leading_blocks, leading), sums], axis=1).reshape(flat.shape)
        product = np.hstack([levels + rest @ self.border.T, flat @ self.border + rest @ self.rest])
        return self.placement.scattered(product).reshape(right.shape)

    def factorize(self, free: Array, ridge: float = 0.0) -> "CrossedSolver | None":
        """None if a diagonal block is not positive definite. The whole shows that only when it is solved with."""
        mask, width = self.placement.gathered(free), self.level_blocks.shape[1]
        by_level, by_rest = mask[: self.border.shape[0]].reshape(-1, width), mask[self.border.shape[0] :]
        stack = pinned(self.level_blocks.transpose(1, 2, 0), by_level.T, ridge)
        if (root := blocks.inverse_root(stack)) is None:
            return None
        root *= by_level.T
        inverses = np.ascontiguousarray(blocks.multiply(blocks.transpose(root), root).transpose(2, 0, 1))
        count = self.rows[0].sizes[0]
        leading_border = self.border[: count * width]
        gain = _blocks_times_border(inverses[:count], leading_border)
        corner = self.rest + np.diag(raised(self.rest.diagonal(), ridge)) - dense(leading_border.T @ gain)
        if (factor := Cholesky.of(pinned(corner, by_rest))) is None:
            return None
        return CrossedSolver(self, free, ridge, inverses, gain, corner, factor.inverse * by_rest * by_rest[:, None])

    @property
    def beside_largest(self) -> int:
        """The size of the dense block that `whole` needs."""
        return self.placement.size - len(self._leading)

    @property
    def can_be_whole(self) -> bool:
        return self.beside_largest <= limits.DENSE_COEFFICIENTS

    @property
    def _leading(self) -> Array:
        """The largest factor's coordinates, predictor by predictor."""
        leading = self.placement.levels[: self.rows[0].sizes[0]].T.ravel()
        return leading[leading < self.placement.size]

    @cached_property
    def whole(self) -> Bordered:
        """The same matrix with only the largest factor apart, from which the levels' variances can be had."""
        (incidence, weights), size, first = self.rows, self.placement.size, self._leading
        second = np.delete(np.arange(size), first)
        limits.check_dense(len(second))
        met, count = np.column_stack(incidence.levels).ravel(), len(incidence.sizes)
        ones, starts, shape = np.ones(len(met)), np.arange(0, len(met) + 1, count), (incidence.rows, size + 1)
        columns = [scipy.sparse.csr_array((ones, at[met], starts), shape) for at in self.placement.levels.T]
        matrix = sum(columns[a].T @ (columns[b] * weights[:, a, b, None]) for a, b in np.ndindex(weights.shape[1:]))
        picks = scipy.sparse.eye_array(size + 1, format="csr")
        levels, rest = picks[self.placement.levels.ravel()], picks[self.placement.rest]
        border = levels.T @ scipy.sparse.csr_array(self.border) @ rest
        matrix = scipy.sparse.csr_array(matrix + border + border.T + rest.T @ scipy.sparse.csr_array(self.rest) @ rest)
        by_predictor = first.reshape(-1, incidence.sizes[0])
        stack = np.array([[matrix[a, b] for b in by_predictor] for a in by_predictor])
        return Bordered(stack, matrix[first][:, second], matrix[second][:, second].toarray(), first, second)

    # Aliasing

    def dependent(self, order: Array, tolerances: Array) -> Array:
        """As for the dense form, but constants come first, then the factors from the largest down, then the rest."""
        placement, diagonal = self.placement, self.diagonal()
        free, floors = np.zeros(placement.size, bool), diagonal * tolerances
        free[order] = True
        later = order[np.isin(order, np.setdiff1d(placement.rest, placement.constants))]
        free[later] = False
        at = np.searchsorted(placement.rest, constants := placement.constants[free[placement.constants]])
        free[constants] = ~dependent_columns(self.rest[np.ix_(at, at)], floors[constants])
        free = self._without_null_vectors(self._independent_within_levels(free, floors))
        if len(later):
            solver = self.factorize(free)
            assert solver is not None
            schur = unexplained(self, lambda right: solver.solve(right, _FOR_SQUARES), later)
            free[later] = ~dependent_columns(schur, floors[later])
        return order[~free[order]]

    def _independent_within_levels(self, free: Array, floors: Array) -> Array:
        levels = self.placement.levels.T
        free, floors = np.append(free, False), np.append(floors, 0.0)
        free[levels] = blocks.independent(self.level_blocks.transpose(1, 2, 0), free[levels], floors[levels])
        return free[:-1]

    def _without_null_vectors(self, free: Array) -> Array:
        """Hold one level for each null vector: first those of single components, then their sums, then any other."""
        free, diagonal, pairs = free.copy(), self.diagonal(), component_vectors(self.placement, *self.rows)
        felt = diagonal > 0
        for coordinates, components, count, split in sorted(pairs, key=lambda pair: pair.total):
            is_anchored = np.bincount(components, felt[coordinates] & ~free[coordinates], count) > 0
            found, from_end = np.unique(components[: split - 1 : -1], return_index=True)
            free[coordinates[-1 - from_end[~is_anchored[found]]]] = False
        shifts, coupled = self._common_shifts(free)
        vectors = scipy.sparse.hstack([as_columns(pairs, len(free)), shifts], format="csr")
        rng = np.random.default_rng(0)
        scale = 1 / np.sqrt(np.where(felt, diagonal, 1.0))

        def by_components(free: Array, count: int) -> Array:
            held = vectors[felt & ~free]
            gram, sums = held.T @ held, rng.standard_normal((vectors.shape[1], count))
            solve = coarse_solver(gram, np.maximum(gram.diagonal(), 1.0))
            for _ in range(2):  # the second round removes what the ridge left
                sums -= solve(gram @ sums)
            return (vectors @ sums) * (free * scale[felt].min(initial=1.0))[:, None]

        def by_solving(free: Array, count: int) -> Array:
            solver = self.factorize(free, _PROBE_RIDGE)
            assert solver is not None
            probes = rng.standard_normal((len(free), count)) * (free * scale)[:, None]
            return probes - solver.solve(self @ probes)

        free = hold_null_space(by_components, self.__matmul__, diagonal, self.first, free)
        if len(self.rows[0].sizes) == 2 and self.level_blocks.shape[1] == 1 and coupled <= 1:
            return free  # two factors and an intercept have no other null vectors
        return hold_null_space(by_solving, self.__matmul__, diagonal, self.first, free)

    def _common_shifts(self, free: Array) -> tuple[AnyMatrix, int]:
        """Null vectors that raise all of a factor's levels and lower the constants, and how many constants they use."""
        placement, incidence, found = self.placement, self.rows[0], []
        at = np.searchsorted(placement.rest, constants := placement.constants[free[placement.constants]])
        coupled = np.zeros(len(at), bool)
        for j in range(placement.levels.shape[1]):
            levels = np.arange(incidence.edges[-1])[incidence.span(placement.factors_in(j, incidence)[0])]
            sums = self.border[levels * placement.levels.shape[1] + j][:, at].sum(axis=0)
            vector, square = np.zeros(placement.size), self.level_blocks[levels, j, j].sum()
            vector[placement.levels[levels, j]] = 1
            vector[constants] = -np.linalg.solve(self.rest[np.ix_(at, at)], sums)
            coupled |= sums != 0
            if square + vector[constants] @ sums <= DEPENDENT * square:
                found.append(vector)
        return scipy.sparse.csr_array(np.reshape(found, (-1, placement.size)).T), int(coupled.sum())


@dataclass(frozen=True)
class CrossedSolver:
    """Conjugate gradients on the Schur complement of the largest factor.

    The preconditioner is the sum of the inverses of each level's block, of the rest's, and of the coarse space's.
    """

    information: Crossed
    free: Array
    ridge: float
    inverses: Array  # of every level's block
    gain: AnyMatrix  # the largest factor's inverses times its part of the border
    corner: Array  # X'WX with that factor eliminated
    corner_inverse: Array

    def solve(self, right: Array, tolerance: float | None = None) -> Array:
        information, free = self.information, self.free
        if tolerance is None:
            tolerance = TIGHT if right.ndim == 2 else forcing_term(right[free], information.diagonal()[free])
        given = information.placement.gathered(np.where(free[:, None], right.reshape(len(free), -1), 0.0))
        (incidence, weights), edge = information.rows, self.gain.shape[0]
        leading, others, width = given[:, :edge], given[:, edge:], weights.shape[1]
        inverses, levels = self.inverses[: incidence.sizes[0]], self._border.shape[0]
        alone = _times_blocks(inverses, leading.reshape(len(given), -1, width))
        nothing = np.zeros((len(given), levels // width, width))
        explained = incidence.eliminated_product(weights, nothing, inverses, alone.copy())[1]
        others += np.hstack([explained.reshape(len(given), -1), -(leading @ self.gain)])
        solution = conjugate_gradients(self._product, self._precondition, others * self._mask, tolerance)
        moved = self._sweep(solution)[2]
        whole = np.hstack([(alone - moved).reshape(leading.shape), solution])
        return information.placement.scattered(whole).reshape(right.shape)

    def logdet(self) -> float:
        solver = self.information.whole.factorize(self.free, self.ridge)
        return np.nan if solver is None else solver.logdet()

    def _sweep(self, rows: Array) -> tuple[Array, Array, Array]:
        """The totals and sums of `Incidence.eliminated_product`, and how far these rows move the largest factor."""
        (incidence, weights), levels = self.information.rows, self._border.shape[0]
        shape = (len(rows), -1, weights.shape[1])
        shifts = np.ascontiguousarray(rows[:, levels:] @ self.gain.T).reshape(shape)
        totals, sums = incidence.eliminated_product(weights, rows[:, :levels].reshape(shape), self.inverses, shifts)
        return totals.reshape(len(rows), -1), sums.reshape(len(rows), -1), shifts

    def _product(self, rows: Array) -> Array:
        count = self._border.shape[0]
        levels, rest = rows[:, :count], rows[:, count:]
        if self._written_out is not None:
            complement, border = self._written_out
            sums = np.array([complement @ each for each in levels])
            return np.hstack([sums + rest @ border, levels @ border.T + rest @ self.corner]) * self._mask
        totals, sums, _ = self._sweep(rows)
        sums += rest @ self._border.T
        if self.ridge:
            sums += self._extra * levels
        return np.hstack([sums, levels @ self._border + rest @ self.corner - totals @ self.gain]) * self._mask

    @cached_property
    def _written_out(self) -> tuple[AnyMatrix, Array] | None:
        """The Schur complement's block of the levels and its border, if that block is sparse."""
        (incidence, weights), count = self.information.rows, self._border.shape[0]
        if self.ridge or weights.shape[1] > 1 or len(self.corner) > _FEW_COLUMNS or not incidence.has_sparse_complement:
            return None
        units = np.eye(len(self.corner), count + len(self.corner), count)
        border = self._sweep(units)[1] + dense(self._border).T if len(units) else np.empty((0, count))
        return incidence.complement(weights.ravel(), self.inverses[: incidence.sizes[0]].ravel()), border

    def _precondition(self, rows: Array) -> Array:
        count, width = self._border.shape[0], self.inverses.shape[1]
        levels, (vectors, transposed, solve) = rows[:, :count], self._coarse
        smoothed = _times_blocks(self._smoother, levels.reshape(len(rows), -1, width))
        smoothed = smoothed.reshape(levels.shape) + (vectors @ solve(transposed @ levels.T)).T
        return np.hstack([smoothed, rows[:, count:] @ self.corner_inverse])

    @cached_property
    def _smoother(self) -> Array:
        """The inverses of the other levels' blocks; if it is known, of what the elimination leaves of them."""
        inverses = self.inverses[self.information.rows[0].sizes[0] :]
        if self._written_out is None:
            return inverses
        remaining = self._written_out[0].diagonal()[:, None, None] * inverses
        return inverses / np.maximum(remaining, _LEAST_REMAINING)

    @cached_property
    def _border(self) -> AnyMatrix:
        """Of the factors that are not eliminated."""
        return self.information.border[self.gain.shape[0] :]

    @cached_property
    def _mask(self) -> Array:
        return 1.0 * self.information.placement.gathered(self.free)[self.gain.shape[0] :]

    @cached_property
    def _extra(self) -> Array:
        return raised(self.information.level_blocks.diagonal(0, 1, 2).ravel()[self.gain.shape[0] :], self.ridge)

    @cached_property
    def _coarse(self) -> tuple[AnyMatrix, AnyMatrix, Operator]:
        """The components' vectors V on the free levels, V', and the inverse of about V'HV: only held levels resist."""
        information, free, placement = self.information, self.free, self.information.placement
        if (space := placement.coarse_spaces.get(key := free.tobytes())) is None:
            vectors = as_columns(component_vectors(placement, information.rows[0]), placement.size + 1)
            others = placement.levels.ravel()[self.gain.shape[0] :]
            moved = scipy.sparse.csc_array(vectors[others] * np.append(free, False)[others, None])
            moved.eliminate_zeros()
            used = np.diff(moved.indptr) > 1
            placement.coarse_spaces.clear()
            space = placement.coarse_spaces[key] = moved[:, used], vectors[:-1][~free][:, used]
        (moved, held), diagonal = space, abs(information.diagonal())
        sizes = abs(moved.T) @ abs(information.level_blocks.diagonal(0, 1, 2)).ravel()[self.gain.shape[0] :]
        stiffness = held.T @ (scipy.sparse.diags_array(diagonal[~free]) @ held)
        return moved, moved.T, coarse_solver(stiffness, sizes, self.ridge)


def _times_blocks(matrices: Array, vectors: Array) -> Array:
    """Each level's matrix times its part of each vector (count, levels, predictors)."""
    return vectors * matrices[:, 0] if matrices.shape[1] == 1 else np.einsum("lab,klb->kla", matrices, vectors)


def _blocks_times_border(matrices: Array, border: AnyMatrix) -> AnyMatrix:
    count, width, _ = matrices.shape
    if isinstance(border, np.ndarray):
        return np.einsum("lab,lbj->laj", matrices, border.reshape(count, width, border.shape[1])).reshape(border.shape)
    return scipy.sparse.bsr_array((matrices, np.arange(count), np.arange(count + 1))).tocsr() @ border
