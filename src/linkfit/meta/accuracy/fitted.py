"""What `lf.diagnostic_meta` returns: its numbers, joined to its summary, plots, report and file."""

from typing import TYPE_CHECKING

from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.meta.accuracy.results import AccuracyFitResult, AccuracyPosteriorResult
from linkfit.meta.accuracy.summary import of_accuracy
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PresentableAccuracy(Presentable):
    """Names the summary, the presenter and the codec of a test's accuracy."""

    @threaded
    def summary(self) -> Summary:
        """The parameters, and the sensitivity, specificity and ratios that they give."""
        return of_accuracy(self)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.meta.accuracy.presenter import AccuracyPresenter

        return AccuracyPresenter(self, self.summary)

    @staticmethod
    def codec() -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.meta.accuracy.codec import AccuracyCodec

        return AccuracyCodec()


class AccuracyFit(PresentableAccuracy, AccuracyFitResult, Fit):
    """A test's accuracy by maximum likelihood. `accuracy()` has its measures."""


class AccuracyPosterior(PresentableAccuracy, AccuracyPosteriorResult, Posterior):
    """The posterior of a test's accuracy. Its parameters are listed in `lf.diagnostic_meta`."""
