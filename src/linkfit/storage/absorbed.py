"""The levels of huge factors that were found with a model's group effects (`inference.absorbed`)."""

from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np

from linkfit.engines.covariances import Covariance, DenseCovariance
from linkfit.inference.absorbed import AbsorbedCovariance, AbsorbedLevels
from linkfit.inference.estimate import GroupEstimate
from linkfit.storage.archive import INTEGER, TRUTH, Reader, Writer, require
from linkfit.storage.joint import restore_joint, store_joint
from linkfit.terms.grouping import Grouping


def store_levels(levels: AbsorbedLevels, groupings: int, arrays: Writer) -> None:
    arrays.put("absorbed/positions", levels.positions, INTEGER)
    arrays.put("absorbed/estimated", levels.estimated, TRUTH)
    for f, group in enumerate(levels.joint.groups[groupings:]):
        arrays.put(f"absorbed/{f}/root", group.root)
        arrays.put(f"absorbed/{f}/response", group.response)
    store_joint(levels.joint, arrays)


def kept_positions(arrays: Reader, size: int) -> np.ndarray:
    """Those of the parameters that the stored covariance covers: all but any absorbed levels."""
    if not arrays.has("absorbed/positions"):
        return np.arange(size)
    positions = arrays.indices("absorbed/positions", None, size)
    kept = np.delete(np.arange(size), positions)
    require(0 < len(positions) == size - len(kept), "absorbed/positions lists a parameter twice")
    return kept


def restore_absorbed(
    covariance: Covariance, groupings: Sequence[Grouping], groups: Sequence[GroupEstimate], arrays: Reader, size: int
) -> AbsorbedCovariance:
    if not (isinstance(covariance, DenseCovariance) and groups):
        raise ValueError("its absorbed levels do not suit its model")
    positions, kept, flat = arrays.indices("absorbed/positions", None, size), kept_positions(arrays, size), []
    for f in takewhile(lambda f: arrays.has(f"absorbed/{f}/root"), count()):
        response = arrays.array(f"absorbed/{f}/response", [None, None, len(kept)])
        root = arrays.finite(f"absorbed/{f}/root", [len(response)] * 2)
        flat.append(GroupEstimate(root, np.empty(0), np.zeros(response.shape[:2]), response))
    sizes = [group.modes.size for group in flat]
    require(all(sizes) and sum(sizes) == len(positions), "its absorbed levels are not those of its factors")
    joint = restore_joint(groupings, [*groups, *flat], arrays)
    levels = AbsorbedLevels(joint, kept, positions, arrays.mask("absorbed/estimated", len(positions)))
    return AbsorbedCovariance.of(levels, covariance)
