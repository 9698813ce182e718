"""How a result is shown in plots and in its report."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkfit.data.writing import PathLike, replacing
from linkfit.errors import DataError, FitError, LinkfitWarning, OptionError, check_choice, listing, suggestion
from linkfit.numerics.threads import using_threads
from linkfit.present import intervals, naming
from linkfit.present.canvas import Panel, draw_on, new_figure
from linkfit.present.figures import curves, estimates
from linkfit.present.figures.catalogue import PLOTS, PlotKind
from linkfit.present.report import checks, rates, regression
from linkfit.present.report.page import Check, Page, Picture, Story
from linkfit.present.summary import Summary

# A plot is left out of a report if the one named beside it tells the same.
_COVERED_BY = {"coefficients": "ratios", "probabilities": "effects", "predictive": "rootogram"}
_LEFT_OUT = (
    "This model was saved without its rows, so the report leaves out what needs them: average effects, and the "
    "checks and plots that set the model beside the data. For the whole report, save with data=True."
)


class Presenter:
    """Shows a regression. Other kinds of result override `plots`, `usual_plot`, `story` and `checks`."""

    plots: ClassVar[Mapping[str, PlotKind]] = PLOTS  # in the order of the report

    def __init__(self, result: Any, summarize: Callable[[], Summary]):
        self.result, self.summarize = result, summarize

    def suited(self) -> list[str]:
        """The kinds of plot that this result has."""
        return [name for name, kind in self.plots.items() if kind.scope.holds(self.result)]

    def usual_plot(self) -> tuple[str, dict[str, Any]]:
        """The most useful kind, and the options that make it one panel."""
        result, kinds, model = self.result, self.suited(), self.result.model
        if "effects" in kinds and result.problem is not None:
            columns, partners = curves.drawable(result), naming.predictors(model)
            is_whole_story = len(partners) == 1 or (len(partners) == 2 and all(partners.values()))
            if is_whole_story or "probabilities" in kinds:
                numbers = [column for column in columns if naming.factor_levels(model, column) is None]
                return "effects", {"x": (numbers or columns)[0]}
        if "smooths" in kinds:
            return "smooths", {"term": model.parameter_table.curves[0].name}
        if "groups" in kinds and not len(estimates.slopes(result)):
            return "groups", {"group": model.groupings[0].name, "effect": model.groupings[0].effects[0]}
        return "ratios" if "ratios" in kinds and len(estimates.slopes(result)) else "coefficients", {}

    def panels(self, kind: str, **options: Any) -> list[Panel]:
        """The contents of a plot, not yet drawn."""
        check_choice("kind", kind, self.plots)
        plot = self.plots[kind]
        if not plot.scope.holds(self.result):
            suited = listing(self.suited(), len(self.plots))
            raise FitError(f"The {kind!r} plot is for {plot.scope.name}. This model has {suited}.")
        known = list(inspect.signature(plot.gather).parameters)[1:]
        if unknown := [name for name in options if name not in known]:
            advice = suggestion(unknown[0], known) if known else "It takes none."
            raise OptionError(f"The {kind!r} plot has no option {unknown[0]!r}. {advice}")
        if plot.needs_rows:
            self.result.require_rows(f"The {kind!r} plot")
        with using_threads(self.result.threads):
            return plot.gather(self.result, **options)

    def plot(self, kind: str | None, ax: Axes | None, **options: Any) -> Figure:
        if kind is None:
            kind, usual = self.usual_plot()
            options = usual | options
        panels = self.panels(kind, **options)
        if ax is None:
            return new_figure(panels)
        if len(panels) > 1:
            choices = {"groups": "group= and effect=", "trace": "names=", "rank": "names="}
            raise OptionError(
                f"This {kind!r} plot has {len(panels)} panels, and ax= takes one. "
                f"Choose one with {choices.get(kind, 'x= (and at= in place of by=)')}."
            )
        draw_on(ax, panels[0])
        return ax.figure.figure  # the whole figure, even if the axes are in a subfigure

    def story(self) -> Story:
        """The model and its estimates in words."""
        return regression.story(self.result)

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        """`kinds` are the plots that can be drawn, since a check of the rows goes with its plot."""
        yield from checks.of_estimation(self.result)
        if self.result.problem is not None:
            yield from checks.of_rows(self.result, kinds)

    def page(self, labels: bool = False) -> Page:
        """The contents of the report."""
        suited, has_rows = self.suited(), self.result.problem is not None
        kinds = [kind for kind in suited if has_rows or not self.plots[kind].needs_rows]
        shown = [kind for kind in kinds if self.plots[kind].section == "estimates" and self._is_telling(kind, kinds)]
        options = {kind: {"labels": labels} if self.plots[kind].names_individuals else {} for kind in shown}
        pictures = [Picture(kind, self.panels(kind, **options[kind]), self.plots[kind].reading) for kind in shown]
        rated = [kind for kind in kinds if self.plots[kind].section == "rates" and rates.suits(self.result)]
        found = list(self.checks(kinds))
        pictures += [
            Picture("binned", self.panels("binned", x=check.along), f"The check found a bend along {check.along}.")
            for check in found
            if check.along
        ]
        return Page(
            story=self.story(),
            estimate_pictures=[picture for picture in pictures if not self.plots[picture.name].is_check],
            rates=rates.sections(self.result) if rated else [],
            rate_pictures=list(self._rate_pictures(rated)),
            checks=found,
            check_pictures=[picture for picture in pictures if self.plots[picture.name].is_check],
            summary=self.summarize().sections,
            is_posterior=intervals.is_sampled(self.result),
            left_out="" if kinds == suited else _LEFT_OUT,
        )

    def _rate_pictures(self, kinds: list[str]) -> Iterator[Picture]:
        """Those that this model's rows and variables allow."""
        for kind in kinds:
            with suppress(DataError, FitError), warnings.catch_warnings(action="ignore", category=LinkfitWarning):
                if kind != "relativities" or rates.has_rating_table(self.result):
                    yield Picture(kind, self.panels(kind), self.plots[kind].reading)

    def write_report(self, path: PathLike, labels: bool = False) -> Path:
        with replacing(path, kind="HTML page") as temporary, using_threads(self.result.threads):
            temporary.write_text(self.page(labels).html(), encoding="utf-8")
        return Path(path)

    def _is_telling(self, kind: str, kinds: list[str]) -> bool:
        form = self.result.family.form
        if kind in ("coefficients", "ratios") and not len(estimates.slopes(self.result)):
            return False
        # Of single labels, quantile residuals are mostly their own randomness, and any model gets the totals right.
        if form.categories and not form.counts and kind in ("residuals", "qq", "predictive"):
            return False
        return _COVERED_BY.get(kind) not in kinds
