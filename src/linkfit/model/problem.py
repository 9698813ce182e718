"""A model joined to its rows: what every engine starts from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import ClassVar, NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions, Whole
from linkfit.data.table import Table
from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel, Sums
from linkfit.design.matrix import RUN, Column, rows_of_runs
from linkfit.errors import DataError
from linkfit.families.base import Family
from linkfit.formula.evaluation import learn_states
from linkfit.linalg.information import Information
from linkfit.model.compared_levels import check_compared_levels
from linkfit.model.data_summary import DataSummary
from linkfit.model.first_pass import RowSample, first_pass
from linkfit.model.identification import Basis, Identification, identify
from linkfit.model.likelihood import Likelihood, likelihood_of
from linkfit.model.matching import SetLikelihood
from linkfit.model.model import Model
from linkfit.model.parameter_table import ParameterTable
from linkfit.model.recomputed import RecomputedBatches, batches_of
from linkfit.model.rows import Rows, row_counts
from linkfit.model.specification import Specification
from linkfit.model.subtotals import check_no_subtotals
from linkfit.numerics.types import AnyMatrix, Array

_SAMPLE_ROWS = 51_200  # enough for the compiled pass
_ROWS_PER_PARAMETER = 100


def sum_kernel(batches: Partitions[Batch], kernel: Kernel, parameters: Array, *extra: Column) -> Sums:
    """One pass of a kernel over all the rows, wherever they are."""
    return batches.reduce(methodcaller("sums", kernel, parameters, extra))


class KnownSeparation(NamedTuple):
    """A separation that the structure of the rows shows before any fit."""

    direction: Array
    edges: AnyMatrix
    held: Array  # marks the parameters that it leaves nothing to estimate from
    # From the information at the limit and a mask of the free parameters: whether the other rows determine them.
    determines: Callable[[Information, Array], bool]


@dataclass(frozen=True)
class Problem:
    """A model, its rows, and which of its parameters those rows determine."""

    model: Model
    data_summary: DataSummary
    rows: Partitions[Rows]
    raw: Partitions[Batch]  # before any change of basis
    excluded: Array | None = None  # marks the coefficients that are held at 0, to fit a smaller model
    row_sample: RowSample | None = None  # a sample of rows that are not in memory
    inherited: Identification | None = None  # from an earlier fit, in place of what these rows would give
    pools_rows: ClassVar[bool] = False  # the Poisson form adds up the rows that have the same predictors

    @classmethod
    def read(cls, spec: Specification, tables: Partitions[Table], is_part: bool = False) -> "Problem":
        """`is_part` marks some of the user's rows, which may lack a level that the formula names."""
        states = learn_states(spec.nodes, tables, partial(row_counts, spec))
        rows = tables.map(partial(Rows, spec, states))
        is_whole = isinstance(tables, Whole)
        data_summary, row_sample = (rows.reduce(DataSummary.of), None) if is_whole else first_pass(spec, states, tables)
        if not is_part:
            check_compared_levels(spec, tables)
        data_summary.check(spec.outcome.text, rows)
        if isinstance(rows, Whole):
            check_no_subtotals(rows.part)
        model = Model.learn(spec, states, data_summary).with_smooths(rows)
        return cls(model, data_summary, rows, batches_of(model, rows), row_sample=row_sample)

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def parameter_table(self) -> ParameterTable:
        return self.model.parameter_table

    def without(self, coefficients: Array) -> "Problem":
        """The smaller model in which the coefficients marked are 0."""
        excluded = coefficients if self.excluded is None else self.excluded | coefficients
        return replace(self, excluded=excluded, inherited=None)

    def remodelled(self, model: Model) -> "Problem":
        """Another model of the same rows and variables."""
        return Problem(model, self.data_summary, self.rows, batches_of(model, self.rows), row_sample=self.row_sample)

    def known_separation(self) -> KnownSeparation | None:
        """A separation that is known before any fit. Without one, the engines search for any."""
        return None

    @property
    def centring_anchor(self) -> int | None:
        """The coefficient that is held at 0 only until its term is centred, and so still takes a prior."""
        return None

    def in_basis(self, basis: Basis, free: Array) -> "Problem":
        """This problem in the basis of an earlier fit, in which alone that fit's parameters mean something."""
        found = self.identified
        reported = found.basis.reported(found.solution)
        among_replaced = np.eye(len(basis.replaced)) + basis.changes[basis.replaced]
        start = reported - basis.changes @ np.linalg.solve(among_replaced, reported[basis.replaced])
        return replace(self, inherited=replace(found, free=free, basis=basis, solution=start, solver=None))

    @cached_property
    def likelihood(self) -> Likelihood:
        model, roles = self.model, self.model.spec.roles
        kind = SetLikelihood if model.spec.formula.set_columns else Likelihood
        is_repeated = bool(roles.frequencies or roles.sampling_weights)
        return likelihood_of(self.family, model.outcome_columns, roles.weights is not None, is_repeated, kind)

    @cached_property
    def batches(self) -> Partitions[Batch]:
        basis = self.identified.basis
        return self.raw.map(basis.batch) if len(basis.replaced) else self.raw

    @cached_property
    def sample(self) -> Partitions[Batch] | None:
        """Some of the rows of a large problem, from which to start."""
        if not isinstance(self.raw, Whole):
            return self._stand_in and self._stand_in[0]
        wanted = max(_SAMPLE_ROWS, _ROWS_PER_PARAMETER * self.parameter_table.size)
        if self.data_summary.rows < 3 * wanted:
            return None
        rng = np.random.default_rng(0)
        runs = rng.choice(self.data_summary.rows // RUN, wanted // RUN, replace=False)
        chosen = rows_of_runs(np.sort(runs))
        return Whole((self.raw if isinstance(self.raw, RecomputedBatches) else self.raw.part).take(chosen))

    @cached_property
    def _stand_in(self) -> tuple[Partitions[Batch], Array] | None:
        """The rows drawn in the first pass if they are enough, and their estimate of the moments' totals."""
        if self.row_sample is None or self.row_sample.size < _ROWS_PER_PARAMETER * self.parameter_table.size:
            return None
        try:
            batches = self.row_sample.rows.map(self.model.batch)
            return batches, self._moment_totals(batches) * (self.data_summary.rows / self.row_sample.size)
        except DataError:  # a full pass meets the same fault, and knows where the row is
            return None

    def _moment_totals(self, batches: Partitions[Batch]) -> Array:
        return sum_kernel(batches, self.likelihood.moments(), np.zeros(self.parameter_table.size)).totals

    @cached_property
    def moments(self) -> tuple[float, tuple[float, ...]]:
        """The total weight, and the weighted averages of the family's moments: exact only for rows in memory."""
        # The moments read no column of the design, so none is recomputed for them.
        is_recomputed = isinstance(self.raw, RecomputedBatches)
        bare = self.rows.map(replace(self.model, null=True).batch) if is_recomputed else self.raw
        weight, *totals = self._stand_in[1] if self._stand_in else self._moment_totals(bare)
        if not np.isfinite([weight, *totals]).all():
            raise DataError("The outcome or its weights are too large to sum. Rescale them, as in I(y / 1e100).")
        return weight, tuple(total / weight for total in totals)

    @property
    def weight(self) -> float:
        """The exact total of the prior weights."""
        return self.moments[0] if self.row_sample is None else self.row_sample.total_weight

    @cached_property
    def candidates(self) -> Array:
        """The positions of the parameters to estimate, in order of precedence."""
        table = self.parameter_table
        positions = table.positions if self.excluded is None else table.positions[~self.excluded]
        if table.curves:
            positions = np.append(positions, table.straight)
        constants = [at for at, parameter in table.constant_parameters.items() if parameter.kind != "coefficient"]
        return np.concatenate([positions, constants]) if constants else positions

    def normal_equations(self, flat: bool = False, repeated: bool = False) -> Callable[[Batch], Sums]:
        """A function from a batch to its `Likelihood.least_squares`. It holds no rows, so it can go to a worker."""
        kernel = self.likelihood.least_squares(flat, repeated)
        return methodcaller("sums", kernel, np.zeros(self.parameter_table.size), self.moments[1])

    @cached_property
    def identified(self) -> Identification:
        if self.inherited is not None:
            return self.inherited
        table = self.parameter_table
        arguments = (self.normal_equations(), self.candidates, table.is_indicator, self.family.equations)
        if self.sample is not None:
            # Columns that are independent in some rows are so in all, and then no full pass is needed.
            found = identify(self.sample, *arguments)
            if found.free[self.candidates].all():
                return found
        return identify(self.raw, *arguments)
