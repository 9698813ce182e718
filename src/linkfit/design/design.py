"""A design maps parameters to each row's predictors, and sums a kernel's outputs back."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from linkfit.design.arrays import ArrayPass
from linkfit.design.assembly import Assembler, coordinates
from linkfit.design.crossed import CrossedAssembler
from linkfit.design.cuda import CudaPass, current_device
from linkfit.design.kernel import Kernel, Outputs, Sums
from linkfit.design.matrix import Column, ColumnPanel, Matrix, Picker, Slot
from linkfit.design.products import ONES, Cells, Product, list_products
from linkfit.linalg.information import Information
from linkfit.numerics.types import AnyMatrix, Array

# Loading the compiled pass takes about half a second, so it has to earn that.
COMPILED_ROWS = 50_000
_COMPILED_NUMBERS = 4_000_000
# With few rows and levels, one dense product beats many scatters.
_EXPANDED_COLUMNS, _EXPANDED_NUMBERS = 200, 40_000


class Prepared(NamedTuple):
    """A kernel made ready for one design: the products to sum, and the pass that sums them."""

    products: list[Product]
    run: Callable[[Array, Sequence[Column], Sequence[Column]], tuple[list[Array], list[Array]]]
    places: list[Array]  # where each of the vector's products goes


class Design:
    """The matrices and offsets of all of a model's predictors, in some rows.

    Predictor j is `matrices[j] @ parameters[starts[j] : starts[j + 1]] + offsets[j]`. If the predictors are those of
    several `fits` side by side, fewer rows earn the compiled pass.
    """

    def __init__(self, matrices: Sequence[Matrix], offsets: Sequence[Column] = (), expand: bool = True, fits: int = 1):
        self.matrices, self._fits = tuple(matrices), fits
        self.offsets = tuple(offsets) or (0.0,) * len(matrices)
        self.rows = matrices[0].rows
        self.starts = [0, *accumulate(matrix.width for matrix in matrices)]
        self.size = self.starts[-1]
        small = expand and self.size <= _EXPANDED_COLUMNS and self.rows * self.size <= _EXPANDED_NUMBERS
        self.working = [matrix.expanded for matrix in matrices] if small else self.matrices
        self._prepared: dict[tuple[Kernel, bool, bool], Prepared] = {}
        self._cells: dict[Hashable, Cells] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Design, (self.matrices, self.offsets, self.working is not self.matrices)

    def prepared(self, kernel: Kernel, assembled: bool = False) -> Prepared:
        """With `assembled`, the matrix's products are those that the design's form of information needs."""
        key = (kernel, current_device.get() is not None and self.rows > 0, assembled)
        if key not in self._prepared:
            if assembled and self._crossed:
                products = list_products(kernel, self.working, self._cells, is_coded=self._crossed.is_coded)
                kernel = kernel.keeping_weights()
            else:
                products = list_products(kernel, self.working, self._cells, assembled and self._assembler.is_sparse)
            vector = [product for product in products[kernel.totals :] if product.right.part is ONES]
            places = [coordinates(product.left, self.starts) for product in vector]
            runner = CudaPass if key[1] else self._runner(kernel)
            self._prepared[key] = Prepared(products, runner(kernel, self.working, products), places)
        return self._prepared[key]

    def _for_sums(self, kernel: Kernel) -> Prepared:
        return self.prepared(kernel, kernel.has_matrix)

    def _runner(self, kernel: Kernel) -> Any:
        per_row = kernel.tape.numbers_per_row + max(matrix.panel.size for matrix in self.working)
        work = self.rows * (1 + self._fits) // 2  # a further fit shares the columns, and so counts as half
        if work < COMPILED_ROWS and self.rows * per_row < _COMPILED_NUMBERS:
            return ArrayPass
        from linkfit.design.compiled.plan import CompiledPass

        return CompiledPass

    def cost(self, kernel: Kernel) -> float:
        """A rough figure for a compiled pass, in nanoseconds a row, by which to choose between kernels."""
        parts = [(product.left.part, product.right.part, product.cells) for product in self._for_sums(kernel).products]
        dense = sum(left.size * (right.size + 8) for left, right, _ in parts if isinstance(left, ColumnPanel))
        scatters = sum(3 if cells else right.size for left, right, cells in parts if isinstance(left, Slot))
        reading = sum(0.2 * matrix.panel.size + 0.5 * len(matrix.slots) for matrix in self.matrices)
        return 0.015 * dense + 0.7 * scatters + reading + 0.1 * len(kernel.tape.steps) + 0.5

    def sums(
        self, kernel: Kernel, parameters: Array, data: Sequence[Column] = (), offsets: Sequence[Column] = ()
    ) -> Sums:
        """One pass over the rows. `offsets` stand in for the design's."""
        products, run, places = self._for_sums(kernel)
        values, rows = run(parameters, offsets or self.offsets, data)
        vector = np.zeros(self.size)
        for at, value in zip(places, values[kernel.totals :], strict=False):
            vector[at] += value
        edge = kernel.totals + len(places)
        matrix: Information | None = None
        if kernel.has_matrix and self._crossed:
            weights, rows = rows[: len(kernel.matrix)], rows[len(kernel.matrix) :]
            matrix = self._crossed(kernel, products[edge:], values[edge:], weights)
        elif kernel.has_matrix:
            matrix = self._assembler(products[edge:], values[edge:])
        return Sums(np.array(values[: kernel.totals]), vector, matrix, rows)

    @cached_property
    def _assembler(self) -> Assembler:
        return Assembler(self.matrices, self.starts)

    @cached_property
    def _crossed(self) -> CrossedAssembler | None:
        return CrossedAssembler.of(self.working, self.starts)

    def predictors(self, parameters: Array, offsets: bool = True) -> list[Column]:
        """Each predictor's value in each row, or one number where that is the same in every row."""
        used = self.offsets if offsets else (0.0,) * len(self.offsets)
        varying = tuple(not m.is_uniform or not isinstance(o, float) for m, o in zip(self.matrices, used, strict=True))
        rows = iter(self.sums(_predictor_kernel(varying), parameters, offsets=used).rows)
        return [
            next(rows) if varies else parameters[start : start + matrix.width] @ matrix.panel.columns + offset
            for varies, start, matrix, offset in zip(varying, self.starts, self.matrices, used, strict=False)
        ]

    def transposed(self, columns: Sequence[Column]) -> Array:
        """The sum over predictors of X_j' columns[j]."""
        return self.sums(_transposing_kernel(len(columns)), np.zeros(self.size), columns).vector

    def sparse(self, predictor: int) -> AnyMatrix:
        """A predictor's matrix, with a column for every parameter."""
        matrix = self.matrices[predictor].sparse()
        shifted = (matrix.data, matrix.indices + self.starts[predictor], matrix.indptr)
        return scipy.sparse.csr_array(shifted, shape=(self.rows, self.size))

    def take(self, pick: Picker) -> "Design":
        taken = {id(matrix): matrix.take(pick) for matrix in set(self.matrices)}
        return Design([taken[id(matrix)] for matrix in self.matrices], [pick(offset) for offset in self.offsets])

    def shifted(self, shifts: Sequence[Column]) -> "Design":
        """The same matrices, with these amounts added to the offsets."""
        design = Design(self.matrices, [offset + shift for offset, shift in zip(self.offsets, shifts, strict=True)])
        design._prepared, design._cells, design.working = self._prepared, self._cells, self.working
        design._crossed = self._crossed
        return design

    def blocks(self, numbers: int = 500_000) -> Iterator[slice]:
        """Runs of rows that hold about this many numbers, for work that copies its rows."""
        per_row = sum(matrix.panel.size + len(matrix.slots) for matrix in self.matrices)
        step = max(numbers // max(per_row, 1), 256)
        return (slice(start, start + step) for start in range(0, max(self.rows, 1), step))


@dataclass(frozen=True)
class Batch:
    """Some rows: their design, and the data columns that a likelihood's kernels read."""

    design: Design
    data: tuple[Column, ...]  # the outcome's columns, then the prior weight, then the frequency
    rows_are_independent: ClassVar[bool] = True

    @property
    def outcome(self) -> tuple[Column, ...]:
        return self.data[:-2]

    @property
    def weights(self) -> Column:
        return self.data[-2]

    @property
    def frequencies(self) -> Column:
        return self.data[-1]

    def count_rows(self) -> int:
        return self.design.rows

    def count_observations(self) -> float:
        """The rows, each as often as it occurred."""
        return float(np.broadcast_to(self.frequencies, self.design.rows).sum())

    def sums(self, kernel: Kernel, parameters: Array, extra: Sequence[Column] = ()) -> Sums:
        return self.design.sums(kernel, parameters, (*self.data, *extra))

    def independent(self, parameters: Array) -> "Batch":
        """Rows that, each taken alone, have this batch's residuals and scores at these parameters."""
        return self

    def bounding(self, parameters: Array) -> "Batch":
        """Rows whose family's bounds say which directions separate this batch, from where a search stalled."""
        return self

    def take(self, rows: Array | slice) -> "Batch":
        pick = Picker(rows)
        return Batch(self.design.take(pick), tuple(pick(column) for column in self.data))


@cache
def _predictor_kernel(wanted: tuple[bool, ...]) -> Kernel:
    return Kernel(lambda eta, _: Outputs(rows=[e for e, keep in zip(eta, wanted, strict=True) if keep]), len(wanted))


@cache
def _transposing_kernel(predictors: int) -> Kernel:
    return Kernel(lambda _, columns: Outputs(vector=dict(enumerate(columns))), predictors, predictors)
