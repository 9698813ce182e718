"""Proximal steps that never form the information, for more columns than rows or for factors with many levels.

Coordinate descent keeps each row's weighted residual. A factor's levels share no row, so one pass over its codes
maximises in all of them together.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from linkfit.design.matrix import Matrix
from linkfit.engines.proximal.gram import damped_factor
from linkfit.engines.proximal.quadratic import DAMPING, HELD, SEMIDEFINITE, Metric, Quadratic, Shrinkage
from linkfit.linalg import blocks
from linkfit.linalg.conjugate_gradients import conjugate_gradients
from linkfit.linalg.information import raised
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

_SCREENED = 0.9  # a column at 0 whose gradient is below this share of its l1 is left for the next step to check
_SHORT_PATIENCE, _LONG_PATIENCE = 12, 100  # sweeps: with factors or a face that is factorized, and otherwise
_RESIDUALS = {True: 1e-7, False: 1e-2}  # of conjugate gradients, by whether the step must be exact
_BUDGETS = {True: 3_000, False: 60}  # of their iterations
_FEW_PRODUCTS = 10_000_000  # rows × columns² of a face, up to which a factorization beats conjugate gradients
_PROBES = 32  # of a trace
_DOUBLINGS = 60
_ROOT_TOLERANCE = 1e-14  # relative


@cache
def _loops() -> Any:
    """Loaded on first use, so that small fits never load Numba."""
    from linkfit.engines.proximal.compiled import descent

    return descent


class CodedFactor(NamedTuple):
    """A slot, as the compiled loops read it."""

    positions: Array
    codes: Array
    values: Array

    def totals(self, vector: Array) -> Array:
        totals = np.zeros(len(self.positions))
        _loops().total_by_level(self.codes, self.values, vector, totals)
        return totals


class PredictorColumns:
    """One predictor's matrix as an intercept, dense columns and factors, with their positions among the parameters."""

    def __init__(self, matrix: Matrix, start: int):
        panel, self.rows = matrix.panel, matrix.rows
        constant = [j for j, column in enumerate(panel.columns) if isinstance(column, float)]
        self.intercept = start + panel.positions[constant[:1]]  # one position, or none
        self.level = float(panel.columns[constant[0]]) if constant else 0.0  # the value of its column
        self.varying = np.delete(np.arange(panel.size), constant[:1])
        self.array = panel.array if len(self.varying) else np.empty((0, self.rows))
        self.positions = start + panel.positions
        self.factors = [
            CodedFactor(
                start + slot.start + np.arange(slot.size),
                np.ascontiguousarray(slot.codes, np.int32).view(np.uint32),
                np.broadcast_to(slot.values, self.rows),
            )
            for slot in matrix.slots
        ]

    def times(self, vector: Array) -> Array:
        """The predictor's change for this change in all the parameters."""
        out, ones = np.full(self.rows, self.level * vector[self.intercept].sum()), np.broadcast_to(1.0, self.rows)
        _loops().add_combination(self.array, self.varying, vector[self.positions[self.varying]], out)
        for positions, codes, values in self.factors:
            _loops().add_level_effects(codes, values, vector[positions], 0.0, ones, out)
        return out

    def transposed(self, vector: Array, wanted: Array, out: Array) -> None:
        """Put X' vector in `out`, for at least the parameters that are marked as wanted."""
        chosen = self.varying[wanted[self.positions[self.varying]]]
        _loops().dot_columns(self.array, chosen, vector, products := np.empty(len(chosen)))
        out[self.positions[chosen]], out[self.intercept] = products, self.level * vector.sum()
        for factor in self.factors:
            out[factor.positions] = factor.totals(vector)


