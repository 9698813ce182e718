"""The checks of a model, each with what to do if it fails."""

from collections.abc import Iterator

import numpy as np
import scipy

from linkfit.errors import FitError, OptionError, SeparationWarning, listing
from linkfit.families import with_likelihood
from linkfit.formula.syntax import quoted
from linkfit.model.parameter_table import spelled
from linkfit.present import intervals
from linkfit.present.figures.checks import BINNED, SCATTERED
from linkfit.present.fitted_sample import FittedSample, has_sandwich
from linkfit.present.report.binned import binned_test
from linkfit.present.report.page import Check
from linkfit.present.summary import p_equals
from linkfit.present.wording import joined, rounded
from linkfit.results import misfit, notes
from linkfit.results.base import Result
from linkfit.results.fit import FitResult
from linkfit.results.posterior import PosteriorResult

_REFITTED_ROWS = 200_000  # beyond this, a test that refits the model is left to the user
_LOO_ROWS = 20_000
_BINNED_LEVEL = 0.01
_MOST_NAMED = 4  # predictors in a finding


def _check(name: str, failed: object, finding: str, advice: str) -> Check:
    return Check(name, "failed" if failed else "passed", finding, advice)


def _p(value: float) -> str:
    return p_equals(value).replace(" ", "\N{NO-BREAK SPACE}")


def of_estimation(result: Result) -> Iterator[Check]:
    """The checks that need no rows."""
    if isinstance(result, FitResult):
        yield from _of_maximum(result)
    elif isinstance(result, PosteriorResult):
        yield _check("Convergence", not result.converged, *result.convergence())
        if result.sampling.prior_only:
            finding = "These draws are from the prior alone, so every estimate and check describes the prior."
            yield Check("Prior only", "note", finding, "For what the data say, sample without prior_only.")
    if result.aliased:
        finding = f"Earlier columns explain {listing(map(spelled, result.aliased))} entirely."
        yield Check("Collinearity", "note", finding, "Drop the term, or put it first if it is the one of interest.")


def _of_maximum(fit: FitResult) -> Iterator[Check]:
    """Separation, boundaries, dispersion and the size of the sample."""
    others = fit.remarks
    if fit.separated:
        separation, category = notes.separation(fit.estimate)
        if category is SeparationWarning:
            yield Check("Finite estimates", "failed", *separation)
            others = others[1:]  # the summary's remarks start with that one
    for remark in others:
        yield Check("Estimation", "note", remark)
    if not fit.remarks:
        yield Check("Estimation", "passed", "The fit converged, with finite estimates and none on a boundary.")
    if remarks := misfit.dispersion_remarks(fit):
        yield _dispersion(fit, *remarks)
    if incidental := misfit.incidental_parameters(fit):
        yield Check("Many tiny levels", "failed", *incidental)
    if small := misfit.small_sample(fit) or misfit.straightened_smooths(fit):
        yield Check("Size of the sample", "note", *small)


def _dispersion(fit: FitResult, ratio: notes.Remark, departure: notes.Remark | None = None) -> Check:
    if departure is None:
        return Check("Dispersion", "passed" if fit.estimator.errors.uses_likelihood else "note", ratio.finding)
    is_over = fit.overdispersion().pvalue < 0.5  # too little spread only makes the intervals cautious
    return Check(
        "Dispersion", "failed" if is_over else "note", f"{ratio.finding} {departure.finding}", departure.advice
    )


def of_rows(result: Result, kinds: list[str]) -> Iterator[Check]:
    """`kinds` are the plots that suit the model; a check goes with its plot."""
    if result.problem is None:
        return
    if is_sandwiched := has_sandwich(result):
        finding = "Not tested, since these standard errors hold whether or not the outcome has the family's spread."
        yield Check("Distribution", "note", finding)
    elif "rootogram" in kinds or ("predictive" in kinds and result.family.form.counts):
        yield from _simulated(result)
    if "binned" in kinds:
        yield from _mean(FittedSample(result, BINNED))
    if "qq" in kinds and "calibration" not in kinds and not is_sandwiched:
        yield _shape(FittedSample(result, SCATTERED))
    if isinstance(result, FitResult) and "leverage" in kinds:
        yield from _influence(result)
    if isinstance(result, FitResult) and result.family.ordered:
        yield from _parallel_slopes(result)
    if isinstance(result, PosteriorResult) and not result.sampling.prior_only:
        yield _leave_one_out(result)


