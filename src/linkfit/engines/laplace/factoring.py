"""Five ways to factorize the curvature H of the group effects. `factoring_choice` picks among them.

H comes as its couplings' stacks, each of which counts with its transpose too, then the links, then a diagonal.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.design.assembly import Block, BorderedBlocks, grid
from linkfit.design.products import Cells
from linkfit.linalg import blocks
from linkfit.linalg.chains import ChainPattern
from linkfit.linalg.factorizations import Determinant, Elimination
from linkfit.linalg.sparse_cholesky import SparsePattern, inverse_entries
from linkfit.linalg.stochastic import BlockFactorization
from linkfit.linalg.tree import TreeCholesky
from linkfit.numerics.types import AnyMatrix, Array

_SPARSE_FROM = 200  # effects beyond the first factor's, from which those that it is nested in are eliminated too
_NOISE = 1e-2  # Newton's decrement that the error of a stochastic gradient amounts to


class Coupling(NamedTuple):
    """Two factors (or one, twice) and the cells in which their levels meet."""

    first: int
    second: int
    cells: Cells

    @property
    def is_diagonal(self) -> bool:
        return self.first == self.second and self.cells.is_diagonal


class CurvatureEntries(NamedTuple):
    """The entries of H."""

    stacks: Sequence[Array]
    links: Sequence[Array]  # for each linked factor, the entry between each level and its parent
    diagonal: Array  # what the penalties, and any ridge, add there


@dataclass(frozen=True, eq=False)
class Factoring(ABC):
    """A way to factorize, for factors of these (effects, levels), which come in H in this order."""

    noise = 0.0

    shapes: Sequence[tuple[int, int]]
    couplings: Sequence[Coupling]
    order: Sequence[int]
    links: Mapping[int, Array]  # for each linked factor, its levels' parents

    @cached_property
    def spans(self) -> list[slice]:
        """Where each factor lies in H."""
        starts = [0, *accumulate(math.prod(self.shapes[f]) for f in self.order)]
        return [slice(*starts[self.order.index(f) :][:2]) for f in range(len(self.shapes))]

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def stack_shape(self, c: int) -> tuple[int, int, int]:
        first, second, cells = self.couplings[c]
        return self.shapes[first][0], self.shapes[second][0], cells.count

    @property
    def entries(self) -> int:
        return sum(math.prod(self.stack_shape(c)) for c in range(len(self.couplings)))

    def coordinates(self, c: int, starts: Sequence[Array] | None = None) -> tuple[Array, Array]:
        """The row and column of each entry of a stack: in H, or where each factor's effects have these starts."""
        first, second, cells = self.couplings[c]
        if starts is None:
            starts = [
                np.arange(span.start, span.stop, shape[1]) for span, shape in zip(self.spans, self.shapes, strict=True)
            ]
        places = np.empty((2, *self.stack_shape(c)), np.int32)
        places[0], places[1] = starts[first][:, None, None] + cells.levels[0], starts[second][:, None] + cells.levels[1]
        return places[0].ravel(), places[1].ravel()

    @cached_property
    def pattern(self) -> SparsePattern:
        """The entries of the couplings, then those of the links, then the diagonal."""
        parts = [self.coordinates(c) for c in range(len(self.couplings))]
        for f, parents in self.links.items():
            parts.append((np.arange(self.spans[f].start, self.spans[f].stop), self.spans[f].start + parents))
        rows, columns = np.hstack([*parts, [np.arange(self.size)] * 2])
        return SparsePattern(rows, columns, self.size)

    def listed(self, values: CurvatureEntries) -> Array:
        """H's entries, in the order of `pattern`."""
        return np.concatenate([*(stack.ravel() for stack in values.stacks), *values.links, 0.5 * values.diagonal])

    def matrix(self, values: CurvatureEntries) -> AnyMatrix:
        """H itself, as a sparse matrix."""
        entries = self.listed(values), (self.pattern.rows, self.pattern.columns)
        half = scipy.sparse.csr_array(entries, shape=(self.size, self.size))
        return half + half.T

    def level_blocks(self, stacks: Sequence[Array], f: int) -> Array:
        """The diagonal blocks, one for each of a factor's levels, of the matrix that has these couplings."""
        first, *others = (stacks[c] for c, each in enumerate(self.couplings) if each.is_diagonal and each.first == f)
        half = sum(others, first)
        return half + blocks.transpose(half)

    def diagonal_blocks(self, values: CurvatureEntries, f: int) -> Array:
        """Each level's own block of H."""
        stack, added = self.level_blocks(values.stacks, f), values.diagonal[self.spans[f]].reshape(self.shapes[f])
        for a, row in enumerate(added):
            stack[a, a] += row
        return stack

    @property
    @abstractmethod
    def cost(self) -> float:
        """A rough figure for a factorization and its inverse, in microseconds."""

    @abstractmethod
    def factorize(self, values: CurvatureEntries) -> Determinant | None:
        """The factorization of H, or None if it is not positive definite."""

    @abstractmethod
    def inverse(self, factor: Determinant, c: int) -> Array:
        """The entries of H⁻¹ on one coupling's cells."""

    @property
    def general(self) -> "Factoring":
        """A way, with the same order, whose result is a whole `Factorization`."""
        return self


