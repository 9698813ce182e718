"""`lf.paired`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from linkfit.api.options import checks_options
from linkfit.data.labels import Label
from linkfit.data.pgn import PgnSource
from linkfit.data.sources import open_data
from linkfit.errors import (
    OptionError,
    check_choice,
    check_names,
)
from linkfit.model.specification import Roles
from linkfit.numerics.threads import using_threads
from linkfit.ratings.columns import read_pairing, read_spreads
from linkfit.ratings.fitting import Estimation, rate_categories, rate_games
from linkfit.results.settings import SamplerSettings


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
    ties: str = "davidson",
    connected: str = "error",
    time: str | None = None,
    spreads: Mapping[str, float] | None = None,
    by: str | None = None,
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
        Any data that `lf.fit` takes, or a PGN file.
    first, second
        The columns that name the players. These and `result` can be left out if they have the usual names, such as
        model_a, model_b and winner; White, Black and Result; or home, away and result.
    result
        A column, from the first player's side: 1, 0.5, 0; 1-0, 1/2-1/2, 0-1; win, draw, loss; or the winner's name,
        or the name of the winner's column. Any other text that starts with "tie" or "draw" is a draw.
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
    ties
        "davidson" models the chance of a draw. "half" counts one as half a win and half a loss, as Ordo and the
        arenas of language models do, with sandwich errors by game.
    connected
        If some players never meet the rest: "error", or "largest" to rate the largest linked group alone.
    time
        A column of numbers or dates. Each ability then follows a random walk, whose `sd(drift)` for a unit of time
        (a year, for dates) is estimated. It implies `hierarchical`.
    spreads
        Standard deviations to hold rather than estimate, such as `{"ability": 0.8, "drift": 0.1}`.
    by
        A column of categories, each of which also gets a ranking of its own: see `leaderboards`.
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
    check_choice("ties", ties, ("davidson", "half"))
    check_choice("connected", connected, ("error", "largest"))
    check_names(time=time, by=by)
    held = read_spreads(spreads, drifts=time is not None)
    hierarchical = bool(hierarchical or held) or time is not None
    settings = SamplerSettings(**sampling)
    settings.check_method(method)
    if (hierarchical or ties == "half") and method == "poisson":
        raise OptionError("method='poisson' has no hierarchical form, and no half points. Use method='ml' or 'bayes'.")
    if (hierarchical or method == "bayes") and (cluster is not None or cov not in (None, "model")):
        raise OptionError("cov= and cluster= go with neither hierarchical=True nor method='bayes'.")
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".pgn":
        data = PgnSource(Path(data), encoding or "utf-8")
    elif encoding is not None:
        raise OptionError("encoding= is for a PGN file. For a table, pass lf.read(path, encoding=...) as the data.")
    source = open_data(data)
    pairing = read_pairing(source, first, second, result, counts, advantage)
    pairing = pairing._replace(
        covariates=covariates, reference=reference, hierarchical=hierarchical, ties=ties, time=time, spreads=held
    )
    roles = Roles(weights=weights, frequencies=frequencies).clustered(cluster)
    how = Estimation(roles, method, cov, settings, takes_largest=connected == "largest")
    with using_threads(threads):
        categories = {} if by is None else rate_categories(source, pairing, how, by)
        found = rate_games(source, pairing, how)
    found.categories = categories
    found.threads, found.inputs = threads, source.paths
    return found
