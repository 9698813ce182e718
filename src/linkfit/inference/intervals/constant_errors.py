"""The uncertainty of a family's own parameters, such as theta or sigma."""

import math

import numpy as np
import pandas as pd
import scipy

from linkfit.design.kernel import Outputs
from linkfit.inference.constants import reported_constants
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.inference.estimators.solution import Solution
from linkfit.inference.wald import critical_value, tails_of
from linkfit.linalg.factorizations import unit_columns
from linkfit.model.likelihood import Likelihood, Row, kernel
from linkfit.model.problem import sum_kernel
from linkfit.numerics.calculus import jacobian
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array

_STEP = 1e-5  # of a central difference in a logarithm


def constants_covariance(solution: Solution) -> Array:
    """The constants' covariance on the engines' scale, or NaN if a sandwich leaves them out."""
    problem, positions = solution.problem, solution.problem.parameter_table.constants
    if not isinstance(solution, SingleLevelSolution):
        units = 1.0 * (positions[:, None] == np.arange(len(solution.parameters)))
        return np.array([solution.covariance_with(unit)[positions] for unit in units])
    if not problem.family.classical:
        units = unit_columns(problem.parameter_table.size, positions)
        return solution.estimate.covariance.quadratic(units)
    if not solution.errors.uses_likelihood:
        return np.full((len(positions),) * 2, np.nan)
    # In these families the one constant is orthogonal to the coefficients.
    if problem.family.estimates_dispersion:
        return np.array([[_dispersion_variance(solution)]])
    in_constant = problem.likelihood.derivatives(problem.likelihood.predictors[-1:], 2)
    information = sum_kernel(solution.batches, in_constant, solution.parameters).matrix.diagonal()[positions[0]]
    is_inside = not problem.family.constants[0].limit_at(solution.parameters[positions[0]])
    return np.array([[1 / information if information > 0 and is_inside else np.nan]])


def _dispersion_variance(solution: SingleLevelSolution) -> float:
    """The variance of the predictor of Pearson's φ. A row's square has the relative variance 2 + φ V''(μ)."""
    problem, df = solution.problem, solution.counts.df_resid
    curvature = solution.total(_curvature_kernel(problem.likelihood))[0] / problem.data_summary.nobs
    per_logarithm = problem.family.dispersion_slope
    return float(per_logarithm**2 * (2 + solution.statistics.dispersion * curvature) / df) if df > 0 else math.nan


@kernel()
def _curvature_kernel(likelihood: Likelihood, row: Row) -> Outputs:
    def by_mean(value: Value) -> Value:
        (rise,), (run,) = jacobian([value, *likelihood.family.mean(row.eta)], row.eta[:1])
        return rise / run

    return Outputs([row.frequency / row.weight * by_mean(by_mean(*likelihood.family.variance(row.eta, 1.0)))])


def constants_table(estimate: Estimate, covariance: Array, level: float) -> pd.DataFrame:
    """`estimate`, `se`, `lower` and `upper`. Limits are found on the engines' scale, which is mostly the logarithm."""
    family, at = estimate.model.family, estimate.parameters[estimate.model.parameter_table.constants]
    names = list(reported_constants(estimate))

    def reported(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array(list(family.report_constants(list(values)).values()), float)

    values, steps = np.array(list(reported_constants(estimate).values())), _STEP * np.eye(len(at))
    with np.errstate(invalid="ignore"):  # one at its limit is infinite
        slopes = np.reshape([reported(at + step) - reported(at - step) for step in steps], (len(at), len(names))).T
        slopes = np.nan_to_num(slopes / (2 * _STEP), nan=0.0, posinf=0.0, neginf=0.0)
        variances = np.where(slopes @ np.isnan(covariance.diagonal()), np.nan, 1.0)
        se = np.sqrt(variances * np.einsum("ij,jk,ik->i", slopes, np.nan_to_num(covariance), slopes))
    se = np.where((se > 0) & np.isfinite(values), se, np.nan)
    limits = values[:, None] + np.multiply.outer(critical_value(level, estimate.covariance.df.value) * se, [-1, 1])
    for i in np.flatnonzero(np.isfinite(se) & (np.count_nonzero(slopes, axis=1) == 1)):
        j = int(np.flatnonzero(slopes[i])[0])
        moves = _moves(estimate, j, covariance[j, j], level)
        limits[i] = sorted(reported(at + move * steps[j] / _STEP)[i] for move in moves)
    return pd.DataFrame({"estimate": values, "se": se, "lower": limits[:, 0], "upper": limits[:, 1]}, names)


def _moves(estimate: Estimate, number: int, variance: float, level: float) -> Array:
    """The steps from a constant's predictor to its limits. A dispersion's are by χ², exact in a linear model."""
    family = estimate.model.family
    if not family.constants[number].is_dispersion:
        return critical_value(level, estimate.covariance.df.value) * math.sqrt(variance) * np.array([-1, 1])
    per_logarithm = family.dispersion_slope
    df = 2 * per_logarithm**2 / variance
    return per_logarithm * np.log(df / scipy.special.chdtri(df, tails_of(level)))
