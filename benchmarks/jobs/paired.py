"""Abilities from game rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.clock import Clock
from benchmarks.contenders import ours, peers
from benchmarks.data import Model, games
from benchmarks.job import Answer, Case, Job, Tolerance, under_gigabytes

COLUMNS = {"first": "first", "second": "second", "result": "result"}


def centred(players: pd.Index, abilities: Any) -> Answer:
    return Answer.of(players, abilities - abilities.mean())


def time_abilities(frame: pd.DataFrame, clock: Clock) -> pd.Series:
    import linkfit as lf

    return clock(lambda: lf.paired(frame, **COLUMNS, advantage=False).abilities)


@ours.linkfit
def abilities(case: Case, clock: Clock) -> Answer:
    found = time_abilities(case.frame, clock)
    return Answer.of(found.index, found)


@ours.linkfit
def with_draws(case: Case, clock: Clock) -> None:
    import linkfit as lf

    def call() -> tuple[pd.Series, ...]:
        fit = lf.paired(case.frame, **COLUMNS)
        return fit.abilities, fit.ability_se, fit.coef, fit.se

    clock(call)


@peers.peer("linkfit, abilities alone with no draws", compiles=True)
def without_draws(case: Case, clock: Clock) -> None:
    time_abilities(replace(case.model, family="bradley_terry").data(), clock)


def sides(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return frame["first"].cat.codes.to_numpy(np.int32), frame["second"].cat.codes.to_numpy(np.int32)


@peers.peer("choix")
def choix(case: Case, clock: Clock) -> Answer:
    from choix import ilsr_pairwise_dense

    players = case.frame["first"].cat.categories
    n = len(players)

    def call() -> np.ndarray:
        first, second = sides(case.frame)
        winner_by_loser = np.where(case.frame["result"] == 1, first * n + second, second * n + first)
        return ilsr_pairwise_dense(np.bincount(winner_by_loser, minlength=n * n).reshape(n, n).astype(float), tol=1e-6)

    return centred(players, clock(call))


@peers.peer("scikit-learn")
def sparse_logit(case: Case, clock: Clock) -> Answer:
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    players, n = case.frame["first"].cat.categories, len(case.frame)
    # Its tolerance is on the mean gradient, and each player is in few of the games.
    estimator = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-4 / len(players), max_iter=1000)

    def call() -> np.ndarray:
        columns, starts = np.column_stack(sides(case.frame)).ravel(), np.arange(0, 2 * n + 1, 2, dtype=np.int32)
        design = csr_array((np.tile([1.0, -1.0], n), columns, starts), shape=(n, len(players)))
        return estimator.fit(design, case.frame["result"]).coef_[0]

    return centred(players, clock(call))


LEAGUE = Model("bradley_terry", 1_000_000, factors={"player": 1_000}, source=games)
WORLD = replace(LEAGUE, rows=10_000_000, factors={"player": 100_000})
# About a fiftieth of an ability's standard error, which is not worked out here.
CLOSE = Tolerance(plain=1e-3)

JOBS = [
    Job("abilities", LEAGUE, abilities, [choix, sparse_logit], 4, tolerance=CLOSE),
    Job("draws", replace(LEAGUE, family="davidson"), with_draws, [without_draws], 1 / 4),
    Job("many-players", WORLD, abilities, [sparse_logit], 2, under_gigabytes(2), CLOSE),
]
