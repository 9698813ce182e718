"""Tables for a notebook, a paper or a spreadsheet."""

import re
import unicodedata
from collections.abc import Callable

import pandas as pd

from linkfit.present.printable import printable

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf)")
INDENT = "  "  # of a level under its variable
_INDENTED = re.compile(f"^{INDENT}")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~]")
# pdfLaTeX reads accented letters, but these only as commands.
_SYMBOLS = (
    {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"}
    | {letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΥΦΨΩ"}
    | {"λ": "lambda", "Λ": "Lambda", "ς": "varsigma", "≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx"}
    | {"∞": "infty", "√": "surd", "∈": "in", "∑": "sum", "∆": "Delta", "↔": "leftrightarrow"}
)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {symbol: f"$\\{name}$" for symbol, name in _SYMBOLS.items()}
    | {"−": "$-$", "′": "$'$", "ο": "o"}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
    | {mark: f"$^{digit}$" for digit, mark in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {mark: f"$_{digit}$" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)


def spreadsheet_text(text: str) -> str:
    """A CSV cell that no spreadsheet takes for a formula: `=1+1` becomes `'=1+1`, while `-1.5` stays a number."""
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text


def as_csv(table: pd.DataFrame, index_label: str = "term") -> str:
    """Numbers keep all their digits."""
    guarded = table.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    guarded = guarded.rename(index=lambda name: spreadsheet_text(str(name)), columns=spreadsheet_text)
    return guarded.to_csv(index_label=spreadsheet_text(index_label), lineterminator="\n")


def _rows(table: pd.DataFrame, escaped: Callable[[str], str]) -> list[list[str]]:
    """The heading and then each row of a table of text, with columns of even width."""
    rows = [[escaped(printable(cell)) for cell in row] for row in (("", *table.columns), *table.itertuples())]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]


def as_markdown(table: pd.DataFrame, note: str) -> str:
    heading, *rows = _rows(table, _markdown_text)
    rule = [":".ljust(len(heading[0]), "-"), *(":".rjust(len(cell), "-") for cell in heading[1:])]
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows)) + f"\n{_markdown_text(note)}\n"


def _markdown_text(text: str) -> str:
    return _INDENTED.sub("&emsp;", _MARKDOWN.sub(r"\\\g<0>", text))


def as_latex(table: pd.DataFrame, note: str, footer: int) -> str:
    """A `tabular` for the booktabs package, with a rule above the last `footer` rows."""
    heading, *rows = (" & ".join(row) + r" \\" for row in _rows(table, _latex_text))
    body, foot = rows[: len(rows) - footer], rows[len(rows) - footer :]
    lines = [rf"\begin{{tabular}}{{l{'r' * table.shape[1]}}}", r"\toprule", heading, r"\midrule", *body, r"\midrule"]
    lines += [*foot, r"\bottomrule", rf"\multicolumn{{{table.shape[1] + 1}}}{{l}}{{\footnotesize {_latex_text(note)}}}"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex_text(text: str) -> str:
    # After \\ or a rule, a leading [ or * would be read as part of the command.
    guard = "{}" if text.startswith(("[", "*")) else r"\quad " if text.startswith(INDENT) else ""
    text = text.removeprefix(INDENT)
    return guard + re.sub(r"(?<![^\s(])-(?=\d|inf)", "$-$", unicodedata.normalize("NFC", text).translate(_LATEX))
