"""The labels of a factor's levels: how each is spelled, ordered and matched.

A label depends on its own value alone, never on the rest of its column, so every block of rows spells it alike.
"""

import datetime
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from linkfit.errors import DataError, listing
from linkfit.numerics.types import Array

Label: TypeAlias = Any  # text, a number or a truth value

EXACT_DIGITS = 15  # a float holds any whole number of this many
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d(?:\.\d{1,6}0*)?(?:Z|[+-]\d\d:\d\d)?)?")
_DURATION = re.compile(r"-?\d+ days(?: \+?\d\d:\d\d:[\d.]+)?")
_PART = re.compile(f"(?:{_INSTANT.pattern}|{_DURATION.pattern})(?![^:])|[^:]+")  # of the level of a:b
_QUANTITY = re.compile(r"\d[.,]\d|(?<!\w)-\d")  # a fraction or a negative number, which its digits do not order
_SEPARATED = re.compile(r"(?:^|:)[-+−]?[\d.]*(?:[, '’\u00a0\u2009\u202f][\d.]+)+(?:$|:)")  # a level, or a part of one
_BAND = re.compile(r"^([<≤>≥]?)=? ?(-?\d+(?:\.\d+)?)(?![\d.,])")  # the side and the number that a band starts with
_SIDES = {"<": -1, "≤": -1, "": 0, "≥": 1, ">": 1}
_MIDNIGHT = " 00:00:00"


class SortedText(str):
    """A label that is text, but sorts by something else: a time, or a pair of levels."""

    __slots__ = ("key",)
    key: tuple[Any, ...]

    @classmethod
    def of(cls, text: str, *key: Any) -> "SortedText":
        label = cls(text)
        label.key = key
        return label


class Numeral(SortedText):
    """A number that a file wrote otherwise than Python does, such as 1.10, or in a column of codes such as 007."""

    __slots__ = ()


def as_written(number: str, is_code: bool = False) -> Label:
    """The label of a number in a file. It is the number itself if that prints as it was written."""
    value = as_label(float(number))
    return value if str(value) == number and not is_code else Numeral.of(number, 0, value, Decimal(number), number)


def as_label(value: object) -> Label:
    """A plain Python label. A whole number is an int whatever its type, and midnight is its date."""
    if isinstance(value, datetime.date | np.datetime64):
        return _time_label(pd.Timestamp(value))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return _time_label(pd.Timedelta(value))
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 10**EXACT_DIGITS else value
    return value if isinstance(value, str | int) else str(value)


def _time_label(time: pd.Timestamp | pd.Timedelta) -> Label:
    return SortedText.of(str(time).removesuffix(_MIDNIGHT), 1, "", time.to_numpy())


def labels(values: Array | pd.Index) -> list[Label]:
    """`as_label` of each value."""
    if values.dtype.kind in "iub" or isinstance(values.dtype, pd.StringDtype):
        return values.tolist()
    if values.dtype == np.float32:
        values = np.asarray(values).astype(str).astype(np.float64)
    if values.dtype == np.float64 and np.all((values == np.rint(values)) & (abs(values) < 10**EXACT_DIGITS)):
        return values.astype(np.int64).tolist()
    return [as_label(value) for value in (values if values.dtype.kind in "Mm" else values.tolist())]


def has_separated_digits(levels: Iterable[Label]) -> bool:
    """Whether any is text that could be read as a number with a decimal comma or grouped digits."""
    return any(isinstance(level, str) and _SEPARATED.search(level) for level in levels)


def sort_key(level: Label) -> tuple[Any, ...]:
    """Numbers come first, and then text by code point, with any accent joined to its letter as most systems save it."""
    if isinstance(level, SortedText):
        return level.key
    return (1, unicodedata.normalize("NFC", level), level) if isinstance(level, str) else (0, level)


def in_sorted_order(levels: Iterable[Label]) -> list[Label]:
    return sorted(levels, key=sort_key)


