"""Put a pass's products in their places in an information matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from linkfit.design.matrix import Matrix, Piece, Slot
from linkfit.design.products import Product, Side
from linkfit.linalg.information import Bordered, Dense, Information, Sparse
from linkfit.numerics.types import AnyMatrix, Array

_DENSE_BORDER_COLUMNS, _DENSE_BORDER_NUMBERS = 128, 2_000_000
_DENSE_UP_TO = 2_000  # coefficients; up to here aliasing follows the formula's order, as in R
_DENSE_SIGNED_LEVELS = 300
_WORTH_ELIMINATING = 150  # levels


class Block(NamedTuple):
    """Values for every pair of these rows and columns (2-D), or for each row with its own column (1-D)."""

    rows: Array
    columns: Array
    values: Array

    def transposed(self) -> "Block":
        if self.values.ndim == 2:
            return Block(self.columns, self.rows, self.values.T)
        order = np.argsort(self.columns, kind="stable")
        return Block(self.columns[order], self.rows[order], self.values[order])


def is_huge(levels: int, size: int) -> bool:
    """Whether the largest factor of a design with this many columns is eliminated first."""
    return size > _DENSE_UP_TO and levels > _DENSE_UP_TO / 4


def coordinates(side: Side, starts: Sequence[int]) -> Array:
    """Where a part's columns lie among all the parameters."""
    part, start = side.part, starts[side.predictor]
    return (
        np.arange(start + part.start, start + part.start + part.size)
        if isinstance(part, Slot)
        else start + part.positions
    )


def block_of(product: Product, values: Array, rows: Array, columns: Array) -> Block:
    """A product's share of H, where the symmetric matrix is H + H'."""
    if product.left is product.right:
        values = 0.5 * values
    if product.cells and not product.cells.is_grid:
        return Block(rows[product.cells.levels[0]], columns[product.cells.levels[1]], values)
    return Block(rows, columns, values.reshape(len(rows), len(columns)))


def dense_from(blocks: Sequence[Block], shape: tuple[int, int]) -> Array:
    return _added_to(np.zeros(shape), blocks)


def _added_to(matrix: Array, blocks: Sequence[Block]) -> Array:
    for rows, columns, values in blocks:
        matrix[(rows, columns) if values.ndim == 1 else grid(rows, columns)] += values
    return matrix


def sparse_from(blocks: Sequence[Block], shape: tuple[int, int]) -> AnyMatrix:
    matrix = scipy.sparse.csr_array(shape)
    for rows, columns, values in sorted(blocks, key=lambda block: block.values.size):
        # Rows come sorted, so the compressed form needs only their counts.
        if values.ndim == 1:
            counts = np.bincount(rows, minlength=shape[0])
        else:
            counts = np.bincount(rows, minlength=shape[0]) * len(columns)
            columns = np.tile(columns, len(rows))
        matrix = matrix + scipy.sparse.csr_array((values.ravel(), columns, np.append(0, counts.cumsum())), shape=shape)
    return matrix


class BorderedBlocks:
    """Sorts blocks into the B and C of [[A, B], [B', C]]. Each counts its rows and columns within its own part."""

    def __init__(self, leading: int, rest: int):
        self.shape = (leading, rest)
        self._border: list[Block] = []
        self._rest: list[Block] = []

    def add(self, block: Block, rows_lead: bool, columns_lead: bool) -> None:
        """A block's share of H, where the symmetric matrix is H + H'. The caller keeps A, whose form is its own."""
        if columns_lead:
            self._border.append(block.transposed())
        else:
            (self._border if rows_lead else self._rest).append(block)

    @property
    def rest_entries(self) -> int:
        return sum(block.values.size for block in self._rest)

    def border(self, sparse: bool = False) -> AnyMatrix:
        """Dense if it is narrow or small, unless it must be `sparse`."""
        is_dense = self.shape[1] <= _DENSE_BORDER_COLUMNS or self.shape[0] * self.shape[1] <= _DENSE_BORDER_NUMBERS
        return (dense_from if is_dense and not sparse else sparse_from)(self._border, self.shape)

    def rest(self, sparse: bool = False) -> AnyMatrix:
        half = (sparse_from if sparse else dense_from)(self._rest, (self.shape[1],) * 2)
        return half + half.T


