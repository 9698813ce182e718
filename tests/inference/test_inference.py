"""Tests, intervals, effects and checks, against direct computation and simulation."""

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY, EVERY_LIKELIHOOD
from numpy.testing import assert_allclose

import linkfit as lf

POISSON, GAUSSIAN, LOGIT = CASES["poisson-log"], CASES["gaussian-identity"], CASES["binomial-logit"]


def covers(limits, truth):
    return (limits["lower"] <= truth) & (truth <= limits["upper"])


@pytest.mark.parametrize("name", ["binomial-logit", "gamma-log", "negbin-log", "ordinal-probit"])
def test_wald_profile_and_effect_intervals_cover_at_their_level(name):
    case, repeats = CASES[name], 150
    effect = case.fit(case.simulate(40_000, seed=repeats)).marginal_effects(variables="x")["estimate"].iloc[-1]
    hits = []
    for seed in range(repeats):
        fit = case.fit(case.simulate(200, seed))
        slopes = [fit.confint(0.8, method, names="x").iloc[0] for method in ("wald", "profile")]
        average = fit.marginal_effects(variables="x", level=0.8).iloc[-1]
        hits.append([*(covers(limits, case.slope) for limits in slopes), covers(average, effect)])
    assert_allclose(np.mean(hits, axis=0), 0.8, atol=3 * np.sqrt(0.8 * 0.2 / repeats))


@pytest.mark.parametrize("case", [case for case in EVERY_LIKELIHOOD if not case.is_categorical], ids=str)
def test_prediction_intervals_cover_new_outcomes_at_their_level(case):
    new = case.simulate(2000, seed=2)
    limits = case.fit(case.simulate(2000)).predict(new, interval="prediction", level=0.8)
    y = new["y"] / new.get("n", 1)
    strictly = (limits["lower"] < y) & (y < limits["upper"])
    assert strictly.mean() - 0.04 < 0.8 < covers(limits, y).mean() + 0.04


def test_prediction_intervals_for_new_groups_cover_at_their_level():
    fit = GAUSSIAN.fit(GAUSSIAN.simulate(2000, group_sd=1, groups=400), "x + f + (1 | g)")
    new = GAUSSIAN.simulate(2000, seed=2, group_sd=1, groups=2000).assign(g=-1)
    assert covers(fit.predict(new, interval="prediction", level=0.8), new["y"]).mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_an_effect_is_the_average_change_in_the_predictions_through_every_term(case):
    data = case.simulate(400)
    fit = case.fit(data, "x * f + I(x ^ 2) + ns(z, df=2)")

    def average(**values):
        return np.average(fit.predict(data.assign(**values)), axis=0, weights=data.get("n"))

    slopes = [(average(**{name: data[name] + 1e-5}) - average(**{name: data[name] - 1e-5})) / 2e-5 for name in "xz"]
    changes = [average(f=level) - average(f="a") for level in "bc"]
    expected = np.transpose([slopes[0], *changes, slopes[1]]).ravel()
    assert_allclose(fit.marginal_effects()["estimate"], expected, rtol=1e-5, atol=1e-7)


def test_an_effects_standard_error_is_the_delta_methods():
    data = LOGIT.simulate()
    fit, design = LOGIT.fit(data, "x + z"), np.column_stack([np.ones(200), data[["x", "z"]]])
    gradient = scipy.optimize.approx_fprime(fit.coef, lambda b: b[1] * scipy.stats.logistic.pdf(design @ b).mean())
    assert fit.marginal_effects().loc["x", "se"] == pytest.approx(np.sqrt(gradient @ fit.vcov @ gradient), rel=1e-5)


def test_effects_at_values_and_by_levels_are_those_of_such_rows():
    data = LOGIT.simulate()
    fit = LOGIT.fit(data, "x * z + f")
    table = fit.marginal_effects(at={"z": [0, 2]}, by="f")
    assert_allclose(table.loc[2, "b"], fit.marginal_effects(data=data[data["f"] == "b"].assign(z=2)), rtol=1e-6)


def test_adjusted_rate_ratios_under_the_log_link_are_the_exponentiated_coefficients():
    fit, columns = POISSON.fit(POISSON.simulate()), ["estimate", "lower", "upper"]
    assert_allclose(fit.marginal_effects(kind="ratio")[columns], fit.tidy(exponentiate=True)[columns][1:])


@pytest.mark.parametrize(
    ("text", "weights", "constant"),
    [
        ("f[T.b] - f[T.c]", [0, 0, 1, -1], 0),
        ("2*x+Intercept", [1, 2, 0, 0], 0),
        ("(f[T.b] + f[T.c]) / 2 - 1e-1", [0, 0, 0.5, 0.5], -0.1),
        ("-x = 3", [0, -1, 0, 0], -3),
    ],
)
def test_a_contrast_is_read_as_written_and_its_square_is_the_wald_test(text, weights, constant):
    fit = POISSON.fit(POISSON.simulate())
    found = fit.contrast(text)
    assert_allclose(found[["estimate", "se"]], [fit.coef @ weights + constant, np.sqrt(weights @ fit.vcov @ weights)])
    assert fit.wald(text).statistic == pytest.approx(found["statistic"] ** 2)


@pytest.mark.parametrize("text", ["x * x", "x / f[T.b]", "y", "1 = 2", "x +", "(x"])
def test_a_contrast_that_is_no_sum_of_coefficients_is_refused(text):
    with pytest.raises(lf.FormulaError):
        POISSON.fit(POISSON.simulate()).contrast(text)


