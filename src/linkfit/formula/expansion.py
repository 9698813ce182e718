"""Expand the right side of a parsed formula into its terms, by R's rules."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from linkfit import limits
from linkfit.errors import FormulaError
from linkfit.formula.functions import SERIES, SMOOTHS, STRUCTURES
from linkfit.formula.smooths import SmoothCall, read_smooth
from linkfit.formula.syntax import Node, name_node
from linkfit.formula.terms import Bar, SeriesCall, Term, Terms

_PRODUCTS_PER_TERM = 50  # most of the products in a crossing may be repeats, but this many suggest a runaway


def formula_level(node: Node) -> Iterator[Node]:
    """The nodes that are not inside a function's call, where operators mean arithmetic."""
    yield node
    if node.kind != "call":
        for child in node.children:
            yield from formula_level(child)


def is_bar(node: Node) -> bool:
    return node.kind == "chain" and node.value[0] in ("|", "||")


def is_structured_bar(node: Node) -> bool:
    """Whether a node is a call such as `equal(x | group)`."""
    return node.calls(*STRUCTURES) and node.children[0].kind == "chain" and node.children[0].value == ("|",)


class _Expansion(NamedTuple):
    """The terms that a part of a formula stands for."""

    terms: dict[int, None]  # an ordered set, each term a bit mask of its variables
    intercept: bool | None = None  # None where nothing was said


class Expander:
    """Carries out the formula's operators, and collects the bars, smooths and offsets that it meets."""

    def __init__(self, others: Sequence[str]):
        self.others = others  # the columns that a dot stands for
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
        """A variable's bit in the masks of terms. Its first mention gives it the next."""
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
        if is_bar(node) or node.calls("offset", "strata", *SERIES, *STRUCTURES, *SMOOTHS):
            if not additive:
                advice = f" For a curve in each group, write {node.value}(x, by=group)." * node.calls(*SMOOTHS)
                raise FormulaError(f"{node.text!r} can only be added to the formula, with '+'.{advice}")
            self.collect(node)
            return _Expansion({})
        if node.kind == "dot":
            return _Expansion(_limited({self.variable(name_node(name)): None for name in self.others}))
        operator = node.value[0] if node.kind in ("chain", "prefix") else None
        if operator in ("+", "-"):
            signs = (operator,) if node.kind == "prefix" else ("+", *node.value)
            return self.sum(signs, node.children, additive)
        if node.kind == "literal" and node.value in (0, 1) and node.text not in ("T", "F"):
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

    def collect(self, node: Node) -> None:
        """Keep a term that the fixed ones do not include, and that no operator can cross."""
        if is_bar(node):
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
                terms = terms | _crossed({reduce(or_, terms): None}, right)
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
        written = list(dict.fromkeys(part.text for part in formula_level(node.children[-1])))
        for mask in groups:
            members = _members(mask, list(self.nodes))
            group = tuple(sorted(members, key=lambda name: written.index(name) if name in written else 0))
            self.bars.append(Bar(effects, group, node.value[0] == "|", structure=structure))

    def add_structured(self, call: Node) -> None:
        if not is_structured_bar(call):
            raise FormulaError(f"{call.text} is not a group-level term. Write {call.value}(0 + x + z | group).")
        self.add_bars(call.children[0], call.value)

    def add_smooth(self, call: Node) -> None:
        smooth = read_smooth(call, self.name_of)
        if self.smooths.setdefault(smooth.name, smooth).margins != smooth.margins:
            raise FormulaError(f"The formula has {smooth.name} twice, with different options. Keep one.")

    def add_series(self, call: Node) -> None:
        """Keep a series as a bar, with an intercept for each pair of a group and a time."""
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
        _limited(terms, products=done * len(right))
    return terms


def _limited(terms: dict[int, None], products: int = 0) -> dict[int, None]:
    """The terms, unless they are too many or crossing them has taken too many `products`."""
    if max(len(terms), products // _PRODUCTS_PER_TERM) > limits.FORMULA_TERMS:
        raise FormulaError(
            f"The formula expands to more than {limits.FORMULA_TERMS:,} terms. "
            "Lower the power after ^, or cross fewer variables with *."
        )
    return terms
