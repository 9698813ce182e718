"""The summary of one model that was fitted to each level of a column."""

from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import listing
from linkfit.present.summary import Section, Summary, number
from linkfit.results.each import EachResult

DISCOVERY_RATE = 0.05
_MOST_TERMS = 40


def summarize_each(fits: EachResult[Any]) -> Summary:
    """A row for each term: the quartiles of its estimates over the levels, and the counts of discoveries."""
    table, nobs = fits.tidy(), fits.nobs
    terms, found = table.index.codes[1], table["qvalue"] < DISCOVERY_RATE
    finite = table["estimate"].where(np.isfinite(table["estimate"])).groupby(terms)
    columns = {
        "Levels": finite.count().map("{:,}".format),
        **{name: finite.quantile(share).map(number) for name, share in (("25%", 0.25), ("Median", 0.5), ("75%", 0.75))},
        "Negative": (found & (table["estimate"] < 0)).groupby(terms).sum().map("{:,}".format),
        "Positive": (found & (table["estimate"] > 0)).groupby(terms).sum().map("{:,}".format),
    }
    by_term = pd.DataFrame(columns).set_axis(table.index.levels[1])
    sizes = " to ".join(f"{size:,}" for size in sorted({nobs.min(), nobs.max()}))
    heading = [
        f"Formula: {fits.formula}",
        f"Family: {fits.family.name}, link: {fits.family.curve}",
        f"Fits: {len(fits):,} levels of {fits.by!r}, with {sizes} observations each",
    ]
    legend = [
        f"Levels counts the finite estimates. Negative and Positive count those with a q-value below {DISCOVERY_RATE}. "
        "tidy() has each level's."
    ]
    if len(by_term) > _MOST_TERMS:
        legend.append(f"{len(by_term) - _MOST_TERMS:,} more terms are not listed.")
    troubles = {"No fit": (fits.failed, "failed"), "Warnings": (fits.warnings, "warnings")}
    notes = [f"{kind} in {len(some):,}: {listing(some)}. See .{at}." for kind, (some, at) in troubles.items() if some]
    if fits.n_dropped:
        notes.append(f"Rows left out for having no {fits.by!r}: {fits.n_dropped:,}.")
    estimates = Section("Estimates across the levels", by_term[:_MOST_TERMS], legend)
    return Summary([Section(lines=heading), estimates, Section(lines=notes)])
