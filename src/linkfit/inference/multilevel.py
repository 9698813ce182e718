"""The methods for a model with group-level terms, and their solution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.engines.laplace.fitting import MultilevelMaximum, maximize_multilevel
from linkfit.engines.laplace.marginal import Marginal, Mode
from linkfit.engines.laplace.search import approach, secant_ascent
from linkfit.engines.laplace.system import sandwiched
from linkfit.engines.newton import Ascent, Search
from linkfit.engines.variances import Covariance, DenseCovariance
from linkfit.errors import OptionError
from linkfit.inference.estimability import unseen_direction
from linkfit.inference.estimate import Estimate, GroupEstimate, JointEffects
from linkfit.inference.solution import CovarianceEstimator, Method, Solution, check_identified
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class MarginalLikelihood(Method):
    """Maximum likelihood with the group effects integrated out. Without `quadrature`, the points are chosen."""

    name, title = "ml", "maximum likelihood"
    needs_all_rows = True

    quadrature: int | None = None

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        return Multilevel(problem, self, errors, maximize_multilevel(problem, self.quadrature))


class RestrictedLikelihood(MarginalLikelihood):
    """REML: the coefficients are integrated out too."""

    name, title = "reml", "restricted maximum likelihood"
    is_restricted = True

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        if not problem.family.is_linear_normal:
            raise OptionError("method='reml' is for the Gaussian family with the identity link. Use method='ml'.")
        return Multilevel(problem, self, errors, maximize_multilevel(problem, 1, restricted=True))

    def check_profile(self, problem: Problem) -> None:
        raise OptionError("A REML fit has no likelihood for its coefficients. Profile them with method='ml'.")


@dataclass(eq=False)
class Multilevel(Solution):
    """The maximum of a model with group-level terms."""

    problem: Problem
    method: MarginalLikelihood
    errors: CovarianceEstimator
    found: MultilevelMaximum

    def __post_init__(self) -> None:
        self.marginal, self.summit = self.found.marginal, self.found.summit
        self.parameters, self.value = self.summit.parameters, self.summit.value
        self.mode = self.summit.mode
        self.batches = Whole(self.marginal.conditional(self.mode))

    @property
    def points(self) -> int:
        return self.marginal.points

    def refit(self, problem: Problem) -> Solution:
        return replace(self.method, quadrature=self.points).solve(problem, self.errors)

    @cached_property
    def at_maximum_likelihood(self) -> Solution:
        return MarginalLikelihood(self.points).solve(self.problem, self.errors) if self.method.is_restricted else self

    def loglik(self, deviance: float) -> float:
        return self.value + float(self.total(self.problem.likelihood.constant())[0])

    @cached_property
    def _inverse(self) -> Array:
        solver = Dense(self.summit.information).factorize(self.summit.free)
        assert solver is not None
        return solver.inverse()

    @cached_property
    def _fixed_curvature(self) -> tuple[Array, Any, Array]:
        return self.marginal.fixed_curvature(self.mode)

    @cached_property
    def model_covariance(self) -> Covariance:
        table = self.problem.parameter_table
        if self.method.is_restricted:  # generalized least squares, given the variances
            coefficients = self.summit.free[: table.size] & ~np.isin(np.arange(table.size), table.constants)
            if solver := Dense(self._fixed_curvature[0]).factorize(coefficients):
                return DenseCovariance(solver.inverse())
        return DenseCovariance(self._inverse[: table.size, : table.size])

    @cached_property
    def estimate(self) -> Estimate:
        problem, size = self.problem, self.problem.parameter_table.size
        check_identified(problem, self._inverse.diagonal)
        errors = spread_errors(self.marginal, self.parameters, self.summit.free, self._inverse)
        joint = estimate_effects(self.mode, self.found.changes, self._fixed_curvature[2], errors)
        identified = problem.identified
        found = (problem.model, identified.basis, identified.free, self.found.separation)
        parameters, unseen = self.parameters[:size], unseen_direction(problem)
        return Estimate(*found, parameters, self.errors.covariance(self), joint.groups, joint=joint, unseen=unseen)

    def spreads(self, factor: int, parameters: Array) -> Array:
        return _spreads(self.marginal, factor, parameters)

    # Profiles

    def response(self, normal: Array) -> Array:
        return self._inverse @ normal

    @cached_property
    def _loosened(self) -> tuple[Search, Array, Array]:
        """A search in which roots may leave their boundary, a nudge that takes them off it, and its information."""
        size, summit = self.problem.parameter_table.size, self.summit
        free = np.append(summit.free[:size], np.ones(len(summit.free) - size, bool))
        information = Dense(summit.information).reflected(free).matrix
        nudge = np.where(free & ~summit.free, 0.3 / np.sqrt(information.diagonal() + 1e-6), 0.0)
        return (
            Search(free, logarithms=self.problem.parameter_table.constants, tolerance=1e-7, patient=True),
            nudge,
            information,
        )

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        search, nudge, information = self._loosened
        start = np.where(abs(start) < 0.1 * nudge, nudge, start)
        if not separated:
            return secant_ascent(self.marginal, start, information, replace(search, normal=normal))
        free, positions = search.free.copy(), self.problem.parameter_table.positions
        free[positions] = self.problem.identified.free[positions]
        marginal = self.marginal.on(self.problem.batches.part)
        return approach(marginal, start, replace(search, free=free, normal=normal))

    def drawn_toward(self, quantity: Callable[[Array], float], target: float, stiffness: float) -> tuple[float, float]:
        """A point on the profile of any smooth quantity, near `target`: the quantity there, and the log-likelihood."""
        search, nudge, information = self._loosened

        def slope(at: Array) -> Array:
            return numerical_gradient(
                lambda x: np.array([quantity(x)]), at, search.free, self.problem.parameter_table.size
            )[0]

        def penalised(at: Array) -> tuple[float, Array]:
            (value, gradient), gap = self.marginal(at), quantity(at) - target
            return value - 0.5 * stiffness * gap**2, gradient - stiffness * gap * slope(at)

        start = self.parameters + nudge
        ascent = secant_ascent(penalised, start, information + stiffness * np.outer(slope(start), slope(start)), search)
        reached = quantity(ascent.parameters)
        return reached, ascent.value + 0.5 * stiffness * (reached - target) ** 2


def estimate_effects(mode: Mode, changes: Sequence[Array], response: Array, errors: Sequence[Array]) -> JointEffects:
    """Every group-level term as reported, from the mode of the whitened effects and its `response` -dû/dβ."""
    system, groups = mode.system, []
    for f, (u, moved) in enumerate(zip(system.split(mode.u), system.split(response), strict=True)):
        root, spreads = changes[f] @ mode.roots[f], system.groups[f].penalty.spreads(mode.thetas[f])
        variances = sandwiched(root, system.own_inverse(mode.inverse, f), root)
        groups.append(GroupEstimate(root, spreads, root @ u, variances, np.tensordot(root, moved, 1), errors[f]))
    return JointEffects(mode.factorization, mode.matrix, np.r_[tuple(system.spans)], groups)


def spread_errors(marginal: Marginal, parameters: Array, free: Array, covariance: Array) -> list[Array]:
    """The standard errors of each penalty's reported parameters, by the delta method."""
    factors, first = range(len(marginal.groups)), marginal.starts[0]
    slopes = [numerical_gradient(partial(_spreads, marginal, f), parameters, free, first) for f in factors]
    return [np.sqrt(np.einsum("ij,jk,ik->i", each, covariance, each)) for each in slopes]


def _spreads(marginal: Marginal, factor: int, parameters: Array) -> Array:
    return marginal.groups[factor].penalty.spreads(marginal.unpack(parameters)[1][factor])


def numerical_gradient(function: Callable[[Array], Array], at: Array, free: Array, first: int) -> Array:
    """The Jacobian of a cheap function of the penalties' θ, which begin at `first`."""
    slopes, size = np.zeros((len(function(at)), len(at))), 1e-6 * (abs(at[first:]).max(initial=0.0) or 1.0)
    for j in first + np.flatnonzero(free[first:]):
        step = size * (np.arange(len(at)) == j)
        slopes[:, j] = (function(at + step) - function(at - step)) / (2 * size)
    return np.nan_to_num(slopes)
