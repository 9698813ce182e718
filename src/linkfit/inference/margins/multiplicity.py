"""Tests and intervals that hold their level over a whole family of comparisons."""

import numpy as np
import pandas as pd

from linkfit.inference.wald import critical_value
from linkfit.numerics.studentized_range import studentized_range_quantile, studentized_range_tail
from linkfit.numerics.types import Array

ADJUSTMENTS = ("tukey", "holm", "bonferroni", "none")
_TAILS_AT_ONCE = 20_000


def adjusted(table: pd.DataFrame, method: str, first: Array, second: Array, level: float) -> pd.DataFrame:
    """A `wald_table` of families one after another, in each of which the levels `first` are set against `second`.

    Comparisons that have no test are no part of their family. Holm's method takes Bonferroni's intervals.
    """
    if method == "none":
        return table
    statistics, df, pvalues = (table[name].to_numpy(copy=True) for name in ("statistic", "df", "pvalue"))
    tested = ~np.isnan(pvalues).reshape(-1, len(first))
    if method == "tukey":
        sizes = [len(np.union1d(first[family], second[family])) for family in tested]
    else:
        sizes = tested.sum(axis=1).tolist()
    size_by_row, critical = np.repeat(sizes, len(first)) * tested.ravel(), np.full(len(table), np.nan)
    for size in set(sizes) - {0}:
        rows = np.flatnonzero(size_by_row == size)
        if method != "tukey":
            critical[rows] = critical_value(1 - (1 - level) / size, df[rows])
            continue
        critical[rows] = studentized_range_quantile(1 - level, size, df[rows]) / np.sqrt(2)
        for part in np.array_split(rows, len(rows) // _TAILS_AT_ONCE + 1):
            pvalues[part] = studentized_range_tail(np.sqrt(2) * abs(statistics[part]), size, df[part])
    if method == "bonferroni":
        pvalues = pvalues * size_by_row
    elif method == "holm":
        pvalues = _holm(pvalues.reshape(tested.shape), np.array(sizes)).ravel()
    reach = critical * table["se"].to_numpy()
    return table.assign(pvalue=np.minimum(pvalues, 1), lower=table["estimate"] - reach, upper=table["estimate"] + reach)


def _holm(pvalues: Array, sizes: Array) -> Array:
    """Holm's p-values for each family (row): the smallest times their number, the next times one fewer, and so on."""
    order = np.argsort(pvalues, axis=1)
    stepped = np.take_along_axis(pvalues, order, axis=1) * (sizes[:, None] - np.arange(pvalues.shape[1]))
    return np.take_along_axis(np.maximum.accumulate(stepped, axis=1), np.argsort(order, axis=1), axis=1)
