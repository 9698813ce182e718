"""The arrays of an estimate or of a posterior's draws. Every shape is checked against the model's."""

import numpy as np
import scipy

from linkfit.engines.separation import Separation
from linkfit.engines.variances import Covariance
from linkfit.inference.estimate import Draws, Estimate, Findings, GroupEstimate, JointEffects, Sampled
from linkfit.linalg.factorizations import Cholesky, Elimination, Factorization
from linkfit.model.identification import Basis
from linkfit.model.model import Model
from linkfit.storage.archive import INTEGER, TRUTH, Reader, Writer, require


def store_findings(findings: Findings, arrays: Writer) -> int:
    """Returns the number of separating directions."""
    arrays.put("estimated", findings.estimated, TRUTH)
    arrays.put("positions", findings.model.layout.positions, INTEGER)
    arrays.put("basis/replaced", findings.basis.replaced, INTEGER)
    arrays.put("basis/changes", findings.basis.changes)
    if findings.unseen is not None:
        arrays.put("unseen", findings.unseen)
    if findings.separation is None:
        return 0
    arrays.put("separation/direction", findings.separation.direction)
    arrays.put("separation/edges", scipy.sparse.csr_array(findings.separation.edges))
    return int(findings.separation.edges.shape[1])


def restore_findings(model: Model, directions: int, arrays: Reader) -> Findings:
    layout, size = model.layout, model.layout.size
    positions = arrays.indices("positions", len(layout.positions), size)
    require(np.array_equal(positions, layout.positions), "its parameters are not in the order of its formula")
    replaced = arrays.indices("basis/replaced", None, size - len(layout.own))
    require(len(np.unique(replaced)) == len(replaced), "basis/replaced lists a parameter twice")
    basis = Basis(replaced, arrays.finite("basis/changes", [size, len(replaced)]), model.family.equations)
    separation = None
    if directions:
        edges = arrays.sparse("separation/edges", size, directions)
        require(directions <= edges.nnz + size, "it has more separating directions than it holds")
        separation = Separation(arrays.finite("separation/direction", [size]), edges)
    unseen = arrays.finite("unseen", [size]) if arrays.has("unseen") else None
    return Findings(model, basis, arrays.mask("estimated", size), separation, unseen=unseen)


def store_estimate(estimate: Estimate, arrays: Writer) -> None:
    arrays.put("parameters", estimate.parameters)
    for f, group in enumerate(estimate.groups):
        for name in ("root", "modes", "variances", "response", "spread_se"):
            arrays.put(f"groups/{f}/{name}", getattr(group, name))
    if estimate.joint:
        _store_joint(estimate.joint, arrays)


def _store_joint(joint: JointEffects, arrays: Writer) -> None:
    arrays.put("joint/places", joint.places, INTEGER)
    factor, stage = joint.curvature, 0
    while isinstance(factor, Elimination):
        arrays.put(f"joint/{stage}/leading_root", factor.root)
        arrays.put(f"joint/{stage}/border", factor.half)
        factor, stage = factor.rest, stage + 1
    assert isinstance(factor, Cholesky)
    arrays.put("joint/rest_root", factor.lower)


def _restore_joint(groups: list[GroupEstimate], arrays: Reader) -> JointEffects:
    size = sum(group.modes.size for group in groups)
    places = arrays.indices("joint/places", size, size)
    require(np.bincount(places, minlength=size).all(), "joint/places lists an effect twice")

    def factor(stage: int, size: int) -> Factorization:
        if stage and (stage == len(groups) or not arrays.has(f"joint/{stage}/leading_root")):
            lower = arrays.finite("joint/rest_root", [size, size])
            require((lower.diagonal() > 0).all(), "joint/rest_root is singular")
            return Cholesky(lower)
        root = arrays.finite(f"joint/{stage}/leading_root", [None] * 3)
        edge = len(root) * root.shape[2]
        require(0 < len(root) == root.shape[1] <= size and edge <= size, f"joint/{stage} does not suit the model")
        border = arrays.matrix(f"joint/{stage}/border", edge, size - edge)
        return Elimination(root, border, factor(stage + 1, size - edge))

    return JointEffects(factor(0, size), places, groups)


def restore_estimate(found: Findings, covariance: Covariance, arrays: Reader) -> Estimate:
    size, groups = found.model.layout.size, []
    for f, grouping in enumerate(found.model.groupings):
        effects, levels = len(grouping.effects), len(grouping.levels)
        groups.append(
            GroupEstimate(
                root=arrays.finite(f"groups/{f}/root", [effects, effects]),
                modes=arrays.array(f"groups/{f}/modes", [effects, levels]),
                variances=arrays.array(f"groups/{f}/variances", [effects, effects, levels]),
                response=arrays.array(f"groups/{f}/response", [effects, levels, size]),
                spread_se=arrays.array(f"groups/{f}/spread_se", [len(grouping.spread_names())]),
            )
        )
    parameters = arrays.array("parameters", [size])
    joint = _restore_joint(groups, arrays) if groups else None
    return Estimate(**vars(found), parameters=parameters, covariance=covariance, groups=groups, joint=joint)


def store_draws(draws: Draws, arrays: Writer) -> None:
    arrays.put("draws/parameters", draws.parameters)
    for f, (effects, roots) in enumerate(zip(draws.effects, draws.roots, strict=True)):
        arrays.put(f"draws/{f}/effects", effects)
        arrays.put(f"draws/{f}/roots", roots)


def restore_draws(found: Findings, chains: int, draws: int, arrays: Reader) -> Sampled:
    total, effects, roots = chains * draws, [], []
    parameters = arrays.array("draws/parameters", [total, found.model.layout.size])
    for f, grouping in enumerate(found.model.groupings):
        count = len(grouping.effects)
        effects.append(arrays.array(f"draws/{f}/effects", [total, count, len(grouping.levels)]))
        roots.append(arrays.array(f"draws/{f}/roots", [total, count, count]))
    return Sampled(**vars(found), values=Draws(parameters, effects, roots), chains=chains)
