"""Parquet and Arrow files, alone or as the parts of one table."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import ipc, parquet

from linkfit.data.columns import to_pandas
from linkfit.data.files.cells import ANY, Cells, Decimals, narrowed
from linkfit.data.files.reader import Column, Loaded, ReadOptions, Request, reading, without
from linkfit.data.labels import as_label, in_sorted_order, united
from linkfit.errors import DataError
from linkfit.numerics.threads import in_parallel


class Part:
    """One file. `keys` are the columns that its folders' names hold, as in year=2020/part.parquet."""

    def __init__(self, path: Path, root: Path | None, is_parquet: bool) -> None:
        self.path, self.name = path.absolute(), str(path)
        self.is_parquet = is_parquet
        self.kind = "a Parquet file" if self.is_parquet else "an Arrow file"
        with reading(self.name, self.kind):
            if self.is_parquet:
                with parquet.ParquetFile(self.path) as file:
                    self.schema = file.schema_arrow
                    self.size = 8 * file.metadata.num_rows * len(self.schema)
            else:
                self.schema, self.size = self._ipc().schema, path.stat().st_size
            # pandas stores an unnamed index as a column.
            self.stored = {name.strip(): name for name in self.schema.names if not name.startswith("__index_level_")}
        folders = (folder.partition("=") for folder in (path.relative_to(root).parent.parts if root else ()))
        self.keys: dict[str, pa.Scalar] = {
            key: pa.scalar(unquote(value).replace("__HIVE_DEFAULT_PARTITION__", ""))
            for key, equals, value in folders
            if equals and key not in self.stored
        }
        self.names = [name.strip() for name in self.schema.names if name.strip() in self.stored] + list(self.keys)

    def _ipc(self) -> ipc.RecordBatchFileReader | ipc.RecordBatchStreamReader:
        data = pa.memory_map(str(self.path))
        return ipc.open_file(data) if data.read_at(6, 0) == b"ARROW1" else ipc.open_stream(data)

    def type_of(self, name: str) -> pa.DataType:
        if name in self.keys:
            return self.keys[name].type
        return self.schema.field(self.schema.names.index(self.stored[name])).type

    def has_arbitrary_order(self, name: str) -> bool:
        """Polars writes a Categorical's values as it meets them, whereas pandas' and an Enum's order is the user's."""
        metadata = self.schema.field(self.stored[name]).metadata if name in self.stored else None
        return any(key.startswith(b"_PL_CATEGORICAL") for key in metadata or ())

    def tables(self, names: Sequence[str], rows: int | None) -> Iterator[pa.Table]:
        """The columns in runs of `rows` (from Parquet), or else whole."""
        stored = [self.stored[name] for name in names if name not in self.keys]
        with reading(self.name, self.kind):
            if not self.is_parquet:
                (table := self._ipc().read_all().select(stored)).validate(full=True)
                yield table
                return
            # Without a buffer's size, a column's whole row group is fetched at once.
            settings = {"buffer_size": 1 << 18 if rows else 0, "pre_buffer": False, "page_checksum_verification": True}
            with parquet.ParquetFile(self.path, **settings) as file:
                if not rows:
                    yield file.read(stored)
                    return
                for group in range(file.num_row_groups):  # a run across two would be copied or cut in pieces
                    yield from map(pa.table, file.iter_batches(rows, [group], stored))

    def cells(self, table: pa.Table, name: str) -> Cells:
        if name in self.keys:
            return pa.chunked_array([pa.repeat(self.keys[name], table.num_rows)])
        return table[self.stored[name]]


PartRows = tuple[Part, pa.Table]


