"""A reference grid: made-up rows that cross a few values of every predictor.

The whole grid is never built. Each term is computed on the axes that it has, and averaged over those that are not
asked for, so the cost is that of the terms' own columns.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from linkfit import limits
from linkfit.data.columns import Dates, Factor, from_series
from linkfit.data.labels import Label, as_label, in_axis_order
from linkfit.data.table import Table
from linkfit.engines.separation import NO_MOVE
from linkfit.errors import FitError, OptionError
from linkfit.formula.evaluation import Evaluator, Variable
from linkfit.inference.estimability import REAL_MOVE
from linkfit.inference.margins.changes import find_level
from linkfit.inference.margins.columns import ColumnSummary
from linkfit.inference.margins.quantities import Quantities
from linkfit.inference.margins.terms import ModelTerms, bare_column, factor_of
from linkfit.inference.predictions.linear_maps import widened
from linkfit.inference.predictions.unknowns import Unknowns
from linkfit.model.model import Model
from linkfit.model.predictors import PlacedTerm
from linkfit.numerics.types import AnyMatrix, Array

GridCells = Mapping[str, Array]  # by axis, the number of each cell's value


class Axis(NamedTuple):
    """The values of a column, or the levels of a factor such as `cut(age, ...)` that is set directly, or both."""

    values: Sequence[Any]
    column: str | None
    factor: str | None = None

    @property
    def labels(self) -> list[Label]:
        return [as_label(value) for value in self.values]


def factor_axis(model: Model, factor: str, values: Sequence[Any] | None = None) -> Axis:
    """Some of a factor's levels; by default all."""
    levels = model.levels[factor]
    chosen = in_axis_order(levels) if values is None else [find_level(model, factor, value) for value in values]
    return Axis(chosen, bare_column(model.spec.variables[factor]), factor)


def typical_axes(model: Model, columns: Mapping[str, ColumnSummary], at: Mapping[str, Any]) -> dict[str, Axis]:
    """An axis for every predictor's column: the values in `at`, or else all its levels, or else its mean."""
    if any(node.calls("ability") for node in model.spec.variables.values()):
        raise FitError("That is for regressions. For players, see ranking(), crosstable() and predict().")
    axes = {}
    for name in dict.fromkeys([*(name for f in model.spec.formulas for name in f.predictor_columns), *at]):
        given = None if name not in at else at[name] if np.ndim(at[name]) else [at[name]]
        if factor := factor_of(model, name):
            axes[name] = factor_axis(model, factor, given)
        elif given is not None:
            axes[name] = Axis(given, name)
        else:
            column = columns[name]
            axes[name] = Axis(in_axis_order(column.levels) or column.as_values([column.mean]), name)
    return axes


def banded_factor(terms: ModelTerms, column: str) -> str | None:
    """The factor, such as `cut(age, ...)`, that is all that the model makes of a column, and of no other."""
    names, model = terms.variables.get(column, []), terms.model
    is_alone = len(names) == 1 and set(model.spec.variables[names[0]].names()) == {column}
    return names[0] if is_alone and names[0] in model.levels else None


def crossed(axes: Mapping[str, Axis], names: Sequence[str]) -> dict[str, Array]:
    """Every combination of these axes' values. The last changes fastest."""
    sizes = [len(axes[name].values) for name in names]
    if (count := math.prod(sizes)) > limits.TABLE_ROWS:
        raise OptionError(
            f"Crossing {', '.join(names)} gives {count:,} combinations, and the limit is {limits.TABLE_ROWS:,}. "
            "Choose some of the levels with at=."
        )
    return dict(zip(names, np.indices(sizes).reshape(len(sizes), count), strict=True))


