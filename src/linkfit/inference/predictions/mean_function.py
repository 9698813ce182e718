"""A family's mean as a function of the linear predictors, averaged over any unknown group effects.

Such effects add normal noise to the predictors, so the average depends only on the predictors and on the noise's
covariances. Together those are the mean's *inputs*, and each is linear in what the model estimates. By Price's
theorem, the average's derivative in a covariance is the average of the mean's second derivative.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.engines.laplace.quadrature import normal_rule
from linkfit.errors import FitError
from linkfit.families.base import Family
from linkfit.model.model import Model
from linkfit.numerics.calculus import jacobian, sparse_jacobian
from linkfit.numerics.covariances import cholesky, dot
from linkfit.numerics.expressions import Expr, Value, inputs, is_number, total
from linkfit.numerics.slices import slices
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array

_MOST_POINTS = {1: 61, 2: 21, 3: 11}  # of Gauss-Hermite quadrature along each dimension; beyond 3 it is Sobol's points
_CACHED_NUMBERS = 5_000  # in each of a tape's registers
_SOBOL_POINTS = 2048
_CLEAR_OF_POLE = 5.0  # standard deviations of the group effects
_RELATIVE_JITTER, _ABSOLUTE_JITTER = 1e-10, 1e-30  # added to a variance
_UNFELT = 1e-8  # a share of a variance that the average need not cover


class MeanValues(NamedTuple):
    """A value for each column of the mean, and each one's derivatives by input, leaving out those that are 0."""

    values: list[Value]
    slopes: list[dict[int, Value]]


@dataclass(frozen=True)
class MeanFunction:
    """The mean on the response scale. Its inputs are the predictors, and then the covariance of each of `pairs`."""

    family: Family
    pairs: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, model: Model, groups: str) -> "MeanFunction":
        """A model's mean. Under "average" it averages over those group effects in which the mean is not linear."""
        if model.spec.formula.set_columns:
            raise FitError(
                "With strata(), a row has no mean of its own: it depends on the rest of its set. For odds ratios use "
                "tidy(exponentiate=True) or contrast(), and for shares predict() on sets with the values wanted."
            )
        varying = {j for grouping in model.groupings for j in grouping.predictors} if groups == "average" else ()
        return _averaged(model.family, tuple(sorted(varying)))

    @property
    def size(self) -> int:
        """The number of inputs."""
        return len(self.family.parameters) + len(self.pairs)

    @cached_property
    def columns(self) -> int:
        return len(_traced(self, None, False)[0].outputs)

    @cached_property
    def slope_count(self) -> int:
        """How many of the columns' derivatives in the inputs are not 0."""
        return len(_traced(self, None, True)[1])

    @cached_property
    def reads(self) -> list[int]:
        """The predictors that the mean depends on."""
        return np.flatnonzero(_traced(self, None, False)[0].reads[: len(self.family.parameters)]).tolist()

    @cached_property
    def is_exponential(self) -> bool:
        """Whether the mean is exp of the first predictor, so that each term multiplies it."""
        steps = _traced(self, None, False)[0].steps
        return [(step.operation, step.arguments) for step in steps] == [("exp", (0,))]

    def __call__(
        self, values: Sequence[Value], along: Mapping[int, Value] | None = None, slopes: bool = False
    ) -> MeanValues:
        """The mean at these inputs or, with `along`, its rate of change as some inputs change at those rates."""
        tape, places = _traced(self, None if along is None else tuple(along), slopes)
        others = [np.float64(0), *(along or {}).values()]
        if self.pairs and not self.is_exponential:
            outputs = self._average(tape, values, others)
        else:
            eta = values[: len(self.family.parameters)]
            outputs = tape(eta[0] + values[-1] / 2 if self.pairs else eta[0], *eta[1:], *others)
        by_column: list[dict[int, Value]] = [{} for _ in range(self.columns)]
        for (column, m), slope in zip(places, outputs[self.columns :], strict=True):
            by_column[column][m] = slope
        return MeanValues(outputs[: self.columns], by_column)

    def _average(self, tape: Tape, values: Sequence[Value], others: Sequence[Value]) -> list[Value]:
        """A tape's outputs, averaged over the group effects by quadrature. Few rows take many nodes at a time."""
        count = len(self.family.parameters)
        eta, covariance = values[:count], dict(zip(self.pairs, values[count:], strict=True))
        noisy = [j for j, k in self.pairs if j == k]
        for j in noisy:  # a little more variance lets Cholesky's method through a singular matrix
            covariance[j, j] = np.maximum(covariance[j, j], 0.0) * (1 + _RELATIVE_JITTER) + _ABSOLUTE_JITTER
        root = cholesky([[covariance[min(j, k), max(j, k)] for k in noisy] for j in noisy])
        has_pole = self.family.curve.has_pole
        if has_pole and np.any(abs(eta[0]) < _CLEAR_OF_POLE * root[0][0]):
            raise FitError(
                f"Under the {self.family.curve.name} link some groups' effects take the mean to infinity, so it has "
                "no average over groups. Pass groups='zero' or 'conditional', or fit with link='log'."
            )
        widest = max(float(np.max(covariance[j, j], initial=0.0)) for j in noisy)
        # A singular covariance, which is common among categories, needs nodes along fewer dimensions.
        floors = [_UNFELT * covariance[j, j] + 2 * _ABSOLUTE_JITTER for j in noisy]
        felt = [[np.any(each**2 > floor) for each in row] for row, floor in zip(root, floors, strict=True)]
        used = [k for k, column in enumerate(zip(*felt, strict=True)) if not k or any(column)]
        root = [[row[k] for k in used] for row in root]
        nodes, weights = _averaging_rule(len(used), math.ceil(min(9 + 16 * widest, 99)))
        weights = np.where(has_pole & (abs(nodes[:, 0]) >= _CLEAR_OF_POLE), 0.0, weights)
        nodes, weights = nodes[weights > 0], weights[weights > 0]
        shape = np.broadcast_shapes(*map(np.shape, (*values, *others)))
        averages = [np.zeros(shape) for _ in tape.outputs]
        for run in slices(len(nodes), _CACHED_NUMBERS // (math.prod(shape) + 1) or 1):
            *node, weight = np.vstack([nodes[run].T, weights[run]]).reshape(len(used) + 1, -1, *[1] * len(shape))
            shifts = dict(zip(noisy, (dot(row, node) for row in root), strict=True))
            moved = [value + shifts[j] if j in shifts else value for j, value in enumerate(eta)]
            for average, found in zip(averages, tape(*moved, *others), strict=True):
                average += (weight * found).sum(axis=0) if len(weight) > 1 else (weight * found)[0]
        return averages


@lru_cache(maxsize=64)
def _averaged(family: Family, varying: tuple[int, ...]) -> MeanFunction:
    plain = MeanFunction(family)
    noisy = [j for j in varying if j in plain.reads]
    if not noisy:
        return plain
    eta = inputs(len(family.parameters))
    slopes = [slope for row in sparse_jacobian(family.mean(eta), [eta[j] for j in noisy]) for slope in row.values()]
    is_bent = any(sparse_jacobian(slopes, [eta[j] for j in noisy]))
    return MeanFunction(family, tuple(combinations_with_replacement(noisy, 2))) if is_bent else plain


@cache
def _averaging_rule(dimensions: int, points: int) -> tuple[Array, Array]:
    if dimensions in _MOST_POINTS:
        return normal_rule(min(points, _MOST_POINTS[dimensions]), dimensions)
    nodes = scipy.stats.qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=0).random(_SOBOL_POINTS)
    return nodes, np.full(len(nodes), 1 / len(nodes))


