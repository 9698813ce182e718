"""Expand a parsed formula into its terms, by R's rules."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from linkfit import limits
from linkfit.errors import FormulaError, OptionError, suggestion
from linkfit.formula.functions import SERIES, SMOOTHS, STRUCTURES, check_call, split_arguments
from linkfit.formula.smooths import SmoothCall, read_smooth
from linkfit.formula.syntax import Node, name_node, parse
from linkfit.formula.transforms import TRANSFORMS

Term = tuple[str, ...]  # the names of its variables

# A column of the same name comes first.
_CONSTANTS = {"pi": math.pi, "Inf": math.inf, "inf": math.inf, "np.inf": math.inf, "T": True, "F": False}


def term_name(term: Term) -> str:
    return ":".join(term)


class Terms(NamedTuple):
    """A sum of terms, with or without an intercept."""

    intercept: bool
    terms: tuple[Term, ...]


class SeriesCall(NamedTuple):
    """A term such as `ar1(time | group)`."""

    function: str
    time: str
    text: str


class Bar(NamedTuple):
    """A group-level term, `(effects | group)`."""

    effects: Terms
    group: Term
    correlated: bool
    series: SeriesCall | None = None  # then the last variable of `group` is the time
    spread_names: tuple[str, ...] = ()  # for a term that is built in code: its sds, and then its correlations
    builder: Callable[..., Any] | None = None  # for one with a penalty of its own: remakes its `Grouping`
    structure: str = ""  # the function of a term such as `equal(x | group)`, which names its penalty


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula whose operators have been expanded into terms."""

    source: str  # exactly as given, since a name in backticks may hold a line break
    outcome: Node | None
    fixed: Terms
    bars: tuple[Bar, ...]
    offsets: tuple[Node, ...]
    variables: dict[str, Node]  # of the fixed terms, the smooths and the bars' effects
    groups: dict[str, Node]
    mentioned: tuple[str, ...]  # the columns that are enough to expand the same text to the same terms
    smooths: tuple[SmoothCall, ...] = ()
    set_columns: tuple[str, ...] = ()  # of `strata(...)`, whose combinations are the matched sets

    @property
    def text(self) -> str:
        return self.source.replace("\n", " ")

    @cached_property
    def predictor_columns(self) -> tuple[str, ...]:
        return _columns([*self.variables.values(), *self.offsets, *map(name_node, self.set_columns)])

    @cached_property
    def group_columns(self) -> tuple[str, ...]:
        return _columns(self.groups.values())

    @cached_property
    def outcome_columns(self) -> tuple[str, ...]:
        return _columns([self.outcome] if self.outcome else [])

    def find_term(self, text: str) -> Term:
        """The fixed term that a user means, whatever its spacing or the order of its variables."""
        by_name = {term_name(term): term for term in self.fixed.terms}
        if text in by_name:
            return by_name[text]
        node = parse(text, sides=1)[0]
        wanted = set(node.children if node.kind == "chain" and node.value[0] == ":" else [node])
        for term in self.fixed.terms:
            if {self.variables[name] for name in term} == wanted:
                return term
        raise FormulaError(f"The formula has no term {text!r}. {suggestion(text, by_name)}")


class Condition(NamedTuple):
    """What `subset=` asks of a row."""

    source: str
    node: Node


def read_condition(text: str, columns: Sequence[str]) -> Condition:
    if not isinstance(text, str):
        raise OptionError(f"subset= takes a condition as text, such as 'age >= 18', not {type(text).__name__}.")
    node = _checked(parse(text, sides=1)[0], columns, set(columns))
    if learned := [part.text for part in node.walk() if part.calls(*TRANSFORMS)]:
        raise FormulaError(f"subset= cannot hold {learned[0]}, which depends on the rows that it chooses.")
    return Condition(text, node)


def _columns(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.names()))


def read_formula(text: str, columns: Sequence[str], reserved: Iterable[str] = (), sides: int = 2) -> Formula:
    """Parse and expand. A dot stands for the columns that are not `reserved`, an outcome or a group."""
    if not isinstance(text, str):
        parse(text)
    return _read(text, tuple(columns), frozenset(reserved), sides)


