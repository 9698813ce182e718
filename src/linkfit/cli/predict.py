"""`linkfit predict`: a row of predictions for each row of a file, written a block at a time."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import linkfit as lf
from linkfit.cli.inputs import open_input
from linkfit.cli.parser import Command
from linkfit.cli.usage import UsageError
from linkfit.data.files import File
from linkfit.data.writing import check_output, replacing
from linkfit.errors import warn
from linkfit.model.parameter_table import spelled
from linkfit.numerics.threads import using_threads
from linkfit.present.printable import printable
from linkfit.present.tables import spreadsheet_text

Writer = Callable[[Iterator[pa.Table], BinaryIO], None]

_KEPT_ROWS = 200_000  # read at a time
# Narrower than `spreadsheet_text`, since a kept key such as -A1 or +44 20 7946 must still match its source.
_FORMULA = r"^(\s*(?:[=@]|[-+].*[(|!]))"


def run(command: Command) -> None:
    given = command.verb
    options = {name: given[name] for name in ("type", "interval", "level", "groups", "unknown") if name in given}
    result, output = lf.load(given["model"]), command.output.get("output", "-")
    data = open_input(command)
    inputs = [*(data.paths or [Path("/dev/stdin")]), Path(given["model"])]
    if output != "-":
        check_output(output, inputs)
    write = _writer_for(output)
    with using_threads(given.get("threads")):
        blocks = _tables(result.predict_blocks(data, **options), given.get("unknown"))
        if "keep" in command.output:
            blocks = _beside(_kept(data.data, command.output["keep"]), blocks)
        if output == "-":
            write(blocks, sys.stdout.buffer)
            return
        with replacing(output, inputs) as temporary, temporary.open("wb") as file:
            write(blocks, file)


def _tables(blocks: Iterable[pd.Series | pd.DataFrame], unknown: str | None) -> Iterator[pa.Table]:
    """The predictions in Arrow's form. Rows with an unknown level are counted, and reported at the end."""
    count = 0
    for block in blocks:
        count += block.attrs.get("unknown_rows", 0)
        frame = block.to_frame("estimate") if isinstance(block, pd.Series) else block
        columns = [pa.array(values, pa.float64(), from_pandas=True) for _, values in frame.items()]
        yield pa.table(columns, names=list(map(spelled, frame.columns)))
    if count:
        outcome = "no prediction" if unknown == "missing" else "the prediction of the reference level"
        warn(f"{count:,} {'row has' if count == 1 else 'rows have'} a level that the fit never saw, and {outcome}.")


def _kept(file: File, columns: Sequence[str]) -> Iterator[pa.Table]:
    blocks = file.batches(columns, _KEPT_ROWS, verbatim=True, every_row=True)
    return (pa.table({name: _plain(values) for name, values in block.frame.items()}) for block in blocks)


def _plain(values: pd.Series) -> pa.Array:
    array = pa.array(values, from_pandas=True)
    return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array


def _beside(kept: Iterator[pa.Table], blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Join two runs of the same rows, which are cut in different places."""
    held = next(kept)
    for block in blocks:
        if twice := set(held.column_names) & set(block.column_names):
            raise UsageError(f"--keep names {twice.pop()!r}, and so do the predictions. Rename that column.")
        while len(held) < len(block):
            held = pa.concat_tables([held, next(kept)], promote_options="permissive")
        yield pa.table([*held[: len(block)].columns, *block.columns], names=held.column_names + block.column_names)
        held = held[len(block) :]


def _writer_for(output: str) -> Writer:
    suffix = Path(output).suffix.lower()
    if suffix in (".parquet", ".pq", ".parq"):
        return _write_parquet
    if suffix in (".csv", ".txt", ""):
        return _write_csv
    raise UsageError(
        f"Predictions are written as .csv or .parquet, not as {suffix}. Give {output!r} one of those endings."
    )


def _write_csv(blocks: Iterator[pa.Table], file: BinaryIO) -> None:
    first, header = next(blocks), io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(spreadsheet_text(printable(name)) for name in first.column_names)
    file.write(header.getvalue().encode())
    for block in chain([first], blocks):
        lines = pc.binary_join_element_wise(*map(_csv_cells, block.columns), ",").combine_chunks()
        if len(lines):
            file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            file.write(b"\n")


def _csv_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Quotes go only where they are needed, which PyArrow's writer cannot do."""
    cells = column.cast(pa.string())
    if column.type in (pa.string(), pa.large_string()):
        cells = pc.replace_substring_regex(cells, _FORMULA, r"'\1")
        cells = pc.replace_substring_regex(pc.replace_substring(cells, '"', '""'), '(?s)^(.*[",\r\n].*)$', r'"\1"')
    elif column.type == pa.float64() and pc.all(pc.equal(pc.trunc(column), column)).as_py():
        with suppress(pa.ArrowInvalid):  # an identifier that Stata holds as a float must not become 1.2e+11
            cells = column.cast(pa.int64()).cast(pa.string())
    # An empty cell alone on its line would be skipped by most readers, and shift every later row.
    return cells.fill_null("NA")


def _write_parquet(blocks: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(blocks)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(block.cast(first.schema))
