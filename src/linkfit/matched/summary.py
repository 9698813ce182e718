"""The summary of a conditional logit."""

import math

from linkfit.matched.results import Matched
from linkfit.present import pooled_summary, posterior_summary, summaries
from linkfit.present.summary import Section, Summary
from linkfit.results.fit import FitResult
from linkfit.results.pooled import PooledResult
from linkfit.results.posterior import PosteriorResult

_METHOD = "exact conditional likelihood"


def of_fit(fit: FitResult, on_sets: list[str]) -> Summary:
    heading = summaries.heading(fit, _METHOD)
    measures = f"Log-likelihood: {fit.loglik:.2f}, AIC: {fit.aic:.2f}, BIC: {fit.bic:.2f}"
    lines = [*on_sets, *summaries.reading(fit), *fit.remarks]
    likelihood = [] if math.isnan(fit.loglik) else [Section(lines=[measures])]  # a survey has none
    return Summary([heading, *summaries.estimates(fit), *likelihood, Section(lines=lines)])


def of_pooled(pooled: PooledResult) -> Summary:
    return Summary([summaries.heading(pooled, _METHOD), *pooled_summary.of_pooled(pooled).sections[1:]])


def of_posterior(posterior: PosteriorResult, on_sets: list[str]) -> Summary:
    *sections, last = posterior_summary.of_posterior(posterior).sections
    return Summary([*sections, Section(lines=[*on_sets, *last.lines])])


def sets_in_words(result: Matched) -> list[str]:
    total, informative = result.set_counts
    lines = [f"Rows are compared within {total:,} sets, so there is no intercept."]
    if idle := total - informative:
        lines.append(f"{idle:,} of them {'has' if idle == 1 else 'have'} all events or none, and so no information.")
    if result.aliased:
        lines.append("A term that is constant within sets cannot be estimated, though its interactions can.")
    return lines
