"""Separation: directions along which the likelihood rises for ever, found exactly once a fit gives cause.

A family states bounds on each row's predictors (`Family.all_bounds`). A direction that breaks none of them, and
moves some, is separating. At the point where Newton's method stalled, most bounds are plainly not among
those moved, and their Gram matrix (one pass) leaves only a small space for a linear program to search.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller

import numpy as np
import scipy

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Column
from linkfit.engines import cones
from linkfit.linalg.information import Dense, null_space
from linkfit.model.identification import Identification
from linkfit.model.likelihood import Likelihood, is_loose
from linkfit.model.problem import sum_kernel
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import AnyMatrix, Array

# How far a row is pushed for its limit. If several predictors move, their finite differences must survive.
FAR, _FAR_TOGETHER = 1e30, 1e5
FAR_IN_SETS = 1e3  # the multiple of the direction at which the rows of a set are at their limit
NO_MOVE = 1e-7  # rounding error in a move along a separating direction
_CANCELLED = 1e-8  # a difference that is only rounding error, against the terms that gave it
_WELL_INSIDE = 1e-6  # the least move of any separated row, for a direction that is clear of the sides of the cone


@dataclass(frozen=True)
class Separation:
    """The directions in which the parameters can go to infinity while the likelihood keeps rising."""

    direction: Array  # moves every separated row, by at least 1
    edges: AnyMatrix  # directions (columns) that span the separating ones

    def shifts(self, design: Design, direction: Array | None = None) -> list[Column]:
        """What to add to each predictor to take the rows to their limit."""
        direction = self.direction if direction is None else direction
        noise = NO_MOVE * max(float(abs(direction).max() / abs(self.direction).max()), 1.0)
        return limit_shifts(design.predictors(direction, offsets=False), design.rows, noise)

    def limit(self, batch: Batch) -> Batch:
        if batch.rows_are_independent:
            return replace(batch, design=batch.design.shifted(self.shifts(batch.design)))
        # Within a set the order of the rows' moves matters, and not only their signs.
        return replace(batch, design=batch.design.shifted(batch.design.predictors(FAR_IN_SETS * self.direction, False)))

    def probes(self) -> list[Array]:
        """Other separating directions, as unlike as they can be. A limit on which they differ is not determined."""
        count = self.edges.shape[1]
        if count == 1:
            return []
        weights = np.eye(count) if count <= 24 else 10 ** np.random.default_rng(0).uniform(-4, 0, (12, count))
        edges = self.edges.copy()  # SciPy sorts the indices in place, and these may be read-only
        edges = edges / abs(edges).max(axis=0).toarray() * abs(self.direction).max()
        return [self.direction + 1e3 * (edges @ each) for each in weights]


def at_limit(batches: Partitions[Batch], separation: Separation | None) -> Partitions[Batch]:
    """The rows, with any that are separated at their limit."""
    return batches if separation is None else batches.map(separation.limit)


def limit_shifts(moves: Sequence[Column], rows: int, noise: float = NO_MOVE) -> list[Column]:
    """What takes each predictor to its limit, in rows that a separating direction moves by this much."""
    moving = [j for j, move in enumerate(moves) if np.any(np.abs(move) > noise)]
    shifts: list[Column] = [0.0] * len(moves)
    if moving:
        pushed = _pushed(np.array([np.broadcast_to(moves[j], rows) for j in moving]), noise)
        for j, shift in zip(moving, pushed, strict=True):
            shifts[j] = shift
    return shifts


def _pushed(moves: Array, noise: float) -> Array:
    """Scale each row's moves (predictors, rows) until those that differ are far apart. Ties become exact."""
    sizes = abs(moves)
    order = sizes.argsort(axis=0)
    ranked = np.take_along_axis(sizes, order, axis=0)
    gaps = np.diff(ranked, axis=0, prepend=0.0)
    gaps = np.where(gaps > np.maximum(noise, _CANCELLED * ranked[-1]), gaps, 0.0) / np.maximum(ranked[-1], noise)
    np.put_along_axis(sizes, order, gaps.cumsum(axis=0), axis=0)
    together = np.maximum(_FAR_TOGETHER, 1e2 / gaps.min(axis=0, where=gaps > 0, initial=1.0))
    return np.sign(moves) * sizes * np.where(np.count_nonzero(sizes, axis=0) > 1, together, FAR)


