"""Ratings from an arena's log, from games over time, and from races."""

import numpy as np
import pandas as pd

from benchmarks.clock import Clock
from benchmarks.contenders import ours, peers
from benchmarks.data import SEED, Model, games, labelled
from benchmarks.job import Answer, Case, Job, Tolerance, under_gigabytes
from benchmarks.jobs.paired import CLOSE, centred

ELO = 400 / np.log(10)
DATES, ENTRANTS = 50, 8
# whr has no spread of first abilities, but two drawn games against a player rated 0, which have this sd's curvature.
SPREADS = {"ability": np.sqrt(2), "drift": 0.1}
RESAMPLES, TIMED_RESAMPLES = 100, 4


def battles(model: Model) -> pd.DataFrame:
    """As arenas publish them: text, with two kinds of tie."""
    frame = games(model)
    spellings = np.array([["model_b", "tie", "model_a"], ["model_b", "tie (bothbad)", "model_a"]])
    winner = spellings[np.arange(model.rows) % 2, (2 * frame["result"]).astype(int)]
    return pd.DataFrame({"model_a": frame["first"], "model_b": frame["second"], "winner": winner}).astype("str")


def seasons(model: Model) -> pd.DataFrame:
    """Games in the order of their dates, between random players whose abilities drift."""
    rng, players = np.random.default_rng(SEED), min(model.factors["player"], model.rows // 50)
    ability = rng.normal(0, 0.8, (players, 1)) + rng.normal(0, SPREADS["drift"], (players, DATES)).cumsum(axis=1)
    first, date = rng.integers(players, size=model.rows), np.sort(rng.integers(DATES, size=model.rows))
    second = (first + rng.integers(1, players, size=model.rows)) % players
    result = 1.0 * (rng.logistic(ability[first, date] - ability[second, date]) > 0)
    sides = {"first": labelled(first, players), "second": labelled(second, players)}
    return pd.DataFrame({**sides, "result": result, "date": date})


def races(model: Model) -> pd.DataFrame:
    rng, players = np.random.default_rng(SEED), min(model.factors["player"], model.rows // 100)
    count, ability = model.rows // ENTRANTS, rng.normal(0, 0.7, players)
    gaps = rng.integers(1, 1 + players // ENTRANTS, (count, ENTRANTS))
    entrants = (rng.integers(players, size=(count, 1)) + gaps.cumsum(axis=1)) % players
    ranks = 1 + (-rng.gumbel(ability[entrants])).argsort(axis=1).argsort(axis=1)
    contests = np.repeat(np.arange(count), ENTRANTS)
    return pd.DataFrame({"contest": contests, "player": labelled(entrants.ravel(), players), "rank": ranks.ravel()})


@ours.linkfit
def leaderboard(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    table = clock(lambda: lf.paired(case.frame, ties="half", advantage=False).ranking())
    return Answer.of(table.index, table["ability"], table["se"])


@peers.peer("arena-rank", compiles=True)
def arena_rank(case: Case, clock: Clock) -> Answer:
    from arena_rank.models.bradley_terry import BradleyTerry
    from arena_rank.utils.data_utils import PairDataset

    def call() -> tuple[list[str], np.ndarray, np.ndarray]:
        data = PairDataset.from_pandas(case.frame)
        found = BradleyTerry(len(data.competitors)).compute_ratings_and_cis(data)
        return found["competitors"], np.asarray(found["ratings"]), np.asarray(found["variances"])

    players, ratings, variances = clock(call)
    return Answer.of(players, (ratings - ratings.mean()) / ELO, np.sqrt(variances) / ELO)


@peers.peer("evalica")
def evalica(case: Case, clock: Clock) -> Answer:
    """Its intervals are a bootstrap's. A few of a hundred resamples are timed, and stand for them all."""
    from evalica import Winner, bradley_terry

    frame, rng = case.frame, np.random.default_rng(SEED)
    spellings = {"model_a": Winner.X, "model_b": Winner.Y, "tie": Winner.Draw, "tie (bothbad)": Winner.Draw}
    columns = frame["model_a"].tolist(), frame["model_b"].tolist(), [spellings[each] for each in frame["winner"]]
    found = clock(lambda: bradley_terry(*columns))

    def resample() -> None:
        for _ in range(TIMED_RESAMPLES):
            bradley_terry(*columns, index=found.index, weights=rng.poisson(size=len(frame)).tolist())

    clock(resample, weight=RESAMPLES / TIMED_RESAMPLES)
    return centred(found.scores.index, np.log(found.scores))


def time_histories(case: Case, clock: Clock, spreads: dict[str, float] | None) -> pd.DataFrame:
    import linkfit as lf

    return clock(lambda: lf.paired(case.frame, advantage=False, time="date", spreads=spreads).history)


@ours.linkfit
def histories(case: Case, clock: Clock) -> Answer:
    latest = time_histories(case, clock, SPREADS).groupby("player")["ability"].last()
    return centred(latest.index, latest)


@ours.linkfit
def with_spreads_estimated(case: Case, clock: Clock) -> None:
    time_histories(case, clock, None)


@peers.peer("linkfit, spreads given", compiles=True)
def with_spreads_given(case: Case, clock: Clock) -> None:
    time_histories(case, clock, SPREADS)


@peers.peer("whr, 50 iterations")
def whole_history(case: Case, clock: Clock) -> Answer:
    from whr import Base

    frame = case.frame.assign(result=np.where(case.frame["result"] == 1, "B", "W"))
    listed, players = frame.astype(object).to_numpy().tolist(), frame["first"].cat.categories

    def call() -> np.ndarray:
        base = Base(w2=(ELO * SPREADS["drift"]) ** 2)
        base.create_games(listed)
        base.iterate(50)
        return np.array([base.ratings_for_player(player)[-1][1] for player in players])

    return centred(players, clock(call) / ELO)


@ours.linkfit
def from_races(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    found = clock(lambda: lf.rankings(case.frame).abilities)
    return Answer.of(found.index, found)


@peers.peer("choix")
def choix(case: Case, clock: Clock) -> Answer:
    from choix import ilsr_rankings

    player = case.frame.sort_values(["contest", "rank"])["player"].cat
    orders = player.codes.to_numpy().reshape(-1, ENTRANTS).tolist()
    return centred(player.categories, clock(lambda: ilsr_rankings(len(player.categories), orders, tol=1e-4)))


ARENA = Model("davidson", 2_000_000, factors={"player": 200}, source=battles)
SEASONS = Model("bradley_terry", 300_000, factors={"player": 2_000}, source=seasons)
RACES = Model("plackett_luce", 100_000 * ENTRANTS, factors={"player": 2_000}, source=races)
# The two priors of a first ability differ in their tails. This is a tenth of a latest ability's standard error.
SAME_HISTORIES = Tolerance(plain=0.03)

JOBS = [
    Job("arena", ARENA, leaderboard, [arena_rank, evalica], 5),
    Job("drift-given", SEASONS, histories, [whole_history], 5, under_gigabytes(1), SAME_HISTORIES),
    Job("drift-estimated", SEASONS, with_spreads_estimated, [with_spreads_given], 1 / 10, under_gigabytes(1)),
    Job("races", RACES, from_races, [choix], 5, tolerance=CLOSE),
]
