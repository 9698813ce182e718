"""The contract of a penalty: the normal distribution of a term's effects, given a few parameters θ.

The effects of each level are b = Λu. The root Λ gives their spreads and correlations, so a variance of 0 is an
ordinary point. The u are standard normal, unless the penalty links its levels (`terms.markov`).

A penalty is written once, in traceable arithmetic, and both engines derive from that what they need.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from linkfit.design.matrix import Column
from linkfit.numerics.calculus import jacobian
from linkfit.numerics.covariances import TracedMatrix, log_sech_squared
from linkfit.numerics.expressions import Value, exp, inputs, total
from linkfit.numerics.special import expit
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array

_MOST_CORRELATION = 1 - 1e-7  # at 1 itself, linked levels have no precision


@dataclass(frozen=True)
class Spread:
    """A standard deviation. Its θ is the value itself, of either sign, or else its logarithm."""

    kind: ClassVar[str] = "sd"

    name: str
    effect: int = 0  # whose column sets its scale
    unit: float = 1.0  # a typical value, as a multiple of that scale
    fixed: float | None = None  # a value at which it is held, so that it has no θ
    logarithm: bool = False  # for one that divides, and so cannot be 0

    def value(self, theta: Value) -> Value:
        return exp(theta) if self.logarithm else theta

    def theta_at(self, z: Value) -> Value:
        """θ at the sampler's coordinate, which is the value's logarithm."""
        return z if self.logarithm else exp(z)

    def z_at(self, theta: float) -> float:
        return theta if self.logarithm else np.log(theta)

    def log_slope(self, z: Value) -> Value:
        """The logarithm of the value's derivative in z."""
        return z


@dataclass(frozen=True)
class Correlation:
    """A correlation, 2θ / (1 + θ²). That turns back at ±1, which makes a maximum there an ordinary one."""

    kind: ClassVar[str] = "cor"

    name: str
    concentration: float = 1.0  # of its default LKJ prior; 1 is uniform
    fixed: float | None = None

    def value(self, theta: Value) -> Value:
        return 2 * _MOST_CORRELATION * theta / (1 + theta * theta)

    def theta_at(self, z: Value) -> Value:
        """θ at the sampler's coordinate, which is Fisher's z."""
        return 2 * expit(z) - 1

    def z_at(self, theta: float) -> float:
        return 2 * np.arctanh(theta)

    def log_slope(self, z: Value) -> Value:
        return log_sech_squared(z)


class Constrained(NamedTuple):
    """What a sampler's unconstrained coordinates z stand for."""

    theta: list[Value]
    spreads: list[Value]  # the parameters as reported
    log_jacobian: Value  # of the map from z to those
    # For each correlation matrix: the numbers of its parameters, and its log determinant, which an LKJ prior weighs.
    matrices: list[tuple[list[int], Value]]


