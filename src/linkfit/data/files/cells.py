"""What a column of text means: numbers, truth values, dates or words.

A column's `Evidence` lists the notations that fit all of its cells. The evidence of two runs of rows
combines into that of both, so a file read in batches gets the same types as one read whole.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linkfit.data.files.source import Column, Marks

Cells: TypeAlias = pa.ChunkedArray

TEXT_MARKS = ("NA", "#N/A")
NUMBER_MARKS: tuple[str, ...] = (
    *TEXT_MARKS,
    ".",
    "na",
    "N/A",
    "n/a",
    "<NA>",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "null",
    r"\N",
)
NUMBER_MARKS += ("#DIV/0!", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
LARGEST_EXACT = 2**53

_SPACERS = " '’\u00a0\u2009\u202f"
_CLOCK = r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?"


def _number_pattern(decimal: str, thousands: str) -> str:
    first = "[1-9][0-9]{0,2}"
    whole = f"([0-9]+|{first}([{thousands}{_SPACERS}][0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    return f"^[-+−]?(({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(_ANY_NUMBER.match(cell))


def _require(cells: Cells, pattern: str) -> None:
    if not pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py():
        raise ValueError(pattern)


def _plain(cells: Cells) -> Cells:
    numbers = cells.cast(pa.float64())
    if pc.any(pc.is_nan(numbers)).as_py():
        raise ValueError("a word, such as the name Nan")
    return numbers


def _written(decimal: str, cells: Cells) -> Cells:
    _require(cells, _NUMBER[decimal])
    cells = pc.replace_substring_regex(cells, f"[{',' if decimal == '.' else '.'}{_SPACERS}]", "")
    return _plain(pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-"))


def _truth(cells: Cells) -> Cells:
    _require(cells, "^(?i:true|false)$")
    return cells.cast(pa.bool_())


def _dates(pattern: str, form: str, cells: Cells) -> Cells:
    _require(cells, f"^{pattern}$")
    dates = pd.to_datetime(cells.to_pandas().str.replace(" UTC", "Z"), format=form, utc=True)
    return pa.chunked_array([pa.array(dates.dt.tz_localize(None).dt.as_unit("us"))])


_NOTATIONS: dict[str, Callable[[Cells], Cells]] = {
    "plain": _plain,
    ".": partial(_written, "."),
    ",": partial(_written, ","),
    "truth": _truth,
    "iso": partial(_dates, r"\d{4}[-/]\d\d?[-/]\d\d?" + _CLOCK, "ISO8601"),
    "day/month": partial(_dates, r"\d\d?/\d\d?/\d{4}", "%d/%m/%Y"),
    "month/day": partial(_dates, r"\d\d?/\d\d?/\d{4}", "%m/%d/%Y"),
    "day.month": partial(_dates, r"\d\d?\.\d\d?\.\d{4}", "%d.%m.%Y"),
    "day month": partial(_dates, r"\d\d? \pL{3} \d{4}", "%d %b %Y"),
    "day-month": partial(_dates, r"\d\d?-\pL{3}-\d{4}", "%d-%b-%Y"),
}


def _fits(notation: str, cells: Cells) -> bool:
    try:
        # Nearly every misfit shows in the first cells, at no cost.
        _NOTATIONS[notation](cells[:20])
        _NOTATIONS[notation](cells)
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class Evidence:
    """What some cells of a column allow it to be. The defaults are those of no cells at all."""

    notations: frozenset[str] = frozenset(_NOTATIONS)
    filled: bool = False
    digits_only: bool = True
    lossy: bool = False  # As numbers, 007 and 7 would be one value, and so would long identifiers.
    separated: str = ""  # A cell that holds a point or a comma, and so depends on the decimal mark.

    def __and__(self, later: "Evidence") -> "Evidence":
        return Evidence(
            self.notations & later.notations,
            self.filled or later.filled,
            self.digits_only and later.digits_only,
            self.lossy or later.lossy,
            self.separated or later.separated,
        )

    @property
    def decimals(self) -> frozenset[str]:
        """The decimal marks that the cells allow."""
        return self.notations & {".", ","}


@dataclass(frozen=True)
class Conventions:
    """How a file writes its cells."""

    na: tuple[str, ...] | None = None
    stated: str | None = None  # The decimal mark that the user gave.
    shown: frozenset[str] = frozenset()  # The decimal marks that some column proves.
    commas_likely: bool = False

    def weigh(self, cells: Cells) -> Evidence:
        cells = without(pc.utf8_trim_whitespace(cells), self._number_marks)[0].drop_null()
        if not len(cells):
            return Evidence()
        digits = pc.ascii_ltrim(cells, "-")
        if pc.all(pc.ascii_is_decimal(digits)).as_py() and not pc.any(pc.starts_with(cells, "--")).as_py():
            lengths = pc.binary_length(digits)
            padded = pc.any(pc.and_(pc.starts_with(digits, "0"), pc.greater(lengths, 1))).as_py()
            long = pc.max(lengths).as_py() > 15 and pc.max(_plain(digits)).as_py() >= LARGEST_EXACT
            return Evidence(frozenset({"plain", ".", ","}), filled=True, lossy=padded or long)
        if _fits("plain", cells):
            fitting = {"plain", "."} | ({","} if _fits(",", cells) else set())
        else:
            fitting = {notation for notation in _NOTATIONS if notation != "plain" and _fits(notation, cells)}
        separated = cells.filter(pc.match_substring_regex(cells, "[.,]")) if {".", ","} <= fitting else []
        example = separated[0].as_py() if len(separated) else ""
        return Evidence(frozenset(fitting), filled=True, digits_only=False, separated=example)

    def notation(self, evidence: Evidence) -> str:
        """A column's notation; or "whole", "text", or "ambiguous" if that depends on the decimal mark."""
        fitting = evidence.notations
        if not evidence.filled:
            return "plain" if self.na is None else "text"
        if not evidence.decimals:
            return next(iter(fitting)) if len(fitting) == 1 else "text"
        if evidence.digits_only:
            return "text" if evidence.lossy else "whole"
        decimal = self._decimal(evidence)
        if decimal is None:
            return "ambiguous"
        if decimal not in fitting:
            return "text"
        return "plain" if decimal == "." and "plain" in fitting else decimal

    def _decimal(self, evidence: Evidence) -> str | None:
        if self.stated:
            return self.stated
        if len(evidence.decimals) == 1 or not evidence.separated:
            return max(evidence.decimals)
        if "." in evidence.separated and not self.commas_likely:
            return None if self.shown == {","} else "."
        return next(iter(self.shown)) if len(self.shown) == 1 else None

    def convert(self, cells: Cells, notation: str) -> Column:
        cells = pc.utf8_trim_whitespace(cells)
        if notation in ("text", "ambiguous"):
            cells, marks = without(cells, ("", *(TEXT_MARKS if self.na is None else self.na)))
            return cells.to_pandas(), marks
        cells, marks = without(cells, self._number_marks)
        return to_pandas(cells.cast(pa.int64()) if notation == "whole" else _NOTATIONS[notation](cells)), marks

    @property
    def _number_marks(self) -> tuple[str, ...]:
        return ("", *NUMBER_MARKS, *(self.na or ()))


