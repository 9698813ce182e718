"""From a user's table of games to the formula and the columns that the engines read."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data import text
from linkfit.data.columns import Factor
from linkfit.data.labels import Label, in_sorted_order
from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import Source
from linkfit.data.table import Table, from_frame
from linkfit.errors import DataError, listing, suggestion
from linkfit.formula.evaluation import Evaluator
from linkfit.formula.syntax import name_node, quoted
from linkfit.model.model import Model
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.ratings.comparison_graph import ComparisonGraph
from linkfit.ratings.game_results import MISSING, UNFINISHED, read_results, scores_of
from linkfit.ratings.games import RESULTS

ADVANTAGE = "advantage"  # the coefficient, and so the column that it multiplies
_GROUPS_NAMED = 4


class Pairing(NamedTuple):
    """All that a paired result holds beyond its base, in plain values. Names are the user's own."""

    first: str
    second: str
    outcome: tuple[str, ...]  # the column of results, or those of the counts
    advantage: bool | str = True
    covariates: str | None = None
    hierarchical: bool = False
    reference: Label = None
    unfinished: int = 0  # games left out
    # In a hierarchical fit, the variance of each ability's difference from the reference's, given the parameters.
    variances: tuple[float, ...] = ()

    def alias(self, column: str) -> str:
        """What formulas call a column. They cannot spell a backtick, and the advantage has a column of its own."""
        return f"{column} (column)" if column == ADVANTAGE and self.advantage else column.replace("`", "'")

    def formula(self) -> str:
        first, second, *outcome = (quoted(self.alias(name)) for name in (self.first, self.second, *self.outcome))
        abilities, covariates = f"ability({first}, {second})", (self.covariates or "").strip().removeprefix("~")
        terms = [f"(1 | {abilities})" if self.hierarchical else abilities]
        if self.advantage:
            terms.append(ADVANTAGE)
        if covariates:
            terms.append(f"({covariates})")
        left = f"cbind({', '.join(outcome)})" if len(outcome) > 1 else outcome[0]
        return f"{left} ~ {' + '.join(terms)} - 1"


def players_of(model: Model) -> Sequence[Label]:
    for name, node in model.spec.variables.items():
        if node.calls("ability"):
            return model.shapes[name]  # type: ignore[return-value]
    return next(grouping.levels for grouping in model.groupings if grouping.players)


def group_of_players(model: Model) -> int:
    """Which grouping holds hierarchical abilities."""
    return [grouping.players for grouping in model.groupings].index(True)


def opponents(problem: Problem) -> tuple[Array, Array]:
    """The codes of the first and second players in the rows that are used."""
    pieces: list[Any] = [*problem.raw.part.design.matrices[0].pieces, *problem.model.grouped(problem.rows.part)]
    return next((piece.codes, piece.against) for piece in pieces if piece.against is not None)


def graph_of(problem: Problem) -> ComparisonGraph:
    outcome = [np.asarray(column) for column in problem.raw.part.outcome]
    return ComparisonGraph.of(*opponents(problem), len(players_of(problem.model)), outcome)


def linked_graph(problem: Problem) -> ComparisonGraph:
    """The graph of games, or a refusal if some players never meet the others."""
    players, graph = players_of(problem.model), graph_of(problem)
    islands = graph.islands()
    if len(sizes := np.bincount(islands)) == 1:
        return graph
    # The small groups come first, since they are the likely mistakes.
    *smaller, largest = np.argsort(sizes, kind="stable")
    groups = [
        f"{sizes[g]:,} players ({listing((players[i] for i in np.flatnonzero(islands == g).tolist()), 4)})"
        for g in [*smaller[: _GROUPS_NAMED - 1], largest]
    ]
    if len(sizes) > len(groups):
        groups.append("and others")
    raise DataError(
        f"The players fall into {len(sizes):,} groups that never meet, so their abilities cannot be compared: "
        f"{'; '.join(groups)}. Fit each group alone, or add games between them."
    )


def tabulated(problem: Problem) -> Problem:
    """The same likelihood from one row, with its frequency, for each kind of game."""
    rows, spec = problem.rows.part, problem.model.spec
    times = "+".join(columns := spec.columns())  # a name that no column has
    games = rows.table.frame()[columns].iloc[slice(None) if rows.kept is None else rows.kept]
    games[times] = 1.0 if rows.frequencies is None else rows.frequencies
    kinds = games.groupby(columns, observed=True, as_index=False)[times].sum()
    spec = replace(spec, roles=spec.roles._replace(frequencies=times))
    return Problem.read(spec, Whole(from_frame(kinds, spec.columns())))


