"""The penalty of `(1 + x | group)`: any covariance within blocks of effects, and none between the blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from linkfit.design.matrix import Column
from linkfit.numerics.covariances import TracedMatrix, correlation_root, dot, log_sech_squared
from linkfit.numerics.expressions import Value, exp, total
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array
from linkfit.terms.penalty import Boundary, Constrained, Correlation, Penalty, Spread

_CONCENTRATION = 2.0  # of the default LKJ prior, which keeps correlations from ±1


@dataclass(frozen=True)
class Unstructured(Penalty):
    """θ is the entries of a lower triangular Λ, row by row. Its parameters are the sds and then the correlations."""

    group: str
    blocks: tuple[int, ...]  # of each effect; a block's effects are consecutive
    predictors: tuple[int, ...]
    change: Array | None = field(default=None, compare=False)  # from whitened effects to those that are reported

    @classmethod
    def of(cls, group: str, effects: Sequence[str], blocks: Sequence[int], predictors: Sequence[int]) -> "Unstructured":
        sds = [Spread(f"sd({group}: {effect})", a) for a, effect in enumerate(effects)]
        pairs = [f"cor({group}: {effects[b]}, {effects[a]})" for a, b in _lower_pairs(blocks) if b < a]
        return cls((*sds, *(Correlation(name, _CONCENTRATION) for name in pairs)), group, (*blocks,), (*predictors,))

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The row and column in Λ of each entry of θ."""
        rows, columns = np.array(_lower_pairs(self.blocks)).T
        return rows, columns

    @property
    def correlated(self) -> list[tuple[int, int]]:
        """The pair of effects of each correlation."""
        return [(b, a) for a, b in _lower_pairs(self.blocks) if b < a]

    def values(self, theta: Sequence[Value]) -> list[Value]:
        return list(theta)

    def loadings(self, *values: Value) -> TracedMatrix:
        at = dict(zip(_lower_pairs(self.blocks), values, strict=True))
        return [[at.get((a, b), 0.0) for b in range(len(self.blocks))] for a in range(len(self.blocks))]

    def root(self, theta: Array) -> Array:
        root = np.zeros((*theta.shape[:-1], len(self.blocks), len(self.blocks)))
        root[..., *self.entries] = theta
        return root

    def root_slopes(self, theta: Array) -> Array:
        return self._slopes

    @cached_property
    def _slopes(self) -> Array:
        return self.root(np.eye(self.size))

    def spreads(self, theta: Array) -> Array:
        return self.spreads_of(self.reported(self.root(theta)))

    def spread_slopes(self, theta: Array) -> Array:
        """0 for whatever involves an sd of 0."""
        root, (first, second) = self.reported(self.root(theta)), np.array(self.correlated, int).reshape(-1, 2).T
        sd = np.linalg.norm(root, axis=1)
        inverse = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0)
        scaled = inverse[:, None] * root
        half = inverse[:, None] * self.reported(self._slopes) @ scaled.T
        growth = half.diagonal(axis1=1, axis2=2)  # of each log sd
        correlations = (scaled @ scaled.T)[first, second]
        whole = half[:, first, second] + half[:, second, first]
        turning = whole - correlations * (growth[:, first] + growth[:, second])
        return np.hstack([growth * sd, turning]).T

    def spreads_of(self, roots: Array) -> Array:
        """The sds and correlations (last axis), from any roots of the covariance (last two axes)."""
        covariance = roots @ roots.swapaxes(-1, -2)
        sd = np.sqrt(covariance.diagonal(axis1=-2, axis2=-1))
        with np.errstate(invalid="ignore"):
            correlations = [covariance[..., a, b] / (sd[..., a] * sd[..., b]) for a, b in self.correlated]
        return np.concatenate([sd, *(np.clip(each, -1, 1)[..., None] for each in correlations)], axis=-1)

    def whitened(self, columns: Sequence[Column]) -> tuple[Penalty, list[Column], Array]:
        """Gram and Schmidt's process, on the columns that share a block and a predictor."""
        change, columns = np.eye(len(columns)), list(columns)
        kinds = list(zip(self.blocks, self.predictors, strict=True))
        for a, kind in enumerate(kinds):
            for b in (b for b in range(a) if kinds[b] == kind):
                overlap = float(np.mean(columns[a] * columns[b]))
                columns[a], change[:, a] = columns[a] - overlap * columns[b], change[:, a] - overlap * change[:, b]
            if (norm := math.sqrt(np.mean(columns[a] * columns[a]))) != 1:
                columns[a], change[:, a] = columns[a] / norm, change[:, a] / norm
        return replace(self, change=change), columns, change

    def correlated_sets(self) -> list[Array]:
        return [np.flatnonzero(np.equal(self.blocks, block)) for block in dict.fromkeys(self.blocks)]

    def reported(self, whitened: Array) -> Array:
        return whitened if self.change is None else self.change @ whitened

    def starts(self, scales: Array) -> list[Array]:
        return [np.diag(scales)[self.entries]]

    def boundaries(self) -> list[list[Boundary]]:
        """A column of Λ at 0 or, failing that, its diagonal entry: the rest then only rotates the later columns."""
        rows, columns = self.entries
        chosen = [(np.flatnonzero(columns == c), np.flatnonzero((columns == c) & (rows == c))) for c in set(columns)]
        return [[Boundary(column, column), Boundary(diagonal, column)] for column, diagonal in chosen]

    def describe_boundary(self, root: Array, spreads: Array) -> str:
        if np.linalg.matrix_rank(root / (abs(root).max(axis=1, keepdims=True) + TINY)) == len(root):
            return ""
        return super().describe_boundary(root, spreads) or f"the effects of {self.group!r} are perfectly correlated"

    def constrained(self, z: Sequence[Value]) -> Constrained:
        """A diagonal entry's z is log sd, and another's is Fisher's z of a partial correlation."""
        at = dict(zip(_lower_pairs(self.blocks), z, strict=True))
        sds = [exp(at[a, a]) for a in range(len(self.blocks))]
        logs, matrices = [at[a, a] for a in range(len(sds))], []
        root: dict[tuple[int, int], Value] = {}
        correlations: list[Value] = []
        for block in dict.fromkeys(self.blocks):
            first, size = self.blocks.index(block), self.blocks.count(block)
            pairs = [(a, b) for a in range(size) for b in range(a)]
            lower = correlation_root(size, [at[first + a, first + b] for a, b in pairs])
            minors = [log_sech_squared(at[first + a, first + b]) for a, b in pairs]
            logs += [(size - b) / 2 * minor for (_, b), minor in zip(pairs, minors, strict=True)]
            matrices.append(([len(sds) + len(correlations) + i for i in range(len(pairs))], total(minors)))
            correlations += [dot(lower[a], lower[b]) for a, b in pairs]
            root |= {(first + a, first + b): sds[first + a] * lower[a][b] for a in range(size) for b in range(a + 1)}
        return Constrained([root[pair] for pair in at], sds + correlations, total(logs), matrices)

    def unconstrained(self, start: Array) -> Array:
        return np.diag(np.log(self.root(start).diagonal()))[self.entries]


def _lower_pairs(blocks: Sequence[int]) -> list[tuple[int, int]]:
    return [(a, b) for a in range(len(blocks)) for b in range(a + 1) if blocks[a] == blocks[b]]
