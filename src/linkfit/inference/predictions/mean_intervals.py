"""Confidence intervals for a fit's means, made on a scale where they cannot leave the mean's range."""

from collections.abc import Sequence

import numpy as np

from linkfit.engines.separation import FAR
from linkfit.families.base import Family
from linkfit.inference.predictions.linear_predictors import LinearPredictors
from linkfit.inference.predictions.mean_function import MeanFunction
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array

_FEW_CATEGORIES = 8


def is_nonnegative(family: Family) -> bool:
    """Whether the mean cannot be below 0. Only a family for any real number has the identity as its default link."""
    return family.links[0] != "identity"


@np.errstate(all="ignore")
def through_link(mean_function: MeanFunction, inputs: Sequence[Value], reach: Array) -> Array:
    """The means at the ends of the first predictor's interval, which stops where the link has no valid mean."""
    family, eta = mean_function.family, inputs[0]
    ends = [eta - reach, eta + reach]
    if family.curve.has_pole or family.curve.turns_back:
        ends = [np.where(end * eta < 0, np.copysign(0.0, eta), end) for end in ends]
    plain = MeanFunction(family) if family.curve.has_pole else mean_function  # an average has no value next to the pole
    low, high = (plain([end, *inputs[1 : plain.size]]).values[0] for end in ends)
    limits = np.array([np.minimum(low, high), np.maximum(low, high)])
    if not is_nonnegative(family) or family.curve.reaches_one:
        return limits
    (mean,) = mean_function(inputs).values
    if family.is_binomial:
        limits = np.where(mean <= 1, np.minimum(limits, 1), limits)
    return np.where(mean >= 0, np.maximum(limits, 0), limits)


@np.errstate(all="ignore")
def through_logarithm(family: Family, means: Array, reach: Array) -> Array:
    """Limits by the delta method on a probability's log odds, or else on the logarithm. `reach` is the mean's."""
    is_share = family.has_trials or family.curve.reaches_one
    reach = reach / (means * (1 - means * is_share))
    factors = np.exp([-reach, reach])
    return means / (1 / factors + is_share * means * (1 - 1 / factors))


def confidence_limits(predictors: LinearPredictors, means: Array, level: float) -> Array:
    """The limits of the means (columns, rows), as (lower and upper, columns, rows)."""
    mean_function, family = predictors.mean_function, predictors.family
    inputs = predictors.inputs(predictors.estimate.draws())
    if mean_function.reads == [0] and mean_function.columns == 1:
        slopes = {0: 1.0}
        if mean_function.pairs:  # the spreads' error counts as the move of the predictor that has the same effect
            (in_inputs,) = mean_function(inputs, slopes=True).slopes
            with np.errstate(all="ignore"):
                slopes |= {m: np.nan_to_num(slope / in_inputs[0]) for m, slope in in_inputs.items() if m}
        limits = through_link(mean_function, inputs, predictors.half_width(level, slopes)[None])
    elif len(means) > _FEW_CATEGORIES and not mean_function.pairs and (multiples := family.log_linear()) is not None:
        errors = means * np.sqrt(_log_share_variances(predictors, np.array(multiples), means))
        limits = through_logarithm(family, means, predictors.point_estimate.critical_value(level) * errors)
    else:
        by_column = mean_function(inputs, slopes=True).slopes
        reaches = [predictors.half_width(level, each) for each in by_column]
        limits = through_logarithm(family, means, np.array(reaches))
    is_unexposed = (inputs[0] == -np.inf) & (means == 0)
    is_at_limit = np.isnan(means) | (abs(inputs[0]) > 0.5 * FAR)
    return np.where(is_unexposed, 0.0, np.where(is_at_limit, np.nan, limits))


def _log_share_variances(predictors: LinearPredictors, multiples: Array, shares: Array) -> Array:
    """The variance of each category's log probability, whose slopes are its `multiples` less their average.

    All the categories share the average's covariances. The likeliest is taken alone, since its terms cancel.
    """
    average, likeliest = multiples.T @ np.nan_to_num(shares), np.nan_to_num(shares).argmax(axis=0)
    common, between = predictors.along(dict(enumerate(average)))
    alone = [predictors.along({j: row[j] for j in np.flatnonzero(row).tolist()})[0] for row in multiples]
    variances = np.array(alone) - 2 * multiples @ np.array(list(between.values())) + common
    slopes = dict(enumerate(multiples[likeliest].T - average))
    variances[likeliest, range(predictors.rows)] = predictors.along(slopes)[0]
    return predictors.point_estimate.covariance.checked(variances)
