"""What `lf.paired` and `lf.rankings` return: a league's numbers, joined to its summary, plots, report and file."""

from typing import TYPE_CHECKING, Any

from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.present.summary import Summary
from linkfit.ratings import summary
from linkfit.ratings.rankings import RankingsFitResult, RankingsPosteriorResult
from linkfit.ratings.results import PairedFitResult, PairedPosteriorResult
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PresentablePaired(Presentable):
    """Names the presenter and the codec of these results."""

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
    def summary(self, scale: str = "logit", *, anchor: Any = None) -> Summary:
        """The ranking on the scale asked for, the other coefficients, and how the games were read."""
        return summary.of_fit(self, scale, anchor)


class PairedPosterior(PresentablePaired, PairedPosteriorResult, Posterior):
    """Draws of the abilities, named `ability[PLAYER]`. `abilities` holds their means."""

    @threaded
    def summary(self, scale: str = "logit", *, anchor: Any = None) -> Summary:
        """The ranking on the scale asked for, the other parameters, the priors and the sampler's checks."""
        return summary.of_posterior(self, scale, anchor)


class PresentableRankings(Presentable):
    """Names the presenter and the codec of these results."""

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.ratings.presenter import RankingsPresenter

        return RankingsPresenter(self, self.summary)

    @staticmethod
    def codec() -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.ratings.codec import RankingsCodec

        return RankingsCodec()


class RankingsFit(PresentableRankings, RankingsFitResult, Fit):
    """Abilities from races or ballots. `predict` gives each entrant's chance of winning their contest."""

    @threaded
    def summary(self, scale: str = "logit", *, anchor: Any = None) -> Summary:
        """The ranking on the scale asked for, and the measures of fit."""
        return summary.of_rankings_fit(self, scale, anchor)


class RankingsPosterior(PresentableRankings, RankingsPosteriorResult, Posterior):
    """Draws of the abilities, named `ability[PLAYER]`. `abilities` holds their means."""

    @threaded
    def summary(self, scale: str = "logit", *, anchor: Any = None) -> Summary:
        """The ranking on the scale asked for, the priors and the sampler's checks."""
        return summary.of_rankings_posterior(self, scale, anchor)
