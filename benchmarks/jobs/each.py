"""Thousands of small fits: `lf.fit_each` against the fastest library for one small fit, in a loop."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.contenders.many import fit_each, glmm_loop
from benchmarks.data import SEED, Model, labelled, simulate
from benchmarks.job import Job


def equal_sets(model: Model) -> pd.DataFrame:
    """5,000 sets in a million rows, one after another, with text ids."""
    return simulate(model).assign(set=labelled(np.arange(model.rows) // 200, -(-model.rows // 200)).astype("str"))


def unequal_sets(model: Model) -> pd.DataFrame:
    """Sets of about 40 to 1,500 rows, shuffled."""
    rng = np.random.default_rng(SEED)
    shares = 40 + rng.exponential(160, model.rows // 200)
    return simulate(model).assign(set=rng.choice(len(shares), model.rows, p=shares / shares.sum()))


POISSON = Model("poisson", 1_000_000, numbers=3, source=equal_sets)

JOBS = [
    Job("poisson", POISSON, fit_each, [glmm_loop], 5),
    Job("poisson-unequal", replace(POISSON, numbers=6, source=unequal_sets), fit_each, [glmm_loop], 5),
    Job("logit", replace(POISSON, family="binomial"), fit_each, [glmm_loop], 5),
    Job("negbin", replace(POISSON, family="negbin", rows=400_000), fit_each),
]
