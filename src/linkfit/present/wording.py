"""Estimates and their intervals as people say them."""

import math
from typing import NamedTuple

from linkfit.present.summary import number


class Interval(NamedTuple):
    """An estimate with its limits."""

    estimate: float
    lower: float
    upper: float

    def times(self, factor: float) -> "Interval":
        return Interval(*(value * factor for value in self))


def rounded(value: float, digits: int = 3) -> str:
    """A number for a sentence: without trailing zeros, and with commas between thousands."""
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    text = number(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def chance(probability: float) -> str:
    """Draws cannot show a certainty."""
    return "over 99.9%" if probability > 0.999 else "under 0.1%" if probability < 0.001 else f"{100 * probability:.3g}%"


def _bounds(interval: Interval) -> str:
    if math.isnan(interval.lower):
        return "no interval"
    return f"95% interval {rounded(interval.lower)} to {rounded(interval.upper)}"


def with_bounds(interval: Interval, unit: str = "") -> str:
    """Such as "0.49 (95% interval 0.33 to 0.73)"."""
    estimate = f"{rounded(interval.estimate)}{unit}"
    return estimate if math.isnan(interval.lower) else f"{estimate} ({_bounds(interval)})"


def difference(interval: Interval, unit: str = "", mark: str = "", digits: int = 3) -> tuple[str, str]:
    """Such as ("3 points lower", "95% interval 1 to 5"). Limits of opposite signs each get their direction."""
    estimate, lower, upper = interval

    def size(value: float) -> str:
        return rounded(abs(value), digits) + mark

    if math.isnan(lower):
        limits = "no interval"
    elif lower < 0 < upper:
        limits = f"95% interval {size(lower)} lower to {size(upper)} higher"
    else:
        limits = "95% interval {} to {}".format(*map(size, sorted([lower, upper], key=abs)))
    return f"{size(estimate)}{unit} {'lower' if estimate < 0 else 'higher'}", limits


def ratio(interval: Interval) -> tuple[str, str]:
    """A percentage while that reads well, and otherwise a multiple."""
    if 0.1 < interval.estimate < 2 and interval.lower > 0.01 and interval.upper < 4:
        return difference(Interval(*(100 * (value - 1) for value in interval)), mark="%", digits=2)
    return f"{rounded(interval.estimate)} times as high", _bounds(interval)


def than(size: str) -> str:
    """The word that goes on from what `difference` or `ratio` said."""
    return "as" if size.endswith("as high") else "than"


def joined(items: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
