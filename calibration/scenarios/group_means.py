"""The confidence interval of a group's own mean."""

from functools import partial

import numpy as np
from scipy.special import expit

import linkfit as lf
from calibration.scenario import Scenario, Trial

MISSED = "predict(interval='confidence')"


def missed(formula, data, eta, family="gaussian"):
    band = lf.fit(formula, data, family).predict(type="link", interval="confidence")
    return Trial({MISSED: ((eta < band["lower"]) | (eta > band["upper"])).to_numpy()})


def intercepts(family, groups, size, spread, rng):
    g = np.repeat(np.arange(groups), size)
    eta = 0.5 + rng.normal(0, spread, groups)[g]
    if family == "gaussian":
        y = rng.normal(eta)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    return missed("y ~ (1 | g)", {"y": y, "g": g}, eta, family)


def slopes(rng):
    g, x = np.divmod(np.arange(50), 5)
    eta = rng.normal(0, 1, 10)[g] + rng.normal(0.5, 0.4, 10)[g] * x
    return missed("y ~ x + (x | g)", {"y": rng.normal(eta), "x": x, "g": g}, eta)


def two_factors(are_crossed, rng):
    """Six levels of `a`, and four of `b`: the same four in each, or four others."""
    cell = np.repeat(np.arange(24), 1 if are_crossed else 3)
    a, b = cell // 4, cell % 4 if are_crossed else cell
    eta = rng.normal(0, 0.8, 6)[a] + rng.normal(0, 0.8, 24)[b]
    return missed("y ~ (1 | a) + (1 | b)", {"y": rng.normal(eta), "a": a, "b": b}, eta)


SCENARIOS = [
    Scenario("linear, 8 groups of 3", partial(intercepts, "gaussian", 8, 3, 0.8), 400),
    Scenario("linear, 5 groups of 8", partial(intercepts, "gaussian", 5, 8, 0.8), 500),
    Scenario("linear, 20 groups of 4", partial(intercepts, "gaussian", 20, 4, 0.5), 300),
    Scenario("linear, 8 groups that barely differ", partial(intercepts, "gaussian", 8, 3, 0.3), 300, [MISSED]),
    Scenario("linear with varying slopes, 10 groups of 5", slopes, 200),
    Scenario("linear, 6 levels crossed with 4", partial(two_factors, True), 250),
    Scenario("linear, 24 groups nested in 6", partial(two_factors, False), 200),
    Scenario("Poisson, 8 groups of 3", partial(intercepts, "poisson", 8, 3, 0.7), 250),
    Scenario("logit, 12 groups of 10", partial(intercepts, "binomial", 12, 10, 1.0), 250),
]
