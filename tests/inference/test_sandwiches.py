"""Sandwiches, clusters and survey designs, against their definitions and each other."""

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from splitting import as_parquet, same_fit

import linkfit as lf

DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "psu"}
POISSON = CASES["poisson-log"]


def surveyed(case, rows=240):
    rng = np.random.default_rng(0)
    design = {"w": rng.uniform(10, 90, rows), "stratum": rng.integers(4, size=rows), "psu": rng.integers(5, size=rows)}
    return case.simulate(rows).assign(**design)


def panel(firms=40, years=6):
    rng = np.random.default_rng(1)
    firm, year = np.divmod(np.arange(firms * years), years)
    x = rng.normal(size=len(firm)) + rng.normal(size=years)[year]
    y = 0.3 * x + rng.normal(size=firms)[firm] + rng.normal(size=years)[year] * x + rng.normal(size=len(firm))
    return pd.DataFrame({"x": x, "y": y, "firm": firm, "year": year, "w": rng.uniform(1, 3, len(y))})


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_a_survey_in_one_stratum_with_equal_weights_has_clustered_errors(case):
    data = case.simulate(groups=30).assign(w=37.5)
    survey, clustered = case.fit(data, sampling_weights="w", cluster="g"), case.fit(data, cluster="g")
    assert_allclose(survey.coef, clustered.coef, rtol=1e-6, atol=1e-8)
    assert_allclose(survey.se, clustered.se, rtol=1e-5)
    assert_allclose(list(survey.aux.values()), list(clustered.aux.values()), rtol=1e-5)
    assert set(clustered.df) == {29}
    assert np.isnan([survey.loglik, survey.aic]).all()


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(-8, 8), st.booleans())
def test_the_scale_of_sampling_weights_changes_nothing(exponent, has_clusters):
    data, design = surveyed(CASES["negbin-log"]), DESIGN | {"cluster": "psu" if has_clusters else None}
    fits = [lf.fit("y ~ x + f", data.assign(w=data["w"] * by), "negbin", **design) for by in (1, 10**exponent)]
    assert_allclose(fits[0].tidy(), fits[1].tidy(), rtol=1e-6)


@pytest.mark.parametrize("options", [DESIGN, DESIGN | {"cluster": None}, {"cluster": ["g", "psu"]}], ids=str)
def test_streaming_gives_the_same_errors(options, tmp_path):
    data = surveyed(POISSON).sort_values("stratum", ignore_index=True)
    data.loc[::17, "x"] = np.nan
    whole = POISSON.fit(data, subset="z > -0.5", **options)
    streamed = POISSON.fit(as_parquet(tmp_path / "rows", data, [50, 130]), subset="z > -0.5", stream=True, **options)
    same_fit(streamed, whole)
    assert streamed.df.equals(whole.df)


def test_a_repeated_row_of_a_survey_is_that_many_sampling_units():
    data, design = surveyed(POISSON).assign(times=[1, 3] * 120), DESIGN | {"cluster": None}
    repeated = data.loc[data.index.repeat(data["times"])]
    assert_allclose(POISSON.fit(data, frequencies="times", **design).tidy(), POISSON.fit(repeated, **design).tidy())


@pytest.mark.parametrize("firms", [40, 2100], ids=["dense", "huge"])
def test_two_way_clustering_adds_each_way_and_takes_off_their_overlap(firms, tmp_path):
    data = panel(firms).assign(both=lambda rows: rows.index // 2)
    data["period"] = data["year"] // 2
    fit = lf.fit("y ~ x + C(firm)", data, cluster=["firm", "period"])
    firm, period, both = (lf.fit("y ~ x + C(firm)", data, cluster=by).se["x"] ** 2 for by in ("firm", "period", "both"))
    assert_allclose(fit.se["x"] ** 2, firm + period - both)
    assert fit.df["x"] == 2
    pd.testing.assert_frame_equal(lf.load(fit.save(tmp_path / "fit.lf")).tidy(), fit.tidy())


@pytest.mark.parametrize("seed", [2, 4])
def test_a_negative_variance_from_two_ways_is_nan_and_changes_no_other(seed):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(320), 8)
    data = pd.DataFrame({"firm": firm, "year": year, "row": range(320), "trade": firm % 10})
    data = data.assign(x=1000 * rng.normal(size=320), y=rng.normal(size=320))
    fits = [lf.fit("y ~ x + C(trade)", data, cluster=by) for by in (["firm", "year"], "firm", "year", "row")]

    def predictions(fit):
        limits = fit.predict(data[:80], interval="confidence")
        return (limits["upper"] - limits["estimate"]) / scipy.stats.t.ppf(0.975, fit.df["x"])

    negative = []
    for errors in (lambda fit: fit.se, lambda fit: fit.pairs("trade")["se"], predictions):
        both, by_firm, by_year, by_row = map(errors, fits)
        variances = by_firm**2 + by_year**2 - by_row**2
        assert_allclose(both**2, variances.where(variances > 0))
        negative.append((variances < 0).any())
    assert any(negative)
    assert ("No standard error for" in str(fits[0].summary())) == negative[0]


