"""The other plots of a review: funnel, bubble, network and summary ROC. Values are on their natural scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from linkfit.numerics.types import Array
from linkfit.present.canvas import COLOURS, GREY, GUIDE, LITERAL, Panel, add_legend, shortened
from linkfit.present.panels import make_logarithmic, name_places

_LARGEST_BUBBLE, _SMALLEST_BUBBLE = 380.0, 8.0  # areas, in square points


def _bubbles(ax: Axes, x: Array, y: Array, weights: Array, largest: float = _LARGEST_BUBBLE) -> object:
    """Circles whose areas follow the weights, and shrink as they grow many."""
    largest *= min(1.0, 20 / len(x)) ** 0.5
    areas = np.maximum(largest * weights / weights.max(), _SMALLEST_BUBBLE)
    return ax.scatter(x, y, areas, facecolor=f"{COLOURS[5]}66", edgecolor=COLOURS[0], lw=0.7, zorder=2, clip_on=False)


@dataclass(frozen=True, kw_only=True)
class Funnel(Panel):
    """Each study's effect against its standard error, with the `band` in which most would lie about `centre`."""

    effects: Array
    errors: Array
    filled: Array  # marks the studies that trim and fill added
    band: pd.DataFrame  # `lower` and `upper`, indexed by standard error
    centre: float
    reference: float | None
    log: bool

    @property
    def size(self) -> tuple[float, float]:
        return (6.4 if self.filled.any() else 5.2), 4.2

    def draw(self, ax: Axes) -> None:
        ax.fill_betweenx(self.band.index, self.band["lower"], self.band["upper"], color=GREY, alpha=0.12, lw=0)
        ax.plot(self.band[["lower", "upper"]].to_numpy(), self.band.index, color=GREY, lw=0.8, ls=":")
        ax.axvline(self.centre, color="black", lw=0.9, ls="--")
        if self.reference is not None:
            ax.axvline(self.reference, **GUIDE)
        size = 5 if len(self.effects) < 100 else 3
        handles = ax.plot(self.effects[~self.filled], self.errors[~self.filled], "o", color=COLOURS[0], ms=size)
        if self.filled.any():
            handles += ax.plot(self.effects[self.filled], self.errors[self.filled], "o", c=COLOURS[1], mfc="w", ms=size)
            add_legend(ax, handles, ["reported", "filled in"])
        ax.set_ylim(self.band.index.max(), 0)
        if self.log:
            make_logarithmic(ax, "x")


@dataclass(frozen=True, kw_only=True)
class Bubbles(Panel):
    """Each study's effect against a moderator, with the fitted `curve`. With `levels`, x counts them from 0."""

    x: Array
    effects: Array
    weights: Array
    curve: pd.DataFrame  # `estimate`, `lower` and `upper`, indexed by x
    levels: list[object] | None
    reference: float | None
    log: bool

    size = 5.6, 4.2

    def draw(self, ax: Axes) -> None:
        curve = self.curve
        if self.levels is None:
            ax.fill_between(curve.index, curve["lower"], curve["upper"], color=GREY, alpha=0.18, lw=0)
            ax.plot(curve.index, curve["estimate"], color="black", lw=1.4, zorder=3)
        else:
            ax.vlines(curve.index + 0.25, curve["lower"], curve["upper"], "black", lw=1.4)
            ax.plot(curve.index + 0.25, curve["estimate"], "D", color="black", ms=5)
            name_places(ax, self.levels)
        _bubbles(ax, self.x, self.effects, self.weights)
        if self.reference is not None:
            ax.axhline(self.reference, **GUIDE)
        if self.log:
            make_logarithmic(ax, "y")


@dataclass(frozen=True, kw_only=True)
class NetworkGraph(Panel):
    """Treatments on a circle, joined where studies compare them."""

    sizes: pd.Series  # participants, by treatment
    comparisons: Array  # (treatments, treatments): how many studies have both

    @property
    def size(self) -> tuple[float, float]:
        side = min(4.2 + 0.1 * len(self.sizes), 9.0)
        return side + 0.13 * max(len(shortened(name, 28)) for name in self.sizes.index), side

    def draw(self, ax: Axes) -> None:
        angles = np.pi / 2 - 2 * np.pi * np.arange(len(self.sizes)) / len(self.sizes)
        places = np.column_stack([np.cos(angles), np.sin(angles)])
        for a, b in zip(*np.nonzero(np.triu(self.comparisons, 1)), strict=True):
            count = self.comparisons[a, b]
            ax.plot(*places[[a, b]].T, color="#aaaaaa", lw=0.7 + 6 * count / max(self.comparisons.max(), 6), zorder=1)
            # Off the middle, where the diameters of the circle all cross.
            x, y = 0.58 * places[a] + 0.42 * places[b]
            box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
            ax.text(x, y, f"{count}", ha="center", va="center", fontsize=8, bbox=box)
        areas = np.maximum(900 * min(1, 8 / len(places)) * self.sizes.to_numpy() / self.sizes.max(), 30)
        ax.scatter(places[:, 0], places[:, 1], areas, color=COLOURS[0], zorder=2, clip_on=False)
        for name, place, area in zip(self.sizes.index, places, areas, strict=True):
            x, y = np.sign(place.round(1)).astype(int)
            alignment: dict[str, Any] = {"ha": ("center", "left", "right")[x], "va": ("center", "bottom", "top")[y]}
            offset = place * (0.5 * np.sqrt(area) + 4)
            ax.annotate(shortened(name, 28), place, offset, textcoords="offset points", size=9, **alignment, **LITERAL)
        ax.set(xlim=(-1.15, 1.15), ylim=(-1.25, 1.25), aspect="equal")
        ax.set_axis_off()


@dataclass(frozen=True, kw_only=True)
class SummaryRoc(Panel):
    """Studies and their summary in ROC space. Each array has a row of 1 - specificity and a row of sensitivity."""

    studies: Array
    sizes: Array
    point: Array
    confidence: Array
    prediction: Array
    curve: Array

    size = 6.6, 5.0

    def draw(self, ax: Axes) -> None:
        _bubbles(ax, self.studies[0], self.studies[1], self.sizes, 220.0)
        lines = {
            "summary point": ax.plot(*self.point, "D", color=COLOURS[1], ms=6, zorder=4),
            "confidence region": ax.plot(*self.confidence, color=COLOURS[1], lw=1.3, zorder=3),
            "prediction region": ax.plot(*self.prediction, color=COLOURS[1], lw=1, ls="--", zorder=3),
        }
        if self.curve.size:
            lines["summary curve"] = ax.plot(*self.curve, color="black", lw=1.2, zorder=3)
        ax.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls=":", zorder=0)
        ax.set(xlim=(-0.02, 1), ylim=(0, 1.02), aspect="equal")
        add_legend(ax, [line for (line,) in lines.values()], list(lines))
