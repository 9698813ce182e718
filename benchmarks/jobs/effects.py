"""Marginal effects, means and pricing tables with their errors, from a finished fit."""

from benchmarks.contenders import margins, ours, peers
from benchmarks.data import Model
from benchmarks.job import Job, times_the_columns

LOGIT = Model("binomial", 1_000_000, 20)
TRIAL = Model("gaussian", 1_000_000, numbers=2, factors={"g": 50})
TARIFF = Model("poisson", 1_000_000, numbers=2, factors={"a": 8, "b": 12, "c": 22, "d": 6}, intercept=-2)
TWO_PREDICTS = 0.5

JOBS = [
    Job("margins", LOGIT, ours.marginal_effects, [peers.get_margeff], 3, times_the_columns(1.25)),
    Job("margins-levels", Model("binomial", 160_000, numbers=2, factors={"g": 8_000}), ours.marginal_effects),
    Job("means-pairs", TRIAL, margins.means_and_pairs, [margins.emmeans], 10),
    Job("relativities", TARIFF, margins.relativities, [margins.predict], TWO_PREDICTS),
    Job("actual-expected", TARIFF, margins.by_level, [margins.predict], TWO_PREDICTS),
    Job("lift", TARIFF, margins.lift, [margins.predict], TWO_PREDICTS),
    Job("gini", TARIFF, margins.gini, [margins.predict], TWO_PREDICTS),
]
