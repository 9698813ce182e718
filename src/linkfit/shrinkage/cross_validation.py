"""Divide a problem's rows into folds, and score a path by the rows that were held out."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.design.design import Batch
from linkfit.errors import DataError, OptionError
from linkfit.model.problem import Problem
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array
from linkfit.shrinkage.penalty import MOST_FOLDS, ElasticNet


class Folds(NamedTuple):
    """Each row's fold. A row that stands for many may be listed in several, with a share of its frequency."""

    codes: Array
    total: int
    rows: Array | None = None  # the problem's row behind each, if they are not just its rows in order
    frequencies: Array | None = None

    def sorted(self) -> "Folds":
        order = np.argsort(self.codes.astype(np.uint16), kind="stable")
        rows = order if self.rows is None else self.rows[order]
        return Folds(self.codes[order], self.total, rows, None if self.frequencies is None else self.frequencies[order])

    def batch(self, whole: Batch) -> Batch:
        """These rows of the problem's batch."""
        batch = whole if self.rows is None else whole.take(self.rows)
        return batch if self.frequencies is None else Batch(batch.design, (*batch.data[:-1], self.frequencies))


def divide(problem: Problem, penalty: ElasticNet) -> Folds:
    """The column's folds, or random ones that keep clusters whole and share out each category evenly."""
    rows, roles, rng = problem.rows.part, problem.model.spec.roles, np.random.default_rng(penalty.seed)
    if roles.second_cluster:
        raise OptionError("Folds can keep the clusters of one column whole, not of two. Give cluster= the coarser one.")
    clusters = None if roles.cluster is None else rows.keep(rows.table.factor(roles.cluster))
    if isinstance(penalty.folds, str):
        return _given(rows, penalty.folds, clusters, roles.cluster)
    count = penalty.folds
    if clusters is not None:
        used, codes = np.unique(clusters.codes, return_inverse=True)
        return Folds(_dealt(np.zeros(len(used)), count, rng, f"clusters of {roles.cluster!r}")[codes], count)
    if rows.frequencies is not None and not roles.sampling_weights:
        shares = rng.multinomial(rows.frequencies.astype(np.int64), np.full(count, 1 / count))
        if shares.any(axis=0).all():
            codes, at = np.nonzero(shares.T)
            return Folds(codes, count, at, 1.0 * shares[at, codes])
    outcome, family = problem.raw.part.outcome[0], problem.family
    is_label = family.has_single_trials
    return Folds(_dealt(np.asarray(outcome) if is_label else np.zeros(rows.count), count, rng, "rows"), count)


def _dealt(strata: Array, count: int, rng: np.random.Generator, units: str) -> Array:
    """Shuffle, sort by stratum, and deal the units out to the folds in turn."""
    if len(strata) < count:
        raise OptionError(
            f"{count} folds need as many {units}, and there are {len(strata)}. Give fewer folds, or a strength."
        )
    order, folds = rng.permutation(len(strata)), np.empty(len(strata), np.intp)
    folds[order[np.argsort(strata[order], kind="stable")] if strata.any() else order] = np.arange(len(strata)) % count
    return folds


def _given(rows: Rows, column: str, clusters: Factor | None, cluster: str | None) -> Folds:
    factor = rows.keep(rows.table.factor(column))
    if factor.codes.min() < 0:
        raise DataError(
            f"The folds {column!r} are missing in {rows.locate(int(factor.codes.argmin()))}. Give every row one."
        )
    used, codes = np.unique(factor.codes, return_inverse=True)
    if not 2 <= len(used) <= MOST_FOLDS:
        raise DataError(f"The folds {column!r} must have from 2 to {MOST_FOLDS:,} values, and have {len(used):,}.")
    if clusters is not None:
        fold_of = np.zeros(len(clusters.levels), codes.dtype)
        fold_of[clusters.codes] = codes
        if (is_split := fold_of[clusters.codes] != codes).any():
            level = clusters.levels[clusters.codes[is_split.argmax()]]
            raise DataError(f"The cluster {level!r} of {cluster!r} lies in several folds of {column!r}. Put it in one.")
    return Folds(codes, len(used))


def score(deviances: Array, weights: Array) -> pd.DataFrame:
    """From each strength's deviance in each fold, their mean over the rows and its standard error between folds."""
    with np.errstate(invalid="ignore"):
        deviances = np.where(np.isnan(deviances), np.inf, deviances)  # a held-out row had an impossible mean
        mean = deviances.sum(axis=1) / weights.sum()
        variance = (deviances / weights - mean[:, None]) ** 2 @ weights / weights.sum()
    return pd.DataFrame({"cv_deviance": mean, "cv_se": np.sqrt(variance / (len(weights) - 1))})
