"""A result's effects, means and rating tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions
from linkfit.data.sources import open_data
from linkfit.errors import DataError, FitError, OptionError, check_choice
from linkfit.inference.arguments import check_count
from linkfit.inference.estimate import Estimate
from linkfit.inference.margins import effects, experience, means, ratio_curves
from linkfit.inference.margins.changes import checked_values, chosen_changes, in_kind, listed_names
from linkfit.inference.margins.columns import ColumnSummary, counting_columns, summarize_columns, unsummarized
from linkfit.inference.margins.grids import ReferenceGrid
from linkfit.inference.margins.multiplicity import ADJUSTMENTS
from linkfit.inference.margins.relativities import relativities
from linkfit.inference.margins.terms import numbers_of
from linkfit.inference.predictions.unknowns import GROUPS
from linkfit.inference.testing.hypotheses import Test
from linkfit.inference.wald import tail_of
from linkfit.model.rows import Rows
from linkfit.model.specification import Roles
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
            tables = self._tables(data, groups, by, [*counting_columns(self.model), self.model.spec.roles.weights])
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
        grouping = set(spec.grouping_columns)
        groups = groups or ("conditional" if grouping & {*by, *at} else "average")
        check_choice("groups", groups, GROUPS)
        if groups != "conditional" and (ignored := sorted(grouping & set(at))):
            raise OptionError(f"at= sets the group {ignored[0]!r}, which matters only with groups='conditional'.")
        tail_of(level)
        rows = self._rows("marginal_effects()", data, groups, by)
        columns = summarize_columns(self.model, rows) if self.column_summaries is None else self.column_summaries
        changes = chosen_changes(self.model, columns, variables, kind == "ratio")
        return effects.marginal_effects(
            self.estimate,
            rows,
            changes,
            in_kind(columns, at),
            by,
            ratios=kind == "ratio",
            contrast=contrast,
            groups=groups,
            level=level,
        )

    # Marginal means

    def _summaries(self, purpose: str) -> Mapping[str, ColumnSummary]:
        if self.column_summaries is None:
            return summarize_columns(self.model, self.require_rows(purpose).rows) if unsummarized(self.model) else {}
        return self.column_summaries

    def _held(self, at: object) -> dict[str, Any]:
        """`at=` for a grid, in which the exposure is 1 and there are no groups."""
        columns = list(
            dict.fromkeys(name for formula in self.model.spec.formulas for name in formula.predictor_columns)
        )
        return in_kind(self.column_summaries or {}, checked_values(at, columns))

    def _grid(
        self, purpose: str, variables: object, by: object, at: object
    ) -> tuple[ReferenceGrid, list[str], list[str]]:
        names, by = listed_names("variables", variables), listed_names("by", by)
        if twice := set(names) & set(by):
            raise OptionError(f"{min(twice)!r} is both compared and in by=. Leave it out of one.")
        return means.grid_for(self.estimate, self._summaries(purpose), [*by, *names], self._held(at)), names, by

    @threaded
    def means(
        self,
        variables: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Estimated marginal means: the model's mean at each level, with the other factors' levels weighing equally.

        A number is at its mean over the fitted rows, the exposure at 1, and group effects at 0. The average is on
        the link scale, and is then mapped to the response. The columns are `estimate`, `se`, `df`, `lower`, `upper`.

        Parameters
        ----------
        variables
            The columns whose levels are wanted, crossed; None for the overall mean.
        by
            More such columns, which come first in the index.
        at
            Values for numbers, or levels to keep to, such as `{"age": [40, 60]}`. A list for a column that is not
            in the index is averaged over.
        type
            "response", or "link". A categorical outcome has a row for each category's probability.
        """
        check_choice("type", type, ("response", "link", "latent"))
        grid, names, by = self._grid("means()", variables, by, at)
        return means.marginal_means(grid, [*by, *names], type, level)

    @threaded
    def pairs(
        self,
        variable: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        versus: Any = None,
        adjust: str | None = None,
        exponentiate: bool = False,
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The differences between `means` on the link scale, named "a - b", with adjusted tests and intervals.

        Parameters
        ----------
        versus
            A level to set each of the others against, in place of all pairs.
        adjust
            For the comparisons within each level of `by`: "tukey" (the default), "holm" (the default with `versus`),
            "bonferroni" or "none". A posterior takes none.
        exponentiate
            Whether to give ratios, such as odds or rate ratios.
        """
        check_choice("adjust", adjust, (None, *ADJUSTMENTS))
        if adjust not in (None, "none") and not isinstance(self.estimate, Estimate):
            raise OptionError("A posterior has no p-values to adjust. Leave out adjust=, and read p_positive.")
        grid, names, by = self._grid("pairs()", variable, by, at)
        if not names:
            raise OptionError("pairs() needs the name of the column whose levels to compare.")
        adjust = adjust or ("tukey" if versus is None else "holm")
        return means.pairwise_differences(grid, names, by, versus, adjust, level, exponentiate)

    @threaded
    def ratios(
        self,
        x: str,
        reference: Any = None,
        values: Sequence[Any] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The dose-response curve: odds or rate ratios at some `values` of a number, against a `reference` value.

        The values are by default round ones across the data, and the reference is the one nearest to the mean.
        Any variables that `x` interacts with are as in `means`, unless `at` sets them.
        """
        columns = self._summaries("ratios()")
        summary = ratio_curves.number_summary(columns, x)
        values = (
            summary.as_values(summary.grid) if values is None else np.atleast_1d(self._held({x: values})[x]).tolist()
        )
        if np.ndim(reference):
            raise OptionError(f"reference is one value of {x!r}, not {reference!r}.")
        reference = summary.as_values([summary.base])[0] if reference is None else self._held({x: reference})[x]
        return ratio_curves.ratio_curve(self.estimate, columns, x, values, reference, self._held(at), level)

    @threaded
    def nonlinearity(self, x: str, at: Mapping[str, Any] | None = None) -> Test:
        """Wald's test that a number's curve, such as `ns(x, df=3)`, is a straight line on the link scale."""
        if not isinstance(self.estimate, Estimate):
            raise FitError("A posterior has no test. Sample the straight line too, and set the two in lf.compare.")
        rows, columns = self.some_rows("nonlinearity()"), self._summaries("nonlinearity()")
        ratio_curves.number_summary(columns, x)
        fitted = rows.keep(numbers_of(rows.table, x))
        return ratio_curves.nonlinearity_test(self.estimate, columns, x, fitted, self._held(at))

    # Pricing

    @threaded
    def relativities(
        self, at: Mapping[str, Any] | None = None, *, data: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """A rating table, for a log link: the base rate, and then each level's `relativity`, limits and `exposure`.

        A row's rate is the base rate times its relativities, those of interactions and groups among them. A number
        is rated at round values, or at those in `at`, against the one nearest to its mean. The exposure is that of
        the fitted rows or of `data`.
        """
        rows = None if data is None and self.problem is None else self._rows("", data, "conditional")
        return relativities(self.estimate, self._summaries("relativities()"), rows, self._held(at), level)

    def rows_with_outcomes(
        self, purpose: str, data: Any = None, unknown: str = "error", by: Sequence[str] = ()
    ) -> Partitions[Rows]:
        """The rows that were fitted, or held-out ones, which need no columns of a sampling design."""
        check_choice("unknown", unknown, ("error", "missing", "reference"))
        if data is None:
            self._check_held(by)
            return self.require_rows(f"{purpose} without data").rows
        model, source, roles = self.model, open_data(data, self.model.text_columns), self.model.spec.roles
        repeats = {role: getattr(roles, role) for role in ("frequencies", "sampling_weights")}
        present = {role: name for role, name in repeats.items() if name in source.columns}
        spec = replace(model.spec, roles=Roles(roles.exposure, roles.weights, **present), subset=None)
        tables = source.tables(list(dict.fromkeys([*spec.columns(), *by])), model.label_columns.union(by))
        options = {} if unknown == "error" else {"known": model.shapes, "unknown": unknown}
        return tables.map(partial(Rows, spec, model.states, **options))  # type: ignore[arg-type]

    @threaded
    def actual_expected(
        self, data: Any = None, by: str | None = None, bins: int = 10, *, unknown: str = "error"
    ) -> pd.DataFrame:
        """Total `exposure`, `actual` and `expected` outcomes, and their `ratio`, in the fitted rows or in `data`.

        They are by the levels of the column `by`, which need not be in the model, or else by rising `bins` of
        predicted rate with equal exposure. Equal rates share a bin. A column of more than 100 different numbers
        is put in as many bands. Weights multiply the totals. `unknown` is as in `predict`.
        """
        check_count("bins", bins, each=10)
        if by is None:
            return experience.lift_table(
                self.estimate, self.rows_with_outcomes("actual_expected()", data, unknown), bins
            )
        if not isinstance(by, str):
            raise OptionError(f"by takes the name of one column, not {by!r}.")
        columns = [] if isinstance(self.model.shapes.get(by), tuple) else [by]
        rows = self.rows_with_outcomes("actual_expected()", data, unknown, columns)
        return experience.level_table(self.estimate, rows, by, bins)

    @threaded
    def gini(self, data: Any = None, *, unknown: str = "error") -> float:
        """How well the predicted rates rank the rows: 0 for not at all, and nearer to 1 the better.

        It is 1 less twice the area under the curve of cumulative outcome against cumulative exposure, with the rows
        in rising order of predicted rate and ties pooled.
        """
        return experience.gini_index(
            experience.by_rate(self.estimate, self.rows_with_outcomes("gini()", data, unknown))
        )
