"""The ways in which `lf.paired` estimates abilities."""

from dataclasses import replace
from typing import Any

from linkfit.errors import (
    OptionError,
    SeparationWarning,
    suggestion,
    warn,
)
from linkfit.inference.estimate import Estimate, Sampled
from linkfit.inference.multilevel import MarginalLikelihood, Multilevel
from linkfit.inference.solution import Estimator
from linkfit.model.omissions import Omissions
from linkfit.model.problem import Problem
from linkfit.ratings import abilities
from linkfit.ratings.comparison_graph import ComparisonGraph
from linkfit.ratings.fitted import PairedFit, PairedPosterior
from linkfit.ratings.league import League
from linkfit.ratings.pairing import Pairing, group_of_players, players_of, tabulated
from linkfit.results.fitting import solve
from linkfit.results.sampling import Settings, draw


def fit_league(problem: Problem, graph: ComparisonGraph, pairing: Pairing, estimator: Estimator) -> PairedFit:
    players, reference = players_of(problem.model), pairing.reference
    if reference is not None and players[graph.anchor(players.index(reference))] != reference:
        warn(
            f"The reference player {reference!r} has no finite ability (separation), so the finite abilities "
            "sum to 0 instead. Choose another reference, or use hierarchical=True.",
            SeparationWarning,
        )
        pairing = pairing._replace(reference=None)
    league = League.of(problem, graph, pairing.reference)

    def anchored_fit(estimate: Estimate, *parts: Any) -> PairedFit:
        return PairedFit(abilities.anchored(estimate, len(players), league.centred), *parts, pairing=pairing)

    return solve(anchored_fit, league, estimator)


def fit_hierarchy(problem: Problem, pairing: Pairing) -> PairedFit:
    players, group = players_of(problem.model), group_of_players(problem.model)

    def centred_fit(
        estimate: Estimate, estimator: Estimator, nobs: float, omitted: Omissions, solution: Multilevel
    ) -> PairedFit:
        variances = []
        if pairing.reference is not None:
            variances = abilities.variances_from(solution, group, players.index(pairing.reference)).tolist()
        estimate = abilities.centred_effects(estimate, group)
        return PairedFit(
            estimate, estimator, nobs, omitted, solution, pairing=pairing._replace(variances=tuple(variances))
        )

    return solve(centred_fit, problem, Estimator(MarginalLikelihood(quadrature=1)))


def sample_league(problem: Problem, graph: ComparisonGraph, pairing: Pairing, options: dict[str, Any]) -> Any:
    if unknown := [name for name in options if name not in Settings._fields]:
        raise OptionError(f"{unknown[0]}= is no option of lf.paired. {suggestion(unknown[0], Settings._fields)}")
    players = players_of(problem.model)
    reference = None if pairing.reference is None else players.index(pairing.reference)
    short = problem if pairing.covariates else tabulated(problem)
    if not pairing.hierarchical:
        short = League.of(short, graph, pairing.reference)

    def posterior(sampled: Sampled, sampling: Any, *_: Any) -> PairedPosterior:
        sampled = abilities.anchored_draws(replace(sampled, model=problem.model), len(players), reference)
        return PairedPosterior(
            sampled, sampling, problem.data_summary.nobs, problem.data_summary.omitted, problem, pairing=pairing
        )

    return draw(posterior, short, Settings(**options))
