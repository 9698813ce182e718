"""Numbers derived from a model, which carry their uncertainty through sums and logarithms into one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.inference.estimate import Estimate
from linkfit.inference.predictions.linear_maps import rows_scaled
from linkfit.inference.predictions.unknowns import Unknowns
from linkfit.inference.wald import RowNames, exponentiated, tails_of, wald_table
from linkfit.numerics.types import AnyMatrix, Array


@dataclass(frozen=True)
class Quantities:
    """A row for each quantity. A posterior has its draws in `values`; a fit has one value, and a gradient."""

    values: Array  # (quantities, draws)
    gradients: AnyMatrix  # sparse: (quantities, unknowns)

    @classmethod
    def stacked(cls, parts: Sequence["Quantities"]) -> "Quantities":
        gradients = scipy.sparse.vstack([part.gradients for part in parts], format="csr")
        return cls(np.concatenate([part.values for part in parts]), gradients)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Array | slice) -> "Quantities":
        return Quantities(self.values[chosen], self.gradients[chosen])

    def __add__(self, other: "Quantities") -> "Quantities":
        with np.errstate(invalid="ignore"):
            return Quantities(self.values + other.values, self.gradients + other.gradients)

    def __sub__(self, other: "Quantities") -> "Quantities":
        return self + other.scaled(-1.0)

    def scaled(self, factors: Array | float) -> "Quantities":
        """Each quantity times its own factor, or all times one."""
        return Quantities(self.values * np.reshape(factors, (-1, 1)), rows_scaled(self.gradients, factors))

    def combined(self, weights: AnyMatrix) -> "Quantities":
        """A weighted sum of the quantities for each row of a sparse matrix."""
        return Quantities(weights @ self.values, scipy.sparse.csr_array(weights @ self.gradients))

    @np.errstate(all="ignore")
    def log(self) -> "Quantities":
        """The logarithm of each one's size."""
        return Quantities(np.log(abs(self.values)), rows_scaled(self.gradients, 1 / self.values[:, 0]))

    def voided(self, values: Any = False, errors: Array | bool = False) -> "Quantities":
        """These quantities, with NaN for the values that `values` marks and the errors that `errors` marks."""
        lost = np.flatnonzero(np.broadcast_to(errors, len(self)))
        marks = scipy.sparse.csr_array((np.full(len(lost), np.nan), (lost, 0 * lost)), shape=self.gradients.shape)
        return Quantities(np.where(np.reshape(values, (-1, 1)), np.nan, self.values), self.gradients + marks)

    def table(
        self, unknowns: Unknowns, level: float, index: RowNames = None, exponentiate: bool = False
    ) -> pd.DataFrame:
        """A fit's `wald_table`, or a posterior's `draws_table`. With `exponentiate` the quantities are log ratios."""
        if not isinstance(unknowns.estimate, Estimate):
            return draws_table(self.values, level, index, exponentiate)
        variances, df = unknowns.uncertainty(self.gradients)
        se = np.where(np.isfinite(self.values[:, 0]), np.sqrt(unknowns.estimate.covariance.checked(variances)), np.nan)
        table = wald_table(self.values[:, 0], se, np.where(np.isnan(se), np.nan, df), level, index)
        return exponentiated(table) if exponentiate else table


def draws_table(draws: Array, level: float, index: RowNames = None, exponentiate: bool = False) -> pd.DataFrame:
    """From a row of draws each: `estimate` (the mean), `se`, `lower`, `upper`, and the share above 0, `p_positive`."""
    positive = np.where(np.isnan(draws[:, 0]), np.nan, (draws > 0).mean(axis=1))
    draws = np.exp(draws) if exponentiate else draws
    lower, upper = np.quantile(draws, tails_of(level), axis=1)
    columns = {"estimate": draws.mean(axis=1), "se": draws.std(axis=1, ddof=1), "lower": lower, "upper": upper}
    return pd.DataFrame(columns | {"p_positive": positive}, index)
