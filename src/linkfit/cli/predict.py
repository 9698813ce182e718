"""`linkfit predict`: a row of predictions for each row of a file, written a block at a time."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

import linkfit as lf
from linkfit.cli.inputs import open_input
from linkfit.cli.parser import Command, UsageError
from linkfit.data.writing import check_output, replacing
from linkfit.model.parameter_table import spelled
from linkfit.numerics.threads import using_threads
from linkfit.present.printable import printable
from linkfit.present.tables import spreadsheet_text

Writer = Callable[[Iterator[pa.Table], BinaryIO], None]


def run(command: Command) -> None:
    given = command.verb
    options = {name: given[name] for name in ("type", "interval", "level", "groups", "unknown") if name in given}
    result, output = lf.load(given["model"]), command.output.get("output", "-")
    data, inputs = open_input(command)
    inputs = [*inputs, Path(given["model"])]
    if output != "-":
        check_output(output, inputs)
    write = _writer_for(output)
    with using_threads(given.get("threads")):
        blocks = map(_as_table, result.predict_blocks(data, **options))
        if output == "-":
            write(blocks, sys.stdout.buffer)
            return
        with replacing(output, inputs) as temporary, temporary.open("wb") as file:
            write(blocks, file)


def _writer_for(output: str) -> Writer:
    suffix = Path(output).suffix.lower()
    if suffix in (".parquet", ".pq", ".parq"):
        return _write_parquet
    if suffix in (".csv", ".txt", ""):
        return _write_csv
    raise UsageError(
        f"Predictions are written as .csv or .parquet, not as {suffix}. Give {output!r} one of those endings."
    )


def _as_table(predictions: pd.Series | pd.DataFrame) -> pa.Table:
    frame = predictions.to_frame("estimate") if isinstance(predictions, pd.Series) else predictions
    columns = [pa.array(values, pa.float64(), from_pandas=True) for _, values in frame.items()]
    return pa.table(columns, names=list(map(spelled, frame.columns)))


def _write_csv(blocks: Iterator[pa.Table], file: BinaryIO) -> None:
    first, header = next(blocks), io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(spreadsheet_text(printable(name)) for name in first.column_names)
    file.write(header.getvalue().encode())
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for block in chain([first], blocks):
        # An empty cell alone on its line would be skipped by most readers, and shift every later row.
        cells = [column.cast(pa.string()).fill_null("NA") for column in block.columns]
        pyarrow.csv.write_csv(pa.table(cells, names=block.column_names), file, options)


def _write_parquet(blocks: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(blocks)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(block)
