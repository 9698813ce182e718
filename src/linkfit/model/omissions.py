"""The rows that a model leaves out, counted and put in words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from linkfit.data.table import Table
from linkfit.errors import listing
from linkfit.numerics.types import Array


@dataclass
class Omissions:
    """The rows left out, and why."""

    missing: int = 0
    columns: Counter[str] = field(default_factory=Counter)  # rows with a missing value, by column
    marks: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and the file's mark for it
    unexposed: int = 0
    weightless: int = 0
    outside: int = 0  # the subset

    def count_missing(self, table: Table, columns: Sequence[str], among: Array | None = None) -> Array | None:
        """Record the rows that lack a value in these columns, and mark them. `among` gives the positions to look at."""
        masks = zip(columns, table.each(table.missing, columns), strict=True)
        found = {name: mask if among is None else mask[among] for name, mask in masks if mask is not None}
        if not (found := {name: mask for name, mask in found.items() if mask.any()}):
            return None
        for name, mask in found.items():
            self.columns[name] += int(np.count_nonzero(mask))
            self.marks.update({(name, mark): n for mark, n in table.marks.get(name, {}).items()})
        incomplete = reduce(np.logical_or, found.values())
        self.missing += int(np.count_nonzero(incomplete))
        return incomplete

    def __add__(self, other: "Omissions") -> "Omissions":
        return Omissions(**{reason: count + getattr(other, reason) for reason, count in vars(self).items()})


def describe_omissions(omitted: Omissions) -> list[str]:
    """A sentence for each reason that applies."""

    def rows(count: int) -> str:
        return "1 row was" if count == 1 else f"{count:,} rows were"

    def column(name: str) -> str:
        marks = [mark for owner, mark in omitted.marks if owner == name]
        return f"{omitted.columns[name]:,} in {name!r}" + (f" (marked {listing(marks)})" if marks else "")

    columns = [column(name) for name, _ in omitted.columns.most_common(8)] + ["..."] * (len(omitted.columns) > 8)
    sentences = {
        f"{rows(omitted.outside)} outside the subset.": omitted.outside,
        f"{rows(omitted.missing)} left out for missing values: {', '.join(columns)}.": omitted.missing,
        f"{rows(omitted.unexposed)} left out for having no exposure and no events.": omitted.unexposed,
        f"{rows(omitted.weightless)} left out for having no weight or no trials.": omitted.weightless,
    }
    return [sentence for sentence, count in sentences.items() if count]
