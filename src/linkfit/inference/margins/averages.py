"""Weighted totals of a model's mean over some rows, with a variable changed in all of them.

The predictors are computed once. A change then recomputes only the terms that it touches.
"""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from linkfit.data.columns import Dates, Factor
from linkfit.data.table import Table
from linkfit.design.matrix import Column
from linkfit.engines.separation import NO_MOVE, limit_shifts
from linkfit.formula.derivatives import slope_in
from linkfit.formula.evaluation import Evaluator, Variable
from linkfit.inference.estimability import undetermined
from linkfit.inference.estimate import Draws, Estimate
from linkfit.inference.margins.quantities import Quantities
from linkfit.inference.margins.terms import ModelTerms, constant_column, numbers_of
from linkfit.inference.predictions.linear_maps import (
    Inputs,
    LinearMap,
    MapBlock,
    RowWeights,
    VarianceBlock,
    fixed_blocks,
    group_blocks,
)
from linkfit.inference.predictions.mean_function import MeanValues
from linkfit.inference.predictions.unknowns import Unknowns, unknown_starts
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns


class Setting(NamedTuple):
    """One value for a column in every row, or for a factor such as `cut(age, ...)` that is no column."""

    column: str | None
    value: Any
    factor: str | None = None  # the variable, if the value is one of its levels
    is_increment: bool = False  # the value is added to the column's own


class Counterfactual(NamedTuple):
    """The rows under a setting."""

    inputs: list[Value]
    changed: LinearMap  # the terms that the setting touches
    spans: list[slice]  # their unknowns
    null_moves: Inputs
    separating_moves: Inputs


@dataclass(frozen=True)
class Totals:
    """A quantity for each total and column of the mean, and each total's signed weight of rows at infinity."""

    quantities: Quantities
    at_limit: Array

    @classmethod
    def stacked(cls, parts: Sequence["Totals"]) -> "Totals":
        return cls(Quantities.stacked([p.quantities for p in parts]), np.concatenate([p.at_limit for p in parts]))

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.quantities + other.quantities, self.at_limit + other.at_limit)

    def take(self, chosen: Array) -> "Totals":
        columns = len(self.quantities) // len(self.at_limit)
        return Totals(self.quantities[np.add.outer(chosen * columns, range(columns)).ravel()], self.at_limit[chosen])


