"""Proximal steps on a dense information matrix, for designs that have more rows than columns, or few of both."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from linkfit.engines.proximal.quadratic import DAMPING, HELD, SEMIDEFINITE, Metric, Quadratic, Shrinkage, descend
from linkfit.linalg.factorizations import Cholesky
from linkfit.linalg.information import Dense, raised
from linkfit.numerics.types import Array

_COMPILED_FROM = 32  # penalized columns; with fewer, Newton's steps do nearly all the work
_GUESSES = 3
_ROUNDING = 1e-14  # of a Schur complement, against the matrix's diagonal
_COLUMNS_PER_SWEEP = 25  # a factorization costs about one sweep for so many columns


class GramMetric(Metric):
    """The information with the unpenalized parameters eliminated, which centres the columns for coordinate descent."""

    def __init__(self, information: Dense, unpenalized: Array, penalized: Array):
        used = np.zeros(len(information.matrix), bool)
        used[unpenalized] = used[penalized] = True
        if information.factorize(used, SEMIDEFINITE) is None:
            information = information.reflected(used)
        self.matrix, self.unpenalized, self.penalized = information.matrix, unpenalized, penalized
        border, corner = np.split(self.matrix[unpenalized][:, np.append(penalized, unpenalized)], [len(penalized)], 1)
        self._factor = damped_factor(corner, np.zeros(len(corner)), raised(corner.diagonal(), _ROUNDING))
        self._gain = self._factor.solve(border)
        self.reduced = self.matrix.take(penalized, 0).take(penalized, 1) - border.T @ self._gain
        diagonal = np.maximum(self.reduced.diagonal(), 0.0)
        self.damping = DAMPING * diagonal + raised(self.matrix.diagonal()[penalized], _ROUNDING)
        self.diagonal = diagonal + self.damping

    @cached_property
    def as_lists(self) -> tuple[Any, Any]:
        """The reduced matrix and its diagonal, in the form that Python's own loops read several times as fast."""
        return self.reduced.tolist(), self.diagonal.tolist()

    def target(self, parameters: Array, gradient: Array, shrinkage: Shrinkage, tolerance: float, exact: bool) -> Array:
        at, others, target = self.penalized, self.unpenalized, parameters.copy()
        model = _GramQuadratic(self, parameters[at], gradient[at] - gradient[others] @ self._gain, shrinkage.take(at))
        model.maximize(tolerance, exact)
        target[at] = model.point
        target[others] += self._factor.solve(gradient[others]) - self._gain @ (model.point - parameters[at])
        return target

    def times(self, step: Array) -> Array:
        return self.matrix @ step

    def is_curved_beyond(self, ridge: Array, face: Array) -> bool:
        at = face[self.penalized].nonzero()[0]
        return Cholesky.of(self.reduced.take(at, 0).take(at, 1) - np.diag(ridge[self.penalized[at]])) is not None

    def effective_parameters(self, parameters: Array, shrinkage: Shrinkage) -> float:
        l1, l2 = shrinkage.take(self.penalized)
        face = np.flatnonzero((parameters[self.penalized] != 0) | (l1 == 0))
        matrix = self.reduced[np.ix_(face, face)]
        inverse = damped_factor(matrix, l2[face], SEMIDEFINITE / DAMPING * self.damping[face]).inverse
        return len(self.unpenalized) + float((matrix * inverse).sum())


class _GramQuadratic(Quadratic):
    """The quadratic model of a step, on the reduced dense information."""

    def __init__(self, gram: GramMetric, point: Array, gradient: Array, shrinkage: Shrinkage):
        self.gram, self.point, self.gradient, self.shrinkage = gram, point, gradient, shrinkage
        self._compiled: Callable[..., float] | None = None
        self.patience = 0
        if len(point) >= _COMPILED_FROM:
            from linkfit.engines.proximal.compiled.descent import descend_gram

            self._compiled, self.patience = descend_gram, 10 + len(point) // _COLUMNS_PER_SWEEP

    def sweep(self) -> float:
        if self._compiled:
            return self._compiled(self.gram.reduced, self.gram.diagonal, self.gradient, self.point, *self.shrinkage)
        lists = [each.tolist() for each in (self.gradient, self.point, *self.shrinkage)]
        change = descend(*self.gram.as_lists, *lists)
        self.gradient[:], self.point[:] = lists[:2]
        return change

    def slopes(self, face: Array) -> Array:
        return self.gradient[face]

    def solve(self, face: Array, right: Array, exact: bool) -> Array:
        matrix = self.gram.reduced.take(face, 0).take(face, 1)
        return damped_factor(matrix, self.shrinkage.l2[face], self.gram.damping[face]).solve(right)

    def curvature(self, face: Array, step: Array) -> float:
        return float((step @ self.gram.reduced[face])[face] @ step)

    def move(self, face: Array, target: Array) -> None:
        self.gradient -= (target - self.point[face]) @ self.gram.reduced[face]
        self.point[face] = target


def guessed_targets(matrices: Array, starts: Array, gradients: Array, shrinkage: Shrinkage) -> tuple[Array, Array]:
    """Where the proximal steps of a stack of small fits lead if their signs are as guessed, and whether they are.

    Along a path few coefficients enter or leave at a time. So each fit takes Newton's step on its present face, and
    one that fails the conditions of a maximum tries the face that they point to.
    """
    (l1, l2), identity = shrinkage, np.eye(starts.shape[1])
    is_free, signs = l1 == 0, np.sign(starts) * (l1 < HELD)
    extra = l2 + raised(matrices.diagonal(axis1=1, axis2=2), DAMPING)
    for _ in range(_GUESSES):
        face = (signs != 0) | is_free
        leaving = np.where(face | (l1 == HELD), 0.0, -starts)
        slopes = gradients - l1 * signs - l2 * starts - _times(matrices, leaving)
        on_face = matrices * (face[:, :, None] & face[:, None]) + extra[:, None] * identity
        steps = np.where(face, np.linalg.solve(on_face, (slopes * face)[..., None])[..., 0], leaving)
        targets, left = starts + steps, gradients - _times(matrices, steps)
        found = np.where(face, signs * (is_free | (signs * targets > 0)), np.sign(left) * (abs(left) > l1))
        if (is_right := (found == signs).all(axis=1)).all():
            break
        signs = found
    return targets, is_right


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def damped_factor(matrix: Array, ridge: Array, damping: Array) -> Cholesky:
    """Factorize the matrix with both added to its diagonal, raising the damping until that succeeds."""
    while (factor := Cholesky.of(matrix + np.diag(ridge + damping))) is None:
        if not np.isfinite(damping := 100 * damping).all():
            raise FloatingPointError
    return factor
