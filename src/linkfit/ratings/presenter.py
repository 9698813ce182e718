"""Which plots a league has, and the words of its report."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from linkfit.errors import listing
from linkfit.present.canvas import Panel
from linkfit.present.figures.catalogue import PLOTS, SAMPLER_PLOTS, PlotKind, Scope
from linkfit.present.presenter import Presenter
from linkfit.present.report import checks
from linkfit.present.report.page import Check, Story
from linkfit.ratings import figures, report
from linkfit.ratings.rated import Rated

_DRIFTING = Scope(lambda result: result.setup.time is not None, "abilities that drift, with time=")
_DIVIDED = Scope(lambda result: bool(result.categories), "games in categories, with by=")
_FEW_GAMES = 5
# A regression's advice is of splines and links.
_ADVICE = {
    "Binned residuals": "One ability each does not explain these games. If players improve, give time=; if they "
    "differ by kind of game, by=; and for anything else that favours a side, covariates=.",
    "Influence": "One row sways the ratings. Check its result, or use hierarchical=True if its players have few games.",
    "Dispersion": "The same pair's games go together more than chance allows. Give cluster=, such as the match.",
    "Leave-one-out": "Those games sway the ratings. Find them in loo().pareto_k, and check their results.",
}
_RANKING = PlotKind(figures.ranking, "Players whose intervals overlap much may be in either order.")


def _experience(result: Rated) -> Iterator[Check]:
    """Whether every player has enough games for a rating that is not pooled."""
    games = result.records["games"].dropna()
    if len(games) and not result.setup.hierarchical:
        few = games.index[games < _FEW_GAMES]
        finding = f"Every player has at least {games.min():,} results."
        if len(few):
            finding = f"{len(few):,} players have fewer than {_FEW_GAMES} results: {listing(few)}."
        advice = "Their ratings are mostly chance. hierarchical=True draws them toward the average."
        yield Check("Games", "failed" if len(few) else "passed", finding, advice)


class PairedPresenter(Presenter):
    """Shows a paired comparison."""

    plots = {
        "ranking": _RANKING,
        "history": PlotKind(figures.history, "A line joins the times at which a player had games.", scope=_DRIFTING),
        "leaderboards": PlotKind(figures.leaderboards, "Each category is rated from its own games.", scope=_DIVIDED),
        **{name: PLOTS[name] for name in ("coefficients", "ratios", "binned", "leverage", "calibration", "predictive")},
        **SAMPLER_PLOTS,
    }

    def suited(self) -> list[str]:
        has_distribution = self.result.setup.ties != "half"
        return [kind for kind in super().suited() if has_distribution or kind != "predictive"]

    def panels(self, kind: str, **options: Any) -> list[Panel]:
        panels = super().panels(kind, **options)
        if kind in ("coefficients", "ratios"):
            return [replace(panel, title="A win against a loss") for panel in panels]
        return panels

    def story(self) -> Story:
        return report.story(self.result)

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        yield from _experience(self.result)
        for check in chain(super().checks(kinds), checks.of_rows(self.result, kinds)):
            yield check._replace(advice=_ADVICE.get(check.name, check.advice)) if check.verdict == "failed" else check


class RankingsPresenter(Presenter):
    """Shows the ratings from races or ballots."""

    plots = {"ranking": _RANKING, **SAMPLER_PLOTS}

    def story(self) -> Story:
        return report.story_of_contests(self.result)

    def checks(self, kinds: list[str]) -> Iterator[Check]:
        yield from _experience(self.result)
        yield from super().checks(kinds)
