"""The kinds of plot of a regression: which models each suits, and how to read it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from linkfit.inference.margins.relativities import is_multiplicative
from linkfit.present.canvas import Panel
from linkfit.present.figures import checks, curves, estimates, means, pricing, smooths
from linkfit.present.intervals import is_sampled
from linkfit.results.base import Result
from linkfit.results.fit import FitResult


class Scope(NamedTuple):
    """The models that a plot suits, as a test and in words."""

    holds: Callable[[Any], bool]
    name: str


def _has_residuals(result: Result) -> bool:
    is_exact = isinstance(result, FitResult) and result.family.estimates_dispersion and not result.dispersion > 0
    return not is_exact


def _has_quantiles(result: Result) -> bool:
    """Whether the outcome has an order, so that each observation has a place in its distribution."""
    family = result.family
    return not family.is_categorical or (family.ordered and not family.form.counts)


def _is_count(result: Result) -> bool:
    family = result.family
    is_tally = not family.has_trials or (family.is_binomial and family.form.counts)
    return is_tally and family.discrete


_ANY = Scope(lambda r: bool(r.model.parameter_table.names), "models with coefficients")
_RATIOS = Scope(lambda r: _ANY.holds(r) and bool(r.family.ratio), "links whose coefficients are logarithms of ratios")
_EFFECTS = Scope(
    lambda r: bool(curves.drawable(r)),
    "regressions with a number, or a factor of up to 30 levels, as a predictor",
)
_CATEGORIES = Scope(
    lambda r: _EFFECTS.holds(r) and r.family.is_categorical, "ordinal and multinomial models with predictors"
)
_MEANS = Scope(lambda r: bool(r.column_summaries is not None and curves.drawable(r)), "regressions with predictors")
_RATED = Scope(lambda r: _MEANS.holds(r) and is_multiplicative(r.model), "models whose terms multiply the mean")
_RANKED = Scope(lambda r: not r.family.is_categorical, "outcomes that are one number")
_NOISY = Scope(_has_residuals, "regressions and paired comparisons that do not fit every row exactly")
_ORDERED = Scope(lambda r: _has_residuals(r) and _has_quantiles(r), "the residuals of an outcome that has an order")
_SIMULATED = Scope(lambda r: _has_residuals(r) and not r.family.is_quasi, "regressions and games with a distribution")
_QUANTILES = Scope(lambda r: _SIMULATED.holds(r) and _has_quantiles(r), "ordered outcomes with a distribution")
_COUNTS = Scope(lambda r: _SIMULATED.holds(r) and _is_count(r), "regressions of counts with a distribution")
_CHANCES = Scope(lambda r: _has_residuals(r) and r.family.has_trials, "models of probabilities")
_FLAT = Scope(
    lambda r: _ANY.holds(r) and _has_residuals(r) and not is_sampled(r) and not (r.model.groupings and r.smooth_tests),
    "fits, unless they have both smooths and group-level terms",
)
_GROUPED = Scope(lambda r: bool(r.model.groupings), "regressions with group-level terms")
_SMOOTHED = Scope(lambda r: bool(r.model.spec.smooths), "regressions with smooths")
_SAMPLED = Scope(is_sampled, "posteriors")


class PlotKind(NamedTuple):
    """A kind of plot. `gather` takes the result and the plot's options, and gives its panels."""

    gather: Callable[..., list[Panel]]
    scope: Scope
    needs_rows: bool
    reading: str  # a caption
    is_check: bool = False  # a report shows it among the checks rather than the estimates
    # Any other is among the estimates, or in the section for models with exposure, or drawn only if asked for.
    section: Literal["estimates", "rates", None] = "estimates"
    names_individuals: bool = False  # rows or groups, unless it is given labels=False


PLOTS = {
    "coefficients": PlotKind(
        estimates.coefficients, _ANY, False, "An interval that crosses 0 leaves the direction of the effect open."
    ),
    "ratios": PlotKind(
        means.ratios,
        _RATIOS,
        False,
        "A ratio of 1 is no effect. For a variable in an interaction or a curve, read the plot of effects instead.",
    ),
    "effects": PlotKind(
        curves.effects, _EFFECTS, True, "What the model predicts as one variable changes and the others stay fixed."
    ),
    "probabilities": PlotKind(
        curves.effects, _CATEGORIES, True, "Each category's probability as one variable changes and the others do not."
    ),
    "means": PlotKind(
        means.means, _MEANS, False, "Each level's mean, with the other factors' levels weighing equally.", section=None
    ),
    "relativities": PlotKind(
        pricing.relativities,
        _RATED,
        False,
        "Each level multiplies the base rate by its relativity. Those with little exposure are the least sure.",
        section="rates",
    ),
    "lift": PlotKind(
        pricing.lift,
        _RANKED,
        False,
        "The steeper the rise, the better the model tells rates apart. The two lines should stay together.",
        section="rates",
    ),
    "actual_expected": PlotKind(
        pricing.actual_expected,
        _RANKED,
        False,
        "Where the lines part over much exposure, the model misses something.",
        section=None,
    ),
    "gini": PlotKind(
        pricing.gini, _RANKED, False, "The further below the diagonal, the better the model ranks.", section="rates"
    ),
    "smooths": PlotKind(
        smooths.smooths, _SMOOTHED, False, "Each smooth's own part of the predictor. An edf of 1 is a straight line."
    ),
    "groups": PlotKind(
        estimates.groups,
        _GROUPED,
        False,
        "Groups with few data are drawn toward the average, which is 0 here.",
        names_individuals=True,
    ),
    "residuals": PlotKind(
        checks.residuals,
        _ORDERED,
        True,
        "The points should form an even band around 0, with no bend or funnel.",
        is_check=True,
    ),
    "qq": PlotKind(
        checks.qq,
        _QUANTILES,
        True,
        "If the family suits the data, nearly all points lie in the grey band.",
        is_check=True,
    ),
    "binned": PlotKind(
        checks.binned, _NOISY, True, "About 19 in 20 bars should cross 0, with no pattern among them.", is_check=True
    ),
    "leverage": PlotKind(
        checks.leverage,
        _FLAT,
        True,
        "Rows high up move the estimates most. The top three are marked.",
        names_individuals=True,
        is_check=True,
    ),
    "rootogram": PlotKind(
        checks.rootogram,
        _COUNTS,
        True,
        "A bar that hangs below 0 is a count more common than the model expects.",
        is_check=True,
    ),
    "calibration": PlotKind(
        checks.calibration,
        _CHANCES,
        True,
        "Points on the line mean that events occur as often as the model says.",
        is_check=True,
    ),
    "predictive": PlotKind(
        checks.predictive,
        _SIMULATED,
        True,
        "Most bars should end within the range of 95% of simulated data sets.",
        is_check=True,
    ),
    "trace": PlotKind(
        estimates.trace,
        _SAMPLED,
        False,
        "The chains, one to a colour, should overlap and show no drift.",
        is_check=True,
    ),
    "rank": PlotKind(
        estimates.rank, _SAMPLED, False, "If the chains agree, each one's ranks are close to flat.", is_check=True
    ),
}
