"""Read the calls `s(x, ...)` and `te(x, z, ...)`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from linkfit import limits
from linkfit.errors import FormulaError
from linkfit.formula.evaluation import constant
from linkfit.formula.functions import split_arguments
from linkfit.formula.syntax import Node

_KNOTS = {"s": 10, "te": 5}  # by default, for each variable


class Margin(NamedTuple):
    """One of a smooth's variables."""

    variable: str
    knots: int
    period: tuple[float, float] | None  # of a cyclic spline


class SmoothCall(NamedTuple):
    """A smooth as a formula asks for it."""

    text: str
    label: str  # the call without its options, such as "s(x)"
    margins: tuple[Margin, ...]
    by: str | None

    @property
    def name(self) -> str:
        return self.label if self.by is None else f"{self.label}:{self.by}"

    @property
    def variables(self) -> tuple[str, ...]:
        return (*(margin.variable for margin in self.margins), *([] if self.by is None else [self.by]))


def read_smooth(call: Node, name_of: Callable[[Node], str]) -> SmoothCall:
    """The smooth that a call asks for. `name_of` gives the name by which the formula knows a variable."""
    positional, keywords = split_arguments(call)
    by = keywords.pop("by", None)
    variables = [*positional, *([by] if by else [])]
    if not all(node.names() for node in variables):
        raise FormulaError(f"{call.text} takes columns, and options by name, as in {call.value}(x, k=20, by=group).")
    if call.value == "s" and len(positional) > 1:
        raise FormulaError(f"{call.text} has several variables. Write te({', '.join(x.text for x in positional)}).")
    if len(set(variables)) < len(variables):
        raise FormulaError(f"{call.text} names the same variable twice.")
    options = {key: constant(node) for key, node in keywords.items()}
    sizes = _for_each(call, "k", options.get("k", _KNOTS[call.value]), len(positional))
    bases = _for_each(call, "bs", options.get("bs", "cr"), len(positional))
    if unknown := [basis for basis in bases if basis not in ("cr", "cc")]:
        advice = (
            f"Write (1 | {positional[0].text})" if unknown[0] == "re" else 'Use "cr" (the default) or "cc" (cyclic)'
        )
        raise FormulaError(f"{call.text}: there is no basis {unknown[0]!r}. {advice}.")
    period = _period(call, options.get("period"), "cc" in bases)
    margins = []
    for node, size, basis in zip(positional, sizes, bases, strict=True):
        least = 4 if basis == "cc" else 3
        if isinstance(size, str) or not least <= size <= limits.SMOOTH_KNOTS or size % 1:
            raise FormulaError(f"{call.text}: k must be a whole number from {least} to {limits.SMOOTH_KNOTS}.")
        margins.append(Margin(name_of(node), int(size), period if basis == "cc" else None))
    if (columns := math.prod(margin.knots for margin in margins)) > limits.BASIS_COLUMNS:
        raise FormulaError(f"{call.text} has {columns:,} columns, and the limit is {limits.BASIS_COLUMNS:,}. Lower k.")
    label = f"{call.value}({', '.join(margin.variable for margin in margins)})"
    return SmoothCall(call.text, label, tuple(margins), name_of(by) if by else None)


def _for_each(call: Node, option: str, value: Any, count: int) -> list[Any]:
    if not isinstance(value, list):
        return [value] * count
    if len(value) != count:
        raise FormulaError(f"{call.text}: {option} takes one value, or one for each variable.")
    return value


def _period(call: Node, ends: Any, is_cyclic: bool) -> tuple[float, float] | None:
    if ends is None and not is_cyclic:
        return None
    is_pair = isinstance(ends, list) and len(ends) == 2 and not any(isinstance(end, str) for end in ends)
    if not (is_cyclic and is_pair and -math.inf < ends[0] < ends[1] < math.inf):
        raise FormulaError(
            f'{call.text}: a cyclic smooth needs both bs="cc" and the two values at which its ends meet, '
            "such as period=(0, 12) for months."
        )
    return float(ends[0]), float(ends[1])
