"""An actuary's plots: relativities, and actual beside expected rates, each over bars of exposure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from linkfit.errors import FitError, OptionError, check_choice
from linkfit.inference.margins import experience
from linkfit.inference.margins.changes import listed_names
from linkfit.inference.margins.columns import exposure_column
from linkfit.model.model import Model
from linkfit.numerics.types import Array
from linkfit.present import naming
from linkfit.present.canvas import (
    COLOURS,
    GREY,
    GUIDE,
    LITERAL,
    Panel,
    add_legend,
    colour,
    dashes,
    marker,
    shortened,
)
from linkfit.present.figures.curves import MOST_PANELS, brief
from linkfit.present.figures.estimates import interval_note
from linkfit.present.panels import NamedTables, name_places, plain_logarithms
from linkfit.results.margins import Margins

MOST_LEVELS = 100
_NAMED_LEVELS = 24
_CURVE_POINTS = 400
_BAR_HEIGHT = 0.35  # of the tallest, as a share of the panel


@dataclass(frozen=True, kw_only=True)
class OverExposure(Panel):
    """A line for each series' `estimate`, with any `lower` and `upper`, over a bar of exposure at each level."""

    series: NamedTables
    exposure: pd.Series
    ratios: bool = False

    size = 6.0, 3.8

    def draw(self, ax: Axes) -> None:
        places, handles = np.arange(len(self.exposure)), []
        for number, table in enumerate(self.series.values()):
            ink = colour(number)
            if "lower" in table:
                ax.vlines(places, table["lower"], table["upper"], ink, lw=1.3)
            style: dict[str, Any] = {"ls": "" if self.ratios else dashes(number), "ms": 4.5, "lw": 1.3}
            handles += ax.plot(places, table["estimate"], marker=marker(number), color=ink, **style)
        if self.ratios:
            ax.axhline(1, **GUIDE)
            ax.set_yscale("log")
        name_places(ax, [brief(level) for level in self.exposure.index], step=len(places) // _NAMED_LEVELS + 1)
        if self.exposure.notna().any():
            self._draw_bars(ax, places)
        if self.ratios:
            plain_logarithms(ax.yaxis)
        if len(self.series) > 1:
            add_legend(ax, handles, list(self.series))
            ax.get_legend().set(loc="best", bbox_to_anchor=None)  # type: ignore[union-attr]

    def _draw_bars(self, ax: Axes, places: Array) -> None:
        behind, tallest = ax.twinx(), self.exposure.max()
        behind.bar(places, self.exposure, 0.8, color="#dddddd")
        behind.set(ylim=(0, tallest / _BAR_HEIGHT), zorder=ax.get_zorder() - 1)
        behind.set_yticks([tick for tick in ticker.MaxNLocator(3).tick_values(0, tallest) if tick <= 1.2 * tallest])
        behind.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
        behind.set_ylabel(shortened(self.exposure.name, 24), loc="bottom", color=GREY, **LITERAL)
        behind.tick_params(labelsize=8, colors=GREY)
        behind.spines[:].set_visible(False)
        ax.patch.set_visible(False)
        low, high = ax.get_ylim()  # lift the lines mostly clear of the bars
        ax.set_ylim(
            low * (low / high) ** _BAR_HEIGHT if self.ratios else max(low - _BAR_HEIGHT * (high - low), min(low, 0))
        )


@dataclass(frozen=True, kw_only=True)
class LorenzCurve(Panel):
    """Cumulative shares, beside the diagonal of a model that cannot rank."""

    x: Array
    y: Array

    size = 4.6, 4.2

    def draw(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], color=GREY, lw=0.8)
        ax.fill_between(self.x, self.x, self.y, color=COLOURS[0], alpha=0.16, lw=0)
        ax.plot(self.x, self.y, color=COLOURS[0], lw=1.8)
        ax.set(xlim=(0, 1), ylim=(0, 1))


def _exposure_name(model: Model) -> str:
    counted = "trials" if model.family.form.counts else "rows"
    return exposure_column(model) or model.spec.roles.weights or counted


