"""What `lf.network_meta` returns: a fit or a posterior, each with what it finds in its own way."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from linkfit.errors import OptionError
from linkfit.inference.testing.hypotheses import Combination, Test, linear_estimates
from linkfit.inference.wald import tails_of, wald_table
from linkfit.linalg.factorizations import unit_columns
from linkfit.meta.network.results import NetworkResult
from linkfit.meta.network.summary import of_network
from linkfit.meta.synthesis import SynthesisFit, SynthesisPosterior
from linkfit.model.parameter_table import Name
from linkfit.numerics.types import Array
from linkfit.present.summary import Summary
from linkfit.results.base import threaded

if TYPE_CHECKING:
    from linkfit.present.presenter import Presenter
    from linkfit.storage.results import Codec


class NetworkAnalysis(NetworkResult):
    """A network with its summary, plots and file, whether fitted or sampled."""

    @threaded
    def summary(self) -> Summary:
        """Each treatment against the reference, the spread between studies, and heterogeneity."""
        return of_network(self)

    def presenter(self) -> "Presenter":
        """What gathers this result's plots and its report."""
        from linkfit.meta.network.presenter import NetworkPresenter

        return NetworkPresenter(self)

    @classmethod
    def codec(cls) -> "Codec":
        """What writes and reads the model file of this kind of result."""
        from linkfit.meta.network.codec import NetworkCodec

        return NetworkCodec()


class NetworkFit(NetworkAnalysis, SynthesisFit):
    """A network by the normal approximation. `league()` compares its treatments."""

    def wald(self, hypothesis: Combination | Sequence[Combination] | None = None) -> Test:
        """As a regression's. With no hypothesis it tests that all the treatments are alike."""
        return super().wald(self.effect_names if hypothesis is None else hypothesis)

    def drop1(self) -> pd.DataFrame:
        """Wald's test of each treatment. With a free level for each study, likelihood ratios are too large."""
        return self.anova().loc[self.effect_names]

    def confint(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[Name] | str | None = None
    ) -> pd.DataFrame:
        """Wald's intervals (`lower`, `upper`) for the coefficients, or for those in `names`."""
        if method == "profile":
            raise OptionError("With a free level for each study, a profile interval is too narrow. Use method='wald'.")
        return super().confint(level, method, names=names)

    def _covariance_of(self, names: list[str]) -> Array:
        """Part of `vcov`, which also has a row for each study."""
        table = self.model.parameter_table
        weights = unit_columns(len(table.names), np.array([table.find(name) for name in names]))
        return linear_estimates(self.estimate, weights, np.zeros(len(names)))[1]

    def combined(self, names: list[str], weights: Array, level: float) -> pd.DataFrame:
        variances = ((weights @ self._covariance_of(names)) * weights).sum(axis=1)
        return wald_table(weights @ self.coef[names].to_numpy(), np.sqrt(variances), math.inf, level)

    def _chance_above(self) -> Array:
        effects = np.append(0.0, self.coef[self.effect_names])
        covariance = np.pad(self._covariance_of(self.effect_names), (1, 0))
        variances = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
        return scipy.special.ndtr(np.subtract.outer(effects, effects) / np.sqrt(variances + np.eye(len(effects))))


class NetworkPosterior(NetworkAnalysis, SynthesisPosterior):
    """The posterior of a network. Its parameters are listed in `lf.network_meta`."""

    def combined(self, names: list[str], weights: Array, level: float) -> pd.DataFrame:
        draws, tails, rows = np.array([self.draws[name].ravel() for name in names]), tails_of(level), []
        for row in weights:
            values = row[row != 0] @ draws[row != 0]
            above = (values > 0).mean()
            rows.append([values.mean(), values.std(ddof=1), *np.quantile(values, tails), 2 * min(above, 1 - above)])
        return pd.DataFrame(rows, columns=["estimate", "se", "lower", "upper", "pvalue"])

    def _chance_above(self) -> Array:
        draws = np.pad([self.draws[name].ravel() for name in self.effect_names], ((1, 0), (0, 0)))
        return np.array([(row > draws).mean(axis=1) for row in draws])
