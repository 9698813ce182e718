"""The solution of a model without group-level terms, and its covariance."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from linkfit.data.columns import Factor, Label
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.engines.edges import follow_barrier, softest, walk_inside
from linkfit.engines.firth import adjusted_ascent, reduce_bias
from linkfit.engines.maximum import feasible_start, first_search, maximize
from linkfit.engines.newton import Ascent, Objective, Search, Secant, newton, objective_of
from linkfit.engines.poisson_form import maximize_poisson_form
from linkfit.engines.separation import Separation
from linkfit.engines.variances import (
    Covariance,
    DenseCovariance,
    OuterProducts,
    cluster_scores,
    inverse_of,
    leverages,
)
from linkfit.errors import DataError, FitError
from linkfit.inference.estimability import unseen_direction
from linkfit.inference.estimate import Estimate
from linkfit.inference.solution import Options, Solution, check_identified, null_problem
from linkfit.linalg.information import Dense, Information
from linkfit.model.census import Levels
from linkfit.model.identification import Basis
from linkfit.model.likelihood import Likelihood
from linkfit.model.model import Model
from linkfit.model.problem import Problem, run_kernel
from linkfit.model.rows import Rows
from linkfit.numerics.types import AnyMatrix, Array

_SECANT_FROM = 20_000  # rows; a profile then steers by the fit's information rather than summing it again


class SingleLevel(Solution):
    def __init__(self, problem: Problem, options: Options):
        self.problem, self.options = problem, options
        self._covariance: Covariance | None = None
        if options.method == "poisson":
            self.maximum, matrix = maximize_poisson_form(problem)
            self._covariance = DenseCovariance(matrix)
        else:
            self.maximum = reduce_bias(problem) if options.method == "firth" else maximize(problem)
        self.parameters, self.value = self.maximum.parameters, self.maximum.ascent.value
        self.batches, self.on_edge = self.maximum.batches, self.maximum.on_edge

    def refit(self, problem: Problem) -> Solution:
        return SingleLevel(problem, Options("firth" if self.options.method == "firth" else "ml"))

    @cached_property
    def estimate(self) -> Estimate:
        problem, family, parameters = self.problem, self.problem.family, self.parameters
        check_identified(problem, lambda: self.inverse.diagonal())
        if problem.model.spec.roles.cluster or self.options.cov != "model":
            covariance = self._sandwich()
        else:
            covariance = self._covariance or inverse_of(self._solver, self.dispersion)
        if family.estimates_dispersion and not family.is_quasi:
            parameters = self._with_dispersion(self.dispersion)
        df = self.counted[1] if family.estimates_dispersion else math.inf
        identified = problem.identified
        found = (problem.model, identified.basis, identified.free, self.maximum.separation)
        return Estimate(*found, parameters, covariance, df=df, unseen=unseen_direction(problem))

    @cached_property
    def _free(self) -> Array:
        """What the covariance covers."""
        free = self.maximum.search.free.copy()
        if self.problem.family.classical:
            free[self.problem.parameter_table.constants] = False
        return free

    @cached_property
    def _solver(self) -> Any:
        likelihood = self.problem.likelihood
        if likelihood.expects_observed and self.options.method != "firth" and not self.on_edge:
            return self.maximum.ascent.solver
        information = self.batches.reduce(partial(run_kernel, likelihood.information(), self.parameters, ())).matrix
        if (solver := information.factorize(self._free) or information.factorize(self._free, 1e-14)) is None:
            raise FitError("The information is singular at the maximum, so there are no standard errors. Drop a term.")
        return solver

    @cached_property
    def inverse(self) -> Covariance:
        """Of the information, with any dispersion at 1."""
        return inverse_of(self._solver)

    def _with_dispersion(self, dispersion: float) -> Array:
        parameters = self.parameters.copy()
        with np.errstate(divide="ignore"):
            parameters[self.problem.parameter_table.constants] = self.problem.family.dispersion_predictor(dispersion)
        return parameters

    @cached_property
    def _measures(self) -> Array:
        """From one pass: the fit's statistics, then the log-likelihood unless it has to wait for a dispersion."""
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
        dispersion = problem.family.dispersion_from_deviance(deviance, problem.census.nobs, problem.weight)
        return float(self.total(problem.likelihood.glm_loglik(), self._with_dispersion(dispersion))[0])

    @property
    def maximal_loglik(self) -> float:
        problem, likelihood = self.problem, self.problem.likelihood
        if not problem.family.estimates_dispersion or not math.isfinite(self.statistics.loglik):
            return self.statistics.loglik
        objective = objective_of(self.batches, likelihood.ascent(likelihood.everything[-1:], 2))
        search = Search(
            np.isin(np.arange(problem.parameter_table.size), problem.parameter_table.constants),
            logarithms=problem.parameter_table.constants,
        )
        return (
            newton(objective, self._with_dispersion(self.dispersion), search).value
            + self.total(likelihood.constant())[0]
        )

    @cached_property
    def null_deviance(self) -> float:
        null, family = null_problem(self.problem), self.problem.family
        try:
            if self.options.method == "firth":
                maximum = reduce_bias(null)
            else:  # as in R, a negative binomial keeps its theta
                maximum = maximize(
                    null, self.parameters[self.problem.parameter_table.constants] if family.classical else None
                )
        except FitError:
            return math.nan
        kernel = null.likelihood.fit_statistics()
        return float(maximum.batches.reduce(partial(run_kernel, kernel, maximum.parameters, ())).totals[0])

    # Sandwiches

    def _sandwich(self) -> Covariance:
        problem, census = self.problem, self.problem.census
        if isinstance(clusters := census.special.get("cluster"), Levels):
            if (count := len(clusters.used)) < 2:
                raise DataError(
                    f"cluster={problem.model.spec.roles.cluster!r} has only one level, and needs at least two."
                )
            scores = problem.rows.reduce(
                partial(_cluster_scores, self.rebuild, problem.likelihood, self.parameters, clusters.used)
            )
            return inverse_of(self._solver, count / (count - 1), OuterProducts(scores))
        inverse = self.inverse if self.options.cov == "HC3" else None
        meat = self.batches.reduce(partial(_meat, problem.likelihood, self.parameters, inverse))
        if not np.isfinite(meat.diagonal()).all():
            raise FitError("HC3 is not defined when a row has leverage 1, as a level's only row does. Use cov='HC1'.")
        used = self.counted[0] - len(problem.likelihood.everything) + len(problem.likelihood.inferred)
        scale = census.nobs / (census.nobs - used) if census.nobs > used else math.nan
        return inverse_of(self._solver, scale if self.options.cov == "HC1" else 1.0, meat)

    @property
    def rebuild(self) -> Callable[[Rows], Batch]:
        """A function from rows to their batch, which holds no other rows and so can be sent to a worker."""
        return partial(batch_of, self.problem.model, self.problem.identified.basis, self.maximum.separation)

    # Profiles

    def response(self, normal: Array) -> Array:
        if self.on_edge and self._inside.solver is not None:  # the edge's own curvature is infinite
            return self._inside.solver.solve(normal)
        return self.inverse.times(normal)

    @cached_property
    def _inside(self) -> Ascent:
        """A maximum held well away from the edge of the possible means."""
        objective = softest(self.problem.likelihood, self.problem.batches)
        start, point = feasible_start(self.problem, objective, iter([self.problem.identified.solution]))
        return newton(objective, start, replace(first_search(self.problem)[0], tolerance=1e-2, finishes=False), point)

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        problem, likelihood = self.problem, self.problem.likelihood
        unit = self.dispersion if problem.family.estimates_dispersion else 1.0
        free = self.maximum.search.free.copy()
        if separated:
            free[problem.parameter_table.positions] = problem.identified.free[problem.parameter_table.positions]
        if problem.family.classical:  # as in R, a negative binomial keeps its theta
            free[problem.parameter_table.constants] = False
        search = replace(self.maximum.search, free=free, normal=normal, unit=unit, tolerance=1e-6, patient=True)
        if self.options.method == "firth":
            return adjusted_ascent(problem, start, search)
        batches = problem.batches if separated else self.batches
        objective: Objective = objective_of(batches, likelihood.ascent(likelihood.searched, 2))
        information = self.maximum.ascent.point.information
        if problem.census.rows >= _SECANT_FROM and isinstance(information, Dense) and not (separated or self.on_edge):
            slopes = objective_of(batches, likelihood.ascent(likelihood.searched, 1))
            secant = Secant(lambda at: slopes(at)[:2], information.matrix, free)
            ascent = newton(secant, start, replace(search, tolerance=1e-4, iterations=10))
            if ascent.converged:
                return ascent
        if not likelihood.softens:
            return newton(objective, start, search)
        ascent = newton(objective, start, replace(search, iterations=8))
        if ascent.converged and not ascent.linear:
            return ascent
        if not separated:
            inside = walk_inside(softest(likelihood, batches), self._inside.parameters, search, float(normal @ start))
            start = start if inside is None else inside
        return follow_barrier(likelihood, batches, start, search)


def batch_of(model: Model, basis: Basis, separation: Separation | None, rows: Rows) -> Batch:
    batch = basis.batch(model.batch(rows))
    return batch if separation is None else separation.limit(batch)


def _totals(kernels: list[Kernel], parameters: Array, batch: Batch) -> Array:
    return np.concatenate([batch.sums(kernel, parameters).totals for kernel in kernels])


def _cluster_scores(
    rebuild: Callable[[Rows], Batch], likelihood: Likelihood, parameters: Array, clusters: list[Label], rows: Rows
) -> AnyMatrix:
    assert isinstance(rows.cluster, Factor)
    return cluster_scores(likelihood, rebuild(rows), parameters, rows.cluster.recoded(clusters).codes, len(clusters))


def _meat(likelihood: Likelihood, parameters: Array, inverse: Covariance | None, batch: Batch) -> Information:
    scale: Array | float = 1.0
    if inverse is not None:
        left = 1 - leverages(likelihood, batch, parameters, inverse)
        scale = 1 / np.where(abs(left) > 1e-8, left, np.nan) ** 2
    return run_kernel(likelihood.score_products(), parameters, (scale,), batch).matrix
