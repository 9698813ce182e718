import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import linkfit as lf

pytestmark = pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
FITS = ["reml", "ml", "dl", "pm", "common", "mh", "peto"]


@pytest.mark.parametrize("method", FITS)
def test_swapping_the_arms_turns_the_sign_and_nothing_else(pool, method):
    fit = pool(method=method)
    swapped = pool(method=method, treated=("control_cases", "controls"), control=("vaccinated_cases", "vaccinated"))
    assert swapped.coef["mean_effect"] == pytest.approx(-fit.coef["mean_effect"], rel=1e-4)
    assert swapped.se["mean_effect"] == pytest.approx(fit.se["mean_effect"], rel=1e-3)


@pytest.mark.parametrize("method", FITS)
def test_every_summary_has_the_pooled_ratio_heterogeneity_and_a_prediction_interval(pool, method):
    fit = pool(method=method)
    ratio, summary = np.exp(fit.coef["mean_effect"]), " ".join(fit.summary().split())
    assert f"odds ratio: {ratio:.3f} (95% interval" in summary
    assert all(words in summary for words in ("Q = ", "τ²: ", "I²: ", "prediction interval"))
    found = fit.heterogeneity()
    assert found["tau2_lower"] < found["tau2"] < found["tau2_upper"]
    assert fit.prediction_interval()["lower"] < fit.confint().loc["mean_effect", "lower"]
    assert fit.studies()["weight"].sum() == pytest.approx(100)


@pytest.mark.parametrize("method", FITS)
def test_leaving_one_out_is_the_fit_of_the_others(pool, bcg, method):
    row, others = pool(bcg[:7], method=method).leave_one_out().iloc[3], pool(bcg[:7].drop(3), method=method)
    assert_allclose(row[:4], others.tidy().loc["mean_effect", ["estimate", "se", "lower", "upper"]], rtol=1e-8)


def test_a_shrunken_effect_has_the_error_of_its_best_linear_prediction(pool):
    fit = pool(method="reml")
    studies = fit.studies()
    share = fit.tau2 / (fit.tau2 + studies["raw_se"] ** 2)
    se = np.sqrt(share * studies["raw_se"] ** 2 + (1 - share) ** 2 * fit.se["mean_effect"] ** 2)
    assert_allclose(studies["estimate"], share * studies["raw"] + (1 - share) * fit.coef["mean_effect"])
    assert_allclose(studies["upper"] - studies["estimate"], scipy.stats.t.ppf(0.975, 12) * se)


def test_the_pooled_effect_of_three_levels_is_the_mean_by_its_weights(pool):
    fit = pool(method="reml", cluster="latitude")
    studies = fit.studies()
    assert studies["raw"] @ studies["weight"] / 100 == pytest.approx(fit.coef["mean_effect"], rel=1e-6)
    found = fit.heterogeneity()
    assert found["tau2_lower"] < found["tau2"] == pytest.approx((fit.varcomp**2).sum())


def test_with_clusters_a_study_may_have_several_effects(pool, bcg):
    twice = bcg.assign(trial=[*"AABBCCDDEEFF", "A (1)"])
    names = pool(twice, method="reml", cluster="trial").studies().index
    assert names[:3].tolist() == ["A (2)", "A (3)", "B (1)"]
    with pytest.raises(lf.DataError, match=r"study 'A' \(row 1\).*cluster="):
        pool(twice, method="reml")


@pytest.mark.parametrize("method", ["bayes", "reml", "ml", "mh"])
def test_one_study_gets_its_own_effect_and_no_heterogeneity(pool, bcg, method):
    fit = pool(bcg[:1], method=method)
    assert fit.coef["mean_effect"] == pytest.approx(np.log(4 / 119 / (11 / 128)))
    assert fit.se["mean_effect"] == pytest.approx(np.sqrt(1 / 4 + 1 / 119 + 1 / 11 + 1 / 128))
    assert fit.heterogeneity()[["q", "df", "tau2", "i_squared"]].tolist() == [0, 0, 0, 0]
    assert fit.prediction_interval().isna().all()


def test_a_subgroup_of_one_is_its_study_and_a_study_with_none_still_counts(pool, bcg):
    fit = pool(bcg.assign(allocation=["alone", None, *bcg["allocation"][2:]]), method="reml", subgroup="allocation")
    table = fit.subgroups()
    assert_allclose(table.loc["alone", ["estimate", "se"]], fit.studies().iloc[0, :2])
    assert (table.loc["alone", "sd_effect"], table["studies"].sum()) == (0, 12)
    assert fit.coef.equals(pool(method="reml").coef)


