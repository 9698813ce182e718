"""The plots of a penalized fit, and the words of its report."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from linkfit.errors import FitError, check_choice
from linkfit.fitted import Fit
from linkfit.model.parameter_table import spelled
from linkfit.numerics.types import Array
from linkfit.present import wording
from linkfit.present.canvas import COLOURS, GREY, Panel, add_legend, colour, dashes
from linkfit.present.figures import estimates
from linkfit.present.figures.catalogue import PLOTS, PlotKind, Scope
from linkfit.present.presenter import Presenter
from linkfit.present.report import checks, regression
from linkfit.present.report.page import Check, Story
from linkfit.shrinkage import summary
from linkfit.shrinkage.results import PenalizedResult
from linkfit.shrinkage.solution import NO_ERRORS
from linkfit.shrinkage.unpenalized import is_penalized

_NAMED_LINES = 7
_GREY_LINES = 300
_SHOWN_COEFFICIENTS = 30
_WITH_BANDS = ("effects", "probabilities")
_OF_ROWS = ("residuals", "qq", "rootogram", "calibration", "predictive")


@dataclass(frozen=True, kw_only=True)
class AlongPath(Panel):
    """A panel whose x axis is the strength, falling to the right, with a line at the one that was chosen."""

    strengths: Array
    chosen: float

    size = 5.6, 3.6

    def draw(self, ax: Axes) -> None:
        ax.axvline(self.chosen, color="black", lw=0.8, ls="--")
        if self.strengths.min() > 0:
            ax.set_xscale("log")
        ax.xaxis.set_inverted(True)


@dataclass(frozen=True, kw_only=True)
class CoefficientPaths(AlongPath):
    """A line for each column of `values`. The first few are coloured and have these names."""

    values: Array
    names: Sequence[Hashable]

    def draw(self, ax: Axes) -> None:
        ax.axhline(0, color=GREY, lw=0.8)
        if (others := self.values[:, len(self.names) :]).size:
            ax.plot(self.strengths, others, color="#cccccc", lw=0.7)
        lines = [
            ax.plot(self.strengths, values, color=colour(i), ls=dashes(i), lw=1.6)[0]
            for i, values in enumerate(self.values.T[: len(self.names)])
        ]
        add_legend(ax, lines, self.names)
        super().draw(ax)


@dataclass(frozen=True, kw_only=True)
class ValidationCurve(AlongPath):
    """The cross-validated deviance, with a band of one standard error."""

    table: pd.DataFrame

    def draw(self, ax: Axes) -> None:
        mean, se = self.table["cv_deviance"], self.table["cv_se"]
        ax.fill_between(self.strengths, mean - se, mean + se, color=COLOURS[0], alpha=0.16, lw=0)
        ax.plot(self.strengths, mean, color=COLOURS[0], lw=1.8)
        super().draw(ax)


def path(fit: PenalizedResult, show: str = "both") -> list[Panel]:
    """`show` picks one panel: "coefficients" or "deviance"."""
    check_choice("show", show, ("both", "coefficients", "deviance"))
    found, table = fit.strength_path, fit.path
    if len(table) < 2:
        raise FitError("The strength was given, so there is no path. Leave it out of lf.ElasticNet, or give a list.")
    scales = found.scales * is_penalized(fit.model)
    ever, kept = abs(found.coefficients).max(axis=0).toarray() * scales, summary.by_size(fit)
    others = np.argsort(-ever, kind="stable")[: np.count_nonzero(ever)]
    drawn = np.append(kept, others[~np.isin(others, kept)])[: _NAMED_LINES + _GREY_LINES]
    common: dict[str, Any] = {"strengths": table["strength"].to_numpy(), "chosen": fit.strength, "xlabel": "Strength"}
    panels: dict[str, Panel] = {
        "coefficients": CoefficientPaths(
            values=found.coefficients[:, drawn].toarray() * scales[drawn],
            names=[fit.model.parameter_table.names[i] for i in drawn[:_NAMED_LINES]],
            title="Coefficients",
            ylabel="For one standard deviation",
            note=f"{len(kept):,} are not 0 at the dashed line",
            **common,
        ),
        "deviance": ValidationCurve(
            table=table.replace(np.inf, np.nan),
            title="Cross-validation",
            ylabel="Mean held-out deviance",
            note=f"{found.folds} folds; the band is one standard error",
            **common,
        ),
    }
    return list(panels.values()) if show == "both" else [panels[show]]


class PenalizedPresenter(Presenter):
    """Shows a penalized fit, with no plot or check that needs standard errors."""

    plots = {
        "path": PlotKind(
            path,
            "The penalty weakens to the right. The dashed line is where held-out rows were predicted best.",
            scope=Scope(lambda fit: len(fit.path) > 1, "fits whose strength was chosen by cross-validation"),
        ),
        **{
            name: replace(PLOTS[name], caption="The largest that the penalty kept.")
            for name in ("coefficients", "ratios")
        },
        **{name: PLOTS[name] for name in (*_WITH_BANDS, *_OF_ROWS, "lift", "actual_expected")},
    }

    def panels(self, kind: str, **options: Any) -> list[Panel]:
        fit = self.result
        if kind in ("coefficients", "ratios") and "names" not in options:
            free = estimates.slopes(fit)[~is_penalized(fit.model)[estimates.slopes(fit)]]
            if len(chosen := np.union1d(free, summary.by_size(fit)[:_SHOWN_COEFFICIENTS])):
                options["names"] = [fit.model.parameter_table.names[i] for i in chosen]
        if kind in _WITH_BANDS and fit.problem is not None:  # a plain fit gives NaN for them, where this one refuses
            plain = Fit(fit.estimate, fit.estimator, fit.nobs, fit.omitted, fit.solution("A plot"))
            panels = plain.presenter().panels(kind, **options)
        else:
            panels = super().panels(kind, **options)
        if kind == "path" or self.plots[kind].section == "checks":
            return panels
        return [replace(panel, note=f"Penalized by the {fit.penalty.title}, so without intervals") for panel in panels]

    def story(self) -> Story:
        fit, kept = self.result, summary.by_size(self.result)
        names = [spelled(fit.model.parameter_table.names[i]) for i in kept[:_NAMED_LINES]]
        penalized = np.count_nonzero(is_penalized(fit.model))
        counted = f"The {fit.penalty.title} kept {len(kept):,} of {penalized:,} penalized coefficients."
        largest = [f"For their columns' spread, the largest are {wording.joined(names)}."] if len(names) > 1 else []
        return regression.story_with(fit, NO_ERRORS, [counted, *largest, *summary.choice(fit)])

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        fit = self.result
        for remark in [*fit.remarks, *filter(None, [summary.at_end(fit)])]:
            yield Check("Estimation", "note", remark)
        if not fit.remarks:
            yield Check("Estimation", "passed", "The fit meets the conditions for the penalized maximum.")
        if "rootogram" in kinds:
            yield from checks.of_rows(fit, ["rootogram"])
