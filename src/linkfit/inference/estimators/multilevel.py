"""The methods for a model with group-level terms, and their solution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy

from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.engines.covariances import Covariance, DenseCovariance
from linkfit.engines.degrees_of_freedom import LARGE_SAMPLE
from linkfit.engines.laplace.absorption import HUGE
from linkfit.engines.laplace.fitting import maximize_multilevel, search_over
from linkfit.engines.laplace.mode import FixedCurvature, Mode
from linkfit.engines.laplace.satterthwaite import Satterthwaite, covariance_changes
from linkfit.engines.laplace.search import MarginalMaximum
from linkfit.engines.laplace.system import sandwiched
from linkfit.engines.newton import Ascent, Search
from linkfit.engines.quasi_newton import approach, secant_ascent
from linkfit.engines.separation import at_limit
from linkfit.errors import OptionError
from linkfit.inference.absorbed import AbsorbedCovariance, AbsorbedEstimate, AbsorbedLevels
from linkfit.inference.estimate import Estimate, GroupEstimate, JointEffects
from linkfit.inference.estimators.solution import CovarianceEstimator, Method, Solution, check_identified
from linkfit.inference.spread_correction import SpreadCorrection, spread_correction
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_PROFILE_TOLERANCE = 1e-7  # of Newton's decrement
_SOLVED_EFFECTS = 200
_NUDGE = 0.3  # standard errors by which a θ is taken off its boundary, where it has no slope
_LEAST_CURVATURE = 1e-6  # for a θ on which the likelihood does not depend there


@dataclass(frozen=True)
class MarginalLikelihood(Method):
    """Maximum likelihood with the group effects integrated out. Without `quadrature`, the points are chosen."""

    name, title = "ml", "maximum likelihood"
    needs_all_rows = True

    quadrature: int | None = None

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        return MultilevelSolution(problem, self, errors, maximize_multilevel(problem, self.quadrature))


class RestrictedLikelihood(MarginalLikelihood):
    """REML: the coefficients are integrated out too."""

    name, title = "reml", "restricted maximum likelihood"
    is_restricted = True

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        if not problem.family.is_linear_normal:
            raise OptionError("method='reml' is for the Gaussian family with the identity link. Use method='ml'.")
        return MultilevelSolution(problem, self, errors, maximize_multilevel(problem, 1, restricted=True))


@dataclass(eq=False)
class MultilevelSolution(Solution):
    """The maximum of a model with group-level terms."""

    problem: Problem
    method: MarginalLikelihood
    errors: CovarianceEstimator
    maximum: MarginalMaximum

    def __post_init__(self) -> None:
        self.marginal, self.mode = self.maximum.marginal, self.maximum.mode
        self.absorption, self.value = self.marginal.absorption, self.maximum.value
        self.parameters = self.absorption.widened(self.maximum.parameters)
        for f, at in zip(self.mode.system.flat, self.absorption.absorbed, strict=True):
            self.parameters[at] = self.absorption.origin[at] + self.mode.effects[self.mode.system.places[f]]

    @cached_property
    def batches(self) -> Whole[Batch]:  # type: ignore[override]
        if not self.absorption.absorbed:
            return Whole(self.marginal.conditional(self.mode))
        system, effects = self.marginal.system, self.mode.effects.copy()
        for f in system.flat:  # these are among the parameters
            effects[system.places[f]] = 0
        batch = at_limit(self.problem.batches, self.maximum.separation).part
        return Whole(Batch(batch.design.shifted(system.design.predictors(effects)), batch.data))

    @property
    def points(self) -> int:
        return self.marginal.points

    @property
    def held_constants(self) -> Array:
        constants = self.problem.parameter_table.constants
        return constants[~self.absorption.widened(self.maximum.free)[constants]]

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
        """Marks, among the engine's fixed parameters, the coefficients that are estimated."""
        marked = self.maximum.free[: self.marginal.fixed_size].copy()
        marked[len(marked) - len(self.problem.family.constants) :] = False
        return marked

    @cached_property
    def satterthwaite(self) -> Satterthwaite:
        """The df, and the covariance (X'V⁻¹X)⁻¹, of the weighted normal model that the rows are around the mode."""
        coefficients = self.coefficients
        information = Dense(self.curvature.information)
        solver = information.factorize(coefficients) or information.reflected(coefficients).factorize(coefficients)
        assert solver is not None
        covariance = solver.inverse()
        changes = partial(covariance_changes, self.maximum, self.curvature, covariance)
        return Satterthwaite(covariance=covariance, find_changes=changes)

    @cached_property
    def joint(self) -> JointEffects:
        """The group effects, and then the levels of any huge factors."""
        return estimate_effects(self.mode, self.curvature.response, self._spread_covariance, self._correction)

    def _correction(self, f: int) -> SpreadCorrection | None:
        """What the estimated spreads add to a factor's errors, if its levels are independent and a row has one."""
        system, family = self.marginal.system, self.problem.family
        if f in system.linked or system.groups[f].against is not None or not system.groups[f].penalty.size:
            return None
        rows = self.problem.data_summary.nobs - np.count_nonzero(self.coefficients) - system.absorbed
        given = system.groups[f].penalty, self.mode.roots[f], system.level_curvature(self.mode.stacks, f)
        return spread_correction(*given, rows if family.estimates_sigma else None)

    @cached_property
    def model_covariance(self) -> Covariance:
        family, size, absorbed = self.problem.family, self.marginal.fixed_size, self.absorption.absorbed
        if family.is_linear_normal:  # with known variances, as in a meta-analysis, the tests stay z
            df = self.satterthwaite if family.estimates_sigma else LARGE_SAMPLE
            covariance = DenseCovariance(self.satterthwaite.covariance, df=df)
        else:
            covariance = DenseCovariance(self.maximum.covariance[:size, :size])
        if not absorbed:
            return covariance
        system = self.marginal.system
        positions = np.concatenate([each.ravel() for each in absorbed])
        estimated = np.concatenate([system.prior[system.spans[f]] == 0 for f in system.flat])
        return AbsorbedCovariance.of(AbsorbedLevels(self.joint, self.absorption.kept, positions, estimated), covariance)

    @cached_property
    def estimate(self) -> Estimate:
        problem, maximum = self.problem, self.maximum
        check_identified(problem, lambda: self.absorption.widened(maximum.covariance.diagonal()))
        parameters, covariance = self.parameters[: problem.parameter_table.size], self.errors.covariance(self)
        kind, joint = (AbsorbedEstimate, None) if self.absorption.absorbed else (Estimate, self.joint)
        groups = self.joint.groups[: len(problem.model.groupings)]
        return kind.of(problem, maximum.separation, parameters, covariance, groups, joint, self._root_covariance)

    def _root_covariance(self) -> Array:
        """`Estimate.root_covariance`. Absorbed levels go with the spreads as they go with the other parameters."""
        count, size = len(self.problem.model.groupings), self.marginal.fixed_size
        matrix = root_covariance(self.mode, self._spread_covariance)
        kept = np.arange(sum(root.size for root in self.mode.roots[:count]))
        with_kept, among = matrix[kept, :size], matrix[np.ix_(kept, size + kept)]
        with_all = np.zeros((len(kept), self.problem.parameter_table.size))
        with_all[:, self.absorption.kept] = with_kept
        for group, positions in zip(self.joint.groups[count:], self.absorption.absorbed, strict=True):
            with_all[:, positions] = -np.inner(with_kept, group.response)
        return np.hstack([with_all, among])

    def _spread_covariance(self) -> Array:
        return self.maximum.covariance

    # Profiles

    def covariance_with(self, normal: Array) -> Array:
        if np.count_nonzero(narrow := self.absorption.narrowed(normal)) < np.count_nonzero(normal):
            raise OptionError(
                f"Beside group-level terms, the levels of a factor that has {HUGE} or more have no profile. "
                "Use method='wald', or choose other coefficients with names=."
            )
        return self.absorption.widened(self.maximum.covariance @ narrow)

    @cached_property
    def loosened(self) -> tuple[Search, Array, Array]:
        """A search in which each θ may leave its boundary, a nudge that takes it off, and the information there."""
        size, maximum = self.marginal.fixed_size, self.maximum
        free = np.append(maximum.free[:size], np.ones(len(maximum.free) - size, bool))
        information = Dense(maximum.information).reflected(free).matrix
        nudge = np.where(free & ~maximum.free, _NUDGE / np.sqrt(information.diagonal() + _LEAST_CURVATURE), 0.0)
        tolerance = max(_PROFILE_TOLERANCE, self.marginal.system.noise)
        return replace(search_over(self.marginal, free), tolerance=tolerance), nudge, information

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        search, nudge, information = self.loosened
        widened, narrowed = self.absorption.widened, self.absorption.narrowed
        start = np.where(abs(narrowed(start)) < 0.1 * nudge, nudge, narrowed(start))
        if not separated:
            ascent = secant_ascent(self.marginal, start, information, replace(search, normal=narrowed(normal)))
            point = ascent.point._replace(gradient=widened(ascent.point.gradient))
            return ascent._replace(parameters=widened(ascent.parameters), point=point)
        if self.absorption.absorbed:
            raise OptionError("Beside a huge factor and group-level terms, an infinite coefficient has no profile.")
        free, positions = search.free.copy(), self.problem.parameter_table.positions
        free[positions] = self.problem.identified.free[positions]
        marginal = self.marginal.on(self.problem.batches.part)
        return approach(marginal, start, replace(search, free=free, normal=normal))


