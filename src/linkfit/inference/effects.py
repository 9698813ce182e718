"""Average marginal effects: change a variable in every row, through all of its terms, and average the change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from linkfit.data.columns import Dates, Factor, Label, as_label, from_series
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table, check_columns
from linkfit.design.matrix import Column
from linkfit.errors import DataError, FitError, OptionError, check_choice, listing, warn
from linkfit.formula.functions import CATEGORICAL
from linkfit.formula.syntax import name_node
from linkfit.inference.estimate import Estimate, Findings, tail_of
from linkfit.inference.forecast import Forecast
from linkfit.model.model import Model
from linkfit.model.parameter_table import name_index
from linkfit.model.rows import Rows
from linkfit.numerics.types import AnyMatrix, Array

_STEP = 1e-4  # of a central difference, in standard deviations


class Change(NamedTuple):
    """A column's slope, or a factor's move from its reference to a level."""

    name: str
    column: str | None  # None for a factor such as I(x > 3), which is set directly
    variable: str | None = None
    level: Label = None


@dataclass
class Totals:
    """For each change, the weighted totals of the means after and before it, and their gradients."""

    weight: float
    values: Array  # (changes, 2, columns, draws)
    gradients: AnyMatrix  # a sparse row for each of (changes, 2, columns); empty for a posterior

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.weight + other.weight, self.values + other.values, self.gradients + other.gradients)


def list_changes(model: Model) -> list[Change]:
    changes: dict[str, Change] = {}
    for name, node in model.spec.variables.items():
        if isinstance(levels := model.shapes[name], int):
            changes |= {column: Change(column, column) for column in node.names() if column not in changes}
        elif not node.calls("ability"):
            inner = node.children[0] if node.calls(*CATEGORICAL) else node
            column = inner.value if inner.kind == "name" else None
            changes |= {f"{name}[T.{level}]": Change(f"{name}[T.{level}]", column, name, level) for level in levels[1:]}
    return list(changes.values())


def marginal_effects(
    findings: Findings,
    tables: Partitions[Table],
    at: Mapping[str, Any],
    by: Sequence[str],
    kind: str,
    groups: str,
    level: float,
    variables: Sequence[str] | None,
) -> pd.DataFrame:
    """`tables` holds the rows to average over, with no missing value."""
    check_choice("kind", kind, ("difference", "ratio"))
    model = findings.model
    if not isinstance(at, Mapping):
        raise OptionError(f"at takes a dict of columns and their values, such as {{'age': 60}}, not {at!r}.")
    check_columns(at, model.spec.columns(outcome=False))
    for name, values in at.items():
        if not np.size(values) or np.ndim(values) > 1 or np.any(pd.isna(values)):
            raise OptionError(f"at must give {name!r} a value or a list of values, with none missing, not {values!r}.")
    changes = list_changes(model)
    if variables is not None:
        check_columns(variables, list(dict.fromkeys(name for c in changes for name in (c.column, c.variable) if name)))
        changes = [change for change in changes if change.column in variables or change.variable in variables]
    discrete = tables.reduce(partial(_kinds, model, changes), lambda a, b: {name: a[name] and b[name] for name in a})
    changes = [change for change in changes if change.variable or change.column in discrete]
    if not changes:
        raise FitError("The model has no predictor, so it has no effects.")
    grid = {name: list(values) if np.ndim(values) else [values] for name, values in at.items()}
    varied = [name for name, values in at.items() if np.ndim(values)]
    frames, lost = {}, np.zeros(len(changes), bool)
    for values in product(*grid.values()):
        setting = dict(zip(grid, values, strict=True))
        work = partial(_by_group, findings, changes, discrete if kind == "ratio" else None, setting, by, groups)
        totals = tables.reduce(work, lambda a, b: a | b | {key: a[key] + b[key] for key in a.keys() & b.keys()})
        for key in sorted(totals, key=lambda key: [(isinstance(each, str), each) for each in key]):
            frames[(*(setting[name] for name in varied), *key)] = _table(findings, changes, totals[key], kind, level)
            lost |= np.isnan(totals[key].values).any(axis=(1, 2, 3))
    if not frames:
        raise DataError("No rows are left to average over: each has a missing value or no weight.")
    if findings.unseen is not None and (
        names := [change.name for change in compress(changes, lost) if not _is_aliased(findings, change)]
    ):
        warn(
            f"The effects of {listing(names)} are NaN: they need combinations of the predictors that the data never "
            "had (see aliased). Use at= or by= to keep to those that occur, or drop the aliased terms."
        )
    return pd.concat(frames, names=[*varied, *by]) if varied or by else frames[()]


def _kinds(model: Model, changes: Sequence[Change], table: Table) -> dict[str, bool]:
    """The columns that have a slope, and whether each holds only 0 and 1."""
    columns = {
        change.column: _numbers(table, change.column) for change in changes if change.column and not change.variable
    }
    if any(x is None for x in columns.values()):
        model.rows(table, outcome=False, groups=False)  # which refuses text where the model takes numbers
    return {name: bool(((x == 0) | (x == 1)).all()) for name, x in columns.items() if x is not None}


def _numbers(table: Table, name: str) -> Array | None:
    column = table[name]
    if isinstance(column, Factor):
        are_numbers = all(type(level) in (int, float) for level in column.levels)
        return np.array(column.levels, float)[column.codes] if are_numbers else None
    return column.days if isinstance(column, Dates) else column


def _by_group(
    findings: Findings,
    changes: Sequence[Change],
    binary: Mapping[str, bool] | None,
    setting: Mapping[str, Any],
    by: Sequence[str],
    groups: str,
    table: Table,
) -> dict[tuple[Label, ...], Totals]:
    found = {}
    for key, part in _split(table, by):
        part = part.replaced({name: constant_column(value, part.rows) for name, value in setting.items()})
        found[key] = _totals(findings, changes, binary, groups, part)
    return found


def _split(table: Table, by: Sequence[str]) -> Iterator[tuple[tuple[Label, ...], Table]]:
    if not by:
        yield from [((), table)] * bool(table.rows)
        return
    factors = [table.factor(name) for name in by]
    codes = pd.DataFrame({i: factor.codes for i, factor in enumerate(factors)})
    for key, rows in codes.groupby(list(codes.columns)).indices.items():
        if min(key := np.atleast_1d(key)) >= 0:
            yield tuple(factor.levels[code] for factor, code in zip(factors, key, strict=True)), table.take(rows)


def constant_column(value: Any, rows: int) -> Array | Factor | Dates:
    one = from_series(pd.Series([value]))
    if isinstance(one, Factor):
        return Factor(np.zeros(rows, np.int32), [as_label(value)])
    return Dates(np.repeat(one.days, rows)) if isinstance(one, Dates) else np.repeat(one, rows)


def _totals(
    findings: Findings, changes: Sequence[Change], binary: Mapping[str, bool] | None, groups: str, table: Table
) -> Totals:
    """With `binary` (for ratios), a number moves up by 1, or from 0 to 1; without, by a tiny step either way."""
    model = findings.model
    base = model.rows(table, outcome=False, groups=groups == "conditional")
    name = model.spec.roles.frequencies
    weights: Column = base.numbers(name_node(name)) if name and name in table.series else 1.0
    at_reference: dict[str, tuple[Array, Array | None]] = {}

    def total(rows: Rows, scale: Column = 1.0) -> tuple[Array, Array | None]:
        forecast = Forecast.of(findings, rows, groups)
        values, gradients = forecast.average(weights * scale)
        return values * np.nan if forecast.undetermined_means().any() else values, gradients

    def with_number(column: str, values: Array) -> Rows:
        changed = table.replaced({column: Dates(values) if isinstance(table[column], Dates) else values})
        rows = model.rows(changed, outcome=False, groups=groups == "conditional")
        if binary is None:  # a factor made from the column has no slope
            rows.variables |= {
                name: base.variables[name] for name, shape in model.shapes.items() if isinstance(shape, tuple)
            }
        return rows

    def with_level(change: Change, level: Label) -> Rows:
        factor = Factor(np.zeros(table.rows, np.int32), [level])
        rows = model.rows(
            table.replaced({change.column: factor} if change.column else {}), False, groups == "conditional"
        )
        rows.variables[str(change.variable)] = factor
        return rows

    def pair(change: Change) -> list[tuple[Array, Array | None]]:
        if change.variable:
            if change.variable not in at_reference:
                levels = model.shapes[change.variable]
                assert isinstance(levels, tuple)
                at_reference[change.variable] = total(with_level(change, levels[0]))
            return [total(with_level(change, change.level)), at_reference[change.variable]]
        column = str(change.column)
        if (x := _numbers(table, column)) is None:
            raise OptionError(f"at must give {column!r} numbers, since the model takes it as a number.")
        if binary is not None:
            low = np.zeros_like(x) if binary[column] else x
            return [total(with_number(column, values)) for values in (low + 1, low)]
        step = _step(x, is_plain=all(node.kind == "name" for node in model.spec.nodes if column in node.names()))
        high, low = x + step, (x - step if np.ndim(step) == 0 else np.where(x == 0, x, x - step))
        return [total(with_number(column, values), 1 / (high - low)) for values in (high, low)]

    pairs = [pair(change) for change in changes]
    gradients = np.empty(0)
    if isinstance(findings, Estimate):  # sparse, since each of many groups in `by` touches few effects
        gradients = scipy.sparse.csr_array(np.concatenate([each[1] for both in pairs for each in both]))
    weight = float(np.broadcast_to(weights, base.count).sum())
    return Totals(weight, np.array([[each[0] for each in both] for both in pairs]), gradients)


def _step(x: Array, is_plain: bool) -> Column:
    """Small beside the spread and, inside a transform such as log, beside each value too."""
    some = x[:: len(x) // 1000 + 1]
    unit = 2.0 ** np.frexp(abs(some).max())[1] / 2  # keeps the squares finite, and changes no digit
    scale = float((some / unit).std() * unit) if np.ptp(some) else float(np.ptp(x)) or min(abs(float(x[0])), 1.0) or 1.0
    return _STEP * scale if is_plain else _STEP * np.where(x == 0, 1e-3 * scale, np.minimum(scale, abs(x)))


def _table(findings: Findings, changes: Sequence[Change], totals: Totals, kind: str, level: float) -> pd.DataFrame:
    family = findings.model.family
    after, before = totals.values.swapaxes(0, 1)
    with np.errstate(all="ignore"):
        values = after / before if kind == "ratio" else (after - before) / totals.weight
        values = values.swapaxes(0, 1).reshape(-1, values.shape[-1])
        if isinstance(findings, Estimate):
            high, low = totals.gradients.toarray().reshape(*totals.values.shape[:3], -1).swapaxes(0, 1)
            gradients = high / after - low / before if kind == "ratio" else (high - low) / totals.weight
            gradients, centre = gradients.swapaxes(0, 1).reshape(len(values), -1), values[:, 0]
            se = np.sqrt(abs(findings.variances(gradients)))
            reach = np.multiply.outer([-1, 1], findings.reach(level) * se)
            columns = (
                [centre, centre * se, *(centre * np.exp(reach))] if kind == "ratio" else [centre, se, *(centre + reach)]
            )
        else:
            tail = tail_of(level)
            columns = [values.mean(axis=1), values.std(axis=1, ddof=1), *np.quantile(values, [tail, 1 - tail], axis=1)]
    names: list[Any] = [change.name for change in changes]
    unknown = np.tile([_is_aliased(findings, change) for change in changes], len(values) // len(changes))
    unknown |= np.isnan(values[:, 0])
    if family.is_categorical:
        names = list(product(family.form.categories, names))
    table = np.where(unknown[:, None], np.nan, np.column_stack(columns))
    return pd.DataFrame(table, name_index(names), ["estimate", "se", "lower", "upper"])


def _is_aliased(findings: Findings, change: Change) -> bool:
    """Whether the change's own coefficient is one that the data do not determine."""
    parameter_table = findings.model.parameter_table
    own = [
        i
        for i, name in enumerate(parameter_table.names)
        if change.name == (name[1] if isinstance(name, tuple) else name)
    ]
    return not findings.estimated[parameter_table.positions[own]].all()
