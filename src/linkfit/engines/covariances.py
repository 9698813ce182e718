"""The covariance of the parameters, in a form that suits its size."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from linkfit import limits
from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Picker
from linkfit.engines.degrees_of_freedom import LARGE_SAMPLE, DegreesOfFreedom
from linkfit.errors import FitError, warn
from linkfit.linalg import blocks
from linkfit.linalg.crossed import Crossed, CrossedSolver
from linkfit.linalg.factorizations import Cholesky, bilinear_rows, dense, unit_columns
from linkfit.linalg.information import BorderedSolver, DenseSolver, IterativeSolver
from linkfit.model.likelihood import Likelihood, pairs
from linkfit.numerics.slices import slices
from linkfit.numerics.types import AnyMatrix, Array

_FOR_VARIANCES = 1e-9  # a relative residual of conjugate gradients
_ROUNDING = 1e-8  # how far below 0 it can take an eigenvalue of correlations
_COLUMNS = 64  # solved for at a time


@dataclass(frozen=True)
class Covariance(ABC):
    """The covariance of the estimates, with the degrees of freedom of the tests and intervals that rest on it.

    Parameters that are held have rows and columns of 0.
    """

    df: DegreesOfFreedom = field(default=LARGE_SAMPLE, kw_only=True)

    @abstractmethod
    def times(self, columns: Array) -> Array: ...

    @abstractmethod
    def diagonal(self) -> Array: ...

    def quadratic(self, columns: Array) -> Array:
        """The covariance matrix of the weighted sums of parameters that these columns give."""
        return columns.T @ self.times(columns)

    def as_array(self, size: int) -> Array:
        """The matrix written out, for this many parameters."""
        return self.times(np.eye(size))

    @property
    def has_diagonal(self) -> bool:
        """Whether all the variances cost less than a few solves."""
        return True

    @property
    def is_indefinite(self) -> bool:
        """Whether a variance can be negative by more than rounding error, as with clustering in two ways."""
        return False

    def checked(self, variances: Array) -> Array:
        """Variances that came from this covariance, with NaN for a negative one, or 0 if it is only rounding error."""
        negative = variances < 0
        return np.where(negative, np.nan if self.is_indefinite else 0.0, variances) if negative.any() else variances

    def between(self, design: Design, first: int, second: int) -> Array:
        """The covariance of two predictors in each row."""
        parts = [self._between(design.take(Picker(block)), first, second) for block in design.blocks()]
        return np.concatenate(parts)

    def _between(self, design: Design, first: int, second: int) -> Array:
        return self.bilinear(design.sparse(first), design.sparse(second))

    def bilinear(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """The covariance of the two weighted sums of parameters that each row of these sparse matrices gives."""
        spans = slices(left.shape[0], _COLUMNS)
        return np.concatenate([(left[at] * self.times(right[at].T.toarray()).T).sum(axis=1) for at in spans])

    def paired(self, left: Array, right: Array) -> Array:
        """As `bilinear`, for dense rows."""
        return np.einsum("ij,ji->i", left, self.times(right.T))


@dataclass(frozen=True)
class DenseCovariance(Covariance):
    """A covariance that is small enough to hold as a matrix."""

    matrix: Array

    def times(self, columns: Array) -> Array:
        return self.matrix @ columns

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def as_array(self, size: int) -> Array:
        return self.matrix

    @cached_property
    def is_indefinite(self) -> bool:
        varies = self.diagonal() != 0
        matrix = np.nan_to_num(self.matrix[np.ix_(varies, varies)])
        return Cholesky.of(matrix + _ROUNDING * np.diag(abs(matrix.diagonal()))) is None

    def _between(self, design: Design, first: int, second: int) -> Array:
        rows, columns = (slice(design.starts[j], design.starts[j + 1]) for j in (first, second))
        return design.matrices[first].bilinear(self.matrix[rows, columns], design.matrices[second])

    def bilinear(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        return bilinear_rows(left, self.matrix, right)


@dataclass(frozen=True)
class PartialCovariance(Covariance):
    """The covariance of the parameters at some positions. Whatever involves another free one has NaN."""

    matrix: Array
    positions: Array
    free: Array

    @cached_property
    def _unknown(self) -> Array:
        return self.free & ~np.isin(np.arange(len(self.free)), self.positions)

    def times(self, columns: Array) -> Array:
        """The product at the positions, and 0 elsewhere, which is enough for any quadratic form that is known."""
        product = np.zeros(columns.shape)
        product[self.positions] = self.matrix @ columns[self.positions]
        return np.where(columns[self._unknown].any(axis=0), np.nan, product)

    def diagonal(self) -> Array:
        diagonal = np.where(self._unknown, np.nan, 0.0)
        diagonal[self.positions] = self.matrix.diagonal()
        return diagonal


@dataclass(frozen=True)
class OuterProducts:
    """U'U, left unmultiplied: with a huge factor, the products of a few clusters' scores would be dense."""

    scores: AnyMatrix

    def __matmul__(self, columns: Array) -> Array:
        return self.scores.T @ (self.scores @ columns)


@dataclass(frozen=True)
class ImplicitCovariance(Covariance):
    """scale · H⁻¹, or with a meat scale · H⁻¹ M H⁻¹, for an information H too large to invert."""

    solver: BorderedSolver | IterativeSolver | CrossedSolver
    scale: float = 1.0
    meat: Any = None

    def times(self, columns: Array) -> Array:
        solved = self.solver.solve(columns.reshape(len(columns), -1))
        solved = solved if self.meat is None else self.solver.solve(self.meat @ solved)
        return self.scale * solved.reshape(columns.shape)

    def quadratic(self, columns: Array) -> Array:
        solver = self.solver
        solved = solver.solve(columns, _FOR_VARIANCES) if isinstance(solver, CrossedSolver) else solver.solve(columns)
        return self.scale * (solved.T @ (columns if self.meat is None else self.meat @ solved))


class BorderedCovariance(ImplicitCovariance):
    """The covariance beside one huge factor, whose elimination gives every variance at little cost."""

    solver: BorderedSolver

    def diagonal(self) -> Array:
        return self.scale * (self.solver.inverse_diagonal() if self.meat is None else self._sandwich_diagonal())

    def bilinear(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        return self.scale * self.solver.bilinear(left, right) if self.meat is None else super().bilinear(left, right)

    def _sandwich_diagonal(self) -> Array:
        """The variances, from H⁻¹ = E + F S⁻¹ F', where E is the huge factor's own inverse and F = [-gain; I]."""
        solver, first, second, factor = self.solver, self.solver.first, self.solver.second, self.solver.factor
        level_inverse = factor.block_inverse * solver.free[first].reshape(len(factor.root), -1)
        if isinstance(self.meat, OuterProducts):
            reached = self.meat.scores[:, first] @ blocks.as_sparse(level_inverse).T
            leading = (reached * reached).sum(axis=0)
        else:
            leading = np.einsum("abl,bcl,acl->al", level_inverse, self.meat.leading, level_inverse).ravel()
        rest = np.zeros((len(second),) * 2)
        for at in slices(len(second), _COLUMNS) if len(second) else ():
            filled = self.meat @ solver.solve(unit_columns(len(solver.free), second[at]))
            rest[:, at] = solver.solve(filled)[second]
            leading -= 2 * (blocks.times_matrix(level_inverse, filled[first]) * dense(factor.gain[:, at])).sum(axis=1)
        diagonal = np.empty(len(solver.free))
        diagonal[first], diagonal[second] = leading + bilinear_rows(factor.gain, rest, factor.gain), rest.diagonal()
        return diagonal * solver.free


class IterativeCovariance(ImplicitCovariance):
    """The covariance by conjugate gradients. Where many entries are wanted, it factorizes the information after all."""

    solver: IterativeSolver | CrossedSolver
    has_diagonal = False

    def diagonal(self) -> Array:
        if isinstance(self.solver, CrossedSolver) and not self.solver.information.can_be_whole:
            warn(
                f"Beside the largest factor there are over {limits.DENSE_COEFFICIENTS:,} levels, too many to give "
                "each an error, so the levels' errors are NaN. confint(names=...) and contrast() give any of them."
            )
            return self.among(self.solver.information.placement.rest).diagonal()
        return self.whole.diagonal()

    def bilinear(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        if self._is_quicker_whole(left.shape[0]):
            return self.whole.bilinear(left, right)
        return super().bilinear(left, right)

    def _between(self, design: Design, first: int, second: int) -> Array:
        if self._is_quicker_whole(design.rows):
            return self.whole.between(design, first, second)
        return super()._between(design, first, second)

    def as_array(self, size: int) -> Array:
        return self.whole.as_array(size) if self._is_quicker_whole(size) else super().as_array(size)

    def _is_quicker_whole(self, solves: int) -> bool:
        return self.solver.information.can_be_whole and solves > _COLUMNS

    def among(self, positions: Array) -> PartialCovariance:
        """The covariance of just these parameters, at a solve or two for each."""
        units = (unit_columns(len(self.solver.free), positions[run]) for run in slices(len(positions), _COLUMNS))
        matrix = np.hstack([self.times(each)[positions] for each in units])
        return PartialCovariance(matrix, positions, self.solver.free, df=self.df)

    @cached_property
    def whole(self) -> Covariance:
        """The same covariance by a factorization."""
        if (solver := self.solver.information.whole.factorize(self.solver.free)) is None:
            raise FitError("The information is singular, so there are no standard errors. Fit the model again.")
        meat = self.meat.whole if isinstance(self.meat, Crossed) else self.meat
        return replace(inverse_of(solver, self.scale, meat), df=self.df)


@dataclass(frozen=True)
class CovarianceDifference(Covariance):
    """`added` less `subtracted`, as clustering in two ways and centring within strata need."""

    added: Covariance
    subtracted: Covariance
    is_indefinite = True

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


def inverse_of(solver: Any, scale: float = 1.0, meat: Any = None) -> Covariance:
    """scale · H⁻¹, or scale · H⁻¹ M H⁻¹, in the form that suits the solver of H."""
    if not isinstance(solver, DenseSolver):
        return (BorderedCovariance if isinstance(solver, BorderedSolver) else IterativeCovariance)(solver, scale, meat)
    bread = solver.inverse()
    matrix = bread if meat is None else bread @ (meat @ bread)
    matrix *= scale
    return DenseCovariance(matrix)


class RowCovariances(Protocol):
    """Whatever has `Covariance.between`."""

    def between(self, design: Design, first: int, second: int, /) -> Array: ...


def row_traces(covariances: RowCovariances, design: Design, weights: Mapping[tuple[int, int], Array]) -> Array:
    """Each row's tr(WC), for its predictors' covariance C and a symmetric W that is given by its upper half."""
    terms = ((1 + (j != k)) * weight * covariances.between(design, j, k) for (j, k), weight in weights.items())
    return sum(terms, np.zeros(design.rows))


def leverages(likelihood: Likelihood, batch: Batch, parameters: Array, inverse: RowCovariances) -> Array:
    """The share of the information that one occurrence of each row carries. `inverse` is that of the information."""
    weights = zip(pairs(likelihood.inferred), batch.sums(likelihood.weights_by_row(), parameters).rows, strict=True)
    return row_traces(inverse, batch.design, {pair: weight for pair, weight in weights if weight.any()})
