"""Excel and OpenDocument workbooks."""

from contextlib import suppress
from pathlib import Path

from python_calamine import CalamineWorkbook

from linkfit.data.files.source import ReadOptions, reading
from linkfit.data.files.text import Grid
from linkfit.errors import DataError, OptionError, suggestion


def open_workbook(path: Path, name: str, options: ReadOptions) -> Grid:
    """The sheet that was asked for, or else the first that holds a table rather than notes."""
    with reading(name, "a workbook"), CalamineWorkbook.from_path(path) as book:
        if options.sheet is not None:
            return _grid(book, _sheet_name(book.sheet_names, options.sheet, name), name, options)
        for sheet in book.sheet_names:
            with suppress(DataError):
                if len((grid := _grid(book, sheet, name, options)).names) > 1:
                    return grid
        return _grid(book, book.sheet_names[0], name, options)


def _sheet_name(sheets: list[str], wanted: str | int, name: str) -> str:
    if isinstance(wanted, str) and wanted in sheets:
        return wanted
    if str(wanted).isdecimal() and int(wanted) < len(sheets):
        return sheets[int(wanted)]
    if str(wanted) in sheets:
        return str(wanted)
    raise OptionError(f"{name} has no sheet {wanted!r}. {suggestion(wanted, sheets)}")


def _grid(book: CalamineWorkbook, sheet: str, name: str, options: ReadOptions) -> Grid:
    knows_merges = not name.lower().endswith(".ods")
    cells = book.get_sheet_by_name(sheet, load_merged_cells=knows_merges)
    rows = cells.to_python(skip_empty_area=False)
    # A cell merged down a column labels each row that it spans. Those merged across are titles.
    for (top, left), (bottom, right) in (knows_merges and cells.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    records = [(number, [_text(cell, options.decimal or ".") for cell in row]) for number, row in enumerate(rows, 1)]
    return Grid(f"sheet {sheet!r} of {name}", records, options, delimiter=None)


def _text(cell: object, decimal: str) -> str:
    """A cell as text that loses nothing, since a sheet's columns mix numbers, marks and numbers stored as text."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else repr(cell).replace(".", decimal)
    return str(cell).strip()
