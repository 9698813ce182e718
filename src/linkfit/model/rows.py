"""The rows of one table that a model can use, with every variable computed and checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.columns import UNKNOWN, Factor, crossed
from linkfit.data.table import Table
from linkfit.errors import DataError, FormulaError
from linkfit.families.outcome import Outcome, require
from linkfit.formula.evaluation import Evaluator, Variable, column_numbers
from linkfit.formula.syntax import Node, name_node
from linkfit.formula.terms import term_name
from linkfit.formula.transforms import State
from linkfit.model.omissions import Omissions
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array

_WHOLE = 1e-7  # a frequency this near a whole number is one


class Rows:
    """The rows of a table that can be fitted or, with `outcome=False`, predicted, and their variables.

    `known` gives a fit's levels, and `unknown` says what becomes of any other: its row is "missing", or it is taken
    for the "reference". With `known` alone the table is the one fitted. Rows that the fit dropped may hold other
    levels, or values that no transform can take, and are left out rather than refused.
    """

    def __init__(
        self,
        spec: Specification,
        states: Mapping[str, State],
        table: Table,
        outcome: bool = True,
        groups: bool = True,
        known: Mapping[str, Any] | None = None,
        unknown: str | None = None,
    ):
        self.table, self.omitted = table, Omissions()
        self._evaluator, self.spec = Evaluator(table, states), spec
        self.kept: Array | None = None  # positions in the table, unless all are kept
        if outcome and spec.subset:
            self._keep_subset(spec.subset.node)
        self._leave_out_missing(spec.required_columns(outcome, groups))
        if outcome:
            self._leave_out_empty()
        factors = {} if known is None else self._in_known_levels(known)
        self.unknown_rows = self._settle_unknown(factors, unknown) if factors else 0
        if known is not None and unknown is None:
            self._leave_out_undefined(factors)
        self.count = table.rows if self.kept is None else len(self.kept)
        computed = table.each(
            lambda name: self.keep(factors[name]) if name in factors else self._variable(spec.variables[name]),
            list(spec.variables),
        )
        self.variables: dict[str, Variable] = dict(zip(spec.variables, computed, strict=True))
        self.offsets = [sum([self.numbers(node) for node in formula.offsets], 0.0) for formula in spec.formulas]
        if (exposure := self._amounts(spec.roles.exposure, "Exposure")) is not None:
            with np.errstate(divide="ignore"):
                self.offsets[0] = self.offsets[0] + np.log(exposure)
        factors = {name: self._identifiers(node) for name, node in spec.groups.items()} if groups else {}
        bars = spec.bars if groups else ()
        self.groups = {term_name(bar.group): reduce(_nested, [factors[name] for name in bar.group]) for bar in bars}
        sets = [self._identifiers(name_node(name)) for name in spec.formula.set_columns]
        self.sets = reduce(_nested, sets) if sets else None
        if outcome:
            self.outcome = self._outcome(spec.outcome, self._amounts(spec.roles.weights, "Weights"))
            self.frequencies = self._frequencies()
            self.sampling_weights = self._sampling_weights()
            columns = spec.roles.identifiers
            self.identifiers = {role: self._identifiers(name_node(name)) for role, name in columns.items()}

    @property
    def locate(self) -> Callable[[int], str]:
        """Names a kept row. A bound method would make a cycle with the outcome, and keep streamed blocks alive."""
        return self.table.locator(self.kept)

    @property
    def index(self) -> pd.Index:
        return self.table.index if self.kept is None else self.table.index[self.kept]

    @property
    def may_be_shares(self) -> bool:
        """Whether one column of outcomes might be proportions rather than 0 and 1."""
        family = self.spec.family
        return family.is_binomial and (self.outcome.weights is not None or family.is_quasi)

    def sizes(self) -> Array:
        """How much each row counts for: its exposure, or else its weight and trials."""
        exposure = self._amounts(self.spec.roles.exposure, "Exposure")
        trials = sum(self.outcome.columns.values()) if self.spec.outcome_parts else None
        amounts = [self.multiples, *([self.outcome.weights, trials] if exposure is None else [exposure])]
        return reduce(np.multiply, [each for each in amounts if each is not None], np.ones(self.count))

    @property
    def multiples(self) -> Array | None:
        """How many members of the population each row stands for: its frequency times its sampling weight."""
        if self.frequencies is None or self.sampling_weights is None:
            return self.sampling_weights if self.frequencies is None else self.frequencies
        return self.frequencies * self.sampling_weights

    def used_table(self) -> Table:
        return self.table if self.kept is None else self.table.take(self.kept)

    def keep(self, values: Any) -> Any:
        if self.kept is None:
            return values
        return values[self.kept] if isinstance(values, Factor) else values.take(self.kept, axis=-1)

    def _leave_out(self, rows: Array) -> int:
        """Drop the kept rows that are marked."""
        if count := int(np.count_nonzero(rows)):
            self.kept = np.flatnonzero(~rows) if self.kept is None else self.kept[~rows]
        return count

    def _keep_subset(self, condition: Node) -> None:
        holds = self._evaluator.condition(condition)
        if len(open_rows := np.flatnonzero(np.isnan(holds))):
            self.omitted.count_missing(self.table, list(dict.fromkeys(condition.names())), open_rows)
        self.omitted.outside = self._leave_out(holds != 1) - self.omitted.missing

    def _leave_out_missing(self, columns: Sequence[str]) -> None:
        if (incomplete := self.omitted.count_missing(self.table, columns, self.kept)) is not None:
            self._leave_out(incomplete)

    def _leave_out_empty(self) -> None:
        """Drop the rows that say nothing: of no weight, with no trials, or with no events in no time."""
        roles, outcome = self.spec.roles, self.spec.outcome
        for read in (lambda: self._amounts(roles.weights, "Weights"), self._frequencies, self._sampling_weights):
            if (amounts := read()) is not None:
                self.omitted.weightless += self._leave_out(amounts == 0)
        if parts := [part for _, part in self.spec.outcome_parts]:
            empty = reduce(np.logical_and, [self.numbers(part) == 0 for part in parts])
            self.omitted.weightless += self._leave_out(empty)
        exposure = self._amounts(roles.exposure, "Exposure")
        if exposure is not None and not exposure.all():
            events = self._variable(parts[0] if parts else outcome)
            valid = (exposure > 0) | (events == 0 if isinstance(events, np.ndarray) else False)
            rule = f"Exposure {roles.exposure!r} must be above 0 wherever {outcome.text!r} is"
            require(valid, exposure, self.locate, rule, "Events cannot occur in no time: correct or drop those rows.")
            self.omitted.unexposed = self._leave_out(exposure == 0)

    def _in_known_levels(self, known: Mapping[str, Any]) -> dict[str, Factor]:
        nodes = {name: node for name, node in self.spec.variables.items() if isinstance(known.get(name), tuple)}
        return {name: self._evaluator.factor(node).recoded(known[name]) for name, node in nodes.items()}

    def _settle_unknown(self, factors: dict[str, Factor], unknown: str | None) -> int:
        """Leave out the rows with an unknown level, or put them in the first. Return how many there are."""
        sides = [codes for f in factors.values() for codes in (f.codes, f.against) if codes is not None]
        marked = self.keep(reduce(np.minimum, sides)) < 0
        if unknown != "reference":
            return self._leave_out(marked)
        for name, factor in factors.items():
            if factor.against is None:
                factors[name] = replace(factor, codes=np.where(factor.codes == UNKNOWN, np.int32(0), factor.codes))
        self._settle_unknown(factors, "missing")  # a player has no reference to stand in
        return int(np.count_nonzero(marked))

    def _leave_out_undefined(self, factors: Mapping[str, Factor]) -> None:
        numeric = [node for name, node in self.spec.variables.items() if name not in factors]
        for node in [*numeric, *(node for formula in self.spec.formulas for node in formula.offsets)]:
            if node.kind != "name" or not self.table.is_finite(node.value):
                self._leave_out(~np.isfinite(np.atleast_2d(self.keep(self._evaluator.variable(node)))).all(axis=0))

    def _amounts(self, name: str | None, role: str) -> Array | None:
        if name is None:
            return None
        values = self.numbers(name_node(name))
        if values.min(initial=0.0) < 0:
            advice = "If it is already a logarithm, put it in offset(...)." if role == "Exposure" else ""
            require(values >= 0, values, self.locate, f"{role} {name!r} must not be negative", advice)
        return values

    def _sampling_weights(self) -> Array | None:
        return self._amounts(self.spec.roles.sampling_weights, "Sampling weights")

    def _frequencies(self) -> Array | None:
        """The checked frequencies. Rounding error is forgiven, and removed."""
        name = self.spec.roles.frequencies
        if (values := self._amounts(name, "Frequencies")) is None:
            return None
        rule, whole = f"Frequencies {name!r} must be whole numbers", np.rint(values)
        require(abs(values - whole) < _WHOLE, values, self.locate, rule, "For fractions, use weights=.")
        return whole

    def _variable(self, node: Node) -> Variable:
        return self._checked(self.keep(self._evaluator.variable(node)), node)

    def numbers(self, node: Node) -> Array:
        return self._checked(self.keep(self._evaluator.numbers(node)), node)

    def factor(self, node: Node) -> Factor:
        return self._checked(self.keep(self._evaluator.factor(node)), node)

    def _identifiers(self, node: Node) -> Factor:
        """Groups or clusters, which count as text if they are a plain column of words."""
        factor = self.factor(node)
        is_text = node.kind == "name" and not factor.declared and str in map(type, factor.levels[:1])
        return replace(factor, text=True) if is_text else factor

    def _checked(self, values: Any, node: Node) -> Any:
        """The values, if they are finite. Missing rows are gone, so any other came from the data or a transform."""
        if isinstance(values, Factor):
            if node.kind == "name" or values.codes.min(initial=0) >= 0:
                return values
            numbers = np.where(values.codes < 0, np.nan, 0.0)
        elif node.kind == "name" and self.table.is_finite(node.value):
            return values
        else:
            numbers = values if values.ndim == 1 else np.einsum("ji->i", values)
        advice = "Correct or drop those rows" + ("." if node.kind == "name" else ", or change the transform.")
        require(np.isfinite(numbers), numbers, self.locate, f"{node.text!r} must be a finite number", advice)
        return values

    def _outcome(self, node: Node, weights: Array | None) -> Outcome:
        if parts := self.spec.outcome_parts:
            columns = {name: self.numbers(part) for name, part in parts}
            if len(columns) < len(parts):
                raise FormulaError(f"{node.text} names the same column twice.")
            return Outcome(node.text, columns, None, weights, self.locate)
        values, family = self._variable(node), self.spec.family
        if family.is_categorical and not isinstance(values, Factor):
            values = self.factor(node)
        if isinstance(values, Factor) and family.has_trials:
            return Outcome(node.text, {}, values, weights, self.locate)
        if isinstance(values, Factor) or values.ndim > 1:
            values = self._numeric_outcome(node, values)
        return Outcome(node.text, {node.text: values}, None, weights, self.locate)

    def _numeric_outcome(self, node: Node, values: Variable) -> Array:
        try:
            return self.numbers(node)
        except DataError as error:
            if isinstance(values, Factor) and len(values.levels) <= 20:
                advice = "For categories, use family='binomial', 'ordinal' or 'multinomial'."
                raise DataError(f"{error} {advice}") from None
            raise


def _nested(outer: Factor, inner: Factor) -> Factor:
    return replace(crossed(outer, inner, "{}:{}".format), text=outer.text and inner.text)


def row_counts(spec: Specification, table: Table) -> Array | None:
    """How often each row counts toward a transform's means and knots."""
    roles, counts = spec.roles, None
    if roles.frequencies:  # those that are not valid count for nothing here, and are refused with their row later
        counts = np.rint(np.nan_to_num(column_numbers(table, roles.frequencies), posinf=0.0, neginf=0.0))
    ignored = [column_numbers(table, roles.weights) == 0] if roles.weights else []
    ignored += [Evaluator(table, {}).condition(spec.subset.node) != 1] if spec.subset else []
    if any(map(np.any, ignored)):
        return np.where(reduce(np.logical_or, ignored), 0.0, 1.0 if counts is None else counts)
    return counts
