"""Effective draws per second of the worst parameter, warm-up included; and the wait in a new process."""

from functools import partial

from benchmarks.clock import Clock
from benchmarks.contenders import nutpie, ours
from benchmarks.contenders.scripts import python_script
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
    new_process("cold-cached", 5, first_run=False),
    new_process("cold-first-run", 1, first_run=True),
]
