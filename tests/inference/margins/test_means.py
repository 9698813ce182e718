"""Marginal means, their pairs, and ratios along a number."""

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.numerics.studentized_range import studentized_range_quantile, studentized_range_tail

LOGIT, POISSON, GAUSSIAN = CASES["binomial-logit"], CASES["poisson-log"], CASES["gaussian-identity"]
LIMITS = ["estimate", "lower", "upper"]


def with_blocks(data):
    return data.assign(h=np.array(["u", "v", "v", "w"])[data["g"] % 4])


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_with_nothing_to_average_a_mean_is_a_prediction_at_the_numbers_means(case, tmp_path):
    data = case.simulate(300)
    fit = case.fit(data)
    rows = pd.DataFrame({"f": list("abc"), "x": data["x"].mean(), "z": data["z"].mean()})
    for kind in ("response", "link"):
        expected = fit.predict(rows, kind, interval="confidence")
        found = fit.means("f", type=kind)
        assert_allclose(found[LIMITS], np.column_stack([np.ravel(expected[name]) for name in LIMITS]), rtol=1e-7)
    assert lf.load(fit.save(tmp_path / "m.lf")).pairs("f").equals(fit.pairs("f"))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.sampled_from("abc"), st.sampled_from(["f * h * x", "h / f + x", "interaction(f, h) + h:x", "0 + f:h + x"]))
def test_other_levels_weigh_equally_however_the_model_is_written(reference, terms):
    data = with_blocks(POISSON.simulate(300))
    data["f"] = pd.Categorical(data["f"], [reference, *sorted(set("abc") - {reference})])
    fit = POISSON.fit(data, terms)
    cells = (
        pd.MultiIndex.from_product([list("abc"), list("uvw")], names=["f", "h"]).to_frame().assign(x=data["x"].mean())
    )
    expected = np.exp(fit.predict(cells, "link").groupby(level="f").mean())
    assert_allclose(fit.means("f")["estimate"][expected.index], expected)


def test_many_factors_need_no_whole_grid():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"f{j}": rng.choice(list("abcdefgh"), 1000) for j in range(20)}).assign(
        y=rng.normal(size=1000)
    )
    fit = lf.fit("y ~ .", data)
    assert fit.pairs("f0", versus="a", adjust="none").loc["b - a", "se"] == pytest.approx(fit.se["f0[T.b]"])


def test_tukeys_pairs_are_scipys_in_a_one_way_layout():
    data = GAUSSIAN.simulate(40)
    theirs, upper = scipy.stats.tukey_hsd(*(y for _, y in data.groupby("f")["y"])), np.triu_indices(3, 1)
    ours = GAUSSIAN.fit(data, "f").pairs("f")
    assert_allclose(ours["pvalue"], theirs.pvalue[upper], rtol=1e-5)
    assert_allclose(ours["lower"], theirs.confidence_interval().low[upper], rtol=1e-6)


@pytest.mark.parametrize(("means", "df"), [(2, 1), (3, 4.5), (50, 10), (10, np.inf)])
def test_the_studentized_range_is_scipys(means, df):
    q = np.array([0.5, 3, 7])
    assert_allclose(studentized_range_tail(q, means, df), scipy.stats.studentized_range.sf(q, means, df), rtol=1e-5)
    assert studentized_range_tail(studentized_range_quantile(0.05, means, df), means, df) == pytest.approx(0.05)


def test_an_empty_cell_spoils_only_the_means_and_pairs_that_need_it():
    data = with_blocks(GAUSSIAN.simulate()).query("f != 'c' or h != 'w'")
    fit = GAUSSIAN.fit(data, "f * h")
    with pytest.warns(lf.LinkfitWarning, match="means for 'c' are NaN"):
        assert fit.means("f")["estimate"].isna().tolist() == [False, False, True]
    with pytest.warns(lf.LinkfitWarning, match="never had"):
        found = fit.pairs("f", by="h", adjust="holm")
    assert found["pvalue"].isna().sum() == 2
    assert_allclose(found.loc["w", "a - b"], fit.pairs("f", at={"h": "w", "f": ["a", "b"]}).iloc[0], rtol=1e-5)
    assert fit.means("f", at={"h": ["u", "v"]})["estimate"].notna().all()


def test_a_separated_level_has_its_limit_and_no_error():
    data = LOGIT.simulate()
    with pytest.warns(lf.SeparationWarning):
        fit = LOGIT.fit(data.assign(y=data["y"] * (data["f"] != "a")))
    with pytest.warns(lf.SeparationWarning, match="means for 'a' rest"):
        assert_allclose(fit.means("f").loc["a", LIMITS], [0, np.nan, np.nan])
    with pytest.warns(lf.SeparationWarning):
        pairs = fit.pairs("f")
    assert pairs["estimate"].tolist()[:2] == [-np.inf] * 2
    assert 0 < pairs.loc["b - c", "pvalue"] < 1


def test_bands_and_columns_of_0_and_1_have_levels():
    data = GAUSSIAN.simulate().assign(b=lambda d: d["g"] % 2)
    fit = GAUSSIAN.fit(data, "cut(x, [-0.5, 0.5]) + b")
    assert list(fit.means("x").index) == ["(-inf, -0.5]", "(-0.5, 0.5]", "(0.5, inf]"]
    assert fit.pairs("b").loc["0 - 1", "estimate"] == pytest.approx(-fit.coef["b"])


