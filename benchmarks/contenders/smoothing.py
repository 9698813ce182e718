"""Additive models and series. The answers compared for smooths are the linear predictor and its error in a few rows."""

import numpy as np

from benchmarks.clock import Clock
from benchmarks.contenders import ours
from benchmarks.contenders.peers import peer
from benchmarks.contenders.r import r
from benchmarks.job import Answer, Case, Contender

COMPARED_ROWS = 20


@ours.linkfit
def smooths(case: Case, clock: Clock) -> Answer:
    import linkfit as lf

    def fitted() -> lf.Fit:
        fit = lf.fit(case.model.formula, case.frame, case.model.family)
        fit.smooths  # noqa: B018  (the tests are part of the job)
        return fit

    fit = clock(fitted)
    band = fit.predict(case.frame[:COMPARED_ROWS], "link", interval="confidence", level=0.6826895)
    return Answer.of(np.arange(COMPARED_ROWS) + 1, band["estimate"], (band["upper"] - band["lower"]) / 2)


def mgcv(call: str) -> Contender:
    """With cubic regression splines in place of its default thin plates."""
    setup = """f <- as.formula(gsub('s(x', 's(bs = "cr", x', deparse1(f), fixed = TRUE))"""
    table = f"do.call(cbind, predict(m, d[1:{COMPARED_ROWS}, ], se.fit = TRUE))"
    return r("mgcv", call, table, setup)


gam = mgcv("gam(f, poisson, d, method = 'REML')")
bam = mgcv("bam(f, poisson, d, discrete = TRUE, nthreads = 2)")
glmmtmb_ar1 = r("glmmTMB", "glmmTMB(y ~ x1 + ar1(0 + factor(t) | g), d, poisson)", "coef(summary(m))$cond")


@peer("mgcv-rust")
def mgcv_rust(case: Case, clock: Clock) -> Answer:
    """It has a smooth of each number, and no tensor product."""
    from mgcv_rust import Gam

    model, frame = case.model, case.frame
    x, y = frame[model.numeric], frame["y"].to_numpy(float)
    fit = clock(lambda: Gam(model.numeric, family=model.family, method="REML").fit(x, y))
    return Answer.of(np.arange(COMPARED_ROWS) + 1, np.log(fit.predict(x[:COMPARED_ROWS])))
