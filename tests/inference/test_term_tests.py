"""Tests of whole terms, the family's own parameters, and what tables may compare."""

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY
from numpy.testing import assert_allclose

import linkfit as lf


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = {"a": rng.choice(list("pqr"), 150, p=[0.5, 0.3, 0.2]), "b": rng.choice(list("uv"), 150)}
    return pd.DataFrame(columns | {"x": rng.normal(1, 1, 150), "y": rng.normal(size=150), "g": np.arange(150) % 10})


def test_type_2_is_the_sum_of_squares_that_a_term_adds_without_its_interactions(data):
    fit = lf.fit("y ~ a * b + x", data)
    gain = lf.fit("y ~ b + x", data).deviance - lf.fit("y ~ a + b + x", data).deviance
    assert_allclose(fit.anova()["statistic"]["a"], gain / 2 / fit.dispersion)


@pytest.mark.parametrize("formula", ["y ~ {a} * b * poly(x, 2)", "y ~ b:x + x:{a} + {a} * b + x", "y ~ {a} / b + x"])
def test_type_3_does_not_depend_on_the_references(data, formula):
    tables = [lf.fit(formula.format(a=f"C(a, reference='{level}')"), data).anova(3) for level in "pr"]
    assert_allclose(*tables, rtol=1e-7)


def test_type_3_is_the_test_under_sum_coding(data):
    coded = data.assign(s=np.where(data["b"] == "u", 1.0, -1.0))
    assert_allclose(lf.fit("y ~ a * b", data).anova(3)["pvalue"]["a"], lf.fit("y ~ a * s", coded).wald("a").pvalue)


def test_type_3_has_no_average_over_an_empty_cell(data):
    fit = lf.fit("y ~ a * b", data[(data["a"] != "r") | (data["b"] != "v")])
    with pytest.warns(lf.LinkfitWarning, match="type=2"):
        assert list(fit.anova(3)["pvalue"].isna()) == [True, True, False]
    assert list(fit.anova()["df"]) == [2, 1, 1]


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_a_term_is_tested_alike_by_its_name_and_in_the_table(case):
    fit = case.fit(case.simulate())
    for table in (fit.anova(), fit.anova(3)):
        assert_allclose([fit.wald(term).pvalue for term in table.index], table["pvalue"])
    intervals = fit.aux_intervals().dropna()
    assert ((intervals["lower"] < intervals["estimate"]) & (intervals["estimate"] < intervals["upper"])).all()


def test_terms_and_coefficients_can_be_tested_together(data):
    fit = lf.fit("y ~ a + b + x", data)
    assert_allclose(fit.wald(["a", "x = 0.1"]).pvalue, fit.wald(["a[T.q]", "a[T.r]", "x - 0.1"]).pvalue)
    overall = lf.anova(lf.fit("y ~ 1", data), fit)
    assert_allclose(fit.wald().pvalue, overall.pvalue)
    assert f"Overall F: {overall.statistic:.4g} on 4 and 145 df" in fit.summary()


def test_a_reference_level_counts_as_0(data):
    fit = lf.fit("y ~ a", data)
    assert_allclose(fit.contrast("a[q] - a[p]"), fit.tidy().loc["a[T.q]"])
    assert_allclose(fit.wald("a[p] = a[q] = a[r]").pvalue, fit.wald("a").pvalue)


def test_sigma_has_its_exact_interval(data):
    fit = lf.fit("y ~ x", data)
    exact = np.sqrt(fit.deviance / scipy.stats.chi2.ppf([0.975, 0.025], 148))
    assert_allclose(fit.aux_intervals().loc["sigma", ["lower", "upper"]], exact)


def test_theta_has_the_error_of_glm_nb(tmp_path, request):
    quine = pd.read_csv(request.config.rootpath / "tests/reference/data/quine.csv")
    fit = lf.fit("Days ~ Eth + Sex + Age + Lrn", quine, "negbin")
    assert_allclose(lf.load(fit.save(tmp_path / "fit.lf")).aux_intervals()["se"], 0.161035, rtol=1e-4)
    assert lf.fit("Days ~ Eth", quine, "negbin", cov="HC0").aux_intervals()["se"].isna().all()


def test_a_table_shows_only_the_criteria_that_compare_would(tmp_path):
    case = CASES["gamma-log"]
    rows = case.simulate(group_sd=0.3)
    fits = [lf.load(case.fit(rows, terms).save(tmp_path / "fit.lf")) for terms in ("x", "x + (1 | g)")]
    line = next(line for line in str(lf.table(*fits)).splitlines() if line.startswith("AIC"))
    assert line.split()[1:] == [f"{aic:.1f}" for aic in lf.compare(*fits)["aic"]]
    assert fits[0].maximal_loglik > fits[0].loglik
    assert "AIC" not in str(lf.table(fits[0], case.fit(rows[:100])))


def test_groups_that_divide_the_rows_otherwise_are_not_nested(data):
    rows = data.assign(
        y=data["y"] + data["g"] + data.index // 15, h=data.index // 15, name=[f"n{9 - g}" for g in data["g"]]
    )
    large = lf.fit("y ~ x + (1 | g)", rows)
    assert lf.anova(lf.fit("y ~ (1 | name)", rows), large).df == 1
    with pytest.raises(lf.FitError, match="not nested"):
        lf.anova(lf.fit("y ~ (1 | h)", rows), large)


def test_abilities_are_tested_alike_from_any_origin():
    games = lf.datasets.load("football")
    centred, referred = (lf.paired(games, "home", "away", reference=name) for name in (None, "Hul"))
    assert centred.anova()["df"].iloc[0] == len(centred.players) - 1
    assert_allclose(centred.anova(), referred.anova(), rtol=1e-6)