def test_the_subgroups_of_a_posterior_are_posteriors_of_their_own(pool, bcg):
    alone = pool(bcg[bcg["allocation"] == "random"], seed=3)
    row = pool(subgroup="allocation", seed=3).subgroups().loc["random"]
    assert (row["estimate"], row["se"]) == (alone.coef["mean_effect"], alone.se["mean_effect"])


def test_without_an_intercept_each_level_has_its_own_mean_wherever_it_is_written(pool):
    means, differences = (
        pool(method="reml", moderators=each) for each in ("0 + year + allocation", "year + allocation")
    )
    assert means.coef["mean_effect:allocation[alternate]"] == pytest.approx(differences.coef["mean_effect"])
    assert means.tau2 == pytest.approx(differences.tau2)


def test_without_an_intercept_the_default_priors_still_spare_an_uncentred_moderator(pool):
    options = {"moderators": "0 + allocation + year", "model": "normal"}
    posterior, fit = pool(**options, seed=1), pool(**options, method="reml")
    assert abs(posterior.coef["mean_effect:year"] - fit.coef["mean_effect:year"]) < 0.3 * fit.se["mean_effect:year"]


def test_a_rate_does_not_depend_on_the_unit_of_time(bcg):
    days, seconds = (
        lf.meta_analysis(bcg.assign(t=unit * bcg["controls"]), treated=("control_cases", "t"), measure="rate", seed=1)
        for unit in (1, 86_400)
    )
    assert days.coef["mean_effect"] - seconds.coef["mean_effect"] == pytest.approx(np.log(86_400), abs=0.04)


def test_under_knapp_and_hartung_every_test_of_a_moderator_agrees(pool):
    fit = pool(method="reml", moderators="latitude")
    p = fit.pvalue["mean_effect:latitude"]
    assert fit.drop1().loc["mean_effect:latitude", "pvalue"] == pytest.approx(p)
    assert lf.anova(pool(method="reml"), fit).pvalue == pytest.approx(p)
    with pytest.raises(lf.OptionError, match="Knapp"):
        fit.confint(method="profile")


def test_with_z_the_likelihood_gives_tests_and_profiles(pool):
    small, large = (pool(method="ml", model="normal", test="z", moderators=each) for each in (None, "latitude"))
    assert lf.anova(small, large).statistic == pytest.approx(2 * (large.loglik - small.loglik))
    effects, lower = small.studies(), small.confint(method="profile").iloc[0, 0]
    spreads = np.sqrt(effects["raw_se"].to_numpy() ** 2 + np.linspace(0, 2, 2000)[:, None])
    best = scipy.stats.norm.logpdf(effects["raw"], lower, spreads).sum(axis=1).max()
    assert 2 * (small.loglik - best) == pytest.approx(3.8415, rel=1e-3)


@pytest.mark.parametrize("options", [{"method": "reml"}, {"model": "normal", "seed": 1}], ids=["fit", "posterior"])
def test_with_moderators_there_are_predictions_and_no_one_mean(pool, options):
    result, rows = pool(moderators="latitude", **options), {"latitude": [15, np.nan, 50]}
    mean, new = (result.predict(rows, interval=kind) for kind in ("confidence", "prediction"))
    assert new.iloc[1].isna().all()
    assert (new["lower"] < mean["lower"] - 0.1).tolist() == [True, False, True]
    assert "Mean odds ratio" not in result.summary()
    for name in ("pooled", "prediction_interval", "leave_one_out", "trim_and_fill"):
        with pytest.raises(lf.FitError, match="no one mean effect"):
            getattr(result, name)()


def test_effects_that_agree_exactly_do_not_get_an_error_of_0():
    fit = lf.meta_analysis({"y": [0.2] * 4, "se": [0.2] * 4}, estimate="y", se="se", method="dl")
    assert fit.se["mean_effect"] == pytest.approx(0.1)


def test_three_levels_take_an_error_that_stands_for_0(pool):
    effects = pool(method="dl").studies().assign(g=np.arange(13) % 4)
    small, tiny = (
        lf.meta_analysis(
            effects.assign(raw_se=[se, *effects["raw_se"][1:]]), estimate="raw", se="raw_se", cluster="g", method="reml"
        )
        for se in (2e-3, 1e-9)
    )
    assert_allclose(tiny.tidy().iloc[0, :2], small.tidy().iloc[0, :2], rtol=1e-4)


