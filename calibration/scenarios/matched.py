"""Matched sets and choices."""

from functools import partial

import numpy as np
from scipy.special import expit, softmax

import linkfit as lf
from calibration.scenario import Scenario, Trial, of_coefficients, rejects

SLOPES = {"x": 0.7, "exposed": 0.7, "idle": 0.0}
FORMULA = f"y ~ {' + '.join(SLOPES)} + strata(set)"


def rows_in_sets(rng, sets, size):
    codes = np.repeat(np.arange(sets), size)
    x, idle = rng.normal(size=(2, len(codes))) + rng.normal(size=sets)[codes]
    data = {"set": codes, "x": x, "exposed": 1.0 * (rng.random(len(codes)) < 0.4), "idle": idle}
    return data, sum(slope * data[name] for name, slope in SLOPES.items())


def chosen(rng, eta, size):
    utility = rng.gumbel(eta).reshape(-1, size)
    return 1 * (utility == utility.max(axis=1, keepdims=True)).ravel()


def one_case(sets, size, rng):
    data, eta = rows_in_sets(rng, sets, size)
    fit = lf.fit(FORMULA, data | {"y": chosen(rng, eta, size)}, "binomial")
    band, share = fit.predict(interval="confidence"), softmax(eta.reshape(-1, size), axis=1).ravel()
    return of_coefficients(fit, SLOPES, shares=((share < band["lower"]) | (share > band["upper"])).to_numpy())


def several_cases(sets, size, rng):
    """Each set has a risk of its own, and so its own number of events."""
    data, eta = rows_in_sets(rng, sets, size)
    y = rng.binomial(1, expit(eta + rng.normal(size=sets)[data["set"]]))
    return of_coefficients(lf.fit(FORMULA, data | {"y": y}, "binomial"), SLOPES)


def likelihood_ratio(sets, size, rng):
    data, eta = rows_in_sets(rng, sets, size)
    data["y"] = chosen(rng, eta, size)
    fits = (lf.fit(formula, data, "binomial") for formula in (FORMULA, FORMULA.replace(" + idle", "")))
    return Trial({"lf.anova": rejects(lf.anova(*fits).pvalue)})


def repeated_choices(people, rng):
    """Each person makes six choices among three, and likes or dislikes `idle`, which on average does nothing."""
    data, eta = rows_in_sets(rng, 6 * people, 3)
    data["person"] = data["set"] // 6
    data["y"] = chosen(rng, eta + rng.normal(size=people)[data["person"]] * data["idle"], 3)
    return of_coefficients(lf.fit(FORMULA, data, "binomial", cluster="person"), {"idle": 0.0})


SCENARIOS = [
    Scenario("20 pairs", partial(one_case, 20, 2), 500, conservative=["coefficients", "shares"]),
    Scenario("100 pairs", partial(one_case, 100, 2), 500),
    Scenario("25 sets of a case and 3 controls", partial(one_case, 25, 4), 500),
    Scenario("200 choices among 4", partial(one_case, 200, 4), 500, quick=500),
    Scenario("4 sets of 30, with any number of cases", partial(several_cases, 4, 30), 500),
    Scenario("100 sets of 4, with any number of cases", partial(several_cases, 100, 4), 500),
    Scenario("A likelihood ratio, 25 sets of 4", partial(likelihood_ratio, 25, 4), 800),
    Scenario("40 people's choices, clustered", partial(repeated_choices, 40), 800),
]
