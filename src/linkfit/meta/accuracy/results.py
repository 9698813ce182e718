"""The numbers of `lf.diagnostic_meta`."""

import numpy as np
import pandas as pd
import scipy

from linkfit.inference.wald import tail_of
from linkfit.meta.accuracy.fitting import PARTS, correct_and_totals
from linkfit.meta.reading import label_index
from linkfit.meta.sections import counted
from linkfit.meta.synthesis import Synthesis
from linkfit.numerics.types import Array

MEASURES = [*PARTS, "lr_positive", "lr_negative", "diagnostic_odds_ratio"]


def linked_measures(first: Array, second: Array) -> Array:
    """From the logits of sensitivity and specificity: those two, and the logarithms of the three ratios."""
    log = scipy.special.log_expit
    with np.errstate(invalid="ignore"):  # of infinite logits
        return np.array([first, second, log(first) - log(-second), log(-first) - log(second), first + second])


def _natural(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([scipy.special.expit(table.iloc[:2]), np.exp(table.iloc[2:])])


class AccuracyResult(Synthesis):
    """What the fit and the posterior of a test's accuracy share. `nobs` counts two rows for each study."""

    rows: pd.DataFrame | None
    _alternatives = "accuracy() and studies()"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {counted(self.review.count)}>"

    def accuracy(self, level: float = 0.95) -> pd.DataFrame:
        """At the mean logits: `sensitivity`, `specificity`, `lr_positive`, `lr_negative` and `diagnostic_odds_ratio`.

        The columns are `estimate`, `lower` and `upper`. A posterior gives its medians, and a fit Wald's limits on
        the scale of logits or logarithms.
        """
        return _natural(self._linked_accuracy(level))

    def _linked_accuracy(self, level: float) -> pd.DataFrame:
        raise NotImplementedError

    def studies(self, level: float = 0.95) -> pd.DataFrame:
        """Each study's own `sensitivity` and `specificity`, with Clopper and Pearson's `_lower` and `_upper` limits."""
        tables, tail, columns = self.require_studies("studies()"), tail_of(level), {}
        for part, right, total in zip(PARTS, *correct_and_totals(tables), strict=True):
            wrong, known = total - right, np.where(total > 0, 1.0, np.nan)
            columns[part] = right / (total * known)
            columns[f"{part}_lower"] = known * np.where(right > 0, scipy.special.betaincinv(right, wrong + 1, tail), 0)
            columns[f"{part}_upper"] = known * np.where(
                wrong > 0, scipy.special.betaincinv(right + 1, wrong, 1 - tail), 1
            )
        return pd.DataFrame(columns, label_index(tables["study"].tolist(), "study"))

    def between_studies(self) -> Array:
        """The covariance of the two logits between studies. A posterior gives its mean."""
        roots = self.estimate.draws().roots
        return (roots[0] @ roots[0].swapaxes(1, 2)).mean(axis=0) if roots else np.zeros((2, 2))
