"""What a pass over the rows computes: a row function, and how each of its outputs is summed."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from linkfit.numerics.expressions import Expr, Value, inputs, is_number
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array


@dataclass
class Outputs:
    """A row's contributions. With X_j the matrix of predictor j, a pass returns the sums shown."""

    totals: Sequence[Value] = ()  # Σ v
    vector: Mapping[int, Value] = field(default_factory=dict)  # X_j' v
    matrix: Mapping[tuple[int, int], Value] = field(default_factory=dict)  # X_j' diag(v) X_k, for j ≤ k
    rows: Sequence[Value] = ()  # not summed: v itself


class Kernel:
    """A function of (predictors, data columns), traced once."""

    def __init__(self, function: Callable[[list[Expr], list[Expr]], Outputs], predictors: int, columns: int = 0):
        eta, data = inputs(predictors), inputs(columns)
        outputs = function(eta, data)
        vector = {j: value for j, value in outputs.vector.items() if not is_number(value, 0)}
        matrix = {pair: value for pair, value in outputs.matrix.items() if not is_number(value, 0)}
        self.tape = Tape([*eta, *data], [*outputs.totals, *vector.values(), *matrix.values(), *outputs.rows])
        self.totals, self.vector, self.matrix = len(outputs.totals), tuple(vector), tuple(matrix)
        self.has_matrix = bool(outputs.matrix)
        self.summed = self.totals + len(vector) + len(matrix)

    def keeping_weights(self) -> "Kernel":
        """The same kernel, whose pass also gives the matrix's outputs by row, ahead of any other rows."""
        kernel = copy(self)
        kernel.summed -= len(self.matrix)
        return kernel


class Sums(NamedTuple):
    """The result of a pass. Sums over different rows add, whatever thread, file or machine made them."""

    totals: Array
    vector: Array
    matrix: Any  # an Information, or None
    rows: Sequence[Array] = ()

    def __add__(self, other: Any) -> "Sums":
        matrix = None if self.matrix is None else self.matrix + other.matrix
        return Sums(self.totals + other.totals, self.vector + other.vector, matrix)
