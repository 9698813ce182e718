"""A linear normal model with group effects, from sums that one pass over the rows gives.

With b = σTu, the marginal likelihood needs only H = I + T'Z'WZT and M = [X y]'V⁻¹[X y], where V = W⁻¹ + ZTT'Z':

    -2ℓ = log det H + n log σ² + c'Mc / σ²,   with c = (-β, 1)

REML adds log det (X'V⁻¹X / 2πσ²). For any relative roots T, the best β and σ have closed forms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkfit.engines.laplace.system import GroupSystem
from linkfit.linalg.factorizations import Cholesky, Determinant
from linkfit.numerics.types import AnyMatrix, Array


@dataclass(frozen=True)
class CrossProducts:
    """All that the likelihood needs of the rows. y is the outcome less a first fit, which keeps its digits."""

    system: GroupSystem
    stacks: Sequence[Array]  # Z'WZ, as the system takes it
    gram: AnyMatrix  # the same, as one matrix
    crossed: Array  # Z'W[X y]
    products: Array  # [X y]'W[X y]
    rows: float
    restricted: bool
    has_scale: bool  # without it σ is 1, as when the weights are known precisions

    @property
    def df(self) -> float:
        """The divisor of σ²'s estimate."""
        return self.rows - self.restricted * (len(self.products) - 1 + self.system.absorbed)

    def solve(self, roots: Sequence[Array]) -> "LeastSquares | None":
        """The fit at these relative roots, or None if rounding error has swamped it."""
        if (factor := self.system.factorize(roots, self.stacks)) is None:
            return None
        pulled = self.system.pulled(roots, self.crossed)
        response = factor.solve(pulled)
        products = self.products - pulled.T @ response
        if (information := Cholesky.of(products[:-1, :-1])) is None:
            return None
        coefficients = information.solve(products[:-1, -1])
        squares = float(products[-1, -1] - products[:-1, -1] @ coefficients)
        if self.has_scale and not squares > 0:
            return None
        return LeastSquares(self, roots, factor, response, products, information, coefficients, squares)


@dataclass(frozen=True)
class LeastSquares:
    """The penalized least-squares fit at some relative roots T, and the likelihood around it."""

    sums: CrossProducts
    roots: Sequence[Array]
    factor: Determinant  # of H
    response: Array  # H⁻¹T'Z'W[X y]
    products: Array  # M
    information: Cholesky  # of X'V⁻¹X
    coefficients: Array
    squares: float  # c'Mc at those coefficients

    @property
    def variance(self) -> float:
        """The best σ²."""
        return self.squares / self.sums.df if self.sums.has_scale else 1.0

    @cached_property
    def inverse(self) -> Sequence[Array]:
        return self.sums.system.inverse(self.factor)

    @cached_property
    def unexplained(self) -> Array:
        """Z'V⁻¹[X y]."""
        return self.sums.crossed - self.sums.gram @ self.sums.system.scaled(self.roots, self.response)

    def squares_at(self, coefficients: Array) -> float:
        gap = coefficients - self.coefficients
        return self.squares + float(gap @ self.products[:-1, :-1] @ gap)

    def loglik(self, squares: float, variance: float) -> float:
        """The log-likelihood at this c'Mc and σ², less the rows' own constants."""
        deviance = self.factor.logdet() + self.sums.df * math.log(variance) + squares / variance
        if self.sums.restricted:
            deviance += self.information.logdet() - (self.sums.rows - self.sums.df) * math.log(2 * math.pi)
        return -0.5 * deviance

    def root_slopes(self, coefficients: Array, variance: float) -> list[Array]:
        """The gradient in every entry of each T. A change in T changes M by -(U' dT R + its transpose),
        with U = `unexplained` and R = `response`.
        """
        system, combination = self.sums.system, np.append(-coefficients, 1.0)
        weights = np.outer(combination, combination / variance)
        if self.sums.restricted:
            weights[:-1, :-1] += self.information.inverse
        by_squares = system.root_slopes(self.unexplained @ weights, self.response)
        by_determinant = system.logdet_root_slopes(self.roots, self.sums.stacks, self.inverse)
        return [first - second for first, second in zip(by_squares, by_determinant, strict=True)]

    def average_information(self, changes: Sequence[Array]) -> Array:
        """The mean of the observed and expected information (Gilmour's), with β and σ profiled out.

        `changes` holds, for each factor, the derivatives of T in its parameters: (parameters, effects, effects).
        With e = Z'V⁻¹(y - Xβ) and wᵢ = d(TT')ᵢ e, it is wᵢ'Z'PZwⱼ / 2σ², which needs no trace.
        """
        sums, system = self.sums, self.sums.system
        scores = self.unexplained @ np.append(-self.coefficients, 1.0)
        moves, start = np.zeros((len(scores), sum(map(len, changes)))), 0
        for root, change, place in zip(self.roots, changes, system.places, strict=True):
            half = change @ root.T
            by_parameter = (half + half.swapaxes(1, 2)) @ scores[place]
            moves[place, start : start + len(change)] = by_parameter.transpose(1, 2, 0)
            start += len(change)
        crossed = sums.gram @ moves
        pulled, through = system.pulled(self.roots, crossed), self.unexplained[:, :-1].T @ moves
        products = (
            moves.T @ crossed - pulled.T @ self.factor.solve(pulled) - through.T @ self.information.solve(through)
        )
        if sums.has_scale:
            with_scale = scores @ moves
            products -= np.outer(with_scale, with_scale / self.squares)
        return products / (2 * self.variance)
