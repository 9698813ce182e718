"""Zero-inflated likelihoods with more than one peak."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy

import linkfit as lf
from linkfit.engines.laplace import fitting
from linkfit.engines.single_level import maximum

FAMILY = lf.ZeroInflated("negbin", zero="x")


def both_ways(rows, seed):
    """x raises the count and the chance of a structural zero, so the zeros can be explained in two ways."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    counts = rng.negative_binomial(1, 1 / (1 + np.exp(0.2 + x)))
    return pd.DataFrame({"x": x, "y": counts * (rng.random(rows) > scipy.special.expit(3 * x - 3))})


def loglik(b, data):
    mean, theta, zero = np.exp(b[0] + b[1] * data["x"]), np.exp(b[4]), scipy.special.expit(b[2] + b[3] * data["x"])
    return np.log(
        zero * (data["y"] == 0) + (1 - zero) * scipy.stats.nbinom.pmf(data["y"], theta, theta / (theta + mean))
    ).sum()


@pytest.mark.parametrize(("copies", "stream"), [(1, False), (60, False), (60, True)])
def test_the_fit_is_on_the_higher_peak(copies, stream, tmp_path, monkeypatch):
    data = both_ways(100, 55)
    truth = scipy.optimize.minimize(lambda b: -loglik(b, data), [0.2, 1, -3, 3, 0], method="BFGS")
    pd.concat([data] * copies).to_parquet(path := tmp_path / "rows.parquet")
    assert lf.fit("y ~ x", path, FAMILY, stream=stream).loglik == pytest.approx(-copies * truth.fun, abs=1e-4 * copies)
    monkeypatch.setattr(maximum, "highest_peak", lambda problem, first, *_: first)
    assert lf.fit("y ~ x", data, FAMILY).loglik < -truth.fun - 1


def pairs_with_extra_zeros():
    rng, g = np.random.default_rng(3), np.repeat(range(60), 2)
    k = rng.binomial(8, scipy.special.expit(1.5 * rng.normal(size=60)[g])) * (rng.random(120) > 0.3)
    return {"k": k, "g": g}


def test_small_groups_are_integrated_by_quadrature_from_the_start(monkeypatch):
    points, climb = [], fitting.climb
    monkeypatch.setattr(fitting, "climb", lambda *given: points.append(given[1].points) or climb(*given))
    fit = partial(lf.fit, "cbind(k, 8 - k) ~ (1 | g)", pairs_with_extra_zeros(), "zero_inflated_binomial")
    assert fit().loglik == pytest.approx(fit(quadrature=71).loglik, abs=1e-4)
    assert min(points) > 1  # Laplace's approximation climbs a spike for a minute


def test_a_spike_of_laplaces_approximation_is_named_as_the_cause():
    with pytest.raises(lf.FitError, match=r"has spikes.*leave out quadrature="):
        lf.fit("cbind(k, 8 - k) ~ (1 | g)", pairs_with_extra_zeros(), "zero_inflated_binomial", quadrature=1)


def test_a_step_that_chance_explains_does_not_replace_a_finite_peak():
    rng = np.random.default_rng(1)
    x = np.sort(rng.normal(size=200))
    y = rng.poisson(2, 200) * (rng.random(200) > 0.3)
    y[-2:] = [1, 0]
    assert np.isfinite(lf.fit("y ~ 1", {"x": x, "y": y}, lf.ZeroInflated("poisson", zero="x")).se).all()


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
@pytest.mark.parametrize(("seed", "zero"), [(0, "x"), (3, "1")])
def test_a_multilevel_fit_is_never_below_its_count_model(seed, zero):
    rng = np.random.default_rng(seed)
    g, x = np.arange(60) % 6, rng.normal(size=60)
    data = {"x": x, "g": g, "y": rng.poisson(np.exp(rng.normal(-1, 1.3, 6)[g] + rng.normal(0.5, 0.5, 6)[g] * x))}
    plain, inflated = (lf.fit("y ~ x + (1 + x | g)", data, each) for each in ("poisson", lf.ZeroInflated(zero=zero)))
    assert inflated.loglik > plain.loglik - 1e-5


def test_group_effects_in_a_zero_part_that_is_absent_have_no_spread():
    rng = np.random.default_rng(0)
    g = np.arange(200) % 10
    data = {"g": g, "y": rng.binomial(8, scipy.special.expit(rng.normal(-0.7, 0.4, 10))[g])}
    with pytest.warns(lf.BoundaryWarning):
        fit = lf.fit("y ~ 1 + (1 | g)", data, lf.ZeroInflated(zero="1 + (1 | g)"), quadrature=1)
    assert (fit.coef["zero", "Intercept"], fit.varcomp["sd(g: zero / Intercept)"]) == (-np.inf, 0)
    assert fit.loglik == pytest.approx(lf.fit("y ~ 1 + (1 | g)", data, "poisson", quadrature=1).loglik)


def test_a_fit_with_no_extra_zeros_predicts_as_its_count_part_does_and_warns_of_nothing():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=300), "kind": ["a", "b"] * 150})
    data["y"] = rng.binomial(4, 1 / (1 + np.exp(-0.3 * data["x"])))
    with pytest.warns(lf.BoundaryWarning, match="no more zeros"):
        inflated = lf.fit("y ~ x + kind", data, lf.ZeroInflated("poisson"))
    plain = lf.fit("y ~ x + kind", data, "poisson")
    np.testing.assert_allclose(inflated.predict(data), plain.predict(data), rtol=1e-6)
    np.testing.assert_allclose(inflated.means("kind")["se"], plain.means("kind")["se"], rtol=1e-5)
