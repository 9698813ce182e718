"""`linkfit compile`: run one job of each kind that needs compiled code, so that no later fit waits for it."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import linkfit as lf
from linkfit.cli.parser import Command

_LEVELS = {"few": 10, "hundreds": 850, "many": 2_500, "other": 2_500}
_ROWS = 60_000  # enough for the compiled pass

# Numba compiles a function for the types that it is called with, so real calls are the sure way to name them.
JOBS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "large fits": lambda rows: lf.fit("y ~ x + C(few)", rows, "binomial").summary(),
    "sampling": lambda rows: lf.sample("y ~ x + (1 | few)", rows[:200], "binomial", chains=1, draws=20, seed=0),
    "group effects": lambda rows: lf.fit("z ~ x + (1 | many) + (1 | hundreds)", rows).summary(),
    "huge factors": lambda rows: lf.fit("z ~ x + C(many) + C(other)", rows).summary(),
    "series": lambda rows: lf.fit("z ~ ar1(many)", rows[:20_000]).predict(rows[:9], interval="confidence"),
    "matched sets": lambda rows: lf.fit("y ~ x + strata(many)", rows, "binomial"),
    "smooths": lambda rows: lf.fit("z ~ s(x)", rows),
    "many small fits": lambda rows: lf.fit_each("y ~ x", rows, "binomial", by="many"),
    "three huge factors": lambda rows: lf.fit("z ~ x + C(many) + C(other) + C(hundreds)", rows),
    "the elastic net": lambda rows: [
        lf.fit(f"z ~ x + {terms}", rows, penalty=lf.ElasticNet(0.001)) for terms in ("C(hundreds)", "x * C(many)")
    ],
    "leagues": lambda rows: lf.paired(_games(rows, 100)),
    "abilities that drift": lambda rows: _drifting(_games(rows, 600)[:6_000]),
    "races": lambda rows: lf.rankings(_races(rows)),
}


def run(command: Command) -> None:
    rows = _simulated()
    for name, job in JOBS.items():
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=lf.LinkfitWarning):
            job(rows)
        print(f"{name}: ready ({time.perf_counter() - start:.1f} s)", flush=True)


def _games(rows: pd.DataFrame, players: int) -> pd.DataFrame:
    first, second = rows["many"] % players, rows["other"] % players
    games = pd.DataFrame({"first": first, "second": second, "result": 1.0 * rows["y"], "time": rows["few"]})
    return games[first != second]


def _drifting(games: pd.DataFrame) -> pd.DataFrame:
    return lf.paired(games, time="time", spreads={"ability": 0.5, "drift": 0.1}).predict(
        games[:9], interval="confidence"
    )


def _races(rows: pd.DataFrame) -> pd.DataFrame:
    entrants = pd.DataFrame({"contest": rows.index // 6, "player": rows["many"] % 100, "time": rows["x"]})
    entrants = entrants.drop_duplicates(["contest", "player"])
    return entrants.assign(rank=entrants.groupby("contest")["time"].rank())


def _simulated() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    factors = {name: rng.integers(0, count, _ROWS) for name, count in _LEVELS.items()}
    x, *effects = rng.normal(size=_ROWS), *(rng.normal(size=_ROWS)[codes] / 2 for codes in factors.values())
    z = np.sin(x) + sum(effects) + rng.logistic(size=_ROWS)
    return pd.DataFrame({"x": x, "z": z, "y": z > 0, **factors})
