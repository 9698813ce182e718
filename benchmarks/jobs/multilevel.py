"""Group-level terms by Laplace's approximation, with standard errors."""

import pandas as pd

from benchmarks.contenders import ours, peers, r
from benchmarks.data import Model, bundled
from benchmarks.job import MULTILEVEL, Job, under_gigabytes


def cattle(model: Model) -> pd.DataFrame:
    return bundled("cbpp").assign(period=lambda herds: "p" + herds["period"].astype(str))


LAPLACE = {"quadrature": 1}
CROSSED = Model("binomial", 60_000, groups={"subject": 1_500, "item": 120}, options=LAPLACE)
SLOPES = Model("poisson", 1_000_000, groups={"g": 50_000}, slope=True, options=LAPLACE)
HERDS = "cbind(incidence, size - incidence) ~ period + (1 | herd)"
CATTLE = Model("binomial", 56, written=HERDS, source=cattle, options=LAPLACE)

JOBS = [
    Job("crossed", CROSSED, ours.fit, [peers.glmm], 2, tolerance=MULTILEVEL),
    Job("slopes", SLOPES, ours.fit, [peers.glmm], 2, under_gigabytes(1.5), MULTILEVEL),
    Job("cattle-cold", CATTLE, ours.command_line, [r.lme4_script], 1, tolerance=MULTILEVEL),
]
