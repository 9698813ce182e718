"""Predictions for the rows of a table: their values, intervals or draws, and the rows that have none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from linkfit.data.labels import Label
from linkfit.data.table import Table
from linkfit.design.design import Design
from linkfit.design.matrix import Matrix, Picker, Piece
from linkfit.errors import OptionError, SeparationWarning, check_choice, listing, warn
from linkfit.families.base import Family
from linkfit.families.parameters import Cutpoint
from linkfit.inference.arguments import check_count
from linkfit.inference.constants import simpler_model
from linkfit.inference.estimate import BaseEstimate, Draws, Estimate
from linkfit.inference.predictions.linear_predictors import LinearPredictors
from linkfit.inference.predictions.mean_intervals import confidence_limits
from linkfit.inference.predictions.outcome_intervals import outcome_limits, trials_and_weights
from linkfit.inference.predictions.unknowns import GROUPS
from linkfit.inference.wald import tail_of, tails_of
from linkfit.model.model import Model
from linkfit.model.parameter_table import Name
from linkfit.model.rows import Rows
from linkfit.numerics.expressions import Value
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

NEGATIVE = -1e-12  # a probability that is below 0 by more than rounding
_VANISHED = 1e-25  # a mean that is at its limit of 0
_SAME_RELATIVE, _SAME_ABSOLUTE = 1e-6, 1e-9  # the gap within which two limits agree


@dataclass(frozen=True)
class PredictionOptions:
    """The options of `predict`, checked."""

    kind: str = "response"
    interval: str | None = None
    level: float = 0.95
    groups: str = "conditional"
    unknown: str = "error"
    draws: bool | int = False

    def __post_init__(self) -> None:
        check_choice("type", self.kind, ("response", "link", "latent"))
        check_choice("interval", self.interval, (None, "confidence", "prediction"))
        check_choice("groups", self.groups, GROUPS)
        check_choice("unknown", self.unknown, ("error", "missing", "reference"))
        tail_of(self.level)
        if self.interval == "prediction" and self.kind != "response":
            raise OptionError("A prediction interval is for the outcome itself, so it needs type='response'.")
        if not isinstance(self.draws, bool):
            check_count("draws", self.draws)
        if self.draws and self.interval:
            raise OptionError("draws= gives the draws themselves, so it cannot go with interval=.")

    def rows(self, model: Model, table: Table, fitted: bool) -> Rows:
        """The rows that can be predicted. In the `fitted` table, those with a level that was dropped cannot."""
        policy = None if fitted or self.unknown == "error" else self.unknown
        known = model.shapes if fitted or policy else None
        return Rows(model.spec, model.states, table, False, self.groups == "conditional", known, policy)

    def chosen_draws(self, estimate: BaseEstimate) -> Draws:
        """The values to predict from: a fit's estimates, or as many of a posterior's draws as were asked for."""
        if self.draws and isinstance(estimate, Estimate):
            raise OptionError("Only a posterior has draws. Use lf.sample, or interval='confidence'.")
        return estimate.draws() if isinstance(self.draws, bool) else estimate.draws().thinned(self.draws)

    def parts(self, count: int) -> Sequence[Label] | None:
        """What each row's `count` values are called, unless it has just its estimate."""
        return range(count) if self.draws else ("estimate", "lower", "upper") if self.interval else None


