"""Plots of a meta-analysis. Log odds ratios are shown as odds ratios."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.inference.estimate import tail_of
from linkfit.inference.wald import exponentiated
from linkfit.meta.results import Meta
from linkfit.meta.studies import raw_estimates
from linkfit.present import intervals
from linkfit.present.canvas import Panel
from linkfit.present.figures.estimates import interval_note
from linkfit.present.panels import Intervals, Points


def pooled(result: Meta, level: float) -> pd.DataFrame:
    """`mean_effect` and, from a posterior, `new_effect`."""
    if intervals.is_sampled(result):
        return intervals.of_named_draws(result, ["mean_effect", "new_effect"], level)
    return intervals.coefficients(result, np.array([result.model.parameter_table.find("mean_effect")]), level)


def _raw(studies: pd.DataFrame, level: float) -> pd.DataFrame:
    reach = -scipy.special.ndtri(tail_of(level)) * studies["raw_se"].to_numpy()
    return intervals.of_normals(studies["raw"].to_numpy(), reach, studies.index)


def _panel(result: Meta, series: dict[Any, pd.DataFrame], **contents: Any) -> list[Panel]:
    if not result.review.from_counts:
        return [Intervals(series=series, xlabel="Effect", ylabel="Study", **contents)]
    series = {name: exponentiated(table) for name, table in series.items()}
    scale = "Odds ratio, treated against control"
    return [Intervals(series=series, reference=1.0, log=True, xlabel=scale, ylabel="Study", **contents)]


def forest(result: Meta, level: float = 0.95) -> list[Panel]:
    studies = _raw(result.studies(level), level)
    if not result.reaches_zero():
        return _panel(result, {"": studies}, title="Each study alone", note=interval_note(level))
    totals = pooled(result, level).rename(index={"mean_effect": "Mean", "new_effect": "A new study"})
    table = pd.concat([studies, totals])
    note = interval_note(level, "the mean is for moderators of 0" if result.review.moderators else "")
    return _panel(result, {"": table}, totals=len(totals), title="Each study alone, and all together", note=note)


def shrinkage(result: Meta, level: float = 0.95) -> list[Panel]:
    studies = result.studies(level).sort_values("raw")
    series = {"raw": _raw(studies, level), "shrunken": studies[intervals.COLUMNS]}
    return _panel(result, series, title="Raw and shrunken effects", note=interval_note(level))


def levels(result: Meta) -> list[Panel]:
    raw = raw_estimates(result.require_rows("A plot of levels"), result.review)
    series: dict[Any, pd.DataFrame] = {
        "raw": pd.DataFrame({"x": raw["level"], "y": raw["effect"]}),
        "shrunken": pd.DataFrame({"x": result.shrunken_levels(), "y": result.studies()["estimate"]}),
    }
    labels: dict[str, Any] = {"xlabel": "Level: mean log odds of the two arms", "ylabel": "Effect: log odds ratio"}
    return [Points(series=series, linked=True, title="Effect against level of risk", **labels)]
