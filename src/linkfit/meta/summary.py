"""The summary of a meta-analysis."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from linkfit.errors import FitError
from linkfit.meta.measures import BINOMIAL
from linkfit.meta.plan import AnalysisPlan
from linkfit.meta.sections import counted, q_test, summarize, too_few_for_z, with_limits
from linkfit.meta.sensitivity import MetaResult
from linkfit.present import wording
from linkfit.present.summary import Section, Summary, number, number_table, p_equals
from linkfit.results.notes import Remark

# Below these numbers of studies, a fit's prediction interval misses, and the test between subgroups rejects, too often.
_ENOUGH_TO_PREDICT, _ENOUGH_IN_SUBGROUP = 60, 20


def of_review(result: MetaResult) -> Summary:
    review, plan = result.review, result.review.plan
    effect = plan.measure.scaled_noun + plan.measure.direction
    clusters = f" in {cluster_count(result):,} levels of {plan.cluster!r}" if plan.cluster else ""
    heading = [
        f"Meta-analysis of {counted(review.count)}{clusters}: {model_name(plan)}",
        f"Effect: {effect if plan.measure.arms else 'as given'}",
    ]
    findings = [Section(lines=[*_pooled(result), *_moderators(result), *_heterogeneity(result)])]
    if plan.subgroup is not None:
        findings.append(_subgroups(result))
    hidden = [name for name in result.derived if name != "new_effect"]
    return summarize(result, heading, findings, [*study_notes(result), *small_sample(result)], hidden)


def model_name(plan: AnalysisPlan) -> str:
    if not plan.is_exact:
        return "pooled counts" if plan.pools_counts else "normal approximation"
    counts = "binomial" if plan.measure.parts == BINOMIAL else "Poisson"
    return f"bivariate, with {counts} arms" if plan.is_bivariate else f"exact, with {counts} counts"


def cluster_count(result: MetaResult) -> int:
    return len(result.model.groupings[0].levels)


def has_pooled_effect(result: MetaResult) -> bool:
    """Whether one finite mean effect stands for all the studies."""
    return result.review.plan.moderators is None and bool(np.isfinite(result.coef["mean_effect"]))


def chances_of_benefit(result: Any) -> list[str]:
    """In words, those of an effect below 0 on average and in a new study. Only a posterior of a comparison has them."""
    plan = result.review.plan
    has_chances = plan.is_sampled and plan.measure.null is not None
    return list(map(wording.chance, result.probability_of_benefit())) if has_chances else []


def _pooled(result: MetaResult) -> Iterator[str]:
    if not has_pooled_effect(result):
        return
    plan, (mean, new) = result.review.plan, result.pooled().to_numpy()
    kind = "Its" if result.review.count == 1 else "Common" if plan.is_common else "Mean"
    yield f"{kind} {plan.measure.noun}: {with_limits(mean)}."
    if not math.isnan(new[1]):
        premise = "If effects vary (DerSimonian and Laird), in" if plan.is_common else "In"
        yield f"{premise} a new study: {number(new[1], 3)} to {number(new[2], 3)} (95% prediction interval)."
        units = cluster_count(result) if plan.cluster else result.review.count
        if not plan.is_sampled and units < _ENOUGH_TO_PREDICT:
            yield "With so few studies that range tends to be too narrow. method='bayes' allows for the doubt about τ²."
    if chances := chances_of_benefit(result):
        on_average, in_new = chances
        yield f"Probability of an effect below 0: {on_average} on average, {in_new} in a new study."


def _moderators(result: Any) -> Iterator[str]:
    if result.review.plan.moderators is not None and not result.review.plan.is_sampled:
        with suppress(FitError):  # as when a moderator has no finite estimate
            yield f"Test of the moderators: {result.wald().finding()}."


def _heterogeneity(result: MetaResult) -> Iterator[str]:
    if not result.has_table("heterogeneity"):
        yield f"I²: {result.i_squared:.0%}"
        return
    found = result.heterogeneity()
    if not found["df"]:
        yield "There are too few studies with an effect to show any heterogeneity."
        return
    kind = "Heterogeneity" if result.review.plan.moderators is None else "Residual heterogeneity"
    yield f"{kind}: {q_test(found)}."
    share, low, high = found[["i_squared", "i_squared_lower", "i_squared_upper"]]
    limits = "" if math.isnan(low) else f" ({low:.0%} to {high:.0%})"
    yield f"τ²: {with_limits(found[['tau2', 'tau2_lower', 'tau2_upper']].tolist())}. I²: {share:.0%}{limits}."


def _subgroups(result: MetaResult) -> Section:
    plan, table = result.review.plan, result.subgroups()
    shown = number_table(
        plan.measure.natural(table[["estimate", "lower", "upper"]]), estimate=plan.measure.noun.capitalize()
    )
    shown.insert(0, "Studies", table["studies"].map(str))
    shown["I²"] = [
        f"{share:.0%}" if count > 1 and share >= 0 else ""
        for count, share in table[["studies", "i_squared"]].to_numpy()
    ]
    lines, is_small = [between_subgroups(result)], len(table) > 1 and table["studies"].min() < _ENOUGH_IN_SUBGROUP
    if is_small and not plan.is_sampled and not plan.is_common:
        lines.append("With subgroups so small that test rejects too often. moderators= and drop1() give a safer one.")
    return Section(f"Subgroups by {plan.subgroup}", shown, lines)


def between_subgroups(result: MetaResult) -> str:
    statistic, df, p = result.subgroup_test()
    if not df:
        return "Fewer than two subgroups have an estimate, so there is no test between them."
    return f"Test between subgroups: χ² = {statistic:.2f} on {df:.0f} df, {p_equals(p)}."


def study_notes(result: MetaResult) -> Iterator[str]:
    """What was done to the studies."""
    review, plan = result.review, result.review.plan
    if review.corrected:
        cells = "events" if plan.measure.parts != BINOMIAL else "four cells" if plan.measure.arms == 2 else "two cells"
        yield f"0.5 was added to the {cells} of {counted(review.corrected)} with a zero."
    if review.silent:
        fate = "No raw effect is shown for" if plan.is_exact else f"The {plan.measure.noun} leaves out"
        kinds = "no events, or only events," if plan.measure.parts == BINOMIAL else "no events"
        yield f"{fate} {counted(review.silent)} with {kinds} in both arms."
    if review.filled:
        yield f"Trim and fill imputed {review.filled:,} of the studies. Take this as a test of sensitivity."
    if plan.moderators is not None and plan.moderators.fixed.intercept:
        references = "".join(f", {name} = {level!r}" for name, level in result.model.references().items())
        yield f"The means and any new effect are for moderators of 0{references}. See predict() for other values."


def small_sample(result: MetaResult) -> list[Remark]:
    """A sentence if the studies are too few for the fit's intervals."""
    plan = result.review.plan
    if plan.cluster:
        return too_few_for_z(result, cluster_count(result), "clusters", "method='bayes'")
    cure = "method='bayes' or 'reml'" if plan.is_exact else "test='knha'"
    return too_few_for_z(result, result.review.count, "studies", cure)
