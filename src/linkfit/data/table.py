"""Any frame in memory, seen as named columns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.columns import Dates, Factor, as_factor, categorized, from_series
from linkfit.data.labels import united
from linkfit.errors import DataError, FormulaError, suggestion
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

THREADED_ROWS = 100_000


class Table:
    """The columns that a model uses. Later changes to the caller's frame do not reach them."""

    def __init__(
        self,
        series: Mapping[str, pd.Series],
        index: pd.Index,
        marks: Mapping[str, Mapping[str, int]] | None = None,
        locate: Callable[[int], str] | None = None,
    ):
        # pandas copies on write, so holding a series is what keeps its values safe to share.
        self.series, self.index, self.rows = series, index, len(index)
        self.marks = marks or {}
        self._locate = locate
        self._columns: dict[str, Array | Factor | Dates] = {}
        self._factors: dict[str, Factor] = {}
        self._finite: dict[str, bool] = {}
        self._changed: frozenset[str] = frozenset()

    def __getitem__(self, name: str) -> Array | Factor | Dates:
        if name not in self._columns:
            self._columns[name] = from_series(self.series[name])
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
        if name not in self._finite:
            column = self[name]
            self._finite[name] = isinstance(column, np.ndarray) and math.isfinite(np.einsum("i->", column))
        return self._finite[name]

    def factor(self, name: str) -> Factor:
        """A column as categories, whatever it holds. Identifiers too long for a float stay apart."""
        if name in self._changed:
            column = self._columns[name]
            return column if isinstance(column, Factor) else categorized(getattr(column, "days", column))
        if name not in self._factors:
            series = self.series[name]
            own = None if series.dtype.kind in "iufMm" else self[name]
            self._factors[name] = replace(own, text=False) if isinstance(own, Factor) else as_factor(series)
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
        table._finite = {name: finite for name, finite in self._finite.items() if name not in columns}
        return table

    def take(self, rows: Array | slice) -> "Table":
        positions = range(self.rows)[rows] if isinstance(rows, slice) else rows
        series = {name: values.iloc[rows] for name, values in self.series.items()}
        return Table(series, self.index[rows], self.marks, self.locator(positions))

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: series.array for name, series in self.series.items()}, self.index)


def _located(table: Table, positions: Any, position: int) -> str:
    return table.locate(int(positions[position]))


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of several parts of one table. Categories stay categories, though the parts list different ones."""
    return pd.DataFrame({name: _stacked([frame[name] for frame in frames]) for name in frames[0]}, copy=False)


def _stacked(parts: Sequence[pd.Series]) -> pd.Series:
    if declared := [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]:
        categories = united([dtype.categories.tolist() for dtype in declared], declared[0].ordered)
        parts = [part.astype("category").cat.set_categories(categories, declared[0].ordered) for part in parts]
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
        return Table(
            {name: frame[label[name]] for name in wanted}, frame.index, frame.attrs.get("missing_marks"), locate
        )
    frame = _narwhals(frame)
    return Table({name: _to_pandas(frame[name]) for name in wanted}, pd.RangeIndex(len(frame)), locate=locate)


def _from_mapping(columns: Mapping[str, Any], wanted: Sequence[str]) -> pd.DataFrame:
    chosen = {name: columns[name].array if isinstance(columns[name], pd.Series) else columns[name] for name in wanted}
    if all(np.isscalar(values) for values in chosen.values()):
        chosen = {name: [value] for name, value in chosen.items()}
    try:
        return pd.DataFrame(chosen)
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

    series = column.to_pandas()
    if column.dtype == narwhals.Categorical and column.implementation.is_polars():
        # Unlike an Enum's, these categories are in no order that the user chose.
        series = series.cat.remove_unused_categories()
        series = series.cat.reorder_categories(sorted(series.cat.categories))
    return series
