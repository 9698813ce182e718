"""A stand-in for the factorization of H = P + O, where P links levels along chains and O joins different chains.

O's entries may lie at random, and would then fill any factor in. But P is tridiagonal, so R P R' = I costs one
sweep. With R H R' = A = I - B, x = A^(-½) z and y = B x for random vectors z, as in `linalg.stochastic`,

    log det A = E z'(log A + B) z           because tr B = 0
    A⁻¹ = I + B + E y y' = I + E y x'

The first form of the inverse serves within a chain, where B is 0, and the second between chains.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from linkfit.linalg.sparse_cholesky import SparsePattern, envelope_work
from linkfit.linalg.stochastic import Probed, StochasticFactorization, random_signs, shared_out
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array

_EXACT_WORK = 5e8  # multiplications, by the envelope's bound, up to which a sparse factor is affordable
# A larger matrix averages over more rows, so it needs fewer random vectors.
_PROBED_NUMBERS, _FEWEST_PROBES, _MOST_PROBES = 750_000, 8, 64
_LANCZOS_TOLERANCE = 1e-3  # far below the random vectors' own noise


def fills_in(pattern: SparsePattern) -> bool:
    """Whether a sparse factor of such a matrix would cost too much."""
    rows, columns, size = pattern.rows, pattern.columns, pattern.size
    return size**3 / 3 > _EXACT_WORK and envelope_work(rows, columns, size, 0) > _EXACT_WORK


class ChainPattern:
    """The entries of a `SparsePattern`, sorted into P's and O's. Each row follows its parent, or is its own."""

    def __init__(self, pattern: SparsePattern, parents: Array):
        heads, depths = parents, 1 * (parents != np.arange(len(parents)))
        while (further := depths[heads]).any():
            heads, depths = heads[heads], depths + further
        self.order = np.lexsort((depths, heads))
        self.chains, self.ranks = heads[self.order], np.argsort(self.order).astype(np.int32)
        rows, columns = self.ranks[pattern.rows], self.ranks[pattern.columns]
        is_within = self.chains[rows] == self.chains[columns]
        # P's entries are added up as its diagonal, followed by each row's link to the one before.
        self._within = np.flatnonzero(is_within)
        self._places = (np.maximum(rows, columns) + len(parents) * (rows != columns))[self._within]
        across = np.flatnonzero(~is_within)
        ends = np.append(rows[across], columns[across]), np.append(columns[across], rows[across])
        by_row = np.argsort(ends[0])
        self._across = np.tile(across, 2)[by_row]
        self._structure = ends[1][by_row], np.bincount(ends[0] + 1, minlength=len(parents) + 1).cumsum(dtype=np.int32)

    def factorize(self, values: Array) -> "ChainFactorization | None":
        """None if P is not positive definite."""
        size = len(self.order)
        half, links = np.bincount(self._places, values[self._within], 2 * size).reshape(2, size)
        pivots, multiples, failed = scipy.linalg.lapack.dpttrf(2 * half, links[1:])
        if failed or not np.isfinite(pivots).all():
            return None
        others = scipy.sparse.csr_array((-values[self._across], *self._structure), shape=(size, size))
        return ChainFactorization(self, np.append(0.0, -multiples), pivots**-0.5, others)


class ChainFactorization(StochasticFactorization):
    """Within it, rows are in the order of the chains. `carried` and `scales` give R, and `others` is -O."""

    solve_tolerance = 1e-6  # Newton's method mends the rest

    def __init__(self, pattern: ChainPattern, carried: Array, scales: Array, others: AnyMatrix):
        self.pattern, self.carried, self.scales, self.others = pattern, carried, scales, others

    def _coloured_in_order(self, columns: Array) -> Array:
        from linkfit.linalg.compiled.chains import colour

        colour(self.carried, self.scales, np.ascontiguousarray(columns), found := np.empty(columns.shape))
        return found

    def _whitened_in_place(self, columns: Array) -> Array:
        from linkfit.linalg.compiled.chains import whiten

        whiten(self.carried, self.scales, columns)
        return columns

    def _whitened(self, columns: Array) -> Array:
        return self._whitened_in_place(np.ascontiguousarray(columns[self.pattern.order], float))

    def _coloured(self, columns: Array) -> Array:
        return self._coloured_in_order(columns)[self.pattern.ranks]

    def _coupled(self, columns: Array) -> Array:
        return self._whitened_in_place(self.others @ self._coloured_in_order(columns))

    def logdet(self) -> float:
        return self.probed.logdet - 2 * float(np.log(self.scales).sum())

    @cached_property
    def probed(self) -> Probed:
        """Its samples are R'x and R'y, stacked."""
        size = len(self.scales)
        count = int(np.clip(_PROBED_NUMBERS // size, _FEWEST_PROBES, _MOST_PROBES))

        def probe(columns: Array) -> tuple[Array, Array]:
            draws, logarithms = self._lanczos(columns, _LANCZOS_TOLERANCE)
            samples = np.array([self._coloured_in_order(each) for each in (draws, self._coupled(draws))])
            return samples, logarithms + np.einsum("ij,ij->j", columns, self._coupled(columns))

        samples, parts = zip(*in_parallel(probe, shared_out(random_signs(size, count))), strict=True)
        remainders = np.concatenate(parts)
        error = remainders.std(ddof=1) * np.sqrt(count)
        return Probed(float(remainders.sum()), float(error), np.concatenate(samples, axis=2))

    @cached_property
    def _inverse(self) -> Any:
        from linkfit.linalg.compiled.chains import chain_variances

        chain_variances(self.carried, variances := self.scales**2)
        return self.pattern.chains, self.carried, variances, *self.probed.samples

    def entries(self, rows: Array, columns: Array) -> Array:
        from linkfit.linalg.compiled.chains import inverse_entries

        ranks = self.pattern.ranks
        inverse_entries(self._inverse, ranks[rows], ranks[columns], found := np.empty(len(rows)))
        return found

    def _sampled_products(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        from linkfit.linalg.compiled.chains import inverse_products

        first, second = (
            (m.indptr.astype(np.int64), self.pattern.ranks[m.indices], 1.0 * m.data) for m in (left, right)
        )
        inverse_products(self._inverse, first, second, found := np.zeros(left.shape[0]))
        return found
