"""Series such as ar1(time | group), against dense algebra and the slopes of their own values."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.data.sources import open_data
from linkfit.engines.laplace import peaks
from linkfit.engines.laplace.fitting import groups_of
from linkfit.engines.laplace.marginal import Marginal
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles, Specification


def panel(series=12, times=14, rho=0.7, seed=0):
    """A fifth of the times are missing, and the rows are shuffled."""
    rng = np.random.default_rng(seed)
    walk = scipy.signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(series, times + 50)))[:, 50:]
    data = pd.DataFrame({"g": np.repeat([f"s{i}" for i in range(series)], times), "t": np.tile(range(times), series)})
    data["x"], data["h"] = rng.normal(size=len(data)), rng.integers(5, size=len(data))
    eta = 1 + 0.3 * data["x"] + 0.8 * walk.ravel()
    data["y"], data["count"] = eta + 0.5 * rng.normal(size=len(data)), rng.poisson(np.exp(eta))
    return data.sample(frac=0.8, random_state=seed)


def covariance(fit, first, second):
    sd, rho = fit.varcomp
    gaps = abs(first["t"].to_numpy()[:, None] - second["t"].to_numpy())
    return sd**2 * rho**gaps * (first["g"].to_numpy()[:, None] == second["g"].to_numpy())


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_a_search_that_overshoots_does_not_settle_on_a_correlation_of_0():
    data = panel(rho=0.3, seed=20, times=8)
    fit = lf.fit("count ~ x + (1 | g) + ar1(t | g)", data, "negbin")
    correlation = fit.varcomp_intervals(method="wald").iloc[-1]
    assert correlation["estimate"] > 0.05
    assert correlation["se"] > 0.1


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_a_short_series_ends_on_the_highest_peak_along_its_correlation(monkeypatch):
    data = panel(series=1, times=60, rho=0.0, seed=34)
    fit = lf.fit("y ~ x + ar1(t)", data)
    monkeypatch.setattr(peaks, "_FEW_EFFECTS", 0)
    assert fit.loglik > lf.fit("y ~ x + ar1(t)", data).loglik + 0.3


@pytest.mark.parametrize(("series", "rho"), [(20, -0.85), (45, 0.7)], ids=["dense", "sparse"])
def test_likelihood_and_forecasts_are_those_of_the_multivariate_normal(series, rho, tmp_path):
    data = panel(series, rho=rho)
    fit = lf.fit("y ~ x + ar1(t | g)", data, method="ml")
    assert list(fit.varcomp.index) == ["sd(g: ar1(t))", "cor(g: ar1(t))"]
    whole = covariance(fit, data, data) + fit.aux["sigma"] ** 2 * np.eye(len(data))
    residuals = data["y"] - fit.predict(data, groups="zero")
    assert_allclose(fit.loglik, scipy.stats.multivariate_normal.logpdf(residuals, cov=whole), rtol=1e-9)
    # Before, among and beyond the times fitted, and in a new series.
    new = pd.DataFrame({"g": ["s1"] * 22 + ["other"], "t": [*range(-3, 19), 4], "x": 0.5})
    expected = fit.predict(new, groups="zero") + covariance(fit, new, data) @ np.linalg.solve(whole, residuals)
    assert_allclose(fit.predict(new), expected, atol=1e-7)
    loaded = lf.load(fit.save(tmp_path / "series.lf"))
    for interval in ("confidence", "prediction"):
        pd.testing.assert_frame_equal(loaded.predict(new, interval=interval), fit.predict(new, interval=interval))


@pytest.mark.parametrize("formula", ["count ~ x + ar1(t | g)", "count ~ x + ar1(t) + ar1(t | g) + (x | h)"])
def test_the_marginal_gradient_is_the_slope_of_its_value(formula):
    spec = Specification.read(formula, lf.Poisson(), Roles(), list(panel()))
    problem = Problem.read(spec, open_data(panel()).tables(spec.columns()))
    marginal = Marginal(problem.likelihood, problem.batches.part, groups_of(problem))
    at = np.random.default_rng(1).uniform(0.2, 0.6, marginal.theta_spans[-1].stop)
    steps = 1e-5 * np.eye(len(at))
    assert_allclose(marginal(at)[1], [(marginal(at + h)[0] - marginal(at - h)[0]) / 2e-5 for h in steps], atol=1e-5)


def test_the_posterior_is_that_of_the_exact_marginal_likelihood():
    data = panel(8, 12)
    priors = {"Intercept": lf.Normal(0, 2), "sd": lf.HalfNormal(1), "sigma": lf.LogNormal(-0.7, 0.2)}
    posterior = lf.sample("y ~ 1 + ar1(t | g)", data, priors=priors, seed=1)
    rng, same = np.random.default_rng(0), data["g"].to_numpy()[:, None] == data["g"].to_numpy()
    gaps = abs(data["t"].to_numpy()[:, None] - data["t"].to_numpy())
    grid = scipy.stats.qmc.Sobol(3, rng=rng).random(1024)
    sd, rho = scipy.stats.halfnorm.ppf(grid[:, 0]), 2 * grid[:, 1] - 1
    logs = []
    for s, r, sigma in zip(sd, rho, np.exp(-0.7 + 0.2 * scipy.special.ndtri(grid[:, 2])), strict=True):
        lower = np.linalg.cholesky(4 + s**2 * (r ** np.arange(12))[gaps] * same + sigma**2 * np.eye(len(data)))
        white = scipy.linalg.solve_triangular(lower, data["y"].to_numpy(), lower=True)
        logs.append(-0.5 * white @ white - np.log(lower.diagonal()).sum())
    assert_allclose(posterior.varcomp, np.array([sd, rho]) @ scipy.special.softmax(logs), atol=0.02)


def test_purely_autoregressive_errors_give_their_exact_maximum():
    y = scipy.signal.lfilter([1, 0.5], [1, -0.6], np.random.default_rng(3).normal(size=150))
    with pytest.warns(lf.BoundaryWarning, match="takes up all the noise"):
        fit = lf.fit("y ~ 0 + ar1(t)", {"y": y, "t": np.arange(150)}, method="ml")

    def deviance(rho):
        squares = (1 - rho**2) * y[0] ** 2 + np.sum((y[1:] - rho * y[:-1]) ** 2)
        return 150 * np.log(2 * np.pi * np.e * squares / 150) - np.log(1 - rho**2)

    best = scipy.optimize.minimize_scalar(deviance, bounds=(0, 0.99))
    assert_allclose([fit.varcomp.iloc[1], fit.loglik], [best.x, -best.fun / 2], atol=1e-3)


def test_effects_that_never_change_have_a_correlation_of_one():
    data = panel().assign(y=lambda rows: pd.factorize(rows["g"])[0] + (-1.0) ** rows["t"])
    with pytest.warns(lf.BoundaryWarning, match="is 1"):
        fit = lf.fit("y ~ x + ar1(t | g)", data)
    assert_allclose(fit.loglik, lf.fit("y ~ x + (1 | g)", data).loglik, atol=1e-3)


def test_simulated_series_have_the_fitted_correlation():
    data = panel(30).sort_values(["g", "t"])
    fit = lf.fit("y ~ 1 + ar1(t | g)", data, method="ml")
    first = data[data["g"] == "s0"]
    found = np.cov(fit.simulate(4000, seed=0).loc[first.index])
    assert_allclose(found, covariance(fit, first, first) + fit.aux["sigma"] ** 2 * np.eye(len(first)), atol=0.09)


@pytest.mark.parametrize(
    ("term", "error", "words"),
    [
        ("ar1(x | g)", lf.DataError, "whole numbers"),
        ("ar1(g)", lf.DataError, "must hold numbers"),
        ("ar1(t | t)", lf.DataError, "more than one time"),
        ("x:ar1(t)", lf.FormulaError, "can only be added"),
        ("log(ar1(t))", lf.FormulaError, "term of its own"),
        ("ar1(t + 0 | g)", lf.FormulaError, "not a series"),
    ],
)
def test_what_is_no_series_is_refused(term, error, words):
    with pytest.raises(error, match=words):
        lf.fit(f"y ~ {term}", panel())


def intercepts_only(seed):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(20), 6)
    data = pd.DataFrame({"g": g, "t": np.tile(np.arange(6), 20), "x": rng.normal(size=120)})
    return data.assign(y=rng.poisson(np.exp(1 + 0.6 * (0.3 * data["x"] + rng.normal(size=20)[g]))))


@pytest.mark.parametrize(("slope", "seed"), [("x", 12), ("s(x, k=5)", 4)])
def test_a_series_that_only_repeats_an_intercept_is_0_and_has_no_correlation(slope, seed, tmp_path):
    data = intercepts_only(seed)
    with pytest.warns(lf.BoundaryWarning, match=r"ar1\(t\)\) is 0"):
        fit = lf.fit(f"y ~ {slope} + (1 | g) + ar1(t | g)", data, "poisson")
    plain, later = lf.fit(f"y ~ {slope} + (1 | g)", data, "poisson", quadrature=1), data.assign(t=data["t"] + 4)
    assert_allclose(fit.varcomp, [*plain.varcomp, 0, np.nan], rtol=1e-3)
    found = lf.load(fit.save(tmp_path / "series.lf")).predict(later, interval="confidence")
    assert_allclose(found, plain.predict(later, interval="confidence"), rtol=1e-3)


def test_a_series_beside_an_intercept_does_not_stop_at_a_correlation_of_one():
    data = intercepts_only(11)
    fit, plain = (lf.fit(f"y ~ x + (1 | g){term}", data, "poisson", quadrature=1) for term in ("+ ar1(t | g)", ""))
    assert fit.loglik > plain.loglik + 0.7
    assert -0.6 < fit.varcomp["cor(g: ar1(t))"] < -0.3


@pytest.mark.parametrize("seed", [17, 18, 49])
def test_the_search_follows_the_ridge_on_which_a_series_trades_variance_with_the_noise(seed):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(20), 6)
    data = pd.DataFrame({"g": g, "t": np.tile(np.arange(6), 20), "x": rng.normal(size=120)})
    data["y"] = rng.normal(0.3 * data["x"] + rng.normal(size=20)[g])
    with pytest.warns(lf.BoundaryWarning):
        fit, plain = (lf.fit(f"y ~ x + (1 + x | g){term}", data) for term in ("+ ar1(t | g)", ""))
    assert fit.aux["sigma"] < 0.01
    assert fit.loglik > plain.loglik + 0.01


@pytest.mark.parametrize("seed", [0, 6])
def test_a_series_in_white_noise_takes_up_sigma_rather_than_creep_along_their_ridge(seed):
    data = {"g": np.repeat(np.arange(100), 12), "t": np.tile(np.arange(12), 100)}
    data["y"] = np.random.default_rng(seed).normal(size=1200)
    with pytest.warns(lf.BoundaryWarning):
        fit = lf.fit("y ~ ar1(t | g)", data)
    lagged = np.corrcoef(data["y"][1:][data["t"][1:] > 0], data["y"][:-1][data["t"][1:] > 0])[0, 1]
    assert_allclose(fit.varcomp, [data["y"].std(), lagged], atol=0.005)
