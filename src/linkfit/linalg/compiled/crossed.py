"""Loops over rows that each have one level of several factors."""

import numpy as np

from linkfit.numerics.compiled.jit import entry, inlined
from linkfit.numerics.types import Array


@entry
def counting_sort(codes: Array, starts: Array, order: Array) -> None:
    """Fill `order` with the rows by level, and `starts` (zeros, two longer than the levels) with where each begins."""
    for code in codes:
        starts[code + 2] += 1
    for level in range(2, len(starts)):
        starts[level] += starts[level - 1]
    for row, code in enumerate(codes):
        order[starts[code + 1]] = row
        starts[code + 1] += 1


@entry
def add_by_level(codes: Array, values: Array, totals: Array) -> None:
    """totals[code] += the row of `values`."""
    for j in range(values.shape[1]):
        for row, code in enumerate(codes):
            totals[code, j] += values[row, j]


@inlined
def _find(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@entry
def link_levels(first: Array, second: Array, present: Array, parents: Array) -> None:
    """Union and find: from `parents` = 0, 1, 2, ..., give each level the lowest one that the rows link it to."""
    for row in range(len(first)):
        if present[row] and parents[first[row]] != parents[second[row]]:
            a, b = _find(parents, parents[first[row]]), _find(parents, parents[second[row]])
            parents[first[row]] = parents[second[row]] = parents[max(a, b)] = min(a, b)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


@entry
def eliminated_product(
    starts: Array,
    stops: Array,
    others: tuple[Array, ...],
    weights: Array,
    predictors: tuple[int, ...],
    vector: Array,
    inverses: Array,
    shifts: Array,
    totals: Array,
    out: Array,
    gathered: Array,
) -> None:
    """A product with the Schur complement of the leading factor, in one sweep over rows that are sorted by it.

    With Z the other factors' columns, each leading level's `totals` become the sum of W Z `vector` over its rows.
    Its `shifts` gain `inverses` times those totals, and `out` gains Z'W (Z `vector` - shifts).
    `weights`, `vector` and `out` are flat, and `gathered` is room for one level's rows. The lengths of the two
    tuples are part of their types, so the compiler unrolls the loops over them.
    """
    size = np.uint64(len(predictors))
    for level in range(len(starts)):
        start, stop = starts[level], stops[level]
        for a in range(size):
            total = 0.0
            for row in range(start, stop):
                value = 0.0
                for b in range(size):
                    effects = 0.0
                    for codes in others:
                        effects += vector[codes[row] * size + b]
                    value += weights[(row * size + a) * size + b] * effects
                gathered[(row - start) * size + a] = value
                total += value
            totals[level, a] = total
        for a in range(size):
            for b in range(size):
                shifts[level, a] += inverses[level, a, b] * totals[level, b]
        for row in range(start, stop):
            for a in range(size):
                value = gathered[(row - start) * size + a]
                for b in range(size):
                    value -= weights[(row * size + a) * size + b] * shifts[level, b]
                for codes in others:
                    out[codes[row] * size + a] += value
