"""Evaluate piecewise cubics in many rows."""

import numpy as np

from linkfit.numerics.compiled.jit import entry
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_BLOCK = 512  # rows, whose pieces and distances stay in cache from column to column
_SHARE = 65_536  # rows for one thread at a time


def evaluate(x: Array, knots: Array, cubics: Array) -> Array:
    """As `SplineBasis` does for few rows. `cubics` is (columns, pieces, 4)."""
    x, out = np.ascontiguousarray(x), np.empty((len(cubics), len(x)))
    x = x.view()
    x.flags.writeable = False  # so that one compilation serves columns of either kind

    def share(start: int) -> None:
        stop = min(start + _SHARE, len(x))
        _evaluate(x, knots, cubics, out, start, stop, np.empty(_BLOCK, np.uint32), np.empty(_BLOCK))

    in_parallel(share, range(0, len(x), _SHARE))
    return out


@entry
def _evaluate(
    x: Array, knots: Array, cubics: Array, out: Array, start: int, stop: int, pieces: Array, distances: Array
) -> None:
    for first in range(start, stop, _BLOCK):
        block = x[first : min(first + _BLOCK, stop)]
        for i in range(len(block)):
            pieces[i] = 0
        for k in range(len(knots)):
            knot = knots[k]
            for i in range(len(block)):
                pieces[i] += np.uint32(block[i] >= knot)
        for i in range(len(block)):
            distances[i] = block[i] - knots[max(int(pieces[i]) - 1, 0)]
        for c in range(len(cubics)):
            table, column = cubics[c], out[c, first : first + len(block)]
            for i in range(len(block)):
                p, t = pieces[i], distances[i]
                column[i] = table[p, 0] + t * (table[p, 1] + t * (table[p, 2] + t * table[p, 3]))
