"""Two products of a tall sparse matrix that SciPy can only reach through a far larger intermediate."""

import numpy as np
import scipy

from linkfit.numerics.compiled.jit import entry, summing
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array, SparseRows

_RUNS = 16  # of columns, for the threads to share; each entry is summed by one, so their number changes no digit


def add_upper_gram(target: Array, matrix: AnyMatrix, sign: float) -> Array:
    """Add sign · M'M to the upper triangle of a dense array, and return that."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows, columns = _parts(matrix), _by_column(matrix)
    in_parallel(lambda run: _add_products(rows, columns, sign, target, *run), _runs(matrix.shape[1]))
    return target


def sparse_sampled_product(left: AnyMatrix, symmetric: Array, pattern: AnyMatrix) -> AnyMatrix:
    """The entries of `left @ symmetric` on a sparse pattern."""
    rows, columns = _parts(left), _by_column(pattern)
    symmetric, out = np.ascontiguousarray(symmetric), np.empty(len(pattern.indices))
    in_parallel(lambda run: _sample(rows, columns, symmetric, out, *run), _runs(pattern.shape[1]))
    return scipy.sparse.csr_array((out, pattern.indices, pattern.indptr), shape=pattern.shape)


def _runs(count: int) -> list[tuple[int, int]]:
    return [(count * i // _RUNS, count * (i + 1) // _RUNS) for i in range(_RUNS)]


def _parts(matrix: AnyMatrix) -> SparseRows:
    """Unsigned indices spare the loops a test for negative ones."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


def _by_column(matrix: AnyMatrix) -> SparseRows:
    """The columns' starts, and each entry's row and its place among the rows' entries.

    Column by column, the one row of the dense matrix that is read or written stays in cache.
    """
    places = np.arange(len(matrix.indices), dtype=np.uint64)
    return _parts(scipy.sparse.csr_array((places, matrix.indices, matrix.indptr), shape=matrix.shape).tocsc())


@entry
def _add_products(by_row: SparseRows, by_column: SparseRows, sign: float, target: Array, first: int, last: int) -> None:
    (starts, columns, values), (column_starts, rows, places) = by_row, by_column
    for column in range(first, last):
        line = target[column]
        for w in range(column_starts[column], column_starts[column + 1]):
            value = sign * values[places[w]]
            for b in range(places[w], starts[1:][rows[w]]):
                line[columns[b]] += value * values[b]


@entry
def _sample(by_row: SparseRows, by_column: SparseRows, symmetric: Array, out: Array, first: int, last: int) -> None:
    (starts, columns, values), (column_starts, rows, places) = by_row, by_column
    for column in range(first, last):
        line = symmetric[column]
        for w in range(column_starts[column], column_starts[column + 1]):
            out[places[w]] = _gathered(columns, values, line, starts[rows[w]], starts[1:][rows[w]])


@summing
def _gathered(columns: Array, values: Array, line: Array, start: int, stop: int) -> float:
    total = 0.0
    for a in range(start, stop):
        total += values[a] * line[columns[a]]
    return total
