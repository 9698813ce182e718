"""The passes over the rows: their sums, and the memory that the compiled one reaches by address."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from linkfit.design import design as designs
from linkfit.design.compiled import plan as plans
from linkfit.design.design import Design
from linkfit.design.kernel import Kernel, Outputs
from linkfit.design.matrix import Matrix, Picker, Piece, rows_of_runs
from linkfit.design.products import list_products

ROWS = 1_100
WEIGHTED = Kernel(lambda eta, w: Outputs([w[0] * eta[0]], {0: w[0]}, {(0, 0): w[0]}), 1, 1)


def compiled_pass(matrix):
    return plans.CompiledPass(WEIGHTED, [matrix], list_products(WEIGHTED, [matrix], {}))


@pytest.mark.parametrize("compiled_from", [0, 10**9], ids=["compiled", "arrays"])
@pytest.mark.parametrize("columns", [1, 5, 70])
def test_a_pass_sums_what_dense_algebra_does(monkeypatch, compiled_from, columns):
    monkeypatch.setattr(designs, "COMPILED_ROWS", compiled_from)
    rng = np.random.default_rng(columns)
    a, b, c = (rng.integers(size, size=ROWS, dtype=np.int32) for size in (40, 7, 7))
    pieces = [Piece(1.0, a, 40, factor="a"), Piece(rng.normal(size=ROWS), a.copy(), 40, factor="a")]
    matrix = Matrix(ROWS, [*map(Piece, rng.normal(size=(columns, ROWS))), *pieces, Piece(1.0, b, 7, c, "b")])
    x, weights, parameters = matrix.sparse().toarray(), rng.normal(size=ROWS), rng.normal(size=matrix.width)
    totals, vector, information, _ = Design([matrix]).sums(WEIGHTED, parameters, [weights])
    assert_allclose(totals, [weights @ x @ parameters])
    assert_allclose(vector, weights @ x, atol=1e-10)
    assert_allclose(information.matrix, x.T * weights @ x, atol=1e-10)


@pytest.mark.parametrize("compiled_from", [0, 10**9], ids=["compiled", "arrays"])
@pytest.mark.parametrize(("columns", "predictors"), [(8, 2), (13, 4), (45, 3)])
def test_many_weights_on_the_same_columns_each_get_their_own_product(monkeypatch, compiled_from, columns, predictors):
    monkeypatch.setattr(designs, "COMPILED_ROWS", compiled_from)
    rng, pairs = np.random.default_rng(columns), list(zip(*np.triu_indices(predictors), strict=True))
    level = Piece(1.0, rng.integers(5, size=ROWS, dtype=np.int32), 5, factor="a")
    matrix, weights = (
        Matrix(ROWS, [level, *map(Piece, rng.normal(size=(columns, ROWS)))]),
        rng.normal(size=(len(pairs), ROWS)),
    )
    kernel = Kernel(lambda _, w: Outputs(matrix=dict(zip(pairs, w, strict=True))), predictors, len(pairs))
    design, x = Design([matrix] * predictors, expand=False), matrix.sparse().toarray()
    found = design.sums(kernel, np.zeros(design.size), list(weights)).matrix.matrix.reshape(
        (predictors, matrix.width) * 2
    )
    for (j, k), w in zip(pairs, weights, strict=True):
        assert_allclose(found[j, :, k], x.T * w @ x, atol=1e-10)


def test_a_factor_is_known_by_its_id_and_not_by_its_array():
    codes = np.arange(ROWS, dtype=np.int32) % 9
    pieces = [
        Piece(1.0, codes, 9, factor="a"),
        Piece(2.0, codes.copy(), 9, factor="a"),
        Piece(1.0, codes, 9, factor="b"),
    ]
    products = [product for product in list_products(WEIGHTED, [Matrix(ROWS, pieces)], {}) if product.cells]
    assert [product.cells.is_diagonal for product in products] == [True, True, False, True, False, True]


def test_a_plan_keeps_alive_every_array_that_it_points_into():
    column, weights = np.ones(ROWS), np.ones(ROWS)
    watched = [weakref.ref(column), weakref.ref(weights)]
    plan = compiled_pass(Matrix(ROWS, [Piece(column)])).plan([0.25, weights])
    del column, weights
    gc.collect()
    assert all(each() is not None for each in watched)
    assert set(plan.columns[:, 0]) == {buffer.ctypes.data for buffer in plan.buffers}


def test_a_pass_refuses_what_would_take_it_out_of_bounds(monkeypatch):
    run = compiled_pass(Matrix(ROWS, [Piece(), Piece(np.ones(ROWS))]))
    with pytest.raises(IndexError, match="shape"):
        run(np.zeros(2), [0.0], [np.ones(ROWS - 1)])
    with pytest.raises(IndexError, match="parameters"):
        run(np.zeros(1), [0.0], [1.0])
    monkeypatch.setattr(plans, "CHECKS_BOUNDS", True)
    with pytest.raises(IndexError, match="Codes"):
        compiled_pass(Matrix(ROWS, [Piece(1.0, np.arange(ROWS) % 4, 3, factor="a")]))


@pytest.mark.parametrize("count", [3, 4, 9])
def test_predictors_that_share_their_columns_each_get_their_own_sums(monkeypatch, count):
    monkeypatch.setattr(designs, "COMPILED_ROWS", 0)
    rng = np.random.default_rng(count)
    x, codes = rng.normal(size=(14, ROWS)), rng.integers(5, size=ROWS, dtype=np.int32)
    shared, constant = Matrix(ROWS, [Piece(1.0, codes, 5, factor="a"), *map(Piece, x)]), Matrix(ROWS, [Piece()])
    matrices = [shared, constant] * count
    parameters = rng.normal(size=20 * count) * (rng.random(20 * count) < 0.3)
    kernel = Kernel(lambda eta, _: Outputs(vector={j: each * each for j, each in enumerate(eta)}), len(matrices))
    dense = [matrix.sparse().toarray() for matrix in matrices]
    design = Design(matrices, [0.5] * len(matrices), expand=False)
    wanted = [
        (each @ parameters[start:][: each.shape[1]] + 0.5) ** 2 @ each
        for each, start in zip(dense, design.starts, strict=False)
    ]
    assert_allclose(design.sums(kernel, parameters).vector, np.concatenate(wanted), atol=1e-9)


@pytest.mark.parametrize("shift", [0, 1, np.arange(96) == 50])
def test_rows_in_runs_are_taken_as_any_others_are(shift):
    rows, column = rows_of_runs(np.array([33, 2, 7])) + shift, np.arange(float(ROWS))
    assert_allclose(Picker(rows)(column), rows)
