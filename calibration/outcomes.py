"""Simulated predictors and outcomes that several groups of scenarios share."""

import numpy as np
from scipy.special import expit

SLOPES = {"a": 0.3, "b": -0.2, "c": 0.0, "d": 0.0}
TERMS = " + ".join(SLOPES)


def predictors(rng: np.random.Generator, rows: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Standard normal columns for `SLOPES`, and their sum with those slopes."""
    columns = dict(zip(SLOPES, rng.normal(size=(len(SLOPES), rows)), strict=True))
    return columns, sum(slope * columns[name] for name, slope in SLOPES.items())


def _negbin(rng, eta):
    return rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, len(eta)))


def _quasipoisson(rng, eta):
    return rng.poisson(rng.gamma(np.exp(2 + eta), 1))


def _betabinomial(rng, eta):
    return rng.binomial(10, rng.beta(5 * expit(eta), 5 * expit(-eta))) / 10


# For each family, an outcome that follows it under the default link (the log for the gamma), given the predictor.
OUTCOMES = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta - 0.5)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "quasipoisson": _quasipoisson,
    "negbin": _negbin,
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta) / 4),
    "student_t": lambda rng, eta: eta + rng.standard_t(4, len(eta)),
    "betabinomial": _betabinomial,
    "ordinal": lambda rng, eta: np.digitize(rng.logistic(eta), [-1, 0, 1]),
}
