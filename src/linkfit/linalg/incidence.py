"""The levels that each row has in several factors: the pattern of a matrix Z'WZ that is never formed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise, permutations
from typing import Any

import numpy as np
import scipy

from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array

_SHARE_ROWS = 100_000
_MOST_SHARES = 8
_SPARSE_ENTRIES = 2  # for each row, up to which a Schur complement is quicker written out than swept


def _loops() -> Any:
    """Loaded on first use, so that small fits never load Numba."""
    from linkfit.linalg.compiled import crossed

    return crossed


class Incidence:
    """Rows sorted by the first factor, which is the largest. Levels are numbered through all the factors in turn."""

    def __init__(self, codes: Sequence[Array], sizes: Sequence[int]):
        self.sizes, self.edges, self.rows = tuple(sizes), [0, *accumulate(sizes)], len(codes[0])
        starts, self.order = np.zeros(sizes[0] + 2, np.uint64), np.empty(self.rows, np.intp)
        _loops().counting_sort(_unsigned(codes[0]), starts, self.order)
        self._starts = starts[:-1]
        self._most_rows = int(np.diff(self._starts).max())
        self.levels = in_parallel(
            lambda f: _unsigned(codes[f]).take(self.order) + np.uint32(self.edges[f]), range(len(sizes))
        )
        self._components: dict[tuple[int, int], Array] = {}

    @property
    def codes(self) -> list[Array]:
        """Each factor's codes, in the sorted order."""
        return [levels - np.uint32(edge) for levels, edge in zip(self.levels, self.edges, strict=False)]

    def span(self, factor: int) -> slice:
        return slice(self.edges[factor], self.edges[factor + 1])

    def totals(self, values: Array) -> Array:
        """For each level, the sum of these values (rows, ...) over its rows."""
        totals = np.zeros((self.edges[-1], *values.shape[1:]))
        flat = totals.reshape(len(totals), -1)
        values = values.reshape(self.rows, flat.shape[1])
        in_parallel(lambda levels: _loops().add_by_level(levels, values, flat), self.levels)
        return totals

    def components(self, first: int, second: int, present: Array | None = None) -> Array:
        """For each level, the lowest one that rows link it to through these two factors. `present` picks the rows."""
        if present is not None and not present.all():
            return self._linked(first, second, present)
        if (first, second) not in self._components:
            self._components[first, second] = self._linked(first, second, np.ones(self.rows, bool))
        return self._components[first, second]

    def _linked(self, first: int, second: int, present: Array) -> Array:
        parents = np.arange(self.edges[-1], dtype=np.uint32)
        _loops().link_levels(self.levels[first], self.levels[second], present, parents)
        return parents

    def eliminated_product(self, weights: Array, vectors: Array, inverses: Array, shifts: Array) -> tuple[Array, Array]:
        """With Z₁ the first factor's columns and Z the others', t = Z₁'WZv and Z'W (Zv - Z₁ (shift + inverse t)).

        `vectors` and `shifts` have the shape (count, levels, predictors), and the shifts are overwritten.
        """
        vectors, totals = np.ascontiguousarray(vectors), np.empty_like(shifts)
        starts, stops, shares = self._starts[:-1], self._starts[1:], self._shares
        sums = np.zeros((len(shares), *vectors.shape))
        product, fixed = _loops().eliminated_product, (self._others, weights.ravel(), (0,) * weights.shape[1])

        def sweep(task: tuple[int, int]) -> None:
            i, at = task[1], shares[task[0]]
            by_level, room = (inverses[at], shifts[i, at], totals[i, at]), np.empty(self._most_rows * weights.shape[1])
            product(starts[at], stops[at], *fixed, vectors[i].ravel(), *by_level, sums[task].ravel(), room)

        in_parallel(sweep, list(np.ndindex(sums.shape[:2])))
        return totals, sums.sum(axis=0)

    @cached_property
    def has_sparse_complement(self) -> bool:
        """Whether the first factor's levels each meet few of the others', so that eliminating them fills little in."""
        met = (self._moves[self._moves > 0] + 1.0) * (len(self.sizes) - 1)
        return bool(met @ met <= _SPARSE_ENTRIES * self.rows)

    def complement(self, weights: Array, inverses: Array) -> AnyMatrix:
        """The matrix that `eliminated_product` multiplies by, for one predictor. An inverse of 0 marks a held level.

        A free level whose rows all have the same other levels absorbs them exactly, so they are left out.
        """
        chosen, lengths = (self._moves > 0) | (inverses == 0), np.diff(self._starts).astype(np.intp)
        rows, count, size = np.flatnonzero(chosen.repeat(lengths)), len(self._others), self.edges[-1] - self.sizes[0]
        levels, weights = [each.view(np.int32)[rows] for each in self._others], weights[rows]
        starts = count * np.append(0, lengths[chosen].cumsum())
        met = scipy.sparse.csr_array(
            (weights.repeat(count), np.column_stack(levels).ravel(), starts), (len(starts) - 1, size)
        )
        met.sum_duplicates()
        among = scipy.sparse.diags_array(met.sum(axis=0), format="csr")
        for pair in permutations(levels, 2):
            among += scipy.sparse.csr_array((weights, pair), among.shape)
        return among - met.T.tocsr() @ (scipy.sparse.diags_array(inverses[chosen]) @ met)

    @cached_property
    def _moves(self) -> Array:
        """For each of the first factor's levels, how often another factor changes from one of its rows to the next."""
        differs = np.any([levels[1:] != levels[:-1] for levels in self.levels[1:]], axis=0)
        leading = self.levels[0]
        return np.bincount(leading[1:][differs & (leading[1:] == leading[:-1])], minlength=self.sizes[0])

    @cached_property
    def _shares(self) -> list[slice]:
        """Of the first factor's levels, for threads. They depend on the rows alone, and so does every digit."""
        count = min(1 << max(self.rows // _SHARE_ROWS, 1).bit_length() - 1, _MOST_SHARES)
        cuts = np.searchsorted(self._starts[1:], np.arange(1, count, dtype=np.uint64) * self.rows // count).tolist()
        return [slice(*ends) for ends in pairwise([0, *cuts, self.sizes[0]])]

    @cached_property
    def _others(self) -> tuple[Array, ...]:
        """The other factors' levels, numbered without the first's."""
        return tuple(levels - np.uint32(self.sizes[0]) for levels in self.levels[1:])


def _unsigned(codes: Array) -> Array:
    """Unsigned indices spare the loops a test for negative ones."""
    return np.ascontiguousarray(codes, np.int32).view(np.uint32)


def pooled(parts: Sequence[tuple[Incidence, Array]]) -> tuple[Incidence, Array]:
    """Several sets of rows and their weights as one, in which the rows that have the same levels are added up."""
    codes = [np.concatenate(each) for each in zip(*(incidence.codes for incidence, _ in parts), strict=True)]
    weights, order = np.concatenate([weights for _, weights in parts]), np.lexsort(codes[::-1])
    codes = [each[order] for each in codes]
    firsts = np.flatnonzero(np.any([np.diff(each, prepend=-1) != 0 for each in codes], axis=0))
    return Incidence([each[firsts] for each in codes], parts[0][0].sizes), np.add.reduceat(weights[order], firsts)
