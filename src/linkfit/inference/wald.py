"""Tests and intervals from an estimate, its standard error and its degrees of freedom, which may be infinite."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy

from linkfit.errors import OptionError
from linkfit.numerics.types import Array

RowNames: TypeAlias = pd.Index | Sequence[Hashable] | None


def tail_of(level: float) -> float:
    """The probability on either side of a central interval."""
    if not isinstance(level, int | float) or not 0 < level < 1:
        raise OptionError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - level) / 2


def tails_of(level: float) -> list[float]:
    """The probabilities below the two limits of a central interval."""
    return [tail_of(level), 1 - tail_of(level)]


def critical_value(level: float, df: Array | float) -> Any:
    """How many standard errors an interval extends on either side: a number, or an array like `df`."""
    tail = tail_of(level)
    distinct, which = np.unique(df, return_inverse=True)  # t's quantile is slow, and `df` mostly repeats itself
    quantiles = np.where(np.isinf(distinct), scipy.special.ndtri(tail), scipy.special.stdtrit(distinct, tail))
    return -quantiles[which].reshape(np.shape(df))[()]


def two_sided_pvalues(statistics: Array, df: Array | float) -> Array:
    below = -np.abs(statistics)
    if np.isinf(df).all():
        return 2 * scipy.special.ndtr(below)
    return 2 * scipy.special.stdtr(df, below)


def wald_table(values: Array, se: Array, df: Array | float, level: float, index: RowNames = None) -> pd.DataFrame:
    """The columns `estimate`, `se`, `df`, `statistic`, `pvalue`, `lower` and `upper`."""
    reach = critical_value(level, df) * se
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
        statistics = values / se
    tests = {"df": np.broadcast_to(df, len(se)), "statistic": statistics, "pvalue": two_sided_pvalues(statistics, df)}
    limits = {"lower": values - reach, "upper": values + reach}
    return pd.DataFrame({"estimate": values, "se": se} | tests | limits, index)


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """A table of logarithms as one of ratios. Any `se` is the ratio's own, by the delta method; tests do not change."""
    with np.errstate(over="ignore"):
        table = table.assign(**{name: np.exp(table[name]) for name in ("estimate", "lower", "upper")})
    return table.assign(se=table["se"] * table["estimate"]) if "se" in table else table
