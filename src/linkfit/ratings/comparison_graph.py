"""Who has beaten whom. The graph tells, before any fit, which abilities can be compared and which are finite."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from linkfit.numerics.types import AnyMatrix, Array

_FIRST_LOOK = 12  # games for each player, which as a rule link nearly all of them


@dataclass(frozen=True)
class ComparisonGraph:
    """The players in tiers. In one, chains of wins and draws lead from each to all; between two, one always won."""

    tiers: Array  # each player's
    above: AnyMatrix  # [a, b] is true if a player of tier a beat one of tier b

    @classmethod
    def of(cls, first: Array, second: Array, players: int, outcome: list[Array]) -> Self:
        """`outcome` is one column of codes, or columns of counts, in the order win, loss, draw."""
        count, tiers = players, np.arange(players)
        if (step := len(first) // (_FIRST_LOOK * players)) > 1:
            count, tiers = _components(_arcs(first, second, outcome, slice(None, None, step), players))
            if count == 1:
                return cls(tiers, scipy.sparse.csr_array((1, 1), dtype=bool))
            first, second = tiers.take(first), tiers.take(second)
        arcs = _arcs(first, second, outcome, np.flatnonzero(first != second), count)
        count, merged = _components(arcs)
        winners, losers = (merged[ends] for ends in arcs.nonzero())
        return cls(merged[tiers], _adjacency(winners[winners != losers], losers[winners != losers], count))

    def islands(self) -> Array:
        """For each player, a label shared by all whom some chain of games links."""
        if self.above.shape[0] == 1:
            return self.tiers
        return scipy.sparse.csgraph.connected_components(self.above, directed=False)[1][self.tiers]

    def anchor(self, wanted: int | None = None) -> int:
        """The player from whom to measure: `wanted`, unless that would leave no other ability finite."""
        sizes = np.bincount(self.tiers)
        if wanted is not None and (sizes[self.tiers[wanted]] > 1 or sizes.max() == 1):
            return wanted
        has_won, has_lost = (self.above.sum(axis=axis) > 0 for axis in (1, 0))
        return int(np.argmax((4 * sizes + 2 * has_lost + has_won)[self.tiers]))

    def heights(self) -> Array:
        """For each tier, the length of the longest chain of wins below it."""
        heights, higher = np.zeros(self.above.shape[0]), np.ones(self.above.shape[0], bool)
        while (higher := self.above @ higher).any():
            heights += higher
        return heights

    def escapes(self, origin: int) -> AnyMatrix:
        """Ways (columns) for tiers to move while `origin` stays and no winner falls behind a loser.

        A tier can rise with all those above it, or fall with all those below.
        """
        return scipy.sparse.hstack([_closure(self.above, origin), -_closure(self.above.T, origin)], format="csr")


def _arcs(first: Array, second: Array, outcome: list[Array], rows: Array | slice, count: int) -> AnyMatrix:
    """From each player to those that it beat or drew with, in these rows."""
    first, second, outcome = first[rows], second[rows], [column[rows] for column in outcome]
    if len(outcome) == 1:
        forward, backward = outcome[0] != 1, outcome[0] != 0
    else:
        forward, backward = (side + sum(outcome[2:]) > 0 for side in outcome[:2])
    return _adjacency(np.append(first[forward], second[backward]), np.append(second[forward], first[backward]), count)


def _adjacency(starts: Array, ends: Array, count: int) -> AnyMatrix:
    return scipy.sparse.csr_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))


def _components(arcs: AnyMatrix) -> tuple[int, Array]:
    return scipy.sparse.csgraph.connected_components(arcs, connection="strong")


def _closure(arcs: AnyMatrix, origin: int) -> AnyMatrix:
    """For each node that `origin` does not lead to, a column that marks it and all that lead to it."""
    chosen = np.ones(arcs.shape[0], bool)
    chosen[scipy.sparse.csgraph.breadth_first_order(arcs, origin, return_predecessors=False)] = False
    reached = fresh = scipy.sparse.eye_array(len(chosen), dtype=bool, format="csr")[:, chosen]
    while (fresh := (arcs @ fresh) > reached).nnz:
        reached = reached + fresh
    return reached.astype(float)
