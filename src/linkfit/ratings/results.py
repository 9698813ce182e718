"""The numbers of `lf.paired`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.labels import Label, has_separated_digits
from linkfit.data.partitions import Partitions
from linkfit.data.sources import open_data
from linkfit.data.table import Table
from linkfit.errors import OptionError
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.numerics.types import Array
from linkfit.ratings import tables
from linkfit.ratings.drift import Histories, as_dates
from linkfit.ratings.games import RESULTS
from linkfit.ratings.leaderboard import ELO_PER_LOGIT, Leaderboard
from linkfit.ratings.league import League
from linkfit.ratings.pairing import Pairing, players_of
from linkfit.ratings.rated import Rated
from linkfit.ratings.reading import Games
from linkfit.results.base import threaded


def _with_no_draws(chances: pd.DataFrame) -> pd.DataFrame:
    """Add a chance of 0 for a draw, which is NaN where the other chances are."""
    if chances.columns.nlevels == 1:
        return chances.assign(draw=0 * chances["win"])
    return pd.concat({part: _with_no_draws(chances[part]) for part in chances.columns.unique(0)}, axis=1)


class Paired(Rated):
    """What fits and posteriors of games share."""

    setup: Pairing

    def __init__(
        self,
        *parts: Any,
        setup: Pairing,
        records: Array | None = None,
        categories: Mapping[Label, Leaderboard] | None = None,
    ):
        super().__init__(*parts, setup=setup, records=records)
        self.categories = categories or {}

    @cached_property
    def players(self) -> pd.Index:
        """The players, in the order of `abilities`."""
        return pd.Index(self.setup.players or players_of(self.model), name="player")

    @property
    def formula(self) -> str:
        """The model in the user's own columns."""
        pairing = self.setup
        covariates = f", with {pairing.covariates}" if pairing.covariates else ""
        return f"{', '.join(pairing.outcome)} of {pairing.first} against {pairing.second}{covariates}"

    @property
    def _elo_unit(self) -> float:
        """Draws flatten the expected score: between near equals, its slope in the lead is 2 / (2 + exp(draw))."""
        return ELO_PER_LOGIT * (2 / (2 + np.exp(self.coef["draw"])) if self.family.constants else 1.0)

    def _count_records(self) -> Array:
        games = self.require_rows("ranking()")
        by_pair = games.by_pair if isinstance(games, League) else None
        return tables.records(by_pair or games, self._owners, len(self.players))

    def leaderboards(self, scale: str = "logit", *, anchor: Any = None) -> pd.DataFrame:
        """The `ranking` within each level of `by=`, from that category's games alone, by (category, player).

        A category in which the anchor has no games has the usual origin.
        """
        if not self.categories:
            raise OptionError("leaderboards() needs a fit with by=, the column that gives each game's category.")
        self.leaderboard(intervals=False).scaled(scale, anchor)  # refuses an anchor who is no player
        boards = {
            name: board.scaled(scale, anchor if anchor and str(anchor[0]) in map(str, board.table.index) else None)
            for name, board in self.categories.items()
        }
        return pd.concat(boards, names=["category"])

    # Abilities over time

    @property
    def _histories(self) -> Histories:
        if self.setup.time is None:
            raise OptionError("These abilities are constant. For a history, fit with time=.")
        histories = self.model.groupings[self._group]
        assert isinstance(histories, Histories)
        return histories

    @cached_property
    def _owners(self) -> Array:
        """For each level that has an ability, its player's number."""
        if self.setup.time is None:
            return np.arange(len(self.players))
        return self.players.map(str).get_indexer(self._histories.series)

    @cached_property
    def _in_time_order(self) -> Array:
        return np.lexsort((self._histories.times, self._owners))

    @cached_property
    def _latest(self) -> Array:
        """For each player, the level of their last games."""
        return self._in_time_order[np.bincount(self._owners).cumsum() - 1]

    @property
    def _origin_weights(self) -> Array:
        """The weights of the latest abilities in the value that they are measured from."""
        count = len(self.players)
        return np.full(count, 1 / count) if self._origin is None else 1.0 * (np.arange(count) == self._origin)

    def _level_estimates(self) -> tuple[Array, Array]:
        """Each player's ability at each of their times, and its standard error."""
        raise NotImplementedError

    @property
    @threaded
    def history(self) -> pd.DataFrame:
        """With `time=`: for each `player` and each `time` at which they played, the `ability` and its `se`."""
        order, times = self._in_time_order, self._histories.times
        ability, se = self._level_estimates()
        time = as_dates(times[order]) if self.setup.is_dated else times[order]
        columns = {"player": self.players[self._owners[order]], "time": time, "ability": ability[order]}
        return pd.DataFrame(columns | {"se": se[order]})

    # Games

    def _games(self, data: Any) -> Games:
        players, sides = self.players.tolist(), {self.setup.first, self.setup.second}
        text = self.model.text_columns | (sides if has_separated_digits(players) else set())
        return Games(open_data(data, text), self.setup, players)

    def _tables(self, data: Any, *arguments: Any, **options: Any) -> Partitions[Table]:
        return super()._tables(self._games(data), *arguments, **options)

    def log_score(self, data: Any) -> float:
        """The mean log probability of the results of held-out games; higher is better."""
        return super().log_score(self._games(data))

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        """The first player's chances of a `win`, a `loss` and a `draw`, even in a league that has had no draws."""
        blocks = super()._predictions(data, options)
        return (
            blocks.map(_with_no_draws)
            if options.kind == "response" and "draw" not in self.family.form.categories
            else blocks
        )

    @threaded
    def crosstable(self, *, ordered: bool = False) -> pd.DataFrame:
        """For each `player` and `opponent` who met: `games`, `win`, `loss`, `draw`, and `expected_win` and so on.

        Each pair is listed from both sides. With `ordered`, `player` is always the first player.
        """
        rows = self.require_rows("crosstable()")
        chances = self.predict()[list(RESULTS)].to_numpy()
        return tables.crosstable(rows, self.players, self._owners, chances, ordered)
