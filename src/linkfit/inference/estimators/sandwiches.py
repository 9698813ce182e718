"""Covariances H⁻¹ M H⁻¹, whose meat M comes from the scores of rows or clusters and not from the model."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from linkfit.design.design import Batch
from linkfit.engines.covariances import (
    Covariance,
    CovarianceDifference,
    DenseCovariance,
    OuterProducts,
    inverse_of,
    leverages,
)
from linkfit.engines.degrees_of_freedom import DegreesOfFreedom
from linkfit.errors import DataError, FitError
from linkfit.inference.estimators.cluster_totals import cluster_totals, levels_of, stacked
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.inference.estimators.solution import CovarianceEstimator, Solution
from linkfit.linalg.information import DenseSolver, Information
from linkfit.model.likelihood import Likelihood
from linkfit.model.parameter_table import ParameterTable
from linkfit.model.problem import Problem
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array

_ROLES = ("cluster", "second_cluster")
_FULL_LEVERAGE = 1e-8  # a row whose leverage is this near 1 is fitted exactly
_WHOLE = 1e-7  # a weight this near a whole number is one
_ROUNDING = 1e-12  # a variance below this share of the model's is 0 but for rounding


class Meat(NamedTuple):
    """The variance of the total score: `scale` times `added`, less `subtracted`."""

    added: Information | OuterProducts
    df: float
    scale: float = 1.0
    subtracted: OuterProducts | None = None
    least: Array | None = None  # if the meat has several parts, the least diagonal that any of them has


class Sandwich(CovarianceEstimator):
    """The base of the estimators that stay valid where the model's variances or its independence do not."""

    uses_likelihood: ClassVar[bool] = False

    def meat(self, solution: SingleLevelSolution) -> Meat:
        raise NotImplementedError

    def covariance(self, solution: Solution) -> Covariance:
        assert isinstance(solution, SingleLevelSolution)
        meat, solver = self.meat(solution), solution.solver
        unmeasured = _unmeasured(solution, _diagonal(meat.added) if meat.least is None else meat.least)
        if isinstance(solver, DenseSolver):
            covariance: Covariance = DenseCovariance(_dense_sandwich(solution, meat))
        else:
            covariance = inverse_of(solver, meat.scale, _sparse(meat.added))
            if meat.subtracted is not None:
                covariance = CovarianceDifference(covariance, inverse_of(solver, 1.0, _sparse(meat.subtracted)))
        marks = unmeasured | ~solution.maximum.search.free if unmeasured.any() else None
        return replace(covariance, df=DegreesOfFreedom(meat.df, unmeasured=marks))


def _diagonal(meat: Information | OuterProducts) -> Array:
    return (meat.scores * meat.scores).sum(axis=0) if isinstance(meat, OuterProducts) else meat.diagonal()


def _sparse(meat: Information | OuterProducts) -> Information | OuterProducts:
    return OuterProducts(scipy.sparse.csr_array(meat.scores)) if isinstance(meat, OuterProducts) else meat


def _typical_meat(solution: SingleLevelSolution) -> float:
    """About the ratio of the meat to the information, if the model is right."""
    problem = solution.problem
    if problem.family.estimates_dispersion:
        return float(np.nan_to_num(solution.dispersion, nan=math.inf))
    return problem.weight / problem.data_summary.nobs


def _dense_sandwich(solution: SingleLevelSolution, meat: Meat) -> Array:
    bread = solution.solver.inverse()
    filled = meat.scale * (meat.added @ bread)
    matrix = bread @ (filled if meat.subtracted is None else filled - meat.subtracted @ bread)
    with np.errstate(invalid="ignore"):
        is_zero = np.flatnonzero(abs(matrix.diagonal()) < _ROUNDING * _typical_meat(solution) * bread.diagonal())
    matrix[is_zero], matrix[:, is_zero] = 0.0, 0.0
    return matrix


def _unmeasured(solution: SingleLevelSolution, meat: Array) -> Array:
    """Marks the parameters whose noise no residual shows.

    A column that lies within one cluster, or one row, has a total score of 0 there by construction.
    """
    information, table = solution.information.diagonal(), solution.problem.parameter_table
    with np.errstate(invalid="ignore"):
        lonely = (information > 0) & ~(meat > _ROUNDING * _typical_meat(solution) * information)
    if lonely.any():
        _spread_from_references(table, lonely)
    return lonely & solution.maximum.search.free & (information > 0)


