"""The sections that the summaries of all kinds of meta-analysis share."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from linkfit.errors import listing
from linkfit.meta.synthesis import Synthesis, SynthesisFit, SynthesisPosterior
from linkfit.model.omissions import describe_omissions
from linkfit.present import fit_summary, posterior_summary
from linkfit.present.summary import Section, Summary, number, number_table, p_equals
from linkfit.results.notes import Remark

# With fewer studies or clusters than this, z intervals of a random-effects fit miss too often: see docs/calibration.md.
# Maximum likelihood needs more, since it also underrates the spread.
_ENOUGH_FOR_Z, _ENOUGH_FOR_Z_BY_ML = 25, 40


def counted(count: int) -> str:
    """Such as "13 studies"."""
    return f"{count:,} {'study' if count == 1 else 'studies'}"


def with_limits(values: Sequence[float]) -> str:
    """Such as "0.489 (95% interval 0.330 to 0.726)"."""
    estimate, lower, upper = (number(value, 3) if value else "0" for value in values)
    return estimate if math.isnan(values[1]) else f"{estimate} (95% interval {lower} to {upper})"


def q_test(found: pd.Series, prefix: str = "") -> str:
    """Cochran's test in words, from a row with `q`, and with `df` and `pvalue` under this prefix."""
    return f"Q = {found['q']:.2f} on {found[f'{prefix}df']:,.0f} df, {p_equals(found[f'{prefix}pvalue'])}"


def too_few_for_z(result: Synthesis, count: int, units: str, cure: str) -> list[Remark]:
    """A sentence for a fit whose z intervals take an estimated spread as known, if it has too few units for that."""
    plan = result.review.plan
    enough = _ENOUGH_FOR_Z_BY_ML if plan.method == "ml" else _ENOUGH_FOR_Z
    if count >= enough or plan.is_common or plan.is_sampled or plan.test != "z":
        return []
    finding = f"With only {count} {units}, z intervals tend to be too narrow: they take the spread as known."
    return [Remark(finding, f"Use {cure}.")]


def summarize(
    result: Synthesis,
    heading: Sequence[str],
    findings: Sequence[Section],
    notes: Sequence[str | Remark],
    hidden: Sequence[str] = (),
) -> Summary:
    """The heading, the parameters that are not `hidden`, what the analysis finds, and how it read the data."""
    lines = [*describe_omissions(result.omitted), *map(str, notes)]
    if result.aliased:
        lines.append(f"Not estimated, because the moderators before them explain them: {listing(result.aliased)}.")
    if isinstance(result, SynthesisFit):
        plan = result.review.plan
        method = fit_summary.method_of(result) if result.model.groupings or plan.is_exact else "common effect"
        shown = ~np.isin(result.coef.index, hidden)
        estimates = [fit_summary.coefficient_section(result, shown, [])]
        if result.model.groupings and not plan.is_common:
            note = [] if result.spread_method() == "profile" else [fit_summary.spread_note(result)]
            estimates.append(Section("Spread between studies", number_table(result.spread_intervals()), note))
        closing = [Section(lines=[*fit_summary.likelihood(result), *lines, *result.remarks])]
    else:
        assert isinstance(result, SynthesisPosterior)
        method, table = posterior_summary.method_of(result), result.tidy().drop(list(hidden))
        note = ["Each study's own values are in tidy()."] if hidden else []
        estimates = [Section("Posterior", posterior_summary.formatted(table), note)]
        closing = [posterior_summary.priors(result), Section(lines=[*lines, result.verdict()])]
    return Summary([Section(lines=[*heading, f"Method: {method}"]), *estimates, *findings, *closing])
