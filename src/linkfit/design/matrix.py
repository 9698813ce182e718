"""A design matrix as its pieces. Numeric columns stay where they are, and a factor stays as its codes."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias, overload

import numpy as np
import scipy

from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import AnyMatrix, Array

# One value for each row, or one number for them all.
Column: TypeAlias = Array | float

RUN = 32  # consecutive rows, which cost little more to fetch than one
_FEW_TOTALS = 8  # with more, one sparse product is quicker than a scatter for each


class Piece(NamedTuple):
    """One column of values or, with codes, `size` columns among which each row's code picks one.

    Within a design, pieces with the same `factor` have the same codes, so two different levels of it never
    share a row. That makes their block of the information diagonal.
    """

    values: Column = 1.0
    codes: Array | None = None
    size: int = 1
    against: Array | None = None  # a second code, whose column gets minus the value
    factor: Hashable = None  # with codes, the id of their factor


class Slot(NamedTuple):
    """A factor's columns in a matrix: each row has one value, in the column `start + code`."""

    start: int
    size: int
    codes: Array
    values: Column
    factor: Hashable


class ColumnPanel:
    """The dense columns of a matrix, and their positions in it."""

    def __init__(self, rows: int, columns: Sequence[Column], positions: Sequence[int]):
        self.rows, self.columns, self.positions = rows, columns, np.array(positions, np.int64)
        self.size = len(columns)

    @cached_property
    def array(self) -> Array:
        """A copy with a row for each column."""
        array = np.empty((self.size, self.rows))
        for j, column in enumerate(self.columns):
            array[j] = column
        return array

    @cached_property
    def by_row(self) -> Array:
        """A copy in which each row's numbers lie together."""
        return np.ascontiguousarray(self.array.T)


def rows_of_runs(runs: Array) -> Array:
    """The rows of these runs, where run r is the `RUN` rows from r × `RUN`."""
    return (runs[:, None] * RUN + np.arange(RUN)).ravel()


def _whole_runs(rows: Array) -> Array | None:
    """The runs that these rows make up, if they do."""
    if len(rows) < 2 * RUN or len(rows) % RUN or rows[RUN - 1] != rows[0] + RUN - 1:
        return None
    runs = rows[::RUN] // RUN
    return runs if runs.min() >= 0 and np.array_equal(rows, rows_of_runs(runs)) else None


