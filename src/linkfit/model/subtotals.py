"""Find rows of subtotals among those to be fitted, which would count the other rows twice.

This looks at the rows that `subset=` and missing values leave, so a table of official statistics can be fitted as it is
published once its totals are ruled out.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from linkfit.data.columns import Factor
from linkfit.errors import DataError
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_MOST_ROWS = 20_000  # a longer table was not laid out for reading
_TOTAL = re.compile(r"(?i)\W*((grand |sub-?)?totals?|all( \w+)?|both( \w+)?|overall|persons|sum)\W*")
_ROUNDING = 1e-9
# Sums are no coincidence once the logarithms of their sizes, and their terms beyond the first, add up to this.
_EVIDENCE = 14.0
_LONE_ROWS = 3  # by how many the groups of one row, which prove nothing, may outnumber the others


def check_no_subtotals(rows: Rows) -> None:
    """Refuse rows that hold sums of the others: by their place in the table, or by a level such as "Total"."""
    if rows.count > _MOST_ROWS or not rows.outcome.columns:
        return
    name, values = next(iter(rows.outcome.columns.items()))
    nonzero = values.nonzero()[0]
    for order in (nonzero[::-1], nonzero):
        if heads := _heads_of_groups(values[order]):
            raise DataError(
                f"{len(heads)} rows, the first at {rows.locate(int(order[heads].min()))}, hold the sums of {name!r} "
                "over the rows beside them, and would count as observations. Delete such subtotals, or leave them "
                "out with subset=. If they are observations, sort the rows another way."
            )
    for variable, factor in (rows.variables | rows.groups).items():
        if isinstance(factor, Factor) and (level := _level_of_totals(factor, values)):
            raise DataError(
                f"The rows where {variable!r} is {level!r} hold the sum of the others in {name!r}, and would count "
                "them twice. Delete those rows, or leave them out with subset=. If they are observations, rename "
                "the level."
            )


def _heads_of_groups(values: Array) -> Sequence[int]:
    """Where the totals are, if the values are a total, then its terms, then another total, and so on to the end."""
    heads: list[int] = []
    at, evidence, lone = 0, 0.0, 0
    if len(values) and math.isclose(3 * values[0], values.sum(), rel_tol=_ROUNDING):  # a grand total leads
        at = 1
    while at < len(values):
        head, total, running, squares = at, float(values[at]), 0.0, 0.0
        while running < total * (1 - _ROUNDING) and (at := at + 1) < len(values):
            term = float(values[at])
            running, squares = running + term, squares + term * term
        lone += 1 if at == head + 1 else -1
        if not squares or not math.isclose(running, total, rel_tol=_ROUNDING) or lone > _LONE_ROWS:
            return []
        if at > head + 1:
            evidence += math.log(max(total, 1)) + total * total / squares - 1
        heads.append(head)
        at += 1
    is_constant = len(heads) > 1 and np.ptp(values[heads]) == 0  # as in a design, not in what was observed
    return heads if len(heads) > 1 and evidence >= _EVIDENCE and not is_constant else []


def _level_of_totals(factor: Factor, values: Array) -> str | None:
    """A level that is named as a total, and has half of the sum, which two or more others share."""
    if not 2 < len(factor.levels) <= len(values) or factor.against is not None:
        return None
    for code, level in enumerate(factor.levels):
        if isinstance(level, str) and _TOTAL.fullmatch(level):
            total = float(values[factor.codes == code].sum())
            if math.log1p(abs(total)) > _EVIDENCE / 4 and math.isclose(2 * total, values.sum(), rel_tol=_ROUNDING):
                return level
    return None
