"""`lf.paired`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from linkfit.api.options import checks_options
from linkfit.data.labels import Label, as_label
from linkfit.data.pgn import PgnSource
from linkfit.data.sources import open_data
from linkfit.errors import (
    OptionError,
    check_choice,
)
from linkfit.families.categories import find_category
from linkfit.inference.methods import choose_estimator, find_method
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles
from linkfit.numerics.threads import using_threads
from linkfit.ratings.columns import read_pairing, specification_of
from linkfit.ratings.methods import fit_hierarchy, fit_league, sample_league
from linkfit.ratings.pairing import Games, linked_graph, players_of


@checks_options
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
    cov: str | None = None,
    cluster: str | Sequence[str] | None = None,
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
    if (hierarchical or method == "bayes") and (cluster is not None or cov not in (None, "model")):
        raise OptionError("cov= and cluster= go with neither hierarchical=True nor method='bayes'.")
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".pgn":
        data = PgnSource(Path(data), encoding or "utf-8")
        first, second, result = first or "White", second or "Black", result or "Result"
    elif encoding is not None:
        raise OptionError("encoding= is for a PGN file. For a table, pass lf.read(path, encoding=...) as the data.")
    source = open_data(data)
    pairing = read_pairing(source, first, second, result, counts, advantage)
    pairing = pairing._replace(covariates=covariates, hierarchical=bool(hierarchical))
    games = Games(source, pairing)
    spec = specification_of(games, Roles(None, weights, frequencies).clustered(cluster))
    with using_threads(threads):
        problem = Problem.read(spec, games.tables(spec.columns()))
        players, graph = players_of(problem.model), linked_graph(problem)
        if reference is not None:
            complaint = f"The reference player {reference!r} is in none of the games."
            reference = find_category(as_label(reference), players, complaint)
        pairing = pairing._replace(reference=reference, unfinished=games.unfinished)
        found: Any
        if method == "bayes":
            found = sample_league(problem, graph, pairing, sampling)
        elif hierarchical:
            found = fit_hierarchy(problem, pairing)
        else:
            found = fit_league(problem, graph, pairing, choose_estimator(problem, find_method(spec, method), cov))
    found.threads, found.inputs = threads, source.paths
    return found
