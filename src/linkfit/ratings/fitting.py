"""From a table of games or contests, and a user's options, to a fit or a posterior."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linkfit import limits
from linkfit.data.labels import Label, as_label, in_display_order
from linkfit.data.partitions import Whole
from linkfit.data.sources import Source
from linkfit.errors import (
    DataError,
    LinkfitError,
    SeparationWarning,
    warn,
)
from linkfit.families.categories import find_category
from linkfit.inference.estimate import Estimate, SampledEstimate
from linkfit.inference.estimators.methods import choose_estimator, find_method
from linkfit.inference.estimators.multilevel import MarginalLikelihood
from linkfit.inference.estimators.single_level import MaximumLikelihood
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles
from linkfit.ratings import abilities
from linkfit.ratings.columns import specification_of
from linkfit.ratings.comparison_graph import ComparisonGraph
from linkfit.ratings.contests import Contests, Entrants
from linkfit.ratings.drift import Histories
from linkfit.ratings.fitted import PairedFit, PairedPosterior, RankingsFit, RankingsPosterior
from linkfit.ratings.leaderboard import Leaderboard
from linkfit.ratings.league import League, MaximumByPair
from linkfit.ratings.linking import check_linked, graph_of, graph_of_choices, unlinked_players
from linkfit.ratings.pairing import Pairing, group_of_players, players_of, tabulated
from linkfit.ratings.pooled_choices import PooledChoices
from linkfit.ratings.rankings import Ranked
from linkfit.ratings.rated import Setup
from linkfit.ratings.reading import Games, RowsSource
from linkfit.results.fitting import solve
from linkfit.results.posterior import Sampling
from linkfit.results.sampling import draw
from linkfit.results.settings import SamplerSettings

Kind = Callable[..., Any]  # the class of the result, which takes the `setup` that it was made from
SomeSetup = TypeVar("SomeSetup", Pairing, Contests)

_UNLINKED = "Pass connected='largest' to rate the largest group alone, or hierarchical=True to pool them all."


class Estimation(NamedTuple):
    """The options of `lf.paired` that a result does not keep in its `Pairing`."""

    roles: Roles
    method: str
    cov: str | None
    settings: SamplerSettings
    takes_largest: bool  # of groups that never meet


def rate_games(source: Source, pairing: Pairing, how: Estimation) -> Any:
    """A fit or a posterior. The pairing's reference is as the user gave it."""
    problem, pairing = _read(source, pairing, how.roles)
    graph = None if pairing.hierarchical else graph_of(problem)
    if graph is not None and how.takes_largest and (unlinked := unlinked_players(graph, players_of(problem.model))):
        rows = problem.data_summary.rows
        problem, pairing = _read(source, pairing._replace(unlinked=unlinked), how.roles)
        graph, pairing = graph_of(problem), pairing._replace(unlinked_games=rows - problem.data_summary.rows)
    players = pairing.players or players_of(problem.model)
    if graph is not None:
        check_linked(graph, players, _UNLINKED)
    pairing = _with_reference(pairing, players)
    if how.method == "bayes":
        condensed = problem if pairing.covariates else tabulated(problem)
        return _sample_league(PairedPosterior, problem, condensed, graph, pairing, how.settings)
    laplace = Estimator(MarginalLikelihood(quadrature=1))
    if pairing.time is not None:
        return solve(partial(PairedFit, setup=pairing), problem, laplace)
    if graph is None:
        return _fit_hierarchy(PairedFit, problem, pairing, laplace)
    cov = how.cov or ("HC0" if pairing.ties == "half" else None)
    method = MaximumByPair() if how.method == "ml" else find_method(problem.model.spec, how.method)
    estimator = choose_estimator(problem, method, cov)
    return _fit_league(PairedFit, problem, graph, pairing, estimator)


def _read(source: Source, pairing: Pairing, roles: Roles) -> tuple[Problem, Pairing]:
    """The problem, and the pairing with what the games showed."""
    games = Games(source, pairing)
    spec = specification_of(games, roles)
    problem = Problem.read(spec, games.tables(spec.columns(), spec.label_columns))
    pairing = pairing._replace(unfinished=games.unfinished, is_dated=games.is_dated)
    if pairing.time is None:
        return problem, pairing
    histories = problem.model.groupings[group_of_players(problem.model)]
    assert isinstance(histories, Histories)
    rated = set(histories.series)
    players = tuple(player for player in games.players if str(player) in rated)
    return problem, pairing._replace(players=players, last_time=float(histories.times.max()))


