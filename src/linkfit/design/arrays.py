"""A pass in whole-array operations: for small data, where loading a compiler would cost more than it saves."""

from collections.abc import Sequence

import numpy as np

from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column, Matrix, Panel
from linkfit.design.products import ONES, Product
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array


class ArrayPass:
    def __init__(self, kernel: Kernel, matrices: Sequence[Matrix], products: Sequence[Product]):
        self.kernel, self.matrices, self.products = kernel, matrices, products
        self.rows = matrices[0].rows
        self.uniform = [matrix.is_uniform for matrix in matrices]

    def __call__(
        self, parameters: Array, offsets: Sequence[Column], data: Sequence[Column]
    ) -> tuple[list[Array], list[Array]]:
        """Each product's value, and the outputs that are kept by row."""
        with np.errstate(all="ignore"):
            outputs = self.kernel.tape(*self._predictors(parameters, offsets), *data)
            outputs = [output if np.ndim(output) else self._repeated(output) for output in outputs]
            return [_product(p, outputs[p.output]) for p in self.products], outputs[self.kernel.summed :]

    def _repeated(self, value: Value) -> Array:
        return np.full(self.rows, value)

    def _predictors(self, parameters: Array, offsets: Sequence[Column]) -> list[Value]:
        predictors, start = [], 0
        for matrix, offset, uniform in zip(self.matrices, offsets, self.uniform, strict=True):
            own, panel = parameters[start : start + matrix.width], matrix.panel
            start += matrix.width
            if uniform:
                predictor = sum([own[j] * value for j, value in enumerate(panel.columns)], np.float64(0))
            elif not matrix.slots:
                predictor = own @ panel.array
            else:
                predictor = own[panel.positions] @ panel.array if panel.size else 0.0
                for slot in matrix.slots:
                    predictor = predictor + _scaled(own[slot.start : slot.start + slot.size][slot.codes], slot.values)
            predictors.append(predictor if isinstance(offset, float) and not offset else predictor + offset)
        return predictors


def _scaled(array: Array, values: Column) -> Array:
    return array if isinstance(values, float) and values == 1 else array * values


def _product(product: Product, weights: Array) -> Array:
    left, right = product.left.part, product.right.part
    if isinstance(left, Panel):
        if right is ONES:
            return weights.sum() if left is ONES else left.array @ weights
        assert isinstance(right, Panel)
        return left.array @ (right.array * weights).T
    weights = _scaled(weights, left.values)
    if right is ONES:
        return np.bincount(left.codes, weights, left.size)
    if isinstance(right, Panel):
        return np.stack([np.bincount(left.codes, weights * column, left.size) for column in right.array], axis=1)
    assert product.cells
    return np.bincount(product.cells.codes, _scaled(weights, right.values), product.cells.count)
