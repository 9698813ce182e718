"""Prediction intervals: where a new outcome will fall, allowing for the uncertainty in its predictors."""

from collections.abc import Sequence

import numpy as np
import scipy

from linkfit.data.table import Table
from linkfit.design.matrix import Column, Picker
from linkfit.engines.laplace.quadrature import normal_rule
from linkfit.errors import DataError, FitError
from linkfit.families.base import Family
from linkfit.formula.evaluation import Evaluator
from linkfit.formula.syntax import name_node
from linkfit.inference.estimate import Draws, Estimate, Findings
from linkfit.inference.forecast import Forecast
from linkfit.model.model import Model
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_MIXED_DRAWS = 400
_NODES = 21


def check_distribution(family: Family, purpose: str) -> None:
    if family.is_quasi:
        raise FitError(f"The {family.name} family has no distribution, which {purpose} need. {family.way_out}")


def check_spread(findings: Findings, purpose: str) -> None:
    """Refuse a fit so exact that its dispersion is 0 or unknown."""
    own = findings.draws().parameters[0, findings.model.parameter_table.constants]
    if findings.model.family.estimates_dispersion and not np.isfinite(own).all():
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
        weights = rows.keep(Evaluator(table, {}).numbers(name_node(name)))
    if not family.form.counts:
        return 1.0, 1.0 if weights is None else weights
    trials = 0.0 if weights is None else weights
    if spec.outcome_parts:
        trials = rows.keep(_trials(model, table))
    if rows.count and not np.any(trials > 0):
        raise DataError(
            f"A prediction interval needs each row's number of trials. Add the columns of {name or spec.outcome.text}."
        )
    return np.where(trials > 0, trials, np.nan), 1.0


def _trials(model: Model, table: Table) -> Array:
    """In cbind(k, n - k) the events cancel, so they may be unknown. NaN where an unknown does not cancel."""
    known = {
        name: Evaluator(table, {}).numbers(name_node(name)) if name in table.series else np.full(table.rows, np.nan)
        for name in model.spec.formula.outcome_columns
        if name not in table.series or table.missing(name) is not None
    }

    def total(stand_ins: Array) -> Array:
        filled = {
            name: np.where(np.isnan(x), value, x) for (name, x), value in zip(known.items(), stand_ins, strict=True)
        }
        evaluator = Evaluator(table.replaced(filled), model.states)
        return np.sum([evaluator.numbers(part) for _, part in model.spec.outcome_parts], axis=0)

    at_zero, *at_one = map(total, np.eye(len(known) + 1, len(known), -1))
    return np.where(np.all([np.isclose(each, at_zero, rtol=1e-12) for each in at_one], axis=0), at_zero, np.nan)


def outcome_limits(forecast: Forecast, draws: Draws, tail: float, trials: Column, weights: Column) -> Array:
    """Quantiles of the outcome's distribution, mixed over the uncertainty in its predictors."""
    family, estimate = forecast.family, forecast.findings
    draws = draws.thinned(_MIXED_DRAWS)
    eta = forecast.eta(draws)
    unknown = {} if forecast.groups == "zero" else forecast.unknown_covariance(draws, forecast.groups == "average")
    spread = np.sqrt(unknown.get((0, 0), 0.0))
    if isinstance(estimate, Estimate):
        # The predictors move together along the direction that most changes the mean.
        several = len(family.modelled) > 1
        slopes = forecast.slopes(eta, draws)[0] if several else np.eye(len(eta), 1) + np.zeros(forecast.rows)
        variance, covariances = forecast.along(slopes)
        moves = covariances / np.sqrt(variance + 1e-300)
        moves[0] = np.hypot(moves[0], np.ravel(spread))
        tail = float(scipy.special.ndtr(-estimate.reach(1 - 2 * tail)))  # allows for an estimated dispersion
        if family.is_linear_normal:
            reach = -scipy.special.ndtri(tail) * np.hypot(family.distribution(eta, 1.0, weights).std(), moves[0])
            return np.array([eta[0] - reach, eta[0] + reach])
        nodes, shares = normal_rule(_NODES if moves.max(initial=0) > 0.1 or not family.curve.reaches_zero else 3)
        eta = [value + nodes * move for value, move in zip(eta, moves, strict=True)]
    else:
        shares = np.full(len(draws.parameters), 1 / len(draws.parameters))
        normal_scores = np.random.default_rng(0).permutation(scipy.special.ndtri(shares.cumsum() - shares / 2))
        eta[0] = eta[0] + spread * normal_scores[:, None]
    eta = [np.broadcast_to(value, (len(shares), forecast.rows)) for value in eta]
    sizes = np.nan_to_num(trials, nan=1.0), weights
    with np.errstate(all="ignore"):
        limits = [_mixture_quantile(family, eta, shares, sizes, level) for level in (tail, 1 - tail)]
    return np.array(limits)[:, None] / trials


def _mixture_quantile(
    family: Family, eta: Sequence[Array], shares: Array, sizes: Sequence[Column], level: float
) -> Array:
    """By bisection, between the quantiles of the components. Of ordered nodes, the two outermost are enough."""
    outermost = eta if len(shares) > _NODES else [value[[0, -1]] for value in eta]
    ends = family.distribution(outermost, *sizes).ppf(level).astype(float)
    low, high = np.fmin.reduce(ends) - family.discrete, np.fmax.reduce(ends)
    tolerance = np.maximum(family.discrete, 1e-7 * (high - low))
    while True:
        rows = np.flatnonzero((high - low > np.maximum(tolerance, 1e-14 * abs(high))) & np.isfinite(high - low))
        if not len(rows):
            return high
        middle = 0.5 * (low[rows] + high[rows])
        middle = np.floor(middle) if family.discrete else middle
        components = family.distribution([value[:, rows] for value in eta], *map(Picker(rows), sizes))
        reached = shares @ np.nan_to_num(components.cdf(middle), nan=1.0) >= level
        high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
