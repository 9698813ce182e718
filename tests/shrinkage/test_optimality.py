"""Every penalized answer meets the conditions of its minimum, by either kind of step."""

import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import CASES, EVERY_FAMILY
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.engines.proximal.gram import GramMetric

STEPS = ["dense", "rows"]
LINKS = [CASES[name] for name in ("binomial-probit", "binomial-cauchit", "gamma-log", "ordinal-cloglog")]


@contextmanager
def steps_on(kind):
    with pytest.MonkeyPatch.context() as patch:
        if kind == "rows":
            patch.setattr("linkfit.engines.proximal.newton._DENSE_COLUMNS", 0)
        yield


def check_optimal(fit):
    """Karush, Kuhn and Tucker's conditions, from the plain gradient and the columns written out."""
    problem, penalty, table = fit.problem, fit.penalty, fit.model.parameter_table
    batch, likelihood, family = problem.raw.part, problem.likelihood, fit.family
    parameters = fit.estimate.basis.reported(fit.estimate.parameters.copy())
    dispersions = [at for at, each in zip(table.constants, family.constants, strict=True) if each.is_dispersion]
    parameters[dispersions] = 0
    weights = np.broadcast_to(batch.data[-1] * batch.data[-2] * family.trials(batch.outcome), batch.design.rows)
    gradient = batch.sums(likelihood.derivatives(likelihood.searched, 1), parameters).vector / weights.sum()
    columns = np.hstack([matrix.sparse().toarray() for matrix in batch.design.matrices])
    sd = np.sqrt(np.average((columns - np.average(columns, 0, weights)) ** 2, 0, weights))
    is_shrunk = np.isin(
        np.arange(table.size), table.positions[table.mask([b for b in table.blocks if b.term.is_shrunk])]
    )
    scales = is_shrunk * (sd if penalty.standardize else 1.0)
    bounds = fit.strength * penalty.l1_ratio * scales
    gradient -= fit.strength * (1 - penalty.l1_ratio) * scales**2 * parameters
    gaps = np.where(parameters != 0, abs(gradient - bounds * np.sign(parameters)), abs(gradient) - bounds)
    assert (gaps / np.maximum(sd, 1))[problem.candidates].max() < 2e-7


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("case", EVERY_FAMILY + LINKS, ids=str)
def test_every_family_reaches_its_minimum(case, steps):
    with steps_on(steps), warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.BoundaryWarning)
        fit = case.fit(case.simulate(), "x + z + f + C(g)", penalty=lf.ElasticNet(0.01, 0.8))
    check_optimal(fit)
    assert 0 < fit.path["nonzero"].item() < len(fit.coef)
    assert fit.se.isna().all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    name=st.sampled_from(
        ["gaussian-identity", "poisson-log", "binomial-logit-counts", "ordinal-logit", "multinomial-logit"]
    ),
    steps=st.sampled_from(STEPS),
    rows=st.sampled_from([40, 150]),
    strength=st.sampled_from([0.003, 0.03, 0.2]),
    l1_ratio=st.sampled_from([0.0, 0.4, 1.0]),
    standardize=st.booleans(),
    free=st.sampled_from([[], ["x"]]),
    options=st.sampled_from([{}, {"weights": "w"}, {"frequencies": "w"}]),
    seed=st.integers(0, 99),
)
def test_any_mixture_of_options_reaches_its_minimum(
    name, steps, rows, strength, l1_ratio, standardize, free, options, seed
):
    """The columns repeat one another, lie far from 0, are constant, and may outnumber the rows."""
    data = CASES[name].simulate(rows, seed).assign(w=np.arange(rows) % 3 + 1, constant=2.0)
    terms = "x * f + z * C(g) + I(2 * z) + I(2000 + x * z) + constant + f:C(g)"
    with steps_on(steps):
        fit = CASES[name].fit(data, terms, penalty=lf.ElasticNet(strength, l1_ratio, standardize, free), **options)
    check_optimal(fit)


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("standardize", [True, False])
def test_the_lassos_ties_are_broken_as_a_vanishing_ridge_breaks_them(steps, standardize):
    data = CASES["poisson-log"].simulate().eval("half = z + x > 0").eval("twin = x").eval("outer = g // 6")
    formula = "y ~ x + twin + C(half) + C(outer) + C(g)"
    with steps_on(steps):
        lasso = lf.fit(formula, data, "poisson", penalty=lf.ElasticNet(0.01, 1.0, standardize))
    near = lf.fit(formula, data, "poisson", penalty=lf.ElasticNet(0.01, 1 - 1e-5, standardize))
    assert lasso.coef["x"] == pytest.approx(lasso.coef["twin"], rel=1e-5)
    assert lasso.coef["x"] > 0.1
    assert_allclose(lasso.coef, near.coef, atol=1e-5)
    check_optimal(lasso)


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_no_strength_is_maximum_likelihood_and_a_great_one_is_the_null_model(case):
    data = case.simulate()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.BoundaryWarning)
        for terms, strength in (("x + z", 0.0), ("1", 1e4)):
            plain, penalized = case.fit(data, terms), case.fit(data, "x + z", penalty=lf.ElasticNet(strength))
            if not (strength and case.family.formulas):
                assert_allclose(penalized.predict(), plain.predict(), rtol=1e-5)
                assert_allclose(list(penalized.aux.values()), list(plain.aux.values()), rtol=1e-4)


