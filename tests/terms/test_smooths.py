"""Smooths: their bases, their criterion, and what holds of them in every kind of model."""

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.engines.smoothing import profiles
from linkfit.model import recomputed
from linkfit.present.figures.smooths import curve_values
from linkfit.terms.splines import SplineBasis


def curved(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(size=rows), "z": rng.uniform(size=rows), "t": np.arange(rows) // 10})
    data["g"], data["id"], data["n"] = rng.choice(list("ab"), rows), np.arange(rows) % 10, rng.integers(1, 4, rows)
    eta = np.sin(2 * np.pi * data["x"]) + 0.4 * rng.normal(size=10)[data["id"]]
    data["y"] = eta + 0.4 * rng.normal(size=rows) * np.exp(data["z"])
    data["count"] = rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta)))
    data["zeros"] = data["count"] * (rng.uniform(size=rows) > 0.7 * data["z"] ** 2)
    data["amount"] = rng.gamma(4, np.exp(eta) / 4)
    data["grade"] = pd.Categorical(np.digitize(2 * eta + rng.logistic(size=rows), [-1, 1]), ordered=True)
    return data


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(0.05, 20), min_size=4, max_size=12), st.booleans())
def test_a_basis_is_scipys_splines_and_makes_their_roughness_diagonal(widths, cyclic):
    knots = np.cumsum(widths)
    basis = SplineBasis.at(knots, cyclic)
    values = np.hstack([basis.values, basis.values[:, :1]]) if cyclic else basis.values
    splines = scipy.interpolate.CubicSpline(knots, values, axis=1, bc_type="periodic" if cyclic else "natural")
    x = np.linspace(knots[0], knots[-1], 40)
    assert_allclose(basis(x), splines(x), atol=1e-8)
    assert_allclose(basis.slopes(x), splines(x, 1), atol=1e-8)
    nodes, weights = np.polynomial.legendre.leggauss(2)
    bends = splines((knots[:-1, None] + np.diff(knots)[:, None] * (nodes + 1) / 2).ravel(), 2)
    roughness = bends * np.outer(np.diff(knots), weights / 2).ravel() @ bends.T
    assert_allclose(roughness / roughness[-1, -1], np.diag(basis.roughness / basis.roughness[-1]), atol=1e-9)


MODELS = {
    "gaussian": ("y ~ s(x) + te(z, t, k=3)", {}),
    "quasi": ("count ~ g + s(x, by=g)", {"family": "quasipoisson"}),
    "gamma": ("amount ~ s(x)", {"family": "gamma", "link": "log"}),
    "negbin with groups": ("count ~ s(x) + (z | id)", {"family": "negbin"}),
    "series": ("count ~ s(x) + ar1(t | id)", {"family": "poisson"}),
    "ordinal by ml": ("grade ~ g + s(x)", {"family": "ordinal", "method": "ml"}),
    "zero part": ("zeros ~ s(x)", {"family": lf.ZeroInflated(zero="s(z)")}),
    "dispersion": ("y ~ s(x) + (1 | id)", {"dispersion": "s(z)"}),
}


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
@pytest.mark.parametrize("name", MODELS)
def test_the_criterion_is_at_its_maximum_and_its_gradient_is_its_slope(name, tmp_path):
    formula, options = MODELS[name]
    fit = lf.fit(formula, data := curved(), **options)
    assert fit.smooths["pvalue"].iloc[0] < 1e-4
    loaded = lf.load(fit.save(tmp_path / "smooth.lf"))
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict(data[:5], interval="confidence"), fit.predict(data[:5], interval="confidence"))
    found = fit.solution("This").found
    criterion, best, free = found.criterion, found.evaluation, np.flatnonzero(found.search.free)
    at = best.parameters.copy()
    at[free] += 0.05 + 0.1 * abs(at[free])
    value, gradient = criterion(at)
    assert value < best.value
    steps = 1e-4 * np.eye(len(at))[free]
    slopes = [(criterion(at + step)[0] - criterion(at - step)[0]) / 2e-4 for step in steps]
    assert_allclose(gradient[free], slopes, rtol=1e-3, atol=1e-3)


def assert_same_fit(first, second, rows, share=1e-3):
    one, other = (fit.predict(rows, "link", interval="confidence") for fit in (first, second))
    assert (abs(one - other).max(axis=1) < share * (one["upper"] - one["lower"])).all()
    assert_allclose(first.coef, second.coef, atol=share * first.se.min())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_frequencies_units_and_partitions_change_nothing(family):
    dask = pytest.importorskip("dask.dataframe")
    data, formula = curved(), "count ~ g + s(x, by=g) + te(z, t, k=3)"
    repeated = data.loc[data.index.repeat(data["n"])].reset_index(drop=True)
    fit = lf.fit(formula, repeated, family)
    assert_same_fit(fit, lf.fit(formula, data, family, frequencies="n"), data)
    assert_same_fit(fit, lf.fit(formula.replace("(x", "(I(1e6 + 1e3 * x)"), repeated, family), data)
    assert_same_fit(fit, split := lf.fit(formula, dask.from_pandas(repeated, npartitions=2), family), data)
    assert split.remarks == fit.remarks


