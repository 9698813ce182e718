"""A summary: text for a terminal, and HTML for a notebook, from the same sections."""

import html
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from linkfit.model.parameter_table import spelled
from linkfit.present.printable import printable

_WIDTH = 100
HEADINGS = {"estimate": "Estimate", "se": "Std. Error", "lower": "2.5%", "upper": "97.5%"}


class Section(NamedTuple):
    """One part of a summary: a title, a table, and lines of text under it."""

    title: str = ""
    table: pd.DataFrame | None = None  # of text
    lines: Sequence[str] = ()


class Summary(str):
    """A string that shows as a table when printed, and as HTML in a notebook."""

    sections: Sequence[Section]

    def __new__(cls, sections: Sequence[Section]) -> "Summary":
        kept = [section for section in sections if section.table is not None or section.lines]
        summary = super().__new__(cls, "\n\n".join(map(_as_text, kept)))
        summary.sections = kept
        return summary

    def __getnewargs__(self) -> Any:
        return (self.sections,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # These classes tell MathJax that a $ in a name is not mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_as_html, self.sections))}</div>'


def number(value: float, digits: int = 4) -> str:
    """With this many significant digits, and an exponent only if it is very large or small."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value}"
    size = abs(float(f"{value:.{digits - 1}e}"))  # once rounded, since 0.99999 gains a digit
    if size and not 1e-4 <= size < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - math.floor(math.log10(size or 1)), 0)}f}"


def number_table(table: pd.DataFrame, **headings: str) -> pd.DataFrame:
    """A table of numbers as text, with the usual headings for 95% intervals and any others that are given."""
    return table.map(number).rename(columns=HEADINGS | headings)


def pvalue(value: float) -> str:
    return "< 2e-16" if value < 2e-16 else f"{value:.1e}" if value < 1e-4 else number(value, 3)


def journal_pvalue(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def p_equals(value: float, spell: Callable[[float], str] = pvalue) -> str:
    """Such as "p = 0.0312" or "p < 2e-16"."""
    text = spell(value)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def _as_text(section: Section) -> str:
    lines = [printable(section.title) + ":"] if section.title else []
    if (table := section.table) is not None:
        rows = [["", *table.columns], *([printable(spelled(name)), *cells] for name, *cells in table.itertuples())]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for name, *cells in rows:
            padded = (
                cell.rjust(width) if title else cell
                for title, cell, width in zip(rows[0][1:], cells, widths[1:], strict=True)
            )
            lines.append("  ".join([name.ljust(widths[0]), *padded]).rstrip())
    lines += [
        textwrap.fill(printable(line), _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in section.lines
    ]
    return "\n".join(lines)


def _as_html(section: Section) -> str:
    title = f"<h4>{html.escape(section.title)}</h4>" if section.title else ""
    table = (
        ""
        if section.table is None
        else section.table.set_axis(list(map(spelled, section.table.index))).to_html(border=0)
    )
    lines = "<br>".join(map(html.escape, section.lines))
    return title + table + (f"<p>{lines}</p>" if lines else "")