class ReferenceGrid:
    """The linear predictors in cells of some axes, with equal weights on the values of all the others."""

    def __init__(self, unknowns: Unknowns, axes: Mapping[str, Axis]):
        self.unknowns, self.model, self.axes, self.terms = unknowns, unknowns.model, axes, ModelTerms(unknowns.model)
        self._by_factor = {axis.factor: name for name, axis in axes.items() if axis.factor}
        self._by_column = {axis.column: name for name, axis in axes.items() if axis.column}

    def axes_of(self, variables: Sequence[str]) -> list[str]:
        """The axes that some variables of the model are made from."""
        names = []
        for variable in variables:
            columns, axis = self.model.spec.variables[variable].names(), self._by_factor.get(variable)
            names += [self._by_column[c] for c in columns] if axis is None else [axis]
        return list(dict.fromkeys(names))

    def predictor(
        self, j: int, cells: GridCells, constant: bool = True, offsets: bool = True, having: Sequence[str] = ()
    ) -> Quantities:
        """Predictor j in each cell, at an exposure of 1.

        It may leave out its intercept, its formula's offsets, or the terms that lack any of the axes in `having`.
        """
        count = len(next(iter(cells.values()), [0]))
        weights, shifts = scipy.sparse.csr_array((count, self.unknowns.size)), np.zeros(count)
        for placed in self.terms.placed:
            if placed.predictor == j and (constant or placed.term.term) and self._has(placed, having):
                columns, is_unseen = self._term(placed, cells, count)
                weights += widened(columns, placed.start, self.unknowns.size)
                shifts[is_unseen] = np.nan
        formula = self.model.predictors[j].formula
        for node in formula.offsets if formula and offsets else ():
            names = list(dict.fromkeys(self._by_column[column] for column in node.names()))
            evaluator = self._evaluator(crossed(self.axes, names))
            shifts += self._averaged(evaluator.numbers(node)[:, None], names, cells, count).toarray()[:, 0]
        parameters = self.unknowns.draws.parameters.T
        return Quantities(weights[:, : len(parameters)] @ parameters + shifts[:, None], weights)

    def _has(self, placed: PlacedTerm, names: Sequence[str]) -> bool:
        return not names or set(names) <= set(self.axes_of(placed.term.term))

    def _term(self, placed: PlacedTerm, cells: GridCells, count: int) -> tuple[AnyMatrix, Array]:
        """A term's columns in each cell, and a mark on the cells that need a level which the fit never saw."""
        names = self.axes_of(placed.term.term)
        codes = crossed(self.axes, names)
        evaluator, values = self._evaluator(codes), dict[str, Variable]()
        is_unseen = np.zeros(evaluator.table.rows, bool)
        for variable in placed.term.term:
            if (levels := self.model.levels.get(variable)) is None:
                values[variable] = self.terms.variable(variable, evaluator)
                continue
            name, node = self._by_factor.get(variable), self.model.spec.variables[variable]
            given = evaluator.factor(node) if name is None else self._column(name, codes[name])
            found = given.recoded(levels).codes
            values[variable], is_unseen = Factor(found.clip(0), levels), is_unseen | (found < 0)
        (block,) = self.terms.blocks([placed], values, evaluator.table.rows)
        lost = self._averaged(1.0 * is_unseen[:, None], names, cells, count).toarray()[:, 0] > 0
        return self._averaged(block.matrix.sparse(), names, cells, count), lost

    def _evaluator(self, codes: GridCells) -> Evaluator:
        named = {name: column for name in codes if (column := self.axes[name].column)}
        table = Table({}, pd.RangeIndex(len(next(iter(codes.values()), [0]))))
        columns = {column: self._column(name, codes[name]) for name, column in named.items()}
        return Evaluator(table.replaced(columns), self.model.states)

    def _column(self, name: str, codes: Array) -> Any:
        axis = self.axes[name]
        values = None if axis.factor else from_series(pd.Series(axis.values))
        if values is None or isinstance(values, Factor):
            return Factor(codes.astype(np.int32), axis.labels)
        return Dates(values.days[codes]) if isinstance(values, Dates) else values[codes]

    def _averaged(self, matrix: AnyMatrix, names: Sequence[str], cells: GridCells, count: int) -> AnyMatrix:
        """Average a matrix's rows, one for each combination of the named axes, into one for each cell."""
        kept = [name for name in names if name in cells]
        sizes, codes = [len(self.axes[name].values) for name in kept], crossed(self.axes, names)
        rows, distinct = matrix.shape[0], math.prod(sizes)
        owners = np.ravel_multi_index([codes[name] for name in kept], sizes) if kept else np.zeros(rows, int)
        mean = scipy.sparse.csr_array((np.full(rows, distinct / rows), (owners, np.arange(rows))), (distinct, rows))
        wanted = np.ravel_multi_index([cells[name] for name in kept], sizes) if kept else np.zeros(count, int)
        averages = scipy.sparse.csr_array(mean @ matrix)
        if np.diff(averages.indptr)[wanted].sum() > limits.DRAWN_NUMBERS // 10:
            raise OptionError(
                f"Averaging over the levels of {', '.join(names)} for {count:,} means is past the limit of "
                f"{limits.DRAWN_NUMBERS // 10:,} numbers. Choose some of the levels with at=."
            )
        return averages[wanted]


def settled(unknowns: Unknowns, sums: Quantities) -> Quantities:
    """Sums of coefficients, with NaN where aliasing leaves one open, and its limit where separation moves it."""
    size, basis = unknowns.model.parameter_table.size, unknowns.estimate.basis
    weights = sums.gradients[:, :size]
    if (separation := unknowns.estimate.separation) is not None:
        directions = np.column_stack([separation.direction, *separation.probes()])
        moves = weights @ basis.reported(directions)
        signs = np.sign(moves) * (abs(moves) > NO_MOVE * abs(directions).max(axis=0) / abs(directions[:, 0]).max())
        limit = np.where((signs == signs[:, :1]).all(axis=1), np.copysign(np.inf, signs[:, 0]), np.nan)
        sums = Quantities(sums.values + np.where(signs.any(axis=1), limit, 0.0)[:, None], sums.gradients)
    if (null := unknowns.null_direction) is not None:
        sums = sums.voided(abs(weights @ null.parameters[0]) > REAL_MOVE)
    return sums
