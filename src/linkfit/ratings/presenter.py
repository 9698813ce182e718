"""Which plots a league has, and the words of its report."""

from dataclasses import replace
from typing import Any

from linkfit.present.canvas import Panel
from linkfit.present.figures.catalogue import PLOTS, PlotKind, Scope
from linkfit.present.presenter import Presenter
from linkfit.present.report.page import Story
from linkfit.ratings import figures, report

_ANY = Scope(lambda result: True, "paired comparisons")


class PairedPresenter(Presenter):
    """Shows a paired comparison."""

    plots = {
        "ranking": PlotKind(
            figures.ranking, _ANY, False, "Players whose intervals overlap much may be in either order."
        ),
        **{name: kind for name, kind in PLOTS.items() if kind.is_check or name in ("coefficients", "ratios")},
    }

    def usual_plot(self) -> tuple[str, dict[str, Any]]:
        return "ranking", {}

    def panels(self, kind: str, **options: Any) -> list[Panel]:
        panels = super().panels(kind, **options)
        if kind in ("coefficients", "ratios"):
            return [replace(panel, title="A win against a loss") for panel in panels]
        return panels

    def story(self) -> Story:
        return report.story(self.result)
