"""What a column of text means: numbers, truth values, dates or words.

Each run of rows narrows the set of notations that fit the column. Only the final set is given a meaning, so a file
read in blocks gets the same types as one read whole.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linkfit.data.labels import EXACT_DIGITS

Cells: TypeAlias = pa.ChunkedArray
Notations: TypeAlias = frozenset[str]

_ERRORS = ("#N/A", "#DIV/0!", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
NUMBER_MARKS = ("", "NA", ".", "na", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "NULL", "null", r"\N", *_ERRORS)
NUMERIC = frozenset({"digits", "plain", ".", ","})

_SPACERS = " '’\u00a0\u2009\u202f"
_CLOCK = r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?"


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{_SPACERS}][0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    return f"^[-+−]?(({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
is_number = re.compile("|".join(_NUMBER.values())).match  # with either decimal mark


def _require(holds: Cells) -> None:
    if not pc.all(holds, min_count=0).as_py():
        raise ValueError("a cell is in another notation")


def _matching(pattern: str, cells: Cells) -> Cells:
    _require(pc.match_substring_regex(cells, pattern))
    return cells


def _whole(cells: Cells) -> Cells:
    """Not 007, nor an identifier that is too long for a float."""
    numbers = cells.cast(pa.int64())
    _require(pc.equal(numbers.cast(cells.type), cells))
    _require(pc.less(pc.abs(numbers.cast(pa.float64(), safe=False)), 10.0**EXACT_DIGITS))
    return numbers


def _plain(cells: Cells) -> Cells:
    numbers = cells.cast(pa.float64())
    _require(pc.invert(pc.is_nan(numbers)))  # a word, such as the name Nan
    return numbers


def with_point(notation: str, cells: Cells) -> Cells:
    """Numbers with their own digits, but with a decimal point and no separators."""
    if notation not in _NUMBER:
        return cells
    separators = f"[{',' if notation == '.' else '.'}{_SPACERS}]"
    cells = pc.replace_substring_regex(_matching(_NUMBER[notation], cells), separators, "")
    return pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")


def _dates(pattern: str, form: str, cells: Cells) -> Cells:
    dates = pd.to_datetime(
        pc.replace_substring(_matching(f"^{pattern}$", cells), " UTC", "Z").to_pandas(), format=form, utc=True
    )
    return pa.chunked_array([pa.array(dates.dt.tz_localize(None).dt.as_unit("us"))])


# Each converts the cells, or raises ValueError if one does not fit.
_CONVERTERS: dict[str, Callable[[Cells], Cells]] = {
    "empty": partial(_matching, "^$"),
    "whole": _whole,
    "digits": partial(_matching, "^-?[0-9]+$"),
    "plain": _plain,
    ".": lambda cells: _plain(with_point(".", cells)),
    ",": lambda cells: _plain(with_point(",", cells)),
    "unmarked": partial(_matching, "^[^.,]*$"),  # either decimal mark would give the same numbers
    "truth": lambda cells: _matching("^(?i:true|false)$", cells).cast(pa.bool_()),
    "iso": partial(_dates, r"\d{4}[-/]\d\d?[-/]\d\d?" + _CLOCK, "ISO8601"),
    "day/month": partial(_dates, r"\d\d?/\d\d?/\d{4}", "%d/%m/%Y"),
    "month/day": partial(_dates, r"\d\d?/\d\d?/\d{4}", "%m/%d/%Y"),
    "day.month": partial(_dates, r"\d\d?\.\d\d?\.\d{4}", "%d.%m.%Y"),
    "day month": partial(_dates, r"\d\d? \pL{3} \d{4}", "%d %b %Y"),
    "day-month": partial(_dates, r"\d\d?-\pL{3}-\d{4}", "%d-%b-%Y"),
}
ANY = frozenset(_CONVERTERS)
_IMPLIED = {"whole": NUMERIC | {"unmarked"}, "digits": NUMERIC | {"unmarked"}, "plain": frozenset(".")}


def narrowed(possible: Notations, cells: Cells) -> tuple[Notations, dict[str, Cells]]:
    """Which of the possible notations fit these cells too, and the cells as read by those that had to be tried."""
    fitting: set[str] = set()
    converted = {}
    for notation, convert in _CONVERTERS.items():
        if notation == "truth" and fitting and "empty" not in fitting:
            break  # numbers are neither truth values nor dates
        if notation in possible - fitting and (notation != "unmarked" or {".", ","} <= fitting):
            with suppress(ValueError):
                convert(cells[:20])  # nearly every misfit shows in the first cells, at no cost
                converted[notation] = convert(cells)
                fitting |= {notation, *_IMPLIED.get(notation, ())}
    return possible & fitting, converted


@dataclass(frozen=True)
class Decimals:
    """What is known of a file's decimal mark."""

    stated: str | None = None
    shown: frozenset[str] = frozenset()  # the marks that some column proves
    comma_is_likely: bool = False

    def notation(self, fitting: Notations) -> str:
        """A column's notation; or "text", or "ambiguous" if that depends on the decimal mark."""
        if first := [notation for notation in ("empty", "whole", "digits") if notation in fitting]:
            return first[0]
        if not (marks := fitting & {".", ","}):
            return next(iter(fitting)) if len(fitting) == 1 else "text"
        if self.stated or len(marks) == 1 or "unmarked" in fitting:
            mark = self.stated or max(marks)
        elif "plain" in fitting and not self.comma_is_likely:
            mark = "" if "," in self.shown else "."
        else:
            mark = "".join(self.shown)
        if len(mark) != 1:
            return "ambiguous"
        return "text" if mark not in fitting else "plain" if mark == "." and "plain" in fitting else mark


def proven_marks(columns: list[Notations]) -> frozenset[str]:
    """The decimal marks of the columns that fit only one."""
    return frozenset().union(*(marks for fitting in columns if len(marks := fitting & {".", ","}) == 1))
