"""Prediction intervals: where a new outcome will fall, allowing for the uncertainty in its predictors."""

from collections.abc import Sequence

import numpy as np
import scipy

from linkfit.data.table import Table
from linkfit.design.matrix import Column, Picker
from linkfit.engines.laplace.quadrature import normal_rule
from linkfit.errors import DataError, FitError
from linkfit.families.base import Family
from linkfit.formula.evaluation import Evaluator, column_numbers
from linkfit.inference.estimate import BaseEstimate, Draws, Estimate
from linkfit.inference.predictions.linear_predictors import LinearPredictors
from linkfit.inference.predictions.mean_function import MeanFunction
from linkfit.inference.predictions.mean_intervals import is_nonnegative
from linkfit.model.model import Model
from linkfit.model.rows import Rows
from linkfit.numerics.expressions import Value
from linkfit.numerics.floats import TINY
from linkfit.numerics.quantiles import quantiles
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_MIXED_DRAWS = 400
_NODES, _OTHER_NODES = 21, 5
_SLIGHT = 0.3  # a standard error that three nodes can stand for
_NEAR_EDGE = 1e-9  # stands for a predictor that is past the link's edge, as a share of its range
_CANCELLED = 1e-12  # the relative change in a sum of trials from which an unknown has cancelled


def check_distribution(family: Family, purpose: str) -> None:
    if family.is_quasi:
        raise FitError(
            f"The {family.name} family has no distribution, which {purpose} need. {family.likelihood_advice}"
        )


def check_spread(estimate: BaseEstimate, purpose: str) -> None:
    """Refuse a fit so exact that its dispersion is 0 or unknown."""
    constants = estimate.draws().parameters[0, estimate.model.parameter_table.constants]
    if estimate.model.family.estimates_dispersion and not np.isfinite(constants).all():
        raise FitError(
            f"The model fits every row exactly, so it has no estimate of the spread, which {purpose} need. "
            "Use fewer terms or more rows."
        )


def trials_and_weights(model: Model, rows: Rows) -> tuple[Column, Column]:
    """The trials and prior weights of rows whose outcome may be unknown."""
    family, spec, table = model.family, model.spec, rows.table
    check_distribution(family, "prediction intervals")
    if family.is_categorical:
        raise FitError(
            "A category has no prediction interval: its probabilities are the whole predictive distribution. "
            "For their uncertainty, use interval='confidence'."
        )
    name, weights = spec.roles.weights, None
    if name is not None and name in table.series:
        weights = rows.keep(column_numbers(table, name))
    if not family.form.counts:
        return 1.0, 1.0 if weights is None else weights
    trials = 0.0 if weights is None else weights
    if spec.outcome_parts:
        trials = rows.keep(trials_of(model, table))
    if rows.count and not np.any(trials > 0):
        raise DataError(
            f"A prediction interval needs each row's number of trials. Add the columns of {name or spec.outcome.text}."
        )
    return np.where(trials > 0, trials, np.nan), 1.0


def trials_of(model: Model, table: Table) -> Array:
    """Each row's sum of the outcome's columns. In cbind(k, n - k) the events cancel, so they may be unknown.

    It is NaN where an unknown does not cancel.
    """
    known = {
        name: column_numbers(table, name) if name in table.series else np.full(table.rows, np.nan)
        for name in model.spec.formula.outcome_columns
        if name not in table.series or table.missing(name) is not None
    }

    def total(stand_ins: Array) -> Array:
        filled = {name: np.where(np.isnan(x), stand_ins[i], x) for i, (name, x) in enumerate(known.items())}
        evaluator = Evaluator(table.replaced(filled), model.states)
        return np.sum([evaluator.numbers(part) for _, part in model.spec.outcome_parts], axis=0)

    at_zero, *at_one = map(total, np.eye(len(known) + 1, len(known), -1))
    return np.where(np.all([np.isclose(each, at_zero, rtol=_CANCELLED) for each in at_one], axis=0), at_zero, np.nan)


