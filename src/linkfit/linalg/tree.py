"""The factorization of a matrix whose blocks form trees, as those of nested factors do. Nothing fills in.

Each tier has many nodes, and each node has one parent in the next tier. A node's front is the matrix on its own
unknowns and those of all its ancestors. Eliminating the node leaves a matrix on the ancestors, which is added to
its parent's front. Every step works on a whole tier at once, as a stack (`linalg.blocks`).
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from linkfit.linalg import blocks
from linkfit.numerics.types import Array


class TreeCholesky:
    """For each tier: the R with R A R' = I for each node's own block A, and R times its border with its ancestors.

    A vector lists the tiers in turn, each as its flattened (unknowns, nodes).
    """

    def __init__(self, roots: Sequence[Array], halves: Sequence[Array], parents: Sequence[Array]):
        self.roots, self.halves, self.parents = roots, halves, parents

    @classmethod
    def of(cls, fronts: Sequence[Array], parents: Sequence[Array]) -> "TreeCholesky | None":
        """From each tier's own rows of its fronts, (unknowns, those and the ancestors', nodes).

        None if the matrix is not positive definite.
        """
        roots, halves, removed = [], [], None
        for tier, front in enumerate(fronts):
            size = len(front)
            if removed is not None:
                front = front - removed[:size]
            if (root := blocks.inverse_root(front[:, :size])) is None:
                return None
            roots.append(root)
            if tier < len(parents):
                halves.append(half := blocks.multiply(root, front[:, size:]))
                passed = blocks.multiply(blocks.transpose(half), half)
                passed = passed if removed is None else passed + removed[size:, size:]
                count = fronts[tier + 1].shape[2]
                removed = _to_parents(passed.reshape(-1, passed.shape[2]), parents[tier], count)
                removed = removed.reshape(len(passed), len(passed), count)
        return cls(roots, halves, parents)

    def solve(self, right: Array) -> Array:
        reduced, start, removed = [], 0, None
        for tier, root in enumerate(self.roots):
            size, _, count = root.shape
            part = right[start : start + size * count].reshape(size, count, *right.shape[1:])
            start += size * count
            reduced.append(blocks.apply(root, part if removed is None else part - removed[:size]))
            if tier < len(self.parents):
                passed = blocks.apply(blocks.transpose(self.halves[tier]), reduced[-1])
                passed = passed if removed is None else passed + removed[size:]
                removed = _to_parents(passed, self.parents[tier], self.roots[tier + 1].shape[2])
        path = blocks.apply(blocks.transpose(self.roots[-1]), reduced[-1])  # each node's solution, and its ancestors'
        solution = [path]
        for tier in reversed(range(len(self.parents))):
            above = path.take(self.parents[tier], axis=1)
            left = reduced[tier] - blocks.apply(self.halves[tier], above)
            solution.append(blocks.apply(blocks.transpose(self.roots[tier]), left))
            path = np.concatenate([solution[-1], above]) if tier else path
        flat = [part.reshape(part.shape[0] * part.shape[1], *right.shape[1:]) for part in reversed(solution)]
        return np.concatenate(flat) if self.parents else flat[0]

    def logdet(self) -> float:
        return -2 * sum([float(np.log(root.diagonal()).sum()) for root in self.roots])

    @cached_property
    def inverse_fronts(self) -> list[Array]:
        """For each tier, the inverse where its fronts lie."""
        fronts = [blocks.multiply(blocks.transpose(self.roots[-1]), self.roots[-1])]
        for tier in reversed(range(len(self.parents))):
            root, above = self.roots[tier], fronts[0].take(self.parents[tier], axis=2)
            size, gain = len(root), blocks.multiply(blocks.transpose(root), self.halves[tier])
            front = np.empty((size + len(above), size + len(above), root.shape[2]))
            front[size:, size:], front[:size, size:] = above, -blocks.multiply(gain, above)
            front[size:, :size] = blocks.transpose(front[:size, size:])
            front[:size, :size] = blocks.multiply(blocks.transpose(root), root) - blocks.multiply(
                gain, front[size:, :size]
            )
            fronts.insert(0, front)
        return fronts


def _to_parents(values: Array, parents: Array, count: int) -> Array:
    """Sum (rows, nodes, ...) into (rows, parents, ...)."""
    width = math.prod(values.shape[2:])
    places = parents if width == 1 else (parents[:, None] * width + np.arange(width)).ravel()
    sums = [np.bincount(places, row.ravel(), count * width) for row in values]
    return np.array(sums, float).reshape(len(values), count, *values.shape[2:])