class Boundary(NamedTuple):
    """Where a maximum may lie: with these entries of θ at 0, the likelihood says nothing of those that are held."""

    zeroed: Array
    held: Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """Independent levels, each with the covariance ΛΛ'. A subclass states Λ in `loadings`."""

    parameters: tuple[Spread | Correlation, ...]

    def loadings(self, *values: Value) -> TracedMatrix:
        """The rows of Λ, from the value of each parameter. By default there is one effect, with the first as its sd."""
        return [[values[0]]]

    @cached_property
    def free(self) -> list[Spread | Correlation]:
        """The parameters that are estimated."""
        return [parameter for parameter in self.parameters if parameter.fixed is None]

    @property
    def size(self) -> int:
        """The length of θ."""
        return len(self.free)

    def spread_of(self, effect: int) -> Spread | None:
        """An effect's standard deviation: the first spread that takes its scale from that effect, if one does."""
        return next((each for each in self.parameters if isinstance(each, Spread) and each.effect == effect), None)

    def values(self, theta: Sequence[Value]) -> list[Value]:
        """What `loadings` is given."""
        given = iter(theta)
        return [each.value(next(given)) if each.fixed is None else each.fixed for each in self.parameters]

    @cached_property
    def _root_tapes(self) -> tuple[Tape, Tape, int]:
        theta = inputs(self.size)
        rows = self.loadings(*self.values(theta))
        entries = [entry for row in rows for entry in row]
        return Tape(theta, entries), Tape(theta, [x for row in jacobian(entries, theta) for x in row]), len(rows)

    def root(self, theta: Array) -> Array:
        """Λ in the last two axes, for θ in the last."""
        tape, _, effects = self._root_tapes
        return stacked(tape(*theta.T), theta).reshape(*theta.shape[:-1], effects, effects)

    def root_slopes(self, theta: Array) -> Array:
        """The derivative of Λ in each entry of θ."""
        _, tape, effects = self._root_tapes
        return np.array(tape(*theta), float).reshape(effects, effects, self.size).transpose(2, 0, 1)

    def spreads(self, theta: Array) -> Array:
        """The parameters as reported, in the last axis. Effects that do not vary have no correlation, so it is NaN."""
        values = stacked(self.values(list(theta.T)), theta)
        is_sd = np.array([isinstance(each, Spread) for each in self.parameters])
        varies = values[..., is_sd].any(axis=-1, keepdims=True)
        return np.where(is_sd, abs(values), np.where(varies, values, np.nan))

    def spread_slopes(self, theta: Array) -> Array:
        """The derivatives of `spreads` (rows) in each entry of θ."""
        symbols = inputs(self.size)
        tape = Tape(symbols, [slope for row in jacobian(self.values(symbols), symbols) for slope in row])
        flipped = np.array(self.values(list(theta)), float) != self.spreads(theta)
        return np.array(tape(*theta), float).reshape(len(flipped), self.size) * np.where(flipped, -1, 1)[:, None]

    def correlate(self, spreads: Array, noise: Array) -> Array:
        """Draws of u from standard normals (draws, effects, levels), for a row of reported parameters in each."""
        return noise

    def whitened(self, columns: Sequence[Column]) -> tuple["Penalty", list[Column], Array]:
        """The same distribution for better conditioned columns, and the M for which b = M b̃."""
        return self, list(columns), np.eye(len(columns))

    def correlated_sets(self) -> list[Array]:
        """The sets of effects that are independent of one another."""
        return [np.arange(len(self.root(np.zeros(self.size))))]

    def contains(self, other: "Penalty") -> bool:
        """Whether, on the same levels and columns, the other penalty is a special case of this one."""
        return type(other) is type(self) and set(self.parameters) - set(self.free) <= set(other.parameters)

    def reported(self, whitened: Array) -> Array:
        """Map effects, or the rows of a root, from those of `whitened` to those that are reported."""
        return whitened

    def starts(self, scales: Array) -> list[Array]:
        """Values of θ from the best of which a search begins, given a moderate sd for each effect."""

        def start(each: Spread | Correlation, correlation: float) -> float:
            if isinstance(each, Correlation):
                return np.tanh(np.arctanh(correlation) / 2)
            return np.log(each.unit * scales[each.effect]) if each.logarithm else each.unit * scales[each.effect]

        correlations = (0.5, -0.5, 0.9, 0.995) if any(isinstance(each, Correlation) for each in self.free) else (0.0,)
        return [np.array([start(each, correlation) for each in self.free]) for correlation in correlations]

    def boundaries(self) -> list[list[Boundary]]:
        """Sets of alternatives, of which the first that costs no likelihood is taken."""
        sds = [i for i, each in enumerate(self.free) if isinstance(each, Spread) and not each.logarithm]
        is_only_scale = sum(isinstance(each, Spread) for each in self.parameters) == 1
        return [[Boundary(np.array([i]), np.arange(self.size) if is_only_scale else np.array([i]))] for i in sds]

    def describe_boundary(self, root: Array, spreads: Array) -> str:
        """Which boundary an estimate lies on, if any."""
        pairs = zip(self.parameters, spreads, strict=True)
        zero = [each.name for each, value in pairs if isinstance(each, Spread) and each.fixed is None and value == 0]
        if zero:
            return f"{', '.join(zero)} is 0"
        for each, value in zip(self.parameters, spreads, strict=True):
            if isinstance(each, Correlation) and each.fixed is None and abs(value) > _MOST_CORRELATION**10:
                return f"{each.name} is {value:.0f}"
        return ""

    def constrained(self, z: Sequence[Value]) -> Constrained:
        """What a sampler's coordinates stand for. A spread's z is its logarithm, and a correlation's is Fisher's."""
        theta = [each.theta_at(x) for each, x in zip(self.free, z, strict=True)]
        logs = [each.log_slope(x) for each, x in zip(self.free, z, strict=True)]
        pairs = zip(self.free, logs, strict=True)
        matrices = [([self.parameters.index(each)], log) for each, log in pairs if isinstance(each, Correlation)]
        return Constrained(theta, self.values(theta), total(logs), matrices)

    def unconstrained(self, start: Array) -> Array:
        """The z for one of `starts`."""
        return np.array([each.z_at(x) for each, x in zip(self.free, start, strict=True)])


def stacked(values: Sequence[Value], theta: Array) -> Array:
    """Functions of θ along a last axis, for one θ or for a row of θ in each draw."""
    if theta.ndim == 1:
        return np.array(values, float)
    return np.stack([np.broadcast_to(value, len(theta)) for value in values], axis=-1)
