"""The kinds of panel. An interval is a frame with the columns `estimate`, `lower` and `upper`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from linkfit.numerics.types import Array
from linkfit.present.canvas import (
    COLOURS,
    GREY,
    GUIDE,
    LITERAL,
    Panel,
    add_legend,
    colour,
    dashes,
    legend_columns,
    marker,
    shortened,
)

NAMED_ROWS = 60  # with more, an interval plot names only some
_LABEL_HEIGHTS = (3, -3, -9)  # in points; they differ so that neighbours' labels do not collide
_PLAIN_BANDS = 4  # more than these are drawn fainter, so that together they do not hide the lines
NamedTables = Mapping[Any, pd.DataFrame]  # by the name in the legend


@dataclass(frozen=True, kw_only=True)
class Intervals(Panel):
    """A row for each label of the first series. The last `totals` rows sum up the others."""

    series: NamedTables
    reference: float | None = 0.0
    log: bool = False
    totals: int = 0

    @property
    def _names(self) -> pd.Index:
        return next(iter(self.series.values())).index

    @property
    def _named(self) -> Array:
        count = len(self._names)
        return np.linspace(0, count - 1, count if count <= NAMED_ROWS else NAMED_ROWS // 4).round().astype(int)

    @property
    def size(self) -> tuple[float, float]:
        rows, several = len(self._named), len(self.series) > 1
        longest = max(len(shortened(name)) for name in self._names[self._named])
        legend, spacing = (1.3, 1.3) if several else (0.0, 1.0)
        return 4.6 + 0.07 * longest + legend, 1.5 + rows * (0.17 if rows > 25 else 0.26) * spacing

    def draw(self, ax: Axes) -> None:
        count, handles = len(self._names), []
        for number, (shift, table) in enumerate(zip(_dodges(len(self.series)), self.series.values(), strict=True)):
            places = np.arange(count) + shift
            estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy(float).T
            with np.errstate(divide="ignore"):
                scaled = np.log(estimate) if self.log else estimate
            for rows, ink, shape in (
                (np.isfinite(scaled) & (places < count - self.totals - 0.5), colour(number), marker(number)),
                (np.isfinite(scaled) & (places > count - self.totals - 0.5), "black", "D"),
            ):
                ax.hlines(places[rows], lower[rows], upper[rows], ink, lw=1.5 if count <= NAMED_ROWS else 0.5)
                handles += ax.plot(estimate[rows], places[rows], shape, color=ink, ms=5 if count <= NAMED_ROWS else 2)
            for place, value in zip(places[np.isinf(scaled)], scaled[np.isinf(scaled)], strict=True):
                text, side = ("no finite estimate →", "right") if value > 0 else ("← no finite estimate", "left")
                self._say(ax, 0.99 if value > 0 else 0.01, place, text, side)
            if not number:
                for place in places[np.isnan(scaled)]:
                    self._say(ax, 0.01, place, "not determined", "left")
        if self.reference is not None:
            ax.axvline(self.reference, **GUIDE)
        if self.totals:
            ax.axhline(count - self.totals - 0.5, color="#cccccc", lw=0.8)
        if self.log:
            make_logarithmic(ax, "x")
        ax.set_yticks(self._named, [shortened(name) for name in self._names[self._named]], **LITERAL)
        margin = max(0.6, 0.02 * count)
        ax.set_ylim(count - 1 + margin, -margin)
        if len(self.series) > 1:
            add_legend(ax, handles[::2], list(self.series))

    @staticmethod
    def _say(ax: Axes, x: float, y: float, text: str, side: str) -> None:
        note = ax.text(x, y, text, ha=side, va="center", fontsize=8, transform=ax.get_yaxis_transform())
        note.set(color=COLOURS[1], bbox={"facecolor": "white", "edgecolor": "none", "pad": 1})


@dataclass(frozen=True, kw_only=True)
class Curves(Panel):
    """Intervals along an index: a band for numbers, or a bar at each of some `discrete` levels."""

    series: NamedTables
    legend: str = ""
    discrete: bool = False
    joined: bool = False  # whether lines join the discrete levels
    ratios: bool = False  # on a logarithmic axis, about 1
    rug: Array | None = None
    points: NamedTables | None = None  # the data's `x` and `y`, by series; `x` is a level's number if they are discrete

    @property
    def size(self) -> tuple[float, float]:
        return 5.0 + legend_columns(len(self.series)), 3.6

    def draw(self, ax: Axes) -> None:
        handles = []
        for number, (shift, table) in enumerate(zip(_dodges(len(self.series)), self.series.values(), strict=True)):
            ink, limits = colour(number), (table["lower"], table["upper"])
            if self.discrete:
                places = np.arange(len(table)) + 0.7 * shift
                ax.vlines(places, *limits, ink)
                line = dashes(number) if self.joined else ""
                handles += ax.plot(places, table["estimate"], marker(number), color=ink, ms=5, ls=line, lw=1)
            else:
                ax.fill_between(
                    table.index, *limits, color=ink, alpha=0.16 * min(1, _PLAIN_BANDS / len(self.series)) ** 0.5, lw=0
                )
                handles += ax.plot(table.index, table["estimate"], color=ink, ls=dashes(number), lw=1.8)
        self._draw_points(ax)
        if self.ratios:
            ax.axhline(1, **GUIDE)
            make_logarithmic(ax, "y")
        if self.discrete:
            name_places(ax, list(table.index))
        elif table.index.dtype.kind == "M":
            ax.tick_params("x", labelrotation=30)
        elif table.index.dtype.kind in "iuf" and not np.any(table.index.to_numpy() % 1):  # years have no halves
            ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        if self.rug is not None:
            floor = np.full(len(self.rug), 0.012)
            ax.plot(self.rug, floor, "|", color=GREY, alpha=0.5, transform=ax.get_xaxis_transform(), rasterized=True)
        if len(self.series) > 1:
            add_legend(ax, handles, list(self.series), self.legend)

    def _draw_points(self, ax: Axes) -> None:
        """Those that belong to no one series are grey."""
        names, shifts = list(self.series), 0.7 * _dodges(len(self.series))
        for name, points in (self.points or {}).items():
            x, number = points["x"], names.index(name) if name in names else None
            if self.discrete:
                jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(x)) / len(names)
                x = x + jitter + (0 if number is None else shifts[number])
            ink, (size, alpha) = GREY if number is None else colour(number), (3, 0.2) if len(x) > 300 else (4.5, 0.5)
            ax.plot(x, points["y"], "o", color=ink, ms=size, mew=0, alpha=alpha, zorder=1, rasterized=True)


@dataclass(frozen=True, kw_only=True)
class Points(Panel):
    """Frames of `x` and `y`, perhaps with the `lower` and `upper` ends of bars."""

    series: NamedTables
    guide: Literal["zero", "diagonal", None] = "zero"
    band: pd.DataFrame | None = None  # `x`, `lower` and `upper`
    trend: pd.DataFrame | None = None
    named: Sequence[tuple[Hashable, float, float]] = ()
    linked: bool = False  # whether to join each point of the first series to its own in the second
    log: bool = False  # of x

    @property
    def size(self) -> tuple[float, float]:
        return 5.0 + legend_columns(len(self.series)), 3.6

    def draw(self, ax: Axes) -> None:
        handles = []
        for number, table in enumerate(self.series.values()):
            ink, crowded = colour(number), len(table) > 300
            if "lower" in table:
                ax.vlines(table["x"], table["lower"], table["upper"], ink, lw=1, alpha=0.6)
            size, alpha = (3, 0.35) if crowded else (4.5, 0.85)
            handles += ax.plot(
                table["x"], table["y"], marker(number), color=ink, ms=size, mew=0, alpha=alpha, rasterized=crowded
            )
        if self.linked:
            first, second = self.series.values()
            ax.plot([first["x"], second["x"]], [first["y"], second["y"]], color="#bbbbbb", lw=0.7, zorder=0)
        if self.band is not None:
            ax.fill_between(self.band["x"], self.band["lower"], self.band["upper"], color=GREY, alpha=0.2, lw=0)
        if self.trend is not None:
            ax.plot(self.trend["x"], self.trend["y"], color=COLOURS[1], lw=1.8)
        if self.guide == "zero":
            ax.axhline(0, **GUIDE)
        elif self.guide == "diagonal":
            ends = pd.concat([table["x"] for table in self.series.values()]).agg(["min", "max"]).tolist()
            ax.plot(ends, ends, **GUIDE)
        if self.log:
            make_logarithmic(ax, "x")
        self._draw_names(ax)
        if len(self.series) > 1:
            add_legend(ax, handles, list(self.series))

    def _draw_names(self, ax: Axes) -> None:
        """Each stands on the side of its point that is nearer the middle, so that it stays inside the axes."""
        for (name, x, y), height in zip(self.named, cycle(_LABEL_HEIGHTS)):
            side, shift = ("right", -6) if x > np.mean(ax.get_xlim()) else ("left", 6)
            ax.plot(x, y, "o", color="black", mfc="none", ms=8, mew=0.7)
            ax.annotate(
                shortened(name, 18), (x, y), (shift, height), textcoords="offset points", ha=side, fontsize=8, **LITERAL
            )


@dataclass(frozen=True, kw_only=True)
class Histogram(Panel):
    """`observed` frequencies beside an interval of a model's. The index is the bars' centres, or their names."""

    table: pd.DataFrame
    width: float | None  # None for named bars
    hanging: bool = False  # as in Tukey's rootogram: square roots, hung from the model's

    size = 6.0, 3.6

    def draw(self, ax: Axes) -> None:
        table = self.table**0.5 if self.hanging else self.table
        places = table.index.to_numpy() if self.width else np.arange(len(table))
        ax.use_sticky_edges = not self.hanging
        floor = table["estimate"] - table["observed"] if self.hanging else 0
        bars = ax.bar(places, table["observed"], 0.85 * (self.width or 1), floor, color=COLOURS[5])
        (model,) = ax.plot(places, table["estimate"], "o-" if self.hanging else "o", color=COLOURS[1], ms=3.5, lw=1.2)
        if self.hanging:
            ax.axhline(0, color="black", lw=0.8)
        else:
            ax.vlines(places, table["lower"], table["upper"], COLOURS[1], lw=1.2)
        if not self.width:
            name_places(ax, list(table.index))
        elif self.width == 1:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        add_legend(ax, [bars[0], model], ["data", "model"])


@dataclass(frozen=True, kw_only=True)
class Traces(Panel):
    """A line for each row of `values`, along `x`."""

    x: Array
    values: Array
    even: float | None = None  # if the rows are histograms, the height that they should all have

    size = 5.0, 2.1

    def draw(self, ax: Axes) -> None:
        for number, chain in enumerate(self.values):
            if self.even is None:
                ax.plot(self.x, chain, color=colour(number), lw=0.5, alpha=0.7, rasterized=True)
            else:
                ax.stairs(chain, self.x, color=colour(number), baseline=None, ls=dashes(number), lw=1.3)
        if self.even is not None:
            ax.axhline(self.even, color=GREY, lw=0.8)
            ax.set_ylim(0, max(2 * self.even, 1.05 * self.values.max()))


def _dodges(count: int) -> Array:
    """Shifts that set several series side by side within one unit."""
    return (np.arange(count) - (count - 1) / 2) * 0.7 / count


def name_places(ax: Axes, names: Sequence[Hashable], step: int = 1) -> None:
    """Put the names of some levels, or of one in every `step`, at 0, 1, 2 and so on along the x axis."""
    texts = [shortened(name, 22) for name in names[::step]]
    ax.set_xticks(range(0, len(names), step), texts, **LITERAL)
    if max(map(len, texts)) * len(texts) > 42:
        for text in ax.get_xticklabels():
            text.set(rotation=35, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.6, len(names) - 0.4)


def make_logarithmic(ax: Axes, axis: Literal["x", "y"]) -> None:
    """Call this once the data are drawn, since the ticks depend on their range."""
    ax.set(**{f"{axis}scale": "log"})
    plain_logarithms(ax.xaxis if axis == "x" else ax.yaxis)


def plain_logarithms(axis: Axis) -> None:
    """Ticks such as 0.5, 1 and 2, where Matplotlib writes powers of ten."""
    low, high = axis.get_view_interval()
    span = high / low
    multiples = (1.0, 1.5, 2.0, 3.0, 5.0, 7.0) if span < 12 else (1.0, 2.0, 5.0) if span < 400 else (1.0,)
    axis.set_major_locator(ticker.MaxNLocator(6) if span < 4 else ticker.LogLocator(subs=multiples))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
