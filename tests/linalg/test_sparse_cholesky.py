"""The sparse factorization against dense algebra."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from linkfit.linalg.sparse_cholesky import SparseCholesky, SparsePattern, inverse_entries


def random_matrix(size, rng):
    rows, columns = (np.append(rng.integers(size, size=2 * size), np.arange(size)) for _ in range(2))
    values = np.append(rng.normal(size=2 * size), np.full(size, 6.0))
    values[:5] = 0  # a place keeps its entry of the inverse, whatever its value
    half = scipy.sparse.coo_array((values, (rows, columns))).toarray()
    return SparsePattern(rows, columns, size), values, half + half.T


@pytest.mark.parametrize("size", [30, 450])
def test_the_factorization_agrees_with_dense_algebra(size):
    rng = np.random.default_rng(size)
    pattern, values, matrix = random_matrix(size, rng)
    factor, inverse = pattern.factorize(values), np.linalg.inv(matrix)
    assert isinstance(factor, SparseCholesky) == (size > 400)
    assert pattern.factorize(-values) is None  # and the first factor is not disturbed
    right = rng.normal(size=(size, 3))
    assert_allclose(factor.solve(right), inverse @ right, atol=1e-12)
    assert_allclose(factor.solve(right[:, 0]), inverse @ right[:, 0], atol=1e-12)
    assert_allclose(factor.logdet(), np.linalg.slogdet(matrix).logabsdet)
    assert_allclose(
        inverse_entries(factor, pattern.rows, pattern.columns), inverse[pattern.rows, pattern.columns], atol=1e-12
    )
    assert_allclose(inverse_entries(factor, *np.diag_indices(len(inverse))), inverse.diagonal())
    root = factor.scatter(np.eye(size))
    assert_allclose(root @ root.T, inverse, atol=1e-12)
    weights = scipy.sparse.random_array((60, size), density=2 / size, rng=rng, format="csr")
    assert_allclose(factor.between(weights, weights), (weights @ inverse @ weights.T).diagonal(), atol=1e-12)
    whole, listed = SparsePattern.of(scipy.sparse.csr_array(matrix))
    assert_allclose(whole.factorize(listed).logdet(), factor.logdet())
