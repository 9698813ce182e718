"""Every sum in a pass is a weighted product of two parts of the design. This lists them.

With w one of a kernel's outputs, the three kinds are
    panel × panel   X' diag(w) Y, a dense product
    slot × panel    row `code` of the result gains w · value · (the row of Y)
    slot × slot     the cell (code, other code) gains w · value · other value
A gradient is a product with a column of ones, and a total is the product of two such columns.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit.design.kernel import Kernel
from linkfit.design.matrix import ColumnPanel, Matrix, Slot
from linkfit.numerics.types import Array

ONES = ColumnPanel(0, [1.0], [0])
_SMALL_GRID = 2**12  # cells, which cost little however few the rows
_LARGEST_GRID = 4_000_000


class Cells:
    """The pairs of levels that two slots can meet in, and the pair that each row falls in.

    With `by_row`, too many pairs for a grid are not sorted out: each row is a cell, and cells may repeat.
    """

    def __init__(self, left: Slot, right: Slot, by_row: bool = False):
        self.shape = (left.size, right.size)
        self.is_diagonal = left.factor == right.factor
        self.is_grid = not self.is_diagonal and left.size * right.size <= min(
            _LARGEST_GRID, max(4 * len(left.codes), _SMALL_GRID)
        )
        self._left, self._right = left.codes, right.codes
        self.is_by_row = by_row and left.size == right.size and not (self.is_diagonal or self.is_grid)
        self.count = left.size * right.size if self.is_grid else len(self.levels[0])

    @cached_property
    def codes(self) -> Array:
        """Each row's cell."""
        if self.is_diagonal:
            return self._left
        if self.is_by_row:
            return np.arange(self.count, dtype=np.int32)
        return self._left * self.shape[1] + self._right if self.is_grid else self._met[1]

    @cached_property
    def levels(self) -> tuple[Array, Array]:
        """Each cell's two levels, in sorted order unless they are by row."""
        if self.is_diagonal:
            return (np.arange(self.shape[0]),) * 2
        if self.is_by_row:
            return self._left, self._right
        return np.divmod(np.arange(self.count) if self.is_grid else self._met[0], self.shape[1])

    @cached_property
    def _met(self) -> tuple[Array, Array]:
        """The pairs that occur, as sorted keys, and each row's place among them."""
        keys = self._left.astype(np.int64) * self.shape[1] + self._right
        if (keys[1:] > keys[:-1]).all():
            return keys, np.arange(len(keys), dtype=np.int32)
        met, codes = np.unique(keys, return_inverse=True)
        return met, codes.astype(np.int32)


class Side(NamedTuple):
    """One operand of a product: a part of one predictor's matrix."""

    predictor: int  # -1 for the column of ones
    part: ColumnPanel | Slot


class Product(NamedTuple):
    """left' diag(w) right, where w is this output of the kernel. Two slots are multiplied over their `cells`."""

    output: int
    left: Side
    right: Side
    cells: Cells | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.cells.count,) if self.cells else (self.left.part.size, self.right.part.size)


UNIT = Side(-1, ONES)


def list_products(
    kernel: Kernel,
    matrices: Sequence[Matrix],
    known: dict[Hashable, Cells],
    by_row: bool = False,
    is_coded: Callable[[int, object], bool] = lambda predictor, part: False,
) -> list[Product]:
    """The totals, then the vector's products, then the matrix's. `known` keeps cells from kernel to kernel.

    The product of two parts that are both `is_coded` is left out.
    """
    sides = [[Side(j, part) for part in matrix.parts] for j, matrix in enumerate(matrices)]
    products = [Product(output, UNIT, UNIT) for output in range(kernel.totals)]
    for output, j in enumerate(kernel.vector, kernel.totals):
        products += [Product(output, side, UNIT) for side in sides[j]]
    for output, (j, k) in enumerate(kernel.matrix, kernel.totals + len(kernel.vector)):
        for a, first in enumerate(sides[j]):
            for second in sides[k][a if j == k else 0 :]:
                if is_coded(*first) and is_coded(*second):
                    continue
                left, right = (second, first) if _rank(second.part) > _rank(first.part) else (first, second)
                cells = None
                if isinstance(left.part, Slot) and isinstance(right.part, Slot):
                    key = (left.part.factor, right.part.factor, by_row)
                    cells = known.get(key) or known.setdefault(key, Cells(left.part, right.part, by_row))
                products.append(Product(output, left, right, cells))
    return products


def _rank(part: ColumnPanel | Slot) -> tuple[bool, int]:
    """Slots go on the left, and the larger part before the smaller."""
    return isinstance(part, Slot), part.size
