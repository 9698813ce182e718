"""The result of a game between two players: Bradley and Terry's model, with Davidson's draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from linkfit.errors import FitError
from linkfit.families.base import Bound, Values
from linkfit.families.categories import Categorical
from linkfit.families.outcome import Outcome, OutcomeForm, OutcomeSummary
from linkfit.families.parameters import Parameter
from linkfit.numerics.covariances import dot
from linkfit.numerics.expressions import Value, indicator, log, sqrt, total
from linkfit.numerics.special import logsumexp, softplus, times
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
        return replace(self, form=OutcomeForm(results, bool(summary.counts)))

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        """Counts come in the order of RESULTS, whatever their columns are called."""
        if not self.form.counts:
            return super().encode(outcome)
        return [outcome.counts(name) for name in outcome.columns][: len(self.form.categories)], outcome.weights

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return (Parameter("draw", "coefficient"),) if "draw" in self.form.categories else ()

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


@dataclass(frozen=True)
class HalfPoints(Game):
    """Bradley and Terry's model of the score, in which a draw is half a win and half a loss."""

    name = "half_points"

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return ()

    def log_linear(self) -> None:  # type: ignore[override]
        return None

    def _points(self, y: Values) -> Values:
        wins, losses, *draws = self.counts(y)
        return [wins + 0.5 * sum(draws), losses + 0.5 * sum(draws)]

    def _with_no_draws(self, values: Values) -> Values:
        return [*values, 0 * values[0]][: len(self.form.categories)]

    def loglik(self, y: Values, eta: Values) -> Value:
        return total([times(*pair) for pair in zip(self._points(y), self.log_chances(eta), strict=True)])

    def constant(self, y: Values, weight: Value) -> Value:
        return 0.0

    def deviance(self, y: Values, eta: Values) -> Value:
        return -2 * self.loglik(y, eta)

    def mean(self, eta: Values) -> Values:
        return self._with_no_draws(super().mean(eta))

    def observed(self, y: Values) -> Values:
        return self._with_no_draws([points / self.trials(y) for points in self._points(y)])

    def observations(self, y: Values) -> Sequence[tuple[Value, Values]]:
        """Each game, however many a row counts."""
        if not self.form.counts:
            return super().observations(y)
        return [(count, [1.0 * (j == k) for j in range(len(y))]) for k, count in enumerate(y)]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        return [Bound({0: sign}, indicator(points > 0)) for sign, points in zip((1, -1), self._points(y), strict=True)]

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        raise FitError("ties='half' models the score and not the chance of a draw. For that, use ties='davidson'.")
