"""Ratings from games and races."""

from functools import partial

import numpy as np
import pandas as pd

import linkfit as lf
from calibration.scenario import Scenario, Trial, of_coefficients

ADVANTAGE, DRIFT = 0.3, 0.3


def of_abilities(fit, truth, **alarms):
    """The trial of the abilities, which are measured from their mean."""
    truth = truth[fit.players] - truth[fit.players].mean()
    misses, se = (fit.abilities - truth).to_numpy(), fit.ability_se.to_numpy()
    return Trial({"abilities": abs(misses) > 1.96 * se, **alarms}, misses, se)


def drifting(players, games, dates, rng):
    """Games on some dates, and a forecast of the leads two dates after the last."""
    ability = rng.normal(0, 0.8, (players, 1)) + rng.normal(0, DRIFT, (players, dates + 2)).cumsum(axis=1)
    first, date = rng.integers(players, size=games), rng.integers(dates, size=games)
    second = (first + rng.integers(1, players, size=games)) % players
    won = rng.logistic(ADVANTAGE + ability[first, date] - ability[second, date]) > 0
    fit = lf.paired({"first": first, "second": second, "result": 1 * won, "date": date}, time="date")
    last = fit.history.groupby("player")["time"].last().astype(int)
    home, away = np.arange(players).reshape(2, -1)
    forecast = fit.predict({"first": home, "second": away, "date": 0 * home + dates + 1}, "link", interval="confidence")
    lead = ADVANTAGE + ability[home, -1] - ability[away, -1]
    return of_abilities(
        fit,
        pd.Series(ability[last.index, last], last.index),
        advantage=of_coefficients(fit, {"advantage": ADVANTAGE}).alarms["coefficients"],
        forecasts=((forecast["lower"] > lead) | (forecast["upper"] < lead)).to_numpy(),
    )


def races(players, count, ranked, hierarchical, rng):
    """Races of six, in which the first few are ranked."""
    ability = rng.normal(0, 0.7, players)
    field = rng.random((count, players)).argsort(axis=1)[:, :6]
    rank = 1.0 + (-rng.gumbel(ability[field])).argsort(axis=1).argsort(axis=1).ravel()
    rank[rank > ranked] = np.nan
    data = {"contest": np.repeat(np.arange(count), 6), "player": field.ravel(), "rank": rank}
    fit = lf.rankings(data, hierarchical=hierarchical)
    chances = fit.predict({"contest": [0] * 4, "player": [0, 1, 2, 3]}, interval="confidence")
    truth = np.exp(ability[:4]) / np.exp(ability[:4]).sum()
    missed = ((chances["lower"] > truth) | (chances["upper"] < truth)).to_numpy()
    return of_abilities(fit, pd.Series(ability), **{"chances of winning": missed})


SCENARIOS = [
    Scenario("abilities that drift, 30 players, 1,500 games on 8 dates", partial(drifting, 30, 1500, 8), 300),
    Scenario("30 races of 6 among 10 players", partial(races, 10, 30, 6, False), 500, quick=150),
    Scenario("100 races among 10 players, with 2 ranked", partial(races, 10, 100, 2, False), 400),
    Scenario("hierarchical, 60 races among 30 players, with 3 ranked", partial(races, 30, 60, 3, True), 300),
]
