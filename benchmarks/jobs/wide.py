"""Fits with so many coefficients that summing the information is nearly all the work."""

from benchmarks.contenders import ours, peers
from benchmarks.data import Model
from benchmarks.job import Job

JOBS = [
    Job("logit", Model("binomial", 20_000, 1_500), ours.fit, [peers.sklearn_lbfgs], 3),
    Job("multinomial", Model("multinomial", 100_000, 15, categories=50), ours.fit, [peers.sklearn_lbfgs], 3),
]
