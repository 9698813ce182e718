"""The columns that a model used, with their row labels, as plain arrays."""

import re
from datetime import timedelta, timezone
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from linkfit.data.columns import Dates, Factor, from_series
from linkfit.data.labels import Numeral, as_label, as_written, labels
from linkfit.storage.archive import INTEGER, Reader, Writer, require
from linkfit.storage.schema import ColumnRecord, RowsRecord, TableRecord

_FLOATS = {"float": "<f8", "float32": "<f4"}  # a float32 level is spelled with its own digits
_TIMES = {"date": "M8", "duration": "m8"}


def store_frame(frame: pd.DataFrame, arrays: Writer, prefix: str = "") -> RowsRecord:
    """`prefix` starts the names of its arrays, so that a file can hold a second frame."""
    index = frame.index
    is_numbered = index.names == [None] and index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(frame)))
    levels = [] if is_numbered else [pd.Series(index.get_level_values(i)) for i in range(index.nlevels)]
    return RowsRecord(
        count=len(frame),
        columns=[_store(_plain(series), f"{prefix}columns/{i}", arrays) for i, (_, series) in enumerate(frame.items())],
        index=[_store(series, f"{prefix}index/{i}", arrays) for i, series in enumerate(levels)],
    )


def restore_frame(record: RowsRecord, arrays: Reader, prefix: str = "") -> pd.DataFrame:
    columns, levels = (
        [_restore(column, f"{prefix}{folder}/{i}", record.count, arrays) for i, column in enumerate(records)]
        for folder, records in (("columns", record.columns), ("index", record.index))
    )
    require(columns, "it has rows but no columns")
    frame = pd.DataFrame({series.name: series for series in columns}, copy=False)
    if levels:
        frame.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    return frame


def store_table(table: pd.DataFrame) -> TableRecord:
    """A small table of numbers, which goes in the manifest itself."""
    values = table.to_numpy(float, na_value=np.nan).tolist()
    return TableRecord(index=table.index.tolist(), columns=table.columns.tolist(), values=values)


def _plain(series: pd.Series) -> pd.Series:
    """A column of Python objects or of an extension type, in a plain type that a formula reads alike."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype.kind in "iuf" or isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype):
        return series
    column = from_series(series)
    if isinstance(column, Dates):
        convert = pd.to_timedelta if pd.api.types.infer_dtype(series).startswith("timedelta") else pd.to_datetime
        values = convert(series.astype(object), **({"utc": True} if _has_mixed_zones(series) else {}))
    elif isinstance(column, Factor):
        values = pd.Series(pd.Categorical.from_codes(column.codes, column.levels, column.ordered), series.index)
        values = values.astype("string") if column.text else values
    else:
        values = series if pd.api.types.infer_dtype(series) == "integer" else pd.Series(column, series.index)
    return values.rename(series.name)


def _has_mixed_zones(series: pd.Series) -> bool:
    return series.dtype == object and any(getattr(value, "tzinfo", None) for value in series)


def _store(series: pd.Series, place: str, arrays: Writer) -> ColumnRecord:
    dtype, name = series.dtype, None if series.name is None else as_label(series.name)
    kind: Any
    if dtype.kind == "f":
        kind = "float32" if dtype.itemsize == 4 else "float"
        arrays.put(place, series.to_numpy(_FLOATS[kind], na_value=np.nan), _FLOATS[kind])
        return ColumnRecord(name=name, type=kind)
    if isinstance(dtype, np.dtype) and np.can_cast(dtype, INTEGER) and dtype.kind != "b":
        arrays.put(place, series, INTEGER)
        return ColumnRecord(name=name, type="integer")
    if dtype.kind in "Mm" and not isinstance(dtype, pd.ArrowDtype):
        arrays.put(place, series.array.asi8, INTEGER)
        kind, zone = "date" if dtype.kind == "M" else "duration", getattr(dtype, "tz", None)
        return ColumnRecord(name=name, type=kind, unit=series.dt.unit, zone=zone and _zone_name(str(zone)))
    if isinstance(dtype, pd.CategoricalDtype):
        arrays.put(place, series.cat.codes, INTEGER)
        levels = labels(dtype.categories)
        kind = "numerals" if Numeral in map(type, levels) else "category"
        return ColumnRecord(name=name, type=kind, levels=levels, ordered=bool(dtype.ordered))
    codes, distinct = pd.factorize(series)
    arrays.put(place, codes, INTEGER)
    kind = "text" if isinstance(dtype, pd.StringDtype) else "labels"
    return ColumnRecord(name=name, type=kind, levels=[as_label(value) for value in distinct])


def _zone_name(zone: str) -> str:
    """A name that pandas knows. A zone of dateutil's prints as "tzfile('/usr/share/zoneinfo/Europe/Paris')".

    One with no such name becomes UTC, in which the instants are the same.
    """
    if offset := re.fullmatch(r"tzoffset\(.*, (-?\d+)\)", zone):
        return str(timezone(timedelta(seconds=int(offset[1]))))
    name = re.sub(r"^tzfile\('(.*zoneinfo/)?(.*)'\)$", r"\2", zone)
    return name if re.fullmatch(r"UTC([+-]\d\d:\d\d)?", name) or name in available_timezones() else "UTC"


def _restore(record: ColumnRecord, place: str, count: int, arrays: Reader) -> pd.Series:
    if record.type in _FLOATS:
        return pd.Series(arrays.array(place, [count], _FLOATS[record.type]), name=record.name, copy=False)
    if record.type == "integer":
        return pd.Series(arrays.array(place, [count], INTEGER), name=record.name, copy=False)
    if record.type in _TIMES:
        ticks = arrays.array(place, [count], INTEGER)
        times = pd.Series(ticks.view(f"{_TIMES[record.type]}[{record.unit}]"), name=record.name)
        return times.dt.tz_localize("UTC").dt.tz_convert(_zone_name(record.zone)) if record.zone else times
    levels: Any = record.levels or []
    codes = arrays.indices(place, count, len(levels), start=-1)
    if record.type == "numerals":
        levels = pd.Index([as_written(str(level), isinstance(level, str)) for level in levels], object)
    if record.type in ("category", "numerals"):
        return pd.Series(pd.Categorical.from_codes(codes, levels, record.ordered), name=record.name)
    values = np.array([*levels, None], object)[codes]
    return pd.Series(values, name=record.name, dtype=None if record.type == "text" else object)
