"""Families whose spread is estimated with the coefficients, with standard errors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.contenders import ours
from benchmarks.contenders.r import r
from benchmarks.data import SEED, Model, simulate
from benchmarks.job import MULTILEVEL, Job, Tolerance, times_the_columns


def amounts(model: Model) -> pd.DataFrame:
    return simulate(replace(model, family="tweedie"))


def shares(model: Model) -> pd.DataFrame:
    """Counts out of 20, smoothed into shares strictly between 0 and 1."""
    frame = simulate(replace(model, family="betabinomial"))
    rng, misses = np.random.default_rng(SEED), frame.pop("misses")
    return frame.assign(y=rng.beta(frame["y"] + 1, misses + 1))


def counts(model: Model) -> pd.DataFrame:
    """Counts that are more spread out where x1 is large."""
    frame, rng = simulate(replace(model, family="gamma")), np.random.default_rng(SEED)
    shape = np.exp(2 - 0.5 * frame["x1"])
    return frame.assign(y=rng.poisson(frame["y"] * rng.gamma(shape, 1 / shape)))


PREMIUM = Model("compound_poisson", 100_000, numbers=8, source=amounts)
BETA = Model("beta", 200_000, numbers=8, source=shares)
SPREAD = Model("negbin", 200_000, groups={"g": 2_000}, options={"dispersion": "x1", "quadrature": 1}, source=counts)

MEAN = "coef(summary(m))$cond"
BOTH = f"rbind({MEAN}, `rownames<-`(coef(summary(m))$disp, paste('theta', rownames(coef(summary(m))$disp))))"
tw = r("mgcv", "gam(f, tw(), d, method = 'ML')", "summary(m)$p.table")
betareg = r("betareg", "betareg(f, d)", "cbind(coef(m, 'mean'), sqrt(diag(vcov(m, 'mean'))))")
glmmtmb_beta = r("glmmTMB", "glmmTMB(f, d, beta_family)", MEAN)
glmmtmb_negbin = r("glmmTMB", "glmmTMB(f, d, nbinom2, dispformula = ~x1)", BOTH)

# mgcv and betareg take their errors from the expected information.
EXPECTED = Tolerance(se=0.03)

JOBS = [
    Job("compound-poisson", PREMIUM, ours.fit, [tw], 10, times_the_columns(2), EXPECTED),
    Job("beta", BETA, ours.fit, [betareg, glmmtmb_beta], 10, times_the_columns(2), EXPECTED),
    Job("negbin-dispersion", SPREAD, ours.fit, [glmmtmb_negbin], 10, times_the_columns(2), MULTILEVEL),
]
