"""Satterthwaite's degrees of freedom, for a normal model whose variances are estimated."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from linkfit.engines.degrees_of_freedom import DegreesOfFreedom, mean_matching_df
from linkfit.engines.laplace.mode import FixedCurvature, Mode
from linkfit.engines.laplace.search import MarginalMaximum
from linkfit.numerics.types import Array

_RANK_TOLERANCE = 1.5e-8  # of an eigenvalue, against the largest


@dataclass(frozen=True)
class Satterthwaite(DegreesOfFreedom):
    """The variance v of a combination is taken as a scaled χ² with the same mean and variance: df = 2v² / var(v).

    `find_changes` gives how `covariance` changes along each of some uncorrelated moves of the variance parameters,
    each one standard error long. It is called only when degrees of freedom are first asked for.
    """

    varies: ClassVar[bool] = True

    covariance: Array = field(kw_only=True)
    find_changes: Callable[[], Array] = field(kw_only=True)

    @cached_property
    def changes(self) -> Array:
        """What `find_changes` gives, as (moves, parameters, parameters)."""
        return self.find_changes()

    def each(self, gradients: Array) -> Array:
        variances = np.einsum("ij,ij->j", gradients, self.covariance @ gradients)
        noise = sum(np.einsum("ij,ij->j", gradients, change @ gradients) ** 2 for change in self.changes)  # var(v)
        return np.divide(2 * variances**2, noise, out=np.full(len(variances), math.inf), where=noise > 0)

    def joint(self, gradients: Array) -> float:
        """Fai and Cornelius's rule: F is the mean of independent squared t's, and gets the df that match its mean."""
        values, vectors = np.linalg.eigh(gradients.T @ self.covariance @ gradients)
        kept = vectors[:, values > _RANK_TOLERANCE * values.max(initial=0.0)]
        return mean_matching_df(self.each(gradients @ kept))


def covariance_changes(maximum: MarginalMaximum, curvature: FixedCurvature, covariance: Array) -> Array:
    """The `changes` of `covariance`, which is (X'V⁻¹X)⁻¹. The variance parameters are each θ, and any σ."""
    mode, size, family = maximum.mode, len(covariance), maximum.marginal.likelihood.family
    slopes, positions = _information_slopes(mode, curvature), np.arange(size, len(maximum.parameters))
    if family.estimates_sigma:  # W is in proportion to 1 / σ²
        penalized = curvature.response.T @ mode.system.penalized(mode.precisions, curvature.response)
        slopes, positions = [2 * (penalized - curvature.information), *slopes], np.append(size - 1, positions)
    values, vectors = np.linalg.eigh(maximum.covariance[np.ix_(positions, positions)])
    moves = (vectors * np.sqrt(np.maximum(values, 0))).T
    return -covariance @ np.tensordot(moves, np.reshape(slopes, (-1, size, size)), 1) @ covariance


def _information_slopes(mode: Mode, curvature: FixedCurvature) -> list[Array]:
    """The derivative of X'V⁻¹X in each entry of θ: R' dQ R - U' dΛ R - R' dΛ' U, where U is Z'V⁻¹X."""
    system, response, slopes = mode.system, curvature.response, []
    unexplained = mode.unexplained(curvature.crossed, response)
    for f, moved in enumerate(system.split(response)):
        left = unexplained[system.places[f].ravel()].T
        changes = system.groups[f].penalty.root_slopes(mode.thetas[f])
        halves = [-left @ np.tensordot(change, moved, 1).reshape(left.shape[::-1]) for change in changes]
        if (precision := mode.precisions.get(f)) is not None:  # Q is W'W, for the whitener W
            earlier, noise = moved[0][precision.parents], precision.noise[:, None]
            white = (moved[0] - precision.carried[:, None] * earlier) / noise
            steps = zip(halves, precision.carried_slopes, precision.noise_slopes, strict=True)
            for half, by_carried, by_noise in steps:
                half -= white.T @ ((by_carried[:, None] * earlier + by_noise[:, None] * white) / noise)
        slopes += [half + half.T for half in halves]
    return slopes
