"""Where the table lies in the first rows of a text file or sheet, and what separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from linkfit.data.files.cells import NUMBER_MARKS, is_number
from linkfit.errors import DataError, listing

Row = Sequence[str]
Record = tuple[int, Row]

SAMPLE_ROWS = 300
LONGEST_LINE = 1 << 21
# Rarest in ordinary text first, since a tie goes to the earlier. A space stands for any run of white space.
DELIMITERS = "\t;|, "


@dataclass(frozen=True)
class Layout:
    """Where a table lies among a file's rows and cells."""

    header: int  # The header's position among the rows.
    width: int
    columns: dict[int, str]  # The name of each column that has one, by its position.


def single_spaced(line: str) -> str:
    """A line of a whitespace table, with one space between its cells. R escapes a quote with a backslash."""
    return " ".join(re.findall(r'"(?:[^"\\]|\\.|"")*"(?!\S)|\S+', line)).replace('\\"', '""') + "\n"


def records(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Record]:
    """Rows of stripped cells, each with the number of the line that it starts on."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    number = 1
    try:
        for row in csv.reader(take(), delimiter=delimiter, skipinitialspace=True):
            if len(taken) > 1 or taken[0].count('"') % 2:
                # A stray quote swallows the rows after it, and only a strict parser objects.
                list(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield number, [cell.strip() for cell in row]
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise DataError(f"A quote on line {number} of {name} is not closed. Close it or remove it.") from None


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that cuts most lines into the same number of cells."""
    if len(declared := lines[0].strip('"\r\n')) == 5 and declared.startswith("sep="):
        return declared[4]
    lines = [line for line in lines if line.strip()]
    if all(is_number(cell := line.strip()) or cell in NUMBER_MARKS for line in lines[1:]) and lines[1:]:
        # One column, whose commas are decimal marks; unless the header says that there are two.
        return "," if "," in lines[0] else "\t"

    def agreement(delimiter: str) -> int:
        """How many lines this delimiter cuts into the usual number of cells."""
        prepared = map(single_spaced, lines) if delimiter == " " else lines
        try:
            rows = list(csv.reader(prepared, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return 0
        width = _usual_width(rows)
        full = [row for row in rows if len(row) == width]
        # Any prose has spaces, so a table that they separate must also look like one.
        if delimiter == " " and not (any(map(_has_numbers, full)) and _has_header(rows, width)):
            return 0
        return len(full) if width > 1 else 0

    scores = {delimiter: agreement(delimiter) for delimiter in DELIMITERS}
    return max(scores, key=scores.__getitem__)


def _has_header(rows: Sequence[Row], width: int) -> bool:
    """Whether some row could name the columns. Above row names it is one cell short."""
    return any(len(row) >= max(2, width - 1) and not _has_numbers(row) for row in rows)


def _usual_width(rows: Iterable[Row]) -> int:
    """The commonest number of cells, among rows that have several and are no comments."""
    counts = Counter(len(row) for row in rows if len(row) > 1 and not row[0].startswith("#"))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _has_numbers(row: Row) -> bool:
    return any(map(is_number, row))


def find_layout(rows: Sequence[Row], name: str) -> Layout:
    """Find the header under any titles and notes. Unnamed columns, R's row names among them, are left out."""
    filled = {at: row for at, row in enumerate(rows) if any(row)}
    if not filled:
        raise DataError(f"{name} is empty.")
    width = _usual_width(filled.values())
    body = [row for row in filled.values() if len(row) == width]
    used = [at for at, cells in enumerate(zip(*body, strict=True)) if 2 * cells.count("") < len(body)]
    has_row_names = width > 2 and any(row[-1] for row in body) and len({row[0] for row in body}) == len(body)

    def aligned(row: Row) -> Row:
        """R writes no heading above its row names."""
        return ["", *row] if has_row_names and len(row) == width - 1 else row

    def is_filled(row: Row) -> list[bool]:
        """For each column that most rows use, whether this row has something in it."""
        return [at < len(row) and bool(row[at]) for at in used]

    def is_title(at: int) -> bool:
        """A title's own commas can make it look like names, until the real ones are seen below it."""
        row, below = rows[at], list(islice((filled[later] for later in filled if later > at), 30))
        complete = all(is_filled(aligned(row))[1:]) and any(is_filled(aligned(row)))
        if 2 * sum(is_filled(aligned(row))) <= len(used) and not complete:
            return True
        names = next(
            (n for n, row in enumerate(below) if all(is_filled(aligned(row))[1:]) and any(is_filled(row))), None
        )
        if names is None or _has_numbers(below[names]) or not any(map(_has_numbers, below[names + 1 :])):
            return False
        if any(cell in NUMBER_MARKS for cell in below[names]) or any(_has_numbers(row[1:]) for row in below[:names]):
            return False
        return not complete or len(row) != width or at + 1 not in filled or row[0].startswith("#")

    header = next((at for at in filled if not is_title(at)), next(iter(filled)))
    names = aligned(rows[header])
    if all(is_number(cell) or cell in NUMBER_MARKS for cell in names if cell):
        raise DataError(f"{name} has no header: its table starts with {listing(names)}. Add a row of column names.")
    columns = {at: cell for at, cell in enumerate(names) if cell}
    # A delimiter that ends the header alone, or every row but the header, adds no column.
    if max(columns) >= width or any(any(row[len(names) :]) for row in body):
        width = len(names)
    return Layout(header, width, columns)
