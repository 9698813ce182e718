"""Whether games link all the players, so that their abilities can be compared."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linkfit.data.labels import Label
from linkfit.errors import DataError, listing
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.ratings.comparison_graph import ComparisonGraph
from linkfit.ratings.pairing import players_of

_GROUPS_NAMED = 4


def opponents(problem: Problem) -> tuple[Array, Array]:
    """The codes of the first and second players in the rows that are used."""
    pieces: list[Any] = [*problem.raw.part.design.matrices[0].pieces, *problem.model.grouped(problem.rows.part)]
    return next((piece.codes, piece.against) for piece in pieces if piece.against is not None)


def graph_of(problem: Problem) -> ComparisonGraph:
    """Who beat whom in the rows that are used."""
    outcome = [np.asarray(column) for column in problem.raw.part.outcome]
    return ComparisonGraph.of(*opponents(problem), len(players_of(problem.model)), outcome)


def graph_of_choices(problem: Problem) -> ComparisonGraph:
    """The same for contests, in which each row is measured from its choice's winner, who beat it."""
    left, winners = opponents(problem)
    return ComparisonGraph.of(winners, left, len(players_of(problem.model)), [np.zeros(len(left))])


def unlinked_players(graph: ComparisonGraph, players: Sequence[Label]) -> tuple[Label, ...]:
    """Those outside the largest group that chains of games link."""
    islands = graph.islands()
    return tuple(players[i] for i in np.flatnonzero(islands != np.bincount(islands).argmax()).tolist())


def check_linked(graph: ComparisonGraph, players: Sequence[Label], way_out: str) -> None:
    """Refuse players who never meet the others."""
    islands = graph.islands()
    if len(sizes := np.bincount(islands)) == 1:
        return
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
        f"{'; '.join(groups)}. {way_out}"
    )