def estimate_effects(
    mode: Mode,
    response: Array,
    covariance: Callable[[], Array],
    correction: Callable[[int], SpreadCorrection | None] | None = None,
) -> JointEffects:
    """Every group-level term as reported, from the mode of the whitened effects and its `response` -dû/dβ.

    `covariance` gives that of some parameters which end with each penalty's θ, and `correction` each factor's.
    """
    system, groups = mode.system, []
    for f, (u, moved) in enumerate(zip(system.split(mode.u), system.split(response), strict=True)):
        penalty = system.groups[f].penalty
        root, spreads = penalty.reported(mode.roots[f]), penalty.spreads(mode.thetas[f])
        variances, errors = partial(_effect_variances, mode, f, root), partial(_spread_errors, mode, f, covariance)
        moved = (root @ moved.reshape(len(root), -1)).reshape(moved.shape)
        corrected = correction and partial(correction, f)
        groups.append(GroupEstimate(root, spreads, root @ u, moved, variances, errors, corrected))
    return JointEffects(mode.factorization, mode.matrix, np.r_[tuple(system.spans)], groups)


def _effect_variances(mode: Mode, f: int, root: Array) -> Array:
    system = mode.system
    if system.noise and not system.flat and system.places[f].size <= _SOLVED_EFFECTS:
        # The stochastic estimate is poorest for an outer factor, whose few effects can be solved for instead.
        places = np.arange(system.spans[f].start, system.spans[f].stop).reshape(system.shapes[f])
        columns = mode.factor.solve(1.0 * (np.arange(system.size)[:, None] == places.ravel()))
        return sandwiched(root, columns[places[:, None], places - system.spans[f].start], root)
    return sandwiched(root, mode.system.level_inverse(mode.conditional_inverse, f), root)


def _spread_errors(mode: Mode, f: int, covariance: Callable[[], Array]) -> Array:
    """The standard errors of one penalty's reported parameters, by the delta method."""
    at = np.arange(len(mode.thetas[f])) - sum(map(len, mode.thetas[f:]))
    slopes = mode.system.groups[f].penalty.spread_slopes(mode.thetas[f])
    return np.sqrt(abs(np.einsum("ij,jk,ik->i", slopes, covariance()[np.ix_(at, at)], slopes)))


def root_covariance(mode: Mode, covariance: Callable[[], Array]) -> Array:
    """`Estimate.root_covariance`, from the covariance of the fixed parameters and each θ."""
    penalties = zip((group.penalty for group in mode.system.groups), mode.thetas, mode.roots, strict=True)
    blocks = [each.reported(each.root_slopes(theta)).reshape(len(theta), root.size) for each, theta, root in penalties]
    slopes = scipy.linalg.block_diag(*[block.T for block in blocks])
    with_fixed, among = np.split(slopes @ covariance()[len(mode.fixed) :], [len(mode.fixed)], axis=1)
    return np.hstack([with_fixed, among @ slopes.T])
