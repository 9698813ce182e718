"""Read and check the columns that describe studies. Every message names the study."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.labels import Label
from linkfit.data.sources import Source
from linkfit.data.table import Table
from linkfit.errors import DataError, OptionError
from linkfit.families.outcome import Outcome, require
from linkfit.formula.evaluation import column_numbers
from linkfit.meta.measures import BINOMIAL, CONTINUOUS, CORRELATION
from linkfit.model.omissions import Omissions
from linkfit.numerics.types import Array


class StudyRows(NamedTuple):
    """The rows that have every value, with the name of each one's study."""

    table: Table
    names: list[Label]
    omitted: Omissions

    @classmethod
    def read(
        cls,
        source: Source,
        study: str | None,
        needed: Sequence[str],
        labels: Sequence[str],
        optional: Sequence[str] = (),
    ) -> "StudyRows":
        """`labels` are the columns that name something. Without `study`, rows are numbered from 1."""
        named = [] if study is None else [study]
        whole = source.table([*needed, *named, *optional], [*named, *labels])
        omitted = Omissions()
        incomplete = omitted.count_missing(whole, list(dict.fromkeys([*needed, *named])))
        kept = np.arange(whole.rows) if incomplete is None else np.flatnonzero(~incomplete)
        if not len(kept):
            lacking = f": each lacks a value in {' or '.join(map(repr, omitted.columns))}" if whole.rows else ""
            raise DataError(f"The data have no study to analyse{lacking}.")
        table = whole if incomplete is None else whole.take(kept)
        if study is None:
            return cls(table, (kept + 1).tolist(), omitted)
        names = categories(table, study).tolist()
        return cls(Table(table.series, table.index, table.marks, partial(_study_at, names, table)), names, omitted)

    def numbers(self, name: str) -> Array:
        """A column of finite numbers."""
        values = column_numbers(self.table, name)
        self.require(np.isfinite(values), values, f"{name!r} must be a finite number")
        return values

    def positive(self, name: str, role: str) -> Array:
        """A column of numbers above 0. `role` says what it is, as in "The variance"."""
        values = self.numbers(name)
        self.require(values > 0, values, f"{role} {name!r} must be above 0")
        return values

    def counts(self, name: str, advice: str = "") -> Array:
        """A column of whole numbers from 0."""
        return Outcome(name, {name: self.numbers(name)}, None, None, self.table.locate).counts(name, advice=advice)

    def arm(self, columns: Sequence[str], parts: tuple[str, ...]) -> Array:
        """(parts, rows), where the parts are (events, total), (events, time), (mean, sd, n) or (r, n)."""
        if parts == CORRELATION:
            correlations, sizes = self.numbers(columns[0]), self.counts(columns[1], "The columns are (r, n).")
            self.require(abs(correlations) < 1, correlations, f"The correlation {columns[0]!r} must be inside (-1, 1)")
            self.require(sizes > 3, sizes, f"{columns[1]!r} must be at least 4 for a correlation's variance")
            return np.array([correlations, sizes])
        if parts == CONTINUOUS:
            mean, sd, size = columns
            sds, sizes = self.positive(sd, "The standard deviation"), self.counts(size, "An arm is (mean, sd, n).")
            self.require(sizes >= 2, sizes, f"{size!r} must be at least 2 for a standard deviation")
            return np.array([self.numbers(mean), sds, sizes])
        events = self.counts(columns[0], f"An arm is ({', '.join(parts)}).")
        if parts != BINOMIAL:
            return np.array([events, self.positive(columns[1], "The time at risk")])
        totals = self.counts(columns[1], "If it is time at risk, use lf.meta_analysis with measure='IRR' or 'rate'.")
        self.require(totals > 0, totals, f"{columns[1]!r} must be at least 1")
        rule = f"{columns[0]!r} cannot exceed {columns[1]!r}"
        self.require(events <= totals, events, rule, "An arm is (events, total).")
        return np.array([events, totals])

    def require(self, valid: Array, values: Array, rule: str, advice: str = "") -> None:
        require(valid, values, self.table.locate, rule, advice)

    def check_listed_once(self, advice: str) -> None:
        if (repeated := pd.Index(self.names, dtype=object).duplicated()).any():
            raise DataError(f"A study occurs again: {self.table.locate(int(repeated.argmax()))}. {advice}")


def _study_at(names: Sequence[Label], table: Table, position: int) -> str:
    return f"study {names[position]!r} ({table.locate(position)})"


def categories(table: Table, name: str) -> pd.Categorical:
    """A column of labels, with the levels that occur in it."""
    factor = table.factor(name)
    return pd.Categorical.from_codes(factor.codes, label_index(factor.levels)).remove_unused_categories()


def label_index(labels: Sequence[Label], name: str | None = None) -> pd.Index:
    """An index of numbers or of text if the labels are all of one plain type, and otherwise of objects."""
    is_plain = set(map(type, labels)) in ({int}, {str})
    return pd.Index(list(labels), dtype=None if is_plain else object, name=name)


def check_arm(option: str, columns: Any, *forms: tuple[str, ...], advice: str = "") -> tuple[str, ...]:
    """The parts that an option's column names stand for, out of the forms that it may have."""
    is_names = isinstance(columns, list | tuple) and all(isinstance(name, str) for name in columns)
    for parts in forms:
        if is_names and len(columns) == len(parts):
            return parts
    wanted = " or ".join(f"({', '.join(parts)})" for parts in forms)
    raise OptionError(f"{option}= takes the names of the columns {wanted}, not {columns!r}. {advice}".rstrip())
