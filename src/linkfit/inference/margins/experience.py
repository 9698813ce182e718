"""What happened beside what a model expected: totals by level or by predicted rate, and Gini's index."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.data.labels import as_label, in_axis_order, in_sorted_order, united
from linkfit.data.partitions import Partitions
from linkfit.errors import DataError, FitError, warn
from linkfit.inference.estimate import BaseEstimate
from linkfit.inference.margins.columns import exposures
from linkfit.inference.margins.terms import factor_of
from linkfit.inference.predictions.linear_predictors import LinearPredictors
from linkfit.model.rows import Rows
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_TIED_BITS = 20  # the last of a rate's 52, in which rates that are equal may differ by rounding
_MOST_POSITION_BITS = 26
_MOST_VALUES = 100  # a column of numbers with more distinct ones is put in bands
_TOTALS = ["exposure", "actual", "expected"]


class Experience(NamedTuple):
    """The exposure and outcomes of some rows or pools. Each category has its row of `actual` and `expected`."""

    exposure: Array
    actual: Array
    expected: Array

    def take(self, chosen: Array) -> "Experience":
        return Experience(*in_parallel(partial(np.take, indices=chosen, axis=-1), self))

    def pooled(self, starts: Array) -> "Experience":
        """The totals of the runs that begin at these places."""
        return Experience(*(np.add.reduceat(each, starts, -1) for each in self))

    def by_code(self, codes: Array, count: int) -> "Experience":
        summed = [self.exposure, *self.actual, *self.expected]
        totals = np.array(in_parallel(lambda row: np.bincount(codes, row, count), summed))
        return Experience(totals[0], *np.split(totals[1:], 2))


def _joined(parts: Sequence[Experience]) -> Experience:
    return parts[0] if len(parts) == 1 else Experience(*(np.concatenate(each, -1) for each in zip(*parts, strict=True)))


def _experience(estimate: BaseEstimate, rows: Rows) -> Experience:
    """Each row's experience. One that has no prediction counts for nothing."""
    model, family, draws = estimate.model, estimate.model.family, estimate.draws()
    if not rows.count:
        return Experience(np.empty(0), *np.empty((2, len(family.form.categories) if family.is_categorical else 1, 0)))
    batch, (weights, time) = model.batch(rows), exposures(model, rows)
    predictors = LinearPredictors(estimate, estimate.basis.applied(batch.design), model.grouped(rows), "conditional")
    if len(draws.parameters) == 1:
        means = predictors.means(draws)[:, 0]
    else:
        means = np.hstack([part.means(draws).mean(axis=1) for _, part in predictors.blocks(len(draws.parameters))])
    reads = predictors.mean_function.reads
    if estimate.null_direction is not None and (lost := predictors.undetermined[reads].any(axis=0)).any():
        warn(f"The fit has no estimate for {np.sum(lost):,} of these rows (see aliased), so they are left out.")
        weights = weights * ~lost
    observed = family.observed(batch.outcome)
    totals = np.broadcast_to(time, rows.count), observed[0][None] if len(observed) == 1 else np.array(observed), means
    return Experience(*(each * weights if np.ndim(weights) else each for each in totals))


def _ranks(rates: Array) -> tuple[Array, Array]:
    """The order of the rates, and a mark on each in that order that is above the one before by more than rounding.

    Floats that are not negative sort as their bits do. With its last bits replaced by its position, each carries
    that through a plain sort, which is several times as fast as an indirect one.
    """
    bits = len(rates).bit_length()
    if bits > _MOST_POSITION_BITS or not (rates.min(initial=0) >= 0):
        order = np.argsort(rates)
        return order, np.diff(rates[order], prepend=-np.inf) > 2.0 ** (_TIED_BITS - 52) * abs(rates[order])
    tied = max(bits, _TIED_BITS)
    packed = np.abs(rates).view(np.int64) >> tied << tied
    packed |= np.arange(len(rates))
    packed.sort()
    return packed & ((1 << tied) - 1), np.diff(packed >> tied, prepend=-2) > 1


def _in_rising_order(experience: Experience) -> Experience:
    """Sort by predicted rate, and pool ties."""
    if not experience.exposure.all():
        experience = experience.take(np.flatnonzero(experience.exposure))
    order, is_higher = _ranks(experience.expected[0] / experience.exposure)
    pools = np.empty(len(order), np.intp)
    pools[order] = is_higher.cumsum() - 1
    return experience.by_code(pools, int(np.count_nonzero(is_higher)))


