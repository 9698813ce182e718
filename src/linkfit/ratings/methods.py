"""The ways in which abilities are estimated, from games or from races."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linkfit.data.labels import Label, as_label
from linkfit.errors import (
    SeparationWarning,
    warn,
)
from linkfit.families.categories import find_category
from linkfit.inference.estimate import Estimate, SampledEstimate
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.problem import Problem
from linkfit.ratings import abilities
from linkfit.ratings.comparison_graph import ComparisonGraph
from linkfit.ratings.drift import Histories
from linkfit.ratings.league import League
from linkfit.ratings.pairing import group_of_players, players_of
from linkfit.results.fitting import solve
from linkfit.results.sampling import Settings, draw

Kind = Callable[..., Any]  # the class of the result, which takes the `setup` that it was made from


def fit_league(kind: Kind, problem: Problem, graph: ComparisonGraph, setup: Any, estimator: Estimator) -> Any:
    """Fit a coefficient for each player."""
    players, reference = players_of(problem.model), setup.reference
    if reference is not None and players[graph.anchor(players.index(reference))] != reference:
        warn(
            f"The reference player {reference!r} has no finite ability (separation), so the finite abilities "
            "sum to 0 instead. Choose another reference, or use hierarchical=True.",
            SeparationWarning,
        )
        setup = setup._replace(reference=None)
    league = League.of(problem, graph, setup.reference)

    def anchored_fit(estimate: Estimate, *parts: Any) -> Any:
        return kind(abilities.anchored(estimate, len(players), league.centred), *parts, setup=setup)

    return solve(anchored_fit, league, estimator)


def fit_hierarchy(kind: Kind, problem: Problem, setup: Any, estimator: Estimator) -> Any:
    """Fit constant abilities as the effects of a group-level term."""
    players, group = players_of(problem.model), group_of_players(problem.model)

    def centred_fit(estimate: Estimate, *parts: Any) -> Any:
        variances = []
        if setup.reference is not None:
            origin = 1.0 * (np.arange(len(players)) == players.index(setup.reference))
            variances = abilities.variances_from(estimate, group, np.arange(len(players)), origin).tolist()
        return kind(
            abilities.centred_effects(estimate, group), *parts, setup=setup._replace(variances=tuple(variances))
        )

    return solve(centred_fit, problem, estimator)


def sample_league(
    kind: Kind, problem: Problem, condensed: Problem, graph: ComparisonGraph | None, setup: Any, settings: Settings
) -> Any:
    """The posterior, drawn from `condensed`, which has the same likelihood. Hierarchical abilities need no graph."""
    players, summary = players_of(problem.model), problem.data_summary

    def posterior(sampled: SampledEstimate, sampling: Any, *_: Any) -> Any:
        sampled = replace(sampled, model=problem.model)
        if not any(isinstance(grouping, Histories) for grouping in problem.model.groupings):
            reference = None if setup.reference is None else players.index(setup.reference)
            sampled = abilities.anchored_draws(sampled, len(players), reference)
        return kind(sampled, sampling, summary.nobs, summary.omitted, problem, setup=setup)

    return draw(posterior, condensed if graph is None else League.of(condensed, graph, setup.reference), settings)


def with_reference(setup: Any, players: Sequence[Label]) -> Any:
    """The setup with its reference spelled as that player is."""
    if setup.reference is None:
        return setup
    complaint = f"The reference player {setup.reference!r} is in none of the games that are rated."
    return setup._replace(reference=find_category(as_label(setup.reference), players, complaint))
