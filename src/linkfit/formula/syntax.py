"""Parse a formula into a tree, with R's precedence. Nothing here, or later, runs it as code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple, NoReturn

from linkfit import limits
from linkfit.errors import FormulaError

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
    | (?P<name>(?:[a-z]+::)?(?:[^\W\d]|\.)[\w.]*)
    | `(?P<quoted>[^`]+)`
    | (?P<string>"[^"]*"|'[^']*')
    | (?P<symbol>\*\*|\|\||%%|%in%|[<>=!]=|[-+*/^:|&!<>=~%,()\[\]])
    | (?P<end>\Z))""",
    re.VERBOSE,
)
_LEVELS = [  # of precedence, from the loosest; a sign and then ^ bind tighter than all of these
    ("|", "||"),
    ("&",),
    ("!",),
    ("==", "!=", "<", "<=", ">", ">="),
    ("+", "-"),
    ("*", "/"),
    ("%", "%in%"),
    (":",),
]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols if symbol != "!"}
_NOT, _COMPARISON, _SIGN = _LEVELS.index(("!",)), _PRECEDENCE["=="], len(_LEVELS)
_SPELLINGS = {"**": "^", "%%": "%"}
# What to write for a word of Python or SQL.
_OUR_OPERATORS = {"and": "&", "or": "|", "in": "%in%", "not": "!(x %in% c(...))", "=": "=="}
_BARS = {"us": "|", "diag": "||"}  # glmmTMB's names for correlated and uncorrelated effects
_TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}