def relativities(
    result: Margins,
    variables: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    level: float = 0.95,
) -> list[Panel]:
    """A panel for each of `variables`; by default the first few that are no interaction or grouping factor."""
    table = result.relativities(at, data=data, level=level).iloc[1:].rename(columns={"relativity": "estimate"})
    parts = {name: part.droplevel(0) for name, part in table.groupby(level=0, sort=False)}
    single = {*naming.predictors(result.model), *result.model.spec.variables}
    names = listed_names("variables", variables)
    panels: list[Panel] = []
    for name in names or [n for n, part in parts.items() if n in single and len(part) <= MOST_LEVELS][:MOST_PANELS]:
        check_choice("variables", name, parts)
        if len(part := parts[name]) > MOST_LEVELS:
            raise OptionError(f"{name!r} has more than {MOST_LEVELS} levels, too many to draw. See relativities().")
        exposure = part["exposure"].rename(_exposure_name(result.model))
        panels.append(
            OverExposure(
                series={"": part},
                exposure=exposure,
                ratios=True,
                xlabel=name,
                ylabel="Relativity",
                note=interval_note(level),
            )
        )
    if not panels:
        raise FitError("The model has no variable with few enough levels to draw. See relativities().")
    return panels


def _rates(model: Model, table: pd.DataFrame, **labels: Any) -> Panel:
    """Actual and expected rates from a table of their totals."""
    if len(table) > MOST_LEVELS:
        raise OptionError(f"That gives more than {MOST_LEVELS} levels, too many to draw. See actual_expected().")
    series = {name: (table[name] / table["exposure"]).to_frame("estimate") for name in ("actual", "expected")}
    exposure = table["exposure"].rename(_exposure_name(model))
    return OverExposure(
        series=series, exposure=exposure, ylabel=naming.sentence_case(naming.mean_name(model)), **labels
    )


def _whose(data: Any) -> str:
    return "in the rows fitted" if data is None else "in the data given"


def lift(result: Margins, data: Any = None, bins: int = 10, unknown: str = "error") -> list[Panel]:
    """Actual and expected rates, in bins of rising predicted rate."""
    table = result.actual_expected(data, None, bins, unknown=unknown)
    axis = f"Bins of about equal {_exposure_name(result.model)}, by predicted rate"
    return [_rates(result.model, table, title="Lift", xlabel=axis, note=_whose(data))]


def actual_expected(
    result: Margins, by: str | Sequence[str] | None = None, data: Any = None, bins: int = 10, unknown: str = "error"
) -> list[Panel]:
    """A panel for each of `by`; by default the first few predictors."""
    model = result.model
    usual = [c for c in naming.predictors(model) if len(naming.factor_levels(model, c) or ()) <= MOST_LEVELS]
    if not (names := listed_names("by", by) or usual[:MOST_PANELS]):
        raise OptionError("Name a column with by=, and pass data= if it is not in the model.")
    tables = {name: result.actual_expected(data, name, bins, unknown=unknown) for name in names}
    return [_rates(model, table, xlabel=name, note=_whose(data)) for name, table in tables.items()]


def gini(result: Margins, data: Any = None, unknown: str = "error") -> list[Panel]:
    """The Lorenz curve, whose distance from the diagonal is Gini's index."""
    ranked = experience.by_rate(result.estimate, result.rows_with_outcomes("The 'gini' plot", data, unknown))
    x, y = (np.append(0.0, shares) for shares in experience.lorenz_curve(ranked))
    kept = np.unique(np.searchsorted(x, np.linspace(0, 1, _CURVE_POINTS)))
    return [
        LorenzCurve(
            x=x[kept],
            y=y[kept],
            title=f"Gini index {experience.gini_index(ranked):.3f}",
            xlabel=f"Share of {_exposure_name(result.model)}, from the lowest predicted rate",
            ylabel=f"Share of {naming.outcome_name(result.model)}",
            note=_whose(data),
        )
    ]
