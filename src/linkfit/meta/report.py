"""A meta-analysis in words, symbols and sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from linkfit.meta.figures import pooled
from linkfit.meta.summary import reading
from linkfit.model.parameter_table import spelled
from linkfit.present import intervals, wording
from linkfit.present.report.page import Story
from linkfit.present.wording import Interval

_BIVARIATE = [
    "events in control ~ Binomial(total, p),  logit(p) = level − effect / 2",
    "events in treated ~ Binomial(total, p),  logit(p) = level + effect / 2",
    "(level, effect) ~ Normal((mean_level, mean_effect), Σ), for each study",
]
_NORMAL = ["estimate ~ Normal(effect, se)", "effect ~ Normal(mean_effect, sd_effect), for each study"]


def story(result: Any) -> Story:
    studies, count = result.review, len(result.model.groupings[0].levels)
    if studies.bivariate:
        words = ["Each study has its own level of risk and its own effect, and the two may go together."]
    else:
        words = ["Each study has its own effect, which its estimate measures with a known standard error."]
    if studies.from_counts:
        words.append("An effect is a log odds ratio, treated against control.")
    symbols = list(_BIVARIATE if studies.bivariate else _NORMAL)
    if studies.moderators:
        symbols.append(f"the means move with {wording.joined(list(studies.moderators))}")
    return Story(
        f"Meta-analysis of {count:,} studies",
        "Bivariate model" if studies.bivariate else "Normal approximation",
        [*words, *reading(result)],
        symbols,
        "The studies are taken as a fair sample: any that were run and not published may change the picture.",
        list(_sentences(result)),
    )


def _mean_effect(result: Any) -> Iterator[str]:
    studies = result.review
    if not result.reaches_zero():
        yield (
            "The mean effect is that at moderators of 0, which is outside their range in these studies. "
            "To have it read out, subtract a typical value from each."
        )
        return
    where = {"mean_effect": "On average", "new_effect": "In a study yet to be run"}
    baseline = " with moderators of 0" if studies.moderators else ""
    for name, *values in pooled(result, 0.95).itertuples():
        if not np.isfinite(values[0]):
            yield "The mean effect has no finite estimate. See the checks."
        elif studies.from_counts:
            size, limits = wording.ratio(Interval(*np.exp(values)))
            yield (
                f"{where[name]}{baseline}, the odds of the event are {size} with treatment "
                f"{wording.than(size)} without ({limits})."
            )
        else:
            yield f"{where[name]}{baseline}, the effect is {wording.with_bounds(Interval(*values))}."
    if intervals.is_sampled(result):
        mean, new = (wording.chance(each) for each in result.probability_of_benefit())
        claim = "treatment makes the event rarer" if studies.from_counts else "the effect is below 0"
        yield f"The probability that {claim} is {mean} on average, and {new} in a new study."


def _sentences(result: Any) -> Iterator[str]:
    studies, table = result.review, result.model.parameter_table
    yield from _mean_effect(result)
    spread = wording.with_bounds(Interval(*intervals.spreads(result, 0.95).loc["sd_effect"]))
    effects = "log odds ratios" if studies.from_counts else "effects"
    yield f"The standard deviation of the studies' true {effects} is {spread}."
    if not studies.bivariate:
        yield f"Of the variance in a typical study's estimate, {result.i_squared:.0%} lies between studies (I²)."
    moderating = np.flatnonzero([spelled(name).startswith("mean_effect:") for name in table.names])
    for name, *values in intervals.coefficients(result, moderating, 0.95).dropna(subset="estimate").itertuples():
        yield f"In the effect, {name.partition(':')[2]} has a coefficient of {wording.with_bounds(Interval(*values))}."
