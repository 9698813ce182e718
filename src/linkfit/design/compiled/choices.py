"""Sums over sets that each choose one of their rows, where a row is only a level of one factor, as in a race.

A row's chance is its level's strength over the total of its set's, so no row needs an exponential of its own.
"""

import math

from linkfit.numerics.compiled.jit import entry
from linkfit.numerics.types import Array

_TILE = 32  # rows and columns that are transposed together, so that they stay in cache


@entry
def expect_choices(starts: Array, weights: Array, levels: Array, strengths: Array, totals: Array, out: Array) -> float:
    """Fill in each set's total strength, add w / total to `out` for each of its levels, and return Σ w log(total)."""
    logarithms = 0.0
    for s in range(len(weights)):
        total = 0.0
        for a in range(starts[s], starts[s + 1]):
            total += strengths[levels[a]]
        totals[s], share = total, weights[s] / total
        logarithms += weights[s] * math.log(total)
        for a in range(starts[s], starts[s + 1]):
            out[levels[a]] += share
    return logarithms


@entry
def choice_information(
    starts: Array, weights: Array, levels: Array, strengths: Array, totals: Array, out: Array
) -> None:
    """Fill a matrix of zeros with Σ w (diag(p) - p p') over the sets, which is the Laplacian of a weighted graph."""
    for s in range(len(weights)):
        for a in range(starts[s], starts[s + 1]):
            line, weight = out[levels[a]], weights[s] * strengths[levels[a]] / totals[s] ** 2
            for b in range(a + 1, starts[s + 1]):
                line[levels[b]] -= weight * strengths[levels[b]]
    size = len(out)
    for top in range(0, size, _TILE):
        for left in range(top, size, _TILE):
            for i in range(top, min(top + _TILE, size)):
                for j in range(max(left, i + 1), min(left + _TILE, size)):
                    out[i, j] = out[j, i] = out[i, j] + out[j, i]
    for i in range(size):
        out[i, i] = total = 0.0
        for j in range(size):
            total -= out[i, j]
        out[i, i] = total
