"""The contracts of estimation: a method finds a `Solution`, and a `CovarianceEstimator` says how uncertain it is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.engines.covariances import Covariance
from linkfit.engines.newton import Ascent
from linkfit.errors import FitError
from linkfit.families.base import Family
from linkfit.inference.estimate import Estimate
from linkfit.model.problem import Problem, sum_kernel
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class Method(ABC):
    """A way to estimate the parameters, such as maximum likelihood."""

    name: ClassVar[str]  # as `method=` and a model file spell it
    title: ClassVar[str]  # as a summary does
    is_restricted: ClassVar[bool] = False  # what it maximises has the coefficients integrated out
    needs_all_rows: ClassVar[bool] = False  # in memory at once, so they cannot be streamed
    is_penalized: ClassVar[bool] = False  # what it maximises has a penalty, so two fits cannot be compared

    @abstractmethod
    def solve(self, problem: Problem, errors: "CovarianceEstimator") -> "Solution": ...

    def check_comparable(self) -> None:
        """Refuse if the method's fits can be neither tested against others nor ranked by their likelihood."""
        return

    def check_profile(self, problem: Problem) -> None:
        """Refuse if the method has no likelihood in which to hold a coefficient."""
        return


@dataclass(frozen=True)
class CovarianceEstimator:
    """A way to get the covariance and its degrees of freedom. This one, the default, trusts the model."""

    # If False, the likelihood misstates the uncertainty, and every test is Wald's from this covariance.
    uses_likelihood: ClassVar[bool] = True

    @property
    def name(self) -> str:
        """As `cov=` and a model file spell it."""
        return "model"

    def counted(self, problem: Problem) -> Self:
        """This estimator with what it must learn from the rows before a fit, such as the number of clusters."""
        return self

    def covariance(self, solution: "Solution") -> Covariance:
        return solution.model_covariance

    def describe(self) -> str:
        """A sentence for the summary, if one is needed."""
        return ""


class Estimator(NamedTuple):
    """How a fit is made: the method for its estimates, and the estimator of their covariance."""

    method: Method
    errors: CovarianceEstimator = CovarianceEstimator()

    def solve(self, problem: Problem) -> "Solution":
        return self.method.solve(problem, self.errors)


@dataclass(frozen=True)
class Statistics:
    """The measures of fit that a summary shows and a model file keeps."""

    nobs: float
    parameters: int  # all that were estimated
    df_resid: float
    loglik: float
    deviance: float
    pearson: float
    dispersion: float
    grouped_trials: bool  # some rows hold more than one trial
    points: int = 0  # of quadrature; 0 without group-level terms


class ParameterCounts(NamedTuple):
    """How many parameters a fit estimated, and the residual degrees of freedom that those leave."""

    parameters: Any  # a fraction where smooths count by their effective degrees of freedom
    df_resid: float