def test_a_saved_survey_answers_as_it_did(tmp_path):
    fit = POISSON.fit(surveyed(POISSON), subset="z < 1", **DESIGN)
    loaded = lf.load(fit.save(tmp_path / "fit.lf", data=True))
    assert loaded.summary() == fit.summary()
    assert_allclose(loaded.drop1(), fit.drop1())
    assert_allclose(loaded.marginal_effects(), fit.marginal_effects())
    assert "20 sampling units in 4 strata" in fit.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (DESIGN | {"cov": "HC3"}, "from its design"),
        (DESIGN | {"cluster": ["psu", "g"]}, "first stage"),
        ({"cluster": ["psu", "g", "f"]}, "list of two"),
        ({"sampling_weights": "z"}, "must not be negative"),
        ({"strata": "g", "cluster": "g"}, "only one cluster"),
        (DESIGN | {"terms": "x + (1 | g)"}, "without group-level terms"),
    ],
)
def test_a_design_that_cannot_be_is_refused(options, message):
    with pytest.raises(lf.LinkfitError, match=message):
        POISSON.fit(surveyed(POISSON), **options)


def test_a_sandwich_that_is_0_by_construction_gives_no_error_and_no_test():
    fit = lf.fit("y ~ I(firm > 0)", panel(2), cluster="firm")
    assert fit.tidy().drop(columns="estimate").isna().all(axis=None)
    assert fit.marginal_effects(variables={"firm": [0, 1]})["pvalue"].isna().all()
    assert "single cluster" in " ".join(fit.remarks)


@pytest.mark.parametrize("options", [{"cluster": "firm"}, {"cov": "HC0"}])
@pytest.mark.parametrize(("lonely", "untested"), [("b", ["g[T.b]"]), ("a", ["Intercept", "g[T.c]", "g[T.d]"])])
def test_a_level_within_one_cluster_or_row_has_no_test(options, lonely, untested):
    data = panel().assign(g=["a", "c"] * 120 if lonely == "b" else ["c", "d"] * 120)
    data.loc[0, "g"] = lonely
    fit = lf.fit("y ~ x + g", data, **options)
    assert list(fit.pvalue.index[fit.pvalue.isna()]) == untested
    with pytest.warns(lf.LinkfitWarning, match="single cluster"):
        assert list(fit.drop1()["pvalue"].isna()) == [False, True]


def test_under_a_sandwich_nested_fits_are_compared_by_wald_however_they_are_written():
    data = panel()
    large = lf.fit("y ~ x + w", data, cluster="firm")
    for small, hypothesis in [("y ~ x", "w = 0"), ("y ~ I(x + w)", "x = w"), ("y ~ w + offset(x / 2)", "x = 0.5")]:
        test = lf.anova(lf.fit(small, data, cluster="firm"), large)
        assert_allclose([test.statistic, test.df_resid], [large.wald(hypothesis).statistic, 39])
    with pytest.raises(lf.OptionError, match="only the smaller"):
        lf.anova(lf.fit("y ~ x", data, cluster="firm"), lf.fit("y ~ x + w", data))


@pytest.mark.parametrize("name", ["binomial-logit", "ordinal-logit", "multinomial-logit"])
def test_fractional_weights_on_single_responses_get_a_sandwich(name):
    case = CASES[name]
    data = surveyed(case)
    fit = case.fit(data, weights="w")
    assert_allclose(fit.se, case.fit(data.assign(w=data["w"] / 1000), weights="w").se, rtol=1e-6)
    assert_allclose(fit.se, case.fit(data, weights="w", cov="HC0").se)
    assert "fractional weights" in fit.summary()
    assert (case.fit(data, weights="w", cov="model").se < fit.se / 4).all()
    assert "stand for 480 individuals" in " ".join(case.fit(data.assign(w=2), weights="w").remarks)
    with pytest.raises(lf.OptionError, match="cov='model'"):
        case.fit(data, "x + (1 | g)", weights="w")


def test_the_checks_of_a_clustered_fit_do_not_take_its_rows_as_independent(tmp_path):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(60), 50)
    x = rng.normal(size=60)[g]
    data = {"g": g, "x": x, "y": rng.poisson(np.exp(0.5 * x) * rng.gamma(2, 0.5, 60)[g])}
    plain, clustered = (lf.fit("y ~ x", data, "poisson", cluster=cluster) for cluster in (None, "g"))
    assert "Failed: dispersion, zeros, binned residuals" in plain.report(tmp_path / "page.html").read_text()
    assert "Failed:" not in clustered.report(tmp_path / "page.html").read_text()
    assert "Try " in plain.summary()
    assert "Try " not in clustered.summary()


def test_paired_comparisons_take_t_from_their_clusters():
    games = lf.datasets.load("football").assign(round=lambda rows: rows.index % 12)
    fit = lf.paired(games, "home", "away", "result", cluster="round")
    assert set(fit.df) == {11}
    assert "12 clusters" in fit.summary()
