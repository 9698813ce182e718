"""The kinds of plot of a regression: which models each suits, and how to read it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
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


_EVERY = Scope(lambda r: True, "every result")
_COEFFICIENTS = Scope(lambda r: bool(r.model.parameter_table.names), "models with coefficients")
_RATIOS = Scope(
    lambda r: _COEFFICIENTS.holds(r) and bool(r.family.ratio), "links whose coefficients are logarithms of ratios"
)
_EFFECTS = Scope(
    lambda r: bool(curves.drawable(r)),
    "regressions with a number, or a factor of up to 30 levels, as a predictor",
)
_CATEGORIES = Scope(
    lambda r: _EFFECTS.holds(r) and r.family.is_categorical, "ordinal and multinomial models with predictors"
)
_MEANS = Scope(lambda r: bool(r.column_summaries is not None and curves.drawable(r)), "regressions with predictors")
_MULTIPLICATIVE = Scope(
    lambda r: _MEANS.holds(r) and is_multiplicative(r.model), "models whose terms multiply the mean"
)
_ONE_NUMBER = Scope(lambda r: not r.family.is_categorical, "outcomes that are one number")
_RESIDUALS = Scope(_has_residuals, "regressions and paired comparisons that do not fit every row exactly")
_ORDERED = Scope(lambda r: _has_residuals(r) and _has_quantiles(r), "the residuals of an outcome that has an order")
_SIMULATED = Scope(lambda r: _has_residuals(r) and not r.family.is_quasi, "regressions and games with a distribution")
_QUANTILES = Scope(lambda r: _SIMULATED.holds(r) and _has_quantiles(r), "ordered outcomes with a distribution")
_COUNTS = Scope(lambda r: _SIMULATED.holds(r) and _is_count(r), "regressions of counts with a distribution")
_CHANCES = Scope(lambda r: _has_residuals(r) and r.family.has_trials, "models of probabilities")
_INFLUENCE = Scope(
    lambda r: (
        _COEFFICIENTS.holds(r)
        and _has_residuals(r)
        and not is_sampled(r)
        and not (r.model.groupings and r.smooth_tests)
    ),
    "fits, unless they have both smooths and group-level terms",
)
_GROUPED = Scope(lambda r: bool(r.model.groupings), "regressions with group-level terms")
_SMOOTHED = Scope(lambda r: bool(r.model.spec.smooths), "regressions with smooths")
_SAMPLED = Scope(is_sampled, "posteriors")


@dataclass(frozen=True)
class PlotKind:
    """A kind of plot. `gather` takes the result and the plot's options, and gives its panels."""

    gather: Callable[..., list[Panel]]
    caption: str  # how to read it
    _: KW_ONLY
    scope: Scope = _EVERY
    needs_rows: bool = False
    section: Literal["estimates", "checks", "rates", None] = "estimates"  # of a report; None leaves it out
    names_individuals: bool = False  # rows or groups, unless it is given labels=False


PLOTS = {
    "coefficients": PlotKind(
        estimates.coefficients,
        "An interval that crosses 0 leaves the direction of the effect open.",
        scope=_COEFFICIENTS,
    ),
    "ratios": PlotKind(
        means.ratios,
        "A ratio of 1 is no effect. For a variable in an interaction or a curve, read the plot of effects instead.",
        scope=_RATIOS,
    ),
    "effects": PlotKind(
        curves.effects,
        "What the model predicts as one variable changes and the others stay fixed.",
        scope=_EFFECTS,
        needs_rows=True,
    ),
    "probabilities": PlotKind(
        curves.effects,
        "Each category's probability as one variable changes and the others do not.",
        scope=_CATEGORIES,
        needs_rows=True,
    ),
    "means": PlotKind(
        means.means, "Each level's mean, with the other factors' levels weighing equally.", scope=_MEANS, section=None
    ),
    "relativities": PlotKind(
        pricing.relativities,
        "Each level multiplies the base rate by its relativity. Those with little exposure are the least sure.",
        scope=_MULTIPLICATIVE,
        section="rates",
    ),
    "lift": PlotKind(
        pricing.lift,
        "The steeper the rise, the better the model tells rates apart. The two lines should stay together.",
        scope=_ONE_NUMBER,
        section="rates",
    ),
    "actual_expected": PlotKind(
        pricing.actual_expected,
        "Where the lines part over much exposure, the model misses something.",
        scope=_ONE_NUMBER,
        section=None,
    ),
    "gini": PlotKind(
        pricing.gini, "The further below the diagonal, the better the model ranks.", scope=_ONE_NUMBER, section="rates"
    ),
    "smooths": PlotKind(
        smooths.smooths, "Each smooth's own part of the predictor. An edf of 1 is a straight line.", scope=_SMOOTHED
    ),
    "groups": PlotKind(
        estimates.groups,
        "Groups with few data are drawn toward the average, which is 0 here.",
        scope=_GROUPED,
        names_individuals=True,
    ),
    "residuals": PlotKind(
        checks.residuals,
        "The points should form an even band around 0, with no bend or funnel.",
        scope=_ORDERED,
        needs_rows=True,
        section="checks",
    ),
    "qq": PlotKind(
        checks.qq,
        "If the family suits the data, nearly all points lie in the grey band.",
        scope=_QUANTILES,
        needs_rows=True,
        section="checks",
    ),
    "binned": PlotKind(
        checks.binned,
        "About 19 in 20 bars should cross 0, with no pattern among them.",
        scope=_RESIDUALS,
        needs_rows=True,
        section="checks",
    ),
    "leverage": PlotKind(
        checks.leverage,
        "Rows high up move the estimates most. The top three are marked.",
        scope=_INFLUENCE,
        needs_rows=True,
        names_individuals=True,
        section="checks",
    ),
    "rootogram": PlotKind(
        checks.rootogram,
        "A bar that hangs below 0 is a count more common than the model expects.",
        scope=_COUNTS,
        needs_rows=True,
        section="checks",
    ),
    "calibration": PlotKind(
        checks.calibration,
        "Points on the line mean that events occur as often as the model says.",
        scope=_CHANCES,
        needs_rows=True,
        section="checks",
    ),
    "predictive": PlotKind(
        checks.predictive,
        "Most bars should end within the range of 95% of simulated data sets.",
        scope=_SIMULATED,
        needs_rows=True,
        section="checks",
    ),
    "trace": PlotKind(
        estimates.trace,
        "The chains, one to a colour, should overlap and show no drift.",
        scope=_SAMPLED,
        section="checks",
    ),
    "rank": PlotKind(
        estimates.rank, "If the chains agree, each one's ranks are close to flat.", scope=_SAMPLED, section="checks"
    ),
}


SAMPLER_PLOTS = {name: PLOTS[name] for name in ("trace", "rank")}
