"""A rating table: a base rate, and the number by which each level of each variable multiplies it."""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import combinations
from operator import add
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.data.columns import Factor
from linkfit.data.labels import in_natural_order, positions_of
from linkfit.data.partitions import Partitions
from linkfit.errors import FitError, OptionError
from linkfit.inference.estimate import BaseEstimate
from linkfit.inference.margins.columns import ColumnSummary, exposures
from linkfit.inference.margins.grids import Axis, ReferenceGrid, crossed, factor_axis, settled, typical_axes
from linkfit.inference.margins.means import explain_gaps, in_given_order
from linkfit.inference.margins.quantities import Quantities
from linkfit.inference.margins.terms import ModelTerms, numbers_of
from linkfit.inference.predictions.mean_function import MeanFunction
from linkfit.inference.predictions.unknowns import Unknowns, unknown_starts
from linkfit.model.model import Model
from linkfit.model.rows import Rows
from linkfit.numerics.types import Array
from linkfit.terms.grouping import Grouping

BASE = "Base rate"


def is_multiplicative(model: Model) -> bool:
    """Whether the mean is a product of one number for each term."""
    varying_slopes = (term.term for g in _rated_groups(model).values() for term in g.terms)
    return MeanFunction(model.family).is_exponential and not any(varying_slopes)


def _rated_groups(model: Model) -> dict[int, Grouping]:
    return {f: grouping for f, grouping in enumerate(model.groupings) if 0 in grouping.predictors}


def relativities(
    estimate: BaseEstimate,
    columns: Mapping[str, ColumnSummary],
    parts: Partitions[Rows] | None,
    at: Mapping[str, Any],
    level: float,
) -> pd.DataFrame:
    """The base rate, each variable, each interaction, and then each grouping factor."""
    model = estimate.model
    if not is_multiplicative(model):
        raise FitError(
            "Relativities need a mean that is a product: the log link, with no zero part and no varying slopes. "
            "For other models, use means() or marginal_effects(kind='ratio')."
        )
    axes = _rating_axes(model, columns, at)
    grid = ReferenceGrid(Unknowns(estimate, "conditional"), axes)
    terms = [grid.axes_of(placed.term.term) for placed in grid.terms.placed if placed.predictor == 0]
    order = list(dict.fromkeys(name for names in terms for name in names))
    in_order = [sorted(names, key=order.index) for names in terms]
    subsets = (each for names in in_order for size in range(len(names)) for each in combinations(names, size + 1))
    sets = sorted(dict.fromkeys(subsets), key=len)
    bases = {name: _base(model, columns, axes[name]) for name in order}
    logs = [_interaction(grid, bases, names) for names in [(), *sets]]
    variables, levels = [BASE], [""]
    for names in sets:
        cells = crossed(axes, names)
        labels = [np.array(list(map(str, axes[name].labels)), object)[codes] for name, codes in cells.items()]
        levels += map(":".join, zip(*labels, strict=True)) if len(names) > 1 else _plain(axes[names[0]].labels)
        variables += [":".join(names)] * len(labels[0])
    for f, grouping in _rated_groups(model).items():
        logs.append(_group_effects(grid.unknowns, f))
        variables, levels = variables + [grouping.name] * len(grouping.levels), levels + _plain(grouping.levels)
    index = in_given_order([variables, pd.Index(levels, dtype=object)], ["variable", "level"])
    table = settled(grid.unknowns, Quantities.stacked(logs)).table(grid.unknowns, level, index)
    explain_gaps(table, "relativities", grid.unknowns)
    rating = np.exp(table[["estimate", "lower", "upper"]]).rename(columns={"estimate": "relativity"})
    return rating.assign(exposure=np.nan if parts is None else parts.reduce(partial(_exposure, model, axes, sets)))


def _plain(labels: Sequence[Any]) -> list[Any]:
    """True and False become text, since in an index they would be the levels 1 and 0 of another variable."""
    return [str(label) if isinstance(label, bool) else label for label in labels]


