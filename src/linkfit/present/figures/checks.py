"""Plots that set the data beside the model."""

from typing import Any, cast

import numpy as np
import pandas as pd
import scipy

from linkfit.data.columns import Factor
from linkfit.data.labels import in_natural_order
from linkfit.data.partitions import Whole
from linkfit.errors import OptionError, check_choice
from linkfit.inference.arguments import check_count
from linkfit.inference.checking.group_influence import row_influence
from linkfit.inference.estimators.multilevel import MultilevelSolution
from linkfit.numerics.types import Array
from linkfit.present import naming
from linkfit.present.canvas import Panel
from linkfit.present.fitted_sample import FittedSample, equal_bins
from linkfit.present.panels import Histogram, Points
from linkfit.results.base import Result
from linkfit.results.fit import FitResult

SCATTERED, BINNED, SIMULATED = 5_000, 100_000, 10_000  # observations
_BARS = 40


def _along(sample: FittedSample, x: str | None) -> tuple[Array, str]:
    """The values on the horizontal axis, and their name."""
    model = sample.result.model
    if x is not None:
        check_choice("x", x, sample.frame.columns)
        if sample.frame[x].dtype.kind not in "iuf":
            raise OptionError(f"x={x!r} is not a column of numbers. Leave x out to plot against the fitted values.")
        return sample.frame[x].to_numpy(float), x
    return sample.fitted[0], f"Fitted {naming.mean_name(model, per_exposure=False)}"


def _is_skewed(x: Array) -> bool:
    """Whether most of these positive values would crowd the left edge of a plain axis."""
    return bool(x.min() > 1e-6 * np.median(x) > 0 and x.max() > 12 * np.median(x))


