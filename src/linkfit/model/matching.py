"""The models of `strata(set)`: a binary logit, given the number of events in each set."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np
import pandas as pd

from linkfit.data.columns import Factor
from linkfit.data.partitions import Partitions, Streamed, Whole
from linkfit.data.sources import Source
from linkfit.data.table import Table, from_frame, stacked_with_index
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel
from linkfit.design.sets import SetBatch, set_kernel
from linkfit.errors import DataError
from linkfit.model.likelihood import Likelihood, likelihood_of
from linkfit.model.rows import Rows
from linkfit.model.specification import Specification
from linkfit.numerics.types import Array


class SetLikelihood(Likelihood):
    """The conditional likelihood, whose value and curvature are sums over sets rather than rows."""

    is_quadratic = False  # its kernel reads no predictor only because the sets work out the curvature

    @property
    def by_row(self) -> Likelihood:
        return likelihood_of(self.family, self.columns, self.weighted, self.repeated)

    def derivatives(self, active: tuple[int, ...], order: int) -> Kernel:
        return set_kernel(order)

    def information(self) -> Kernel:
        return set_kernel(2)

    def loglik(self) -> Kernel:
        return set_kernel(0)

    def fit_statistics(self) -> Kernel:
        return set_kernel(0, (-2.0, np.nan, 0.0))


def in_sets(batch: Batch, rows: Rows) -> SetBatch:
    """The rows' batch with its sets, which must each have one weight and lie in one cluster."""
    assert rows.sets is not None
    if len(batch.outcome) > 1:
        raise DataError(
            f"strata() takes one trial in each row, but {rows.spec.outcome.text} counts several. "
            "Give each individual a row, with an outcome of 0 or 1."
        )
    matched = SetBatch.of(batch, rows.sets.codes)
    sets, roles = matched.sets, rows.spec.roles
    columns = [(roles.weights, batch.weights), (roles.frequencies, rows.frequencies)]
    columns += [(roles.sampling_weights, rows.sampling_weights)]
    columns += [(name, rows.identifiers[role].codes) for role, name in roles.identifiers.items()]
    for name, values in columns:
        if name is None or not isinstance(values, np.ndarray):
            continue
        if (differs := values[sets.rows] != np.repeat(sets.of_first_rows(values), sets.sizes)).any():
            row = int(sets.rows[differs.argmax()])
            label = rows.sets.levels[rows.sets.codes[row]]
            raise DataError(
                f"{name!r} differs within the set {label!r}, as in {rows.locate(row)}. With strata() it describes a "
                "whole set, so give all of a set's rows one value. For like individuals in one set, repeat their row."
            )
    return matched


def tables_of_whole_sets(source: Source, spec: Specification, stream: bool | None) -> Partitions[Table]:
    """The model's columns, in blocks that split no set. Rows that cannot be read so are held in memory."""
    wanted, labels, columns = spec.columns(), spec.label_columns, spec.formula.set_columns
    tables = source.tables(wanted, labels, stream)
    if isinstance(tables, Whole):
        return tables
    if isinstance(tables, Streamed) and _are_contiguous(source.tables(columns, labels, True), columns):
        return Streamed(partial(_regrouped, tables, columns))
    if stream:
        raise DataError(
            f"A streamed fit needs each set's rows together, but those of {', '.join(columns)} are scattered. "
            "Sort the file by its sets, or pass stream=False."
        )
    return Whole(source.table(wanted, labels))


def _keys(table: Table, columns: Sequence[str]) -> Array:
    """A hash of each row's set, which is the same in any block, or 0 where the set is missing."""

    def hashed(factor: Factor) -> Array:
        by_level = pd.util.hash_array(np.array(list(map(str, factor.levels)), object))
        return np.append(by_level, np.uint64(0))[factor.codes]

    hashes = [hashed(table.factor(name)) for name in columns]
    return reduce(lambda a, b: (a * np.uint64(1_000_003) + b) * (a > 0) * (b > 0), hashes)


def _are_contiguous(tables: Partitions[Table], columns: Sequence[str]) -> bool:
    def run_keys(keys: Array) -> Array:
        keys = keys[keys > 0]
        return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]

    keys = run_keys(np.concatenate([run_keys(_keys(table, columns)) for table in tables]))
    return len(np.unique(keys)) == len(keys)


def _regrouped(tables: Partitions[Table], columns: Sequence[str]) -> Iterator[Table]:
    """Each block without the sets at its ends, which may go on in its neighbours and so are blocks of their own."""
    pending: list[Table] = []
    last = np.uint64(0)
    for table in tables:
        keys = _keys(table, columns)
        later = np.flatnonzero((keys != last) & (keys > 0))
        if not len(later):
            pending.append(table)
            continue
        last = keys[later[-1]]
        start, stop = int(later[0]), int(np.argmax(keys == last))
        if joined := [part for part in (*pending, table.take(slice(start))) if part.rows]:
            yield _joined(joined)
        if stop > start:
            yield table.take(slice(start, stop))
        pending = [table.take(slice(stop, None))]
    if pending:
        yield _joined(pending)


def _joined(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    frame = stacked_with_index([table.frame() for table in tables])
    return from_frame(frame, list(frame.columns), partial(_locate, tables))


def _locate(tables: Sequence[Table], row: int) -> str:
    for table in tables:
        if row < table.rows:
            break
        row -= table.rows
    return table.locate(row)
