"""Multilevel models."""

from functools import partial

import numpy as np
from scipy.special import expit

import linkfit as lf
from calibration.scenario import Scenario, Trial, of_coefficients, rejects

BETWEEN, WITHIN = "a predictor between groups", "a predictor within groups"
SPREAD = 0.5


def grouped(rng, groups, family, size=10):
    """Groups of unequal sizes, with one predictor that varies within them and one that varies only between."""
    g = np.repeat(np.arange(groups), size + np.arange(groups) % 3 * size // 2)
    data = {"g": g, "within": rng.normal(size=len(g)), "between": g % 2}
    eta = 0.5 + rng.normal(0, SPREAD, groups)[g]
    if family == "gaussian":
        return data | {"y": rng.normal(eta)}
    return data | {"y": rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))}


def intercepts(family, groups, rng):
    fit = lf.fit("y ~ within + between + (1 | g)", grouped(rng, groups, family), family)
    is_named = any("too few" in remark and "'between'" in remark for remark in fit.remarks)
    assert is_named == (family != "gaussian" and groups < 25)
    alarms = {BETWEEN: rejects(fit.pvalue["between"]), WITHIN: rejects(fit.pvalue["within"])}
    return Trial(alarms, fit.coef.to_numpy()[1:], fit.se.to_numpy()[1:])


def slopes(groups, rng):
    g, x = np.divmod(np.arange(groups * 8), 8)
    y = rng.normal(0, 1, groups)[g] + rng.normal(0.5, 0.3, groups)[g] * x + rng.normal(size=len(g))
    return of_coefficients(lf.fit("y ~ x + (x | g)", {"y": y, "x": x, "g": g}), {"Intercept": 0, "x": 0.5})


def crossed(rng):
    """Twelve people answer twelve items, which are of three kinds."""
    person, item = np.divmod(np.arange(144), 12)
    y = rng.normal(0, 0.7, 12)[person] + rng.normal(0, 0.5, 12)[item] + rng.normal(size=144)
    fit = lf.fit("y ~ C(kind) + (1 | person) + (1 | item)", {"y": y, "person": person, "item": item, "kind": item % 3})
    return Trial({"F test of the kinds": rejects(fit.wald("C(kind)").pvalue)})


def spread(groups, rng):
    limits = lf.fit("y ~ within + (1 | g)", grouped(rng, groups, "gaussian")).varcomp_intervals().iloc[0]
    return Trial({"profile interval of the spread": not limits["lower"] <= SPREAD <= limits["upper"]})


SCENARIOS = [
    Scenario("linear, 8 groups", partial(intercepts, "gaussian", 8)),
    Scenario("linear, 40 groups", partial(intercepts, "gaussian", 40), 800, quick=800),
    Scenario("linear with varying slopes, 10 groups", partial(slopes, 10), 600),
    Scenario("linear, 12 people crossed with 12 items", crossed, 600),
    Scenario("linear, the spread of 12 groups", partial(spread, 12), 500),
    Scenario("Poisson, 8 groups", partial(intercepts, "poisson", 8), 400, too_small=[BETWEEN]),
    Scenario("Poisson, 40 groups", partial(intercepts, "poisson", 40), 600),
    Scenario("logit, 40 groups", partial(intercepts, "binomial", 40), 600),
]
