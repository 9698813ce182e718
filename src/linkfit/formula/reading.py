"""Read the text of a formula or a condition, and check it against the data's columns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from linkfit.errors import FormulaError, OptionError, suggestion
from linkfit.formula.expansion import Expander, formula_level, is_bar, is_structured_bar
from linkfit.formula.functions import SERIES, SMOOTHS, STRUCTURES, check_call, split_arguments
from linkfit.formula.syntax import Node, check_text, parse
from linkfit.formula.terms import Condition, Formula, columns_of
from linkfit.formula.transforms import TRANSFORMS

# A column of the same name comes first.
_CONSTANTS = {"pi": math.pi, "Inf": math.inf, "inf": math.inf, "np.inf": math.inf, "T": True, "F": False}


def read_formula(text: str, columns: Sequence[str], reserved: Iterable[str] = (), sides: int = 2) -> Formula:
    """Parse and expand. A dot stands for the columns that are not `reserved`, an outcome or a group."""
    check_text(text)
    return _read(text, tuple(columns), frozenset(reserved), sides)


def read_condition(text: str, columns: Sequence[str]) -> Condition:
    if not isinstance(text, str):
        raise OptionError(f"subset= takes a condition as text, such as 'age >= 18', not {type(text).__name__}.")
    node = _checked(parse(text, sides=1)[0], columns, set(columns))
    if learned := [part.text for part in node.walk() if part.calls(*TRANSFORMS)]:
        raise FormulaError(f"subset= cannot hold {learned[0]}, which depends on the rows that it chooses.")
    return Condition(text, node)


@lru_cache(maxsize=256)
def _read(text: str, columns: tuple[str, ...], reserved: frozenset[str], sides: int) -> Formula:
    """`read_formula`, with arguments that a cache can hold."""
    known = set(columns)
    *left, right = (_checked(side, columns, known) for side in parse(text, sides))
    outcome = left[0] if left else None
    taken = reserved.union(columns_of([*left, *_hidden_from_dot(right)]))
    expander = Expander([name for name in columns if name not in taken])
    fixed = expander.terms(right)
    smooths, bars = tuple(expander.smooths.values()), tuple(expander.bars)
    predictors = {name for term in (*fixed.terms, *(smooth.variables for smooth in smooths)) for name in term}
    if outcome is not None:
        _check_outcome(outcome, [expander.nodes[name] for name in predictors])
    expressions = [*left, *expander.nodes.values(), *expander.offsets]
    for root in expressions:
        if inner := [node.text for node in root.walk() if node.calls("strata", *SERIES, *STRUCTURES, *SMOOTHS)]:
            raise FormulaError(f"{inner[0]} can only stand as a term of its own, added with '+'.")
    if expander.sets:
        _check_matched(outcome, expressions)
    used = predictors.union(*(term for bar in bars for term in bar.effects.terms))
    mentioned = {*columns_of(expressions), *expander.sets}
    return Formula(
        text,
        outcome,
        fixed,
        bars,
        offsets=tuple(expander.offsets),
        variables={name: node for name, node in expander.nodes.items() if name in used},
        groups={name: expander.nodes[name] for bar in bars for name in bar.group},
        mentioned=tuple(name for name in columns if name in mentioned),
        smooths=smooths,
        set_columns=tuple(expander.sets),
    )


def _hidden_from_dot(right: Node) -> Iterator[Node]:
    """The expressions whose columns have another role: groups, sets, players, times and the variables of smooths."""
    for node in formula_level(right):
        if is_bar(node):
            yield node.children[-1]
        elif is_structured_bar(node):
            yield node.children[0].children[-1]
        elif node.calls("ability", "strata", *SERIES):
            yield node
        elif node.calls(*SMOOTHS):
            yield from split_arguments(node)[0]


def _check_outcome(outcome: Node, predictors: Sequence[Node]) -> None:
    if any(node.kind == "dot" for node in outcome.walk()):
        raise FormulaError("A dot can stand for predictors, but not for the outcome.")
    if not outcome.names():
        raise FormulaError(f"The outcome {outcome.text} must come from a column. An odd name goes in `backticks`.")
    if outcome in predictors:
        raise FormulaError(f"{outcome.text!r} is the outcome, so it cannot also be a predictor.")


def _check_matched(outcome: Node | None, expressions: Sequence[Node]) -> None:
    """Refuse what cannot go with `strata()`."""
    if outcome is None:
        raise FormulaError("strata() belongs in the main formula.")
    for node in expressions:
        if node.calls("ability") and len(split_arguments(node)[0]) > 1:
            raise FormulaError(f"{node.text} compares two players in one row, so it cannot stand with strata().")


def _checked(node: Node, columns: Sequence[str], known: set[str]) -> Node:
    """The node with its columns and calls known to exist, and a name such as `pi` made a literal."""
    if node.kind == "name" and node.value not in known:
        if node.value in _CONSTANTS:
            return Node("literal", _CONSTANTS[node.value], text=node.value)
        raise FormulaError(f"The data have no column {node.value!r}. {suggestion(node.value, columns)}")
    if node.kind == "call":
        check_call(node)
    return replace(node, children=tuple(_checked(child, columns, known) for child in node.children))
