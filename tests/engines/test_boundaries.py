"""Maxima that lie at infinity or on a boundary."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY_AND_LINK
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf

CUTOFF = scipy.stats.chi2.ppf(0.95, 1)
SEPARABLE = [
    case
    for case in EVERY_FAMILY_AND_LINK
    if case.family.discrete and case.family.curve.reaches_zero and case.family.name not in ("hurdle", "truncated")
]
BINARY = [case for case in SEPARABLE if case.family.name == "binomial" and case.family.curve.reaches_one]


def with_lowest_outcome(data, rows):
    lowest = {"y": 0, "y0": 4, "y1": 0, "y2": 0}
    return data.assign(**{name: data[name].mask(rows, value) for name, value in lowest.items() if name in data})


@pytest.mark.parametrize("level", ["a", "c"], ids=["reference", "other"])
@pytest.mark.parametrize("case", SEPARABLE, ids=str)
def test_a_separated_level_leaves_the_fit_of_the_other_rows(case, level):
    data = case.simulate()
    rows = data["f"] == level
    with pytest.warns(lf.SeparationWarning, match="f"):
        fit = case.fit(with_lowest_outcome(data, rows), cov="HC0")
    rest, slope = case.fit(data[~rows], cov="HC0"), case.slope_name
    assert slope not in fit.separated
    assert_allclose([fit.coef[slope], fit.se[slope]], [rest.coef[slope], rest.se[slope]], rtol=1e-5)
    with pytest.warns(lf.SeparationWarning, match="The predictions for"):
        assert_allclose(fit.predict()[~rows], rest.predict(), rtol=1e-5)
    # These are the roots of the probit integral's error, and of the Cauchy tail beyond two predictors moved together.
    assert_allclose(fit.residuals()[rows], 0, atol=2e-3 if str(case) == "ordinal-cauchit" else 1e-5)
    assert_allclose(fit.influence()["leverage"][~rows], rest.influence()["leverage"], atol=1e-6)
    with pytest.warns(lf.SeparationWarning):
        fit = case.fit(with_lowest_outcome(data, rows))
    assert fit.drop1()["pvalue"].min() < 1e-4
    limits = fit.confint(method="profile", names=fit.separated[:1]).iloc[0]
    assert np.isfinite(limits).sum() == np.isinf(limits).sum() == 1


@pytest.mark.parametrize("case", BINARY, ids=str)
def test_complete_separation_predicts_every_row_and_leaves_other_signs_open(case):
    data = case.simulate().assign(y=lambda d: d["n"] * (d["x"] > 0.2))
    with pytest.warns(lf.SeparationWarning):
        fit = case.fit(data, "x + z")
    assert_array_equal(fit.coef[:2], [-np.inf, np.inf])
    with pytest.warns(lf.SeparationWarning, match="The predictions for"):
        assert_array_equal(fit.predict(), data["x"] > 0.2)


def test_separation_on_a_tied_value_far_from_zero_keeps_the_other_slope():
    data = CASES["binomial-logit"].simulate().assign(year=lambda d: 2000 + d["x"].round())
    tied = data["year"] == 2000
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ year + z", data.assign(y=data["y"].where(tied, 1 * (data["x"] > 0))), "binomial")
    assert_allclose(fit.coef, [-np.inf, np.inf, lf.fit("y ~ z", data[tied], "binomial").coef["z"]], rtol=1e-6)


def test_a_nearly_separated_outcome_gets_no_warning():
    case = CASES["binomial-logit"]
    assert 20 < case.fit(case.simulate(25, seed=10), "x + z + f").coef["x"] < np.inf


@pytest.mark.parametrize(("name", "rows", "seed"), [("multinomial-logit", 25, 9), ("multinomial-probit", 12, 5)])
def test_separation_in_several_directions_still_predicts_every_fitted_row(name, rows, seed):
    with pytest.warns(lf.SeparationWarning):
        fit = CASES[name].fit(CASES[name].simulate(rows, seed), "x * f")
    with pytest.warns(lf.SeparationWarning, match="The predictions for"):
        assert_allclose(fit.predict().sum(axis=1, skipna=False), 1, atol=1e-6)


def test_a_separated_multinomial_probit_simulates_only_the_possible_category():
    data = CASES["multinomial-probit"].simulate()
    with pytest.warns(lf.SeparationWarning):
        fit = CASES["multinomial-probit"].fit(with_lowest_outcome(data, data["f"] == "c"))
    assert (fit.simulate(3, seed=1)[data["f"] == "c"] == 0).all(axis=None)


@pytest.mark.parametrize("name", ["binomial-logit", "poisson-log", "ordinal-logit", "zero_inflated-poisson"])
def test_separation_in_a_multilevel_fit_leaves_the_fit_of_the_other_rows(name):
    case, terms = CASES[name], "x + f + (1 | g)"
    data = case.simulate(300, group_sd=0.7)
    with pytest.warns(lf.SeparationWarning):
        fit = case.fit(with_lowest_outcome(data, data["f"] == "c"), terms, quadrature=1)
    rest = case.fit(data[data["f"] != "c"], terms, quadrature=1)
    assert_allclose(fit.tidy().dropna(), rest.tidy(), rtol=1e-3, atol=1e-4)
    lower, upper = fit.confint(method="profile", names=fit.separated).iloc[0]
    assert lower == -np.inf < upper < 0


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_firth_solves_its_adjusted_score_under_complete_separation(link):
    x = np.random.default_rng(0).normal(size=400)
    fit = lf.fit("y ~ x", {"x": x, "y": x > 0}, "binomial", link, method="firth")
    eta, hats = fit.predict(type="link"), fit.influence()["leverage"]
    latent = {"logit": scipy.stats.logistic, "probit": scipy.stats.norm, "cloglog": scipy.stats.gumbel_l}[link]
    eta = eta.clip(-30, 5 if link == "cloglog" else 30)

    def adjusted(eta):
        return np.where(x > 0, latent.logcdf(eta), latent.logsf(eta)) + hats * latent.logpdf(eta) / 2

    scores = (adjusted(eta + 1e-6) - adjusted(eta - 1e-6)) / 2e-6
    assert_allclose([scores.sum(), scores @ x], 0, atol=1e-6)


def test_firths_profile_and_drop1_use_the_penalised_likelihood():
    x = np.linspace(-1, 1, 20)
    fit, design = lf.fit("y ~ x", {"x": x, "y": x > 0.1}, "binomial", method="firth"), np.vander(x, 2, True)

    def penalised(b):
        chance = scipy.special.expit(design @ b)
        information = design.T * chance * (1 - chance) @ design
        return scipy.stats.bernoulli.logpmf(x > 0.1, chance).sum() + np.linalg.slogdet(information)[1] / 2

    def loss(slope):
        best = scipy.optimize.minimize_scalar(lambda a: -penalised([a, slope]), bounds=(-15, 15))
        return 2 * (penalised(fit.coef.to_numpy()) + best.fun)

    assert_allclose([loss(limit) for limit in fit.confint(method="profile").loc["x"]], CUTOFF, rtol=1e-3)
    assert fit.drop1().loc["x", "statistic"] == pytest.approx(loss(0))


@pytest.mark.parametrize("terms", ["x", "x + (1 | g)"])
@pytest.mark.parametrize(
    ("outcome", "family", "simpler", "own"),
    [
        ("y", "negbin", "poisson", "theta"),
        ("cbind(y, 6 - y)", "betabinomial", "binomial", "phi"),
        ("y", "student_t", "gaussian", "df"),
    ],
)
def test_too_little_spread_gives_the_simpler_family(outcome, family, simpler, own, terms):
    data = CASES["gaussian-identity"].simulate().assign(y=lambda d: 3 * (d["g"] % 2) + (d["z"] > 0) + (d["x"] > 0))
    data = data if "g" in terms else data.assign(y=data["y"] % 3 + 2)
    with pytest.warns(lf.BoundaryWarning, match=own):
        fit = lf.fit(f"{outcome} ~ {terms}", data, family)
    plain = lf.fit(f"{outcome} ~ {terms}", data, simpler)
    assert fit.aux[own] == np.inf
    assert_allclose([*fit.coef, fit.loglik], [*plain.coef, plain.maximal_loglik], atol=1e-4)


@pytest.mark.parametrize("terms", ["x", "x + (1 | g)"])
def test_no_excess_zeros_give_the_count_family(terms):
    data, rng = CASES["poisson-log"].simulate(300), np.random.default_rng(0)
    data["y"] = rng.binomial(5, scipy.special.expit(2 * rng.normal(size=12)[data["g"]] * ("g" in terms) - 1))
    with pytest.warns(lf.BoundaryWarning, match="no more zeros"):
        fit = lf.fit(f"y ~ {terms}", data, lf.ZeroInflated("poisson"))
    assert_allclose(fit.coef, [*lf.fit(f"y ~ {terms}", data, "poisson").coef, -np.inf], atol=1e-4)


def test_excess_zeros_are_found_when_only_the_group_effects_reveal_them():
    rng, g = np.random.default_rng(0), np.arange(600) % 20
    data = {"g": g, "y": rng.poisson(np.exp(1.5 + 1.5 * rng.normal(size=20))[g] * rng.gamma(8, 1 / 8, 600))}
    data["y"] *= rng.random(600) > 0.06
    with pytest.warns(lf.BoundaryWarning, match="no more zeros"):
        lf.fit("y ~ 1", data, lf.ZeroInflated("negbin"))
    zero = lf.fit("y ~ (1 | g)", data, lf.ZeroInflated("negbin")).confint().loc["zero"].iloc[0]
    assert zero["lower"] < scipy.special.logit(0.06) < zero["upper"] < -2


@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity"), ("poisson", "sqrt")])
def test_a_maximum_on_the_edge_and_its_profile_agree_with_a_constrained_search(family, link):
    rng = np.random.default_rng(0)
    x = rng.random(200)
    y = rng.binomial(1, scipy.special.expit(8 * x - 2)) if link == "log" else rng.poisson(9 * (x - 0.4).clip(0) ** 2)
    with pytest.warns(lf.BoundaryWarning, match="edge"):
        fit = lf.fit("y ~ x", {"x": x, "y": y}, family, link)

    def best(slope):
        def loss(margin):
            if link == "log":
                return -scipy.stats.bernoulli.logpmf(y, np.exp(slope * (x - x.max()) - margin)).sum()
            return -scipy.stats.poisson.logpmf(y, fit.family.curve.mean(slope * (x - x.min()) + margin)).sum()

        return -scipy.optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-10}).fun

    assert fit.loglik == pytest.approx(best(fit.coef["x"]), abs=1e-5)
    limits = fit.confint(method="profile").loc["x"]
    assert_allclose([2 * (fit.loglik - best(limit)) for limit in limits], CUTOFF, rtol=1e-3)


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_a_maximum_on_the_edge_is_found_in_tiny_samples(seed):
    case = CASES["binomial-identity"]
    with pytest.warns(lf.BoundaryWarning):
        chances = case.fit(case.simulate(12, seed), "x + z + f").predict()
    assert chances.between(0, 1).all()


def test_groups_that_do_not_differ_give_a_spread_of_zero():
    data = pd.DataFrame({"y": [0, 1, 2, 5] * 10, "g": np.arange(40) // 4})
    with pytest.warns(lf.BoundaryWarning, match="is 0"):
        fit = lf.fit("y ~ (1 | g)", data, "poisson")
    assert fit.varcomp.item() == fit.varcomp_intervals()["lower"].item() == 0
    assert fit.se.item() == pytest.approx(lf.fit("y ~ 1", data, "poisson").se.item(), rel=1e-4)


def test_effects_that_move_together_give_a_correlation_of_one():
    g, x = np.divmod(np.arange(60), 6)
    with pytest.warns(lf.BoundaryWarning, match=r"cor\(g: Intercept, x\) is 1"):
        fit = lf.fit("y ~ x + (x | g)", {"g": g, "x": x, "y": g * (1 + x) + (-1) ** x})
    assert fit.varcomp["cor(g: Intercept, x)"] == pytest.approx(1)


def test_a_spread_that_runs_away_is_named_and_gives_no_numbers():
    g = np.arange(200) % 20
    with pytest.raises(lf.FitError, match="grows without settling"):
        lf.fit("odd ~ (1 | g)", {"g": g, "odd": g % 2}, "binomial")


def test_curves_that_cross_give_no_fit_no_test_and_no_prediction():
    data = CASES["ordinal-logit"].simulate(400)
    gapped = data.assign(y=data["y"].mask((data["f"] == "b") & (data["y"] == 1), 2))
    with pytest.raises(lf.FitError, match="cross"):
        lf.fit("y ~ x + f", gapped, lf.Ordinal(nonparallel=["f"]))
    with pytest.warns(lf.LinkfitWarning, match="cross"):
        tests = lf.fit("y ~ x + f", gapped, "ordinal").proportional_odds()
    assert tests["pvalue"].isna().tolist() == [False, True, True]
    with pytest.warns(lf.LinkfitWarning, match="cross"):
        far = lf.fit("y ~ x", data, lf.Ordinal(nonparallel=True)).predict({"x": [-30, 0, 30]})
    assert far.isna().all(axis=1).tolist() == [True, False, False]


def test_a_plain_script_is_warned_at_its_own_line(tmp_path):
    script = tmp_path / "analysis.py"
    script.write_text("import linkfit as lf\nlf.fit('y ~ x', {'x': [1, 2, 3, 4], 'y': [0, 0, 1, 1]}, 'binomial')\n")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "analysis.py:2: SeparationWarning" in done.stderr
