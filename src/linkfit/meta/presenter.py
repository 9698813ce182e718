"""Which plots a meta-analysis has, and the words of its report."""

from typing import Any

from linkfit.meta import figures, report
from linkfit.present.figures.catalogue import PLOTS, PlotKind, Scope
from linkfit.present.presenter import Presenter
from linkfit.present.report.page import Story

_ANY = Scope(lambda result: True, "meta-analyses")
_BIVARIATE = Scope(lambda result: result.review.bivariate, "bivariate meta-analyses")


class MetaPresenter(Presenter):
    """Shows a meta-analysis."""

    plots = {
        "forest": PlotKind(
            figures.forest, _ANY, True, "Each study's own result, the mean effect, and from a posterior a new study's."
        ),
        "shrinkage": PlotKind(
            figures.shrinkage, _ANY, True, "The model draws each study toward the others, and small studies the most."
        ),
        "levels": PlotKind(
            figures.levels,
            _BIVARIATE,
            True,
            "A slope among the shrunken points means that the effect varies with risk.",
        ),
        **{name: PLOTS[name] for name in ("trace", "rank")},
    }

    def usual_plot(self) -> tuple[str, dict[str, Any]]:
        return "forest", {}

    def story(self) -> Story:
        return report.story(self.result)
