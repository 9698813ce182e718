"""The overdispersion test's moments, and the other signs of misfit. `calibration/` has their rates."""

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.inference.testing.overdispersion import _multinomial_moments, _poisson_moments


def assert_cumulants(moments, chances):
    expected = [0, moments.variance, moments.smooth_third + moments.lumpy_third]
    assert_allclose([chances @ moments.value**power for power in (1, 2, 3)], expected, rtol=1e-7, atol=1e-10)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0.001, 30))
def test_the_moments_of_a_poisson_row_are_exact(mean):
    counts = np.arange(200.0)
    assert_cumulants(_poisson_moments(counts, mean), scipy.stats.poisson.pmf(counts, mean))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.lists(st.floats(0.01, 1), min_size=2, max_size=4))
def test_the_moments_of_a_multinomial_row_are_exact(trials, odds):
    chances = np.array(odds) / sum(odds)
    counts = np.array([each for each in np.ndindex(*[trials + 1] * len(odds)) if sum(each) == trials])
    moments = _multinomial_moments(list(counts.T / trials), list(chances), float(trials))
    assert_cumulants(moments, scipy.stats.multinomial.pmf(counts, trials, chances))


def test_with_large_counts_the_test_is_pearsons(tmp_path):
    rng = np.random.default_rng(0)
    fit = lf.fit("y ~ x", {"x": rng.normal(size=12), "y": rng.poisson(1e6, 12)}, "poisson")
    assert_allclose(fit.overdispersion().pvalue, fit.overdispersion("pearson").pvalue, rtol=1e-3)
    assert lf.load(fit.save(tmp_path / "fit.lf")).overdispersion() == fit.overdispersion()


def test_one_event_in_a_moment_is_no_overdispersion():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": [1, *rng.poisson(0.1, 2000)], "time": [0.001] + [1] * 2000})
    fit = lf.fit("y ~ 1", data, "poisson", exposure="time")
    assert fit.overdispersion("pearson").pvalue < 1e-10
    assert fit.overdispersion().pvalue > 0.05


@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
def test_among_many_fixed_effects_only_a_real_excess_of_zeros_shows():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(400), 3)
    counts = rng.poisson(np.exp(rng.normal(0.5, 0.3, 400))[g])
    right, wrong = (lf.fit("y ~ C(g)", {"g": g, "y": y}, "poisson") for y in (counts, 3 * counts))
    assert right.check(20)["pvalue"]["zeros"] > 0.05
    assert wrong.check(20)["pvalue"]["zeros"] < 0.001


@pytest.mark.parametrize(("size", "fails"), [(2, True), (40, False)])
def test_matched_sets_as_a_factor_fail_a_check_that_points_to_strata(size, fails, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(40 * size) % 2
    data = {"set": np.repeat(np.arange(40), size), "y": y, "x": rng.normal(0.7 * y)}
    fit = lf.fit("y ~ x + C(set)", data, "binomial")
    page = fit.report(tmp_path / "page.html").read_text()
    assert ("strata(set)" in " ".join(fit.summary().split()), "Many tiny levels" in page) == (fails, fails)
