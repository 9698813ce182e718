"""The likelihood with the group effects integrated out, and its exact gradient.

Laplace's approximation is ℓ(β, û) - ½ û'Qû + ½ log det Q - ½ log det H at the conditional mode û. The
determinant also moves with û, and one solve with H (the adjoint) accounts for that in every parameter at once.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import cast

import numpy as np

from linkfit.design.assembly import block_of, coordinates, dense_from
from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Column, Matrix
from linkfit.engines.laplace import kernels
from linkfit.engines.laplace.absorption import Absorption
from linkfit.engines.laplace.mode import CANCELLED, FixedCurvature, Mode
from linkfit.engines.laplace.quadrature import Quadrature
from linkfit.engines.laplace.system import Curvature, FactorGivenLevels, GroupSystem, Precisions, sandwiched
from linkfit.engines.newton import Point, Search, newton
from linkfit.linalg.factorizations import Determinant
from linkfit.linalg.tree import TreeCholesky
from linkfit.model.likelihood import Likelihood, pairs
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns

_MODE_TOLERANCE, _MODE_ITERATIONS = 1e-9, 100  # of Newton's method for the mode
_NEARLY_SINGULAR = 1e-4  # a root's least singular value, against its largest
_FINE_MODE = 1e-17  # the tolerance where the last digits of the mode's curvature matter
_CLOSE = 0.1  # a root's relative change, or a decrement for each effect, within which an old factorization still serves
_TOO_FAR = 30.0  # the most by which u is stretched so that a new root keeps the old effects
_JAMMED_AFTER = 20  # iterations, where the means have an edge to jam against
_NO_DIGITS = 1e9  # a ratio of signal to noise beyond which the slopes are all rounding error
_LINK_DIFFERENCE = 1e-4  # the relative step of a finite difference in the θ of linked levels
_SINGULAR = 1e-7  # a singular value of a covariance's root below this share of the largest counts as 0


class Marginal:
    """The marginal log-likelihood, as a function of the fixed parameters followed by each penalty's θ."""

    is_restricted = False  # the coefficients are integrated out too
    exact: Array | None = None  # marks any parameters among which `steering` gives the Hessian itself

    def __init__(
        self, likelihood: Likelihood, batch: Batch, groups: Sequence[GroupColumns], absorption: Absorption | None = None
    ):
        self.likelihood, self.batch, self.groups = likelihood, batch, groups
        self.absorption = absorption or Absorption.none(batch.design.size)
        # A linear term in u, which moves flat effects to where the determinant wants them.
        self.tilt: Array | float = 0.0
        self.random = tuple(sorted({j for group in groups for j in group.predictors}))
        in_effects = likelihood.derivatives(self.random, 2)
        self.system = GroupSystem(groups, batch.design.rows, len(likelihood.predictors), in_effects, self.is_restricted)
        starts = np.cumsum([batch.design.size, *(group.penalty.size for group in groups)]).tolist()
        self.fixed_size, self.theta_spans = starts[0], [slice(*pair) for pair in pairwise(starts)]
        self.points = 1
        self.quadrature: Quadrature | None = None
        self.tolerance = _MODE_TOLERANCE
        self._iterations = _JAMMED_AFTER if likelihood.has_edge else _MODE_ITERATIONS
        self.anchor: Mode | None = None  # the best so far, from which each search for a mode starts
        self._best = -math.inf
        self.last: Mode | None = None
        z = [self.system.design.matrices[j] for j in self.random]
        self.joint = self._beside(z)  # X, then Z
        self._curvature: tuple[Mode, FixedCurvature] | None = None  # the last one that was summed

    @cached_property
    def _with_spreads(self) -> Design:
        z = self.joint.matrices[len(self.likelihood.predictors) :]
        return self._beside([*z, *self.system.spread_matrices(pairs(self.random))])

    @cached_property
    def _with_direction(self) -> Design:
        return self._beside(2 * self.joint.matrices[len(self.likelihood.predictors) :])

    @property
    def cost(self) -> float:
        """A rough figure for one evaluation, in microseconds."""
        nodes = self.points ** len(self.groups[0].values)
        passes = 800 * len(self.random) + 0.06 * self.batch.design.rows * (4 + nodes)
        return passes * len(self.random) + 3 * self.system.factoring.cost

    def _beside(self, matrices: Sequence[Matrix]) -> Design:
        """The design of the fixed parameters, with these matrices as further predictors."""
        fixed = self.batch.design
        return Design([*fixed.working, *matrices], fixed.offsets + (0.0,) * len(matrices), expand=False)

    def on(self, batch: Batch) -> "Marginal":
        """The same integral, for the same rows with other offsets or outcomes."""
        marginal = Marginal(self.likelihood, batch, self.groups)
        marginal.use_points(self.points)
        return marginal

    def conditional(self, mode: Mode) -> Batch:
        """The rows, with the group effects at this mode among their offsets."""
        return Batch(self.batch.design.shifted(self.system.design.predictors(mode.effects)), self.batch.data)

    def use_points(self, points: int) -> None:
        """Integrate with this many quadrature points from now on; 1 is Laplace's approximation."""
        if points != self.points:
            self.points, self._best, self.quadrature = points, -math.inf, None
            if points > 1:
                self.quadrature = Quadrature(self.likelihood, self.batch, self.groups[0], self.random, points)

    def unpack(self, parameters: Array) -> tuple[Array, list[Array]]:
        """The fixed parameters, and each penalty's θ."""
        return parameters[: self.fixed_size], [parameters[span] for span in self.theta_spans]

    def pack(self, fixed: Array, thetas: Sequence[Array]) -> Array:
        return np.concatenate([fixed, *thetas])

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        value, fixed, thetas = self.at(*self.unpack(parameters))
        return value, self.pack(fixed, thetas)

    def at(self, fixed: Array, thetas: Sequence[Array]) -> tuple[float, Array, Sequence[Array]]:
        """The value, and its gradients in the fixed parameters and in each θ."""
        with np.errstate(all="ignore"):
            self.last = mode = self.mode(fixed, thetas)
            if mode is None:
                return math.nan, fixed, thetas
            value, by_fixed, by_theta = self.differentiated(mode)
        if value >= self._best:
            self._best, self.anchor = value, mode
        return value, by_fixed, by_theta

    def value_and_mode(self, parameters: Array) -> tuple[float, Mode]:
        """The value and the mode to the last digit, at parameters that are known to be possible."""
        with self.finely():
            if self.quadrature or self.is_restricted:
                value, mode = self(parameters)[0], self.last
            else:  # the gradient's passes are not needed
                with np.errstate(all="ignore"):
                    self.last = mode = self.mode(*self.unpack(parameters))
                value = mode.value - 0.5 * mode.factor.logdet() if mode else math.nan
        assert mode is not None
        return value, mode

    @contextmanager
    def finely(self) -> Iterator[None]:
        """Find each mode to the last digit, unless its solves are iterative."""
        usual, self.tolerance = self.tolerance, self.tolerance if self.system.noise else _FINE_MODE
        try:
            yield
        finally:
            self.tolerance = usual

    def mode(self, fixed: Array, thetas: Sequence[Array]) -> Mode | None:
        """The conditional mode, or None if Newton's method does not find it."""
        system, offsets = self.system, self.batch.design.predictors(fixed)
        roots = [group.penalty.root(theta) for group, theta in zip(self.groups, thetas, strict=True)]
        precisions, slopes = system.precisions(thetas), [np.empty(0)]
        constant = 0.5 * sum([precision.logdet() for precision in precisions.values()])

        def objective(u: Array) -> Point:
            value, slopes[0], stacks = system.evaluate(system.scaled(roots, u), offsets, self.batch.data)
            pull, curvature = system.penalized(precisions, u), Curvature(system, roots, stacks, precisions)
            value += constant + float(u @ (self.tilt - 0.5 * pull))
            return Point(value, system.pulled(roots, slopes[0]) - pull + self.tilt, curvature)

        search = Search(np.ones(system.size, bool), tolerance=self.tolerance, iterations=self._iterations, patient=True)
        for start in (partial(self._predicted, roots, precisions, offsets), partial(np.zeros, system.size)):
            ascent = newton(objective, start(), search)
            if ascent.converged:
                value = ascent.value - float(np.sum(self.tilt * ascent.parameters))
                found = (ascent.parameters, value, slopes[0], ascent.point.information.stacks)
                factor = cast(Determinant, ascent.solver)
                mode = Mode(system, fixed, thetas, roots, precisions, *found, factor, ascent.step)
                return mode if self.likelihood.family.discrete or mode.signal_to_noise < _NO_DIGITS else None
            if self.anchor is None:
                break
        return None

    def _predicted(self, roots: Sequence[Array], precisions: Precisions, offsets: Sequence[Column]) -> Array:
        """A start for u: the anchor's effects and, if they are still close, a step with its factorization."""
        system, anchor = self.system, self.anchor
        if anchor is None:
            return np.zeros(system.size)
        changes, sizes = zip(*map(_change_of_root, roots, anchor.roots), strict=True)
        u = system.join([change @ part for change, part in zip(changes, system.split(anchor.u), strict=True)])
        if max(sizes) > _CLOSE:
            return u
        kernel = self.likelihood.derivatives(self.random, 1)
        slopes = system.design.sums(kernel, system.scaled(roots, u), self.batch.data, offsets).vector
        gradient = system.pulled(roots, slopes) - system.penalized(precisions, u) + self.tilt
        step = anchor.factor.solve(gradient)
        return u + step if gradient @ step < _CLOSE * system.size else u

    def differentiated(self, mode: Mode, further: Array | float = 0.0) -> tuple[float, Array, list[Array]]:
        """The value and its gradients. With r the rows' total slopes, C the covariance of u, and v the adjoint:

        r = g + t - W Z Λ v, where t is how -½ log det H moves with each row's predictors, and H v = Λ'Z't
        in β: X'r
        in Λ: (Z'r) û' + (Z'g) v' - Z'WZ Λ C
        in Q: ½ (Q⁻¹ - C - û û') - v û'

        Quadrature replaces g's share, and H⁻¹ as C, by what its nodes give. `further` is X't and Z't for any
        other function of the predictors whose gradient is to be added.
        """
        system, roots, size = self.system, mode.roots, len(mode.fixed)
        integral = None
        if self.quadrature:
            assert isinstance(mode.factor, TreeCholesky)
            integral = self.quadrature.integrate(mode.fixed, roots[0], system.split(mode.u)[0], mode.factor.roots[0])
        covariance = [integral.covariance] if integral else mode.inverse
        slopes = self._determinant_slopes(mode, covariance, with_score=not integral) + further
        # At the mode Λ'Z'g is Qû, so taking that away leaves Λ'Z't.
        pull = system.pulled(roots, slopes[size:])
        pull += integral.centre.ravel() if integral else -system.penalized(mode.precisions, mode.u)
        adjoint = mode.factor.solve(pull)
        slopes += self._slopes_along(mode, adjoint)
        by_root = system.root_slopes(np.column_stack([slopes[size:], mode.slopes]), np.column_stack([mode.u, adjoint]))
        of_determinant = system.logdet_root_slopes(roots, mode.stacks, covariance)
        by_root = [a - b for a, b in zip(by_root, of_determinant, strict=True)]
        half_logdet = 0.5 * mode.factor.logdet()
        if integral:
            by_theta = mode.chained([by_root[0] + integral.root])
            return integral.value - half_logdet, slopes[:size] + integral.fixed, by_theta
        by_theta = mode.chained(by_root)
        for f, precision in mode.precisions.items():
            u, v = mode.u[system.spans[f]], adjoint[system.spans[f]]
            of_determinants = system.logdet_link_slopes(mode.factor, f, precision)
            by_theta[f] -= precision.product_slopes(0.5 * u + v, u) + of_determinants
        # The determinant is from before the mode's last step, which the pull makes good.
        return mode.value - half_logdet + float((pull + self.tilt) @ mode.step), slopes[:size], by_theta

    def retilt(self, mode: Mode) -> float:
        """Tilt the flat effects by the likelihood's own slope in them, and return Newton's decrement for that.

        The joint mode leaves out how they move the determinant. Once the decrement is 0, they are at the maximum.
        """
        system, size = self.system, len(mode.fixed)
        assert isinstance(mode.factor, FactorGivenLevels)
        pull = system.pulled(mode.roots, self._determinant_slopes(mode, mode.inverse, with_score=True)[size:])
        pull -= system.penalized(mode.precisions, mode.u)
        following = system.scaled(mode.roots, mode.factor.random.solve(pull * system.prior))
        slopes = (pull - system.pulled(mode.roots, system.curvature_times(mode.stacks, following))) * (1 - system.prior)
        self.tilt, self._best = self.tilt + slopes, -math.inf
        return float(slopes @ mode.factor.solve(slopes))

    def _determinant_slopes(self, mode: Mode, covariance: Sequence[Array], with_score: bool) -> Array:
        """X't and Z't; `with_score`, of g + t."""
        couplings = zip(self.system.couplings, covariance, strict=True)
        spreads = [sandwiched(mode.roots[c.first], stack, mode.roots[c.second]) for c, stack in couplings]
        of_spreads = self.system.spread_parameters(pairs(self.random), spreads)
        parameters = np.concatenate([mode.fixed, mode.effects, *of_spreads])
        kernel = kernels.determinant_slopes(self.likelihood, self.random, with_score)
        return self._with_spreads.sums(kernel, parameters, self.batch.data).vector[: self.joint.size]

    def _slopes_along(self, mode: Mode, direction: Array) -> Array:
        """-X'WZΛv and -Z'WZΛv."""
        parameters = np.concatenate([mode.fixed, mode.effects, self.system.scaled(mode.roots, direction)])
        kernel = kernels.slopes_along(self.likelihood, self.random)
        return self._with_direction.sums(kernel, parameters, self.batch.data).vector[: self.joint.size]

    def joint_curvature(
        self, fixed: Array, effects: Array, active: tuple[int, ...], with_slopes: bool = False
    ) -> tuple[float, Array, Array]:
        """The log-likelihood given the effects and its slopes (both 0 unless asked for), and [X Z]'WX."""
        size, joint = len(fixed), self.joint
        kernel = kernels.fixed_curvature(self.likelihood, self.random, active, with_slopes)
        products, run, places = joint.prepared(kernel)
        values, _ = run(np.concatenate([fixed, effects]), joint.offsets, self.batch.data)
        slopes, edge = np.zeros(joint.size), kernel.totals + len(places)
        for at, value in zip(places, values[kernel.totals :], strict=False):
            slopes[at] += value
        listed = [
            block_of(p, v, *(coordinates(side, joint.starts) for side in (p.left, p.right)))
            for p, v in zip(products[edge:], values[edge:], strict=True)
        ]
        upright = [block if block.columns[0] < size else block.transposed() for block in listed]
        tall = dense_from(upright, (joint.size, size))
        tall[:size] += tall[:size].T.copy()
        return float(sum(values[: kernel.totals])), slopes, tall

    def fixed_curvature(self, mode: Mode) -> FixedCurvature:
        """The curvature that involves the fixed parameters. That of the last mode is kept."""
        if self._curvature is None or self._curvature[0] is not mode:
            tall = self.joint_curvature(mode.fixed, mode.effects, self.likelihood.predictors)[2]
            conditional, crossed = np.split(tall, [len(mode.fixed)])
            pulled = self.system.pulled(mode.roots, crossed)
            response = mode.factor.solve(pulled)
            information = conditional - pulled.T @ response
            if self.likelihood.family.is_linear_normal:
                self._mend_cancellation(mode, information, conditional, response)
            self._curvature = mode, FixedCurvature(information, conditional, crossed, response)
        return self._curvature[1]

    def _mend_cancellation(self, mode: Mode, information: Array, conditional: Array, response: Array) -> None:
        """Where the effects explain nearly all of a column, sum the squares of what they leave of X instead."""
        design, system, size = self.batch.design, self.system, self.batch.design.starts[1]
        if not (information.diagonal() < CANCELLED * conditional.diagonal())[:size].any():
            return
        response, (weights,) = response[:, :size], self.batch.sums(self.likelihood.weights_by_row(), mode.fixed).rows
        left = design.sparse(0)[:, :size].toarray() - system.design.sparse(0) @ system.scaled(mode.roots, response)
        from_rows = left.T @ ((weights * self.batch.frequencies)[:, None] * left)
        information[:size, :size] = from_rows + response.T @ system.penalized(mode.precisions, response)

    def steering(self, parameters: Array, gradient: Array) -> Array:
        """`approximate_information` at the parameters that were last evaluated."""
        assert self.last is not None
        return self.approximate_information(self.last, gradient)

    def approximate_information(self, mode: Mode, gradient: Array) -> Array:
        """An information to steer by, in which each level is an independent normal observation of its effects.

        Linked levels are far from that, so their rows are measured.
        """
        information = np.zeros((len(gradient),) * 2)
        information[: self.fixed_size, : self.fixed_size] = self.fixed_curvature(mode).information
        for f, span in enumerate(self.theta_spans):
            if f not in mode.precisions and span.start < span.stop:
                information[span, span] = self._level_information(mode, f, gradient[span])
        # The levels' formula gives 0 along what a singular root has lost. A long search or a second one meets that.
        roots = [(f, root) for f, root in enumerate(mode.roots) if mode.precisions or len(root) > 1]
        singular = [f for f, root in roots if np.linalg.matrix_rank(root, rtol=_NEARLY_SINGULAR) < len(root)]
        if mode.precisions or singular:
            constants = self.batch.design.starts[len(self.likelihood.family.modelled) : -1]
            measured = constants if mode.precisions else []
            measured += [i for f in {*mode.precisions, *singular} for i in range(len(gradient))[self.theta_spans[f]]]
            self._measure(information, measured, self.pack(mode.fixed, mode.thetas), gradient)
            self.last = mode
        return information

    def _level_information(self, mode: Mode, f: int, gradient: Array) -> Array:
        """The information of one factor's θ, were its levels independent.

        Fisher's information is ½ Σ tr(N Aᵢ N Aⱼ). N is the share of a level's prior variance that its rows remove,
        and Aᵢ is the change in Λ⁻¹ΣΛ⁻ᵀ for a unit change in entry i of θ.
        """
        root, theta = mode.roots[f], mode.thetas[f]
        slopes, inverse = self.groups[f].penalty.root_slopes(theta), np.linalg.pinv(root, _SINGULAR)
        removed = np.eye(len(root))[:, :, None] - self.system.level_inverse(mode.inverse, f)
        changes = inverse @ slopes
        changes = changes + changes.transpose(0, 2, 1)
        moments = np.tensordot(removed, removed, (2, 2))
        fisher = 0.5 * np.einsum("ida,abcd,jbc->ij", changes, moments, changes, optimize=len(root) > 3)
        # Near a variance of 0 that vanishes, and the curvature comes from the slope in the variance itself.
        # If the variance is to grow instead, a share of the same term keeps the step to a few times the root.
        slope = gradient @ slopes.diagonal(axis1=1, axis2=2)
        from_slope = abs(slope * inverse.diagonal()) * np.where(slope * root.diagonal() < 0, 1.0, 0.3)
        return fisher + np.diag((slopes**2).sum(axis=2) @ from_slope)

    def _measure(self, information: Array, positions: Sequence[int], at: Array, gradient: Array) -> None:
        """Fill these rows and columns with differences of the gradient."""
        sizes = abs(at)
        for f, span in enumerate(self.theta_spans):
            if f not in self.system.linked:  # the entries of a root share one scale
                sizes[span] = sizes[span].max(initial=0.0)
        for i in positions:
            step = _LINK_DIFFERENCE * (1.0 if i < self.fixed_size else sizes[i] or 1.0)
            value, ahead = self(at + step * (np.arange(len(at)) == i))
            if math.isfinite(value):
                information[i] = information[:, i] = (gradient - ahead) / step

    def moderate_spreads(self, fixed: Array) -> list[Array]:
        """An sd for each effect: on the link's own scale if it has one, and otherwise on that of a row's noise."""
        scale, likelihood = 0.6, self.likelihood
        if not likelihood.family.curve.reaches_zero:
            scores = self.batch.sums(likelihood.scores_by_row(), fixed).rows[0]
            scale /= float(np.sqrt(np.mean(scores * scores))) or 1.0
        elif likelihood.has_edge:
            scale = 0.1  # the means must stay inside their range
        scales, locations = [], likelihood.family.locations
        for group in self.groups:
            pairs = zip(group.predictors, group.values, strict=True)
            scales.append(np.array([(scale if j in locations else 0.4) / (1 + np.ndim(x)) for j, x in pairs]))
        return scales

    def first_thetas(self, fixed: Array, spreads: Sequence[Array] | None = None) -> list[Array]:
        """Each θ to start from: the likeliest of its penalty's candidates for these (or moderate) sds."""
        pairs = zip(self.groups, spreads or self.moderate_spreads(fixed), strict=True)
        candidates = [group.penalty.starts(scales) for group, scales in pairs]
        thetas = [starts[0] for starts in candidates]
        for f, starts in enumerate(candidates):
            if len(starts) > 1:
                values = [self.at(fixed, [*thetas[:f], start, *thetas[f + 1 :]])[0] for start in starts]
                thetas[f] = starts[int(np.argmax(np.nan_to_num(values, nan=-np.inf)))]
        return thetas


def _change_of_root(new: Array, old: Array) -> tuple[Array, float]:
    """The M for which a new root gives the old effects from Mu, or I if that is too far; and M's distance from I."""
    identity = np.eye(len(new))
    if (new == old).all():
        return identity, 0.0
    change = old / new if new.size == 1 and new.item() else np.linalg.lstsq(new, old, _SINGULAR)[0]
    return (change, float(abs(change - identity).max())) if abs(change).max() < _TOO_FAR else (identity, 0.0)
