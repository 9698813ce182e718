"""Evaluate piecewise cubics in many rows."""

import numpy as np

from linkfit.numerics.compiled.jit import entry, inner
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_BLOCK = 512  # rows, whose pieces and distances stay in cache from column to column
_SHARE = 32_768  # rows for one thread at a time


def evaluate(x: Array, knots: Array, cubics: Array) -> Array:
    """As `SplineBasis` does for few rows. `cubics` is (columns, pieces, 4)."""
    x, out = _read_only(x), np.empty((len(cubics), len(x)))

    def share(start: int) -> None:
        stop = min(start + _SHARE, len(x))
        _evaluate(x, knots, cubics, out, start, stop, np.empty(_BLOCK, np.uint32), np.empty(_BLOCK))

    in_parallel(share, range(0, len(x), _SHARE))
    return out


def moments(x: Array, counts: Array, knots: Array) -> Array:
    """For each piece, the totals of the powers 0 to 3 of its rows' distances."""
    out = np.zeros((len(knots) + 1, 4))
    _add_moments(_read_only(x), _read_only(counts), knots, out, np.empty(_BLOCK, np.uint32), np.empty(_BLOCK))
    return out


def _read_only(x: Array) -> Array:
    """A read-only view, so that one compilation serves a frame's columns and computed ones."""
    view = np.ascontiguousarray(x).view()
    view.flags.writeable = False
    return view


@inner
def _locate(block: Array, knots: Array, pieces: Array, distances: Array) -> None:
    for i in range(len(block)):
        pieces[i] = 0
    for k in range(len(knots)):
        knot = knots[k]
        for i in range(len(block)):
            pieces[i] += np.uint32(block[i] >= knot)
    for i in range(len(block)):
        distances[i] = block[i] - knots[max(int(pieces[i]) - 1, 0)]


@entry
def _add_moments(x: Array, counts: Array, knots: Array, out: Array, pieces: Array, distances: Array) -> None:
    for first in range(0, len(x), _BLOCK):
        block = x[first : first + _BLOCK]
        _locate(block, knots, pieces, distances)
        for i in range(len(block)):
            term = counts[first + i]
            for power in range(4):
                out[pieces[i], power] += term
                term *= distances[i]


@entry
def _evaluate(
    x: Array, knots: Array, cubics: Array, out: Array, start: int, stop: int, pieces: Array, distances: Array
) -> None:
    for first in range(start, stop, _BLOCK):
        block = x[first : min(first + _BLOCK, stop)]
        _locate(block, knots, pieces, distances)
        for c in range(len(cubics)):
            table, column = cubics[c], out[c, first : first + len(block)]
            for i in range(len(block)):
                p, t = pieces[i], distances[i]
                column[i] = table[p, 0] + t * (table[p, 1] + t * (table[p, 2] + t * table[p, 3]))
