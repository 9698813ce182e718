"""What a review reports beside its pooled effect: subgroups, each study left out, and the effects of small studies."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
import scipy

from linkfit.errors import FitError
from linkfit.inference.wald import critical_value
from linkfit.meta.fitting import ResultClasses, analyse, reanalyse
from linkfit.meta.normal import NormalModel
from linkfit.meta.results import MetaEstimates
from linkfit.meta.small_studies import egger_test, missing_studies
from linkfit.meta.specification import modelled_studies
from linkfit.meta.studies import Studies
from linkfit.meta.synthesis import USUAL_LEVEL
from linkfit.progress import progress
from linkfit.results.base import threaded

_COLUMNS = ["estimate", "se", "lower", "upper", "tau2"]


def _pooled(result: MetaEstimates, level: float) -> list[float]:
    lower, upper = result.confint(level, names="mean_effect").iloc[0]
    return [result.coef["mean_effect"], result.se["mean_effect"], lower, upper, result.tau2]


class MetaResult(MetaEstimates):
    """The estimates of a meta-analysis, with the methods that analyse its studies again."""

    unsaved = ("leave_one_out",)

    @property
    def _classes(self) -> ResultClasses:
        raise NotImplementedError

    def _refitted(self, studies: Studies) -> MetaEstimates | None:
        """The same analysis of some of the studies, or None if they have no estimate of their own."""
        try:
            return reanalyse(studies, self.review.plan, self._classes) if studies.has_effect.any() else None
        except FitError:
            return None

    def subgroups(self, level: float = 0.95) -> pd.DataFrame:
        """Each level of `subgroup=` analysed alone: `estimate`, `se`, `lower`, `upper`, `sd_effect` and `studies`.

        `i_squared` is there too. A level that has no estimate of its own has NaN.
        """
        return self.subgroup_details(level)[[*_COLUMNS[:4], "sd_effect", "i_squared", "studies"]].astype(
            {"studies": int}
        )

    @threaded
    def subgroup_details(self, level: float = 0.95) -> pd.DataFrame:
        """`subgroups()` with each level's `tau2`, its Q test, and `z_se`, the error before Knapp and Hartung's."""
        if (name := self.review.plan.subgroup) is None:
            raise FitError("This meta-analysis has no subgroups. Pass subgroup= with the name of a column.")
        return self._table("subgroups", level, self._subgroups).rename_axis(name)

    def _subgroups(self, level: float) -> pd.DataFrame:
        studies, plan = self.require_studies("subgroups() at another level"), self.review.plan
        labels, rows = studies.frame["subgroup"].array, []
        for code in range(len(labels.categories)):
            chosen = studies.take(labels.codes == code)
            row: dict[str, float] = {"studies": len(modelled_studies(chosen, plan))}
            if (result := self._refitted(chosen)) is not None:
                model = result.approximation
                factor = model.knapp_hartung(result.tau2) if result.review.plan.test == "knha" else 1.0
                row |= dict(zip(_COLUMNS, _pooled(result, level), strict=True))
                row |= {"sd_effect": math.sqrt(result.between_variances()[1]), "z_se": row["se"] / math.sqrt(factor)}
                row |= {
                    "i_squared": result.i_squared,
                    **dict(zip(("q", "q_df", "q_pvalue"), result.cochran(), strict=True)),
                }
            rows.append(row)
        columns = [*_COLUMNS, "sd_effect", "z_se", "i_squared", "q", "q_df", "q_pvalue", "studies"]
        return pd.DataFrame(rows, labels.categories, columns, dtype=float)

    def subgroup_test(self) -> pd.Series:
        """The χ² test that the subgroups have one mean effect: `statistic`, `df` and `pvalue`."""
        table = self.subgroup_details(USUAL_LEVEL).dropna(subset="z_se")
        if len(table) < 2:
            return pd.Series({"statistic": math.nan, "df": 0, "pvalue": math.nan})
        between = NormalModel.plain(table["estimate"].to_numpy(), table["z_se"].to_numpy() ** 2)
        return pd.Series(
            {"statistic": between.q, "df": between.df, "pvalue": scipy.special.chdtrc(between.df, between.q)}
        )

    @threaded
    def leave_one_out(self, level: float = 0.95) -> pd.DataFrame:
        """By study, the mean effect of all the others: `estimate`, `se`, `lower`, `upper` and `tau2`."""
        self._check_unmoderated("leave_one_out()", "Fit again without a study, and compare the coefficients.")
        return self._table("leave_one_out", level, self._leave_one_out)

    def _leave_one_out(self, level: float) -> pd.DataFrame:
        studies, plan = self.require_studies("leave_one_out()"), self.review.plan
        if self.review.count < 2:
            raise FitError("leave_one_out() needs at least two studies.")
        others, rows = (np.arange(len(studies)) != left for left in range(len(studies))), []
        if plan.needs_only_effects:
            effects, variances, has_effect = studies.effects, studies.variances, studies.has_effect
            models = (NormalModel.plain(effects[kept & has_effect], variances[kept & has_effect]) for kept in others)
            estimate, se, df, tau2 = np.array([model.mean(plan.method, plan.test) for model in models]).T
            reach = critical_value(level, df) * se
            return pd.DataFrame(
                np.array([estimate, se, estimate - reach, estimate + reach, tau2]).T, studies.names, _COLUMNS
            )
        with progress("Leaving out each study", len(studies)) as tick:
            for kept in others:
                result = self._refitted(studies.take(kept))
                rows.append([math.nan] * len(_COLUMNS) if result is None else _pooled(result, level))
                tick(1)
        return pd.DataFrame(rows, studies.names, _COLUMNS)

    def _check_independent(self, purpose: str) -> None:
        self.require_studies(purpose)
        if self.review.plan.cluster:
            raise FitError(
                f"{purpose} takes the studies as independent, which those of one cluster are not. "
                "To see whether small studies differ, give their standard errors as a moderator."
            )

    def egger(self) -> pd.Series:
        """Egger's test that small studies find other effects than large ones: `statistic` (t), `df` and `pvalue`."""
        self._check_independent("egger()")
        return egger_test(self.approximation)

    @threaded
    def trim_and_fill(self) -> Self:
        """The same analysis, with the studies that would make the funnel symmetric. Its `filled` counts them.

        Those have no counts, so the refit is of the normal model, and by inverse variance in place of "mh" or "peto".
        """
        self._check_independent("trim_and_fill()")
        self._check_unmoderated("trim_and_fill()", "See egger(), which allows for them.")
        if self.review.filled:
            raise FitError("These studies have been trimmed and filled already.")
        plan = self.review.plan
        method = "common" if plan.is_common else plan.method
        studies = self.require_studies().with_filled(
            *missing_studies(self.approximation, "reml" if method == "bayes" else method)
        )
        test = "knha" if plan.is_exact and method == "ml" else plan.test
        plan = replace(plan, is_exact=False, method=method, test=test, subgroup=None, quadrature=None)
        refit = analyse(studies, plan, self.omitted, self._classes, warns=False)
        refit.threads, refit.inputs = self.threads, self.inputs
        return refit
