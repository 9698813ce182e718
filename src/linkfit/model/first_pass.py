"""The first pass over rows that are not in memory: their summary, and a sample that can stand in for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.data.sampling import reduce_and_sample
from linkfit.data.table import Table
from linkfit.formula.transforms import State
from linkfit.model.data_summary import DataSummary
from linkfit.model.rows import Rows
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array

_LIKENESS = 10  # the factor by which a sample's weights and spread may differ from those of all the rows
_LEAST_VARIANCE = 1e-12  # relative to the mean square, below which a variance is rounding


class RowSample(NamedTuple):
    """A random sample of the rows, from which a fit takes its start."""

    rows: Partitions[Rows]
    size: int
    total_weight: float  # of all the rows


@dataclass(frozen=True)
class WeightedSummary:
    """A summary of some rows, with the sums that show whether a sample resembles them."""

    data_summary: DataSummary
    weight: float
    powers: Array  # the weighted totals of a numeric outcome's columns, and of their squares

    @classmethod
    def of(cls, rows: Rows) -> "WeightedSummary":
        weights = np.ones(rows.count)
        for each in (rows.outcome.weights, rows.frequencies):
            weights *= 1.0 if each is None else each
        y = np.array(list(rows.outcome.columns.values()) or [weights * 0])
        return cls(DataSummary.of(rows), float(weights.sum()), np.einsum("pji,i->pj", np.array([y, y * y]), weights))

    def __add__(self, other: "WeightedSummary") -> "WeightedSummary":
        both = self.data_summary + other.data_summary
        return WeightedSummary(both, self.weight + other.weight, self.powers + other.powers)

    def scales(self) -> Array:
        """The average weight, and the outcome's variances."""
        mean, square = self.powers / self.weight
        variances = np.maximum(square - mean * mean, _LEAST_VARIANCE * square)
        return np.append(self.weight / self.data_summary.rows, variances)

    def resembles(self, whole: "WeightedSummary") -> bool:
        """A sample that missed the rare events or the few huge values would set the fit's tolerances wrongly."""
        if not self.data_summary.rows:
            return False
        ours, wanted = self.scales(), whole.scales()
        return bool(((ours <= _LIKENESS * wanted) & (wanted <= _LIKENESS * ours)).all())


def first_pass(
    spec: Specification, states: Mapping[str, State], tables: Partitions[Table]
) -> tuple[DataSummary, RowSample | None]:
    whole, sample = reduce_and_sample(tables, partial(_summarized, spec, states))
    if sample is not None:
        rows = sample.map(partial(Rows, spec, states))
        if (sampled := rows.reduce(WeightedSummary.of)).resembles(whole):
            return whole.data_summary, RowSample(rows, sampled.data_summary.rows, whole.weight)
    return whole.data_summary, None


def _summarized(spec: Specification, states: Mapping[str, State], table: Table) -> WeightedSummary:
    return WeightedSummary.of(Rows(spec, states, table))
