"""The plots of a meta-analysis, but for its forest plot. Effects are shown on their natural scale."""

import math

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.data.table import Table
from linkfit.errors import check_choice
from linkfit.inference.wald import critical_value
from linkfit.meta.forest import axis_of, axis_title, raw_intervals
from linkfit.meta.measures import BINOMIAL
from linkfit.meta.panels import Bubbles, Funnel
from linkfit.meta.sensitivity import MetaResult
from linkfit.meta.specification import study_table
from linkfit.meta.summary import has_pooled_effect
from linkfit.present import naming
from linkfit.present.canvas import Panel
from linkfit.present.figures.estimates import interval_note, thinned
from linkfit.present.intervals import COLUMNS
from linkfit.present.panels import Intervals, Points

_CURVE_POINTS = 100


def funnel(result: MetaResult, level: float = 0.95) -> list[Panel]:
    """With moderators, of the residuals. A proportion stays a logit, on which the funnel is straight."""
    studies = result.require_studies().with_effects()
    measure, effects, errors = studies.measure, studies.effects, np.sqrt(studies.variances)
    if has_pooled_effect(result):
        centre, title = result.coef["mean_effect"], measure.noun if measure.scale == "log" else measure.scaled_noun
        axis = axis_of(measure)
    else:
        model = result.approximation
        effects = effects - model.regression(result.tau2)[0] @ model.columns
        centre, title, axis = 0.0, f"residual {measure.scaled_noun}", {"reference": None, "log": False}
    natural = np.exp if axis["log"] else np.positive
    grid = np.linspace(0, 1.08 * errors.max(), 2)
    reach = critical_value(level, math.inf) * grid
    return [
        Funnel(
            effects=natural(effects),
            errors=errors,
            filled=studies.filled,
            band=natural(pd.DataFrame({"lower": centre - reach, "upper": centre + reach}, grid)),
            centre=natural(centre),
            xlabel=title.capitalize(),
            ylabel="Standard error",
            note=f"With one true effect and no bias, {100 * level:g}% of studies lie in the triangle",
            **axis,
        )
    ]


def bubble(result: MetaResult, x: str | None = None, level: float = 0.95) -> list[Panel]:
    """A panel for each moderator, with the others at their mean or their commonest level."""
    studies = result.require_studies().with_effects()
    if x is not None:
        check_choice("x", x, studies.moderators)
    table, weights = study_table(studies), result.study_weights()[result.require_studies().has_effect]
    factors = {
        name
        for name in studies.moderators
        if naming.factor_levels(result.model, name) or isinstance(table[name], Factor)
    }
    typical = {
        name: each.mode().iloc[0] if name in factors else each.mean() for name, each in studies.moderators.items()
    }
    panels: list[Panel] = []
    for name in [x] if x else studies.moderators:
        column, levels = studies.moderators[name], None
        if name in factors:
            factor = table.factor(name)
            used, first, places = np.unique(factor.codes, return_index=True, return_inverse=True)
            grid, levels = column.iloc[first].reset_index(drop=True), [factor.levels[code] for code in used]
        else:
            places = column.to_numpy()
            grid = column.min() + (column.max() - column.min()) * pd.Series(np.linspace(0, 1, _CURVE_POINTS))
        rows = Table({key: pd.Series(value, grid.index) for key, value in typical.items()} | {name: grid}, grid.index)
        curve = studies.measure.natural(result.linear_prediction("effect", rows, "confidence", level, "zero"))
        others = "the other moderators at typical values" if len(typical) > 1 else ""
        panels.append(
            Bubbles(
                x=places,
                effects=studies.measure.natural(studies.effects),
                weights=weights,
                curve=curve if levels else curve.set_axis(grid),
                levels=levels,
                xlabel=name,
                ylabel=studies.measure.noun.capitalize(),
                note=interval_note(level, "areas show weights", others),
                **axis_of(studies.measure),
            )
        )
    return panels


def shrinkage(result: MetaResult, level: float = 0.95) -> list[Panel]:
    """Each study's own effect beside the one that the model gives it."""
    measure, raw = result.review.plan.measure, raw_intervals(result.require_studies(), level)
    raw, remark = thinned(raw.dropna().sort_values("estimate"))
    series = {
        "raw": raw,
        "shrunken": measure.natural(result.studies(level).loc[raw.index, COLUMNS]),
    }
    return [
        Intervals(
            series=series,
            note=interval_note(level, remark),
            title="Raw and shrunken effects",
            xlabel=axis_title(measure),
            ylabel="Study",
            **axis_of(measure),
        )
    ]


def levels(result: MetaResult) -> list[Panel]:
    """Each study's effect against its level of risk, raw and shrunken."""
    studies = result.require_studies().with_effects()
    measure, table = studies.measure, study_table(studies)
    x, y = (result.linear_prediction(part, table, None, 0.95, "conditional").to_numpy() for part in ("level", "effect"))
    series = {
        "raw": pd.DataFrame({"x": measure.arm_values(studies.arms)[0].mean(axis=0), "y": studies.effects}),
        "shrunken": pd.DataFrame({"x": x, "y": y}),
    }
    scale = "log odds" if measure.parts == BINOMIAL else "log rate"
    return [
        Points(
            series=series,
            linked=True,
            title="Effect against level of risk",
            xlabel=f"Level: mean {scale} of the two arms",
            ylabel=f"Effect: {measure.scaled_noun}",
        )
    ]


def leave_one_out(result: MetaResult, level: float = 0.95) -> list[Panel]:
    measure = result.review.plan.measure
    table, remark = thinned(measure.natural(result.leave_one_out(level)[COLUMNS]))
    everything = result.confint(level).assign(estimate=result.coef).loc[["mean_effect"], COLUMNS]
    series = {"": pd.concat([table, measure.natural(everything.set_axis(["None"]))])}
    return [
        Intervals(
            series=series,
            totals=1,
            ylabel="Left out",
            note=interval_note(level, remark),
            title="The mean effect without each study",
            xlabel=axis_title(measure),
            **axis_of(measure),
        )
    ]
