"""Join a loaded result to the rows that were saved with it."""

from dataclasses import replace

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.data.table import from_frame, stacked
from linkfit.engines.league import League
from linkfit.errors import FitError
from linkfit.inference.multilevel import Multilevel
from linkfit.inference.single_level import SingleLevel
from linkfit.inference.solution import Solution
from linkfit.model.census import Census
from linkfit.model.comparison_graph import ComparisonGraph
from linkfit.model.identification import Basis
from linkfit.model.pairing import Pairing, opponents, players_of
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.results.base import Result
from linkfit.results.fit import Fit
from linkfit.results.storage.archive import Reader, Writer, require
from linkfit.results.storage.frames import restore_frame, store_frame
from linkfit.results.storage.schema import RowsRecord


def store_rows(problem: Problem, arrays: Writer) -> RowsRecord:
    first, *others = frames = [rows.table.frame() for rows in problem.rows]
    frame = stacked(frames).set_axis(first.index.append([each.index for each in others])) if others else first
    return store_frame(frame[problem.model.spec.columns()], arrays)


def restore_problem(record: RowsRecord, arrays: Reader, result: Result) -> Problem:
    """The model is the saved one: nothing is learned from the rows again."""
    model = result._model
    rows = Whole(model.rows(from_frame(restore_frame(record, arrays), model.spec.columns())))
    census = replace(Census.of(rows.part), omitted=result._omitted)
    require(int(census.nobs) == result.nobs, "its rows are not as many as were fitted")
    for name, factor in rows.part.groups.items():
        require(set(factor.used()) == set(model.group_levels[name]), f"its rows are not in the groups of {name}")
    return Problem(model, census, rows, rows.map(model.batch))


def league_of(problem: Problem, pairing: Pairing) -> League:
    players, outcomes = players_of(problem.model), next(iter(problem.raw)).data[:-2]
    graph = ComparisonGraph.of(*opponents(problem), len(players), [np.asarray(column) for column in outcomes])
    reference = None if pairing.reference is None else players.index(pairing.reference)
    return League.of(problem, graph, graph.anchor(reference), centred=reference is None)


def solve_again(fit: Fit, problem: Problem) -> Solution:
    """The engine's state, which a file does not hold. The fit's own numbers stay the saved ones."""
    saved = fit._estimate
    # The saved parameters mean something only in the saved basis. A league is always in memory and finds it again.
    if not isinstance(problem, League):
        found = problem.identified
        start = _in_basis(saved.basis, found.basis.reported(found.solution))
        vars(problem)["identified"] = replace(found, free=saved.estimated, basis=saved.basis, solution=start)
    solution = (Multilevel if saved.groups else SingleLevel)(problem, fit._options)
    if not np.isclose(solution.statistics.deviance, fit.deviance, rtol=1e-5, atol=1e-5, equal_nan=True):
        raise FitError(
            f"The rows saved with this model now give a deviance of {solution.statistics.deviance:.8g}, not the saved "
            f"{fit.deviance:.8g}. Fit the model again."
        )
    return solution


def _in_basis(basis: Basis, reported: Array) -> Array:
    own = np.eye(len(basis.replaced)) + basis.changes[basis.replaced]
    return reported - basis.changes @ np.linalg.solve(own, reported[basis.replaced])
