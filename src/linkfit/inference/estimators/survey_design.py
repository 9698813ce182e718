"""Design-based errors for a survey whose clusters were drawn, as if with replacement, within strata.

Within a stratum of n clusters with total scores u, the meat is n / (n - 1) Σ (u - mean u)(u - mean u)'. A cluster
counts in n even if none of its rows was fitted, since another sample might have had such rows there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from linkfit.data.labels import Label
from linkfit.design.design import Batch
from linkfit.engines.covariances import OuterProducts
from linkfit.errors import DataError, listing
from linkfit.formula.evaluation import column_numbers
from linkfit.inference.estimators.cluster_totals import cluster_totals, levels_of
from linkfit.inference.estimators.sandwiches import Meat, Sandwich
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.linalg.information import Information
from linkfit.model.likelihood import Likelihood
from linkfit.model.problem import Problem
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class SurveyDesign(Sandwich):
    """Rows count by their sampling weights, and without `cluster=` each is a cluster of its own."""

    clusters: int = 0  # those with a fitted row
    strata: int = 1  # likewise
    drawn: tuple[int, ...] = ()  # the number of all the clusters in each of those strata

    def counted(self, problem: Problem) -> "SurveyDesign":
        roles = problem.model.spec.roles
        strata = levels_of(problem, "strata") if roles.strata else [None]
        units = problem.rows.reduce(partial(_sampling_units, strata))
        drawn = units.rows + np.bincount([stratum for stratum, _ in units.clusters], minlength=len(strata)).astype(int)
        if lonely := [stratum for stratum, count in zip(strata, drawn, strict=True) if count < 2]:
            unit = f"cluster of {roles.cluster!r}" if roles.cluster else "row"
            if not roles.strata:
                raise DataError(f"The sample has only one {unit}, and a variance needs at least two.")
            raise DataError(
                f"strata={roles.strata!r} has only one {unit} in {listing(lonely)}, and a variance needs at least two. "
                "Merge that stratum with a similar one. To fit part of a sample, pass all of it and use subset=."
            )
        fitted = sum(map(bool, units.clusters.values())) if roles.cluster else int(problem.data_summary.nobs)
        return SurveyDesign(fitted, len(strata), tuple(drawn.astype(int).tolist()))

    def describe(self) -> str:
        strata = f" in {self.strata:,} strata" if self.strata > 1 else ""
        return f"Standard errors are from the survey design: {self.clusters:,} sampling units{strata}."

    def meat(self, solution: SingleLevelSolution) -> Meat:
        problem, roles = solution.problem, solution.problem.model.spec.roles
        drawn = np.array(self.drawn or self.counted(problem).drawn)
        factors, strata = drawn / (drawn - 1), None
        if roles.cluster:
            clusters = cluster_totals(solution, ["strata", "cluster"] if roles.strata else ["cluster"])
            stratum = clusters.keys // len(levels_of(problem, "cluster"))
            added, strata = OuterProducts(clusters.scaled(factors[stratum])), clusters.merged(stratum)
        else:
            levels = levels_of(problem, "strata") if roles.strata else None
            arguments = (problem.likelihood, solution.parameters, problem.model.mean_sampling_weight, factors, levels)
            added = solution.reduce_with_rows(partial(_row_products, *arguments))
            strata = cluster_totals(solution, ["strata"]) if roles.strata else None
        # In a single stratum the scores add up to 0, so there is no mean to take off.
        means = OuterProducts(strata.scaled((factors / drawn)[strata.keys])) if strata and self.strata > 1 else None
        return Meat(added, max(self.clusters - self.strata + 1 - _coefficients(problem), 1), subtracted=means)


def _coefficients(problem: Problem) -> int:
    """How many were estimated, with all the cutpoints as one intercept."""
    table = problem.parameter_table
    cutpoints = sum(block.kind == "cutpoint" for block in table.blocks)
    return int(np.count_nonzero(problem.identified.free[table.positions])) - max(cutpoints - 1, 0)


class _SamplingUnits(NamedTuple):
    """What was drawn in each stratum that has a fitted row."""

    rows: Array  # by stratum, where each row is a cluster
    clusters: dict[tuple[int, Label], bool]  # by stratum and label: whether it has a fitted row

    def __add__(self, other: "_SamplingUnits") -> "_SamplingUnits":  # type: ignore[override]
        both = self.clusters | other.clusters | {unit: True for unit, fitted in self.clusters.items() if fitted}
        return _SamplingUnits(self.rows + other.rows, both)


def _sampling_units(strata: Sequence[Label], rows: Rows) -> _SamplingUnits:
    """The units among all the table's rows. A row that lacks its weight, stratum or cluster was not sampled."""
    roles, table = rows.spec.roles, rows.table
    stratum = np.zeros(table.rows, np.int64)
    if roles.strata:
        stratum += table.factor(roles.strata).recoded(strata).codes
    if roles.sampling_weights and (missing := table.missing(roles.sampling_weights)) is not None:
        stratum[missing] = -1
    if not roles.cluster:
        repeats = np.nan_to_num(column_numbers(table, roles.frequencies)) if roles.frequencies else None
        return _SamplingUnits(np.bincount(np.maximum(stratum, -1) + 1, repeats, len(strata) + 1)[1:], {})
    cluster = table.factor(roles.cluster)
    keys = np.where((stratum >= 0) & (cluster.codes >= 0), stratum * len(cluster.levels) + cluster.codes, -1)
    fitted = set(pd.unique(rows.keep(keys)).tolist())
    units = {key: divmod(key, len(cluster.levels)) for key in pd.unique(keys).tolist() if key >= 0}
    clusters = {(code, cluster.levels[level]): key in fitted for key, (code, level) in units.items()}
    return _SamplingUnits(np.zeros(len(strata), int), clusters)


def _row_products(
    likelihood: Likelihood,
    parameters: Array,
    mean_weight: float,
    factors: Array,
    strata: Sequence[Label] | None,
    rows: Rows,
    batch: Batch,
) -> Information:
    """The meat where each row is a cluster. The batch has each sampling weight once, and a square needs it twice."""
    scale = factors[0] if strata is None else factors[rows.identifiers["strata"].recoded(strata).codes]
    if rows.sampling_weights is not None:
        scale = scale * (rows.sampling_weights / mean_weight)
    return batch.sums(likelihood.score_products(), parameters, (scale,)).matrix
