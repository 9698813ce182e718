"""Compute a formula's variables from a table."""

import datetime
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.data import text
from linkfit.data.columns import Dates, Factor, categorized, crossed, from_series, logical, opposed
from linkfit.data.labels import Label, as_label, positions_of
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table
from linkfit.errors import DataError, FormulaError, LinkfitError, listing
from linkfit.formula.functions import CATEGORICAL, ELEMENTWISE, split_arguments
from linkfit.formula.syntax import Node, name_node, quoted
from linkfit.formula.transforms import TRANSFORMS, State
from linkfit.formula.values import Values, VariableValues
from linkfit.numerics.types import Array

# Numbers, a basis (an array with a row for each of its columns) or a factor.
Variable = Array | Factor

LARGEST = "largest"  # as a reference, the level with most exposure or weight

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "%": np.mod}
_LOGIC: dict[str, Callable[[Array, Array], Array]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&": np.logical_and,
    "|": np.logical_or,
}


def column_numbers(table: Table, name: str) -> Array:
    """One column as numbers, under the same rules as in a formula."""
    return Evaluator(table, {}).numbers(name_node(name))


class Evaluator:
    """Computes expressions on the rows of one table. `states` holds what each transform has learned."""

    def __init__(self, table: Table, states: Mapping[str, State]):
        self.table, self.states = table, states

    def variable(self, node: Node) -> Variable:
        """A predictor or an outcome, with a value for every row."""
        value = self._value(node)
        if isinstance(value, Factor) or (isinstance(value, np.ndarray) and value.ndim == 2):
            return value
        return self._rows(self._as_numbers(value, node))

    def numbers(self, node: Node) -> Array:
        return self._rows(self._as_numbers(self._value(node), node))

    def factor(self, node: Node) -> Factor:
        if node.kind == "name":
            return self.table.factor(node.value)
        value = self._value(node)
        return replace(value, text=False) if isinstance(value, Factor) else categorized(self.numbers(node))

    def condition(self, node: Node) -> Array:
        """A condition in each row: 1 if it holds, 0 if it does not, and NaN if a missing value leaves that open."""
        holds = self.numbers(node)
        if ((holds != 0) & (holds != 1) & ~np.isnan(holds)).any():
            raise FormulaError(f"{node.text!r} is not true or false. Write a condition, such as 'age >= 18'.")
        return holds

    def _rows(self, value: Any) -> Array:
        """A column, in which a single number is repeated."""
        return value if np.ndim(value) else np.full(self.table.rows, value)

    def _value(self, node: Node) -> Any:
        """An expression's value of any kind: a number, a text, a list, a column, a basis, a factor or dates."""
        if node.kind == "name":
            return self.table[node.value]
        if node.kind == "literal":
            return node.value
        if node.kind == "dot":
            raise FormulaError("A dot stands for the other columns only as a term, not inside a function.")
        with np.errstate(all="ignore"):
            return self._call(node) if node.kind == "call" else self._operation(node)

    def _as_numbers(self, value: Any, node: Node) -> Any:
        if isinstance(value, Dates):
            raise DataError(
                f"{node.text!r} holds dates or times, which have no unit of their own. Write days({quoted(node.text)}) "
                f"for the number of days (since 1970-01-01, for dates), or C({quoted(node.text)}) for a level for each."
            )
        if isinstance(value, Factor):
            if value.against is None and all(map(text.is_plain, value.levels)):
                return np.array([*map(float, value.levels), np.nan])[value.codes]
            code = text.least_numeric(value.levels)
            rows = np.flatnonzero(value.codes == code)
            place = self.table.locate(int(rows[0])) if len(rows) else "it"
            raise DataError(
                f"{node.text!r} must hold numbers, but {place} holds the text {value.levels[code]!r}. "
                "Correct that value, or mark it as missing."
            )
        if isinstance(value, str | list) or np.ndim(value) > 1:
            raise FormulaError(f"{node.text} is used as one column of numbers, which it is not.")
        return value if isinstance(value, np.ndarray) else np.float64(value)

    def _operand(self, node: Node) -> Any:
        return self._as_numbers(self._value(node), node)

    def _operation(self, node: Node) -> Any:
        """A sign, a negation, or a chain of operators from left to right. Comparing with text matches levels."""
        if node.kind == "prefix":
            operand = self._operand(node.children[0])
            if node.value == "!":
                return self._truth(operand == 0, np.isnan(operand))
            return -operand if node.value == "-" else operand
        if node.value == (":",) and not node.names():
            return self._whole_numbers(node)
        left = self._value(node.children[0])
        for at, (symbol, child) in enumerate(zip(node.value, node.children[1:], strict=True)):
            right = constant(child) if symbol == "%in%" else self._value(child)
            if symbol == "%in%" or (symbol in ("==", "!=") and (isinstance(left, str) or isinstance(right, str))):
                column, wanted, source = (
                    (right, left, child) if isinstance(left, str) else (left, right, node.children[0])
                )
                left = self._among(self._categories(column, node if at else source), wanted, symbol != "!=", node)
            elif symbol in _ARITHMETIC:
                left = _ARITHMETIC[symbol](self._as_numbers(left, node.children[0]), self._as_numbers(right, child))
            elif symbol in _LOGIC:
                left = self._compared(symbol, left, right, node.children[0], child)
            else:
                raise FormulaError(f"{node.text!r} is arithmetic, in which {symbol!r} has no meaning.")
        return left

    def _compared(self, symbol: str, left: Any, right: Any, left_node: Node, right_node: Node) -> Factor:
        """A comparison of numbers or dates, or the "and" or "or" of two conditions."""
        if isinstance(left, Dates) != isinstance(right, Dates):
            left, right = self._instant(left, right_node), self._instant(right, left_node)
        if isinstance(left, Dates) and isinstance(right, Dates):
            left, right = left.days, right.days
        x, y = self._as_numbers(left, left_node), self._as_numbers(right, right_node)
        return self._truth(_LOGIC[symbol](x, y), _is_open(symbol, x, y))

    def _instant(self, value: Any, column: Node) -> Any:
        """Text that is compared with a column of dates, as a date in that column's zone."""
        if not isinstance(value, str):
            return value
        try:
            time = datetime.datetime.fromisoformat(value)
        except ValueError:
            raise FormulaError(f"{value!r} is compared with dates, so write it as in '2024-03-25'.") from None
        zone = getattr(self.table.series[column.value].dtype, "tz", None) if column.kind == "name" else None
        return from_series(pd.Series([time if time.tzinfo else pd.Timestamp(time, tz=zone)]).repeat(self.table.rows))

    def _whole_numbers(self, node: Node) -> list[float]:
        """R's `1:3` or `3:1`: steps of 1 from the first number, as far as the last."""
        first, last = map(self._operand, node.children)
        if not abs(last - first) < limits.FORMULA_TERMS:
            raise FormulaError(f"{node.text} lists more than {limits.FORMULA_TERMS:,} numbers. Compare with < and >.")
        return (first + np.sign(last - first) * np.arange(int(abs(last - first)) + 1)).tolist()

    def _truth(self, holds: Any, is_open: Any) -> Factor:
        return logical(self._rows(np.where(is_open, np.nan, holds)))

    def _categories(self, value: Any, node: Node) -> Factor:
        if isinstance(value, Factor):
            return value
        if node.kind == "name":
            return self.table.factor(node.value)
        return categorized(self._rows(self._as_numbers(value, node)))

    def _among(self, column: Factor, wanted: Any, sense: bool, node: Node) -> Factor:
        """Whether each row's level is (or, with `sense` False, is not) one of the wanted."""
        wanted = [as_label(each) for each in (wanted if isinstance(wanted, list) else [wanted])]
        words = [each for each in wanted if isinstance(each, str) and not text.looks_numeric(each)]
        if words and column.levels and all(type(level) in (int, float) for level in column.levels):
            raise FormulaError(f"{node.text!r} compares the text {words[0]!r} with a column of numbers.")
        spelled = {each for each in wanted if isinstance(each, str)}
        found = positions_of(column.levels, list(set(wanted) - spelled))
        matches = [
            (at is not None or str(level) in spelled) == sense for level, at in zip(column.levels, found, strict=True)
        ]
        return logical(np.array([*matches, np.nan], np.float64)[column.codes])

    def _call(self, node: Node) -> Any:
        if node.calls("cbind", "offset"):
            side = "as the outcome" if node.value == "cbind" else "as a term of its own"
            raise FormulaError(f"{node.text} can only stand {side}.")
        (first, *others), keywords = split_arguments(node)
        if node.value in ELEMENTWISE:
            arguments = [self._operand(child) for child in (first, *others)]
            try:
                return ELEMENTWISE[node.value](*arguments, **{k: self._operand(v) for k, v in keywords.items()})
            except (TypeError, ValueError, OverflowError) as error:
                raise FormulaError(f"{node.text}: {error}.") from None
        if node.value in TRANSFORMS:
            return TRANSFORMS[node.value].apply(self.numbers(first), **self.states[node.text])
        if node.value in CATEGORICAL:
            return self.factor(first)
        if node.value == "ability":
            return opposed(self.factor(first), self.factor(others[0])) if others else self.factor(first)
        if node.value == "cut":
            return _cut(
                node, self.numbers(first), *map(constant, others), **{k: constant(v) for k, v in keywords.items()}
            )
        if node.value == "interaction":
            spell = partial(_joined, str(constant(keywords["sep"])) if "sep" in keywords else ".")
            return reduce(lambda inner, outer: crossed(outer, inner, spell), map(self.factor, (first, *others)))
        if node.value == "c":
            values = map(self._value, node.children)
            return [each for value in values for each in (value if isinstance(value, list) else [value])]
        if node.value == "I":
            return self._value(first)
        return self._days(node, self._value(first))

    def _days(self, node: Node, value: Any) -> Array:
        if isinstance(value, Dates):
            return value.days
        if isinstance(value, np.ndarray) and np.isnan(value).all():
            return value
        raise DataError(f"{node.text} needs dates or durations. Convert the column with pandas.to_datetime.")


