"""R², the ICC, influence and the spreads' intervals of multilevel models."""

import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.cli import main
from linkfit.inference.checking import group_influence
from linkfit.inference.intervals import spread_intervals
from linkfit.terms.unstructured import Unstructured

GAUSSIAN, POISSON = CASES["gaussian-identity"], CASES["poisson-log"]


@pytest.fixture(scope="module")
def data():
    data = GAUSSIAN.simulate(120, group_sd=1.0, groups=10)
    return data.assign(h=np.arange(120) // 20, y=data["y"] + np.cos(np.arange(120) // 20) + data["x"] * (data["g"] % 3))


@pytest.mark.parametrize("dense_columns", [0, 200])
def test_influence_is_what_generalized_least_squares_gives(data, dense_columns, monkeypatch):
    monkeypatch.setattr(group_influence, "_DENSE_COLUMNS", dense_columns)
    fit, x = lf.fit("y ~ x + (1 | g) + (1 | h)", data), np.column_stack([np.ones(120), data["x"]])
    shared = sum(
        sd**2 * np.equal.outer(*[data[name].to_numpy()] * 2) for name, sd in zip("gh", fit.varcomp, strict=True)
    )
    covariance = shared + fit.aux["sigma"] ** 2 * np.eye(120)

    def solver(kept):
        weighted = np.linalg.solve(covariance[np.ix_(kept, kept)], x[kept]).T
        return np.linalg.solve(weighted @ x[kept], weighted)

    fixed = x @ solver(np.arange(120))
    hats = (fixed + shared @ np.linalg.solve(covariance, np.eye(120) - fixed)).diagonal()
    assert_allclose(fit.influence()["leverage"], hats)
    moves = np.array([solver(kept := data["g"] != level) @ data["y"][kept] - fit.coef for level in range(10)])
    by_group = fit.influence(by="g")
    assert_allclose(by_group["cooks_distance"], (moves @ np.linalg.inv(fit.vcov) * moves).sum(axis=1) / 2)
    assert_allclose(by_group["leverage"], np.bincount(data["g"], hats))
    with pytest.raises(lf.OptionError, match="no grouping factor"):
        fit.influence(by="x")


def test_a_groups_cooks_distance_is_near_that_of_refitting_counts_without_it():
    data = POISSON.simulate(600, group_sd=0.5, groups=40)
    fit = POISSON.fit(data, "x + (1 | g)")
    level = (distances := fit.influence(by="g")["cooks_distance"]).idxmax()
    move = POISSON.fit(data[data["g"] != level], "x + (1 | g)").coef - fit.coef
    assert distances[level] == pytest.approx(move @ np.linalg.inv(fit.vcov) @ move / 2, rel=0.15)


def test_r_squared_counts_repeated_rows_and_varying_slopes(data):
    data = data.assign(n=[1, 3] * 60)
    fit, long = lf.fit("y ~ x + (x | g)", data, frequencies="n"), data.loc[data.index.repeat(data["n"])]
    first, second, correlation = fit.varcomp
    grouped = np.mean(first**2 + 2 * correlation * first * second * long["x"] + (second * long["x"]) ** 2)
    fixed, residual = fit.coef["x"] ** 2 * long["x"].var(), fit.aux["sigma"] ** 2
    assert_allclose(fit.r_squared, np.array([fixed, fixed + grouped]) / (fixed + grouped + residual))
    assert fit.icc == pytest.approx(grouped / (grouped + residual))


def test_a_posterior_has_about_the_fits_shares_and_keeps_them_in_its_file(tmp_path):
    data = POISSON.simulate(400, group_sd=0.5, groups=40)
    fit = POISSON.fit(data, "x + (1 | g)")
    assert fit.icc == pytest.approx(1 / (1 + np.log1p(1 / data["y"].mean()) / fit.varcomp.item() ** 2))
    loaded = lf.load(lf.sample("y ~ x + (1 | g)", data, "poisson", seed=1).save(tmp_path / "model"))
    assert_allclose([*loaded.r_squared, loaded.icc], [*fit.r_squared, fit.icc], atol=0.04)


def test_a_family_without_one_residual_variance_says_so():
    case = next(case for case in CASES.values() if case.family.name == "multinomial")
    with pytest.raises(lf.FitError, match="no single residual variance"):
        case.fit(case.simulate()).r_squared  # noqa: B018


def test_the_slopes_of_the_spreads_are_exact():
    rng = np.random.default_rng(0)
    penalty = Unstructured.of("g", "abcd", [0, 0, 0, 3], [0] * 4).whitened([1.0, *rng.normal(2, 1, (3, 50))])[0]
    theta, steps = rng.normal(size=penalty.size), 1e-6 * np.eye(penalty.size)
    differences = (penalty.spreads(theta + steps) - penalty.spreads(theta - steps)) / 2e-6
    assert_allclose(penalty.spread_slopes(theta), differences.T, atol=1e-7)


def test_a_summary_shows_the_profile_where_it_is_cheap_and_no_wald_limits_near_the_boundary(monkeypatch, tmp_path):
    g = np.repeat(np.arange(8), 6)
    data = {"g": g, "y": np.tile([-2.0, -1, 0, 0, 1, 2], 8) + 0.59 * (-1) ** g}
    fit = lf.fit("y ~ (1 | g)", data)
    limits = fit.varcomp_intervals().iloc[0]
    assert limits["lower"] == 0 < limits["estimate"] < limits["upper"] < 2
    loaded = lf.load(fit.save(tmp_path / "model"))
    assert loaded.varcomp_intervals().iloc[0].equals(limits)
    assert "profile likelihood" in str(loaded.summary())
    monkeypatch.setattr(spread_intervals, "_CHEAP", 0)
    large = lf.fit("y ~ (1 | g)", data)
    assert large.varcomp_intervals(method="wald")[["lower", "upper"]].isna().all(axis=None)
    assert "Wald's, and there is none near the boundary" in str(large.summary())


def test_the_profiles_of_a_singular_covariance_stay_on_the_peak():
    rng, g = np.random.default_rng(1), np.repeat(range(8), 8)
    (a, b, c), u = rng.normal(size=(3, 64)), rng.normal(size=(24, 4))[g]
    y = rng.logistic(size=64) < u[:, 0] * (1 + a / 2) + u[:, 1] * (b / 2 - c / 2 + 0.3)
    with pytest.warns(lf.BoundaryWarning):
        fit = lf.fit("y ~ a + b + c + (1 + a + b + c | g)", {"y": y, "a": a, "b": b, "c": c, "g": g}, "binomial")
    limits = spread_intervals.profile_limits(fit.solution(), 0.95, evaluations=2500)  # stray searches took 6,000
    assert_allclose(limits[4], [-1, -0.107], atol=1e-3)


@pytest.mark.parametrize(("groups", "named"), [(8, "'Intercept', 'arm'"), (40, None)])
def test_the_summary_names_the_z_tests_that_rest_on_few_groups(groups, named):
    data = POISSON.simulate(400, group_sd=0.6, groups=groups).eval("arm = g % 2")
    remarks = " ".join(POISSON.fit(data, "x + arm + (1 | g)").remarks)
    assert f"intervals of {named}:" in remarks if named else not remarks


def test_the_command_line_gives_the_same_tables(data, tmp_path, capsys):
    fit = lf.fit("y ~ x + (1 | g)", data)
    path = str(fit.save(tmp_path / "model", data=True))
    expected = {
        ("varcomp",): fit.varcomp_intervals(),
        ("influence", "--by", "g"): fit.influence(by="g"),
        ("r-squared",): np.array([[*fit.r_squared, fit.icc]]).T,
    }
    for (command, *flags), table in expected.items():
        assert not main([command, path, *flags, "--csv"])
        lines = capsys.readouterr().out.splitlines()[1:]
        assert_allclose(pd.DataFrame([line.split(",")[1:] for line in lines]).astype(float), table, rtol=1e-6)
        assert not main([command, path, *flags])
        printed = capsys.readouterr().out.removeprefix("By g:\n")
        assert len(printed.splitlines()) == len(table) + 1


def test_a_posterior_weighs_its_r_squared_as_least_squares_does():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=300), np.exp(1.5 * rng.normal(size=300))
    data = {"x": x, "w": w, "y": x + rng.normal(size=300) / np.sqrt(w)}
    posterior = lf.sample("y ~ x", data, weights="w", seed=1)
    assert posterior.r_squared == pytest.approx(lf.fit("y ~ x", data, weights="w").r_squared, abs=0.01)
