"""The numbers of `lf.meta_analysis`: the pooled effect, heterogeneity, and each study's share."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.data.partitions import Partitions, Whole
from linkfit.data.sources import open_data
from linkfit.data.table import Table
from linkfit.errors import FitError, SeparationWarning, check_choice
from linkfit.inference.predictions import prediction
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.inference.wald import critical_value
from linkfit.meta.clustered import ClusteredModel
from linkfit.meta.normal import NormalModel
from linkfit.meta.specification import asking, coefficient_weights, modelled, study_table
from linkfit.meta.studies import Studies
from linkfit.meta.synthesis import USUAL_LEVEL, Review, Synthesis, SynthesisFit, SynthesisPosterior, medians
from linkfit.meta.tables_2x2 import mantel_haenszel
from linkfit.model.model import Model
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.present.intervals import COLUMNS, of_draws, of_normals
from linkfit.results.base import threaded

_DEPENDENT = 1e-10  # a singular value, as a share of the largest, below which moderators explain one another


def normal_model(model: Model, studies: Studies) -> NormalModel:
    """The studies that have an effect, regressed on the model's moderators, whatever its own likelihood is."""
    studies = studies.take(studies.has_effect)
    if not studies.moderators:
        return NormalModel.plain(studies.effects, studies.variances)
    columns = coefficient_weights(model, "effect", study_table(studies))
    columns = columns[columns.any(axis=1)]
    _, sizes, basis = np.linalg.svd(columns / abs(columns).max(axis=1, keepdims=True), full_matrices=False)
    return NormalModel(studies.effects, studies.variances, basis[sizes > _DEPENDENT * sizes.max(initial=0.0)])