def by_rate(estimate: BaseEstimate, parts: Partitions[Rows]) -> Experience:
    """The rows in rising order of predicted rate, with ties pooled."""
    if estimate.model.family.is_categorical:
        raise FitError(
            "Several categories have no one rate to rank the rows by. Use actual_expected(by=) or log_score()."
        )
    found = list(parts.map(partial(_experience, estimate)).map(_in_rising_order))
    return _checked(found[0] if len(found) == 1 else _in_rising_order(_joined(found)))


def _checked(totals: Experience) -> Experience:
    if not totals.exposure.any():
        raise DataError("No rows are left to compare: each has a missing value, or no exposure or weight.")
    return totals


def _cumulative_outcome(ranked: Experience) -> Array:
    actual = ranked.actual[0].cumsum()
    if not actual[-1] > 0 or ranked.actual.min() < 0:
        raise DataError("Gini's index needs an outcome that is never negative and not always 0. Use log_score().")
    return actual


def lorenz_curve(ranked: Experience) -> tuple[Array, Array]:
    """The shares of the exposure and of the outcome that lie at or below each rate."""
    exposure, actual = ranked.exposure.cumsum(), _cumulative_outcome(ranked)
    return exposure / exposure[-1], actual / actual[-1]


def gini_index(ranked: Experience) -> float:
    """1 less twice the area under the Lorenz curve, by the trapezoid rule."""
    below, exposure = _cumulative_outcome(ranked), ranked.exposure
    return float(1 - (2 * (below @ exposure) - ranked.actual[0] @ exposure) / (below[-1] * exposure.sum()))


def _bin_starts(exposure: Array, bins: int) -> Array:
    """Where bins of about equal exposure begin. A pool goes whole into the bin that its middle is in."""
    ends = exposure.cumsum()
    starts = np.unique(np.searchsorted(ends - exposure / 2, np.arange(bins) * ends[-1] / bins))
    return starts[starts < len(exposure)]


def lift_table(estimate: BaseEstimate, parts: Partitions[Rows], bins: int) -> pd.DataFrame:
    ranked = by_rate(estimate, parts)
    binned = ranked.pooled(_bin_starts(ranked.exposure, bins))
    return _table(estimate, binned, pd.RangeIndex(1, len(binned.exposure) + 1, name="bin"))


def level_table(estimate: BaseEstimate, parts: Partitions[Rows], by: str, bins: int) -> pd.DataFrame:
    """The totals by a column's values or a factor's levels. Rows with no value come last, so that totals hold."""
    found = list(parts.map(partial(_by_level, estimate, by)))
    listed = [list(factor.levels) for factor, _ in found]
    if name := factor_of(estimate.model, by):
        levels = in_axis_order(estimate.model.levels[name])
    elif all(factor.declared for factor, _ in found):
        levels = united(listed)
    else:
        levels = in_axis_order(listed[0] if len(listed) == 1 else in_sorted_order(set().union(*listed)))
    places = [np.append(Factor(np.arange(len(each)), each).recoded(levels).codes, len(levels)) for each in listed]
    totals = _joined([each for _, each in found]).by_code(np.concatenate(places), len(levels) + 1)
    _checked(totals)
    if not name and len(levels) > _MOST_VALUES and all(type(level) in (int, float) for level in levels):
        starts = _bin_starts(totals.exposure[:-1], bins)
        ends = np.append(starts[1:], len(levels)) - 1
        totals = totals.pooled(np.append(starts, len(levels)))
        levels = [pd.Interval(levels[a], levels[b], "both") for a, b in zip(starts, ends, strict=True)]
    used = np.flatnonzero(totals.exposure)
    labels = [*levels, np.nan]
    return _table(estimate, totals.take(used), pd.Index([labels[at] for at in used], name=by))


def _by_level(estimate: BaseEstimate, by: str, rows: Rows) -> tuple[Factor, Experience]:
    """The factor without its rows, and the totals in each level and then in none."""
    name = factor_of(estimate.model, by)
    factor: Any = estimate.model.variables(rows)[name] if name else rows.keep(rows.table.factor(by))
    count = len(factor.levels) + 1
    codes = factor.codes.astype(np.intp)
    if codes.min(initial=0) < 0:
        codes[codes < 0] = count - 1
    return factor[:0], _experience(estimate, rows).by_code(codes, count)


def _table(estimate: BaseEstimate, totals: Experience, index: pd.Index) -> pd.DataFrame:
    family = estimate.model.family
    if family.is_categorical:
        categories = [as_label(category) for category in family.form.categories]
        index = pd.MultiIndex.from_product([index, categories], names=[index.name, "category"])
    exposure = np.repeat(totals.exposure, len(totals.actual))
    columns = [exposure, totals.actual.T.ravel(), totals.expected.T.ravel()]
    table = pd.DataFrame(np.column_stack(columns), index, _TOTALS)
    return table.assign(ratio=table["actual"] / table["expected"])
