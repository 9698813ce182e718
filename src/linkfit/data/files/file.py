"""A path in, whatever its format; frames out."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from linkfit.data.columns import as_factor, from_series
from linkfit.data.files.delimited import Delimited
from linkfit.data.files.reader import FormatReader, Loaded, ReadOptions, Request, reading
from linkfit.data.files.text import TextReader
from linkfit.data.files.textfile import TextFile
from linkfit.data.files.whole import JsonRecords, Spss, Stata, WholeReader
from linkfit.data.labels import natural_key
from linkfit.data.table import check_columns, from_frame
from linkfit.errors import DataError, OptionError, listing, suggestion

_PARQUET = (".parquet", ".pq", ".parq")
_ARROW = (".arrow", ".arrows", ".feather", ".ipc")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READ_WHOLE: dict[str, type[WholeReader]] = {".dta": Stata, ".sav": Spss, ".zsav": Spss}
_READ_WHOLE |= dict.fromkeys((".json", ".jsonl", ".ndjson"), JsonRecords)
_UNREAD = (".rds", ".rda", ".rdata", ".sas7bdat", ".xpt", ".pkl", ".pickle", ".numbers")
_DEFAULTS = ReadOptions()
_WILDCARD = re.compile(r"[*?[]")


class File:
    """A table in a file, in a folder or glob of Parquet files, or on standard input ("-")."""

    def __init__(self, path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        with reading(self.name, "a table"):
            paths, root = ([], None) if path == "-" else _find(self.name)
            self.reader = (
                _open(paths, root, self.name, options)
                if paths
                else _open_text(sys.stdin.buffer.read(), self.name, options)
            )
        self.paths, self.columns = [each.absolute() for each in paths], self.reader.names

    @property
    def is_text(self) -> bool:
        return isinstance(self.reader, TextReader)

    def load(self, columns: Sequence[str] | None = None, **how: Any) -> Loaded:
        """Every row. Without `columns`, any that has no one meaning is left as text."""
        (loaded,) = self.batches(columns, None, **how)
        return loaded

    def batches(self, columns: Sequence[str] | None, rows: int | None, **how: Any) -> Iterator[Loaded]:
        """The same values, about `rows` at a time. `how` has the other fields of a `Request`."""
        for name in columns or ():
            if name not in self.columns:
                raise DataError(f"{self.name} has no column {name!r}. {suggestion(name, self.columns)}")
            if (count := self.columns.count(name)) > 1:
                raise DataError(f"{self.name} has {count} columns named {name!r}. Give each its own name.")
        positions = (
            range(len(self.columns)) if columns is None else list(map(self.columns.index, dict.fromkeys(columns)))
        )
        return self.reader.blocks(Request(positions, rows=rows, strict=columns is not None, **how))


def _find(name: str) -> tuple[list[Path], Path | None]:
    """The files that a name stands for and, if it stands for several, the folder above them."""
    path = Path(name).expanduser()
    if "://" in name:
        raise DataError(f"{name} is an address, and only local files are read. Download it first.")
    if "~" in name[1:] and not path.exists() and not path.suffix:
        raise DataError(f"There is no file {name!r}. If that is the formula, it comes before the data.")
    if not name or not (path.exists() or _WILDCARD.search(name)):
        beside = [each.name for each in path.parent.glob("*") if each.suffix == path.suffix]
        raise DataError(f"There is no file {name!r}. {suggestion(path.name, beside) if beside else ''}".strip())
    if path.is_dir():
        root, found = path, [each for each in path.rglob("*") if _is_parquet(each)]
    elif path.exists():
        return [path], None
    else:
        root = Path(*takewhile(lambda part: not _WILDCARD.search(part), path.parts))
        found = [Path(each) for each in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if (root / "_delta_log").exists():
        raise DataError(f"{name} is a Delta table, whose files include deleted rows. Export it to Parquet.")
    found = [each for each in found if each.is_file() and not _is_hidden(each.relative_to(root))]
    if not found:
        raise DataError(f"No Parquet file is found at {name!r}.")
    if len(found) > 1 and (others := [str(each) for each in found if not _is_parquet(each)]):
        raise DataError(f"Only Parquet files are read together, but {name!r} matches {listing(others, 3)}.")
    return sorted(found, key=natural_key), root


def _is_hidden(path: Path) -> bool:
    """Writers keep their logs and unfinished parts under such names."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _is_parquet(path: Path) -> bool:
    """Hive and Athena write their parts with no extension."""
    if path.suffix.lower() in _PARQUET or not path.is_file():
        return path.suffix.lower() in _PARQUET
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" and not path.name.endswith((".tmp", ".bak", "~"))


