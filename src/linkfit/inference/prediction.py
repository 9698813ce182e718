"""Predictions and their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.data.columns import Label
from linkfit.data.table import Table
from linkfit.design.matrix import Column
from linkfit.engines.multilevel.quadrature import normal_rule
from linkfit.engines.separation import FAR
from linkfit.errors import DataError, FitError, OptionError, check_choice, warn
from linkfit.families.base import Family
from linkfit.formula.evaluation import Evaluator
from linkfit.formula.syntax import name_node
from linkfit.inference.estimate import Draws, Estimate, Findings, tail_of
from linkfit.inference.forecast import Forecast, mean_tape
from linkfit.model.likelihood import pairs
from linkfit.model.model import Model
from linkfit.model.rows import Rows
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array

_MIXED_DRAWS = 400


def predict(
    findings: Findings, table: Table, kind: str, interval: str | None, level: float, groups: str, fitted: bool = False
) -> pd.Series | pd.DataFrame:
    """One row for each of the table's. In the `fitted` table, a level that only dropped rows had gives NaN."""
    check_choice("type", kind, ("response", "link", "latent"))
    check_choice("interval", interval, (None, "confidence", "prediction"))
    if interval == "prediction" and kind != "response":
        raise OptionError("A prediction interval is for the outcome itself, so it needs type='response'.")
    model, tail = findings.model, tail_of(level)
    rows = Rows(
        model.spec,
        model.states,
        table,
        outcome=False,
        groups=groups == "conditional",
        known=model.shapes if fitted else None,
    )
    forecast = Forecast.of(findings, rows, groups)
    draws = findings.draws()
    count = len(draws.parameters) * (1 if interval is None else 4)
    sizes = _sizes(model, rows) if interval == "prediction" else (1.0, 1.0)
    parts = []
    for span, part in forecast.blocks(count) if count > 1 else [(slice(None), forecast)]:
        parts.append(
            _link(part, draws, interval, level) if kind != "response" else _response(part, draws, interval, level)
        )
        if interval == "prediction":
            parts[-1][1:] = _outcome_limits(
                part, draws, tail, *(size[span] if np.ndim(size) else size for size in sizes)
            )  # type: ignore[index]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
    if kind == "response" and len(model.family.equations[0]) > 1:
        _void_crossed(values, rows)
    if rows.kept is not None:
        values, known = np.full((*values.shape[:2], table.rows), np.nan), values
        values[:, :, rows.kept] = known
    return _framed(values, _labels(model.family, kind), table.index, model.spec.outcome.text)


def _link_predictors(family: Family) -> list[int]:
    return [j for j, part in enumerate(family.linear) if part.role != "cutpoint"]


def _labels(family: Family, kind: str) -> Sequence[Label] | None:
    if kind == "response":
        return family.form.categories if family.takes_labels == "always" else None
    labels = [family.linear[j].label for j in _link_predictors(family)]
    return None if labels == [None] else labels


def _framed(values: Array, labels: Sequence[Label] | None, index: pd.Index, name: str) -> pd.Series | pd.DataFrame:
    """`values` is (estimate and any limits, columns, rows)."""
    parts = ["estimate", "lower", "upper"]
    if len(values) == 1:
        if labels is None:
            return pd.Series(values[0, 0], index, name=name, copy=False)
        return pd.DataFrame(values[0].T, index, list(labels), copy=False)
    columns = parts if labels is None else pd.MultiIndex.from_product([parts, labels])
    return pd.DataFrame(values.reshape(-1, len(index)).T if len(index) else None, index, columns, copy=False)


def _summarised(draws: Array, interval: str | None, level: float) -> Array:
    """From (columns, draws, rows)."""
    tail = tail_of(level)
    return np.array([draws.mean(axis=1), *(np.quantile(draws, [tail, 1 - tail], axis=1) if interval else ())])


def _link(forecast: Forecast, draws: Draws, interval: str | None, level: float) -> Array:
    chosen, eta = _link_predictors(forecast.family), forecast.eta(draws)
    values = np.array([np.broadcast_to(eta[j], (len(draws.parameters), forecast.rows)) for j in chosen])
    if not isinstance(estimate := forecast.findings, Estimate):
        return _summarised(values, interval, level)
    centre = values[:, 0]
    if (separation := estimate.separation) is not None:
        directions = (separation.direction, *separation.probes())
        signs = np.array(
            [
                [np.sign(np.broadcast_to(separation.shifts(forecast.unshifted, d)[j], forecast.rows)) for j in chosen]
                for d in directions
            ]
        )
        centre = np.where(
            (signs != signs[0]).any(axis=0), np.nan, np.where(signs[0] == 0, centre, np.copysign(np.inf, signs[0]))
        )
    if interval is None:
        return centre[None]
    reach = estimate.reach(level) * np.sqrt(np.maximum([forecast.covariance(j, j) for j in chosen], 0))
    reach[~np.isfinite(centre)] = np.nan
    return np.array([centre, centre - reach, centre + reach])


