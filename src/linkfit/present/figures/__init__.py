"""`Result.plot`: which kinds of plot there are, which models they suit, and how to read them."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linkfit.errors import FitError, OptionError, check_choice, listing, suggestion
from linkfit.meta import figures as studies
from linkfit.meta.results import Meta
from linkfit.numerics.threads import using_threads
from linkfit.present import naming
from linkfit.present.canvas import Panel, draw_on, new_figure
from linkfit.present.figures import checks, curves, estimates
from linkfit.present.intervals import is_sampled
from linkfit.ratings.results import Paired
from linkfit.results.base import Result
from linkfit.results.fit import Fit


class Scope(NamedTuple):
    holds: Callable[[Result], bool]
    name: str


def _has_residuals(result: Result) -> bool:
    is_exact = isinstance(result, Fit) and result.family.estimates_dispersion and not result.dispersion > 0
    return not (is_exact or isinstance(result, Meta))


def _has_quantiles(result: Result) -> bool:
    """Whether the outcome has an order, so that each observation has a place in its distribution."""
    family = result.family
    return not family.is_categorical or (family.ordered and not family.form.counts)


def _is_count(result: Result) -> bool:
    family = result.family
    is_tally = not family.has_trials or (family.is_binomial and family.form.counts)
    return is_tally and family.discrete


_META = Scope(lambda r: isinstance(r, Meta), "meta-analyses")
_PAIRED = Scope(lambda r: isinstance(r, Paired), "paired comparisons")
_ANY = Scope(lambda r: not _META.holds(r) and bool(r._model.layout.names), "models with coefficients")
_REGRESSION = Scope(lambda r: not isinstance(r, Meta | Paired), "regressions")
_RATIOS = Scope(lambda r: _ANY.holds(r) and bool(r.family.ratio), "links whose coefficients are logarithms of ratios")
_EFFECTS = Scope(
    lambda r: _REGRESSION.holds(r) and bool(curves.drawable(r)),
    "regressions with a number, or a factor of up to 30 levels, as a predictor",
)
_CATEGORIES = Scope(
    lambda r: _EFFECTS.holds(r) and r.family.is_categorical, "ordinal and multinomial models with predictors"
)
_NOISY = Scope(_has_residuals, "regressions and paired comparisons that do not fit every row exactly")
_ORDERED = Scope(lambda r: _has_residuals(r) and _has_quantiles(r), "the residuals of an outcome that has an order")
_SIMULATED = Scope(lambda r: _has_residuals(r) and not r.family.instead, "regressions and games with a distribution")
_QUANTILES = Scope(lambda r: _SIMULATED.holds(r) and _has_quantiles(r), "ordered outcomes with a distribution")
_COUNTS = Scope(lambda r: _SIMULATED.holds(r) and _is_count(r), "regressions of counts with a distribution")
_CHANCES = Scope(lambda r: _has_residuals(r) and r.family.has_trials, "models of probabilities")
_FLAT = Scope(
    lambda r: _ANY.holds(r) and _has_residuals(r) and not is_sampled(r) and not r._model.groupings,
    "fits without group-level terms",
)
_GROUPED = Scope(lambda r: _REGRESSION.holds(r) and bool(r._model.groupings), "regressions with group-level terms")
_SAMPLED = Scope(is_sampled, "posteriors")
_BIVARIATE = Scope(lambda r: isinstance(r, Meta) and r._studies.bivariate, "bivariate meta-analyses")


class Kind(NamedTuple):
    gather: Callable[..., list[Panel]]
    scope: Scope
    needs_rows: bool
    reading: str  # a caption


KINDS = {
    "coefficients": Kind(
        estimates.coefficients, _ANY, False, "An interval that crosses 0 leaves the direction of the effect open."
    ),
    "ratios": Kind(
        estimates.ratios,
        _RATIOS,
        False,
        "A ratio of 1 is no effect. For a variable in an interaction or a curve, read the plot of effects instead.",
    ),
    "effects": Kind(
        curves.effects, _EFFECTS, True, "What the model predicts as one variable changes and the others stay fixed."
    ),
    "probabilities": Kind(
        curves.effects, _CATEGORIES, True, "Each category's probability as one variable changes and the others do not."
    ),
    "groups": Kind(
        estimates.groups, _GROUPED, False, "Groups with few data are drawn toward the average, which is 0 here."
    ),
    "ranking": Kind(estimates.ranking, _PAIRED, False, "Players whose intervals overlap much may be in either order."),
    "forest": Kind(
        studies.forest, _META, True, "Each study's own result, the mean effect, and from a posterior a new study's."
    ),
    "shrinkage": Kind(
        studies.shrinkage, _META, True, "The model draws each study toward the others, and small studies the most."
    ),
    "levels": Kind(
        studies.levels, _BIVARIATE, True, "A slope among the shrunken points means that the effect varies with risk."
    ),
    "residuals": Kind(
        checks.residuals, _ORDERED, True, "The points should form an even band around 0, with no bend or funnel."
    ),
    "qq": Kind(checks.qq, _QUANTILES, True, "If the family suits the data, nearly all points lie in the grey band."),
    "binned": Kind(checks.binned, _NOISY, True, "About 19 in 20 bars should cross 0, with no pattern among them."),
    "leverage": Kind(
        checks.leverage, _FLAT, True, "Rows high up move the estimates most. The top three have their labels."
    ),
    "rootogram": Kind(
        checks.rootogram, _COUNTS, True, "A bar that hangs below 0 is a count more common than the model expects."
    ),
    "calibration": Kind(
        checks.calibration, _CHANCES, True, "Points on the line mean that events occur as often as the model says."
    ),
    "predictive": Kind(
        checks.predictive, _SIMULATED, True, "Most bars should end within the range of 95% of simulated data sets."
    ),
    "trace": Kind(estimates.trace, _SAMPLED, False, "The chains, one to a colour, should overlap and show no drift."),
    "rank": Kind(estimates.rank, _SAMPLED, False, "If the chains agree, each one's ranks are close to flat."),
}


def suited(result: Result) -> list[str]:
    return [name for name, kind in KINDS.items() if kind.scope.holds(result)]


def most_useful(result: Result) -> tuple[str, dict[str, Any]]:
    """A kind, and the options that make it one panel."""
    kinds, model = suited(result), result._model
    if special := [kind for kind in ("forest", "ranking") if kind in kinds]:
        return special[0], {}
    if "effects" in kinds and result._problem is not None:
        columns, partners = curves.drawable(result), naming.predictors(model)
        is_whole_story = len(partners) == 1 or (len(partners) == 2 and all(partners.values()))
        if is_whole_story or "probabilities" in kinds:
            numbers = [column for column in columns if naming.factor_levels(model, column) is None]
            return "effects", {"x": (numbers or columns)[0]}
    if "groups" in kinds and not len(estimates.slopes(result)):
        return "groups", {"group": model.groupings[0].name, "effect": model.groupings[0].effects[0]}
    return "ratios" if "ratios" in kinds and len(estimates.slopes(result)) else "coefficients", {}


def panels_of(result: Result, kind: str, **options: Any) -> list[Panel]:
    check_choice("kind", kind, KINDS)
    gather, scope, needs_rows, _ = KINDS[kind]
    if not scope.holds(result):
        raise FitError(f"The {kind!r} plot is for {scope.name}. This model has {listing(suited(result), len(KINDS))}.")
    known = list(inspect.signature(gather).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        advice = suggestion(unknown[0], known) if known else "It takes none."
        raise OptionError(f"The {kind!r} plot has no option {unknown[0]!r}. {advice}")
    if needs_rows:
        result._rows_for(f"The {kind!r} plot")
    with using_threads(result.threads):
        return gather(result, **options)


def plot(result: Result, kind: str | None, ax: Axes | None, **options: Any) -> Figure:
    if kind is None:
        kind, usual = most_useful(result)
        options = usual | options
    panels = panels_of(result, kind, **options)
    if ax is None:
        return new_figure(panels)
    if len(panels) > 1:
        choices = {"groups": "group= and effect=", "trace": "names=", "rank": "names="}
        raise OptionError(
            f"This {kind!r} plot has {len(panels)} panels, and ax= takes one. "
            f"Choose one with {choices.get(kind, 'x= (and at= in place of by=)')}."
        )
    draw_on(ax, panels[0])
    return ax.figure.figure  # the whole figure, even if the axes are in a subfigure