class RowMetric(Metric):
    """X'WX, kept as the columns and the rows' weights for each pair of predictors."""

    def __init__(self, columns: Mapping[int, PredictorColumns], weights: Mapping[tuple[int, int], Array], size: int):
        self.columns, self.size = columns, size
        varying = [j for j, each in columns.items() if len(each.varying) or each.factors]
        self.weights = _semidefinite(weights, varying, columns)

    def target(self, parameters: Array, gradient: Array, shrinkage: Shrinkage, tolerance: float, exact: bool) -> Array:
        model = _RowQuadratic(self, parameters, gradient, shrinkage)
        model.maximize(tolerance, exact)
        return model.point

    def weighted(self, changes: Mapping[int, Array]) -> dict[int, Array]:
        """W times these changes of the predictors."""
        products: dict[int, Array] = {}
        for (j, k), weight in self.weights.items():
            for one, other in {(j, k), (k, j)}:
                if other in changes:
                    term = weight * changes[other]
                    products[one] = np.add(products[one], term, out=term) if one in products else term
        return products

    def times(self, step: Array, wanted: Array | None = None) -> Array:
        product, wanted = np.zeros(self.size), np.ones(self.size, bool) if wanted is None else wanted
        for j, vector in self.weighted({j: each.times(step) for j, each in self.columns.items()}).items():
            self.columns[j].transposed(vector, wanted, product)
        return product

    def effective_parameters(self, parameters: Array, shrinkage: Shrinkage) -> float:
        """With a ridge part and many coefficients, the trace is Hutchinson's estimate from seeded probes."""
        face = np.flatnonzero((parameters != 0) | (shrinkage.l1 == 0))
        if not (root := np.sqrt(shrinkage.l2[face])).any():
            return len(face)
        model, rng = _RowQuadratic(self, parameters, np.zeros(self.size), shrinkage), np.random.default_rng(0)
        probes = np.eye(len(face)) if len(face) <= _PROBES else rng.choice([-1, 1], (_PROBES, len(face))) / _PROBES**0.5
        return len(face) - sum(probe @ model.solve(face, probe, True) for probe in probes * root)


