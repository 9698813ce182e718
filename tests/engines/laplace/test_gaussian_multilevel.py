"""The engine for linear normal models, against the general one and against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.engines.laplace.fitting import groups_of, maximize_laplace
from linkfit.engines.laplace.gaussian import GaussianMarginal
from linkfit.engines.quasi_newton import approach

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")


def panel(seed=0, rows=150):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": rng.integers(12, size=rows), "h": rng.integers(5, size=rows), "x": rng.normal(size=rows)})
    effects = rng.normal(size=(3, 12))
    data["y"] = effects[0, data["g"]] + (1 + 0.6 * effects[1, data["g"]]) * data["x"] + effects[2, data["h"]]
    data["y"] += rng.normal(size=rows)
    return data.assign(
        t=data["g"] // 6, w=rng.uniform(0.5, 2, rows), n=rng.integers(1, 4, rows), o=rng.normal(size=rows)
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.sampled_from(["(1 | g)", "(x | g)", "(x || g) + (1 | h)", "(1 | h/g)"]),
    st.sampled_from(["ml", "reml"]),
    st.sampled_from([{}, {"weights": "w"}, {"frequencies": "n"}]),
)
def test_the_sums_give_the_maximum_that_the_rows_give(seed, terms, method, roles):
    solution = lf.fit(f"y ~ x + t + offset(o) + {terms}", panel(seed), method=method, **roles).solution("")
    assert isinstance(solution.marginal, GaussianMarginal)
    groups = [group.whitened()[0] for group in groups_of(solution.problem)]
    general = maximize_laplace(solution.problem, groups, 1, method == "reml")
    assert general.value == pytest.approx(solution.value, abs=1e-6)
    assert_allclose(general.parameters[:4], solution.parameters[:4], atol=1e-4)
    elsewhere = solution.parameters + 0.1
    for found, expected in zip(solution.marginal(elsewhere), general.marginal(elsewhere), strict=True):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-6)


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("term", ["(1 | g)", "ar1(g)"])
def test_satterthwaites_degrees_of_freedom_follow_from_the_dense_likelihood(term, method):
    data = panel(rows=80)
    fit, x = lf.fit(f"y ~ x + t + {term}", data, method=method), np.column_stack([np.ones(80), data[["x", "t"]]])
    gaps = abs(np.subtract.outer(*[data["g"].to_numpy()] * 2))

    def dense(sigma, sd, correlation=0.0):
        precision = np.linalg.inv(sigma**2 * np.eye(80) + sd**2 * correlation**gaps)
        covariance = np.linalg.inv(x.T @ precision @ x)
        residuals = data["y"] - x @ covariance @ x.T @ precision @ data["y"]
        logdets = np.linalg.slogdet(precision)[1] + (method == "reml") * np.linalg.slogdet(covariance)[1]
        return 0.5 * (logdets - residuals @ precision @ residuals), covariance.diagonal()

    at = np.array([fit.aux["sigma"], *fit.varcomp])
    steps = 1e-3 * np.eye(len(at))
    slopes = np.array([dense(*at + step)[1] - dense(*at - step)[1] for step in steps]) / 2e-3
    corners = [
        [[dense(*at + i * a + j * b)[0] for i, j in ((1, -1), (-1, 1), (1, 1), (-1, -1))] for a in steps] for b in steps
    ]
    doubt = np.linalg.inv(np.array(corners) @ [1, 1, -1, -1] / 4e-6)
    assert_allclose(fit.se**2, dense(*at)[1], rtol=1e-6)
    assert_allclose(fit.df, 2 * dense(*at)[1] ** 2 / np.einsum("ai,ab,bi->i", slopes, doubt, slopes), rtol=1e-3)


def test_a_balanced_trial_has_the_t_test_of_its_groups_means():
    g = np.repeat(np.arange(8), 5)
    data = pd.DataFrame({"g": g, "t": g % 2, "y": np.random.default_rng(1).normal(np.cos(g), 0.5)})
    fit, means = lf.fit("y ~ t + (1 | g)", data), lf.fit("y ~ t", data.groupby("g").mean())
    assert_allclose(fit.tidy(), means.tidy(), rtol=1e-4)


def test_the_degrees_of_freedom_cost_nothing_until_they_are_read():
    fit = lf.fit("y ~ x + (1 | g)", panel())
    assert fit.se.notna().all()
    assert "information" not in vars(fit.solution("").maximum)
    assert fit.df.lt(150).all()
    assert "information" in vars(fit.solution("").maximum)


def test_groups_that_differ_by_a_million_residual_sds_keep_their_digits():
    g = np.repeat(np.arange(10), 4)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": g, "y": 1e6 * rng.normal(size=10)[g] + rng.normal(size=40)})
    within = np.sqrt(data.groupby("g")["y"].var().mean())
    fit, means = lf.fit("y ~ (1 | g)", data), lf.fit("y ~ 1", data.groupby("g").mean())
    assert fit.aux["sigma"] == pytest.approx(within, rel=1e-6)
    assert_allclose(fit.tidy(), means.tidy(), rtol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_no_start_finds_a_higher_peak_where_large_groups_agree_and_small_ones_do_not(family):
    g, two_peaks = np.repeat(np.arange(7), [50, 40, 1, 2, 1, 2, 1]), 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        eta = np.append([0, 0], rng.normal(0, 1.3, 5))[g]
        y = rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta))
        solution = lf.fit("y ~ (1 | g)", {"y": y, "g": g}, family, method="ml", quadrature=1).solution("")
        search = solution.loosened[0]
        ends = [approach(solution.marginal, np.append(solution.parameters[:-1], sd), search).value for sd in (0.02, 2)]
        two_peaks += abs(ends[0] - ends[1]) > 1e-3
        assert max(ends) < solution.value + 1e-5
    assert two_peaks >= 2


def test_effects_can_take_up_all_the_noise_where_no_group_has_more_rows_than_effects():
    rng, g = np.random.default_rng(1), np.arange(60) // 2
    x = np.tile([0.0, 1.0], 30) + rng.random(60) / 2
    y = rng.normal(size=30)[g] + rng.normal(size=30)[g] * x
    with pytest.warns(lf.BoundaryWarning, match="takes up all the noise"):
        fit = lf.fit("y ~ x + (x | g)", {"y": y, "x": x, "g": g})
    lines = np.linalg.solve(np.vander(x, 2, True).reshape(30, 2, 2), y.reshape(30, 2, 1))[:, :, 0]
    assert fit.aux["sigma"] < 0.01
    assert_allclose(fit.coef, lines.mean(axis=0), atol=1e-3)
    assert_allclose(fit.se, lines.std(axis=0, ddof=1) / np.sqrt(30), rtol=1e-2)
    assert_allclose(fit.df, 29, rtol=1e-2)


def test_an_outcome_that_is_the_same_throughout_each_group_is_named():
    with pytest.raises(lf.FitError, match="fit the outcome exactly"):
        lf.fit("I(1.0 * g) ~ x + (1 | g)", panel())


def test_many_slopes_that_hardly_vary_give_a_singular_fit_and_a_quick_summary():
    rng = np.random.default_rng(3)
    h, b = rng.integers(40, size=8000), rng.integers(8, size=8000)
    y = 0.4 * rng.normal(size=40)[h] + 0.4 * rng.normal(size=8)[b] + rng.normal(size=8000)
    with pytest.warns(lf.BoundaryWarning, match="perfectly correlated"):
        fit = lf.fit("y ~ (C(b) | h)", {"y": y, "b": b, "h": h})
    assert np.isfinite(fit.se).all()
    assert fit.spread_method() == "wald"
