"""Counts with penalized smooths, whose smoothness REML chooses, or with autoregressive effects."""

import numpy as np
import pandas as pd
import scipy

from benchmarks.contenders import ours
from benchmarks.contenders.smoothing import bam, gam, glmmtmb_ar1, mgcv_rust, smooths
from benchmarks.data import SEED, Model, outcome
from benchmarks.job import MULTILEVEL, Job, Tolerance, times_the_columns


def curved(model: Model) -> pd.DataFrame:
    """A wave, a bend, a bump and a straight line, of which the first two also interact a little."""
    rng = np.random.default_rng(SEED)
    x = rng.uniform(size=(4, model.rows))
    eta = 0.6 * np.sin(2 * np.pi * x[0]) + x[1] ** 2 + 0.7 * np.exp(-30 * (x[2] - 0.4) ** 2) + 0.3 * x[3]
    frame = pd.DataFrame(x[: model.numbers].T, columns=model.numeric)
    return frame.assign(y=outcome(model, eta + 0.2 * np.sin(3 * x[0] * x[1]) - 0.5, rng))


def serial(model: Model) -> pd.DataFrame:
    """Series of 50 times, with a correlation of 0.8 between neighbours."""
    rng = np.random.default_rng(SEED)
    effects = scipy.signal.lfilter([0.3], [1, -0.8], rng.normal(size=(model.rows // 50, 50)))
    g, t = np.indices(effects.shape).reshape(2, -1)
    x = rng.normal(size=len(t))
    return pd.DataFrame({"g": g, "t": t, "x1": x, "y": outcome(model, 0.5 + 0.3 * x + effects.ravel(), rng)})


def counts(rows: int, formula: str, numbers: int = 4) -> Model:
    return Model("poisson", rows, numbers, written=formula, source=curved)


FOUR = "y ~ s(x1) + s(x2) + s(x3) + s(x4)"
SERIES = Model("poisson", 20_000, 1, written="y ~ x1 + ar1(t | g)", source=serial)
ROUNDED = Tolerance(estimate=0.3, se=0.05)  # bam rounds each x to 1,000 values, and ignores how the weights move

JOBS = [
    Job("smooths-large", counts(800_000, FOUR), smooths, [bam], 4, times_the_columns(3), ROUNDED),
    Job("smooths-small", counts(500, FOUR), smooths, [gam, mgcv_rust], 2),
    Job("smooths-tensor", counts(50_000, "y ~ te(x1, x2)", 2), smooths, [gam], 2),
    Job("series", SERIES, ours.fit, [glmmtmb_ar1], tolerance=MULTILEVEL),
]
