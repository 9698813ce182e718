"""Exact derivatives of a formula's expressions in one column of the data.

A step, such as `floor` or a comparison, has the slope 0 on both sides, and its jump does not count. A kink, such
as that of `abs` or `pmax`, has the mean of the slopes on its two sides.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import signature

import numpy as np

from linkfit.errors import FormulaError
from linkfit.formula.evaluation import Evaluator
from linkfit.formula.functions import CATEGORICAL, split_arguments
from linkfit.formula.syntax import Node
from linkfit.formula.transforms import TRANSFORMS
from linkfit.numerics.special import expit
from linkfit.numerics.types import Array

Slope = Array | float
Partials = Callable[..., Sequence[Slope]]

_STEPS = ("ceil", "ceiling", "floor", "round", "sign", "cut", "interaction", "ability", *CATEGORICAL)
_UNCHANGED = ("I", "days", "as.numeric")


def _of_log(x: Array, base: Array | None = None) -> Sequence[Slope]:
    return [1 / x] if base is None else [1 / (x * np.log(base)), -np.log(x) / (base * np.log(base) ** 2)]


def _of_power(x: Array, y: Array) -> Sequence[Slope]:
    return [np.where(y == 0, 0.0, y * x ** (y - 1)), np.where(x == 0, 0.0, x**y * np.log(x))]


def _of_maximum(x: Array, y: Array) -> Sequence[Slope]:
    return [np.heaviside(x - y, 0.5), np.heaviside(y - x, 0.5)]


# The partial derivative in each argument, under all the names of a function or operator.
_BY_NAMES: dict[str, Partials] = {
    "+": lambda x, y: [1.0, 1.0],
    "-": lambda x, y: [1.0, -1.0],
    "*": lambda x, y: [y, x],
    "/": lambda x, y: [1 / y, -x / y / y],
    "%": lambda x, y: [1.0, -np.floor(x / y)],
    "^ power": _of_power,
    "abs": lambda x: [np.sign(x)],
    "arcsin asin": lambda x: [1 / np.sqrt(1 - x * x)],
    "arcsinh asinh": lambda x: [1 / np.hypot(1, x)],
    "arctan atan": lambda x: [1 / (1 + x * x)],
    "cbrt": lambda x: [1 / (3 * np.cbrt(x) ** 2)],
    "cos": lambda x: [-np.sin(x)],
    "exp expm1": lambda x: [np.exp(x)],
    "exp2": lambda x: [np.exp2(x) * np.log(2)],
    "expit plogis": lambda x: [expit(x) * expit(-x)],
    "ifelse where": lambda condition, chosen, otherwise: [0.0, 1.0 * (condition != 0), 1.0 * (condition == 0)],
    "log": _of_log,
    "log10": lambda x: [1 / (x * np.log(10))],
    "log1p": lambda x: [1 / (1 + x)],
    "log2": lambda x: [1 / (x * np.log(2))],
    "logit qlogis": lambda x: [1 / (x * (1 - x))],
    "maximum pmax": _of_maximum,
    "minimum pmin": lambda x, y: _of_maximum(y, x),
    "sin": lambda x: [np.cos(x)],
    "sqrt": lambda x: [0.5 / np.sqrt(x)],
    "square": lambda x: [2 * x],
    "tan": lambda x: [1 / np.cos(x) ** 2],
    "tanh": lambda x: [1 / np.cosh(x) ** 2],
}
_PARTIALS = {name: partials for names, partials in _BY_NAMES.items() for name in names.split()}


def is_stepped(column: str, node: Node) -> bool:
    """Whether an expression changes with a column only in steps, if at all."""
    is_truth = node.kind in ("chain", "prefix") and not all(symbol in _PARTIALS for symbol in node.value)
    if column not in node.names() or node.calls(*_STEPS) or is_truth:
        return True
    parts = node.children[1:] if node.calls("ifelse", "where") else node.children
    return node.kind != "name" and all(is_stepped(column, part) for part in parts)


@np.errstate(all="ignore")
def slope_in(column: str, node: Node, evaluator: Evaluator) -> Slope:
    """The derivative of an expression in each row, shaped like its value, or one number for all rows."""
    if is_stepped(column, node):
        return 0.0
    if node.kind == "name":
        return 1.0
    if node.kind == "prefix" or node.calls(*_UNCHANGED):
        return slope_in(column, node.children[0], evaluator) * (-1.0 if node.value == "-" else 1.0)
    if node.kind == "chain":
        return _of_chain(column, node, evaluator)
    positional, keywords = split_arguments(node)
    if node.value in TRANSFORMS:
        outer = TRANSFORMS[node.value].slope(evaluator.numbers(positional[0]), **evaluator.states[node.text])
        return _chained([outer], [slope_in(column, positional[0], evaluator)])
    if node.value not in _PARTIALS:
        raise FormulaError(
            f"{node.text} has no slope in {column!r}. Give two values: variables={{{column!r}: [a, b]}}."
        )
    partials = _PARTIALS[node.value]
    arguments = [*positional, *(keywords[name] for name in signature(partials).parameters if name in keywords)]
    inner = [slope_in(column, argument, evaluator) for argument in arguments]
    return _chained(partials(*map(evaluator.numbers, arguments)), inner)


def _of_chain(column: str, node: Node, evaluator: Evaluator) -> Slope:
    """The derivative of a chain of operators, taken from left to right."""
    slope = slope_in(column, node.children[0], evaluator)
    for at, (symbol, right) in enumerate(zip(node.value, node.children[1:], strict=True)):
        left = replace(node, value=node.value[:at], children=node.children[: at + 1])
        operands = (0.0, 0.0) if symbol in "+-" else map(evaluator.numbers, (left, right))
        slope = _chained(_PARTIALS[symbol](*operands), [slope, slope_in(column, right, evaluator)])
    return slope


def _chained(outer: Sequence[Slope], inner: Sequence[Slope]) -> Slope:
    """The chain rule. A factor of 0 wins over an infinite one, as in the branch that `ifelse` does not take."""
    parts = [(a, b) for a, b in zip(outer, inner, strict=True) if np.any(b)]
    return sum((np.where((a == 0) | (b == 0), 0.0, a * b)[()] for a, b in parts), 0.0)
