"""Count the results of each pair of players."""

from linkfit.numerics.compiled.jit import entry
from linkfit.numerics.types import Array


@entry
def count_results(first: Array, second: Array, results: Array, ordered: bool, table: Array) -> int:
    """Add the games to a table of (players, players, results), and return how many pairs met.

    Unless pairs are `ordered`, the player with the lower code is put first, which may swap a win (0) and a loss (1).
    """
    for game in range(len(first)):
        one, other, result = first[game], second[game], int(results[game])
        is_turned = (not ordered) & (one > other)
        table[other if is_turned else one, one if is_turned else other, result ^ (is_turned & (result < 2))] += 1
    pairs = 0
    for one in range(len(table)):
        for other in range(0 if ordered else one, len(table)):
            pairs += (table[one, other, 0] | table[one, other, 1] | table[one, other, -1]) > 0
    return pairs


@entry
def list_pairs(table: Array, ordered: bool, sides: Array, counts: Array) -> None:
    """Write out the pairs that met. Each is written before it is known to count, so there is room for one more."""
    at = 0
    for one in range(len(table)):
        for other in range(0 if ordered else one, len(table)):
            sides[0, at], sides[1, at] = one, other
            for result in range(table.shape[2]):
                counts[result, at] = table[one, other, result]
            at += (table[one, other, 0] | table[one, other, 1] | table[one, other, -1]) > 0
