"""What the fitted rows say of each predictor's column, and how much each row counts for."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.columns import Dates, Factor
from linkfit.data.labels import Label, in_sorted_order
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table
from linkfit.design.matrix import Column
from linkfit.families.outcome import require
from linkfit.formula.evaluation import column_numbers, stated_reference
from linkfit.formula.functions import CATEGORICAL
from linkfit.formula.syntax import name_node
from linkfit.inference.margins.terms import bare_column, numbers_of
from linkfit.inference.predictions.outcome_intervals import trials_of
from linkfit.model.model import Model
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_GRID_STEPS = 12  # at most
_SKEWED = 100  # the largest value over the smallest


class ColumnSummary(NamedTuple):
    """A column of numbers has a mean and a grid of round values, in days if it holds times. Any other has levels."""

    mean: float = 0.0
    grid: tuple[float, ...] = ()
    is_binary: bool = False
    times: Literal["dates", "durations", None] = None
    levels: tuple[Label, ...] = ()

    @property
    def base(self) -> float:
        """The value to set others against: the 0 of 0 and 1, or else the round one nearest to the mean."""
        return 0.0 if self.is_binary else min(self.grid, key=lambda value: abs(value - self.mean))

    def as_values(self, numbers: Sequence[float]) -> list[Any]:
        """Numbers as values of the column."""
        if self.times is None:
            return list(numbers)
        durations = pd.to_timedelta(numbers, unit="D")
        return list(durations if self.times == "durations" else pd.Timestamp(0) + durations)


class _Tally(NamedTuple):
    """One column in some of the rows."""

    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    is_binary: bool = True
    times: Any = None
    levels: tuple[Label, ...] = ()

    def __add__(self, other: Any) -> "_Tally":
        alike = self.levels == other.levels or not (self.levels and other.levels)
        levels = self.levels or other.levels if alike else tuple(in_sorted_order({*self.levels, *other.levels}))
        ends = min(self.low, other.low), max(self.high, other.high)
        is_binary = self.is_binary and other.is_binary
        return _Tally(self.total + other.total, *ends, is_binary, self.times or other.times, levels)


def unsummarized(model: Model) -> list[str]:
    """The columns in the formulas that are not factors of the model, which has the levels of those."""
    factors = {bare_column(model.spec.variables[name]) for name in model.levels}
    factors |= {name for node in model.spec.nodes if node.calls("ability") for name in node.names()}
    columns = (name for formula in model.spec.formulas for name in formula.predictor_columns)
    return [name for name in dict.fromkeys(columns) if name not in factors]


def summarized_names(model: Model) -> list[str]:
    """`unsummarized`, and each factor with a stated reference, whose levels the model has in another order."""
    variables = model.spec.variables.items()
    moved = (name for name, node in variables if node.calls(*CATEGORICAL) and stated_reference(node) is not None)
    return [*unsummarized(model), *moved]


def summarize_columns(model: Model, parts: Partitions[Rows]) -> dict[str, ColumnSummary]:
    names = summarized_names(model)
    if not names:
        return {}
    weight, *tallies = parts.reduce(partial(_tallies, model, names), lambda a, b: list(map(add, a, b)))
    summaries = {name: ColumnSummary(levels=each.levels) for name, each in zip(names, tallies, strict=True)}
    for name, (total, low, high, is_binary, times, levels) in zip(names, tallies, strict=True):
        if weight and not levels:
            grid = (0.0, 1.0) if is_binary else _round_values(low, high, total / weight)
            summaries[name] = ColumnSummary(total / weight, grid, is_binary, times)
    return summaries


def _tallies(model: Model, names: Sequence[str], rows: Rows) -> list[Any]:
    """The rows' total weight, and then each column's tally."""
    weights = repeats(model, rows)
    nodes = [node for root in model.spec.variables.values() for node in root.walk() if node.calls("interaction")]
    crossed = {bare_column(child) for node in nodes for child in node.children}

    def tally(name: str) -> _Tally:
        if name in model.levels:
            factor = rows.variables[name]
            assert isinstance(factor, Factor)
            return _Tally(levels=tuple(factor.levels))
        column = rows.table.factor(name) if name in crossed else rows.table[name]
        if not rows.count:
            return _Tally()
        if isinstance(column, Factor) and (name in crossed or not all(type(x) in (int, float) for x in column.levels)):
            return _Tally(levels=tuple(rows.keep(column).used()))
        x = rows.keep(numbers_of(rows.table, name))
        low, high = float(x.min()), float(x.max())
        is_binary = low >= 0 and high <= 1 and bool(((x == 0) | (x == 1)).all())
        times = (
            "durations" if rows.table.series[name].dtype.kind == "m" else "dates" if isinstance(column, Dates) else None
        )
        return _Tally(float(x.sum() if weights is None else x @ weights), low, high, is_binary, times)

    return [float(rows.count if weights is None else weights.sum()), *rows.table.each(tally, names)]


def _round_values(low: float, high: float, mean: float) -> tuple[float, ...]:
    """About ten round values in a range: evenly spaced or, if the column is positive and very skewed, growing."""
    if not 0 < high - low < np.inf:
        return (mean,)
    if low > 0 and high > _SKEWED * low and high > 8 * mean:
        decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
        values = np.outer(decades, [1, 2, 5] if len(decades) <= 5 else [1, 3]).ravel()
    else:
        decade = 10.0 ** np.floor(np.log10((high - low) / _GRID_STEPS))
        step = next(decade * multiple for multiple in (1, 2, 5, 10) if decade * multiple * _GRID_STEPS >= high - low)
        step = max(step, 1.0) if low.is_integer() and high.is_integer() and high > low + 1 else step
        values = step * np.arange(np.floor(low / step), high / step + 1)
    rounded = (float(f"{value:.13g}") for value in values)
    return tuple(dict.fromkeys(value for value in rounded if low <= value <= high)) or (mean,)


def counting_columns(model: Model) -> list[str]:
    """The columns that say how many individuals a row stands for."""
    roles = model.spec.roles
    trials = [roles.weights, *(model.spec.formula.outcome_columns if model.spec.outcome_parts else ())]
    named = [roles.frequencies, roles.sampling_weights, *(trials if model.family.has_trials else ())]
    return [name for name in named if name is not None]


def repeats(model: Model, rows: Rows) -> Array | None:
    """Each row's frequency times its sampling weight, or None if the table has neither."""
    roles = model.spec.roles
    return _product(rows, [roles.frequencies, roles.sampling_weights])