def test_a_surveys_numbers_are_at_their_weighted_means():
    data = GAUSSIAN.simulate().assign(w=lambda d: np.exp(d["x"]))
    fit = GAUSSIAN.fit(data, "x", sampling_weights="w", cluster="g")
    mean = fit.means().iloc[0]
    assert (mean["estimate"], mean["df"]) == (pytest.approx(np.average(data["y"], weights=data["w"])), fit.df["x"])


@pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")
def test_a_posteriors_tables_summarize_its_draws():
    data = POISSON.simulate()
    posterior = lf.sample("y ~ x + f", data, "poisson", seed=1, draws=100)
    draws = posterior.predict({"f": list("abc"), "x": [data["x"].mean()] * 3}, draws=True)
    assert draws.shape == (3, 400)
    assert_allclose(posterior.means("f")["upper"], draws.quantile(0.975, axis=1))
    assert_allclose(posterior.pairs("f", versus="a").iloc[0], posterior.contrast("f[T.b]"))
    assert_allclose(posterior.ratios("x", 0, [1]).iloc[0], posterior.contrast("x", exponentiate=True))
    assert posterior.relativities().loc[("f", "b"), "relativity"] == pytest.approx(np.exp(posterior.coef["f[T.b]"]))
    with pytest.raises(lf.OptionError, match="no p-values"):
        posterior.pairs("f", adjust="holm")


@pytest.mark.parametrize("bend", ["ns(x, df=3)", "x + I(x ^ 2) + I(x ^ 3)", "bs(x, df=4)"])
def test_the_test_of_nonlinearity_is_that_against_the_straight_line(bend):
    data = GAUSSIAN.simulate()
    fit = GAUSSIAN.fit(data, f"{bend} + f")
    found, expected = fit.nonlinearity("x"), lf.anova(GAUSSIAN.fit(data), fit)
    assert (found.statistic, found.df, found.pvalue) == pytest.approx(
        (expected.statistic, expected.df, expected.pvalue)
    )


@pytest.mark.parametrize("options", [{}, {"cov": "HC0"}, {"family": lf.Ordinal(nonparallel=["assoc"])}])
def test_a_curve_that_the_cutpoints_share_is_tested_once(options):
    wells = lf.datasets.load("wells")
    fit = lf.fit("cut(educ, [2, 5, 8]) ~ assoc + dist + I(dist ^ 2)", wells, **{"family": "ordinal", **options})
    found, expected = fit.nonlinearity("dist"), fit.wald("I(dist ^ 2)")
    assert (found.statistic, found.df) == (pytest.approx(expected.statistic), 1)


def test_a_curve_with_more_bends_than_clusters_has_no_test():
    fit = GAUSSIAN.fit(GAUSSIAN.simulate(groups=3), "ns(x, df=5)", cluster="g")
    with pytest.raises(lf.FitError, match="too few clusters"):
        fit.nonlinearity("x")


def test_a_curve_of_ratios_passes_through_1_at_its_reference():
    fit = LOGIT.fit(LOGIT.simulate(), "x + I(x ^ 2) + f")
    curve = fit.ratios("x", reference=0, values=[0, 2])
    assert curve.loc[0, LIMITS].tolist() == [1, 1, 1]
    assert_allclose(curve.loc[2], fit.contrast({"x": 2, "I(x ^ 2)": 4}, exponentiate=True)[curve.columns])
    (panel,) = fit.presenter().panels("ratios", x="x", reference=0)
    assert "non-linearity p = " in panel.note
    with pytest.raises(lf.FitError, match="bend or be straight"):
        LOGIT.fit(LOGIT.simulate(), "exp(x)").nonlinearity("x")


def test_matched_sets_have_ratios_but_no_means():
    fit = LOGIT.fit(LOGIT.simulate(groups=40), "x + f + strata(g)")
    assert fit.pairs("f", versus="a")["estimate"].tolist() == pytest.approx(fit.coef[1:].tolist())
    assert fit.ratios("x", 0, [1])["estimate"].item() == pytest.approx(np.exp(fit.coef["x"]))
    with pytest.raises(lf.FitError, match="no mean of its own"):
        fit.means("f", type="link")


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_a_zero_part_with_groups_of_its_own_has_intervals_and_no_idle_pairs():
    data = CASES["zero_inflated-poisson"].simulate(400, group_sd=0.5).assign(site=np.arange(400) // 40)
    fit = lf.fit("y ~ f + (1 | g)", data, lf.ZeroInflated("poisson", zero="(1 | site)"))
    assert list(fit.pairs("f").index.unique("part")) == ["count"]
    limits = fit.predict(data[:3], groups="average", interval="confidence")
    assert ((limits["lower"] < limits["estimate"]) & (limits["estimate"] < limits["upper"])).all()


@pytest.mark.parametrize(("least", "most"), [(0.8, 1e12), (30, 30 + 1e-11)])
def test_tukeys_quantiles_for_many_df_are_those_found_one_by_one(least, most):
    df = np.append(np.geomspace(least, most, 60), np.inf if most > 1e9 else most)
    alone = [studentized_range_quantile(0.05, 12, each) for each in df[::10]]
    assert_allclose(studentized_range_quantile(0.05, 12, df)[::10], alone, rtol=1e-8)


@pytest.mark.parametrize("odd", [[], [0.005, 0.5, np.nan]])
def test_one_pair_with_almost_no_degrees_of_freedom_spoils_no_other(odd):
    df = np.append(np.geomspace(2, 100, 50), odd)
    with np.errstate(all="ignore"):
        found = studentized_range_quantile(0.05, 3, df)
    assert found[[0, 49]] == pytest.approx(scipy.stats.studentized_range.isf(0.05, 3, [2, 100]), rel=1e-6)
