"""The information in choices among the levels of one factor, which is the Laplacian of a weighted graph."""

from linkfit.numerics.compiled.jit import entry
from linkfit.numerics.types import Array

_TILE = 32  # rows and columns that are transposed together, so that they stay in cache


@entry
def choice_information(starts: Array, weights: Array, levels: Array, chances: Array, out: Array) -> None:
    """Fill a matrix of zeros with Σ w (diag(p) - p p') over the sets, each of whose rows has a level and a chance p."""
    for s in range(len(weights)):
        for a in range(starts[s], starts[s + 1]):
            line, weight = out[levels[a]], weights[s] * chances[a]
            for b in range(a + 1, starts[s + 1]):
                line[levels[b]] -= weight * chances[b]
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
