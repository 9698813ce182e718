"""The loops of coordinate descent. `columns` has a row for each dense column, of which `chosen` are used."""

from linkfit.engines.proximal.quadratic import descend
from linkfit.numerics.compiled.jit import entry, summing
from linkfit.numerics.compiled.vectors import dot
from linkfit.numerics.types import Array

descend_gram = entry(descend)


@summing
def _squares(x: Array, weights: Array, mean: float) -> float:
    total = 0.0
    for i in range(len(x)):
        total += weights[i] * (x[i] - mean) * (x[i] - mean)
    return total


@entry
def centre_columns(columns: Array, chosen: Array, weights: Array, scale: float, means: Array, squares: Array) -> None:
    """Each column's weighted total times `scale`, and its weighted sum of squares about that."""
    for k, j in enumerate(chosen):
        means[k] = scale * dot(columns[j], weights)
        squares[k] = _squares(columns[j], weights, means[k])


@entry
def add_combination(columns: Array, chosen: Array, coefficients: Array, out: Array) -> None:
    for k, j in enumerate(chosen):
        column, coefficient = columns[j], coefficients[k]
        if coefficient != 0:
            for i in range(len(out)):
                out[i] += coefficient * column[i]


@entry
def dot_columns(columns: Array, chosen: Array, vector: Array, out: Array) -> None:
    for k, j in enumerate(chosen):
        out[k] = dot(columns[j], vector)


@entry
def descend_columns(
    columns: Array,
    chosen: Array,
    weights: Array,
    residuals: Array,
    point: Array,
    means: Array,
    diagonal: Array,
    gradient: Array,
    l1: Array,
    l2: Array,
) -> float:
    """One sweep, in which a column's slope is its gradient plus its product with the residuals.

    Each move takes the column's mean out of the intercept, which therefore stays at its maximum.
    """
    change = 0.0
    for k, j in enumerate(chosen):
        column, mean = columns[j], means[k]
        pull = gradient[k] + dot(column, residuals) + diagonal[k] * point[k]
        target = (pull - min(max(pull, -l1[k]), l1[k])) / (diagonal[k] + l2[k])
        step = target - point[k]
        if step != 0:
            for i in range(len(residuals)):
                residuals[i] -= step * weights[i] * (column[i] - mean)
            point[k] = target
            change += (diagonal[k] + l2[k]) * step * step
    return change


@entry
def total_by_level(codes: Array, values: Array, vector: Array, out: Array) -> None:
    for i, code in enumerate(codes):
        out[code] += values[i] * vector[i]


@entry
def add_level_effects(codes: Array, values: Array, effects: Array, shift: float, weights: Array, out: Array) -> None:
    for i, code in enumerate(codes):
        out[i] += weights[i] * (shift + values[i] * effects[code])
