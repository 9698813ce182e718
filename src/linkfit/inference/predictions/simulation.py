"""Replicated outcomes, and the checks that set the data beside them."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from linkfit.design.matrix import Picker
from linkfit.errors import FitError, OptionError
from linkfit.inference.estimate import BaseEstimate, Draws
from linkfit.inference.predictions.linear_predictors import LinearPredictors
from linkfit.inference.predictions.outcome_intervals import check_distribution, check_spread, past_edge
from linkfit.model.likelihood import Likelihood
from linkfit.model.rows import Rows
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouping

_CHECKED_ROWS = 20_000


def some_observations(rows: Rows, most: int, rng: np.random.Generator) -> Array:
    """The row of each observation, or of a random `most` of them. A row counts as often as it occurred."""
    ends = (np.ones(rows.count) if rows.frequencies is None else np.rint(rows.frequencies)).cumsum()
    total = int(ends[-1])
    drawn = np.arange(total) if total <= most else np.sort(rng.choice(total, most, replace=False))
    return np.searchsorted(ends, drawn, "right")


def with_new_groups(groupings: Sequence[Grouping], draws: Draws, rng: np.random.Generator) -> Draws:
    """The same draws, with fresh effects for every level."""
    fresh = []
    for grouping, effects, root, spreads in zip(groupings, *draws[1:], strict=True):
        fresh.append(root @ grouping.penalty.correlate(spreads, rng.standard_normal(effects.shape)))
    return draws._replace(effects=fresh)


def replicates(
    predictors: LinearPredictors, draws: Draws, data: Sequence[Value], rng: np.random.Generator
) -> Iterator[tuple[list[Value], list[Value], Array]]:
    """For each run of rows: its predictors, its observed data, and an outcome for each draw.

    A draw that takes a row past the link's edge gives a count of 0, or else gives way to the row's own estimate.
    """
    family, count = predictors.family, len(draws.parameters)
    check_distribution(family, "simulations")
    check_spread(predictors.estimate, "simulations")
    for span, part in predictors.blocks(count):
        eta, columns = part.eta(draws), list(map(Picker(span), data))
        if (beyond := past_edge(family, eta[0])).any():
            inside = 0.0 if family.discrete else part.eta(predictors.estimate.draws().thinned(1))[0]
            eta[0] = np.where(beyond, inside, eta[0])
        with np.errstate(over="ignore"):
            distribution = family.distribution(eta, family.trials(columns[:-2]), columns[-2])
        yield eta, columns, distribution.rvs(size=(count, part.rows), random_state=rng)


def simulate(estimate: BaseEstimate, draws: Draws, rng: np.random.Generator, rows: Rows) -> pd.DataFrame:
    """An outcome for each row (the index) and draw (the columns)."""
    family, count, predictors = estimate.model.family, len(draws.parameters), LinearPredictors.of(estimate, rows)
    if past_edge(family, np.zeros(1)).any() and not family.discrete:
        _check_inside(predictors, draws)
    found = replicates(predictors, draws, estimate.model.batch(rows).data, rng)
    values = np.concatenate([outcomes for _, _, outcomes in found], axis=1).swapaxes(0, 1)
    if values.ndim == 3:
        columns = pd.MultiIndex.from_product([range(count), family.form.categories])
        return pd.DataFrame(values.reshape(rows.count, -1), rows.index, columns)
    if family.form.categories and not family.form.counts:
        values = pd.Index(family.form.categories).to_numpy()[values]
    return pd.DataFrame(values, rows.index)


def _check_inside(predictors: LinearPredictors, draws: Draws) -> None:
    family, count = predictors.family, len(draws.parameters)
    if beyond := sum(past_edge(family, part.eta(draws)[0]).sum() for _, part in predictors.blocks(count)):
        raise FitError(
            f"Under the {family.curve.name} link, the group effects drawn give {beyond:,} of the simulated rows no "
            "positive mean. Pass groups='conditional' to keep the estimated effects, or fit with link='log'."
        )


def predictive_checks(
    estimate: BaseEstimate,
    rows: Rows,
    count: int,
    rng: np.random.Generator,
    statistics: Mapping[str, Callable[[Array], float]],
) -> pd.DataFrame:
    """Set the data beside replicates. Each has its own plausible parameters, so the fit costs no degrees of freedom."""
    for name, statistic in statistics.items():
        if not callable(statistic):
            raise OptionError(f"{name}= must be a function of the outcome, such as np.max, not {statistic!r}.")
    family, data = estimate.model.family, estimate.model.batch(rows).data
    has_spread = not family.has_single_trials
    if not (has_spread or statistics):
        raise FitError(
            "Rows of one trial each have no dispersion or excess of zeros to check. "
            "Use plot('calibration'), or pass a statistic of your own: check(name=function)."
        )
    predictors, repeats = LinearPredictors.of(estimate, rows), np.broadcast_to(data[-1], rows.count)
    if repeats.sum() > _CHECKED_ROWS or rows.frequencies is not None:
        chosen = some_observations(rows, _CHECKED_ROWS, rng)
        predictors, data = predictors.take(chosen), tuple(map(Picker(chosen), data))
    totals, seen, drawn = np.zeros((2, 2, count)), [], []
    for eta, (*y, weight, _), outcomes in replicates(predictors, estimate.draws(count, rng), data, rng):
        if outcomes.ndim == 3:  # counts in categories
            copies = list(np.moveaxis(outcomes, -1, 0))
        else:
            copies = [outcomes, family.trials(y) - outcomes][: len(y)]
        for side, columns in enumerate((y, copies)):
            with np.errstate(all="ignore"):
                pearson = sum(weight * value * value for value in family.pearson_residuals(columns, eta))
            for total, values in zip(totals, (pearson, columns[0] == 0), strict=True):
                total[side] += np.broadcast_to(values, outcomes.shape[:2]).sum(axis=1)
        seen.append(y[0])
        drawn.append(copies[0])
    pairs = {}
    if has_spread:
        pairs["dispersion"] = totals[0] / (predictors.rows * max(len(family.form.categories) - 1, 1))
        if family.discrete and not family.is_categorical:
            pairs["zeros"] = totals[1] * (repeats.sum() / predictors.rows)
    for name, statistic in statistics.items():
        replicated = [statistic(each) for each in np.concatenate(drawn, axis=1)]
        pairs[name] = np.array(np.broadcast_arrays(statistic(np.concatenate(seen)), replicated))
    table = [_compared(*pair) for pair in pairs.values()]
    return pd.DataFrame(table, list(pairs), ["observed", "expected", "lower", "upper", "pvalue"], dtype=float)


def _compared(observed: Array, replicated: Array) -> list[float]:
    """The two-sided p-value counts the data as one more replicate."""
    smaller = min((replicated >= observed).sum(), (replicated <= observed).sum())
    pvalue = min(2 * (smaller + 1) / (len(replicated) + 1), 1.0)
    return [observed.mean(), replicated.mean(), *np.quantile(replicated, [0.025, 0.975]), pvalue]


def pointwise_logliks(
    estimate: BaseEstimate, draws: Draws, rows: Rows, likelihood: Likelihood
) -> Iterator[tuple[Array, Value]]:
    """For each run of rows, the log-likelihoods (rows, draws) and the rows' frequencies."""
    data, predictors = estimate.model.batch(rows).data, LinearPredictors.of(estimate, rows)
    for span in predictors.spans(len(draws.parameters)):
        yield logliks(predictors, span, draws, data, likelihood), np.broadcast_to(data[-1], rows.count)[span]


def logliks(
    predictors: LinearPredictors, span: slice, draws: Draws, data: Sequence[Value], likelihood: Likelihood
) -> Array:
    part = predictors.take(span)
    values = likelihood.loglik_by_row().tape(*part.eta(draws), *map(Picker(span), data))[0]
    return np.ascontiguousarray(np.broadcast_to(values, (len(draws.parameters), part.rows)).T)