@lru_cache(maxsize=256)
def _read(text: str, columns: tuple[str, ...], reserved: frozenset[str], sides: int) -> Formula:
    """`read_formula`, with arguments that a cache can hold."""
    known = set(columns)
    *left, right = (_checked(side, columns, known) for side in parse(text, sides))
    outcome = left[0] if left else None
    grouping = [node.children[-1] for node in _formula_level(right) if node.kind == "chain" and "|" in node.value[0]]
    special = [node for node in _formula_level(right) if node.calls("ability", "strata", *SERIES)]
    special += [call.children[0].children[-1] for call in _formula_level(right) if _is_structured_bar(call)]
    special += [
        x for call in _formula_level(right) if call.calls(*SMOOTHS) for x in call.children if x.kind != "keyword"
    ]
    taken = reserved.union(_columns([*left, *grouping, *special]))
    expander = _Expander([name for name in columns if name not in taken])
    fixed = expander.terms(right)
    predictors = [*fixed.terms, *(smooth.variables for smooth in expander.smooths.values())]
    if outcome is not None and any(node.kind == "dot" for node in outcome.walk()):
        raise FormulaError("A dot can stand for predictors, but not for the outcome.")
    if outcome is not None and not outcome.names():
        raise FormulaError(f"The outcome {outcome.text} must come from a column. An odd name goes in `backticks`.")
    if outcome is not None and any(expander.nodes[name] == outcome for term in predictors for name in term):
        raise FormulaError(f"{outcome.text!r} is the outcome, so it cannot also be a predictor.")
    for root in (*left, *expander.nodes.values(), *expander.offsets):
        if inner := [node.text for node in root.walk() if node.calls("strata", *SERIES, *STRUCTURES, *SMOOTHS)]:
            raise FormulaError(f"{inner[0]} can only stand as a term of its own, added with '+'.")
    used = {
        name for term in (*predictors, *(term for bar in expander.bars for term in bar.effects.terms)) for name in term
    }
    mentioned = set(_columns([*left, *expander.nodes.values(), *expander.offsets])).union(expander.sets)
    if expander.sets and outcome is None:
        raise FormulaError("strata() belongs in the main formula.")
    for node in expander.nodes.values() if expander.sets else ():
        if node.calls("ability") and len(split_arguments(node)[0]) > 1:
            raise FormulaError(f"{node.text} compares two players in one row, so it cannot stand with strata().")
    return Formula(
        text,
        outcome,
        fixed,
        tuple(expander.bars),
        tuple(expander.offsets),
        {name: node for name, node in expander.nodes.items() if name in used},
        {name: expander.nodes[name] for bar in expander.bars for name in bar.group},
        tuple(name for name in columns if name in mentioned),
        tuple(expander.smooths.values()),
        tuple(expander.sets),
    )


def _formula_level(node: Node) -> Iterable[Node]:
    """The nodes that are not inside a function's call, where operators mean arithmetic."""
    yield node
    if node.kind != "call":
        for child in node.children:
            yield from _formula_level(child)


def _is_structured_bar(node: Node) -> bool:
    return node.calls(*STRUCTURES) and node.children[0].kind == "chain" and node.children[0].value == ("|",)


def _checked(node: Node, columns: Sequence[str], known: set[str]) -> Node:
    """The node with its columns and calls known to exist, and a name such as `pi` made a literal."""
    if node.kind == "name" and node.value not in known:
        if node.value in _CONSTANTS:
            return Node("literal", _CONSTANTS[node.value], text=node.value)
        raise FormulaError(f"The data have no column {node.value!r}. {suggestion(node.value, columns)}")
    if node.kind == "call":
        check_call(node)
    return replace(node, children=tuple(_checked(child, columns, known) for child in node.children))


class _Expansion(NamedTuple):
    """The terms that a part of a formula stands for."""

    terms: dict[int, None]  # an ordered set, each term a bit mask of its variables
    intercept: bool | None = None  # None where nothing was said


