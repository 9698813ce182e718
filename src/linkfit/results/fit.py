"""The result of `lf.fit`."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.engines.maximum import INFINITE
from linkfit.errors import FitError, check_choice
from linkfit.inference import comparisons, diagnostics, hypotheses, profiles
from linkfit.inference.estimate import Draws, Estimate, spreads
from linkfit.inference.hypotheses import Combination, Test
from linkfit.inference.multilevel import Multilevel
from linkfit.inference.single_level import SingleLevel
from linkfit.inference.solution import Options, Solution, Statistics
from linkfit.model.layout import Name, name_index
from linkfit.model.rows import Omissions
from linkfit.numerics.types import Array
from linkfit.present import summaries
from linkfit.present.summary import Summary
from linkfit.results import notes
from linkfit.results.base import Result, threaded
from linkfit.results.long_tables import long_table


class Fit(Result):
    """A model fitted by maximum likelihood. `summary()` shows it; `coef`, `se` and `tidy()` give its numbers."""

    converged = True  # a fit that does not converge raises FitError
    _simulated_groups = "new"

    def __init__(
        self, estimate: Estimate, options: Options, nobs: float, omitted: Omissions, solution: Solution | None
    ):
        """Without a solution, the caller sets `_statistics`, `_remarks` and `null_deviance`."""
        super().__init__(estimate, nobs, omitted, solution.problem if solution else None)
        self._estimate, self._options, self._stored_solution = estimate, options, solution

    def _solution(self, purpose: str) -> Solution:
        problem = self._rows_for(purpose)
        if self._stored_solution is None:  # loaded from a file, with its rows
            from linkfit.storage.rows import solve_again

            self._stored_solution = solve_again(self, problem)
        return self._stored_solution

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self._model.layout.index, name=name)

    # Estimates

    @property
    def coef(self) -> pd.Series:
        """The coefficients: NaN if aliased, and ±inf (NaN if of either sign) if separated."""
        return self._series(self._estimate.coefficients, "estimate")

    @property
    def se(self) -> pd.Series:
        """The standard errors."""
        return self._series(self._estimate.standard_errors, "se")

    @property
    def statistic(self) -> pd.Series:
        """Each coefficient over its standard error: t if the dispersion is estimated, else z."""
        return (self.coef / self.se).rename("statistic")

    @property
    def pvalue(self) -> pd.Series:
        """Two-sided p-values of the Wald tests."""
        return self._series(self._estimate.pvalues(self.statistic.to_numpy()), "pvalue")

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance."""
        index = self._model.layout.index
        return pd.DataFrame(self._estimate.coefficient_covariance(), index, index)

    @property
    def separated(self) -> list[Name]:
        """The coefficients that have no finite estimate."""
        return [self._model.layout.names[i] for i in np.flatnonzero(self._estimate.limits() != 0)]

    @property
    def aux(self) -> dict[str, float]:
        """The family's own parameters, such as `theta` or `sigma`."""
        found = self._estimate.parameters[self._model.layout.own]
        own = [math.inf if value == INFINITE else value for value in found]
        reported = self.family.own_parameters([0.0] * len(self.family.linear) + own)
        return {name: float(value) for name, value in reported.items()}

    def tidy(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """The coefficient table: `estimate`, `se`, `statistic`, `pvalue`, `lower`, `upper`.

        With `exponentiate`, the estimate and its limits become odds or rate ratios; `se` stays on the log scale.
        """
        table = pd.concat([self.coef, self.se, self.statistic, self.pvalue, self.confint(level)], axis=1)
        return exponentiated(table) if exponentiate else table

    @threaded
    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[Name] | str | None = None
    ) -> pd.DataFrame:
        """Intervals (`lower`, `upper`) for the coefficients, or for those in `names`.

        `method="profile"` inverts the likelihood-ratio test. It is better in small samples, and gives
        a separated coefficient its one finite limit. It rests on the model, whatever `cov=` was.
        """
        check_choice("method", method, ("wald", "profile"))
        layout, estimate = self._model.layout, self._estimate
        numbers = hypotheses.chosen_numbers(layout, names)
        if method == "profile":
            limits = profiles.profile_limits(self._solution("A profile"), numbers.tolist(), level)
        else:
            reach = estimate.reach(level) * estimate.standard_errors[numbers]
            limits = estimate.coefficients[numbers, None] + np.multiply.outer(reach, [-1, 1])
        return pd.DataFrame(limits, layout.index[numbers], ["lower", "upper"])

    def contrast(
        self, expression: Combination | Sequence[Combination], *, level: float = 0.95, exponentiate: bool = False
    ) -> Any:
        """A linear combination of coefficients, such as `"a - b"` or `{"a": 1, "b": -1}`, with the columns of `tidy`.

        One combination gives a Series, and a list of them a DataFrame. A pair is written `general / write`.
        """
        labels, weights, constants = hypotheses.read_combinations(expression, self._model.layout.names)
        values, covariance = hypotheses.linear_estimates(self._estimate, weights, constants)
        se = np.sqrt(covariance.diagonal())
        reach = self._estimate.reach(level) * se
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
            statistic = values / se
        columns = {"estimate": values, "se": se, "statistic": statistic, "pvalue": self._estimate.pvalues(statistic)}
        table = pd.DataFrame(columns | {"lower": values - reach, "upper": values + reach}, labels)
        table = exponentiated(table) if exponentiate else table
        return table if isinstance(expression, list | tuple) or len(table) > 1 else table.iloc[0]

    # Group-level terms

    @property
    def varcomp(self) -> pd.Series:
        """The standard deviations and correlations of the group effects."""
        pairs = zip(self._model.groupings, self._estimate.groups, strict=True)
        found = {
            name: value for g, own in pairs for name, value in zip(g.spread_names(), spreads(g, own.root), strict=True)
        }
        return pd.Series(found, name="estimate", dtype=float)

    @threaded
    def varcomp_intervals(self, level: float = 0.95, method: str = "profile") -> pd.DataFrame:
        """`varcomp` with `se`, `lower` and `upper`. "wald" works on log sd and Fisher's z, and needs no rows."""
        check_choice("method", method, ("wald", "profile"))
        values, groups = self.varcomp, self._estimate.groups
        se = np.concatenate([[], *(group.spread_se for group in groups)])
        is_sd = np.array([name.startswith("sd") for name in values.index], bool)
        if method == "profile" and groups:
            solution = self._solution("A profile")
            assert isinstance(solution, Multilevel)
            each = [(f, i) for f, group in enumerate(groups) for i in range(len(group.spread_se))]
            limits = np.array([profiles.spread_limits(solution, f, i, level) for f, i in each]).T
        else:
            x, reach = values.to_numpy(), np.multiply.outer([-1, 1], self._estimate.reach(level) * se)
            with np.errstate(all="ignore"):
                limits = np.where(is_sd, x * np.exp(reach / x), np.tanh(np.arctanh(x) + reach / (1 - x * x)))
            limits[:, ~(se > 1e-9 * abs(x))] = np.nan
        return pd.DataFrame(
            {
                "estimate": values,
                "se": np.where(se > 1e-9 * abs(values), se, np.nan),
                "lower": limits[0],
                "upper": limits[1],
            }
        )

    @property
    def ranef(self) -> dict[str, pd.DataFrame]:
        """For each grouping factor, the conditional modes of its effects: levels by terms."""
        return self._by_level([group.modes.T for group in self._estimate.groups])

    @property
    def ranef_sd(self) -> dict[str, pd.DataFrame]:
        """The conditional standard deviations that go with `ranef`."""
        return self._by_level([np.sqrt(group.variances.diagonal()) for group in self._estimate.groups])

    # Measures of fit

    @cached_property
    @threaded
    def _statistics(self) -> Statistics:
        return self._solution("This").statistics

    @cached_property
    @threaded
    def _remarks(self) -> list[str]:
        """What the summary says that only the rows can tell."""
        return notes.remarks(self._solution("This"))

    @cached_property
    @threaded
    def null_deviance(self) -> float:
        """The deviance with only the intercepts and offsets. NaN for a multilevel model."""
        return self._solution("This").null_deviance

    @property
    def loglik(self) -> float:
        """The log-likelihood with all its constants; NaN for a quasi family."""
        return self._statistics.loglik

    @property
    def aic(self) -> float:
        """-2 `loglik`, plus 2 for every estimated parameter. `lf.compare` tabulates it."""
        return 2 * self._statistics.parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """-2 `loglik`, plus log(`nobs`) for every estimated parameter."""
        return math.log(self.nobs) * self._statistics.parameters - 2 * self.loglik

    @property
    def deviance(self) -> float:
        """As R's `glm` has it, or else -2 `loglik`."""
        return self._statistics.deviance

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return int(self._statistics.df_resid)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate where the family has one, and otherwise 1."""
        return self._statistics.dispersion

    @threaded
    def summary(self) -> Summary:
        """The coefficient table and measures of fit, with the event modelled, references and rows left out."""
        return summaries.of_fit(self)

    # Tests

    def overdispersion(self) -> Test:
        """Pearson's X² against the upper tail of χ² on `df_resid`, with `ratio` = X² / df."""
        return diagnostics.overdispersion_test(self.family, self._statistics)

    def wald(self, hypothesis: Combination | Sequence[Combination]) -> Test:
        """Test `"a = b"`, `"a = b = 0"` or a list of such: χ² if the dispersion is known, else F.

        A vector of weights, or a matrix with one in each row, tests that those sums of the coefficients are 0.
        """
        return hypotheses.wald_test(
            self._estimate, *hypotheses.read_combinations(hypothesis, self._model.layout.names)[1:]
        )

    @threaded
    def drop1(self) -> pd.DataFrame:
        """For each term that no interaction contains, the test of dropping it: likelihood ratio, or F."""
        return _tabulated(comparisons.single_deletions(self._solution("drop1()")))

    @threaded
    def proportional_odds(self) -> pd.DataFrame:
        """Likelihood-ratio tests that free each term's slope alone, and all of them ("overall").

        For a term that fails, refit with `Ordinal(nonparallel=[term])`.
        """
        return _tabulated(comparisons.proportional_odds_tests(self._solution("proportional_odds()")))

    # Rows

    def _at_estimates(self, purpose: str) -> tuple[Array, Partitions[Batch]]:
        return self._estimate.parameters, self._solution(purpose).batches

    @property
    def robust_weights(self) -> pd.Series:
        """How much each row counted in a Student t or robit fit. An ordinary row is near 1, an outlier near 0."""
        if not diagnostics.is_robust(self.family):
            raise FitError("Only family='student_t' and link=lf.Robit() discount rows. See influence() for the others.")
        solution = self._solution("robust_weights")
        weights = partial(diagnostics.by_row, solution.problem.likelihood, "discount", self._estimate.parameters)
        return self._by_row(solution.problem, solution.batches.map(weights), None, "weight")

    def _influence_measures(self) -> "partial[Array]":
        """From a batch of the rows, their leverages and Cook's distances."""
        solution = self._solution("influence()")
        if not isinstance(solution, SingleLevel):
            raise FitError("influence() is for models without group-level terms. See residuals() and ranef instead.")
        likelihood = solution.problem.likelihood
        count = solution.counted[0] - len(likelihood.everything) + len(likelihood.inferred)
        return partial(
            diagnostics.influences, likelihood, solution.parameters, solution.inverse, solution.dispersion * count
        )

    @threaded
    def influence(self) -> pd.DataFrame:
        """`leverage` and `cooks_distance` for the rows used, and a robust fit's `weight`."""
        solution, measures = self._solution("influence()"), self._influence_measures()
        table = self._by_row(solution.problem, solution.batches.map(measures), ["leverage", "cooks_distance"], "")
        return table.assign(weight=self.robust_weights.to_numpy()) if diagnostics.is_robust(self.family) else table

    def poisson_table(self) -> pd.DataFrame:
        """The long table of the Poisson form: each `row` and `category`, its `count`, and the predictors."""
        if self.family.log_linear() is None:
            raise FitError("Only the multinomial logit and paired comparisons have a Poisson form.")
        return long_table(self._rows_for("poisson_table()"))

    def _simulation_draws(self, count: int, rng: np.random.Generator) -> Draws:
        return self._estimate.draws().take(np.zeros(count, int))


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        return table.assign(**{name: np.exp(table[name]) for name in ("estimate", "lower", "upper")})


def _tabulated(tests: dict[Name, Test]) -> pd.DataFrame:
    columns = {name: [getattr(test, name) for test in tests.values()] for name in ("statistic", "df", "pvalue")}
    return pd.DataFrame(columns, name_index(list(tests)))
