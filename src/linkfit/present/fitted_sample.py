"""Some of the observations fitted, each beside what the model expects of it."""

from functools import cached_property

import numpy as np
import pandas as pd

from linkfit.inference.checking import diagnostics
from linkfit.inference.estimators.sandwiches import Sandwich
from linkfit.inference.predictions import simulation
from linkfit.inference.predictions.linear_predictors import LinearPredictors
from linkfit.numerics.types import Array
from linkfit.results.base import Result
from linkfit.results.fit import FitResult


class FittedSample:
    """A sample of the fitted observations with their predictions, from which the checks are drawn.

    It has at most `most`, drawn at random but alike every time. A row counts as often as it occurred. A posterior
    is taken at its mean, and groups at their estimated effects.
    """

    def __init__(self, result: Result, most: int):
        self.result, self.family, model = result, result.family, result.model
        self.rng = np.random.default_rng(0)
        rows = result.some_rows()
        chosen = simulation.some_observations(rows, most, self.rng)
        self.rows = model.subset_of(rows, chosen)
        self.count = self.rows.count
        self.note = f"A random {self.count:,} of {result.nobs:,} observations" if self.count < result.nobs else ""

    @cached_property
    def frame(self) -> pd.DataFrame:
        frequencies = self.result.model.spec.roles.frequencies
        predictors = self.result.model.spec.columns(outcome=False)
        return self.rows.table.frame().drop(columns=list({frequencies} - {None, *predictors}))

    @cached_property
    def _predictors(self) -> LinearPredictors:
        return LinearPredictors.of(self.result.estimate, self.rows)

    @cached_property
    def data(self) -> list[Array]:
        """The outcome's columns, the prior weight and the frequency."""
        return [self._full(column) for column in self.result.model.batch(self.rows).data]

    @property
    def outcome(self) -> list[Array]:
        return self.data[:-2]

    @cached_property
    def eta(self) -> list[Array]:
        return self._eta_of(self._predictors)

    def _eta_of(self, predictors: LinearPredictors) -> list[Array]:
        return [self._full(column) for column in predictors.eta(self.result.estimate.draws().mean())]

    def _full(self, values: Array | float) -> Array:
        return np.broadcast_to(values, (1, self.count))[0]

    def _means(self, eta: list[Array]) -> Array:
        with np.errstate(over="ignore"):
            return np.array([self._full(column) for column in self.family.mean(eta)])

    @cached_property
    def fitted(self) -> Array:
        """(columns, rows): a mean, or a probability for each category."""
        return self._means(self.eta)

    @cached_property
    def baseline(self) -> Array:
        """`fitted` without the group effects, whose shrinkage would give the residuals of a true model a slope."""
        if not self.result.model.groupings:
            return self.fitted
        return self._means(self._eta_of(LinearPredictors.of(self.result.estimate, self.rows, "zero")))

    @cached_property
    def gaps(self) -> Array:
        """The observed less the fitted."""
        return np.array(self.family.observed(self.outcome)) - self.fitted

    @cached_property
    def weights(self) -> Array:
        """Trials times prior weights."""
        *y, weight, _ = self.data
        return weight * self.family.trials(y)

    @cached_property
    def variances(self) -> Array:
        """Of the gaps, by the model."""
        family, (*y, weight, _) = self.family, self.data
        if family.is_categorical:
            return self.fitted * (1 - self.fitted) / self.weights
        with np.errstate(all="ignore"):
            variances = np.array(family.relative_variance(self.eta, family.trials(y)), ndmin=2).reshape(1, -1) / weight
            if family.estimates_dispersion or not family.discrete:
                spare = max(self.count - len(self.result.model.parameter_table.names), 1)
                variances = variances * np.nansum(self.gaps**2 / variances) / spare
        return variances

    def quantile_residuals(self) -> Array:
        """One that the model all but rules out is drawn in to ±8, which is as far as the upper tail can be told."""
        with np.errstate(over="ignore"):
            return diagnostics.quantile_residuals(self.family, self.eta, self.data, self.rng).clip(-8, 8)

    def replicates(self) -> Array:
        """Simulated outcomes: (replicates, rows), and then categories if the outcome is their counts."""
        draws = self.result.simulation_draws(int(np.clip(400_000 // self.count, 40, 1000)), self.rng)
        found = simulation.replicates(self._predictors, draws, self.data, self.rng)
        return np.concatenate([outcomes for _, _, outcomes in found], axis=1)

    def binned(self, column: int = 0, along: Array | None = None, bins: int | None = None) -> pd.DataFrame:
        """The mean `x`, `fitted` and `gap`, its `se` and the total `weight`, in equal bins of baseline or `along`."""
        x, order = (self.fitted[column], self.baseline[column]) if along is None else (along, along)
        parts = {"x": x, "fitted": self.fitted[column], "gap": self.gaps[column]}
        weights = self.weights if self.rows.sampling_weights is None else self.weights * self.rows.sampling_weights
        which = equal_bins(order, bins)
        table = pd.DataFrame(parts | {"se": weights * self.variances[column], "weight": 1.0})
        sums = table.mul(weights, axis=0).groupby(which).sum()
        if has_sandwich(self.result):
            sums["se"] = np.maximum(sums["se"], self._variances_of_totals(weights * self.gaps[column], which))
        return sums.assign(se=sums["se"] ** 0.5).div(sums["weight"], axis=0).assign(weight=sums["weight"])

    def _variances_of_totals(self, values: Array, which: Array) -> pd.Series:
        """Of each bin's total of values with mean 0, as the fit's clusters show it, or its rows if it has none."""
        codes = {role: factor.codes for role, factor in self.rows.identifiers.items()}
        outer = [which, codes.pop("strata", np.zeros(self.count))]
        ways = codes.values() or [np.arange(self.count)]
        return sum((pd.Series(values).groupby([*outer, way]).sum() ** 2).groupby(level=0).sum() for way in ways)


def has_sandwich(result: Result) -> bool:
    """Whether its errors allow for rows that are dependent, or that vary otherwise than the model says."""
    return isinstance(result, FitResult) and isinstance(result.estimator.errors, Sandwich)


def equal_bins(x: Array, bins: int | None = None) -> Array:
    """Each value's bin. Ties share one."""
    bins = bins or int(np.clip(len(x) ** 0.5, 1, 40))
    last_of_bins = (np.arange(1, bins) * len(x) - 1) // bins
    return np.searchsorted(np.sort(x)[last_of_bins], x)
