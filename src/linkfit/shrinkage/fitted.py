"""What `lf.fit` gives under a penalty."""

from typing import TYPE_CHECKING

from linkfit.fitted import Fit
from linkfit.present.summary import Summary
from linkfit.results.base import threaded
from linkfit.shrinkage.results import PenalizedResult
from linkfit.shrinkage.summary import summarize

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class PenalizedFit(PenalizedResult, Fit):
    """A fit under the elastic net. It predicts as any other does, and has no standard errors or tests."""

    @threaded
    def summary(self) -> Summary:
        """The coefficients that are not 0, the strength and how it was chosen, and the measures of fit."""
        return summarize(self)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.shrinkage.presenter import PenalizedPresenter

        return PenalizedPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.shrinkage.codec import PenalizedCodec

        return PenalizedCodec()
