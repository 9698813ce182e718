"""A proximal step: the maximum of a quadratic model of the likelihood, less the penalty.

Coordinate descent finds which coefficients are 0. Where it is slow, as it is among correlated columns, a Newton step
on the face that it has reached (the other coefficients, with their signs fixed) does the rest.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from linkfit.numerics.types import Array

HELD = 1e250  # an l1 weight that keeps a coefficient at 0
DAMPING = 1e-11  # the share by which a diagonal is raised for a solve, since columns may repeat one another
SEMIDEFINITE = 1e-9  # a ridge that makes a semidefinite matrix definite despite rounding
_ROUNDS = 200
_FACES = 8  # Newton steps in one round, each but the last of which ends with another coefficient at 0
_FORCING = 1e-4  # the share of its first sweep's gain at which a rough step is good enough
_TRIED_LENGTHS = (1.0, 0.5, 0.2, 0.05)


class Shrinkage(NamedTuple):
    """The penalty Σ l1 |β| + l2 β² / 2, in units of the log-likelihood. Several fits' have a row each."""

    l1: Array
    l2: Array

    def change(self, start: Array, end: Array) -> Array:
        """The penalty at the end less that at the start, without cancellation."""
        return np.vecdot(self.l1, abs(end) - abs(start)) + 0.5 * np.vecdot(self.l2, (end - start) * (end + start))

    def take(self, at: Array | int) -> "Shrinkage":
        return Shrinkage(self.l1[at], self.l2[at])


class Quadratic(ABC):
    """The model g'd - d'Hd / 2 of the gain from a step d, with the `point` that has been reached on it."""

    point: Array
    shrinkage: Shrinkage
    patience: int  # the sweeps that cost about as much as a Newton step

    @abstractmethod
    def sweep(self) -> float:
        """Maximise in each coordinate in turn, and give the sum of each move's square times its curvature."""

    @abstractmethod
    def slopes(self, face: Array) -> Array:
        """The model's gradient at the point, in these coordinates."""

    @abstractmethod
    def solve(self, face: Array, right: Array, exact: bool) -> Array:
        """Solve with H + diag(l2), damped, in these coordinates."""

    @abstractmethod
    def curvature(self, face: Array, step: Array) -> float:
        """d'Hd."""

    @abstractmethod
    def move(self, face: Array, target: Array) -> None:
        """Set these coordinates of the point."""

    def maximize(self, tolerance: float, exact: bool) -> None:
        """Move the point until twice what is left to gain is below the tolerance or, unless `exact`, small."""
        change = self.sweep()
        goal = tolerance if exact else max(tolerance, _FORCING * change)
        for _ in range(_ROUNDS):
            for _ in range(self.patience):
                if change <= goal:
                    break
                change = self.sweep()
            # Small moves prove nothing along a nearly flat direction, so an exact answer always takes the step.
            if change <= goal and not exact and self.patience:
                return
            gain = self._climb_faces(exact)
            if not max(change := self.sweep(), gain if exact else 0.0) > goal:
                return

    def _climb_faces(self, exact: bool) -> float:
        """Twice the gain of Newton's steps. One that would change a sign stops that coefficient at 0."""
        total = 0.0
        for _ in range(_FACES):
            face = np.flatnonzero((self.point != 0) | (self.shrinkage.l1 == 0))
            start, (l1, l2) = self.point[face], self.shrinkage.take(face)
            slopes = self.slopes(face) - l1 * np.sign(start) - l2 * start
            step = self.solve(face, slopes, exact)
            crossing = (l1 > 0) & (start * (start + step) < 0)
            if not crossing.any():
                self.move(face, start + step)
                return total + float(slopes @ step)
            reach = np.full(len(face), np.inf)
            reach[crossing] = -start[crossing] / step[crossing]
            first = reach.min()
            assured = first * (2 - first) * float(slopes @ step)
            for length in (*(length for length in _TRIED_LENGTHS if length > first), first):
                target = np.where(reach <= length, 0.0, start + length * step)
                moved = target - start
                gain = assured if length == first else 2 * slopes @ moved - self.curvature(face, moved) - l2 @ moved**2
                if gain >= assured:
                    break
            self.move(face, target)
            total += gain
        return total


class Metric(ABC):
    """A positive semidefinite stand-in for the information, from which proximal steps are made."""

    @abstractmethod
    def target(self, parameters: Array, gradient: Array, shrinkage: Shrinkage, tolerance: float, exact: bool) -> Array:
        """Where the proximal step from these parameters leads."""

    @abstractmethod
    def times(self, step: Array) -> Array:
        """The product with a vector of all the parameters."""

    @abstractmethod
    def effective_parameters(self, parameters: Array, shrinkage: Shrinkage) -> float:
        """The trace of H (H + diag(l2))⁻¹ over the coefficients that are not at 0."""

    def is_curved_beyond(self, ridge: Array, face: Array) -> bool:
        """Whether H - diag(ridge) is known to be positive definite in the marked coordinates."""
        return False


def descend(matrix: Array, diagonal: Array, slopes: Array, point: Array, l1: Array, l2: Array) -> float:
    """One sweep of coordinate descent with a dense H. It is compiled for large problems, and run as it is for small."""
    change = 0.0
    for j in range(len(point)):
        pull = slopes[j] + diagonal[j] * point[j]
        target = (pull - min(max(pull, -l1[j]), l1[j])) / (diagonal[j] + l2[j])
        step = target - point[j]
        if step != 0:
            row = matrix[j]
            for k in range(len(point)):
                slopes[k] -= step * row[k]
            point[j] = target
            change += (diagonal[j] + l2[j]) * step * step
    return change
