"""A maximum joined to its rows: what is needed to test, profile or refit it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.engines.newton import Ascent
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.inference.estimate import Estimate
from linkfit.model.problem import Problem, run_kernel
from linkfit.numerics.types import Array


class Options(NamedTuple):
    method: str = "ml"
    cov: str = "model"
    quadrature: int | None = None

    def check(self, multilevel: bool, clustered: bool) -> None:
        check_choice("method", self.method, ("ml", "firth", "poisson", "reml"))
        check_choice("cov", self.cov, ("model", "HC0", "HC1", "HC3"))
        if self.quadrature is not None and not (isinstance(self.quadrature, int | np.integer) and self.quadrature >= 1):
            raise OptionError(f"quadrature must be a whole number of points, 1 for Laplace, not {self.quadrature!r}.")
        if self.quadrature is not None and not multilevel:
            raise OptionError("quadrature= is for a model with a group-level term such as (1 | group). Leave it out.")
        if clustered and self.cov not in ("model", "HC0"):
            raise OptionError(f"cluster= gives HC0 with the factor G / (G - 1), so it cannot go with cov={self.cov!r}.")
        if multilevel and (clustered or self.cov != "model"):
            raise OptionError(
                "Group-level terms model the clustering themselves. Use them or cov= and cluster=, not both."
            )
        if multilevel and self.method in ("firth", "poisson"):
            raise OptionError(f"method={self.method!r} takes no group-level terms. For shrinkage, use lf.sample.")
        if not multilevel and self.method == "reml":
            raise OptionError("method='reml' is for a Gaussian model with a group-level term such as (1 | group).")


@dataclass(frozen=True)
class Statistics:
    nobs: float
    parameters: int  # all that were estimated
    df_resid: float
    loglik: float
    deviance: float
    pearson: float
    dispersion: float
    grouped_trials: bool  # some rows hold more than one trial
    points: int = 0  # of quadrature; 0 without group-level terms


class Solution(ABC):
    problem: Problem
    options: Options
    parameters: Array  # the engine's, which for a multilevel model go on to the roots' entries
    value: float  # of what the engine maximised
    batches: Partitions[Batch]  # with separated rows at their limit, and group effects at their modes
    on_edge = False

    @cached_property
    @abstractmethod
    def estimate(self) -> Estimate: ...

    @abstractmethod
    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        """The maximum among the points that differ from `start` only at right angles to `normal`."""

    @abstractmethod
    def response(self, normal: Array) -> Array:
        """The model-based covariance of the engine's parameters with `normal @ parameters`."""

    @abstractmethod
    def loglik(self, deviance: float) -> float: ...

    @abstractmethod
    def refit(self, problem: Problem) -> "Solution":
        """The same method on another model of these rows, without a sandwich."""

    @property
    def points(self) -> int:
        return 0

    @property
    def maximal_loglik(self) -> float:
        """With any dispersion at its maximum-likelihood value, which is not where R reports the gamma's."""
        return self.statistics.loglik

    def total(self, kernel: Kernel, parameters: Array | None = None) -> Array:
        at = self.parameters[: self.problem.parameter_table.size] if parameters is None else parameters
        return self.batches.reduce(partial(run_kernel, kernel, at, ())).totals

    @cached_property
    def counted(self) -> tuple[int, float]:
        """The number of parameters, and the residual degrees of freedom."""
        problem, family = self.problem, self.problem.family
        free = problem.identified.free
        own = sum(own.kind != "coefficient" for own in family.constants)
        coefficients = int(np.count_nonzero(free)) - own
        count = coefficients + own + len(self.parameters) - len(free)
        columns = len(family.form.categories) - 1 if family.is_categorical and family.form.counts else 1
        return count, problem.census.nobs * columns - (coefficients if family.classical and not self.points else count)

    @cached_property
    def totals(self) -> Array:
        return self.total(self.problem.likelihood.fit_statistics())

    @property
    def dispersion(self) -> float:
        if not self.problem.family.estimates_dispersion or self.points:
            return 1.0
        return float(self.totals[1] / self.counted[1]) if self.counted[1] > 0 else math.nan

    @cached_property
    def statistics(self) -> Statistics:
        family, (deviance, pearson, several) = self.problem.family, self.totals.tolist()
        loglik = math.nan if family.is_quasi else self.loglik(deviance)
        dispersion = self.dispersion
        if self.points:
            deviance = -2 * loglik
            if family.estimates_dispersion:
                dispersion = math.exp(
                    self.parameters[self.problem.parameter_table.constants[0]] / family.dispersion_predictor(math.e)
                )
        elif family.classical:
            deviance = max(deviance, 0.0)
        return Statistics(
            self.problem.census.nobs, *self.counted, loglik, deviance, pearson, dispersion, several > 0, self.points
        )

    @cached_property
    def null_deviance(self) -> float:
        return math.nan


def null_problem(problem: Problem) -> Problem:
    return problem.remodelled(replace(problem.model, null=True))


def check_identified(problem: Problem, variances: Callable[[], Array]) -> None:
    """Refuse a fit whose likelihood is all but flat in a parameter that the family marks as weak."""
    for position, own in zip(problem.parameter_table.constants, problem.family.constants, strict=True):
        if own.weak and not variances()[position] < 1:
            raise FitError(f"The likelihood is too flat to estimate {own.name}. {own.weak}")
