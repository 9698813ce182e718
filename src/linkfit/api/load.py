"""`lf.load`."""

from typing import Any

from linkfit.api.pool import pool
from linkfit.data.writing import PathLike
from linkfit.fitted import Fit, Fits, Pooled, Posterior
from linkfit.matched.fitted import MatchedFit, MatchedPosterior
from linkfit.meta.accuracy.fitted import AccuracyFit, AccuracyPosterior
from linkfit.meta.fitted import MetaFit, MetaPosterior
from linkfit.meta.network.fitted import NetworkFit, NetworkPosterior
from linkfit.ratings.fitted import PairedFit, PairedPosterior, RankingsFit, RankingsPosterior
from linkfit.shrinkage.fitted import PenalizedFit
from linkfit.storage import files
from linkfit.storage.bundles import Bundle

_CLASSES = (
    *(Fit, Posterior, PenalizedFit, MatchedFit, MatchedPosterior),
    *(MetaFit, MetaPosterior, NetworkFit, NetworkPosterior, AccuracyFit, AccuracyPosterior),
    *(PairedFit, PairedPosterior, RankingsFit, RankingsPosterior),
)


def load(path: PathLike) -> Any:
    """The result that `save` wrote. Loading runs no code from the file.

    >>> fit.save("model.lf")
    >>> lf.load("model.lf").predict(new_rows)
    """
    return files.load(path, {each.codec().kind(each): (each, each.codec()) for each in _CLASSES}, _assembled)


def _assembled(bundle: Bundle) -> Pooled | Fits:
    fits: Any = bundle.fits
    return pool(fits) if bundle.levels is None else Fits(*bundle.by_level(), None)