def individuals(model: Model, rows: Rows) -> Column:
    """How many individuals each row stands for: its repeats times its trials. Precisions do not count."""
    factors = [repeats(model, rows)]
    if model.family.has_trials:
        factors.append(_product(rows, [model.spec.roles.weights]))
        if model.spec.outcome_parts and not np.isnan(trials := rows.keep(trials_of(model, rows.table))).all():
            factors.append(np.nan_to_num(trials))
    given = [each for each in factors if each is not None]
    return reduce(np.multiply, given) if given else 1.0


def exposure_column(model: Model) -> str | None:
    """The column of `exposure=`, or else of an `offset(log(x))` that stands for it."""
    offsets = model.spec.formula.offsets
    is_logarithm = len(offsets) == 1 and offsets[0].calls("log") and len(offsets[0].children) == 1
    written = bare_column(offsets[0].children[0]) if is_logarithm and model.family.curve.name == "log" else None
    return model.spec.roles.exposure or written


def exposures(model: Model, rows: Rows) -> tuple[Column, Column]:
    """Each row's weight, precisions too, and the exposure of each unit of that weight."""
    weights, name = individuals(model, rows), exposure_column(model)
    if not model.family.has_trials and (precisions := _product(rows, [model.spec.roles.weights])) is not None:
        weights = weights * precisions
    return weights, 1.0 if name is None else rows.numbers(name_node(name))


def _product(rows: Rows, names: Sequence[str | None]) -> Array | None:
    """The product of those of these columns that the table has. A missing value counts as 0."""
    table: Table = rows.table
    product = None
    for name in (name for name in names if name is not None and name in table.series):
        values = np.nan_to_num(rows.keep(column_numbers(table, name)), posinf=np.inf)
        require((values >= 0) & (values < np.inf), values, rows.locate, f"{name!r} must be finite and not negative")
        product = values if product is None else product * values
    return product