def _is_open(symbol: str, x: Any, y: Any) -> Any:
    """Where a missing value leaves a comparison open. As in R, "missing or true" is true."""
    missing = np.isnan(x) | np.isnan(y)
    if symbol == "&":
        return missing & (x != 0) & (y != 0)
    return missing & ~(abs(x) > 0) & ~(abs(y) > 0) if symbol == "|" else missing


def _joined(separator: str, outer: Label, inner: Label) -> str:
    return f"{inner}{separator}{outer}"


def _cut(node: Node, x: Array, breaks: Any, labels: Any = None, right: Any = True) -> Factor:
    """The band that each value is in. The first and the last are open-ended, so that any new value has one."""
    if not isinstance(breaks, list) or not all(isinstance(each, float) for each in breaks):
        raise FormulaError(f"{node.text} needs a list of the numbers at which to cut, such as [20, 35, 50].")
    inner = np.unique([each for each in breaks if np.isfinite(each)])
    ends = pairwise(map(as_label, [-np.inf, *inner, np.inf]))
    levels = [f"({low}, {high}]" if right else f"[{low}, {high})" for low, high in ends]
    if labels is not None:
        if not isinstance(labels, list) or not len(set(labels)) == len(labels) == len(levels):
            raise FormulaError(f"{node.text} needs {len(levels)} different labels, for {listing(levels)}.")
        levels = list(map(as_label, labels))
    codes = np.where(np.isnan(x), -1, np.searchsorted(inner, x, "left" if right else "right"))
    return Factor(codes.astype(np.int32), levels, declared=True, ordered=True)


