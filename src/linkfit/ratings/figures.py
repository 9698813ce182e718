"""Plots of a league."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import OptionError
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
    """The best players, each with the interval of their ability."""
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
        chosen = _found(players, result.players.tolist(), "player")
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


def leaderboards(
    result: Paired, top: int = 15, scale: str = "logit", categories: Sequence[Any] | str | None = None
) -> list[Panel]:
    """A panel for each of these categories of games, or else for the first few."""
    check_count("top", top)
    boards, known = result.leaderboards(scale), list(result.categories)
    chosen = known[:MOST_PANELS] if categories is None else _found(categories, known, "category")
    some = f"{MOST_PANELS} of {len(known):,} categories" if categories is None and len(known) > MOST_PANELS else ""
    return [
        Intervals(
            series={"": _as_intervals(table).head(top)},
            reference=None,
            title=str(category),
            xlabel=_SCALES[scale],
            note=interval_note(0.95, f"the best {top:,} of {len(table):,}" if top < len(table) else "", some),
        )
        for category, table in zip(chosen, map(boards.xs, chosen), strict=True)
    ]


def _found(names: Sequence[Any] | str, known: Sequence[Any], kind: str) -> list[Any]:
    """One name or several, each spelled as the known one is."""
    if not len(listed := np.ravel(np.array(names, object))):
        raise OptionError(f"Name at least one {kind}, or leave that option out.")
    return [find_category(name, known, f"There is no {kind} {name!r}.") for name in listed]


def _as_intervals(ranking: pd.DataFrame) -> pd.DataFrame:
    return ranking.rename(columns={"ability": "estimate"}).reindex(columns=intervals.COLUMNS)
