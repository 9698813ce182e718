"""A pass in whole-array operations: for small data, where loading a compiler would cost more than it saves."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy

from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column, ColumnPanel, Matrix
from linkfit.design.products import ONES, Product
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array

_CACHED_NUMBERS, _FEWEST_ROWS = 40_000, 512
_SPARSE_FROM = 30_000  # numbers, from which a sparse product is worth setting up


class ArrayPass:
    """A pass over the rows in NumPy. A pass on a GPU overrides how arrays are fetched, and what suits only a CPU."""

    def __init__(self, kernel: Kernel, matrices: Sequence[Matrix], products: Sequence[Product]):
        self.kernel, self.matrices, self.products = kernel, matrices, products

    def fetch(self, column: Column) -> Any:
        return column

    def stacked(self, panel: ColumnPanel) -> Any:
        return panel.array

    def repeated(self, value: float) -> Any:
        return np.full(self.matrices[0].rows, value)

    def cross_product(self, left: Array, right: Array, weights: Array) -> Array:
        """Of two stacks of columns, a block of rows at a time so that the weighted copy stays in cache."""
        step = max(_CACHED_NUMBERS // len(right), _FEWEST_ROWS)
        if len(weights) <= step:
            return left @ (right * weights).T
        blocks = (slice(start, start + step) for start in range(0, len(weights), step))
        return reduce(np.add, (left[:, at] @ (right[:, at] * weights[at]).T for at in blocks))

    def totals_by_level(self, codes: Array, levels: int, panel: ColumnPanel, weights: Array) -> Array:
        """The weighted total of each column (across) in each level (down)."""
        if panel.size * len(codes) < _SPARSE_FROM or panel.size == 1:
            return self.counted_by_level(codes, levels, panel, weights)
        starts = np.arange(len(codes) + 1, dtype=codes.dtype)
        return scipy.sparse.csc_array((weights, codes, starts), (levels, len(codes))) @ panel.by_row

    def counted_by_level(self, codes: Array, levels: int, panel: ColumnPanel, weights: Array) -> Array:
        """The same, one column at a time."""
        return np.stack([np.bincount(codes, weights * column, levels) for column in self.stacked(panel)], axis=1)

    @np.errstate(all="ignore")
    def __call__(
        self, parameters: Array, offsets: Sequence[Column], data: Sequence[Column]
    ) -> tuple[list[Array], list[Array]]:
        """Each product's value, and the outputs that are kept by row."""
        outputs = self.kernel.tape.run([*self._predictors(parameters, offsets), *map(self.fetch, data)])
        outputs = [output if getattr(output, "ndim", 0) else self.repeated(output) for output in outputs]
        return [self._product(p, outputs[p.output]) for p in self.products], outputs[self.kernel.summed :]

    def _predictors(self, parameters: Array, offsets: Sequence[Column]) -> list[Value]:
        predictors: list[Value] = []
        predictor: Value
        start = 0
        for matrix, offset, is_read in zip(self.matrices, offsets, self.kernel.tape.reads, strict=False):
            coefficients, panel = parameters[start : start + matrix.width], matrix.panel
            start += matrix.width
            if not is_read:
                predictor, offset = 0.0, 0.0
            elif matrix.is_uniform:
                predictor = sum([coefficients[j] * value for j, value in enumerate(panel.columns)], np.float64(0))
            elif not matrix.slots:
                predictor = self.fetch(coefficients).dot(self.stacked(panel))
            else:
                predictor = self.fetch(coefficients[panel.positions]).dot(self.stacked(panel)) if panel.size else 0.0
                for slot in matrix.slots:
                    effects = self.fetch(coefficients[slot.start : slot.start + slot.size]).take(self.fetch(slot.codes))
                    predictor = predictor + self._scaled(effects, slot.values)
            predictors.append(predictor if isinstance(offset, float) and not offset else predictor + self.fetch(offset))
        return predictors

    def _scaled(self, array: Array, values: Column) -> Array:
        return array if isinstance(values, float) and values == 1 else array * self.fetch(values)

    def _product(self, product: Product, weights: Array) -> Array:
        left, right = product.left.part, product.right.part
        if isinstance(left, ColumnPanel):
            if right is ONES:
                return weights.sum() if left is ONES else self.stacked(left).dot(weights)
            assert isinstance(right, ColumnPanel)
            return self.cross_product(self.stacked(left), self.stacked(right), weights)
        weights, codes = self._scaled(weights, left.values), self.fetch(left.codes)
        if right is ONES:
            return np.bincount(codes, weights, left.size)
        if isinstance(right, ColumnPanel):
            return self.totals_by_level(codes, left.size, right, weights)
        assert product.cells
        return np.bincount(self.fetch(product.cells.codes), self._scaled(weights, right.values), product.cells.count)
