"""The numbers of `lf.fit` under a penalty."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions
from linkfit.engines.newton import Search
from linkfit.errors import FitError
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators.solution import Estimator, ParameterCounts, Solution
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.model.omissions import Omissions
from linkfit.numerics.types import Array
from linkfit.results.base import Result, refusal
from linkfit.results.fit import FitResult
from linkfit.shrinkage.penalty import ElasticNet
from linkfit.shrinkage.solution import (
    NO_ERRORS,
    PenalizedLikelihood,
    PenalizedSolution,
    StrengthPath,
    as_maximum,
    in_engines_form,
)


class PenalizedResult(FitResult):
    """The numbers of a fit under the elastic net."""

    def __init__(
        self,
        estimate: Estimate,
        estimator: Estimator,
        nobs: float,
        omitted: Omissions,
        solution: PenalizedSolution | None,
        path: StrengthPath | None = None,
    ):
        """Without a solution, the caller gives the path."""
        super().__init__(estimate, estimator, nobs, omitted, solution)
        found = path if solution is None else solution.path
        assert found is not None and isinstance(estimator.method, PenalizedLikelihood)
        self.strength_path: StrengthPath = found
        self.penalty: ElasticNet = estimator.method.penalty

    @property
    def strength(self) -> float:
        """The penalty's strength: as it was given, or the one with the least cross-validated deviance."""
        return self.strength_path.strength

    @property
    def path(self) -> pd.DataFrame:
        """Each `strength` tried, its `nonzero` penalized coefficients, and its `cv_deviance` with `cv_se`."""
        return self.strength_path.table.copy()

    @property
    def path_coef(self) -> pd.DataFrame:
        """The coefficients at each strength of the path."""
        coefficients, final = self.strength_path.coefficients.toarray(), self.estimate.coefficients
        coefficients = np.where(np.isfinite(final), coefficients, final)
        return pd.DataFrame(coefficients, pd.Index(self.path["strength"]), self.model.parameter_table.index)

    @property
    def aic(self) -> float:
        """NaN: penalized fits are compared by their deviance on rows that were held out."""
        return math.nan

    bic = maximal_loglik = aic
    overdispersion_verdict = None

    @property
    def aux_covariance(self) -> Array:
        return np.full((len(self.family.constants),) * 2, np.nan)

    @aux_covariance.setter
    def aux_covariance(self, saved: Array) -> None:
        """A model file has only NaN for it too."""

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        if options.interval is not None:
            raise FitError(NO_ERRORS)
        return super()._predictions(data, options)

    wald = drop1 = anova = proportional_odds = overdispersion = refusal(NO_ERRORS)
    check = Result.check  # by simulation alone, with no allowance for the estimates' errors

    def solution(self, purpose: str = "This") -> Solution:
        """A loaded fit joins its saved estimates to its rows, and fits nothing again."""
        problem, estimate = self.require_rows(purpose), self.estimate
        if self._stored_solution is None:
            parameters, table = estimate.parameters.copy(), problem.parameter_table
            parameters[table.constants[np.array([each.is_dispersion for each in self.family.constants], bool)]] = 0
            batches = problem.raw.map(partial(in_engines_form, estimate))
            maximum = as_maximum(parameters, Search(estimate.estimated), batches, estimate)
            count = partial(float, self.measures.parameters)
            self._stored_solution = PenalizedSolution(
                problem, *self.estimator, maximum, estimate, self.strength_path, count
            )
            self._stored_solution.counts = ParameterCounts(self.measures.parameters, self.measures.df_resid)
        return self._stored_solution
