"""Plots of one term across the levels of `lf.fit_each`."""

from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import check_choice
from linkfit.model.parameter_table import Name, spelled
from linkfit.numerics.floats import TINY
from linkfit.present.canvas import Panel
from linkfit.present.each_summary import DISCOVERY_RATE
from linkfit.present.figures.estimates import interval_note, thinned
from linkfit.present.panels import NAMED_ROWS, Intervals, Points
from linkfit.results.each import EachResult
from linkfit.terms.coding import INTERCEPT

_NAMED_POINTS = 3


def telling_terms(terms: list[Name]) -> list[Name]:
    """All but the intercepts, unless there is nothing else."""
    return [name for name in terms if (name[-1] if isinstance(name, tuple) else name) != INTERCEPT] or terms


def panel_of_each(fits: EachResult[Any], kind: str | None, term: Name | None, level: float) -> Panel:
    """One term's estimates in every level: as intervals or, by default if the levels are many, as a volcano plot."""
    table = fits.tidy(level=level)
    terms = table.index.levels[1].tolist()
    term = telling_terms(terms)[0] if term is None else term
    kind = kind or ("coefficients" if len(fits) <= NAMED_ROWS else "volcano")
    check_choice("term", term, terms)
    check_choice("kind", kind, ("coefficients", "volcano"))
    table = table[table.index.codes[1] == terms.index(term)].droplevel(1)
    titles: dict[str, Any] = {"title": f"{spelled(term)}, in each {fits.by}", "xlabel": "Coefficient"}
    if kind == "coefficients":
        table, remark = thinned(table.sort_values("estimate"))
        return Intervals(series={"": table}, note=interval_note(level, remark), **titles)
    table = table[table["pvalue"].notna()]
    points = pd.DataFrame({"x": table["estimate"], "y": -np.log10(np.maximum(table["pvalue"], TINY))})
    found = table["qvalue"] < DISCOVERY_RATE
    series = {f"q ≥ {DISCOVERY_RATE}": points[~found], f"q < {DISCOVERY_RATE}": points[found]}
    named = list(points[found].nlargest(_NAMED_POINTS, "y").itertuples())
    return Points(series=series, guide=None, named=named, ylabel="−log₁₀ of the p-value", **titles)
