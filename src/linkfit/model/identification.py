"""Find the columns that others explain, and mend those that they nearly explain.

X'WX squares the condition number, so a column such as a timestamp or a squared year would cost digits.
Such a column is replaced by its residual on the columns before it, which changes the basis and not the model.
A residual that is only rounding error marks the column as aliased.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch, Design
from linkfit.design.kernel import Sums
from linkfit.design.matrix import Matrix, Piece
from linkfit.errors import DataError
from linkfit.linalg.information import Information, Solver
from linkfit.numerics.types import AnyMatrix, Array

# Shares of a column's sum of squares that the earlier columns leave unexplained.
ILL_CONDITIONED = 1e-7
_EXACTLY_DEPENDENT = 1e-10  # for columns of 0 and 1, whose products have no rounding error
_ROUNDING = 1e-12  # a residual's size, against the terms that cancelled to give it
_ROUNDS = 12


@dataclass(frozen=True)
class Basis:
    """A change of basis that mends ill-conditioned columns.

    The reported parameters are the engines' own, plus `changes @ parameters[replaced]`.
    """

    replaced: Array
    changes: Array
    equations: Sequence[tuple[int, ...]]

    @classmethod
    def unchanged(cls, size: int, equations: Sequence[tuple[int, ...]]) -> "Basis":
        return cls(np.empty(0, np.int64), np.empty((size, 0)), equations)

    def reported(self, parameters: Array) -> Array:
        """Map a vector of parameters, or a column for each of several."""
        return parameters + self.changes @ parameters[self.replaced] if len(self.replaced) else parameters

    def matrix(self) -> AnyMatrix:
        """The same map as a sparse matrix."""
        identity = scipy.sparse.eye_array(len(self.changes), format="csr")
        return identity + scipy.sparse.csr_array(self.changes) @ identity[self.replaced]

    def internal(self, gradients: Array) -> Array:
        """Map the gradient of something in the reported parameters (or a column for each of several things)."""
        mapped = gradients.copy()
        mapped[self.replaced] += self.changes.T @ gradients
        return mapped

    def applied(self, design: Design) -> Design:
        if not len(self.replaced):
            return design
        pieces = [list(matrix.pieces) for matrix in design.matrices]
        for position, change in zip(self.replaced.tolist(), self.changes.T, strict=True):
            combination = change + (np.arange(design.size) == position)
            owner = int(np.searchsorted(design.starts, position, "right")) - 1
            equation = next(equation for equation in self.equations if owner in equation)
            column = sum(design.matrices[j].times(combination[design.starts[j] :]) for j in equation)
            _replace_column(pieces[owner], position - design.starts[owner], Piece(column))
        return Design([Matrix(design.rows, each) for each in pieces], design.offsets)

    def batch(self, batch: Batch) -> Batch:
        return replace(batch, design=self.applied(batch.design)) if len(self.replaced) else batch


def _replace_column(pieces: list[Piece], column: int, new: Piece) -> None:
    at = 0
    while column >= pieces[at].size:
        column, at = column - pieces[at].size, at + 1
    old = pieces[at]
    if old.codes is None:
        pieces[at] = new
        return
    # Split the factor's piece in two around the column.
    earlier, later = np.minimum(old.codes, max(column - 1, 0)), np.maximum(old.codes - column - 1, 0)
    before = Piece((old.codes < column) * old.values, earlier, column, factor=object())
    after = Piece((old.codes > column) * old.values, later, old.size - column - 1, factor=object())
    pieces[at : at + 1] = [piece for piece in (before, new, after) if piece.size]


@dataclass(frozen=True)
class Identification:
    """Which parameters the rows determine, the basis in which to estimate them, and a first guess."""

    free: Array  # marks the parameters that the data determine
    basis: Basis
    norms: Array  # of the columns
    solution: Array  # of the normal equations
    solver: Solver | None = None  # of their matrix
    gram: Information | None = None  # that matrix, if it has aliased columns and the basis was never changed


def identify(
    batches: Partitions[Batch],
    normal_equations: Callable[[Batch], Sums],
    order: Array,
    is_indicator: Array,
    equations: Sequence[tuple[int, ...]],
) -> Identification:
    """Find which parameters in `order` the rows determine. A later one gives way; indicators hold only 0 and ±1."""
    size = len(is_indicator)
    basis = Basis.unchanged(size, equations)
    tolerances = np.where(is_indicator, _EXACTLY_DEPENDENT, ILL_CONDITIONED)
    sums = first = batches.reduce(normal_equations)
    norms = original = np.sqrt(sums.matrix.diagonal())
    if not original.max(initial=0.0) < 1e140:
        raise DataError("A predictor has values too large to square. Rescale it, as in I(x / 1e100).")
    for _ in range(_ROUNDS):
        order = order[norms[order] > 0]
        suspects = sums.matrix.dependent(order, tolerances)
        inexact = suspects[~is_indicator[suspects]]
        if not len(inexact):
            break
        basis = _residuals(basis, sums.matrix, order, suspects, inexact)
        sums = batches.reduce(partial(_in_basis, normal_equations, basis))
        norms = np.sqrt(sums.matrix.diagonal())
        cancelled = original[basis.replaced] + original @ abs(basis.changes)
        real = norms[basis.replaced] > _ROUNDING * cancelled
        order = order[~np.isin(order, basis.replaced[~real])]
        basis = Basis(basis.replaced[real], basis.changes[:, real], equations)
    else:
        suspects = sums.matrix.dependent(order, tolerances)
    free = np.zeros(size, bool)
    free[order], free[suspects] = True, False
    solver = sums.matrix.factorize(free)
    gram = sums.matrix if sums is first and len(suspects) else None
    return Identification(free, basis, norms, solver.solve(sums.vector), solver, gram)


def _in_basis(normal_equations: Callable[[Batch], Sums], basis: Basis, batch: Batch) -> Sums:
    return normal_equations(basis.batch(batch))


def _residuals(basis: Basis, gram: Information, order: Array, suspects: Array, chosen: Array) -> Basis:
    """The basis in which each chosen column is its residual on the sound columns before it."""
    size = len(basis.changes)
    sound = ~np.isin(order, suspects)
    columns = dict(zip(basis.replaced.tolist(), basis.changes.T, strict=True))
    solvers = {}
    for position in chosen.tolist():
        earlier = np.zeros(size, bool)
        earlier[order[sound & (np.cumsum(order == position) == 0)]] = True
        earlier[order[sound & np.isin(order, getattr(gram, "first", ()))]] = True
        if (count := int(earlier.sum())) not in solvers:
            solvers = {count: gram.factorize(earlier)}
        unit = (np.arange(size) == position)[:, None] * 1.0
        combination = unit - solvers[count].solve(gram @ unit)
        columns[position] = (basis.reported(combination) - unit)[:, 0]
    return Basis(np.array(list(columns)), np.column_stack(list(columns.values())), basis.equations)
