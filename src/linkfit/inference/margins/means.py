"""Estimated marginal means, and the differences between them."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import compress
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from linkfit import limits
from linkfit.engines.separation import limit_shifts
from linkfit.errors import OptionError, SeparationWarning, check_choice, listing, warn
from linkfit.families.parameters import Cutpoint
from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.margins.columns import ColumnSummary
from linkfit.inference.margins.grids import (
    Axis,
    GridCells,
    ReferenceGrid,
    banded_factor,
    crossed,
    factor_axis,
    settled,
    typical_axes,
)
from linkfit.inference.margins.multiplicity import adjusted
from linkfit.inference.margins.quantities import Quantities
from linkfit.inference.margins.terms import ModelTerms
from linkfit.inference.predictions.mean_intervals import through_link, through_logarithm
from linkfit.inference.predictions.prediction import NEGATIVE, column_labels, infinite_coefficients, link_columns
from linkfit.inference.predictions.unknowns import Unknowns
from linkfit.inference.wald import critical_value, exponentiated
from linkfit.model.parameter_table import spelled
from linkfit.numerics.types import Array

_TESTS = ["statistic", "pvalue", "p_positive"]  # of a mean against 0, which nobody asks


def grid_for(
    estimate: BaseEstimate, columns: Mapping[str, ColumnSummary], names: Sequence[str], at: Mapping[str, Any]
) -> ReferenceGrid:
    """The grid in which the named columns or factors take all their values."""
    model, terms = estimate.model, ModelTerms(estimate.model)
    axes = typical_axes(model, columns, at)
    for name in names:
        check_choice("variables", name, dict.fromkeys([*terms.variables, *model.levels]))
        if name in at or (name in axes and (axes[name].factor or columns[name].levels)):
            continue
        if name in model.levels:
            axes[name] = factor_axis(model, name)
        elif columns[name].is_binary:
            axes[name] = Axis([0.0, 1.0], name)
        elif factor := banded_factor(terms, name):
            axes[name] = factor_axis(model, factor)
    for name in at:
        if name not in names and banded_factor(terms, name) in set(names) - {name}:
            raise OptionError(f"at= sets {name!r}, whose bands are being compared. Leave one of the two out.")
    return ReferenceGrid(Unknowns(estimate, "zero"), axes)


def link_values(grid: ReferenceGrid, cells: GridCells) -> list[Quantities]:
    """Each column of the link scale in the cells. An ordinal model's leave out the cutpoints."""
    parameters = grid.model.family.parameters
    return [
        reduce(add, [grid.predictor(j, cells, constant=not isinstance(parameters[j], Cutpoint)) for j in column])
        for column in link_columns(grid.model.family)
    ]


def changing_parts(
    grid: ReferenceGrid, cells: GridCells, names: Sequence[str]
) -> tuple[list[Quantities], Sequence[Any] | None]:
    """`link_values` and their labels, without any part, such as that for zeros, whose formula lacks these axes."""
    family, parts = grid.model.family, link_values(grid, cells)
    if (labels := column_labels(family, "link")) is None:
        return parts, None
    holding = {each.predictor for each in grid.terms.placed if set(grid.axes_of(each.term.term)) & set(names)}
    kept = [k for k, column in enumerate(link_columns(family)) if holding & set(column) or not holding]
    return [parts[k] for k in kept], [labels[k] for k in kept]


def marginal_means(grid: ReferenceGrid, names: Sequence[str], kind: str, level: float) -> pd.DataFrame:
    """The table of means, by the named axes and then by any column of the prediction."""
    cells, family = crossed(grid.axes, names), grid.unknowns.mean_function.family
    labels = column_labels(family, kind)
    index = _index(grid, cells, labels, "category" if kind == "response" else "part")
    if kind == "response":
        table = _response_table(grid, cells, level, index)
    else:
        table = settled(grid.unknowns, _interleaved(link_values(grid, cells))).table(grid.unknowns, level, index)
    explain_gaps(table, "means", grid.unknowns)
    return table.drop(columns=_TESTS, errors="ignore")


def _response_table(grid: ReferenceGrid, cells: GridCells, level: float, index: pd.Index) -> pd.DataFrame:
    """The averages on the link scale, mapped to the outcome's."""
    unknowns, family, mean_function = grid.unknowns, grid.model.family, grid.unknowns.mean_function
    eta = [grid.predictor(j, cells) for j in range(len(family.parameters))]
    equations = [equation for equation in family.equations if set(equation) & set(mean_function.reads)]
    sums = np.array([settled(unknowns, reduce(add, [eta[j] for j in each])).values[:, 0] for each in equations])
    inputs = [each.values for each in eta]
    if (direction := unknowns.separating_direction) is not None:
        shifts = limit_shifts([each.gradients @ direction.parameters[0] for each in eta], len(eta[0]))
        inputs = [value + np.reshape(shift, (-1, 1)) for value, shift in zip(inputs, shifts, strict=True)]
    estimate = unknowns.estimate
    found, means = mean_function(inputs, slopes=isinstance(estimate, Estimate)), []
    is_infinite = np.isinf(sums).any(axis=0) & bool(isinstance(estimate, Estimate) and infinite_coefficients(estimate))
    for values, slopes in zip(*found, strict=True):
        gradient = reduce(add, [eta[j].scaled(np.ravel(slope)) for j, slope in slopes.items()], eta[0].scaled(0.0))
        means.append(Quantities(values, gradient.gradients))
    has_crossed = family.ordered & np.any([each.values < NEGATIVE for each in means], axis=(0, 2))
    is_lost = np.isnan(sums).any(axis=0) | has_crossed
    table = _interleaved([each.voided(is_lost, is_infinite) for each in means]).table(unknowns, level, index)
    if not isinstance(estimate, Estimate):
        return table
    critical = critical_value(level, table["df"].to_numpy())
    if mean_function.reads == [0] and mean_function.columns == 1:
        reach = critical * np.sqrt(abs(unknowns.uncertainty(eta[0].gradients)[0]))
        ends = through_link(mean_function, inputs, reach[:, None])[..., 0]
    else:
        ends = through_logarithm(family, table["estimate"].to_numpy(), critical * table["se"].to_numpy())
    return table.assign(lower=ends[0], upper=ends[1])


