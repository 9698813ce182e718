"""Find a large matrix's dependent columns by projecting random vectors onto its null space."""

from collections.abc import Callable

import numpy as np

from linkfit.numerics.types import Array

_WIDTHS = (1, 6, 24)  # of the first blocks of probes; most matrices need only the first
_WIDEST = 64
_VANISHED = 1e-6  # the length of a projection, where that on any one null direction is standard normal
_FLAT = 1e-10  # the Rayleigh quotient of a null vector, against the diagonal
_NEGLIGIBLE = 1e-5  # an entry of the null vectors, against the largest


def hold_null_space(
    project: Callable[[Array, int], Array],
    product: Callable[[Array], Array],
    diagonal: Array,
    order: Array,
    free: Array,
) -> Array:
    """The mask `free`, less the columns that those before them in `order` explain.

    `project(free, count)` gives that many random vectors (columns) that are 0 where they are not free, and that
    `product` takes to 0 but for the error of a solve. Each round holds as many columns as it finds null vectors.
    """
    free, widths = free.copy(), iter(_WIDTHS)
    while True:
        probes = project(free, width := next(widths, _WIDEST))
        lengths, turn = np.linalg.eigh(probes.T @ (probes * diagonal[:, None]))
        if not (is_real := lengths > max(_VANISHED**2, _FLAT * lengths[-1])).any():
            return free
        basis = probes @ (turn[:, is_real] / np.sqrt(lengths[is_real]))
        quotients, turn = np.linalg.eigh(basis.T @ product(basis))
        candidates = order[free[order]]
        pivots = last_pivots((basis @ turn[:, quotients < _FLAT])[candidates])
        free[candidates[pivots]] = False
        if len(pivots) < width - 1:
            return free


def last_pivots(vectors: Array) -> list[int]:
    """From the last row back, each that is independent of those after it. They depend only on the columns' span."""
    vectors, pivots = np.linalg.qr(vectors)[0], []
    for _ in range(vectors.shape[1]):
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        pivots.append(pivot := int(np.flatnonzero(lengths > _NEGLIGIBLE * lengths.max())[-1]))
        direction = vectors[pivot] / lengths[pivot]
        vectors = vectors[:pivot] - np.outer(vectors[:pivot] @ direction, direction)
    return pivots
