"""Effective draws per second of the worst parameter, warm-up included; and the wait in a new process."""

import io
from collections.abc import Callable
from functools import partial

import pandas as pd

from benchmarks.clock import Clock
from benchmarks.contenders import nutpie, ours
from benchmarks.contenders.scripts import output_of, python_script
from benchmarks.data import Model, bundled
from benchmarks.job import MONTE_CARLO, Answer, Case, Job

OPTIONS = {
    "control": ("control_deaths", "control_total"),
    "treated": ("treated_deaths", "treated_total"),
    "priors": "flat",
    "seed": 1,
}
SCRIPT = f"""
import sys, linkfit as lf
posterior = lf.meta_analysis(sys.argv[1], **{OPTIONS})
str(posterior.summary())
print(posterior.tidy()[["mean", "sd"]].to_csv())
"""


@ours.linkfit
def meta_analysis(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    return Answer.of_posterior(clock(lambda: lf.meta_analysis(case.frame, **OPTIONS).tidy()))


def from_lme4(name: str, outcome: str, terms: str, **groups: str) -> Callable[[Model], pd.DataFrame]:
    """One of lme4's data sets, which needs R, with its design's columns as x1, x2, and so on."""
    columns = f"y = {outcome}, {', '.join(f'{new} = {old}' for new, old in groups.items())}"
    script = f"with(lme4::{name}, write.csv(data.frame(model.matrix(~ {terms})[, -1], {columns}), row.names = FALSE))"

    def read(model: Model) -> pd.DataFrame:
        frame = pd.read_csv(io.StringIO(output_of("Rscript", "-e", script)), dtype=dict.fromkeys(groups, "category"))
        return frame.set_axis([*model.numeric, "y", *groups], axis=1)

    return read


ANGER = from_lme4("VerbAgg", "as.integer(r2 == 'Y')", "scale(Anger) + Gender + btype + situ", person="id", item="item")
TICKS = from_lme4("grouseticks", "TICKS", "YEAR + scale(HEIGHT)", brood="BROOD", chick="INDEX", place="LOCATION")
CROSSED = Model("binomial", 7_584, 5, groups={"person": 316, "item": 24}, source=ANGER)
NESTED = Model("poisson", 403, 3, groups={"brood": 118, "chick": 403, "place": 63}, source=TICKS)
TRIALS = Model("binomial", 22, source=lambda model: bundled("betablockers"))
SLOPES = Model("negbin", 20_000, groups={"g": 500}, slope=True)
job = partial(Job, tolerance=MONTE_CARLO)


def new_process(name: str, speedup: float, first_run: bool) -> Job:
    script = partial(python_script, first_run=first_run)
    return job(name, TRIALS, script("linkfit", SCRIPT), [script("nutpie", nutpie.META_ANALYSIS_SCRIPT)], speedup)


JOBS = [
    job("betablockers", TRIALS, meta_analysis, [nutpie.meta_analysis], 8),
    job("logit", Model("binomial", 10_000, 20), ours.sample, [nutpie.sample], 15),
    job("negbin-slopes", SLOPES, ours.sample, [nutpie.sample], 3),
    job("verbagg", CROSSED, ours.sample, [nutpie.sample], 3),
    job("grouseticks", NESTED, ours.sample, [nutpie.sample], 3),
    new_process("cold-cached", 5, first_run=False),
    new_process("cold-first-run", 1, first_run=True),
]
