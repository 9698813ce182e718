"""The crossed form of an information or a meat, as arrays."""

import numpy as np

from linkfit.linalg.components import Placement
from linkfit.linalg.crossed import Crossed
from linkfit.linalg.incidence import Incidence, pooled
from linkfit.storage.archive import INTEGER, Reader, Writer, require


def store_crossed(name: str, matrix: Crossed, arrays: Writer) -> None:
    """Rows with the same levels are added up and sorted, so the file tells nothing of their order."""
    (incidence, weights), placement = pooled(matrix.parts), matrix.placement
    for part, indices in (("sizes", incidence.sizes), ("codes", incidence.codes), ("levels", placement.levels)):
        arrays.put(f"{name}/{part}", indices, INTEGER)
    arrays.put(f"{name}/constants", placement.constants, INTEGER)
    for part, values in (("weights", weights), ("border", matrix.border), ("rest", matrix.rest)):
        arrays.put(f"{name}/{part}", values)


def restore_crossed(name: str, arrays: Reader, size: int) -> Crossed:
    """Compiled loops will use the codes as they are, so each one is checked."""
    sizes = arrays.indices(f"{name}/sizes", None, size + 1, 1)
    codes = arrays.array(f"{name}/codes", [len(sizes), None], INTEGER)
    require(len(sizes) > 1 and ((codes >= 0) & (codes < sizes[:, None])).all(), f"{name}/codes is out of range")
    levels = arrays.array(f"{name}/levels", [int(sizes.sum()), None], INTEGER)
    require(levels.size and ((levels >= 0) & (levels <= size)).all(), f"{name}/levels is out of range")
    uses = np.bincount(levels.ravel(), minlength=size + 1)[:size]
    require(uses.max() == 1, f"{name}/levels lists a parameter twice")
    rest, width = np.flatnonzero(uses == 0), levels.shape[1]
    placement = Placement(size, levels, rest, np.intersect1d(arrays.indices(f"{name}/constants", None, size), rest))
    weights = np.ascontiguousarray(arrays.finite(f"{name}/weights", [codes.shape[1], width, width]))
    border, corner = (
        arrays.matrix(f"{name}/border", levels.size, len(rest)),
        arrays.finite(f"{name}/rest", [len(rest)] * 2),
    )
    return Crossed(placement, ((Incidence(list(codes), sizes.tolist()), weights),), border, corner)
