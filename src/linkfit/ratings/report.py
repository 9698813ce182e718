"""A paired comparison in words, symbols and sentences."""

from collections.abc import Iterator

import numpy as np

from linkfit.inference.wald import exponentiated
from linkfit.model.parameter_table import spelled
from linkfit.present import intervals, wording
from linkfit.present.figures.estimates import slopes
from linkfit.present.report.page import Story
from linkfit.present.wording import Interval
from linkfit.ratings.figures import ranked
from linkfit.ratings.pairing import ADVANTAGE
from linkfit.ratings.rated import Rated
from linkfit.ratings.results import Paired


def story(result: Paired) -> Story:
    pairing, has_draws = result.setup, bool(result.family.constants)
    lead = f"lead = ability[{pairing.first}] − ability[{pairing.second}]"
    if pairing.advantage:
        lead += " + advantage" if pairing.advantage is True else f" + advantage · {pairing.advantage}"
    if pairing.covariates:
        lead += f" + β · ({pairing.covariates})"
    chances = "P(win) : P(loss) : P(draw) = exp(lead / 2) : exp(−lead / 2) : exp(draw)"
    symbols = [lead, chances if has_draws else "logit(P(win)) = lead"]
    words = [
        f"Each of the {len(result.players):,} players has one ability, and the chances in a game follow from the "
        f"difference. Wins and losses are those of {pairing.first}."
    ]
    if pairing.ties == "half":
        symbols[1] = "logit(expected score) = lead, where a draw scores ½"
    if pairing.time is not None:
        symbols += ["first ability ~ Normal(0, sd(ability))", "change ~ Normal(0, sd(drift) · √(time passed))"]
        words = [
            f"Each of the {len(result.players):,} players has an ability at each time at which they played, and the "
            f"ranking is by the latest. Wins and losses are those of {pairing.first}."
        ]
    elif pairing.hierarchical:
        symbols.append("ability ~ Normal(0, sd), for each player")
        words.append("The abilities are drawn toward their average, most for players with few games.")
    return Story(
        f"Ranking of {len(result.players):,} players",
        result.formula,
        words,
        symbols,
        "A lead of 1 in ability multiplies the odds of a win against a loss by 2.72.",
        [*_of_players(result), *_of_games(result)],
    )


def story_of_contests(result: Rated) -> Story:
    symbols = ["P(a player finishes first among those who are left) = exp(ability) / Σ exp(ability)"]
    words = [f"From {result.nobs:,} contests, each of the {len(result.players):,} players has one ability."]
    if result.setup.hierarchical:
        symbols.append("ability ~ Normal(0, sd), for each player")
        words.append("The abilities are drawn toward their average, most for players with few contests.")
    preamble = "A lead of 1 in ability multiplies the odds of finishing ahead of another player by 2.72."
    title = f"Ranking of {len(result.players):,} players"
    return Story(title, result.formula, words, symbols, preamble, list(_of_players(result)))


def _of_players(result: Rated) -> Iterator[str]:
    table = ranked(result)
    abilities = table["estimate"]
    for limit, record in ((np.inf, "above"), (-np.inf, "below")):
        if players := list(map(spelled, abilities.index[abilities == limit])):
            named = wording.joined([*players[:5], f"{len(players) - 5:,} more"] if len(players) > 5 else players)
            yield f"The results put no limit on how far {record} the others to place {named}. See the checks."
    finite = table[np.isfinite(abilities)]
    best = "the highest finite ability" if (abilities == np.inf).any() else "the highest ability"
    for (player, *values), place in zip(finite.itertuples(), (best, "the next highest"), strict=False):
        yield f"{player} has {place}, {wording.with_bounds(Interval(*values))}."
    if len(finite) > 2:
        (first, top), (last, bottom) = finite["estimate"].iloc[[0, -1]].items()
        odds = wording.rounded(np.exp(top - bottom))
        yield f"Other things being equal, {first} is {odds} times as likely to beat {last}, the last, as to lose."


def _of_games(result: Paired) -> Iterator[str]:
    pairing = result.setup
    table = exponentiated(intervals.coefficients(result, slopes(result), 0.95))
    for name, *values in table.itertuples():
        ratio = Interval(*values)
        if not 0 < ratio.estimate < np.inf:
            yield f"The coefficient of {name} has no finite estimate."
        elif name == ADVANTAGE and pairing.advantage is True and not pairing.covariates:
            odds = wording.with_bounds(ratio, " times as likely to win as to lose")
            yield f"Between equal players, {pairing.first} is {odds}."
        else:
            yield f"The term {name} multiplies the odds of a win against a loss by {wording.with_bounds(ratio)}."
    if result.family.constants and np.isfinite(draw := result.coef["draw"]):
        yield f"An evenly matched game is drawn with probability {wording.chance(1 / (1 + 2 * np.exp(-draw)))}."
