"""The methods for a model with group-level terms, and their solution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy

from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.engines.degrees_of_freedom import LARGE_SAMPLE
from linkfit.engines.laplace.fitting import maximize_multilevel
from linkfit.engines.laplace.marginal import FixedCurvature, Mode
from linkfit.engines.laplace.satterthwaite import Satterthwaite, covariance_changes
from linkfit.engines.laplace.search import MarginalMaximum, approach, secant_ascent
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

_PROFILE_TOLERANCE = 1e-7  # of Newton's decrement
_NUDGE = 0.3  # standard errors by which a θ is taken off its boundary, where it has no slope
_LEAST_CURVATURE = 1e-6  # for a θ on which the likelihood does not depend there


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


@dataclass(eq=False)
class Multilevel(Solution):
    """The maximum of a model with group-level terms."""

    problem: Problem
    method: MarginalLikelihood
    errors: CovarianceEstimator
    maximum: MarginalMaximum

    def __post_init__(self) -> None:
        self.marginal, self.mode = self.maximum.marginal, self.maximum.mode
        self.parameters, self.value = self.maximum.parameters, self.maximum.value

    @cached_property
    def batches(self) -> Whole[Batch]:  # type: ignore[override]
        return Whole(self.marginal.conditional(self.mode))

    @property
    def points(self) -> int:
        return self.marginal.points

    @property
    def held_constants(self) -> Array:
        constants = self.problem.parameter_table.constants
        return constants[~self.maximum.free[constants]]

    def refit(self, problem: Problem) -> Solution:
        return replace(self.method, quadrature=self.points).solve(problem, self.errors)

    @cached_property
    def at_maximum_likelihood(self) -> Solution:
        return MarginalLikelihood(self.points).solve(self.problem, self.errors) if self.method.is_restricted else self

    def loglik(self, deviance: float) -> float:
        return self.value + float(self.total(self.problem.likelihood.constant())[0])

    @cached_property
    def curvature(self) -> FixedCurvature:
        return self.marginal.fixed_curvature(self.mode)

    @cached_property
    def coefficients(self) -> Array:
        """Marks the parameters that are estimated coefficients."""
        marked = self.maximum.free[: self.problem.parameter_table.size].copy()
        marked[self.problem.parameter_table.constants] = False
        return marked

    @cached_property
    def satterthwaite(self) -> Satterthwaite:
        """For the weighted normal model that the rows are around the mode, with (X'V⁻¹X)⁻¹ as its covariance."""
        coefficients = self.coefficients
        information = Dense(self.curvature.information)
        solver = information.factorize(coefficients) or information.reflected(coefficients).factorize(coefficients)
        assert solver is not None
        covariance = solver.inverse()
        changes = partial(covariance_changes, self.maximum, self.curvature, covariance)
        return Satterthwaite(covariance=covariance, find_changes=changes)

    @cached_property
    def model_covariance(self) -> Covariance:
        family, size = self.problem.family, self.problem.parameter_table.size
        if family.is_linear_normal:  # with known variances, as in a meta-analysis, the tests stay z
            df = self.satterthwaite if family.constants else LARGE_SAMPLE
            return DenseCovariance(self.satterthwaite.covariance, df=df)
        return DenseCovariance(self.maximum.covariance[:size, :size])

    @cached_property
    def estimate(self) -> Estimate:
        problem, maximum, identified = self.problem, self.maximum, self.problem.identified
        check_identified(problem, lambda: maximum.covariance.diagonal())
        joint = estimate_effects(self.mode, self.curvature.response, self._spread_covariance)
        found = (problem.model, identified.basis, identified.free, maximum.separation)
        parameters, covariance = self.parameters[: problem.parameter_table.size], self.errors.covariance(self)
        roots, unseen = partial(root_covariance, self.mode, self._spread_covariance), unseen_direction(problem)
        return Estimate(*found, parameters, covariance, joint.groups, joint, roots, unseen=unseen)

    def _spread_covariance(self) -> Array:
        return self.maximum.covariance

    # Profiles

    def response(self, normal: Array) -> Array:
        return self.maximum.covariance @ normal

    @cached_property
    def loosened(self) -> tuple[Search, Array, Array]:
        """A search in which each θ may leave its boundary, a nudge that takes it off, and the information there."""
        table, maximum = self.problem.parameter_table, self.maximum
        free = np.append(maximum.free[: table.size], np.ones(len(maximum.free) - table.size, bool))
        information = Dense(maximum.information).reflected(free).matrix
        nudge = np.where(free & ~maximum.free, _NUDGE / np.sqrt(information.diagonal() + _LEAST_CURVATURE), 0.0)
        tolerance = max(_PROFILE_TOLERANCE, self.marginal.system.noise)
        return Search(free, logarithms=table.constants, tolerance=tolerance, patient=True), nudge, information

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        search, nudge, information = self.loosened
        start = np.where(abs(start) < 0.1 * nudge, nudge, start)
        if not separated:
            return secant_ascent(self.marginal, start, information, replace(search, normal=normal))
        free, positions = search.free.copy(), self.problem.parameter_table.positions
        free[positions] = self.problem.identified.free[positions]
        marginal = self.marginal.on(self.problem.batches.part)
        return approach(marginal, start, replace(search, free=free, normal=normal))


def estimate_effects(mode: Mode, response: Array, covariance: Callable[[], Array]) -> JointEffects:
    """Every group-level term as reported, from the mode of the whitened effects and its `response` -dû/dβ.

    `covariance` gives that of some parameters which end with each penalty's θ.
    """
    system, groups = mode.system, []
    for f, (u, moved) in enumerate(zip(system.split(mode.u), system.split(response), strict=True)):
        penalty = system.groups[f].penalty
        root, spreads = penalty.reported(mode.roots[f]), penalty.spreads(mode.thetas[f])
        variances, errors = partial(_effect_variances, mode, f, root), partial(_spread_errors, mode, f, covariance)
        moved = (root @ moved.reshape(len(root), -1)).reshape(moved.shape)
        groups.append(GroupEstimate(root, spreads, root @ u, moved, variances, errors))
    return JointEffects(mode.factorization, mode.matrix, np.r_[tuple(system.spans)], groups)


def _effect_variances(mode: Mode, f: int, root: Array) -> Array:
    return sandwiched(root, mode.system.own_inverse(mode.inverse, f), root)


def _spread_errors(mode: Mode, f: int, covariance: Callable[[], Array]) -> Array:
    """The standard errors of one penalty's reported parameters, by the delta method."""
    at = np.arange(len(mode.thetas[f])) - sum(map(len, mode.thetas[f:]))
    slopes = mode.system.groups[f].penalty.spread_slopes(mode.thetas[f])
    return np.sqrt(abs(np.einsum("ij,jk,ik->i", slopes, covariance()[np.ix_(at, at)], slopes)))


def root_covariance(mode: Mode, covariance: Callable[[], Array]) -> Array:
    """As `Estimate` holds it, from that of the fixed parameters and each θ."""
    penalties = zip((group.penalty for group in mode.system.groups), mode.thetas, mode.roots, strict=True)
    slopes = scipy.linalg.block_diag(
        *(each.reported(each.root_slopes(theta)).reshape(len(theta), root.size).T for each, theta, root in penalties)
    )
    with_fixed, among = np.split(slopes @ covariance()[len(mode.fixed) :], [len(mode.fixed)], axis=1)
    return np.hstack([with_fixed, among @ slopes.T])
