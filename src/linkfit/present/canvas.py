"""Lay panels out on a figure. Every setting is made on the figure itself, never in Matplotlib's defaults."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from linkfit.model.parameter_table import spelled
from linkfit.present.printable import printable

# Okabe and Ito's palette. Markers and dashes differ too, so that no reading rests on colour alone.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")
GREY = "#777777"
GUIDE: dict[str, Any] = {"color": GREY, "lw": 0.8, "zorder": 0}  # a line behind the data, such as that of no effect
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a name is no mathematics
_LEGEND_ROWS = 14
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "linkfit"}
_SVG_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Panel:
    """What one pair of axes shows."""

    title: str = ""
    xlabel: str = ""
    ylabel: str = ""
    note: str = ""  # small print under the title

    @property
    def size(self) -> tuple[float, float]:
        """In inches."""
        return 5.0, 3.6

    def draw(self, ax: Axes) -> None:
        raise NotImplementedError


class ShownOnce(Figure):
    """A figure that closes itself once a notebook has shown it as a cell's value, so that it is not shown twice."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        if "inline" in matplotlib.get_backend():
            from matplotlib import pyplot

            pyplot.close(self)


def shortened(name: Hashable, most: int = 44) -> str:
    """A label that fits. The middle goes, since names often differ only at their end."""
    text = printable(spelled(name))
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def marker(number: int) -> str:
    return MARKERS[number % len(MARKERS)]


def dashes(number: int) -> str:
    return DASHES[number % len(DASHES)]


def legend_columns(entries: int) -> int:
    """How many columns, each about an inch wide, a legend takes beside a panel. One series needs none."""
    return math.ceil(entries / _LEGEND_ROWS) if entries > 1 else 0


def add_legend(ax: Axes, handles: Sequence[Artist], names: Sequence[Hashable], title: str = "") -> None:
    """Beside the axes, where it hides no data. The texts come last, as Matplotlib skips any that start with _."""
    legend = ax.legend(
        handles,
        ["x"] * len(names),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=9,
        ncols=legend_columns(len(names)) or 1,
    )
    legend.set(alignment="left", title=shortened(title, 22))
    legend.get_title().set(fontsize=9, **LITERAL)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shortened(name, 22), **LITERAL)


def _draw_on(ax: Axes, panel: Panel) -> None:
    panel.draw(ax)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    ax.set_xlabel(_wrapped(panel.xlabel, 48), **LITERAL)
    ax.set_ylabel(_wrapped(panel.ylabel, 34), **LITERAL)
    note = _wrapped(panel.note, 62)
    if note:
        place: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, 5), "textcoords": "offset points"}
        ax.annotate(note, (0, 1), va="bottom", fontsize=8, color="#555555", **place, **LITERAL)
    ax.set_title(shortened(panel.title, 56), loc="left", fontsize=11, pad=8 + 10 * len(note.splitlines()), **LITERAL)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" …")


def _lay_out(figure: Figure, panels: Sequence[Panel]) -> Figure:
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    width, height = map(max, zip(*(panel.size for panel in panels), strict=True))
    figure.set_size_inches(width * columns, height * rows)
    figure.set_layout_engine("constrained", hspace=0.06, wspace=0.05)
    for number, panel in enumerate(panels, 1):
        _draw_on(figure.add_subplot(rows, columns, number), panel)
    return figure


def figure_of(panels: Sequence[Panel], ax: Axes | None) -> Figure:
    """The figure of the given axes, with one panel drawn on them; or else a new one, which `plt.show()` will show."""
    if ax is None:
        from matplotlib import pyplot

        return _lay_out(pyplot.figure(FigureClass=ShownOnce), panels)
    _draw_on(ax, *panels)
    return ax.figure.figure  # the whole figure, even if the axes are in a subfigure


@contextmanager
def _svg_settings() -> Iterator[None]:
    """Matplotlib reads these two only from its defaults. Under the lock, no thread takes another's for the user's."""
    with _SVG_LOCK:
        settings: Any = matplotlib.rcParams
        users = {name: settings[name] for name in _SVG}
        settings.update(_SVG)
        try:
            yield
        finally:
            settings.update(users)


def offscreen_figure(panels: Sequence[Panel]) -> Figure:
    """A figure to write to a file, which needs no display."""
    return _lay_out(Figure(), panels)


def as_svg(panels: Sequence[Panel]) -> bytes:
    """Text is left to the browser, whose fonts cover scripts that Matplotlib's lack."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = offscreen_figure(panels)
        figure.set_dpi(130)  # of any dense scatter, which is an image
        with _svg_settings():  # savefig would draw it all twice
            FigureCanvasSVG(figure).print_svg(buffer, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return buffer.getvalue()
