"""The result of a game between two players: Bradley and Terry's model, with Davidson's draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from linkfit.families.base import Auxiliary, Bound, Values
from linkfit.families.categories import Categorical
from linkfit.families.outcome import Form, Outcome, OutcomeSummary
from linkfit.numerics.covariances import dot
from linkfit.numerics.expressions import Value, indicator, log, sqrt
from linkfit.numerics.special import logsumexp, softplus
from linkfit.numerics.types import Array

RESULTS = ("win", "loss", "draw")


@dataclass(frozen=True)
class Game(Categorical):
    """With η the first player's lead, a win, a loss and a draw have odds exp(η / 2) : exp(-η / 2) : exp(draw)."""

    name = "game"
    links = ("logit",)
    separation_cure = "hierarchical=True"
    ratios = {"logit": "odds ratio"}

    def settled(self, summary: OutcomeSummary) -> Self:
        draws = summary.counts[2:] if summary.counts else RESULTS[2:]
        results = RESULTS if any(name in summary.labels for name in draws) else RESULTS[:2]
        return replace(self, form=Form(results, bool(summary.counts)))

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        """Counts come in the order of RESULTS, whatever their columns are called."""
        if not self.form.counts:
            return super().encode(outcome)
        return [outcome.counts(name) for name in outcome.columns][: len(self.form.categories)], outcome.weights

    @property
    def auxiliary(self) -> tuple[Auxiliary, ...]:
        return (Auxiliary("draw", "coefficient"),) if "draw" in self.form.categories else ()

    def own_parameters(self, eta: Values) -> dict[str, Value]:
        return {}

    def log_linear(self) -> Sequence[Sequence[float]]:
        return [(0.5, 0.0), (-0.5, 0.0), (0.0, 1.0)] if self.auxiliary else [(0.5,), (-0.5,)]

    def log_chances(self, eta: Values) -> Values:
        if not self.auxiliary:
            return [-softplus(-eta[0]), -softplus(eta[0])]
        utilities = [dot(multiples, eta) for multiples in self.log_linear()]
        normaliser = logsumexp(utilities)
        return [utility - normaliser for utility in utilities]

    def guess(self, y: Values, averages: Values) -> Values:
        wins, losses = self.counts(y)[:2]
        lead = log((wins + 0.35) / (losses + 0.35))
        return (
            [lead, log(averages[2] / sqrt((averages[0] + 0.01) * (averages[1] + 0.01)))] if self.auxiliary else [lead]
        )

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        win, loss, *draw = (indicator(count > 0) for count in self.counts(y))
        decided = [Bound({0: 1}, win), Bound({0: -1}, loss)]
        if not draw:
            return decided
        against_draws = [Bound({0: 0.5, 1: -1}, win), Bound({0: -0.5, 1: -1}, loss)]
        return [*decided, *against_draws, Bound({0: -0.5, 1: 1}, draw[0]), Bound({0: 0.5, 1: 1}, draw[0])]