@dataclass(frozen=True)
class Node:
    """A piece of a parsed formula.

    `value` is a name, a literal, a function's or keyword's name, or a chain's operators (one for each gap).
    """

    kind: Literal["name", "dot", "literal", "call", "keyword", "chain", "prefix"]
    value: Any
    children: tuple["Node", ...] = ()
    text: str = field(default="", compare=False)  # as the user wrote it

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, innermost first."""
        for child in self.children:
            yield from child.walk()
        yield self

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def names(self) -> list[str]:
        return [node.value for node in self.walk() if node.kind == "name"]


def name_node(name: str) -> Node:
    return Node("name", name, text=name)


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) and name not in _TRUTH else f"`{name}`"


def check_text(text: str) -> None:
    """Refuse a formula that is not text, or is too long."""
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text, such as 'y ~ x', not {type(text).__name__}. The data come after it.")
    if len(text) > limits.FORMULA_CHARACTERS:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {limits.FORMULA_CHARACTERS:,}. "
            "A dot stands for all the other columns: 'y ~ .'"
        )


def parse(text: str, sides: int = 2) -> list[Node]:
    """Both sides of `outcome ~ predictors`, or with `sides=1` a single expression."""
    check_text(text)
    parser = _FormulaParser(text)
    if sides == 1:
        parser.accept("~")
    nodes = [parser.expression()]
    if sides == 2:
        parser.expect("~", "'~' between the outcome and the predictors")
        nodes.append(parser.expression(_PRECEDENCE["|"] + 1))
        if parser.at("|", "||"):  # other packages mean a zero part, or fixed effects, by this
            raise FormulaError(
                "A '|' outside parentheses is ambiguous. Write (1 | g) for group effects, + C(g) for a fixed effect "
                "of each level, or lf.ZeroInflated(family, zero='x') for the model of the zeros."
            )
    if parser.token.kind != "end":
        parser.fail("an operator such as '+' (a name with spaces goes in `backticks`)")
    return nodes


class _Token(NamedTuple):
    """A word or symbol, and where it starts in the text."""

    kind: str
    text: str
    start: int


class _FormulaParser:
    """A precedence-climbing parser that looks one token ahead."""

    def __init__(self, text: str):
        self.text, self.read_to, self.used_to, self.depth = text, 0, 0, 0
        self.token = _Token("start", "", 0)
        self.advance()

    def advance(self) -> _Token:
        previous, self.used_to = self.token, self.read_to
        if not (match := _TOKEN.match(self.text, self.read_to)):
            rest = self.text[self.read_to :].lstrip()
            self.token = _Token("unknown", rest.split()[0][:20], len(self.text) - len(rest))
            self.fail("a name, a number or an operator (an odd name goes in `backticks`)")
        kind = str(match.lastgroup)
        start = match.start(kind) - (kind == "quoted")
        self.token, self.read_to = _Token(kind, _SPELLINGS.get(match[kind], match[kind]), start), match.end()
        return previous

    def fail(self, expected: str) -> NoReturn:
        found = "the end" if self.token.kind == "end" else repr(self.token.text)
        before = self.text[max(self.token.start - 30, 0) : self.token.start].strip()
        place = f"after {before!r}" if before else "at the start"
        advice = f" Write {ours}." if (ours := _OUR_OPERATORS.get(self.token.text.lower())) else ""
        raise FormulaError(f"The formula needs {expected} {place}, but has {found}.{advice}")

    def at(self, *symbols: str) -> bool:
        return self.token.kind == "symbol" and self.token.text in symbols

    def accept(self, symbol: str) -> bool:
        return self.at(symbol) and bool(self.advance())

    def expect(self, symbol: str, description: str = "") -> None:
        if not self.accept(symbol):
            self.fail(description or repr(symbol))

    def node(self, kind: Any, value: Any, children: list[Node], start: int) -> Node:
        return Node(kind, value, tuple(children), " ".join(self.text[start : self.used_to].split()))

    def expression(self, lowest: int = 0) -> Node:
        """Read an expression whose operators have at least the `lowest` precedence.

        Those of one precedence make one flat chain, so a long sum is not a deep tree.
        """
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise FormulaError(
                f"The formula is nested more than {limits.FORMULA_NESTING} deep. Compute the inner part as a column."
            )
        start, left = self.token.start, self.operand()
        while self.at(*_PRECEDENCE) and (level := _PRECEDENCE[self.token.text]) >= lowest:
            operators, operands = [], [left]
            while self.at(*_LEVELS[level]):
                operators.append(self.advance().text)
                operands.append(self.expression(level + 1))
            if level == _COMPARISON and len(operators) > 1:  # 20 < x < 30 holds if both its comparisons do
                pairs = zip(operators, pairwise(operands), strict=True)
                operands = [Node("chain", (sign,), (a, b), f"{a.text} {sign} {b.text}") for sign, (a, b) in pairs]
                operators = ["&"] * (len(operands) - 1)
            left = self.node("chain", tuple(operators), operands, start)
        self.depth -= 1
        return left

    def operand(self) -> Node:
        start = self.token.start
        if self.at("-", "+", "!"):
            sign = self.advance().text
            return self.node("prefix", sign, [self.expression(_NOT if sign == "!" else _SIGN)], start)
        base = self.atom()
        return self.node("chain", ("^",), [base, self.expression(_SIGN)], start) if self.accept("^") else base

    def atom(self) -> Node:
        if self.token.kind in ("symbol", "end") and not self.at("(", "["):
            self.fail("a name or a number")
        kind, text, start = self.advance()
        if kind == "symbol" and text == "(":
            inner = self.expression()
            if self.accept(","):
                return self.node("call", "c", [inner, *self.arguments(")")], start)
            self.expect(")")
            return inner
        if kind == "symbol":
            return self.node("call", "c", self.arguments("]"), start)
        if kind == "name" and self.accept("("):
            return self.call(re.sub(r"^(np|numpy|math)\.|^\w+::", "", text), start)
        if kind == "number" or kind == "string":
            return self.node("literal", float(text) if kind == "number" else text[1:-1], [], start)
        if kind == "name" and text in (*_TRUTH, "."):
            return self.node("dot" if text == "." else "literal", _TRUTH.get(text), [], start)
        return name_node(text)

    def call(self, function: str, start: int) -> Node:
        arguments = self.arguments(")")
        if function in _BARS and len(arguments) == 1 and arguments[0].kind == "chain" and arguments[0].value == ("|",):
            return replace(arguments[0], value=(_BARS[function],))
        return self.node("call", function, arguments, start)

    def arguments(self, closing: str) -> list[Node]:
        arguments: list[Node] = []
        while not self.accept(closing):
            if arguments:
                self.expect(",", f"',' or {closing!r}")
            start, argument = self.token.start, self.expression()
            if argument.kind == "name" and self.accept("="):
                argument = self.node("keyword", argument.value, [self.expression()], start)
            arguments.append(argument)
        return arguments