class _RowQuadratic(Quadratic):
    """The quadratic model of a step, kept as each row's weighted residual."""

    def __init__(self, curvature: RowMetric, parameters: Array, gradient: Array, shrinkage: Shrinkage):
        self.rows, self.point, self.gradient = curvature, parameters.copy(), gradient
        is_working = (parameters != 0) | (abs(gradient) >= _SCREENED * shrinkage.l1)
        self.shrinkage = shrinkage
        has_factors = any(each.factors for each in curvature.columns.values())
        is_short = has_factors or self._is_factorized(np.flatnonzero(parameters))
        self.patience = _SHORT_PATIENCE if is_short else _LONG_PATIENCE
        self.residuals = {j: np.zeros(each.rows) for j, each in curvature.columns.items()}
        # Each column's weighted mean and its curvature about it, where there is an intercept to take the mean.
        self.means, self.diagonal, self.totals = np.zeros(len(gradient)), np.zeros(len(gradient)), {}
        self.chosen: dict[int, Array] = {}
        for j, columns in curvature.columns.items():
            weights = curvature.weights[j, j]
            is_centred = (shrinkage.l1[columns.intercept] < HELD).any() and weights.any()
            self.totals[j] = total = float(weights.sum()) if is_centred else np.inf
            chosen = self.chosen[j] = columns.varying[is_working[columns.positions[columns.varying]]]
            means, squares = np.empty((2, len(chosen)))
            _loops().centre_columns(columns.array, chosen, weights, 1 / total, means, squares)
            self.means[columns.positions[chosen]], self.diagonal[columns.positions[chosen]] = means, squares
            self.diagonal[columns.intercept] = total * columns.level**2
            for factor in columns.factors:
                is_plain = factor.values.strides == (0,)
                sums = factor.totals(weights)
                self.means[factor.positions] = sums / total
                self.diagonal[factor.positions] = (
                    sums * factor.values[0] if is_plain else factor.totals(weights * factor.values)
                )
        self.damping = raised(self.diagonal, DAMPING)
        self.diagonal += self.damping
        places = {j: columns.positions[self.chosen[j]] for j, columns in curvature.columns.items()}
        wanted = (self.means, self.diagonal, gradient, *shrinkage)
        self._dense: dict[int, tuple[Array, ...]] = {
            j: (at, *(each[at] for each in wanted)) for j, at in places.items()
        }

    def sweep(self) -> float:
        change, curvature = 0.0, self.rows
        for j, columns in curvature.columns.items():
            is_coupled = any(j in pair and pair != (j, j) for pair in curvature.weights)
            before = self.point.copy() if is_coupled else self.point
            change += self._sweep_intercept(j, columns) + self._sweep_dense(j, columns)
            change += sum(self._sweep_factor(j, columns, factor) for factor in columns.factors)
            if is_coupled:
                for k, vector in curvature.weighted({j: columns.times(self.point - before)}).items():
                    if k != j:
                        self.residuals[k] -= vector
        return change

    def _sweep_intercept(self, j: int, columns: PredictorColumns) -> float:
        if self.totals[j] == np.inf:
            return 0.0
        shift = (self.gradient[columns.intercept].sum() / columns.level + self.residuals[j].sum()) / self.totals[j]
        self.point[columns.intercept] += shift / columns.level
        self.residuals[j] -= shift * self.rows.weights[j, j]
        return self.totals[j] * shift**2

    def _sweep_dense(self, j: int, columns: PredictorColumns) -> float:
        at, means, *others = self._dense[j]
        point, given = self.point[at], (columns.array, self.chosen[j], self.rows.weights[j, j], self.residuals[j])
        change = _loops().descend_columns(*given, point, means, *others)
        self.point[columns.intercept] -= means @ (point - self.point[at]) / (columns.level or 1.0)
        self.point[at] = point
        return change

    def _sweep_factor(self, j: int, columns: PredictorColumns, factor: CodedFactor) -> float:
        """Maximise in all the levels and the intercept together, since they are nearly confounded."""
        at, total = factor.positions, self.totals[j]
        start, diagonal, means, (l1, l2) = self.point[at], self.diagonal[at], self.means[at], self.shrinkage.take(at)
        pull = self.gradient[at] + factor.totals(self.residuals[j]) + diagonal * start

        def levels(shift: float) -> Array:
            moved = pull - shift * total * means if shift else pull
            return (moved - np.clip(moved, -l1, l1)) / (diagonal + l2)

        shift = _root(lambda shift: shift + means @ (levels(shift) - start)) if total < np.inf else 0.0
        self.point[at] = levels(shift)
        self.point[columns.intercept] += shift / (columns.level or 1.0)
        step = self.point[at] - start
        _loops().add_level_effects(
            factor.codes, factor.values, -step, -shift, self.rows.weights[j, j], self.residuals[j]
        )
        return float((diagonal + l2) @ step**2 - (total * shift**2 if shift else 0.0))

    def slopes(self, face: Array) -> Array:
        products, wanted = np.zeros(len(self.point)), self._spread(face, True) != 0
        for j, columns in self.rows.columns.items():
            columns.transposed(self.residuals[j], wanted, products)
        return (self.gradient + products)[face]

    def _is_factorized(self, face: Array) -> bool:
        """Whether the face's columns are dense, of one predictor, and few enough to solve with directly."""
        columns, *others = self.rows.columns.values()
        if others or columns.factors or not len(columns.varying) or len(face) ** 2 * columns.rows > _FEW_PRODUCTS:
            return False
        return bool(np.all((columns.positions[0] <= face) & (face <= columns.positions[-1])))

    def solve(self, face: Array, right: Array, exact: bool) -> Array:
        if self._is_factorized(face):
            ((j, columns),) = self.rows.columns.items()
            dense = columns.array[face - columns.positions[0]] * np.sqrt(self.rows.weights[j, j])
            return damped_factor(dense @ dense.T, self.shrinkage.l2[face], self.damping[face]).solve(right)
        extra, wanted = (self.shrinkage.l2 + self.damping)[face], self._spread(face, True) != 0
        diagonal = self.diagonal + self.shrinkage.l2

        def product(rows: Array) -> Array:
            return self.rows.times(self._spread(face, rows[0]), wanted)[face] + extra * rows

        def precondition(rows: Array) -> Array:
            """By the diagonal, in the basis of centred columns."""
            vector = self._spread(face, rows[0])
            for columns, at in centred:
                vector[at] -= self.means[at] * vector[columns.intercept] / columns.level
            vector /= diagonal
            for columns, at in centred:
                vector[columns.intercept] -= self.means[at] @ vector[at] / columns.level
            return vector[None, face]

        centred = [(each, _positions(each, wanted)) for j, each in self.rows.columns.items() if self.totals[j] < np.inf]
        budget = min(_BUDGETS[exact], 50 + 5 * len(face))
        return conjugate_gradients(product, precondition, right[None], _RESIDUALS[exact], budget)[0]

    def curvature(self, face: Array, step: Array) -> float:
        changes = self._changes(face, step)
        return sum(float(changes[j] @ vector) for j, vector in self.rows.weighted(changes).items())

    def move(self, face: Array, target: Array) -> None:
        for j, vector in self.rows.weighted(self._changes(face, target - self.point[face])).items():
            self.residuals[j] -= vector
        self.point[face] = target

    def _changes(self, face: Array, step: Array) -> dict[int, Array]:
        return {j: columns.times(self._spread(face, step)) for j, columns in self.rows.columns.items()}

    def _spread(self, face: Array, values: Any) -> Array:
        vector = np.zeros(len(self.point))
        vector[face] = values
        return vector


