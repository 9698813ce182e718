"""What each smooth learned from the rows: its knots, basis and centring."""

import math
from collections.abc import Mapping

import numpy as np

from linkfit.formula.smooths import Margin, SmoothCall
from linkfit.formula.transforms import State
from linkfit.model.model import Model
from linkfit.model.specification import Specification
from linkfit.storage.archive import require
from linkfit.storage.schema import SmoothRecord, SplineRecord
from linkfit.terms.coding import Shape


def store_smooths(model: Model) -> dict[str, SmoothRecord] | None:
    return {call.text: SmoothRecord(**model.states[call.text]) for call in model.spec.smooths} or None


def restore_smooths(
    records: Mapping[str, SmoothRecord], spec: Specification, shapes: Mapping[str, Shape]
) -> dict[str, State]:
    require(records.keys() == {call.text for call in spec.smooths}, "its smooths are not those of its formula")
    for call in spec.smooths:
        require(_suits(records[call.text], call, shapes), f"the basis of {call.name} is not valid")
    return {text: record.model_dump() for text, record in records.items()}


def _suits(record: SmoothRecord, call: SmoothCall, shapes: Mapping[str, Shape]) -> bool:
    if len(record.bases) != len(call.margins) or any(shapes[margin.variable] != 0 for margin in call.margins):
        return False
    if call.by is not None and shapes[call.by] == 0:
        is_centring_right = record.means is None
    else:
        is_centring_right = len(record.means or ()) == math.prod(len(basis.values) for basis in record.bases) - 1
    is_by_valid = call.by is None or shapes[call.by] == 0 or isinstance(shapes[call.by], tuple)
    return is_by_valid and is_centring_right and all(map(_is_spline, record.bases, call.margins))


def _is_spline(basis: SplineRecord, margin: Margin) -> bool:
    size = len(basis.knots) - (margin.period is not None)
    lengths = {size, len(basis.values), len(basis.roughness), *map(len, basis.values)}
    has_knots = 3 <= size <= margin.knots and (np.diff(basis.knots) > 0).all()
    return bool(has_knots and len(lengths) == 1 and min(basis.roughness) == 0 < basis.roughness[-1])
