"""The curvature of the group effects, H = Q + Λ'Z'WZΛ, kept as blocks.

Each factor's effects are b = Λu, where u has the precision Q: the identity, unless its penalty links the levels.
With independent levels, the factor with most is eliminated first, then each that it is nested in, and the rest
is dense. With links, H is factorized as one sparse matrix.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import scipy

from linkfit import limits
from linkfit.design.assembly import Block, border_from, dense_from, grid, sparse_from
from linkfit.design.design import Design
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column, Matrix, Piece, Slot
from linkfit.design.products import Cells
from linkfit.errors import FitError
from linkfit.linalg import blocks
from linkfit.linalg.factorizations import Elimination, Factorization
from linkfit.linalg.information import raised
from linkfit.linalg.sparse_cholesky import SparsePattern, inverse_entries
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.grouping import Grouped, group_matrices
from linkfit.terms.markov import Markov, Precision

_SPARSE_FROM = 200  # effects beyond the first factor's

Precisions = Mapping[int, Precision]  # by the number of each factor whose levels are linked
_NO_LINKS: Precisions = {}


class Entry(NamedTuple):
    """One product of a pass: the curvature between an effect of one factor and an effect of another."""

    product: int
    effects: tuple[int, int]
    predictors: tuple[int, int]
    slots: tuple[Slot, Slot]
    share: float  # a half for an effect with itself, since a matrix is its couplings plus their transposes


@dataclass
class Coupling:
    """Two factors (or one, twice) and the cells in which their levels meet."""

    first: int
    second: int
    cells: Cells
    entries: list[Entry] = field(default_factory=list)


class GroupSystem:
    """The group effects of some rows: their order in H, the passes that give it, and its factorization."""

    def __init__(self, groups: Sequence[Grouped], rows: int, predictors: int, kernel: Kernel):
        """`kernel` gives the log-likelihood with its gradient and curvature in the predictors that have groups."""
        self.groups, self.kernel = groups, kernel
        matrices, self.places = group_matrices(groups, rows, range(predictors))
        self.design = Design(matrices, expand=False)
        self.shapes = [place.shape for place in self.places]
        self.linked = {f: group.penalty for f, group in enumerate(groups) if isinstance(group.penalty, Markov)}
        self.is_sparse = bool(self.linked)
        self.noise = 0.0  # the decrement below which a stochastic log determinant cannot steer
        self._order_factors()
        self._list_couplings()

    def _order_factors(self) -> None:
        groups = self.groups
        remaining = sorted(range(len(groups)), key=lambda f: -groups[f].levels)
        chain = [f for f in remaining if groups[f].against is None and not self.is_sparse][:1]
        self.is_nested = False

        def rest() -> list[int]:
            return [f for f in remaining if f not in chain]

        if chain and sum(self.places[f].size for f in rest()) > _SPARSE_FROM:
            while outer := [f for f in rest() if is_nested(groups[chain[-1]], groups[f])]:
                chain.append(outer[0])
                self.is_nested = True
        if (size := sum(self.places[f].size for f in rest())) > limits.DENSE_COEFFICIENTS and not self.is_sparse:
            raise FitError(
                f"The crossed factors beside the largest have {size:,} effects, and the limit is "
                f"{limits.DENSE_COEFFICIENTS:,}. Merge levels, drop a factor, or use lf.sample on part of the data."
            )
        self.leader = chain[0] if chain else None
        self._later = [self.shapes[f] for f in chain[1:]]
        order = chain + rest()
        starts = [0, *accumulate(self.places[f].size for f in order)]
        self.spans = [slice(starts[order.index(f)], starts[order.index(f) + 1]) for f in range(len(groups))]
        self.size, self._edge = starts[-1], 0 if self.leader is None else starts[1]
        self._order = order

    def _list_couplings(self) -> None:
        products, _, gradient = self.design.prepared(self.kernel)
        owner = {int(row[0]): (f, a) for f, place in enumerate(self.places) for a, row in enumerate(place)}
        self._gradient_places = gradient
        couplings: dict[int, Coupling] = {}
        for p, (_, left, right, cells) in enumerate(products):
            if cells is not None and isinstance(left.part, Slot) and isinstance(right.part, Slot):
                f, a = owner[self.design.starts[left.predictor] + left.part.start]
                g, b = owner[self.design.starts[right.predictor] + right.part.start]
                entry = Entry(
                    p, (a, b), (left.predictor, right.predictor), (left.part, right.part), 1 - (left is right) / 2
                )
                couplings.setdefault(id(cells), Coupling(f, g, cells)).entries.append(entry)
        self.couplings = list(couplings.values())

    @property
    def cost(self) -> float:
        """A rough figure for a factorization and its inverse, in microseconds."""
        entries = sum(c.cells.count * self.shapes[c.first][0] * self.shapes[c.second][0] for c in self.couplings)
        if self.is_sparse:
            return entries * (1.0 if not self.noise else 10.0)
        dense = self.size - self._edge - sum(size * count for size, count in self._later)
        return 0.1 * entries + dense**3 / 30_000 + 2_000 * self.is_nested

    # Vectors of effects

    def split(self, vector: Array) -> list[Array]:
        """A vector (or matrix) in H's order, as (effects, levels, ...) for each factor."""
        return [
            vector[span].reshape(*shape, *vector.shape[1:]) for span, shape in zip(self.spans, self.shapes, strict=True)
        ]

    def join(self, parts: Sequence[Array]) -> Array:
        return np.concatenate([parts[f].reshape(self.places[f].size, *parts[f].shape[2:]) for f in self._order])

    def scaled(self, roots: Sequence[Array], vector: Array) -> Array:
        """Λu, in the order of the design's parameters."""
        effects = np.empty((self.design.size, *vector.shape[1:]))
        for root, part, place in zip(roots, self.split(vector), self.places, strict=True):
            effects[place] = (root @ part.reshape(len(root), -1)).reshape(part.shape)
        return effects

    def pulled(self, roots: Sequence[Array], gradient: Array) -> Array:
        """Λ'g, in H's order, for g in the order of the design's parameters."""
        parts = [gradient[place] for place in self.places]
        return self.join(
            [(root.T @ g.reshape(len(root), -1)).reshape(g.shape) for root, g in zip(roots, parts, strict=True)]
        )

    def precisions(self, thetas: Sequence[Array]) -> Precisions:
        return {f: penalty.precision(thetas[f]) for f, penalty in self.linked.items()}

    def penalized(self, precisions: Precisions, u: Array) -> Array:
        """Qu."""
        product = u.copy() if precisions else u
        for f, precision in precisions.items():
            product[self.spans[f]] = precision.times(u[self.spans[f]])
        return product

    def root_slopes(self, left: Array, right: Array) -> list[Array]:
        """The gradient in each Λ of tr(left' Λ right), for `left` in the design's order and `right` in H's."""
        parts = zip(self.places, self.split(right), strict=True)
        return [left[place].reshape(len(place), -1) @ part.reshape(len(place), -1).T for place, part in parts]

    # The curvature

    def evaluate(
        self, effects: Array, offsets: Sequence[Column], data: Sequence[Column]
    ) -> tuple[float, Array, list[Array]]:
        """The log-likelihood, Z'g, and Z'WZ as a stack for each coupling."""
        values, _ = self.design.prepared(self.kernel).run(effects, offsets, data)
        gradient = np.zeros(self.design.size)
        for at, value in zip(self._gradient_places, values[1:], strict=False):
            gradient[at] += value
        stacks = []
        for coupling in self.couplings:
            stack = np.zeros((self.shapes[coupling.first][0], self.shapes[coupling.second][0], coupling.cells.count))
            for entry in coupling.entries:
                stack[entry.effects] += values[entry.product] if entry.share == 1 else 0.5 * values[entry.product]
            stacks.append(stack)
        return float(values[0]), gradient, stacks

    def own_curvature(self, stacks: Sequence[Array], factor: int) -> Array:
        """Each level's own block of Z'WZ."""
        pairs = zip(self.couplings, stacks, strict=True)
        half = np.sum([stack for c, stack in pairs if c.first == c.second == factor and c.cells.is_diagonal], axis=0)
        return half + blocks.transpose(half)

    def curvature_times(self, stacks: Sequence[Array], effects: Array) -> Array:
        """Z'WZ times a vector or matrix in the design's order."""
        half = self._half(stacks, [place[:, 0] for place in self.places])
        return half @ effects + half.T @ effects

    def curvature_matrix(self, stacks: Sequence[Array]) -> AnyMatrix:
        """Z'WZ in the design's order, for when it is multiplied by many times."""
        starts = [place[:, 0] for place in self.places]
        if self.size > _SPARSE_FROM:
            half = self._half(stacks, starts).tocsr()
        else:
            (rows, columns), values = self._coordinates(starts), np.concatenate([stack.ravel() for stack in stacks])
            half = np.bincount(rows * self.size + columns, values, self.size**2).reshape(self.size, self.size)
        return half + half.T

    def _half(self, stacks: Sequence[Array], starts: Sequence[Array]) -> AnyMatrix:
        """The couplings as a sparse matrix, in which each factor's effects begin at these starts."""
        entries = np.concatenate([stack.ravel() for stack in stacks]), self._coordinates(starts)
        return scipy.sparse.coo_array(entries, shape=(self.size, self.size))

    def _coordinates(self, starts: Sequence[Array]) -> tuple[Array, Array]:
        """The row and column of each entry of the stacks."""
        grids = []
        for c in self.couplings:
            first, second = c.cells.levels
            grids.append(
                np.broadcast_arrays(starts[c.first][:, None, None] + first, starts[c.second][:, None] + second)
            )
        rows, columns = (np.concatenate([each[side].ravel() for each in grids]) for side in (0, 1))
        return rows, columns

    def as_blocks(self, coupling: Coupling, stack: Array, starts: tuple[int, int]) -> list[Block]:
        """A coupling's entries, with its two factors' coordinates counted from these starts."""
        cells, (height, width) = coupling.cells, coupling.cells.shape
        rows, columns = (np.arange(height), np.arange(width)) if cells.is_grid else cells.levels
        shape = cells.shape if cells.is_grid else (-1,)
        return [
            Block(starts[0] + a * height + rows, starts[1] + b * width + columns, stack[a, b].reshape(shape))
            for a, b in np.ndindex(stack.shape[:2])
        ]

    def _starts(self, coupling: Coupling) -> tuple[int, int]:
        """Within the leading part for its factor, and otherwise within the rest."""
        first, second = (
            0 if f == self.leader else self.spans[f].start - self._edge for f in (coupling.first, coupling.second)
        )
        return first, second

    def factorize(
        self, roots: Sequence[Array], stacks: Sequence[Array], ridge: float = 0.0, precisions: Precisions = _NO_LINKS
    ) -> Factorization | None:
        """Of H, or None if it is not positive definite once its diagonal is raised by `ridge` times its size."""
        if not self.is_sparse:
            return self._eliminate(roots, stacks, ridge)
        values = self._sparse_values(roots, stacks, precisions)
        if ridge:
            values[-self.size :] += 0.5 * raised(Curvature(self, roots, stacks, precisions).diagonal(), ridge)
        return self._pattern.factorize(values)

    @cached_property
    def _pattern(self) -> SparsePattern:
        """The entries of the couplings, then those of the links, then the diagonal."""
        positions = self.split(np.arange(self.size))
        parts = [self._coordinates([each[:, 0] for each in positions])]
        parts += [(positions[f][0], positions[f][0][penalty.links.parents]) for f, penalty in self.linked.items()]
        rows, columns = np.hstack([*parts, [np.arange(self.size)] * 2])
        return SparsePattern(rows, columns, self.size)

    def _sparse_values(self, roots: Sequence[Array], stacks: Sequence[Array], precisions: Precisions) -> Array:
        pairs = zip(self.couplings, stacks, strict=True)
        values = [sandwiched(roots[c.first].T, stack, roots[c.second].T).ravel() for c, stack in pairs]
        diagonal = np.ones(self.size)
        for f, precision in precisions.items():
            diagonal[self.spans[f]], links = precision.entries()
            values.append(links)
        return np.concatenate([*values, 0.5 * diagonal])

    def matrix(self, roots: Sequence[Array], stacks: Sequence[Array], precisions: Precisions = _NO_LINKS) -> AnyMatrix:
        """H itself, as a sparse matrix."""
        entries = self._sparse_values(roots, stacks, precisions), (self._pattern.rows, self._pattern.columns)
        half = scipy.sparse.csr_array(entries, shape=(self.size, self.size))
        return half + half.T

    def _eliminate(self, roots: Sequence[Array], stacks: Sequence[Array], ridge: float) -> Elimination | None:
        size = self.size - self._edge
        leading = np.zeros((1, 1, 0))
        border: list[Block] = []
        rest: list[Block] = []
        for coupling, stack in zip(self.couplings, stacks, strict=True):
            stack = sandwiched(roots[coupling.first].T, stack, roots[coupling.second].T)
            if coupling.first == coupling.second == self.leader:
                leading = stack + blocks.transpose(stack) + np.eye(len(stack))[:, :, None]
            elif coupling.second == self.leader:
                border += [block.transposed() for block in self.as_blocks(coupling, stack, self._starts(coupling))]
            else:
                (border if coupling.first == self.leader else rest).extend(
                    self.as_blocks(coupling, stack, self._starts(coupling))
                )
        half = (sparse_from if self.is_nested else dense_from)(rest, (size, size))
        diagonal = np.ones(size)
        if ridge:
            leading[np.diag_indices(len(leading))] += raised(leading.diagonal().T, ridge)
            diagonal += raised(2 * half.diagonal() + 1, ridge)
        whole = half + half.T + (scipy.sparse.diags_array(diagonal) if self.is_nested else np.diag(diagonal))
        fill = sparse_from if self.is_nested else border_from
        return Elimination.of(leading, fill(border, (self._edge, size)), whole, self._later)

    def inverse(self, factor: Factorization) -> list[Array]:
        """The entries of H⁻¹ on each coupling's cells."""
        if not isinstance(factor, Elimination):
            shapes = [(self.shapes[c.first][0], self.shapes[c.second][0], c.cells.count) for c in self.couplings]
            entries = inverse_entries(factor, self._pattern.rows, self._pattern.columns)
            parts = np.split(entries, np.cumsum(np.prod(shapes, axis=1)))
            return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
        stacks = []
        for coupling in self.couplings:
            if coupling.first == coupling.second == self.leader:
                stacks.append(factor.leading_inverse)
                continue
            stack = np.empty((self.shapes[coupling.first][0], self.shapes[coupling.second][0], coupling.cells.count))
            for rows, columns, values in self.as_blocks(coupling, stack, self._starts(coupling)):
                if coupling.second == self.leader:
                    rows, columns, values = columns, rows, values.T
                if self.leader in (coupling.first, coupling.second):
                    values[...] = _entries(factor.border_inverse, rows, columns, values.ndim)
                else:
                    values[...] = _entries(factor.rest.inverse, rows, columns, values.ndim)
            stacks.append(stack)
        return stacks

    def own_inverse(self, inverse: Sequence[Array], factor: int) -> Array:
        pairs = zip(self.couplings, inverse, strict=True)
        return next(stack for c, stack in pairs if c.first == c.second == factor and c.cells.is_diagonal)

    def logdet_root_slopes(
        self, roots: Sequence[Array], stacks: Sequence[Array], inverse: Sequence[Array]
    ) -> list[Array]:
        """The gradient in each Λ of ½ log det H, with W held still."""
        slopes = [np.zeros_like(root) for root in roots]
        for coupling, curvature, stack in zip(self.couplings, stacks, inverse, strict=True):
            f, g = coupling.first, coupling.second
            products = np.einsum("abl,cdl->abcd", curvature, stack)
            slopes[f] += np.einsum("abcd,bd->ac", products, roots[g])
            slopes[g] += np.einsum("abcd,ac->bd", products, roots[f])
        return slopes

    def logdet_link_slopes(self, factor: Factorization, f: int, precision: Precision) -> Array:
        """The gradient of ½ (log det H - log det Q) in one linked factor's θ, through Q."""
        levels = np.arange(self.spans[f].start, self.spans[f].stop)
        entries = (inverse_entries(factor, levels, others) for others in (levels, levels[precision.parents]))
        return 0.5 * (precision.trace_slopes(*entries) - precision.logdet_slopes())

    def spread_matrices(self, pairs: Sequence[tuple[int, int]]) -> list[Matrix]:
        """For each pair of predictors, the matrix that turns `spread_parameters` into each row's z'Σz.

        A pair of different predictors gets twice its covariance.
        """
        return [
            Matrix(self.design.rows, [_pair_piece(coupling, entry) for coupling, entry, _ in self._by_pair(pair)])
            for pair in pairs
        ]

    def spread_parameters(self, pairs: Sequence[tuple[int, int]], covariance: Sequence[Array]) -> list[Array]:
        return [2 * entry.share * covariance[c][entry.effects] for pair in pairs for _, entry, c in self._by_pair(pair)]

    def _by_pair(self, pair: tuple[int, int]) -> list[tuple[Coupling, Entry, int]]:
        listed = enumerate(self.couplings)
        return [
            (each, entry, c) for c, each in listed for entry in each.entries if tuple(sorted(entry.predictors)) == pair
        ]