@dataclass(frozen=True, eq=False)
class NestedFactoring(Factoring):
    """A tree's Cholesky factor, for factors of which each is nested in the next in the order."""

    parents: Sequence[Array]

    @property
    def cost(self) -> float:
        return 60 * len(self.order) + 0.05 * self.entries

    @cached_property
    def general(self) -> Factoring:
        stages = count_stages(self.shapes, self.order, len(self.order))
        return EliminationFactoring(self.shapes, self.couplings, self.order, self.links, stages)

    @cached_property
    def _places(self) -> list[tuple[int, slice, Array | slice, bool]]:
        """For each coupling: the inner tier, the outer's place in its front, each node's cell, and if it is turned."""
        places: list[tuple[int, slice, Array | slice, bool]] = []
        for first, second, cells in self.couplings:
            inner, outer = sorted((self.order.index(first), self.order.index(second)))
            start, turned = sum(self.shapes[f][0] for f in self.order[inner:outer]), self.order[inner] != first
            nodes = ancestors = np.arange(self.shapes[self.order[inner]][1])
            for parents in self.parents[inner:outer]:
                ancestors = parents[ancestors]
            chosen: Array | slice = slice(None)
            if cells.is_grid:
                chosen = np.ravel_multi_index((ancestors, nodes) if turned else (nodes, ancestors), cells.shape)
            elif turned:
                chosen = np.argsort(cells.levels[1])
            places.append((inner, slice(start, start + self.shapes[self.order[outer]][0]), chosen, turned))
        return places

    def factorize(self, values: CurvatureEntries) -> TreeCholesky | None:
        fronts = [self.diagonal_blocks(values, f) for f in self.order]
        for tier, block in enumerate(fronts[:-1]):
            fronts[tier] = np.zeros((len(block), sum(map(len, fronts[tier:])), block.shape[2]))
            fronts[tier][:, : len(block)] = block
        for stack, (tier, span, chosen, turned) in zip(values.stacks, self._places, strict=True):
            if span.start:
                fronts[tier][:, span] += (blocks.transpose(stack) if turned else stack)[:, :, chosen]
        return TreeCholesky.of(fronts, self.parents)

    def inverse(self, factor: Determinant, c: int) -> Array:
        assert isinstance(factor, TreeCholesky)
        tier, span, chosen, turned = self._places[c]
        entries = factor.inverse_fronts[tier][: len(factor.roots[tier]), span]
        if isinstance(chosen, slice):
            return entries
        stack = np.zeros(self.stack_shape(c))  # no row is in the other cells
        stack[:, :, chosen] = blocks.transpose(entries) if turned else entries
        return stack


