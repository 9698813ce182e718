"""Predictions along one predictor, with the others held at typical values."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import LinkfitWarning, OptionError, check_choice
from linkfit.present import naming
from linkfit.present.canvas import Panel
from linkfit.present.cases import Cases
from linkfit.present.panels import Curves
from linkfit.present.wording import figure
from linkfit.results.base import Result

MOST_PANELS = 8
_MOST_LEVELS, _MOST_CURVES, _POINTS = 30, 6, 60


def drawable(result: Result) -> list[str]:
    """The predictors whose effect the data determine, and whose levels are few enough to show."""
    model, parameter_table = result.model, result.model.parameter_table
    estimated = result.findings.estimated[parameter_table.positions]
    known = {
        c for s in parameter_table.blocks if estimated[s.coefficients].any() for c in naming.term_columns(model, s.term)
    }
    known |= {column for curve in parameter_table.curves for column in naming.term_columns(model, curve.term)}
    few = (
        column for column in naming.predictors(model) if len(naming.factor_levels(model, column) or ()) <= _MOST_LEVELS
    )
    return [column for column in few if column in known]


def effects(
    result: Result,
    x: str | Sequence[str] | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
) -> list[Panel]:
    """A panel for each of `x`. Without `by`, there is a curve for each level of the first column it interacts with."""
    model, columns = result.model, drawable(result)
    chosen = [c for c in columns if c != by][:MOST_PANELS] if x is None else [x] if isinstance(x, str) else list(x)
    if not chosen:
        raise OptionError("No predictor is left for the horizontal axis. Name one with x=, and another with by=.")
    for column in chosen:
        check_choice("x", column, [c for c in columns if c != by])
    if by is not None:
        check_choice("by", by, columns)
    for column in at or {}:
        check_choice("at", column, model.spec.columns(outcome=False, groups=False))
    grid = _Grid(result, at or {})
    if by is not None and len(grid.few(by)) > 2 * _MOST_CURVES:
        raise OptionError(f"by={by!r} would give {len(grid.few(by))} curves. Choose one of its levels with at=.")
    panels: list[Panel] = []
    for column in chosen:
        partners = [c for c in naming.predictors(model)[column] if c in columns and c not in (at or {})]
        split = by or next((c for c in partners if len(grid.few(c)) <= _MOST_CURVES), None)
        is_categorical = result.family.is_categorical
        panels += _by_category(grid, column, by, level) if is_categorical else [_of_mean(grid, column, split, level)]
    return panels


class _Grid:
    """Rows to predict: medians and commonest levels, an exposure of 1, and no group effects."""

    def __init__(self, result: Result, at: Mapping[str, Any]):
        self.result, self.model, self.at = result, result.model, at
        self.frame = Cases(result, 20_000).frame
        columns = self.model.spec.columns(outcome=False, groups=False)
        self.typical = {column: self._typical(column) for column in columns}
        if (exposure := self.model.spec.roles.exposure) and exposure not in naming.predictors(self.model):
            self.typical[exposure] = 1.0
        self.typical |= at

    def levels(self, column: str) -> list[Any] | None:
        values = self.frame[column]
        if known := naming.factor_levels(self.model, column):
            return list(known)
        is_measured = values.dtype.kind in "iufM" and values.nunique() > 2
        return None if is_measured else values.drop_duplicates().sort_values().tolist()

    def _quantiles(self, column: str, shares: Sequence[float]) -> list[Any]:
        return self.frame[column].quantile(list(shares), interpolation="nearest").drop_duplicates().tolist()

    def _typical(self, column: str) -> Any:
        return self.frame[column].mode().iloc[0] if self.levels(column) else self._quantiles(column, [0.5])[0]

    def few(self, column: str) -> list[Any]:
        return self.levels(column) or self._quantiles(column, [0.1, 0.5, 0.9])

    def many(self, column: str) -> Any:
        values = self.frame[column]
        if levels := self.levels(column):
            return levels
        variables = self.model.spec.variables.items()
        if any(isinstance(self.model.shapes[name], tuple) and column in node.names() for name, node in variables):
            return self._quantiles(column, np.linspace(0, 1, _POINTS).tolist())  # other values may be unseen levels
        if values.dtype.kind == "M":
            return pd.date_range(values.min(), values.max(), periods=_POINTS)
        return np.linspace(values.min(), values.max(), _POINTS)

    def predicted(self, column: str, setting: Mapping[str, Any], level: float) -> Any:
        along = self.many(column)
        rows = pd.DataFrame({**self.typical, **setting, column: along})
        with warnings.catch_warnings():
            if self.result.aliased:  # these rows are not the user's, and the panel's note explains any gap
                warnings.simplefilter("ignore", LinkfitWarning)
            table = self.result.predict(rows, interval="confidence", level=level, groups="zero")
        return table.set_axis(pd.Index(along))

    def panel(self, column: str, by: str | None, level: float, **contents: Any) -> Curves:
        offsets = [name for formula in self.model.spec.formulas for node in formula.offsets for name in node.names()]
        others = dict.fromkeys([*self.at, *naming.predictors(self.model), *offsets])
        held = [f"{name} = {_brief(self.typical[name])}" for name in others if name not in (column, by)]
        held = [*held[:4], f"{len(held) - 4} more at typical values"] if len(held) > 5 else held
        held += [f"an average {grouping.name}" for grouping in self.model.groupings]
        discrete, values = bool(self.levels(column)), self.frame[column]
        note = f"{100 * level:g}% intervals" + (f", for {', '.join(held)}" if held else "")
        if any(table["estimate"].isna().any() for table in contents["series"].values()):
            note += "; blank where the model has no estimate"
        return Curves(
            xlabel=column,
            note=note,
            discrete=discrete,
            rug=None if discrete else values.iloc[:: len(values) // 300 + 1].to_numpy(),
            **contents,
        )


def _brief(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return figure(value) if isinstance(value, float) else str(value)


def _named(values: Sequence[Any]) -> dict[str, Any]:
    """By brief names, unless rounding would make two of them one."""
    brief = {_brief(value): value for value in values}
    return brief if len(brief) == len(values) else {str(value): value for value in values}


def _of_mean(grid: _Grid, column: str, by: str | None, level: float) -> Curves:
    settings = {name: {by: value} for name, value in _named(grid.few(by)).items()} if by else {"": {}}
    series = {name: grid.predicted(column, setting, level) for name, setting in settings.items()}
    per_unit = grid.typical.get(grid.model.spec.roles.exposure or "") == 1
    name = naming.sentence_case(naming.mean_name(grid.model, per_unit))
    return grid.panel(column, by, level, series=series, legend=by or "", ylabel=name)


def _by_category(grid: _Grid, column: str, by: str | None, level: float) -> list[Curves]:
    settings = {f"{by} = {name}": {by: value} for name, value in _named(grid.few(by)).items()} if by else {"": {}}
    form, panels = grid.model.family.form, []
    legend = "" if form.counts else naming.outcome_name(grid.model)
    for title, setting in settings.items():
        table = grid.predicted(column, setting, level)
        series = {category: table.xs(category, axis=1, level=1) for category in form.categories}
        panels.append(grid.panel(column, by, level, series=series, title=title, legend=legend, ylabel="Probability"))
    return panels
