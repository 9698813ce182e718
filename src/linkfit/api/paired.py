"""`lf.paired`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from linkfit.api.fit import solve
from linkfit.data.columns import Label, as_label
from linkfit.data.pgn import PgnSource
from linkfit.data.sources import Source, open_data
from linkfit.data.table import check_columns
from linkfit.engines.league import League
from linkfit.errors import (
    FormulaError,
    OptionError,
    SeparationWarning,
    check_choice,
    listing,
    suggestion,
    warn,
)
from linkfit.families.categories import find_category
from linkfit.families.games import Game
from linkfit.formula.terms import read_formula
from linkfit.inference import abilities
from linkfit.inference.estimate import Sampled
from linkfit.inference.multilevel import Multilevel
from linkfit.inference.solution import Options
from linkfit.model.comparison_graph import ComparisonGraph
from linkfit.model.pairing import ADVANTAGE, Games, Pairing, linked_graph, players_of, tabulated
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.threads import using_threads
from linkfit.results.paired import PairedFit


def paired(
    data: Any,
    first: str | None = None,
    second: str | None = None,
    result: str | None = None,
    counts: Sequence[str] | None = None,
    *,
    advantage: bool | str = True,
    covariates: str | None = None,
    reference: Label = None,
    hierarchical: bool = False,
    method: str = "ml",
    weights: str | None = None,
    frequencies: str | None = None,
    cov: str = "model",
    cluster: str | None = None,
    threads: int | None = None,
    encoding: str | None = None,
    **sampling: Any,
) -> Any:
    """Rate players from the results of games: Bradley and Terry's model, with Davidson's draws.

    With i the first player, a win, a loss and a draw have probabilities in proportion to
    exp(a_i + advantage), exp(a_j) and exp(draw + (a_i + a_j + advantage) / 2).

    Parameters
    ----------
    data
        Any data that `lf.fit` takes, or a PGN file, for which the three columns default to White, Black and Result.
    first, second
        The columns that name the players.
    result
        A column, from the first player's side: 1, 0.5, 0; 1-0, 1/2-1/2, 0-1; win, draw, loss; or the winner's name.
    counts
        Instead of `result`, the columns of the first player's (wins, losses) or (wins, losses, draws).
    advantage
        Whether the first player has one, or a column that is 0 on neutral ground.
    covariates
        The right side of a formula in the games' columns, added to the first player's side.
    reference
        The player whose ability is 0. Without one, the finite abilities sum to 0.
    hierarchical
        Draw the abilities from a normal distribution, whose `sd(ability)` is estimated. They are then all finite.
    method
        "ml"; "poisson" for the same fit through a Poisson regression; or "bayes", which takes the options of
        `lf.sample`, with priors named `ability`, `advantage`, `draw` and `sd(ability)`, or "flat".
    weights, frequencies, cov, cluster, threads
        As in `lf.fit`.
    encoding
        Of a PGN file that is not in UTF-8, such as "latin-1".

    Examples
    --------
    >>> football = lf.datasets.load("football")
    >>> lf.paired(football, first="home", second="away", result="result").ranking("elo")
    """
    check_choice("method", method, ("ml", "poisson", "bayes"))
    check_choice("hierarchical", hierarchical, (False, True))
    if sampling and method != "bayes":
        raise OptionError(f"{next(iter(sampling))}= is no option of lf.paired with method={method!r}.")
    if hierarchical and method == "poisson":
        raise OptionError("method='poisson' has no hierarchical form. Use method='ml' or 'bayes'.")
    if (hierarchical or method == "bayes") and (cluster is not None or cov != "model"):
        raise OptionError("cov= and cluster= go with neither hierarchical=True nor method='bayes'.")
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".pgn":
        data = PgnSource(Path(data), encoding or "utf-8")
        first, second, result = first or "White", second or "Black", result or "Result"
    elif encoding is not None:
        raise OptionError("encoding= is for a PGN file. For a table, pass lf.read(path, encoding=...) as the data.")
    source = open_data(data)
    pairing = _pairing(source, first, second, result, counts, advantage)
    pairing = pairing._replace(covariates=covariates, hierarchical=bool(hierarchical))
    games = Games(source, pairing)
    spec = _specification(games, Roles(None, weights, frequencies, cluster))
    with using_threads(threads):
        problem = Problem.read(spec, games.tables(spec.columns()))
        players, graph = players_of(problem.model), linked_graph(problem)
        if reference is not None:
            complaint = f"The reference player {reference!r} is in none of the games."
            reference = find_category(as_label(reference), players, complaint)
        pairing = pairing._replace(reference=reference, unfinished=games.unfinished)
        found: Any
        if method == "bayes":
            found = _sample(problem, graph, pairing, sampling)
        else:
            options = Options(method, cov)
            options.check(bool(spec.formula.bars), cluster is not None)
            found = (
                _fit_hierarchy(problem, pairing, options) if hierarchical else _fit(problem, graph, pairing, options)
            )
    found.threads, found._inputs = threads, source.paths
    return found


def _pairing(source: Source, first: Any, second: Any, result: Any, counts: Any, advantage: Any) -> Pairing:
    if (result is None) == (counts is None):
        raise OptionError("Give either result=, a column of results, or counts=, the columns of wins and losses.")
    if counts is not None and not (isinstance(counts, list | tuple) and len(counts) in (2, 3)):
        raise OptionError(
            f"counts= takes two or three columns, (wins, losses) or (wins, losses, draws), not {counts!r}."
        )
    if not isinstance(advantage, bool | np.bool_ | str):
        raise OptionError(f"advantage= takes True, False or the name of a column, not {type(advantage).__name__}.")
    if first is None or second is None:
        raise OptionError(f"Give first= and second=, the players' columns among {listing(source.columns, 12)}.")
    names = [first, second, *([result] if counts is None else counts)]
    if not all(isinstance(name, str | int | float) for name in names):
        raise OptionError("first=, second=, result= and counts= take the names of columns, not the columns themselves.")
    first, second, *outcome = names = [str(name) for name in names]
    check_columns([*names, advantage] if isinstance(advantage, str) else names, source.columns)
    if len(set(names)) < len(names):
        raise OptionError(f"The players and results need different columns, but these are {listing(names)}.")
    return Pairing(first, second, tuple(outcome), advantage if isinstance(advantage, str) else bool(advantage))


def _specification(games: Games, roles: Roles) -> Specification:
    pairing, given = games.pairing, games.source.columns
    used = [pairing.first, pairing.second, *pairing.outcome, *roles.given()]
    used = [name for name in used if isinstance(name, str)]
    check_columns(used, given)
    mentioned: Sequence[str] = ()
    if pairing.covariates is not None:  # read apart first, so that a message shows only what the user wrote
        mentioned = read_formula(pairing.covariates, given, [*used, str(pairing.advantage)], sides=1).mentioned
    for name in mentioned:
        if name in pairing.outcome:
            raise FormulaError(f"{name!r} is the outcome, so it cannot also be a covariate.")
        if name != pairing.alias(name):
            raise FormulaError(f"A covariate cannot be called {name!r}. Rename the column.")
    roles = Roles(*(pairing.alias(name) if isinstance(name, str) else name for name in roles))
    columns = dict.fromkeys([*map(pairing.alias, used), *mentioned, *[ADVANTAGE] * bool(pairing.advantage)])
    return Specification.read(pairing.formula(), Game(), roles, list(columns))


def _fit(problem: Problem, graph: ComparisonGraph, pairing: Pairing, options: Options) -> PairedFit:
    players, reference = players_of(problem.model), pairing.reference
    if reference is not None and players[graph.anchor(players.index(reference))] != reference:
        warn(
            f"The reference player {reference!r} has no finite ability (separation), so the finite abilities "
            "sum to 0 instead. Choose another reference, or use hierarchical=True.",
            SeparationWarning,
        )
        pairing = pairing._replace(reference=None)
    league = League.of(problem, graph, pairing.reference)
    fit = solve(PairedFit, league, options)
    fit._estimate = fit._findings = abilities.anchored(fit._estimate, len(players), league.centred)
    fit._pairing = pairing
    return fit


def _fit_hierarchy(problem: Problem, pairing: Pairing, options: Options) -> PairedFit:
    fit = solve(PairedFit, problem, options._replace(quadrature=1))
    if pairing.reference is not None:
        solution = fit._stored_solution
        assert isinstance(solution, Multilevel)
        variances = abilities.variances_from(solution, fit._group, fit.players.get_loc(pairing.reference))
        pairing = pairing._replace(variances=tuple(variances.tolist()))
    fit._estimate = fit._findings = abilities.centred_effects(fit._estimate, fit._group)
    fit._pairing = pairing
    return fit


def _sample(problem: Problem, graph: ComparisonGraph, pairing: Pairing, options: dict[str, Any]) -> Any:
    from linkfit.api.sample import Settings, draw
    from linkfit.results.paired_posterior import PairedPosterior

    for name in options.keys() - Settings._fields:
        raise OptionError(f"{name}= is no option of lf.paired. {suggestion(name, Settings._fields)}")
    players = players_of(problem.model)
    reference = None if pairing.reference is None else players.index(pairing.reference)
    short = problem if pairing.covariates else tabulated(problem)
    if not pairing.hierarchical:
        short = League.of(short, graph, pairing.reference)

    def posterior(sampled: Sampled, sampling: Any, *_: Any) -> PairedPosterior:
        sampled = abilities.anchored_draws(replace(sampled, model=problem.model), len(players), reference)
        found = PairedPosterior(sampled, sampling, problem.census.nobs, problem.census.omitted, problem)
        found._pairing = pairing
        return found

    return draw(posterior, short, Settings(**options))
