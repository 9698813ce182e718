"""Factorizations of positive definite matrices: dense, and with block-diagonal parts eliminated first."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy

from linkfit.linalg import blocks
from linkfit.numerics.slices import slices
from linkfit.numerics.threads import blas_threads_for
from linkfit.numerics.types import AnyMatrix, Array

_TILE = 128
_RUN_NUMBERS = 400_000  # of the rows that are made dense at a time
_DENSE_NUMBERS = 4_000_000  # up to here a dense product beats loading the compiled sparse one


class Determinant(Protocol):
    """A positive definite matrix, in a form that gives solutions and its log determinant."""

    def solve(self, right: Array) -> Array: ...

    def logdet(self) -> float: ...


class Factorization(Determinant, Protocol):
    """A `Determinant` that also gives products with the inverse, and random draws."""

    def scatter(self, noise: Array) -> Array:
        """Turn columns of standard normals into draws whose covariance is the inverse."""

    def between(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """The diagonal of `left @ inverse @ right.T`, with the whole inverse."""


class Cholesky:
    """The lower triangular L for which L L' is a dense matrix."""

    def __init__(self, lower: Array):
        self.lower = lower

    @classmethod
    def of(cls, matrix: Array, overwrite: bool = False) -> "Cholesky | None":
        """The factorization, or None if the matrix is not positive definite. Only its upper triangle is read."""
        if not matrix.size:
            return cls(matrix)
        with blas_threads_for(len(matrix)):
            lower, failed = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=overwrite)
        # LAPACK lets a NaN through, but it always reaches the last pivot.
        return None if failed or not lower[-1, -1] > 0 else cls(lower)

    def solve(self, right: Array) -> Array:
        return scipy.linalg.lapack.dpotrs(self.lower, right, lower=True)[0] if right.size else right

    def logdet(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())

    def scatter(self, noise: Array) -> Array:
        return scipy.linalg.solve_triangular(self.lower, noise, trans="T", lower=True) if noise.size else noise

    def between(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        return bilinear_rows(left, self.inverse, right)

    @cached_property
    def inverse(self) -> Array:
        if not self.lower.size:
            return self.lower
        with blas_threads_for(len(self.lower)):
            return mirrored(scipy.linalg.lapack.dpotri(self.lower, lower=True)[0].T)


class Elimination:
    """A factorization of [[A, B], [B', C]] in which A is block diagonal.

    With R A R' = I and H = R B, all that is left to factorize is the Schur complement C - H'H.
    """

    def __init__(self, root: Array, half: AnyMatrix, rest: "Cholesky | Elimination"):
        self.root, self.half, self.rest = root, half, rest

    @classmethod
    def of(
        cls, leading: Array, border: AnyMatrix, rest: AnyMatrix, later: Sequence[tuple[int, int]] = ()
    ) -> "Elimination | None":
        """Factorize, or give None if the matrix is not positive definite.

        `later` lists the (size, count) of further stacks that lead the Schur complement in turn,
        as those of nested factors do.
        """
        if (root := blocks.inverse_root(leading)) is None:
            return None
        half = blocks.times_matrix(root, border)
        inner: Cholesky | Elimination | None
        if later:
            schur = scipy.sparse.csr_array(rest - half.T @ half)
            size, count = later[0]
            at, edge = np.arange(size * count).reshape(size, count), size * count
            stack = np.array([[schur[a, b] for b in at] for a in at])
            inner = cls.of(stack, schur[:edge, edge:], schur[edge:, edge:], later[1:])
        else:
            inner = Cholesky.of(_upper_complement(rest, half), overwrite=True)
        return None if inner is None else cls(root, half, inner)

    def solve(self, right: Array) -> Array:
        edge = self.half.shape[0]
        first = blocks.times_matrix(self.root, right[:edge])
        second = self.rest.solve(right[edge:] - self.half.T @ first)
        return np.concatenate([blocks.times_matrix(blocks.transpose(self.root), first - self.half @ second), second])

    def logdet(self) -> float:
        return self.rest.logdet() - 2 * float(np.log(self.root.diagonal()).sum())

    def scatter(self, noise: Array) -> Array:
        edge = self.half.shape[0]
        second = self.rest.scatter(noise[edge:])
        first = blocks.times_matrix(blocks.transpose(self.root), noise[:edge] - self.half @ second)
        return np.concatenate([first, second])

    def between(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """As for any factorization, but both matrices must be sparse."""
        edge = self.half.shape[0]
        if not edge:
            return self.rest.between(left, right)
        turn = blocks.as_sparse(self.root).T
        products = ((left[:, :edge] @ turn) * (right[:, :edge] @ turn)).sum(axis=1)
        if not self.half.shape[1]:
            return products
        if not isinstance(self.half, np.ndarray):
            return products + self.rest.between(
                *(side[:, edge:] - side[:, :edge] @ self.gain for side in (left, right))
            )
        # With B dense, so is each row once A is eliminated. The inverse's last columns spare it a product with S^-1.
        reducing, last_columns = self._dense_columns
        for run in slices(len(products), _RUN_NUMBERS // self.half.shape[1] + 1):
            products[run] += np.einsum("ij,ij->i", left[run] @ reducing, right[run] @ last_columns)
        return products

    @cached_property
    def _dense_columns(self) -> tuple[Array, Array]:
        """F = [-gain; I], and F S^-1."""
        inverse = self.rest.inverse
        return np.vstack([-self.gain, np.eye(len(inverse))]), np.vstack([self.border_inverse, inverse])

    @cached_property
    def gain(self) -> AnyMatrix:
        """A^-1 B."""
        return blocks.times_matrix(blocks.transpose(self.root), self.half)

    @cached_property
    def block_inverse(self) -> Array:
        """A^-1, as a stack."""
        return blocks.multiply(blocks.transpose(self.root), self.root)

    @cached_property
    def border_inverse(self) -> AnyMatrix:
        """The part of the whole inverse that lies where B does; if B is sparse, at least on its pattern."""
        if isinstance(self.half, np.ndarray) or not isinstance(self.rest, Cholesky):
            return -(self.gain @ self.rest.inverse)
        return -sampled_product(self.gain, self.rest.inverse, self.pattern)

    @cached_property
    def leading_inverse(self) -> Array:
        """The blocks of the whole inverse that lie where A's do."""
        size, _, count = self.root.shape
        if not self.half.shape[1]:
            return self.block_inverse
        parts = [slice(a * count, (a + 1) * count) for a in range(size)]
        spread = [[(self.border_inverse[a] * self.gain[b]).sum(axis=1) for b in parts] for a in parts]
        return self.block_inverse - np.array(spread)

    @cached_property
    def inverse(self) -> AnyMatrix:
        """The inverse, but with a sparse B only its entries on the matrix's own pattern."""
        leading, border = blocks.as_sparse(self.leading_inverse), self.border_inverse
        if not self.half.shape[1]:
            return leading
        return scipy.sparse.block_array([[leading, border], [border.T, self.rest.inverse]], format="csr")

    @property
    def pattern(self) -> AnyMatrix:
        """Where a sparse B has entries, in any row of the same block."""
        size, _, count = self.root.shape
        return self.gain if size == 1 else blocks.as_sparse(np.ones((size, size, count))) @ abs(self.gain)


def dense(matrix: AnyMatrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def unit_columns(size: int, positions: Array) -> Array:
    """The columns of the identity at these positions."""
    return 1.0 * (np.arange(size)[:, None] == positions)


def mirrored(matrix: Array) -> Array:
    """Copy the upper triangle over the lower, which holds zeros. Square by square, the transpose stays in cache."""
    for start in range(0, len(matrix), _TILE):
        rows = slice(start, start + _TILE)
        diagonal = matrix[rows, rows].diagonal().copy()
        matrix[rows, rows] += matrix[rows, rows].T
        np.fill_diagonal(matrix[rows, rows], diagonal)
        for columns in (slice(first, first + _TILE) for first in range(0, start, _TILE)):
            matrix[rows, columns] = matrix[columns, rows].T
    return matrix


def gram(matrix: AnyMatrix) -> Array:
    """M'M as a dense array."""
    if isinstance(matrix, np.ndarray) or not matrix.nnz:
        return dense(matrix.T @ matrix)
    from linkfit.linalg.compiled.sparse import add_upper_gram

    return mirrored(add_upper_gram(np.zeros((matrix.shape[1],) * 2), matrix, 1.0))


def _upper_complement(rest: AnyMatrix, half: AnyMatrix) -> Array:
    """A new array whose upper triangle is that of `rest` - `half`'`half`."""
    if isinstance(half, np.ndarray) and half.size:
        return dense(rest) - gram(half)
    upper = rest.copy() if isinstance(rest, np.ndarray) else rest.toarray("C")
    if not half.size:
        return upper
    from linkfit.linalg.compiled.sparse import add_upper_gram

    return add_upper_gram(upper, half, -1.0)


def sampled_product(left: AnyMatrix, symmetric: Array, pattern: AnyMatrix) -> AnyMatrix:
    """The entries of `left @ symmetric` on a sparse pattern."""
    if not pattern.nnz:
        return pattern.copy()
    from linkfit.linalg.compiled.sparse import sparse_sampled_product

    return sparse_sampled_product(left, symmetric, pattern)


def bilinear_rows(left: AnyMatrix, symmetric: Array, right: AnyMatrix) -> Array:
    """The diagonal of `left @ symmetric @ right.T`."""
    if isinstance(left, np.ndarray) or left.shape[0] * len(symmetric) <= _DENSE_NUMBERS:
        return np.einsum("ij,ij->i", left @ symmetric, dense(right))
    product = sampled_product(left, symmetric, right)
    product.data *= right.data
    return product.sum(axis=1)


def dependent_columns(matrix: Array, floors: Array) -> Array:
    """Mark the columns of a Gram matrix whose pivot, given the earlier unmarked ones, is not above its floor."""
    whole = Cholesky.of(matrix)
    dependent = np.zeros(len(matrix), bool)
    if whole is not None and (whole.lower.diagonal() ** 2 > floors).all():
        return dependent
    lower = np.zeros_like(matrix)
    for j in range(len(matrix)):
        column = matrix[j:, j] - lower[j:, :j] @ lower[j, :j]
        if column[0] > floors[j]:
            lower[j:, j] = column / np.sqrt(column[0])
        else:
            dependent[j] = True
    return dependent
