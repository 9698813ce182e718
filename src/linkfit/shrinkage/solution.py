"""The elastic net as a method of estimation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.design.kernel import Outputs
from linkfit.engines.covariances import Covariance, PartialCovariance
from linkfit.engines.newton import Ascent, Search, objective_of
from linkfit.engines.proximal.folds import NO_FOLD, column_spreads
from linkfit.engines.proximal.newton import FoldedRows, shares_information
from linkfit.engines.proximal.path import ElasticNetProblem
from linkfit.engines.single_level.maximum import Maximum, at_limits
from linkfit.errors import FitError
from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.inference.estimators.solution import (
    CovarianceEstimator,
    Method,
    ParameterCounts,
    Solution,
    residual_degrees,
)
from linkfit.model.likelihood import Likelihood, Row, kernel
from linkfit.model.problem import Problem
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.progress import progress
from linkfit.shrinkage.cross_validation import Folds, divide, score
from linkfit.shrinkage.penalty import ElasticNet
from linkfit.shrinkage.unpenalized import centred, fit_unpenalized, is_penalized, penalized_positions

NO_ERRORS = (
    "A penalized fit has no standard errors, intervals or p-values: the penalty biases the estimates, and tests "
    "would take no account of the selection. For them, refit the chosen terms to other rows, or use lf.sample."
)
_SATURATED = 1e-3  # the share of the first deviance at which a path ends
_STILL_MOVING = 1e-3  # a last step, in standard deviations of its column


class StrengthPath(NamedTuple):
    """The strengths that were tried, and the one that was chosen."""

    strength: float
    table: pd.DataFrame  # `strength`, `nonzero`, `cv_deviance` and `cv_se`
    coefficients: AnyMatrix  # sparse, strengths by coefficients
    scales: Array  # of each coefficient's column: its standard deviation
    folds: int  # 0 without cross-validation


@dataclass(frozen=True)
class NoErrors(CovarianceEstimator):
    """Leaves every variance unknown."""

    uses_likelihood = False

    def covariance(self, solution: Solution) -> Covariance:
        return PartialCovariance(np.empty((0, 0)), np.empty(0, np.int64), np.ones(len(solution.parameters), bool))

    def describe(self) -> str:
        return NO_ERRORS


@dataclass(frozen=True)
class PenalizedLikelihood(Method):
    """Proximal Newton steps on the log-likelihood less the elastic net's penalty."""

    name, title = "elastic_net", "penalized maximum likelihood"
    needs_all_rows = is_penalized = True

    penalty: ElasticNet

    def check_comparable(self) -> None:
        raise FitError("A penalized fit has no AIC or likelihood-ratio test. Compare by log_score() on held-out rows.")

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> "PenalizedSolution":
        estimate, start, search = fit_unpenalized(problem)
        fitting = _prepared(problem, self.penalty, estimate, start, search)
        strength, near, path = self.penalty.strength, None, None
        if not isinstance(strength, float):
            path, near = _cross_validated(fitting, strength)
            strength = path.strength
        found = fitting.net.solve(strength, near)
        sd = fitting.net.spreads.sd[NO_FOLD]
        if not strength and (abs(found.last_step) * sd).max() > _STILL_MOVING * math.sqrt(search.unit):
            raise FitError("The outcome is separated, so at a strength of 0 some coefficients are infinite. Raise it.")
        batches = problem.raw.map(partial(in_engines_form, fitting.estimate))
        maximum = as_maximum(found.parameters, search, batches, fitting.estimate)
        objective = objective_of(batches, problem.likelihood.derivatives(problem.likelihood.searched, 0))
        ascent = maximum.ascent._replace(value=objective(found.parameters).value)
        parameters = at_limits(problem, objective, ascent, search)[0]
        maximum = replace(maximum, ascent=ascent._replace(parameters=parameters))
        path = _with_exact_row(path, strength, _coefficients(fitting.estimate, parameters[None]), sd, problem)
        size = partial(found.curvature.effective_parameters, parameters, found.shrinkage)
        return PenalizedSolution(problem, self, errors, maximum, fitting.estimate, path, size)


@dataclass(eq=False)
class PenalizedSolution(SingleLevelSolution):
    """The maximum of a penalized likelihood, which has measures of fit but no tests."""

    frame: BaseEstimate  # the model, basis and limits in which the parameters were found
    path: StrengthPath
    effective_parameters: Callable[[], float]  # among those that were searched

    @cached_property
    def estimate(self) -> Estimate:
        family, parameters = self.problem.family, self.parameters
        if family.estimates_dispersion and not family.is_quasi:
            parameters = self._with_dispersion(self.dispersion)
        return Estimate(**vars(self.frame), parameters=parameters, covariance=self.errors.covariance(self))

    @cached_property
    def counts(self) -> ParameterCounts:
        """A coefficient counts for less than one by as much as the ridge part shrinks it."""
        table, family, free = self.problem.parameter_table, self.problem.family, self.maximum.search.free
        is_constant = np.isin(np.arange(table.size), np.setdiff1d(table.constants, table.positions))
        unsearched = self.frame.estimated & ~free
        unsearched[penalized_positions(self.problem.model)] = False
        count = self.effective_parameters() + np.count_nonzero(unsearched)
        coefficients = count - np.count_nonzero(is_constant)
        return ParameterCounts(
            round(count), residual_degrees(family, self.problem.data_summary.nobs, count, coefficients)
        )

    @cached_property
    def information(self) -> Any:
        raise FitError(NO_ERRORS)

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        raise FitError(NO_ERRORS)

    def refit(self, problem: Problem) -> Solution:
        raise FitError(NO_ERRORS)

    @property
    def _reuses_last_step(self) -> bool:
        return False


