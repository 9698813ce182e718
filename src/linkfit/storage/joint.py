"""The precision H of all the standardized group effects, which gives the errors of predictions that use them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy

from linkfit.engines.laplace.factoring_choice import factorize_matrix
from linkfit.errors import ModelFileError
from linkfit.inference.estimate import GroupEstimate, JointEffects
from linkfit.linalg import blocks
from linkfit.linalg.factorizations import Factorization
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.storage.archive import Reader, Writer, require
from linkfit.terms.grouping import Grouping
from linkfit.terms.markov import Markov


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
    opposed = {f for f, grouping in enumerate(groupings) if grouping.players}
    first = int(np.argmax([0 if f in opposed else group.modes.shape[1] for f, group in enumerate(groups)]))
    links = {f: each.penalty.links.parents for f, each in enumerate(groupings) if isinstance(each.penalty, Markov)}
    order = np.argsort(np.repeat(np.arange(len(sizes)) != first, sizes), kind="stable")
    factors, shapes = sorted(range(len(groups)), key=lambda f: f != first), [group.modes.shape for group in groups]
    precision = partial(_symmetric, upper, order)
    factorize = partial(_factorize, precision, shapes, factors, links, opposed)
    return JointEffects(factorize, precision, np.argsort(order), groups)


def _symmetric(upper: "partial[AnyMatrix]", order: Array) -> AnyMatrix:
    half = upper()
    return scipy.sparse.csr_array(half + scipy.sparse.triu(half, 1).T)[order][:, order]


def _factorize(precision: "partial[AnyMatrix]", *structure: Any) -> Factorization:
    if (factor := factorize_matrix(precision(), *structure)) is None:
        raise ModelFileError("The model's file is damaged (joint/precision is singular). Save the model again.")
    return factor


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
