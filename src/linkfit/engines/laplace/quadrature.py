"""Adaptive Gauss-Hermite quadrature over one grouping factor's effects."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from linkfit.design.design import COMPILED_ROWS, Batch, Design
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Matrix, Picker, Piece
from linkfit.engines.laplace import kernels
from linkfit.linalg import blocks
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.slices import slices
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns, group_matrices

_WEIGHTLESS = 1e-30  # a node that is left out


@cache
def normal_rule(points: int, dimensions: int = 1) -> tuple[Array, Array]:
    """Nodes (rows) and weights for an average over independent standard normals."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    weights = np.prod(list(product(weights / weights.sum(), repeat=dimensions)), axis=1)
    matters = weights > _WEIGHTLESS
    return np.array(list(product(nodes, repeat=dimensions)))[matters], weights[matters]


class Integral(NamedTuple):
    """The quadrature's value and its derivatives with the nodes held still, and what moving them would add."""

    value: float  # less the -½ log det H that it shares with Laplace's approximation
    fixed: Array  # the gradient in the fixed parameters
    root: Array  # and in Λ
    centre: Array  # in the nodes' centre, the mode
    covariance: Array  # a stack C such that a change in H costs ½ tr(C dH), log det H included


class Quadrature:
    """Each level's integral, by nodes that are centred and scaled at its mode."""

    def __init__(self, likelihood: Likelihood, batch: Batch, group: GroupColumns, random: tuple[int, ...], points: int):
        nodes, weights = normal_rule(points, len(group.values))
        # Small data are repeated, so that one pass serves many nodes.
        passes = -(-len(nodes) // max(1, (COMPILED_ROWS // 2) // batch.design.rows))
        self.copies = copies = -(-len(nodes) // passes)
        padding = passes * copies - len(nodes)
        self.nodes = np.pad(nodes, ((0, padding), (0, 0)))
        self.log_weights = np.append(np.log(weights) + 0.5 * (nodes * nodes).sum(axis=1), [-np.inf] * padding)
        if copies > 1:
            rows = np.tile(np.arange(batch.design.rows), copies)
            codes = (group.codes + group.levels * np.arange(copies, dtype=np.int32)[:, None]).ravel()
            pick = Picker(rows)
            group = group._replace(codes=codes, levels=copies * group.levels, values=[pick(v) for v in group.values])
            batch = batch.take(rows)
        fixed = batch.design
        matrices, (self.place,) = group_matrices([group], fixed.rows, random)
        marker = Matrix(fixed.rows, [Piece(1.0, group.codes, group.levels, factor=("group", 0))])
        offsets = fixed.offsets + (0.0,) * (len(random) + 1)
        self.design = Design([*fixed.matrices, *matrices, marker], offsets, expand=False)
        self.data, self.size = batch.data, fixed.size
        self._totals = kernels.group_totals(likelihood, random)
        self._slopes = kernels.weighted_slopes(likelihood, random)

    def integrate(self, fixed: Array, root: Array, mode: Array, inverse_root: Array) -> Integral:
        """The integral around this mode. `inverse_root` is the stack R with R H R' = I.

        Arrays over nodes are (effects, nodes, levels).
        """
        at = mode[:, None] + np.einsum("bal,kb->akl", inverse_root, self.nodes)
        effects = np.tensordot(root, at, 1)
        spans = slices(len(self.nodes), self.copies)
        logs, slopes = np.empty(at.shape[1:]), np.empty(at.shape)
        for span in spans:
            sums = self._pass(self._totals, fixed, effects[:, span], 0.0)[self.size :]
            logs[span] = sums[self.place.size :].reshape(self.copies, -1)
            slopes[:, span] = sums[self.place].reshape(len(root), self.copies, -1)
        logs += self.log_weights[:, None] - 0.5 * (at * at).sum(axis=0)
        logs[np.isnan(logs)] = -np.inf
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        totals = shares.sum(axis=0)
        shares /= totals
        slopes = np.where(shares > 0, slopes * shares, 0.0)
        pulled = np.tensordot(root.T, slopes, 1) - at * shares
        # The nodes spread by H's Cholesky factor, whose change is the lower half of a symmetric matrix.
        moment = blocks.multiply(inverse_root, np.einsum("akl,kb->abl", pulled, self.nodes))
        half = blocks.transpose(moment) * (np.tri(len(root)) - 0.5 * np.eye(len(root)))[:, :, None]
        middle = np.eye(len(root))[:, :, None] + half + blocks.transpose(half)
        by_fixed = [self._pass(self._slopes, fixed, effects[:, span], shares[span])[: self.size] for span in spans]
        return Integral(
            value=float((top + np.log(totals)).sum()),
            fixed=np.sum(by_fixed, axis=0),
            root=np.einsum("akl,bkl->ab", slopes, at),
            centre=pulled.sum(axis=1),
            covariance=blocks.multiply(blocks.transpose(inverse_root), blocks.multiply(middle, inverse_root)),
        )

    def _pass(self, kernel: Kernel, fixed: Array, effects: Array, marks: Array | float) -> Array:
        parameters = np.empty(self.design.size)
        parameters[: self.size] = fixed
        parameters[self.size + self.place] = effects.reshape(self.place.shape)
        parameters[self.size + self.place.size :] = np.ravel(marks)
        return self.design.sums(kernel, parameters, self.data).vector