def _open(paths: list[Path], root: Path | None, name: str, options: ReadOptions) -> FormatReader:
    path, suffix = paths[0].absolute(), paths[0].suffix.lower()
    if suffix in _WORKBOOKS:
        from linkfit.data.files.workbook import open_workbook

        return open_workbook(path, name, options)
    if options.sheet is not None:
        raise OptionError(f"sheet={options.sheet!r} is for workbooks, and {name} is not one.")
    if suffix in _ARROW or _is_parquet(path):
        from linkfit.data.files.columnar import Columnar, Part

        return Columnar([Part(each, root, is_parquet=suffix not in _ARROW) for each in paths], options)
    if suffix in _READ_WHOLE:
        return _READ_WHOLE[suffix](path, name, options)
    if suffix in _UNREAD:
        raise DataError(f"{name} is in a format that linkfit does not read. Save it as CSV or Parquet.")
    # A pipe can be read only once.
    return _open_text(path if path.is_file() else path.read_bytes(), name, options)


def _open_text(content: Path | bytes, name: str, options: ReadOptions) -> FormatReader:
    return TextReader(Delimited(*TextFile(name, content, options.encoding).delimited(options.delimiter)), options)


def read(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    labels: Sequence[str] = (),
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    na: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a table as a fit would see it.

    Takes CSV, TSV and whitespace tables (compressed too), Excel and OpenDocument workbooks, Stata, SPSS, Parquet,
    Arrow and JSON records. Titles, empty rows, delimiters and decimal commas need no option.

    Parameters
    ----------
    path
        A file, a folder or glob of Parquet files, or "-" for standard input.
    columns
        Read only these. Naming a column also makes an ambiguous 1,234 in it an error; otherwise it stays text.
    labels
        Columns of codes that look like numbers, such as 1.1 and 1.10. They keep their spelling, as categories.
    sheet
        A sheet's name, or its position from 0. The default is the first visible one that holds a table.
    encoding
        The encoding of a text file, such as "cp1252" or "utf-16".
    na
        The marks of a missing value in text columns, in place of a bare NA and #N/A. `na=[]` keeps a country NA.
        Numeric columns take them as well as the usual ones, as in `na=["-99"]`. An empty cell is always missing.
    delimiter
        The character between cells, where the first lines do not show it. A space means any white space.
    decimal
        "." or ",", which settles whether 1,234 is a fraction.

    Returns
    -------
    pandas.DataFrame
        If marks of a missing value were met, `attrs["missing_marks"]` counts them: {"country": {"NA": 12}}.

    Examples
    --------
    >>> deaths = lf.read("deaths.xlsx", sheet="2020", columns=["Age", "Deaths"])  # doctest: +SKIP
    """
    options = ReadOptions(sheet, encoding, na, delimiter, decimal)  # type: ignore[arg-type]
    file, labels = File(path, options), [labels] if isinstance(labels, str) else list(labels)
    check_columns(labels, file.columns)
    columns = [columns] if isinstance(columns, str) else columns
    may_be_codes = file.reader.may_be_codes if isinstance(file.reader, TextReader) else list
    doubtful = may_be_codes()
    frame, marks, _ = file.load(columns, labels={*labels, *doubtful})
    if set(may_be_codes()) - set(doubtful):  # a column's first fraction came after its first rows
        frame, marks, _ = file.load(columns, labels={*labels, *(doubtful := may_be_codes())})
    merged: dict[str, list[str]] = {}
    for at, (name, series) in enumerate(list(frame.items())):
        if name in labels:
            factor = from_frame({name: series}, [name]).factor(name)
            frame.isetitem(at, pd.Categorical.from_codes(factor.codes, list(map(str, factor.levels)), factor.ordered))
        elif name in doubtful and series.dtype == "category":
            frame.isetitem(at, from_series(series))
            if twins := [pair for pair in pairwise(as_factor(series).levels) if float(pair[0]) == float(pair[1])]:
                merged[name] = list(map(str, twins[0]))
    frame.attrs |= {key: found for key, found in (("missing_marks", marks), ("merged_spellings", merged)) if found}
    return frame
