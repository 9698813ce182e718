"""The methods for a model with smooths, and their solution."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from linkfit.engines.covariances import DenseCovariance
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.newton import Ascent
from linkfit.engines.quasi_newton import measured_information, positive
from linkfit.engines.single_level.maximum import Maximum, first_search
from linkfit.engines.smoothing.fitting import SmoothedMaximum, maximize_smoothed
from linkfit.engines.smoothing.profiles import Expansion
from linkfit.errors import OptionError
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators import smooth_tests
from linkfit.inference.estimators.multilevel import estimate_effects, root_covariance
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.inference.estimators.smooth_tests import SmoothTest
from linkfit.inference.estimators.solution import (
    CovarianceEstimator,
    Method,
    ParameterCounts,
    Solution,
    Statistics,
    residual_degrees,
)
from linkfit.linalg.factorizations import unit_columns
from linkfit.linalg.information import Dense, Information
from linkfit.linalg.sparse_cholesky import inverse_entries
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_EXACT = 1e-18  # a share of the outcome's variance that is only rounding error
_STRAIGHT = 1e-3  # the degrees of freedom of a smooth's rough part, below which it is on its boundary


@dataclass(frozen=True)
class RestrictedSmoothing(Method):
    """Penalized likelihood, with the smoothness that is most likely once every coefficient is integrated out."""

    name, title = "reml", "penalized likelihood, with smoothness by REML"
    is_penalized = True
    integrates_all: ClassVar[bool] = True

    with_groups: bool = False

    @property
    def needs_all_rows(self) -> bool:  # type: ignore[override]
        return self.with_groups

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        kind = SmoothedMultilevelSolution if problem.model.groupings else SmoothedSolution
        return kind(problem, self, errors, maximize_smoothed(problem, self.integrates_all))

    def check_profile(self, problem: Problem) -> None:
        raise OptionError("A model with smooths has no profile likelihood. Use method='wald', or lf.sample.")


class MarginalSmoothing(RestrictedSmoothing):
    """The same, with only the penalized coefficients integrated out."""

    name, title = "ml", "penalized likelihood, with smoothness by maximum likelihood"
    integrates_all = False


class SmoothedSolution(SingleLevelSolution):
    """The penalized maximum. Its covariance is (F + S)⁻¹, which allows for the bias that smoothing brings."""

    def __init__(self, problem: Problem, method: Method, errors: CovarianceEstimator, found: SmoothedMaximum):
        self.found, criterion, evaluation = found, found.criterion, found.evaluation
        table, fixed = problem.parameter_table, evaluation.parameters[: problem.parameter_table.size].copy()
        self._unit = 1.0  # the dispersion that the engine's information is already divided by
        if problem.family.estimates_dispersion and len(table.constants) and not problem.model.groupings:
            self._unit = math.exp(fixed[table.constants[0]] / problem.family.dispersion_slope)
            fixed[table.constants] = 0
        self._coefficients = criterion.coefficients.free  # marks those that are estimated
        self._precisions = self._unit * criterion.coefficients.precisions(evaluation.spreads)
        search = replace(found.search, free=found.search.free[: table.size] | self._coefficients)
        ascent = Ascent.at(fixed, evaluation.value)
        batches = criterion.profile.conditional(evaluation.expansion)
        super().__init__(problem, method, errors, Maximum(ascent, search, batches, found.separation))

    @cached_property
    def expansion(self) -> Expansion:
        """The profile at the maximum. Its information is the expected one for the families of R's glm."""
        at = self.found.evaluation.expansion
        return self.found.criterion.profile.expected(at) if self.problem.likelihood.uses_expected else at

    @cached_property
    def information(self) -> Information:
        return Dense(self._unit * self.expansion.information + np.diag(self._precisions))

    def _factorize(self) -> Any:
        """Away from their own maximum, constants can leave the observed information indefinite, and are then held."""
        solver = None if self.problem.family.classical else self.information.factorize(self.maximum.search.free)
        return solver or self.information.factorize(self._coefficients)

    @cached_property
    def _influence(self) -> Array:
        """(F + S)⁻¹F, whose diagonal is each coefficient's effective degrees of freedom."""
        is_plain = self._coefficients & (self._precisions == 0)  # such a column is the identity's
        influence = np.diag(1.0 * is_plain)
        influence[:, ~is_plain] = self.solver.solve(self._unit * self.expansion.information[:, ~is_plain])
        return influence

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom of all the coefficients and group effects."""
        return float(self._influence.diagonal()[self._coefficients].sum())

    @cached_property
    def counts(self) -> ParameterCounts:
        table, family, free = self.problem.parameter_table, self.problem.family, self.problem.identified.free
        held = np.count_nonzero(free & ~self._coefficients) - len(table.constants)  # as separated
        count = self.edf + held + len(table.constants)
        return ParameterCounts(count, residual_degrees(family, self.problem.data_summary.nobs, count, self.edf + held))

    @cached_property
    def estimate(self) -> Estimate:
        estimate = super().estimate
        covariance = estimate.covariance
        if not self.errors.uses_likelihood:  # a sandwich gives the variance alone, to which the bias is added
            inverse = self.solver.inverse()
            whole = covariance.as_array(len(inverse)) + self.dispersion * (inverse * self._precisions) @ inverse
            covariance = DenseCovariance(whole, df=covariance.df)
        estimated = estimate.estimated | self.problem.parameter_table.rough
        return replace(estimate, estimated=estimated, covariance=covariance)

    @property
    def maximal_loglik(self) -> float:
        return self.statistics.loglik

    @cached_property
    def smooth_tests(self) -> list[SmoothTest]:
        estimate, influence, tests = self.estimate, self._influence, []
        # Undoing the bias of a smooth gives 2E - E², whose trace is the rank to test it at.
        ranks = 2 * influence.diagonal() - np.einsum("ij,ji->i", influence, influence)
        for curve in self.problem.parameter_table.curves:
            at = curve.positions[self._coefficients[curve.positions]]
            covariance = estimate.covariance.times(unit_columns(len(ranks), at))[at]
            given = (self.parameters[at], covariance, self.expansion.information[np.ix_(at, at)], ranks[at].sum())
            edf = max(float(influence.diagonal()[at].sum()), 0.0)
            found = smooth_tests.zero_curve_test(*given, estimate.covariance.df.value)
            is_void = self.found.separation is not None and edf < _STRAIGHT**2
            tests.append(SmoothTest(curve.name, edf, *((math.nan,) * 3 if is_void else found)))
        return tests

    @cached_property
    def basis_tests(self) -> list[float]:
        """For each curve, the p-value that it has knots enough."""
        problem = self.problem
        binned = partial(smooth_tests.binned_scores, problem.model, problem.likelihood, self.parameters)
        sums = self.reduce_with_rows(binned)
        if self.totals[1] <= _EXACT * problem.data_summary.rows * first_search(problem)[0].unit:
            return [math.nan] * len(self.smooth_tests)
        edf, dispersion = [test.edf for test in self.smooth_tests], self.dispersion
        return smooth_tests.basis_tests(problem.parameter_table.curves, edf, sums, dispersion)


class SmoothedMultilevelSolution(SmoothedSolution):
    """The penalized maximum of a model with group-level terms too. Any dispersion maximises the criterion."""

    @property
    def points(self) -> int:
        return 1

    @property
    def held_constants(self) -> Array:
        constants = self.problem.parameter_table.constants
        return constants[~self.found.search.free[constants]]

    @property
    def _mode(self) -> Mode:
        assert self.expansion.mode is not None
        return self.expansion.mode

    @cached_property
    def edf(self) -> float:
        """The total, to which the group effects add q - tr(QC) for their covariance C = H⁻¹ + R(F + S)⁻¹R'."""
        mode, response = self._mode, self.expansion.response
        system, shrunk = mode.system, 0.0
        for f, span in enumerate(system.spans):
            variances = system.level_inverse(mode.inverse, f).diagonal()
            if (precision := mode.precisions.get(f)) is None:
                shrunk += variances.sum()
                continue
            levels, (diagonal, links) = np.arange(span.start, span.stop), precision.entries()
            with_parents = inverse_entries(mode.factor, levels, levels[precision.parents])
            shrunk += diagonal @ variances[:, 0] + 2 * links @ with_parents
        penalized = system.penalized(mode.precisions, response)
        return super().edf + system.size - shrunk - float(np.trace(self.solver.solve(response.T @ penalized)))

    def _with_dispersion(self, dispersion: float) -> Array:
        return self.parameters

    def loglik(self, deviance: float) -> float:
        """The log-likelihood given the group effects, whose degrees of freedom `aic` counts."""
        return float(self.total(self.problem.likelihood.loglik())[0])

    @cached_property
    def statistics(self) -> Statistics:
        return replace(super().statistics, deviance=float(self.totals[0]))

    @cached_property
    def null_deviance(self) -> float:
        return math.nan

    @cached_property
    def estimate(self) -> Estimate:
        joint = estimate_effects(self._mode, self.expansion.response, self._spread_covariance)
        roots = partial(root_covariance, self._mode, self._spread_covariance)
        return replace(super().estimate, groups=joint.groups, joint=joint, root_covariance=roots)

    def _spread_covariance(self) -> Array:
        return self._outer_covariance

    @cached_property
    def _outer_covariance(self) -> Array:
        """The covariance of the constants and each θ, from the criterion's curvature; 0 for the coefficients."""
        criterion, evaluation = self.found.criterion, self.found.evaluation
        free, last = self.found.search.free.copy(), criterion.first_spread
        guess = criterion.approximate_information(evaluation)
        free[last:] &= evaluation.slopes.freedom > _STRAIGHT
        information = measured_information(criterion, evaluation.parameters, evaluation.gradient, guess, free, False)
        solver = Dense(positive(np.nan_to_num(information), free)).factorize(free)
        return (solver.inverse() if solver else information * np.nan)[:last, :last]
