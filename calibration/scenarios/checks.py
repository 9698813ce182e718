"""Checks of a model that is right."""

from functools import partial

import numpy as np
from scipy.special import expit

import linkfit as lf
from calibration.scenario import Scenario, Trial, rejects
from linkfit.present.figures.checks import BINNED
from linkfit.present.fitted_sample import FittedSample
from linkfit.present.report.binned import binned_test

DISPERSION, ZEROS, BINS = "overdispersion()", "zeros in check()", "the report's binned residuals"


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


def straight_predictors(family, rows, predictors, intercept, rng, tied_by=None):
    """Half of the predictors are skewed. `tied_by` is "group" or "cluster" if each ten rows share an effect."""
    data = {f"x{j}": rng.exponential(size=rows) - 1 if j % 2 else rng.normal(size=rows) for j in range(predictors)}
    formula, eta = f"y ~ {' + '.join(data)}", intercept + sum(data.values()) * 0.6 / predictors**0.5
    data["g"] = np.arange(rows) // 10
    if tied_by:
        eta += rng.normal(0, 0.7, rows // 10)[data["g"]]
    outcomes = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "ordinal": lambda: np.digitize(rng.logistic(eta), [-1, 1]),
    }
    data["y"] = outcomes[family]()
    options = {"cluster": "g"} if tied_by == "cluster" else {}
    fit = lf.fit(formula + " + (1 | g)" * (tied_by == "group"), data, family, **options)
    return Trial({BINS: rejects(binned_test(FittedSample(fit, BINNED)).pvalue)})


def binned(name, *setting, **options):
    """The check shares its level out among tests that overlap, so it may raise fewer alarms."""
    return Scenario(f"bins: {name}", partial(straight_predictors, *setting, **options), 400, conservative=[BINS])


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
    binned("logistic, 4 predictors, 1,000 rows", "binomial", 1000, 4, 0),
    binned("logistic, rare events, 1,000 rows", "binomial", 1000, 4, -4),
    binned("Poisson, 12 predictors, 300 rows", "poisson", 300, 12, -1),
    binned("Gaussian, 2 predictors, 40 rows", "gaussian", 40, 2, 0),
    binned("ordinal, 2 predictors, 300 rows", "ordinal", 300, 2, 0),
    binned("Gaussian, 30 groups", "gaussian", 300, 2, 0, tied_by="group"),
    binned("Gaussian, 30 clusters", "gaussian", 300, 2, 0, tied_by="cluster"),
]
