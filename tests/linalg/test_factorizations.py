"""Each factorization and solver, against dense algebra on the same matrix."""

import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from linkfit.linalg import blocks
from linkfit.linalg.conjugate_gradients import IndefiniteError, conjugate_gradients
from linkfit.linalg.factorizations import Cholesky, Elimination, dense, dependent_columns
from linkfit.linalg.information import Bordered, Dense, Sparse, null_space

quickly = settings(max_examples=15, deadline=None, derandomize=True)
SHAPES = {"seed": st.integers(0, 999), "size": st.integers(1, 3), "count": st.integers(1, 6), "rest": st.integers(1, 4)}


def bordered_design(rng, size, count, rest):
    """Rows in which one of `count` levels has `size` values, beside `rest` dense columns."""
    rows = count * (size + rest + 3)
    levels = np.eye(count)[np.arange(rows) % count]
    return np.hstack([*(levels * rng.normal(size=(rows, 1)) for _ in range(size)), rng.normal(size=(rows, rest))])


def parts_of(matrix, size, count):
    at, edge = np.arange(size * count).reshape(size, count), size * count
    return matrix[at[:, None], at], matrix[:edge, edge:], matrix[edge:, edge:]


def forms_of(matrix, size, count):
    coordinates = np.split(np.arange(len(matrix)), [size * count])
    return Dense(matrix), Bordered(*parts_of(matrix, size, count), *coordinates)


@quickly
@given(**SHAPES, sparse=st.booleans())
def test_factorizations_give_the_solution_determinant_inverse_and_draws(seed, size, count, rest, sparse):
    rng = np.random.default_rng(seed)
    design = bordered_design(rng, size, count, rest)
    matrix, right = design.T @ design, rng.normal(size=(design.shape[1], 2))
    inverse, rows = np.linalg.inv(matrix), scipy.sparse.csr_array(design)
    leading, border, corner = parts_of(matrix, size, count)
    eliminated = Elimination.of(leading, scipy.sparse.csr_array(border) if sparse else border, corner)
    for factor in (Cholesky.of(matrix), eliminated):
        assert_allclose(factor.solve(right), inverse @ right, atol=1e-10)
        assert_allclose(factor.logdet(), np.linalg.slogdet(matrix).logabsdet, atol=1e-10)
        assert_allclose(dense(factor.inverse)[matrix != 0], inverse[matrix != 0], atol=1e-10)
        assert_allclose(factor.between(rows, rows), np.diag(design @ inverse @ design.T), atol=1e-10)
        root = factor.scatter(np.eye(len(matrix)))
        assert_allclose(root @ root.T, inverse, atol=1e-10)


@quickly
@given(**SHAPES, ridge=st.sampled_from([0.0, 0.3]))
def test_every_form_solves_over_the_free_coordinates_alone(seed, size, count, rest, ridge):
    rng = np.random.default_rng(seed)
    design = bordered_design(rng, size, count, rest)
    matrix, free, right = design.T @ design, rng.random(design.shape[1]) < 0.8, rng.normal(size=(design.shape[1], 2))
    wanted = np.zeros_like(right)
    wanted[free] = np.linalg.solve((matrix + ridge * np.diag(matrix.diagonal()))[np.ix_(free, free)], right[free])
    for form in (*forms_of(matrix, size, count), Sparse(scipy.sparse.csr_array(matrix / 2))):
        assert_allclose((form + form) @ right, 2 * matrix @ right, atol=1e-10)
        assert_allclose(form.factorize(free, ridge).solve(right), wanted, atol=1e-8)


@quickly
@given(**SHAPES)
def test_the_later_of_dependent_columns_gives_way(seed, size, count, rest):
    rng = np.random.default_rng(seed)
    design = bordered_design(rng, size, count, rest)
    design = np.column_stack([design, design @ rng.normal(size=design.shape[1]), rng.normal(size=len(design))])
    matrix, order = design.T @ design, np.arange(design.shape[1])
    assert_array_equal(dependent_columns(matrix, 1e-10 * matrix.diagonal()), order == order[-2])
    for form in forms_of(matrix, size, count):
        dependent, vectors = null_space(form, order, np.sqrt(matrix.diagonal()))
        assert_array_equal(dependent, order[-2:-1])
        assert_allclose(design @ vectors.toarray(), 0, atol=1e-7)


@pytest.mark.parametrize("spoiled", [-1.0, 0.0, np.nan])
def test_a_matrix_that_is_not_positive_definite_has_no_factorization(spoiled):
    for at in range(3):
        matrix = np.diag(np.where(np.arange(3) == at, spoiled, 1.0))
        assert Cholesky.of(matrix) is None
        assert Elimination.of(*parts_of(matrix, 1, 2)) is None
        assert blocks.inverse_root(matrix[:, :, None]) is None


def test_conjugate_gradients_solve_singular_systems_and_refuse_indefinite_ones():
    root = np.random.default_rng(0).normal(size=(5, 8))
    matrix = root.T @ root
    right = np.vstack([np.zeros(8), matrix[0], 1e-30 * matrix[1]])
    solution = conjugate_gradients(lambda rows: rows @ matrix, lambda rows: rows / matrix.diagonal(), right)
    assert_allclose(solution @ matrix, right, rtol=1e-8)
    with pytest.raises(IndefiniteError):
        conjugate_gradients(lambda rows: -rows, lambda rows: rows, right)