def _positions(columns: PredictorColumns, wanted: Array) -> Array:
    """Those of a predictor's wanted parameters that are not its intercept."""
    positions = np.concatenate([columns.positions[columns.varying], *(factor.positions for factor in columns.factors)])
    return positions[wanted[positions]]


def _root(function: Any) -> float:
    """The root of a function whose slope is between 0 and 1, or 0 if rounding has left it flat."""
    near, far = 0.0, -(value := function(0.0))
    for _ in range(_DOUBLINGS if value else 0):
        if function(far) * value <= 0:
            return scipy.optimize.brentq(function, near, far, xtol=TINY, rtol=_ROOT_TOLERANCE, disp=False)
        near, far = far, 2 * far
    return 0.0


def _semidefinite(
    weights: Mapping[tuple[int, int], Array], varying: Sequence[int], columns: Mapping[int, PredictorColumns]
) -> dict[tuple[int, int], Array]:
    """The weights, with each row's negative curvature turned round.

    A predictor that is the same in every row is often curved the wrong way in single rows though not in their sum.
    If any row is not semidefinite, such a predictor keeps its total and is cut off from the others.
    """
    order, rows = list(columns), len(next(iter(weights.values())))
    if len(order) == 1:
        return {pair: abs(weight) if weight.min() < 0 else weight for pair, weight in weights.items()}
    stack = np.zeros((len(order), len(order), rows))
    for (j, k), weight in weights.items():
        stack[order.index(j), order.index(k)] = stack[order.index(k), order.index(j)] = weight
    if _indefinite(stack).any():
        for a in (a for a, j in enumerate(order) if j not in varying):
            mean = abs(stack[a, a].mean())
            stack[a], stack[:, a], stack[a, a] = 0.0, 0.0, mean
        values, vectors = np.linalg.eigh(stack[..., (bad := _indefinite(stack))].T)
        stack[..., bad] = np.einsum("iab,ib,icb->aci", vectors, abs(values), vectors)
    pairs = [(a, b) for a in range(len(order)) for b in range(a, len(order))]
    return {(order[a], order[b]): stack[a, b] for a, b in pairs if a == b or stack[a, b].any()}


def _indefinite(stack: Array) -> Array:
    ridge = raised(abs(stack).sum(axis=(0, 1)), SEMIDEFINITE)
    return np.isnan(blocks.inverse_roots(stack + np.eye(len(stack))[..., None] * ridge)[-1, -1])
