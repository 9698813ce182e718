"""The likelihood with the group effects integrated out, and its exact gradient.

Laplace's approximation is ℓ(β, û) - ½|û|² - ½ log det H at the conditional mode û. The determinant also moves
with û, and one solve with H (the adjoint) accounts for that in every parameter at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from linkfit.design.assembly import block_of, coordinates, dense_from
from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Column, Matrix
from linkfit.engines.laplace import kernels
from linkfit.engines.laplace.quadrature import Quadrature
from linkfit.engines.laplace.system import Curvature, GroupSystem, sandwiched
from linkfit.engines.newton import Point, Search, newton
from linkfit.linalg.factorizations import Elimination
from linkfit.model.likelihood import Likelihood, pairs
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouped, lower_entries


@dataclass(frozen=True)
class Mode:
    """The group effects' conditional mode, for some fixed parameters and roots Λ."""

    system: GroupSystem
    fixed: Array
    roots: Sequence[Array]
    u: Array
    value: float  # ℓ - ½|u|²
    slopes: Array  # Z'g
    stacks: Sequence[Array]  # Z'WZ
    factor: Elimination
    step: Array  # the last, tiny one: the three above are from before it

    @cached_property
    def effects(self) -> Array:
        return self.system.scaled(self.roots, self.u)

    @cached_property
    def inverse(self) -> list[Array]:
        return self.system.inverse(self.factor)


