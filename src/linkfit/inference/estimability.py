"""Which rows a model with aliased columns can predict: those in the span of the rows that it was fitted to."""

from collections.abc import Sequence

import numpy as np

from linkfit.design.matrix import Column
from linkfit.families.base import Family
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

REAL_MOVE = 1e-6  # more than rounding error, where the move of each aliased column alone is about 1


def find_null_direction(problem: Problem) -> Array | None:
    """A random direction in the design's null space, which stands for all of that space."""
    free, candidates = problem.identified.free, problem.candidates
    if free[candidates].all():
        return None
    gram, solver = problem.identified.gram, problem.identified.solver
    if gram is None or solver is None:
        gram = problem.batches.reduce(problem.normal_equations()).matrix
        solver = gram.factorize(free)
    aliased = candidates[~free[candidates]]
    sizes = np.sqrt(gram.diagonal()[aliased] / problem.data_summary.rows)
    direction = np.zeros((len(free), 1))
    direction[aliased, 0] = np.random.default_rng(0).uniform(1, 2, len(aliased)) / np.where(sizes > 0, sizes, REAL_MOVE)
    return (direction - solver.solve(gram @ direction))[:, 0]


def undetermined(family: Family, moves: Sequence[Column], rows: int) -> Array:
    """Marks the (predictors, rows) that have no estimate, from how the predictors move along that direction."""
    marked = np.zeros((len(family.parameters), rows), bool)
    for equation in family.equations:
        marked[list(equation)] |= np.abs(sum(moves[j] for j in equation)) > REAL_MOVE
    return marked
