"""The summary of a network."""

from collections.abc import Iterator

import pandas as pd

from linkfit.meta.network.results import NetworkResult
from linkfit.meta.sections import counted, q_test, summarize, too_few_for_z
from linkfit.present.intervals import COLUMNS
from linkfit.present.summary import Section, Summary, number_table
from linkfit.results.notes import Remark


def of_network(result: NetworkResult) -> Summary:
    review, measure = result.review, result.review.plan.measure
    model = "exact" if review.plan.is_exact else "normal approximation"
    heading = [
        f"Network meta-analysis of {len(review.treatments):,} treatments in {counted(review.count)}: {model}",
        f"Effect: {measure.scaled_noun}, against {review.treatments[0]!r}",
    ]
    found = result.heterogeneity()
    lines = [
        "league() compares every pair, ranking() orders them, and inconsistency() tests whether the evidence agrees."
    ]
    if found["df"]:
        lines.insert(0, f"Heterogeneity and inconsistency: {q_test(found)}. I²: {found['i_squared']:.0%}.")
    findings = Section(lines=lines)
    if measure.is_ratio:
        title = f"{measure.noun.capitalize()}s against {review.treatments[0]}"
        findings = Section(title, number_table(against_reference(result)), lines)
    hidden = [name for name in result.coef.index if name not in result.effect_names]
    return summarize(result, heading, [findings], [*study_notes(result), *small_sample(result)], hidden)


def against_reference(result: NetworkResult, level: float = 0.95) -> pd.DataFrame:
    """By treatment, on the natural scale."""
    table = result.confint(level, names=result.effect_names).assign(estimate=result.coef)[COLUMNS]
    return result.review.plan.measure.natural(table.set_axis(result.treatments[1:]))


def study_notes(result: NetworkResult) -> Iterator[str]:
    """What was done to the studies."""
    review = result.review
    if review.plan.is_sampled:
        yield f"Each study's level, the mean of its arms, has the prior Normal(0, {review.level_sd:.4g})."
    if review.corrected:
        yield f"0.5 was added to every cell of {counted(review.corrected)} with a zero."
    if review.silent:
        yield f"The ratios leave out {counted(review.silent)} with no events, or only events, in every arm."
    if not result.heterogeneity()["df"]:
        yield "Each comparison rests on one study or one chain of them, so the data cannot show how studies differ."


def small_sample(result: NetworkResult) -> list[Remark]:
    """A sentence if too few contrasts are left over to estimate the spread."""
    spare = result.nobs - result.review.count - len(result.treatments) + 1
    return too_few_for_z(result, spare, "degrees of freedom between studies", "method='bayes'")