def _response(forecast: Forecast, draws: Draws, interval: str | None, level: float) -> Array:
    family, eta = forecast.family, forecast.eta(draws)
    means = np.array(forecast.evaluate(mean_tape(family), eta, draws))
    if not isinstance(estimate := forecast.findings, Estimate):
        return _summarised(means, interval, level)
    centre = means[:, 0]
    if estimate.separation is not None:
        centre = _determined(forecast, draws, eta, centre)
    if interval != "confidence":
        return centre[None] if interval is None else np.array([centre] * 3)
    if len(centre) == len(family.linear) == 1:
        reach = estimate.reach(level) * np.sqrt(np.maximum(forecast.covariance(0, 0), 0))
        ends = [forecast.evaluate(mean_tape(family), [eta[0] + side * reach, *eta[1:]], draws)[0] for side in (-1, 1)]
        limits = np.array([np.minimum(*ends), np.maximum(*ends)])
    else:  # the delta method, on the log odds of a probability or the logarithm of a mean
        se, is_share = (
            np.sqrt([_along(forecast, slopes)[0] for slopes in _slopes(forecast, eta, draws)]),
            len(centre) > 1,
        )
        with np.errstate(all="ignore"):
            factors = np.exp(
                np.multiply.outer([-1, 1], estimate.reach(level) * se / (centre * (1 - centre * is_share)))
            )
            limits = centre * factors / (1 + is_share * centre * (factors - 1))
    at_limit = np.isnan(centre) | (abs(np.atleast_2d(eta[0])) > 0.5 * FAR)
    return np.array([centre, *np.where(at_limit, np.nan, limits)])


def _determined(forecast: Forecast, draws: Draws, eta: Sequence[Value], centre: Array) -> Array:
    """NaN where the limit depends on how the separated coefficients go to infinity."""
    separation = forecast.findings.separation
    assert separation is not None
    base = Forecast(forecast.findings, forecast.unshifted, forecast.grouped, forecast.groups)
    for direction in separation.probes():
        base.design = forecast.unshifted.shifted(separation.shifts(forecast.unshifted, direction))
        centre = np.where(np.isclose(base.means(draws)[:, 0], centre, rtol=1e-6, atol=1e-9).all(axis=0), centre, np.nan)
    return np.where(abs(centre) < 1e-25, 0.0, centre)


