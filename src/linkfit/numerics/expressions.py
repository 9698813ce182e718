"""Arithmetic that can be traced.

Each function here computes at once when given numbers or arrays. Given an `Expr`, it records the step
instead, so that the same formula can be differentiated (`calculus`) and replayed (`tape`).
"""

import operator
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

import numpy as np
import scipy

from linkfit.numerics import jumps
from linkfit.numerics.types import Array

# A number, an array or an Expr.
Value: TypeAlias = Any


def _choose(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)[()]  # scalars give a scalar


# Every step that a tape can hold. NumPy passes each one on to CuPy for arrays on a GPU.
OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": operator.abs,
    "maximum": np.maximum,
    "less": operator.lt,
    "equal": operator.eq,
    "where": _choose,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "arctan": np.arctan,
    "erfcx": lambda x: scipy.special.erfcx(x),
    "ndtri": lambda p: scipy.special.ndtri(p),
    "betainc": lambda a, b, x: scipy.special.betainc(a, b, x),
    "jump_series": jumps.jump_series,
}


class Expr:
    """An input (with no arguments), or one operation on other expressions and numbers."""

    __slots__ = ("arguments", "operation", "partials")
    __array_ufunc__ = None  # makes a NumPy scalar on the left defer to the methods below

    def __init__(
        self, operation: str = "input", *arguments: Value, partials: Callable[..., Sequence[Value]] | None = None
    ):
        self.operation = operation
        self.arguments = arguments
        self.partials = partials

    def __add__(self, other: Value) -> Value:
        if _is_negative(other):
            return self - -other
        if _is_negative(self):
            return other - -self
        return self if is_number(other, 0) else Expr("add", self, other)

    def __sub__(self, other: Value) -> Value:
        if _is_negative(other):
            return self + -other
        return self if is_number(other, 0) else Expr("subtract", self, other)

    def __rsub__(self, other: Value) -> Value:
        return -self if is_number(other, 0) else Expr("subtract", other, self)

    def __mul__(self, other: Value) -> Value:
        if _is_negative(self) or _is_negative(other):  # signs move outward, where they cancel or join a sum
            return -(-self * other) if _is_negative(self) else -(self * -other)
        if isinstance(other, Expr) or other not in (-1, 0, 1):
            return Expr("multiply", self, other)
        return 0.0 if other == 0 else self if other == 1 else -self

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Value) -> Value:
        return Expr("divide", self, other) if isinstance(other, Expr) else self * (1 / other)

    def __rtruediv__(self, other: Value) -> Value:
        return 0.0 if is_number(other, 0) else Expr("divide", other, self)

    def __neg__(self) -> Value:
        return self.arguments[0] if self.operation == "negative" else Expr("negative", self)

    def __abs__(self) -> Value:
        return abs(self.arguments[0]) if self.operation == "negative" else Expr("absolute", self)

    def __lt__(self, other: Value) -> Value:
        return Expr("less", self, other)

    def __gt__(self, other: Value) -> Value:
        return Expr("less", other, self)

    def __bool__(self) -> bool:
        raise TypeError("A traced function cannot branch on a row's value. Use where(...).")


def _is_negative(value: Value) -> bool:
    return isinstance(value, Expr) and value.operation == "negative"


def is_number(value: Value, number: float) -> bool:
    """Whether a traced value is known, while tracing, to be this number."""
    return not isinstance(value, Expr) and bool(value == number)


def inputs(count: int) -> list[Expr]:
    return [Expr() for _ in range(count)]


def _traceable(operation: str) -> Callable[..., Value]:
    def apply(*arguments: Value) -> Value:
        if any(isinstance(argument, Expr) for argument in arguments):
            return Expr(operation, *arguments)
        return OPERATIONS[operation](*arguments)

    return apply


maximum = _traceable("maximum")
equal = _traceable("equal")
expm1 = _traceable("expm1")
exp = _traceable("exp")
log = _traceable("log")
log1p = _traceable("log1p")
sqrt = _traceable("sqrt")
arctan = _traceable("arctan")
erfcx = _traceable("erfcx")
ndtri = _traceable("ndtri")
betainc = _traceable("betainc")
jump_series = _traceable("jump_series")
_where = _traceable("where")


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Choose by row. A NaN in the branch not taken reaches neither the value nor its derivatives."""
    if isinstance(condition, bool | np.bool_):
        return chosen if condition else otherwise
    if isinstance(condition, Expr) and not isinstance(chosen, Expr) and is_number(otherwise, chosen):
        return chosen
    return _where(condition, chosen, otherwise)


def indicator(condition: Value) -> Value:
    """1 where a comparison holds, else 0. Comparisons themselves take no arithmetic."""
    return where(condition, 1.0, 0.0)


def total(values: Sequence[Value]) -> Value:
    """A sum taken as a balanced tree, which keeps long ones shallow."""
    if len(values) <= 1:
        return values[0] if len(values) else 0.0
    return total(values[: len(values) // 2]) + total(values[len(values) // 2 :])


def with_partials(value: Value, arguments: Sequence[Value], partials: Callable[..., Sequence[Value]]) -> Value:
    """The same value, but differentiated by `partials(*arguments)` rather than through its own steps."""
    return Expr("alias", value, *arguments, partials=partials) if isinstance(value, Expr) else value


def with_slope(slope: Callable[[Value], Value]) -> Callable[[Callable[[Value], Value]], Callable[[Value], Value]]:
    """State a function's derivative, where the chain rule over its steps would lose digits or time."""
    return lambda function: wraps(function)(lambda x: with_partials(function(x), [x], lambda x: [slope(x)]))


def product(values: Sequence[Value]) -> Value:
    if len(values) <= 1:
        return values[0] if len(values) else 1.0
    return product(values[: len(values) // 2]) * product(values[len(values) // 2 :])


def frozen(value: Value) -> Value:
    """The same value, which differentiation treats as a constant."""
    return with_partials(value, [], list)


def in_order(outputs: Sequence[Value], children: Callable[[Expr], Sequence[Value]]) -> list[Expr]:
    """Every expression that the outputs depend on, each after its children."""
    ordered: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(output, False) for output in reversed(outputs)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            ordered.append(node)
        elif isinstance(node, Expr) and node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((child, False) for child in children(node))
    return ordered
