"""What `lf.meta_analysis` returns: a fit or a posterior, each with what it finds in its own way."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from linkfit.data.table import Table
from linkfit.errors import FitError
from linkfit.inference.testing.hypotheses import Combination, Test
from linkfit.inference.wald import critical_value
from linkfit.meta.clustered import ClusteredModel
from linkfit.meta.fitting import ResultClasses
from linkfit.meta.sensitivity import MetaResult
from linkfit.meta.specification import coefficient_weights, modelled_studies, moderator_numbers
from linkfit.meta.summary import of_review
from linkfit.meta.synthesis import USUAL_LEVEL, SynthesisFit, SynthesisPosterior, medians
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.present.intervals import COLUMNS, of_draws, of_normals
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class MetaAnalysis(MetaResult):
    """What `MetaFit` and `MetaPosterior` share, with their summary, plots and file."""

    @threaded
    def summary(self) -> Summary:
        """The parameters, the pooled effect on its own scale, the prediction interval, heterogeneity and subgroups."""
        return of_review(self)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.meta.presenter import MetaPresenter

        return MetaPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.meta.codec import MetaCodec

        return MetaCodec()

    @property
    def _classes(self) -> ResultClasses:
        return ResultClasses(MetaFit, MetaPosterior)


class MetaFit(MetaAnalysis, SynthesisFit):
    """A meta-analysis by any method but "bayes". `coef` has the means, and `varcomp` the spreads."""

    def _spreads(self) -> pd.Series:
        return self.varcomp

    def varcomp_intervals(self, level: float = 0.95, method: str = "profile") -> pd.DataFrame:
        """`varcomp` with `se`, `lower` and `upper`. In the normal model of independent studies, the profile is Q's."""
        if method != "profile" or not self.review.plan.is_classical:
            return super().varcomp_intervals(level, method)
        if self.review.plan.is_common:  # the spread was not estimated
            return super().varcomp_intervals(level, "wald")
        lower, upper = np.sqrt(self.heterogeneity(level)[["tau2_lower", "tau2_upper"]])
        return super().varcomp_intervals(level, "wald").assign(lower=lower, upper=upper)

    def wald(self, hypothesis: Combination | Sequence[Combination] | None = None) -> Test:
        """As a regression's. With no hypothesis it tests all the moderators of the effect, as metafor's QM does."""
        if hypothesis is None:
            table = self.model.parameter_table
            names = [table.names[number] for number in moderator_numbers(table)]
            if not (hypothesis := [{name: 1.0} for name in names if name not in self.aliased]):
                raise FitError("The model has no moderator to test. For the mean effect, see tidy().")
        return super().wald(hypothesis)

    def anova(self, type: int = 2) -> pd.DataFrame:
        """A Wald test of each moderator's term. The means are intercepts, and have none."""
        return super().anova(type).drop(["mean_level", "mean_effect"], errors="ignore")

    def spread_method(self, level: float = USUAL_LEVEL) -> str:
        """The method of the spreads' intervals in summaries, reports and plots."""
        is_kept = level == USUAL_LEVEL and self.has_table("heterogeneity")
        if self.review.plan.is_classical and (is_kept or self.rows is not None):
            return "profile"
        return super().spread_method(level)

    def _tau2_interval(self, q: float, level: float) -> tuple[float, float, float]:
        plan, model = self.review.plan, self.approximation
        if plan.is_classical:
            return model.moment_estimate(q) if plan.is_common and model.df else self.tau2, *model.q_profile(level)
        if not plan.cluster:
            return tuple(self.spread_intervals(level).loc["sd_effect"] ** 2)
        if plan.is_exact:
            return self.tau2, math.nan, math.nan
        studies = modelled_studies(self.require_studies(), plan)
        clustered = ClusteredModel(model, studies.frame["cluster"].array.codes, plan.method == "reml")
        return self.tau2, *clustered.total_limits(*self.between_variances(), level)

    def _mean_effect(self, level: float) -> pd.DataFrame:
        return self.tidy(level=level).loc[["mean_effect"], COLUMNS]

    def _new_effects(self, table: Table, level: float) -> pd.DataFrame:
        plan = self.review.plan
        if plan.is_common:
            self._check_unmoderated("a common-effect method's prediction", "Use method='reml'.")
            limits = self._table("new_effect", level, self._if_effects_varied).to_numpy()
            return pd.DataFrame(limits.repeat(table.rows, axis=0), table.index, COLUMNS)
        mean = self.linear_prediction("effect", table, "confidence", level, "zero")
        spread = critical_value(level, self.estimate.covariance.df.value) * math.sqrt(self.tau2)
        return of_normals(mean["estimate"], np.hypot(mean["upper"] - mean["estimate"], spread), table.index)

    def _if_effects_varied(self, level: float) -> pd.DataFrame:
        """The prediction interval of DerSimonian and Laird's model, for a method that takes the effect as common."""
        mean = self.approximation.mean("dl", "knha")
        reach = (
            critical_value(level, mean.df) * math.sqrt(mean.se**2 + mean.tau2) if self.approximation.df else math.nan
        )
        return of_normals(np.array([mean.estimate]), np.array([reach]), [0])

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The mean effect as an odds ratio: `estimate`, `lower`, `upper`."""
        self._check_odds()
        return np.exp(self._mean_effect(level))


class MetaPosterior(MetaAnalysis, SynthesisPosterior):
    """The posterior of a meta-analysis. Its parameters are listed in `lf.meta_analysis`."""

    def _tau2_draws(self) -> Array:
        spreads = self.spread_draws()
        return spreads["sd_effect"] ** 2 + spreads.get("sd_cluster", 0.0) ** 2

    @property
    def tau2(self) -> float:
        """The posterior median of the variance between studies, with that between any clusters."""
        return float(np.median(self._tau2_draws()))

    def _spreads(self) -> pd.Series:
        return self.spread_intervals()["estimate"]

    def _tau2_interval(self, q: float, level: float) -> tuple[float, float, float]:
        return tuple(medians({"tau2": self._tau2_draws()}, level).iloc[0])

    def _parameters(self) -> dict[Name, Array]:
        named = super()._parameters()
        if not self.review.plan.is_exact:
            named["I2"] = self.review.i_squared(self._tau2_draws())
        return named | dict(self.derived)

    def _is_logarithm(self, name: Name) -> bool:
        return name in self.derived or super()._is_logarithm(name)

    def _mean_effect(self, level: float) -> pd.DataFrame:
        return medians({"mean_effect": self.draws["mean_effect"]}, level)

    def _new_effect(self, level: float) -> pd.DataFrame:
        return medians({"new_effect": self.draws["new_effect"]}, level)

    def _new_effects(self, table: Table, level: float) -> pd.DataFrame:
        mean = self.linear_prediction("effect", table, None, USUAL_LEVEL, "zero").to_numpy()
        coefficients = np.nan_to_num([self.draws[name].ravel() for name in self.model.parameter_table.names])
        noise = np.sqrt(self._tau2_draws()) * np.random.default_rng(0).standard_normal(coefficients.shape[1])
        weights = coefficient_weights(self.model, "effect", table).T
        blocks = np.array_split(weights, len(weights) // 1000 + 1)
        limits = pd.concat([of_draws(block @ coefficients + noise, None, level) for block in blocks])
        limits = limits.set_axis(table.index).assign(estimate=mean)
        limits.loc[np.isnan(mean)] = np.nan
        return limits

    def probability_of_benefit(self, lower_is_better: bool = True) -> pd.Series:
        """That `mean_effect`, and `new_effect`, favour treatment. By default the events are bad, such as deaths."""
        self._check_mean()
        if self.review.plan.measure.null is None:
            raise FitError(f"A {self.review.plan.measure.noun} compares no treatments. See pooled().")
        sign = -1 if lower_is_better else 1
        return pd.Series({name: (sign * self.draws[name] > 0).mean() for name in ("mean_effect", "new_effect")})

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The mean effect and a new study's as odds ratios: the median (`estimate`), `lower`, `upper`."""
        self._check_odds()
        return medians({name: np.exp(self.draws[name]) for name in ("mean_effect", "new_effect")}, level)