class Marginal:
    """A function of the fixed parameters followed by the free entries of each factor's Λ."""

    def __init__(self, likelihood: Likelihood, batch: Batch, groups: Sequence[Grouped]):
        self.likelihood, self.batch, self.groups = likelihood, batch, groups
        self.random = tuple(sorted({j for group in groups for j in group.predictors}))
        self.system = GroupSystem(
            groups, batch.design.rows, len(likelihood.everything), likelihood.ascent(self.random, 2)
        )
        self.entries = [lower_entries(group.blocks) for group in groups]
        self.starts = np.cumsum([batch.design.size, *(len(rows) for rows, _ in self.entries)]).tolist()
        self.points = 1
        self.quadrature: Quadrature | None = None
        self.tolerance = 1e-11
        self.anchor: Mode | None = None  # the best so far, from which each search for a mode starts
        self._best = -math.inf
        self.last: Mode | None = None
        own = [self.system.design.matrices[j] for j in self.random]
        self._joint = self._beside(own)
        self._with_spreads = self._beside([*own, *self.system.spread_matrices(pairs(self.random))])
        self._with_direction = self._beside([*own, *own])

    def _beside(self, matrices: Sequence[Matrix]) -> Design:
        fixed = self.batch.design
        return Design([*fixed.working, *matrices], fixed.offsets + (0.0,) * len(matrices), expand=False)

    def on(self, batch: Batch) -> "Marginal":
        """The same integral, for these rows with other offsets."""
        marginal = Marginal(self.likelihood, batch, self.groups)
        marginal.use_points(self.points)
        return marginal

    def conditional(self, mode: Mode) -> Batch:
        """The rows, with the group effects at this mode among their offsets."""
        return Batch(self.batch.design.shifted(self.system.design.predictors(mode.effects)), self.batch.data)

    def use_points(self, points: int) -> None:
        if points != self.points:
            self.points, self._best = points, -math.inf
            self.quadrature = (
                None if points == 1 else Quadrature(self.likelihood, self.batch, self.groups[0], self.random, points)
            )

    def unpack(self, parameters: Array) -> tuple[Array, list[Array]]:
        roots = [np.zeros((len(group.values),) * 2) for group in self.groups]
        for root, entries, start, stop in zip(roots, self.entries, self.starts, self.starts[1:], strict=False):
            root[entries] = parameters[start:stop]
        return parameters[: self.starts[0]], roots

    def pack(self, fixed: Array, roots: Sequence[Array]) -> Array:
        return np.concatenate([fixed, *(root[entries] for root, entries in zip(roots, self.entries, strict=True))])

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        value, fixed, roots = self.at(*self.unpack(parameters))
        return value, self.pack(fixed, roots)

    def at(self, fixed: Array, roots: Sequence[Array]) -> tuple[float, Array, Sequence[Array]]:
        """The value, and its gradients in the fixed parameters and in every entry of the roots."""
        with np.errstate(all="ignore"):
            self.last = mode = self.mode(fixed, roots)
            if mode is None:
                return math.nan, fixed, roots
            value, by_fixed, by_root = self._differentiated(mode)
        if value >= self._best:
            self._best, self.anchor = value, mode
        return value, by_fixed, by_root

    def mode(self, fixed: Array, roots: Sequence[Array]) -> Mode | None:
        system, offsets = self.system, self.batch.design.predictors(fixed)
        slopes = [np.empty(0)]

        def objective(u: Array) -> Point:
            value, slopes[0], stacks = system.evaluate(system.scaled(roots, u), offsets, self.batch.data)
            return Point(
                value - 0.5 * float(u @ u), system.pulled(roots, slopes[0]) - u, Curvature(system, roots, stacks)
            )

        search = Search(np.ones(system.size, bool), tolerance=self.tolerance, iterations=100, patient=True)
        for start in (partial(self._predicted, roots, offsets), partial(np.zeros, system.size)):
            ascent = newton(objective, start(), search)
            if ascent.converged:
                assert isinstance(ascent.solver, Elimination)
                stacks = ascent.point.information.stacks
                return Mode(
                    system, fixed, roots, ascent.parameters, ascent.value, slopes[0], stacks, ascent.solver, ascent.step
                )
            if self.anchor is None:
                break
        return None

    def _predicted(self, roots: Sequence[Array], offsets: Sequence[Column]) -> Array:
        """Keep the anchor's effects and, if they are still close, step with its factorization."""
        system, anchor = self.system, self.anchor
        if anchor is None:
            return np.zeros(system.size)
        changes = [
            np.eye(len(new)) if (new == old).all() else np.linalg.lstsq(new, old, 1e-6)[0]
            for new, old in zip(roots, anchor.roots, strict=True)
        ]
        changes = [change if abs(change).max() < 30 else np.eye(len(change)) for change in changes]
        u = system.join([change @ part for change, part in zip(changes, system.split(anchor.u), strict=True)])
        if any(abs(change - np.eye(len(change))).max() > 0.1 for change in changes):
            return u
        kernel = self.likelihood.ascent(self.random, 1)
        gradient = (
            system.pulled(roots, system.design.sums(kernel, system.scaled(roots, u), self.batch.data, offsets).vector)
            - u
        )
        step = anchor.factor.solve(gradient)
        return u + step if gradient @ step < 0.1 * system.size else u

    def _differentiated(self, mode: Mode) -> tuple[float, Array, list[Array]]:
        """The value and its gradients. With r the rows' total slopes, C the covariance of u, and v the adjoint:

        r = g + t - W Z Λ v, where t is how -½ log det H moves with each row's predictors, and H v = Λ'Z't
        in β: X'r
        in Λ: (Z'r) û' + (Z'g) v' - Z'WZ Λ C

        Quadrature replaces g's share, and H⁻¹ as C, by what its nodes give.
        """
        system, roots, size = self.system, mode.roots, len(mode.fixed)
        integral = self.quadrature and self.quadrature.integrate(
            mode.fixed, roots[0], system.split(mode.u)[0], mode.factor.root
        )
        covariance = [integral.covariance] if integral else mode.inverse
        slopes = self._determinant_slopes(mode, covariance, with_own=not integral)
        # At the mode Λ'Z'g is û, so taking that away leaves Λ'Z't.
        pull = system.pulled(roots, slopes[size:]) + (integral.centre.ravel() if integral else -mode.u)
        adjoint = mode.factor.solve(pull)
        slopes += self._slopes_along(mode, adjoint)
        parts = zip(system.places, system.split(mode.u), system.split(adjoint), strict=True)
        by_root = [slopes[size + place] @ u.T + mode.slopes[place] @ v.T for place, u, v in parts]
        for coupling, curvature, stack in zip(system.couplings, mode.stacks, covariance, strict=True):
            f, g = coupling.first, coupling.second
            products = np.einsum("abl,cdl->abcd", curvature, stack)
            by_root[f] -= np.einsum("abcd,bd->ac", products, roots[g])
            by_root[g] -= np.einsum("abcd,ac->bd", products, roots[f])
        half_logdet = 0.5 * mode.factor.logdet()
        if integral:
            return integral.value - half_logdet, slopes[:size] + integral.fixed, [by_root[0] + integral.root]
        # The determinant is from before the mode's last step, which the pull makes good.
        return mode.value - half_logdet + float(pull @ mode.step), slopes[:size], by_root

    def _determinant_slopes(self, mode: Mode, covariance: Sequence[Array], with_own: bool) -> Array:
        """X't and Z't; `with_own`, of g + t."""
        couplings = zip(self.system.couplings, covariance, strict=True)
        spreads = [sandwiched(mode.roots[c.first], stack, mode.roots[c.second]) for c, stack in couplings]
        parameters = np.concatenate(
            [mode.fixed, mode.effects, *self.system.spread_parameters(pairs(self.random), spreads)]
        )
        kernel = kernels.determinant_slopes(self.likelihood, self.random, with_own)
        return self._with_spreads.sums(kernel, parameters, self.batch.data).vector[: self._joint.size]

    def _slopes_along(self, mode: Mode, direction: Array) -> Array:
        """-X'WZΛv and -Z'WZΛv."""
        parameters = np.concatenate([mode.fixed, mode.effects, self.system.scaled(mode.roots, direction)])
        kernel = kernels.slopes_along(self.likelihood, self.random)
        return self._with_direction.sums(kernel, parameters, self.batch.data).vector[: self._joint.size]

    def fixed_curvature(self, mode: Mode) -> tuple[Array, Array, Array]:
        """With the group effects following their mode: the fixed parameters' information, Z'WX, and -dû/dβ."""
        size, joint = len(mode.fixed), self._joint
        products, run, _ = joint.prepared(kernels.fixed_curvature(self.likelihood, self.random))
        values, _ = run(np.concatenate([mode.fixed, mode.effects]), joint.offsets, self.batch.data)
        listed = [
            block_of(p, v, *(coordinates(side, joint.starts) for side in (p.left, p.right)))
            for p, v in zip(products, values, strict=True)
        ]
        half = dense_from(
            [block if block.columns[0] < size else block.transposed() for block in listed], (joint.size, size)
        )
        pulled = self.system.pulled(mode.roots, half[size:])
        response = mode.factor.solve(pulled)
        return half[:size] + half[:size].T - pulled.T @ response, half[size:], response

    def approximate_information(self, mode: Mode, gradient: Array) -> Array:
        """Near enough to steer by: each level is taken as an independent normal observation of its effects."""
        information = np.zeros((len(gradient),) * 2)
        information[: self.starts[0], : self.starts[0]] = self.fixed_curvature(mode)[0]
        for f, slope in enumerate(self.unpack(gradient)[1]):
            at, remaining = slice(self.starts[f], self.starts[f + 1]), self.system.own_inverse(mode.inverse, f)
            information[at, at] = _root_information(mode.roots[f], self.entries[f], slope, remaining)
        return information