def predict(
    estimate: BaseEstimate, options: PredictionOptions, table: Table, fitted: bool = False
) -> pd.Series | pd.DataFrame:
    """One row for each of the table's. In the `fitted` table, a level that only dropped rows had gives NaN."""
    model, family, is_mean = estimate.model, estimate.model.family, options.kind == "response"
    rows = options.rows(model, table, fitted)
    predictors = LinearPredictors.of(estimate, rows, options.groups)
    used = predictors.mean_function.reads if is_mean else sorted({j for column in link_columns(family) for j in column})
    if is_mean:
        undetermined = np.atleast_2d(predictors.undetermined[used].any(axis=0))
    else:
        undetermined = predictors.undetermined[[column[0] for column in link_columns(family)]]
        if family.ordered:
            design = estimate.basis.applied(_without_cutpoints(family, model.design(rows)))
            predictors = LinearPredictors(estimate, design, predictors.grouped, options.groups)
    values = _values(predictors, options, rows)
    if undetermined.any():
        values = _void_undetermined(values, undetermined, rows)
    if estimate.separation is not None:
        _warn_of_limits(predictors, used, np.isnan(values[0]).any(axis=0) & ~undetermined.any(axis=0), rows)
    if is_mean and family.ordered:
        _void_crossed(values, rows)
    if rows.kept is not None:
        values, predicted = np.full((*values.shape[:2], table.rows), np.nan), values
        values[:, :, rows.kept] = predicted
    parts, labels = options.parts(len(values)), column_labels(family, options.kind)
    predictions = framed(values, parts, labels, table.index, model.spec.outcome.text)
    if not fitted and options.unknown != "error":
        predictions.attrs["unknown_rows"] = rows.unknown_rows
    return predictions


def link_columns(family: Family) -> Sequence[tuple[int, ...]]:
    """The predictors that each column on the link scale sums. Non-parallel terms give each cutpoint its own Xβ."""
    main = family.main_parameters
    if family.nonparallel_terms:
        return family.equations[: len(main) - 1]
    return [(j,) for j, parameter in enumerate(main) if not isinstance(parameter, Cutpoint)]


def column_labels(family: Family, kind: str) -> Sequence[Label] | None:
    """What the columns of a prediction are called, if there are several."""
    if kind == "response":
        return family.form.categories if family.is_categorical else None
    labels = [family.parameters[column[0]].name for column in link_columns(family)]
    return None if labels == [None] else labels


def _without_cutpoints(family: Family, design: Design) -> Design:
    count = sum(isinstance(parameter, Cutpoint) for parameter in family.parameters)
    slopes = Matrix(design.rows, [Piece(0.0), *design.matrices[0].pieces[1:]])
    return Design([*[slopes] * count, *design.matrices[count:]], design.offsets)


def framed(
    values: Array, parts: Sequence[Label] | None, labels: Sequence[Label] | None, index: pd.Index, name: str
) -> pd.Series | pd.DataFrame:
    """Label values of the shape (parts, columns, rows), where the parts are the estimate and its limits, or draws."""
    if parts is None:
        if labels is None:
            return pd.Series(values[0, 0], index, name=name, copy=False)
        return pd.DataFrame(values[0].T, index, list(labels), copy=False)
    columns = list(parts) if labels is None else pd.MultiIndex.from_product([parts, labels])
    return pd.DataFrame(values.reshape(len(columns), len(index)).T, index, columns, copy=False)


def _values(predictors: LinearPredictors, options: PredictionOptions, rows: Rows) -> Array:
    """The predictions, as (parts, columns, rows)."""
    estimate, draws = predictors.estimate, options.chosen_draws(predictors.estimate)
    if options.draws:
        check_count("draws", len(draws.parameters), rows.table.rows * predictors.mean_function.columns)
    count = max(len(draws.parameters), 1 if options.interval is None else 4)
    sizes = trials_and_weights(estimate.model, rows) if options.interval == "prediction" else (1.0, 1.0)
    spans = predictors.spans(count) if count > 1 else [slice(None)]

    def block(span: slice) -> Array:
        part = predictors.take(span) if len(spans) > 1 else predictors
        if isinstance(estimate, Estimate):
            values = (_fitted_mean if options.kind == "response" else _fitted_link)(part, draws, options)
        else:
            values = _from_draws(part, draws, options)
        if options.interval != "prediction":
            return values
        return np.concatenate([values, outcome_limits(part, draws, tail_of(options.level), *map(Picker(span), sizes))])

    # The first block also finds whatever the estimate computes on demand, which the others then share.
    parts = [block(spans[0]), *in_parallel(block, spans[1:])]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def _link_sums(family: Family, eta: Sequence[Value], shape: tuple[int, ...]) -> Array:
    return np.array([np.broadcast_to(sum(eta[j] for j in column), shape) for column in link_columns(family)])