@lru_cache(maxsize=256)
def _traced(
    mean_function: MeanFunction, along: tuple[int, ...] | None, slopes: bool
) -> tuple[Tape, list[tuple[int, int]]]:
    """The tape of `MeanFunction.__call__`, and the (column, input) of each derivative that follows the values.

    It reads the predictors, a step of 0, and the rates. One step along all the rates keeps the tape short.
    """
    eta, step, rates = inputs(len(mean_function.family.parameters)), Expr(), inputs(len(along or ()))
    if along is None:
        values = list(mean_function.family.mean(eta))
    else:
        rate = dict(zip(along, rates, strict=True))
        moved = mean_function.family.mean([value + step * rate.get(j, 0.0) for j, value in enumerate(eta)])
        values = [row[0] for row in jacobian(moved, [step])]
        if any(m >= len(eta) for m in along):
            rows = _in_inputs(mean_function, mean_function.family.mean(eta), eta)
            through_noise = [total([rate[m] * row[m] for m in along if m >= len(eta) and m in row]) for row in rows]
            values = [a + b for a, b in zip(values, through_noise, strict=True)]
    rows = _in_inputs(mean_function, values, eta) if slopes else []
    derivatives = {(column, m): slope for column, row in enumerate(rows) for m, slope in row.items()}
    return Tape([*eta, step, *rates], [*values, *derivatives.values()]), list(derivatives)


def _in_inputs(mean_function: MeanFunction, values: Sequence[Value], eta: Sequence[Expr]) -> list[dict[int, Value]]:
    """For each value, the expressions whose averages are the derivatives of its average in each input."""
    rows = sparse_jacobian(values, eta)
    for row in rows if mean_function.pairs else ():
        second = jacobian([row.get(j, 0.0) for j in range(len(eta))], eta)
        halved = {m: second[j][k] * (0.5 if j == k else 1.0) for m, (j, k) in enumerate(mean_function.pairs, len(eta))}
        row |= {m: slope for m, slope in halved.items() if not is_number(slope, 0)}
    return rows