@dataclass(frozen=True, eq=False)
class EliminationFactoring(Factoring):
    """The first few factors in the order are eliminated in turn, and the rest is dense."""

    stages: int

    @property
    def cost(self) -> float:
        dense = sum(math.prod(self.shapes[f]) for f in self.order[self.stages :])
        return 0.1 * self.entries + dense**3 / 30_000 + 2_000 * (self.stages > 1)

    @cached_property
    def _leader(self) -> int | None:
        return self.order[0] if self.stages else None

    @cached_property
    def _edge(self) -> int:
        return 0 if self._leader is None else self.spans[self._leader].stop

    def _blocks(self, c: int, stack: Array) -> list[Block]:
        """A coupling's entries, counted within the leading part for its factor, and otherwise within the rest."""
        *factors, cells = self.couplings[c]
        first, second = (0 if f == self._leader else self.spans[f].start - self._edge for f in factors)
        (height, width), shape = cells.shape, cells.shape if cells.is_grid else (-1,)
        rows, columns = (np.arange(height), np.arange(width)) if cells.is_grid else cells.levels
        return [
            Block(first + a * height + rows, second + b * width + columns, stack[a, b].reshape(shape))
            for a, b in np.ndindex(stack.shape[:2])
        ]

    def factorize(self, values: CurvatureEntries) -> Elimination | None:
        size, leader = self.size - self._edge, self._leader
        parts = BorderedBlocks(self._edge, size)
        if size:
            parts.add(Block(np.arange(size), np.arange(size), 0.5 * values.diagonal[self._edge :]), False, False)
        for c, (first, second, _) in enumerate(self.couplings):
            for block in () if first == second == leader else self._blocks(c, values.stacks[c]):
                parts.add(block, first == leader, second == leader)
        leading = np.zeros((1, 1, 0)) if leader is None else self.diagonal_blocks(values, leader)
        later = [self.shapes[f] for f in self.order[1 : self.stages]]
        is_sparse = bool(later) or (size > _SPARSE_FROM and parts.rest_entries < size**2 / 16)
        return Elimination.of(leading, parts.border(bool(later)), parts.rest(is_sparse), later)

    def inverse(self, factor: Determinant, c: int) -> Array:
        assert isinstance(factor, Elimination)
        first, second, _ = self.couplings[c]
        if first == second == self._leader:
            return factor.leading_inverse
        stack = np.empty(self.stack_shape(c))
        matrix = factor.border_inverse if self._leader in (first, second) else factor.rest.inverse
        for rows, columns, values in self._blocks(c, stack):
            if second == self._leader:
                rows, columns, values = columns, rows, values.T
            part = matrix[(rows, columns) if values.ndim == 1 else grid(rows, columns)]
            values[...] = part if isinstance(part, np.ndarray) else part.toarray()
        return stack


class SparseFactoring(Factoring):
    """One sparse Cholesky factor, in an order that the library chooses."""

    @property
    def cost(self) -> float:
        return 1.0 * self.entries

    def factorize(self, values: CurvatureEntries) -> Determinant | None:
        return self.pattern.factorize(self.listed(values))

    def inverse(self, factor: Determinant, c: int) -> Array:
        return inverse_entries(factor, *self.coordinates(c)).reshape(self.stack_shape(c))


class StochasticFactoring(Factoring):
    """Conjugate gradients and a stochastic log determinant, in place of a factorization (`linalg.stochastic`)."""

    noise = _NOISE

    @property
    def cost(self) -> float:
        return 10.0 * self.entries

    @cached_property
    def _off_diagonal(self) -> tuple[list[int], tuple[Array, Array]]:
        chosen = [c for c, each in enumerate(self.couplings) if not each.is_diagonal]
        rows, columns = np.hstack([self.coordinates(c) for c in chosen])
        return chosen, (rows, columns)

    def factorize(self, values: CurvatureEntries) -> BlockFactorization | None:
        chosen, coordinates = self._off_diagonal
        entries = np.concatenate([values.stacks[c].ravel() for c in chosen])
        half = scipy.sparse.csr_array((entries, coordinates), shape=(self.size, self.size))
        return BlockFactorization.of([self.diagonal_blocks(values, f) for f in self.order], half + half.T)

    def inverse(self, factor: Determinant, c: int) -> Array:
        assert isinstance(factor, BlockFactorization)
        entries = factor.block_entries if self.couplings[c].is_diagonal else factor.entries
        return entries(*self.coordinates(c)).reshape(self.stack_shape(c))


class ChainFactoring(SparseFactoring):
    """The same as `StochasticFactoring`, but preconditioned by an exact factor of the links (`linalg.chains`)."""

    noise = _NOISE

    @property
    def cost(self) -> float:
        return 10.0 * self.entries

    @cached_property
    def _chains(self) -> ChainPattern:
        return ChainPattern(self.pattern, parents_in_order(self.shapes, self.order, self.links))

    def factorize(self, values: CurvatureEntries) -> Determinant | None:
        return self._chains.factorize(self.listed(values))


def count_stages(shapes: Sequence[tuple[int, int]], order: Sequence[int], nested: int) -> int:
    """How many of the nested factors that lead the order are worth eliminating one by one."""
    return nested if sum(math.prod(shapes[f]) for f in order[1:]) > _SPARSE_FROM else min(nested, 1)


def parents_in_order(shapes: Sequence[tuple[int, int]], order: Sequence[int], links: Mapping[int, Array]) -> Array:
    """For each effect in H, the place of the one that it follows, or else its own."""
    starts = accumulate((math.prod(shapes[f]) for f in order), initial=0)
    return np.concatenate(
        [start + links.get(f, np.arange(math.prod(shapes[f]))) for f, start in zip(order, starts, strict=False)]
    )
