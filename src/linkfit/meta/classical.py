"""The methods that fit the normal model to independent studies, and Knapp and Hartung's errors."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import scipy

from linkfit.data.partitions import Whole
from linkfit.design.design import Batch
from linkfit.engines.covariances import Covariance, DenseCovariance
from linkfit.engines.degrees_of_freedom import DegreesOfFreedom
from linkfit.engines.newton import Ascent
from linkfit.errors import OptionError
from linkfit.inference.estimate import Estimate, GroupEstimate, JointEffects
from linkfit.inference.estimators.multilevel import MarginalLikelihood
from linkfit.inference.estimators.solution import CovarianceEstimator, Method, Solution
from linkfit.linalg.factorizations import Elimination
from linkfit.meta.normal import NormalModel
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class WeightedMean(Method):
    """Find τ² as `NormalModel.tau2` does for this method's name, and weigh each study by 1 / (variance + τ²)."""

    is_random: ClassVar[bool] = True  # τ² is estimated, rather than taken as 0

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> "WeightedSolution":
        batch, free = problem.batches.part, problem.identified.free
        columns = [batch.design.predictors(unit)[0] for unit in np.eye(len(free))[free]]
        effects, precisions = (np.broadcast_to(column, batch.design.rows) for column in batch.data[:2])
        model = NormalModel(effects, 1 / precisions, np.array(columns).reshape(-1, len(effects)))
        tau2 = model.tau2(self.name)
        return WeightedSolution(problem, self, errors, model, tau2, *self.regression(model, tau2))

    def regression(self, model: NormalModel, tau2: float) -> tuple[Array, Array]:
        """The coefficients and their covariance."""
        return model.regression(tau2)

    def check_profile(self, problem: Problem) -> None:
        if self.name != "ml":
            raise OptionError("A profile interval of a meta-analysis needs method='ml'. Use method='wald'.")


class NormalLikelihood(WeightedMean):
    """τ² at the highest peak of the likelihood."""

    name, title = "ml", "maximum likelihood"


class RestrictedNormalLikelihood(WeightedMean):
    """τ² at the highest peak of the restricted likelihood."""

    name, title = "reml", "restricted maximum likelihood"
    is_restricted = True


class DerSimonianLaird(WeightedMean):
    """τ² at which Cochran's Q is as expected."""

    name, title = "dl", "DerSimonian and Laird's moments"


class PauleMandel(WeightedMean):
    """τ² at which the weighted sum of squares equals its degrees of freedom."""

    name, title = "pm", "Paule and Mandel's moments"


class InverseVariance(WeightedMean):
    """One effect for all the studies."""

    name, title = "common", "common effect, by inverse variance"
    is_random = False


class Peto(InverseVariance):
    """The same, for effects that are Peto's one-step log odds ratios."""

    name, title = "peto", "common effect, by Peto's method"


@dataclass(frozen=True)
class MantelHaenszel(InverseVariance):
    """A common effect that was pooled from the counts, which the rows of the normal model lack."""

    name, title = "mh", "common effect, by Mantel and Haenszel's method"

    estimate: float
    variance: float

    def regression(self, model: NormalModel, tau2: float) -> tuple[Array, Array]:
        return np.full(len(model.columns), self.estimate), self.variance * np.eye(len(model.columns))


WEIGHTED_MEANS = {
    kind.name: kind()
    for kind in (NormalLikelihood, RestrictedNormalLikelihood, DerSimonianLaird, PauleMandel, InverseVariance, Peto)
}


@dataclass(frozen=True)
class KnappHartung(CovarianceEstimator):
    """Scales the covariance by how much the studies scatter, and refers it to t, since τ² is only an estimate."""

    uses_likelihood = False

    @property
    def name(self) -> str:
        return "knha"

    def covariance(self, solution: Solution) -> Covariance:
        assert isinstance(solution, WeightedSolution)
        factor = solution.model.knapp_hartung(solution.tau2)
        return DenseCovariance(factor * solution.model_covariance.matrix, df=DegreesOfFreedom(solution.model.df))

    def describe(self) -> str:
        return "Standard errors are Knapp and Hartung's, with t on (studies − coefficients) degrees of freedom."


@dataclass(eq=False)
class WeightedSolution(Solution):
    """The normal model at one τ². `coefficients` and `inverse` are of the parameters that are not aliased."""

    problem: Problem
    method: WeightedMean
    errors: CovarianceEstimator
    model: NormalModel
    tau2: float
    coefficients: Array
    inverse: Array

    def __post_init__(self) -> None:
        free, batch = self.problem.identified.free, self.problem.batches.part
        self.fixed = np.zeros(len(free))
        self.fixed[free] = self.coefficients
        self.parameters = np.append(self.fixed, math.sqrt(self.tau2)) if self.method.is_random else self.fixed.copy()
        self.shrinkage = self.tau2 / (self.tau2 + self.model.variances)  # the share of a residual that is real
        self.modes = self.shrinkage * (self.model.effects - self.coefficients @ self.model.columns)
        self.batches = Whole(Batch(batch.design.shifted([self.modes]), batch.data))
        self.value = self.loglik(math.nan) - float(self.total(self.problem.likelihood.constant())[0])

    @property
    def points(self) -> int:
        return 1

    def loglik(self, deviance: float) -> float:
        if isinstance(self.method, MantelHaenszel):
            return math.nan
        return float(self.model.loglik(self.tau2, self.method.is_restricted))

    @cached_property
    def at_maximum_likelihood(self) -> Solution:
        is_already = self.method.name == "ml" or not self.method.is_random
        return self if is_already else NormalLikelihood().solve(self.problem, self.errors)

    @cached_property
    def model_covariance(self) -> DenseCovariance:
        free = self.problem.identified.free
        matrix = np.zeros((len(free), len(free)))
        matrix[np.ix_(free, free)] = self.inverse
        return DenseCovariance(matrix)

    @cached_property
    def estimate(self) -> Estimate:
        joint = self._study_effects()
        return Estimate.of(self.problem, None, self.fixed, self.errors.covariance(self), joint.groups, joint)

    def _study_effects(self) -> JointEffects:
        model, sd, count = self.model, math.sqrt(self.tau2), len(self.modes)
        response = np.zeros((1, count, len(self.fixed)))
        response[0][:, self.problem.identified.free] = (self.shrinkage * model.columns).T
        sd_se = model.tau2_se(self.tau2, self.method.name != "ml") / (2 * sd) if sd else math.nan
        group = GroupEstimate(
            root=np.array([[sd]]),
            spreads=np.array([sd]),
            modes=self.modes[None],
            response=response,
            variances=(self.shrinkage * model.variances)[None, None],
            spread_se=np.array([sd_se]),
        )
        precisions = 1 + self.tau2 / model.variances  # of the effects over their spread
        factorize = partial(Elimination.of, precisions[None, None], np.empty((count, 0)), np.empty((0, 0)))
        return JointEffects(factorize, partial(_diagonal, precisions), np.arange(count), [group])  # type: ignore[arg-type]

    # A profile of a coefficient is left to the engine of every multilevel model.

    @cached_property
    def _multilevel(self) -> Solution:
        return MarginalLikelihood(1).solve(self.problem, self.errors)

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        return self._multilevel.constrained(start, normal, separated)

    def covariance_with(self, normal: Array) -> Array:
        return self._multilevel.covariance_with(normal)


def _diagonal(values: Array) -> "scipy.sparse.csr_array":
    return scipy.sparse.diags_array(values, format="csr")
