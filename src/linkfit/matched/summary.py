"""The summary of a conditional logit."""

from linkfit.matched.results import Matched
from linkfit.present import fit_summary, posterior_summary
from linkfit.present.sections import data_notes, heading
from linkfit.present.summary import Section, Summary
from linkfit.results.fit import FitResult
from linkfit.results.pooled import PooledResult
from linkfit.results.posterior import PosteriorResult

_METHOD = "exact conditional likelihood"


def of_fit(fit: FitResult, on_sets: list[str]) -> Summary:
    lines = [*on_sets, *data_notes(fit), *fit.remarks]
    return Summary(
        [
            heading(fit, _METHOD),
            *fit_summary.estimates(fit),
            Section(lines=fit_summary.likelihood(fit)),
            Section(lines=lines),
        ]
    )


def of_pooled(pooled: PooledResult) -> Summary:
    return Summary([heading(pooled, _METHOD), *fit_summary.of_pooled(pooled).sections[1:]])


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
