"""What the results of every kind of meta-analysis share, whether of pairs of arms, of networks or of tests."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from linkfit.data.labels import Label
from linkfit.data.partitions import Partitions
from linkfit.errors import BoundaryWarning, DataError, FitError, LinkfitWarning, SeparationWarning, listing, warn
from linkfit.fitted import Fit, Posterior, Presentable
from linkfit.inference.estimate import Estimate
from linkfit.inference.estimators.solution import Estimator
from linkfit.inference.predictions.prediction import PredictionOptions
from linkfit.meta.plan import AnalysisPlan
from linkfit.model.parameter_table import Name
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.present.intervals import of_draws
from linkfit.results.base import refusal

USUAL_LEVEL = 0.95


@dataclass(frozen=True)
class Review:
    """What a meta-analysis knows beyond its model, without any study's data."""

    plan: AnalysisPlan
    count: int  # of the studies that were pooled
    typical_variance: float  # of a study's estimate, for I²
    corrected: int = 0  # studies that had 0.5 added to their cells
    silent: int = 0  # studies with no events, or only events, in both arms
    filled: int = 0  # studies that trim and fill added
    treatments: tuple[Label, ...] = ()  # of a network, with the reference first
    most_arms: int = 0  # of one study in a network
    level_sd: float = 0.0  # of the prior of a study's level, in a network's posterior

    def i_squared(self, tau2: Array | float) -> Array:
        """The share of a typical study's variance that lies between studies."""
        with np.errstate(divide="ignore"):
            return 1 / (1 + self.typical_variance / np.asarray(tau2))


class Synthesis(Presentable):
    """What the results of every kind of meta-analysis share.

    `review` says how the studies were analysed. `rows` has their data, unless it was saved without them.
    `kept` has the tables of the summary, at the usual level, so that such a file can still give them.
    `derived` has any draws that are no parameters of the model: of each study's effect, and of a new study's.
    """

    _alternatives: ClassVar[str]  # the methods to use in place of a regression's effects
    unsaved: ClassVar[tuple[str, ...]] = ()  # the tables that are kept only in memory

    def __init__(
        self,
        *parts: Any,
        review: Review,
        rows: Any,
        kept: Mapping[str, pd.DataFrame] = {},
        derived: Mapping[str, Array] = {},
    ):
        """`parts` are those of a fit or of a posterior."""
        super().__init__(*parts)
        self.review, self.rows, self.kept, self.derived = review, rows, dict(kept), derived

    def require_studies(self, purpose: str = "This") -> Any:
        """The studies' data, or a refusal that names the purpose."""
        if self.rows is None:
            raise FitError(
                f"{purpose} needs the studies' rows, and this model was saved without them. "
                "Save it with save(path, data=True)."
            )
        return self.rows

    def spread_intervals(self, level: float = USUAL_LEVEL) -> pd.DataFrame:
        raise NotImplementedError

    def has_table(self, name: str) -> bool:
        """Whether a table of the summary can be had. A file of version 1 kept none."""
        return self.rows is not None or name in self.kept

    def _table(self, name: str, level: float, compute: Callable[[float], pd.DataFrame]) -> pd.DataFrame:
        """A table that `compute` gives for a level. That of the usual level is kept."""
        if level != USUAL_LEVEL:
            return compute(level)
        if name not in self.kept:
            self.kept[name] = compute(level)
        return self.kept[name].copy()

    def _only_for_regressions(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not for a meta-analysis."""
        raise FitError(
            f"That is for a regression. A meta-analysis's effects are its parameters: see {self._alternatives}."
        )

    marginal_effects = means = pairs = ratios = nonlinearity = _only_for_regressions
    relativities = actual_expected = gini = _only_for_regressions

    r_squared = icc = property(_only_for_regressions)

    @property
    def has_variance_shares(self) -> bool:
        """Never: I² takes the place of R² and ICC."""
        return False

    def _predictions(self, data: Any, options: PredictionOptions) -> Partitions[Any]:
        self._only_for_regressions()

    log_score = refusal(
        "A meta-analysis has no log score, since a held-out study has an effect of its own that was not estimated. "
        "To judge a new study, set its effect beside a prediction interval."
    )


class SynthesisFit(Synthesis, Fit):
    """A meta-analysis of any kind that was not sampled."""

    @cached_property
    def remarks(self) -> list[str]:
        """What the warnings of the fit said."""
        return [message for message, _ in self.cautions()]

    def cautions(self) -> Iterator[tuple[str, type[LinkfitWarning]]]:
        """The warnings that are due, in the words of a review."""
        if self.separated:
            yield (
                f"{listing(self.separated)} {'has' if len(self.separated) == 1 else 'have'} no finite estimate, since "
                "the arms that would settle it have no events, or only events. For a finite one, use method='bayes'.",
                SeparationWarning,
            )
        elif self.estimator.method.name in ("ml", "reml") and (found := _boundaries(self.estimate)):
            yield (
                f"The maximum is on a boundary: {' and '.join(found)}. With few or small studies that is common even "
                "if they differ: see the interval of each spread, or use method='bayes', which allows for its doubt.",
                BoundaryWarning,
            )

    def overdispersion(self, *arguments: Any, **options: Any) -> Any:
        """For an exact model. The normal model's counterpart is `heterogeneity`."""
        if not self.review.plan.is_exact:
            raise FitError("Whether studies vary more than their errors allow is what heterogeneity() tests.")
        return super().overdispersion(*arguments, **options)

    def spread_intervals(self, level: float = USUAL_LEVEL) -> pd.DataFrame:
        """`varcomp` as `estimate`, with the limits `lower` and `upper` that the summary shows."""
        return self.varcomp_intervals(level, self.spread_method(level)).drop(columns="se")


class SynthesisPosterior(Synthesis, Posterior):
    """The posterior of a meta-analysis of any kind."""

    def _effects(self, most: int | None = None) -> dict[Name, Array]:
        return {}

    def spread_intervals(self, level: float = USUAL_LEVEL) -> pd.DataFrame:
        """The spreads' medians as `estimate`, with the limits `lower` and `upper`."""
        return medians(self.spread_draws(), level)


def medians(draws: Mapping[Name, Array], level: float) -> pd.DataFrame:
    """By name, the median of some draws as `estimate`, and their central interval."""
    return of_draws(np.array([np.ravel(values) for values in draws.values()]), list(draws), level)


def _boundaries(estimate: Estimate) -> list[str]:
    """In words, the spreads that are 0, or else a correlation that is ±1."""
    found = []
    for grouping, group in zip(estimate.model.groupings, estimate.groups, strict=True):
        if grouping.penalty.describe_boundary(group.root, group.spreads):
            spreads = dict(zip(grouping.spread_names(), group.spreads, strict=True))
            zero = [f"{name} is 0" for name, value in spreads.items() if value == 0]
            found += zero or [f"the correlation is {spreads['correlation']:.0f}"]
    return found


def fit_review(kind: Callable[..., Any], problem: Problem, estimator: Estimator, warns: bool = True) -> Any:
    """Maximise, wrap the result, and give its warnings unless it is only one of many refits."""
    try:
        solution = estimator.solve(problem)
    except (DataError, FitError) as error:
        raise FitError(
            "These studies cannot settle their spreads by likelihood, as happens when they are very few, or when one "
            "arm has no events in any of them. Use method='bayes'."
        ) from error
    fit = kind(solution.estimate, estimator, problem.data_summary.nobs, problem.data_summary.omitted, solution)
    for message, category in fit.cautions() if warns else ():
        warn(message, category)
    return fit
