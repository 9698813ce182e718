"""Logits whose errors come from a survey's design or from clusters."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.contenders import designs, ours
from benchmarks.data import SEED, Model, simulate
from benchmarks.job import Job


def with_design(model: Model) -> pd.DataFrame:
    """5,000 sampling units in 100 strata, unequal weights, and 50 years."""
    rng = np.random.default_rng(SEED + 1)
    psu, year = (rng.integers(min(levels, model.rows // 10), size=model.rows) for levels in (5000, 50))
    return simulate(model).assign(psu=psu, stratum=psu % 100, year=year, w=rng.lognormal(5, 0.5, model.rows))


DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "psu"}
SURVEY = Model("binomial", 1_000_000, 10, options=DESIGN, source=with_design)
CLUSTERED = replace(SURVEY, rows=700_000, options={"cluster": "psu"})

JOBS = [
    Job("logit-svyglm", SURVEY, ours.fit, [designs.svyglm], 10),
    Job("logit-svy", SURVEY, ours.fit, [designs.svy], 2),
    Job("clusters", CLUSTERED, ours.fit, [designs.plain_fit], 0.5),
    Job(
        "two-way",
        replace(CLUSTERED, options={"cluster": ["psu", "year"]}),
        ours.fit,
        [designs.vcov_cl("psu + year")],
        10,
    ),
]
