"""A meta-analysis in words, symbols and sentences, and the checks of a review."""

import math
from collections.abc import Iterator

import pandas as pd

from linkfit.errors import FitError, listing
from linkfit.meta.measures import POISSON
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.sections import counted, q_test
from linkfit.meta.sensitivity import MetaResult
from linkfit.meta.specification import moderator_numbers
from linkfit.meta.summary import (
    between_subgroups,
    chances_of_benefit,
    has_pooled_effect,
    model_name,
    small_sample,
    study_notes,
)
from linkfit.model.omissions import describe_omissions
from linkfit.numerics.types import Array
from linkfit.present import intervals, wording
from linkfit.present.naming import sentence_case
from linkfit.present.report.page import Check, Story
from linkfit.present.summary import p_equals
from linkfit.present.wording import Interval
from linkfit.results.notes import Remark

FAIR_SAMPLE = "The studies are taken as a fair sample: any that were run and not published may change the picture."
_FEWEST_FOR_EGGER = 10  # studies; with fewer, the test seldom finds what is there
_MOST_QUICK_REFITS, _MOST_SLOW_REFITS = 2_000, 30  # studies that a report leaves out in turn
_SUBJECTS = {"OR": "the odds of the event are", "RR": "the risk of the event is", "IRR": "the rate of the event is"}


def story(result: MetaResult) -> Story:
    plan = result.review.plan
    if plan.is_common:
        words = ["Every study is taken to measure one and the same effect."]
    elif plan.is_bivariate:
        words = ["Each study has its own level of risk and its own effect, and the two may go together."]
    else:
        measured = "its count follows" if plan.is_exact else "its estimate measures with a known standard error"
        words = [f"Each study has its own effect, which {measured}."]
    if plan.cluster:
        words.append(f"The effects in one level of {plan.cluster!r} are more alike than others.")
    if plan.measure.arms:
        words.append(f"An effect is a {plan.measure.scaled_noun}{plan.measure.direction}.")
    name = model_name(plan)
    return Story(
        f"Meta-analysis of {counted(result.review.count)}",
        "Bivariate model" if plan.is_bivariate else sentence_case(name),
        [*words, *describe_omissions(result.omitted), *study_notes(result)],
        _symbols(plan),
        FAIR_SAMPLE,
        [*_pooled(result), *_spread(result), *_moderators(result), *_subgroups(result)],
    )


def _symbols(plan: AnalysisPlan) -> list[str]:
    law = "Poisson(time × rate),  log(rate)" if plan.measure.parts == POISSON else "Binomial(total, p),  logit(p)"
    mean = "mean_effect + cluster" if plan.cluster else "mean_effect"
    if plan.is_bivariate:
        lines = [f"events in control ~ {law} = level − effect / 2", f"events in treated ~ {law} = level + effect / 2"]
        lines.append(f"(level, effect) ~ Normal((mean_level, {mean}), Σ), for each study")
    elif plan.is_common:
        lines = ["estimate ~ Normal(mean_effect, se)"]
    else:
        lines = [f"events ~ {law} = effect" if plan.is_exact else "estimate ~ Normal(effect, se)"]
        lines.append(f"effect ~ Normal({mean}, sd_effect), for each study")
    if plan.cluster:
        lines.append(f"cluster ~ Normal(0, sd_cluster), for each level of {plan.cluster}")
    if plan.moderators is not None:
        lines.append(f"the means move with {wording.joined(list(plan.moderators.predictor_columns))}")
    return lines


def _said(plan: AnalysisPlan, values: Array | pd.Series) -> str:
    """An effect on its natural scale, as a clause."""
    if subject := _SUBJECTS.get(plan.measure.name):
        size, limits = wording.ratio(Interval(*values))
        return f"{subject} {size} with treatment {wording.than(size)} without ({limits})"
    return f"the {plan.measure.noun} is {wording.with_bounds(Interval(*values))}"


def _pooled(result: MetaResult) -> Iterator[str]:
    plan = result.review.plan
    if plan.moderators is not None:
        yield "The mean effect depends on the moderators. The plots show it at their values in these studies."
        return
    if not has_pooled_effect(result):
        yield "The mean effect has no finite estimate. See the checks."
        return
    mean, new = result.pooled().to_numpy()
    yield f"{'Taken together' if plan.is_common else 'On average'}, {_said(plan, mean)}."
    if not plan.is_common:
        yield f"In a study yet to be run, {_said(plan, new)}."
    if chances := chances_of_benefit(result):
        on_average, in_new = chances
        claim = "treatment makes the event rarer" if plan.measure.has_counts else "the effect is below 0"
        yield f"The probability that {claim} is {on_average} on average, and {in_new} in a new study."


