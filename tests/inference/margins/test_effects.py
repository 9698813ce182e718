"""Average marginal effects, against differences of predictions and the delta method done by hand."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.inference.margins import averages, effects, many_levels

LOGIT, POISSON, GAUSSIAN = CASES["binomial-logit"], CASES["poisson-log"], CASES["gaussian-identity"]
INTERVAL = ["estimate", "se", "lower", "upper"]


def moved(fit, **changes):
    other = copy(fit)
    other.estimate = replace(fit.estimate, **changes)
    return other


def delta_errors(quantities, centre, covariance):
    steps = 1e-5 * np.eye(len(centre))
    slopes = np.array([(quantities(centre + step) - quantities(centre - step)) / 2e-5 for step in steps])
    return np.sqrt(np.diag(slopes.T @ covariance @ slopes))


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_errors_are_the_delta_methods_in_every_family(case):
    fit = case.fit(case.simulate(300), "x * f + I(x ^ 2)")
    estimate = fit.estimate
    covariance = estimate.covariance.times(np.eye(len(estimate.parameters)))
    along = np.random.default_rng(0).normal(size=len(covariance)) @ covariance  # one direction tests every gradient
    high, low = (moved(fit, parameters=estimate.parameters + s * along).marginal_effects() for s in (1e-5, -1e-5))
    rank_one = type(estimate.covariance)(np.outer(along, along))
    expected = abs(high["estimate"] - low["estimate"]) / 2e-5
    assert_allclose(moved(fit, covariance=rank_one).marginal_effects()["se"], expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("name", ["binomial-probit", "poisson-log"])
def test_the_populations_effect_follows_varying_slopes_and_the_doubt_about_their_spread(name):
    case = CASES[name]
    data = case.simulate(900, group_sd=0.7, groups=30)
    data["x"] *= np.random.default_rng(1).normal(1, 1, 30)[data["g"]]
    fit, rows = case.fit(data, "x + f + (x | g)"), data.head(40)
    estimate, size = fit.estimate, len(fit.estimate.parameters)

    def by_hand(point):
        group = replace(estimate.groups[0], root=point[size:].reshape(2, 2))
        other = moved(fit, parameters=point[:size], groups=[group])
        means = [other.predict(rows.assign(x=rows["x"] + s), groups="average").mean() for s in (1e-4, -1e-4, 0)]
        return np.array([(means[0] - means[1]) / 2e-4, other.predict(rows[:1], groups="average").item()])

    point, roots = np.append(estimate.parameters, estimate.groups[0].root), estimate.root_covariance
    covariance = np.block([[estimate.covariance.matrix, roots[:, :size].T], [roots]])
    found, errors = fit.marginal_effects(variables="x", data=rows).iloc[0], delta_errors(by_hand, point, covariance)
    assert_allclose(found[["estimate", "se"]], [by_hand(point)[0], errors[0]], rtol=1e-3)
    limits = fit.predict(rows[:1], groups="average", interval="confidence", level=0.01).iloc[0]
    assert (limits["upper"] - limits["lower"]) / 2 / scipy.special.ndtri(0.505) == pytest.approx(errors[1], rel=1e-3)


def test_a_varying_slopes_effect_is_its_coefficient():
    data = GAUSSIAN.simulate(240, group_sd=1)
    data["y"] += data["x"] * np.random.default_rng(0).normal(size=12)[data["g"]]
    fit = GAUSSIAN.fit(data, "x + (x | g)")
    assert_allclose(fit.marginal_effects().loc["x"], fit.tidy().loc["x", fit.marginal_effects().columns])


def test_counts_frequencies_and_single_trials_average_alike():
    data = CASES["binomial-logit-counts"].simulate(60).assign(times=[1, 3] * 30)
    long = data.loc[data.index.repeat(data["n"])]
    long = long.assign(y=1 * (long.groupby(level=0).cumcount() < long["y"]))
    expected = lf.fit("y ~ x + f", long, "binomial", frequencies="times").marginal_effects()
    counts = lf.fit("cbind(y, n - y) ~ x + f", data, "binomial", frequencies="times")
    shares = lf.fit("I(y / n) ~ x + f", data, "binomial", weights="n", frequencies="times")
    for found in (
        counts.marginal_effects(),
        counts.marginal_effects(data=data.drop(columns="y")),
        shares.marginal_effects(),
    ):
        assert_allclose(found, expected, rtol=1e-6)


def test_a_column_of_0_and_1_is_a_factor_and_stays_so_in_any_rows(tmp_path):
    data = LOGIT.simulate().assign(b=lambda d: 1.0 * (d["z"] > 0), k=lambda d: d["g"] % 3)
    fit = lf.load(LOGIT.fit(data, "b * x + k").save(tmp_path / "m.lf"))
    rows = data[data["k"] < 2]
    as_factor = LOGIT.fit(data, "C(b) * x + k").marginal_effects(data=rows)
    assert_allclose(fit.marginal_effects(data=rows), as_factor, rtol=1e-7)
    assert fit.marginal_effects(data=rows).loc["k", "estimate"] != pytest.approx(
        fit.marginal_effects(data=rows, variables={"k": [0, 1]})["estimate"].item(), rel=1e-6
    )


def test_a_contrast_of_effects_in_a_linear_model_is_the_interaction():
    fit = GAUSSIAN.fit(GAUSSIAN.simulate(), "x * f")
    found = fit.marginal_effects(variables={"x": [1, 3]}, by="f", contrast=True)
    expected = fit.contrast(["2 * x:f[T.b]", "2 * x:f[T.c]"])
    assert list(found.index) == [("b", "x[3 vs 1]"), ("c", "x[3 vs 1]")]
    assert_allclose(found, expected[found.columns], rtol=1e-7)


def test_offsets_smooths_and_ill_conditioned_columns_have_their_slopes():
    data = POISSON.simulate(300).assign(t=lambda d: 2 + d["x"], year=lambda d: 2000 + d["z"])
    fit = POISSON.fit(data, "s(x, k=5) + year + I(year ^ 2) + log(t):f + offset(log(t))")
    assert len(fit.estimate.basis.replaced)
    for name in ("x", "year", "t"):
        high, low = (fit.predict(data.assign(**{name: data[name] + s})).mean() for s in (1e-4, -1e-4))
        assert fit.marginal_effects(variables=name)["estimate"].item() == pytest.approx((high - low) / 2e-4, rel=1e-4)


def test_blocks_of_rows_add_up(monkeypatch):
    fit = LOGIT.fit(LOGIT.simulate(), "x * f + z")
    expected = fit.marginal_effects(by="f")
    monkeypatch.setattr(effects, "_BLOCK_NUMBERS", 1)
    assert_allclose(fit.marginal_effects(by="f"), expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
@pytest.mark.parametrize("name", ["binomial-logit", "poisson-log", "ordinal-logit"])
def test_many_levels_are_interpolated_from_a_few_totals(name, monkeypatch):
    case, calls = CASES[name], []
    fit = case.fit(case.simulate(2400, group_sd=1, groups=400), "x + f + C(g)")
    totals = averages.AveragedRows.totals
    monkeypatch.setattr(averages.AveragedRows, "totals", lambda rows, cases: calls.extend(cases) or totals(rows, cases))
    found = fit.marginal_effects(variables="g")
    assert len(calls) < 250
    monkeypatch.setattr(many_levels, "_FEWEST_LEVELS", 1000)
    assert_allclose(found[INTERVAL], fit.marginal_effects(variables="g")[INTERVAL], rtol=1e-6, atol=1e-9)


def test_what_has_no_effect_or_no_error_is_explained():
    data = LOGIT.simulate().assign(k=lambda d: d["g"] % 5)
    with pytest.warns(lf.LinkfitWarning, match="only in steps"):
        assert LOGIT.fit(data, "floor(x)").marginal_effects()["estimate"].item() == 0
    with pytest.warns(lf.LinkfitWarning, match="slope is infinite"):
        assert LOGIT.fit(data, "sqrt(k)").marginal_effects()["se"].isna().all()
    with pytest.warns(lf.SeparationWarning):
        fit = LOGIT.fit(data.assign(y=data["y"] * (data["f"] != "c")))
    with pytest.warns(lf.SeparationWarning, match=r"effects of 'f\[T.c\]'"):
        assert fit.marginal_effects()["se"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    "options",
    [
        {"variables": {"x": 1}},
        {"variables": {"x": [1, 2, 3]}},
        {"variables": {"x": ["a", "b"]}},
        {"variables": {"f": ["a", "q"]}},
        {"variables": []},
        {"variables": 3},
        {"by": {"f": "a"}},
        {"contrast": True},
        {"contrast": "f"},
        {"at": {"x": {1: 2}}},
        {"at": {"g": 1}, "groups": "average"},
        {"groups": "all"},
    ],
    ids=str,
)
def test_an_argument_is_never_ignored(options):
    fit = GAUSSIAN.fit(GAUSSIAN.simulate(60, group_sd=1), "x + f + (1 | g)")
    with pytest.raises(lf.LinkfitError):
        fit.marginal_effects(**options)


def test_dates_have_a_slope_by_the_day_and_may_be_given_as_text():
    data = GAUSSIAN.simulate().assign(day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d["g"], "D"))
    fit = GAUSSIAN.fit(data, "days(day) + f")
    assert fit.marginal_effects().loc["day", "estimate"] == pytest.approx(fit.coef["days(day)"])
    week = fit.marginal_effects(variables={"day": ["2020-01-01", "2020-01-08"]})
    assert week["estimate"].item() == pytest.approx(7 * fit.coef["days(day)"])
    assert fit.means("f")["estimate"]["a"] == pytest.approx(fit.predict(data.assign(f="a")).mean())


@pytest.mark.parametrize("verb", ["marginal_effects", "means"])
def test_a_column_in_two_formulas_can_be_held(verb):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=80), "f": rng.choice(list("ab"), 80), "y": rng.normal(size=80)})
    fit = lf.fit("y ~ x * f", data, dispersion="x")
    found = getattr(fit, verb)(variables="f", at={"x": 2.0})["estimate"].to_numpy()
    means = fit.predict({"x": [2.0, 2.0], "f": ["a", "b"]}).to_numpy()
    assert_allclose(found, means if verb == "means" else np.diff(means))
