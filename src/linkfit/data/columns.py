"""The three kinds of column: numbers (a float64 array, NaN where missing), a factor, and dates."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linkfit.data.labels import (
    Label,
    Numeral,
    SortedText,
    as_written,
    in_sorted_order,
    labels,
    of_one_kind,
    positions_of,
    sort_key,
)
from linkfit.errors import DataError
from linkfit.numerics.types import Array

UNKNOWN = -2  # the code of a value that is not among the levels
_TABULATED_FROM = 10_000  # rows
_SCANNED = 65_536  # rows


@dataclass(frozen=True)
class Factor:
    """A column of categories, as each row's position among the levels."""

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
        """The same rows in other levels, with `UNKNOWN` for a value that is not among them."""
        if len(levels) == len(self.levels) and list(levels) == list(self.levels):
            return self
        table = np.array([*(UNKNOWN if at is None else at for at in positions_of(self.levels, levels)), -1], np.int32)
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
        levels = labels(dtype.categories)
        if Numeral in map(type, levels):  # a file's numbers, whose spelling was kept for `as_factor`
            return np.array([*map(float, levels), np.nan])[codes]
        return Factor(codes, levels, declared=True, ordered=bool(dtype.ordered))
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
    return _from_text(series.astype("string[pyarrow]"))


def to_pandas(values: pa.ChunkedArray, writable: bool = True) -> pd.Series:
    """A column, in a nullable type where a gap would otherwise cost values their identity."""
    is_integer = pa.types.is_integer(values.type)
    if values.null_count and pa.types.is_boolean(values.type):
        return values.to_pandas(types_mapper=lambda _: pd.BooleanDtype())
    if values.null_count and is_integer and any(abs(end or 0) > 2**53 for end in pc.min_max(values).as_py().values()):
        return values.to_pandas(types_mapper=lambda kind: pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype())
    if len(values) and (is_integer or pa.types.is_floating(values.type)):
        chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in values.chunks]
        return pd.Series(np.concatenate(chunks) if writable or len(chunks) > 1 else chunks[0], copy=False)
    return values.to_pandas(date_as_object=False).copy()


def written_numbers(text: pa.ChunkedArray, are_codes: bool) -> pd.Series:
    """A file's numbers, as categories if any is a `Numeral`. A formula may take them as numbers or as labels."""
    cells = _from_text(text.to_pandas())
    if not are_codes and Numeral not in map(type, map(as_written, cells.levels)):
        return to_pandas(text.cast(pa.float64()))
    levels = [as_written(level, is_code=True) for level in cells.levels]
    return pd.Series(pd.Categorical.from_codes(cells.codes, pd.Index(levels, object)))


def as_factor(series: pd.Series) -> Factor:
    """A column of numbers or times as categories. Identifiers too long for a float stay apart."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        written = Factor(series.array.codes.astype(np.int32), labels(series.cat.categories))
        return written.recoded(in_sorted_order(of_one_kind(written.levels)))
    return categorized(series)


def _from_text(series: pd.Series) -> Factor:
    text = pa.array(series.array, pa.large_string(), from_pandas=True)
    encoded = text.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    indices = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    keys = encoded.dictionary  # the bytes of UTF-8 sort as their code points do
    if pc.string_is_ascii(keys).false_count:  # older releases of PyArrow cannot compose accents
        keys = pa.array([unicodedata.normalize("NFC", level) for level in keys.to_pylist()])
    order = pc.sort_indices(keys)
    ranks = np.full(len(order) + 1, -1, np.int32)
    ranks[order.to_numpy()] = np.arange(len(order))
    return Factor(ranks.take(indices.to_numpy()), encoded.dictionary.take(order).to_pylist(), text=True, complete=True)


def logical(values: Array) -> Factor:
    """A factor from 0, 1 and NaN."""
    return Factor(np.where(np.isnan(values), -1, values).astype(np.int32), [False, True], declared=True)


def categorized(values: Array | pd.Series) -> Factor:
    """A level for each distinct value, in sorted order."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i" and len(values) >= _TABULATED_FROM:
        numbers = np.asarray(values, np.int64)
        if int(numbers.max()) - (least := int(numbers.min())) < len(numbers):  # a table of the range beats hashing
            seen = np.bincount(places := numbers - least if least else numbers) > 0
            ranks = seen.cumsum(dtype=np.int32) - np.int32(1)
            return Factor(ranks.take(places), labels(pd.Index(least + np.flatnonzero(seen))), complete=True)
    codes, distinct = pd.factorize(values, sort=True)
    return Factor(codes.astype(np.int32), labels(distinct), complete=True)


def crossed(outer: Factor, inner: Factor, spell: Callable[[Label, Label], str]) -> Factor:
    """A level for each pair that occurs, with `inner` varying fastest."""
    width = max(len(inner.levels), 1)
    missing = (outer.codes < 0) | (inner.codes < 0)
    pairs = categorized(np.where(missing, np.nan, outer.codes * float(width) + inner.codes))
    keys = [[(at,) if f.declared else sort_key(level) for at, level in enumerate(f.levels)] for f in (outer, inner)]
    places = (divmod(pair, width) for pair in pairs.levels)
    levels = [SortedText.of(spell(outer.levels[a], inner.levels[b]), keys[0][a], keys[1][b]) for a, b in places]
    if len(set(levels)) < len(levels):
        twice = Counter(levels).most_common(1)[0][0]
        raise DataError(f"Two combinations of levels would both be called {twice!r}. Rename one of those levels.")
    return Factor(pairs.codes, levels, complete=True)


def opposed(first: Factor, second: Factor) -> Factor:
    """Two columns of players as one factor."""
    if first.levels is second.levels:
        return Factor(first.codes, first.levels, against=second.codes)
    players = in_sorted_order(of_one_kind([*first.levels, *second.levels]))
    return Factor(first.recoded(players).codes, players, against=second.recoded(players).codes)
