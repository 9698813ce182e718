"""A forest plot as journals print it: a table with a plot for one of its columns.

The text stands outside one pair of axes, at distances in points, so that it lines up at any size of figure.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import ConnectionPatch
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Transform, offset_copy

from linkfit.present.canvas import COLOURS, GREY, LITERAL, Panel
from linkfit.present.panels import plain_logarithms
from linkfit.present.wording import Interval

# In points.
_FONT, _SMALL_FONT = 9.0, 8.0
_ROW, _GAP = 15.0, 14.0
_LARGEST_SQUARE, _SMALLEST_SQUARE = 11.0, 2.0
_FOOT = 40.0  # from the axis down to the footnotes
_WIDEST = 3.0  # times the median interval: a longer one ends in an arrow, so that it does not squeeze the rest
_FITTED = "#cfcfcf"


class ForestRow(NamedTuple):
    """One line of the plot. A study with no interval has its cells alone."""

    kind: Literal["heading", "study", "total", "prediction", "remark", "blank"]
    label: str = ""
    left: Sequence[str] = ()
    right: Sequence[str] = ()
    interval: Interval | None = None
    weight: float = 0.0
    fitted: Interval | None = None  # what the moderators predict


@dataclass(frozen=True, kw_only=True)
class Forest(Panel):
    """`left` and `right` are the titles of the columns on either side of the plot, after the `first`.

    A title may have two lines.
    """

    rows: Sequence[ForestRow]
    left: Sequence[str]
    right: Sequence[str]
    first: str = "Study"
    footnotes: Sequence[str] = ()
    reference: float | None = None
    log: bool = False
    limits: tuple[float, float] | None = None  # of the axis; by default they suit the intervals
    plot_width: float = 210.0  # in points

    @cached_property
    def _table(self) -> list[ForestRow]:
        left, right = ([title.rpartition("\n")[::2] for title in side] for side in (self.left, self.right))
        titles = [
            ForestRow("heading", label, [lines[n] for lines in left], [lines[n] for lines in right])
            for n, label in enumerate(("", self.first))
        ]
        return [*titles, *self.rows]

    @cached_property
    def _edges(self) -> tuple[float, list[float], list[float]]:
        """Where the labels start, and where each column ends: from the plot's left side, or from its right."""

        def widths(side: str, count: int) -> list[float]:
            cells = [(getattr(row, side), _is_bold(row)) for row in self._table if getattr(row, side)]
            return [_GAP + max(_width(texts[j], _FONT, bold) for texts, bold in cells) for j in range(count)]

        left, right = widths("left", len(self.left)), widths("right", len(self.right))
        needed = [
            _width(row.label, _SMALL_FONT if row.kind == "remark" else _FONT, _is_bold(row)) + sum(left) * any(row.left)
            for row in self._table
        ]
        left_ends = [-_GAP - sum(left[j + 1 :]) for j in range(len(left))]
        return -_GAP - max(needed), left_ends, np.cumsum(right).tolist()

    @property
    def size(self) -> tuple[float, float]:
        start, _, right_ends = self._edges
        longest_note = max((_width(text, _SMALL_FONT) for text in self.footnotes), default=0.0)
        width = max(self.plot_width + right_ends[-1] - start, longest_note) + _GAP
        return width / 72, (_ROW * (len(self._table) + 1) + _FOOT + 12 * len(self.footnotes) + 16) / 72

    def draw(self, ax: Axes) -> None:
        if self.log:
            ax.set_xscale("log")
        ax.set(xlim=self.limits or self._limits(), ylim=(len(self._table) - 0.2, -0.7), yticks=[])
        if self.log:
            plain_logarithms(ax.xaxis)
            low, high = ax.get_xlim()
            ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
            if sum(_width(f"{tick:g}", _FONT) + _GAP for tick in ticks) > 1.2 * self.plot_width:
                is_power = np.isclose(np.log10(ticks), np.log10(ticks).round())
                ax.set_xticks(np.compress(is_power, ticks) if is_power.sum() > 1 else ticks[::2])
        else:
            ax.locator_params("x", nbins=5)
        ax.spines["left"].set_visible(False)
        if self.reference is not None:
            ax.vlines(self.reference, 1.6, len(self._table), GREY, lw=0.8, zorder=0)
        heaviest = max((row.weight for row in self.rows if row.kind == "study"), default=0.0) or 1.0
        for y, row in enumerate(self._table):
            self._write(ax, y, row)
            if row.fitted is not None:
                _diamond(ax, y, row.fitted, _FITTED)
            if row.interval is None:
                continue
            if row.kind == "study":
                _square(ax, y, row.interval, max(_LARGEST_SQUARE * (row.weight / heaviest) ** 0.5, _SMALLEST_SQUARE))
            elif row.kind == "total":
                _diamond(ax, y, row.interval, "black")
            else:
                _bar(ax, y, row.interval, COLOURS[1], 2.5)
        start, _, right_ends = self._edges
        rule = ConnectionPatch((0, 1.55), (1, 1.55), _beside(ax, start), _beside(ax, right_ends[-1]), lw=0.8)
        ax.add_artist(rule).set(clip_on=False, in_layout=False)
        for number, text in enumerate(self.footnotes):
            place = offset_copy(ax.transAxes, ax.figure.figure, start, -_FOOT - 12 * number, "points")
            ax.text(0, 0, text, transform=place, va="top", fontsize=_SMALL_FONT, **LITERAL)

    def _write(self, ax: Axes, y: int, row: ForestRow) -> None:
        start, left_ends, right_ends = self._edges
        size = _SMALL_FONT if row.kind == "remark" else _FONT
        style: dict[str, Any] = {"va": "center_baseline", "size": size, "weight": "bold" if _is_bold(row) else "normal"}
        if row.label:
            ax.text(0, y, row.label, transform=_beside(ax, start), **style, **LITERAL)
        for side, texts, ends in ((0, row.left, left_ends), (1, row.right, right_ends)):
            for text, end in zip(texts, ends, strict=False):
                if text:
                    ax.text(side, y, text, transform=_beside(ax, end), ha="right", **style, **LITERAL)

    def _limits(self) -> tuple[float, float]:
        """Room for every estimate, the reference and the last total, and for intervals not far longer than most."""
        drawn = [each for row in self.rows for each in (row.interval, row.fitted) if each is not None]
        totals = [row.interval for row in self.rows if row.kind == "total" and row.interval is not None]
        needed = [*(totals[-1] if totals else ()), *([] if self.reference is None else [self.reference])]
        with np.errstate(divide="ignore"):
            values = np.log(drawn) if self.log else np.array(drawn)
            marks = [mark for mark in (np.log(needed) if self.log else needed) if np.isfinite(mark)]
        estimates, lower, upper = values[np.isfinite(values).all(axis=1)].T
        reach = 0.5 * _WIDEST * np.median(upper - lower)
        low = min([max(lower.min(), estimates.min() - reach), *marks])
        high = max([min(upper.max(), estimates.max() + reach), *marks])
        limits = np.array([low, high]) + 0.04 * (high - low) * np.array([-1, 1])
        low, high = np.exp(limits) if self.log else limits
        return low, high


