"""Plots of a league."""

from typing import Any

import pandas as pd

from linkfit.inference.arguments import check_count
from linkfit.present import intervals
from linkfit.present.canvas import Panel
from linkfit.present.figures.estimates import interval_note, thinned
from linkfit.present.panels import Intervals

_PLAYERS_WITH_INTERVALS = 2_000


def ranking(result: Any, top: int = 30, scale: str = "logit", level: float = 0.95) -> list[Panel]:
    check_count("top", top)
    players = len(result.players)
    table = ranked(result, scale, level)
    table, remark = thinned(table.head(top))
    remarks = [f"the best {top:,} of {players:,}" if top < players else "", remark]
    return [
        Intervals(
            series={"": table},
            reference=None,
            title="Ranking",
            xlabel="Elo rating" if scale == "elo" else "Ability, in log odds",
            note=interval_note(level, *remarks) if table["lower"].notna().any() else "; ".join(filter(None, remarks)),
        )
    ]


def ranked(result: Any, scale: str = "logit", level: float = 0.95) -> pd.DataFrame:
    """The players, best first. Thousands of them have no intervals, which would take seconds."""
    table = result.ranking(scale, level=level, intervals=len(result.players) <= _PLAYERS_WITH_INTERVALS)
    return table.rename(columns={"ability": "estimate"}).reindex(columns=intervals.COLUMNS)