def _spread_from_references(table: ParameterTable, lonely: Array) -> None:
    """Where a factor's reference level is marked, mark what is measured from it: the levels and the intercept."""
    for block in table.blocks:
        positions = table.positions[block.coefficients]
        if block.term.contrasts == (True,) and not block.term.players and len(positions) and lonely[positions[0] - 1]:
            intercepts = [each for each in table.blocks if each.kind != "slope" and each.predictor == block.predictor]
            lonely[table.positions[table.mask([block, *intercepts])]] = True


@dataclass(frozen=True)
class RowSandwich(Sandwich):
    """The sandwich for independent rows. "HC1" scales "HC0" by n / (n - p); "HC3" divides scores by 1 - leverage."""

    kind: str = "HC0"
    for_fractional_weights: bool = False  # it was not asked for

    @property
    def name(self) -> str:
        return self.kind

    def describe(self) -> str:
        reason = (
            ", because fractional weights on single responses can be neither counts nor precisions. "
            "For a survey, use sampling_weights="
        )
        return f"Standard errors are from the {self.kind} sandwich{reason * self.for_fractional_weights}."

    def meat(self, solution: SingleLevelSolution) -> Meat:
        problem = solution.problem
        inverse = solution.inverse if self.kind == "HC3" else None
        products = solution.batches.reduce(partial(_row_products, problem.likelihood, solution.parameters, inverse))
        if not np.isfinite(products.diagonal()).all():
            raise FitError("HC3 is not defined when a row has leverage 1, as a level's only row does. Use cov='HC1'.")
        rows, spare = problem.data_summary.nobs, problem.data_summary.nobs - solution.covered
        scale = 1.0 if self.kind != "HC1" else rows / spare if spare > 0 else math.nan
        return Meat(products, solution.residual_df.value, scale)


def _row_products(likelihood: Likelihood, parameters: Array, inverse: Covariance | None, batch: Batch) -> Information:
    scale: Array | float = 1.0
    if inverse is not None:
        left = 1 - leverages(likelihood, batch, parameters, inverse)
        scale = 1 / np.where(abs(left) > _FULL_LEVERAGE, left, np.nan) ** 2
    return batch.sums(likelihood.score_products(), parameters, (scale,)).matrix


@dataclass(frozen=True)
class Clustered(Sandwich):
    """Rows may be dependent if they share a level of one column, or of either of two.

    Each sum over G clusters has the factor G / (G - 1), and tests are t and F on the smaller G, less one.
    """

    columns: tuple[str, ...]
    clusters: tuple[int, ...] = ()  # how many each column has, once they are counted

    @property
    def _roles(self) -> tuple[str, ...]:
        return _ROLES[: len(self.columns)]

    def counted(self, problem: Problem) -> "Clustered":
        counts = tuple(len(levels_of(problem, role)) for role in self._roles)
        if min(counts) < 2:
            raise DataError(f"cluster={self.columns[counts.index(1)]!r} has only one level, and needs at least two.")
        return replace(self, clusters=counts)

    def describe(self) -> str:
        by = f"Standard errors are clustered by {' and '.join(map(repr, self.columns))}"
        if not self.clusters:
            return f"{by}."
        counts = " and ".join(f"{count:,}" for count in self.clusters)
        return f"{by} ({counts} clusters), with t on {min(self.clusters) - 1:,} df."

    def meat(self, solution: SingleLevelSolution) -> Meat:
        totals = cluster_totals(solution, self._roles)
        if len(self.columns) == 1:
            return Meat(OuterProducts(totals.scores), len(totals.keys) - 1, _factor(len(totals.keys)))
        # Pairs of rows that share both clusters are in both sums, so they are taken off once.
        ways = [totals.merged(keys) for keys in np.divmod(totals.keys, len(levels_of(solution.problem, _ROLES[1])))]
        first, second, both = (each.scaled(_factor(len(each.keys))) for each in (*ways, totals))
        least = np.minimum(_diagonal(OuterProducts(first)), _diagonal(OuterProducts(second)))
        df = min(len(way.keys) for way in ways) - 1
        return Meat(OuterProducts(stacked([first, second])), df, subtracted=OuterProducts(both), least=least)


def _factor(clusters: int) -> float:
    return clusters / (clusters - 1)


def has_fractional_weights(problem: Problem) -> bool:
    """Whether single binary or categorical responses carry weights that cannot be counts of individuals."""
    return weighs_single_responses(problem) and problem.rows.reduce(_count_fractional) > 0


def weighs_single_responses(problem: Problem) -> bool:
    family = problem.family
    return problem.model.spec.roles.weights is not None and family.has_single_trials


def _count_fractional(rows: Rows) -> int:
    weights = rows.outcome.weights
    assert weights is not None
    return int(np.count_nonzero(abs(weights - np.rint(weights)) > _WHOLE * np.minimum(weights, 1)))
