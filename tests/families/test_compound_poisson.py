"""Tweedie's distribution, and fits at either end of its range of powers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.families.distributions import GammaJumps


def premiums(rows=300, power=1.5, phi=2.0, seed=0):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=rows), rng.uniform(0.2, 3, rows)
    mean, spread = np.exp(1 + 0.4 * x), phi / years
    jumps = rng.poisson(mean ** (2 - power) / (spread * (2 - power)))
    y = rng.gamma(jumps * (2 - power) / (power - 1), spread * (power - 1) * mean ** (power - 1))
    return pd.DataFrame({"x": x, "years": years, "y": y})


@pytest.mark.parametrize(("rate", "shape"), [(0.3, 1.0), (4.0, 30.0), (2e3, 0.02), (5e5, 2.0)])
def test_quantiles_are_those_of_the_draws(rate, shape):
    jumps, levels = GammaJumps(np.float64(rate), np.float64(shape), np.float64(3)), np.array([0.1, 0.8, 0.99])
    drawn, quantiles = jumps.rvs((40_000,), np.random.default_rng(0)), jumps.ppf(levels)
    assert_allclose((drawn[:, None] <= quantiles).mean(axis=0), np.maximum(levels, np.exp(-rate)), atol=0.007)


def test_a_fixed_power_has_the_coefficients_of_the_quasi_likelihood():
    data = premiums()
    full, quasi = (lf.fit("y ~ x", data, kind(power=1.3), weights="years") for kind in (lf.CompoundPoisson, lf.Tweedie))
    assert_allclose(full.coef, quasi.coef, rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_units_of_the_amounts_and_weights_change_no_power_or_slope(unit):
    data = premiums()
    fit = lf.fit("y ~ x", data, "compound_poisson", weights="years")
    scaled = lf.fit(
        "y ~ x", data.assign(y=unit * data["y"], years=365 * data["years"]), "compound_poisson", weights="years"
    )
    power = fit.aux["power"]
    assert_allclose(
        [scaled.coef["x"], scaled.se["x"], scaled.aux["power"]], [fit.coef["x"], fit.se["x"], power], rtol=1e-6
    )
    assert scaled.aux["phi"] == pytest.approx(365 * unit ** (2 - power) * fit.aux["phi"], rel=1e-5)


def test_amounts_that_are_never_near_zero_give_the_gamma_fit():
    data = premiums().assign(y=lambda d: np.random.default_rng(1).wald(np.exp(d["x"]), 5))
    with pytest.warns(lf.BoundaryWarning, match="power is 2"):
        fit = lf.fit("y ~ x", data, "compound_poisson")
    gamma = lf.fit("y ~ x", data, "gamma")
    assert_allclose([*fit.coef, fit.loglik], [*gamma.coef, gamma.maximal_loglik], rtol=1e-7)


def test_counts_are_told_that_they_are_counts():
    with pytest.warns(lf.BoundaryWarning, match="negbin1"):
        lf.fit("y ~ 1", {"y": np.random.default_rng(0).poisson(2, 200)}, "compound_poisson")


def test_the_posterior_of_the_power_is_centred_on_its_estimate():
    data = premiums(400)
    fit = lf.fit("y ~ x", data, "compound_poisson", weights="years")
    posterior = lf.sample("y ~ x", data, "compound_poisson", weights="years", chains=2, draws=500, seed=1)
    assert_allclose(list(posterior.aux.values()), list(fit.aux.values()), rtol=0.02)
    assert_allclose(posterior.se, fit.se, rtol=0.15)


def test_it_compares_with_a_hurdle_but_not_with_a_density_at_zero():
    compound, hurdle, normal = (
        lf.fit("y ~ x", premiums(), each) for each in ("compound_poisson", "hurdle_gamma", "gaussian")
    )
    assert lf.compare(compound, hurdle)["delta_aic"].iloc[0] == 0
    with pytest.raises(lf.FitError, match="exactly 0"):
        lf.compare(compound, normal)
