"""The elastic net: cross-validated paths of 100 strengths in 10 folds, and one strength with large factors."""

import numpy as np
import pandas as pd

from benchmarks.contenders.penalized import adelie, elastic_net, glmnet_path, glmnet_with_factors, glum
from benchmarks.data import SEED, Model, outcome
from benchmarks.job import Job, Tolerance, times_the_columns

EFFECTS = 20
LEAN = times_the_columns(3)
PATHS = Tolerance(plain=1e-3)  # the libraries stop each point of a path early


def few_effects(model: Model) -> pd.DataFrame:
    """Correlated columns, of which a few matter."""
    rng = np.random.default_rng(SEED)
    x = rng.standard_normal((model.numbers, model.rows)) + 0.5 * rng.standard_normal(model.rows)
    eta = model.intercept + np.resize([1.0, -0.8], EFFECTS) @ x[:EFFECTS] / np.sqrt(EFFECTS)
    frame = pd.DataFrame(x.T, columns=model.numeric, copy=False)
    return frame.assign(y=outcome(model, eta, rng), fold=np.arange(model.rows) % 10)


def path(family: str, rows: int, numbers: int, l1_ratio: float) -> Model:
    return Model(family, rows, numbers, options={"l1_ratio": l1_ratio, "folds": "fold"}, source=few_effects)


ONE = {"l1_ratio": 0.5, "strength": 1e-3}
FACTORS = Model("poisson", 1_000_000, 5, {"a": 3_000, "b": 1_500, "c": 400, "d": 100}, options=ONE)
SQUARE = path("poisson", 600, 300, 1)

JOBS = [
    Job("tall", path("binomial", 30_000, 400, 1), elastic_net, [adelie, glmnet_path("binomial", 1)], 2, LEAN, PATHS),
    Job("factors", FACTORS, elastic_net, [glum, glmnet_with_factors("poisson", **ONE)], 3, LEAN),
    Job("wide", path("poisson", 500, 10_000, 0.5), elastic_net, [adelie, glmnet_path("poisson", 0.5)], 1, LEAN, PATHS),
    # glmnet's defaults are too rough here for the answers to agree.
    Job("square", SQUARE, elastic_net, [glmnet_path("poisson", 1, is_strict=True)], 2, tolerance=PATHS),
]
