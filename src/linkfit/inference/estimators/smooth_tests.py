"""Whether each smooth differs from 0, and whether its basis has knots enough."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.data.columns import Factor
from linkfit.design.design import Batch
from linkfit.model.likelihood import Likelihood, pairs
from linkfit.model.model import Model
from linkfit.model.parameter_table import Curve
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_RANK = 1e-12  # an eigenvalue below this share of the largest is 0


class SmoothTest(NamedTuple):
    """One curve's effective degrees of freedom, and its test: χ² on `df`, or F where a dispersion is estimated."""

    name: str
    edf: float
    statistic: float
    df: float
    pvalue: float


def zero_curve_test(
    coefficients: Array, covariance: Array, information: Array, rank: float, df_resid: float
) -> tuple[float, float, float]:
    """Wald's statistic for the fitted values of a curve, its degrees of freedom, and the p-value.

    The penalty shrinks most directions to nothing, so only the `rank` with the largest variance count. For a
    fraction, the last two are weighted so that the statistic keeps the mean and variance of a χ² (Wood's method).
    """
    sizes, turns = np.linalg.eigh(information)
    root = (turns * np.sqrt(sizes.clip(0))).T
    variances, directions = np.linalg.eigh(root @ covariance @ root.T)
    if not (count := int(np.count_nonzero(variances > _RANK * variances.max(initial=0.0)))):
        return math.nan, math.nan, math.nan
    z = np.append((directions.T @ root @ coefficients)[::-1][:count] / np.sqrt(variances[::-1][:count]), 0.0)
    rank = min(max(rank, 1.0), count)
    whole, fraction = int(rank), rank % 1
    squares = z[:whole] @ z[:whole] + fraction * z[whole] ** 2
    # The sign of an eigenvector means nothing, so both signs of the cross term count alike.
    cross = np.array([-1, 1]) * math.sqrt(2 * fraction * (1 - fraction)) * z[whole - 1] * z[whole]
    if math.isinf(df_resid):
        return squares, rank, float(scipy.special.chdtrc(rank, (squares + cross).clip(0)).mean())
    return squares / rank, rank, float(scipy.special.fdtrc(rank, df_resid, (squares + cross).clip(0) / rank).mean())


def binned_scores(model: Model, likelihood: Likelihood, parameters: Array, rows: Rows, batch: Batch) -> Array:
    """For each curve in turn, in bins finer than its knots: the total score, squared score and weight (rows)."""
    counts, values, parts = batch.frequencies, model.variables(rows), []
    scores = batch.sums(likelihood.scores_by_row(), parameters).rows
    weights = batch.sums(likelihood.weights_by_row(), parameters).rows
    for curve in (curve for curve in model.parameter_table.curves if not curve.level):
        term, j, codes = curve.term, curve.predictor, np.zeros(rows.count, np.int64)
        by = term.multiplier(values)
        if isinstance(by, Factor):
            codes, by = codes + by.codes, 1.0
        for basis, edges, x in zip(term.bases, _edges(curve), term.arguments(values), strict=True):
            codes = codes * (len(edges) + 1) + np.searchsorted(edges, basis.wrapped(x))
        score, weight = by * scores[likelihood.inferred.index(j)], weights[pairs(likelihood.inferred).index((j, j))]
        summed = (score, score * score / counts, by * by * weight * counts)
        parts.append([np.bincount(codes, each, term.cells * _count_bins(curve)) for each in summed])
    return np.hstack(parts)


def basis_tests(curves: Sequence[Curve], edf: Sequence[float], sums: Array, dispersion: float) -> list[float]:
    """For each curve, the p-value that its bins' scores have no pattern left; NaN if more knots could add nothing."""
    found, start = [], 0
    for curve, used in zip(curves, edf, strict=True):
        totals, squares, weights = sums[:, start : (start := start + _count_bins(curve))]
        # The larger of two estimates, since squares are too small with rare events and weights with overdispersion.
        variances = np.maximum(squares, dispersion * weights)
        filled = variances > 0
        statistic, df = (totals[filled] ** 2 / variances[filled]).sum(), filled.sum() - used
        has_spare_bins = filled.sum() > len(curve.positions) + 1
        found.append(float(scipy.special.chdtrc(df, statistic)) if has_spare_bins else math.nan)
    return found


def _edges(curve: Curve) -> list[Array]:
    """The borders between each variable's bins, which split every interval between knots."""
    splits, bases = 4 if len(curve.term.bases) == 1 else 2, curve.term.bases
    places = [np.arange(1, splits * (len(basis.knots) - 1)) / splits for basis in bases]
    return [np.interp(at, np.arange(len(basis.knots)), basis.knots) for at, basis in zip(places, bases, strict=True)]


def _count_bins(curve: Curve) -> int:
    return math.prod(len(edges) + 1 for edges in _edges(curve))
