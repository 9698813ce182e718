"""Passes for several fits of one model at once, each of which leaves out one fold of the rows.

The fits' predictors share their matrices, so the columns are read once for them all.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from linkfit.design.design import Batch, Design
from linkfit.design.kernel import Outputs
from linkfit.design.matrix import Column, Matrix
from linkfit.linalg.information import Dense
from linkfit.model.likelihood import Likelihood, Row, kernel, pairs
from linkfit.numerics.expressions import Value, indicator, where
from linkfit.numerics.types import Array

NO_FOLD = -1  # what the fit to all the rows leaves out
_BROADCAST_NUMBERS = 400_000
_CACHED_NUMBERS = 2_000_000  # rows × columns, up to which reading the columns twice in a pass costs little
_CONSTANT = 1e-12  # a column's standard deviation, against its size, that is only rounding error


class FoldPoints(NamedTuple):
    """Each fit's log-likelihood, less its constant, in its own rows and in those that it leaves out."""

    values: Array
    held_out: Array
    gradients: Array
    weights: list[dict[tuple[int, int], Array]]  # each row's observed information, if that was asked for


class FoldPasses:
    """The passes of the fits that leave out these folds. `folds` has each row's."""

    def __init__(self, likelihood: Likelihood, batch: Batch, folds: Column, left_out: Sequence[int], by_row: bool):
        count, design, single = len(left_out), batch.design, _gradients(likelihood, 1, by_row)
        self._pairs, self._data = pairs(likelihood.searched), (*batch.data, folds)
        self._left_out = np.array(left_out, float)
        # With few rows, NumPy's calls cost more than their arithmetic, so each call should serve every fit.
        is_short = count * design.rows * single.tape.numbers_per_row <= _BROADCAST_NUMBERS
        self._is_broadcast = count > 1 and is_short and design.rows * design.size <= _CACHED_NUMBERS
        if self._is_broadcast:
            self._kernel, self._design = single, design
        else:
            self._design = Design(design.matrices * count, design.offsets * count, fits=count)
            self._kernel = _gradients(likelihood, count, by_row)

    def __call__(self, parameters: Array) -> FoldPoints:
        """Given a row of parameters for each fit."""
        sums = self._broadcast if self._is_broadcast else self._side_by_side
        (values, held_out), gradients, rows = sums(parameters)
        return FoldPoints(values, held_out, gradients, [dict(zip(self._pairs, each, strict=False)) for each in rows])

    def _side_by_side(self, parameters: Array) -> tuple[Array, Array, Sequence[Sequence[Array]]]:
        data, count, width = (*self._data, *self._left_out.tolist()), len(parameters), len(self._pairs)
        totals, gradients, _, rows = self._design.sums(self._kernel, parameters.ravel(), data)
        return totals.reshape(count, 2).T, gradients.reshape(count, -1), [rows[i * width :] for i in range(count)]

    def _broadcast(self, parameters: Array) -> tuple[Array, Array, Sequence[Sequence[Array]]]:
        design, kernel, gradients = self._design, self._kernel, np.zeros(parameters.shape)
        parts = [slice(*run) for run in pairwise(design.starts)]
        eta = [design.working[j].times_each(parameters[:, at]) + design.offsets[j] for j, at in enumerate(parts)]
        shape = len(parameters), design.rows
        outputs = kernel.tape(*eta, *self._data, self._left_out[:, None])
        outputs = [each if np.shape(each) == shape else np.full(shape, each) for each in outputs]
        for j, slopes in zip(kernel.vector, outputs[kernel.totals :], strict=False):
            gradients[:, parts[j]] = design.working[j].totals(slopes)
        totals = np.array([each.sum(axis=1) for each in outputs[: kernel.totals]])
        return totals, gradients, [[each[i] for each in outputs[kernel.summed :]] for i in range(len(parameters))]


def information_without(likelihood: Likelihood, batch: Batch, folds: Column, fold: int, parameters: Array) -> Dense:
    """The observed information of the rows outside one fold."""
    return batch.design.sums(_information(likelihood), parameters, (*batch.data, folds, float(fold))).matrix