def of_one_kind(levels: Collection[Label]) -> set[Label]:
    """The levels of columns or blocks that were typed apart. If one is text, all are, with the same spelling."""
    kinds = set(map(type, levels))
    if str in kinds:
        return set(map(str, levels))
    if Numeral not in kinds:
        return set(levels)
    return {level if isinstance(level, str | bool) else as_written(str(level), is_code=True) for level in levels}


def natural_key(text: object) -> list[str]:
    """Puts B2 before B10."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", str(text))]


def in_natural_order(levels: Sequence[Label]) -> list[Label]:
    """Sorted text as people order it: B2 before B10, and the bands <25, 25-34, 100+. Any other order was declared."""
    if not all(type(level) is str for level in levels) or list(levels) != sorted(levels):
        return list(levels)
    if all(map(_BAND.match, levels)):
        return sorted(levels, key=_band_key)
    return list(levels) if any(map(_QUANTITY.search, levels)) else sorted(levels, key=natural_key)


def in_display_order(levels: Sequence[Label]) -> list[Label]:
    """A model's levels as a table of contrasts shows them: the reference, and the others in their natural order."""
    return [*levels[:1], *in_natural_order(levels[1:])]


def in_axis_order(levels: Sequence[Label]) -> list[Label]:
    """A model's levels along a scale. That is their display order, but a reference band is in its place."""
    if not all(type(level) is str and _BAND.match(level) for level in levels):
        return in_display_order(levels)
    telling = list(levels[1:] if len(levels) > 2 else levels)  # the first may be a reference that was chosen
    return sorted(levels, key=_band_key) if telling == sorted(telling) else list(levels)


def _band_key(band: str) -> tuple[float, int, list[str]]:
    side, number = _BAND.findall(band)[0]
    return float(number), _SIDES[side], natural_key(band)


def positions_of(given: Sequence[Label], known: Sequence[Label]) -> list[int | None]:
    """Where each label is among the known ones. 3 is "3"; it is also "3.0" if they spell each number one way."""
    exact = dict(zip(known, range(len(known)), strict=True))
    found = list(map((exact if len(exact) == len(known) else {}).get, given))
    for key in (_spelling, _value):
        if None not in found:
            break
        position = {key(label): at for at, label in enumerate(known)}
        if len(position) == len(known) and None not in position:
            found = [position.get(key(label)) if at is None else at for label, at in zip(given, found, strict=True)]
    return found


def _spelling(label: Label) -> str:
    return unicodedata.normalize("NFC", str(label))


def _value(label: Label) -> Hashable:
    """The number, instant or duration that a label spells, or those of its parts; otherwise None."""
    if NUMBER.fullmatch(text := str(label)):
        return Decimal(text)
    if _INSTANT.fullmatch(text):
        with suppress(ValueError):
            time = datetime.datetime.fromisoformat(text)
            return time.replace(tzinfo=time.tzinfo or datetime.UTC)
    if _DURATION.fullmatch(text):
        return text.removesuffix(_MIDNIGHT)
    if len(parts := _PART.findall(text)) > 1:
        return tuple(part if (value := _value(part)) is None else value for part in parts)
    return None


def united(orders: Sequence[Sequence[Label]], ordered: bool = False) -> list[Label]:
    """The categories of a column whose parts each list their own, in an order that agrees with all of them.

    Where the parts leave that open, it is the sorted order or the order met; but `ordered` words are refused.
    """
    met = list(dict.fromkeys(chain(*orders)))
    if all(list(order) == met for order in orders):
        return met
    is_scale = ordered and any(isinstance(level, str) for level in met)
    if not is_scale and all(list(order) == in_sorted_order(order) for order in orders):
        return in_sorted_order(met)
    steps = dict.fromkeys(chain(*map(pairwise, orders)))
    graph: TopologicalSorter[Label] = TopologicalSorter(dict.fromkeys(met, ()))
    for lower, higher in steps:
        graph.add(higher, lower)
    try:
        met = list(graph.static_order())
        is_settled = all(step in steps for step in pairwise(met))
    except CycleError:
        is_settled = False
    if ordered and not is_settled:
        raise DataError(
            f"The parts of the data do not settle one order for the categories {listing(met)}. "
            "Write every part with the whole list of categories."
        )
    return met
