"""Each smooth by itself, on the scale of its predictor: a curve with its band, or a surface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from linkfit.data.columns import Factor
from linkfit.errors import check_choice
from linkfit.formula.evaluation import Variable
from linkfit.inference.estimate import Estimate
from linkfit.inference.wald import tails_of
from linkfit.linalg.factorizations import unit_columns
from linkfit.model.parameter_table import Curve
from linkfit.numerics.types import Array
from linkfit.present.canvas import Panel
from linkfit.present.panels import Curves
from linkfit.results.base import Result
from linkfit.results.fit import FitResult

_MOST_PANELS = 12
_CURVE_POINTS, _SURFACE_POINTS, _RUG_ROWS = 150, 50, 600
_RIDGE = 1e-10  # lets the correlations of a sandwich with few clusters be inverted
_FAR = 0.1  # from the nearest row, as a share of the axes, beyond which a surface is left blank


@dataclass(frozen=True, kw_only=True)
class Contours(Panel):
    """A surface over a grid, with some of the rows as points."""

    x: Array
    y: Array
    heights: Array  # (x, y); NaN where nothing is drawn
    points: Sequence[Array] | None

    size = 5.6, 4.0

    def draw(self, ax: Axes) -> None:
        reach = np.nanmax(abs(self.heights)) or 1.0
        filled = ax.contourf(self.x, self.y, self.heights.T, 12, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.contour(filled, colors="#333333", linewidths=0.5, negative_linestyles="dashed")
        ax.figure.colorbar(filled, ax=ax).ax.tick_params(labelsize=9)
        if self.points is not None:
            ax.plot(*self.points, ".", color="black", ms=2, alpha=0.5, rasterized=True)


def smooths(result: Result, term: str | Sequence[str] | None = None, level: float = 0.95) -> list[Panel]:
    """A panel for each curve of these terms, or for the model's first few."""
    curves = result.model.parameter_table.curves
    wanted = [term] if isinstance(term, str) else term
    for name in wanted or ():
        check_choice("term", name, list(dict.fromkeys(each for c in curves for each in (c.name, c.term.name))))
    chosen = [c for c in curves if c.name in wanted or c.term.name in wanted] if wanted else curves
    rows = None if result.problem is None else result.model.variables(result.some_rows("The 'smooths' plot"))
    return [_panel(result, curve, rows, level) for curve in chosen[:_MOST_PANELS]]


def _panel(result: Result, curve: Curve, rows: Mapping[str, Variable] | None, level: float) -> Panel:
    """A curve with its band or, for several variables, a surface over the first two."""
    term, title = curve.term, curve.name
    if isinstance(result, FitResult):
        title += f", {result.smooths['edf'][curve.name]:.1f} edf"
    rug = None
    if rows is not None:
        by = term.multiplier(rows)
        xs = [x[by.codes == curve.level] if isinstance(by, Factor) else x for x in term.arguments(rows)]
        rug = [basis.wrapped(x[:: len(x) // _RUG_ROWS + 1]) for basis, x in zip(term.bases, xs, strict=True)]
    points = _CURVE_POINTS if len(term.bases) == 1 else _SURFACE_POINTS
    axes = [np.linspace(basis.knots[0], basis.knots[-1], points) for basis in term.bases[:2]]
    held = [np.median(basis.knots) for basis in term.bases[2:]]
    grid = [x.ravel() for x in np.meshgrid(*axes, *held, indexing="ij")]
    table = curve_values(result, curve, grid, level)
    scale = f"{result.model.predictors[curve.predictor].link} scale"
    measure = "Effect" if term.means is not None else f"Slope of {term.call.by}"
    if len(axes) == 1:
        return Curves(
            title=title,
            xlabel=term.term[0],
            ylabel=measure,
            note=f"{100 * level:g}% intervals, on the {scale}",
            series={"": table.set_axis(pd.Index(axes[0]))},
            rug=rug[0] if rug else None,
        )
    heights = table["estimate"].to_numpy(copy=True)
    note = f"{measure} on the {scale}" + "".join(
        f", at {n} = {x:.3g}" for n, x in zip(term.term[2:], held, strict=False)
    )
    if rug is not None:
        squares = sum(((g[:, None] - x) / np.ptp(g)) ** 2 for g, x in zip(grid[:2], rug, strict=False))
        heights[np.min(squares, axis=1) > _FAR**2] = np.nan
        note += "; blank far from the data"
    return Contours(
        title=title,
        xlabel=term.term[0],
        ylabel=term.term[1],
        note=note,
        points=rug and rug[:2],
        x=axes[0],
        y=axes[1],
        heights=heights.reshape(points, points),
    )


def curve_values(result: Result, curve: Curve, xs: Sequence[Array], level: float) -> pd.DataFrame:
    """`estimate`, `lower` and `upper` at these values of the curve's variables."""
    estimate, columns = result.estimate, curve.term.columns(xs)
    values = columns.T @ estimate.basis.reported(estimate.draws().parameters.T)[curve.positions]
    if not isinstance(estimate, Estimate):
        limits = np.quantile(values, tails_of(level), axis=1)
    else:
        units = estimate.basis.internal(unit_columns(len(estimate.parameters), curve.positions))
        variances = np.einsum("ci,ci->i", estimate.covariance.quadratic(units) @ columns, columns)
        variances += _level_variance(estimate, curve)
        limits = values[:, 0] + np.multiply.outer([-1, 1], estimate.critical_value(level) * np.sqrt(variances.clip(0)))
    return pd.DataFrame({"estimate": values.mean(axis=1), "lower": limits[0], "upper": limits[1]})


def _level_variance(estimate: Estimate, curve: Curve) -> float:
    """That of the predictor's mean, which is the intercept's given the other coefficients.

    Without it, a centred curve that comes out straight has a band of no width where it crosses 0.
    """
    table = estimate.model.parameter_table
    blocks = [block for block in table.blocks if block.predictor == curve.predictor and block.kind != "slope"]
    if curve.term.means is None or not blocks:
        return 0.0
    intercept, span = table.positions[blocks[0].coefficients][0], table.span(curve.predictor)
    positions = np.arange(span.start, span.stop)
    covariance = estimate.covariance.quadratic(unit_columns(table.size, positions))
    sds = np.sqrt(np.nan_to_num(covariance.diagonal()).clip(0))
    if not (sd := sds[intercept - span.start]):
        return 0.0
    kept = sds > 0
    correlations = covariance[np.ix_(kept, kept)] / np.outer(sds[kept], sds[kept])
    is_intercept = positions[kept] == intercept
    return sd**2 / np.linalg.solve(correlations + _RIDGE * np.eye(len(correlations)), is_intercept)[is_intercept][0]
