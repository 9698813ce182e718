"""Hierarchical abilities from rows in sets, by Laplace's approximation.

The multilevel engine differentiates a row's likelihood, and a set's is no sum over rows. But with one spread and no
other parameter, a search along that spread is all there is to do.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy

from linkfit.data.partitions import Whole
from linkfit.design.design import Batch, Design
from linkfit.design.sets import SetBatch, set_kernel
from linkfit.engines.covariances import Covariance, DenseCovariance
from linkfit.engines.newton import Ascent, Point, Search, newton
from linkfit.errors import FitError
from linkfit.inference.estimate import Estimate, GroupEstimate, JointEffects
from linkfit.inference.estimators.solution import CovarianceEstimator, Method, Solution
from linkfit.linalg.factorizations import Cholesky
from linkfit.linalg.information import Dense
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.grouping import group_matrices

_SMALLEST, _LARGEST = 1e-3, 50.0  # the spreads between which the search looks
_PRECISION = 1e-5  # of the spread's logarithm
_DIFFERENCE = 0.02  # the step, as a share of the spread, from which the curvature is measured
_MODE_TOLERANCE = 1e-12  # tight, since the curve is differenced
_LIMIT_PRECISION = 1e-5  # of a profile limit


class SpreadCurve:
    """The log-likelihood of the spread, with the abilities integrated out."""

    def __init__(self, problem: Problem):
        batch = problem.batches.part
        assert isinstance(batch, SetBatch)
        matrices, _ = group_matrices(problem.model.grouped(problem.rows.part), batch.design.rows, [0])
        self.players = SetBatch.of(Batch(Design(matrices), batch.data), batch.codes)
        self._abilities = np.zeros(self.players.design.size)  # the last found, from which each search starts

    def mode(self, sd: float) -> Ascent:
        """Of the abilities over their spread, whose prior is standard normal."""

        def objective(u: Array) -> Point:
            (value,), slopes, information, _ = self.players.sums(set_kernel(2), sd * u)
            return Point(value - 0.5 * u @ u, sd * slopes - u, Dense(sd * sd * information.matrix + np.eye(len(u))))

        start = self._abilities / sd if sd > 10 * _SMALLEST else 0 * self._abilities
        ascent = newton(objective, start, Search(np.ones(len(start), bool), tolerance=_MODE_TOLERANCE, patient=True))
        if not ascent.converged:
            raise FitError("The abilities did not converge. Use method='bayes'.")
        self._abilities = sd * ascent.parameters
        return ascent

    def __call__(self, sd: float) -> float:
        ascent = self.mode(sd)
        return ascent.value - 0.5 * ascent.solver.logdet()  # type: ignore[union-attr]


class PooledChoices(Method):
    """Maximum likelihood for the spread of abilities in Plackett and Luce's model."""

    name, title = "ml", "maximum likelihood"

    def solve(self, problem: Problem, errors: CovarianceEstimator) -> Solution:
        curve = SpreadCurve(problem)
        found = scipy.optimize.minimize_scalar(
            lambda x: -curve(math.exp(x)), bounds=np.log([_SMALLEST, _LARGEST]), options={"xatol": _PRECISION}
        )
        value, sd = max((-found.fun, math.exp(found.x)), (curve(0.0), 0.0))
        if sd > 0.99 * _LARGEST:
            raise FitError("The contests all agree so well that the spread has no estimate. Use method='bayes'.")
        return PooledSolution(problem, self, errors, curve, sd, value)


@dataclass(eq=False)
class PooledSolution(Solution):
    """The maximum of a `SpreadCurve`, with the abilities' modes there."""

    problem: Problem
    method: Method
    errors: CovarianceEstimator
    curve: SpreadCurve
    sd: float
    value: float

    def __post_init__(self) -> None:
        self.parameters, self.mode, batch = np.array([self.sd]), self.curve.mode(self.sd), self.problem.batches.part
        shifts = self.curve.players.design.predictors(self.sd * self.mode.parameters)
        self.batches = Whole(replace(batch, design=batch.design.shifted(shifts)))

    @property
    def points(self) -> int:
        return 1

    def loglik(self, deviance: float) -> float:
        return self.value

    @cached_property
    def model_covariance(self) -> Covariance:
        return DenseCovariance(np.empty((0, 0)))

    @cached_property
    def estimate(self) -> Estimate:
        sd, curvature, identified = self.sd, self.mode.point.information.matrix, self.problem.identified
        factor, step = Cholesky.of(curvature), _DIFFERENCE * sd
        assert factor is not None
        bend = (2 * self.value - self.curve(sd + step) - self.curve(sd - step)) / step**2 if sd else math.nan
        group = GroupEstimate(
            np.array([[sd]]),
            np.array([sd]),
            sd * self.mode.parameters[None],
            np.empty((1, len(curvature), 0)),
            sd * sd * factor.inverse.diagonal()[None, None],
            np.array([bend**-0.5 if bend > 0 else math.nan]),
        )
        joint = JointEffects(
            partial(Cholesky, factor.lower),
            partial(scipy.sparse.csr_array, curvature),
            np.arange(len(curvature)),
            [group],
        )
        found = (self.problem.model, identified.basis, identified.free, None)
        return Estimate(*found, np.empty(0), self.model_covariance, [group], joint=joint)

    def profile_limits(self, level: float) -> Array:
        """The spreads whose likelihood is not rejected at this level, as one row of two limits."""
        floor = self.value - 0.5 * scipy.stats.chi2.ppf(level, 1)

        def limit(far: float) -> float:
            if self.curve(far) < floor:
                return scipy.optimize.brentq(lambda sd: self.curve(sd) - floor, self.sd, far, xtol=_LIMIT_PRECISION)
            return far

        upper = limit(_LARGEST)
        return np.array([[limit(0.0), upper if upper < _LARGEST else math.inf]])

    def constrained(self, start: Array, normal: Array, separated: bool = False) -> Ascent:
        raise FitError("Hierarchical abilities are not coefficients, so they have no profile.")

    def covariance_with(self, normal: Array) -> Array:
        return normal
