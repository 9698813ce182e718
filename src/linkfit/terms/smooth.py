"""`s(x)` and `te(x, z)`: the products of some spline bases, and the penalty on their roughness.

The coefficients of a smooth are few and meet in every row, so they stand among the model's parameters, without names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np

from linkfit.data.columns import Factor
from linkfit.data.labels import Label
from linkfit.design.matrix import Piece
from linkfit.formula.evaluation import Variable
from linkfit.formula.smooths import SmoothCall
from linkfit.formula.terms import Term
from linkfit.formula.transforms import State
from linkfit.numerics.covariances import TracedMatrix, dot
from linkfit.numerics.expressions import Value, sqrt
from linkfit.numerics.types import Array
from linkfit.terms.coding import CodedTerm, Shape
from linkfit.terms.penalty import Penalty, Spread
from linkfit.terms.splines import SplineBasis


@dataclass(frozen=True, eq=False)
class Roughness(Penalty):
    """Independent coefficients, of which each has the precision Σ weight / sd² over the smooth's directions."""

    weights: Array  # (directions, coefficients)

    def precisions(self, *values: Value) -> list[Value]:
        smoothing = [1 / (value * value) for value in values]
        return [dot(column, smoothing) for column in self.weights.T.tolist()]

    def loadings(self, *values: Value) -> TracedMatrix:
        sds = [1 / sqrt(precision) for precision in self.precisions(*values)]
        return [[sd if a == b else 0.0 for b in range(len(sds))] for a, sd in enumerate(sds)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Smooth(CodedTerm):
    """A penalized spline of the variables in `term`. With a factor as `by`, each level has its own columns."""

    call: SmoothCall
    bases: Sequence[SplineBasis]
    means: Array | None  # of the columns over the rows fitted; None if it is not centred

    @classmethod
    def of(cls, call: SmoothCall, state: State, shapes: Mapping[str, Shape]) -> "Smooth":
        bases = [
            SplineBasis(*(np.array(each[key]) for key in ("knots", "values", "roughness"))) for each in state["bases"]
        ]
        means = None if state["means"] is None else np.array(state["means"])
        used = tuple([shapes[name] for name in call.variables])
        return cls(call.variables, used, (False,) * len(used), call=call, bases=bases, means=means)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def levels(self) -> tuple[Label, ...]:
        """The levels of a factor given as `by`, each of which has its own curve."""
        return self.shapes[-1] if isinstance(self.shapes[-1], tuple) else ()

    @cached_property
    def weights(self) -> Array:
        """The roughness of each column (columns) in each direction (rows). Centring takes the place of the constant."""
        return np.array(list(product(*(basis.roughness for basis in self.bases)))).T[:, self.means is not None :]

    @property
    def width(self) -> int:
        return self.cells * self.weights.shape[1]

    def coefficients(self) -> tuple[list[str], list[int]]:
        return [], []

    def penalty(self, name: str) -> Roughness:
        """The penalty of one curve, on its rough columns."""
        directions = [f": {margin.variable}" for margin in self.call.margins] if len(self.bases) > 1 else [""]
        spreads = tuple([Spread(f"sd({name}{direction})") for direction in directions])
        return Roughness(spreads, self.weights[:, self.weights.any(axis=0)])

    def columns(self, xs: Sequence[Array]) -> Array:
        """One curve's columns (rows), at these values of its variables."""
        if self.means is None:
            return tensor([basis(x) for basis, x in zip(self.bases, xs, strict=True)])
        if len(self.bases) == 1:
            centred = self.bases[0].cubics[1:].copy()
            centred[:, :, 0] -= self.means[:, None]
            return self.bases[0](xs[0], centred)
        columns = replace(self, means=None).columns(xs)[1:]
        columns -= self.means[:, None]
        return columns

    def pieces(self, values: Mapping[str, Variable], cells: dict[Term, Any]) -> list[Piece]:
        return self._times_by(self.columns(self.arguments(values)), self.multiplier(values))

    def slope_pieces(self, values: Mapping[str, Variable], name: str, slope: Any) -> list[Piece]:
        if name == self.call.by:
            return self._times_by(self.columns(self.arguments(values)), slope)
        margins = zip(self.bases, self.term, self.arguments(values), strict=False)
        columns = tensor([basis.slopes(x) * slope if each == name else basis(x) for basis, each, x in margins])
        return self._times_by(columns[self.means is not None :], self.multiplier(values))

    def arguments(self, values: Mapping[str, Any]) -> list[Array]:
        return [values[margin.variable] for margin in self.call.margins]

    def multiplier(self, values: Mapping[str, Variable]) -> Variable | float:
        return 1.0 if self.call.by is None else values[self.call.by]

    def _times_by(self, columns: Array, by: Variable | float) -> list[Piece]:
        if isinstance(by, Factor):
            return [Piece(column, by.codes, self.cells, None, (self.call.by,)) for column in columns]
        if self.call.by is not None:
            columns *= by
        return [Piece(column) for column in columns]


def tensor(bases: Sequence[Array]) -> Array:
    """Every product of one row from each, with the last changing fastest."""
    return reduce(lambda left, right: (left[:, None] * right).reshape(len(left) * len(right), left.shape[1]), bases)