def _is_bold(row: ForestRow) -> bool:
    return row.kind in ("heading", "total")


def _width(text: str, size: float, bold: bool = False) -> float:
    """In points, with a little to spare, since letters are rounded to whole pixels."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a missing glyph, which drawing tells of
        font = FontProperties(size=size, weight="bold" if bold else "normal")
        return 1.05 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] if text else 0.0


def _beside(ax: Axes, points: float) -> Transform:
    """x is 0 or 1 for a side of the plot, moved by so many points, and y is a row."""
    return offset_copy(ax.get_yaxis_transform(), ax.figure.figure, points, 0, "points")


def _bar(ax: Axes, y: int, interval: Interval, ink: str, thickness: float) -> None:
    low, high = ax.get_xlim()
    ax.plot([max(interval.lower, low), min(interval.upper, high)], [y, y], c=ink, lw=thickness, solid_capstyle="butt")
    for is_cut, end, arrow in ((interval.lower < low, low, "<"), (interval.upper > high, high, ">")):
        if is_cut:
            ax.plot(end, y, arrow, color=ink, ms=4, clip_on=False)


def _square(ax: Axes, y: int, interval: Interval, side: float) -> None:
    ax.plot(interval.estimate, y, "s", color=COLOURS[5], ms=side, mew=0, clip_on=False, in_layout=False)
    _bar(ax, y, interval, "black", 0.9)
    ax.plot(interval.estimate, y, "|", color="black", ms=4, mew=0.9)


def _diamond(ax: Axes, y: int, interval: Interval, ink: str) -> None:
    estimate, lower, upper = interval
    ax.fill([lower, estimate, upper, estimate], [y, y - 0.33, y, y + 0.33], color=ink, lw=0.5, zorder=1)
    _bar(ax, y, interval, ink, 0)  # only its arrows, where the axis cuts the diamond short
