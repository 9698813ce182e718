"""From a table of games and a user's options to the result, for a whole league or for each category of its games."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linkfit.data.labels import Label, in_display_order
from linkfit.data.sources import Source
from linkfit.errors import LinkfitError
from linkfit.inference.estimators.methods import choose_estimator, find_method
from linkfit.inference.estimators.multilevel import MarginalLikelihood
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles
from linkfit.ratings.columns import specification_of
from linkfit.ratings.drift import Histories
from linkfit.ratings.fitted import PairedFit, PairedPosterior
from linkfit.ratings.leaderboard import Leaderboard
from linkfit.ratings.league import MaximumByPair
from linkfit.ratings.linking import check_linked, graph_of, unlinked_players
from linkfit.ratings.methods import fit_hierarchy, fit_league, sample_league, with_reference
from linkfit.ratings.pairing import Pairing, group_of_players, players_of, tabulated
from linkfit.ratings.reading import Games, RowsSource
from linkfit.results.fitting import solve
from linkfit.results.sampling import Settings

_UNLINKED = "Pass connected='largest' to rate the largest group alone, or hierarchical=True to pool them all."


class Estimation(NamedTuple):
    """The options of `lf.paired` that a result does not keep in its `Pairing`."""

    roles: Roles
    method: str
    cov: str | None
    settings: Settings
    takes_largest: bool  # of groups that never meet


def rate(source: Source, pairing: Pairing, how: Estimation) -> Any:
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
    pairing = with_reference(pairing, players)
    if how.method == "bayes":
        condensed = problem if pairing.covariates else tabulated(problem)
        return sample_league(PairedPosterior, problem, condensed, graph, pairing, how.settings)
    laplace = Estimator(MarginalLikelihood(quadrature=1))
    if pairing.time is not None:
        return solve(partial(PairedFit, setup=pairing), problem, laplace)
    if graph is None:
        return fit_hierarchy(PairedFit, problem, pairing, laplace)
    cov = how.cov or ("HC0" if pairing.ties == "half" else None)
    method = MaximumByPair() if how.method == "ml" else find_method(problem.model.spec, how.method)
    estimator = choose_estimator(problem, method, cov)
    return fit_league(PairedFit, problem, graph, pairing, estimator)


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
            boards[level] = rate(rows, pairing._replace(reference=None), how._replace(takes_largest=True)).leaderboard()
        except LinkfitError as error:
            raise type(error)(f"Where {by!r} is {level!r}: {error}") from None
    return boards