def _rating_axes(model: Model, columns: Mapping[str, ColumnSummary], at: Mapping[str, Any]) -> dict[str, Axis]:
    """A factor's levels, or a number's grid. A factor made from columns that are in nothing else is an axis too."""
    terms = ModelTerms(model)
    if fixed := [name for name in at if name not in columns or columns[name].levels]:
        raise OptionError(f"at= gives the values at which to rate a number, and {fixed[0]!r} is not one.")
    grids = {name: summary.as_values(summary.grid) for name, summary in columns.items() if not summary.levels}
    axes = typical_axes(model, columns, grids | {name: sorted(np.atleast_1d(at[name]).tolist()) for name in at})
    for variable, node in model.spec.variables.items():
        sources = set(node.names())
        is_alone = all(terms.variables[name] == [variable] and name in columns and name not in at for name in sources)
        if variable in model.levels and is_alone:
            is_banded = len(sources) == 1 and any(part.calls("cut") for part in node.walk())
            axes[min(sources) if is_banded else variable] = factor_axis(model, variable)
    return {name: _in_own_order(axis, columns) for name, axis in axes.items()}


def _in_own_order(axis: Axis, columns: Mapping[str, ColumnSummary]) -> Axis:
    """The axis with a stated reference in its place among the other levels, as the bands of a tariff are read."""
    if axis.factor is None or axis.factor not in columns:
        return axis
    order = in_natural_order(columns[axis.factor].levels)
    places = dict(zip(axis.values, positions_of(axis.values, order), strict=True))
    return axis._replace(values=sorted(axis.values, key=lambda level: places[level] or 0))


def _base(model: Model, columns: Mapping[str, ColumnSummary], axis: Axis) -> int:
    """A factor's reference, the 0 of 0 and 1, or the value that is nearest to a number's mean."""
    if levels := model.levels.get(axis.factor or ""):
        return list(axis.values).index(levels[0])
    summary = columns[str(axis.column)]
    if summary.levels or summary.is_binary:
        return 0
    return int(abs(_as_numbers(axis) - summary.mean).argmin())


def _as_numbers(axis: Axis) -> Array:
    values = pd.Series(axis.values)
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
    return (values / pd.Timedelta(days=1) if values.dtype.kind == "m" else values).to_numpy(float)


def _interaction(grid: ReferenceGrid, bases: Mapping[str, int], names: Sequence[str]) -> Quantities:
    """In each cell of these axes, what is left of the log rate once all smaller sets of them have had their share."""
    cells = crossed(grid.axes, names)
    at_base = {name: np.full(len(cells[names[0]]) if names else 1, base) for name, base in bases.items()}
    if not names:
        return grid.predictor(0, at_base, offsets=False)
    parts = []
    for size in range(len(names) + 1):  # by inclusion and exclusion
        for moved in combinations(names, size):
            logs = grid.predictor(0, at_base | {name: cells[name] for name in moved}, offsets=False, having=names)
            parts.append(logs.scaled((-1.0) ** (len(names) - size)))
    return reduce(add, parts).scaled(np.all([cells[name] != bases[name] for name in names], axis=0) * 1.0)


def _group_effects(unknowns: Unknowns, factor: int) -> Quantities:
    effects, start = unknowns.draws.effects[factor][:, 0].T, unknown_starts(unknowns.model, "conditional")[factor]
    return Quantities(effects, scipy.sparse.eye_array(len(effects), unknowns.size, k=start, format="csr"))


def _exposure(model: Model, axes: Mapping[str, Axis], sets: Sequence[Sequence[str]], rows: Rows) -> Array:
    """The exposure in each row of the table. A number's value takes the rows that are nearest to it."""
    weights, time = exposures(model, rows)
    weights, values = np.broadcast_to(weights * time if np.ndim(weights) else time, rows.count), model.variables(rows)

    def codes(axis: Axis) -> Array:
        if axis.factor or isinstance(axis.values[0], str | bool):
            factor = values[axis.factor] if axis.factor else rows.keep(rows.table.factor(str(axis.column)))
            assert isinstance(factor, Factor)
            return factor.recoded(axis.values).codes
        points, x = _as_numbers(axis), rows.keep(numbers_of(rows.table, str(axis.column)))
        passed = np.zeros(rows.count, np.min_scalar_type(len(points)))
        for border in (points[1:] + points[:-1]) / 2:  # for a few borders, quicker than a search
            passed += x > border
        return passed

    def totals(names: Sequence[str]) -> Array:
        sizes, by_axis = [len(axes[name].values) for name in names], [codes(axes[name]) for name in names]
        cells = np.ravel_multi_index(by_axis, sizes) if len(names) > 1 else by_axis[0]
        return np.bincount(cells, weights, math.prod(sizes))

    found = [weights.sum(keepdims=True), *rows.table.each(totals, sets)]
    for f, group in enumerate(model.grouped(rows)):
        if f in _rated_groups(model):
            found.append(np.bincount(np.maximum(group.codes, -1) + 1, weights, group.levels + 1)[1:])
    return np.concatenate(found)
