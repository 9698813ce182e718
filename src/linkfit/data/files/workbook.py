"""Excel and OpenDocument workbooks. A sheet becomes delimited text, since its columns mix numbers, marks and words."""

import csv
import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile, zip_longest
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from linkfit.data.files.cells import is_number, narrowed, proven_marks
from linkfit.data.files.delimited import Delimited
from linkfit.data.files.reader import ReadOptions, reading
from linkfit.data.files.text import TextReader
from linkfit.data.files.textfile import TextFile
from linkfit.errors import DataError, OptionError, suggestion

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def open_workbook(path: Path, name: str, options: ReadOptions) -> TextReader:
    """The sheet that was asked for, or else the first visible one that holds a table rather than notes."""
    with reading(name, "a workbook"), CalamineWorkbook.from_path(path) as book:
        if options.sheet is not None:
            return _open_sheet(book, path, _sheet_name(book.sheet_names, options.sheet, name), name, options)
        sheets = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        for sheet in sheets:
            with suppress(DataError):
                if len((reader := _open_sheet(book, path, sheet, name, options)).names) > 1:
                    return reader
        return _open_sheet(book, path, sheets[0], name, options)


def _sheet_name(sheets: list[str], wanted: str | int, name: str) -> str:
    if wanted not in sheets and str(wanted).isdecimal() and int(wanted) < len(sheets):
        return sheets[int(wanted)]
    if str(wanted) not in sheets:
        raise OptionError(f"{name} has no sheet {wanted!r}. {suggestion(wanted, sheets)}")
    return str(wanted)


def _open_sheet(book: CalamineWorkbook, path: Path, sheet: str, name: str, options: ReadOptions) -> TextReader:
    is_ods = path.suffix.lower() == ".ods"
    cells = book.get_sheet_by_name(sheet, load_merged_cells=not is_ods)
    rows = cells.to_python(skip_empty_area=False)
    # A cell merged down a column labels each row that it spans. Those merged across are titles.
    for (top, left), (bottom, right) in _ods_merges(path, sheet) if is_ods else cells.merged_cell_ranges or ():
        for row in takewhile(lambda row: left == right and row[left : left + 1] == [""], rows[top + 1 : bottom + 1]):  # noqa: B023
            row[left] = rows[top][left]
    # Only numbers that are stored as text can show the writer's decimal mark.
    texts = ([cell for cell in column if isinstance(cell, str) and is_number(cell)] for column in zip_longest(*rows))
    shown = proven_marks([narrowed(frozenset(".,"), pa.chunked_array([each]))[0] for each in texts if each])
    decimal, text = options.decimal or ("," if shown == {","} else "."), io.StringIO()
    csv.writer(text, delimiter="\t").writerows([_text(cell, decimal) for cell in row] for row in rows)
    file = TextFile(f"sheet {sheet!r} of {name}", text.getvalue().encode(), "utf-8")
    return TextReader(Delimited(file, "\t", numbered=True), options, shown)


def _ods_merges(path: Path, sheet: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The corners of each merged range, which calamine reads only from Excel's formats."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    tables = ElementTree.fromstring(content).iter(f"{_ODS}table") if b"number-rows-spanned" in content else ()
    top = 0
    for row in (row for table in tables if table.get(f"{_ODS}name") == sheet for row in table.iter(f"{_ODS}table-row")):
        left = 0
        for cell in row:
            height, width = (max(int(cell.get(f"{_ODS}number-{way}-spanned", 1)), 1) for way in ("rows", "columns"))
            if height > 1:
                yield (top, left), (top + height - 1, left + width - 1)
            left += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        top += int(row.get(f"{_ODS}number-rows-repeated", 1))


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else repr(cell).replace(".", decimal)
    return str(cell)
