"""Tell cheaply whether two passes saw the same rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from linkfit.data.columns import Dates, Factor
from linkfit.data.table import Table
from linkfit.numerics.types import Array

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Fingerprint:
    """The sum of the rows' hashes, which like a fit does not depend on their order or on how they are split."""

    rows: int = 0
    total: int = 0

    @classmethod
    def of(cls, table: Table) -> "Fingerprint":
        return cls.of_columns(table.rows, (table[name] for name in table.series))

    @classmethod
    def of_columns(cls, rows: int, columns: Iterable[Array | Factor | Dates]) -> "Fingerprint":
        hashes = np.zeros(rows, np.uint64)
        for column in columns:
            hashes *= _MIXER
            hashes += _bits(column)
        return cls(rows, int(pd.util.hash_array(hashes).sum()))

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.rows + other.rows, (self.total + other.total) % 2**64)


def _bits(column: Array | Factor | Dates) -> Array:
    if isinstance(column, Factor):
        levels = pd.util.hash_array(np.array([*map(str, column.levels)], object), categorize=False)
        # A block with no value in a column may have it as numbers, so a gap hashes as NaN does.
        return np.append(levels, np.float64(np.nan).view(np.uint64))[column.codes]
    return (column.days if isinstance(column, Dates) else column).view(np.uint64)
