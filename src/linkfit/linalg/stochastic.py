"""A stand-in for the factorization of a sparse matrix H that would fill in too far.

Solves are exact, by conjugate gradients. The log determinant and the inverse's entries are estimated from a few
seeded random vectors z. With R H R' = A = I - B, where R undoes H's diagonal blocks,

    log det A = -½ tr B² + E z'(log A + B + ½B²) z
    A⁻¹ = I + B + E y y',   y = B A^(-½) z

so that only the small last terms are random. One run of Lanczos's method from each z gives both.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.errors import FitError
from linkfit.linalg import blocks
from linkfit.linalg.conjugate_gradients import IndefiniteError, conjugate_gradients
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array

PROBES = 16
_SEED = 0
_LANCZOS_TOLERANCE = 1e-5  # the relative residual that conjugate gradients would have at the last step
_DRAW_TOLERANCE = 3e-3  # the same for random draws, whose own noise is far greater
_LANCZOS_STEPS = 400
_COLUMNS = 9  # of one thread's product
_ENTRIES = 200_000  # gathered at a time
_EXACT_FROM = 64  # entries in a row of weights, from which its variance is worth a solve


class Probed(NamedTuple):
    """What the random vectors show."""

    logdet: float  # of A
    error: float  # that estimate's standard error
    samples: Array  # columns R'y, scaled so that the sum of their outer products is the mean


class StochasticFactorization(ABC):
    """Solves with H by conjugate gradients, and estimates its log determinant and inverse from random probes."""

    solve_tolerance = 1e-10

    @abstractmethod
    def _whitened(self, columns: Array) -> Array:
        """R times each column."""

    @abstractmethod
    def _coloured(self, columns: Array) -> Array:
        """R' times each column."""

    @abstractmethod
    def _coupled(self, columns: Array) -> Array:
        """B times each column."""

    @abstractmethod
    def _sampled_products(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """As `between`, from the estimated entries."""

    @abstractmethod
    def logdet(self) -> float: ...

    @abstractmethod
    def entries(self, rows: Array, columns: Array) -> Array:
        """The inverse at these places."""

    @cached_property
    @abstractmethod
    def probed(self) -> Probed: ...

    def _times(self, columns: Array) -> Array:
        """A times each column."""
        return columns - self._coupled(columns)

    def solve(self, right: Array) -> Array:
        def solved(columns: Array) -> Array:
            return conjugate_gradients(
                lambda rows: self._times(rows.T).T, lambda rows: rows, columns.T, self.solve_tolerance
            ).T

        if not right.size:
            return right
        scaled = self._whitened(right.reshape(len(right), -1))
        return self._coloured(np.hstack(in_parallel(solved, shared_out(scaled)))).reshape(right.shape)

    def scatter(self, noise: Array) -> Array:
        found = in_parallel(
            partial(self._lanczos, tolerance=_DRAW_TOLERANCE), shared_out(noise.reshape(len(noise), -1))
        )
        return self._coloured(np.hstack([draws for draws, _ in found])).reshape(noise.shape)

    def _lanczos(self, columns: Array, tolerance: float = _LANCZOS_TOLERANCE) -> tuple[Array, Array]:
        """A^(-½) z and z' log(A) z, for each column z."""
        norms = np.linalg.norm(columns, axis=0)
        vector, previous = columns / np.where(norms > 0, norms, 1.0), np.zeros(columns.shape)
        basis: list[Array] = []
        diagonal, beside = [], [np.zeros(len(norms))]
        pivot, residual = np.ones(len(norms)), np.ones(len(norms))
        while residual.max() > tolerance:
            if len(basis) == _LANCZOS_STEPS:
                raise FitError(
                    "Some levels of the crossed factors are so weakly linked to the rest that the iterative method "
                    "does not settle. Merge rare levels, or fit the linked parts separately."
                )
            basis.append(vector.astype(np.float32))
            image = self._times(vector) - beside[-1] * previous
            diagonal.append(np.where(vector.any(axis=0), np.einsum("ij,ij->j", vector, image), 1.0))
            image -= diagonal[-1] * vector
            if not (pivot := diagonal[-1] - beside[-1] ** 2 / pivot).min() > 0:
                raise IndefiniteError("The curvature of the group effects is not positive definite.")
            length = np.sqrt(np.einsum("ij,ij->j", image, image))
            residual *= length / pivot
            beside.append(np.where(residual > tolerance**2, length, 0.0))  # a finished column rests
            vector, previous = image * np.divide(1, length, out=np.zeros(len(length)), where=beside[-1] > 0), vector
        weights, logarithms = np.empty((len(basis), len(norms))), np.empty(len(norms))
        for j, (main, off) in enumerate(zip(np.transpose(diagonal), np.transpose(beside), strict=True)):
            values, vectors = scipy.linalg.eigh_tridiagonal(main, off[1:-1])
            weights[:, j], logarithms[j] = vectors @ (vectors[0] / np.sqrt(values)), vectors[0] ** 2 @ np.log(values)
        draws = np.zeros(columns.shape)
        for each, weight in zip(basis, weights * norms, strict=True):
            draws += each * weight
        return draws, logarithms * norms**2

    def between(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        left, right = scipy.sparse.csr_array(left), scipy.sparse.csr_array(right)
        products, is_long = np.empty(left.shape[0]), np.diff(left.indptr) >= _EXACT_FROM
        short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
        for run in np.array_split(short, 1 + len(short) * _EXACT_FROM // _ENTRIES):
            products[run] = self._sampled_products(left[run], right[run])
        for run in np.array_split(long, 1 + len(long) // _EXACT_FROM):
            products[run] = (left[run] * self.solve(right[run].toarray().T).T).sum(axis=1)
        return products


class BlockFactorization(StochasticFactorization):
    """R undoes blocks. `shapes` are the (size, count) of the stacks of blocks along the diagonal, one after another."""

    def __init__(self, root: AnyMatrix, coupling: AnyMatrix, shapes: Sequence[tuple[int, int]]):
        self.root, self.coupling, self.shapes = root, coupling, shapes  # R and B

    @classmethod
    def of(cls, diagonal: Sequence[Array], others: AnyMatrix) -> "BlockFactorization | None":
        """From the stacks on H's diagonal and its other entries. None if a block is not positive definite."""
        roots = [blocks.inverse_root(stack) for stack in diagonal]
        if any(root is None for root in roots):
            return None
        root = scipy.sparse.block_diag([blocks.as_sparse(each) for each in roots if each is not None], "csr")
        root.eliminate_zeros()
        return cls(root, _congruent(root, others, -1.0), [stack.shape[1:] for stack in diagonal])

    def _whitened(self, columns: Array) -> Array:
        return self.root @ columns

    def _coloured(self, columns: Array) -> Array:
        return self.root.T @ columns

    def _coupled(self, columns: Array) -> Array:
        return self.coupling @ columns

    def logdet(self) -> float:
        return self.probed.logdet - 2 * float(np.log(self.root.diagonal()).sum())

    @cached_property
    def probed(self) -> Probed:
        """A common shift of a stack's levels is the direction in which A is smallest, so those are probed exactly."""
        size, counts = self.root.shape[0], [count for size, count in self.shapes for _ in range(size)]
        shifts = np.zeros((size, len(counts)))
        shifts[np.arange(size), np.repeat(np.arange(len(counts)), counts)] = 1 / self.root.diagonal()
        shifts /= np.linalg.norm(shifts, axis=0)
        signs = random_signs(size, PROBES)
        probes = np.hstack([signs - shifts @ (shifts.T @ signs), shifts])

        def probe(columns: Array) -> tuple[Array, Array]:
            (draws, logarithms), once = self._lanczos(columns), self.coupling @ columns
            return self.coupling @ draws, logarithms + ((columns + 0.5 * once) * once).sum(axis=0)

        samples, remainders = map(np.hstack, zip(*in_parallel(probe, shared_out(probes)), strict=True))
        logdet = remainders.sum() - 0.5 * self.coupling.data @ self.coupling.data
        return Probed(float(logdet), float(remainders[:PROBES].std(ddof=1) * np.sqrt(PROBES)), self.root.T @ samples)

    @cached_property
    def _blocks_inverse(self) -> AnyMatrix:
        return scipy.sparse.csr_array(self.root.T @ self.root)

    @cached_property
    def _near_inverse(self) -> AnyMatrix:
        """R'(I + B)R."""
        near = self._blocks_inverse + _congruent(scipy.sparse.csr_array(self.root.T), self.coupling)
        near.sort_indices()
        return near

    def entries(self, rows: Array, columns: Array) -> Array:
        samples = self.probed.samples

        def sampled(start: int) -> Array:
            run = slice(start, start + _ENTRIES)
            return np.einsum("ij,ij->i", samples[rows[run]], samples[columns[run]])

        return self._near_inverse[rows, columns] + np.concatenate(in_parallel(sampled, range(0, len(rows), _ENTRIES)))

    def block_entries(self, rows: Array, columns: Array) -> Array:
        """The same, more quickly, for places within the diagonal blocks."""
        samples = self.probed.samples
        return self._blocks_inverse[rows, columns] + np.einsum("ij,ij->i", samples[rows], samples[columns])

    def _sampled_products(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        samples = self.probed.samples
        return (left @ self._near_inverse * right).sum(axis=1) + np.einsum("ij,ij->i", left @ samples, right @ samples)


def random_signs(size: int, count: int) -> Array:
    """Seeded columns, the sum of whose outer products is the identity on average."""
    return np.random.default_rng(_SEED).choice([-1.0, 1.0], (size, count)) / np.sqrt(count)


def _congruent(root: AnyMatrix, matrix: AnyMatrix, scale: float = 1.0) -> AnyMatrix:
    """scale · R M R'."""
    if root.nnz > root.shape[0]:
        return scipy.sparse.csr_array(scale * root @ matrix @ root.T)
    diagonal = root.diagonal()
    values = matrix.data * np.repeat(scale * diagonal, np.diff(matrix.indptr)) * diagonal[matrix.indices]
    return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def shared_out(columns: Array) -> list[Array]:
    """At least two runs of columns where there are two, so that each thread has one."""
    count = min(max(-(-columns.shape[1] // _COLUMNS), 2), columns.shape[1])
    return [np.ascontiguousarray(run) for run in np.array_split(columns, count, axis=1)]