def _from_draws(predictors: LinearPredictors, draws: Draws, options: PredictionOptions) -> Array:
    if options.kind == "response":
        values = predictors.means(draws)
    else:
        values = _link_sums(predictors.family, predictors.eta(draws), (len(draws.parameters), predictors.rows))
    if options.draws:
        return values.swapaxes(0, 1)
    limits = np.quantile(values, tails_of(options.level), axis=1) if options.interval == "confidence" else ()
    return np.array([values.mean(axis=1), *limits])


def _fitted_link(predictors: LinearPredictors, draws: Draws, options: PredictionOptions) -> Array:
    """A fit's values on the link scale, with any limits. A separated row is infinite, or NaN if of either sign."""
    family = predictors.family
    centre = _link_sums(family, predictors.eta(draws), (1, predictors.rows))[:, 0]
    if (separation := predictors.estimate.separation) is not None:
        shifts = [predictors.shifts, *(separation.shifts(predictors.unshifted, each) for each in separation.probes())]
        signs = np.sign([_link_sums(family, shift, (predictors.rows,)) for shift in shifts])
        centre = np.where(signs[0] == 0, centre, np.copysign(np.inf, signs[0]))
        centre[(signs != signs[0]).any(axis=0)] = np.nan
    if options.interval is None:
        return centre[None]
    reach = [predictors.half_width(options.level, dict.fromkeys(column, 1.0)) for column in link_columns(family)]
    known = np.where(np.isfinite(centre), reach, np.nan)
    return np.array([centre, centre - known, centre + known])


def _fitted_mean(predictors: LinearPredictors, draws: Draws, options: PredictionOptions) -> Array:
    centre = predictors.means(draws)[:, 0]
    if (separation := predictors.estimate.separation) is not None:
        # A limit that depends on how the separated coefficients go to infinity is not determined.
        parts = (predictors.estimate, predictors.unshifted, predictors.grouped, predictors.groups)
        for direction in separation.probes():
            other = LinearPredictors(*parts, direction).means(draws)[:, 0]
            centre = np.where(np.isclose(other, centre, _SAME_RELATIVE, _SAME_ABSOLUTE).all(axis=0), centre, np.nan)
        centre = np.where(abs(centre) < _VANISHED, 0.0, centre)
    if options.interval == "confidence":
        return np.array([centre, *confidence_limits(predictors, centre, options.level)])
    return centre[None]


def some_of(marked: Array, rows: Rows) -> str:
    """How many rows are marked, and where the first is, for a warning."""
    return f"{marked.sum():,} of these rows, first {rows.locate(int(marked.argmax()))}"


def _void_undetermined(values: Array, undetermined: Array, rows: Rows) -> Array:
    marked = np.asarray(undetermined.any(axis=0))
    warn(
        f"The fit has no estimate for {some_of(marked, rows)}: the data say nothing of such a "
        "combination of the predictors (see aliased). They are NaN. To predict them, drop the aliased terms or "
        "merge levels."
    )
    return np.where(undetermined, np.nan, values)


def infinite_coefficients(estimate: Estimate) -> list[Name]:
    """The coefficients with no finite estimate, unless that only means a simpler model, as with no extra zeros."""
    infinite = estimate.separated
    return [] if not infinite or simpler_model(estimate) else infinite


def _warn_of_limits(predictors: LinearPredictors, used: Sequence[int], is_open: Array, rows: Rows) -> None:
    marked = is_open | np.any([np.broadcast_to(predictors.shifts[j] != 0, rows.count) for j in used], axis=0)
    if marked.any() and (infinite := infinite_coefficients(predictors.point_estimate)):
        warn(
            f"The predictions for {some_of(marked, rows)}, rest on coefficients with no finite estimate "
            f"({listing(infinite, 3)}). They are limits, such as a probability of exactly 0, or NaN where there is "
            "none. For finite ones, merge levels, or use method='firth' or lf.sample.",
            SeparationWarning,
        )


def _void_crossed(values: Array, rows: Rows) -> None:
    if (crossed := (values[0] < NEGATIVE).any(axis=0)).any():
        warn(
            f"The non-parallel curves cross in {some_of(crossed, rows)}, so the model gives no probabilities there. "
            "They are NaN."
        )
        values[:, :, crossed] = np.nan
    np.maximum(values, 0, out=values)
