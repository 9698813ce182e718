"""R² and the intraclass correlation: shares of the variance on the link's scale.

These are Nakagawa and Schielzeth's, with Johnson's mean variance over the rows where slopes vary.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.errors import FitError
from linkfit.families.base import Family
from linkfit.inference.estimate import BaseEstimate
from linkfit.model.problem import Problem
from linkfit.numerics.slices import slices
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns

_MOST_DRAWS, _FEWEST_DRAWS = 1_000, 50
_BLOCK_NUMBERS = 250_000
_DRAWN_ROWS = 20_000_000  # draws × rows


class VarianceShares(NamedTuple):
    """The two R² and the intraclass correlation. A posterior's are the means over its draws."""

    marginal: float  # of the total, what the coefficients explain
    conditional: float  # and what they and the group effects do
    icc: float  # the group effects' share of what the coefficients leave


def has_shares(family: Family) -> bool:
    """Whether the outcome has one location, and a residual variance on that location's scale."""
    if family.is_quasi or len(family.locations) != 1:
        return False
    if family.ordered and family.dispersion is not None:  # each row has its own latent scale
        return False
    if family.has_trials:
        return math.isfinite(family.curve.latent_variance) and (family.ordered or family.mean_follows_link)
    return family.mean_follows_link and family.curve.name in ("identity", "log")


def variance_shares(estimate: BaseEstimate, problem: Problem) -> VarianceShares:
    """Split the variance on the link's scale among the coefficients, the group effects and the residual."""
    family = problem.family
    if not has_shares(family):
        raise FitError(
            f"The {family.name} family with the {family.curve} link has no single residual variance on its link's "
            "scale, so it has no R² or ICC. Compare fits with lf.compare, or score new rows with log_score()."
        )
    if estimate.separation is not None:
        return VarianceShares(math.nan, math.nan, math.nan)
    draws = estimate.draws().thinned(min(max(_DRAWN_ROWS // problem.data_summary.rows, _FEWEST_DRAWS), _MOST_DRAWS))
    location = family.locations[0]
    mean, count = problem.moments[1][0], problem.data_summary.nobs
    centre = mean if family.curve.name == "identity" else 0.0
    batches = problem.raw.map(estimate.basis.batch)
    is_weighted = family.is_linear_normal and not problem.model.groupings  # as the R² of weighted least squares is
    sums = partial(_row_sums, family, draws.parameters, mean, centre, is_weighted)
    weight, first, second, noise = batches.reduce(sums)
    fixed, grouped = (second - first**2 / weight).clip(0) / (count - 1), np.zeros(len(first))
    if isinstance(problem.rows, Whole) and isinstance(batches, Whole):
        groups = zip(estimate.model.grouped(problem.rows.part), draws.roots, draws.spreads, strict=True)
        grouped += sum(_group_variance(*group, location, batches.part) for group in groups) / count
    if family.has_trials:
        residual = family.curve.latent_variance
    else:
        residual = noise / count if family.curve.name == "identity" else np.log1p(noise / count / mean**2)
    total = fixed + grouped + residual
    shares = fixed / total, (fixed + grouped) / total, grouped / (grouped + residual)
    return VarianceShares(*(float(np.mean(share)) for share in shares))


def _row_sums(family: Family, parameters: Array, mean: float, centre: float, is_weighted: bool, batch: Batch) -> Array:
    """For each draw, the sums of 1, the location less `centre`, its square, and an outcome's variance at `mean`."""
    counts = np.broadcast_to(batch.frequencies * (batch.weights if is_weighted else 1), batch.design.rows)
    location, sums = family.locations[0], np.zeros((4, len(parameters)))
    for draw, values in enumerate(parameters):
        gaps = np.broadcast_to(batch.design.predictors(values, offsets=False)[location], len(counts)) - centre
        sums[:3, draw] = counts.sum(), counts @ gaps, counts @ gaps**2
    for run in () if family.has_trials else slices(len(parameters), _BLOCK_NUMBERS // (len(counts) + 1) + 1):
        by_draw = [batch.design.predictors(values) for values in parameters[run]]
        predictors = [np.reshape(each, (len(by_draw), -1)) for each in zip(*by_draw, strict=True)]
        predictors[location] = family.curve.guess(mean)
        variances = family.distribution(predictors, 1.0, batch.weights).var()
        sums[3, run] = np.broadcast_to(variances, (len(by_draw), len(counts))) @ counts
    return sums


def _group_variance(group: GroupColumns, roots: Array, spreads: Array, location: int, batch: Batch) -> Array:
    """For each draw, the sum over the rows of z'Σz."""
    effects = [a for a, j in enumerate(group.predictors) if j == location]
    columns = np.array([np.broadcast_to(group.values[a], batch.design.rows) for a in effects], float)
    if not effects:
        return np.zeros(len(roots))
    covariances = roots[:, effects] @ roots[:, effects].swapaxes(1, 2)
    weights = np.atleast_2d(group.unknown_share(spreads, everywhere=True) * batch.frequencies)
    return np.sum(covariances * np.array([(columns * row) @ columns.T for row in weights]), axis=(1, 2))
