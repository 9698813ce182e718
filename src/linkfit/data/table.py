"""Any frame in memory, seen as named columns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from linkfit.data.columns import Dates, Factor, as_factor, categorized, from_series, to_pandas
from linkfit.data.labels import Numeral, in_sorted_order, united
from linkfit.errors import DataError, FormulaError, listing, suggestion
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

THREADED_ROWS = 100_000
_COPIED_CELLS = 1_000_000
_SAMPLED_CELLS = 500


class Table:
    """The columns that a model uses. Long ones share memory with the caller's frame, so they keep checksums."""

    def __init__(
        self,
        series: Mapping[str, pd.Series],
        index: pd.Index,
        marks: Mapping[str, Mapping[str, int]] | None = None,
        locate: Callable[[int], str] | None = None,
    ):
        self.series, self.index, self.rows = series, index, len(index)
        self.marks = marks or {}
        self._locate = locate
        self._columns: dict[str, Array | Factor | Dates] = {}
        self._factors: dict[str, Factor] = {}
        self._totals: dict[str, float] = {}
        self._samples: dict[str, bytes] = {}
        self.merged: Mapping[str, Sequence[str]] = {}  # two spellings that `read` took for one number, by column
        self._changed: frozenset[str] = frozenset()

    def __getitem__(self, name: str) -> Array | Factor | Dates:
        if name not in self._columns:
            self._columns[name] = from_series(self.series[name])
            if self._is_large:
                self._samples[name] = _sample(self.series[name])
        return self._columns[name]

    def missing(self, name: str) -> Array | None:
        """Which rows have no value, or None if all have one. That common case builds no mask."""
        column = self[name]
        if isinstance(column, Factor):
            return column.codes < 0 if self.rows and column.codes.min() < 0 else None
        if self.is_finite(name):
            return None
        mask = np.isnan(column.days if isinstance(column, Dates) else column)
        return mask if mask.any() else None

    def is_finite(self, name: str) -> bool:
        """True only if every value of the column is a finite number."""
        if name not in self._totals:
            self._totals[name] = _total(self[name])
        return math.isfinite(self._totals[name])

    @property
    def _is_large(self) -> bool:
        return self.rows * len(self.series) > _COPIED_CELLS

    def copied_if_small(self) -> "Table":
        if not self._is_large:
            self.series = {name: series.copy() for name, series in self.series.items()}
        return self

    def check_unchanged(self) -> None:
        """Refuse to go on if the caller has written into a shared column since it was first read."""

        def is_changed(name: str) -> bool:
            is_summed_alike = name not in self._totals or repr(_total(self[name])) == repr(self._totals[name])
            return not is_summed_alike or _sample(self.series[name]) != self._samples[name]

        if changed := list(compress(self._samples, self.each(is_changed, list(self._samples)))):
            raise DataError(
                f"The column {changed[0]!r} was changed in place after the fit, which shares the memory of large data "
                "and needs it for this. Fit again, or fit a copy."
            )

    def factor(self, name: str) -> Factor:
        """A column as categories, whatever it holds. Identifiers too long for a float stay apart."""
        if name in self._changed:
            column = self._columns[name]
            return column if isinstance(column, Factor) else categorized(getattr(column, "days", column))
        if pair := self.merged.get(name):
            raise DataError(
                f"lf.read took {pair[0]} and {pair[1]} in {name!r} for one number. "
                f"If they are codes, give it labels=[{name!r}]."
            )
        if name not in self._factors:
            series = self.series[name]
            converted = None if series.dtype.kind in "iufMm" else self[name]
            self._factors[name] = replace(converted, text=False) if isinstance(converted, Factor) else as_factor(series)
        return self._factors[name]

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Map a function that works on whole columns, on threads if they are long."""
        return in_parallel(function, items) if self.rows >= THREADED_ROWS else [function(item) for item in items]

    def locate(self, position: int) -> str:
        if self._locate:
            return self._locate(position)
        label = self.index[position : position + 1].tolist()[0]
        return f"row {label!r}" if self.index.is_unique else f"row {label!r} (position {position})"

    def locator(self, positions: Array | range | None) -> Callable[[int], str]:
        """`locate` for a selection of these rows."""
        return self.locate if positions is None else partial(_located, self, positions)

    def replaced(self, columns: Mapping[str, Array | Factor | Dates]) -> "Table":
        """The same rows with these columns changed, for formulas to read; `take` and `frame` ignore the change."""
        table = copy(self)
        table._columns, table._changed = {**self._columns, **columns}, self._changed.union(columns)
        table._totals = {name: total for name, total in self._totals.items() if name not in columns}
        return table

    def take(self, rows: Array | slice) -> "Table":
        positions = range(self.rows)[rows] if isinstance(rows, slice) else rows
        series = {name: values.iloc[rows] for name, values in self.series.items()}
        return Table(series, self.index[rows], self.marks, self.locator(positions))

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: series.array for name, series in self.series.items()}, self.index)


def _total(column: Array | Factor | Dates) -> float:
    return float(np.einsum("i->", column)) if isinstance(column, np.ndarray) else math.nan


def _sample(series: pd.Series) -> bytes:
    """Some evenly spaced values, which show a shuffle where the total does not."""
    values, step = getattr(series.array, "codes", series.array), len(series) // _SAMPLED_CELLS + 1
    sample = np.asarray(values[::step])
    return repr(sample.tolist()).encode() if sample.dtype == object else sample.tobytes()


def _located(table: Table, positions: Array | range, position: int) -> str:
    return table.locate(int(positions[position]))


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of several parts of one table. Categories stay categories, though the parts list different ones."""
    return pd.DataFrame({name: _stacked([frame[name] for frame in frames]) for name in frames[0]}, copy=False)


