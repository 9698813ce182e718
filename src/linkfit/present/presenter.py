"""How a result is shown in plots and in its report."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkfit.errors import DataError, FitError, LinkfitWarning, OptionError, check_choice, listing, suggestion
from linkfit.numerics.threads import using_threads
from linkfit.present import intervals, naming
from linkfit.present.canvas import Panel, figure_of
from linkfit.present.figures import curves, estimates
from linkfit.present.figures.catalogue import PLOTS, PlotKind
from linkfit.present.report import checks, rates, regression
from linkfit.present.report.page import Check, Page, Picture, Story

# A plot is left out of a report if the one named beside it tells the same.
_COVERED_BY = {"coefficients": "ratios", "probabilities": "effects", "predictive": "rootogram"}
_LEFT_OUT = (
    "This model was saved without its rows, so the report leaves out what needs them: average effects, and the "
    "checks and plots that set the model beside the data. For the whole report, save with data=True."
)


class Presenter:
    """Gathers a result's plots and its report. Each kind of analysis gives its `plots` and its `story`."""

    plots: ClassVar[Mapping[str, PlotKind]]  # in the order of the report

    def __init__(self, result: Any):
        self.result = result

    def suited(self) -> list[str]:
        """The kinds of plot that this result has."""
        return [name for name, kind in self.plots.items() if kind.scope.holds(self.result)]

    def drawable(self) -> list[str]:
        """Those of them that can be drawn, since a model may have been saved without its rows."""
        return [kind for kind in self.suited() if self.result.problem is not None or not self.plots[kind].needs_rows]

    def usual_plot(self) -> tuple[str, dict[str, Any]]:
        """The most useful kind, and the options that make it one panel. By default it is the first of the estimates."""
        of_estimates = [kind for kind in self.drawable() if self.plots[kind].section == "estimates"]
        return (of_estimates or self.suited() or list(self.plots))[0], {}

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
        if ax is not None and len(panels) > 1:
            choices = {"groups": "group= and effect=", "trace": "names=", "rank": "names="}
            raise OptionError(
                f"This {kind!r} plot has {len(panels)} panels, and ax= takes one. "
                f"Choose one with {choices.get(kind, 'x= (and at= in place of by=)')}."
            )
        return figure_of(panels, ax)

    def story(self) -> Story:
        """The model and its estimates in words."""
        raise NotImplementedError

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        """`kinds` are the plots that can be drawn, since a check of the rows goes with its plot."""
        return checks.of_estimation(self.result)

    def page(self, labels: bool = False) -> Page:
        """The contents of the report."""
        kinds = self.drawable()
        in_section = {
            section: [kind for kind in kinds if self.plots[kind].section == section and self._is_telling(kind, kinds)]
            for section in ("estimates", "checks", "rates")
        }
        rated = in_section["rates"] if rates.suits(self.result) else []
        found = list(self.checks(kinds))
        bends = [
            Picture("binned", self.panels("binned", x=check.along), f"The check found a bend along {check.along}.")
            for check in found
            if check.along
        ]
        return Page(
            story=self.story(),
            estimate_pictures=[self._picture(kind, labels) for kind in in_section["estimates"]],
            rates=rates.sections(self.result) if rated else [],
            rate_pictures=list(self._rate_pictures(rated)),
            checks=found,
            check_pictures=[self._picture(kind, labels) for kind in in_section["checks"]] + bends,
            summary=self.result.summary().sections,
            is_posterior=intervals.is_sampled(self.result),
            left_out="" if kinds == self.suited() else _LEFT_OUT,
        )

    def _picture(self, kind: str, labels: bool = False) -> Picture:
        options = {"labels": labels} if self.plots[kind].names_individuals else {}
        return Picture(kind, self.panels(kind, **options), self.plots[kind].caption)

    def _rate_pictures(self, kinds: list[str]) -> Iterator[Picture]:
        """Those that this model's rows and variables allow."""
        for kind in kinds:
            with suppress(DataError, FitError), warnings.catch_warnings(action="ignore", category=LinkfitWarning):
                if kind != "relativities" or rates.has_rating_table(self.result):
                    yield self._picture(kind)

    def _is_telling(self, kind: str, kinds: list[str]) -> bool:
        """Whether a plot tells a report's reader something, beside the other `kinds` that can be drawn."""
        form = self.result.family.form
        if kind in ("coefficients", "ratios") and not len(estimates.slopes(self.result)):
            return False
        # Of single labels, quantile residuals are mostly their own randomness, and any model gets the totals right.
        if form.categories and not form.counts and kind in ("residuals", "qq", "predictive"):
            return False
        return _COVERED_BY.get(kind) not in kinds


class RegressionPresenter(Presenter):
    """Shows the result of `lf.fit` or `lf.sample`."""

    plots = PLOTS

    def usual_plot(self) -> tuple[str, dict[str, Any]]:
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

    def story(self) -> Story:
        return regression.story(self.result)

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        yield from super().checks(kinds)
        yield from checks.of_rows(self.result, kinds)
