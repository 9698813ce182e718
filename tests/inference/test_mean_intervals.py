"""Intervals and simulations at the edge of a link, and those of many categories or trials."""

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.inference.predictions import linear_predictors, mean_intervals
from linkfit.numerics.beta_binomial import BetaBinomialDistribution


@pytest.mark.parametrize(
    "name", ["gamma-inverse", "gamma-identity", "poisson-sqrt", "poisson-identity", "inverse_gaussian-inverse_squared"]
)
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_an_interval_that_reaches_the_links_edge_stops_there(name, interval):
    case = CASES[name]
    fit = case.fit(case.simulate(60), "x")
    edge = -fit.coef["Intercept"] / fit.coef["x"]
    limits = fit.predict({"x": [0.97 * edge]}, interval=interval).iloc[0]
    assert 0 <= limits["lower"] <= limits["estimate"] <= limits["upper"]
    assert limits["upper"] == np.inf if "inverse" in fit.family.curve.name else limits["lower"] < 1e-6


@pytest.mark.parametrize("family", ["poisson", "negbin", "zero_inflated"])
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_no_exposure_gives_exactly_nothing(family, interval):
    data = CASES["zero_inflated-negbin"].simulate().assign(t=1.0)
    fit = lf.fit("y ~ x", data, family, exposure="t")
    assert fit.predict({"x": [1.0], "t": [0.0]}, interval=interval).iloc[0].tolist() == [0, 0, 0]


@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
@pytest.mark.parametrize("family", ["poisson", "zero_inflated"])
def test_a_level_that_had_only_zeros_is_predicted_to_have_only_zeros(family):
    data = CASES["zero_inflated-negbin"].simulate()
    fit = lf.fit("y ~ x + none", data.assign(none=(data["y"] == 0) & (data["x"] > 1)), family)
    assert fit.predict({"x": [1.5], "none": [True]}, interval="prediction").iloc[0].tolist() == [0, 0, 0]


def test_new_groups_past_the_edge_are_refused_and_the_estimated_ones_are_not():
    rng, g = np.random.default_rng(0), np.arange(200) % 10
    fit = lf.fit("y ~ (1 | g)", {"g": g, "y": rng.gamma(8, 1 / 8 / np.geomspace(0.05, 2, 10)[g])}, "gamma", "inverse")
    with pytest.raises(lf.FitError, match="groups='conditional'"):
        fit.simulate(100, seed=1)
    with pytest.raises(lf.FitError, match="no average"):
        fit.predict(groups="average")
    assert (fit.simulate(5, seed=1, groups="conditional") > 0).all(axis=None)
    assert fit.check(50)["pvalue"].notna().all()


def test_many_categories_share_their_covariances(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=900)})
    data["y"] = (np.outer(data["x"], np.linspace(0, 2, 12)) + rng.gumbel(size=(900, 12))).argmax(axis=1)
    fit, rows = lf.fit("y ~ x", data, "multinomial"), {"x": [-1.0, 0.5, 60.0]}
    found = fit.predict(rows, interval="confidence")
    monkeypatch.setattr(mean_intervals, "_FEW_CATEGORIES", 99)
    monkeypatch.setattr(linear_predictors, "_FEW_PREDICTORS", 99)
    assert_allclose(found, fit.predict(rows, interval="confidence"), rtol=1e-6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 3000), st.floats(-3, 8), st.floats(-3, 8))
def test_the_beta_binomials_distribution_function_sums_its_chances(trials, log_a, log_b):
    shapes, counts = np.exp([log_a, log_b]), np.arange(trials + 1)
    expected = scipy.stats.betabinom(trials, *shapes).pmf(counts).cumsum()
    ours, some = BetaBinomialDistribution(trials, *shapes), slice(None, None, trials // 30 + 1)
    assert_allclose([ours.cdf(counts[some]), 1 - ours.sf(counts[some])], [expected[some]] * 2, atol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "compound_poisson"])
def test_a_row_of_no_precision_has_no_prediction_interval(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "y": rng.gamma(3, size=60), "w": np.r_[0, np.ones(59)]})
    fit = lf.fit("y ~ x", data, lf.CompoundPoisson(1.5) if family == "compound_poisson" else family, weights="w")
    found = fit.predict(data, interval="prediction")
    assert found.iloc[0].isna().tolist() == [False, True, True]
    assert_allclose(found[1:], fit.predict(data[1:], interval="prediction"), rtol=1e-6)
