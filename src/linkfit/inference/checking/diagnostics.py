"""How each row fares under a fit: residuals, influence, weights and its log-likelihood."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy

from linkfit.design.design import Batch
from linkfit.design.kernel import Outputs
from linkfit.engines.covariances import RowCovariances, leverages, row_traces
from linkfit.errors import FitError
from linkfit.families.base import Family
from linkfit.inference.estimators.solution import Solution
from linkfit.inference.predictions.outcome_intervals import check_distribution
from linkfit.model.likelihood import Likelihood, Row, kernel, pairs
from linkfit.numerics.expressions import Value, maximum, sqrt, where
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

RESIDUALS = ("deviance", "pearson", "response", "quantile")
_ROUNDING = 1e-9  # in a leverage of 1, or a probability of 0


@kernel()
def _residual_kernel(likelihood: Likelihood, row: Row, kind: str) -> Outputs:
    family = likelihood.family
    if kind == "discount":
        return Outputs(rows=[family.discount(row.y, row.eta)])
    if kind == "pearson":
        return Outputs(rows=[sqrt(row.weight) * value for value in family.pearson_residuals(row.y, row.eta)])
    gaps = [seen - mean for seen, mean in zip(family.observed(row.y), family.mean(row.eta), strict=True)]
    if kind == "response":
        return Outputs(rows=gaps)
    misfit = family.misfit if family.dispersion is None else family.full_misfit
    size = sqrt(maximum(row.weight * misfit(row.y, row.eta), 0.0))
    # A category's residual is negative if it comes before the expected one, in the model's order.
    lean = gaps[0] if len(gaps) == 1 else sum(k * gap for k, gap in enumerate(gaps))
    return Outputs(rows=[where(lean < 0, -size, size)])


def by_row(likelihood: Likelihood, kind: str, parameters: Array, batch: Batch) -> Array:
    """Residuals of this kind, or the robust "discount": (columns, rows)."""
    return np.array(batch.sums(_residual_kernel(likelihood, kind), parameters).rows)


def quantile_residuals(family: Family, eta: Sequence[Value], data: Sequence[Value], rng: np.random.Generator) -> Array:
    """Normal scores of each outcome's place in its own distribution, spread at random over a discrete one's step."""
    check_distribution(family, "quantile residuals")
    *y, weight, _ = data
    if family.is_categorical and family.form.counts:
        raise FitError("Counts in several categories have no single quantile. Use type='pearson'.")
    distribution = family.distribution(eta, family.trials(y), weight)
    outcome = np.rint(y[0]) if family.discrete else y[0]
    upper = distribution.cdf(outcome)
    if family.discrete:
        upper = upper + (distribution.cdf(outcome - 1) - upper) * rng.random(np.shape(upper))
    elif family.has_zero_mass:
        upper = np.where(outcome > 0, upper, upper * rng.random(np.shape(upper)))
    return scipy.special.ndtri(np.clip(upper, TINY, 1 - 2**-53))


def influences(
    likelihood: Likelihood, parameters: Array, inverse: RowCovariances, scale: float, is_surveyed: bool, batch: Batch
) -> Array:
    """Leverage, and Cook's distance by one step; `scale` is the dispersion times the number of parameters.

    They are of one occurrence of a repeated row, but of the whole of a row that has a sampling weight.
    """
    repeats = 1.0 if is_surveyed else batch.frequencies
    hats = leverages(likelihood, batch, parameters, inverse) * (batch.frequencies / repeats)
    scores = dict(zip(likelihood.inferred, batch.sums(likelihood.scores_by_row(), parameters).rows, strict=True))
    pull = row_traces(inverse, batch.design, {(j, k): scores[j] * scores[k] for j, k in pairs(likelihood.inferred)})
    with np.errstate(all="ignore"):
        return np.array([hats, np.where(hats < 1 - _ROUNDING, pull / (1 - hats) ** 2 / (scale * repeats**2), np.nan)])


def crossed_rows(solution: Solution) -> int:
    """How many rows are given a negative probability, as they are where non-parallel curves cross."""
    return solution.batches.reduce(partial(_crossings, solution.problem.family, solution.estimate.parameters))


def _crossings(family: Family, parameters: Array, batch: Batch) -> int:
    with np.errstate(all="ignore"):
        chances = np.broadcast_arrays(*family.mean(batch.design.predictors(parameters)))
    return int(np.count_nonzero(np.min(chances, axis=0) < -_ROUNDING))
