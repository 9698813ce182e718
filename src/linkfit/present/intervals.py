"""Estimates with intervals, in one form for fits and posteriors: `estimate`, `lower` and `upper`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from linkfit.inference.estimate import Estimate, SampledEstimate
from linkfit.inference.wald import RowNames, tails_of
from linkfit.model.parameter_table import Name, name_index
from linkfit.numerics.types import Array
from linkfit.results.base import Result
from linkfit.results.fit import FitResult
from linkfit.results.posterior import PosteriorResult

COLUMNS = ["estimate", "lower", "upper"]


def is_sampled(result: Result) -> bool:
    return isinstance(result.estimate, SampledEstimate)


def of_draws(draws: Array, index: RowNames, level: float) -> pd.DataFrame:
    """Medians, which unlike means keep their meaning when exponentiated, and central intervals. A row of draws each."""
    return pd.DataFrame(np.quantile(draws, [0.5, *tails_of(level)], axis=1).T, index, COLUMNS)


def of_normals(centre: Array, reach: Array, index: RowNames) -> pd.DataFrame:
    return pd.DataFrame(np.column_stack([centre, centre - reach, centre + reach]), index, COLUMNS)


def of_named_draws(posterior: PosteriorResult, names: Sequence[Name], level: float) -> pd.DataFrame:
    """NaN for a name with no draws, such as an aliased coefficient's."""
    draws = posterior.draws
    absent = np.full(len(posterior.estimate.values.parameters), np.nan)
    rows = [np.ravel(draws[name]) if name in draws else absent for name in names]
    return of_draws(np.reshape(rows, (len(names), len(absent))), name_index(names), level)


def coefficients(result: Result, numbers: Array, level: float) -> pd.DataFrame:
    """Those with these numbers in the model's table."""
    estimate, names = result.estimate, [result.model.parameter_table.names[i] for i in numbers]
    if not isinstance(estimate, Estimate):
        assert isinstance(result, PosteriorResult)
        return of_named_draws(result, names, level)
    return of_normals(estimate.coefficients[numbers], estimate.half_widths(numbers, level), name_index(names))


def spreads(result: Result, level: float) -> pd.DataFrame:
    """The group-level standard deviations and correlations, and then the family's own parameters."""
    if isinstance(result, PosteriorResult):
        constants = [each.name for each in result.family.constants if each.kind != "coefficient"]
        return of_named_draws(result, [*result.spread_draws(), *constants], level)
    assert isinstance(result, FitResult)
    groups = result.varcomp_intervals(level, result.spread_method(level))[COLUMNS]
    coefficients = [each.name for each in result.family.constants if each.kind == "coefficient"]
    return pd.concat([groups, result.aux_intervals(level)[COLUMNS].drop(coefficients, errors="ignore")])


def group_effects(result: Result, factor: int, effect: int, level: float) -> pd.DataFrame:
    """For each level of one grouping factor. A fit's intervals take its parameters as known."""
    estimate, levels = result.estimate, pd.Index(result.model.groupings[factor].levels)
    if not isinstance(estimate, Estimate):
        return of_draws(estimate.draws().effects[factor][:, effect].T, levels, level)
    found = estimate.groups[factor]
    return of_normals(
        found.modes[effect], estimate.critical_value(level) * np.sqrt(found.variances[effect, effect]), levels
    )
