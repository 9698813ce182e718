"""Penalized smooths of counts, with their smoothness chosen by REML."""

import numpy as np
import pandas as pd

from benchmarks.contenders.smoothing import bam, gam, mgcv_rust, smooths
from benchmarks.data import SEED, Model, outcome
from benchmarks.job import Job, Tolerance, times_the_columns


def curved(model: Model) -> pd.DataFrame:
    """A wave, a bend, a bump and a straight line, of which the first two also interact a little."""
    rng = np.random.default_rng(SEED)
    x = rng.uniform(size=(4, model.rows))
    eta = 0.6 * np.sin(2 * np.pi * x[0]) + x[1] ** 2 + 0.7 * np.exp(-30 * (x[2] - 0.4) ** 2) + 0.3 * x[3]
    frame = pd.DataFrame(x[: model.numbers].T, columns=model.numeric)
    return frame.assign(y=outcome(model, eta + 0.2 * np.sin(3 * x[0] * x[1]) - 0.5, rng))


def counts(rows: int, formula: str, numbers: int = 4) -> Model:
    return Model("poisson", rows, numbers, written=formula, source=curved)


FOUR = "y ~ s(x1) + s(x2) + s(x3) + s(x4)"
ROUNDED = Tolerance(estimate=0.3, se=0.05)  # bam rounds each x to 1,000 values, and ignores how the weights move

JOBS = [
    Job("smooths-large", counts(800_000, FOUR), smooths, [bam], 4, times_the_columns(3), ROUNDED),
    Job("smooths-small", counts(500, FOUR), smooths, [gam, mgcv_rust], 2),
    Job("smooths-tensor", counts(50_000, "y ~ te(x1, x2)", 2), smooths, [gam], 2),
]
