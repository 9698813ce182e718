"""Predictions and their intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from linkfit.data.columns import Label
from linkfit.data.table import Table
from linkfit.design.design import Design
from linkfit.design.matrix import Matrix, Picker, Piece
from linkfit.engines.separation import FAR
from linkfit.errors import OptionError, check_choice, warn
from linkfit.families.base import Family
from linkfit.inference.estimate import Draws, Estimate, Findings, tail_of
from linkfit.inference.forecast import Forecast, mean_tape
from linkfit.inference.outcome_intervals import outcome_limits, trials_and_weights
from linkfit.model.likelihood import pairs
from linkfit.model.rows import Rows
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array


def predict(
    findings: Findings,
    table: Table,
    kind: str,
    interval: str | None,
    level: float,
    groups: str,
    fitted: bool = False,
    unknown: str = "error",
) -> pd.Series | pd.DataFrame:
    """One row for each of the table's. In the `fitted` table, a level that only dropped rows had gives NaN."""
    check_choice("type", kind, ("response", "link", "latent"))
    check_choice("interval", interval, (None, "confidence", "prediction"))
    if interval == "prediction" and kind != "response":
        raise OptionError("A prediction interval is for the outcome itself, so it needs type='response'.")
    model, tail = findings.model, tail_of(level)
    known, policy = (model.shapes if fitted else None, None) if unknown == "error" else (model.shapes, unknown)
    rows = Rows(model.spec, model.states, table, False, groups == "conditional", known, policy)
    forecast = Forecast.of(findings, rows, groups)
    if kind == "response":
        undetermined = forecast.undetermined_means()[None]
    else:
        undetermined = forecast.undetermined[[column[0] for column in _link_columns(model.family)]]
        if model.family.ordered:
            design = findings.basis.applied(_without_cutpoints(model.design(rows)))
            forecast = Forecast(findings, design, forecast.grouped, groups)
    draws = findings.draws()
    count = len(draws.parameters) * (1 if interval is None else 4)
    sizes = trials_and_weights(model, rows) if interval == "prediction" else (1.0, 1.0)
    parts = []
    summarise = _response if kind == "response" else _link
    for span, part in forecast.blocks(count) if count > 1 else [(slice(None), forecast)]:
        parts.append(summarise(part, draws, interval, level))
        if interval == "prediction":
            parts[-1][1:] = outcome_limits(part, draws, tail, *map(Picker(span), sizes))
    values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
    if undetermined.any():
        values = _void_undetermined(values, undetermined, rows)
    if kind == "response" and model.family.ordered:
        _void_crossed(values, rows)
    if rows.kept is not None:
        values, predicted = np.full((*values.shape[:2], table.rows), np.nan), values
        values[:, :, rows.kept] = predicted
    predictions = _framed(values, _labels(model.family, kind), table.index, model.spec.outcome.text)
    if policy:
        predictions.attrs["unknown_rows"] = rows.unknown_rows
    return predictions


def _link_columns(family: Family) -> Sequence[tuple[int, ...]]:
    """The predictors that each column sums. With freed terms, each cutpoint has its own Xβ."""
    if family.nonparallel_terms:
        return family.equations
    return [(j,) for j, part in enumerate(family.modelled) if part.role != "cutpoint"]


def _without_cutpoints(design: Design) -> Design:
    *cuts, location = design.matrices
    return Design([*[Matrix(design.rows, [Piece(0.0), *cuts[0].pieces[1:]])] * len(cuts), location], design.offsets)


def _labels(family: Family, kind: str) -> Sequence[Label] | None:
    if kind == "response":
        return family.form.categories if family.is_categorical else None
    labels = [family.modelled[column[0]].label for column in _link_columns(family)]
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
    columns = _link_columns(forecast.family)

    def summed(predictors: Sequence[Value], shape: tuple[int, ...]) -> Array:
        return np.array([np.broadcast_to(sum(predictors[j] for j in column), shape) for column in columns])

    values = summed(forecast.eta(draws), (len(draws.parameters), forecast.rows))
    if not isinstance(estimate := forecast.findings, Estimate):
        return _summarised(values, interval, level)
    centre = values[:, 0]
    if (separation := estimate.separation) is not None:
        shifts = (separation.shifts(forecast.unshifted, each) for each in (separation.direction, *separation.probes()))
        signs = np.sign([summed(shift, (forecast.rows,)) for shift in shifts])
        centre = np.where(signs[0] == 0, centre, np.copysign(np.inf, signs[0]))
        centre[(signs != signs[0]).any(axis=0)] = np.nan
    if interval is None:
        return centre[None]
    variances = [sum((1 + (j != k)) * forecast.covariance(j, k) for j, k in pairs(column)) for column in columns]
    reach = estimate.reach(level) * np.sqrt(np.maximum(np.array(variances), 0))
    reach[~np.isfinite(centre)] = np.nan
    return np.array([centre, centre - reach, centre + reach])


def _response(forecast: Forecast, draws: Draws, interval: str | None, level: float) -> Array:
    if not isinstance(estimate := forecast.findings, Estimate):
        return _summarised(forecast.means(draws), interval, level)
    if interval is None and estimate.separation is None:
        return forecast.means(draws).swapaxes(0, 1)
    family, eta = forecast.family, forecast.eta(draws)
    centre = np.array(forecast.evaluate(mean_tape(family), eta, draws))[:, 0]
    if estimate.separation is not None:
        centre = _determined(forecast, draws, eta, centre)
    if interval != "confidence":
        return centre[None] if interval is None else np.array([centre] * 3)
    if len(centre) == len(family.modelled) == 1:
        reach = estimate.reach(level) * np.sqrt(np.maximum(forecast.covariance(0, 0), 0))
        ends = [forecast.evaluate(mean_tape(family), [eta[0] + side * reach, *eta[1:]], draws)[0] for side in (-1, 1)]
        limits = np.array([np.minimum(*ends), np.maximum(*ends)])
    else:  # the delta method, on the log odds of a probability or the logarithm of a mean
        se = np.sqrt([forecast.along(slopes)[0] for slopes in forecast.slopes(eta, draws)])
        is_share = len(centre) > 1
        with np.errstate(all="ignore"):
            reach = estimate.reach(level) * se / (centre * (1 - centre * is_share))
            factors = np.exp([-reach, reach])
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


def _void_undetermined(values: Array, unknown: Array, rows: Rows) -> Array:
    marked = unknown.any(axis=0)
    warn(
        f"The fit has no estimate for {marked.sum():,} of these rows, first {rows.locate(int(marked.argmax()))}: the "
        "data never had such a combination of the predictors (see aliased). They are NaN. To predict them, drop "
        "the aliased terms."
    )
    return np.where(unknown, np.nan, values)


def _void_crossed(values: Array, rows: Rows) -> None:
    if (crossed := (values[0] < -1e-12).any(axis=0)).any():
        warn(
            f"The non-parallel curves cross in {crossed.sum():,} of these rows, first in "
            f"{rows.locate(int(crossed.argmax()))}, so the model gives no probabilities there. They are NaN."
        )
        values[:, :, crossed] = np.nan
    np.maximum(values, 0, out=values)
