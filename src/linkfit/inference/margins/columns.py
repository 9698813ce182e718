"""What the fitted rows say of each predictor's column, and how much each row counts for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.data.columns import Dates, Factor
from linkfit.data.labels import Label, in_sorted_order
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table
from linkfit.families.outcome import require
from linkfit.formula.evaluation import Evaluator
from linkfit.formula.syntax import name_node
from linkfit.inference.margins.terms import factor_of
from linkfit.inference.outcome_intervals import trials_of
from linkfit.model.model import Model
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_GLANCE = 100  # rows, which are enough to show that most columns hold more than 0 and 1


class ColumnSummary(NamedTuple):
    """A column of numbers has a mean, in days if it holds dates. Any other has levels."""

    mean: float = np.nan
    is_binary: bool = False
    is_dates: bool = False
    levels: tuple[Label, ...] = ()


@dataclass(frozen=True)
class _Sums:
    """The same for some of the rows, with totals in place of means."""

    weight: float
    columns: dict[str, ColumnSummary]

    def __add__(self, other: "_Sums") -> "_Sums":
        if not (self.weight and other.weight):
            return self if self.weight else other
        pairs = {name: (a, other.columns[name]) for name, a in self.columns.items()}
        columns = {
            name: ColumnSummary(a.mean + b.mean, a.is_binary and b.is_binary, a.is_dates, _united(a.levels, b.levels))
            for name, (a, b) in pairs.items()
        }
        return _Sums(self.weight + other.weight, columns)


def _united(first: tuple[Label, ...], second: tuple[Label, ...]) -> tuple[Label, ...]:
    return first if first == second else tuple(in_sorted_order({*first, *second}))


def summarize_columns(model: Model, parts: Partitions[Rows]) -> dict[str, ColumnSummary]:
    """Of the columns in the formulas that are not factors of the model, which has the levels of those."""
    names = [name for formula in model.spec.formulas for name in formula.predictor_columns]
    names = [name for name in dict.fromkeys(names) if factor_of(model, name) is None]
    sums = parts.reduce(partial(_sums, model, names)) if names else _Sums(1.0, {})
    return {name: each._replace(mean=each.mean / sums.weight) for name, each in sums.columns.items()}


def _sums(model: Model, names: Sequence[str], rows: Rows) -> _Sums:
    weights = repeats(model, rows)
    columns = {}
    for name in names:
        column = rows.table[name]
        if isinstance(column, Factor) and not all(type(level) in (int, float) for level in column.levels):
            columns[name] = ColumnSummary(levels=tuple(rows.keep(column).used()))
            continue
        x = rows.keep(column.days) if isinstance(column, Dates) else rows.numbers(name_node(name))
        is_binary = all(((part == 0) | (part == 1)).all() for part in (x[:_GLANCE], x))
        total = x.sum() if weights is None else x @ weights
        columns[name] = ColumnSummary(float(total), is_binary, isinstance(column, Dates))
    return _Sums(float(rows.count if weights is None else weights.sum()), columns)


def counting_columns(model: Model) -> list[str]:
    """The columns that say how many individuals a row stands for."""
    roles = model.spec.roles
    trials = [roles.weights, *(model.spec.formula.outcome_columns if model.spec.outcome_parts else ())]
    named = [roles.frequencies, getattr(roles, "sampling_weights", None), *(trials if model.family.has_trials else ())]
    return [name for name in named if name is not None]


def repeats(model: Model, rows: Rows) -> Array | None:
    """Each row's frequency times its sampling weight, or None if the table has neither."""
    roles = model.spec.roles
    return _product(rows, [roles.frequencies, getattr(roles, "sampling_weights", None)])


def individuals(model: Model, rows: Rows) -> Array:
    """How many individuals each row stands for: its repeats times its trials. Precisions do not count."""
    factors = [repeats(model, rows)]
    if model.family.has_trials:
        factors.append(_product(rows, [model.spec.roles.weights]))
        if model.spec.outcome_parts and not np.isnan(trials := rows.keep(trials_of(model, rows.table))).all():
            factors.append(np.nan_to_num(trials))
    return np.prod([np.ones(rows.count), *(each for each in factors if each is not None)], axis=0)


def _product(rows: Rows, names: Sequence[str | None]) -> Array | None:
    """Of those of the columns that the table has. A row with a missing one counts for nothing."""
    table: Table = rows.table
    product = None
    for name in (name for name in names if name is not None and name in table.series):
        values = np.nan_to_num(rows.keep(Evaluator(table, {}).numbers(name_node(name))), posinf=np.inf)
        require((values >= 0) & (values < np.inf), values, rows.locate, f"{name!r} must be finite and not negative")
        product = values if product is None else product * values
    return product