def _spread(result: MetaResult) -> Iterator[str]:
    plan = result.review.plan
    if plan.is_common:
        return
    spreads, effects = result.spread_intervals(), f"{plan.measure.scaled_noun}s".replace("logit of the", "logit")
    within = " within a cluster" if plan.cluster else ""
    spread = wording.with_bounds(Interval(*spreads.loc["sd_effect"]))
    yield f"The standard deviation of the studies' true {effects}{within} is {spread}."
    if plan.cluster:
        yield f"That between clusters is {wording.with_bounds(Interval(*spreads.loc['sd_cluster']))}."
    left = "" if plan.moderators is None else "that the moderators leave "
    yield f"Of the variance {left}in a typical study's estimate, {result.i_squared:.0%} lies between studies (I²)."


def _moderators(result: MetaResult) -> Iterator[str]:
    numbers = moderator_numbers(result.model.parameter_table)
    found = intervals.coefficients(result, numbers, 0.95).dropna(subset="estimate")
    for name, *values in found.itertuples():
        moderator, scale = name.removeprefix("mean_effect:"), result.review.plan.measure.scaled_noun
        yield f"In the {scale}, {moderator} has a coefficient of {wording.with_bounds(Interval(*values))}."


def _subgroups(result: MetaResult) -> Iterator[str]:
    if (plan := result.review.plan).subgroup is None:
        return
    for label, row in result.subgroups().dropna(subset="se").iterrows():
        said = _said(plan, plan.measure.natural(row[intervals.COLUMNS].to_numpy()))
        yield f"Where {plan.subgroup} is {label} ({counted(int(row['studies']))}), {said}."
    yield between_subgroups(result)


def checks(result: MetaResult) -> Iterator[Check]:
    """Of the studies, as opposed to the estimation."""
    yield from number_of_studies(small_sample(result))
    if result.has_table("heterogeneity") and result.heterogeneity()["df"]:
        advice = "Report the prediction interval beside the mean, and look for the cause with subgroup= or moderators=."
        yield heterogeneity_check(result.heterogeneity(), result.review.plan, advice)
    if result.rows is not None and not result.review.filled:
        yield from _small_studies(result)
        if can_leave_out(result):
            yield _influence(result)


def number_of_studies(remarks: list[Remark]) -> Iterator[Check]:
    """A failed check for each remark that the studies are too few."""
    return (Check("Number of studies", "failed", *remark) for remark in remarks)


def heterogeneity_check(found: pd.Series, plan: AnalysisPlan, if_they_differ: str) -> Check:
    """Cochran's test, which only a common-effect method can fail."""
    finding = f"{q_test(found)}, and I² is {found['i_squared']:.0%}."
    if found["pvalue"] >= 0.05:
        return Check("Heterogeneity", "passed", f"{finding} The studies differ no more than chance could explain.")
    if plan.is_common:
        advice = "The studies do not share one effect, so this interval is too narrow. Use method='reml' or 'bayes'."
        return Check("Heterogeneity", "failed", finding, advice)
    return Check("Heterogeneity", "note", f"{finding} The studies' true effects differ.", if_they_differ)


def _small_studies(result: MetaResult) -> Iterator[Check]:
    name = "Small studies"
    if result.approximation.df + 1 < _FEWEST_FOR_EGGER:
        finding = f"With fewer than {_FEWEST_FOR_EGGER} studies, a lopsided funnel can hardly be told from chance."
        yield Check(name, "note", finding)
        return
    try:
        statistic, df, p = result.egger()
        finding = f"Egger's test gives t = {statistic:.2f} on {df:.0f} df, {p_equals(p)}."
        if has_pooled_effect(result):
            refit = result.trim_and_fill()
            changed = f", after which {_said(result.review.plan, refit.pooled().iloc[0])}" if refit.filled else ""
            finding += f" Trim and fill adds {counted(refit.filled)}{changed}."
    except FitError as error:
        yield Check(name, "note", f"Not tested. {error}")
        return
    advice = (
        "Small studies find other effects than large ones. Search for unpublished studies, and see whether the small "
        "ones were run differently. Heterogeneity alone can cause this too."
    )
    yield Check(name, "failed" if p < 0.05 else "passed", finding, advice)


def can_leave_out(result: MetaResult) -> bool:
    """Whether a report leaves out each study in turn, which for an exact model or a posterior takes a fit for each."""
    review = result.review
    most = _MOST_QUICK_REFITS if review.plan.needs_only_effects else _MOST_SLOW_REFITS
    return has_pooled_effect(result) and 2 < review.count <= most


def _influence(result: MetaResult) -> Check:
    measure, table = result.review.plan.measure, result.leave_one_out().dropna(subset="se")
    low, high = map(wording.rounded, measure.natural(table["estimate"].agg(["min", "max"])))
    finding = f"Without any one study, the {measure.noun} stays between {low} and {high}."
    lower, upper = result.confint(names="mean_effect").iloc[0]
    decisive = table.index[((table["lower"] > 0) | (table["upper"] < 0)) != (lower > 0 or upper < 0)]
    if measure.null is None or not len(decisive) or math.isnan(lower):
        return Check("Each study left out", "passed", finding)
    finding += f" Whether the interval excludes no effect turns on {listing(decisive.tolist())}."
    return Check(
        "Each study left out", "note", finding, "Check those studies' data, and report the result without them too."
    )
