"""Covariances H⁻¹ M H⁻¹, whose meat M comes from the scores of rows or clusters and not from the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from linkfit.data.columns import Factor, Label
from linkfit.design.design import Batch
from linkfit.engines.degrees_of_freedom import DegreesOfFreedom
from linkfit.engines.variances import Covariance, OuterProducts, cluster_scores, inverse_of, leverages
from linkfit.errors import DataError, FitError
from linkfit.inference.single_level import SingleLevel
from linkfit.inference.solution import CovarianceEstimator, Solution
from linkfit.linalg.information import Information
from linkfit.model.census import Levels
from linkfit.model.likelihood import Likelihood
from linkfit.model.problem import Problem, run_kernel
from linkfit.model.rows import Rows
from linkfit.numerics.types import AnyMatrix, Array

_FULL_LEVERAGE = 1e-8  # a row whose leverage is this near 1 is fitted exactly
_WHOLE = 1e-7  # a weight this near a whole number is one


class Sandwich(CovarianceEstimator):
    """The base of the estimators that stay valid where the model's variances or its independence do not."""

    uses_likelihood: ClassVar[bool] = False

    def covariance(self, solution: Solution) -> Covariance:
        assert isinstance(solution, SingleLevel)
        meat, scale, df = self.parts(solution)
        return replace(inverse_of(solution.solver, scale, meat), df=df)

    def parts(self, solution: SingleLevel) -> tuple[Any, float, DegreesOfFreedom]:
        """The meat, the small-sample factor and the degrees of freedom."""
        raise NotImplementedError


@dataclass(frozen=True)
class RowSandwich(Sandwich):
    """Each row is independent. "HC1" scales "HC0" by n / (n - p), and "HC3" divides each score by 1 - leverage."""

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

    def parts(self, solution: SingleLevel) -> tuple[Any, float, DegreesOfFreedom]:
        problem = solution.problem
        inverse = solution.inverse if self.kind == "HC3" else None
        meat = solution.batches.reduce(partial(_row_meat, problem.likelihood, solution.parameters, inverse))
        if not np.isfinite(meat.diagonal()).all():
            raise FitError("HC3 is not defined when a row has leverage 1, as a level's only row does. Use cov='HC1'.")
        rows, spare = problem.census.nobs, problem.census.nobs - solution.covered
        scale = 1.0 if self.kind != "HC1" else rows / spare if spare > 0 else math.nan
        return meat, scale, solution.residual_df


@dataclass(frozen=True)
class Clustered(Sandwich):
    """Rows may be dependent within each level of a column. Tests are t and F on one less than the clusters."""

    columns: tuple[str, ...]
    clusters: tuple[int, ...] = ()  # how many each column has, once they are counted

    def counted(self, problem: Problem) -> "Clustered":
        if (count := len(_clusters_of(problem))) < 2:
            raise DataError(f"cluster={self.columns[0]!r} has only one level, and needs at least two.")
        return replace(self, clusters=(count,))

    def describe(self) -> str:
        by = f"Standard errors are clustered by {' and '.join(map(repr, self.columns))}"
        if not self.clusters:
            return f"{by}."
        counts = " and ".join(f"{count:,}" for count in self.clusters)
        return f"{by} ({counts} clusters), with t on {min(self.clusters) - 1:,} degrees of freedom."

    def parts(self, solution: SingleLevel) -> tuple[Any, float, DegreesOfFreedom]:
        problem, clusters = solution.problem, _clusters_of(solution.problem)
        scores = partial(_cluster_scores, solution.rebuild, problem.likelihood, solution.parameters, clusters)
        count = len(clusters)
        return OuterProducts(problem.rows.reduce(scores)), count / (count - 1), DegreesOfFreedom(count - 1)


def has_fractional_weights(problem: Problem) -> bool:
    """Whether single binary or categorical responses carry weights that cannot be counts of individuals."""
    family = problem.family
    if problem.model.spec.roles.weights is None or not family.has_trials or family.form.counts:
        return False
    return problem.rows.reduce(_count_fractional) > 0


def _count_fractional(rows: Rows) -> int:
    weights = rows.outcome.weights
    assert weights is not None
    return int(np.count_nonzero(abs(weights - np.rint(weights)) > _WHOLE * np.minimum(weights, 1)))


def _clusters_of(problem: Problem) -> list[Label]:
    levels = problem.census.special["cluster"]
    assert isinstance(levels, Levels)
    return levels.used


def _cluster_scores(
    rebuild: Callable[[Rows], Batch], likelihood: Likelihood, parameters: Array, clusters: list[Label], rows: Rows
) -> AnyMatrix:
    assert isinstance(rows.cluster, Factor)
    return cluster_scores(likelihood, rebuild(rows), parameters, rows.cluster.recoded(clusters).codes, len(clusters))


def _row_meat(likelihood: Likelihood, parameters: Array, inverse: Covariance | None, batch: Batch) -> Information:
    scale: Array | float = 1.0
    if inverse is not None:
        left = 1 - leverages(likelihood, batch, parameters, inverse)
        scale = 1 / np.where(abs(left) > _FULL_LEVERAGE, left, np.nan) ** 2
    return run_kernel(likelihood.score_products(), parameters, (scale,), batch).matrix
