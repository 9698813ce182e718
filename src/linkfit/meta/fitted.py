"""What `lf.meta_analysis` returns: a review's numbers, joined to its summary, plots, report and file."""

from typing import TYPE_CHECKING

from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.meta import summary
from linkfit.meta.results import MetaFitResult, MetaPosteriorResult
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PresentableMeta(Presentable):
    """Names the presenter and the codec of this package."""

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.meta.presenter import MetaPresenter

        return MetaPresenter(self, self.summary)

    @staticmethod
    def codec() -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.meta.codec import MetaCodec

        return MetaCodec()


class MetaFit(PresentableMeta, MetaFitResult, Fit):
    """A meta-analysis by maximum likelihood. `coef` has the means, and `varcomp` the spreads."""

    @threaded
    def summary(self) -> Summary:
        """The means, the spreads and I²."""
        return summary.of_fit(self)


class MetaPosterior(PresentableMeta, MetaPosteriorResult, Posterior):
    """The posterior of a meta-analysis. Its parameters are listed in `lf.meta_analysis`."""

    @threaded
    def summary(self) -> Summary:
        """The means and spreads, odds ratios, the chance of benefit, the priors and the checks."""
        return summary.of_posterior(self)
