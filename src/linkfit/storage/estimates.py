"""The arrays of an estimate or of a posterior's draws. Every shape is checked against the model's."""

from typing import Any

import numpy as np
import scipy

from linkfit.engines.covariances import Covariance
from linkfit.engines.separation import Separation
from linkfit.inference.absorbed import AbsorbedEstimate
from linkfit.inference.estimate import BaseEstimate, Draws, Estimate, GroupEstimate, SampledEstimate
from linkfit.inference.spread_correction import SpreadCorrection
from linkfit.model.identification import Basis
from linkfit.model.model import Model
from linkfit.numerics.types import Array
from linkfit.storage.absorbed import kept_positions, restore_absorbed, store_levels
from linkfit.storage.archive import INTEGER, TRUTH, Reader, Writer, require
from linkfit.storage.joint import restore_joint, store_joint
from linkfit.terms.grouping import Grouping
from linkfit.terms.unstructured import Unstructured


def store_base_estimate(estimate: BaseEstimate, arrays: Writer) -> int:
    """Returns the number of separating directions."""
    arrays.put("estimated", estimate.estimated, TRUTH)
    arrays.put("positions", estimate.model.parameter_table.positions, INTEGER)
    arrays.put("basis/replaced", estimate.basis.replaced, INTEGER)
    arrays.put("basis/changes", estimate.basis.changes)
    if estimate.null_direction is not None:
        arrays.put("unseen", estimate.null_direction)
    if estimate.separation is None:
        return 0
    arrays.put("separation/direction", estimate.separation.direction)
    arrays.put("separation/edges", scipy.sparse.csr_array(estimate.separation.edges))
    return int(estimate.separation.edges.shape[1])


def restore_base_estimate(model: Model, directions: int, arrays: Reader) -> BaseEstimate:
    table, size = model.parameter_table, model.parameter_table.size
    positions = arrays.indices("positions", len(table.positions), size)
    require(np.array_equal(positions, table.positions), "its parameters are not in the order of its formula")
    replaced = arrays.indices("basis/replaced", None, size - len(table.constants))
    require(len(np.unique(replaced)) == len(replaced), "basis/replaced lists a parameter twice")
    basis = Basis(replaced, arrays.finite("basis/changes", [size, len(replaced)]), model.family.equations)
    separation = None
    if directions:
        edges = arrays.sparse("separation/edges", size, directions)
        require(directions <= edges.nnz + size, "it has more separating directions than it holds")
        separation = Separation(arrays.finite("separation/direction", [size]), edges)
    null_direction = arrays.finite("unseen", [size]) if arrays.has("unseen") else None
    return BaseEstimate(model, basis, arrays.mask("estimated", size), separation, null_direction=null_direction)


def store_estimate(estimate: Estimate, arrays: Writer) -> None:
    arrays.put("parameters", estimate.parameters)
    for f, group in enumerate(estimate.groups):
        for name in ("root", "spreads", "modes", "variances", "response", "spread_se"):
            arrays.put(f"groups/{f}/{name}", getattr(group, name))
        for name, values in group.correction._asdict().items() if group.correction else ():
            arrays.put(f"groups/{f}/doubt/{name}", np.atleast_1d(values))
    if estimate.joint:
        store_joint(estimate.joint, arrays)
    if isinstance(estimate, AbsorbedEstimate):
        store_levels(estimate.covariance.levels, len(estimate.groups), arrays)
    if estimate.root_covariance is not None:
        arrays.put("root_covariance", estimate.root_covariance)


def _restore_spreads(name: str, grouping: Grouping, roots: Array, arrays: Reader) -> Array:
    """Version 1 has only the roots, which imply the spreads of the only penalty that it knew."""
    if isinstance(grouping.penalty, Unstructured) and not arrays.has(name):
        return grouping.penalty.spreads_of(roots)
    return arrays.array(name, [*roots.shape[:-2], len(grouping.penalty.parameters)])


def _restore_correction(folder: str, effects: int, levels: int, arrays: Reader) -> SpreadCorrection | None:
    if not arrays.has(f"{folder}/blocks"):
        return None
    df = float(arrays.array(f"{folder}/df", [1])[0])
    require(df >= 1, f"{folder}/df is below 1")
    blocks = arrays.array(f"{folder}/blocks", [effects, effects, levels])
    return SpreadCorrection(blocks, arrays.array(f"{folder}/common", [effects, levels, None]), df)


def restore_estimate(found: BaseEstimate, covariance: Covariance, arrays: Reader) -> Estimate:
    size, groups = found.model.parameter_table.size, []
    kept = len(kept_positions(arrays, size))
    for f, grouping in enumerate(found.model.groupings):
        effects, levels = len(grouping.effects), len(grouping.levels)
        root = arrays.finite(f"groups/{f}/root", [effects, effects])
        groups.append(
            GroupEstimate(
                root=root,
                spreads=_restore_spreads(f"groups/{f}/spreads", grouping, root, arrays),
                modes=arrays.array(f"groups/{f}/modes", [effects, levels]),
                variances=arrays.array(f"groups/{f}/variances", [effects, effects, levels]),
                response=arrays.array(f"groups/{f}/response", [effects, levels, kept]),
                spread_se=arrays.array(f"groups/{f}/spread_se", [len(grouping.penalty.parameters)]),
                correction=_restore_correction(f"groups/{f}/doubt", effects, levels, arrays),
            )
        )
    parameters = arrays.array("parameters", [size])
    entries = sum(group.root.size for group in groups)
    roots = arrays.array("root_covariance", [entries, size + entries]) if arrays.has("root_covariance") else None
    parts: dict[str, Any] = vars(found) | {"parameters": parameters, "groups": groups, "root_covariance": roots}
    if kept < size:
        return AbsorbedEstimate(
            **parts, covariance=restore_absorbed(covariance, found.model.groupings, groups, arrays, size)
        )
    joint = restore_joint(found.model.groupings, groups, arrays) if groups else None
    return Estimate(**parts, covariance=covariance, joint=joint)


def store_draws(sampled: SampledEstimate, arrays: Writer) -> None:
    draws = sampled.values
    if sampled.smoothness is not None:
        arrays.put("draws/smoothness", sampled.smoothness)
    arrays.put("draws/parameters", draws.parameters)
    for f, (effects, roots, spreads) in enumerate(zip(*draws[1:], strict=True)):
        arrays.put(f"draws/{f}/effects", effects)
        arrays.put(f"draws/{f}/roots", roots)
        arrays.put(f"draws/{f}/spreads", spreads)


def restore_draws(found: BaseEstimate, chains: int, draws: int, arrays: Reader) -> SampledEstimate:
    total, effects, roots, spreads = chains * draws, [], [], []
    parameters = arrays.array("draws/parameters", [total, found.model.parameter_table.size])
    for f, grouping in enumerate(found.model.groupings):
        count = len(grouping.effects)
        effects.append(arrays.array(f"draws/{f}/effects", [total, count, len(grouping.levels)]))
        roots.append(arrays.array(f"draws/{f}/roots", [total, count, count]))
        spreads.append(_restore_spreads(f"draws/{f}/spreads", grouping, roots[-1], arrays))
    count = sum(curve.penalty.size for curve in found.model.parameter_table.curves)
    smoothness = arrays.array("draws/smoothness", [total, count]) if count else None
    return SampledEstimate(
        **vars(found), values=Draws(parameters, effects, roots, spreads), chains=chains, smoothness=smoothness
    )
