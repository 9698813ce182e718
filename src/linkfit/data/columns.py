"""The three kinds of column: numbers (a float64 array, NaN where missing), a factor, and dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from linkfit.errors import DataError
from linkfit.numerics.types import Array

Label: TypeAlias = Any  # text, a number or a truth value

_SCANNED = 65_536  # rows


@dataclass(frozen=True)
class Factor:
    codes: Array  # int32; -1 where missing
    levels: Sequence[Label]
    declared: bool = False  # the levels are the column's own list, used or not, rather than its sorted values
    ordered: bool = False
    text: bool = False  # plain text that nobody marked as categories, so it may be numbers gone wrong
    complete: bool = False  # every level is known to occur
    against: Array | None = None  # the codes of a paired comparison's second players

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Factor":
        against = None if self.against is None else self.against[rows]
        return replace(self, codes=self.codes[rows], against=against, complete=False)

    def used(self) -> list[Label]:
        """The levels that some row has. No row may be missing."""
        if self.complete:
            return list(self.levels)
        seen = np.zeros(len(self.levels), bool)
        for start in range(0, len(self), _SCANNED):  # most factors show every level in their first rows
            for codes in (self.codes,) if self.against is None else (self.codes, self.against):
                seen[codes[start : start + _SCANNED]] = True
            if seen.all():
                break
        return [level for level, present in zip(self.levels, seen.tolist(), strict=True) if present]

    def recoded(self, levels: Sequence[Label]) -> "Factor":
        """The same rows in other levels, with -2 for a value that is not among them. 3 and "3" match."""
        if len(levels) == len(self.levels) and list(levels) == list(self.levels):
            return self
        code = {level: i for i, level in enumerate(levels)}
        found = [code.get(level, -2) for level in self.levels]
        if -2 in found:
            spelled = {str(level): i for i, level in enumerate(levels)}
            found = [spelled.get(str(level), -2) if i < 0 else i for level, i in zip(self.levels, found, strict=True)]
        table = np.array([*found, -1], np.int32)
        against = None if self.against is None else table.take(self.against)
        return Factor(table.take(self.codes), levels, against=against)


@dataclass(frozen=True)
class Dates:
    """Dates or durations, which are no predictor until the formula says how to count them."""

    days: Array


def from_series(series: pd.Series) -> Array | Factor | Dates:
    """A column in linkfit's terms. float64 values are shared with the series, not copied."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return np.ascontiguousarray(series.to_numpy(), np.float64)
    if isinstance(dtype, pd.StringDtype):
        return _from_text(series)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.int32)
        return Factor(codes, labels(dtype.categories), declared=True, ordered=bool(dtype.ordered))
    if isinstance(dtype, pd.ArrowDtype):
        return from_series(pa.array(series).to_pandas())
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind == "complex":
        raise DataError(f"{series.name!r} holds complex numbers. Give their real part or their modulus as a column.")
    if kind == "boolean":
        return logical(series.to_numpy(np.float64, na_value=np.nan))
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return series.to_numpy(np.float64, na_value=np.nan)
    if kind.startswith("timedelta"):
        return Dates((pd.to_timedelta(series) / pd.Timedelta(days=1)).to_numpy(np.float64))
    if kind in ("date", "datetime", "datetime64"):
        return from_series(pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC"))
    return _from_text(series.astype("str"))


def _from_text(series: pd.Series) -> Factor:
    text = pa.array(series.array)
    encoded = text.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    indices = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    levels = encoded.dictionary.to_pylist()
    ordered = Factor(indices.to_numpy(), levels).recoded(sorted(levels))
    return Factor(ordered.codes, ordered.levels, text=True, complete=True)


def logical(values: Array) -> Factor:
    """A factor from 0, 1 and NaN."""
    return Factor(np.where(np.isnan(values), -1, values).astype(np.int32), [False, True], declared=True)


def categorized(values: Array | pd.Series) -> Factor:
    """A level for each distinct value, in sorted order."""
    codes, distinct = pd.factorize(values, sort=True)
    return Factor(codes.astype(np.int32), labels(distinct), complete=True)


def labels(values: Array | pd.Index) -> list[Label]:
    """Plain Python labels. A whole number is an int whatever its column's type, so that 2.0 reads as 2."""
    if values.dtype.kind in "iub" or isinstance(values.dtype, pd.StringDtype):
        return values.tolist()
    if values.dtype.kind in "Mm":
        return pd.Index(values).astype(str).tolist()
    if values.dtype == np.float32:
        values = np.asarray(values).astype(str).astype(np.float64)
    return [as_label(value) for value in values.tolist()]


def as_label(value: object) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    return value if isinstance(value, str | int) else str(value)


def united(first: Sequence[Label], second: Sequence[Label]) -> list[Label]:
    """The categories of two parts of a column: sorted if both are, and otherwise in the order met."""
    both = list(dict.fromkeys([*first, *second]))
    return in_sorted_order(both) if all(list(each) == in_sorted_order(each) for each in (first, second)) else both


def in_sorted_order(levels: Sequence[Label]) -> list[Label]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))
