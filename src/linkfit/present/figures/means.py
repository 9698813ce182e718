"""Plots of marginal means, and of ratios along a number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import FitError, OptionError
from linkfit.inference.margins.changes import listed_names
from linkfit.inference.margins.grids import banded_factor
from linkfit.inference.margins.ratio_curves import number_summary
from linkfit.inference.margins.terms import ModelTerms, numbers_of
from linkfit.model.parameter_table import Name
from linkfit.present import naming
from linkfit.present.canvas import Panel
from linkfit.present.figures import estimates
from linkfit.present.figures.curves import MOST_CURVES, MOST_PANELS, brief, drawable
from linkfit.present.figures.estimates import interval_note
from linkfit.present.panels import Curves
from linkfit.present.summary import journal_pvalue, p_equals
from linkfit.results.margins import Margins

_MOST_LEVELS = 60
_POINTS, _RUG = 100, 300
_TRIMMED = 0.005  # of the rows at either end, where a curve's band would hide the rest


def factors(result: Margins) -> list[str]:
    return [column for column in drawable(result) if naming.factor_levels(result.model, column)]


def means(
    result: Margins,
    x: str | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    type: str = "response",
    level: float = 0.95,
    variables: str | Sequence[str] | None = None,
) -> list[Panel]:
    """The means at each level of `x`, in a colour for each level of `by`. `variables` names the two as `means` does.

    Without `x` there is a panel for each factor, split by the first factor that it interacts with.
    """
    names = listed_names("variables", variables)
    named = [name for name in (x, *names, by) if name is not None]
    if len(named) > 2:
        raise OptionError("A plot of means has one column along its axis, and one in colours. Set others with at=.")
    if x or names:
        return _of_means(result, named[0], named[1] if len(named) > 1 else None, at, type, level)
    panels, model, used = [], result.model, {by}
    for column in (factors(result) or drawable(result))[:MOST_PANELS]:
        if column not in used:
            partners = [
                c
                for c in naming.predictors(model)[column]
                if 0 < len(naming.factor_levels(model, c) or ()) <= MOST_CURVES
            ]
            used.add(split := by or next(iter(partners), None))
            panels += _of_means(result, column, split, at, type, level)
    if not panels:
        raise OptionError("Name the column for the horizontal axis with x=.")
    return panels


def _of_means(
    result: Margins, x: str, by: str | None, at: Mapping[str, Any] | None, kind: str, level: float
) -> list[Panel]:
    """One panel or, for several categories as well as `by`, a panel for each level of `by`."""
    summary = (result.column_summaries or {}).get(x)
    if summary and summary.grid and not banded_factor(ModelTerms(result.model), x):
        at = {x: summary.as_values(summary.grid), **(at or {})}
    table = result.means(x, by, at, kind, level=level)
    if table.index.get_level_values(x).nunique() > _MOST_LEVELS or len(table) > _MOST_LEVELS * 2 * MOST_CURVES:
        raise OptionError(f"There are too many means of {x!r} to draw. Choose some levels with at=.")
    model, link = result.model, result.family.curve.name
    label = naming.mean_name(model) if kind == "response" else f"mean on the {link} scale"
    others = [c for c in naming.predictors(model) if c not in (x, by, *(at or ())) and naming.factor_levels(model, c)]
    held = [f"{name} = {brief(value)}" for name, value in (at or {}).items() if not np.ndim(value)]
    note = interval_note(level, f"averaged over {', '.join(others)}" if others else "", ", ".join(held))
    has_parts = table.index.nlevels > 1 + (by is not None)
    legend = (naming.outcome_name(model) if kind == "response" else "") if has_parts else by or ""
    tables = {f"{by} = {key}": part for key, part in _split(table, 0).items()} if by and has_parts else {"": table}
    contents: dict[str, Any] = {"xlabel": x, "ylabel": naming.sentence_case(label), "note": note, "legend": legend}
    return [
        Curves(series=_split(part, -1 if has_parts else 0), title=title, discrete=True, joined=bool(by), **contents)
        for title, part in tables.items()
    ]


def _split(table: pd.DataFrame, level: int) -> dict[Any, pd.DataFrame]:
    """By one level of the index, if it has several."""
    if table.index.nlevels == 1:
        return {"": table}
    return {key: part.droplevel(level) for key, part in table.groupby(level=level % table.index.nlevels, sort=False)}


def ratios(
    result: Margins,
    names: Sequence[Name] | str | None = None,
    level: float = 0.95,
    x: str | None = None,
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
) -> list[Panel]:
    """The exponentiated coefficients or, with `x`, the curve along that number against its `reference` value."""
    if x is None and (reference is not None or at is not None):
        raise OptionError("reference= and at= are for the curve along a number. Name that with x=.")
    if x is not None and names is not None:
        raise OptionError("names= chooses coefficients, and x= draws a curve. Give one of the two.")
    return estimates.ratios(result, names, level) if x is None else _ratio_curve(result, x, reference, at, level)


def _ratio_curve(result: Margins, x: str, reference: Any, at: Mapping[str, Any] | None, level: float) -> list[Panel]:
    """Over the fitted values but the most extreme or, without the rows, over the column's round values."""
    summary = number_summary(result.column_summaries or {}, x)
    reference = summary.as_values([summary.base])[0] if reference is None else reference
    ends, rug = np.array(summary.grid)[[0, -1]], None
    if result.problem is not None:
        rows = result.some_rows("The curve")
        fitted = rows.keep(numbers_of(rows.table, x))
        ends = np.quantile(fitted, [_TRIMMED, 1 - _TRIMMED], method="nearest")
        rug = fitted[:: len(fitted) // _RUG + 1]
        rug = np.array(summary.as_values(rug[(ends[0] <= rug) & (rug <= ends[1])].tolist()))
    values = summary.as_values(np.linspace(ends[0], ends[1], _POINTS).tolist())
    result.ratios(x, reference, values[:1], at)  # refuses a reference that cannot be sorted among the values
    table = result.ratios(x, reference, sorted({*values, reference}), at, level=level)
    try:
        test = f"non-linearity {p_equals(result.nonlinearity(x, at).pvalue, journal_pvalue)}"
    except FitError:  # a straight line, a posterior, or no rows
        test = ""
    held = ", ".join(f"{name} = {brief(value)}" for name, value in (at or {}).items() if not np.ndim(value))
    return [
        Curves(
            series=_split(table, 0),
            title=estimates.subject(result),
            xlabel=x,
            ylabel=f"{naming.sentence_case(str(result.family.ratio))} against {x} = {brief(reference)}",
            note=interval_note(level, held, test),
            ratios=True,
            rug=rug,
        )
    ]
