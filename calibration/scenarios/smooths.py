"""Smooths and series."""

from functools import partial

import numpy as np
import scipy

import linkfit as lf
from calibration.outcomes import OUTCOMES
from calibration.scenario import Scenario, Trial, of_coefficients, rejects
from linkfit.present.figures.smooths import curve_values

NO_EFFECT, KNOTS = "a smooth with no effect", "the check on k"
BAND, PLOTTED = "the band of the predictions", "the band of a plotted curve"


def additive(family, rows, term, rng):
    """One real curve and one slope, beside a smooth of columns that have no effect."""
    data = {"x": rng.uniform(size=rows), "z": rng.uniform(size=rows), "v": rng.uniform(size=rows)}
    data["a"] = rng.normal(size=rows)
    eta = 0.3 + 0.3 * data["a"] + 0.8 * np.sin(2 * np.pi * data["x"])
    data["y"] = rng.negative_binomial(np.exp(eta), 0.5) if family == "quasipoisson" else OUTCOMES[family](rng, eta)
    eta -= 0.5 * (family == "binomial")  # as its outcomes are drawn
    fit = lf.fit(f"y ~ a + s(x) + {term}", data, family)
    band = fit.predict({name: column[:10] for name, column in data.items()}, "link", interval="confidence")
    wave = 0.8 * np.sin(2 * np.pi * data["x"])
    centred = (wave - wave.mean())[:10]
    curve = curve_values(fit, fit.model.parameter_table.curves[0], [data["x"][:10]], 0.95)
    alarms = {
        PLOTTED: ((curve["lower"] > centred) | (curve["upper"] < centred)).to_numpy(),
        NO_EFFECT: rejects(fit.smooths["pvalue"].iloc[1]),
        BAND: ((band["lower"] > eta[:10]) | (band["upper"] < eta[:10])).to_numpy(),
        KNOTS: rejects(fit.solution("The check").basis_tests[0]),
    }
    found = of_coefficients(fit, {"a": 0.3})
    return Trial({**found.alarms, **alarms}, found.misses, found.se)


def serial(rng):
    """Counts in 20 series of 10, with a predictor that drifts as slowly as the effects."""
    waves = scipy.signal.lfilter([np.sqrt(1 - 0.7**2)], [1, -0.7], rng.normal(size=(2, 20, 40)))[..., 30:]
    a, effects = waves.reshape(2, -1)
    data = {"g": np.repeat(np.arange(20), 10), "t": np.tile(np.arange(10), 20), "a": a}
    data["y"] = rng.poisson(np.exp(1 + 0.3 * a + 0.6 * effects))
    return of_coefficients(lf.fit("y ~ a + ar1(t | g)", data, "poisson"), {"a": 0.3})


def scenario(family, rows, term, replicates=600, conservative=(), too_small=()):
    trial = partial(additive, family, rows, term)
    return Scenario(
        f"{family}, {rows} rows, {term}",
        trial,
        replicates,
        conservative=[BAND, PLOTTED, KNOTS, *conservative],
        too_small=too_small,
    )


SCENARIOS = [
    # In these two the wave is often taken for a line, whose band has no room for it. On the same data sets,
    # mgcv 1.8.41's predictions miss 11.0% and 9.7%, and with unconditional=TRUE 8.3% and 7.2%.
    scenario("gaussian", 60, "s(z)", 1000, too_small=[BAND, PLOTTED]),
    scenario("binomial", 300, "s(z)", too_small=[BAND, PLOTTED]),
    scenario("gaussian", 150, "s(z)", 1000),
    scenario("poisson", 200, "s(z)", 1000),
    scenario("binomial", 1000, "s(z)"),
    scenario("quasipoisson", 200, "s(z)"),
    scenario("gaussian", 200, "te(z, v)"),
    scenario("gaussian", 200, 's(z, bs="cc", period=(0, 1))', 600, [NO_EFFECT]),
    Scenario("Poisson, ar1 in 20 series of 10", serial, 300),
]
