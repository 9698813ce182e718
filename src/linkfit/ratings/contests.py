"""Races and ballots as choices: the winner among all the entrants, the second among the rest, and so on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.data.columns import Factor
from linkfit.data.labels import Label
from linkfit.data.sources import Source
from linkfit.data.table import Table
from linkfit.design.sets import runs
from linkfit.errors import DataError
from linkfit.families.proportions import Binomial
from linkfit.formula.evaluation import column_numbers
from linkfit.model.omissions import Omissions
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.types import Array
from linkfit.ratings.reading import as_series, check_spelling

_COLUMNS = ("chosen", "player", "choice")


class Contests(NamedTuple):
    """All that a result of `lf.rankings` holds beyond its model, in plain values. Names are the user's own."""

    contest: str
    player: str
    rank: str
    hierarchical: bool = False
    reference: Label = None
    variances: tuple[float, ...] = ()  # as in `Pairing`

    @property
    def columns(self) -> list[str]:
        return [self.contest, self.player, self.rank]

    def specification(self) -> Specification:
        """A conditional logit of the rows that `Entrants.choices` makes."""
        abilities = "(1 | ability(player))" if self.hierarchical else "ability(player)"
        return Specification.read(f"chosen ~ {abilities} + strata(choice)", Binomial(), Roles(), _COLUMNS)


@dataclass(frozen=True)
class Entrants:
    """The rows that name a contest and a player, contest after contest and best first."""

    table: Table
    rows: Array  # their positions in the table
    contests: Array  # numbered from 0
    players: Factor
    is_ranked: Array
    omitted: Omissions

    @classmethod
    def read(cls, source: Source, setup: Contests) -> "Entrants":
        names = [setup.contest, setup.player]
        table, omitted = source.table(setup.columns, names), Omissions()
        contests, players = map(table.factor, names)
        ranks = column_numbers(table, setup.rank)
        incomplete = omitted.count_missing(table, names)
        rows = np.arange(table.rows) if incomplete is None else np.flatnonzero(~incomplete)
        rows = rows[np.lexsort((ranks[rows], contests.codes[rows]))]
        if not players.declared:
            check_spelling(players, table)
        _check_distinct(table, setup, rows, ranks)
        numbers = np.cumsum(np.diff(contests.codes[rows], prepend=-1) != 0) - 1
        return cls(table, rows, numbers, players[rows], ~np.isnan(ranks[rows]), omitted)

    @cached_property
    def behind(self) -> Array:
        """How many entrants of the same contest come after each one."""
        return np.bincount(self.contests).cumsum()[self.contests] - np.arange(len(self.rows)) - 1

    @cached_property
    def winners(self) -> Array:
        """The entrants who were chosen over someone: one for each choice."""
        return np.flatnonzero(self.is_ranked & (self.behind > 0))

    @property
    def count(self) -> int:
        """The contests that have a choice."""
        return len(np.unique(self.contests[self.winners]))

    def choices(self) -> Table:
        """A row for each entrant who is left at each choice, with the chosen one first."""
        if not len(self.winners):
            raise DataError("No contest has a ranked entrant and another behind them, so there is nothing to rate.")
        sizes = self.behind[self.winners] + 1
        if sizes.sum() > limits.RANKED_COMPARISONS:
            raise DataError(
                f"These rankings make {sizes.sum():,} comparisons, and the limit is {limits.RANKED_COMPARISONS:,}. "
                "Leave out the ranks beyond the first few, whose entrants then count as behind those."
            )
        entrants, choices = runs(self.winners, sizes), np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        chosen = 1.0 * (entrants == self.winners[choices])
        return table_of_choices(self.players[entrants], Factor(choices, range(len(sizes))), chosen)

    def records(self, players: Sequence[Label]) -> Array:
        """Each player's contests, and the share of their opponents that they beat, where the order is known."""
        codes, ranked = self.players.recoded(players).codes, np.bincount(self.contests, self.is_ranked)[self.contests]
        ahead = np.bincount(self.contests)[self.contests] - 1 - self.behind
        beaten, beaten_by = self.behind * self.is_ranked, np.minimum(ahead, ranked)
        used = (codes >= 0) & (beaten + beaten_by > 0)
        games, wins, losses = (
            np.bincount(codes[used], each[used], len(players)) for each in (np.ones(len(codes)), beaten, beaten_by)
        )
        return np.array([games, wins / (wins + losses)])


def table_of_choices(players: Factor, choices: Factor, chosen: Array | None = None, of: Table | None = None) -> Table:
    """The columns of the model's formula. With `of`, they are that table's rows."""
    index = pd.RangeIndex(len(players.codes)) if of is None else of.index
    made: dict[str, Array | Factor] = {
        name: Factor(factor.codes, factor.levels, declared=True)
        for name, factor in {"player": players, "choice": choices}.items()
    }
    made |= {} if chosen is None else {"chosen": chosen}
    series = {name: as_series(column, index) for name, column in made.items()}
    return Table(series, index, locate=None if of is None else of.locate).replaced(made)


def _check_distinct(table: Table, setup: Contests, rows: Array, ranks: Array) -> None:
    """Refuse a tie, or a player who is entered twice. The rows are sorted by contest and rank."""
    contests, players = table.factor(setup.contest), table.factor(setup.player)
    codes = contests.codes[rows]
    if (is_tied := (np.diff(codes) == 0) & (ranks[rows[1:]] == ranks[rows[:-1]])).any():
        first, second = rows[is_tied.argmax() :][:2].tolist()
        raise DataError(
            f"In {setup.contest} {contests.levels[contests.codes[first]]!r}, {table.locate(first)} and "
            f"{table.locate(second)} share the rank {ranks[first]:g}, and the model has no ties. Break the tie or, "
            "if they are the last, leave their ranks empty."
        )
    if (is_twice := pd.Index(codes.astype(np.int64) * len(players.levels) + players.codes[rows]).duplicated()).any():
        row = int(rows[is_twice.argmax()])
        raise DataError(
            f"{players.levels[players.codes[row]]!r} is entered twice in {setup.contest} "
            f"{contests.levels[contests.codes[row]]!r}, as in {table.locate(row)}. Give each contest its own name."
        )
