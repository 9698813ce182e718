"""Single-level regressions."""

from functools import partial

import numpy as np

import linkfit as lf
from calibration.outcomes import OUTCOMES, SLOPES, TERMS, predictors
from calibration.scenario import Scenario, Trial, of_coefficients, rejects
from linkfit.results.misfit import small_sample

OPTIONS = {"gamma": {"link": "log"}, "betabinomial": {"weights": "n"}}
WITH_Z = ("negbin", "student_t", "betabinomial")  # they take an estimated spread as known
CONSTANTS = {"gaussian": 1.0, "negbin": 2.0, "gamma": 4.0}


def fitted(rng, family, rows):
    columns, eta = predictors(rng, rows)
    data = columns | {"y": OUTCOMES[family](rng, eta), "n": np.full(rows, 10)}
    return lf.fit(f"y ~ {TERMS}", data, family, **OPTIONS.get(family, {}))


def slopes(family, rows, rng):
    fit = fitted(rng, family, rows)
    assert bool(small_sample(fit)) == (family in WITH_Z and rows == SMALL[family])
    return of_coefficients(fit, SLOPES)


def constant(family, rows, rng):
    (name, (_, _, lower, upper)), *_ = fitted(rng, family, rows).aux_intervals().iterrows()
    return Trial({f"interval of {name}": not lower < CONSTANTS[family] < upper})


def terms(family, rows, rng):
    """An unbalanced factor of three levels that changes nothing, alone or with `a`."""
    a, g = rng.normal(size=rows), rng.permutation(np.resize(["p", "p", "q", "r"], rows))
    data = {"a": a, "g": g, "y": OUTCOMES[family](rng, 0.3 * a)}
    fit = lf.fit("y ~ a * g", data, family)
    second, third = (fit.anova(kind)["pvalue"]["g"] for kind in (2, 3))
    tests = {"anova(type=2)": second, "anova(type=3)": third, "drop1()": fit.drop1()["pvalue"].iloc[0]}
    return Trial({name: rejects(pvalue) for name, pvalue in tests.items()})


def profile(rows, rng):
    lower, upper = fitted(rng, "binomial", rows).confint(method="profile", names="a").iloc[0]
    return Trial({"profile interval": not lower < SLOPES["a"] < upper})


def parallel_slopes(rows, rng):
    a = rng.normal(size=rows)
    fit = lf.fit("y ~ a", {"a": a, "y": OUTCOMES["ordinal"](rng, 0.5 * a)}, "ordinal")
    return Trial({"proportional_odds()": rejects(fit.proportional_odds()["pvalue"].iloc[-1])})


SMALL = {"gaussian": 12, "binomial": 60, "poisson": 30, "quasipoisson": 30, "gamma": 30, "ordinal": 60}
SMALL |= dict.fromkeys(WITH_Z, 40)

SCENARIOS = [
    *(
        Scenario(
            f"{family}, {rows} rows",
            partial(slopes, family, rows),
            500,
            too_small=["coefficients"] * (family in WITH_Z),
        )
        for family, rows in SMALL.items()
    ),
    Scenario("negbin, 60 rows", partial(slopes, "negbin", 60), 500),
    Scenario("student_t, 150 rows", partial(slopes, "student_t", 150), 500),
    *(Scenario(f"{family}, 300 rows", partial(slopes, family, 300), 400, quick=400) for family in OUTCOMES),
    *(Scenario(f"{family}, 80 rows", partial(constant, family, 80)) for family in CONSTANTS),
    Scenario("terms of a linear model, 24 rows", partial(terms, "gaussian", 24)),
    Scenario("terms of a Poisson model, 100 rows", partial(terms, "poisson", 100), 1500),
    Scenario("binomial, 100 rows", partial(profile, 100)),
    Scenario("ordinal, 100 rows", partial(parallel_slopes, 100)),
]
