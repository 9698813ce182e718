"""Predictions along one predictor, with the others held at typical values."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.columns import as_factor
from linkfit.data.labels import as_label, in_axis_order, in_natural_order
from linkfit.errors import LinkfitWarning, OptionError, check_choice
from linkfit.inference.margins.changes import checked_values
from linkfit.inference.predictions.unknowns import GROUPS
from linkfit.present import naming
from linkfit.present.canvas import Panel
from linkfit.present.fitted_sample import FittedSample, equal_bins
from linkfit.present.panels import Curves
from linkfit.present.wording import rounded
from linkfit.results.base import Result

MOST_PANELS, MOST_CURVES = 8, 6
_MOST_LEVELS, _POINTS = 30, 60
_MOST_POINTS = 3_000  # of the data
_SHARE_BINS = 12


def drawable(result: Result) -> list[str]:
    """The predictors whose effect the data determine, and whose levels are few enough to show."""
    model, parameter_table = result.model, result.model.parameter_table
    estimated = result.estimate.estimated[parameter_table.positions]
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
    groups: str | None = None,
    points: bool = False,
) -> list[Panel]:
    """A panel for each of `x`. Without `by`, there is a curve for each level of the first column it interacts with.

    `groups` is as in `predict`: by default "zero", unless `by` or `at` names a grouping column.
    `points` shows the data.
    """
    model, columns, at = result.model, drawable(result), checked_values(at, result.model.spec.columns(outcome=False))
    grouping = model.spec.grouping_columns
    named = [name for name in grouping if name == by or name in at]
    check_choice("groups", groups := groups or ("conditional" if named else "zero"), GROUPS)
    if grouping and bool(named) != (groups == "conditional"):
        raise OptionError(f"groups='conditional' goes with naming groups, as in by={grouping[0]!r} or at=.")
    if listed := [name for name, value in at.items() if np.ndim(value) and name != by]:
        raise OptionError(f"at= takes one value for {listed[0]!r}. For a curve at each, add by={listed[0]!r}.")
    chosen = [c for c in columns if c != by][:MOST_PANELS] if x is None else [x] if isinstance(x, str) else list(x)
    if not chosen:
        raise OptionError("No predictor is left for the horizontal axis. Name one with x=, and another with by=.")
    for column in chosen:
        check_choice("x", column, [c for c in columns if c != by])
    if by is not None:
        check_choice("by", by, [*columns, *grouping])
    grid = _TypicalRows(result, at, groups, points)
    if groups == "conditional" and (unnamed := [name for name in grouping if name not in named]):
        raise OptionError(
            f"With groups='conditional', every grouping column needs a level. Add at={{{unnamed[0]!r}: ...}}."
        )
    if by is not None and len(grid.values_of_curves(by)) > 2 * MOST_CURVES:
        raise OptionError(
            f"by={by!r} would give {len(grid.values_of_curves(by))} curves. List a few of its levels in at=."
        )
    panels: list[Panel] = []
    for column in chosen:
        partners = [c for c in naming.predictors(model)[column] if c in columns and c not in at]
        split = by or next((c for c in partners if len(grid.values_of_curves(c)) <= MOST_CURVES), None)
        is_categorical = result.family.is_categorical
        panels += _by_category(grid, column, by, level) if is_categorical else [_of_mean(grid, column, split, level)]
    return panels


class _TypicalRows:
    """Rows to predict: medians and commonest levels, and an exposure of 1."""

    def __init__(self, result: Result, at: Mapping[str, Any], groups: str, shows_data: bool):
        self.result, self.model, self.at, self.groups, self.shows_data = result, result.model, at, groups, shows_data
        self.sample = FittedSample(result, 20_000)
        self.frame = self.sample.frame
        self.columns = self.model.spec.columns(outcome=False, groups=False)
        self.typical = {column: self._typical(column) for column in self.columns}
        if (exposure := self.model.spec.roles.exposure) and exposure not in naming.predictors(self.model):
            self.typical[exposure] = 1.0
        self.typical |= at

    def levels(self, column: str) -> list[Any] | None:
        """None for a measurement, which is drawn as a continuous curve."""
        values = self.frame[column]
        if known := naming.factor_levels(self.model, column):
            return in_axis_order(known)
        is_measured = values.dtype.kind in "iufM" and values.nunique() > 2 and column in self.columns
        return None if is_measured else values.drop_duplicates().sort_values().tolist()

    def _quantiles(self, column: str, shares: Sequence[float]) -> list[Any]:
        return self.frame[column].quantile(list(shares), interpolation="nearest").drop_duplicates().tolist()

    def _typical(self, column: str) -> Any:
        return self.frame[column].mode().iloc[0] if self.levels(column) else self._quantiles(column, [0.5])[0]

    def values_of_curves(self, column: str) -> list[Any]:
        """The few values of a column that each get a curve."""
        if column in self.at:
            return list(self.at[column]) if np.ndim(self.at[column]) else [self.at[column]]
        return self.levels(column) or self._quantiles(column, [0.1, 0.5, 0.9])

    def values_along_axis(self, column: str) -> Any:
        values = self.frame[column]
        if levels := self.levels(column):
            return levels
        variables = self.model.spec.variables.items()
        if any(isinstance(self.model.shapes[name], tuple) and column in node.names() for name, node in variables):
            return self._quantiles(column, np.linspace(0, 1, _POINTS).tolist())  # other values may be unseen levels
        if values.dtype.kind == "M":
            return pd.date_range(values.min(), values.max(), periods=_POINTS)
        return np.linspace(values.min(), values.max(), _POINTS)

    def predicted(self, column: str, setting: Mapping[str, Any], level: float) -> pd.DataFrame:
        along = self.values_along_axis(column)
        rows = pd.DataFrame({**self.typical, **setting, column: along})
        with warnings.catch_warnings():
            # These rows are not the user's, and the panel's note explains any gap.
            if self.result.aliased or self.result.estimate.separation:
                warnings.simplefilter("ignore", LinkfitWarning)
            table = self.result.predict(rows, interval="confidence", level=level, groups=self.groups)
        return table.set_axis(pd.Index(along))

    def observed(self, column: str, setting: Mapping[str, Any], category: int = 0) -> pd.DataFrame:
        """The data in the setting's levels, for each unit of exposure. Single trials are averaged, in bins of x."""
        family, chosen = self.model.family, np.ones(self.sample.count, bool)
        for name, value in setting.items():
            chosen &= as_factor(self.frame[name]).recoded([as_label(value)]).codes == 0
        x, levels = self.frame[column].reset_index(drop=True), self.levels(column)
        y = family.observed(self.sample.outcome)[category]
        if (exposure := self.model.spec.roles.exposure) and family.curve.name == "log":
            y = y / self.frame[exposure].to_numpy(float) * self.typical[exposure]
        x = x if levels is None else as_factor(x).recoded(list(map(as_label, levels))).codes
        points = pd.DataFrame({"x": x, "y": y})[chosen]
        if not family.has_single_trials or points.empty:
            return points.iloc[:: len(points) // _MOST_POINTS + 1]
        places = points["x"].to_numpy()
        return points.groupby(places if levels else equal_bins(places, _SHARE_BINS)).mean()

    def panel(self, column: str, by: str | None, level: float, **contents: Any) -> Curves:
        """A panel along `column`, with a note on the values at which the other columns are held."""
        offsets = [name for formula in self.model.spec.formulas for node in formula.offsets for name in node.names()]
        others = dict.fromkeys([*self.at, *naming.predictors(self.model), *offsets])
        held = [f"{name} = {brief(self.typical[name])}" for name in others if name not in (column, by)]
        held = [*held[:4], f"{len(held) - 4} more at typical values"] if len(held) > 5 else held
        whose = {"zero": "a typical {}", "average": "the average over {}"}.get(self.groups)
        held += [whose.format(grouping.name) for grouping in self.model.groupings if whose]
        discrete, values = bool(self.levels(column)), self.frame[column]
        note = f"{100 * level:g}% intervals" + (f", for {', '.join(held)}" if held else "")
        if any(table["estimate"].isna().any() for table in contents["series"].values()):
            note += "; blank where the model has no estimate"
        if self.shows_data:
            note += "; the points are not adjusted"
        return Curves(
            xlabel=column,
            note=note,
            discrete=discrete,
            rug=None if discrete else values.iloc[:: len(values) // 300 + 1].to_numpy(),
            **contents,
        )


def brief(value: object) -> str:
    """A value or a band of values, as a label."""
    if isinstance(value, pd.Interval):
        return f"{brief(float(value.left))} to {brief(float(value.right))}"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return rounded(value) if isinstance(value, float) else str(value)


def _named(values: Sequence[Any]) -> dict[str, Any]:
    """By brief names, unless rounding would make two of them one."""
    by_name = {brief(value): value for value in values}
    return by_name if len(by_name) == len(values) else {str(value): value for value in values}


def _of_mean(grid: _TypicalRows, column: str, by: str | None, level: float) -> Curves:
    settings = {name: {by: value} for name, value in _named(grid.values_of_curves(by)).items()} if by else {"": {}}
    series = {name: grid.predicted(column, setting, level) for name, setting in settings.items()}
    per_unit = grid.typical.get(grid.model.spec.roles.exposure or "") == 1
    name = naming.sentence_case(naming.mean_name(grid.model, per_unit))
    shown: Mapping[Any, Any] = settings if by is None or grid.levels(by) else {None: {}}
    points = {name: grid.observed(column, setting) for name, setting in shown.items() if grid.shows_data}
    return grid.panel(column, by, level, series=series, points=points, legend=by or "", ylabel=name)


def _by_category(grid: _TypicalRows, column: str, by: str | None, level: float) -> list[Curves]:
    settings = (
        {f"{by} = {name}": {by: value} for name, value in _named(grid.values_of_curves(by)).items()} if by else {"": {}}
    )
    form, panels = grid.model.family.form, []
    legend = "" if form.counts else naming.outcome_name(grid.model)
    for title, setting in settings.items():
        table = grid.predicted(column, setting, level)
        series = {category: table.xs(category, axis=1, level=1) for category in in_natural_order(form.categories)}
        among = setting if by and grid.levels(by) else {}
        points = {name: grid.observed(column, among, k) for k, name in enumerate(form.categories) if grid.shows_data}
        labels = {"title": title, "legend": legend, "ylabel": "Probability"}
        panels.append(grid.panel(column, by, level, series=series, points=points, **labels))
    return panels
