"""Every way to factorize the group effects' curvature, and to fit a huge factor beside them, gives one answer."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit import limits
from linkfit.engines.laplace import absorption, factoring, factoring_choice
from linkfit.inference.absorbed import AbsorbedEstimate
from linkfit.linalg.tree import TreeCholesky


def way_of(fit):
    return type(fit.solution("").marginal.system.factoring)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.integers(0, 1000))
def test_a_tree_gives_the_dense_solution_determinant_and_inverse(sizes, seed):
    rng, counts = np.random.default_rng(seed), [9, 5, 3, 2][: len(sizes)]
    parents = [rng.integers(count, size=below) for below, count in pairwise(counts)]
    starts = np.cumsum([0, *np.multiply(sizes, counts)])
    paths = [starts[-2] + np.arange(sizes[-1] * counts[-1]).reshape(sizes[-1], -1)]  # each node's, and its ancestors'
    for tier in reversed(range(len(parents))):
        own = starts[tier] + np.arange(sizes[tier] * counts[tier]).reshape(sizes[tier], -1)
        paths.insert(0, np.vstack([own, paths[0][:, parents[tier]]]))
    matrix = np.eye(starts[-1])
    for path in paths[0].T:
        rows = rng.normal(size=(3, len(path)))
        matrix[np.ix_(path, path)] += rows.T @ rows
    tree = TreeCholesky.of([matrix[path[:size, None], path] for size, path in zip(sizes, paths, strict=True)], parents)
    right, inverse = rng.normal(size=(len(matrix), 2)), np.linalg.inv(matrix)
    assert tree.logdet() == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert_allclose(tree.solve(right), inverse @ right, atol=1e-12)
    assert_allclose(tree.solve(right[:, 0]), inverse @ right[:, 0], atol=1e-12)
    for front, path in zip(tree.inverse_fronts, paths, strict=True):
        assert_allclose(front, inverse[path[:, None], path], atol=1e-12)


def crossed(rows=4000, first=200, second=90):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.integers(first, size=rows), "b": rng.integers(second, size=rows)})
    data["x"] = rng.normal(size=rows)
    slopes = rng.normal(0.3, 0.3, first)[data["a"]]
    eta = rng.normal(0, 0.6, first)[data["a"]] + rng.normal(0, 0.4, second)[data["b"]] + slopes * data["x"]
    return data.assign(y=rng.normal(eta), count=rng.poisson(np.exp(eta - 1)))


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x + (x | a) + (1 | b)", "gaussian"), ("count ~ x + (1 | a) + (1 | b)", "poisson")]
)
def test_the_stochastic_way_comes_within_a_small_share_of_a_standard_error(formula, family, monkeypatch, tmp_path):
    data = crossed()
    exact = lf.fit(formula, data, family)
    monkeypatch.setattr(limits, "DENSE_COEFFICIENTS", 50)
    found = lf.fit(formula, data, family)
    assert (way_of(exact), way_of(found)) == (factoring.EliminationFactoring, factoring.StochasticFactoring)
    spreads = exact.varcomp_intervals(method="wald")
    assert (abs(found.varcomp - exact.varcomp) < 0.1 * spreads["se"]).all()
    assert (abs(found.coef - exact.coef) < 0.1 * exact.se).all()
    assert_allclose(found.se, exact.se, rtol=0.01)
    assert_allclose(found.varcomp_intervals(method="wald")["se"], spreads["se"], rtol=0.02)
    assert found.loglik == pytest.approx(exact.loglik, abs=0.2)
    assert_allclose(found.ranef_sd["b"], exact.ranef_sd["b"], rtol=0.08)
    assert "stochastic" in str(found.summary())
    intervals = [each.predict(data[:9], "link", interval="confidence") for each in (exact, found)]
    assert_allclose(*intervals, atol=0.03)
    loaded = lf.load(found.save(tmp_path / "model"))
    assert_allclose(loaded.predict(data[:9], "link", interval="confidence"), intervals[1], atol=1e-8)


def test_hierarchical_abilities_need_no_dense_matrix(monkeypatch):
    rng = np.random.default_rng(0)
    ability, first = rng.normal(0, 0.8, 300), rng.integers(300, size=3000)
    second = (first + rng.integers(1, 300, size=3000)) % 300
    games = {"white": first, "black": second, "result": 1.0 * (rng.logistic(ability[first] - ability[second]) > 0)}
    options = {"first": "white", "second": "black", "result": "result", "hierarchical": True}
    exact = lf.paired(games, **options)
    monkeypatch.setattr(limits, "DENSE_COEFFICIENTS", 50)
    found = lf.paired(games, **options)
    assert way_of(found) is factoring.StochasticFactoring
    assert_allclose(found.abilities, exact.abilities, atol=0.005)
    assert_allclose(found.ability_se, exact.ability_se, rtol=0.04)


def test_levels_that_meet_only_their_neighbours_get_an_exact_sparse_factor(monkeypatch):
    data = crossed(6000, 700, 1)
    data["b"] = data["a"] * 5 // 7 + np.arange(6000) % 3
    data["y"] += np.cos(data["b"])
    dense = lf.fit("y ~ x + (1 | a) + (1 | b)", data)
    monkeypatch.setattr(factoring_choice, "_SPARSE_TRIED_FROM", 100)
    sparse = lf.fit("y ~ x + (1 | a) + (1 | b)", data)
    assert (way_of(dense), way_of(sparse)) == (factoring.EliminationFactoring, factoring.SparseFactoring)
    assert_allclose(sparse.tidy(), dense.tidy(), rtol=1e-5)
    assert way_of(lf.fit("y ~ x + (1 | a) + (1 | b)", crossed(3000, 150, 110))) is factoring.EliminationFactoring


@pytest.mark.filterwarnings("ignore::linkfit.SeparationWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + C(b) + (x | a)", {}),
        ("y ~ 0 + C(b) + C(b):x + (1 | a)", {"method": "ml"}),
        ("count ~ x + C(b) + (1 | a)", {"family": "poisson", "quadrature": 1}),
    ],
)
def test_a_huge_factor_beside_a_group_term_gives_the_dense_fit(formula, options, monkeypatch, tmp_path):
    data = crossed(500, 20, 40)
    data.loc[data["b"] == 7, "count"] = 0
    dense = lf.fit(formula, data, **options)
    monkeypatch.setattr(absorption, "HUGE", 30)
    fit = lf.fit(formula, data, **options)
    assert isinstance(fit.estimate, AbsorbedEstimate)
    assert (fit.loglik, fit.aic) == pytest.approx((dense.loglik, dense.aic), abs=1e-6)
    assert_allclose(fit.varcomp, dense.varcomp, rtol=1e-4)
    assert_allclose(fit.influence(), dense.influence(), atol=1e-5)
    new = data[data["b"] != 7][:9]
    for each in (fit, lf.load(fit.save(tmp_path / "model"))):
        assert_allclose(each.coef, dense.coef, atol=1e-4)
        # The levels' own errors leave out the curvature of the log determinant, which is 0 in a normal model.
        assert_allclose(each.vcov, dense.vcov, atol=0.02 * dense.se.max() ** 2 if "family" in options else 1e-6)
        assert_allclose(each.se.filter(regex="^x$"), dense.se.filter(regex="^x$"), rtol=1e-4)
        assert_allclose(each.ranef_sd["a"], dense.ranef_sd["a"], rtol=1e-4)
        assert_allclose(*(one.predict(new, "link", interval="confidence") for one in (each, dense)), atol=0.05)


def test_a_group_that_a_huge_factor_lies_within_is_refused(monkeypatch):
    monkeypatch.setattr(absorption, "HUGE", 30)
    with pytest.raises(lf.DataError, match="already give each level of 'c'"):
        lf.fit("y ~ C(b) + (1 | c)", crossed(500, 20, 40).eval("c = b // 4"))