def rate_categories(source: Source, pairing: Pairing, how: Estimation, by: str) -> dict[Label, Leaderboard]:
    """A leaderboard for each level of a column, from the largest linked group among that level's games."""
    games = Games(source, pairing)
    spec = specification_of(games, how.roles)
    wanted, labels = (
        [by, *(games.originals[name] for name in names if name in games.originals)]
        for names in (spec.columns(), spec.label_columns)
    )
    table = source.table([*wanted, *filter(None, [pairing.time])], labels)
    category, boards = table.factor(by), {}
    for level in in_display_order(category.used()):
        rows = RowsSource(table.take(np.flatnonzero(category.codes == category.levels.index(level))))
        try:
            boards[level] = rate_games(
                rows, pairing._replace(reference=None), how._replace(takes_largest=True)
            ).leaderboard()
        except LinkfitError as error:
            raise type(error)(f"Where {by!r} is {level!r}: {error}") from None
    return boards


def rank_contests(source: Source, setup: Contests, method: str, settings: SamplerSettings) -> Ranked:
    """A fit or a posterior of races or ballots."""
    entrants = Entrants.read(source, setup)
    if (count := len(entrants.players.used())) > limits.DENSE_COEFFICIENTS:
        raise DataError(
            f"These contests have {count:,} players, and the limit is {limits.DENSE_COEFFICIENTS:,}. "
            "Leave out those with the fewest contests."
        )
    problem = Problem.read(setup.specification(), Whole(entrants.choices()))
    players, graph = players_of(problem.model), None
    setup = _with_reference(setup, players)
    if not setup.hierarchical:
        graph = graph_of_choices(problem)
        check_linked(graph, players, "Rate each group alone, or pass hierarchical=True to pool them all.")
    kind = partial(RankingsPosterior if method == "bayes" else RankingsFit, records=entrants.records(players))
    if method == "bayes":
        result = _sample_league(kind, problem, problem, graph, setup, settings)
    elif graph is None:
        result = _fit_hierarchy(kind, problem, setup, Estimator(PooledChoices()))
    else:
        result = _fit_league(kind, problem, graph, setup, Estimator(MaximumLikelihood()))
    result.entrants, result.nobs, result.omitted = entrants, entrants.count, entrants.omitted
    return result


def _fit_league(kind: Kind, problem: Problem, graph: ComparisonGraph, setup: Setup, estimator: Estimator) -> Any:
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


def _fit_hierarchy(kind: Kind, problem: Problem, setup: Setup, estimator: Estimator) -> Any:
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


def _sample_league(
    kind: Kind,
    problem: Problem,
    condensed: Problem,
    graph: ComparisonGraph | None,
    setup: Setup,
    settings: SamplerSettings,
) -> Any:
    """The posterior, drawn from `condensed`, which has the same likelihood. Hierarchical abilities need no graph."""
    players, summary = players_of(problem.model), problem.data_summary

    def posterior(sampled: SampledEstimate, sampling: Sampling, *_: Any) -> Any:
        sampled = replace(sampled, model=problem.model)
        if not any(isinstance(grouping, Histories) for grouping in problem.model.groupings):
            reference = None if setup.reference is None else players.index(setup.reference)
            sampled = abilities.anchored_draws(sampled, len(players), reference)
        return kind(sampled, sampling, summary.nobs, summary.omitted, problem, setup=setup)

    return draw(posterior, condensed if graph is None else League.of(condensed, graph, setup.reference), settings)


def _with_reference(setup: SomeSetup, players: Sequence[Label]) -> SomeSetup:
    """The setup with its reference spelled as that player is."""
    if setup.reference is None:
        return setup
    complaint = f"The reference player {setup.reference!r} is in none of the games that are rated."
    return setup._replace(reference=find_category(as_label(setup.reference), players, complaint))