def stacked_with_index(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """As `stacked`, with each row keeping its label."""
    first, *others = frames
    return stacked(frames).set_axis(first.index.append([each.index for each in others])) if others else first


def _stacked(parts: Sequence[pd.Series]) -> pd.Series:
    if declared := [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]:
        parts = [part.astype("category") for part in parts]
        categories = united([part.cat.categories.tolist() for part in parts], declared[0].ordered)
        kind = object if Numeral in map(type, categories) else None
        parts = [part.cat.set_categories(pd.Index(categories, kind), declared[0].ordered) for part in parts]
    return pd.concat(parts, ignore_index=True)


def column_names(frame: Any) -> list[str]:
    if isinstance(frame, pd.DataFrame):
        return [str(name) for name in frame.columns.tolist()]
    if isinstance(frame, Mapping):
        return [str(name) for name in frame]
    return list(_narwhals(frame).columns)


def check_columns(wanted: Iterable[str], columns: Sequence[str]) -> None:
    present = set(columns)
    for name in wanted:
        if name not in present:
            raise FormulaError(f"The data have no column {name!r}. {suggestion(name, columns)}")
        if len(present) < len(columns) and columns.count(name) > 1:
            raise DataError(f"The data have {columns.count(name)} columns named {name!r}. Rename or drop all but one.")


def from_frame(frame: Any, wanted: Sequence[str], locate: Callable[[int], str] | None = None) -> Table:
    """These columns of a pandas or Polars frame, an Arrow table or a dict of arrays."""
    names = column_names(frame)
    check_columns(wanted, names)
    if isinstance(frame, Mapping):
        frame = _from_mapping(dict(zip(names, frame.values(), strict=True)), wanted or names[:1])
        names = list(frame.columns)
    if isinstance(frame, pd.DataFrame):
        label = dict(zip(names, frame.columns.tolist(), strict=True))
        table = Table(
            {name: frame[label[name]] for name in wanted}, frame.index, frame.attrs.get("missing_marks"), locate
        )
        spellings = frame.attrs.get("merged_spellings", {})
        table.merged = {
            name: pair for name, pair in spellings.items() if name in wanted and table.series[name].dtype == float
        }
        return table
    frame = _narwhals(frame)
    columns = [frame[name] for name in wanted]
    converted = in_parallel(_to_pandas, columns) if len(frame) >= THREADED_ROWS else map(_to_pandas, columns)
    return Table(dict(zip(wanted, converted, strict=True)), pd.RangeIndex(len(frame)), locate=locate)


def _from_mapping(columns: Mapping[str, Any], wanted: Sequence[str]) -> pd.DataFrame:
    """Series are matched by their indexes, as pandas does, and anything else by position."""
    chosen = {name: columns[name] for name in wanted}
    indexes = [values.index for values in chosen.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        if len(indexes) < len(chosen) or not all(index.is_unique and index.isin(indexes[0]).all() for index in indexes):
            raise DataError(f"The Series among {listing(chosen)} have different indexes. Join them in one frame.")
        return pd.DataFrame(chosen, indexes[0])
    is_one_row = all(np.isscalar(values) for values in chosen.values())
    try:
        return pd.DataFrame(
            {name: [v] if is_one_row else v.array if isinstance(v, pd.Series) else v for name, v in chosen.items()}
        )
    except ValueError as error:
        shapes = ", ".join(f"{name!r} {np.shape(values)}" for name, values in chosen.items())
        raise DataError(f"Columns must be one-dimensional and equally long, but their shapes are {shapes}.") from error


def _narwhals(frame: Any) -> Any:
    import narwhals

    try:
        return narwhals.from_native(frame, eager_only=True)
    except TypeError:
        raise DataError(
            f"The data must be a pandas, Polars or Dask frame, an Arrow table, a dict of arrays or a file's path, "
            f"not {type(frame).__name__}."
        ) from None


def _to_pandas(column: Any) -> pd.Series:
    import narwhals

    if column.dtype in (narwhals.Int128, narwhals.UInt128):  # which Arrow lacks
        column = column.cast(narwhals.Int64 if (column.abs().max() or 0) < 2**63 else narwhals.String)
    has_gaps = column.dtype.is_integer() and column.null_count()
    series = to_pandas(pa.chunked_array([column.to_arrow()])).rename(column.name) if has_gaps else column.to_pandas()
    if column.dtype == narwhals.Categorical and column.implementation.is_polars():
        # Unlike an Enum's, these categories are in no order that the user chose.
        series = series.cat.remove_unused_categories()
        series = series.cat.reorder_categories(in_sorted_order(series.cat.categories))
    return series
