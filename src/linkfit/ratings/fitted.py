"""What `lf.paired` returns: a league's numbers, joined to its summary, plots, report and file."""

from typing import TYPE_CHECKING

from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.present.summary import Summary
from linkfit.ratings import summary
from linkfit.ratings.posterior import PairedPosteriorResult
from linkfit.ratings.results import PairedFitResult
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PresentablePaired(Presentable):
    """Names the presenter and the codec of this package."""

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.ratings.presenter import PairedPresenter

        return PairedPresenter(self, self.summary)

    @staticmethod
    def codec() -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.ratings.codec import PairedCodec

        return PairedCodec()


class PairedFit(PresentablePaired, PairedFitResult, Fit):
    """Abilities by maximum likelihood. `coef` holds them as `ability[PLAYER]`, unless they are hierarchical.

    `predict` gives the first player's chances of a `win`, a `loss` and a `draw`, or with `type="link"` the lead.
    """

    @threaded
    def summary(self) -> Summary:
        """The ranking, the other coefficients, and how the games were read."""
        return summary.of_fit(self)


class PairedPosterior(PresentablePaired, PairedPosteriorResult, Posterior):
    """Draws of the abilities, named `ability[PLAYER]`. `abilities` holds their means."""

    @threaded
    def summary(self) -> Summary:
        """The ranking, the other parameters, the priors and the sampler's checks."""
        return summary.of_posterior(self)