def without(cells: Cells, marks: Sequence[str]) -> tuple[Cells, Marks]:
    """Null in place of each mark, and how often the visible ones were met."""
    marked = pc.is_in(cells, pa.array(marks, cells.type))
    if not pc.any(marked).as_py():
        return cells, {}
    met = pc.value_counts(cells.filter(marked)).to_pylist()
    return pc.if_else(marked, None, cells), {mark["values"]: mark["counts"] for mark in met if mark["values"]}


def _too_long(integers: Cells) -> bool:
    return any(abs(end or 0) >= LARGEST_EXACT for end in pc.min_max(integers).as_py().values())


def to_pandas(values: Cells) -> pd.Series:
    """A writable column, in a nullable type where a gap would otherwise cost values their identity."""
    if values.null_count and pa.types.is_boolean(values.type):
        return values.to_pandas(types_mapper=lambda _: pd.BooleanDtype())
    if values.null_count and pa.types.is_integer(values.type) and _too_long(values):
        nullable = pd.UInt64Dtype() if pa.types.is_uint64(values.type) else pd.Int64Dtype()
        return values.to_pandas(types_mapper=lambda _: nullable)
    if len(values) and (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        return pd.Series(np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in values.chunks]), copy=False)
    return values.to_pandas(date_as_object=False).copy()
