"""The conditional mode of the group effects, and the curvature around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit.engines.laplace.system import GroupSystem, Precisions
from linkfit.linalg.factorizations import Determinant, Factorization
from linkfit.numerics.types import AnyMatrix, Array

CANCELLED = 1e-7  # the share of a sum that a subtraction may leave, and still keep enough digits


@dataclass(frozen=True)
class Mode:
    """The group effects' conditional mode, for some fixed parameters and each penalty's θ."""

    system: GroupSystem
    fixed: Array
    thetas: Sequence[Array]
    roots: Sequence[Array]  # Λ
    precisions: Precisions
    u: Array
    value: float  # ℓ - ½ u'Qu + ½ log det Q
    slopes: Array  # Z'g
    stacks: Sequence[Array]  # Z'WZ
    factor: Determinant
    step: Array  # the last, tiny one: the three above are from before it

    @cached_property
    def effects(self) -> Array:
        return self.system.scaled(self.roots, self.u)

    @cached_property
    def inverse(self) -> Sequence[Array]:
        return self.system.inverse(self.factor)

    @cached_property
    def conditional_inverse(self) -> Sequence[Array]:
        """As `inverse`, but given any flat effects even where those are integrated out."""
        system = self.system
        if not (system.flat and system.is_restricted):
            return self.inverse
        return system.inverse(system.random_factor(self.roots, self.stacks, self.precisions))

    @property
    def signal_to_noise(self) -> float:
        """The variance of a series' effects over that with which their rows measure them, at its largest."""
        curvature = self.system.level_curvature
        ratios = (curvature(self.stacks, f).mean() * self.roots[f][0, 0] ** 2 for f in self.precisions)
        return float(max(ratios, default=0.0))

    def factorization(self) -> Factorization:
        return self.system.factorization(self.factor, self.roots, self.stacks, self.precisions)

    def matrix(self) -> AnyMatrix:
        """H, as a sparse matrix."""
        return self.system.matrix(self.roots, self.stacks, self.precisions)

    def unexplained(self, crossed: Array, response: Array) -> Array:
        """Z'V⁻¹X, from Z'WX and the response R. It is also Λ⁻ᵀQR, which keeps its digits where Λ is vast."""
        system = self.system
        left = crossed - system.curvature_times(self.stacks, system.scaled(self.roots, response))
        pulls = system.split(system.penalized(self.precisions, response))
        for root, place, pull in zip(self.roots, system.places, pulls, strict=True):
            has_cancelled = abs(left[place]).sum(axis=(0, 1)) < CANCELLED * abs(crossed[place]).sum(axis=(0, 1))
            if has_cancelled.any() and root.diagonal().all():
                left[place] = np.tensordot(np.linalg.inv(root.T), pull, 1)
        return left

    def chained(self, by_root: Sequence[Array]) -> list[Array]:
        """A gradient in each θ, from that in each Λ."""
        parts = zip(self.system.groups, self.thetas, by_root, strict=True)
        return [np.einsum("iab,ab->i", group.penalty.root_slopes(theta), slope) for group, theta, slope in parts]

    def product_slopes(self, by_effects: Array, by_u: Array, right: Array) -> list[Array]:
        """The gradient in each θ of tr(by_effects' Λ right) + tr(by_u' Q right)."""
        slopes, spans = self.chained(self.system.root_slopes(by_effects, right)), self.system.spans
        for f, precision in self.precisions.items():
            slopes[f] += precision.product_slopes(by_u[spans[f]], right[spans[f]])
        return slopes


class FixedCurvature(NamedTuple):
    """The curvature that involves the fixed parameters, at a mode."""

    information: Array  # their own, with the group effects following their mode
    conditional: Array  # X'WX: with the effects held
    crossed: Array  # Z'WX
    response: Array  # -dû/dβ
