"""Which plots a meta-analysis has, and the words and checks of its report."""

from collections.abc import Iterator

from linkfit.meta import figures, forest, report
from linkfit.meta.summary import has_pooled_effect
from linkfit.present.figures.catalogue import SAMPLER_PLOTS, PlotKind, Scope
from linkfit.present.intervals import is_sampled
from linkfit.present.presenter import Presenter
from linkfit.present.report.page import Check, Story

_RANDOM = Scope(lambda result: not result.review.plan.is_common, "random-effects meta-analyses")
_BIVARIATE = Scope(lambda result: result.review.plan.is_bivariate, "bivariate meta-analyses")
_MODERATED = Scope(lambda result: result.review.plan.moderators is not None, "meta-analyses with moderators")
_SEVERAL = Scope(lambda result: result.review.count > 1, "meta-analyses of several studies")
_POOLED = Scope(lambda result: _SEVERAL.holds(result) and has_pooled_effect(result), "several studies with one mean")


class SynthesisPresenter(Presenter):
    """What the reports of all kinds of meta-analysis share."""

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        result = self.result
        if is_sampled(result):
            yield from super().checks(kinds)
            return
        for number, remark in enumerate(result.remarks):
            is_separation = not number and result.separated
            yield Check("Finite estimates", "failed", remark) if is_separation else Check("Estimation", "note", remark)
        if not result.remarks:
            yield Check("Estimation", "passed", "The estimates are finite, and no maximum is on a boundary.")


class MetaPresenter(SynthesisPresenter):
    """Shows a meta-analysis."""

    plots = {
        "forest": PlotKind(
            forest.forest,
            "A square is one study's own result, and its area is that study's weight. A diamond spans the interval "
            "of a pooled effect.",
            needs_rows=True,
        ),
        "bubble": PlotKind(
            figures.bubble,
            "Each study's own result, and the mean effect that the moderators give.",
            scope=_MODERATED,
            needs_rows=True,
        ),
        "shrinkage": PlotKind(
            figures.shrinkage,
            "The model draws each study toward the others, and small studies the most.",
            scope=_RANDOM,
            needs_rows=True,
        ),
        "levels": PlotKind(
            figures.levels,
            "A slope among the shrunken points means that the effect varies with risk.",
            scope=_BIVARIATE,
            needs_rows=True,
        ),
        "funnel": PlotKind(
            figures.funnel,
            "An empty lower corner may mean that small studies with dull results went unpublished.",
            scope=_SEVERAL,
            needs_rows=True,
            section="checks",
        ),
        "leave_one_out": PlotKind(
            figures.leave_one_out,
            "A row far from the last is a study that sways the mean.",
            scope=_POOLED,
            needs_rows=True,
            section="checks",
        ),
        **SAMPLER_PLOTS,
    }

    def story(self) -> Story:
        return report.story(self.result)

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        yield from super().checks(kinds)
        yield from report.checks(self.result)

    def _is_telling(self, kind: str, kinds: list[str]) -> bool:
        if kind == "bubble":  # one moderator cannot move while another that explains it stays
            return not self.result.aliased
        return kind != "leave_one_out" or report.can_leave_out(self.result)
