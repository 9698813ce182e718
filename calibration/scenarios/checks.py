"""Checks of a model that is right."""

from functools import partial

import numpy as np
from scipy.special import expit

import linkfit as lf
from calibration.scenario import Scenario, Trial, rejects

DISPERSION, ZEROS = "overdispersion()", "zeros in check()"


def dispersion_of(fit):
    return Trial({DISPERSION: rejects(fit.overdispersion().pvalue)})


def poisson(mean, rows, rng):
    x, time = rng.normal(size=rows), rng.uniform(0.005, 2, rows)
    data = {"x": x, "time": time, "y": rng.poisson(mean * time * np.exp(0.3 * x))}
    return dispersion_of(lf.fit("y ~ x", data, "poisson", exposure="time"))


def binomial(intercept, rows, rng):
    x, n = rng.normal(size=rows), rng.integers(2, 9, rows)
    data = {"x": x, "n": n, "k": rng.binomial(n, expit(intercept + x))}
    return dispersion_of(lf.fit("cbind(k, n - k) ~ x", data, "binomial"))


def multinomial(rng):
    x = rng.normal(size=100)
    odds = np.exp([0 * x, x - 1, -3 - 0.5 * x]).T
    counts = rng.multinomial(rng.integers(2, 9, 100), odds / odds.sum(axis=1, keepdims=True))
    return dispersion_of(lf.fit("cbind(p, q, r) ~ x", dict(zip("pqr", counts.T, strict=True), x=x), "multinomial"))


def with_own_spread(family, rng):
    x = rng.normal(size=400)
    unseen = rng.gamma(2, 0.5, 400) if family == "negbin" else rng.random(400) < 0.7
    counts = rng.poisson(np.exp(x - 1) * unseen)
    return dispersion_of(lf.fit("y ~ x", {"x": x, "y": counts}, family))


def fixed_effects(family, rng):
    g, x = np.repeat(np.arange(60), 4), rng.normal(size=240)
    eta = 0.3 * x + rng.normal(0.3, 0.5, 60)[g]
    if family == "poisson":
        fit = lf.fit("y ~ x + C(g)", {"x": x, "g": g, "y": rng.poisson(np.exp(eta))}, family)
    else:
        fit = lf.fit("cbind(k, 4 - k) ~ x + C(g)", {"x": x, "g": g, "k": rng.binomial(4, expit(eta - 1))}, family)
    return Trial({**dispersion_of(fit).alarms, ZEROS: rejects(fit.check(20)["pvalue"]["zeros"])})


SCENARIOS = [
    Scenario("Poisson, mean 20, 15 rows", partial(poisson, 20, 15)),
    Scenario("Poisson, mean 1, 50 rows", partial(poisson, 1, 50)),
    Scenario("Poisson, mean 0.05, 3,000 rows", partial(poisson, 0.05, 3000)),
    Scenario("Poisson, mean 0.01, 2,000 rows", partial(poisson, 0.01, 2000), conservative=[DISPERSION]),
    Scenario("binomial, 30 rows", partial(binomial, 0, 30)),
    Scenario("binomial, rare events, 1,000 rows", partial(binomial, -5, 1000)),
    Scenario("multinomial with a rare category, 100 rows", multinomial),
    Scenario("negbin, 400 rows", partial(with_own_spread, "negbin"), 300, conservative=[DISPERSION]),
    Scenario("zero-inflated, 400 rows", partial(with_own_spread, "zero_inflated_poisson"), 200, [DISPERSION]),
    Scenario("Poisson, 60 fixed effects of 4 rows", partial(fixed_effects, "poisson"), 600, conservative=[ZEROS]),
    Scenario("binomial, 60 fixed effects of 4 rows", partial(fixed_effects, "binomial"), 600, conservative=[ZEROS]),
]