def _simulated(result: Result) -> Iterator[Check]:
    """The data's dispersion and zeros, against those of simulations."""
    family, table = result.family, result.check(400 if result.nobs <= SCATTERED else 100)
    for name, (observed, expected, lower, upper, p) in zip(table.index, table.to_numpy(), strict=True):
        wider = [f"family={each!r}" for each in with_likelihood(family.wider)]
        wider += [family.wider_form] if family.wider_form else []
        if name == "dispersion" and intervals.is_sampled(result):
            more = f"Try {' or '.join([*wider, 'a group-level term such as (1 | group)'])}."
            advice = more if observed > expected else "The data vary less than assumed, so the intervals are cautious."
            finding = f"The dispersion is {rounded(observed)}, and in simulations {rounded(expected)} ({_p(p)})."
            yield _check("Dispersion", p < 0.05, finding, advice)
        elif name == "zeros" and (observed or round(upper)):
            is_count = not family.has_trials
            if observed <= expected:
                wider = ["lf.Hurdle(...)"] if is_count else []
            elif is_count and "zero" not in family.formulas:
                wider.append("lf.ZeroInflated(...)")
            advice = (
                f"Try {' or '.join(wider or ['more terms'])}, and see whether zeros were recorded as other rows were."
            )
            zeros = "1 zero" if observed == 1 else f"{observed:,.0f} zeros"
            finding = f"The data have {zeros}, and simulations {lower:,.0f} to {upper:,.0f} ({_p(p)})."
            yield _check("Zeros", p < 0.05, finding, advice)


def _mean(sample: FittedSample) -> Iterator[Check]:
    """Whether the mean residual is 0 along the fitted value and each numeric predictor."""
    if (test := binned_test(sample)) is None:
        return
    name, along, form = "Binned residuals", test.of_predictors, sample.family.form
    may_be_overdispersed = sample.family.discrete and (form.counts or not form.categories)
    opening = "Mend any failure of dispersion first. " if may_be_overdispersed else ""
    if test.pvalue >= _BINNED_LEVEL:
        places = [] if test.of_fitted is None else ["the fitted value"]
        places += list(along) if len(along) <= _MOST_NAMED else [f"{len(along):,} numeric predictors"]
        finding = f"The average residual shows no clear pattern along {joined(places)} ({_p(test.pvalue)})."
        yield Check(name, "passed", finding)
    elif bent := sorted((x for x in along if along[x] < _BINNED_LEVEL), key=along.__getitem__)[:_MOST_NAMED]:
        finding = f"The average residual bends along {joined([f'{x} ({_p(along[x])})' for x in bent])}."
        x = quoted(bent[0])
        logarithm = f"log({x}), " if sample.frame[bent[0]].min() > 0 else ""
        advice = (
            f"{opening}Give {bent[0]} another shape, such as {logarithm}"
            f"ns({x}, df=3) or s({x}), and look again with plot('binned', x={bent[0]!r})."
        )
        yield Check(name, "failed", finding, advice, along=bent[0])
    else:
        finding = f"The average residual strays from 0 along the fitted value ({_p(test.pvalue)})."
        advice = f"{opening}Add an interaction or a predictor, or change the link."
        yield Check(name, "failed", finding, advice)


