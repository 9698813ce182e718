"""Join a loaded result to the rows that were saved with it."""

from dataclasses import replace
from functools import partial

import numpy as np

from linkfit.data.partitions import Whole
from linkfit.data.table import from_frame, stacked
from linkfit.errors import FitError
from linkfit.inference.multilevel import Multilevel
from linkfit.inference.single_level import SingleLevel
from linkfit.inference.solution import Solution
from linkfit.model.census import Census
from linkfit.model.identification import Basis
from linkfit.model.model import Model
from linkfit.model.problem import Problem
from linkfit.model.rows import Omissions
from linkfit.numerics.types import Array
from linkfit.results.fit import Fit
from linkfit.results.storage.archive import Reader, Writer, require
from linkfit.results.storage.frames import restore_frame, store_frame
from linkfit.results.storage.schema import RowsRecord


def store_rows(problem: Problem, arrays: Writer) -> RowsRecord:
    first, *others = frames = [rows.table.frame() for rows in problem.rows]
    frame = stacked(frames).set_axis(first.index.append([each.index for each in others])) if others else first
    return store_frame(frame[problem.model.spec.columns()], arrays)


def restore_problem(record: RowsRecord, arrays: Reader, model: Model, nobs: int, omitted: Omissions) -> Problem:
    """The model is the saved one: nothing is learned from the rows again."""
    rows = Whole(model.rows(from_frame(restore_frame(record, arrays), model.spec.columns())))
    census = replace(Census.of(rows.part), omitted=omitted)
    require(int(census.nobs) == nobs, "its rows are not as many as were fitted")
    return Problem(model, census, rows, rows.map(model.batch))


def solve_again(fit: Fit, problem: Problem) -> Solution:
    """The engine's state, which a file does not hold. The estimate and its statistics stay the saved ones."""
    saved, found = fit._estimate, problem.identified
    start = _in_basis(saved.basis, found.basis.reported(found.solution))
    vars(problem)["identified"] = replace(found, free=saved.estimated, basis=saved.basis, solution=start)
    solution = (Multilevel if saved.groups else SingleLevel)(problem, fit._options)
    close = partial(np.isclose, rtol=1e-5, atol=1e-5, equal_nan=True)
    if not close(solution.statistics.deviance, fit.deviance):
        raise FitError(
            f"The rows saved with this model now give a deviance of {solution.statistics.deviance:.8g}, not the saved "
            f"{fit.deviance:.8g}. Fit the model again."
        )
    vars(solution).update(estimate=saved, statistics=fit._statistics, null_deviance=fit.null_deviance)
    return solution


def _in_basis(basis: Basis, reported: Array) -> Array:
    own = np.eye(len(basis.replaced)) + basis.changes[basis.replaced]
    return reported - basis.changes @ np.linalg.solve(own, reported[basis.replaced])
