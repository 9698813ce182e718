"""The functions that a formula may call."""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from linkfit.errors import FormulaError, suggestion
from linkfit.formula.syntax import Node
from linkfit.formula.transforms import TRANSFORMS
from linkfit.numerics.special import expit
from linkfit.numerics.types import Array


def _log(x: Array, base: float | None = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _logit(x: Array) -> Array:
    return np.log(x) - np.log1p(-x)


def _choose(condition: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition, chosen, otherwise))


def _round(x: Array, digits: float = 0) -> Array:
    return np.round(x, int(digits))


_UFUNCS = (
    "abs arctan cbrt ceil cos exp exp2 expm1 floor log10 log1p log2 maximum minimum power sign sin sqrt square tan tanh"
)
ELEMENTWISE: dict[str, Callable[..., Array]] = {name: getattr(np, name) for name in _UFUNCS.split()} | {
    "arcsin": np.arcsin,
    "arcsinh": np.arcsinh,
    "as.numeric": np.positive,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "ceiling": np.ceil,
    "expit": expit,
    "ifelse": _choose,
    "log": _log,
    "logit": _logit,
    "plogis": expit,
    "pmax": np.maximum,
    "pmin": np.minimum,
    "qlogis": _logit,
    "round": _round,
    "where": _choose,
}

CATEGORICAL = ("C", "factor", "as.factor", "relevel")
SMOOTHS = ("s", "te")
_OF_CATEGORIES = (*CATEGORICAL, "ability", "interaction", "strata")
# These act on a column's kind rather than its numbers, so `evaluation` carries them out.
# Each lambda only states the arguments that its function takes.
_STRUCTURAL: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(CATEGORICAL, lambda x, reference=None, *, ref=None: None),
    **dict.fromkeys(("I", "offset", "days"), lambda x, /: None),
    "ability": lambda first, second=None, /, *, reference=None: None,
    "cut": lambda x, breaks, *, labels=None, right=True: None,
    "interaction": lambda first, second, /, *others, sep=".", drop=True: None,
    **dict.fromkeys(SMOOTHS, lambda x, /, *others, k=None, bs=None, by=None, period=None: None),
    "strata": lambda column, /, *others: None,
    "c": lambda *values: None,
    "cbind": lambda *columns, **named: None,
}
# The penalty of each function that makes a series, such as ar1(time | group). Each enters itself: see terms.series.
SERIES: dict[str, Any] = {}
STRUCTURES: dict[str, Any] = {}  # the same for a covariance among a group's effects: see terms.structured
_KEYWORDS = {"Boundary.knots": "boundary"}
# What to write for a function of R or patsy that formulas lack.
_OUR_SPELLINGS = {
    **dict.fromkeys(("rcs", "cr"), "ns(x, df=k - 1) is a restricted cubic spline with k knots"),
    **dict.fromkeys(("as.character", "ordered", "as.ordered", "i"), "C(x) makes a factor"),
    **dict.fromkeys(("as.integer", "as.double", "float", "int"), "Write as.numeric(x)"),
    **dict.fromkeys(("cluster", "weights", "exposure"), "Give that column to the option of the same name"),
    **dict.fromkeys(
        ("Error", "frailty", "cs", "toep", "us", "diag"), "Write (1 + x | g), or (x || g) for no correlation"
    ),
    **dict.fromkeys(("ti", "t2"), "Write te(x, z)"),
    **dict.fromkeys(("mean", "sd"), "center(x) and scale(x) take those from the data, and keep them for predict"),
    **dict.fromkeys(("quantile", "median", "min", "max"), "Write the number itself; pmin and pmax work row by row"),
    **dict.fromkeys(("lag", "lead", "diff", "shift", "cumsum", "rank"), "Make that a column of the data first"),
    "droplevels": "Unused levels are dropped already",
    "pol": "Write poly(x, degree, raw=True)",
    "lsp": "Write bs(x, knots=[...], degree=1)",
    "standardize": "Write scale(x)",
    "Q": "An odd name goes in `backticks`",
    "Treatment": "Write C(x, reference='b')",
    "Surv": "For events over time at risk, use family='poisson' with exposure=",
    "is.na": "Rows with a missing value are left out already",
}
# And for one of R's options.
_OUR_KEYWORDS = {
    **dict.fromkeys(
        ("levels", "labels", "ordered"),
        "C(x, reference='b') sets the reference. For an order, make the column categorical, or use Ordinal(order=)",
    ),
    "scale": "Write center(x)",
    "fx": "ns(x, df=4) is a spline without a penalty",
}


@cache
def _signature(name: str) -> inspect.Signature:
    if name in SERIES or name in STRUCTURES:
        return inspect.signature(lambda term, /: None)
    function = _STRUCTURAL.get(name) or ELEMENTWISE.get(name) or TRANSFORMS[name].learn
    if isinstance(function, np.ufunc):
        function = (lambda x, /: None) if function.nin == 1 else (lambda x, y, /: None)
    return inspect.signature(function)


def split_arguments(call: Node) -> tuple[list[Node], dict[str, Node]]:
    """A call's positional arguments, and its keywords."""
    keywords = {_KEYWORDS.get(c.value, c.value): c.children[0] for c in call.children if c.kind == "keyword"}
    return [child for child in call.children if child.kind != "keyword"], keywords


def label_arguments(root: Node) -> Iterator[Node]:
    """The parts of an expression that it takes as categories, or compares with text."""
    for node in root.walk():
        if node.calls(*_OF_CATEGORIES) or is_match_with_text(node):
            yield from node.children


def is_match_with_text(node: Node) -> bool:
    is_match = node.kind == "chain" and node.value[0] in ("==", "!=", "%in%")
    return is_match and any(part.kind == "literal" and isinstance(part.value, str) for part in node.walk())


def check_call(call: Node) -> None:
    """Refuse an unknown function, or arguments that it does not take."""
    known = [*_STRUCTURAL, *SERIES, *STRUCTURES, *TRANSFORMS, *ELEMENTWISE]
    if call.value not in known:
        advice = f"{_OUR_SPELLINGS[call.value]}." if call.value in _OUR_SPELLINGS else suggestion(call.value, known)
        raise FormulaError(f"Formulas have no function {call.value!r}. {advice}")
    positional, keywords = split_arguments(call)
    try:
        _signature(call.value).bind(*positional, **keywords)
    except TypeError as error:
        advice = next((f" {_OUR_KEYWORDS[name]}." for name in keywords if name in _OUR_KEYWORDS), "")
        raise FormulaError(f"{call.text}: {error}.{advice}") from None
    if call.value == "cbind":
        if len(call.children) < 2:
            raise FormulaError(f"{call.text} needs at least two columns, such as cbind(successes, failures).")
    elif not positional:
        raise FormulaError(f"{call.text} needs a first argument, without a keyword.")