def pairwise_differences(
    grid: ReferenceGrid,
    names: Sequence[str],
    by: Sequence[str],
    versus: Any,
    adjust: str,
    level: float,
    exponentiate: bool,
) -> pd.DataFrame:
    """Between the cells of `names` on the link scale. Each cell of `by`, in each column, is one family of tests."""
    cells, compared = crossed(grid.axes, [*by, *names]), crossed(grid.axes, names)
    levels = [", ".join(map(str, each)) for each in zip(*_labels(grid, compared), strict=True)]
    if len(levels) < 2:
        raise OptionError(
            f"{names[0]!r} has one value here, so no pairs. Give some, as in at={{{names[0]!r}: [a, b]}}."
        )
    parts, labels = changing_parts(grid, cells, names)
    numbers = np.arange(len(parts[0]) * len(parts)).reshape(len(parts), -1, len(levels))
    families = numbers.swapaxes(0, 1).reshape(-1, len(levels))
    first, second = _compared(levels, versus, len(families))
    means = Quantities.stacked(parts)
    differences = settled(grid.unknowns, means[families[:, first].ravel()] - means[families[:, second].ravel()])
    keys = _index(grid, crossed(grid.axes, by), labels, "part")
    pair_names = [f"{levels[a]} - {levels[b]}" for a, b in zip(first.tolist(), second.tolist(), strict=True)]
    index = pd.Index(pair_names, name="pair")
    if keys.names != [None]:
        columns = [keys.get_level_values(at).repeat(len(first)) for at in range(keys.nlevels)]
        index = in_given_order([*columns, pair_names * len(keys)], [*keys.names, "pair"])
    if isinstance(grid.unknowns.estimate, Estimate):
        table = adjusted(differences.table(grid.unknowns, level, index), adjust, first, second, level)
        table = exponentiated(table) if exponentiate else table
    else:
        table = differences.table(grid.unknowns, level, index, exponentiate)
    explain_gaps(table, "differences", grid.unknowns)
    return table


def _compared(levels: Sequence[str], versus: Any, families: int) -> tuple[Array, Array]:
    """The numbers of each pair's two levels."""
    if versus is not None:
        text = ", ".join(map(str, Axis(versus if isinstance(versus, list | tuple) else [versus], None).labels))
        check_choice("versus", text, levels)
        others = np.delete(np.arange(len(levels)), levels.index(text))
        return others, np.full(len(others), levels.index(text))
    if (count := families * len(levels) * (len(levels) - 1) // 2) > limits.TABLE_ROWS:
        raise OptionError(
            f"There would be {count:,} pairs, and the limit is {limits.TABLE_ROWS:,}. Compare each level with one, "
            "by versus=, or choose some levels with at=."
        )
    first, second = np.triu_indices(len(levels), 1)
    return first, second


def _interleaved(parts: Sequence[Quantities]) -> Quantities:
    """Stack the parts by cell, and then by part."""
    return Quantities.stacked(parts)[np.arange(len(parts) * len(parts[0])).reshape(len(parts), -1).T.ravel()]


def _labels(grid: ReferenceGrid, cells: GridCells) -> list[list[Any]]:
    by_axis = {name: grid.axes[name].labels for name in cells}
    return [[by_axis[name][code] for code in codes.tolist()] for name, codes in cells.items()]


def _index(grid: ReferenceGrid, cells: GridCells, parts: Sequence[Any] | None, name: str) -> pd.Index:
    """The cells' labels, with a last level for the parts, if there are any."""
    columns, names = _labels(grid, cells), list(cells)
    if parts is not None:
        count = len(columns[0]) if columns else 1
        columns = [*([label for label in column for _ in parts] for column in columns), list(parts) * count]
        names.append(name if name not in names else f"{name}_")
    return in_given_order(columns, names) if columns else pd.Index(["overall"])


def in_given_order(columns: Sequence[Sequence[Any]], names: Sequence[Any]) -> pd.Index:
    """An index whose levels are in the order met, so that `unstack` keeps that order."""
    if len(columns) == 1:
        return pd.Index(columns[0], name=names[0])
    codes, levels = zip(*(pd.factorize(pd.Index(column)) for column in columns), strict=True)
    return pd.MultiIndex(levels, codes, names=names)


def explain_gaps(table: pd.DataFrame, what: str, unknowns: Unknowns) -> None:
    """Say why some rows have no estimate, or no error."""
    is_lost, is_limit = table["estimate"].isna().to_numpy(), table["se"].isna().to_numpy()
    if unknowns.estimate.separation is not None and is_limit.any():
        warn(
            f"The {what} for {listing(map(spelled, compress(table.index, is_limit)))} rest on coefficients with no "
            "finite estimate. They are limits with no standard error, or NaN where there is no limit. For finite "
            "ones, merge levels, or use method='firth' or lf.sample.",
            SeparationWarning,
        )
    elif is_lost.any():
        crosses = ", or the non-parallel curves cross there" if unknowns.model.family.nonparallel_terms else ""
        warn(
            f"The {what} for {listing(map(spelled, compress(table.index, is_lost)))} are NaN: they need a combination "
            f"of levels that the data never had (see aliased){crosses}. Keep to those that occur with by= or at=, or "
            "drop the interaction."
        )
