"""Ordinal, multinomial, robust and zero-heavy outcomes, with standard errors."""

from functools import partial

from benchmarks.contenders import ours, peers, r
from benchmarks.data import Model
from benchmarks.job import Job, times_the_columns

LEAN = times_the_columns(1.25, categories=True)
model = partial(Model, rows=200_000, numbers=20)

JOBS = [
    Job("ordinal", model("ordinal", categories=5), ours.fit, [r.clm], 80, LEAN),
    Job(
        "multinomial", model("multinomial", categories=6), ours.fit, [peers.sklearn_lbfgs, peers.statsmodels], 25, LEAN
    ),
    Job("student-t", model("student_t"), ours.fit, [peers.statsmodels], 5),
    Job("zero-inflated", model("zero_inflated"), ours.fit, [peers.statsmodels], 5),
]
