"""One pass for many small models of the same form, whose rows lie one model after another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from linkfit.design.assembly import coordinates
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column
from linkfit.design.products import ONES, Product, list_products
from linkfit.numerics.types import Array


class SegmentSums(NamedTuple):
    """What `Sums` holds, with a last axis for the segments. The matrices are a stack, as in `linalg.blocks`."""

    totals: Array
    vector: Array
    matrix: Array


class Segments:
    """A batch cut at these `edges`. The information of all the segments together is block diagonal."""

    def __init__(self, batch: Batch, edges: Array):
        self.batch, self.edges, self.sizes = batch, edges, np.diff(edges)
        self._passes: dict[Kernel, tuple[list[Product], Any]] = {}

    def by_row(self, values: Array) -> Array:
        """Each segment's value, in all of its rows."""
        return np.repeat(values, self.sizes)

    def sums(self, kernel: Kernel, parameters: Array, chosen: Array, extra: Sequence[Column] = ()) -> SegmentSums:
        """For the chosen segments, each at its own column of the parameters."""
        design, (products, compiled) = self.batch.design, self._prepared(kernel)
        columns = (*design.offsets, *self.batch.data, *extra)
        values = compiled.by_segment(parameters.T, columns, self.edges[chosen], self.edges[chosen + 1])
        vector = np.zeros((design.size, len(chosen)))
        half = np.zeros((design.size * kernel.has_matrix,) * 2 + (len(chosen),))
        for product, value in zip(products[kernel.totals :], values[kernel.totals :], strict=True):
            rows = coordinates(product.left, design.starts)
            if product.right.part is ONES:
                vector[rows] += value
                continue
            others = coordinates(product.right, design.starts)
            at = (
                (rows[product.cells.levels[0]], others[product.cells.levels[1]])
                if product.cells
                else np.ix_(rows, others)
            )
            half[at] += (0.5 if product.left is product.right else 1.0) * value
        return SegmentSums(np.array(values[: kernel.totals]), vector, half + half.swapaxes(0, 1))

    def _prepared(self, kernel: Kernel) -> tuple[list[Product], Any]:
        from linkfit.design.compiled.plan import CompiledPass

        if kernel not in self._passes:
            products = list_products(kernel, self.batch.design.matrices, {})
            self._passes[kernel] = products, CompiledPass(kernel, self.batch.design.matrices, products)
        return self._passes[kernel]
