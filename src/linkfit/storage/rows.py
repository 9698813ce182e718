"""Join a loaded result to the rows that were saved with it."""

from dataclasses import replace

from linkfit.data.partitions import Whole
from linkfit.data.table import from_frame, stacked_with_index
from linkfit.model.data_summary import DataSummary
from linkfit.model.problem import Problem
from linkfit.results.base import Result
from linkfit.storage.archive import Reader, Writer, require
from linkfit.storage.frames import restore_frame, store_frame
from linkfit.storage.schema import RowsRecord


def store_rows(problem: Problem, arrays: Writer) -> RowsRecord:
    frame = stacked_with_index([rows.table.frame() for rows in problem.rows])
    return store_frame(frame[problem.model.spec.columns()], arrays)


def restore_problem(record: RowsRecord, arrays: Reader, result: Result) -> Problem:
    """The model is the saved one: nothing is learned from the rows again."""
    model = result.model
    rows = Whole(model.rows(from_frame(restore_frame(record, arrays), model.spec.columns())))
    data_summary = replace(DataSummary.of(rows.part), omitted=result.omitted)
    require(int(data_summary.nobs) == result.nobs, "its rows are not as many as were fitted")
    for name, factor in rows.part.groups.items():
        levels = model.group_levels[name]
        codes = factor.recoded(levels)
        require(
            codes.codes.min() >= 0 and len(codes.used()) == len(levels), f"its rows are not in the groups of {name}"
        )
    return Problem(model, data_summary, rows, rows.map(model.batch))