class _Expander:
    """Carries out the formula's operators, and collects the bars, smooths and offsets that it meets."""

    def __init__(self, others: Sequence[str]):
        self.others = others
        self.bits: dict[Node, int] = {}
        self.nodes: dict[str, Node] = {}
        self.bars: list[Bar] = []
        self.offsets: list[Node] = []
        self.smooths: dict[str, SmoothCall] = {}
        self.sets: dict[str, None] = {}

    def terms(self, node: Node) -> Terms:
        masks, intercept = self.expand(node, additive=True)
        names = list(self.nodes)
        return Terms(intercept is not False, tuple(_members(mask, names) for mask in sorted(masks, key=int.bit_count)))

    def variable(self, node: Node) -> int:
        if node not in self.bits:
            if node.text in self.nodes:
                raise FormulaError(f"{node.text!r} is both a column and an expression. Rename the column.")
            self.bits[node], self.nodes[node.text] = 1 << len(self.bits), node
        return self.bits[node]

    def name_of(self, node: Node) -> str:
        """A variable's name, which is the text of its first mention: `log(x+1)` is also `log(x + 1)`."""
        position = self.variable(node).bit_length() - 1
        return list(self.nodes)[position]

    def expand(self, node: Node, additive: bool = False) -> _Expansion:
        """The terms that a node stands for. `additive` says that only '+' joins it to the whole right side."""
        operator = node.value[0] if node.kind in ("chain", "prefix") else None
        if node.calls("offset", "strata", *SERIES, *STRUCTURES, *SMOOTHS) or operator in ("|", "||"):
            if not additive:
                advice = f" For a curve in each group, write {node.value}(x, by=group)." * node.calls(*SMOOTHS)
                raise FormulaError(f"{node.text!r} can only be added to the formula, with '+'.{advice}")
            if operator:
                self.add_bars(node)
            elif node.calls(*SERIES):
                self.add_series(node)
            elif node.calls(*STRUCTURES):
                self.add_structured(node)
            elif node.calls(*SMOOTHS):
                self.add_smooth(node)
            elif node.calls("strata"):
                self.add_sets(node)
            elif node.children[0] not in self.offsets:
                self.offsets.append(node.children[0])
            return _Expansion({})
        if node.kind == "dot":
            return _Expansion(_limited({self.variable(name_node(name)): None for name in self.others}))
        if operator in ("+", "-"):
            signs = (operator,) if node.kind == "prefix" else ("+", *node.value)
            return self.sum(signs, node.children, additive)
        if node.kind == "literal" and node.value in (0, 1) and node.text not in _CONSTANTS:
            return _Expansion({}, bool(node.value))
        if operator == "^":
            return self.power(*node.children)
        if operator in ("*", "/", ":") or (operator == "%in%" and "%" not in node.value):
            return self.product(node)
        if not node.names():
            raise FormulaError(
                f"{node.text} is not a term. Put arithmetic inside I(...), and odd names in `backticks`."
            )
        return _Expansion({self.variable(node): None})

    def add_sets(self, node: Node) -> None:
        if not node.children or any(child.kind != "name" for child in node.children):
            raise FormulaError(f"{node.text} must name the columns that mark the sets, as in strata(pair).")
        self.sets |= dict.fromkeys(child.value for child in node.children)

    def sum(self, signs: Sequence[str], parts: Sequence[Node], additive: bool) -> _Expansion:
        terms: dict[int, None] = {}
        intercept = None
        for sign, part in zip(signs, parts, strict=True):
            more = self.expand(part, additive and sign == "+")
            if more.intercept is not None:
                intercept = more.intercept == (sign == "+")
            if sign == "+":
                terms.update(more.terms)
            else:
                for term in more.terms:
                    terms.pop(term, None)
            _limited(terms)
        return _Expansion(terms, intercept)

    def product(self, node: Node) -> _Expansion:
        parts = [self.expand(child) for child in node.children]
        if not all(part.terms for part in parts):
            raise FormulaError(f"{node.text!r} crosses a term with a number. For arithmetic, write I({node.text}).")
        terms = parts[0].terms
        for operator, (right, _) in zip(node.value, parts[1:], strict=True):
            if operator == "/":
                outer = 0
                for term in terms:
                    outer |= term
                terms = terms | _crossed({outer: None}, right)
            else:
                terms = (terms | right if operator == "*" else {}) | _crossed(terms, right)
        return _Expansion(_limited(terms), next((p.intercept for p in parts if p.intercept is not None), None))

    def power(self, base: Node, exponent: Node) -> _Expansion:
        order = exponent.value if exponent.kind == "literal" else None
        first, intercept = self.expand(base)
        if len(first) == 1:  # R would quietly give x for x^2
            raise FormulaError(
                f"Outside I(...), ^ crosses terms, so {base.text}^{exponent.text} would be just {base.text}. "
                f"For the power, write I({base.text} ^ {exponent.text})."
            )
        if not isinstance(order, float) or not order.is_integer() or order < 1:
            raise FormulaError(f"Terms can be crossed only to a whole power of 1 or more, not {exponent.text}.")
        terms = first
        for _ in range(min(int(order), len(first)) - 1):
            terms = _crossed(first, terms)
        return _Expansion(terms, intercept)

    def add_bars(self, node: Node, structure: str = "") -> None:
        before = len(self.bars), len(self.offsets), len(self.smooths)
        effects, groups = self.terms(node.children[0]), self.expand(node.children[-1]).terms
        nested = len(node.children) > 2 or before != (len(self.bars), len(self.offsets), len(self.smooths))
        if nested or not groups or not (effects.intercept or effects.terms):
            raise FormulaError(f"({node.text}) is not a group-level term. Write (1 | group) or (1 + x | group).")
        # A group is named in the order written, whatever came earlier in the formula.
        written = list(dict.fromkeys(part.text for part in _formula_level(node.children[-1])))
        for mask in groups:
            members = _members(mask, list(self.nodes))
            group = tuple(sorted(members, key=lambda name: written.index(name) if name in written else 0))
            self.bars.append(Bar(effects, group, node.value[0] == "|", structure=structure))

    def add_structured(self, call: Node) -> None:
        if not _is_structured_bar(call):
            raise FormulaError(f"{call.text} is not a group-level term. Write {call.value}(0 + x + z | group).")
        self.add_bars(call.children[0], call.value)

    def add_smooth(self, call: Node) -> None:
        smooth = read_smooth(call, self.name_of)
        if self.smooths.setdefault(smooth.name, smooth).margins != smooth.margins:
            raise FormulaError(f"The formula has {smooth.name} twice, with different options. Keep one.")

    def add_series(self, call: Node) -> None:
        """A series has an effect for each pair of a group and a time, as an intercept by their interaction has."""
        (time,) = call.children
        groups: list[Term] = [()]
        if time.kind == "chain" and time.value == ("|",):
            time, within = time.children
            groups = [_members(mask, list(self.nodes)) for mask in self.expand(within).terms]
        if len(groups) != 1 or not time.names() or time.kind in ("chain", "prefix"):
            raise FormulaError(
                f"{call.text} is not a series. Write {call.value}(time | group) or {call.value}(time), "
                "where time is one column of numbers."
            )
        number = self.name_of(Node("call", "as.numeric", (time,), f"as.numeric({time.text})"))
        bar = Bar(Terms(True, ()), (*groups[0], number), True, SeriesCall(call.value, time.text, call.text))
        if bar not in self.bars:
            self.bars.append(bar)


def _members(mask: int, names: Sequence[str]) -> Term:
    """The names of the variables in a term's bit mask."""
    members = []
    while mask:
        members.append(names[(mask & -mask).bit_length() - 1])
        mask &= mask - 1
    return tuple(members)


def _crossed(left: dict[int, None], right: dict[int, None]) -> dict[int, None]:
    terms: dict[int, None] = {}
    for done, a in enumerate(left):
        terms.update(dict.fromkeys([a | b for b in right]))
        _limited(terms, work=done * len(right))
    return terms


def _limited(terms: dict[int, None], work: int = 0) -> dict[int, None]:
    """The terms, unless they are too many or crossing them has taken too much `work`."""
    if max(len(terms), work // 50) > limits.FORMULA_TERMS:
        raise FormulaError(
            f"The formula expands to more than {limits.FORMULA_TERMS:,} terms. "
            "Lower the power after ^, or cross fewer variables with *."
        )
    return terms
