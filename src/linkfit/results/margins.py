"""A result's effects, means and rating tables."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import pandas as pd

from linkfit.data.partitions import Partitions
from linkfit.errors import DataError, OptionError, check_choice
from linkfit.inference.margins import effects
from linkfit.inference.margins.changes import checked_values, chosen_changes, listed_names
from linkfit.inference.margins.columns import ColumnSummary, counting_columns, summarize_columns
from linkfit.inference.unknowns import GROUPS
from linkfit.inference.wald import tail_of
from linkfit.model.rows import Rows
from linkfit.results.base import Result, threaded


class Margins(Result):
    """What a model says of chosen rows, on the scale of the outcome."""

    @cached_property
    def column_summaries(self) -> Mapping[str, ColumnSummary] | None:
        """Of the fitted rows. A model file keeps them, unless it is an older one that has no rows either."""
        return None if self.problem is None else summarize_columns(self.model, self.problem.rows)

    def _rows(self, purpose: str, data: Any, groups: str, by: Sequence[str] = ()) -> Partitions[Rows]:
        """The rows that were fitted, or those of `data` that can be predicted."""
        if data is not None:
            tables = self._tables(data, groups, by, counting_columns(self.model))
            return tables.map(partial(self.model.rows, outcome=False, groups=groups == "conditional"))
        self._check_held(by)
        return self.require_rows(f"{purpose} without data").rows

    def _check_held(self, columns: Sequence[str]) -> None:
        if absent := [name for name in columns if name not in self.model.spec.columns()]:
            raise DataError(f"{absent[0]!r} is not in the model, so the fit does not hold it. Pass data= as well.")

    @threaded
    def marginal_effects(
        self,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        kind: str = "difference",
        *,
        variables: str | Sequence[str] | Mapping[str, Any] | None = None,
        contrast: bool = False,
        data: Any = None,
        level: float = 0.95,
        groups: str | None = None,
    ) -> pd.DataFrame:
        """Effects on the response scale, averaged over individuals, with their errors, tests and intervals.

        A number gets its average slope, through all the terms that it is in. A factor gets, for each level,
        the average change when every row is moved there from the reference, and a column of 0s and 1s that from
        0 to 1. A row counts by its trials, frequency and sampling weight.

        Parameters
        ----------
        at
            Values to give some columns in every row, such as `{"age": 60}`. A list gives a table for each value.
        by
            Columns within whose levels to average. For one that is not in the model, pass `data` too.
        kind
            "difference", or "ratio" for adjusted risk or rate ratios. A number's ratio is for one unit more.
        variables
            The columns whose effects are wanted; by default all. `{"age": [40, 60]}` gives the effect of the
            second value, or level, against the first.
        contrast
            Whether to give each effect less (for ratios, over) that at the first level of `by` or value of `at`.
        data
            The rows to average over; by default those that were fitted.
        groups
            "average" gives the population's effect, with the uncertainty of the spreads. It is the default, unless
            `by` or `at` names a grouping column. "conditional" is for the groups at hand, and "zero" for a typical one.
        """
        check_choice("kind", kind, ("difference", "ratio"))
        if not isinstance(contrast, bool):
            raise OptionError(f"contrast is True or False, not {contrast!r}. Name the levels to compare in by= or at=.")
        spec, by = self.model.spec, listed_names("by", by)
        at = checked_values(at, spec.columns(outcome=False))
        grouping = set(spec.columns(outcome=False)) - set(spec.columns(outcome=False, groups=False))
        groups = groups or ("conditional" if grouping & {*by, *at} else "average")
        check_choice("groups", groups, GROUPS)
        if groups != "conditional" and (ignored := sorted(grouping & set(at))):
            raise OptionError(f"at= sets the group {ignored[0]!r}, which matters only with groups='conditional'.")
        tail_of(level)
        rows = self._rows("marginal_effects()", data, groups, by)
        columns = summarize_columns(self.model, rows) if self.column_summaries is None else self.column_summaries
        changes = chosen_changes(self.model, columns, variables, kind == "ratio")
        options: dict[str, Any] = {"ratios": kind == "ratio", "contrast": contrast, "groups": groups, "level": level}
        return effects.marginal_effects(self.findings, rows, changes, at, by, **options)
