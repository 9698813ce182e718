"""Families whose spread is estimated with the coefficients."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit

import linkfit as lf
from calibration.scenario import Scenario, of_coefficients

SLOPES = {"x": 0.4, "z": 0.0}


def predictors(rows, rng):
    return {"x": rng.normal(size=rows), "z": rng.normal(size=rows)}


def one_formula(family, rows, rng):
    data = predictors(rows, rng)
    eta = 0.5 + 0.4 * data["x"]
    mean = np.exp(eta)
    draws = {
        "negbin1": lambda: rng.negative_binomial(mean / 1.5, 0.4),
        "beta": lambda: rng.beta(10 * expit(eta), 10 * expit(-eta)),
        "truncated_poisson": lambda: stats.poisson.ppf(rng.uniform(np.exp(-mean), 1), mean),
        "compound_poisson": lambda: rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
    }
    return of_coefficients(lf.fit("y ~ x + z", data | {"y": draws[family]()}, family), SLOPES)


def sequential(rng):
    data = predictors(60, rng)
    passed = rng.random((3, 60)) < expit(0.5 + 0.4 * data["x"])
    return of_coefficients(
        lf.fit("y ~ x + z", data | {"y": passed.cumprod(axis=0).sum(axis=0)}, lf.Ordinal(kind="sequential")), SLOPES
    )


def with_dispersion(family, rows, rng):
    data = predictors(rows, rng)
    mean, spread = np.exp(1.5 + 0.4 * data["x"]), np.exp(0.5 + 0.3 * data["z"])
    y = (
        rng.normal(np.log(mean), spread)
        if family == "gaussian"
        else rng.negative_binomial(spread, spread / (spread + mean))
    )
    fit = lf.fit("y ~ x + z", data | {"y": y}, family, dispersion="z")
    return of_coefficients(fit, SLOPES | {("sigma" if family == "gaussian" else "theta", "z"): 0.3})


def weighted_gamma(rng):
    data, groups, claims = predictors(120, rng), np.arange(120) % 12, rng.integers(5, 60, 120)
    mean = np.exp(0.4 * data["x"] + rng.normal(0, 0.3, 12)[groups])
    data |= {"g": groups, "claims": claims, "y": rng.gamma(claims, mean / claims)}
    return of_coefficients(lf.fit("y ~ x + z + (1 | g)", data, "gamma", weights="claims"), SLOPES)


SCENARIOS = [
    Scenario("negbin1, 60 rows", partial(one_formula, "negbin1", 60)),
    Scenario("beta, 50 rows", partial(one_formula, "beta", 50)),
    Scenario("beta, 300 rows", partial(one_formula, "beta", 300), quick=750),
    Scenario("truncated Poisson, 40 rows", partial(one_formula, "truncated_poisson", 40)),
    Scenario("compound Poisson, 80 rows", partial(one_formula, "compound_poisson", 80), 600),
    Scenario("sequential ordinal, 60 rows", sequential),
    Scenario("Gaussian with dispersion=, 80 rows", partial(with_dispersion, "gaussian", 80)),
    Scenario("negbin with dispersion=, 150 rows", partial(with_dispersion, "negbin", 150)),
    Scenario("weighted gamma, 12 groups of 10", weighted_gamma, 400),
]
