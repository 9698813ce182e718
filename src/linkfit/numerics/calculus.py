"""Exact derivatives of traced expressions, as more expressions."""

import math
from collections.abc import Callable, Sequence

from linkfit.numerics.expressions import Expr, Value, exp, in_order, indicator, is_number, total, where

# For each operation: (its result, its arguments) -> the partial derivative in each argument.
_PARTIALS: dict[str, Callable[..., tuple[Value, ...]]] = {
    "add": lambda z, x, y: (1.0, 1.0),
    "subtract": lambda z, x, y: (1.0, -1.0),
    "multiply": lambda z, x, y: (y, x),
    "divide": lambda z, x, y: (1 / y, -(z * (1 / y))),
    "negative": lambda z, x: (-1.0,),
    "absolute": lambda z, x: (where(x < 0, -1.0, 1.0),),
    "maximum": lambda z, x, y: (1 - indicator(x < y), indicator(x < y)),
    "where": lambda z, condition, x, y: (indicator(condition), 1 - indicator(condition)),
    "exp": lambda z, x: (z,),
    "expm1": lambda z, x: (exp(x),),
    "log": lambda z, x: (1 / x,),
    "log1p": lambda z, x: (1 / (1 + x),),
    "sqrt": lambda z, x: (0.5 / z,),
    "ndtri": lambda z, p: (math.sqrt(2 * math.pi) * exp(0.5 * z * z),),
}


def _varying(node: Expr) -> Sequence[Value]:
    """The arguments through which a derivative flows."""
    if node.operation in ("less", "equal"):
        return ()
    return node.arguments[1:] if node.operation in ("alias", "where") else node.arguments


def _partials(node: Expr) -> Sequence[Value]:
    if node.partials is not None:
        return node.partials(*node.arguments[1:])
    return _PARTIALS[node.operation](node, *node.arguments) if _varying(node) else ()


def jacobian(outputs: Sequence[Value], variables: Sequence[Expr]) -> list[list[Value]]:
    """The derivative of each output (rows) in each variable (columns)."""
    return [[row.get(i, 0.0) for i in range(len(variables))] for row in sparse_jacobian(outputs, variables)]


def sparse_jacobian(outputs: Sequence[Value], variables: Sequence[Expr]) -> list[dict[int, Value]]:
    """For each output, its derivatives that are not 0, by forward accumulation."""
    slopes: dict[Expr, dict[int, Value]] = {variable: {i: 1.0} for i, variable in enumerate(variables)}
    for node in in_order(outputs, _varying):
        inner = [slopes.get(argument, {}) for argument in _varying(node)]
        involved = sorted(set().union(*inner))
        if not involved:
            continue
        if node.operation == "where":
            # Choosing between the two derivatives, not weighting them, keeps the idle branch's NaN out.
            found = {i: where(node.arguments[0], inner[0].get(i, 0.0), inner[1].get(i, 0.0)) for i in involved}
        else:
            pairs = list(zip(_partials(node), inner, strict=True))
            found = {i: total([partial * part[i] for partial, part in pairs if i in part]) for i in involved}
        slopes[node] = {i: slope for i, slope in found.items() if not is_number(slope, 0)}
    return [slopes.get(output, {}) for output in outputs]


def derivative(output: Value, variable: Expr) -> Value:
    return jacobian([output], [variable])[0][0]


def gradient(output: Value, variables: Sequence[Expr]) -> list[Value]:
    """One output's derivatives by reverse accumulation, whose cost does not grow with the variables.

    Unlike `jacobian`, it needs both branches of every `where` to be finite.
    """
    shares: dict[Expr, list[Value]] = {output: [1.0]}
    for node in reversed(in_order([output], _varying)):
        if node.arguments:
            adjoint = total(shares.get(node, []))
            for argument, partial in zip(_varying(node), _partials(node), strict=True):
                if isinstance(argument, Expr):
                    shares.setdefault(argument, []).append(adjoint * partial)
    return [total(shares.get(variable, [])) for variable in variables]
