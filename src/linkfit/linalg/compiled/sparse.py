"""Two products of a tall sparse matrix that SciPy can only reach through a far larger intermediate."""

import numpy as np
import scipy

from linkfit.numerics.compiled.jit import entry
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array

_SHARES = 2  # fixed, so that the order of the sums does not depend on the threads


def sparse_gram(matrix: AnyMatrix) -> Array:
    """M'M as a dense array."""
    starts, columns, values = _parts(matrix)

    def share(rows: tuple[int, int]) -> Array:
        half = np.zeros((matrix.shape[1],) * 2)
        _add_outer_products(starts[rows[0] : rows[1] + 1], columns, values, half)
        return half

    half = np.add(*in_parallel(share, _split(matrix.shape[0], _SHARES)))
    return half + half.T


def sparse_sampled_product(left: AnyMatrix, symmetric: Array, pattern: AnyMatrix) -> AnyMatrix:
    """The entries of `left @ symmetric` on a sparse pattern."""
    given, (starts, columns, _) = _parts(left), _parts(pattern)
    symmetric, out = np.ascontiguousarray(symmetric), np.empty(len(columns))
    in_parallel(lambda rows: _sample(*given, symmetric, starts, columns, out, *rows), _split(left.shape[0], 16))
    return scipy.sparse.csr_array((out, pattern.indices, pattern.indptr), shape=pattern.shape)


def _split(rows: int, count: int) -> list[tuple[int, int]]:
    return [(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def _parts(matrix: AnyMatrix) -> tuple[Array, Array, Array]:
    """Unsigned indices spare the loops a test for negative ones."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


@entry
def _add_outer_products(starts: Array, columns: Array, values: Array, half: Array) -> None:
    for row in range(len(starts) - 1):
        for a in range(starts[row], starts[row + 1]):
            target, value = half[columns[a]], values[a]
            for b in range(starts[row], a):
                target[columns[b]] += value * values[b]
            target[columns[a]] += 0.5 * value * value


@entry
def _sample(
    starts: Array,
    columns: Array,
    values: Array,
    symmetric: Array,
    wanted_starts: Array,
    wanted_columns: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    for row in range(first, last):
        for w in range(wanted_starts[row], wanted_starts[row + 1]):
            source, product = symmetric[wanted_columns[w]], 0.0
            for a in range(starts[row], starts[row + 1]):
                product += values[a] * source[columns[a]]
            out[w] = product
