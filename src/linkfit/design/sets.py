"""Rows in sets whose numbers of events are given, as in a matched study or a choice among alternatives.

Only differences within a set matter, so each row's columns are measured from those of one row of its set. A column
that is constant within sets is then exactly 0, and is aliased as any empty column is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from linkfit import limits
from linkfit.design.design import Batch, Design
from linkfit.design.kernel import Kernel, Outputs, Sums
from linkfit.design.level_choices import WIDEST_LEAD, LevelChoices
from linkfit.design.matrix import Column, Matrix, Piece
from linkfit.linalg.factorizations import dense, gram
from linkfit.linalg.information import Dense, as_array
from linkfit.numerics.expressions import Value
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import AnyMatrix, Array

if TYPE_CHECKING:
    from linkfit.design.compiled.sets import SetArrays

_VECTOR_NUMBERS = 2_000_000  # of the covariance's vectors, held at a time
_UNCERTAIN = 1e-3  # a row whose chance is this far from 0 and 1 where a search stalled is not separated


@dataclass(frozen=True, eq=False)
class Sets:
    """Which rows each set has. Taken in `order`, set s is the rows from `starts[s]` up to `starts[s + 1]`."""

    order: Array | slice
    starts: Array
    events: Array  # 1 or 0 for each row, in that order

    @classmethod
    def of(cls, codes: Array, events: Array) -> "Sets":
        runs = np.flatnonzero(np.diff(codes, prepend=-1))
        if np.bincount(codes[runs]).max(initial=0) <= 1:
            return cls(slice(None), np.append(runs, len(codes)), np.ascontiguousarray(events, float))
        order = np.argsort(codes, kind="stable")
        return cls(order, np.append(np.flatnonzero(np.diff(codes[order], prepend=-1)), len(codes)), 1.0 * events[order])

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @cached_property
    def counts(self) -> Array:
        """Of events."""
        return np.add.reduceat(self.events, self.starts[:-1]) if len(self.events) else np.empty(0)

    @cached_property
    def informative(self) -> Array:
        """Marks the sets that have both outcomes. The others add nothing to the likelihood."""
        return (self.counts > 0) & (self.counts < self.sizes)

    @cached_property
    def rows(self) -> Array:
        """The rows' numbers, set after set."""
        return np.arange(len(self.events))[self.order]

    def by_row(self, values: Array) -> Array:
        """From values in the sets' order, those in the rows' own."""
        if isinstance(self.order, slice):
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def for_each_row(self, function: np.ufunc, values: Array) -> Array:
        """For each row (the last axis), its set's sum or other reduction of the values."""
        reduced = function.reduceat(values[..., self.order], self.starts[:-1], axis=-1)
        return reduced[..., self.by_row(np.repeat(np.arange(len(self.sizes)), self.sizes))]

    def of_first_rows(self, column: Column) -> Array:
        """For each set, the value of a column that is constant within sets."""
        return np.broadcast_to(column, len(self.events))[self.rows[self.starts[:-1]]]

    @property
    def origins(self) -> Array:
        """For each row, the row that it is measured from: the first of its set, or itself if the set says nothing."""
        first = np.repeat(self.rows[self.starts[:-1]], self.sizes)
        return self.by_row(np.where(np.repeat(self.informative, self.sizes), first, self.rows))


def differenced(design: Design, rows: Array | slice, origins: Array) -> Design:
    """These rows of a design with one predictor, each less the row that is its origin."""
    pieces = []
    for piece in design.matrices[0].pieces:
        if piece.codes is None:
            pieces.append(Piece(_difference(piece.values, rows, origins)))
        elif not isinstance(piece.values, np.ndarray):  # if it had an origin before, that one cancels
            pieces.append(piece._replace(codes=piece.codes[rows], against=piece.codes[origins]))
        else:  # a slope for each level: the two rows differ in their values as well as their codes
            columns = ((piece.codes == level) * piece.values for level in range(piece.size))
            pieces += [Piece(_difference(column, rows, origins)) for column in columns]
    return Design([Matrix(len(origins), pieces)], [_difference(design.offsets[0], rows, origins)])


def _difference(column: Column, rows: Array | slice, origins: Array) -> Column:
    return column[rows] - column[origins] if isinstance(column, np.ndarray) else 0.0


class SetKernel(Kernel):
    """Asks a `SetBatch` for multiples of its log-likelihood and, up to `order`, for its derivatives."""

    def __init__(self, order: int, multiples: Sequence[float]):
        def outputs(_: object, data: Sequence[Value]) -> Outputs:
            """The part that is a sum over rows, from each one's residual and variance."""
            return Outputs([0.0] * len(multiples), {0: data[0]}, {(0, 0): data[1]} if order == 2 else {})

        super().__init__(outputs, 1, 2)
        self.order, self.multiples = order, np.array(multiples)


