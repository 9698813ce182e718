"""Penalties that link their levels: each level's u is a multiple of an earlier one's, plus normal noise.

With c the multiple and s the noise's sd, the whitener W has the rows (u - c u_parent) / s. The precision is Q = W'W,
which has an entry for each level and for each link, and log det Q = -2 Σ log s.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linkfit.numerics.calculus import jacobian
from linkfit.numerics.expressions import Value, equal, exp, inputs, log, maximum, where
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array
from linkfit.terms.penalty import Penalty

_TINY = 1e-150  # stands for 0 under a logarithm


class Gap(NamedTuple):
    """The time from one level to the next."""

    length: Value
    sign: Value  # (-1) ** length, for a whole length

    @classmethod
    def of(cls, lengths: Array) -> "Gap":
        return cls(lengths, 1 - 2 * (np.rint(lengths) % 2))

    def power(self, base: Value) -> Value:
        """base ** length, where the base may be negative if the length is whole."""
        size = exp(self.length * log(maximum(abs(base), _TINY)))
        return where(equal(self.length, 1.0), base, size * where(base < 0, self.sign, 1.0))


@dataclass(frozen=True, eq=False)
class LevelLinks:
    """Which level each level follows, and after how long."""

    parents: Array  # a level that follows none is its own parent
    gaps: Array  # 1 for such a level
    order: Array  # the levels, each after its parent

    @classmethod
    def along(cls, series: Array, times: Array) -> "LevelLinks":
        """Link each level to the one before it in its series. Times are distinct within a series."""
        order = np.lexsort((times, series))
        follows = series[order[1:]] == series[order[:-1]]
        parents, gaps = np.arange(len(order)), np.ones(len(order))
        parents[order[1:][follows]], gaps[order[1:][follows]] = order[:-1][follows], np.diff(times[order])[follows]
        return cls(parents, gaps, order)

    @cached_property
    def follows(self) -> Array:
        """Marks the levels that have a parent."""
        return self.parents != np.arange(len(self.parents))

    def accumulated(self, multiples: Array, additions: Array) -> Array:
        """Solve x = multiples * x[parents] + additions along the last axis, by doubling the reach at each step."""
        parents = self.parents
        while multiples.any():
            additions = additions + multiples * additions[..., parents]
            multiples, parents = multiples * multiples[..., parents], parents[parents]
        return additions


class Precision(NamedTuple):
    """Q at one θ, as each level's c and s, with their derivatives in each entry of θ (rows)."""

    parents: Array
    carried: Array
    noise: Array
    carried_slopes: Array
    noise_slopes: Array

    def times(self, u: Array) -> Array:
        """Qu."""
        pulls = (u - self.carried * u[self.parents]) / self.noise**2
        return pulls - np.bincount(self.parents, self.carried * pulls, len(u))

    def entries(self) -> tuple[Array, Array]:
        """Q's diagonal, and its entry between each level and its parent."""
        weights = self.noise**-2
        return weights + np.bincount(self.parents, self.carried**2 * weights, len(weights)), -self.carried * weights

    def logdet(self) -> float:
        return -float(np.log(self.noise**2).sum())

    def logdet_slopes(self) -> Array:
        return -2 * self.noise_slopes @ (1 / self.noise)

    def trace_slopes(self, diagonal: Array, linked: Array) -> Array:
        """The derivatives of tr(QM), for a symmetric M with this diagonal and these entries on the links."""
        carried, earlier = self.carried, diagonal[self.parents]
        squares = (diagonal - 2 * carried * linked + carried**2 * earlier) / self.noise**2
        by_carried = 2 * (carried * earlier - linked) / self.noise**2
        return self.carried_slopes @ by_carried - 2 * self.noise_slopes @ (squares / self.noise)

    def product_slopes(self, left: Array, right: Array) -> Array:
        """The derivatives of tr(left' Q right), for vectors or for matrices with a row for each level."""
        left, right = left.reshape(len(left), -1), right.reshape(len(right), -1)
        # Each level's own change is taken first, since products of levels that barely differ would cancel.
        left_change, right_change = (each - self.carried[:, None] * each[self.parents] for each in (left, right))
        by_carried = -(left[self.parents] * right_change + left_change * right[self.parents]).sum(axis=1)
        squares = (left_change * right_change).sum(axis=1)
        return self.carried_slopes @ (by_carried / self.noise**2) - 2 * self.noise_slopes @ (squares / self.noise**3)


@dataclass(frozen=True, eq=False)
class Markov(Penalty):
    """One effect for each level, with linked levels. A subclass states the link in `step`."""

    links: LevelLinks

    def step(self, gap: Gap, *values: Value) -> tuple[Value, Value]:
        """The multiple of its parent's u that a level carries over this gap, and the sd of what it adds."""
        raise NotImplementedError

    def first(self, *values: Value) -> Value:
        """The sd of u at a level that follows none."""
        return 1.0

    def transition(self, follows: Value, gap: Gap, values: Sequence[Value]) -> tuple[Value, Value]:
        """c and s, where `follows` is 1 for a level with a parent and 0 otherwise."""
        carried, noise = self.step(gap, *values)
        return where(follows > 0, carried, 0.0), where(follows > 0, noise, self.first(*values))

    @cached_property
    def level_columns(self) -> list[Array]:
        """The `follows` and `gap` of `transition`, for every level."""
        return [1.0 * self.links.follows, *Gap.of(self.links.gaps)]

    @cached_property
    def _precision_tape(self) -> Tape:
        theta, (follows, *gap) = inputs(self.size), inputs(3)
        both = self.transition(follows, Gap(*gap), self.values(theta))
        return Tape([*theta, follows, *gap], [*both, *(slope for row in jacobian(both, theta) for slope in row)])

    def precision(self, theta: Array) -> Precision:
        found = np.empty((2 + 2 * self.size, len(self.links.parents)))
        for row, values in zip(found, self._precision_tape(*theta, *self.level_columns), strict=True):
            row[:] = values
        return Precision(self.links.parents, found[0], found[1], *np.split(found[2:], 2))

    def transitions(self, spreads: Array, follows: Array, gaps: Array) -> tuple[Array, Array]:
        """c and s as (draws, gaps), for a row of reported parameters in each draw."""
        spreads = np.nan_to_num(spreads)  # at an sd of 0, any correlation gives the same effects
        with np.errstate(all="ignore"):
            carried, noise = self.transition(1.0 * follows, Gap.of(gaps), list(spreads.T[:, :, None]))
        shape = (len(spreads), len(gaps))
        return np.broadcast_to(carried, shape), np.broadcast_to(noise, shape)

    def correlate(self, spreads: Array, noise: Array) -> Array:
        carried, sds = self.transitions(spreads, self.links.follows, self.links.gaps)
        return self.links.accumulated(carried[:, None], sds[:, None] * noise)

    def variances(self, spreads: Array) -> Array:
        """The prior variance of each u, as (draws, levels)."""
        carried, sds = self.transitions(spreads, self.links.follows, self.links.gaps)
        return self.links.accumulated(carried**2, sds**2)
