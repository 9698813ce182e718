"""Totals under every level of a huge factor, in time that grows with the levels plus the rows, not their product.

If the factor only adds its coefficient to one predictor, the total and its gradient are smooth functions of that
coefficient. They are computed at Chebyshev's points, and interpolated to about 11 digits.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import scipy
from numpy.polynomial import chebyshev

from linkfit.engines.separation import NO_MOVE
from linkfit.inference.estimate import Draws, Estimate
from linkfit.inference.margins.averages import AveragedRows, Counterfactual, Setting, Totals
from linkfit.inference.margins.quantities import Quantities
from linkfit.numerics.types import Array

_FEWEST_LEVELS = 32
_NODES = chebyshev.chebpts1(16)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_NEGLIGIBLE = 1e-11  # the last terms of a series, against its values


def level_totals(rows: AveragedRows, settings: Sequence[Setting]) -> Totals:
    """The totals under levels of one factor, for which `pays_to_interpolate`."""
    (placed,) = rows.terms.with_variables([str(settings[0].factor)])
    positions = placed.start + pd.Index(placed.term.shapes[0]).get_indexer([setting.value for setting in settings])
    coefficients = rows.unknowns.draws.parameters[0, positions]
    first, parts, order = rows.counterfactual(settings[0]), [], []
    directions = (rows.unknowns.null_direction, rows.unknowns.separating_direction)
    keys = [
        _kinds(rows, direction, moves.get(placed.predictor, 0.0), positions)
        for direction, moves in zip(directions, (first.null_moves, first.separating_moves), strict=True)
    ]
    for alike in pd.DataFrame(np.column_stack(keys)).groupby([0, 1]).indices.values():
        alike = alike[np.argsort(coefficients[alike])]
        shifted = partial(_shifted, rows, rows.counterfactual(settings[alike[0]]), placed.predictor)
        totals = _interpolated(shifted, coefficients[alike] - coefficients[alike[0]])
        parts.append(_with_own_coefficients(totals, positions[alike]))
        order.append(alike)
    return Totals.stacked(parts).take(np.argsort(np.concatenate(order)))


def pays_to_interpolate(rows: AveragedRows, settings: Sequence[Setting]) -> bool:
    """Whether these are many levels of a fit's factor, with which nothing changes but its main effect."""
    column, _, factor, _ = settings[0]
    if len(settings) < _FEWEST_LEVELS or not factor or not isinstance(rows.unknowns.estimate, Estimate):
        return False
    terms, names = rows.terms, {factor, *rows.terms.variables.get(column or "", ())}
    is_offset = any(column in node.names() for _, node in terms.offset_nodes())
    placed = terms.with_variables(names)
    is_alone = len(placed) == 1 and placed[0].term.term == (factor,) and not terms.groupings_with(names)
    return is_alone and not is_offset


def _kinds(rows: AveragedRows, direction: Draws | None, moves: Array | float, positions: Array) -> Array:
    """A key that levels share if a direction moves the same rows the same way. `moves` is under the first."""
    if direction is None:
        return np.zeros(len(positions))
    steps = direction.parameters[0, positions] - direction.parameters[0, positions[0]]
    if len(rows.mean_function.reads) > 1:
        return np.round(steps / NO_MOVE)
    ordered = np.sort(np.ravel(moves))
    return np.searchsorted(ordered, -steps - NO_MOVE) + np.searchsorted(ordered, -steps + NO_MOVE)


def _shifted(rows: AveragedRows, case: Counterfactual, predictor: int, shifts: Array) -> Totals:
    inputs = ([value + shift if j == predictor else value for j, value in enumerate(case.inputs)] for shift in shifts)
    return rows.totals([case._replace(inputs=each) for each in inputs])


def _interpolated(function: Callable[[Array], Totals], points: Array) -> Totals:
    """The function at these rising points. A range over which the series does not converge is halved."""
    if len(points) <= len(_NODES):
        return function(points)
    centre, radius = (points[0] + points[-1]) / 2, (points[-1] - points[0]) / 2 or 1.0
    known = function(centre + radius * _NODES)
    values = known.quantities.values.reshape(len(_NODES), -1)
    if np.any(abs(_TO_SERIES[-2:] @ values) > _NEGLIGIBLE * abs(values).max(axis=0)) and points[0] < points[-1]:
        halves = np.split(points, [np.searchsorted(points, centre, "right")])
        return Totals.stacked([_interpolated(function, half) for half in halves])
    weights = chebyshev.chebvander((points - centre) / radius, len(_NODES) - 1) @ _TO_SERIES
    by_column = scipy.sparse.kron(weights, scipy.sparse.eye_array(values.shape[1]), "csr")
    return Totals(known.quantities.combined(by_column), np.full(len(points), known.at_limit[0]))


def _with_own_coefficients(totals: Totals, positions: Array) -> Totals:
    """Move each level's derivative in the first level's coefficient to its own."""
    values, gradients = totals.quantities.values, totals.quantities.gradients
    owners = np.repeat(np.repeat(positions, len(values) // len(positions)), np.diff(gradients.indptr))
    indices = np.where(gradients.indices == positions[0], owners, gradients.indices)
    moved = scipy.sparse.csr_array((gradients.data, indices, gradients.indptr), shape=gradients.shape)
    return Totals(Quantities(values, moved), totals.at_limit)