def test_free_terms_are_aliased_and_separated_as_in_any_fit():
    data = CASES["poisson-log"].simulate().eval("twin = 2 * z").eval("date = 1.7e9 + 1e3 * x")
    data.loc[data["f"] == "c", "y"] = 0
    penalty = lf.ElasticNet(0.02, free=["f", "z", "twin"], standardize=False)
    with pytest.warns(lf.SeparationWarning, match=r"f\[T.c\]"):
        fit = lf.fit("y ~ f + z + twin + date + C(g)", data, "poisson", penalty=penalty)
    assert (fit.aliased, fit.separated) == (["twin"], ["f[T.c]"])
    rest = data[data["f"] != "c"]
    penalty = lf.ElasticNet(0.02 * len(data) / len(rest), free=["f", "z"], standardize=False)
    alone = lf.fit("y ~ f + z + I(1e3 * x) + C(g)", rest, "poisson", penalty=penalty)
    assert_allclose(fit.predict(rest), alone.predict(), rtol=1e-6)


@pytest.mark.parametrize("steps", [*STEPS, "shared"])
@pytest.mark.parametrize("name", ["gaussian-identity", "binomial-logit-counts", "negbin-log", "ordinal-logit"])
def test_the_path_is_that_of_separate_fits_scored_on_their_held_out_rows(name, steps, monkeypatch):
    case = CASES[name]
    data = case.simulate(rows=240).assign(fold=np.arange(240) % 7 % 3)
    if steps == "shared":
        monkeypatch.setattr("linkfit.engines.proximal.newton._COSTLY_INFORMATION", 0)
    with steps_on(steps):
        fit = case.fit(data, "x + z + f", penalty=lf.ElasticNet([0.01, 0.1, 0.03], 0.7, folds="fold"))
    weights = data.get("n", pd.Series(1, data.index)).groupby(data["fold"]).sum()
    for row in fit.path.itertuples():
        totals = []
        for _, rows in data.groupby("fold"):
            trained = case.fit(data.drop(rows.index), "x + z + f", penalty=lf.ElasticNet(row.strength, 0.7))
            totals.append(held_out_deviance(trained, rows))
        mean = sum(totals) / weights.sum()
        assert row.cv_deviance == pytest.approx(mean, rel=1e-5)
        assert row.cv_se == pytest.approx(
            np.sqrt(np.average((totals / weights - mean) ** 2, weights=weights) / 2), rel=1e-3
        )
    assert_array_equal(fit.path["strength"], [0.1, 0.03, 0.01])
    assert fit.strength == fit.path["strength"][fit.path["cv_deviance"].idxmin()]
    check_optimal(fit)


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_small_fits_that_step_together_follow_the_path_that_each_takes_alone(case, monkeypatch):
    data, penalty = case.simulate(rows=240), lf.ElasticNet(np.geomspace(0.1, 0.003, 8).tolist(), folds=3)
    paths, steps_alone, target = [], [], GramMetric.target
    monkeypatch.setattr(GramMetric, "target", lambda *given: steps_alone[-1].append(1) or target(*given))
    for columns, numbers in [(1_000, 10**9), (0, 0)]:
        monkeypatch.setattr("linkfit.engines.proximal.newton._STACKED_COLUMNS", columns)
        monkeypatch.setattr("linkfit.engines.proximal.folds._BROADCAST_NUMBERS", numbers)
        steps_alone.append([])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lf.BoundaryWarning)
            paths.append(case.fit(data, "x + z + f", penalty=penalty).path)
    assert_allclose(*paths, rtol=1e-5)
    assert len(steps_alone[0]) < len(steps_alone[1]) / 2


def held_out_deviance(fit, rows):
    if fit.family.name == "gaussian":
        return ((rows["y"] - fit.predict(rows)) ** 2).sum()
    saturated = scipy.stats.binom.logpmf(rows["y"], rows["n"], rows["y"] / rows["n"]).sum() if "n" in rows else 0.0
    return 2 * (saturated - len(rows) * fit.log_score(rows))
