"""The numbers of `lf.meta_analysis`: the pooled effect, heterogeneity, and each study's share."""

import math
import warnings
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
from linkfit.meta.normal import NormalModel
from linkfit.meta.sections import counted
from linkfit.meta.specification import coded_for, coefficient_weights, modelled_studies, study_table
from linkfit.meta.studies import Studies
from linkfit.meta.synthesis import USUAL_LEVEL, Review, Synthesis
from linkfit.meta.tables_2x2 import mantel_haenszel
from linkfit.model.model import Model
from linkfit.numerics.types import Array
from linkfit.results.base import threaded

_DEPENDENT = 1e-10  # a singular value, as a share of the largest, below which moderators explain one another


def normal_model(model: Model, studies: Studies) -> NormalModel:
    """The studies that have an effect, regressed on the model's moderators, whatever its own likelihood is."""
    studies = studies.with_effects()
    if not studies.moderators:
        return NormalModel.plain(studies.effects, studies.variances)
    columns = coefficient_weights(model, "effect", study_table(studies))
    columns = columns[columns.any(axis=1)]
    _, sizes, basis = np.linalg.svd(columns / abs(columns).max(axis=1, keepdims=True), full_matrices=False)
    return NormalModel(studies.effects, studies.variances, basis[sizes > _DEPENDENT * sizes.max(initial=0.0)])


class MetaEstimates(Synthesis):
    """What a meta-analysis found, by a fit or a posterior. `nobs` counts the model's rows: arms, or studies."""

    review: Review
    rows: Studies | None
    _alternatives = "pooled(), studies() and predict()"

    def __repr__(self) -> str:
        plan = self.review.plan
        model = "bivariate" if plan.is_bivariate else "exact" if plan.is_exact else "normal"
        return f"<{type(self).__name__} of {counted(self.review.count)}, {model} model>"

    # What a fit and a posterior each find in their own way

    def _spreads(self) -> pd.Series:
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
            table = study_table(modelled_studies(self.require_studies("predict() without data"), plan))
        else:
            columns = plan.moderators.predictor_columns if plan.moderators else ()
            source = open_data(data, self.model.text_columns)
            table, options = source.table(columns, self.model.label_columns), replace(options, groups="zero")
        if options.interval == "prediction":
            return Whole(self._new_effects(table, options.level))
        return Whole(
            prediction.predict(self.estimate, replace(options, kind="link"), coded_for(self.model, "effect", table))
        )

    def linear_prediction(
        self, part: str, table: Table, interval: str | None, level: float, groups: str
    ) -> pd.Series | pd.DataFrame:
        """The "level" or the "effect" of these rows, as `predict` gives it."""
        options = PredictionOptions("link", interval, level, groups)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SeparationWarning)  # which the fit has given
            return prediction.predict(self.estimate, options, coded_for(self.model, part, table))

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
        return normal_model(self.model, self.require_studies())

    @property
    def i_squared(self) -> float:
        """The share of a typical study's variance that lies between studies, and that no moderator explains."""
        if self.review.plan.is_common:
            return float(self.heterogeneity()["i_squared"])
        return float(self.review.i_squared(self.tau2))

    def between_variances(self) -> tuple[float, float]:
        """The variance between clusters, which is 0 without them, and that between the studies of one."""
        spreads = self._spreads()
        return float(spreads.get("sd_cluster", 0.0)) ** 2, float(spreads["sd_effect"]) ** 2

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
        pooled = modelled_studies(studies, self.review.plan)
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
