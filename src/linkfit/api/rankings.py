"""`lf.rankings`."""

from typing import Any

from linkfit.api.options import checks_options
from linkfit.data.labels import Label
from linkfit.data.sources import open_data
from linkfit.errors import OptionError, check_choice
from linkfit.numerics.threads import using_threads
from linkfit.ratings.contests import Contests
from linkfit.ratings.fitting import rank_contests
from linkfit.results.settings import SamplerSettings


@checks_options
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
    source, settings = open_data(data), SamplerSettings(**sampling)
    settings.check_method(method)
    with using_threads(threads):
        result = rank_contests(source, Contests(contest, player, rank, bool(hierarchical), reference), method, settings)
    result.threads, result.inputs = threads, source.paths
    return result
