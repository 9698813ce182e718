"""A dose-response curve: ratios along one number against a reference value, and a test of whether it bends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkfit.errors import FitError, OptionError, listing
from linkfit.inference.estimate import BaseEstimate, Estimate
from linkfit.inference.margins.columns import ColumnSummary
from linkfit.inference.margins.grids import ReferenceGrid, settled
from linkfit.inference.margins.means import changing_parts, explain_gaps, grid_for, in_given_order
from linkfit.inference.margins.quantities import Quantities
from linkfit.inference.testing.hypotheses import Test, joint_test
from linkfit.numerics.types import Array

_POINTS = 400
_NOT_BENT = 1e-8  # a departure from a straight line, against the size of a column's changes


def number_summary(columns: Mapping[str, ColumnSummary], x: str) -> ColumnSummary:
    numbers = [name for name, summary in columns.items() if not summary.levels]
    if x not in numbers:
        advice = f"Its numbers are {listing(numbers, 12)}." if numbers else "It has none."
        raise OptionError(
            f"x must be a column that the model takes as numbers, not {x!r}. {advice} For a factor, use pairs()."
        )
    return columns[x]


def _against_first(
    estimate: BaseEstimate, columns: Mapping[str, ColumnSummary], x: str, values: Sequence[Any], at: Mapping[str, Any]
) -> tuple[ReferenceGrid, list[Quantities], Sequence[Any] | None]:
    """For each column of the link scale, its change from the first value to each of the others."""
    if x in at:
        raise OptionError(f"at= cannot set {x!r}, along which the curve runs.")
    grid = grid_for(estimate, columns, [x], {**at, x: list(values)})
    parts, labels = changing_parts(grid, {x: np.arange(len(values))}, [x])
    return grid, [part[1:] - part[np.zeros(len(values) - 1, int)] for part in parts], labels


def ratio_curve(
    estimate: BaseEstimate,
    columns: Mapping[str, ColumnSummary],
    x: str,
    values: Sequence[Any],
    reference: Any,
    at: Mapping[str, Any],
    level: float,
) -> pd.DataFrame:
    """The table of ratios against the reference, by any part of the model and then by value."""
    if not (family := estimate.model.family).ratio:
        scaled = " with a scale that varies" if family.is_categorical and family.dispersion is not None else ""
        raise FitError(
            f"Under the {family.curve.name} link{scaled}, differences are not logarithms of ratios. "
            f"Use pairs({x!r}, at=, versus=), or marginal_effects(kind='ratio')."
        )
    grid, parts, labels = _against_first(estimate, columns, x, [reference, *values], at)
    index = pd.Index(values, name=x)
    if labels is not None:
        index = in_given_order([[label for label in labels for _ in values], list(values) * len(labels)], ["part", x])
    table = settled(grid.unknowns, Quantities.stacked(parts)).table(grid.unknowns, level, index, exponentiate=True)
    explain_gaps(table, "ratios", grid.unknowns)
    return table


def nonlinearity_test(
    estimate: Estimate, columns: Mapping[str, ColumnSummary], x: str, fitted: Array, at: Mapping[str, Any]
) -> Test:
    """Wald's test that, on the link scale, the curve across the fitted values is a straight line."""
    summary = number_summary(columns, x)
    values = np.unique(np.quantile(np.unique(fitted), np.linspace(0, 1, _POINTS), method="nearest"))
    if len(values) < 3:
        raise FitError(f"{x!r} has fewer than three values, so any curve through them is straight.")
    grid, parts, _ = _against_first(estimate, columns, x, summary.as_values(values.tolist()), at)
    line = (values[1:] - values[0]) / np.linalg.norm(values[1:] - values[0])
    bends, is_offered = [], False
    for part in parts:
        used = np.unique(part.gradients.indices[part.gradients.data != 0])
        weights = part.gradients[:, used].toarray()
        weights /= np.linalg.norm(weights, axis=0)
        shapes = scipy.linalg.orth(weights, _NOT_BENT) if used.size else weights
        is_offered |= bool(np.linalg.norm(shapes.T @ line) > 1 - _NOT_BENT)
        left, sizes, _ = np.linalg.svd(shapes - np.outer(line, line @ shapes), full_matrices=False)
        bends.append(part.combined(scipy.sparse.csr_array(left[:, sizes > 0.5].T)))
    bent = settled(grid.unknowns, Quantities.stacked(bends))
    if not (len(bent) and is_offered):
        raise FitError(
            f"The test needs a model in which {x!r} may bend or be straight. Write ns({x}, df=3), s({x}) or "
            f"{x} + log({x})."
        )
    gradients = grid.unknowns.internal(bent.gradients).toarray().T
    covariance = estimate.covariance.quadratic(gradients)
    if not np.isfinite([*bent.values[:, 0], covariance.sum()]).all():
        raise FitError(f"The curve of {x!r} has no finite estimate and variance, so no test.")
    # Parts may share one curve, as the cutpoints of parallel slopes do, and then it counts once.
    test = joint_test(estimate, bent.values[:, 0], covariance, gradients)
    return replace(test, name=f"Wald test of non-linearity in {x}")
