"""A pass in whole-array operations: for small data, where loading a compiler would cost more than it saves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column, ColumnPanel, Matrix
from linkfit.design.products import ONES, Product
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array


class ArrayPass:
    """A pass over the rows in NumPy. A pass on a GPU overrides just the three methods that fetch arrays."""

    def __init__(self, kernel: Kernel, matrices: Sequence[Matrix], products: Sequence[Product]):
        self.kernel, self.matrices, self.products = kernel, matrices, products

    def fetch(self, column: Column) -> Any:
        return column

    def stacked(self, panel: ColumnPanel) -> Any:
        return panel.array

    def repeated(self, value: float) -> Any:
        return np.full(self.matrices[0].rows, value)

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
            return self.stacked(left) @ (self.stacked(right) * weights).T
        weights, codes = self._scaled(weights, left.values), self.fetch(left.codes)
        if right is ONES:
            return np.bincount(codes, weights, left.size)
        if isinstance(right, ColumnPanel):
            return np.stack([np.bincount(codes, weights * column, left.size) for column in self.stacked(right)], axis=1)
        assert product.cells
        return np.bincount(self.fetch(product.cells.codes), self._scaled(weights, right.values), product.cells.count)