def test_a_common_effect_has_no_interval_for_the_spread_that_it_assumes_away(pool):
    common = pool(method="common")
    assert common.varcomp_intervals().iloc[0].isna().tolist() == [False, True, True, True]
    with pytest.raises(lf.FitError, match="differ in a spread"):
        lf.anova(common, pool(method="reml"))


def test_trim_and_fill_keeps_the_method_and_the_test(pool):
    refit = pool(method="dl", measure="RR").trim_and_fill()
    same = lf.meta_analysis(refit.studies(), estimate="raw", se="raw_se", method="dl")
    assert refit.filled == len(refit.studies()) - 13 > 0
    assert_frame_equal(refit.tidy(), same.tidy())


def test_advice_speaks_of_studies(pool, bcg):
    with pytest.warns(lf.BoundaryWarning, match=r"sd_effect is 0.*studies.*method='bayes'"):
        pool(bcg[:3], method="reml")
    assert "With only 13 studies, z intervals" in pool(method="ml").summary()
    assert "With only" not in pool(method="reml").summary()
    with pytest.raises(lf.FitError, match=r"These studies.*method='bayes'"):
        pool(bcg.assign(vaccinated_cases=0), method="ml")


@pytest.mark.parametrize(
    ("column", "value", "options", "words"),
    [
        ("vaccinated_cases", 999, {}, "cannot exceed"),
        ("controls", 220.5, {}, "whole counts.*measure='IRR'"),
        ("controls", 0, {"measure": "IRR"}, "time at risk"),
        ("latitude", 0, {"control": ("year", "latitude", "controls"), "measure": "MD"}, "standard deviation"),
        ("latitude", -1, {"control": ("year", "latitude", "controls"), "measure": "SMD"}, "standard deviation"),
    ],
)
def test_bad_input_names_the_study(pool, bcg, column, value, options, words):
    data = bcg.astype({column: float})
    data.loc[2, column] = value
    if "control" in options:
        options |= {"treated": ("year", "year", "vaccinated")}
    with pytest.raises(lf.DataError, match=words) as error:
        pool(data, method="dl", **options)
    assert "study 'Rosenthal et al 1960' (row 2)" in str(error.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"measure": "RR", "model": "exact"}, "is for measure="),
        ({"measure": "RR", "method": "peto"}, "measure='OR'"),
        ({"measure": "MD"}, r"\(mean, sd, n\)"),
        ({"measure": "proportion"}, "Leave out control="),
        ({"method": "common", "test": "knha"}, "is for the normal model"),
        ({"test": "z"}, "is for a fit"),
        ({"method": "dl", "cluster": "allocation"}, "independent"),
        ({"method": "mh", "moderators": "year"}, "no moderators"),
        ({"method": "dl", "seed": 1}, "seed="),
        ({"moderators": "year", "subgroup": "allocation"}, "one of the two"),
    ],
)
def test_options_that_do_not_go_together_are_refused(pool, options, words):
    with pytest.raises(lf.OptionError, match=words):
        pool(**options)


def test_a_prediction_keeps_the_labels_of_the_rows(pool, bcg):
    data = bcg.set_axis(pd.RangeIndex(100, 113))
    assert pool(data, method="dl").predict().index.equals(data.index)


def test_the_test_of_the_moderators_leaves_out_the_mean(pool):
    fit = pool(measure="RR", method="reml", test="z", moderators="latitude + year")
    assert (fit.wald().statistic, fit.wald().df) == (pytest.approx(12.2043, abs=1e-3), 2)  # metafor's QM
    assert "Test of the moderators: chi-squared = 12.20" in fit.summary()
    assert fit.anova().index.tolist() == ["mean_effect:latitude", "mean_effect:year"]


def test_correlations_are_pooled_as_fisher_z(tmp_path):
    data = pd.DataFrame({"r": [0.19, 0.16, 0.34, 0.32, -0.05], "n": [109, 749, 55, 107, 72]})
    fit = lf.meta_analysis(data, treated=("r", "n"), measure="correlation", method="common")
    expected = np.tanh(np.average(np.arctanh(data["r"]), weights=data["n"] - 3))
    assert lf.load(fit.save(tmp_path / "m.lf")).pooled().iloc[0, 0] == pytest.approx(expected)
    with pytest.raises(lf.DataError, match=r"inside \(-1, 1\)"):
        lf.meta_analysis(data.assign(r=100 * data["r"]), treated=("r", "n"), measure="correlation")
