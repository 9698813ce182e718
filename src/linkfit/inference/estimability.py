"""Which rows a model with aliased columns can predict: those in the span of the rows that it was fitted to."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from linkfit.design.design import Batch, Design
from linkfit.design.kernel import Kernel, Outputs, Sums
from linkfit.families.base import Family
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_DEPENDENT = 1e-10  # the share of a column's sum of squares that the others leave unexplained
_FELT = 1e-6  # a move, where that of each aliased column alone is about 1


def unseen_direction(problem: Problem) -> Array | None:
    """A random direction in the design's null space, which stands for all of that space."""
    free, candidates = problem.identified.free, problem.candidates
    if free[candidates].all():
        return None
    if problem.family.side_formulas:
        gram, sound = _over_all_rows(problem)
    else:
        gram, sound = problem.batches.reduce(problem.normal_equations()).matrix, free
    aliased = candidates[~sound[candidates]]
    sizes = np.sqrt(gram.diagonal()[aliased] / problem.census.rows)
    direction = np.zeros((len(free), 1))
    direction[aliased, 0] = np.random.default_rng(0).uniform(1, 2, len(aliased)) / np.where(sizes > 0, sizes, _FELT)
    return (direction - gram.factorize(sound).solve(gram @ direction))[:, 0]


def _over_all_rows(problem: Problem) -> tuple[Any, Array]:
    """The Gram matrix and its independent columns, counting even the zeros that tell a hurdle's count part nothing."""
    free, candidates = problem.identified.free, problem.candidates
    gram = problem.batches.reduce(partial(_gram, problem.family)).matrix
    order = np.concatenate([candidates[free[candidates]], candidates[~free[candidates]]])
    order = order[gram.diagonal()[order] > 0]
    sound = np.zeros(len(free), bool)
    sound[order], sound[gram.dependent(order, np.full(len(free), _DEPENDENT))] = True, False
    return gram, sound


def undetermined(family: Family, design: Design, unseen: Array) -> Array:
    """Marks (predictors, rows) whose values depend on what stands for the aliased coefficients."""
    moves, marked = design.predictors(unseen, offsets=False), np.zeros((len(family.parameters), design.rows), bool)
    for equation in family.equations:
        marked[list(equation)] |= np.abs(sum(moves[j] for j in equation)) > _FELT
    return marked


def _gram(family: Family, batch: Batch) -> Sums:
    return batch.design.sums(_gram_kernel(family), np.zeros(batch.design.size))


@lru_cache(maxsize=64)
def _gram_kernel(family: Family) -> Kernel:
    matrix = {(j, j): 1.0 for j in range(len(family.parameters))}
    return Kernel(lambda eta, _: Outputs(matrix=matrix), len(family.parameters))
