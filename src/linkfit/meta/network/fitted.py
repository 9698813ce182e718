"""What `lf.network_meta` returns: its numbers, joined to its summary, plots, report and file."""

from typing import TYPE_CHECKING

from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.meta.network.results import NetworkFitResult, NetworkPosteriorResult
from linkfit.meta.network.summary import of_network
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PresentableNetwork(Presentable):
    """Names the summary, the presenter and the codec of a network."""

    @threaded
    def summary(self) -> Summary:
        """Each treatment against the reference, the spread between studies, and heterogeneity."""
        return of_network(self)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.meta.network.presenter import NetworkPresenter

        return NetworkPresenter(self, self.summary)

    @staticmethod
    def codec() -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.meta.network.codec import NetworkCodec

        return NetworkCodec()


class NetworkFit(PresentableNetwork, NetworkFitResult, Fit):
    """A network by the normal approximation. `league()` compares its treatments."""


class NetworkPosterior(PresentableNetwork, NetworkPosteriorResult, Posterior):
    """The posterior of a network. Its parameters are listed in `lf.network_meta`."""
