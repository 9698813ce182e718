"""Generalized linear models, from a frame in memory, with standard errors."""

from benchmarks.contenders import ours, peers
from benchmarks.data import Model, with_text
from benchmarks.job import Job, times_the_columns

LEAN = times_the_columns(1.25)
FOUR_FACTORS = Model("poisson", 1_000_000, numbers=2, factors={"a": 8, "b": 30, "c": 100, "d": 600}, intercept=1)
SMALL = Model("poisson", 200, numbers=3, factors={"g": 4}, source=with_text)

JOBS = [
    Job("logit", Model("binomial", 1_000_000, 50), ours.fit, [peers.sklearn_lbfgs], 8, LEAN),
    Job("poisson-factors", FOUR_FACTORS, ours.fit, [peers.glum, peers.pyfixest], 12, LEAN),
    Job("negbin", Model("negbin", 500_000, 20), ours.fit, [peers.rustystats, peers.statsmodels], 30, LEAN),
    Job("small", SMALL, ours.fit, [peers.glmm], 1),
]
