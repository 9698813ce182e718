"""The cone {d : A d ≥ 0} of a sparse matrix A, by linear programs."""

import numpy as np
import scipy

from linkfit.errors import FitError
from linkfit.numerics.types import AnyMatrix, Array

_WORKING_ROWS = 400
_SLACK = 1e-9


def distinct_rows(matrix: AnyMatrix, scaled: bool = True) -> AnyMatrix:
    """One row for each direction that the rows point in, if `scaled` with a largest entry of 1."""
    matrix = scipy.sparse.csr_array(matrix)
    matrix.eliminate_zeros()
    matrix = matrix[np.diff(matrix.indptr) > 0]
    if not matrix.shape[0]:
        return matrix
    largest = np.maximum.reduceat(abs(matrix.data), matrix.indptr[:-1])
    unit = scipy.sparse.diags_array(1 / largest) @ matrix
    fingerprints = unit @ np.random.default_rng(0).uniform(1, 2, matrix.shape[1])
    return (unit if scaled else matrix)[np.unique(fingerprints.round(14), return_index=True)[1]]


def interior(matrix: AnyMatrix, guess: Array) -> tuple[Array, Array]:
    """A direction in the cone that makes as many rows positive as any does, and a mask of those rows."""
    rows, size = matrix.shape
    if (matrix @ guess > _SLACK * (abs(matrix) @ abs(guess))).all():
        return guess, np.ones(rows, bool)
    # Maximise the sum of t, with 0 ≤ t ≤ 1 and A d ≥ t.
    constraints = scipy.sparse.hstack([-matrix, scipy.sparse.eye_array(rows)])
    bounds = np.repeat([[-np.inf, np.inf], [0, 1]], [size, rows], axis=0)
    solution = _solved(np.repeat([0.0, -1.0], [size, rows]), A_ub=constraints, b_ub=np.zeros(rows), bounds=bounds)
    return solution[:size], solution[size:] > 0.5


def edges(matrix: AnyMatrix, inside: Array, functionals: AnyMatrix) -> AnyMatrix:
    """Directions in the cone (as columns), among which each functional takes every sign that it can there."""
    matrix, size = scipy.sparse.csc_array(matrix), matrix.shape[1]
    pattern = abs(matrix)
    _, component = scipy.sparse.csgraph.connected_components(pattern.T @ pattern, directed=False)
    alone = (np.bincount(component)[component] == 1) & (np.diff(matrix.indptr) > 0)
    identity = scipy.sparse.eye_array(size, format="csc")
    found = [identity[:, alone] * np.sign(inside[alone])]
    for label in np.unique(component[~alone]):
        members = component == label
        part, targets = distinct_rows(matrix[:, members]), distinct_rows(functionals[:, members])
        found.append(identity[:, members] @ scipy.sparse.csc_array(_component_edges(part, inside[members], targets)))
    return scipy.sparse.hstack(found, format="csc")


def _component_edges(matrix: AnyMatrix, inside: Array, functionals: AnyMatrix) -> Array:
    """`edges` for one set of columns that share rows."""
    rows, size = matrix.shape
    if not rows:
        return np.array([[1.0, -1.0]])
    if rows == size and np.linalg.slogdet(square := matrix.toarray()).logabsdet > -20:
        return _cleaned(np.linalg.inv(square))
    total = np.asarray(matrix.sum(axis=0)) / rows
    working = np.argsort(matrix @ inside)[:_WORKING_ROWS]
    found = [inside / (total @ inside)]
    for functional in functionals.toarray():
        for sign in (1, -1):
            # A small cone is worth knowing whole; in a large one, seek only a sign that has not been seen.
            if size > 4 and any(sign * functional @ direction > _SLACK for direction in found):
                continue
            direction, working = _extreme(matrix, -sign * functional, total, working)
            found.append(direction)
    return _cleaned(np.column_stack(found))


def _extreme(matrix: AnyMatrix, cost: Array, total: Array, working: Array) -> tuple[Array, Array]:
    """Minimise over a section of the cone, adding rows only as they are found to be broken."""
    while True:
        zeros = np.zeros(len(working))
        direction = _solved(cost, A_ub=-matrix[working], b_ub=zeros, A_eq=total[None], b_eq=[1], bounds=(-1e6, 1e6))
        margins = matrix @ direction
        broken = np.setdiff1d(np.flatnonzero(margins < -_SLACK * abs(direction).max()), working)
        if not len(broken):
            return direction, working
        working = np.append(working, broken[np.argsort(margins[broken])[:_WORKING_ROWS]])


def _solved(cost: Array, **constraints: object) -> Array:
    result = scipy.optimize.linprog(cost, **constraints)
    if result.x is None:
        raise FitError("The outcome is all but separated, too finely to tell which coefficients are finite.")
    return result.x


def _cleaned(directions: Array) -> Array:
    return np.where(abs(directions) > _SLACK * abs(directions).max(axis=0), directions, 0.0)
