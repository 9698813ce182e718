"""Small covariance matrices in traceable arithmetic. A matrix here is a list of rows."""

import math
from collections.abc import Sequence

from linkfit.numerics.expressions import Value, exp, sqrt, total
from linkfit.numerics.special import expit, softplus

TracedMatrix = Sequence[Sequence[Value]]


def log_sech_squared(z: Value) -> Value:
    """log(1 - tanh(z)²)."""
    return math.log(4) - softplus(2 * z) - softplus(-2 * z)


def correlation_root(size: int, angles: Sequence[Value]) -> list[list[Value]]:
    """The Cholesky factor of a correlation matrix, from Fisher's z of its partial correlations, row by row."""
    given = iter(angles)
    root: list[list[Value]] = [[0.0] * size for _ in range(size)]
    for a in range(size):
        left: Value = 1.0
        for b in range(a):
            z = next(given)
            root[a][b] = left * (2 * expit(2 * z) - 1)
            left = left * exp(0.5 * log_sech_squared(z))
        root[a][a] = left
    return root


def dot(left: Sequence[Value], right: Sequence[Value]) -> Value:
    return total([x * y for x, y in zip(left, right, strict=True)])


def outer(left: TracedMatrix, right: TracedMatrix) -> list[list[Value]]:
    """left @ right.T."""
    return [[dot(row, other) for other in right] for row in left]


def transposed(matrix: TracedMatrix) -> list[list[Value]]:
    return [list(column) for column in zip(*matrix, strict=True)]


def cholesky(matrix: TracedMatrix) -> list[list[Value]]:
    root: list[list[Value]] = [[0.0] * len(matrix) for _ in matrix]
    for a in range(len(matrix)):
        for b in range(a + 1):
            rest = matrix[a][b] - dot(root[a][:b], root[b][:b])
            root[a][b] = sqrt(rest) if a == b else rest * (1 / root[b][b])
    return root


def solve_lower(root: TracedMatrix, right: Sequence[Value]) -> list[Value]:
    solution: list[Value] = []
    for a, row in enumerate(root):
        solution.append((right[a] - dot(row[:a], solution)) * (1 / row[a]))
    return solution


def solve_transposed(root: TracedMatrix, right: Sequence[Value]) -> list[Value]:
    """Solve root.T @ x = right."""
    return solve_lower([row[::-1] for row in transposed(root)[::-1]], right[::-1])[::-1]
