"""Read a column of results, however it spells them, as a win, a loss or a draw for the first player."""

from collections.abc import Callable

import numpy as np

from linkfit.data.columns import Factor
from linkfit.data.labels import Label
from linkfit.data.table import Table
from linkfit.errors import DataError
from linkfit.numerics.types import Array

WIN, LOSS, DRAW, MISSING, UNFINISHED, _UNKNOWN = 0, 1, 2, -1, -2, -3
_SPELLINGS = {
    WIN: "1 1.0 1-0 win won w true",
    LOSS: "0 0.0 0-1 loss lost l false",
    DRAW: "0.5 .5 0,5 1/2 ½ 1/2-1/2 ½-½ 0.5-0.5 draw drawn tie tied d",
    UNFINISHED: "*",
}
_CODES = {word: code for code, words in _SPELLINGS.items() for word in words.split()} | {"": MISSING}
_CHOICES = (
    "Write 1, 0.5, 0; or 1-0, 1/2-1/2, 0-1; or win, draw, loss; or the winner's name or column, with 'draw' for a draw."
)


def scores_of(table: Table, name: str) -> Factor:
    """The column as a factor. Plain scores, the usual case, need no hashing."""
    if table.series[name].dtype == np.float64:
        scores = table.series[name].to_numpy()
        won, drawn, lost = (scores == score for score in (1, 0.5, 0))
        if (won | drawn | lost).all():
            return Factor(won.view(np.int8) * 2 + drawn.view(np.int8), [0, 0.5, 1])
    return table.factor(name)


def read_results(
    name: str, results: Factor, players: Factor, sides: tuple[str, str], locate: Callable[[int], str]
) -> Array:
    """A code for each row. The whole column is either scores or winners' names, so a player may be called 1.

    `sides` are the players' columns, whose names count as scores: an arena's winner is "model_a" or "model_b".
    """
    winners = Factor(np.arange(len(results.levels), dtype=np.int32), results.levels).recoded(players.levels).codes
    codes = (_code(result, sides, winner >= 0) for result, winner in zip(results.levels, winners, strict=True))
    spelled = np.array([*codes, MISSING], np.int8)
    scores = spelled.take(results.codes)
    readings = [scores]
    if (winners >= 0).any():
        readings.append(_from_names(np.append(winners, -2).take(results.codes), scores, players))
    valid = [codes for codes in readings if codes.min(initial=0) > _UNKNOWN]

    def found(row: int) -> str:
        return f"{name!r} holds {results.levels[results.codes[row]]!r} in {locate(row)}"

    if not valid:
        unknown = min((codes == _UNKNOWN for codes in readings), key=np.count_nonzero)
        others = f" ({count:,} rows fail)" if (count := np.count_nonzero(unknown)) > 1 else ""
        raise DataError(f"{found(int(unknown.argmax()))}, which is no result of that game{others}. {_CHOICES}")
    if len(valid) > 1 and (differ := (valid[0] != valid[1]) & (valid[1] != MISSING)).any():
        raise DataError(
            f"{found(int(differ.argmax()))}, which could be the first player's score or the winner's name. "
            "Write the results as 1-0, 1/2-1/2 and 0-1, or rename the players."
        )
    if valid[0] is not scores:
        named = (winners >= 0) & (spelled[:-1] == DRAW)
        if named.any() and (drawn := (valid[0] == DRAW) & np.append(named, False)[results.codes]).any():
            raise DataError(
                f"{found(int(drawn.argmax()))}, which means a draw there but is also a player's name. "
                "Rename the player, or write draws as 1/2-1/2."
            )
    return valid[0]


def _code(result: Label, sides: tuple[str, str], is_player: bool) -> int:
    word = "".join(str(result).casefold().replace("–", "-").split())
    if word in _CODES:
        return _CODES[word]
    if result in sides:
        return (WIN, LOSS)[sides.index(result)]
    return DRAW if word.startswith(("tie", "draw")) and not is_player else _UNKNOWN


def _from_names(winners: Array, scores: Array, players: Factor) -> Array:
    assert players.against is not None
    undecided = (scores == DRAW) | (scores == MISSING) | (scores == UNFINISHED)
    unnamed = (players.codes < 0) | (players.against < 0)
    cases = [winners == players.codes, winners == players.against, undecided, unnamed]
    return np.select(cases, [WIN, LOSS, scores, MISSING], _UNKNOWN).astype(np.int8)
