"""The negative binomials and truncated counts, at the sizes and limits that strain them."""

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.numerics.special import negative_binomial_constant, negative_binomial_kernel


def log_chance(count, mean, size):
    return negative_binomial_kernel(count, np.log(mean), np.log(size)) + negative_binomial_constant(count)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 3000), st.floats(-15, 8), st.floats(-15, 8))
def test_the_negative_binomial_has_its_textbook_probabilities(count, log_mean, log_size):
    mean, size, gammaln = np.exp(log_mean), np.exp(log_size), scipy.special.gammaln
    orders = gammaln(count + size) - gammaln(size) - gammaln(count + 1)
    expected = orders - size * np.log1p(mean / size) - count * np.log1p(size / mean)
    assert log_chance(float(count), mean, size) == pytest.approx(expected, rel=1e-11, abs=1e-10)


def test_huge_counts_keep_the_digits_of_their_gamma_and_poisson_limits():
    counts = np.round(1e14 * np.array([0.1, 1.0, 3.0]))
    assert_allclose(log_chance(counts, 1e14, 5.0), scipy.stats.gamma.logpdf(counts, 5, scale=1e14 / 5), rtol=1e-12)
    # At its own mean, a Poisson count has Stirling's probability.
    assert log_chance(1e9, 1e9, 1e25) == pytest.approx(-0.5 * np.log(2e9 * np.pi), abs=1e-5)


@pytest.mark.parametrize("terms", ["x", "x + (1 | g)"])
def test_counts_near_1e11_have_the_gamma_fit(terms):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=300), np.arange(300) % 10
    data = {"x": x, "g": g, "y": np.round(1e11 * np.exp(0.3 * x + rng.normal(0, 0.4, 10)[g]) * rng.gamma(5, 0.2, 300))}
    fit, limit = lf.fit(f"y ~ {terms}", data, "negbin"), lf.fit(f"y ~ {terms}", data, "gamma")
    assert_allclose(fit.coef, limit.coef, atol=1e-5)
    assert fit.loglik == pytest.approx(limit.maximal_loglik, abs=1e-4)


@pytest.mark.parametrize("mean", [3, 1e6])
@pytest.mark.parametrize(("family", "constants"), [("negbin", {"theta": np.inf}), ("negbin1", {"alpha": 0.0})])
def test_counts_that_vary_too_little_give_the_poisson_fit(family, constants, mean):
    data = {"y": np.random.default_rng(0).binomial(int(2 * mean), 0.5, 200), "x": np.linspace(0, 1, 200)}
    with pytest.warns(lf.BoundaryWarning, match="Poisson"):
        fit = lf.fit("y ~ x", data, family)
    poisson = lf.fit("y ~ x", data, "poisson")
    assert fit.aux == constants
    assert_allclose([*fit.coef, *fit.se, fit.loglik], [*poisson.coef, *poisson.se, poisson.loglik], rtol=1e-6)


def long_tailed(rows=300):
    rng = np.random.default_rng(3)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": np.minimum(rng.zipf(2.2 - 0.1 * x), 500)})


@pytest.mark.parametrize("family", ["truncated_negbin", "hurdle_negbin"])
def test_a_tail_too_long_for_any_theta_gives_the_logarithmic_series(family):
    data = long_tailed()
    zeros = data[:100].assign(y=0) if family == "hurdle_negbin" else None
    with pytest.warns(lf.BoundaryWarning, match="logarithmic series"):
        fit = lf.fit("y ~ x", pd.concat([data, zeros]), family)

    def series(b):
        return scipy.stats.logser(scipy.special.expit(b[0] + b[1] * data["x"]))

    best = scipy.optimize.minimize(lambda b: -series(b).logpmf(data["y"]).sum(), [1, 0], method="BFGS", tol=1e-6)
    share = 1.0 if zeros is None else 0.75
    assert (fit.aux["theta"], fit.coef.iloc[0]) == (0, -np.inf)
    assert fit.coef.iloc[1] == pytest.approx(best.x[1], abs=1e-4)
    assert fit.se.iloc[1] == pytest.approx(best.hess_inv[1, 1] ** 0.5, rel=0.1)
    assert_allclose(fit.predict(data), share * series(best.x).mean(), rtol=1e-4)
    drawn = fit.simulate(200, seed=1).to_numpy()[:300]
    assert drawn.mean() == pytest.approx(share * series(best.x).mean().mean(), rel=0.05)


def test_trials_that_all_agree_give_the_fit_of_one_trial_a_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    data = {"x": x, "y": rng.random(80) < scipy.special.expit(x)}
    with pytest.warns(lf.BoundaryWarning, match="phi is 0"):
        fit = lf.fit("cbind(5 * y, 5 - 5 * y) ~ x", data, "betabinomial")
    single = lf.fit("y ~ x", data, "binomial")
    assert_allclose([*fit.coef, *fit.se, fit.loglik], [*single.coef, *single.se, single.loglik], rtol=1e-6)


def test_truncation_refuses_a_zero_and_beta_a_bound():
    with pytest.raises(lf.DataError, match=r"row 1 holds 0.*hurdle"):
        lf.fit("y ~ 1", {"y": [1, 0, 2]}, "truncated_poisson")
    with pytest.raises(lf.DataError, match=r"row 2 holds 1.*Hurdle\('beta'\).*quasibinomial.*betabinomial"):
        lf.fit("y ~ 1", {"y": [0.2, 0.5, 1.0]}, "beta")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("nbinom1", "negbin1"), ("nbinom2", "negbin"), ("beta_family()", "beta"), ("tw", "compound_poisson")],
)
def test_a_name_from_r_points_to_ours(theirs, ours):
    with pytest.raises(lf.OptionError, match=f"Use family='{ours}'"):
        lf.fit("y ~ 1", {"y": [1, 2]}, theirs)