def as_maximum(parameters: Array, search: Search, batches: Partitions[Batch], estimate: BaseEstimate) -> Maximum:
    """A solution in the form in which Newton's method gives one, with no information."""
    return Maximum(Ascent.at(parameters), search, batches, estimate.separation)


def in_engines_form(estimate: BaseEstimate, batch: Batch) -> Batch:
    """In the estimate's basis, with separated rows at their limit."""
    batch = estimate.basis.batch(batch)
    return batch if estimate.separation is None else estimate.separation.limit(batch)


class _Fitting(NamedTuple):
    """A problem made ready for the engine."""

    net: ElasticNetProblem
    estimate: BaseEstimate
    fold_weights: Array
    fold_offsets: Array  # each fold's deviance, plus twice the log-likelihood that the engine sums


def _prepared(problem: Problem, penalty: ElasticNet, estimate: BaseEstimate, start: Array, search: Search) -> _Fitting:
    whole, likelihood, positions = problem.raw.part, problem.likelihood, penalized_positions(problem.model)
    folds = divide(problem, penalty) if penalty.is_cross_validated else Folds(np.zeros(whole.design.rows, np.intp), 1)
    if folds.total > 1 and shares_information(likelihood, whole.design):
        folds = folds.sorted()
    batch = folds.batch(whole)
    weights, curvatures, offsets = in_engines_form(estimate, batch).sums(_row_measures(likelihood), start).rows
    spreads = column_spreads(batch.design, weights, folds.codes, folds.total)
    basis = centred(estimate.basis, batch.design, positions, spreads.means, spreads.sd[NO_FOLD])
    estimate, codes = replace(estimate, basis=basis), 1.0 * folds.codes if folds.total > 1 else 0.0
    roles = (positions, np.flatnonzero(search.free), problem.parameter_table.constants)
    training = FoldedRows(likelihood, in_engines_form(estimate, batch), codes, *roles, search.unit)
    curvature = float(abs(curvatures).sum() / weights.sum())
    net = ElasticNetProblem(training, start, spreads, penalty.l1_ratio, penalty.standardize, curvature)
    return _Fitting(net, estimate, np.bincount(folds.codes, weights), np.bincount(folds.codes, offsets))


def _has_deviance(likelihood: Likelihood) -> bool:
    """If not, the family's own parameters enter the fit, and -2 log-likelihood stands for the deviance."""
    return not likelihood.family.formulas and len(likelihood.searched) == len(likelihood.family.modelled)


@kernel()
def _row_measures(likelihood: Likelihood, row: Row) -> Outputs:
    """Each row's weight, its information on the first location, and its deviance plus twice its `value`."""
    family = likelihood.family
    location = family.locations[0]
    value, weight = likelihood.value(row), row.frequency * row.weight
    curvature = likelihood.curvatures(row, likelihood.slopes(row, value, [location]))[location, location]
    if _has_deviance(likelihood):
        loss = weight * family.deviance(row.y, row.eta)
    else:
        loss = -2 * row.frequency * likelihood.pointwise(row)
    return Outputs(rows=[weight * family.trials(row.y), curvature, loss + 2 * value])


def _cross_validated(fitting: _Fitting, given: Sequence[float] | None) -> tuple[StrengthPath, Array]:
    """The path with its best strength, and the parameters there."""
    net, count, offset = fitting.net, len(fitting.fold_weights), fitting.fold_offsets.sum()
    likelihood, strengths = net.training.likelihood, net.strengths() if given is None else np.array(given)
    can_saturate = given is None and _has_deviance(likelihood) and (likelihood.family.has_trials or not net.is_tall)
    # The log-likelihood at which the deviance is a trace of the first one.
    ceiling = 0.5 * (offset - _SATURATED * (offset - 2 * net.at_start.values[0])) if can_saturate else math.inf
    with progress("Cross-validating", len(strengths) * (count + 1)) as advance:
        strengths, parameters, held_out = net.walk(strengths, count, ceiling, advance)
    table = score(fitting.fold_offsets - 2 * held_out, fitting.fold_weights)
    if not np.isfinite(table["cv_deviance"]).any():
        raise FitError(
            "At every strength some held-out row is impossible under the fit to the others, as it is if a category "
            "occurs in one fold only. Merge rare categories, use the family's default link, or give a strength."
        )
    best = int(table["cv_deviance"].argmin())
    table.insert(0, "strength", strengths)
    coefficients = _coefficients(fitting.estimate, parameters)
    return StrengthPath(float(strengths[best]), table, coefficients, np.empty(0), count), parameters[best]


def _coefficients(estimate: BaseEstimate, parameters: Array) -> Array:
    return estimate.basis.reported(parameters.T)[estimate.model.parameter_table.positions].T


def _with_exact_row(
    path: StrengthPath | None, strength: float, exact: Array, sd: Array, problem: Problem
) -> StrengthPath:
    """The path, or a path of this one strength, with the final coefficients and the counts of those that are not 0."""
    table = problem.parameter_table
    if path is None:
        path = StrengthPath(
            strength, pd.DataFrame({"strength": [strength], "cv_deviance": np.nan, "cv_se": np.nan}), exact, sd, 0
        )
    path.coefficients[path.table["strength"].to_numpy() == strength] = exact
    path.table.insert(1, "nonzero", np.count_nonzero(path.coefficients[:, is_penalized(problem.model)], axis=1))
    return path._replace(coefficients=scipy.sparse.csr_array(path.coefficients), scales=sd[table.positions])
