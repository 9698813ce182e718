"""The numbers of `lf.pool`: one model, fitted to each of several imputed copies of the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linkfit.data.partitions import Partitions
from linkfit.errors import FitError, OptionError, listing
from linkfit.inference.estimators.imputations import BarnardRubin, RubinsRules, pooled_estimate, rubins_covariance
from linkfit.inference.margins.columns import ColumnSummary
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.inference.testing import hypotheses
from linkfit.model.parameter_table import Name
from linkfit.model.problem import Problem
from linkfit.model.rows import Rows
from linkfit.results.base import refusal
from linkfit.results.fit import FitResult

_SAME_STATE = 1e-9  # the relative gap between what a transform learned from two imputations


class PooledResult(FitResult):
    """Estimates combined by Rubin's rules. It has all that needs only them and their covariance, and no likelihood."""

    def __init__(self, fits: Sequence[FitResult]):
        first, self.fits = fits[0], list(fits)
        _check_alike(fits)
        estimate = pooled_estimate([fit.estimate for fit in fits], min(fit.measures.df_resid for fit in fits))
        estimator = first.estimator._replace(errors=RubinsRules(len(fits), first.estimator.errors))
        super().__init__(estimate, estimator, first.nobs, first.omitted, None)
        self.inputs = [path for fit in fits for path in fit.inputs]
        unknown: dict[str, Any] = dict.fromkeys(("loglik", "deviance", "pearson"), math.nan)
        self.measures = replace(first.measures, dispersion=float(np.mean([fit.dispersion for fit in fits])), **unknown)
        self.remarks = list(dict.fromkeys(remark for fit in fits for remark in fit.remarks))
        self.null_deviance, self.overdispersion_verdict = math.nan, None
        constants = np.array([fit.estimate.parameters[self.model.parameter_table.constants] for fit in fits])
        self.aux_covariance = rubins_covariance(constants, [fit.aux_covariance for fit in fits])[0]

    def require_rows(self, purpose: str = "This") -> Problem:
        raise FitError(
            f"{purpose} needs rows, and pooled estimates have none of their own. Pass data= where the method takes "
            "it, or ask each of the fits in .fits. To test terms, use anova() or wald()."
        )

    def tidy(
        self, exponentiate: bool = False, level: float = 0.95, *, names: Sequence[Name] | str | None = None
    ) -> pd.DataFrame:
        """The coefficient table, with `fmi`: the fraction of the information that the missing values cost."""
        df, numbers = self.estimate.covariance.df, hypotheses.chosen_numbers(self.model.parameter_table, names)
        assert isinstance(df, BarnardRubin)
        fractions = df.missing_information(self.estimate.gradient(np.eye(len(self.estimate.finite))[:, numbers]))
        table = super().tidy(exponentiate, level, names=names)
        return table.assign(fmi=np.where(table["se"].isna(), np.nan, fractions))

    overdispersion = refusal(
        "Pooled estimates have no residuals. Ask each of the fits in .fits for its overdispersion()."
    )

    @cached_property
    def column_summaries(self) -> Mapping[str, ColumnSummary] | None:
        """The first fit's, with each mean taken over all the imputations."""
        summaries = [fit.column_summaries for fit in self.fits if fit.column_summaries is not None]
        if len(summaries) < len(self.fits):
            return None
        means = {name: float(np.mean([each[name].mean for each in summaries])) for name in summaries[0]}
        return {name: summary._replace(mean=means[name]) for name, summary in summaries[0].items()}

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        if options.interval:
            self._check_groups(options.groups)
        return super()._predictions(data, options)

    def _rows(self, purpose: str, data: Any, groups: str, by: Sequence[str] = ()) -> Partitions[Rows]:
        self._check_groups(groups)
        return super()._rows(purpose, data, groups, by)

    def _check_groups(self, groups: str) -> None:
        if self.estimate.groups and groups != "zero":
            raise OptionError("The uncertainty of group effects is not pooled. For an interval, pass groups='zero'.")


def _check_alike(fits: Sequence[FitResult]) -> None:
    """Refuse fits whose coefficients are not estimates of the same things."""
    first = fits[0]
    for number, fit in enumerate(fits, 1):
        if fit.model.parameter_table.curves:
            raise FitError("Each imputation chooses its own smooths, so they cannot be pooled. Use ns() with knots=.")
        if fit.separated:
            raise FitError(
                f"In fit {number}, {listing(fit.separated)} has no finite estimate, so there is no average. "
                "Fit each with method='firth', or merge rare levels."
            )
        differences = {
            "formula": (fit.formula, first.formula),
            "family": (fit.family, first.family),
            "method": (fit.estimator.method, first.estimator.method),
            "number of rows": (fit.nobs, first.nobs),
            "weights, clusters or exposure": (fit.model.spec.roles, first.model.spec.roles),
            "cov=": (fit.estimator.errors.name, first.estimator.errors.name),
            "levels": ((fit.model.shapes, fit.model.group_levels), (first.model.shapes, first.model.group_levels)),
            "aliased coefficients": (fit.aliased, first.aliased),
        }
        if fit.model.spec.subset:  # it may depend on an imputed column
            del differences["number of rows"]
        if differing := [what for what, (its, firsts) in differences.items() if its != firsts]:
            raise FitError(
                f"Fit {number} differs from the first in its {differing[0]}. "
                "lf.pool takes one model, fitted to each completed copy of the same data."
            )
        for name, state in fit.model.states.items():
            if not all(
                np.allclose(value, first.model.states[name][key], _SAME_STATE, 0) for key, value in state.items()
            ):
                raise FitError(
                    f"{name} was learned from each imputation's own values, so its coefficients do not mean the same "
                    "in each. Fix it: give a spline its knots= and Boundary.knots=, give poly raw=True, or scale by "
                    "hand, as in I((x - 50) / 10)."
                )
