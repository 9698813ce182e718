from copy import copy

import numpy as np
import pytest
from families_and_links import CASES
from numpy.testing import assert_allclose

import linkfit as lf


@pytest.fixture(scope="module")
def counts():
    return CASES["negbin-log"].simulate(rows=400, group_sd=0.4)


@pytest.fixture(scope="module")
def posterior(counts):
    return lf.sample("y ~ x + f + (1 | g)", counts, "negbin", seed=1)


def test_compare_prefers_the_model_that_made_the_data(counts, posterior):
    table = lf.compare(poisson=lf.sample("y ~ x + f", counts, "poisson", seed=1), negbin=posterior)
    assert table.loc["negbin", "delta_elpd"] == 0
    assert table.loc["poisson", "delta_elpd"] < -3 * table.loc["poisson", "delta_se"] < 0


def test_frequencies_give_the_loo_of_repeated_rows(counts):
    data = counts.head(60).assign(times=[1, 3] * 30)
    short = lf.sample("y ~ x", data, "poisson", frequencies="times", seed=1).loo()
    long = lf.sample("y ~ x", data.loc[data.index.repeat(data["times"])], "poisson", seed=1).loo()
    assert_allclose([short.elpd, short.se], [long.elpd, long.se], rtol=0.01)


def test_a_prediction_is_the_mean_over_the_draws(counts, posterior):
    row = counts.head(1).assign(x=0.7, f="b", g=3)
    draws = posterior.draws
    means = np.exp(draws["Intercept"] + 0.7 * draws["x"] + draws["f[T.b]"] + draws["g[3]"])
    expected = [means.mean(), *np.quantile(means, [0.025, 0.975])]
    assert_allclose(posterior.predict(row, interval="confidence").iloc[0], expected)


def test_effects_and_contrasts_are_close_to_those_of_the_fit(counts, posterior):
    fit = lf.fit("y ~ x + f + (1 | g)", counts, "negbin")
    ours, theirs = posterior.marginal_effects(kind="ratio"), fit.marginal_effects(kind="ratio")
    columns = ["estimate", "se", "lower", "upper"]
    assert_allclose(ours[columns], theirs[columns], rtol=0.08)
    difference = "f[T.b] - f[T.c]"
    assert posterior.contrast(difference)["estimate"] == pytest.approx(fit.contrast(difference)["estimate"], abs=0.02)


def test_prediction_intervals_cover_the_outcomes(counts, posterior):
    limits = posterior.predict(interval="prediction", level=0.8)
    assert 0.8 <= counts["y"].between(limits["lower"], limits["upper"]).mean() < 0.96


def test_a_predictive_check_finds_overdispersion(counts, posterior):
    assert lf.sample("y ~ x + f", counts, "poisson", seed=1).check().loc["dispersion", "pvalue"] < 0.01
    assert posterior.check()["pvalue"].min() > 0.05


def test_arviz_gets_the_draws_and_the_log_likelihood(counts, posterior):
    tree = posterior.to_arviz(log_likelihood=True)
    assert_allclose(tree["posterior"]["theta"], posterior.draws["theta"])
    assert tree["log_likelihood"]["outcome"].shape == (4, 1000, len(counts))


def test_predictors_named_like_parameters_or_dimensions_keep_their_draws():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=100) for name in ("sigma", "chain", "draw")}
    data["y"] = 4 * data["sigma"] - 3 * data["chain"] + rng.normal(size=100)
    posterior = lf.sample("y ~ sigma + chain + draw", data, seed=1)
    assert posterior.tidy()["mean"][["sigma", "sigma (family)"]].round().tolist() == [4, 1]
    tree = posterior.to_arviz()
    assert [round(float(tree.posterior[name].mean())) for name in ("chain_", "draw_")] == [-3, 0]
    assert tree.observed_data["outcome"].values.tolist() == data["y"].tolist()


@pytest.mark.parametrize(("rhat", "passes"), [(1.015, True), (1.03, False)])
def test_a_group_effect_is_allowed_the_r_hat_that_chance_gives_among_many(posterior, rhat, passes):
    altered = copy(posterior)
    altered._mixing = posterior._mixing.copy()
    altered._mixing.iloc[-1, 0] = rhat
    assert altered.converged == passes
    altered._mixing.iloc[0, 0] = rhat
    assert not altered.converged


def test_many_small_levels_do_not_fail_the_checks_of_a_right_family():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(100), 3)
    data = {"g": g, "y": rng.poisson(np.exp(rng.normal(0.3, 0.5, 100))[g])}
    posterior = lf.sample("y ~ C(g)", data, "poisson", seed=1)
    assert (posterior.check(largest=np.max)["pvalue"][["dispersion", "zeros"]] > 0.05).all()
