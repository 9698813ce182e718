"""Effect measures: what each reads of a study's arms, and the effect and variance that it makes of them.

Arms are an array of (arms, parts, studies), with the control arm first. Ratios are kept as logarithms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from linkfit.numerics.types import Array

BINOMIAL = ("events", "total")
POISSON = ("events", "time")
CONTINUOUS = ("mean", "sd", "n")
CORRELATION = ("r", "n")

# From arms, a value and its variance for each of them, as (arms, studies).
ArmScale = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Measure:
    """A way to put a study's result as one number, whose distribution is about normal."""

    name: str
    noun: str
    parts: tuple[str, ...]  # the columns of one arm
    arms: int
    scale: Literal["identity", "log", "logit", "z"]
    by_arm: ArmScale | None = None  # the effect is its value in the one arm, or treated less control
    has_exact_model: bool = False

    @property
    def has_counts(self) -> bool:
        return self.parts in (BINOMIAL, POISSON)

    @property
    def is_ratio(self) -> bool:
        return self.arms == 2 and self.scale == "log"

    @property
    def null(self) -> float | None:
        """The effect that stands for no difference, if this measure compares anything."""
        return None if self.arms == 1 and self.has_counts else 0.0

    @property
    def scaled_noun(self) -> str:
        """What the coefficients are, such as "log odds ratio"."""
        return {"identity": "", "log": "log ", "logit": "logit of the ", "z": "Fisher z of the "}[
            self.scale
        ] + self.noun

    @property
    def direction(self) -> str:
        """What to add to the noun, to say which way the arms are compared."""
        return ", treated against control" if self.arms == 2 else ""

    def natural(self, effects: Array) -> Array:
        """Effects as people report them: ratios, rates and proportions rather than their logarithms and logits."""
        with np.errstate(over="ignore"):
            inverses = {"identity": np.positive, "log": np.exp, "logit": scipy.special.expit, "z": np.tanh}
            return inverses[self.scale](effects)

    def has_empty_cell(self, arms: Array) -> Array:
        """Marks the studies that need a correction for continuity."""
        if not self.has_counts:
            return np.zeros(arms.shape[-1], bool)
        return self._extremes(arms).sum(axis=(0, 1)) > 0

    def is_silent(self, arms: Array) -> Array:
        """Marks the studies that say nothing of a ratio: those with no events, or only events, in both arms."""
        if not self.is_ratio:
            return np.zeros(arms.shape[-1], bool)
        return self._extremes(arms).all(axis=1).sum(axis=0) > 0

    def _extremes(self, arms: Array) -> Array:
        """(no events and only events, arms, studies)."""
        events, sizes = arms[:, 0], arms[:, 1]
        return np.array([events == 0, (events == sizes) & (self.parts == BINOMIAL)])

    def corrected(self, arms: Array, needed: Array) -> Array:
        """The arms with 0.5 added to each cell of the marked studies."""
        if not self.has_counts:
            return arms
        return arms + np.multiply.outer([0.5, 1.0 if self.parts == BINOMIAL else 0.0], needed)

    def arm_values(self, arms: Array) -> tuple[Array, Array]:
        """Each arm's value on this measure's scale, and its variance."""
        assert self.by_arm is not None
        return self.by_arm(self.corrected(arms, self.has_empty_cell(arms)))

    def effects(self, arms: Array) -> tuple[Array, Array]:
        """Each study's effect and its variance, which are NaN for a silent study."""
        if self.by_arm is None:
            return _hedges_g(arms)
        values, variances = self.arm_values(arms)
        effects = values[0] if self.arms == 1 else values[1] - values[0]
        silent = self.is_silent(arms)
        return np.where(silent, np.nan, effects), np.where(silent, np.nan, variances.sum(axis=0))


def _log_odds(arms: Array) -> tuple[Array, Array]:
    events, others = arms[:, 0], arms[:, 1] - arms[:, 0]
    return np.log(events / others), 1 / events + 1 / others


def _log_risks(arms: Array) -> tuple[Array, Array]:
    events, totals = arms[:, 0], arms[:, 1]
    return np.log(events / totals), 1 / events - 1 / totals


def _risks(arms: Array) -> tuple[Array, Array]:
    risks = arms[:, 0] / arms[:, 1]
    return risks, risks * (1 - risks) / arms[:, 1]


def _log_rates(arms: Array) -> tuple[Array, Array]:
    return np.log(arms[:, 0] / arms[:, 1]), 1 / arms[:, 0]


def _means(arms: Array) -> tuple[Array, Array]:
    return arms[:, 0], arms[:, 1] ** 2 / arms[:, 2]


def _fisher_z(arms: Array) -> tuple[Array, Array]:
    return np.arctanh(arms[:, 0]), 1 / (arms[:, 1] - 3)


def _hedges_g(arms: Array) -> tuple[Array, Array]:
    """The difference of the means over the pooled standard deviation, with the exact correction for bias."""
    means, sds, sizes = arms.swapaxes(0, 1)
    df = sizes.sum(axis=0) - 2
    pooled_sd = np.sqrt(((sizes - 1) * sds**2).sum(axis=0) / df)
    correction = np.exp(scipy.special.gammaln(df / 2) - scipy.special.gammaln((df - 1) / 2)) / np.sqrt(df / 2)
    g = correction * (means[1] - means[0]) / pooled_sd
    return g, (1 / sizes).sum(axis=0) + g**2 / (2 * sizes.sum(axis=0))


READY_MADE = Measure("given", "effect", (), 0, "identity")
MEASURES = {
    measure.name: measure
    for measure in (
        Measure("OR", "odds ratio", BINOMIAL, 2, "log", _log_odds, has_exact_model=True),
        Measure("RR", "risk ratio", BINOMIAL, 2, "log", _log_risks),
        Measure("RD", "risk difference", BINOMIAL, 2, "identity", _risks),
        Measure("IRR", "rate ratio", POISSON, 2, "log", _log_rates, has_exact_model=True),
        Measure("MD", "mean difference", CONTINUOUS, 2, "identity", _means),
        Measure("SMD", "standardized mean difference", CONTINUOUS, 2, "identity"),
        Measure("proportion", "proportion", BINOMIAL, 1, "logit", _log_odds, has_exact_model=True),
        Measure("rate", "rate", POISSON, 1, "log", _log_rates, has_exact_model=True),
        Measure("correlation", "correlation", CORRELATION, 1, "z", _fisher_z),
    )
}