def outcome_limits(predictors: LinearPredictors, draws: Draws, tail: float, trials: Column, weights: Column) -> Array:
    """Quantiles of the outcome's distribution, mixed over the uncertainty in its predictors."""
    family, estimate = predictors.family, predictors.estimate
    if family.precision_weights and np.any(is_void := np.equal(weights, 0)):  # such a row has no finite variance
        return np.where(is_void, np.nan, outcome_limits(predictors, draws, tail, trials, weights + is_void))
    draws = draws.thinned(_MIXED_DRAWS)
    eta = predictors.eta(draws)
    spreads = [np.sqrt(predictors.unknown_variance(draws, j)) for j in range(len(family.modelled))]
    if isinstance(estimate, Estimate):
        moves = _joint_moves(predictors, eta)
        moves[0] = np.hypot(moves[0], np.ravel(spreads[0]))
        tail = float(scipy.special.ndtr(-estimate.critical_value(1 - 2 * tail)))  # allows for an estimated dispersion
        if family.is_linear_normal and not np.any([np.any(spread) for spread in spreads[1:]]):
            reach = -scipy.special.ndtri(tail) * np.hypot(family.distribution(eta, 1.0, weights).std(), moves[0])
            return np.array([eta[0] - reach, eta[0] + reach])
        eta, shares = _at_nodes(eta, moves, spreads, 3 if _is_slight(family, eta, moves, trials, weights) else _NODES)
    else:
        shares, rng = np.full(len(draws.parameters), 1 / len(draws.parameters)), np.random.default_rng(0)
        for j, spread in enumerate(spreads):
            eta[j] = eta[j] + spread * rng.permutation(scipy.special.ndtri(shares.cumsum() - shares / 2))[:, None]
    eta = [np.broadcast_to(value, (len(shares), predictors.rows)) for value in eta]
    beyond = past_edge(family, eta[0])
    eta[0] = np.where(beyond, _NEAR_EDGE * abs(eta[0]).max(axis=0), eta[0])
    sizes = np.nan_to_num(trials, nan=1.0), weights
    limits = _mixture_quantiles(family, eta, shares, sizes, tail)
    if family.curve.has_pole:
        limits[1, shares @ beyond >= tail] = np.inf
    return limits[:, None] / trials


def _at_nodes(eta: Sequence[Array], moves: Array, spreads: Sequence[Array], points: int) -> tuple[list[Array], Array]:
    """A fit's predictors at the nodes of a quadrature over their errors, and each node's weight."""
    nodes, shares = normal_rule(points)
    eta = [value + nodes * move for value, move in zip(eta, moves, strict=True)]
    # The effects of another formula's groups are independent of those moves.
    if noisy := [j for j, spread in enumerate(spreads) if j and np.any(spread)]:
        others, weights = normal_rule(_OTHER_NODES, len(noisy))
        eta = [np.repeat(value, len(others), axis=0) for value in eta]
        for j, column in zip(noisy, others.T, strict=True):
            eta[j] = eta[j] + spreads[j] * np.tile(column, len(shares))[:, None]
        shares = np.outer(shares, weights).ravel()
    return eta, shares


def past_edge(family: Family, eta: Array) -> Array:
    """Marks the predictors at which a link such as the identity or the inverse gives no positive mean."""
    has_edge = is_nonnegative(family) and not (family.has_trials or family.curve.reaches_zero)
    return (eta <= 0) & (has_edge and not family.curve.turns_back)


def _joint_moves(predictors: LinearPredictors, eta: Sequence[Array]) -> Array:
    """One standard error of the predictors (predictors, rows), along the direction that most changes the mean."""
    mean = MeanFunction(predictors.family)
    slopes: dict[int, Value] = {0: 1.0}
    if mean.reads != [0]:  # a mean that is at its limit of 0 stays there, though its slopes may be NaN
        (values,), (found,) = mean(eta, slopes=True)
        slopes = {j: np.where((values == 0) & np.isnan(slope), 0.0, slope) for j, slope in found.items()}
    variance, between = predictors.along(slopes)
    return np.array([between.get(j, 0 * variance) for j in range(len(eta))]) / np.sqrt(variance + TINY)


@np.errstate(all="ignore")
def _is_slight(family: Family, eta: Sequence[Array], moves: Array, trials: Column, weights: Column) -> bool:
    """Whether the error in the predictors is small, beside the outcome's own noise too."""
    has_units = not family.curve.reaches_zero  # then only the outcome's noise can measure the first predictor
    if (has_units and is_nonnegative(family)) or moves[int(has_units) :].max(initial=0) > _SLIGHT:
        return False
    change = family.mean([value + move for value, move in zip(eta, moves, strict=True)])[0] - family.mean(eta)[0]
    return not np.any(change**2 * weights > _SLIGHT**2 * family.full_variance(eta, trials)[0])


@np.errstate(all="ignore")
def _mixture_quantiles(
    family: Family, eta: Sequence[Array], shares: Array, sizes: Sequence[Column], tail: float
) -> Array:
    """The lower and upper limits, each sought from that of the distribution at the average predictors."""
    levels, reach = (tail, 1 - tail), -scipy.special.ndtri(tail)
    centre, (trials, weights) = [shares @ value for value in eta], sizes
    if family.discrete:  # a count's exact quantile costs more than the search that it would save
        mean, spread = trials * family.mean(centre)[0], trials * np.sqrt(family.full_variance(centre, trials)[0])
        starts = mean + np.array([[-reach], [reach]]) * np.nan_to_num(spread, posinf=0.0)
    else:
        starts = family.distribution(centre, trials, weights).ppf(np.array(levels)[:, None])
        spread = (starts[1] - starts[0]) / (2 * reach)

    def cdf(values: Array, rows: Array) -> Array:
        components = family.distribution([value[:, rows] for value in eta], *map(Picker(rows), sizes))
        return shares @ np.nan_to_num(components.cdf(values), nan=1.0)

    def limit(side: int) -> Array:
        least = 0.0 if is_nonnegative(family) else -np.inf
        return quantiles(cdf, levels[side], starts[side], spread, least=least, discrete=family.discrete)

    return np.array(in_parallel(limit, (0, 1)))