@cache
def set_kernel(order: int, multiples: tuple[float, ...] = (1.0,)) -> SetKernel:
    return SetKernel(order, multiples)


@dataclass(frozen=True)
class SetBatch(Batch):
    """Binary rows in sets. Weights and frequencies are those of whole sets.

    A `SetKernel` gives the conditional likelihood. Any other kernel sees each row at its conditional chance, which
    makes its residual and its score right.
    """

    codes: Array
    sets: Sets
    rows_are_independent = False

    @classmethod
    def of(cls, batch: Batch, codes: Array) -> "SetBatch":
        sets = Sets.of(codes, np.asarray(batch.data[0]))
        return cls(differenced(batch.design, slice(None), sets.origins), batch.data, codes, sets)

    @cached_property
    def set_weights(self) -> Array:
        return self.sets.of_first_rows(self.weights) * self.sets.of_first_rows(self.frequencies)

    def take(self, rows: Array | slice) -> "SetBatch":
        """Part of a set is a set too: its likelihood is conditional on its own total."""
        part = super().take(rows)
        return SetBatch(part.design, part.data, self.codes[rows], Sets.of(self.codes[rows], np.asarray(part.data[0])))

    def sums(self, kernel: Kernel, parameters: Array, extra: Sequence[Column] = ()) -> Sums:
        if not isinstance(kernel, SetKernel):
            rows = self.independent(parameters) if kernel.tape.reads[0] else Batch(self.design, self.data)
            return rows.sums(kernel, parameters, extra)
        if self._choices is not None and np.ptp(parameters) < WIDEST_LEAD:
            value, slopes, information = self._choices.expansion(parameters, kernel.order == 2)
            return Sums(kernel.multiples * value, slopes, information)
        found, sets = self.conditioned(self._predictor(parameters)), self.sets
        totals = kernel.multiples * (found.weights @ found.logliks)
        if not kernel.order:
            return Sums(totals, np.zeros(len(parameters)), None)
        residuals = self._weighted(sets.events - found.chances)
        if kernel.order == 1:
            return self.design.sums(kernel, parameters, [residuals, 0.0])._replace(totals=totals)
        limits.check_dense(self.design.size)
        diagonal, correction = self._covariance(found)
        sums = self.design.sums(kernel, parameters, [residuals, self._weighted(diagonal)])
        return Sums(totals, sums.vector, Dense(as_array(getattr(sums.matrix, "whole", sums.matrix)) + correction))

    def _weighted(self, values: Array) -> Array:
        """From values in the sets' order, those in the rows' own, times the rows' weights."""
        values, weights = self.sets.by_row(values), self.weights * self.frequencies
        return values if np.ndim(weights) == 0 and weights == 1 else values * weights

    def arrays(self, eta: Array) -> "SetArrays":
        """Room to condition these predictors, which are in the sets' order."""
        from linkfit.design.compiled.sets import SetArrays

        sets = self.sets
        unconditional = np.empty(len(eta) if sets.counts.max(initial=0) > 1 else 0)
        room = np.empty(len(eta)), unconditional, np.empty(len(sets.counts))
        return SetArrays(sets.starts, sets.counts, self.set_weights, sets.events, np.ascontiguousarray(eta), *room)

    def conditioned(self, eta: Array) -> "SetArrays":
        """Each row's chance given its set's total, in the sets' order, and each set's log-likelihood."""
        from linkfit.design.compiled.sets import conditional_loglik

        conditional_loglik(found := self.arrays(eta[self.sets.order]))
        return found

    def _predictor(self, parameters: Array) -> Array:
        eta = self.design.predictors(parameters)[0]
        return eta if isinstance(eta, np.ndarray) and eta.ndim else np.full(len(self.codes), eta)

    @cached_property
    def _choices(self) -> LevelChoices | None:
        """If the design is one factor with no offset, and each set chooses one row."""
        (piece, *others), sets = self.design.matrices[0].pieces or [Piece()], self.sets
        is_factor = not (others or np.ndim(self.design.offsets[0]) or np.any(piece.values != 1))
        if piece.codes is None or not (is_factor and (sets.counts == 1).all()):
            return None
        levels = piece.codes[sets.order].astype(np.uint32)
        chosen = np.bincount(levels[sets.events == 1], self.set_weights, piece.size)
        return LevelChoices(sets.starts.astype(np.uint64), np.array(self.set_weights, float), levels, chosen)

    def _covariance(self, found: "SetArrays") -> tuple[Array, Array]:
        """The outcomes' covariance as a diagonal, and what the rest of it adds to the information."""
        sets, weights = self.sets, self.set_weights
        is_single = sets.informative & (sets.counts == 1)
        diagonal = found.chances if is_single.all() else found.chances * np.repeat(is_single, sets.sizes)
        means = self._combined(
            scipy.sparse.csr_array((diagonal, sets.rows, sets.starts), (len(weights), len(diagonal)))
        )
        correction = -_weighted_gram(means, weights)
        for vectors, vector_weights in self._vectors_of_several(found, diagonal):
            combined = self._combined(vectors)
            correction += _weighted_gram(combined[::2], vector_weights[::2])
            correction -= _weighted_gram(combined[1::2], vector_weights[1::2])
        return diagonal, correction

    def _vectors_of_several(self, found: "SetArrays", diagonal: Array) -> Iterator[tuple[AnyMatrix, Array]]:
        """The vectors of `covariance_parts` as sparse rows, with their weights. It fills in those sets' diagonal."""
        from linkfit.design.compiled.sets import count_vectors, covariance_parts

        sets = self.sets
        if not len(several := np.flatnonzero(sets.informative & (sets.counts > 1))):
            return
        vectors = np.empty(len(several), np.int64)
        count_vectors(sets.sizes[several], sets.counts[several], vectors)
        edges = np.flatnonzero(np.diff((vectors * sets.sizes[several]).cumsum() // _VECTOR_NUMBERS)) + 1
        for chosen, counts in zip(np.split(several, edges), np.split(vectors, edges), strict=True):
            firsts, sizes = sets.starts[chosen], sets.sizes[chosen]
            values = np.empty(counts @ sizes)
            covariance_parts(firsts, sizes, sets.counts[chosen], found.chances, found.unconditional, diagonal, values)
            lengths = np.repeat(sizes, counts)
            columns = sets.rows[runs(np.repeat(firsts, counts), lengths)]
            matrix = scipy.sparse.csr_array(
                (values, columns, np.append(0, lengths.cumsum())), (len(lengths), len(diagonal))
            )
            yield matrix, np.repeat(self.set_weights[chosen], counts)

    def _combined(self, weights: AnyMatrix) -> AnyMatrix:
        """`weights @ X`, which is sparse if the design is mostly a large factor."""
        matrix = self.design.working[0]
        if matrix.slots:
            combined = weights @ self._sparse
            return dense(combined) if combined.nnz > 0.2 * np.prod(combined.shape) else combined
        combined = np.zeros((matrix.width, weights.shape[0]))
        for row, column in zip(combined, matrix.panel.columns, strict=True):
            if isinstance(column, np.ndarray):
                row[:] = weights @ column
        return combined.T

    @cached_property
    def _sparse(self) -> AnyMatrix:
        return self.design.sparse(0)

    def independent(self, parameters: Array) -> Batch:
        eta = self._predictor(parameters)
        chances = self.sets.by_row(self.conditioned(eta).chances)
        log_odds = np.log(np.maximum(chances, TINY)) - np.log(np.maximum(1 - chances, TINY))
        return Batch(self.design.shifted([log_odds - eta]), self.data)

    def bounding(self, parameters: Array) -> Batch:
        """A separating direction leaves no event below a row of its set that has none, so these rows are such pairs.

        A row that is plainly not separated marks its set's threshold, and then a pair with it is enough for each row.
        """
        sets, chances = self.sets, self.conditioned(self._predictor(parameters)).chances
        owners = np.repeat(np.arange(len(sets.sizes)), sets.sizes)
        marks = np.full(len(sets.sizes), -1)
        uncertain = np.flatnonzero((abs(chances - 0.5) < 0.5 - _UNCERTAIN) & (sets.counts > 1)[owners])
        marks[owners[uncertain]] = uncertain
        marked = np.flatnonzero(marks[owners] >= 0)
        events = np.flatnonzero((sets.events == 1) & (sets.informative & (marks < 0))[owners])
        lengths = sets.sizes[owners[events]]
        others, origins = runs(sets.starts[owners[events]], lengths), np.repeat(events, lengths)
        is_pair = sets.events[others] == 0
        rows, origins = np.append(marked, others[is_pair]), np.append(marks[owners[marked]], origins[is_pair])
        return Batch(differenced(self.design, sets.rows[rows], sets.rows[origins]), (sets.events[rows], 1.0, 1.0))


def runs(firsts: Array, lengths: Array) -> Array:
    """Consecutive numbers from each first one, for its length."""
    return np.arange(lengths.sum()) + np.repeat(firsts - (lengths.cumsum() - lengths), lengths)


def _weighted_gram(matrix: AnyMatrix, weights: Array) -> Array:
    if (weights == 1).all():
        return gram(matrix)
    roots = np.sqrt(weights)
    return gram(matrix * roots[:, None] if isinstance(matrix, np.ndarray) else scipy.sparse.diags_array(roots) @ matrix)
