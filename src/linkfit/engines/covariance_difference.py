"""One covariance less another, for sandwiches that take some products of scores off and are too large to be dense."""

from dataclasses import dataclass

from linkfit.design.design import Design
from linkfit.engines.covariances import Covariance
from linkfit.numerics.types import AnyMatrix, Array


@dataclass(frozen=True)
class CovarianceDifference(Covariance):
    """`added` less `subtracted`, as clustering in two ways and centring within strata need."""

    added: Covariance
    subtracted: Covariance

    def times(self, columns: Array) -> Array:
        return self.added.times(columns) - self.subtracted.times(columns)

    def diagonal(self) -> Array:
        return self.added.diagonal() - self.subtracted.diagonal()

    def quadratic(self, columns: Array) -> Array:
        return self.added.quadratic(columns) - self.subtracted.quadratic(columns)

    @property
    def has_diagonal(self) -> bool:
        return self.added.has_diagonal

    def between(self, design: Design, first: int, second: int) -> Array:
        return self.added.between(design, first, second) - self.subtracted.between(design, first, second)

    def bilinear(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        return self.added.bilinear(left, right) - self.subtracted.bilinear(left, right)
