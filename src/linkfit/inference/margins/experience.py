"""What happened beside what a model expected: totals by level or by predicted rate, and Gini's index."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.data.labels import as_label, in_display_order, in_sorted_order, united
from linkfit.data.partitions import Partitions
from linkfit.errors import DataError, FitError, warn
from linkfit.inference.estimate import Findings
from linkfit.inference.linear_predictors import LinearPredictors
from linkfit.inference.margins.columns import exposures
from linkfit.inference.margins.terms import factor_of
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_TIED = 1e-10  # the relative difference below which two rates differ only by rounding
_MOST_VALUES = 100  # a column of numbers with more distinct ones is put in bands
_TOTALS = ["exposure", "actual", "expected"]


class Experience(NamedTuple):
    """By row, or by pool of rows. A categorical outcome has a row of `actual` and `expected` for each category."""

    exposure: Array
    actual: Array
    expected: Array

    def take(self, chosen: Array) -> "Experience":
        return Experience(*(each.take(chosen, axis=-1) for each in self))

    def pooled(self, starts: Array) -> "Experience":
        """The totals of the runs that begin at these places."""
        return (
            self if len(starts) == len(self.exposure) else Experience(*(np.add.reduceat(x, starts, -1) for x in self))
        )

    def by_code(self, codes: Array, count: int) -> "Experience":
        actual, expected = (np.array([np.bincount(codes, row, count) for row in each]) for each in self[1:])
        return Experience(np.bincount(codes, self.exposure, count), actual, expected)


def _joined(parts: Sequence[Experience]) -> Experience:
    return parts[0] if len(parts) == 1 else Experience(*(np.concatenate(each, -1) for each in zip(*parts, strict=True)))


def _experience(findings: Findings, rows: Rows) -> Experience:
    """Of each row. One that has no prediction counts for nothing."""
    model, family, draws = findings.model, findings.model.family, findings.draws()
    if not rows.count:
        return Experience(np.empty(0), *np.empty((2, len(family.form.categories) if family.is_categorical else 1, 0)))
    batch, (weights, time) = model.batch(rows), exposures(model, rows)
    grouped = model.grouped(rows) if model.groupings else []
    predictors = LinearPredictors(findings, findings.basis.applied(batch.design), grouped, "conditional")
    if len(draws.parameters) == 1:
        means = predictors.means(draws)[:, 0]
    else:
        means = np.hstack([part.means(draws).mean(axis=1) for _, part in predictors.blocks(len(draws.parameters))])
    if findings.unseen is not None and (lost := predictors.undetermined[predictors.response.reads].any(axis=0)).any():
        warn(f"The fit has no estimate for {np.sum(lost):,} of these rows (see aliased), so they are left out.")
        weights = weights * ~lost
    return Experience(weights * time, weights * np.array(family.observed(batch.outcome), float), weights * means)


def _in_rising_order(keys: Array, experience: Experience) -> tuple[Array, Experience]:
    """The distinct keys, and the totals at each."""
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, np.diff(keys) > _TIED * abs(keys[1:])))[: len(keys)]
    return keys[starts], experience.take(order).pooled(starts)


def _by_rate(findings: Findings, rows: Rows) -> tuple[Array, Experience]:
    experience = _experience(findings, rows)
    if not experience.exposure.all():
        experience = experience.take(np.flatnonzero(experience.exposure))
    return _in_rising_order(experience.expected[0] / experience.exposure, experience)


def _gathered(parts: Partitions[tuple[Array, Experience]]) -> tuple[Array, Experience]:
    keys, experiences = zip(*parts, strict=True)
    found = (
        (keys[0], experiences[0]) if len(keys) == 1 else _in_rising_order(np.concatenate(keys), _joined(experiences))
    )
    if not found[1].exposure.any():
        raise DataError("No rows are left to compare: each has a missing value, or no exposure or weight.")
    return found


def by_rate(findings: Findings, parts: Partitions[Rows]) -> Experience:
    """The rows in rising order of predicted rate, with ties pooled."""
    if findings.model.family.is_categorical:
        raise FitError(
            "Several categories have no one rate to rank the rows by. Use actual_expected(by=) or log_score()."
        )
    return _gathered(parts.map(partial(_by_rate, findings)))[1]


def lorenz_curve(ranked: Experience) -> tuple[Array, Array]:
    """The shares of the exposure and of the outcome that lie at or below each rate."""
    exposure, actual = ranked.exposure.cumsum(), ranked.actual[0].cumsum()
    if not actual[-1] > 0 or ranked.actual.min() < 0:
        raise DataError("Gini's index needs an outcome that is never negative and not always 0. Use log_score().")
    return exposure / exposure[-1], actual / actual[-1]


def gini_index(ranked: Experience) -> float:
    """1 less twice the area under the Lorenz curve, by the trapezoid rule."""
    _, shares = lorenz_curve(ranked)
    heights = 2 * shares - ranked.actual[0] / ranked.actual.sum()
    return float(1 - heights @ ranked.exposure / ranked.exposure.sum())


def _bin_starts(exposure: Array, bins: int) -> Array:
    """Where bins of about equal exposure begin. A pool goes whole into the bin that its middle is in."""
    ends = exposure.cumsum()
    starts = np.unique(np.searchsorted(ends - exposure / 2, np.arange(bins) * ends[-1] / bins))
    return starts[starts < len(exposure)]


def lift_table(findings: Findings, parts: Partitions[Rows], bins: int) -> pd.DataFrame:
    ranked = by_rate(findings, parts)
    binned = ranked.pooled(_bin_starts(ranked.exposure, bins))
    return _table(findings, binned, pd.RangeIndex(1, len(binned.exposure) + 1, name="bin"))


def level_table(findings: Findings, parts: Partitions[Rows], by: str, bins: int) -> pd.DataFrame:
    """By a column's values, or a factor's levels. Rows with no value there are the last row, so that totals hold."""
    found = list(parts.map(partial(_by_level, findings, by)))
    listed = [list(factor.levels) for factor, _ in found]
    if name := factor_of(findings.model, by):
        known = findings.model.shapes[name]
        assert isinstance(known, tuple)
        levels = in_display_order(known)
    elif all(factor.declared for factor, _ in found):
        levels = united(listed)
    else:
        levels = in_display_order(listed[0] if len(listed) == 1 else in_sorted_order(set().union(*listed)))
    places = [np.append(Factor(np.arange(len(each)), each).recoded(levels).codes, len(levels)) for each in listed]
    totals = _joined([each for _, each in found]).by_code(np.concatenate(places), len(levels) + 1)
    if not totals.exposure.any():
        raise DataError("No rows are left to compare: each has a missing value, or no exposure or weight.")
    if not name and len(levels) > _MOST_VALUES and all(type(level) in (int, float) for level in levels):
        starts = _bin_starts(totals.exposure[:-1], bins)
        ends = np.append(starts[1:], len(levels)) - 1
        totals = totals.pooled(np.append(starts, len(levels)))
        levels = [pd.Interval(levels[a], levels[b], "both") for a, b in zip(starts, ends, strict=True)]
    used = np.flatnonzero(totals.exposure)
    labels = [*levels, np.nan]
    return _table(findings, totals.take(used), pd.Index([labels[at] for at in used], name=by))


def _by_level(findings: Findings, by: str, rows: Rows) -> tuple[Factor, Experience]:
    """The factor without its rows, and the totals in each level and then in none."""
    name = factor_of(findings.model, by)
    factor: Any = findings.model.variables(rows)[name] if name else rows.keep(rows.table.factor(by))
    count = len(factor.levels) + 1
    codes = factor.codes if factor.codes.min(initial=0) >= 0 else np.where(factor.codes < 0, count - 1, factor.codes)
    return factor[:0], _experience(findings, rows).by_code(codes, count)


def _table(findings: Findings, totals: Experience, index: pd.Index) -> pd.DataFrame:
    family = findings.model.family
    if family.is_categorical:
        categories = [as_label(category) for category in family.form.categories]
        index = pd.MultiIndex.from_product([index, categories], names=[index.name, "category"])
    exposure = np.repeat(totals.exposure, len(totals.actual))
    table = pd.DataFrame(
        np.column_stack([exposure, totals.actual.T.ravel(), totals.expected.T.ravel()]), index, _TOTALS
    )
    return table.assign(ratio=table["actual"] / table["expected"])
