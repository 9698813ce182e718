"""The outcome as a family receives it, and the checks that families share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkfit.data.columns import Factor
from linkfit.data.labels import Label
from linkfit.errors import DataError
from linkfit.numerics.types import Array

_NEARLY_WHOLE, _ROUNDING = 1e-7, 1e-12  # how far a count may be from a whole number: absolutely, and as a share


class OutcomeSummary(NamedTuple):
    """What the outcome holds in all the rows that are used, from which a family settles its form."""

    name: str
    counts: tuple[str, ...] = ()  # the names of cbind's columns
    labels: tuple[Label, ...] = ()  # the labels, or cbind's columns, that occur
    declared: tuple[Label, ...] = ()  # a categorical's own list, or cbind's columns
    ordered: bool = False
    binary: bool = False  # what might have been proportions are all 0 or 1
    weighted: bool = False


class OutcomeForm(NamedTuple):
    """How a family reads its outcome, once it has seen it."""

    categories: tuple[Label, ...] = ()
    counts: bool = False  # a column of counts for each category, rather than one value
    unused: tuple[Label, ...] = ()  # declared categories with no rows


@dataclass(frozen=True)
class Outcome:
    """Some rows of the outcome: either `labels`, or `columns` of numbers by name."""

    name: str
    columns: dict[str, Array]
    labels: Factor | None
    weights: Array | None
    locate: Callable[[int], str]

    def require(self, valid: Array, values: Array, rule: str, advice: str = "") -> None:
        require(valid, values, self.locate, rule, advice)

    def codes(self, categories: tuple[Label, ...]) -> Array:
        assert self.labels is not None
        codes = self.labels.recoded(categories).codes
        if len(codes) and codes.min() < 0:
            row = int(codes.argmin())
            label = self.labels.levels[self.labels.codes[row]]
            raise DataError(f"{self.name!r} holds {label!r} in {self.locate(row)}, a category that the model lacks.")
        return codes.astype(np.float64)

    def positive(self) -> Array:
        """The one column, which must hold amounts above 0."""
        (values,) = self.columns.values()
        advice = "For amounts that can be 0, use family='compound_poisson' or 'hurdle_gamma'."
        self.require(values > 0, values, f"{self.name!r} must be above 0", advice)
        return values

    def counts(self, name: str, whole: bool = True, advice: str = "") -> Array:
        """A column that must hold counts. Rounding error is forgiven, and removed."""
        values = self.columns[name]
        if values.min(initial=0.0) < 0:
            hint = "Successes cannot exceed trials. " if "-" in name and len(self.columns) > 1 else ""
            rule = f"{name!r} must not be negative"
            self.require(values >= 0, values, rule, f"{hint}If that is a code for a missing value, make it missing.")
        if not whole or (values == (rounded := np.rint(values))).all():
            return values
        is_whole = abs(values - rounded) <= _NEARLY_WHOLE + _ROUNDING * values
        self.require(is_whole, values, f"{name!r} must hold whole counts", advice)
        return rounded


def require(valid: Array, values: Array, locate: Callable[[int], str], rule: str, advice: str = "") -> None:
    """Raise a DataError that names the first row to break a rule."""
    if not valid.all():
        row, failures = int(valid.argmin()), len(valid) - np.count_nonzero(valid)
        others = f" ({failures:,} rows fail)" if failures > 1 else ""
        raise DataError(f"{rule}, but {locate(row)} holds {values[row]:.10g}{others}. {advice}".rstrip())
