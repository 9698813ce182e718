"""Average marginal effects with standard errors, from a finished fit."""

from benchmarks.contenders import ours, peers
from benchmarks.data import Model
from benchmarks.job import Job, times_the_columns

LOGIT = Model("binomial", 1_000_000, 20)

JOBS = [Job("margins", LOGIT, ours.marginal_effects, [peers.get_margeff], 3, times_the_columns(1.25))]
