"""The methods for a model without group-level terms, and their solutions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.engines.covariances import Covariance, DenseCovariance, inverse_of
from linkfit.engines.degrees_of_freedom import DegreesOfFreedom
from linkfit.engines.newton import Ascent, Objective, Search, newton, objective_of
from linkfit.engines.quasi_newton import secant_ascent
from linkfit.engines.separation import Separation
from linkfit.engines.single_level.edges import follow_barrier, highest_barrier, walk_inside
from linkfit.engines.single_level.firth import adjusted_ascent, reduce_bias
from linkfit.engines.single_level.maximum import Maximum, feasible_start, first_search, maximize, maximize_constants
from linkfit.engines.single_level.poisson_form import maximize_poisson_form
from linkfit.errors import FitError, OptionError
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators.solution import CovarianceEstimator, Method, Solution, check_identified
from linkfit.linalg.information import Dense, Information
from linkfit.model.identification import Basis
from linkfit.model.model import Model
from linkfit.model.problem import Problem, sum_kernel
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_RIDGE = 1e-14  # the share by which the diagonal is raised if rounding has left the information singular
_SECANT_FROM = 20_000  # rows; a profile then steers by the fit's information rather than summing it again
_PROFILE_TOLERANCE, _SECANT_TOLERANCE = 1e-6, 1e-4  # of Newton's decrement, at a point of a profile


class MaximumLikelihood(Method):
    """Newton's method on the log-likelihood."""

    name, title = "ml", "maximum likelihood"

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        return SingleLevelSolution(problem, self, errors, maximize(problem))


class Firth(Method):
    """The root of the score equations that are adjusted to remove the first-order bias."""

    name, title = "firth", "Firth's mean bias reduction"
    is_penalized = True

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        return FirthSolution(problem, self, errors, reduce_bias(problem))

    def check_profile(self, problem: Problem) -> None:
        if problem.family.curve.name != problem.family.canonical:
            raise OptionError(
                "Under this link Firth's method has no penalised likelihood to profile or compare. "
                "Use confint(method='wald') and wald()."
            )


class PoissonForm(Method):
    """A multinomial logit fitted as a Poisson regression with an intercept for each row."""

    name, title = "poisson", "maximum likelihood, through the Poisson form"
    needs_all_rows = True

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        return PoissonFormSolution(problem, self, errors, *maximize_poisson_form(problem))