def test_many_rows_give_the_same_fit_without_keeping_their_columns(monkeypatch):
    data = curved(210_000).assign(x=lambda rows: rows["x"].mask(rows["z"] < 0.01))
    monkeypatch.setattr(recomputed, "_KEPT_NUMBERS", 0)
    lean = lf.fit("count ~ g + s(x)", data, "poisson")
    assert "part" not in vars(lean.problem.raw)
    monkeypatch.undo()
    assert_same_fit(lean, kept := lf.fit("count ~ g + s(x)", data, "poisson"), data.dropna()[:50])
    assert_allclose(lean.residuals(), kept.residuals(), atol=1e-6)
    assert abs(kept.predict(data.assign(g="a"), "link").mean() - kept.coef["Intercept"]) < 1e-10


@pytest.mark.parametrize("family", ["negbin", lf.ZeroInflated("poisson", zero="z")], ids=str)
def test_a_factor_of_many_levels_beside_a_smooth_takes_a_shorter_way_to_the_same_fit(family, monkeypatch):
    data = curved(2_500)
    usual = lf.fit("zeros ~ C(id) + s(x)", data, family)
    monkeypatch.setattr(profiles, "_MANY_LEVELS", -1)
    shorter = lf.fit("zeros ~ C(id) + s(x)", data, family)
    assert_allclose(shorter.smooths, usual.smooths, rtol=1e-6)
    assert_allclose(shorter.predict(), usual.predict(), rtol=1e-6)


def test_an_average_effect_is_the_slope_of_the_predictions():
    data = curved()
    fit = lf.fit("count ~ g + s(log(x + 1), by=g) + te(x, z, k=3) + s(z, by=x, k=4)", data, "poisson")
    ahead, behind = (fit.predict(data.assign(x=data["x"] + step)).mean() for step in (1e-6, -1e-6))
    assert_allclose(fit.marginal_effects(variables="x")["estimate"], (ahead - behind) / 2e-6, rtol=1e-5)


def test_a_posterior_is_near_the_fit_and_both_are_shown(tmp_path, request):
    request.addfinalizer(lambda: pyplot.close("all"))
    data, formula = curved(), "y ~ s(x) + te(z, t, k=3)"
    fit, posterior = lf.fit(formula, data), lf.sample(formula, data, seed=1, target_accept=0.95)
    assert_same_fit(fit, posterior, data, share=0.35)
    assert "sd(te(z, t): z)" in lf.load(posterior.save(tmp_path / "draws.lf")).tidy().index
    assert [ax.get_xlabel() for ax in posterior.plot("smooths").axes[:2]] == ["x", "z"]
    assert "shows how the effect of x varies" in fit.report(tmp_path / "page.html").read_text("utf-8")
    assert list(fit.anova().index) == ["s(x)", "te(z, t)"]


def test_the_summary_says_when_a_small_sample_may_hide_a_bend():
    x, noise = np.linspace(0, 1, 1000), np.random.default_rng(0).normal(size=1000)
    data = pd.DataFrame({"x": x, "line": x + noise, "wave": 3 * np.sin(7 * x) + noise})
    fits = lf.fit("line ~ s(x)", data[::20]), lf.fit("wave ~ s(x)", data[::20]), lf.fit("line ~ s(x)", data)
    assert ["weak bend" in fit.summary() for fit in fits] == [True, False, False]


def test_the_summary_says_when_k_is_too_small():
    data = curved().assign(y=lambda rows: rows["y"] + np.sin(30 * rows["z"]))
    assert [remark[:28] for remark in lf.fit("y ~ s(x) + s(z, k=6)", data).remarks] == ["k may be too small for s(z):"]
    assert not lf.fit("y ~ s(x) + s(z, k=30)", data).remarks


def test_awkward_columns_get_the_right_answer():
    data = curved()
    line = lf.fit("I(2 * x + 1) ~ s(x)", data)
    assert_allclose([*line.smooths["edf"], *line.predict({"x": [3.0]})], [1, 7], rtol=1e-3)
    assert 1 <= lf.fit("y ~ s(n)", data).smooths["edf"].iloc[0] <= 2
    wild = lf.fit("y ~ s(x)", data.assign(x=data["x"].mask(data.index == 0, 1e6)))
    assert abs(wild.predict(data) - lf.fit("y ~ s(x)", data).predict(data)).max() < 0.25
    with pytest.warns(lf.SeparationWarning, match=r"s\(x\)"):
        lf.fit("I(abs(x - 0.5) > 0.25) ~ s(x)", data, "binomial", method="ml")