def test_wald_drop1_and_anova_are_one_f_test_in_a_linear_model():
    data = GAUSSIAN.simulate()
    large, small = GAUSSIAN.fit(data), GAUSSIAN.fit(data, "x")
    expected = (small.deviance - large.deviance) / 2 / large.dispersion
    tests = [large.wald("f[T.b] = f[T.c] = 0"), large.drop1().loc["f"], lf.anova(large, small)]
    assert_allclose([[test.statistic, test.df] for test in tests], [[expected, 2]] * 3)


@pytest.mark.parametrize("case", [case for case in EVERY_LIKELIHOOD if not case.family.estimates_dispersion], ids=str)
def test_anova_and_drop1_compare_log_likelihoods(case):
    data = case.simulate()
    large, small = case.fit(data, "x + f"), case.fit(data, "f")
    statistic = 2 * (large.loglik - small.loglik)
    assert_allclose([lf.anova(small, large).statistic, large.drop1()["statistic"].iloc[0]], statistic)
    with pytest.raises(lf.FitError, match="not nested"):
        lf.anova(case.fit(data, "z"), large)
    with pytest.raises(lf.FitError, match="different rows"):
        lf.anova(case.fit(data[1:], "f"), large)


@pytest.mark.parametrize(
    ("terms", "family"), [("x + (1 | g)", "poisson"), ("x", "negbin"), ("x", lf.ZeroInflated("poisson"))], ids=str
)
def test_anova_halves_the_p_value_of_a_parameter_on_its_boundary(terms, family):
    data = CASES["negbin-log"].simulate(group_sd=0.3)
    small, large = lf.fit("y ~ x", data, "poisson"), lf.fit(f"y ~ {terms}", data, family)
    expected = scipy.stats.chi2.sf(2 * (large.loglik - small.loglik), 1) / 2
    assert_allclose(lf.anova(small, large).pvalue, expected, rtol=1e-4)


def test_anova_refits_multilevel_models_to_compare_like_with_like():
    data = GAUSSIAN.simulate(group_sd=0.5)
    ml, reml = ([GAUSSIAN.fit(data, f"{x} + (1 | g)", method=m) for x in ("x", "x + z")] for m in ("ml", "reml"))
    assert lf.anova(*reml).statistic == pytest.approx(2 * (ml[1].loglik - ml[0].loglik), abs=1e-5)
    data = LOGIT.simulate(400, group_sd=1)
    small, laplace = LOGIT.fit(data, "x + (1 | g)"), LOGIT.fit(data, "x + (1 | g)", quadrature=1)
    large = LOGIT.fit(data, "x + (1 | g) + (1 | f)")
    assert lf.anova(small, large).statistic == pytest.approx(2 * (large.loglik - laplace.loglik), abs=1e-5)


@pytest.mark.parametrize("case", [c for c in EVERY_LIKELIHOOD if not (c.is_categorical and c.outcome != "y")], ids=str)
def test_a_true_models_quantile_residuals_are_normal_and_its_checks_pass(case):
    fit = case.fit(case.simulate(1000))
    assert scipy.stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.005
    assert fit.check(n=200, mean=np.mean)["pvalue"].min() > 0.02


def test_checks_find_overdispersion_and_excess_zeros():
    fit = POISSON.fit(CASES["zero_inflated-negbin"].simulate())
    assert (fit.check()["pvalue"] < 0.01).all()
    assert fit.overdispersion().pvalue < 1e-6


@pytest.mark.parametrize("case", [case for case in EVERY_LIKELIHOOD if not case.is_categorical], ids=str)
def test_simulated_outcomes_average_to_the_predictions(case):
    data = case.simulate()
    fit = case.fit(data)
    drawn = fit.simulate(500, seed=1).div(data.get("n", 1), axis=0)
    assert np.median(abs(drawn.mean(axis=1) - fit.predict()) / drawn.sem(axis=1)) == pytest.approx(0.67, abs=0.2)


def test_student_t_discounts_gross_outliers():
    data = GAUSSIAN.simulate()
    fit = lf.fit("y ~ x + f", data.assign(y=data["y"].mask(data.index < 3, 1e8)), lf.StudentT(df=4))
    assert fit.robust_weights[:3].max() < 1e-10 < 0.2 < fit.robust_weights[3:].min()
    assert_allclose(fit.coef, GAUSSIAN.fit(data[3:]).coef, atol=0.05)


def test_a_free_probit_recovers_its_covariance_and_refuses_a_flat_likelihood():
    rng, cross = np.random.default_rng(1), -0.4 * np.sqrt(2)
    x = rng.normal(0, 1.5, (6000, 2))
    utilities = x @ [[1.5, -0.5], [0.3, 1.2]] + rng.multivariate_normal([0, 0], [[2, cross], [cross, 1]], 6000)
    data = pd.DataFrame(x, columns=["u", "v"]).assign(y=np.pad(utilities, ((0, 0), (1, 0))).argmax(axis=1))
    family = lf.Multinomial(link="probit", covariance="free")
    assert lf.fit("y ~ u + v", data, family).aux == pytest.approx({"sd(2)": 1, "cor(1, 2)": -0.4}, abs=0.2)
    # Rounding decides whether the search stops on the ridge or wanders along it. Either way the cause is named.
    with pytest.raises(lf.FitError, match="identified only by the curvature"):
        lf.fit("y ~ I(u > 0)", data[:1000], family)