def _kept(fold: Value, left_out: Value, value: Value) -> Value:
    """The value in the rows outside a fold, and 0 in it. A product would keep the NaN of an impossible mean."""
    return where(indicator(abs(fold - left_out) > 0.5), value, 0.0)


@kernel(
    columns=lambda _, count, by_row: 1 + count,
    predictors=lambda likelihood, count, by_row: (count - 1) * len(likelihood.predictors),
)
def _gradients(likelihood: Likelihood, row: Row, count: int, by_row: bool) -> Outputs:
    """The kernel of `FoldPasses`, for so many fits. With `by_row` it also gives each row's information."""
    width = len(likelihood.predictors)
    eta, (fold, *left_out) = [*row.eta, *row.extra[: -1 - count]], row.extra[-1 - count :]
    totals, vector, rows = list[Value](), dict[int, Value](), list[Value]()
    for i in range(count):
        fit = row._replace(eta=eta[i * width : (i + 1) * width])
        value = likelihood.value(fit)
        slopes = likelihood.slopes(fit, value, likelihood.searched)
        totals += [_kept(fold, left_out[i], value), where(abs(fold - left_out[i]) > 0.5, 0.0, value)]
        vector |= {i * width + j: _kept(fold, left_out[i], slope) for j, slope in slopes.items()}
        if by_row:
            rows += [_kept(fold, left_out[i], each) for each in likelihood.curvatures(fit, slopes).values()]
    return Outputs(totals, vector, rows=rows)


@kernel(columns=2)
def _information(likelihood: Likelihood, row: Row) -> Outputs:
    curvatures = likelihood.curvatures(row, likelihood.slopes(row, likelihood.value(row), likelihood.searched))
    return Outputs(matrix={pair: _kept(row.extra[0], row.extra[1], each) for pair, each in curvatures.items()})


class ColumnSpreads(NamedTuple):
    """The columns' weighted means in all the rows, and their standard deviations (divisor n) without each fold.

    The last row of `sd` and of `weight` is for all the rows, so `NO_FOLD` picks it.
    """

    means: Array
    sd: Array
    weight: Array


def column_spreads(design: Design, weights: Array, folds: Array, count: int) -> ColumnSpreads:
    """The columns' means and spreads, where `folds` numbers each row's fold. A constant column's is exactly 0."""
    folds = folds.astype(np.intp, copy=False)
    totals = _without_each(np.bincount(folds, weights, count))
    found = {matrix: _matrix_spreads(matrix, weights, folds, totals) for matrix in set(design.matrices)}
    means, sd = (np.concatenate([found[matrix][part] for matrix in design.matrices], axis=-1) for part in (0, 1))
    return ColumnSpreads(means, sd, totals)


def _matrix_spreads(matrix: Matrix, weights: Array, folds: Array, totals: Array) -> tuple[Array, Array]:
    count, centres = len(totals) - 1, np.zeros(matrix.width)
    sums = np.zeros((2, count, matrix.width))  # of the columns about their centres, and of their squares
    for position, column in zip(matrix.panel.positions.tolist(), matrix.panel.columns, strict=True):
        if isinstance(column, np.ndarray):
            centres[position] = weights @ column / totals[-1]
            weighted = weights * (centred := column - centres[position])
            sums[:, :, position] = np.bincount(folds, weighted, count), np.bincount(folds, weighted * centred, count)
    for slot in matrix.slots:
        cells, at = folds * slot.size + slot.codes, slice(slot.start, slot.start + slot.size)
        for power in (1, 2):
            by_cell = np.bincount(cells, weights * slot.values**power, count * slot.size)
            sums[power - 1, :, at] = by_cell.reshape(count, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # without its only fold, a fit has no rows
        means, squares = (_without_each(each) / totals[:, None] for each in sums)
    variances = squares - means**2
    is_constant = ~(variances > _CONSTANT * squares + (_CONSTANT * centres) ** 2)
    return centres + means[-1], np.sqrt(np.where(is_constant, 0.0, variances))


def _without_each(by_fold: Array) -> Array:
    """The total without each fold in turn, and then with them all."""
    count = len(by_fold)
    return (1 - np.eye(count + 1, count)) @ by_fold