@pytest.mark.parametrize("groups", ["", " + (1 | id)"])
def test_a_curve_that_separates_the_rows_of_one_level_is_named(groups):
    data = curved(120)
    data["event"] = np.where(data["g"] == "b", abs(data["x"] - 0.5) > 0.25, data["y"] > 0)
    with pytest.raises(lf.FitError, match=r"separation\) in the rows of s\(x\):g\[b\]"):
        lf.fit("event ~ g + s(x, by=g)" + groups, data, "binomial")


@pytest.mark.parametrize("terms", ["s(x)", "s(x, by=g)"])
def test_a_separated_level_leaves_the_curve_of_the_other_rows(terms):
    data = curved().assign(x=lambda rows: rows["x"].round(1))  # so that both fits have the same knots
    data["event"] = (data["y"] > 0) & (data["g"] == "a")
    with pytest.warns(lf.SeparationWarning, match=r"g\[T.b\]"):
        fit = lf.fit(f"event ~ g + {terms}", data, "binomial")
    others = data[data["g"] == "a"]
    assert fit.coef["g[T.b]"] == -np.inf
    assert_allclose(fit.predict(others), lf.fit("event ~ s(x)", others, "binomial").predict(), atol=1e-4)


def test_a_curve_that_takes_a_risk_to_one_is_refused_with_the_ways_out():
    with pytest.raises(lf.FitError, match=r"Under the log link, .*cov='HC0'"):
        lf.fit("I(y > -0.5) ~ s(x)", curved(), "binomial", "log")


@pytest.mark.parametrize(
    ("term", "error", "words"),
    [
        ("s(I(0 * x))", lf.DataError, "same in every row"),
        ("s(I(n %% 2))", lf.DataError, "too few distinct"),
        ("s(g)", lf.DataError, "holds categories"),
        ("s(x):g", lf.FormulaError, "by=group"),
        ("s(x, z)", lf.FormulaError, r"te\(x, z\)"),
        ("s(x, 5)", lf.FormulaError, "options by name"),
        ("s(x, k=1e6)", lf.FormulaError, "from 3 to 500"),
        ("s(x, bs='cc')", lf.FormulaError, "period="),
        ("s(x) + s(x, k=5)", lf.FormulaError, "twice"),
        ("exp(s(x))", lf.FormulaError, "term of its own"),
    ],
)
def test_what_is_no_smooth_is_refused(term, error, words):
    with pytest.raises(error, match=words):
        lf.fit(f"y ~ {term}", curved())


def test_a_plotted_band_is_as_wide_as_that_of_the_prediction_at_the_other_columns_means():
    data, at = curved().assign(year=lambda rows: 2000 + rows["t"]), np.linspace(0, 1, 9)
    fit = lf.fit("y ~ year + n + s(z)", data)
    curve = curve_values(fit, fit.model.parameter_table.curves[0], [at], 0.95)
    band = fit.predict(pd.DataFrame({"z": at}).assign(**data[["year", "n"]].mean()), interval="confidence")
    assert_allclose(curve["upper"] - curve["lower"], band["upper"] - band["lower"], rtol=1e-4)


def test_average_effects_allow_for_the_doubt_about_the_spreads(tmp_path):
    """Under the log link, the population's effect is that at group effects of 0, times exp(sd² / 2)."""
    fit = lf.fit("count ~ z + s(x) + (1 | id)", data := curved(), "poisson")
    sd, error = fit.varcomp_intervals().iloc[0][["estimate", "se"]]
    given = fit.marginal_effects(groups="zero") * np.exp(sd**2 / 2)
    expected = np.hypot(given["se"], given["estimate"] * sd * error)
    for each in (fit, lf.load(fit.save(tmp_path / "smooth.lf"))):
        found = each.marginal_effects(data=data)["se"]
        assert_allclose(found, expected, rtol=1e-6)
        assert (found > given["se"] * (1 + 1e-5)).any()


@pytest.mark.parametrize(("seed", "edf"), [(14, 1.0), (144, 1.53)])
def test_the_higher_of_two_peaks_is_found(seed, edf):
    """The values are from a grid over mgcv's criterion. Its own search stops at the lower peak, with 6 edf."""
    x = np.linspace(0, 1, 100)
    fit = lf.fit("y ~ s(x)", {"x": x, "y": 0.5 * np.sin(16 * x) + np.random.default_rng(seed).normal(size=100)})
    assert fit.smooths["edf"].item() == pytest.approx(edf, abs=0.02)
