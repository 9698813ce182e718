"""Arithmetic on vectors, for compiled loops."""

from linkfit.numerics.compiled.jit import summing
from linkfit.numerics.types import Array


@summing
def dot(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total