def constant(node: Node) -> Any:
    """The value of a function's option, which cannot depend on the data."""
    if node.names() or any(part.calls(*TRANSFORMS) for part in node.walk()):
        raise FormulaError(f"{node.text} is an option, so it must be a fixed value. Text goes in quotes.")
    return Evaluator(Table({}, range(1)), {})._value(node)


def stated_reference(node: Node) -> Any:
    """The level that `C(x, reference=...)` names, or None."""
    if not node.calls(*CATEGORICAL, "ability"):
        return None
    positional, keywords = split_arguments(node)
    stated = [*keywords.values(), *(positional[1:] if node.value != "ability" else ())]
    return as_label(constant(stated[0])) if stated else None


def learn_states(
    nodes: Iterable[Node], tables: Partitions[Table], counts: Callable[[Table], Array | None]
) -> dict[str, State]:
    """Learn each transform from every row that has its argument, as R does. `counts` gives the rows' frequencies."""
    states: dict[str, State] = {}
    for call in (node for root in nodes for node in root.walk() if node.calls(*TRANSFORMS)):
        if call.text in states:
            continue
        (first, *others), keywords = split_arguments(call)
        sample = VariableValues(tables.map(partial(_present, first, dict(states), counts)))
        options, named = [constant(node) for node in others], {key: constant(node) for key, node in keywords.items()}
        try:
            if not sample.count:
                raise ValueError("no row has a value")
            with np.errstate(all="ignore"):
                states[call.text] = TRANSFORMS[call.value].learn(sample, *options, **named)
        except LinkfitError:
            raise
        except (ValueError, TypeError) as error:
            raise DataError(f"{call.text} cannot be computed: {error}.") from None
    return states


def _present(node: Node, states: Mapping[str, State], counts: Callable[[Table], Array | None], table: Table) -> Values:
    values, frequencies = Evaluator(table, states).numbers(node), counts(table)
    present = np.isfinite(values) if frequencies is None else np.isfinite(values) & (frequencies > 0)
    if present.all():
        return values, frequencies
    return values[present], None if frequencies is None else frequencies[present]
