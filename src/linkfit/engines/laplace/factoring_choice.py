"""Choose how to factorize the curvature H of the group effects, in a fit and in a model that was loaded.

| factors | way |
| one, or nested | a tree, which does not fill in |
| crossed | the largest is eliminated, then any that it is nested in, and the rest is dense |
| linked levels, or many crossed ones that fill in little | a sparse Cholesky factor |
| many crossed ones that would fill in | conjugate gradients, and a stochastic log determinant |
| players' histories that would fill in | the same, with each player's own chain factorized exactly |

Throughout, `shapes` are the factors' (effects, levels), and `links` has the parents of each linked factor's levels.
An `opposed` factor sets two of its levels against each other in a row, so that it cannot be eliminated.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from itertools import accumulate

import numpy as np
import scipy

from linkfit import limits
from linkfit.engines.laplace.factoring import (
    ChainFactoring,
    Coupling,
    EliminationFactoring,
    Factoring,
    NestedFactoring,
    SparseFactoring,
    StochasticFactoring,
    count_stages,
    parents_in_order,
)
from linkfit.linalg import blocks
from linkfit.linalg.chains import ChainPattern, fills_in
from linkfit.linalg.factorizations import Cholesky, Elimination, Factorization, dense
from linkfit.linalg.sparse_cholesky import SparsePattern, is_worth_factorizing
from linkfit.linalg.stochastic import BlockFactorization
from linkfit.numerics.types import AnyMatrix, Array

_SPARSE_TRIED_FROM = 2_000  # the dense rest's size
_DENSE_BORDER = 128  # the same for a loaded model, which does not know whether its factors are nested


def choose_factoring(
    shapes: Sequence[tuple[int, int]],
    couplings: Sequence[Coupling],
    links: Mapping[int, Array],
    parents_of: Callable[[int, int], Array | None],
) -> Factoring:
    """`parents_of(f, g)` gives the level of g in which each level of f lies, if f is nested in g."""
    by_size = sorted(range(len(shapes)), key=lambda f: -shapes[f][1])
    opposed = {each.first for each in couplings if each.first == each.second and not each.is_diagonal}
    nested, parents = [f for f in by_size if f not in opposed and not links][:1], []
    for f in by_size:
        if nested and f not in nested and (found := parents_of(nested[-1], f)) is not None:
            nested.append(f)
            parents.append(found)
    if len(nested) == len(shapes):
        return NestedFactoring(shapes, couplings, nested, links, parents)
    order = nested + [f for f in by_size if f not in nested]
    stages, sizes = count_stages(shapes, order, len(nested)), [math.prod(shapes[f]) for f in order]
    sparse = SparseFactoring(shapes, couplings, order, links)
    way = _way(lambda: sparse.pattern, sizes, stages, links, opposed, _SPARSE_TRIED_FROM)
    if way is EliminationFactoring:
        return EliminationFactoring(shapes, couplings, order, links, stages)
    return sparse if way is SparseFactoring else way(shapes, couplings, order, links)


def factorize_matrix(
    matrix: AnyMatrix,
    shapes: Sequence[tuple[int, int]],
    order: Sequence[int],
    links: Mapping[int, Array],
    opposed: Set[int],
) -> Factorization | None:
    """Factorize an H that is given whole, with the factors in this order. None if it is not positive definite."""
    (pattern, values), ordered = SparsePattern.of(matrix), [shapes[f] for f in order]
    sizes, stages = list(map(math.prod, ordered)), int(order[0] not in opposed)
    way = _way(lambda: pattern, sizes, stages, links, opposed, _DENSE_BORDER + 1)
    if way is SparseFactoring:
        return pattern.factorize(values)
    if way is ChainFactoring:
        return ChainPattern(pattern, parents_in_order(shapes, order, links)).factorize(values)
    if way is StochasticFactoring:
        diagonal = _diagonal_blocks(matrix, ordered)
        off_diagonal = matrix - scipy.sparse.block_diag(list(map(blocks.as_sparse, diagonal)), "csr")
        return BlockFactorization.of(diagonal, off_diagonal)
    if not stages:
        return Cholesky.of(dense(matrix))
    edge = sizes[0]
    border = matrix[:edge, edge:] if sum(sizes[1:]) > _DENSE_BORDER else dense(matrix[:edge, edge:])
    return Elimination.of(_diagonal_blocks(matrix, ordered[:1])[0], border, matrix[edge:, edge:])


def _way(
    pattern: Callable[[], SparsePattern],
    sizes: Sequence[int],
    stages: int,
    links: Mapping[int, Array],
    opposed: Set[int],
    sparse_from: int,
) -> type[Factoring]:
    """The way for factors of these sizes, of which the first `stages` could be eliminated and the rest be dense."""
    if links:
        return ChainFactoring if links.keys() <= opposed and fills_in(pattern()) else SparseFactoring
    leading, rest = sizes[0] if stages else 0, sum(sizes[stages:])
    if rest >= sparse_from and is_worth_factorizing(pattern().rows, pattern().columns, sum(sizes), leading, rest):
        return SparseFactoring
    return StochasticFactoring if rest > limits.DENSE_COEFFICIENTS else EliminationFactoring


def _diagonal_blocks(matrix: AnyMatrix, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Each level's own block, as a stack for each of the first factors."""
    starts = accumulate(map(math.prod, shapes), initial=0)
    places = [start + np.arange(math.prod(shape)).reshape(shape) for start, shape in zip(starts, shapes, strict=False)]
    return [np.array([[matrix[a, b] for b in at] for a in at]) for at in places]
