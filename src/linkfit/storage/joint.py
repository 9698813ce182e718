"""The precision H of all the standardized group effects, which gives the errors of predictions that use them."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import scipy

from linkfit import limits
from linkfit.errors import ModelFileError
from linkfit.inference.estimate import GroupEstimate, JointEffects
from linkfit.linalg import blocks
from linkfit.linalg.chains import ChainPattern, fills_in
from linkfit.linalg.factorizations import Cholesky, Elimination, Factorization, dense
from linkfit.linalg.sparse_cholesky import SparsePattern, is_worth_factorizing
from linkfit.linalg.stochastic import BlockFactorization
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.storage.archive import Reader, Writer, require
from linkfit.terms.grouping import Grouping
from linkfit.terms.markov import Markov

_DENSE_BORDER = 128  # columns


def store_joint(joint: JointEffects, arrays: Writer) -> None:
    """The upper triangle, with the effects in the model's order."""
    ordered = scipy.sparse.csr_array(joint.precision())[joint.places][:, joint.places]
    arrays.put("joint/precision", scipy.sparse.triu(ordered, format="csr"))


def restore_joint(groupings: Sequence[Grouping], groups: Sequence[GroupEstimate], arrays: Reader) -> JointEffects:
    """`groups` may go on beyond the groupings, to the levels of huge factors."""
    sizes = [group.modes.size for group in groups]
    size = sum(sizes)
    if arrays.has("joint/places"):
        places = arrays.indices("joint/places", size, size)
        require(np.bincount(places, minlength=size).all(), "joint/places lists an effect twice")
        upper = partial(_from_factors, *_version_1_factors(arrays, size, len(groups)), places)
    else:
        stored = arrays.sparse("joint/precision", size, size)
        require((stored.diagonal() > 0).all(), "joint/precision is singular")
        upper = partial(scipy.sparse.csr_array, stored)
    # The largest factor is eliminated first, where that leaves a rest that can be dense.
    opposed = [f for f, grouping in enumerate(groupings) if grouping.players]
    first = int(np.argmax([0 if f in opposed else group.modes.shape[1] for f, group in enumerate(groups)]))
    links = {f: each.penalty.links.parents for f, each in enumerate(groupings) if isinstance(each.penalty, Markov)}
    order = np.argsort(np.repeat(np.arange(len(sizes)) != first, sizes), kind="stable")
    shapes = [groups[f].modes.shape for f in sorted(range(len(groups)), key=lambda f: f != first)]
    precision = partial(_symmetric, upper, order)
    factorize = partial(_factorize, precision, shapes, first not in opposed, bool(links))
    places = np.argsort(order)
    if links and links.keys() <= set(opposed):
        parents = np.concatenate([sum(sizes[:f]) + links.get(f, np.arange(count)) for f, count in enumerate(sizes)])
        factorize = partial(_factorize_histories, precision, places[parents[order]])
    return JointEffects(factorize, precision, places, groups)


def _symmetric(upper: "partial[AnyMatrix]", order: Array) -> AnyMatrix:
    half = upper()
    return scipy.sparse.csr_array(half + scipy.sparse.triu(half, 1).T)[order][:, order]


def _factorize(
    precision: "partial[AnyMatrix]", shapes: Sequence[tuple[int, ...]], has_leader: bool, is_linked: bool
) -> Factorization:
    """`shapes` are the factors' (effects, levels). A leader comes first, and its levels share no row."""
    matrix, edge = precision(), math.prod(shapes[0]) * has_leader
    size, (rows, columns) = matrix.shape[0], scipy.sparse.triu(matrix, format="coo").coords
    factor: Factorization | None
    if is_linked or (size - edge > _DENSE_BORDER and is_worth_factorizing(rows, columns, size, edge, size - edge)):
        factor = SparsePattern.factorize_matrix(matrix)
    elif size - edge > limits.DENSE_COEFFICIENTS:
        diagonal = _diagonal_blocks(matrix, shapes)
        within = scipy.sparse.block_diag([blocks.as_sparse(stack) for stack in diagonal], "csr")
        factor = BlockFactorization.of(diagonal, matrix - within)
    elif has_leader:
        border = matrix[:edge, edge:] if size - edge > _DENSE_BORDER else dense(matrix[:edge, edge:])
        factor = Elimination.of(_diagonal_blocks(matrix, shapes[:1])[0], border, matrix[edge:, edge:])
    else:
        factor = Cholesky.of(dense(matrix))
    return _checked(factor)


def _factorize_histories(precision: "partial[AnyMatrix]", parents: Array) -> Factorization:
    """For players' abilities over time, in the way that the fit chose."""
    pattern, values = SparsePattern.of(precision())
    return _checked((ChainPattern(pattern, parents) if fills_in(pattern) else pattern).factorize(values))


def _checked(factor: Factorization | None) -> Factorization:
    if factor is None:
        raise ModelFileError("The model's file is damaged (joint/precision is singular). Save the model again.")
    return factor


def _diagonal_blocks(matrix: AnyMatrix, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Each level's own block, as a stack for each of the first factors."""
    starts = accumulate(map(math.prod, shapes), initial=0)
    places = [start + np.arange(math.prod(shape)).reshape(shape) for start, shape in zip(starts, shapes, strict=False)]
    return [np.array([[matrix[a, b] for b in at] for a in at]) for at in places]


def _version_1_factors(arrays: Reader, size: int, factors: int) -> tuple[list[tuple[Array, AnyMatrix]], Array]:
    """Version 1 holds H as stages of elimination, each an inverse root and a border, and then a Cholesky factor."""
    stages: list[tuple[Array, AnyMatrix]] = []
    while not stages or (len(stages) < factors and arrays.has(f"joint/{len(stages)}/leading_root")):
        name = f"joint/{len(stages)}"
        root = arrays.finite(f"{name}/leading_root", [None] * 3)
        edge = len(root) * root.shape[2]
        require(0 < len(root) == root.shape[1] <= size and edge <= size, f"{name} does not suit the model")
        require((root.diagonal() > 0).all() and not np.triu(root.T.swapaxes(1, 2), 1).any(), f"{name} is singular")
        stages.append((root, arrays.matrix(f"{name}/border", edge, size := size - edge)))
    lower = arrays.finite("joint/rest_root", [size, size])
    require((lower.diagonal() > 0).all(), "joint/rest_root is singular")
    return stages, lower


def _from_factors(stages: Sequence[tuple[Array, AnyMatrix]], rest: Array, places: Array) -> AnyMatrix:
    lower = scipy.sparse.csr_array(np.tril(rest))
    for root, border in reversed(stages):
        leading = blocks.as_sparse(np.linalg.inv(root.transpose(2, 0, 1)).transpose(1, 2, 0))
        lower = scipy.sparse.block_array([[leading, None], [scipy.sparse.csr_array(border.T), lower]], format="csr")
    return scipy.sparse.triu((lower @ lower.T)[places][:, places], format="csr")