def residuals(result: Result, x: str | None = None) -> list[Panel]:
    """Each residual against its fitted value, or against the column `x`, with a line through their local means."""
    sample = FittedSample(result, SCATTERED)
    along, name = _along(sample, x)
    if x is None:
        varies = np.ptp(sample.baseline, axis=1).any()
        means = sample.baseline if varies else sample.fitted
        along = means[0] if len(means) == 1 else np.arange(1, len(means) + 1) @ means
        name = name if len(means) == 1 else "Expected category, counted from 1"
        if varies and result.model.groupings:
            name += ", without group effects"
    if result.family.is_quasi:
        with np.errstate(invalid="ignore"):
            values, kind = sample.gaps[0] / np.sqrt(sample.variances[0]), "Scaled Pearson residual"
    else:
        values, kind = sample.quantile_residuals(), "Quantile residual"
    table = pd.DataFrame({"x": along, "y": values})
    trend = table.groupby(equal_bins(along, min(sample.count // 20, 12))).mean() if sample.count >= 80 else None
    return [
        Points(
            series={"": table},
            trend=trend,
            log=_is_skewed(along),
            title="Residuals",
            xlabel=name,
            ylabel=kind,
            note=sample.note,
        )
    ]


def qq(result: Result) -> list[Panel]:
    """Quantile residuals against normal quantiles, in a band that should hold 95% of them."""
    sample = FittedSample(result, SCATTERED)
    ranks = np.arange(1, sample.count + 1)
    # The k-th of n uniform values is beta distributed.
    x, lower, upper = (
        scipy.special.ndtri(scipy.special.betaincinv(ranks, ranks[::-1], share)) for share in (0.5, 0.025, 0.975)
    )
    return [
        Points(
            series={"": pd.DataFrame({"x": x, "y": np.sort(sample.quantile_residuals())})},
            band=pd.DataFrame({"x": x, "lower": lower, "upper": upper}).iloc[_band_points(sample.count)],
            guide="diagonal",
            title="Q-Q plot",
            xlabel="Normal quantile",
            ylabel="Quantile residual",
            note=sample.note,
        )
    ]


def _band_points(count: int) -> Array:
    return np.unique(np.rint((count - 1) * scipy.special.ndtr(np.linspace(-4, 4, 200))).astype(int))


def _bins(sample: FittedSample, x: str | None, bins: int | None) -> dict[Any, pd.DataFrame]:
    """A table of bins for each category, or one for an outcome that is a number."""
    if bins is not None:
        check_count("bins", bins)
    family = sample.family
    names = family.form.categories if family.is_categorical else [""]
    bins = bins or int(np.clip(sample.count**0.5, 1, 40 if len(names) == 1 else 15))
    along = None if x is None else _along(sample, x)[0]
    return {name: sample.binned(names.index(name), along, bins) for name in in_natural_order(names)}


def _with_bars(x: pd.Series, y: pd.Series, se: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"x": x, "y": y, "lower": y - 1.96 * se, "upper": y + 1.96 * se})


def binned(result: Result, x: str | None = None, bins: int | None = None) -> list[Panel]:
    """The mean residual in bins of the fitted value, or of the column `x`."""
    sample = FittedSample(result, BINNED)
    series = {name: _with_bars(t["x"], t["gap"], t["se"]) for name, t in _bins(sample, x, bins).items()}
    skewed = len(series) == 1 and all(_is_skewed(table["x"].to_numpy()) for table in series.values())
    return [
        Points(
            series=series,
            title="Binned residuals",
            log=skewed,
            xlabel=_along(sample, x)[1],
            ylabel="Observed less fitted",
            note=sample.note,
        )
    ]


def calibration(result: Result, bins: int = 10) -> list[Panel]:
    """Observed shares against fitted probabilities, in bins."""
    sample = FittedSample(result, BINNED)
    series = {
        name: _with_bars(t["fitted"], t["fitted"] + t["gap"], t["se"]).clip(0, 1)
        for name, t in _bins(sample, None, bins).items()
    }
    return [
        Points(
            series=series,
            guide="diagonal",
            title="Calibration",
            xlabel=_along(sample, None)[1],
            ylabel="Observed share",
            note=sample.note,
        )
    ]


def leverage(result: FitResult, labels: bool = True) -> list[Panel]:
    """The most extreme rows are all drawn, and the crowd is thinned. Without `labels`, rows go by position."""
    table = _influence(result, labels).set_axis(["x", "y"], axis=1)
    total = result.require_rows("influence()").data_summary.rows
    drawn = table.iloc[_extremes_and_some([table["x"].to_numpy(), table["y"].to_numpy()], 500)]
    return [
        Points(
            series={"": drawn},
            named=list(drawn.dropna().nlargest(3, "y").itertuples(name=None)),
            title="Influence",
            xlabel="Leverage",
            ylabel="Cook's distance",
            note=f"{len(drawn):,} of {total:,} rows, chosen to include the extremes" if len(drawn) < total else "",
        )
    ]


def _influence(fit: FitResult, labels: bool) -> pd.DataFrame:
    """Of large data in memory, only for some rows and those that are unusual in their outcome or a predictor."""
    solution = fit.solution("influence()")
    if not isinstance(batches := solution.batches, Whole):  # such rows have no label but their position
        return fit.influence()[["leverage", "cooks_distance"]]
    rows = solution.problem.rows.part
    index = rows.index if labels else np.arange(rows.count) if rows.kept is None else rows.kept
    if rows.count <= BINNED:
        return fit.influence()[["leverage", "cooks_distance"]].set_axis(index)
    oddities = [abs(fit.residuals().to_numpy()), *map(_oddity, rows.variables.values())]
    chosen = _extremes_and_some(oddities, 200)
    if fit.model.groupings:
        return pd.DataFrame(row_influence(cast(MultilevelSolution, solution), chosen).T, index[chosen])
    return pd.DataFrame(fit.influence_measures()(batches.part.take(chosen)).T, index[chosen])


def _oddity(variable: Array | Factor) -> Array:
    """How far a number is from its mean, or how rare a level is."""
    if isinstance(variable, Factor):
        return -np.bincount(variable.codes)[variable.codes]
    columns = np.atleast_2d(variable)
    return abs(columns - columns.mean(axis=1, keepdims=True)).sum(axis=0)


def _extremes_and_some(measures: list[Array], each: int) -> Array:
    """The positions of each measure's largest values, and of evenly spaced others."""
    count = len(measures[0])
    largest = [np.argpartition(-values, min(each, count - 1))[:each] for values in measures]
    return np.unique(np.concatenate([*largest, np.arange(0, count, count // SCATTERED + 1)]))


def _frequencies(sample: FittedSample) -> tuple[pd.DataFrame, float | None]:
    """How often each outcome, or each bin of outcomes, occurs in the data and in replicates; and the bins' width."""
    family, y, replicates = sample.family, sample.outcome, sample.replicates()
    index: Any = list(family.form.categories)
    width: float | None = None
    if replicates.ndim == 3:
        counts = np.vstack([np.sum(y, axis=1), replicates.sum(axis=1)])
    else:
        if family.form.categories and not family.form.counts:
            edges = np.arange(len(index) + 1) - 0.5
        else:
            edges = _edges(y[0], replicates, family.discrete)
            index, width = (edges[1:] + edges[:-1]) / 2, float(edges[1] - edges[0])
        counts = np.array([np.histogram(outcomes, edges)[0] for outcomes in (y[0], *replicates)])
    lower, upper = np.quantile(counts[1:], [0.025, 0.975], axis=0)
    columns = {"observed": counts[0], "estimate": counts[1:].mean(axis=0), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index), width


def _edges(observed: Array, replicates: Array, discrete: bool) -> Array:
    """Bins for nearly all the data and most replicates; a long thin tail would squeeze the rest."""
    ends = [*np.quantile(observed, [0.005, 0.995], method="nearest"), *np.quantile(replicates, [0.02, 0.98])]
    low, high = min(ends), max(ends)
    bars = int(np.clip(1.5 * len(observed) ** 0.5, 8, _BARS))
    if not discrete:
        return np.histogram_bin_edges([low, high], bars)
    width = 1 if high - low < _BARS else np.ceil((high - low + 1) / bars)
    return np.arange(np.floor(low), np.ceil(high) + width + 1, width) - 0.5


def _histogram(result: Result, **labels: Any) -> list[Panel]:
    sample = FittedSample(result, SIMULATED)
    table, width = _frequencies(sample)
    beyond = sample.count - int(table["observed"].sum()) if width else 0
    notes = [sample.note, f"{beyond:,} beyond the axis" if beyond else ""]
    name = naming.outcome_name(result.model)
    return [Histogram(table=table, width=width, xlabel=name, note="; ".join(filter(None, notes)), **labels)]


def rootogram(result: Result) -> list[Panel]:
    return _histogram(result, hanging=True, title="Rootogram", ylabel="Square root of frequency")


def predictive(result: Result) -> list[Panel]:
    return _histogram(result, title="Data beside simulations", ylabel="Frequency")
