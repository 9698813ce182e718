"""The loops over one block of rows. Every plain integer argument but a count is an address.

They stand in for BLAS, which would need each block copied, has no product with signed weights that uses
symmetry, and would have to be held to one thread.
"""

from typing import Any

from linkfit.numerics.compiled.jit import codes_at, floats_at, inlined, inner, summing
from linkfit.numerics.types import Array

STRIP = 64  # columns
_TRIANGLE_STRIP = 16
BLOCK = 512  # rows, at most
PITCH = BLOCK + 8  # of four rows of numbers that are worked on together; the gap keeps them in different cache sets


@inner
def copy(source: int, target: int, rows: int) -> None:
    x, out = floats_at(source), floats_at(target)
    for i in range(rows):
        out[i] = x[i]


@inlined
def _four(columns: Array, c: int) -> Any:
    return floats_at(columns[c]), floats_at(columns[c + 1]), floats_at(columns[c + 2]), floats_at(columns[c + 3])


@inner
def add_columns(columns: Array, parameters: Array, positions: Array, target: int, rows: int) -> None:
    """target += X β, four columns at a time."""
    out, whole = floats_at(target), len(columns) // 4 * 4
    for c in range(0, whole, 4):
        x0, x1, x2, x3 = _four(columns, c)
        b0, b1 = parameters[positions[c]], parameters[positions[c + 1]]
        b2, b3 = parameters[positions[c + 2]], parameters[positions[c + 3]]
        for i in range(rows):
            out[i] += (b0 * x0[i] + b1 * x1[i]) + (b2 * x2[i] + b3 * x3[i])
    for c in range(whole, len(columns)):
        x0, b0 = floats_at(columns[c]), parameters[positions[c]]
        for i in range(rows):
            out[i] += b0 * x0[i]


@inner
def add_to_four(columns: Array, parameters: Array, starts: Array, positions: Array, target: int, rows: int) -> None:
    """Four rows of the target, a `PITCH` apart, gain X β for the β that begin at these `starts`.

    Each column is read once for all four, and not at all if its four coefficients are 0.
    """
    out, c = floats_at(target), 0
    b0, b1, b2, b3 = parameters[starts[0] :], parameters[starts[1] :], parameters[starts[2] :], parameters[starts[3] :]
    while True:
        i = _next_used(b0, b1, b2, b3, positions, c)
        if i == len(columns):
            return
        j = _next_used(b0, b1, b2, b3, positions, i + 1)
        k = _next_used(b0, b1, b2, b3, positions, j + 1)
        m = _next_used(b0, b1, b2, b3, positions, k + 1)
        c = m + 1
        x0, p = _column(columns, b0, b1, b2, b3, positions, i)
        x1, q = _column(columns, b0, b1, b2, b3, positions, j)
        x2, r = _column(columns, b0, b1, b2, b3, positions, k)
        x3, s = _column(columns, b0, b1, b2, b3, positions, m)
        for row in range(rows):
            w, x, y, z = x0[row], x1[row], x2[row], x3[row]
            out[row] = out[row] + p[0] * w + q[0] * x + r[0] * y + s[0] * z
            out[row + PITCH] = out[row + PITCH] + p[1] * w + q[1] * x + r[1] * y + s[1] * z
            out[row + 2 * PITCH] = out[row + 2 * PITCH] + p[2] * w + q[2] * x + r[2] * y + s[2] * z
            out[row + 3 * PITCH] = out[row + 3 * PITCH] + p[3] * w + q[3] * x + r[3] * y + s[3] * z


@inlined
def _next_used(b0: Array, b1: Array, b2: Array, b3: Array, positions: Array, first: int) -> int:
    for c in range(first, len(positions)):
        at = positions[c]
        if b0[at] != 0 or b1[at] != 0 or b2[at] != 0 or b3[at] != 0:
            return c
    return len(positions)


@inlined
def _column(columns: Array, b0: Array, b1: Array, b2: Array, b3: Array, positions: Array, c: int) -> Any:
    """A column and its four coefficients. Past the end, it is the first column with coefficients of 0."""
    if c == len(columns):
        return floats_at(columns[0]), (0.0, 0.0, 0.0, 0.0)
    at = positions[c]
    return floats_at(columns[c]), (b0[at], b1[at], b2[at], b3[at])


@inner
def add_slot(codes: int, values: int, parameters: int, target: int, rows: int) -> None:
    code, value, table, out = codes_at(codes), floats_at(values), floats_at(parameters), floats_at(target)
    for i in range(rows):
        out[i] += table[code[i]] * value[i]


@inner
def add_slot_vector(codes: int, values: int, weights: int, target: int, rows: int) -> None:
    code, value, w, out = codes_at(codes), floats_at(values), floats_at(weights), floats_at(target)
    for i in range(rows):
        out[code[i]] += w[i] * value[i]


@inner
def add_cells(
    codes: int, other_codes: int, width: int, values: int, other_values: int, weights: int, target: int, rows: int
) -> None:
    a, b, x, y = codes_at(codes), codes_at(other_codes), floats_at(values), floats_at(other_values)
    w, out = floats_at(weights), floats_at(target)
    if width:
        for i in range(rows):
            out[a[i] * width + b[i]] += w[i] * x[i] * y[i]
    else:
        for i in range(rows):
            out[a[i]] += w[i] * x[i] * y[i]


