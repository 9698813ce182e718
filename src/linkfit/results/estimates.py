"""The estimates of `lf.fit`, their errors, and its measures of fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit.errors import FitError, check_choice
from linkfit.inference.constants import reported_constants
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators.multilevel import MultilevelSolution
from linkfit.inference.estimators.smooth_tests import SmoothTest
from linkfit.inference.estimators.smooths import SmoothedSolution
from linkfit.inference.estimators.solution import Estimator, Solution, Statistics
from linkfit.inference.intervals import constant_errors, profiles, spread_intervals
from linkfit.inference.testing import hypotheses
from linkfit.inference.testing.hypotheses import Combination
from linkfit.inference.wald import exponentiated, two_sided_pvalues, wald_table
from linkfit.model.omissions import Omissions
from linkfit.model.parameter_table import Name
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.results import notes
from linkfit.results.base import threaded
from linkfit.results.margins import Margins

_SAME_DEVIANCE = 1e-5  # the gap, relative or absolute, between a saved fit and its refit


class FitEstimates(Margins):
    """What a fit found. `FitResult` adds the tests of its terms and the checks of its rows."""

    estimate: Estimate
    converged = True  # a fit that does not converge raises FitError
    _simulated_groups = "new"

    def __init__(
        self, estimate: Estimate, estimator: Estimator, nobs: float, omitted: Omissions, solution: Solution | None
    ):
        """Without a solution, the caller sets `measures`, `remarks` and `null_deviance`."""
        super().__init__(estimate, nobs, omitted, solution.problem if solution else None)
        self.estimator, self._stored_solution = estimator, solution

    def solution(self, purpose: str = "This") -> Solution:
        """The maximum with its rows, from which to test, profile or refit."""
        problem = self.require_rows(purpose)
        if self._stored_solution is None:  # loaded from a file, with its rows
            self._stored_solution = _solve_again(self, problem)
            self.problem = self._stored_solution.problem
        return self._stored_solution

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self.model.parameter_table.index, name=name)

    # Estimates

    @property
    def coef(self) -> pd.Series:
        """The coefficients: NaN if aliased, and ±inf (NaN if of either sign) if separated."""
        return self._series(self.estimate.coefficients, "estimate")

    @property
    def se(self) -> pd.Series:
        """The standard errors."""
        return self._series(self.estimate.standard_errors, "se")

    @property
    def statistic(self) -> pd.Series:
        """Each coefficient over its standard error: t, or z where `df` is infinite."""
        return (self.coef / self.se).rename("statistic")

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each coefficient's test and interval: infinite where they use z."""
        return self._series(self.estimate.coefficient_df, "df")

    @property
    def pvalue(self) -> pd.Series:
        """Two-sided p-values of the Wald tests."""
        return self._series(two_sided_pvalues(self.statistic.to_numpy(), self.estimate.coefficient_df), "pvalue")

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance."""
        index = self.model.parameter_table.index
        return pd.DataFrame(self.estimate.coefficient_covariance(), index, index)

    @property
    def separated(self) -> list[Name]:
        """The coefficients that have no finite estimate."""
        return self.estimate.separated

    @property
    def aux(self) -> dict[str, float]:
        """The family's own parameters, such as `theta` or `sigma`."""
        return reported_constants(self.estimate)

    @cached_property
    @threaded
    def aux_covariance(self) -> Array:
        """That of the family's own parameters, on the scale (mostly the logarithm) on which they are fitted."""
        if not self.family.constants:
            return np.empty((0, 0))
        return constant_errors.constants_covariance(self.solution("aux_intervals()"))

    def aux_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """`aux` with `se`, `lower` and `upper`. They are NaN for one that is fixed or at a limit.

        So they are under a sandwich for the families of R's `glm` and `glm.nb`, since it covers only the coefficients.
        """
        return constant_errors.constants_table(self.estimate, self.aux_covariance, level)

    @threaded
    def tidy(
        self, exponentiate: bool = False, level: float = 0.95, *, names: Sequence[Name] | str | None = None
    ) -> pd.DataFrame:
        """The coefficient table: `estimate`, `se`, `df`, `statistic`, `pvalue`, `lower`, `upper`.

        With `exponentiate`, the estimate, its error and its limits are those of an odds or rate ratio.
        `names` picks some coefficients, which beside several huge factors is far quicker than all of them.
        """
        estimate, index = self.estimate, self.model.parameter_table.index
        numbers = hypotheses.chosen_numbers(self.model.parameter_table, names)
        errors = estimate.standard_errors if names is None else estimate.errors_of(numbers)
        index = index if names is None else index[numbers]
        table = wald_table(estimate.coefficients[numbers], errors, estimate.coefficient_df[numbers], level, index)
        return exponentiated(table) if exponentiate else table

    @threaded
    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[Name] | str | None = None
    ) -> pd.DataFrame:
        """Intervals (`lower`, `upper`) for the coefficients, or for those in `names`.

        `method="profile"` inverts the likelihood-ratio test. It is better in small samples, and gives
        a separated coefficient its one finite limit. It rests on the likelihood, so a fit with a sandwich has none.
        """
        check_choice("method", method, ("wald", "profile"))
        table, estimate = self.model.parameter_table, self.estimate
        numbers = hypotheses.chosen_numbers(table, names)
        if method == "profile":
            limits = profiles.profile_limits(self.solution("A profile"), numbers.tolist(), level)
        else:
            reach = estimate.half_widths(numbers, level)
            limits = estimate.coefficients[numbers, None] + np.multiply.outer(reach, [-1, 1])
        return pd.DataFrame(limits, table.index[numbers], ["lower", "upper"])

    def contrast(
        self, expression: Combination | Sequence[Combination], *, level: float = 0.95, exponentiate: bool = False
    ) -> Any:
        """A linear combination of coefficients, such as `"a - b"` or `{"a": 1, "b": -1}`, with the columns of `tidy`.

        One combination gives a Series, and a list of them a DataFrame. A pair is written `general / write`.
        A reference level may be named, as in `"race[black] - race[white]"`, and counts as 0.
        """
        names, references = self.model.parameter_table.names, hypotheses.reference_names(self.model.parameter_table)
        labels, weights, constants = hypotheses.read_combinations(expression, names, references)
        values, covariance = hypotheses.linear_estimates(self.estimate, weights, constants)
        df = self.estimate.covariance.df.each(self.estimate.gradient(weights))
        table = wald_table(values, np.sqrt(self.estimate.covariance.checked(covariance.diagonal())), df, level, labels)
        table = exponentiated(table) if exponentiate else table
        return table if hypotheses.is_several(expression) or len(table) > 1 else table.iloc[0]

    @cached_property
    @threaded
    def smooth_tests(self) -> list[SmoothTest]:
        """What `smooths` tabulates, and a model file keeps."""
        solution = self.solution() if self.model.parameter_table.curves else None
        return solution.smooth_tests if isinstance(solution, SmoothedSolution) else []

    @property
    def smooths(self) -> pd.DataFrame:
        """For each smooth, its effective degrees of freedom (`edf`) and the test that it is 0 everywhere.

        `statistic` is χ² on `df` degrees of freedom, or F where the coefficients have t.
        """
        return pd.DataFrame(self.smooth_tests, columns=SmoothTest._fields).set_index("name").rename_axis(None)

    # Group-level terms

    @property
    def varcomp(self) -> pd.Series:
        """The standard deviations and correlations of the group effects."""
        values = (value for group in self.estimate.groups for value in group.spreads)
        found = {each.name: value for each, value in zip(self.model.spreads, values, strict=True)}
        return pd.Series(found, name="estimate", dtype=float)

    @threaded
    def varcomp_intervals(self, level: float = 0.95, method: str = "profile") -> pd.DataFrame:
        """`varcomp` with `se`, `lower` and `upper`.

        "profile" needs the rows, but a saved model keeps the 95% limits that its summary shows. "wald" works on
        log sd and Fisher's z, and gives NaN near the boundary, where those scales mislead. A model with smooths
        has no profile, and gives Wald's.
        """
        check_choice("method", method, ("wald", "profile"))
        if method == "wald" or not self.estimate.groups or self.model.spec.smooths:
            return self._spread_table(spread_intervals.wald_limits(self.estimate, level))
        if level == spread_intervals.USUAL and self.spread_profile is not None:
            return self._spread_table(self.spread_profile)
        return self._spread_table(self._profile_spreads(level))

    def _profile_spreads(self, level: float) -> Array:
        solution = self.solution("A profile")
        assert isinstance(solution, MultilevelSolution)
        return spread_intervals.profile_limits(solution, level)

    def _spread_table(self, limits: Array) -> pd.DataFrame:
        errors, (lower, upper) = spread_intervals.standard_errors(self.estimate), limits.T
        return pd.DataFrame({"estimate": self.varcomp, "se": errors, "lower": lower, "upper": upper})

    @cached_property
    @threaded
    def spread_profile(self) -> Array | None:
        """The spreads' 95% profile limits, if they are cheap to find."""
        solution = self.solution("A profile") if self.estimate.groups and self.problem else None
        return spread_intervals.cheap_profile_limits(solution) if isinstance(solution, MultilevelSolution) else None

    def spread_method(self, level: float = spread_intervals.USUAL) -> str:
        """The method of the spreads' intervals in summaries, reports and plots: the profile where it is cheap."""
        has_profile = self.spread_profile is not None and (level == spread_intervals.USUAL or self.problem is not None)
        return "profile" if has_profile else "wald"

    @property
    def ranef(self) -> dict[str, pd.DataFrame]:
        """For each grouping factor, the conditional modes of its effects: levels by terms."""
        return self._by_level([group.modes.T for group in self.estimate.groups])

    @property
    def ranef_sd(self) -> dict[str, pd.DataFrame]:
        """The conditional standard deviations that go with `ranef`."""
        return self._by_level([np.sqrt(group.variances.diagonal()) for group in self.estimate.groups])

    # Measures of fit

    @cached_property
    @threaded
    def measures(self) -> Statistics:
        """The log-likelihood, deviance and other measures of fit, as one record."""
        statistics = self.solution().statistics
        # A survey's weighted log-likelihood is that of no sample.
        return replace(statistics, loglik=math.nan) if self.model.spec.roles.is_survey else statistics

    @cached_property
    @threaded
    def remarks(self) -> list[str]:
        """What the summary says that only the rows can tell."""
        return notes.remarks(self.solution())

    @cached_property
    @threaded
    def null_deviance(self) -> float:
        """The deviance with only the intercepts and offsets. NaN for a multilevel model."""
        return self.solution().null_deviance

    @property
    def loglik(self) -> float:
        """The log-likelihood with all its constants; NaN for a quasi family and for a survey."""
        return self.measures.loglik

    @cached_property
    @threaded
    def maximal_loglik(self) -> float:
        """`loglik` at the maximum over every parameter, which that of a REML fit or a gamma fit is not.

        NaN for such a fit from an older model file, which did not keep it.
        """
        is_conventional = self.family.estimates_dispersion and not (
            self.measures.points or self.family.is_linear_normal
        )
        if math.isnan(self.loglik) or not (self.estimator.method.is_restricted or is_conventional):
            return self.loglik
        return math.nan if self.problem is None else self.solution().at_maximum_likelihood.maximal_loglik

    @property
    def _loglik_of_criteria(self) -> float:
        is_refitted = self.estimator.method.is_restricted and not math.isnan(self.maximal_loglik)
        return self.maximal_loglik if is_refitted else self.loglik

    @property
    def aic(self) -> float:
        """-2 `loglik`, plus 2 for every estimated parameter. A REML fit's is that of the maximum-likelihood fit."""
        return 2 * self.measures.parameters - 2 * self._loglik_of_criteria

    @property
    def bic(self) -> float:
        """As `aic`, with log(`nobs`) for every estimated parameter."""
        return math.log(self.nobs) * self.measures.parameters - 2 * self._loglik_of_criteria

    @property
    def deviance(self) -> float:
        """As R's `glm` has it, or else -2 `loglik`."""
        return self.measures.deviance

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom: a whole number, unless the model has smooths."""
        return self.measures.df_resid if self.model.spec.smooths else int(self.measures.df_resid)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate where the family has one, and otherwise 1."""
        return self.measures.dispersion

    @property
    def r_squared(self) -> Any:
        if self.family.is_linear_normal and self.family.estimates_dispersion and not self.model.groupings:
            return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan
        return super().r_squared

    r_squared.__doc__ = Margins.r_squared.__doc__


def _solve_again(fit: FitEstimates, problem: Problem) -> Solution:
    """The engine's state, which a file does not hold. The fit's own numbers stay the saved ones."""
    saved = fit.estimate
    solution = fit.estimator.solve(problem.in_basis(saved.basis, saved.estimated))
    if not np.isclose(
        solution.statistics.deviance, fit.deviance, rtol=_SAME_DEVIANCE, atol=_SAME_DEVIANCE, equal_nan=True
    ):
        raise FitError(
            f"The rows saved with this model now give a deviance of {solution.statistics.deviance:.8g}, not the saved "
            f"{fit.deviance:.8g}. Fit the model again."
        )
    return solution
