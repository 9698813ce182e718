"""What estimating the spreads adds to the error of a group's estimated effects.

With G the covariance of a level's effects and M their curvature Z'WZ, the estimate moves by T E a when G moves by E.
Here T = (I + G M)⁻¹, and a is the level's score, whose covariance is S = M T. Summed over uncorrelated moves E of one
standard error, T E S E T' is Kackar and Harville's term. It counts twice, as in Prasad and Rao's estimator, because
the conditional variance at estimated spreads is too small by as much again.

The moves are in G and not in its root, so the term does not vanish where a spread is estimated as 0. Each grouping
factor is taken alone, which keeps the work in proportion to its levels.
"""

import math
from typing import NamedTuple

import numpy as np

from linkfit.linalg import blocks
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.penalty import Penalty

_UNSEEN = 1e-10  # an eigenvalue of an information matrix with a unit diagonal, below which the data say nothing


class SpreadCorrection(NamedTuple):
    """A covariance of one factor's effects: each level's own block, less a part of low rank that they all share.

    That part is there because the coefficients take up whatever the levels have in common.
    """

    blocks: Array  # (effects, effects, levels)
    common: Array  # (effects, levels, rank): a root of that part
    df: float  # of sigma, which scales this and the conditional covariance alike; infinite without one

    def between(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """The covariance of the two weighted sums of the flattened effects that each row of these matrices gives."""
        common = self.common.reshape(left.shape[1], self.common.shape[2])
        within = (left @ blocks.as_sparse(self.blocks) * right).sum(axis=1)
        return within - np.einsum("ij,ij->i", left @ common, right @ common)


def spread_correction(penalty: Penalty, root: Array, curvature: Array, rows: float | None) -> SpreadCorrection:
    """Kackar and Harville's term, from the engine's Λ and each level's Z'WZ. With a sigma, `rows` is n - p."""
    values, vectors = np.linalg.eigh(curvature.transpose(2, 0, 1))
    halves = vectors * np.sqrt(np.maximum(values, 0))[:, None]  # of M, which a likelihood's tails can make indefinite
    loaded = root.T @ halves
    sizes, turns = np.linalg.eigh(loaded.mT @ loaded)
    halves = halves @ turns / np.sqrt(1 + np.maximum(sizes, 0))[:, None]
    scores = halves @ halves.mT
    shrinkage = penalty.reported(np.eye(len(root))) @ (np.eye(len(root)) - root @ root.T @ scores)
    moved = np.sqrt(2) * shrinkage @ _moves(penalty, scores, rows)[:, None] @ halves
    common = moved @ halves.mT @ _inverse_root(scores.sum(axis=0))
    spent = np.einsum("ab,lab->", root @ root.T, scores) * (1 - 1 / len(scores))  # by the effects, of the rows
    return SpreadCorrection(
        blocks=np.einsum("klac,klbc->abl", moved, moved),
        common=common.transpose(2, 1, 0, 3).reshape(len(root), len(scores), common.shape[0] * len(root)),
        df=math.inf if rows is None else max(rows - float(spent), 1.0),
    )


def _moves(penalty: Penalty, scores: Array, rows: float | None) -> Array:
    """Uncorrelated moves of G, each one standard error long by the expected information."""
    levels, effects = scores.shape[:2]
    interior = penalty.starts(np.ones(effects))[0]
    directions = penalty.root_slopes(interior) @ penalty.root(interior).T
    directions = directions + directions.mT
    products = scores @ directions[:, None]
    information = np.einsum("klab,mlba->km", products, products)
    if rows is not None:  # sigma is estimated too, and where it is hard to tell from G the data say less of both
        traces = np.einsum("klaa->k", products)
        information -= np.outer(traces, traces) / (rows + effects + 1)
    return np.tensordot(_inverse_root(information * (levels - 1) / levels / 2), directions, (0, 0))


def _inverse_root(information: Array) -> Array:
    """An R for which R R' is a generalized inverse, whatever the units."""
    scale = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    return vectors / np.sqrt(np.where(values > _UNSEEN, values, np.inf)) / scale[:, None]
