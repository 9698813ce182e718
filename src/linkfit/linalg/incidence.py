"""The levels that each row has in several factors: the pattern of a matrix Z'WZ that is never formed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_SHARE_ROWS = 100_000
_MOST_SHARES = 8


def _loops() -> Any:
    """Loaded on first use, so that small fits never load Numba."""
    from linkfit.linalg.compiled import crossed

    return crossed


class Runs(NamedTuple):
    """Runs of sorted rows, and their shares for threads. Those depend on the rows alone, and so does every digit."""

    starts: Array
    stops: Array
    shares: list[slice]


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

    def eliminated_product(
        self, weights: Array, vectors: Array, inverses: Array, shifts: Array, runs: Runs | None = None
    ) -> tuple[Array, Array]:
        """With Z₁ the first factor's columns and Z the others', t = Z₁'WZv and Z'W (Zv - Z₁ (shift + inverse t)).

        `vectors` and `shifts` have the shape (count, levels, predictors), and the shifts are overwritten. With
        `runs`, only those levels of the first factor count, and the inverses, shifts and t are theirs.
        """
        vectors, totals = np.ascontiguousarray(vectors), np.empty_like(shifts)
        starts, stops, shares = runs or self._all_runs
        sums = np.zeros((len(shares), *vectors.shape))
        product, fixed = _loops().eliminated_product, (self._others, weights.ravel(), (0,) * weights.shape[1])

        def sweep(task: tuple[int, int]) -> None:
            i, at = task[1], shares[task[0]]
            by_level, room = (inverses[at], shifts[i, at], totals[i, at]), np.empty(self._most_rows * weights.shape[1])
            product(starts[at], stops[at], *fixed, vectors[i].ravel(), *by_level, sums[task].ravel(), room)

        in_parallel(sweep, list(np.ndindex(sums.shape[:2])))
        return totals, sums.sum(axis=0)

    def runs(self, chosen: Array | slice) -> Runs:
        """The rows of these levels of the first factor."""
        starts, stops = self._starts[:-1][chosen], self._starts[1:][chosen]
        reached = np.cumsum(stops - starts)
        rows = int(reached[-1]) if len(reached) else 0
        count = min(1 << max(rows // _SHARE_ROWS, 1).bit_length() - 1, _MOST_SHARES)
        cuts = np.searchsorted(reached, np.arange(1, count) * rows // count).tolist()
        return Runs(starts, stops, [slice(*ends) for ends in pairwise([0, *cuts, len(starts)])])

    @cached_property
    def linking(self) -> Array:
        """Marks the first factor's levels whose rows differ in some other factor, as a worker's do who changes firm."""
        differs = np.any([levels[1:] != levels[:-1] for levels in self.levels[1:]], axis=0)
        leading = self.levels[0]
        return np.bincount(leading[1:][differs & (leading[1:] == leading[:-1])], minlength=self.sizes[0]) > 0

    @cached_property
    def _all_runs(self) -> Runs:
        return self.runs(slice(None))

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
