"""Each row's share of its set: the chance that it is the one, if the set has one event."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import scipy

from linkfit.data.table import Table
from linkfit.design.design import Design
from linkfit.design.sets import Sets
from linkfit.engines.separation import FAR_IN_SETS
from linkfit.errors import OptionError, SeparationWarning, warn
from linkfit.inference.arguments import check_count
from linkfit.inference.estimability import REAL_MOVE
from linkfit.inference.estimate import BaseEstimate, Draws, Estimate
from linkfit.inference.predictions.prediction import PredictionOptions, framed, some_of
from linkfit.inference.predictions.unknowns import covariances
from linkfit.inference.wald import critical_value, tails_of
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns

_BLOCK_NUMBERS = 2_000_000
_SAME_LIMIT = 1e-6  # two shares this near are the same limit


def predict(
    estimate: BaseEstimate, options: PredictionOptions, table: Table, fitted: bool = False
) -> pd.Series | pd.DataFrame:
    """One row for each of the table's. A row with a missing value is NaN, and its set is shared among the others."""
    model = estimate.model
    if options.interval == "prediction":
        raise OptionError("A row's outcome is 0 or 1, so it has no prediction interval. Use interval='confidence'.")
    if options.groups == "average" and model.groupings:
        raise OptionError("With strata(), groups= is 'conditional' or 'zero'.")
    rows, draws = options.rows(model, table, fitted), options.chosen_draws(estimate)
    if isinstance(estimate, Estimate):
        found = _of_fit(estimate, rows, options)
    else:
        found = _of_posterior(estimate, draws, rows, options)
    values = np.full((len(found), 1, table.rows), np.nan)
    values[:, 0, slice(None) if rows.kept is None else rows.kept] = _without_undetermined(found, estimate, rows)
    return framed(values, options.parts(len(values)), None, table.index, model.spec.outcome.text)


def sets_of(rows: Rows) -> Sets:
    """The sets of rows whose outcomes are not known."""
    assert rows.sets is not None
    return Sets.of(rows.sets.codes, np.zeros(rows.count))


def predictors(estimate: BaseEstimate, rows: Rows, draws: Draws) -> Iterator[Array]:
    """Blocks of (draws, rows), with separated rows far enough apart to be at their limit."""
    design, groups = _design(estimate, rows), estimate.model.grouped(rows)
    matrix, step = design.sparse(0), _BLOCK_NUMBERS // (rows.count + 1) + 1
    for start in range(0, len(draws.parameters), step):
        some = draws.take(slice(start, start + step))
        parameters = some.parameters + (FAR_IN_SETS * estimate.separation.direction if estimate.separation else 0.0)
        eta = (matrix @ parameters.T).T + design.offsets[0]
        for group, effects, spreads in zip(groups, some.effects, some.spreads, strict=True):
            eta += sum(values for _, values in group.times(effects, spreads))
        if not isinstance(estimate, Estimate) and np.any(unknown := _of_newcomers(estimate, groups, some)):
            eta += np.sqrt(unknown) * np.random.default_rng(start).standard_normal(eta.shape)
        yield eta


def shares(eta: Array, sets: Sets) -> Array:
    """The softmax within each set, along the last axis."""
    if not eta.size:
        return eta
    weights = np.exp(eta - sets.for_each_row(np.maximum, eta))
    return weights / sets.for_each_row(np.add, weights)


def _design(estimate: BaseEstimate, rows: Rows) -> Design:
    return estimate.basis.applied(estimate.model.design(rows))


def _of_posterior(estimate: BaseEstimate, draws: Draws, rows: Rows, options: PredictionOptions) -> Array:
    sets = sets_of(rows)
    blocks = (shares(eta, sets) if options.kind == "response" else eta for eta in predictors(estimate, rows, draws))
    if not (options.draws or options.interval):
        return sum(block.sum(axis=0, keepdims=True) for block in blocks) / np.array(len(draws.parameters))
    check_count("draws", len(draws.parameters), rows.count)
    values, tails = np.concatenate(list(blocks)), tails_of(options.level)
    return values if options.draws else np.array([values.mean(axis=0), *np.quantile(values, tails, axis=0)])