def signs(rises: AnyMatrix) -> Array:
    """Each quantity's limit, from its changes along the edges (a row): 0, ±inf, or NaN if it can go either way."""
    rises = scipy.sparse.csr_array(rises)
    up, down = ((side * rises > 0).sum(axis=1) > 0 for side in (1, -1))
    return np.select([up & down, up, down], [np.nan, np.inf, -np.inf], 0.0)


def cancelled(left: AnyMatrix, right: AnyMatrix) -> AnyMatrix:
    """A sparse product, with 0 wherever the terms cancel to rounding error."""
    product = scipy.sparse.csr_array(left @ right)
    return product * (abs(product) > _CANCELLED * (abs(left) @ abs(right)))


def find_separation(
    likelihood: Likelihood, batches: Partitions[Batch], parameters: Array, order: Array, identified: Identification
) -> tuple[Separation, Array] | None:
    """The separation among the parameters in `order`, and the positions to hold so that the rest are identified.

    The columns of `space` span the directions that move no firm bound. In its coordinates, the rows of `loose`
    are the other bounds, and `inside` is a direction that moves all of those that any direction can.
    """
    batches = batches.map(methodcaller("bounding", parameters))
    firm = sum_kernel(batches, likelihood.firm_bounds(), parameters).matrix
    held, space = null_space(firm, order, identified.norms)
    if not len(held):
        return None
    loose = batches.reduce(partial(_loose_bounds, likelihood, parameters, space), _stacked)
    if not loose.shape[0]:
        return None
    scales = abs(loose).max(axis=0).toarray()
    scales[scales == 0] = 1
    space, loose = space / scales, cones.distinct_rows(loose / scales)
    inside, moved = cones.interior(loose, parameters[held] * scales)
    if not moved.any():
        return None
    if not moved.all():  # the other bounds are equalities after all, and leave a smaller space
        still = loose[~moved]
        kept, inner = null_space(Dense((still.T @ still).toarray()), np.arange(len(held)), np.ones(len(held)))
        held, space, inside = held[kept], cancelled(space, inner), inside[kept]
        loose = cones.distinct_rows(cancelled(loose[moved], inner))
    edges = cones.edges(loose, inside, cancelled(identified.basis.matrix(), space))
    # The sum of the edges is well inside the cone, where the stalled fit may lie close to its side.
    reach = abs(loose @ edges).max(axis=0).toarray()
    balanced = edges @ ((reach > 0) / np.maximum(reach, TINY))
    inside = balanced if (loose @ balanced).min() > _WELL_INSIDE else inside
    return Separation(space @ inside / (loose @ inside).min(), cancelled(space, edges)), held


def _loose_bounds(likelihood: Likelihood, parameters: Array, space: AnyMatrix, whole: Batch) -> AnyMatrix:
    """The bounds that may be separating, as rows in the coordinates of the space."""
    found = [scipy.sparse.csr_array((0, space.shape[1]))]
    for block in whole.design.blocks():
        batch = whole.take(block)
        eta, rows = batch.design.predictors(parameters), batch.design.rows
        matrices = [batch.design.sparse(j) for j in range(len(eta))]
        for bound in likelihood.family.all_bounds(batch.outcome, eta):
            chosen = np.flatnonzero(np.broadcast_to(bound.rows * is_loose(bound, eta), rows))
            if len(chosen):
                combined = sum(sign * matrices[j][chosen] for j, sign in bound.signs.items())
                found.append(_distinct(cancelled(combined, space)))
    return _distinct(scipy.sparse.vstack(found, format="csr"))


def _stacked(first: AnyMatrix, second: AnyMatrix) -> AnyMatrix:
    return _distinct(scipy.sparse.vstack([first, second], format="csr"))


def _distinct(matrix: AnyMatrix) -> AnyMatrix:
    return cones.distinct_rows(matrix, scaled=False)