class MetaResult(Synthesis):
    """What the fit and the posterior of a meta-analysis share. `nobs` counts the model's rows: arms, or studies."""

    review: Review
    rows: Studies | None
    _alternatives = "pooled(), studies() and predict()"

    def __repr__(self) -> str:
        plan, count = self.review.plan, self.review.count
        model = "bivariate" if plan.is_bivariate else "exact" if plan.is_exact else "normal"
        return f"<{type(self).__name__} of {count:,} {'study' if count == 1 else 'studies'}, {model} model>"

    # What a fit and a posterior each find in their own way

    def between_variances(self) -> tuple[float, float]:
        """The variance between clusters, which is 0 without them, and that between the studies of one."""
        raise NotImplementedError

    def _tau2_interval(self, q: float, level: float) -> tuple[float, float, float]:
        raise NotImplementedError

    def _mean_effect(self, level: float) -> pd.DataFrame:
        raise NotImplementedError

    def _new_effects(self, table: Table, level: float) -> pd.DataFrame:
        raise NotImplementedError

    # Predictions

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        """The effect in each study or, for new data, the mean effect at their moderators. Ratios are logarithms."""
        check_choice("type", options.kind, ("response", "link"))
        plan = self.review.plan
        if data is None:
            table = study_table(modelled(self.require_studies("predict() without data"), plan))
        else:
            columns = plan.moderators.predictor_columns if plan.moderators else ()
            source = open_data(data, self.model.text_columns)
            table, options = source.table(columns, self.model.label_columns), replace(options, groups="zero")
        if options.interval == "prediction":
            return Whole(self._new_effects(table, options.level))
        return Whole(
            prediction.predict(self.estimate, replace(options, kind="link"), asking(self.model, "effect", table))
        )

    def linear_prediction(self, part: str, table: Table, interval: str | None, level: float, groups: str) -> Any:
        """The "level" or the "effect" of these rows, as `predict` gives it."""
        options = PredictionOptions("link", interval, level, groups)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SeparationWarning)  # which the fit has given
            return prediction.predict(self.estimate, options, asking(self.model, part, table))

    def _check_unmoderated(self, purpose: str, advice: str) -> None:
        """Refuse to treat the effect at moderators of 0 as the pooled effect."""
        if self.review.plan.moderators is not None:
            raise FitError(f"With moderators the studies have no one mean effect, which {purpose} needs. {advice}")

    def prediction_interval(self, level: float = 0.95) -> pd.Series:
        """The limits (`lower`, `upper`) of the true effect in a new study, on the scale of `coef`.

        A common-effect method assumes that it is the same, so it takes this from DerSimonian and Laird's estimate.
        """
        self._check_unmoderated("prediction_interval()", "Use predict(rows, interval='prediction').")
        return self._new_effect(level).iloc[0, 1:].rename(None)

    def _new_effect(self, level: float) -> pd.DataFrame:
        return self._new_effects(Table({}, pd.Index(["new_effect"])), level)

    def pooled(self, level: float = 0.95) -> pd.DataFrame:
        """`mean_effect` and `new_effect` as people report them: as a ratio, rate or proportion, not its logarithm.

        The columns are `estimate`, which for a posterior is the median, `lower` and `upper`.
        """
        self._check_unmoderated("pooled()", "Use predict(rows, interval='confidence').")
        return self.review.plan.measure.natural(pd.concat([self._mean_effect(level), self._new_effect(level)]))

    def _check_odds(self) -> None:
        measure = self.review.plan.measure
        if measure.name != "OR":
            advice = "See pooled()." if measure.arms else "If the effects are logarithms of them, pass measure='OR'."
            raise FitError(f"This is a meta-analysis of the {measure.noun}, not of odds ratios. {advice}")
        self._check_mean()

    def _check_mean(self) -> None:
        if "mean_effect" not in self.model.parameter_table.names:
            raise FitError("Moderators without an intercept leave no mean effect. See tidy() and predict().")

    # Heterogeneity

    @cached_property
    def approximation(self) -> NormalModel:
        """The normal model of the studies that have an effect."""
        return normal_model(self.model, self.require_studies("This"))

    @property
    def i_squared(self) -> float:
        """The share of a typical study's variance that lies between studies, and that no moderator explains."""
        if self.review.plan.is_common:
            return float(self.heterogeneity()["i_squared"])
        return float(self.review.i_squared(self.tau2))

    @property
    def tau2(self) -> float:
        """The variance between studies that the model takes, with that between any clusters. A posterior's median."""
        return sum(self.between_variances())

    @threaded
    def heterogeneity(self, level: float = 0.95) -> pd.Series:
        """Cochran's `q` with its `df` and `pvalue`, and `tau2` and `i_squared`, each with `_lower` and `_upper` limits.

        With moderators all are residual. The limits are the Q-profile's for a fit of the normal model, the profile
        likelihood's for an exact or a three-level one, and a posterior's own. With clusters, `tau2` is the total.
        """
        return self._table("heterogeneity", level, self._heterogeneity).iloc[0].rename(None)

    def cochran(self) -> tuple[float, int, float]:
        """Q, its degrees of freedom and its p-value."""
        self.require_studies("heterogeneity()")
        model, q = self.approximation, self.approximation.q
        if self.review.plan.method == "mh" and model.df:
            q = float(((model.effects - self._mean_effect(USUAL_LEVEL).iloc[0, 0]) ** 2 / model.variances).sum())
        return q, model.df, scipy.special.chdtrc(model.df, q) if model.df else math.nan

    def _heterogeneity(self, level: float) -> pd.DataFrame:
        values = dict(zip(("q", "df", "pvalue"), self.cochran(), strict=True))
        tau2 = np.array(self._tau2_interval(values["q"], level))
        for name, (estimate, lower, upper) in (("tau2", tau2), ("i_squared", self.review.i_squared(tau2))):
            values |= {name: estimate, f"{name}_lower": lower, f"{name}_upper": upper}
        return pd.DataFrame([values], dtype=float)

    # Studies

    @property
    def filled(self) -> int:
        """How many studies `trim_and_fill` added."""
        return self.review.filled

    @threaded
    def studies(self, level: float = 0.95) -> pd.DataFrame:
        """By study: the `raw` effect, its `raw_se`, the shrunken `estimate`, `lower` and `upper`, and `weight`.

        The weight is in percent. For an exact model or a posterior it is that of the normal approximation.
        """
        studies = self.require_studies("studies()")
        pooled = modelled(studies, self.review.plan)
        shrunken = self.linear_prediction("effect", study_table(pooled), "confidence", level, "conditional")
        shrunken = shrunken.set_axis(pooled.names).reindex(studies.names)
        raw = pd.DataFrame({"raw": studies.effects, "raw_se": np.sqrt(studies.variances)}, studies.names)
        return pd.concat([raw, shrunken], axis=1).assign(weight=self.study_weights())

    def study_weights(self) -> Array:
        """How much each study counts in the mean, in percent. NaN for one that has no effect."""
        studies = self.require_studies("studies()")
        between_clusters, between_studies = self.between_variances()
        weights = 1 / (studies.variances + between_studies)
        if self.review.plan.method == "mh":
            weights = mantel_haenszel(studies.measure, studies.arms).weights
        elif self.review.plan.cluster:  # the sums of the rows of the inverse covariance
            codes = studies.frame["cluster"].array.codes
            weights /= 1 + between_clusters * np.bincount(codes, np.nan_to_num(weights))[codes]
        return 100 * weights / np.nansum(weights)


