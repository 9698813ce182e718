"""Assemble the information of a design with several huge factors, whose products with one another are not summed."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit.design.assembly import BorderedBlocks, block_of, coordinates, is_huge
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Matrix, Slot
from linkfit.design.products import Product
from linkfit.linalg.components import Placement
from linkfit.linalg.crossed import Crossed
from linkfit.linalg.incidence import Incidence
from linkfit.numerics.types import Array

_CROSSED_FROM = 1_000  # columns of factors beside the largest; a dense block of fewer is quick to factorize
_FEWEST_LEVELS = 50  # of a factor that is kept as its codes; each column of a smaller one costs a solve


class FactorUse(NamedTuple):
    """A factor's place in one predictor."""

    factor: Hashable
    levels: int
    is_plain: bool  # its columns are 0 and 1, rather than a slope for each level


def crossed_factors(uses: Sequence[FactorUse], size: int) -> list[Hashable]:
    """The factors to leave as codes in a design of this many columns, largest first. Usually there are none."""
    uses = sorted(uses, key=lambda use: -use.levels)
    plain = [use for use in uses if use.is_plain and use.levels >= _FEWEST_LEVELS]
    if not plain or not is_huge(plain[0].levels, size):
        return []
    beside = sum(use.levels for use in plain if use.factor != plain[0].factor)
    # The bordered form eliminates the largest factor's slopes with it, and here they would be dense.
    sloped = sum(use.levels for use in uses if not use.is_plain and use.factor == uses[0].factor)
    return list(dict.fromkeys(use.factor for use in plain)) if beside >= max(_CROSSED_FROM, 10 * sloped) else []


class CrossedAssembler:
    """Fills the crossed form: the factors' block is the rows' weights, and only the other products are summed."""

    def __init__(self, matrices: Sequence[Matrix], starts: Sequence[int], factors: Sequence[Hashable]):
        self.starts = starts
        self._slots = [{s.factor: s for s in m.slots if _is_plain(s) and s.factor in factors} for m in matrices]
        self._factors = [next(slots[factor] for slots in self._slots if factor in slots) for factor in factors]
        self._predictors = [j for j, slots in enumerate(self._slots) if slots]
        size = starts[-1]

        def positions(j: int, factor: Slot) -> Array:
            slot = self._slots[j].get(factor.factor)
            return np.full(factor.size, size) if slot is None else starts[j] + slot.start + np.arange(slot.size)

        levels = np.column_stack([np.concatenate([positions(j, f) for f in self._factors]) for j in self._predictors])
        constants = [
            start + position
            for start, matrix in zip(starts, matrices, strict=False)
            for position, column in zip(matrix.panel.positions, matrix.panel.columns, strict=True)
            if isinstance(column, float)
        ]
        rest = np.delete(np.arange(size), levels[levels < size])
        self.placement = Placement(size, levels, rest, np.array(constants, np.int64))
        self._place = self.placement.scattered(np.append(np.arange(levels.size), np.arange(len(rest))))

    @classmethod
    def of(cls, matrices: Sequence[Matrix], starts: Sequence[int]) -> "CrossedAssembler | None":
        """None unless the design has several huge factors."""
        if any(piece.against is not None for matrix in matrices for piece in matrix.pieces):
            return None
        uses = [FactorUse(slot.factor, slot.size, _is_plain(slot)) for matrix in matrices for slot in matrix.slots]
        factors = crossed_factors(uses, starts[-1])
        return cls(matrices, starts, factors) if factors else None

    @cached_property
    def _incidence(self) -> Incidence:
        return Incidence([slot.codes for slot in self._factors], [slot.size for slot in self._factors])

    def is_coded(self, predictor: int, part: object) -> bool:
        """Whether this part of a predictor's matrix is one of the factors that are left as codes."""
        return isinstance(part, Slot) and self._slots[predictor].get(part.factor) is part

    def __call__(
        self, kernel: Kernel, products: Sequence[Product], values: Sequence[Array], weights: Sequence[Array]
    ) -> Crossed:
        """`weights` are the kernel's matrix outputs, row by row."""
        incidence, placement, count = self._incidence, self.placement, len(self._predictors)
        stack = np.zeros((incidence.rows, count, count))
        for pair, weight in zip(kernel.matrix, weights, strict=True):
            if set(pair).issubset(self._predictors):
                a, b = map(self._predictors.index, pair)
                weight.take(incidence.order, out=stack[:, a, b], mode="wrap")  # the default mode copies twice
                if a != b:
                    stack[:, b, a] = stack[:, a, b]
        parts = BorderedBlocks(placement.levels.size, len(placement.rest))
        for product, value in zip(products, values, strict=True):
            sides = (product.left, product.right)
            block = block_of(product, value, *(self._place[coordinates(side, self.starts)] for side in sides))
            parts.add(block, self.is_coded(*product.left), self.is_coded(*product.right))
        return Crossed(placement, ((incidence, stack),), parts.border(), parts.rest())


def _is_plain(slot: Slot) -> bool:
    return isinstance(slot.values, float) and slot.values == 1