class Curvature(NamedTuple):
    """H, in the form that Newton's method takes."""

    system: GroupSystem
    roots: Sequence[Array]
    stacks: Sequence[Array]
    precisions: Precisions

    def factorize(self, free: Array, ridge: float = 0.0) -> Factorization | None:
        return self.system.factorize(self.roots, self.stacks, ridge, self.precisions)

    def diagonal(self) -> Array:
        parts = []
        for f, root in enumerate(self.roots):
            from_rows = sandwiched(root.T, self.system.own_curvature(self.stacks, f), root.T).diagonal().T
            parts.append(from_rows + (self.precisions[f].entries()[0] if f in self.precisions else 1))
        return self.system.join(parts)


def sandwiched(left: Array, stack: Array, right: Array) -> Array:
    """left @ M @ right.T for each matrix M of a stack."""
    if left.size == right.size == 1:
        return stack * (left[0, 0] * right[0, 0])
    return right @ (left @ stack.reshape(len(stack), -1)).reshape(len(left), *stack.shape[1:])


def is_nested(inner: Grouped, outer: Grouped) -> bool:
    """Whether each level of one factor occurs with only one level of the other."""
    if inner.against is not None or outer.against is not None:
        return False
    parent = np.empty(inner.levels, outer.codes.dtype)
    parent[inner.codes] = outer.codes
    return bool((parent[inner.codes] == outer.codes).all())


def _pair_piece(coupling: Coupling, entry: Entry) -> Piece:
    first, second = entry.slots
    factor = (first.factor, second.factor)
    return Piece(first.values * second.values, coupling.cells.codes, coupling.cells.count, factor=factor)


def _entries(matrix: AnyMatrix, rows: Array, columns: Array, dimensions: int) -> Array:
    if dimensions == 1:
        return matrix[rows, columns]
    part = matrix[grid(rows, columns)]
    return part if isinstance(part, np.ndarray) else part.toarray()
