"""Move the levels of huge factors from among the coefficients to the group effects, with no penalty.

The search for the maximum and its measured information then cover only the other parameters. Given those, the levels
are found with the modes, by one factorization. Only REML counts them in the log determinant.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Matrix, Piece
from linkfit.numerics.types import Array
from linkfit.terms.flat import FlatPenalty
from linkfit.terms.grouping import GroupColumns

HUGE = 300  # levels


@dataclass(frozen=True)
class Absorption:
    """Where an engine's parameters and flat effects lie among a model's parameters."""

    origin: Array  # the model's parameters at the start, from which flat effects are measured
    kept: Array  # the positions of the engine's fixed parameters
    absorbed: Sequence[Array] = ()  # for each flat factor, those of its (effects, levels)

    @classmethod
    def none(cls, size: int) -> "Absorption":
        return cls(np.zeros(size), np.arange(size))

    def places(self, length: int) -> Array:
        """The places in the model's vector of an engine's vector of this length, which may go on to each θ."""
        return np.append(self.kept, len(self.origin) + np.arange(length - len(self.kept)))

    def widened(self, vector: Array) -> Array:
        """An engine's vector as the model's, with zeros for the levels."""
        if not self.absorbed:
            return vector
        wide = np.zeros(len(self.origin) + len(vector) - len(self.kept), vector.dtype)
        wide[self.places(len(vector))] = vector
        return wide

    def narrowed(self, vector: Array) -> Array:
        """The reverse of `widened`."""
        return vector[self.places(len(vector) - len(self.origin) + len(self.kept))] if self.absorbed else vector


def absorb(batch: Batch, origin: Array, free: Array) -> tuple[Batch, list[GroupColumns], Absorption]:
    """The rows without their huge factors, whose part at `origin` joins the offsets; those factors; and the map."""
    design = batch.design
    found: dict[Hashable, list[tuple[int, Piece, Array]]] = {}
    matrices = []
    for j, (matrix, start) in enumerate(zip(design.matrices, design.starts, strict=False)):
        pieces = []
        for piece in matrix.pieces:
            if piece.size >= HUGE and piece.against is None:
                found.setdefault(piece.factor, []).append((j, piece, np.arange(start, start + piece.size)))
            else:
                pieces.append(piece)
            start += piece.size
        matrices.append(Matrix(design.rows, pieces))
    if not found:
        return batch, [], Absorption.none(design.size)
    groups, absorbed = [], [np.array([positions for _, _, positions in uses]) for uses in found.values()]
    for uses, positions in zip(found.values(), absorbed, strict=True):
        predictors, used, _ = zip(*uses, strict=True)
        codes, estimated = used[0].codes, free[positions]
        values = [piece.values * marks[codes] for piece, marks in zip(used, estimated, strict=True)]
        groups.append(GroupColumns(codes, used[0].size, predictors, values, FlatPenalty((), estimated)))
    kept = np.delete(np.arange(design.size), np.concatenate([positions.ravel() for positions in absorbed]))
    levels_alone = origin.copy()
    levels_alone[kept] = 0
    smaller = Design(matrices, design.predictors(levels_alone))
    return Batch(smaller, batch.data), groups, Absorption(origin, kept, absorbed)
