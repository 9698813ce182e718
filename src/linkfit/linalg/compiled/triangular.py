"""Loops over a unit lower triangular matrix L, held by compressed columns whose rows are sorted."""

import math

from linkfit.numerics.compiled.jit import entry, inner
from linkfit.numerics.types import Array, SparseRows


@entry
def solve_lower(starts: Array, rows: Array, values: Array, x: Array) -> None:
    """Replace the columns of x by L⁻¹x."""
    for j in range(len(x)):
        for a in range(starts[j], starts[j + 1]):
            for c in range(x.shape[1]):
                x[rows[a], c] -= values[a] * x[j, c]


@entry
def solve_upper(starts: Array, rows: Array, values: Array, x: Array) -> None:
    """Replace the columns of x by L⁻ᵀx."""
    for j in range(len(x) - 1, -1, -1):
        for a in range(starts[j], starts[j + 1]):
            for c in range(x.shape[1]):
                x[j, c] -= values[a] * x[rows[a], c]


@entry
def select_inverse(starts: Array, rows: Array, values: Array, below: Array, diagonal: Array, places: Array) -> None:
    """Takahashi's recurrence for (L D L')⁻¹ on L's pattern, from the last column to the first.

    `below` comes as zeros, `diagonal` as D⁻¹, and `places` as -1.
    """
    for j in range(len(diagonal) - 1, -1, -1):
        first, stop = starts[j], starts[j + 1]
        for a in range(first, stop):
            places[rows[a]] = a
        for a in range(first, stop):
            k, value = rows[a], values[a]
            total = value * diagonal[k]
            for b in range(starts[k], starts[k + 1]):
                if rows[b] > rows[stop - 1]:
                    break
                place = places[rows[b]]
                if place >= 0:
                    below[place] -= value * below[b]
                    total += values[place] * below[b]
            below[a] -= total
        for a in range(first, stop):
            diagonal[j] -= values[a] * below[a]
            places[rows[a]] = -1


@inner
def _entry(starts: Array, rows: Array, below: Array, diagonal: Array, i: int, j: int) -> float:
    if i == j:
        return diagonal[i]
    row, column = max(i, j), min(i, j)
    low, high = starts[column], starts[column + 1]
    while low < high:
        middle = (low + high) // 2
        if rows[middle] == row:
            return below[middle]
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return math.nan


@entry
def look_up(starts: Array, rows: Array, below: Array, diagonal: Array, first: Array, second: Array, out: Array) -> None:
    """Entries of a selected inverse, and NaN off its pattern."""
    for i in range(len(out)):
        out[i] = _entry(starts, rows, below, diagonal, first[i], second[i])


@entry
def selected_products(
    starts: Array, rows: Array, below: Array, diagonal: Array, left: SparseRows, right: SparseRows, out: Array
) -> None:
    """The diagonal of `left @ inverse @ right.T`, and NaN for a row that needs an entry off the pattern."""
    for i in range(len(out)):
        total = 0.0
        for a in range(left[0][i], left[0][i + 1]):
            for b in range(right[0][i], right[0][i + 1]):
                total += left[2][a] * right[2][b] * _entry(starts, rows, below, diagonal, left[1][a], right[1][b])
            if math.isnan(total):
                break
        out[i] = total
