"""What a first look at all the rows settles: levels, the outcome's form, and what was left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from linkfit.data import text
from linkfit.data.columns import Factor
from linkfit.data.labels import Label, in_sorted_order, of_one_kind, united
from linkfit.data.partitions import Partitions
from linkfit.errors import DataError
from linkfit.families.outcome import OutcomeSummary
from linkfit.formula.evaluation import LARGEST, Variable, stated_reference
from linkfit.formula.syntax import quoted
from linkfit.model.omissions import Omissions, describe_omissions
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class Levels:
    """The levels of a factor in some rows."""

    present: list[Label]
    orders: tuple[Sequence[Label], ...] = ()  # the categories that the parts of the data declare
    ordered: bool = False
    text: bool = False
    sizes: Counter[Label] = field(default_factory=Counter)  # only for `reference="largest"`

    @classmethod
    def of(cls, factor: Factor, sizes: Array | None = None) -> "Levels":
        totals = [] if sizes is None else np.bincount(factor.codes, sizes, len(factor.levels)).tolist()
        orders = (list(factor.levels),) if factor.declared else ()
        by_level = Counter(dict(zip(factor.levels, totals, strict=False)))
        return cls(factor.used(), orders, factor.ordered, factor.text, by_level)

    @cached_property
    def declared(self) -> list[Label] | None:
        return united(self.orders, self.ordered) if self.orders else None

    @cached_property
    def used(self) -> list[Label]:
        """The levels that some row has, in order."""
        if len(self.orders) < 2:
            return self.present
        return list(filter(set(self.present).__contains__, self.declared or ()))

    def largest(self) -> Label:
        return max(self.used, key=self.sizes.__getitem__)

    def merged(self, other: "Levels") -> "Levels":
        sizes, present = self.sizes + other.sizes, {*self.present, *other.present}
        if not (self.orders and other.orders):
            return Levels(in_sorted_order(of_one_kind(present)), text=self.text or other.text, sizes=sizes)
        orders = self.orders + tuple(order for order in other.orders if order not in self.orders)
        if not self.ordered:  # whereas a later part may be needed to settle the order of a scale
            orders = (united(orders),)
        listed = [level for level in dict.fromkeys(chain(*orders)) if level in present]
        return replace(self, present=listed, orders=orders, sizes=sizes)


# A factor's levels, or a basis's number of columns (0 for plain numbers).
VariableSummary = Levels | int


@dataclass
class DataSummary:
    """What some rows hold. The summaries of two partitions add up to that of both."""

    rows: int
    nobs: float
    omitted: Omissions
    variables: dict[str, VariableSummary]
    groups: dict[str, VariableSummary]
    identifiers: dict[str, VariableSummary]  # the clusters and strata, by their roles
    outcome: VariableSummary  # its labels, or the names of its columns of counts
    binary: bool  # an outcome that might have been proportions is all 0 and 1
    population: float  # `nobs`, with each row counted by its sampling weight

    @classmethod
    def of(cls, rows: Rows) -> "DataSummary":
        outcome = rows.outcome
        categories = 0 if outcome.labels is None else _summary_of(outcome.labels)
        if len(outcome.columns) > 1:
            occurring = [name for name, column in outcome.columns.items() if column.any()]
            categories = Levels(occurring, (list(outcome.columns),))
        variables = dict(zip(rows.variables, rows.table.each(_summary_of, list(rows.variables.values())), strict=True))
        for name, values in rows.variables.items():
            if isinstance(values, Factor) and stated_reference(rows.spec.variables[name]) == LARGEST:
                variables[name] = Levels.of(values, rows.sizes())
        return cls(
            rows=rows.count,
            nobs=rows.count if rows.frequencies is None else float(rows.frequencies.sum()),
            omitted=rows.omitted,
            variables=variables,
            groups={name: _summary_of(factor) for name, factor in rows.groups.items()},
            identifiers={role: _summary_of(factor) for role, factor in rows.identifiers.items()},
            outcome=categories,
            binary=rows.may_be_shares and all(((y == 0) | (y == 1)).all() for y in outcome.columns.values()),
            population=rows.count if (multiples := rows.multiples) is None else float(multiples.sum()),
        )

    def __add__(self, other: "DataSummary") -> "DataSummary":
        # A partition with no rows left cannot tell text from numbers.
        first, second = (self if self.rows else other), (other if other.rows else self)
        return DataSummary(
            rows=self.rows + other.rows,
            nobs=self.nobs + other.nobs,
            omitted=self.omitted + other.omitted,
            variables=_each_merged(first.variables, second.variables),
            groups=_each_merged(first.groups, second.groups),
            outcome=_merged("outcome", first.outcome, second.outcome),
            identifiers=_each_merged(first.identifiers, second.identifiers),
            binary=first.binary and second.binary,
            population=self.population + other.population,
        )

    def outcome_summary(self, name: str, counts: bool, weighted: bool) -> OutcomeSummary:
        if isinstance(seen := self.outcome, int):
            return OutcomeSummary(name, binary=self.binary, weighted=weighted)
        declared = tuple(seen.declared or ())
        columns = declared if counts else ()
        return OutcomeSummary(name, columns, tuple(seen.used), declared, seen.ordered, weighted=weighted)

    def check(self, outcome: str, rows: Partitions[Rows]) -> None:
        """Refuse empty data, and text that was meant as numbers, dates or fewer levels."""
        if not self.rows:
            reasons = " ".join(describe_omissions(self.omitted)) or "The data are empty."
            raise DataError(f"No rows are left to fit. {reasons}")
        for name, seen in [*self.variables.items(), (outcome, self.outcome)]:
            if isinstance(seen, Levels) and seen.text:
                _check_text(name, seen.used, rows)
        identifiers = [(_option_of(role), seen) for role, seen in self.identifiers.items()]
        for name, seen in [*self.groups.items(), *identifiers]:
            if isinstance(seen, Levels) and seen.text:
                _check_spelling(name, seen.used, rows, "If they really differ, make the column categorical.")


def _option_of(role: str) -> str:
    """What messages call the column with this role."""
    return "the second cluster=" if role == "second_cluster" else f"{role}="


def _summary_of(variable: Variable) -> VariableSummary:
    return Levels.of(variable) if isinstance(variable, Factor) else len(variable) if variable.ndim == 2 else 0


def _each_merged(first: dict[str, VariableSummary], second: dict[str, VariableSummary]) -> dict[str, VariableSummary]:
    return {name: _merged(name, summary, second[name]) for name, summary in first.items()}


def _merged(name: str, first: VariableSummary, second: VariableSummary) -> VariableSummary:
    if isinstance(first, Levels) and isinstance(second, Levels):
        return first.merged(second)
    if first != second:
        words = next(each.used for each in (first, second) if isinstance(each, Levels))
        odd = [word for word in words if not text.looks_numeric(word)] or words
        raise DataError(f"{name!r} holds numbers in one part of the data, and text such as {odd[0]!r} in another.")
    return first


def _check_text(name: str, levels: Sequence[str], rows: Partitions[Rows]) -> None:
    """Refuse text that holds dates, numbers, or one level spelled in two ways."""
    way_out = f"If these really are categories, write C({quoted(name)})."
    if text.are_dates(levels):
        raise DataError(
            f"{name!r} holds dates as text, such as {levels[0]!r}. Convert it with pandas.to_datetime (or write the "
            f"dates as 2020-12-31 in the file), and use days({quoted(name)}) for the number of days. {way_out}"
        )
    if (stray := text.misread_number(levels)) is not None:
        if text.looks_numeric(stray):
            cure = f"Write as.numeric({quoted(name)})"
            if not text.is_plain(stray):
                cure = "Convert them, or give the file's decimal=,"
            raise DataError(
                f"{name!r} holds numbers written as text, such as {stray!r} in {_find(name, stray, rows)}. "
                f"{cure} to use them as numbers. {way_out}"
            )
        raise DataError(
            f"{name!r} is mostly numbers, but {_find(name, stray, rows)} holds the text {stray!r}. "
            f"Correct that value or mark it as missing. {way_out}"
        )
    _check_spelling(name, levels, rows, way_out)


def _check_spelling(name: str, levels: Sequence[str], rows: Partitions[Rows], way_out: str) -> None:
    if pair := text.lookalikes(levels):
        places = [f"{level!r} ({_find(name, level, rows)})" for level in pair]
        raise DataError(
            f"{name!r} has the levels {places[0]} and {places[1]}, which differ only in case, spacing or Unicode form. "
            f"Spell them alike. {way_out}"
        )


def _find(name: str, level: str, parts: Partitions[Rows]) -> str:
    """Where a level first occurs."""

    def first_place(rows: Rows) -> str:
        identifiers = {_option_of(role): factor for role, factor in rows.identifiers.items()}
        factor = {**identifiers, **rows.groups, **rows.variables}.get(name, rows.outcome.labels)
        if not isinstance(factor, Factor) or level not in factor.used():
            return ""
        return rows.locate(int(np.argmax(factor.codes == factor.levels.index(level))))

    return parts.reduce(first_place, lambda found, later: found or later)
