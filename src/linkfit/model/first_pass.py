"""The first pass over rows that are not in memory: their census, and a sample that can stand in for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.data.sampling import reduce_and_sample
from linkfit.data.table import Table
from linkfit.formula.transforms import State
from linkfit.model.census import Census
from linkfit.model.rows import Rows
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array

_LIKENESS = 10  # the factor by which a sample's weights and spread may differ from those of all the rows


class Drawn(NamedTuple):
    rows: Partitions[Rows]
    size: int
    total_weight: float  # of all the rows


@dataclass(frozen=True)
class Tally:
    census: Census
    weight: float
    powers: Array  # the weighted totals of a numeric outcome's columns, and of their squares

    @classmethod
    def of(cls, rows: Rows) -> "Tally":
        weights = np.ones(rows.count)
        for each in (rows.outcome.weights, rows.frequencies):
            weights *= 1.0 if each is None else each
        y = np.array(list(rows.outcome.columns.values()) or [weights * 0])
        return cls(Census.of(rows), float(weights.sum()), np.einsum("pji,i->pj", np.array([y, y * y]), weights))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.census + other.census, self.weight + other.weight, self.powers + other.powers)

    def scales(self) -> Array:
        """The average weight, and the outcome's variances."""
        mean, square = self.powers / self.weight
        return np.append(self.weight / self.census.rows, np.maximum(square - mean * mean, 1e-12 * square))

    def resembles(self, whole: "Tally") -> bool:
        """A sample that missed the rare events or the few huge values would set the fit's tolerances wrongly."""
        if not self.census.rows:
            return False
        own, wanted = self.scales(), whole.scales()
        return bool(((own <= _LIKENESS * wanted) & (wanted <= _LIKENESS * own)).all())


def first_pass(
    spec: Specification, states: Mapping[str, State], tables: Partitions[Table]
) -> tuple[Census, Drawn | None]:
    whole, sample = reduce_and_sample(tables, partial(_tally, spec, states))
    if sample is not None:
        rows = sample.map(partial(Rows, spec, states))
        if (tally := rows.reduce(Tally.of)).resembles(whole):
            return whole.census, Drawn(rows, tally.census.rows, whole.weight)
    return whole.census, None


def _tally(spec: Specification, states: Mapping[str, State], table: Table) -> Tally:
    return Tally.of(Rows(spec, states, table))