class Solution(ABC):
    """A maximum joined to its rows: what is needed to test, profile or refit it."""

    problem: Problem
    method: Method
    errors: CovarianceEstimator
    parameters: Array  # the engine's, which for a multilevel model go on to the roots' entries
    value: float  # of what the engine maximised
    batches: Partitions[Batch]  # with separated rows at their limit, and group effects at their modes
    on_edge = False

    @cached_property
    @abstractmethod
    def estimate(self) -> Estimate:
        """What was found, without the rows. Its covariance is `errors.covariance(self)`."""

    @cached_property
    @abstractmethod
    def model_covariance(self) -> Covariance:
        """The covariance and degrees of freedom that hold if the model is right."""

    @abstractmethod
    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        """The maximum among the points that differ from `start` only at right angles to `normal`."""

    @abstractmethod
    def covariance_with(self, normal: Array) -> Array:
        """The model-based covariance of the engine's parameters with `normal @ parameters`."""

    @abstractmethod
    def loglik(self, deviance: float) -> float:
        """The log-likelihood as it is reported. R's glm takes its dispersion from the deviance."""

    def refit(self, problem: Problem) -> "Solution":
        """The same estimator on another model of these rows."""
        return self.method.solve(problem, self.errors)

    @property
    def at_maximum_likelihood(self) -> "Solution":
        """The fit whose likelihood can be compared with that of other models: this one, unless it is by REML."""
        return self

    @property
    def held_constants(self) -> Array:
        """The positions of those that a model with group effects holds on a boundary."""
        return np.empty(0, np.int64)

    @property
    def points(self) -> int:
        """The number of quadrature points: 1 for Laplace's approximation, and 0 without group-level terms."""
        return 0

    @property
    def has_pearson_dispersion(self) -> bool:
        """Whether a dispersion is estimated as R's glm does it. Beside group effects it is fitted with the rest."""
        return self.problem.family.estimates_dispersion and not self.points

    @property
    def has_likelihood_ratio(self) -> bool:
        """Whether terms can be tested by refitting. If not, their tests are Wald's."""
        return self.errors.uses_likelihood and not self.problem.model.spec.smooths

    @property
    def maximal_loglik(self) -> float:
        """The log-likelihood with any dispersion at its maximum, which is not where R reports the gamma's."""
        return self.statistics.loglik

    def total(self, kernel: Kernel, parameters: Array | None = None) -> Array:
        """A kernel's totals over the rows, by default at the maximum."""
        at = self.parameters[: self.problem.parameter_table.size] if parameters is None else parameters
        return sum_kernel(self.batches, kernel, at).totals

    @cached_property
    def counts(self) -> ParameterCounts:
        problem, free = self.problem, self.problem.identified.free
        count = int(np.count_nonzero(free)) + len(self.parameters) - len(free)
        constants = 0 if self.points else sum(each.kind != "coefficient" for each in problem.family.constants)
        df_resid = residual_degrees(problem.family, problem.data_summary.nobs, count, count - constants)
        return ParameterCounts(count, df_resid)

    @cached_property
    def totals(self) -> Array:
        """The deviance, Pearson's statistic, and the number of rows that have more than one trial."""
        return self.total(self.problem.likelihood.fit_statistics())

    @property
    def dispersion(self) -> float:
        if not self.has_pearson_dispersion:
            return 1.0
        return float(self.totals[1] / self.counts.df_resid) if self.counts.df_resid > 0 else math.nan

    @cached_property
    def statistics(self) -> Statistics:
        problem, family, (deviance, pearson, several) = self.problem, self.problem.family, self.totals.tolist()
        loglik = math.nan if family.is_quasi else self.loglik(deviance)
        dispersion = self.dispersion if family.dispersion is None else math.nan
        if self.points:
            deviance = -2 * loglik
            if family.estimates_dispersion:
                dispersion = math.exp(self.parameters[problem.parameter_table.constants[0]] / family.dispersion_slope)
        elif family.classical:
            deviance = max(deviance, 0.0)
        nobs = problem.data_summary.nobs
        return Statistics(nobs, *self.counts, loglik, deviance, pearson, dispersion, several > 0, self.points)

    @cached_property
    def null_deviance(self) -> float:
        return math.nan


def residual_degrees(family: Family, nobs: Any, parameters: float, coefficients: float) -> Any:
    """The residual degrees of freedom. As in R, a family of `glm` spends none on its constants."""
    columns = len(family.form.categories) - 1 if family.is_categorical and family.form.counts else 1
    return nobs * columns - (coefficients if family.classical else parameters)


def check_identified(problem: Problem, variances: Callable[[], Array]) -> None:
    """Refuse a fit whose likelihood is all but flat in a parameter that the family marks as weak."""
    for position, parameter in problem.parameter_table.constant_parameters.items():
        if parameter.weak and not variances()[position] < 1:
            raise FitError(f"The likelihood is too flat to estimate {parameter.name}. {parameter.weak}")
