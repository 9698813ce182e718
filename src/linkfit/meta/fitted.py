"""What `lf.meta_analysis` returns: a review's numbers, joined to its summary, plots, report and file."""

from typing import TYPE_CHECKING

from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.meta.results import MetaFitResult, MetaPosteriorResult
from linkfit.meta.sensitivity import Reanalyses
from linkfit.meta.summary import of_review
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PresentableMeta(Presentable):
    """Names the summary, the presenter and the codec of a meta-analysis."""

    @threaded
    def summary(self) -> Summary:
        """The parameters, the pooled effect on its own scale, the prediction interval, heterogeneity and subgroups."""
        return of_review(self)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.meta.presenter import MetaPresenter

        return MetaPresenter(self, self.summary)

    @staticmethod
    def codec() -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.meta.codec import MetaCodec

        return MetaCodec()


class MetaFit(PresentableMeta, MetaFitResult, Reanalyses, Fit):
    """A meta-analysis by any method but "bayes". `coef` has the means, and `varcomp` the spreads."""


class MetaPosterior(PresentableMeta, MetaPosteriorResult, Reanalyses, Posterior):
    """The posterior of a meta-analysis. Its parameters are listed in `lf.meta_analysis`."""