def _shape(sample: FittedSample) -> Check:
    """Whether the quantile residuals are normal."""
    residuals, family = sample.quantile_residuals(), sample.family
    # Group effects and many coefficients soak up some of the spread, even of a true model.
    p = scipy.stats.kstest(residuals / np.clip(residuals.std(), 1e-9, 1), "norm").pvalue
    # The rarest of n residuals should not be far rarer than 1 in n.
    extreme = int((abs(residuals) > -scipy.special.ndtri(0.005 / sample.count)).sum())
    if family.discrete:
        advice = "Mend any failure of dispersion or zeros first. Then look for errors among the extreme rows."
    elif family.is_robust:
        advice = "If the residuals are skewed, transform the outcome or try family='gamma'."
    else:
        advice = "For outliers try family='student_t'; for skew, family='gamma' or the logarithm of the outcome."
    finding = (
        f"Quantile residuals against the normal distribution: {_p(p)}, with {extreme or 'none'} too extreme for chance."
    )
    return _check("Distribution", p < 0.01 or extreme, finding, advice)


def _influence(fit: FitResult) -> Iterator[Check]:
    if fit.model.groupings:  # a row's distance counts its own group's effect too, so 1 is no limit for it
        yield from _influence_of_groups(fit)
    elif len(distances := fit.influence()["cooks_distance"].dropna()):
        yield _check(
            "Influence",
            distances.max() > 1,
            f"The largest Cook's distance is {rounded(distances.max(), 2)}. One above 1 would sway the estimates.",
            "Check the rows that are labelled in the plot for errors, and fit without them to see what changes.",
        )


def _influence_of_groups(fit: FitResult) -> Iterator[Check]:
    names = [grouping.name for grouping in fit.model.groupings if not grouping.players]
    for name in names if fit.require_rows().data_summary.rows <= SCATTERED else ():
        if len(distances := fit.influence(by=name)["cooks_distance"].dropna()):
            largest = rounded(distances.max(), 2)
            yield _check(
                f"Influence of {name}",
                distances.max() > 1,
                f"The largest Cook's distance of a group is {largest}. One above 1 would sway the estimates.",
                f"Find that group with influence(by={name!r}), and fit without it to see what changes.",
            )


def _leave_one_out(posterior: PosteriorResult) -> Check:
    name = "Leave-one-out"
    if posterior.require_rows().data_summary.rows > _LOO_ROWS:
        return Check(name, "note", "Not computed, as that sets every row beside every draw.", "Run loo().")
    try:
        loo = posterior.loo()
    except OptionError as error:  # too few draws
        return Check(name, "note", f"Not computed: {error}")
    finding = (
        f"PSIS-LOO gives an elpd of {loo.elpd:,.1f} (se {loo.se:,.1f}), with {loo.p_loo:,.1f} effective parameters. "
        f"Pareto k is above 0.7 in {loo.unreliable or 'none'} of {len(loo.pareto_k):,} rows."
    )
    if loo.unreliable and posterior.model.groupings:
        return Check(name, "note", finding, "That is usual where groups have few rows, but do not trust this elpd.")
    advice = "Those rows sway the fit. Find them in loo().pareto_k and check them, or try a family with heavier tails."
    return _check(name, loo.unreliable, finding, advice)


def _parallel_slopes(fit: FitResult) -> Iterator[Check]:
    name, model = "Parallel slopes", fit.model
    if (
        model.groupings
        or fit.family.nonparallel_terms
        or len(fit.family.form.categories) < 3
        or not model.parameter_table.slopes.any()
    ):
        return
    if fit.require_rows().data_summary.rows > _REFITTED_ROWS:
        yield Check(name, "note", "Not tested, as that refits the model many times.", "Run proportional_odds().")
        return
    try:
        pvalues = fit.proportional_odds()["pvalue"]
    except FitError as error:
        yield Check(name, "note", f"Not tested. {error}")
        return
    if not np.isnan(overall := pvalues.iloc[-1]):
        worst = pvalues.iloc[:-1].fillna(1.0).idxmin()
        finding = f"The test that each slope is the same at every cutpoint gives {_p(overall)}."
        yield _check(name, overall < 0.05, finding, f"Refit with lf.Ordinal(nonparallel=[{worst!r}]).")
