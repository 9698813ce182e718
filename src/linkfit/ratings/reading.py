"""A user's table of games, seen as the columns that the model's formula names."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from linkfit.data import text
from linkfit.data.columns import Factor
from linkfit.data.labels import Label, in_sorted_order
from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import Source
from linkfit.data.table import Table
from linkfit.errors import DataError, suggestion
from linkfit.formula.evaluation import column_numbers
from linkfit.numerics.types import Array
from linkfit.ratings.drift import at_times, years_of
from linkfit.ratings.game_results import MISSING, UNFINISHED, read_results, scores_of
from linkfit.ratings.games import RESULTS
from linkfit.ratings.pairing import ADVANTAGE, Pairing
from linkfit.terms.grouping import refuse_twins


class Games(Source):
    """A source as the formula of a `Pairing` sees it. With `known`, it holds new games for a fit of those players."""

    def __init__(self, source: Source, pairing: Pairing, known: Sequence[Label] | None = None):
        self.source, self.pairing, self.known, self.paths = source, pairing, known, source.paths
        self.originals = {pairing.alias(name): name for name in source.columns}
        if isinstance(pairing.advantage, str):
            self.originals[ADVANTAGE] = pairing.advantage
        self.columns = [*self.originals, ADVANTAGE] if pairing.advantage is True else list(self.originals)
        # What the last reading found.
        self.unfinished, self.is_dated = 0, False
        self.players: Sequence[Label] = ()

    def tables(
        self, wanted: Sequence[str], labels: Collection[str] = (), stream: bool | None = None, every_row: bool = False
    ) -> Partitions[Table]:
        return Whole(self.table(wanted, labels, every_row))

    def table(self, wanted: Sequence[str], labels: Collection[str] = (), every_row: bool = False) -> Table:
        """The user's columns under the formula's names, with the players, results and advantage made ready."""
        pairing, sides = self.pairing, (self.pairing.first, self.pairing.second)
        originals = {name: self.originals[name] for name in wanted if name in self.originals}
        is_timed = pairing.time is not None and (self.known is None or pairing.time in self.source.columns)
        names = list(dict.fromkeys([*sides, *originals.values(), *([str(pairing.time)] if is_timed else [])]))
        if self.known is not None and (absent := [name for name in names if name not in self.source.columns]):
            raise DataError(f"The new data have no column {absent[0]!r}, which the model needs.")
        given = self.source.table(
            names, {*sides, *(originals[name] for name in labels if name in originals)}, every_row
        )
        players = self._players(given)
        rated = _without(players, pairing.unlinked) if self.known is None and pairing.unlinked else players
        if pairing.time is not None:  # a game with no time is one as of the last that was fitted
            years, self.is_dated = years_of(given, pairing.time) if is_timed else (pairing.last_time, pairing.is_dated)
            self._check_kind_of_time()
            rated = at_times(rated, np.broadcast_to(years, given.rows))
        assert rated.against is not None
        made: dict[str, Array | Factor] = {
            pairing.alias(name): Factor(codes, rated.levels, declared=True)
            for name, codes in zip(sides, (rated.codes, rated.against), strict=True)
        }
        if len(pairing.outcome) == 1 and (result := pairing.outcome[0]) in originals.values():
            made[pairing.alias(result)] = self._results(given, result, players)
        if isinstance(pairing.advantage, str):
            made[ADVANTAGE] = column_numbers(given, pairing.advantage)
        elif pairing.advantage:
            made[ADVANTAGE] = np.ones(given.rows)
        series = {name: given.series[original] for name, original in originals.items()}
        series |= {name: as_series(column, given.index) for name, column in made.items()}
        return Table(series, given.index, given.marks, given.locate).replaced(made)

    def _results(self, table: Table, name: str, players: Factor) -> Factor:
        sides = (self.pairing.first, self.pairing.second)
        codes = read_results(name, scores_of(table, name), players, sides, table.locate)
        self.unfinished = int(np.count_nonzero(codes == UNFINISHED))
        return Factor(np.maximum(codes, MISSING, dtype=np.int32), RESULTS, declared=True)

    def _players(self, table: Table) -> Factor:
        """Both columns in one list of players."""
        names = (self.pairing.first, self.pairing.second)
        sides = [table.factor(name) for name in names]
        levels = self.players = _united(sides) if self.known is None else self._with_newcomers(sides, table)
        first, second = (self._codes(table, name, side, levels) for name, side in zip(names, sides, strict=True))
        if (same := first == second).any() and (same := same & (first >= 0)).any():
            row = int(same.argmax())
            raise DataError(
                f"{levels[first[row]]!r} is both {names[0]!r} and {names[1]!r} in {table.locate(row)}, "
                "but a player cannot meet themself. Correct or drop that row."
            )
        players = Factor(first, levels, against=second)
        if self.known is None and not all(side.declared for side in sides):
            check_spelling(players, table)
        return players

    def _with_newcomers(self, sides: Sequence[Factor], table: Table) -> Sequence[Label]:
        """Hierarchical abilities have a distribution, so a player who was not fitted can be forecast too."""
        assert self.known is not None
        if not self.pairing.hierarchical:
            return self.known
        newcomers: dict[Label, None] = {}
        for name, side in zip((self.pairing.first, self.pairing.second), sides, strict=True):
            if (is_new := (side.recoded(self.known).codes < 0) & (side.codes >= 0)).any():
                refuse_twins(name, text.Spellings(self.known), side.levels, side.codes, is_new, table.locate)
                newcomers |= dict.fromkeys(side.levels[code] for code in np.unique(side.codes[is_new]).tolist())
        return [*self.known, *(player for player in newcomers if not _is_blank(player))]

    def _check_kind_of_time(self) -> None:
        if self.known is not None and self.is_dated != self.pairing.is_dated:
            fitted, given = ("dates", "numbers") if self.pairing.is_dated else ("numbers", "dates")
            raise DataError(f"{self.pairing.time!r} holds {given}, but the games that were fitted had {fitted}.")

    def _codes(self, table: Table, name: str, side: Factor, levels: Sequence[Label]) -> Array:
        codes = side.recoded(levels).codes
        if codes.min(initial=0) >= MISSING:
            return codes
        blank = np.array([*map(_is_blank, side.levels), True])[side.codes]
        if (unknown := (codes < 0) & ~blank).any():
            player = side.levels[side.codes[row := int(unknown.argmax())]]
            raise DataError(
                f"{name!r} holds {player!r} in {table.locate(row)}, who is in none of the games that were fitted. "
                f"{suggestion(player, levels)}"
            )
        return np.maximum(codes, MISSING)


def _without(players: Factor, left_out: Sequence[Label]) -> Factor:
    """The games of these players become games with a missing player."""
    assert players.against is not None
    is_out = np.append(pd.Index(players.levels).isin(left_out), False)[players.codes]
    return replace(players, codes=np.where(is_out, MISSING, players.codes).astype(np.int32))


def _is_blank(player: Label) -> bool:
    return isinstance(player, str) and not player.strip()


def _united(sides: Sequence[Factor]) -> list[Label]:
    """If any player's name is text then all are, so that 7 in one column is "7" in the other."""
    players = dict.fromkeys([*sides[0].levels, *sides[1].levels])
    if any(isinstance(player, str) for player in players):
        return sorted(filter(str.strip, dict.fromkeys(map(str, players))))
    return in_sorted_order(list(players))


def check_spelling(players: Factor, table: Table) -> None:
    """Refuse two names that are likely one player's."""
    if players.levels and isinstance(players.levels[0], str) and (pair := text.lookalikes(players.levels)):
        rows = (
            np.argmax((players.codes == code) | (players.against == code)) for code in map(players.levels.index, pair)
        )
        first, second = (f"{name!r} ({table.locate(int(row))})" for name, row in zip(pair, rows, strict=True))
        raise DataError(
            f"The players {first} and {second} differ only in case or spacing. Spell them alike or, "
            "if they are two players, make their columns categorical."
        )


def as_series(column: Array | Factor, index: pd.Index) -> pd.Series:
    if isinstance(column, Factor):
        return pd.Series(pd.Categorical.from_codes(column.codes, column.levels, validate=False), index, copy=False)
    return pd.Series(column, index, copy=False)


class RowsSource(Source):
    """Some rows of a table that has been read already."""

    def __init__(self, table: Table):
        self.data, self.columns, self.paths = table, list(table.series), []

    def table(self, wanted: Sequence[str], labels: Collection[str] = (), every_row: bool = False) -> Table:
        return self.data
