"""Compute a formula's variables from a table."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linkfit.data import text
from linkfit.data.columns import Dates, Factor, as_label, categorized, in_sorted_order, logical
from linkfit.data.partitions import Partitions
from linkfit.data.table import Table
from linkfit.errors import DataError, FormulaError, LinkfitError
from linkfit.formula.functions import CATEGORICAL, ELEMENTWISE, split_arguments
from linkfit.formula.sample import Sample, Values
from linkfit.formula.syntax import Node, quoted
from linkfit.formula.transforms import TRANSFORMS, State
from linkfit.numerics.types import Array

# Numbers, a basis (an array with a row for each of its columns) or a factor.
Variable = Array | Factor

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


class Evaluator:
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

    def _rows(self, value: Any) -> Array:
        return value if np.ndim(value) else np.full(self.table.rows, value)

    def _value(self, node: Node) -> Any:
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
            code = next((i for i, level in enumerate(value.levels) if not text.is_number(level)), 0)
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
        if node.kind == "prefix":
            operand = self._operand(node.children[0])
            if node.value == "!":
                return self._truth(operand == 0, operand)
            return -operand if node.value == "-" else operand
        left = self._value(node.children[0])
        for symbol, child in zip(node.value, node.children[1:], strict=True):
            right = self._value(child)
            if symbol in ("==", "!=") and (isinstance(left, str) or isinstance(right, str)):
                left = self._matches(left, right, symbol, node)
                continue
            if symbol not in _ARITHMETIC and symbol not in _LOGIC:
                raise FormulaError(f"{node.text!r} is arithmetic, in which {symbol!r} has no meaning.")
            x, y = self._as_numbers(left, node.children[0]), self._as_numbers(right, child)
            left = _ARITHMETIC[symbol](x, y) if symbol in _ARITHMETIC else self._truth(_LOGIC[symbol](x, y), x, y)
        return left

    def _truth(self, holds: Any, *operands: Any) -> Factor:
        return logical(self._rows(np.where(sum(map(np.isnan, operands)), np.nan, holds)))

    def _matches(self, left: Any, right: Any, symbol: str, node: Node) -> Factor:
        column, label = (right, left) if isinstance(left, str) else (left, right)
        if not isinstance(column, Factor):
            raise FormulaError(f"{node.text!r} compares the text {label!r} with something that is not a text column.")
        matches = [(str(level) == label) == (symbol == "==") for level in column.levels]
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
            return _opposed(self.factor(first), self.factor(others[0]))
        if node.value == "c":
            return [self._operand(child) for child in node.children]
        if node.value == "I":
            return self._value(first)
        return self._days(node, self._value(first))

    def _days(self, node: Node, value: Any) -> Array:
        if isinstance(value, Dates):
            return value.days
        if isinstance(value, np.ndarray) and np.isnan(value).all():
            return value
        raise DataError(f"{node.text} needs dates or durations. Convert the column with pandas.to_datetime.")


def _opposed(first: Factor, second: Factor) -> Factor:
    players = in_sorted_order(list({*first.levels, *second.levels}))
    return Factor(first.recoded(players).codes, players, against=second.recoded(players).codes)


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
        sample = Sample(tables.map(partial(_present, first, dict(states), counts)))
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
