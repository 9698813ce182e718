"""Plots of a league."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.families.categories import find_category
from linkfit.inference.arguments import check_count
from linkfit.inference.wald import critical_value
from linkfit.present import intervals
from linkfit.present.canvas import Panel
from linkfit.present.figures.curves import MOST_PANELS
from linkfit.present.figures.estimates import interval_note, thinned
from linkfit.present.panels import Curves, Intervals
from linkfit.ratings.rated import Rated
from linkfit.ratings.results import Paired
from linkfit.ratings.summary import INTERVALS_UP_TO

_SCALES = {"logit": "Ability, in log odds", "elo": "Elo rating"}


def ranking(result: Rated, top: int = 30, scale: str = "logit", anchor: Any = None, level: float = 0.95) -> list[Panel]:
    check_count("top", top)
    players = len(result.players)
    table = ranked(result, scale, anchor, level)
    table, remark = thinned(table.head(top))
    remarks = [f"the best {top:,} of {players:,}" if top < players else "", remark]
    return [
        Intervals(
            series={"": table},
            reference=None,
            title="Ranking",
            xlabel=_SCALES[scale],
            note=interval_note(level, *remarks) if table["lower"].notna().any() else "; ".join(filter(None, remarks)),
        )
    ]


def ranked(result: Rated, scale: str = "logit", anchor: Any = None, level: float = 0.95) -> pd.DataFrame:
    """The players, best first. Thousands of them have no intervals, which would take seconds."""
    table = result.ranking(scale, anchor=anchor, level=level, intervals=len(result.players) <= INTERVALS_UP_TO)
    return _as_intervals(table)


def history(
    result: Paired, players: Sequence[Any] | str | None = None, top: int = 5, level: float = 0.95
) -> list[Panel]:
    """The abilities over time of these players, or else of the best few."""
    check_count("top", top)
    if players is None:
        chosen = list(result.abilities.nlargest(top).index)
    else:
        names = [players] if isinstance(players, str) else players
        chosen = [find_category(name, result.players.tolist(), f"There is no player {name!r}.") for name in names]
    table, reach = result.history.set_index("time"), critical_value(level, np.inf)
    series = {}
    for player in chosen:
        rows = table[table["player"] == player]
        series[player] = intervals.of_normals(rows["ability"].to_numpy(), reach * rows["se"].to_numpy(), rows.index)
    return [
        Curves(
            series=series,
            legend="Player",
            title="Abilities over time",
            xlabel=str(result.setup.time),
            ylabel=_SCALES["logit"],
            note=interval_note(level),
        )
    ]


def leaderboards(result: Paired, top: int = 15, scale: str = "logit") -> list[Panel]:
    """A panel for each category of games."""
    check_count("top", top)
    boards = list(result.leaderboards(scale).groupby("category", sort=False))
    some = f"{MOST_PANELS} of {len(boards):,} categories are drawn" if len(boards) > MOST_PANELS else ""
    return [
        Intervals(
            series={"": _as_intervals(table.droplevel(0)).head(top)},
            reference=None,
            title=str(category),
            xlabel=_SCALES[scale],
            note=interval_note(0.95, f"the best {top:,} of {len(table):,}" if top < len(table) else "", some),
        )
        for category, table in boards[:MOST_PANELS]
    ]


def _as_intervals(ranking: pd.DataFrame) -> pd.DataFrame:
    return ranking.rename(columns={"ability": "estimate"}).reindex(columns=intervals.COLUMNS)
