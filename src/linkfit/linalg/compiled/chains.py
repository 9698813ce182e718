"""Loops for a matrix P + O, where P is tridiagonal and O is a list of entries that count with their transposes.

P is L D L'. `carried[i]` is minus L's entry between row i and the row before, and `scales` is D^(-½), so that
R = D^(-½) L⁻¹ makes R P R' the identity. A chain is a run of rows within which `carried` is not 0.
"""

from linkfit.numerics.compiled.jit import entry, inner
from linkfit.numerics.types import Array, SparseRows

# Each row's chain, `carried`, the diagonal of P⁻¹, and the samples R'x and R'y of `linalg.chains`.
Inverse = tuple[Array, Array, Array, Array, Array]


@entry
def whiten(carried: Array, scales: Array, x: Array) -> None:
    """Replace the columns of x by Rx."""
    for i in range(1, len(x)):
        for c in range(x.shape[1]):
            x[i, c] += carried[i] * x[i - 1, c]
            x[i - 1, c] *= scales[i - 1]
    for c in range(x.shape[1]):
        x[-1, c] *= scales[-1]


@entry
def colour(carried: Array, scales: Array, x: Array, out: Array) -> None:
    """R'x."""
    for c in range(x.shape[1]):
        out[-1, c] = scales[-1] * x[-1, c]
    for i in range(len(x) - 2, -1, -1):
        for c in range(x.shape[1]):
            out[i, c] = scales[i] * x[i, c] + carried[i + 1] * out[i + 1, c]


@entry
def chain_variances(carried: Array, variances: Array) -> None:
    """Replace D⁻¹ by the diagonal of P⁻¹."""
    for i in range(len(variances) - 2, -1, -1):
        variances[i] += carried[i + 1] ** 2 * variances[i + 1]


@inner
def _inverse_entry(inverse: Inverse, first: int, last: int) -> float:
    chains, carried, variances, x, y = inverse
    total = 0.0
    if chains[first] != chains[last]:
        for c in range(x.shape[1]):
            total += x[first, c] * y[last, c] + y[first, c] * x[last, c]
        return 0.5 * total
    for c in range(x.shape[1]):
        total += y[first, c] * y[last, c]
    alone = variances[max(first, last)]
    for i in range(min(first, last), max(first, last)):
        alone *= carried[i + 1]
    return alone + total


@entry
def inverse_entries(inverse: Inverse, rows: Array, columns: Array, out: Array) -> None:
    for a in range(len(out)):
        out[a] = _inverse_entry(inverse, rows[a], columns[a])


@entry
def inverse_products(inverse: Inverse, left: SparseRows, right: SparseRows, out: Array) -> None:
    """Add each row of `left` times the inverse times that row of `right`."""
    for row in range(len(out)):
        for a in range(left[0][row], left[0][row + 1]):
            for b in range(right[0][row], right[0][row + 1]):
                out[row] += left[2][a] * right[2][b] * _inverse_entry(inverse, left[1][a], right[1][b])
