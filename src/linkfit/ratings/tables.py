"""Games counted by the pairs who played them."""

import numpy as np
import pandas as pd

from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.ratings.games import RESULTS
from linkfit.ratings.linking import opponents
from linkfit.results.long_tables import lengthened


def result_counts(problem: Problem, weighted: bool = True) -> Array:
    """(rows, results): each row's wins, losses and draws, times its frequency and, if `weighted`, its weight."""
    *outcome, weights, frequencies = problem.raw.part.data
    counts = np.zeros((problem.data_summary.rows, len(RESULTS)))
    for column, count in zip(counts.T, problem.family.counts(outcome), strict=False):  # type: ignore[attr-defined]
        column[:] = count * (weights if weighted else 1.0) * frequencies
    return counts


def records(problem: Problem, owners: Array, players: int) -> Array:
    """Each player's games, and their share of the points. `owners` gives the player of each level."""
    (first, second), (wins, losses, draws) = opponents(problem), result_counts(problem, weighted=False).T

    def total(of_first: Array, of_second: Array) -> Array:
        return np.bincount(owners[first], of_first, players) + np.bincount(owners[second], of_second, players)

    games = total(*[wins + losses + draws] * 2)
    return np.array([games, total(wins + draws / 2, losses + draws / 2) / games])


def crosstable(problem: Problem, players: pd.Index, owners: Array, chances: Array, ordered: bool) -> pd.DataFrame:
    """`chances` has a row for each of the data's, used or not."""
    (first, second), counts = (owners[side] for side in opponents(problem)), result_counts(problem)
    games = counts.sum(axis=1, keepdims=True)
    values = np.hstack([games, counts, games * problem.rows.part.keep(chances.T).T])
    if not ordered:
        first, second = np.append(first, second), np.append(second, first)
        values = np.vstack([values, values[:, [0, 2, 1, 3, 5, 4, 6]]])
    observed, expected = ["games", *RESULTS], [f"expected_{result}" for result in RESULTS]
    frame = pd.DataFrame(values, columns=observed + expected)
    table = frame.groupby([first, second]).sum().mask(frame.isna().groupby([first, second]).any())
    sides = [players[table.index.get_level_values(side)] for side in (0, 1)]
    table.index = pd.MultiIndex.from_arrays(sides, names=["player", "opponent"])
    return table if problem.model.spec.roles.weights else table.astype(dict.fromkeys(observed, int))


def poisson_table(problem: Problem) -> pd.DataFrame:
    """Games that differ in a covariate or in the advantage count as different pairs."""
    rows, results = problem.rows.part, problem.family.form.categories
    columns = problem.model.spec.columns(outcome=False)
    wide = rows.used_table().frame()[columns]
    pairs = wide.groupby(columns, observed=True).ngroup().to_numpy()
    counts = pd.DataFrame(result_counts(problem)[:, : len(results)]).groupby(pairs).sum().to_numpy()
    counts = counts if problem.model.spec.roles.weights else counts.astype(int)
    first_games = wide.iloc[np.unique(pairs, return_index=True)[1]]
    by_result = pd.DataFrame(counts, columns=list(results))
    return lengthened(first_games, by_result, "pair", "result", games=counts.sum(axis=1))