class AveragedRows:
    """Some rows with no missing value, few enough to hold for every draw, and how much each one counts."""

    def __init__(self, unknowns: Unknowns, terms: ModelTerms, table: Table, weights: Array):
        self.unknowns, self.terms, self.table, self.weights = unknowns, terms, table, weights
        self.model, self.mean_function, self.count = unknowns.model, unknowns.mean_function, table.rows
        self._rows = self.model.rows(table, outcome=False, groups=unknowns.groups == "conditional")
        self._values = self.model.variables(self._rows)
        self._evaluator = Evaluator(table, self.model.states)
        self._starts = unknown_starts(self.model, unknowns.groups)
        self._is_fit = isinstance(unknowns.estimate, Estimate)
        design, grouped = self.model.design(self._rows), dict(enumerate(self.model.grouped(self._rows)))
        blocks = fixed_blocks(design) + group_blocks(grouped, unknowns.groups, self._starts, self.mean_function)
        self._whole = LinearMap(blocks, dict(enumerate(design.offsets)))
        self._inputs = self._whole(unknowns.draws)
        self._directions = (unknowns.null_direction, unknowns.separating_direction)
        self._moves = [_moves(self._whole, direction) for direction in self._directions]
        self._unit_slopes: dict[int, tuple[Array, Array, MeanValues]] = {}

    # Totals under a setting

    def counterfactual(self, setting: Setting) -> Counterfactual:
        evaluator = Evaluator(self._table_under(setting), self.model.states)
        names = self.terms.variables.get(setting.column or "", [])
        values = {name: self.terms.variable(name, evaluator) for name in names if name != setting.factor}
        if setting.factor:
            levels = self.model.levels[setting.factor]
            values[setting.factor] = Factor(np.full(self.count, levels.index(setting.value), np.int32), levels)
        before = LinearMap(self._blocks(values, self._values), self.terms.offsets(setting.column, self._evaluator))
        blocks = self._blocks(values, ChainMap(values, self._values))
        after = LinearMap(blocks, self.terms.offsets(setting.column, evaluator))
        spans = [placed.span for placed in self.terms.with_variables(values)]
        spans += [slice(*self._starts[f : f + 2]) for f in self.terms.groupings_with(values)]
        null_moves, separating_moves = (
            _exchanged(moves, _moves(before, direction), _moves(after, direction))
            for moves, direction in zip(self._moves, self._directions, strict=True)
        )
        inputs = _exchanged(self._inputs, before(self.unknowns.draws), after(self.unknowns.draws))
        return Counterfactual(self._at_limit(inputs, separating_moves), after, spans, null_moves, separating_moves)

    def _table_under(self, setting: Setting) -> Table:
        if setting.column is None:
            return self.table
        if not setting.is_increment:
            return self.table.replaced({setting.column: constant_column(setting.value, self.count)})
        raised = numbers_of(self.table, setting.column) + setting.value
        is_dates = isinstance(self.table[setting.column], Dates)
        return self.table.replaced({setting.column: Dates(raised) if is_dates else raised})

    def _blocks(self, names: Mapping[str, Variable], values: Mapping[str, Variable]) -> list[MapBlock]:
        """The blocks of all the terms, group-level ones too, that hold any of the named variables."""
        fixed = self.terms.blocks(self.terms.with_variables(names), values, self.count)
        grouped = {f: self._grouped(f, values) for f in self.terms.groupings_with(names)}
        return [*fixed, *group_blocks(grouped, self.unknowns.groups, self._starts, self.mean_function)]

    def _grouped(self, factor: int, values: Mapping[str, Variable]) -> GroupColumns:
        grouping = self.model.groupings[factor]
        return grouping.grouped(self._rows.groups.get(grouping.factor), values, self.count)

    def totals(self, cases: Sequence[Counterfactual]) -> Totals:
        """The mean's total in each case."""
        found = [self.mean_function(case.inputs, slopes=self._is_fit) for case in cases]
        values = np.array([self._summed(each.values) for each in found])
        values[[self._is_undetermined(case.null_moves) for case in cases]] = np.nan
        gradients = np.zeros((len(cases), self.mean_function.columns, self.unknowns.size * self._is_fit))
        if self._is_fit:
            weights = self._weighted(*found)
            self._whole.add_totals(weights, self.unknowns.draws, gradients)
            for at, case in enumerate(cases):
                for span in case.spans:
                    gradients[at, :, span] = 0
                of_case = {m: each._replace(values=each.values[at : at + 1]) for m, each in weights.items()}
                case.changed.add_totals(of_case, self.unknowns.draws, gradients[at : at + 1])
        return _as_totals(values, gradients, [self._weight_at_limit(case.separating_moves) for case in cases])

    # Totals of slopes

    def slope(self, column: str) -> Totals:
        """The total of the mean's derivative in a column of numbers."""
        derivative = self._derivative(column)
        rates = derivative(self.unknowns.draws)
        inputs = self._at_limit(self._inputs, self._moves[1])
        if len(rates) == 1 and np.shape(rate := next(iter(rates.values())))[-1:] in ((), (1,)):
            # The slope of a plain column is its coefficient times a total that all such columns share.
            if (m := next(iter(rates))) not in self._unit_slopes:
                self._unit_slopes[m] = self._directional(inputs, {m: np.float64(1)})
            values, gradients, means = self._unit_slopes[m]
            values, gradients = values * np.ravel(rate), gradients * np.ravel(rate)[0]
        else:
            values, gradients, means = self._directional(inputs, rates)
        if self._is_fit:
            derivative.add_totals(self._weighted(means), self.unknowns.draws, gradients[None])
        null_moves, separating_moves = (_moves(derivative, direction) for direction in self._directions)
        if null_moves:  # a move for each unit of the column, whose units are arbitrary
            unit = abs(numbers_of(self.table, column)).max() or 1.0
            is_lost = self._is_undetermined({j: move * unit for j, move in null_moves.items()})
            values = values * np.nan if is_lost or self._is_undetermined(self._moves[0]) else values
        is_infinite = any(np.any(abs(separating_moves.get(j, 0.0)) > NO_MOVE) for j in self.mean_function.reads)
        return _as_totals(values[None] * (np.nan if is_infinite else 1), gradients[None], [float(is_infinite)])

    def _directional(self, inputs: Sequence[Value], rates: Inputs) -> tuple[Array, Array, MeanValues]:
        """The total rate of change of the mean, its gradient with the rates held, and the mean's own slopes."""
        found = self.mean_function(inputs, along=rates, slopes=self._is_fit)
        gradients = np.zeros((self.mean_function.columns, self.unknowns.size * self._is_fit))
        if not self._is_fit:
            return self._summed(found.values), gradients, found
        self._whole.add_totals(self._weighted(found), self.unknowns.draws, gradients[None])
        return self._summed(found.values), gradients, self.mean_function(inputs, slopes=True)

    def _derivative(self, column: str) -> LinearMap:
        """The map to the inputs' derivatives. By the product rule, each variable of a term adds its own part."""
        blocks: list[MapBlock] = []
        for name in self.terms.variables[column]:
            if isinstance(values := self._values[name], Factor):
                continue
            slope = slope_in(column, self.model.spec.variables[name], self._evaluator)
            slopes: Any = slope if values.ndim == 1 and not np.ndim(slope) else np.broadcast_to(slope, values.shape)
            moved = ChainMap[str, Variable]({name: np.asarray(slopes)[()]}, self._values)
            blocks += self.terms.slope_blocks(name, self._values, moved[name], self.count)
            for f in self.terms.groupings_with([name]):
                blocks += self._group_derivative(f, name, moved)
        offsets: dict[int, Column] = {}
        for j, node in self.terms.offset_nodes():
            offsets[j] = offsets.get(j, 0.0) + slope_in(column, node, self._evaluator)
        return LinearMap(blocks, offsets)

    def _group_derivative(self, factor: int, name: str, moved: Mapping[str, Variable]) -> list[MapBlock]:
        group = self._grouped(factor, self._values)
        without = self._grouped(factor, ChainMap({name: 0 * np.asarray(moved[name])}, self._values))
        slopes = [a - b for a, b in zip(self._grouped(factor, moved).values, without.values, strict=True)]
        changed = {factor: group._replace(values=slopes)}
        blocks = group_blocks(changed, self.unknowns.groups, self._starts, self.mean_function)
        if blocks and isinstance(block := blocks[0], VarianceBlock):
            return [block._replace(right=group.values), block._replace(group=group)]
        return blocks

    # What both kinds of total share

    def _at_limit(self, inputs: Inputs, separating_moves: Inputs) -> list[Value]:
        """All the inputs, with separated rows at their limit."""
        listed = [inputs.get(m, np.float64(0)) for m in range(self.mean_function.size)]
        for j, shift in enumerate(self._shifts(separating_moves)):
            listed[j] = listed[j] + shift
        return listed

    def _shifts(self, moves: Inputs) -> list[Column]:
        return limit_shifts(self._by_predictor(moves), self.count) if moves else []

    def _by_predictor(self, moves: Inputs) -> list[Column]:
        return [np.ravel(moves.get(j, 0.0)) for j in range(len(self.model.predictors))]

    def _weight_at_limit(self, separating_moves: Inputs) -> float:
        """A checksum of the rows at infinity, which is equal only if the same rows are at the same limits."""
        if not (shifts := self._shifts(separating_moves)):
            return 0.0
        # Irrational multiples keep the totals of two predictors from cancelling.
        return sum(np.sum(self.weights * np.sign(shifts[j])) * np.exp(j / 7) for j in self.mean_function.reads)

    def _is_undetermined(self, null_moves: Inputs) -> bool:
        if not null_moves:
            return False
        marked = undetermined(self.model.family, self._by_predictor(null_moves), self.count)
        return bool(marked[self.mean_function.reads].any())

    def _summed(self, values: Sequence[Value]) -> Array:
        """The weighted totals over the rows, as (columns, draws)."""
        shape = (len(self.unknowns.draws.parameters), self.count)
        with np.errstate(invalid="ignore"):
            return np.array([np.broadcast_to(column, shape) @ self.weights for column in values])

    def _weighted(self, *found: MeanValues) -> dict[int, RowWeights]:
        """By input, the derivatives times the rows' weights. All come from one tape, and so have the same zeros."""
        columns: dict[int, list[int]] = {}
        for column, by_input in enumerate(found[0].slopes):
            for m in by_input:
                columns.setdefault(m, []).append(column)
        weights = {m: RowWeights(at, np.empty((len(found), len(at), self.count))) for m, at in columns.items()}
        for m, (at, values) in weights.items():
            for each, rows in zip(found, values, strict=True):
                for column, row in zip(at, rows[:, None], strict=True):
                    np.multiply(each.slopes[column][m], self.weights, out=row)
        return weights


def _moves(linear: LinearMap, direction: Draws | None) -> Inputs:
    return {} if direction is None else linear.moves(direction)


def _exchanged(whole: Inputs, removed: Inputs, added: Inputs) -> Inputs:
    changed = removed.keys() | added.keys()
    return whole | {m: whole.get(m, 0.0) + (added.get(m, 0.0) - removed.get(m, 0.0)) for m in changed}


def _as_totals(values: Array, gradients: Array, at_limit: Sequence[float]) -> Totals:
    """Flatten values and gradients that are by (total, column)."""
    count = values.shape[0] * values.shape[1]
    sparse = scipy.sparse.csr_array(gradients.reshape(count, gradients.shape[-1]))
    return Totals(Quantities(values.reshape(count, -1), sparse), np.array(at_limit))
