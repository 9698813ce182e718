"""Multilevel fits against dense algebra and direct integration."""

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_LIKELIHOOD
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.engines.laplace import fitting
from linkfit.engines.laplace.peaks import other_peaks
from linkfit.inference.intervals import spread_intervals

GAUSSIAN, POISSON = CASES["gaussian-identity"], CASES["poisson-log"]


@pytest.mark.parametrize("case", EVERY_LIKELIHOOD, ids=str)
@pytest.mark.filterwarnings("ignore:.*cor.* is 1")  # as the multinomial's effects truly are
def test_every_family_recovers_its_slope_and_spread(case):
    fit = case.fit(case.simulate(1500, group_sd=0.5, groups=60), "x + f + (1 | g)")
    assert abs(fit.coef[case.slope_name] - case.slope) < 3 * fit.se[case.slope_name]
    spread = fit.varcomp_intervals(0.999, "wald").filter(like="sd(", axis=0).iloc[-1]
    assert spread["lower"] < case.slope < spread["upper"]  # both are 0.5 on the link's scale


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("factors", [("a", "b", "c"), ("a", "crossed")], ids=["nested", "crossed"])
def test_many_levels_give_the_dense_normal_likelihood(factors, method):
    rng, row = np.random.default_rng(0), np.arange(1320)
    data = pd.DataFrame({"a": row // 3, "b": row // 6, "c": row // 60, "crossed": rng.permutation(row) % 220})
    data["y"] = rng.normal(size=1320) + sum(rng.normal(size=440)[data[name]] for name in factors)
    fit = lf.fit("y ~ " + " + ".join(f"(1 | {name})" for name in factors), data, method=method)
    shares = {
        name: sd**2 * np.equal.outer(*[data[name].to_numpy()] * 2)
        for name, sd in zip(factors, fit.varcomp, strict=True)
    }
    factor = scipy.linalg.cho_factor(fit.aux["sigma"] ** 2 * np.eye(1320) + sum(shares.values()))
    residuals = data["y"] - fit.coef.item()
    solved, information = scipy.linalg.cho_solve(factor, residuals), scipy.linalg.cho_solve(factor, np.ones(1320)).sum()
    expected = -np.log(factor[0].diagonal()).sum() - (residuals @ solved + 1320 * np.log(2 * np.pi)) / 2
    assert fit.loglik == pytest.approx(expected + (method == "reml") * np.log(2 * np.pi / information) / 2, abs=1e-6)
    assert_allclose(fit.ranef["a"]["Intercept"][data["a"]], shares["a"] @ solved, atol=1e-6)


def test_quadrature_with_a_slope_gives_the_integral():
    data, rng = POISSON.simulate(120), np.random.default_rng(0)
    data["y"] = rng.poisson(np.exp((rng.normal(0, 0.6, (12, 2))[data["g"]] * np.vander(data["x"], 2)).sum(axis=1)))
    fit = POISSON.fit(data, "x + (x | g)", quadrature=13)
    first, second, correlation = fit.varcomp
    grid = np.stack(np.meshgrid(*[np.arange(-4, 4, 0.08)] * 2), axis=-1).reshape(-1, 2)
    cross = correlation * first * second
    prior = scipy.stats.multivariate_normal([0, 0], [[first**2, cross], [cross, second**2]]).pdf(grid) * 0.08**2

    def integral(rows):
        means = np.exp((grid + fit.coef.to_numpy()) @ np.vander(rows["x"], 2, True).T)
        return prior @ scipy.stats.poisson.pmf(rows["y"], means).prod(axis=1)

    assert fit.loglik == pytest.approx(sum(np.log(integral(rows)) for _, rows in data.groupby("g")), abs=1e-4)


def test_the_three_kinds_of_prediction():
    data = POISSON.simulate(group_sd=0.6)
    fit = POISSON.fit(data, "x + (1 | g)")
    zero = np.exp(fit.coef["Intercept"] + fit.coef["x"] * data["x"])
    assert_allclose(fit.predict(groups="zero"), zero)
    assert_allclose(fit.predict(data.assign(g=99)), zero)
    assert_allclose(fit.predict(), zero * np.exp(fit.ranef["g"]["Intercept"][data["g"]].to_numpy()))
    assert_allclose(fit.predict(data[["x"]], groups="average"), zero * np.exp(fit.varcomp.item() ** 2 / 2))


def test_a_spreads_profile_interval_loses_the_right_likelihood():
    data = GAUSSIAN.simulate(48, group_sd=0.5, groups=8)
    fit, same = GAUSSIAN.fit(data, "(1 | g)", method="ml"), np.equal.outer(*[data["g"].to_numpy()] * 2)

    def best(sd):  # in a balanced design, the intercept stays at the mean
        def loss(sigma):
            return -scipy.stats.multivariate_normal.logpdf(
                data["y"] - data["y"].mean(), cov=sd**2 * same + sigma**2 * np.eye(48)
            )

        return -scipy.optimize.minimize_scalar(loss, bounds=(0.1, 3)).fun

    limits = fit.varcomp_intervals(0.8).iloc[0][["lower", "upper"]]
    assert_allclose([2 * (fit.loglik - best(sd)) for sd in limits], scipy.stats.chi2.ppf(0.8, 1), rtol=1e-2)


def test_the_units_of_the_outcome_and_of_a_slopes_column_do_not_matter():
    data = GAUSSIAN.simulate(group_sd=0.5).assign(y=lambda d: d["y"] + d["x"] * (d["g"] % 3))
    plain = GAUSSIAN.fit(data, "x + (x | g)")
    scaled = GAUSSIAN.fit(data.assign(y=1e6 * data["y"], x=1.7e9 + 1e4 * data["x"]), "x + (x | g)")
    assert_allclose(scaled.predict() / 1e6, plain.predict(), rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "family", "error", "words"),
    [
        ("(1 | one)", "poisson", lf.DataError, "only one level"),
        ("(1 | row)", "gaussian", lf.DataError, "residual"),
        ("(1 | g) + (1 | copy)", "poisson", lf.DataError, "same way"),
        ("(1 | g)", "quasipoisson", lf.OptionError, "negbin"),
    ],
)
def test_groups_that_cannot_be_estimated_are_refused(terms, family, error, words):
    data = POISSON.simulate().assign(one=1, row=range(200), copy=lambda d: -d["g"])
    with pytest.raises(error, match=words):
        lf.fit(f"y ~ x + {terms}", data, family)


def test_a_correlation_next_to_minus_one_has_its_own_profile():
    """Against a year, the intercept is a long extrapolation of the slope. Its limits move with the year's origin."""
    rng, g, t = np.random.default_rng(0), np.repeat(np.arange(30), 8), np.tile(np.arange(8.0), 30)
    y = rng.normal(size=30)[g] + 0.3 * rng.normal(size=30)[g] * t + 0.5 * rng.normal(size=240)
    near, far = (
        1 + lf.fit("y ~ t + (t | g)", {"y": y, "t": t + origin, "g": g}).varcomp_intervals().iloc[2, 2:]
        for origin in (200, 2000)
    )
    assert_allclose(far * 100, near, rtol=0.1)


def test_an_amount_that_is_constant_within_groups_is_named():
    g = np.repeat(np.arange(20), 4)
    with pytest.raises(lf.FitError, match="same throughout each group"):
        lf.fit("y ~ (1 | g)", {"y": 1.0 + g, "g": g}, "gamma")


def test_theta_reaches_its_limit_beside_a_singular_covariance():
    rng, g = np.random.default_rng(12), np.arange(60) % 10
    data = {"x": rng.normal(size=60), "g": g, "y": rng.binomial(20, 0.4 + 0.05 * rng.normal(size=10)[g])}
    with pytest.warns(lf.BoundaryWarning):
        negbin, poisson = (lf.fit("y ~ x + (x | g)", data, family) for family in ("negbin", "poisson"))
    assert negbin.loglik == pytest.approx(poisson.loglik, abs=1e-4)


def test_a_summary_gives_up_a_profile_that_overruns(monkeypatch):
    monkeypatch.setattr(spread_intervals, "_OVERRUN", 0)
    fit = lf.fit("cbind(incidence, size - incidence) ~ (1 | herd)", lf.datasets.load("cbpp"), "binomial")
    assert fit.spread_method() == "wald"
    assert fit.varcomp_intervals()["lower"].item() != fit.varcomp_intervals(method="wald")["lower"].item()


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_the_search_for_other_peaks_tries_no_vast_spread_of_a_dispersion(monkeypatch):
    scans = []
    monkeypatch.setattr(fitting, "other_peaks", lambda *given: scans.append(list(other_peaks(*given))) or scans[-1])
    for seed in range(6):
        rng = np.random.default_rng(seed)
        g = (30 * rng.random(300) ** 2).astype(int)
        y = rng.negative_binomial(2, 2 / (2 + np.exp(0.4 * rng.normal(size=30)[g])))
        lf.fit("y ~ 1 + (1 | g)", {"y": y, "g": g}, "negbin", dispersion="(1 | g)")
        assert all(abs(theta).max() < 3 for (theta,) in scans.pop())


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_a_large_singular_covariance_is_finished_in_its_flat_valley_and_from_one_start(monkeypatch):
    starts = []
    monkeypatch.setattr(fitting, "other_peaks", lambda *given: starts.extend(other_peaks(*given)) or starts)
    rng = np.random.default_rng(59)
    g = rng.choice(6, 600, p=rng.dirichlet(np.ones(6)))
    data = {"y": rng.choice(list("ABCD"), 600), "x": rng.normal(size=600), "g": g}
    fit = lf.fit("y ~ x + (x | g)", data, "multinomial")
    assert not starts
    assert fit.loglik > lf.fit("y ~ x + (1 | g)", data, "multinomial").loglik
