"""A multinomial fitted as a real Poisson regression, with a nuisance intercept for each row of counts.

The long table has a row for each row and category. It is never stacked: each category's rows are one
partition, which shares its columns with the wide table.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from linkfit.data.partitions import Streamed
from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Matrix, Picker, Piece
from linkfit.engines.newton import Search, objective_of
from linkfit.engines.separation import Separation, at_limit
from linkfit.engines.single_level.maximum import Maximum, maximize
from linkfit.errors import OptionError
from linkfit.families.base import Family
from linkfit.families.categories import Categorical
from linkfit.families.counts import Poisson
from linkfit.model.identification import Basis, Identification
from linkfit.model.likelihood import Likelihood, likelihood_of
from linkfit.model.parameter_table import ParameterTable
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class LongProblem(Problem):
    """The Poisson regression on the long table. Its parameters are the multinomial's, then the rows' intercepts."""

    free: Array | None = None  # of the multinomial's

    @property
    def family(self) -> Family:
        return Poisson()

    @cached_property
    def parameter_table(self) -> ParameterTable:
        table, rows = copy(self.model.parameter_table), self.data_summary.rows
        table.positions = np.append(table.positions, table.size + np.arange(rows))
        table.names = [*table.names, *["a row's intercept"] * rows]
        table.size, table.constants, table.constant_parameters = table.size + rows, table.constants[:0], {}
        return table

    @cached_property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.family, 1, True, True)

    @cached_property
    def sample(self) -> None:
        return None

    @cached_property
    def candidates(self) -> Array:
        assert self.free is not None
        return np.append(np.arange(len(self.free), self.parameter_table.size), np.flatnonzero(self.free))

    @cached_property
    def identified(self) -> Identification:
        sums = self.raw.reduce(self.normal_equations())
        free = np.isin(np.arange(self.parameter_table.size), self.candidates)
        basis = Basis.unchanged(len(free), self.family.equations)
        solution = sums.matrix.factorize(free).solve(sums.vector)
        return Identification(free, basis, np.sqrt(sums.matrix.diagonal()), solution)


def maximize_poisson_form(problem: Problem) -> tuple[Maximum, Array]:
    """The Poisson regression's maximum in the multinomial's terms, and its covariance of those parameters."""
    family, size = problem.family, problem.parameter_table.size
    if not isinstance(family, Categorical) or (multiples := family.log_linear()) is None or problem.model.groupings:
        raise OptionError(
            "method='poisson' is for the multinomial logit and paired comparisons, without group terms. "
            "Use method='ml'; for counts, the option is family='poisson'."
        )
    design, (*outcome, weights, frequencies) = problem.batches.part.design, problem.batches.part.data
    counts = family.counts(outcome)
    log_games: Array | float = 0.0
    if problem.pools_rows:
        unit = problem.weight / problem.data_summary.rows
        design, counts = _by_pair(design, [count * weights * frequencies / unit for count in counts])
        weights, frequencies, log_games = unit, 1.0, np.log(sum(counts))
    rows = np.arange(design.rows, dtype=np.int32)
    batches = [
        Batch(_long_design(design, of_category, rows).shifted([log_games]), (count, weights, frequencies))
        for of_category, count in zip(multiples, counts, strict=True)
    ]
    summary = replace(problem.data_summary, rows=design.rows)
    long = LongProblem(problem.model, summary, problem.rows, Streamed(batches.__iter__), free=problem.identified.free)
    found = maximize(long)
    assert found.ascent.solver is not None
    units = (np.eye(long.parameter_table.size, 1, -j) for j in range(size))  # one at a time, since each is so long
    covariance = np.vstack([found.ascent.solver.solve(unit)[:size, 0] for unit in units])
    separation = found.separation and Separation(found.separation.direction[:size], found.separation.edges[:size])
    parameters, limits = found.parameters[:size], at_limit(problem.batches, separation)
    point = objective_of(limits, problem.likelihood.newton_kernel)(parameters)
    search = Search(found.search.free[:size], found.search.unit)
    solver = point.information.factorize(search.free)
    ascent = found.ascent._replace(parameters=parameters, value=point.value, point=point, solver=solver)
    return Maximum(ascent, search, limits, separation), covariance


def _by_pair(games: Design, counts: Sequence[Array]) -> tuple[Design, list[Array]]:
    """One row, with their total counts, for all the games of an ordered pair that have the same covariates."""
    parts = [part for piece in games.matrices[0].pieces for part in (piece.values, piece.codes, piece.against)]
    columns = pd.DataFrame(dict(enumerate(part for part in (*parts, games.offsets[0]) if isinstance(part, np.ndarray))))
    pairs = columns.groupby(list(columns)).ngroup().to_numpy()
    return games.take(Picker(np.unique(pairs, return_index=True)[1])), [np.bincount(pairs, each) for each in counts]


def _long_design(wide: Design, multiples: Sequence[float], rows: Array) -> Design:
    """One category's rows of the long table: these multiples of the wide predictors, and each row's intercept."""
    pieces: list[Piece] = []
    for matrix, multiple in zip(wide.matrices, multiples, strict=True):
        if multiple:
            pieces += [p if multiple == 1 else p._replace(values=multiple * p.values) for p in matrix.pieces]
        else:
            pieces += [p._replace(values=0.0) for p in matrix.pieces]
    offset = sum((multiple * offset for offset, multiple in zip(wide.offsets, multiples, strict=True) if multiple), 0.0)
    return Design([Matrix(wide.rows, [*pieces, Piece(1.0, rows, wide.rows, factor="row")])], [offset])
