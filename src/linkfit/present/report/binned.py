"""Whether residuals average 0 in bins of the fitted value, and in bins of each numeric predictor."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from linkfit.inference.estimate import Estimate
from linkfit.numerics.types import Array
from linkfit.present import naming
from linkfit.present.fitted_sample import FittedSample, has_sandwich

_MOST_BINS = 8  # along a predictor; a bend is broad, and more bins would only add noise


class BinnedTest(NamedTuple):
    """P-values that allow for their number, so that the least of them tests the whole model."""

    of_fitted: float | None  # None if the fitted values are too few to bin
    of_predictors: dict[str, float]

    @property
    def pvalue(self) -> float:
        return min([1.0 if self.of_fitted is None else self.of_fitted, *self.of_predictors.values()])


def binned_test(sample: FittedSample) -> BinnedTest | None:
    """Hosmer and Lemeshow's idea. The fitted value has half of the level, and the predictors share the other half."""
    columns = range(len(sample.fitted))
    # A model with a coefficient for each pattern of predictors matches every bin, whatever the data.
    patterns = len(np.unique(sample.baseline[0].round(12)))
    spare = patterns - len(sample.result.model.parameter_table.names) // max(len(columns) - 1, 1)
    if spare < 1:
        return None
    fitted = _pvalue(sample, map(sample.binned, columns), spare, is_bend=False)
    bins = int(np.clip(sample.count // 5, 1, _MOST_BINS))
    bends = {}
    for name, x in _numeric_predictors(sample).items():
        tables = (sample.binned(column, x, bins) for column in columns)
        if (p := _pvalue(sample, tables, bins, is_bend=True)) is not None:
            bends[name] = p
    if not (halves := (fitted is not None) + bool(bends)):
        return None
    return BinnedTest(
        None if fitted is None else min(halves * fitted, 1.0),
        {name: min(halves * len(bends) * p, 1.0) for name, p in bends.items()},
    )


def _numeric_predictors(sample: FittedSample) -> dict[str, Array]:
    model, frame = sample.result.model, sample.frame
    names = [name for name in naming.predictors(model) if name in frame and naming.factor_levels(model, name) is None]
    numbers = {name: frame[name].to_numpy(float) for name in names if frame[name].dtype.kind in "iuf"}
    return {name: x for name, x in numbers.items() if np.isfinite(x).all()}


def _pvalue(sample: FittedSample, tables: Iterable[pd.DataFrame], most_df: int, is_bend: bool) -> float | None:
    """Of one way of binning, which has a table for each category. With `is_bend`, a straight trend does not count."""
    pvalues = []
    for table in tables:
        x, gap, se, weight = (table[name].to_numpy() for name in ("x", "gap", "se", "weight"))
        if sample.family.discrete and sample.rows.sampling_weights is None:
            se = np.maximum(se, 1 / weight)  # one event where few are expected is far from normal, and no evidence
        usable = np.isfinite(gap) & np.isfinite(se) & (se > 0)
        if usable.sum() < 3:
            continue
        x, se, scores = x[usable], se[usable], gap[usable] / se[usable]
        if has_sandwich(sample.result):  # clusters tie the bins together, so judge by the worst alone
            estimate = sample.result.estimate
            assert isinstance(estimate, Estimate)
            pvalues.append(len(scores) * float(estimate.pvalues(scores).min()))
            continue
        if is_bend:
            line = np.linalg.qr(np.column_stack([1 / se, (x - x.mean()) / se]))[0]
            scores = scores - line @ (line.T @ scores)
        pvalues.append(float(scipy.special.chdtrc(min(len(scores) - 2, most_df), scores @ scores)))
    return len(pvalues) * min(pvalues) if pvalues else None
