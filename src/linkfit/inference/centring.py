"""Coefficients that are known only up to a constant, measured from a chosen origin."""

from dataclasses import dataclass

import numpy as np

from linkfit.design.design import Design
from linkfit.engines.covariances import Covariance
from linkfit.numerics.types import Array


def shifted(values: Array, count: int, origin: Array) -> Array:
    """Parameters (rows), with the first `count` of them measured from `origin @ parameters`."""
    moved = values.copy(order="K")
    moved[:count] -= origin @ values
    return moved


@dataclass(frozen=True)
class ShiftedCovariance(Covariance):
    """The covariance of `shifted` parameters."""

    inner: Covariance
    count: int
    origin: Array

    def times(self, columns: Array) -> Array:
        pulled = columns - np.multiply.outer(self.origin, columns[: self.count].sum(axis=0))
        return shifted(self.inner.times(pulled), self.count, self.origin)

    def as_array(self, size: int) -> Array:
        return shifted(shifted(self.inner.as_array(size), self.count, self.origin).T, self.count, self.origin)

    def diagonal(self) -> Array:
        variances, shared = self.inner.diagonal().copy(), self.inner.times(self.origin)
        variances[: self.count] += self.origin @ shared - 2 * shared[: self.count]
        return variances

    @property
    def has_diagonal(self) -> bool:
        return self.inner.has_diagonal

    def between(self, design: Design, first: int, second: int) -> Array:
        return self.inner.between(design, first, second)  # the shift changes no row's predictor
