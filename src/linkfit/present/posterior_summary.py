"""The summary of a posterior."""

from collections.abc import Sequence

import pandas as pd

from linkfit.engines.mcmc.samplers import SAMPLERS
from linkfit.model.parameter_table import Name, spelled
from linkfit.present.sections import data_notes, heading, in_table_order, listed_coefficients, unlisted_terms
from linkfit.present.summary import Section, Summary, number
from linkfit.results.posterior import PosteriorResult


def of_posterior(posterior: PosteriorResult) -> Summary:
    shown, lines = listed_coefficients(posterior), unlisted_terms(posterior)
    hidden = [name for name, keep in zip(posterior.model.parameter_table.names, shown, strict=True) if not keep]
    table = posterior.tidy()
    table = table.iloc[[*in_table_order(posterior, shown), *range(len(shown), len(table))]]
    return Summary(
        [
            heading(posterior, method_of(posterior)),
            Section("Prior" if posterior.sampling.prior_only else "Posterior", formatted(table), lines),
            priors(posterior, hidden),
            Section(lines=[*data_notes(posterior), posterior.verdict()]),
        ]
    )


def method_of(posterior: PosteriorResult) -> str:
    """The sampler and the length of its run, in words."""
    sampling, chains = posterior.sampling, posterior.estimate.chains
    name = SAMPLERS[sampling.sampler].title + (" on the prior alone" if sampling.prior_only else "")
    thinned = f", keeping one in {sampling.thin}" if sampling.thin > 1 else ""
    count = len(posterior.estimate.values.parameters) // chains
    return f"{name}, {chains} chains of {count:,} draws after {sampling.warmup:,} of warm-up{thinned}"


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """The main columns of a posterior's `tidy()`, as text."""
    shown = table[["mean", "sd", "q2.5", "q50", "q97.5"]].map(number)
    return shown.assign(
        rhat=table["rhat"].map("{:.3f}".format),
        **{name: table[name].map("{:.0f}".format) for name in ("ess_bulk", "ess_tail")},
    )


def priors(posterior: PosteriorResult, hidden: Sequence[Name] = ()) -> Section:
    """A line for each prior, with the parameters that have it."""
    left_out, by_prior = set(map(spelled, hidden)), dict[str, list[str]]()
    for name, prior in posterior.sampling.priors:
        by_prior.setdefault(prior, []).append(name)
    lines = [
        f"{', '.join(names[:4])}{f' and {len(names) - 4:,} more' if len(names) > 4 else ''}: {prior}"
        for prior, names in by_prior.items()
        if len(names) > 4 or not left_out.issuperset(names)
    ]
    return Section("Priors", lines=lines)