def _of_fit(estimate: Estimate, rows: Rows, options: PredictionOptions) -> Array:
    (eta,), sets, design = next(predictors(estimate, rows, estimate.draws())), sets_of(rows), _design(estimate, rows)
    is_share = options.kind == "response"
    centre = shares(eta, sets) if is_share else eta
    if estimate.separation is not None:
        centre = _at_limit(estimate, design, sets, centre, is_share)
    if options.interval is None:
        return centre[None]
    critical = critical_value(options.level, estimate.covariance.df.value)
    if not is_share:
        reach = critical * np.sqrt(_variances(estimate, rows, sets, np.zeros(rows.count)))
        return np.array([centre, centre - reach, centre + reach])
    # The log odds of a share has the gradient (x - the set's mean of x) / (1 - share).
    variances = _variances(estimate, rows, sets, np.nan_to_num(centre))
    with np.errstate(all="ignore"):
        factor = np.exp(critical * np.sqrt(variances) / (1 - centre))
        limits = [centre / (centre + (1 - centre) * each) for each in (factor, 1 / factor)]
    is_alone = sets.for_each_row(np.add, np.ones(len(centre))) == 1
    return np.array([centre, *(np.where(is_alone, 1.0, np.where(centre % 1, each, np.nan)) for each in limits)])


def _variances(estimate: Estimate, rows: Rows, sets: Sets, weights: Array) -> Array:
    """Of each row's predictor, less the sum of those of its set with these weights."""
    point, groups = estimate.draws(), estimate.model.grouped(rows)
    by_effects = [group.sparse(0, spreads) for group, spreads in zip(groups, point.spreads, strict=True)]
    columns = scipy.sparse.hstack([_design(estimate, rows).sparse(0), *by_effects], format="csr")
    sums = scipy.sparse.csr_array((weights[sets.rows], sets.rows, sets.starts), (len(sets.sizes), rows.count)) @ columns
    gaps = columns - sums[sets.by_row(np.repeat(np.arange(len(sets.sizes)), sets.sizes))]
    (unknown,) = _of_newcomers(estimate, groups, point) + np.zeros((1, rows.count))
    from_newcomers = unknown * (1 - 2 * weights) + sets.for_each_row(np.add, unknown * weights**2)
    return np.maximum(covariances(estimate, "conditional", gaps, gaps) + from_newcomers, 0)


def _of_newcomers(estimate: BaseEstimate, groups: Sequence[GroupColumns], draws: Draws) -> Array | float:
    """The variances of abilities that were not fitted, as (draws, rows). Any other new group is a typical one."""
    terms = zip(estimate.model.groupings, groups, draws.roots, strict=True)
    return sum([roots[:, 0] ** 2 * (group.codes < 0) for grouping, group, roots in terms if grouping.players], 0.0)


def _at_limit(estimate: Estimate, design: Design, sets: Sets, centre: Array, is_share: bool) -> Array:
    """Infinite predictors, and NaN wherever the limit depends on how the separated coefficients go to infinity."""
    separation, matrix = estimate.separation, design.sparse(0)
    assert separation is not None
    moves = matrix @ separation.direction
    if (abs(moves - (sets.for_each_row(np.maximum, moves) if is_share else 0.0)) > _SAME_LIMIT).any():
        warn(
            "Some of these predictions rest on coefficients with no finite estimate (see separated). They are limits, "
            "such as a share of exactly 0, or NaN where there is none. For finite ones, use lf.sample.",
            SeparationWarning,
        )
    if not is_share:
        centre = np.where(abs(moves) > _SAME_LIMIT, np.copysign(np.inf, moves), centre)
    for direction in separation.probes():
        if is_share:
            other = shares(matrix @ (estimate.parameters + FAR_IN_SETS * direction) + design.offsets[0], sets)
            centre = np.where(abs(other - centre) < _SAME_LIMIT, centre, np.nan)
        else:
            centre = np.where(np.sign((matrix @ direction).round(6)) == np.sign(moves.round(6)), centre, np.nan)
    return centre


def _without_undetermined(values: Array, estimate: BaseEstimate, rows: Rows) -> Array:
    """NaN for a set in which an aliased column varies, as one that was matched on may in new data."""
    if estimate.null_direction is None or not rows.count:
        return values
    moves, sets = _design(estimate, rows).sparse(0) @ estimate.null_direction, sets_of(rows)
    marked = sets.for_each_row(np.maximum, moves) - sets.for_each_row(np.minimum, moves) > REAL_MOVE
    if marked.any():
        warn(
            f"The fit has no estimate for {some_of(marked, rows)}: "
            "their sets differ in a term that was not estimated (see aliased). They are NaN."
        )
    return np.where(marked, np.nan, values)