class MetaFitResult(MetaResult, SynthesisFit):
    """The numbers of a meta-analysis that was not sampled."""

    def between_variances(self) -> tuple[float, float]:
        """The variances between clusters and between the studies of one, from `varcomp`."""
        spreads = self.varcomp
        return float(spreads.get("sd_cluster", 0.0)) ** 2, float(spreads["sd_effect"]) ** 2

    def varcomp_intervals(self, level: float = 0.95, method: str = "profile") -> pd.DataFrame:
        """`varcomp` with `se`, `lower` and `upper`. In the normal model of independent studies, the profile is Q's."""
        if method != "profile" or not self.review.plan.is_classical:
            return super().varcomp_intervals(level, method)
        if self.review.plan.is_common:  # the spread was not estimated
            return super().varcomp_intervals(level, "wald")
        lower, upper = np.sqrt(self.heterogeneity(level)[["tau2_lower", "tau2_upper"]])
        return super().varcomp_intervals(level, "wald").assign(lower=lower, upper=upper)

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
        studies = modelled(self.require_studies("This"), plan)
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
        mean = self.approximation.mean("dl", "knha")
        reach = (
            critical_value(level, mean.df) * math.sqrt(mean.se**2 + mean.tau2) if self.approximation.df else math.nan
        )
        return of_normals(np.array([mean.estimate]), np.array([reach]), [0])

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The mean effect as an odds ratio: `estimate`, `lower`, `upper`."""
        self._check_odds()
        return np.exp(self._mean_effect(level))


class MetaPosteriorResult(MetaResult, SynthesisPosterior):
    """The draws of a meta-analysis."""

    def __init__(self, *parts: Any, derived: Mapping[str, Array], **arguments: Any):
        """`derived` has all the draws of `new_effect`, and of each study's level and effect."""
        super().__init__(*parts, **arguments)
        self.derived = derived

    def _tau2_draws(self) -> Array:
        spreads = self.spread_draws()
        return spreads["sd_effect"] ** 2 + spreads.get("sd_cluster", 0.0) ** 2

    @property
    def tau2(self) -> float:
        """The posterior median of the variance between studies, with that between any clusters."""
        return float(np.median(self._tau2_draws()))

    def between_variances(self) -> tuple[float, float]:
        """The variances between clusters and between the studies of one, from the spreads that the summary shows."""
        spreads = self.spread_intervals()["estimate"]
        return float(spreads.get("sd_cluster", 0.0)) ** 2, float(spreads["sd_effect"]) ** 2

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
        return (
            limits.set_axis(table.index).assign(estimate=mean).where(np.broadcast_to(~np.isnan(mean), (3, len(mean))).T)
        )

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