def _slopes(forecast: Forecast, eta: Sequence[Value], draws: Draws) -> Array:
    """(columns, predictors, rows)."""
    slopes = np.array(forecast.evaluate(mean_tape(forecast.family, True), eta, draws))
    return slopes.reshape(len(slopes) // len(eta), len(eta), forecast.rows)


def _along(forecast: Forecast, slopes: Array) -> tuple[Array, Array]:
    """The variance of a function with these slopes in the predictors, and each predictor's covariance with it."""
    covariances = np.zeros(slopes.shape)
    slopes = np.where(np.isfinite(slopes), slopes, np.nan)  # an infinite mean has no interval
    for j, k in pairs(np.flatnonzero(np.nan_to_num(slopes).any(axis=1)).tolist()):
        between = forecast.covariance(j, k)
        covariances[j] += between * slopes[k]
        covariances[k] += between * slopes[j] * (j != k)
    return np.maximum((covariances * slopes).sum(axis=0), 0), covariances


def _void_crossed(values: Array, rows: Rows) -> None:
    if (crossed := (values[0] < -1e-12).any(axis=0)).any():
        warn(
            f"The non-parallel curves cross in {crossed.sum():,} of these rows, first in "
            f"{rows.locate(int(crossed.argmax()))}, so the model gives no probabilities there. They are NaN."
        )
        values[:, :, crossed] = np.nan
    np.maximum(values, 0, out=values)


# Prediction intervals


def check_distribution(family: Family, purpose: str) -> None:
    if family.instead:
        raise FitError(
            f"The {family.name} family has no distribution, which {purpose} need. Use family={family.instead!r}."
        )


def _sizes(model: Model, rows: Rows) -> tuple[Column, Column]:
    """The trials and prior weights of rows whose outcome may be unknown."""
    family, outcome, table = model.family, model.spec.outcome, rows.table
    check_distribution(family, "prediction intervals")
    if family.takes_labels == "always":
        raise FitError("A category has no interval. The predicted probabilities are its whole predictive distribution.")
    name = model.spec.roles.weights
    weights = rows.keep(Evaluator(table, {}).numbers(name_node(name))) if name in table.series else 1.0
    if not family.form.counts:
        return 1.0, weights
    trials = weights if name in table.series else 0.0
    if outcome.calls("cbind"):
        # In cbind(events, size - events) the events cancel, so any value serves for them.
        absent = [column for column in model.spec.formula.outcome_columns if column not in table.series]
        evaluator = Evaluator(table.replaced(dict.fromkeys(absent, np.zeros(table.rows))), model.states)
        trials = rows.keep(sum(evaluator.numbers(part) for _, part in model.spec.outcome_parts))
    if rows.count and not np.any(trials > 0):
        raise DataError(
            f"A prediction interval needs each row's number of trials. Add the columns of {name or outcome.text}."
        )
    return np.where(trials > 0, trials, np.nan), 1.0


def _outcome_limits(forecast: Forecast, draws: Draws, tail: float, trials: Column, weights: Column) -> Array:
    """Quantiles of the outcome's distribution, mixed over the uncertainty in its predictors."""
    family, estimate = forecast.family, forecast.findings
    draws = draws.thinned(_MIXED_DRAWS)
    eta = forecast.eta(draws)
    unknown = {} if forecast.groups == "zero" else forecast.unknown_covariance(draws, forecast.groups == "average")
    spread = np.sqrt(unknown.get((0, 0), 0.0))
    if isinstance(estimate, Estimate):
        slopes = (
            _slopes(forecast, eta, draws)[0]
            if len(family.linear) > 1
            else np.eye(len(eta), 1) + np.zeros(forecast.rows)
        )
        variance, covariances = _along(forecast, slopes)
        moves = covariances / np.sqrt(variance + 1e-300)
        moves[0] = np.hypot(moves[0], np.ravel(spread))
        tail = float(scipy.special.ndtr(-estimate.reach(1 - 2 * tail)))  # allows for an estimated dispersion
        if family.is_linear_normal:
            reach = -scipy.special.ndtri(tail) * np.hypot(family.distribution(eta, 1.0, weights).std(), moves[0])
            return np.array([eta[0] - reach, eta[0] + reach])
        nodes, shares = normal_rule(21 if moves.max(initial=0) > 0.1 or not family.curve.reaches_zero else 3)
        eta = [value + nodes * move for value, move in zip(eta, moves, strict=True)]
    else:
        shares = np.full(len(draws.parameters), 1 / len(draws.parameters))
        eta[0] = (
            eta[0]
            + spread * np.random.default_rng(0).permutation(scipy.special.ndtri(shares.cumsum() - shares / 2))[:, None]
        )
    eta = [np.broadcast_to(value, (len(shares), forecast.rows)) for value in eta]
    with np.errstate(all="ignore"):
        limits = [
            _mixture_quantile(family, eta, shares, np.nan_to_num(trials, nan=1.0), weights, level)
            for level in (tail, 1 - tail)
        ]
    return np.array(limits)[:, None] / trials


def _mixture_quantile(
    family: Family, eta: Sequence[Array], shares: Array, trials: Column, weights: Column, level: float
) -> Array:
    def distribution(rows: Any, components: Any = slice(None)) -> Any:
        sizes = (size[rows] if np.ndim(size) else size for size in (trials, weights))  # type: ignore[index]
        return family.distribution([value[components][:, rows] for value in eta], *sizes)

    # The mixture's quantile lies between those of its components.
    ends = distribution(slice(None), slice(None) if len(shares) > 21 else [0, -1]).ppf(level).astype(float)
    low, high = np.fmin.reduce(ends) - family.discrete, np.fmax.reduce(ends)
    tolerance = np.maximum(family.discrete, 1e-7 * (high - low))
    while len(
        open_ := np.flatnonzero((high - low > np.maximum(tolerance, 1e-14 * abs(high))) & np.isfinite(high - low))
    ):
        middle = 0.5 * (low[open_] + high[open_])
        middle = np.floor(middle) if family.discrete else middle
        reached = shares @ np.nan_to_num(distribution(open_).cdf(middle), nan=1.0) >= level
        high[open_[reached]], low[open_[~reached]] = middle[reached], middle[~reached]
    return high
