"""Algebra on many small matrices at once.

A stack has the shape (rows, columns, count). With the long axis last, each entry is one contiguous array,
which is far quicker than NumPy's own batched routines when the matrices are 1 by 1 or 2 by 2.
"""

import numpy as np
import scipy

from linkfit.numerics.types import AnyMatrix, Array


def multiply(left: Array, right: Array) -> Array:
    """Each matrix of one stack times its own in another."""
    if len(right) == 1:
        return left * right
    return np.einsum("ab...,bc...->ac...", left, right)


def apply(stack: Array, vectors: Array) -> Array:
    """Each matrix times its own vector (or matrix): `vectors` has the shape (columns, count, ...)."""
    if len(vectors) == 1 and vectors.ndim <= 3:
        return (stack[:, 0] if vectors.ndim == 2 else stack[:, 0, :, None]) * vectors
    return np.einsum("abl,bl...->al...", stack, vectors)


def transpose(stack: Array) -> Array:
    return stack.swapaxes(0, 1)


def inverse_root(stack: Array) -> Array | None:
    """As `inverse_roots`, but None if any matrix is not positive definite."""
    root = inverse_roots(stack)
    return None if root.size and np.isnan(root[-1, -1].min()) else root


def inverse_roots(stack: Array) -> Array:
    """The lower triangular R with R A R' = I for each A. Its last row is NaN if A is not positive definite."""
    size = len(stack)
    root = np.zeros_like(stack)
    for j in range(size):
        pivot = stack[j, j]
        if j:
            row = apply(root[:j, :j], stack[:j, j])
            pivot = pivot - (row * row).sum(axis=0)
        if not pivot.min(initial=1.0) > 0:
            pivot = np.where(pivot > 0, pivot, np.nan)
        root[j, j] = 1 / np.sqrt(pivot)
        if j:
            root[j, :j] = -apply(transpose(root[:j, :j]), row) * root[j, j]
    return root


def independent(stack: Array, free: Array, floors: Array) -> Array:
    """Of the `free` columns (size, count) of some Gram matrices, those whose pivots are above their floors."""
    lower, kept = np.zeros_like(stack), free.copy()
    for j in range(len(stack)):
        column = stack[j:, j] - apply(lower[j:, :j], lower[j, :j])
        kept[j] &= column[0] > floors[j]
        lower[j:, j] = column * kept[j] / np.sqrt(np.where(kept[j], column[0], 1.0))
    return kept


def as_sparse(stack: Array) -> AnyMatrix:
    """The stack as one sparse matrix, in which entry (a, b) of matrix l sits at (a * count + l, b * count + l)."""
    size, _, count = stack.shape
    columns = np.tile(np.arange(size * count).reshape(size, count).T.ravel(), size)
    starts = np.arange(size * count + 1) * size
    return scipy.sparse.csr_array((stack.transpose(0, 2, 1).ravel(), columns, starts), shape=(size * count,) * 2)


def times_matrix(stack: Array, matrix: AnyMatrix) -> AnyMatrix:
    """`as_sparse(stack) @ matrix`, for a vector or a dense or sparse matrix."""
    size, _, count = stack.shape
    if isinstance(matrix, np.ndarray):
        return apply(stack, matrix.reshape(size, count, *matrix.shape[1:])).reshape(matrix.shape)
    if size == 1:
        scaled = matrix.data * np.repeat(stack[0, 0], np.diff(matrix.indptr))
        return scipy.sparse.csr_array((scaled, matrix.indices, matrix.indptr), shape=matrix.shape)
    return as_sparse(stack) @ matrix
