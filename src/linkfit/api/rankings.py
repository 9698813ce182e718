"""`lf.rankings`."""

from functools import partial
from typing import Any

from linkfit import limits
from linkfit.data.labels import Label
from linkfit.data.partitions import Whole
from linkfit.data.sources import open_data
from linkfit.errors import DataError, OptionError, check_choice
from linkfit.inference.estimators.single_level import MaximumLikelihood
from linkfit.inference.estimators.solution import Estimator
from linkfit.model.problem import Problem
from linkfit.numerics.threads import using_threads
from linkfit.ratings.columns import sampling_settings
from linkfit.ratings.contests import Contests, Entrants
from linkfit.ratings.fitted import RankingsFit, RankingsPosterior
from linkfit.ratings.linking import check_linked, graph_of_choices
from linkfit.ratings.methods import fit_hierarchy, fit_league, sample_league, with_reference
from linkfit.ratings.pairing import players_of
from linkfit.ratings.pooled_choices import PooledChoices


def rankings(
    data: Any,
    contest: str = "contest",
    player: str = "player",
    rank: str = "rank",
    *,
    reference: Label = None,
    hierarchical: bool = False,
    method: str = "ml",
    threads: int | None = None,
    **sampling: Any,
) -> Any:
    """Rate players from races, ballots or any other orders: Plackett and Luce's model.

    Among those who are left, each player finishes next with a chance in proportion to exp(ability).

    Parameters
    ----------
    data
        Any data that `lf.fit` takes, with a row for each entrant of each contest.
    contest, player
        The columns that name them.
    rank
        A column in which 1 is best, and gaps mean nothing. An entrant with no rank is behind all who have one.
    reference, hierarchical, threads
        As in `lf.paired`.
    method
        "ml", or "bayes", which takes the options of `lf.sample`.

    Examples
    --------
    >>> lf.rankings(results, contest="race", player="driver", rank="position").ranking()
    """
    check_choice("method", method, ("ml", "bayes"))
    check_choice("hierarchical", hierarchical, (False, True))
    if not all(isinstance(name, str) for name in (contest, player, rank)) or len({contest, player, rank}) < 3:
        raise OptionError("contest=, player= and rank= take the names of three different columns.")
    settings = sampling_settings("lf.rankings", method, sampling)
    setup = Contests(contest, player, rank, bool(hierarchical), reference)
    with using_threads(threads):
        entrants = Entrants.read(open_data(data), setup)
        if (count := len(entrants.players.used())) > limits.DENSE_COEFFICIENTS:
            raise DataError(
                f"These contests have {count:,} players, and the limit is {limits.DENSE_COEFFICIENTS:,}. "
                "Leave out those with the fewest contests."
            )
        problem = Problem.read(setup.specification(), Whole(entrants.choices()))
        players, graph = players_of(problem.model), None
        setup, records = with_reference(setup, players), entrants.records(players)
        if not hierarchical:
            graph = graph_of_choices(problem)
            check_linked(graph, players, "Rate each group alone, or pass hierarchical=True to pool them all.")
        fit = partial(RankingsFit, records=records)
        if method == "bayes":
            found = sample_league(partial(RankingsPosterior, records=records), problem, problem, graph, setup, settings)
        elif graph is None:
            found = fit_hierarchy(fit, problem, setup, Estimator(PooledChoices()))
        else:
            found = fit_league(fit, problem, graph, setup, Estimator(MaximumLikelihood()))
    found.threads, found.entrants, found.nobs, found.omitted = threads, entrants, entrants.count, entrants.omitted
    return found
