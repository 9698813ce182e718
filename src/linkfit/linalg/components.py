"""Where crossed factors lie among a matrix's coordinates, and the null vectors that their components give.

Two factors that rows link into a component have a null vector: 1 on that component's levels of one, and -1 on the
other's. Those vectors settle most aliasing. Held levels turn them into the slowest directions of conjugate
gradients, so they are also the coarse space of its preconditioner.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.linalg.conjugate_gradients import Operator
from linkfit.linalg.incidence import Incidence
from linkfit.linalg.information import raised
from linkfit.numerics.types import AnyMatrix, Array

_COARSE_RIDGE = 1e-10  # the components' vectors are not independent of one another


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the parts of a crossed matrix lie among its coordinates."""

    size: int
    levels: Array  # (levels, predictors); `size` where a predictor lacks that factor
    rest: Array
    constants: Array  # those of the rest whose columns are the same in every row
    coarse_spaces: dict[bytes, tuple[AnyMatrix, AnyMatrix]] = field(default_factory=dict)  # by the free coordinates

    @cached_property
    def order(self) -> Array:
        return np.concatenate([self.levels.ravel(), self.rest])

    def gathered(self, columns: Array) -> Array:
        """From (coordinates, ...) to (..., levels and then the rest), with 0 for what is lacking."""
        padded = np.concatenate([columns, np.zeros((1, *columns.shape[1:]), columns.dtype)])
        return np.ascontiguousarray(padded[self.order].T)

    def scattered(self, rows: Array) -> Array:
        """The way back from `gathered`."""
        padded = np.empty((self.size + 1, *rows.shape[:-1]), rows.dtype)
        padded[self.order] = rows.T
        return padded[:-1]

    def factors_in(self, predictor: int, incidence: Incidence) -> list[int]:
        return np.flatnonzero(self.levels[incidence.edges[:-1], predictor] < self.size).tolist()


class ComponentVectors(NamedTuple):
    """The null vectors of one pair of factors in one predictor, as the component of each of their coordinates."""

    coordinates: Array  # the larger factor's, then the smaller's
    components: Array
    total: int  # of the components
    split: int  # where the smaller factor's begin


def component_vectors(
    placement: Placement, incidence: Incidence, weights: Array | None = None
) -> list[ComponentVectors]:
    """For each predictor and pair of its factors. Given the rows' weights, a row that has none links nothing."""
    found = []
    for j, levels in enumerate(placement.levels.T):
        present = None if weights is None else weights[:, j, j] != 0
        for f, g in combinations(placement.factors_in(j, incidence), 2):
            at = np.r_[incidence.span(f), incidence.span(g)]
            lowest = incidence.components(f, g, present)[at]
            numbers = np.cumsum(np.bincount(lowest) > 0) - 1
            found.append(ComponentVectors(levels[at], numbers[lowest], numbers[-1] + 1, incidence.sizes[f]))
    return found


def as_columns(pairs: list[ComponentVectors], size: int) -> AnyMatrix:
    """All these vectors, as the columns of a sparse matrix."""
    columns = [scipy.sparse.csr_array((size, 0))]
    for coordinates, components, count, split in pairs:
        signs = np.where(np.arange(len(coordinates)) < split, 1.0, -1.0)
        columns.append(scipy.sparse.csr_array((signs, (coordinates, components)), shape=(size, count)))
    return scipy.sparse.hstack(columns, format="csr")


def coarse_solver(matrix: AnyMatrix, sizes: Array, ridge: float = 0.0) -> Operator:
    """Solves with a sparse semidefinite matrix, whose diagonal is raised by a trace of these sizes."""
    if not len(sizes):
        return lambda right: right
    raised_matrix = scipy.sparse.csc_array(matrix + scipy.sparse.diags_array(raised(sizes, _COARSE_RIDGE + ridge)))
    return scipy.sparse.linalg.splu(raised_matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve
