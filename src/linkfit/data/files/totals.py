"""Find a row of totals, which would otherwise be fitted as one more observation."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linkfit.data.files.cells import Cells
from linkfit.errors import DataError, listing
from linkfit.numerics.types import Array

_LABEL = r"(?i)^\s*(grand )?totals?:?\s*$"
_NUMBERS = (pa.int64(), pa.float64())
_ROUNDING = 3e-3  # how far a total of fractions may be from the sum of what is printed
# A sum is no coincidence if it has this many terms of like size: in one column, or in each of most.
_TERMS_ALONE, _TERMS_TOGETHER = 4, 2
_COLUMNS_PER_SUM = 10  # among more columns, one sum may be chance
_WHOLE_ROUNDING = 1e-12  # how far a total of whole numbers may be from their sum


@dataclass(frozen=True)
class RunningTotals:
    """What shows a row of totals in a run of rows: each numeric column's sum, squares, first value and last."""

    rows: int = 0
    labelled: int = 0  # the rows whose first cell is "Total"
    last_label: str = ""
    columns: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: Cells, columns: Mapping[str, Cells]) -> "RunningTotals":
        if not len(labels):
            return cls()
        numeric = {name: _sums(cells) for name, cells in columns.items() if cells.type in _NUMBERS}
        labelled = 0
        if labels.type != pa.float64():  # their lengths rule out most cells much sooner than the pattern can
            long_enough = labels.filter(pc.greater_equal(pc.binary_length(labels), len("total")))
            labelled = pc.sum(pc.match_substring_regex(long_enough, _LABEL)).as_py()
        return cls(len(labels), labelled or 0, str(labels[-1]).strip(), numeric)

    def __add__(self, later: "RunningTotals") -> "RunningTotals":
        if not (self.rows and later.rows):
            return self if self.rows else later
        pairs = ((name, sums, later.columns[name]) for name, sums in self.columns.items() if name in later.columns)
        columns = {name: np.array([a[0] + b[0], a[1] + b[1], a[2], b[3]]) for name, a, b in pairs}
        return RunningTotals(self.rows + later.rows, self.labelled + later.labelled, later.last_label, columns)

    def check(self, locate: Callable[[int], str]) -> None:
        advice = "and would count as an observation. Delete it, or move it among the others if it is one."
        if self.labelled == 1 and self.rows > 2 and re.match(_LABEL, self.last_label):
            raise DataError(f"The last row, {locate(self.rows - 1)}, is labelled {self.last_label!r} {advice}")
        for row, end in ((self.rows - 1, 3), (0, 2)):
            terms = {name: _terms(*sums[[0, 1, end]].tolist()) for name, sums in self.columns.items()}
            summed = [name for name, count in terms.items() if count >= _TERMS_TOGETHER]
            is_plain = max(terms.values(), default=0) >= _TERMS_ALONE and _COLUMNS_PER_SUM * len(summed) >= len(terms)
            if is_plain or 2 * len(summed) >= max(len(terms), 4):
                raise DataError(f"The row at {locate(row)} holds the sum of the others in {listing(summed)}, {advice}")


def _sums(cells: Cells) -> Array:
    x = cells.to_numpy().astype(float, copy=False)
    if not math.isfinite(total := np.einsum("i->", x)):
        total = np.einsum("i->", x := np.where(np.isfinite(x), x, 0))
    return np.array([total, np.einsum("i,i->", x, x), x[0], x[-1]])


def _terms(total: float, squares: float, value: float) -> float:
    """If this value is the sum of the others, their effective number; otherwise 0."""
    slack = abs(value) * (_WHOLE_ROUNDING if total.is_integer() else _ROUNDING)
    return value * value / others if abs(total - 2 * value) <= slack and (others := squares - value * value) > 0 else 0
