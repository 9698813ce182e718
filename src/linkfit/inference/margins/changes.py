"""The changes whose effects a user asks for, from `variables=`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.labels import Label, as_label, in_display_order
from linkfit.data.table import check_columns
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.families.categories import find_category
from linkfit.formula.derivatives import is_stepped
from linkfit.inference.margins.averages import Setting
from linkfit.inference.margins.columns import ColumnSummary
from linkfit.inference.margins.terms import ModelTerms, bare_column, factor_of
from linkfit.model.model import Model


class Change(NamedTuple):
    """A move from one setting to another or, with neither, a column's slope."""

    name: str
    column: str | None  # None for a factor such as I(x > 3), which is set directly
    before: Setting | None = None
    after: Setting | None = None
    is_stepped: bool = False  # the column enters the model only through steps

    @property
    def is_slope(self) -> bool:
        return self.after is None

    @property
    def factor(self) -> str | None:
        return self.after.factor if self.after else None


def usual_changes(model: Model, columns: Mapping[str, ColumnSummary], ratios: bool = False) -> list[Change]:
    """Each level against its reference, 1 against 0, and any other number's slope or, for ratios, one unit more."""
    changes: dict[str, Change] = {}
    terms = ModelTerms(model)
    for name, node in model.spec.variables.items():
        if (levels := model.levels.get(name)) is None:
            numbers = [column for column in node.names() if column in columns and column not in changes]
            changes |= {column: change for column in numbers if (change := _of_number(terms, column, columns, ratios))}
        elif not node.calls("ability") and (terms.with_variables([name]) or terms.groupings_with([name])):
            column = bare_column(node)
            reference, *others = (Setting(column, level, name) for level in in_display_order(levels))
            labels = {f"{name}[T.{setting.value}]": setting for setting in others}
            changes |= {label: Change(label, column, reference, setting) for label, setting in labels.items()}
    return list(changes.values())


def _of_number(terms: ModelTerms, column: str, columns: Mapping[str, ColumnSummary], ratios: bool) -> Change | None:
    summary, variables = columns[column], terms.model.spec.variables
    if summary.levels:  # text that only a comparison reads
        return None
    if summary.is_binary:
        return Change(column, column, Setting(column, 0.0), Setting(column, 1.0))
    if ratios:
        return Change(column, column, Setting(None, None), Setting(column, 1.0, is_increment=True))
    nodes = [*(variables[name] for name in terms.variables[column]), *(node for _, node in terms.offset_nodes())]
    return Change(column, column, is_stepped=all(is_stepped(column, node) for node in nodes))


def chosen_changes(model: Model, columns: Mapping[str, ColumnSummary], variables: Any, ratios: bool) -> list[Change]:
    """The changes for `variables`: None for all, a name, a list of names, or a dict of names and two values."""
    usual = usual_changes(model, columns, ratios)
    if variables is None:
        if not (of_mean := [change for change in usual if (change.factor or change.column) not in model.spread_only]):
            raise FitError("The model's mean has no predictor, so it has no effects.")
        return of_mean
    wanted = variables if isinstance(variables, Mapping) else dict.fromkeys(listed_names("variables", variables))
    if not wanted:
        raise OptionError("variables= is empty. Leave it out for the effects of all the predictors.")
    nodes, changes = model.spec.variables, list[Change]()
    known = [*ModelTerms(model).variables, *model.levels]
    for name, values in wanted.items():
        check_choice("variables", name, dict.fromkeys(known))
        if values is not None:
            changes.append(_between(model, columns, name, values))
        elif found := [
            c for c in usual if name in (c.column, c.factor) or (c.factor and name in nodes[c.factor].names())
        ]:
            changes += found
        else:
            raise OptionError(f"{name!r} has no usual effect. Give two of its values: variables={{{name!r}: [a, b]}}.")
    return list({change.name: change for change in changes}.values())


def _between(model: Model, columns: Mapping[str, ColumnSummary], name: str, values: Any) -> Change:
    if isinstance(values, Mapping | set) or np.shape(values) != (2,) or np.any(pd.isna(values)):
        raise OptionError(f"variables must give {name!r} two values, from and to, such as [20, 30], not {values!r}.")
    if (factor := factor_of(model, name)) is None:
        before, after = (Setting(name, value) for value in in_kind(columns, {name: values})[name])
        return Change(f"{name}[{as_label(after.value)} vs {as_label(before.value)}]", name, before, after)
    column = bare_column(model.spec.variables[factor])
    before, after = (Setting(column, find_level(model, factor, value), factor) for value in values)
    return Change(f"{name}[{after.value} vs {before.value}]", column, before, after)


def find_level(model: Model, factor: str, value: Any) -> Label:
    return find_category(as_label(value), model.levels[factor], f"{factor!r} has no level {value!r}.")


def listed_names(option: str, given: Any) -> list[str]:
    """A name, a list of names, or None for none."""
    names = [] if given is None else [given] if isinstance(given, str) else given
    is_list = np.iterable(names) and not isinstance(names, Mapping | pd.DataFrame)
    if not (is_list and all(isinstance(n, str) for n in names)):
        raise OptionError(f"{option} takes the name of a column, or a list of names, not {given!r}.")
    if len(set(names := list(names))) < len(names):
        raise OptionError(f"{option} names a column twice: {given!r}.")
    return names


def checked_values(at: object, columns: Sequence[str]) -> dict[str, Any]:
    """`at=`: for some columns, a value or a list of values."""
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise OptionError(f"at takes a dict of columns and their values, such as {{'age': 60}}, not {at!r}.")
    check_columns(at, columns)
    for name, values in at.items():
        if isinstance(values, Mapping | set) or not np.size(values) or np.ndim(values) > 1 or np.any(pd.isna(values)):
            raise OptionError(f"at must give {name!r} a value or a list of values, with none missing, not {values!r}.")
    return {name: list(dict.fromkeys(values)) if np.ndim(values) else values for name, values in at.items()}


def in_kind(columns: Mapping[str, ColumnSummary], values: Mapping[str, Any]) -> dict[str, Any]:
    """Values for some columns, checked to be numbers or times where the column holds such. Text may spell a time."""

    def checked(name: str, value: Any) -> Any:
        if (summary := columns.get(name)) is None or summary.levels:
            return value
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not summary.times and is_number and np.isfinite(float(value)):
            return value
        if summary.times and not is_number:
            with suppress(TypeError, ValueError):
                return pd.Timedelta(value) if summary.times == "durations" else pd.Timestamp(value)
        raise OptionError(f"{name!r} holds {summary.times or 'numbers'}, so it cannot be set to {value!r}.")

    return {
        name: [checked(name, value) for value in given] if np.ndim(given) else checked(name, given)
        for name, given in values.items()
    }