def _root_information(root: Array, entries: tuple[Array, Array], slope: Array, remaining: Array) -> Array:
    """For the entries of one Λ, given each level's `remaining` covariance of u.

    Fisher's information is ½ Σ tr(N Aᵢ N Aⱼ). N is the share of a level's prior variance that its rows remove,
    and Aᵢ is the change in Λ⁻¹ΣΛ⁻ᵀ for a unit change in entry i.
    """
    (rows, columns), identity, inverse = entries, np.eye(len(root)), np.linalg.pinv(root, 1e-7)
    removed = identity[:, :, None] - remaining
    changes = inverse[:, rows].T[:, :, None] * identity[columns][:, None]
    changes = changes + changes.transpose(0, 2, 1)
    moments = np.tensordot(removed, removed, (2, 2))
    fisher = 0.5 * np.einsum("ida,abcd,jbc->ij", changes, moments, changes, optimize=len(root) > 3)
    # Near a variance of 0 that vanishes, and the curvature comes from the slope in the variance itself.
    # If the variance is to grow instead, a share of the same term keeps the step to a few times the root.
    from_slope = abs(slope.diagonal() * inverse.diagonal()) * np.where((slope * root).diagonal() < 0, 1.0, 0.3)
    return fisher + np.diag(from_slope[rows])


def whitened(group: Grouped) -> tuple[Grouped, Array]:
    """The factor with its correlated effects' columns made orthonormal, and the M for which b = M b̃."""
    size = len(group.values)
    change, values = np.eye(size), list(group.values)
    for a in range(size):
        kind = group.blocks[a], group.predictors[a]
        for b in (b for b in range(a) if (group.blocks[b], group.predictors[b]) == kind):
            overlap = float(np.mean(values[a] * values[b]))
            values[a], change[:, a] = values[a] - overlap * values[b], change[:, a] - overlap * change[:, b]
        if (norm := math.sqrt(np.mean(values[a] * values[a]))) != 1:
            values[a], change[:, a] = values[a] / norm, change[:, a] / norm
    return group._replace(values=values), change
