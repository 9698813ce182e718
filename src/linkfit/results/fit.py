"""The numbers of `lf.fit`: beside its estimates, its tests and how each row fares."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.errors import FitError, OptionError, check_choice
from linkfit.inference.checking import diagnostics, group_influence
from linkfit.inference.estimate import Draws
from linkfit.inference.estimators.multilevel import MultilevelSolution
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.inference.testing import comparisons, hypotheses, overdispersion, term_tests
from linkfit.inference.testing.hypotheses import Combination, Test
from linkfit.inference.testing.overdispersion import Verdict
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.results.base import threaded
from linkfit.results.estimates import FitEstimates
from linkfit.results.long_tables import long_table
from linkfit.results.margins import Margins


class FitResult(FitEstimates):
    """The numbers of a model fitted by maximum likelihood."""

    # Tests

    @cached_property
    @threaded
    def overdispersion_verdict(self) -> Verdict | None:
        """The p-value and method of the default `overdispersion()`, if the rows can show any."""
        return overdispersion.judge_overdispersion(self.solution("overdispersion()"))

    def overdispersion(self, test: str | None = None) -> Test:
        """Whether the counts vary more than the model allows: Pearson's X² on `df_resid`, with `ratio` = X² / df.

        The default `pvalue` holds its level however small the expected counts are, and `method` names its test.
        `test="pearson"` gives the textbook's upper tail of χ², which needs large counts.
        """
        check_choice("test", test, (None, "pearson"))
        overdispersion.check_testable(self.family, self.measures)
        return overdispersion.overdispersion_test(self.measures, None if test else self.overdispersion_verdict)

    def wald(self, hypothesis: Combination | Sequence[Combination] | None = None) -> Test:
        """Test `"a = b"`, `"a = b = 0"`, a term's name or a list of such: F where the coefficients have t, else χ².

        A vector of weights, or a matrix with one in each row, tests that those sums of the coefficients are 0.
        With no hypothesis it tests all the terms at once, which in a linear model is the overall F.
        """
        if hypothesis is None:
            return term_tests.overall_test(self.estimate)
        return term_tests.joint_test(self.estimate, hypothesis)

    @threaded
    def anova(self, type: int = 2) -> pd.DataFrame:
        """A Wald test of each term: `statistic`, `df`, `df_resid`, `pvalue`. It is χ² where `df_resid` is inf, else F.

        Type 2 tests a term after all the others but the interactions that contain it. Type 3 tests it averaged over
        the levels of the factors that it interacts with, whatever their references, and at 0 of any numbers.
        """
        check_choice("type", type, (2, 3))
        return self._with_smooths(term_tests.term_tests(self.estimate, type))

    @threaded
    def drop1(self) -> pd.DataFrame:
        """For each term that no interaction contains, the test of dropping it.

        It is by likelihood ratio (of maximum-likelihood fits), or F. Under a sandwich or with smooths it is Wald's.
        """
        return self._with_smooths(comparisons.single_deletions(self.solution("drop1()")))

    def _with_smooths(self, tests: dict[Name, Test]) -> pd.DataFrame:
        df_resid = self.estimate.covariance.df.value
        smooths: dict[Name, Test] = {each.name: Test("Smooth", *each[2:], df_resid) for each in self.smooth_tests}
        return hypotheses.tabulate_tests({**tests, **smooths})

    @threaded
    def proportional_odds(self) -> pd.DataFrame:
        """Tests that free each term's slope alone, and all of them ("overall").

        They are by likelihood ratio or, under a sandwich, Wald's. For a term that fails, refit
        with `Ordinal(nonparallel=[term])`.
        """
        return hypotheses.tabulate_tests(comparisons.proportional_odds_tests(self.solution("proportional_odds()")))

    # Rows

    def _at_estimates(self, purpose: str) -> tuple[Array, Partitions[Batch]]:
        return self.estimate.parameters, self.solution(purpose).batches

    @property
    def robust_weights(self) -> pd.Series:
        """How much each row counted in a Student t or robit fit. An ordinary row is near 1, an outlier near 0."""
        if not self.family.is_robust:
            raise FitError("Only family='student_t' and link=lf.Robit() discount rows. See influence() for the others.")
        solution = self.solution("robust_weights")
        weights = partial(diagnostics.by_row, solution.problem.likelihood, "discount", self.estimate.parameters)
        return self._by_row(solution.problem, solution.batches.map(weights), None, "weight")

    def influence_measures(self) -> "partial[Array]":
        """From a batch of the rows, their leverages and Cook's distances."""
        solution = self.solution("influence()")
        if not isinstance(solution, SingleLevelSolution):
            raise FitError("influence() is not available for this kind of fit. See residuals() instead.")
        likelihood = solution.problem.likelihood
        return partial(
            diagnostics.influences,
            likelihood,
            solution.parameters,
            solution.inverse,
            solution.dispersion * solution.covered,
            self.model.spec.roles.sampling_weights is not None,
        )

    @threaded
    def influence(self, by: str | None = None) -> pd.DataFrame:
        """`leverage` and `cooks_distance` for the rows used, and a robust fit's `weight`.

        `by` names a grouping factor. Each of its levels then has its `rows`, their total `leverage`, and the
        `cooks_distance` by which the coefficients would move without them.
        """
        solution = self.solution("influence()")
        if by is not None:
            if not isinstance(solution, MultilevelSolution):
                raise OptionError(f"influence(by=) is for a model with a group-level term such as (1 | {by}).")
            return group_influence.group_influence(solution, by)
        if isinstance(solution, MultilevelSolution):
            measures: Iterable[Array] = [group_influence.row_influence(solution)]
        else:
            measures = solution.batches.map(self.influence_measures())
        table = self._by_row(solution.problem, measures, ["leverage", "cooks_distance"], "")
        return table.assign(weight=self.robust_weights.to_numpy()) if self.family.is_robust else table

    @threaded
    def check(self, n: int = 400, seed: Any = 0, **statistics: Callable[[Array], float]) -> pd.DataFrame:
        table = super().check(n, seed, **statistics)
        if "zeros" in table.index and "zeros" not in statistics:
            table.loc["zeros"] = overdispersion.zeros_given_estimates(self.solution("check()")) or table.loc["zeros"]
        return table

    check.__doc__ = Margins.check.__doc__

    def poisson_table(self) -> pd.DataFrame:
        """The long table of the Poisson form: each `row` and `category`, its `count`, and the predictors."""
        if self.family.log_linear() is None:
            raise FitError("Only the multinomial logit and paired comparisons have a Poisson form.")
        return long_table(self.require_rows("poisson_table()"))

    def simulation_draws(self, count: int, rng: np.random.Generator) -> Draws:
        """The estimates themselves, once for each of `count` simulated data sets."""
        return self.estimate.draws().take(np.zeros(count, int))