class Columnar:
    """Reads the parts as one table."""

    def __init__(self, parts: Sequence[Part], options: ReadOptions) -> None:
        self.parts = parts
        self.na = options.na or ()
        self.size = sum(part.size for part in self.parts)
        self.streams = all(part.is_parquet for part in self.parts)
        self.names = list(self.parts[0].names)
        for part in self.parts:
            self.names += [name for name in part.names if name not in self.names]
        for key in self.parts[0].keys:
            self._type_key(key)

    def _type_key(self, key: str) -> None:
        """A folder's name is typed as a cell of text is, unless that would make two names one."""
        parts = [part for part in self.parts if key in part.keys]
        cells = pa.chunked_array([[part.keys[key].as_py() or None for part in parts]], pa.string())
        fitting, converted = narrowed(ANY, cells)
        values = converted.get(Decimals(".").notation(fitting), cells)
        for part, value in zip(parts, values if len(values.unique()) == len(cells.unique()) else cells, strict=True):
            part.keys[key] = value

    def blocks(self, request: Request) -> Iterator[Loaded]:
        types = self._types(request.columns, request.strict)
        pieces = ((part, table) for part in self.parts for table in part.tables(list(types), request.rows))
        starts = dict.fromkeys(self.parts, 0)
        for together in _gathered(pieces, request.rows // 4) if request.rows else [list(pieces)]:
            read = partial(self._joined_column, together, request)
            columns = [*map(read, types.items())] if request.rows else in_parallel(read, list(types.items()))
            places = []
            for part, table in together:
                places.append((part.name, starts[part], len(table)))
                starts[part] += len(table)
            yield Loaded.of(list(types), columns, sum(len(table) for _, table in together), partial(_locate, places))

    def _joined_column(self, pieces: Sequence[PartRows], request: Request, typed: tuple[str, pa.DataType]) -> Column:
        chunks = [chunk for piece in pieces for chunk in self._cast(*piece, *typed).chunks]
        return self._column(typed[0], pa.chunked_array(chunks, typed[1]), request)

    def _types(self, wanted: Sequence[int], strict: bool) -> dict[str, pa.DataType]:
        names = [self.names[column] for column in wanted]
        if len(set(names)) < len(names):
            raise DataError(f"{self.parts[0].name} has two columns of one name. Choose others with columns=.")
        return {name: self._common_type(name, strict) for name in names}

    def _common_type(self, name: str, strict: bool) -> pa.DataType:
        """The type that holds the column in every part."""
        holder = next(part for part in self.parts if name in part.names)
        common = pa.null()
        for part in self.parts:
            if name not in part.names:
                raise DataError(f"{part.name} has no column {name!r}, which {holder.name} has. Give files that match.")
            stored = _usable(part.type_of(name))
            if strict and (
                pa.types.is_nested(stored) or pa.types.is_binary(stored) or pa.types.is_large_binary(stored)
            ):
                raise DataError(f"Column {name!r} of {part.name} holds {stored}, not numbers or text. Leave it out.")
            try:
                common = _widened(common, stored)
            except pa.ArrowException:
                raise DataError(
                    f"Column {name!r} holds {stored} in {part.name}, but {common} in the files before it. "
                    "Write them with one type."
                ) from None
        return pa.float64() if pa.types.is_null(common) else common

    def _cast(self, part: Part, table: pa.Table, name: str, common: pa.DataType) -> Cells:
        cells = part.cells(table, name)
        try:
            if pa.types.is_decimal(cells.type) and cells.type.scale:
                # PyArrow's direct cast misses the nearest float.
                cells = cells.cast(pa.string())
            return cells if cells.type == common else cells.cast(common)
        except pa.ArrowException:
            raise DataError(
                f"Column {name!r} of {part.name} does not fit {common}. Store it as text, or leave it out."
            ) from None

    def _column(self, name: str, cells: Cells, request: Request) -> Column:
        if request.verbatim:
            return pd.Series(pd.arrays.ArrowExtensionArray(cells)), {}
        if not pa.types.is_dictionary(cells.type):
            cells, marks = without(cells, self.na) if self.na else (cells, {})
            return to_pandas(cells, writable=not request.rows), marks
        # A fit's reference level must not depend on whether the parts are loaded or streamed.
        levels = united([chunk.dictionary.to_pandas().tolist() for chunk in cells.chunks], cells.type.ordered)
        levels = in_sorted_order(levels) if self.parts[0].has_arbitrary_order(name) else levels
        values = to_pandas(cells).cat.reorder_categories(levels)
        marked = [level for level in levels if str(as_label(level)) in self.na]
        marks = {str(as_label(mark)): count for mark in marked if (count := int((values == mark).sum()))}
        return values.cat.remove_categories(marked) if marked else values, marks


def _gathered(pieces: Iterator[PartRows], rows: int) -> Iterator[list[PartRows]]:
    """Small files and row groups, gathered until they have this many rows, since each block has a fixed cost."""
    held: list[PartRows] = []
    count = 0
    for piece in pieces:
        held.append(piece)
        if (count := count + len(piece[1])) >= rows:
            yield held
            held, count = [], 0
    if held:
        yield held


def _locate(places: Sequence[tuple[str, int, int]], row: int) -> str:
    """`places` has the file, first row and length of each piece of a block."""
    ends = list(accumulate(length for *_, length in places))
    name, start, length = places[at := bisect_right(ends, row)]
    return f"row {start + row - (ends[at] - length) + 1} of {name}"


def _usable(stored: pa.DataType) -> pa.DataType:
    if pa.types.is_string(stored) or pa.types.is_string_view(stored):
        return pa.large_string()
    if pa.types.is_decimal(stored):
        return pa.float64() if stored.scale else pa.int64()
    if pa.types.is_dictionary(stored):
        return pa.dictionary(pa.int32(), _usable(stored.value_type), stored.ordered)
    return stored


def _widened(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if first == second:
        return first
    if pa.types.is_dictionary(first) != pa.types.is_dictionary(second) and pa.null() not in (first, second):
        first, second = (getattr(each, "value_type", each) for each in (first, second))
    schemas = [pa.schema({"column": each}) for each in (first, second)]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
