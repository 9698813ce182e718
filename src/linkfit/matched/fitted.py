"""What `lf.fit`, `lf.sample` and `lf.pool` return for a formula with `strata(set)`."""

from typing import TYPE_CHECKING

from linkfit.fitted import Fit, Pooled, Posterior, Presentable
from linkfit.matched import summary
from linkfit.matched.results import MatchedFitResult, MatchedPosteriorResult
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PresentableMatched(Presentable):
    """Names the presenter and the codec of this package."""

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.matched.presenter import MatchedPresenter

        return MatchedPresenter(self, self.summary)

    @staticmethod
    def codec() -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.matched.codec import MatchedCodec

        return MatchedCodec()


class MatchedFit(PresentableMatched, MatchedFitResult, Fit):
    """A conditional logit. `predict` gives each row's share of its set."""

    @threaded
    def summary(self) -> Summary:
        """The coefficient table, and how many sets have information."""
        return summary.of_fit(self)


class MatchedPooled(PresentableMatched, MatchedFitResult, Pooled):
    """Conditional logits of several imputations, combined. `predict` gives each row's share of its set."""

    def summary(self) -> Summary:
        """The coefficient table, with the fraction of each coefficient's information that is missing."""
        return summary.of_pooled(self)


class MatchedPosterior(PresentableMatched, MatchedPosteriorResult, Posterior):
    """The posterior of a conditional logit. `predict` gives each row's share of its set."""

    @threaded
    def summary(self) -> Summary:
        """The posterior's table, the priors and the sampler's checks."""
        return summary.of_posterior(self)
