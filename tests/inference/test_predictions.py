"""Predictions and effects: their errors beside group effects, and the rows that have none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.engines.degrees_of_freedom import LARGE_SAMPLE
from linkfit.engines.separation import Separation
from linkfit.inference.predictions import prediction
from linkfit.numerics.threads import thread_count

Z = 1.959963984540054


def errors(table):
    return (table["upper"] - table["estimate"]) / Z


def with_z(fit):
    """The fit with normal intervals, from which `errors` can be read."""
    fit.estimate = replace(fit.estimate, covariance=replace(fit.estimate.covariance, df=LARGE_SAMPLE))
    return fit


def reloaded(result, folder):
    return lf.load(result.save(folder / "model.lf"))


@pytest.mark.parametrize("factors", [("a", "b", "c"), ("a", "crossed"), ("c", "few")], ids=str)
def test_given_the_spreads_conditional_errors_are_those_of_the_mixed_model_equations(factors, tmp_path):
    rng, row = np.random.default_rng(0), np.arange(1320)
    data = pd.DataFrame(
        {"a": row // 3, "b": row // 6, "c": row // 60, "crossed": rng.permutation(row) % 220, "few": row % 7}
    )
    data["y"] = rng.normal(size=1320) + sum(2 * rng.normal(size=440)[data[name]] for name in factors)
    fit = lf.fit("y ~ " + " + ".join(f"(1 | {name})" for name in factors), data, method="reml")
    new = data.head(200).assign(**{factors[1]: data[factors[1]].to_numpy()[::-1][:200]})  # cells that never occurred

    def design(rows):
        own = (sd * np.eye(data[name].max() + 1)[rows[name]] for name, sd in zip(factors, fit.varcomp, strict=True))
        return np.hstack([np.ones((len(rows), 1)), *own])

    fitted, both = design(data), pd.concat([data.head(200), new])
    inverse = np.linalg.inv(fitted.T @ fitted / fit.aux["sigma"] ** 2 + np.diag(np.arange(fitted.shape[1]) > 0))
    expected = np.sqrt((design(both) @ inverse * design(both)).sum(axis=1))
    found = fit.predict(both, interval="confidence")
    assert_allclose(reloaded(fit, tmp_path).predict(both, interval="confidence"), found, rtol=1e-11)
    assert fit.check(100).loc["dispersion", "pvalue"] > 0.05
    fit.estimate = replace(fit.estimate, groups=[replace(group, correction=None) for group in fit.estimate.groups])
    assert_allclose(errors(with_z(fit).predict(both, interval="confidence")), expected, rtol=1e-5)


def test_a_well_measured_groups_mean_is_not_held_to_the_few_degrees_of_freedom_between_groups():
    rng, group = np.random.default_rng(0), np.arange(300) % 3
    fit = lf.fit("y ~ (1 | g)", {"g": group, "y": 2.0 * group + rng.normal(size=300)})
    assert fit.df["Intercept"] == pytest.approx(2, rel=1e-3)
    assert errors(fit.predict({"g": [0]}, interval="confidence")).item() == pytest.approx(
        fit.aux["sigma"] / 10, rel=0.01
    )


def test_a_groups_own_slope_has_the_error_of_a_difference_of_its_predictions():
    rng, group = np.random.default_rng(1), np.repeat(np.arange(12), np.arange(1, 13) * 10)
    data = pd.DataFrame({"a": group, "x": rng.normal(size=len(group))})
    data["y"] = rng.normal(size=12)[group] + data["x"] * rng.normal(1, 1, 12)[group] + rng.normal(size=len(group))
    fit = with_z(lf.fit("y ~ x + (1 + x | a)", data))
    low, middle, high = (
        errors(fit.predict({"a": range(12), "x": [x] * 12}, interval="confidence")) for x in (-1, 0, 1)
    )
    assert_allclose(fit.marginal_effects(by="a")["se"], np.sqrt((low**2 + high**2) / 2 - middle**2), rtol=1e-6)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300), "h": rng.choice(list("uv"), 300)}
    return pd.DataFrame(columns | {"s": rng.binomial(20, 0.4, 300), "k": rng.integers(0, 3, 300), "n": 20})


def test_an_unknown_count_serves_only_where_it_cancels_from_the_trials(data):
    fit = lf.fit("cbind(s, n - s) ~ x", data, "binomial")
    expected = fit.predict(data.head(2), interval="prediction")
    for rows in (data.head(2).assign(s=[np.nan, 3]), data.head(2).drop(columns="s")):
        assert fit.predict(rows, interval="prediction").equals(expected)
    data["f"] = 20 - data["s"]
    with pytest.raises(lf.DataError, match="number of trials"):
        lf.fit("cbind(s, f) ~ x", data, "binomial").predict(data[["x", "f"]], interval="prediction")


@pytest.mark.parametrize("verb", [lf.fit, lambda *given: lf.sample(*given, seed=1)], ids=["fit", "sample"])
def test_an_empty_cell_has_no_prediction_and_spoils_the_effects_that_need_it(verb, data, tmp_path):
    fitted = data[(data["g"] != "c") | (data["h"] != "v")]
    result = verb("s ~ x + g * h", fitted, "poisson")
    assert result.predict().notna().all()
    for each in (result, reloaded(result, tmp_path)):
        with pytest.warns(lf.LinkfitWarning, match="no estimate for"):
            assert each.predict(data).dropna().index.equals(fitted.index)
    with pytest.warns(lf.LinkfitWarning, match="are NaN"):
        assert list(result.marginal_effects().dropna(how="all").index) == ["x", "g[T.b]"]


@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
@pytest.mark.parametrize("zero", ["1", "g"])
def test_a_hurdles_level_with_only_zeros_has_no_prediction(zero, data):
    fit = lf.fit("s ~ g", data.assign(s=data["s"] * (data["g"] != "c")), lf.Hurdle(zero=zero))
    with pytest.warns(lf.LinkfitWarning, match="no estimate for"):
        assert fit.predict().isna().equals((data["g"] == "c").rename("s"))


def test_freed_ordinal_terms_give_each_cutpoint_its_linear_predictor(data):
    fit = lf.fit("k ~ x + s", data, lf.Ordinal(nonparallel=["x"]))
    found = fit.predict({"x": [2.0], "s": [3]}, type="link", interval="confidence").iloc[0]
    for cut in ("0|1", "1|2"):
        expected = fit.contrast({(cut, "x"): 2, "s": 3})
        assert_allclose(found.xs(cut, level=1), expected[["estimate", "lower", "upper"]].astype(float))


def test_blocks_are_predicted_on_the_fits_threads(data, monkeypatch):

    monkeypatch.setattr(prediction, "predict", lambda *_, **__: thread_count())
    assert list(lf.fit("s ~ x", data, threads=5).predict_blocks(data)) == [5]


@pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")
def test_a_posteriors_residuals_are_near_the_fits(data):
    data["s"] += 3 * data["k"]
    model = ("s ~ x + (1 | k)", data, "poisson")
    posterior = lf.sample(*model, seed=1, draws=200)
    assert_allclose(posterior.residuals(), lf.fit(*model).residuals(), atol=0.1)
    assert posterior.confint(names="x").equals(posterior.confint().loc[["x"]])


def test_a_hierarchical_leads_error_is_that_of_the_ability_measured_from_the_opponent():
    games = lf.datasets.load("football").head(200)
    game = games.head(1)
    options = {"hierarchical": True, "advantage": False, "reference": game["away"].item()}
    fit = lf.paired(games, "home", "away", "result", **options)
    lead = fit.predict(game, type="link", interval="confidence")
    assert_allclose(errors(lead), fit.ability_se[game["home"].item()], rtol=1e-6)


def test_separating_directions_are_probed_without_writing_to_them():
    edges = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 2, 3]))
    for part in (edges.data, edges.indices, edges.indptr):
        part.flags.writeable = False
    assert len(Separation(np.ones(2), edges).probes()) == 2