@inner
def add_slot_panel(codes: int, values: int, columns: Array, weights: int, target: int, rows: int) -> None:
    code, value, w, width = codes_at(codes), floats_at(values), floats_at(weights), len(columns)
    whole = width // 4 * 4
    for c in range(0, whole, 4):
        x0, x1, x2, x3 = _four(columns, c)
        for i in range(rows):
            out, scale = floats_at(target + 8 * (code[i] * width + c)), w[i] * value[i]
            s0, s1, s2, s3 = scale * x0[i], scale * x1[i], scale * x2[i], scale * x3[i]
            out[0], out[1], out[2], out[3] = out[0] + s0, out[1] + s1, out[2] + s2, out[3] + s3
    for c in range(whole, width):
        x0, out = floats_at(columns[c]), floats_at(target + 8 * c)
        for i in range(rows):
            out[code[i] * width] += w[i] * value[i] * x0[i]


@inner
def _weigh(column: int, weights: int, target: int, rows: int) -> None:
    x, w, out = floats_at(column), floats_at(weights), floats_at(target)
    for i in range(rows):
        out[i] = x[i] * w[i]


@summing
def add_panel_vector(columns: Array, column: int, weights: int, target: int, spare: int, rows: int) -> None:
    """target += X' (w y)."""
    _weigh(column, weights, spare, rows)
    y, out, whole = floats_at(spare), floats_at(target), len(columns) // 4 * 4
    for c in range(0, whole, 4):
        x0, x1, x2, x3 = _four(columns, c)
        s0 = s1 = s2 = s3 = 0.0
        for i in range(rows):
            s0, s1, s2, s3 = s0 + x0[i] * y[i], s1 + x1[i] * y[i], s2 + x2[i] * y[i], s3 + x3[i] * y[i]
        out[c], out[c + 1], out[c + 2], out[c + 3] = out[c] + s0, out[c + 1] + s1, out[c + 2] + s2, out[c + 3] + s3
    for c in range(whole, len(columns)):
        x0, s0 = floats_at(columns[c]), 0.0
        for i in range(rows):
            s0 += x0[i] * y[i]
        out[c] += s0


@inner
def add_panel_product(
    left: Array, right: Array, same: bool, weights: int, target: int, strip: Array, rows: int
) -> None:
    """target += X' diag(w) Y; if X is Y, only the upper part. Y is weighted a strip at a time, to stay in cache."""
    for first in range(0, len(right), STRIP):
        width = min(STRIP, len(right) - first)
        for c in range(width):
            _weigh(right[first + c], weights, strip[c], rows)
        for a in range(0, first + width if same else len(left), 3):
            for b in range(max(a - first, 0) if same else 0, width, 4):
                out, pitch = target + 8 * (a * len(right) + first + b), 8 * len(right)
                _add_tile(left[a : a + 3], strip[b : min(b + 4, width)], (out, out + pitch, out + 2 * pitch), rows)


@inner
def add_panel_vectors(columns: Array, vectors: Array, starts: Array, target: int, rows: int) -> None:
    """The target gains X' times each of these vectors, at that vector's start."""
    for a in range(0, len(vectors), 3):
        at = starts[a : a + 3]
        for b in range(0, len(columns), 4):
            outs = (target + 8 * (at[0] + b), target + 8 * (at[len(at) // 2] + b), target + 8 * (at[-1] + b))
            _add_tile(vectors[a : a + 3], columns[b : b + 4], outs, rows)


@inner
def add_panel_triangles(columns: Array, weights: Array, starts: Array, target: int, strip: Array, rows: int) -> None:
    """The same with X' diag(w) X for each of these weights, as its upper triangle row after row.

    Each pair of columns is multiplied once for all the weights, and nothing is summed below the diagonal.
    """
    filled = 0
    for a in range(len(columns)):
        for b in range(a, len(columns)):
            _weigh(columns[a], columns[b], strip[filled], rows)
            filled += 1
            if filled == _TRIANGLE_STRIP or a == len(columns) - 1:
                add_panel_vectors(strip[:filled], weights, starts, target, rows)
                target, filled = target + 8 * filled, 0


@summing
def _add_tile(left: Array, right: Array, targets: tuple[int, int, int], rows: int) -> None:
    """Up to 3 by 4 sums, which stay in registers. At an edge a column is repeated, and those sums are dropped."""
    x0, x1, x2 = floats_at(left[0]), floats_at(left[len(left) // 2]), floats_at(left[-1])
    y0, y1 = floats_at(right[0]), floats_at(right[min(1, len(right) - 1)])
    y2, y3 = floats_at(right[min(2, len(right) - 1)]), floats_at(right[-1])
    p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = 0.0
    for i in range(rows):
        p, q, r = x0[i], x1[i], x2[i]
        p0, p1, p2, p3 = p0 + p * y0[i], p1 + p * y1[i], p2 + p * y2[i], p3 + p * y3[i]
        q0, q1, q2, q3 = q0 + q * y0[i], q1 + q * y1[i], q2 + q * y2[i], q3 + q * y3[i]
        r0, r1, r2, r3 = r0 + r * y0[i], r1 + r * y1[i], r2 + r * y2[i], r3 + r * y3[i]
    tile = (p0, p1, p2, p3, q0, q1, q2, q3, r0, r1, r2, r3)
    for down in range(3):
        for across in range(4):
            if down < len(left) and across < len(right):
                floats_at(targets[down])[across] += tile[4 * down + across]
