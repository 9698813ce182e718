"""A path in, whatever its format; frames out."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import pandas as pd

from linkfit.data.files.delimited import Delimited, open_text
from linkfit.data.files.labelled import Spss, Stata
from linkfit.data.files.source import Loaded, ReadOptions, Source, reading
from linkfit.data.files.textfile import TextFile
from linkfit.errors import DataError, OptionError, listing, suggestion

_PARQUET = (".parquet", ".pq", ".parq")
_ARROW = (".arrow", ".arrows", ".feather", ".ipc")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LABELLED: dict[str, type[Stata | Spss]] = {".dta": Stata, ".sav": Spss, ".zsav": Spss}
_UNREAD = (".json", ".jsonl", ".rds", ".rda", ".rdata", ".sas7bdat", ".xpt", ".pkl", ".pickle", ".numbers")
_DEFAULTS = ReadOptions()
_WILDCARD = re.compile(r"[*?[]")


class File:
    """A table in a file, in a folder or glob of Parquet files, or on standard input ("-")."""

    columns: list[str]
    size: int  # Roughly the bytes of data.
    streams: bool  # Whether `batches` works in bounded memory.
    paths: list[Path]

    def __init__(self, path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        with reading(self.name, "a table"):
            if path == "-":
                self.paths = []
                self._source: Source = open_text(
                    TextFile(self.name, sys.stdin.buffer.read(), options.encoding), options
                )
            else:
                paths, root = _find(self.name)
                self.paths = [each.absolute() for each in paths]
                self._source = _open(paths, root, self.name, options)
        self.columns, self.size, self.streams = list(self._source.names), self._source.size, self._source.streams

    @property
    def is_text(self) -> bool:
        return isinstance(self._source, Delimited)

    def load(self, columns: Sequence[str] | None = None) -> Loaded:
        """These columns; or all of them, with any that has no one meaning left as text."""
        if columns is None:
            return self._source.load(range(len(self.columns)), strict=False)
        return self._source.load(self._positions(columns), strict=True)

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[Loaded]:
        """What `load` gives, at most `rows` at a time. Each call starts again from the top."""
        if rows < 1:
            raise OptionError(f"rows={rows!r} must be at least 1.")
        return self._source.batches(self._positions(columns), rows)

    def _positions(self, columns: Sequence[str]) -> list[int]:
        for name in columns:
            if name not in self.columns:
                raise DataError(f"{self.name} has no column {name!r}. {suggestion(name, self.columns)}")
            if (count := self.columns.count(name)) > 1:
                raise DataError(f"{self.name} has {count} columns named {name!r}. Give each its own name.")
        return [self.columns.index(name) for name in dict.fromkeys(columns)]


def _find(name: str) -> tuple[list[Path], Path | None]:
    """The files that a name stands for and, if it stands for several, the folder above them."""
    path = Path(name).expanduser()
    if "://" in name:
        raise DataError(f"{name} is an address, and only local files are read. Download it first.")
    if not name or not (path.exists() or _WILDCARD.search(name)):
        beside = [each.name for each in path.parent.glob("*") if each.suffix == path.suffix]
        raise DataError(f"There is no file {name!r}. {suggestion(path.name, beside) if beside else ''}".strip())
    if path.is_dir():
        root, found = path, [each for each in path.rglob("*") if each.suffix.lower() in _PARQUET]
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
    if len(found) > 1 and (others := [str(each) for each in found if each.suffix.lower() not in _PARQUET]):
        raise DataError(f"Only Parquet files are read together, but {name!r} matches {listing(others, 3)}.")
    return sorted(found, key=_natural_order), root


def _is_hidden(path: Path) -> bool:
    """Writers keep their logs and unfinished parts under such names."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _natural_order(path: Path) -> list[str]:
    """Puts part.2 before part.10, so that rows come in the order they were written."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", str(path))]


def _open(paths: list[Path], root: Path | None, name: str, options: ReadOptions) -> Source:
    path, suffix = paths[0].absolute(), paths[0].suffix.lower()
    if suffix in _WORKBOOKS:
        from linkfit.data.files.workbook import open_workbook

        return open_workbook(path, name, options)
    if options.sheet is not None:
        raise OptionError(f"sheet={options.sheet!r} is for workbooks, and {name} is not one.")
    if suffix in _PARQUET + _ARROW:
        from linkfit.data.files.columnar import Columnar, Part

        return Columnar([Part(each, root, is_parquet=suffix in _PARQUET) for each in paths], options)
    if suffix in _LABELLED:
        return _LABELLED[suffix](path, name, options)
    if suffix in _UNREAD:
        raise DataError(f"{name} is in a format that linkfit does not read. Save it as CSV or Parquet.")
    # A pipe can be read only once.
    return open_text(TextFile(name, path if path.is_file() else path.read_bytes(), options.encoding), options)


def read(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    na: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a table as a fit would see it.

    Takes CSV, TSV and whitespace tables (compressed too), Excel and OpenDocument workbooks, Stata, SPSS, Parquet
    and Arrow. Titles, empty rows, delimiters and decimal commas need no option.

    Parameters
    ----------
    path
        A file, a folder or glob of Parquet files, or "-" for standard input.
    columns
        Read only these. Naming a column also makes an ambiguous 1,234 in it an error; otherwise it stays text.
    sheet
        A sheet's name, or its position from 0. The default is the first that holds a table.
    encoding
        The encoding of a text file, such as "cp1252" or "utf-16".
    na
        The marks of a missing value in text columns, in place of NA and #N/A: `na=[]` keeps a country coded NA.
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
    loaded = File(path, options).load([columns] if isinstance(columns, str) else columns)
    if loaded.marks:
        loaded.frame.attrs["missing_marks"] = loaded.marks
    return loaded.frame