def grid(rows: Array, columns: Array) -> tuple[Any, Any]:
    """An index for every pair of these increasing positions, as slices where they are consecutive."""
    if rows[-1] - rows[0] == len(rows) - 1 and columns[-1] - columns[0] == len(columns) - 1:
        return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return rows[:, None], columns


class Assembler:
    """Chooses the form of a design's information matrix, from its sizes alone, and fills it."""

    def __init__(self, matrices: Sequence[Matrix], starts: Sequence[int]):
        self.starts, self.size = starts, starts[-1]
        pieces = [piece for matrix in matrices for piece in matrix.pieces if piece.codes is not None]
        largest = max(pieces, key=lambda piece: piece.size, default=Piece())
        self.is_sparse = largest.against is not None and largest.size > _DENSE_SIGNED_LEVELS
        self.leading: list[Side] = []
        self.shiftable = slice(0)
        for start, matrix in zip(starts, matrices, strict=False):
            for piece in matrix.pieces:
                if piece is largest and self.is_sparse:
                    self.shiftable = slice(start, start + piece.size)
                start += piece.size
        self._levels = None
        if largest.against is None and largest.size >= _WORTH_ELIMINATING:
            slots = [Side(j, slot) for j, matrix in enumerate(matrices) for slot in matrix.slots]
            factor = max((slot for matrix in matrices for slot in matrix.slots), key=lambda slot: slot.size).factor
            sides = [side for side in slots if isinstance(side.part, Slot) and side.part.factor == factor]
            first = int(coordinates(sides[0], starts)[0])
            self._levels = slice(first, first + largest.size)
            self.leading = sides if is_huge(largest.size, self.size) else []

    def __call__(self, products: Sequence[Product], values: Sequence[Array]) -> Information:
        if len(values) == 1 and values[0].shape == (self.size, self.size):
            return Dense(values[0])
        if self.leading:
            return self._bordered(products, values)
        blocks, by_row, shape = [], [], (self.size, self.size)
        for product, value in zip(products, values, strict=True):
            rows, columns = (coordinates(side, self.starts) for side in (product.left, product.right))
            if product.cells and product.cells.is_by_row:
                sides = zip(product.cells.levels, (int(rows[0]), int(columns[0])), strict=True)
                at = tuple(codes + start if start else codes for codes, start in sides)
                by_row.append(scipy.sparse.coo_array((value, at), shape=shape))
            else:
                blocks.append(block_of(product, value, rows, columns))
        if self.is_sparse:
            crowded = self.size**2 <= 8 * sum(block.values.size for block in blocks)
            blocks.sort(key=lambda block: block.values.shape != shape)
            if blocks[0].values.shape == shape:  # the pass's own grid spares a copy, which takes as long as the pass
                summed = _added_to(blocks[0].values, blocks[1:])
            else:
                summed = (dense_from if crowded else sparse_from)(blocks, shape)
            return Sparse(summed, by_row=tuple(by_row), shiftable=self.shiftable)
        half = dense_from(blocks, shape)
        return Dense(half + half.T, self._levels)

    def _bordered(self, products: Sequence[Product], values: Sequence[Array]) -> Bordered:
        first = np.concatenate([coordinates(side, self.starts) for side in self.leading])
        second = np.delete(np.arange(self.size), first)
        place = np.empty(self.size, np.int64)
        place[first], place[second] = np.arange(len(first)), np.arange(len(second))
        rank = {(side.predictor, id(side.part)): a for a, side in enumerate(self.leading)}
        leading = np.zeros((len(rank), len(rank), self.leading[0].part.size))
        parts = BorderedBlocks(len(first), len(second))
        for product, value in zip(products, values, strict=True):
            a, b = (rank.get((side.predictor, id(side.part))) for side in (product.left, product.right))
            if a is not None and b is not None:
                leading[a, b] = leading[b, a] = value
                continue
            rows, columns = (place[coordinates(side, self.starts)] for side in (product.left, product.right))
            parts.add(block_of(product, value, rows, columns), a is not None, b is not None)
        return Bordered(leading, parts.border(), parts.rest(), first, second)
