"""A formula for a family's spread."""

import json

import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.cli import main

WITH_A_SPREAD = ["gaussian-identity", "student_t-identity", "gamma-log", "inverse_gaussian-log", "negbin-log"]
WITH_A_SPREAD += ["negbin1-log", "betabinomial-logit-counts", "beta-logit", "compound_poisson-log", "hurdle-gamma"]


@pytest.mark.parametrize("name", WITH_A_SPREAD)
def test_an_intercept_alone_is_the_model_with_a_constant_spread(name):
    case = CASES[name]
    data = case.simulate()
    constant, modelled = case.fit(data), case.fit(data, dispersion="1")
    spread = next(iter(constant.aux))
    assert modelled.coef.index[-1] == (spread, "Intercept")
    assert spread not in modelled.aux
    assert np.isnan(modelled.dispersion)
    assert_allclose(modelled.coef.iloc[:-1], constant.coef, atol=1e-6)
    assert modelled.loglik == pytest.approx(constant.maximal_loglik)


@pytest.mark.parametrize("name", ["gaussian-identity", "gamma-log", "negbin1-log", "beta-logit"])
def test_a_factor_in_both_formulas_fits_each_level_apart(name):
    case = CASES[name]
    data = case.simulate(300).assign(w=lambda d: 1 + d["g"] / 10)
    fit = case.fit(data, "f * x", dispersion="f", weights="w")
    apart = [case.fit(part, "x", dispersion="1", weights="w") for _, part in data.groupby("f")]
    assert fit.loglik == pytest.approx(sum(each.loglik for each in apart))
    for kind in ("pearson", "deviance"):
        assert_allclose(
            fit.residuals(kind), pd.concat([each.residuals(kind) for each in apart]).sort_index(), atol=1e-5
        )


def fanned(rows=400):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    return pd.DataFrame({"x": x, "z": z, "g": np.arange(rows) % 20, "y": rng.normal(x, np.exp(0.7 * z))})


def test_an_offset_in_the_spread_is_a_precision_weight():
    data = fanned().assign(w=lambda d: np.exp(-1.4 * d["z"]))
    weighted, offset = lf.fit("y ~ x", data, weights="w"), lf.fit("y ~ x", data, dispersion="offset(0.7 * z)")
    assert_allclose([*offset.coef.iloc[:2], offset.loglik], [*weighted.coef, weighted.loglik])


def test_intervals_residuals_and_tests_follow_the_spread():
    data = fanned()
    fit, constant = lf.fit("y ~ x", data, dispersion="z"), lf.fit("y ~ x", data)
    limits = fit.predict(data, interval="prediction")
    for half in (data["z"] < 0, data["z"] > 0):
        assert data["y"].between(limits["lower"], limits["upper"])[half].mean() == pytest.approx(0.95, abs=0.035)
        assert fit.residuals("pearson")[half].std() == pytest.approx(1, abs=0.1)
    assert lf.anova(constant, fit).statistic == pytest.approx(2 * (fit.loglik - constant.loglik))
    assert fit.drop1()["statistic"].iloc[-1] == pytest.approx(2 * (fit.loglik - constant.loglik))
    assert list(fit.marginal_effects().index) == ["x"]


def test_a_posterior_agrees_with_the_fit():
    data = fanned()
    fit = lf.fit("y ~ x", data, dispersion="z")
    posterior = lf.sample("y ~ x", data, dispersion="z", chains=2, draws=600, seed=1)
    assert (abs(posterior.coef - fit.coef) < 0.25 * fit.se).all()
    assert_allclose(posterior.se, fit.se, rtol=0.15)


def test_a_level_with_no_overdispersion_has_an_infinite_theta():
    rng = np.random.default_rng(0)
    data = {
        "f": np.repeat(["a", "b"], 100),
        "y": np.append(rng.negative_binomial(1, 0.2, 100), rng.binomial(8, 0.5, 100)),
    }
    with pytest.warns(lf.BoundaryWarning, match="theta is at an end"):
        fit = lf.fit("y ~ f", data, "negbin", dispersion="f")
    first, second = (pd.DataFrame(data).query(f"f == '{level}'") for level in "ab")
    assert fit.separated == [("theta", "f[T.b]")]
    assert fit.loglik == pytest.approx(
        lf.fit("y ~ 1", first, "negbin").loglik + lf.fit("y ~ 1", second, "poisson").loglik
    )


def test_a_spread_is_not_taken_for_a_zero_part_in_a_nested_test():
    case = CASES["zero_inflated-negbin"]
    data = case.simulate(300)
    small = lf.fit("y ~ x", data, "negbin", dispersion="z")
    large = lf.fit("y ~ x", data, "zero_inflated_negbin", dispersion="z")
    assert lf.anova(small, large).statistic == pytest.approx(2 * (large.loglik - small.loglik))
    with pytest.raises(lf.FitError, match="not nested"):
        lf.anova(small, lf.fit("y ~ x", data, lf.ZeroInflated("negbin", zero="z")))


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("poisson", "Use family='negbin'"),
        ("zero_inflated_poisson", "no spread"),
        ("quasipoisson", "no likelihood"),
        (lf.NegBin(theta=2), "no fixed value"),
        ("multinomial", "no spread"),
    ],
)
def test_a_family_without_a_spread_refuses_a_formula(family, message):
    with pytest.raises(lf.OptionError, match=message):
        lf.fit("y ~ 1", {"y": [0, 1, 2], "x": [1, 2, 4]}, family, dispersion="x")


def test_a_spread_that_falls_to_zero_is_named():
    data = fanned(30).assign(f=["a"] * 29 + ["b"])
    with pytest.raises(lf.FitError, match=r"sigma.*fewer terms in dispersion="):
        lf.fit("y ~ f", data, dispersion="f")


def test_the_command_line_takes_the_formula_and_the_zero_link(tmp_path, capsys):
    data = CASES["hurdle-negbin"].simulate()
    data.to_csv(path := tmp_path / "counts.csv", index=False)
    flags = ["--family", "hurdle_negbin1", "--zero", "z", "--zero-link", "probit", "--dispersion", "x", "--json"]
    assert main(["fit", "y ~ x", str(path), *flags]) == 0
    fit = lf.fit("y ~ x", data, lf.Hurdle("negbin1", zero="z", zero_link="probit"), dispersion="x")
    assert json.loads(capsys.readouterr().out)["loglik"] == pytest.approx(fit.loglik)


def test_the_table_says_what_every_parameter_is():
    data = CASES["zero_inflated-negbin"].simulate()
    model = lf.fit("y ~ f:x", data, lf.ZeroInflated("negbin", zero="z")).model
    rows = [(e.predictor, e.term.name, e.kind, e.level) for e in model.parameter_table.entries()]
    assert rows == [
        (0, "Intercept", "intercept", ()),
        *((0, "f:x", "slope", (level,)) for level in "abc"),
        (1, "Intercept", "intercept", ()),
        (1, "z", "slope", ()),
        (2, "Intercept", "constant", ()),
    ]


def test_the_outcome_cannot_explain_its_own_spread():
    with pytest.raises(lf.FormulaError, match="outcome"):
        lf.fit("y ~ x", fanned(), dispersion="y")


def test_the_report_tells_the_spread_apart_from_the_mean(tmp_path):
    page = lf.fit("y ~ x", fanned(), dispersion="z").report(tmp_path / "report.html").read_text("utf-8")
    assert "relates the mean of y to x." in page
    assert "The parameter sigma is" in page
    assert "log(sigma) = δ₀ + δ₁ · z" in page
