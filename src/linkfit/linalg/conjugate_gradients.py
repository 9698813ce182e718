"""Preconditioned conjugate gradients, for matrices that can be multiplied by but are too large to factorize."""

from collections.abc import Callable

import numpy as np

from linkfit.errors import FitError
from linkfit.numerics.types import Array

Operator = Callable[[Array], Array]

TIGHT = 1e-11  # a relative residual that leaves only rounding error
_ITERATIONS_PER_UNKNOWN = 10  # exact arithmetic would need one


class IndefiniteError(FitError):
    """Conjugate gradients met a direction in which the matrix is not positive."""


def conjugate_gradients(
    product: Operator, precondition: Operator, right: Array, tolerance: float = TIGHT, budget: int | None = None
) -> Array:
    """Solve A x = `right`, where A is positive definite, or semidefinite with `right` in its range.

    `right` has a row for each of several systems, which advance together. `product` multiplies each row of
    such an array by A, and `precondition` by something near A's inverse. A system is done when its residual,
    in the preconditioner's norm, is `tolerance` times what it began with, or when a `budget` of iterations is spent.
    """
    solution, systems = np.zeros(right.shape), np.arange(len(right))
    residual, reached = np.array(right, np.float64), np.zeros(right.shape)
    direction = np.array(precondition(residual))
    squares = np.vecdot(residual, direction)
    goals = tolerance**2 * squares
    for iteration in range(100 + _ITERATIONS_PER_UNKNOWN * right.shape[1]):
        if not (going := (squares > goals) & (iteration != budget)).all():
            solution[systems] = np.where(np.isfinite(squares)[:, None], reached, np.nan)
            systems, residual, reached, direction, squares, goals = (
                each[going] for each in (systems, residual, reached, direction, squares, goals)
            )
        if not len(systems):
            return solution
        image = product(direction)
        if ((curvatures := np.vecdot(direction, image)) <= 0).any():
            raise IndefiniteError("The information is singular, so there are no standard errors. Drop a term.")
        lengths = (squares / curvatures)[:, None]
        reached += lengths * direction
        residual -= lengths * image
        smoothed = precondition(residual)
        previous, squares = squares, np.vecdot(residual, smoothed)
        direction *= (squares / previous)[:, None]
        direction += smoothed
    raise FitError("Conjugate gradients did not converge: some levels are barely linked to the rest. Merge them.")
