"""Linear maps from a model's unknowns (`unknowns`) to the inputs of each row's mean (`mean_function`)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.design.design import Design
from linkfit.design.matrix import Column, Matrix
from linkfit.inference.estimate import Draws
from linkfit.inference.predictions.mean_function import MeanFunction
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.grouping import GroupColumns

Inputs = dict[int, Value]  # by the input's number; each broadcasts to (draws, rows)


class RowWeights(NamedTuple):
    """One input's weights (totals, columns, rows), for only those columns of the mean that depend on it."""

    columns: list[int]
    values: Array

    @property
    def flat(self) -> Array:
        return self.values.reshape(-1, self.values.shape[-1])


class FixedBlock(NamedTuple):
    """Xβ, for some consecutive columns of one predictor."""

    predictor: int
    start: int
    matrix: Matrix

    def times(self, draws: Draws) -> Iterator[tuple[int, Value]]:
        yield self.predictor, self.matrix.times_each(draws.parameters[:, self.start : self.start + self.matrix.width])

    def sparse(self, draws: Draws) -> Iterator[tuple[int, AnyMatrix]]:
        yield self.predictor, self.matrix.sparse()


class EffectBlock(NamedTuple):
    """Zb, for one grouping factor."""

    factor: int
    start: int
    group: GroupColumns

    def times(self, draws: Draws) -> Iterator[tuple[int, Value]]:
        yield from self.group.times(draws.effects[self.factor], draws.spreads[self.factor])

    def sparse(self, draws: Draws) -> Iterator[tuple[int, AnyMatrix]]:
        return ((j, self.group.sparse(j, draws.spreads[self.factor])) for j in sorted(set(self.group.predictors)))


class VarianceBlock(NamedTuple):
    """The covariances Z Σ Z' that one factor's unknown effects add to the predictors. `right` is the second Z."""

    factor: int
    start: int
    group: GroupColumns
    right: Sequence[Column]
    places: Mapping[tuple[int, int], int]  # the input for each pair of predictors
    everywhere: bool = True  # or else only the effects of new groups are unknown

    def _columns(self, draws: Draws) -> Iterator[tuple[int, int, Value]]:
        """For each entry of Σ that matters: its input, its place in Σ, and its multiplier in each row."""
        group = self.group
        share = group.unknown_share(draws.spreads[self.factor], self.everywhere)
        for entry, (a, b) in enumerate(product(range(len(group.values)), repeat=2)):
            if (pair := (group.predictors[a], group.predictors[b])) in self.places:
                yield self.places[pair], entry, group.values[a] * self.right[b] * share

    def times(self, draws: Draws) -> Iterator[tuple[int, Value]]:
        root = draws.roots[self.factor]
        covariance = (root @ root.swapaxes(1, 2)).reshape(len(root), -1)
        return ((m, covariance[:, entry, None] * column) for m, entry, column in self._columns(draws))

    def sparse(self, draws: Draws) -> Iterator[tuple[int, AnyMatrix]]:
        rows, width = len(self.group.codes), len(self.group.values) ** 2
        for m, entry, column in self._columns(draws):
            entries = np.broadcast_to(column, (1, rows))[0], np.full(rows, entry), np.arange(rows + 1)
            yield m, scipy.sparse.csr_array(entries, shape=(rows, width))


MapBlock = FixedBlock | EffectBlock | VarianceBlock


def fixed_blocks(design: Design) -> list[MapBlock]:
    return [FixedBlock(j, design.starts[j], matrix) for j, matrix in enumerate(design.matrices)]


def group_blocks(
    grouped: Mapping[int, GroupColumns], groups: str, starts: Sequence[int], mean_function: MeanFunction
) -> list[MapBlock]:
    """What some grouping factors, by number, add to the inputs. `starts` is from `unknown_starts`."""
    if groups == "conditional":
        return [EffectBlock(f, starts[f], group) for f, group in grouped.items()]
    places = {pair: m for m, pair in enumerate(mean_function.pairs, len(mean_function.family.parameters))}
    return [VarianceBlock(f, starts[f], group, group.values, places) for f, group in grouped.items() if places]


@dataclass(frozen=True)
class LinearMap:
    """A map in which each input is a sum of blocks times their unknowns, plus an offset. Inputs of 0 are left out."""

    blocks: Sequence[MapBlock]
    offsets: Mapping[int, Column] = field(default_factory=dict)

    def __call__(self, draws: Draws) -> Inputs:
        inputs: Inputs = {m: offset for m, offset in self.offsets.items() if np.ndim(offset) or offset}
        return _added(inputs, self.blocks, draws)

    def moves(self, direction: Draws) -> Inputs:
        """How the predictors change along a direction in the parameters."""
        return _added({}, [block for block in self.blocks if isinstance(block, FixedBlock)], direction)

    def add_totals(self, weights: Mapping[int, RowWeights], draws: Draws, totals: Array) -> None:
        """The transpose: add the gradients of the inputs' weighted totals to `totals` (totals, columns, unknowns)."""
        for block in self.blocks:
            if not isinstance(block, FixedBlock):
                parts = [(m, weights[m].flat @ matrix) for m, matrix in block.sparse(draws) if m in weights]
            else:
                parts = [(m, block.matrix.totals(weights[m].flat)) for m in [block.predictor] if m in weights]
            for m, part in parts:
                span = slice(block.start, block.start + part.shape[1])
                totals[:, weights[m].columns, span] += part.reshape(*weights[m].values.shape[:2], part.shape[1])

    def gradients(self, draws: Draws, size: int) -> dict[int, AnyMatrix]:
        """For each input, the sparse matrix of its gradient in each row."""
        found: dict[int, AnyMatrix] = {}
        for block in self.blocks:
            for m, part in block.sparse(draws):
                placed = widened(part, block.start, size)
                found[m] = found[m] + placed if m in found else placed
        return found


def _added(inputs: Inputs, blocks: Sequence[MapBlock], draws: Draws) -> Inputs:
    for block in blocks:
        for m, values in block.times(draws):
            inputs[m] = inputs[m] + values if m in inputs else values
    return inputs


def widened(matrix: AnyMatrix, start: int, width: int) -> AnyMatrix:
    """A compressed-row matrix as the columns from `start` on of a wider one."""
    return scipy.sparse.csr_array((matrix.data, matrix.indices + start, matrix.indptr), (matrix.shape[0], width))


def rows_scaled(matrix: AnyMatrix, factors: Array | float) -> AnyMatrix:
    """A compressed-row matrix with each row times its own factor."""
    each = np.repeat(np.broadcast_to(factors, matrix.shape[0]), np.diff(matrix.indptr))
    return scipy.sparse.csr_array((matrix.data * each, matrix.indices, matrix.indptr), shape=matrix.shape)