@dataclass(eq=False)
class SingleLevelSolution(Solution):
    """The maximum of a model without group-level terms."""

    problem: Problem
    method: Method
    errors: CovarianceEstimator
    maximum: Maximum

    def __post_init__(self) -> None:
        self.parameters, self.value = self.maximum.parameters, self.maximum.ascent.value
        self.batches, self.on_edge = self.maximum.batches, self.maximum.on_edge

    @cached_property
    def estimate(self) -> Estimate:
        problem, family, parameters = self.problem, self.problem.family, self.parameters
        check_identified(problem, lambda: self.inverse.diagonal())
        covariance = self.errors.covariance(self)
        if family.estimates_dispersion and not family.is_quasi:
            parameters = self._with_dispersion(self.dispersion)
        return Estimate.of(problem, self.maximum.separation, parameters, covariance)

    @cached_property
    def model_covariance(self) -> Covariance:
        return replace(inverse_of(self.solver, self.dispersion), df=self.residual_df)

    @property
    def residual_df(self) -> DegreesOfFreedom:
        """The degrees of freedom of tests on independent rows: finite only if a dispersion is estimated."""
        return DegreesOfFreedom(self.counts.df_resid if self.problem.family.estimates_dispersion else math.inf)

    @property
    def covered(self) -> int:
        """How many parameters the covariance covers."""
        likelihood = self.problem.likelihood
        return self.counts.parameters - len(likelihood.predictors) + len(likelihood.inferred)

    @property
    def _reuses_last_step(self) -> bool:
        """Whether the information that the search last factorized is the one that the covariance needs."""
        return self.problem.likelihood.reuses_last_step and not self.on_edge

    @cached_property
    def information(self) -> Information:
        """The information at the maximum, with any dispersion at 1."""
        if self._reuses_last_step:
            return self.maximum.ascent.point.information
        kernel = self.problem.likelihood.information()
        return sum_kernel(self.batches, kernel, self.parameters).matrix

    @cached_property
    def solver(self) -> Any:
        """The factorized `information`."""
        if (solver := self._factorize()) is None:
            raise FitError("The information is singular at the maximum, so there are no standard errors. Drop a term.")
        return solver

    def _factorize(self) -> Any:
        if self._reuses_last_step:
            return self.maximum.ascent.solver
        return self.information.factorize(self._inferred) or self.information.factorize(self._inferred, _RIDGE)

    @property
    def _inferred(self) -> Array:
        """Marks the parameters that the covariance covers. As in R, a negative binomial takes its theta as known."""
        free = self.maximum.search.free.copy()
        free[self.problem.parameter_table.constants] &= not self.problem.family.classical
        return free

    @cached_property
    def inverse(self) -> Covariance:
        """The inverse of `information`."""
        return inverse_of(self.solver)

    def _with_dispersion(self, dispersion: float) -> Array:
        parameters = self.parameters.copy()
        with np.errstate(divide="ignore"):
            parameters[self.problem.parameter_table.constants] = self.problem.family.dispersion_predictor(dispersion)
        return parameters

    @cached_property
    def _measures(self) -> Array:
        """The fit's statistics and, unless it has to wait for a dispersion, its log-likelihood, from one pass."""
        likelihood, family = self.problem.likelihood, self.problem.family
        also = [] if family.estimates_dispersion or family.is_quasi else [likelihood.loglik()]
        return self.batches.reduce(partial(_totals, [likelihood.fit_statistics(), *also], self.parameters))

    @cached_property
    def totals(self) -> Array:
        return self._measures[: self.problem.likelihood.fit_statistics().totals]

    def loglik(self, deviance: float) -> float:
        problem = self.problem
        if not problem.family.estimates_dispersion:
            return float(self._measures[-1])
        if not deviance > 0:
            return math.inf
        dispersion = problem.family.dispersion_from_deviance(deviance, problem.data_summary.nobs, problem.weight)
        return float(self.total(problem.likelihood.glm_loglik(), self._with_dispersion(dispersion))[0])

    @property
    def maximal_loglik(self) -> float:
        if not self.problem.family.estimates_dispersion or not math.isfinite(self.statistics.loglik):
            return self.statistics.loglik
        ascent = maximize_constants(self.problem, self.batches, self._with_dispersion(self.dispersion))
        return ascent.value + self.total(self.problem.likelihood.constant())[0]

    @cached_property
    def null_deviance(self) -> float:
        null = self.problem.remodelled(replace(self.problem.model, null=True))
        try:
            maximum = self._null_maximum(null)
        except FitError:
            return math.nan
        kernel = null.likelihood.fit_statistics()
        return float(sum_kernel(maximum.batches, kernel, maximum.parameters).totals[0])

    def _null_maximum(self, null: Problem) -> Maximum:
        """The null model's maximum. As in R, a negative binomial keeps its theta."""
        constants = self.parameters[self.problem.parameter_table.constants]
        return maximize(null, constants if self.problem.family.classical else None)

    def reduce_with_rows(self, function: Callable[[Rows, Batch], Any]) -> Any:
        """The sum of a function of each partition's rows and their batch."""
        problem = self.problem
        if isinstance(problem.rows, Whole):
            return function(problem.rows.part, self.batches.part)
        parts = (problem.model, problem.identified.basis, self.maximum.separation)  # no rows go to the workers
        return problem.rows.reduce(partial(_with_batch, function, *parts))

    # Profiles

    def covariance_with(self, normal: Array) -> Array:
        if self.on_edge and self._inside.solver is not None:  # the edge's own curvature is infinite
            return self._inside.solver.solve(normal)
        return self.inverse.times(normal)

    @cached_property
    def _inside(self) -> Ascent:
        """A maximum held well away from the edge of the possible means."""
        objective = highest_barrier(self.problem.likelihood, self.problem.batches)
        start, point = feasible_start(self.problem, objective, [self.problem.identified.solution])
        return newton(objective, start, replace(first_search(self.problem)[0], tolerance=1e-2, finishes=False), point)

    def _constrained_search(self, normal: Array, separated: bool) -> Search:
        free, positions = self._inferred, self.problem.parameter_table.positions
        if separated:
            free[positions] = self.problem.identified.free[positions]
        search = replace(self.maximum.search, free=free, normal=normal, unit=self.dispersion)
        return replace(search, tolerance=_PROFILE_TOLERANCE, patient=True)

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        problem, likelihood = self.problem, self.problem.likelihood
        search = self._constrained_search(normal, separated)
        batches = problem.batches if separated else self.batches
        objective: Objective = objective_of(batches, likelihood.newton_kernel)
        information = self.maximum.ascent.point.information
        is_large = problem.data_summary.rows >= _SECANT_FROM
        if is_large and isinstance(information, Dense) and not (separated or self.on_edge):
            slopes = objective_of(batches, likelihood.derivatives(likelihood.searched, 1))
            rough = replace(search, tolerance=_SECANT_TOLERANCE, iterations=10)
            if (ascent := secant_ascent(lambda at: slopes(at)[:2], start, information.matrix, rough)).converged:
                return ascent
        if not likelihood.has_edge:
            return newton(objective, start, search)
        ascent = newton(objective, start, replace(search, iterations=8))
        if ascent.converged and not ascent.linear:
            return ascent
        if not separated:
            barrier = highest_barrier(likelihood, batches)
            inside = walk_inside(barrier, self._inside.parameters, search, float(normal @ start))
            start = start if inside is None else inside
        return follow_barrier(likelihood, batches, start, search)


class FirthSolution(SingleLevelSolution):
    """A solution whose profiles and null model take Firth's adjustment too."""

    _reuses_last_step = False

    def _null_maximum(self, null: Problem) -> Maximum:
        return reduce_bias(null)

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        return adjusted_ascent(self.problem, start, self._constrained_search(normal, separated))


@dataclass(eq=False)
class PoissonFormSolution(SingleLevelSolution):
    """A solution with the covariance that the Poisson regression gave."""

    poisson_covariance: Array

    @cached_property
    def model_covariance(self) -> Covariance:
        return DenseCovariance(self.poisson_covariance)

    def refit(self, problem: Problem) -> Solution:
        return MaximumLikelihood().solve(problem, self.errors)


def _with_batch(
    function: Callable[[Rows, Batch], Any], model: Model, basis: Basis, separation: Separation | None, rows: Rows
) -> Any:
    batch = basis.batch(model.batch(rows))
    return function(rows, batch if separation is None else separation.limit(batch))


def _totals(kernels: list[Kernel], parameters: Array, batch: Batch) -> Array:
    return np.concatenate([batch.sums(kernel, parameters).totals for kernel in kernels])
