"""Marginal effects, means, pairs and relativities."""

from functools import partial

import numpy as np
from scipy.special import expit

import linkfit as lf
from calibration.scenario import Scenario, Trial, rejects


def misses(table, truth):
    return ((truth < table["lower"]) | (truth > table["upper"])).to_numpy()


def of_effects(table, truth):
    return Trial({"effects": misses(table, truth)}, table["estimate"].to_numpy() - truth, table["se"].to_numpy())


def logit_effects(rows, rng):
    """The truth is that of the rows at hand, which the delta method takes as fixed."""
    x, z, b = rng.normal(size=rows), rng.normal(size=rows), 1.0 * (rng.random(rows) < 0.4)
    eta = 0.6 * x - 0.3 * z
    p = expit(eta + 0.5 * b)
    fit = lf.fit("y ~ x + z + b", {"y": rng.binomial(1, p), "x": x, "z": z, "b": b}, "binomial")
    slope = np.mean(p * (1 - p))
    return of_effects(
        fit.marginal_effects(), np.array([0.6 * slope, -0.3 * slope, np.mean(expit(eta + 0.5) - expit(eta))])
    )


def varying_slope(groups, rng):
    g, x = np.divmod(np.arange(groups * 10), 10)
    y = rng.normal(0, 25, groups)[g] + rng.normal(0, 6, groups)[g] * x + rng.normal(0, 25, len(g))
    return of_effects(lf.fit("y ~ x + (x | g)", {"y": y, "x": x, "g": g}).marginal_effects(), np.zeros(1))


def population_counts(groups, rng):
    """The population's mean count grows with the groups' spread, so the doubt about that counts."""
    g, b = np.divmod(np.arange(groups * 6), 6)
    b = b % 2
    y = rng.poisson(np.exp(1 + 0.5 * b + rng.normal(0, 0.6, groups)[g]))
    fit = lf.fit("y ~ b + (1 | g)", {"y": y, "b": b, "g": g}, "poisson", quadrature=1)
    return of_effects(fit.marginal_effects(), np.array([np.exp(1 + 0.6**2 / 2) * np.expm1(0.5)]))


def layout(family, rows, rng):
    """Five treatments of unequal sizes that do nothing, in two blocks that differ."""
    number = np.arange(rows)
    data = {"f": np.array(list("aabbccdeabc"))[number % 11], "h": np.array(list("uv"))[number % 2]}
    eta = 1 + 0.4 * (number % 2)
    fit = lf.fit(
        "y ~ f + h", data | {"y": rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta))}, family
    )
    alarms = {
        "means": misses(fit.means("f"), 1.2 if family == "gaussian" else np.exp(1.2)),
        "any of Tukey's pairs": rejects(fit.pairs("f")["pvalue"].min()),
        "any of Holm's pairs": rejects(fit.pairs("f", versus="a")["pvalue"].min()),
    }
    return Trial(alarms)


def split_plot(rng):
    plot, b = np.divmod(np.arange(36), 4)
    data = {"plot": plot, "a": plot % 3, "b": b, "y": rng.normal(size=9)[plot] + rng.normal(size=36)}
    fit = lf.fit("y ~ C(a) * C(b) + (1 | plot)", data)
    return Trial(
        {
            f"any of Tukey's pairs {where} plots": rejects(fit.pairs(name)["pvalue"].min())
            for name, where in (("a", "between"), ("b", "within"))
        }
    )


def straight(curve, rng):
    x = rng.gamma(3, size=300)
    fit = lf.fit(f"y ~ {curve}", {"x": x, "y": rng.binomial(1, expit(0.3 * x - 1))}, "binomial")
    ratio = fit.ratios("x", reference=2, values=[5])
    return Trial({"nonlinearity()": rejects(fit.nonlinearity("x").pvalue), "ratios()": misses(ratio, np.exp(0.9))})


def tariff(rng):
    years, zone = rng.uniform(0.1, 1, 3000), rng.choice(4, 3000, p=[0.5, 0.3, 0.1, 0.1])
    data = {"years": years, "zone": zone, "claims": rng.poisson(years * 0.1 * 1.2**zone)}
    table = lf.fit("claims ~ C(zone)", data, "poisson", exposure="years").relativities().drop(("zone", 0))
    return Trial({"relativities()": misses(table, np.array([0.1, 1.2, 1.2**2, 1.2**3]))})


_HOLM = ["any of Holm's pairs"]

SCENARIOS = [
    Scenario("Average effects, logit, 100 rows", partial(logit_effects, 100), replicates=600),
    Scenario("Average effects, logit, 500 rows", partial(logit_effects, 500), replicates=500, quick=500),
    Scenario("Average effect of a varying slope, 8 groups", partial(varying_slope, 8), replicates=600),
    Scenario("Average effect on a population's counts, 30 groups", partial(population_counts, 30), replicates=500),
    Scenario("Means and pairs, Gaussian, 22 rows", partial(layout, "gaussian", 22), 600, conservative=_HOLM),
    Scenario("Means and pairs, Poisson, 44 rows", partial(layout, "poisson", 44), 600, conservative=_HOLM),
    Scenario("Pairs in a split plot, 9 plots", split_plot, replicates=500),
    Scenario("A straight dose-response curve, spline, 300 rows", partial(straight, "ns(x, df=3)"), replicates=600),
    Scenario("A tariff with 200 claims", tariff, replicates=400),
]
