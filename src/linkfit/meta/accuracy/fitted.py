"""What `lf.diagnostic_meta` returns: a fit or a posterior, each with what it finds in its own way."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from linkfit.inference.wald import critical_value
from linkfit.meta.accuracy.fitting import MEANS
from linkfit.meta.accuracy.results import MEASURES, AccuracyResult, linked_measures
from linkfit.meta.accuracy.summary import of_accuracy
from linkfit.meta.synthesis import SynthesisFit, SynthesisPosterior
from linkfit.present.intervals import of_draws, of_normals
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class AccuracyAnalysis(AccuracyResult):
    """A test's accuracy with its summary, plots and file, whether fitted or sampled."""

    @threaded
    def summary(self) -> Summary:
        """The parameters, and the sensitivity, specificity and ratios that they give."""
        return of_accuracy(self)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.meta.accuracy.presenter import AccuracyPresenter

        return AccuracyPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.meta.accuracy.codec import AccuracyCodec

        return AccuracyCodec()


class AccuracyFit(AccuracyAnalysis, SynthesisFit):
    """A test's accuracy by maximum likelihood. `accuracy()` has its measures."""

    def _linked_accuracy(self, level: float) -> pd.DataFrame:
        logits = self.coef[MEANS].to_numpy()
        sensitivity, specificity = scipy.special.expit(logits)
        slopes = np.array([[1, 0], [0, 1], [1 - sensitivity, specificity], [-sensitivity, specificity - 1], [1, 1]])
        variances = ((slopes @ np.nan_to_num(self.vcov.to_numpy())) * slopes).sum(axis=1)
        is_known = np.isfinite(logits)
        variances[:2][~is_known] = np.nan
        variances[2:] = variances[2:] if is_known.all() else np.nan  # each ratio rests on both logits
        return of_normals(linked_measures(*logits), critical_value(level, math.inf) * np.sqrt(variances), MEASURES)


class AccuracyPosterior(AccuracyAnalysis, SynthesisPosterior):
    """The posterior of a test's accuracy. Its parameters are listed in `lf.diagnostic_meta`."""

    def _linked_accuracy(self, level: float) -> pd.DataFrame:
        return of_draws(linked_measures(*(self.draws[name].ravel() for name in MEANS)), MEASURES, level)
