"""A ranking on the logit scale, and the same in Elo points or from an anchor."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.labels import Label, as_label
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.families.categories import find_category

ELO_PER_LOGIT = 400 / math.log(10)
_ELO_ORIGIN = 1500.0
_RATINGS = ["ability", "lower", "upper"]


class Leaderboard(NamedTuple):
    """The players, best first, and the Elo points that a unit of ability is worth among them."""

    table: pd.DataFrame
    elo_unit: float

    def scaled(self, scale: str = "logit", anchor: Any = None) -> pd.DataFrame:
        """The table on this scale. `anchor` is a player and their rating, to which every rating is moved alike."""
        check_choice("scale", scale, ("logit", "elo"))
        unit, origin = (self.elo_unit, _ELO_ORIGIN) if scale == "elo" else (1.0, 0.0)
        if not unit > 0:
            raise FitError("The chance of a draw has no estimate below 1, so there is no Elo scale. Use ties='half'.")
        table = self.table.copy()
        if anchor is not None:
            player, rating = self._anchor(anchor)
            origin = rating - unit * table.at[player, "ability"]
        for name in table.columns.intersection(_RATINGS):
            table[name] = origin + unit * table[name]
        return table.assign(se=unit * table["se"]) if "se" in table else table

    def _anchor(self, anchor: Any) -> tuple[Label, float]:
        is_pair = isinstance(anchor, list | tuple) and len(anchor) == 2
        if not (is_pair and isinstance(anchor[1], Real) and math.isfinite(anchor[1])):
            raise OptionError(f"anchor= takes a player and their rating, such as ('Carlsen', 2800), not {anchor!r}.")
        player = find_category(
            as_label(anchor[0]), self.table.index.tolist(), f"The anchor {anchor[0]!r} is not rated."
        )
        if not np.isfinite(self.table.at[player, "ability"]):
            raise FitError(f"The anchor {player!r} has no finite ability. Choose another, or use hierarchical=True.")
        return player, float(anchor[1])
