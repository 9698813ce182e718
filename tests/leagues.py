"""Simulated games, and their likelihood written out plainly."""

import numpy as np
import pandas as pd
import scipy

import linkfit as lf


def league(players=8, games=400, draws=True, seed=0):
    rng = np.random.default_rng(seed)
    ability = rng.normal(0, 0.5, players)
    home = rng.integers(players, size=games)
    away = (home + rng.integers(1, players, games)) % players
    lead = (ability[home] - ability[away] + 0.3) / 2
    utility = rng.gumbel([-lead, np.full(games, -0.3 if draws else -np.inf), lead])
    names = np.array([f"p{i:05}" for i in range(players)])
    return pd.DataFrame(
        {
            "home": names[home],
            "away": names[away],
            "result": utility.argmax(axis=0) / 2,
            "x": rng.normal(size=games),
            "weather": rng.choice(["dry", "rain", "snow"], games),
            "times": rng.integers(1, 4, games),
            "week": rng.integers(25, size=games),
        }
    )


def with_games(frame, *games):
    """The players and results of a league, followed by these (home, away, result)."""
    columns = ["home", "away", "result"]
    return pd.concat([frame[columns], pd.DataFrame(games, columns=columns)], ignore_index=True)


def rate(frame, **options):
    return lf.paired(frame, "home", "away", "result", **options)


def log_chances(frame, abilities, advantage, draw):
    """Of each game's own result."""
    first, second = abilities[frame["home"]].to_numpy() + advantage, abilities[frame["away"]].to_numpy()
    table = scipy.special.log_softmax([second, draw + (first + second) / 2, first], axis=0)
    return table[(2 * frame["result"]).astype(int), np.arange(len(frame))]