class Games(Source):
    """A source as the formula of a `Pairing` sees it. With `known`, any other player is an error."""

    def __init__(self, source: Source, pairing: Pairing, known: Sequence[Label] | None = None):
        self.source, self.pairing, self.known, self.paths = source, pairing, known, source.paths
        self.originals = {pairing.alias(name): name for name in source.columns}
        if isinstance(pairing.advantage, str):
            self.originals[ADVANTAGE] = pairing.advantage
        self.columns = [*self.originals, ADVANTAGE] if pairing.advantage is True else list(self.originals)
        self.unfinished = 0

    def tables(
        self, wanted: Sequence[str], labels: Collection[str] = (), stream: bool | None = None, every_row: bool = False
    ) -> Partitions[Table]:
        return Whole(self.table(wanted, labels, every_row))

    def table(self, wanted: Sequence[str], labels: Collection[str] = (), every_row: bool = False) -> Table:
        pairing, sides = self.pairing, (self.pairing.first, self.pairing.second)
        originals = {name: self.originals[name] for name in wanted if name in self.originals}
        names = list(dict.fromkeys([*sides, *originals.values()]))
        if self.known is not None and (absent := [name for name in names if name not in self.source.columns]):
            raise DataError(f"The new data have no column {absent[0]!r}, which the model needs.")
        given = self.source.table(
            names, {*sides, *(originals[name] for name in labels if name in originals)}, every_row
        )
        players = self._players(given)
        assert players.against is not None
        made: dict[str, Array | Factor] = {
            pairing.alias(name): Factor(codes, players.levels, declared=True)
            for name, codes in zip(sides, (players.codes, players.against), strict=True)
        }
        if len(pairing.outcome) == 1 and (result := pairing.outcome[0]) in originals.values():
            made[pairing.alias(result)] = self._results(given, result, players)
        if isinstance(pairing.advantage, str):
            made[ADVANTAGE] = Evaluator(given, {}).numbers(name_node(pairing.advantage))
        elif pairing.advantage:
            made[ADVANTAGE] = np.ones(given.rows)
        series = {name: given.series[original] for name, original in originals.items()}
        series |= {name: _as_series(column, given.index) for name, column in made.items()}
        return Table(series, given.index, given.marks, given._locate).replaced(made)

    def _results(self, table: Table, name: str, players: Factor) -> Factor:
        codes = read_results(name, scores_of(table, name), players, table.locate)
        self.unfinished = int(np.count_nonzero(codes == UNFINISHED))
        return Factor(np.maximum(codes, MISSING, dtype=np.int32), RESULTS, declared=True)

    def _players(self, table: Table) -> Factor:
        """Both columns in one list of players."""
        names = (self.pairing.first, self.pairing.second)
        sides = [table.factor(name) for name in names]
        levels = _united(sides) if self.known is None else self.known
        first, second = (self._codes(table, name, side, levels) for name, side in zip(names, sides, strict=True))
        if (same := first == second).any() and (same := same & (first >= 0)).any():
            row = int(same.argmax())
            raise DataError(
                f"{levels[first[row]]!r} is both {names[0]!r} and {names[1]!r} in {table.locate(row)}, "
                "but a player cannot meet themself. Correct or drop that row."
            )
        players = Factor(first, levels, against=second)
        if self.known is None and not all(side.declared for side in sides):
            _check_spelling(players, table)
        return players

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


def _is_blank(player: Label) -> bool:
    return isinstance(player, str) and not player.strip()


def _united(sides: Sequence[Factor]) -> list[Label]:
    """If any player's name is text then all are, so that 7 in one column is "7" in the other."""
    players = dict.fromkeys([*sides[0].levels, *sides[1].levels])
    if any(isinstance(player, str) for player in players):
        return sorted(filter(str.strip, dict.fromkeys(map(str, players))))
    return in_sorted_order(list(players))


def _check_spelling(players: Factor, table: Table) -> None:
    if players.levels and isinstance(players.levels[0], str) and (pair := text.lookalikes(players.levels)):
        rows = (
            np.argmax((players.codes == code) | (players.against == code)) for code in map(players.levels.index, pair)
        )
        first, second = (f"{name!r} ({table.locate(int(row))})" for name, row in zip(pair, rows, strict=True))
        raise DataError(
            f"The players {first} and {second} differ only in case or spacing. Spell them alike or, "
            "if they are two players, make both columns categorical."
        )


def _as_series(column: Array | Factor, index: pd.Index) -> pd.Series:
    if isinstance(column, Factor):
        return pd.Series(pd.Categorical.from_codes(column.codes, column.levels, validate=False), index, copy=False)
    return pd.Series(column, index, copy=False)