class Picker:
    """Takes the same rows of many arrays. Arrays that were one object stay one."""

    def __init__(self, rows: Array | slice):
        self.rows = rows
        self._taken: dict[int, Array] = {}
        self._runs = None if isinstance(rows, slice) else _whole_runs(rows)

    @overload
    def __call__(self, column: Array) -> Array: ...
    @overload
    def __call__(self, column: Column) -> Column: ...
    @overload
    def __call__(self, column: None) -> None: ...

    def __call__(self, column: Column | None) -> Column | None:
        if not isinstance(column, np.ndarray):
            return column
        if id(column) not in self._taken:
            self._taken[id(column)] = self._take(column)
        return self._taken[id(column)]

    def _take(self, column: Array) -> Array:
        if self._runs is None or column.ndim > 1:
            return column[self.rows]
        return column[: len(column) // RUN * RUN].reshape(-1, RUN).take(self._runs, axis=0).ravel()

    def prepare(self, columns: Sequence[Column]) -> None:
        """Take many long columns at once, on threads."""
        arrays = [column for column in columns if isinstance(column, np.ndarray)]
        if not isinstance(self.rows, slice) and len(arrays) * len(self.rows) > 500_000:
            in_parallel(self, arrays)

    def count(self, rows: int) -> int:
        """How many of this many rows are taken."""
        return len(range(rows)[self.rows] if isinstance(self.rows, slice) else self.rows)


class Matrix:
    """One predictor's columns: a panel of the dense ones, and a slot for each set of codes."""

    def __init__(self, rows: int, pieces: Iterable[Piece] = ()):
        self.rows, self.pieces = rows, tuple(pieces)
        self.slots: list[Slot] = []
        self.width = 0
        columns, positions = [], []
        for values, codes, size, against, factor in self.pieces:
            if codes is None:
                columns.append(values)
                positions.append(self.width)
            else:
                assert factor is not None
                self.slots.append(Slot(self.width, size, codes, values, factor))
            if against is not None:
                self.slots.append(Slot(self.width, size, against, -values, (factor, "against")))
            self.width += size
        self.panel = ColumnPanel(rows, columns, positions)
        self.is_uniform = not self.slots and all(isinstance(column, float) for column in columns)

    @property
    def parts(self) -> list[ColumnPanel | Slot]:
        return [self.panel, *self.slots] if self.panel.size else [*self.slots]

    def take(self, pick: Picker) -> "Matrix":
        pick.prepare(self.panel.columns)
        pieces = [p._replace(values=pick(p.values), codes=pick(p.codes), against=pick(p.against)) for p in self.pieces]
        return Matrix(pick.count(self.rows), pieces)

    def times(self, vector: Array) -> Array:
        """`self @ vector`. Entries of the vector beyond the width are ignored."""
        product = np.zeros(self.rows)
        for position, column in zip(self.panel.positions, self.panel.columns, strict=True):
            if vector[position]:
                product += vector[position] * column
        for slot in self.slots:
            product += vector[slot.start : slot.start + slot.size][slot.codes] * slot.values
        return product

    def times_each(self, vectors: Array) -> Array:
        """`vectors @ self.T`, for a vector in each row. Where all our rows are alike, one column stands for them."""
        panel = self.panel
        is_uniform = all(np.ndim(column) == 0 for column in panel.columns)
        product = vectors[:, panel.positions] @ (np.array(panel.columns)[:, None] if is_uniform else panel.array)
        for slot in self.slots:
            # `take` is the quicker, but would first copy all of an array that is not contiguous.
            at = slot.start + slot.codes
            picked = vectors.take(at, axis=1) if vectors.flags.c_contiguous else vectors[:, at]
            product = product + picked * slot.values
        return product

    def totals(self, weights: Array) -> Array:
        """`weights @ self`: each column's total, under each row of weights."""
        totals = np.zeros((len(weights), self.width))
        totals[:, self.panel.positions] = weights @ self.panel.array.T
        for at, slot in enumerate(self.slots):
            totals[:, slot.start : slot.start + slot.size] += (
                (self._sparse_slots[at] @ weights.T).T
                if len(weights) > _FEW_TOTALS
                else [np.bincount(slot.codes, row * slot.values, slot.size) for row in weights]
            )
        return totals

    @cached_property
    def _sparse_slots(self) -> list[AnyMatrix]:
        """Each slot's columns, transposed."""
        starts = np.arange(self.rows + 1)
        return [
            scipy.sparse.csc_array((slot.values * np.ones(self.rows), slot.codes, starts), (slot.size, self.rows))
            for slot in self.slots
        ]

    @cached_property
    def expanded(self) -> "Matrix":
        """The same matrix with every column dense, for when it is small or only part of it is wanted."""
        if not self.slots:
            return self
        array, rows = np.zeros((self.width, self.rows)), np.arange(self.rows)
        for position, column in zip(self.panel.positions.tolist(), self.panel.columns, strict=True):
            array[position] = column
        for slot in self.slots:
            array[slot.start : slot.start + slot.size][slot.codes, rows] += slot.values
        matrix = Matrix(self.rows, map(Piece, array))
        matrix.panel.array = array
        return matrix

    def sparse(self) -> AnyMatrix:
        """The same matrix in compressed rows."""
        count = self.panel.size + len(self.slots)
        values, columns = np.empty((self.rows, count)), np.empty((self.rows, count), np.int64)
        values[:, : self.panel.size], columns[:, : self.panel.size] = self.panel.array.T, self.panel.positions
        for j, slot in enumerate(self.slots, self.panel.size):
            values[:, j], columns[:, j] = slot.values, slot.start + slot.codes
        starts = np.arange(self.rows + 1) * count
        return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(self.rows, self.width))

    def bilinear(self, middle: Array, other: "Matrix") -> Array:
        """The diagonal of `self @ middle @ other.T`."""
        left, right = self.panel, other.panel
        result = np.einsum("ji,ji->i", middle[np.ix_(left.positions, right.positions)] @ right.array, left.array)
        for slots, panel, table in ((self.slots, right, middle), (other.slots, left, middle.T)):
            for slot in slots:
                gathered = table[slot.start : slot.start + slot.size, panel.positions][slot.codes]
                result += np.einsum("ij,ji->i", gathered, panel.array) * slot.values
        for a in self.slots:
            for b in other.slots:
                result += middle[a.start + a.codes, b.start + b.codes] * a.values * b.values
        return result
