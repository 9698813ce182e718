"""The estimate of a multilevel model whose huge factors were found with its group effects (`laplace.absorption`).

Given the other parameters, the levels and the group effects have one sparse precision. So their covariance is that
of `JointEffects`, plus what they inherit from the other parameters through their response.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy

from linkfit.engines.covariances import Covariance, DenseCovariance
from linkfit.engines.degrees_of_freedom import DegreesOfFreedom, mean_matching_df, welch_df
from linkfit.inference.estimate import Draws, Estimate, JointEffects, covariance_root
from linkfit.numerics.slices import slices
from linkfit.numerics.types import AnyMatrix, Array

_DENSE_NUMBERS = 2_000_000


@dataclass(frozen=True)
class AbsorbedLevels:
    """The map from a model's parameters to the kept ones and to the joint effects, of which the levels are last."""

    joint: JointEffects
    kept: Array
    positions: Array  # of each level among the parameters
    estimated: Array  # marks the levels that are not held at 0

    @property
    def size(self) -> int:
        return len(self.kept) + len(self.positions)

    @cached_property
    def to_effects(self) -> AnyMatrix:
        """The matrix that takes weights on the parameters and group effects to weights on the joint effects."""
        grouped = len(self.joint.places) - len(self.positions)
        rows = np.append(self.size + np.arange(grouped), self.positions)
        values = np.append(np.ones(grouped), self.estimated)
        return scipy.sparse.csr_array((values, (rows, np.arange(len(rows)))), shape=(self.size + grouped, len(rows)))

    def split(self, weights: AnyMatrix) -> Iterator[tuple[Array, AnyMatrix]]:
        """Each run of rows of weights, as those on the kept parameters and those on the joint effects.

        The weights are on the parameters, and may go on to the group effects. The effects follow the kept parameters.
        """
        for run in slices(weights.shape[0], _DENSE_NUMBERS // (len(self.kept) + 1) + 1):
            rows = scipy.sparse.csr_array(weights[run])
            on_effects = rows @ self.to_effects[: rows.shape[1]]
            yield rows[:, self.kept].toarray() - on_effects @ self.joint.response, on_effects


@dataclass(frozen=True)
class AbsorbedDegreesOfFreedom(DegreesOfFreedom):
    """Welch's combination of a variance's two parts.

    That through the kept parameters has Satterthwaite's degrees of freedom, and the levels' own has one for each level.
    """

    varies: ClassVar[bool] = True

    levels: AbsorbedLevels = field(kw_only=True)
    kept: DenseCovariance = field(kw_only=True)

    def each(self, gradients: AnyMatrix) -> Array:
        found = []
        for on_kept, on_effects in self.levels.split(scipy.sparse.csr_array(gradients.T)):
            inherited = self.kept.paired(on_kept, on_kept), self.kept.df.each(on_kept.T)
            of_levels = self.levels.joint.between(on_effects, on_effects), len(self.levels.positions)
            found.append(welch_df(inherited, of_levels))
        return np.concatenate(found)

    def joint(self, gradients: Array) -> float:
        if gradients[self.levels.positions].any():
            return mean_matching_df(self.each(gradients))
        return self.kept.df.joint(gradients[self.levels.kept])


@dataclass(frozen=True)
class AbsorbedCovariance(Covariance):
    """The covariance of all the parameters, from that of the `kept` ones."""

    levels: AbsorbedLevels
    kept: DenseCovariance

    @classmethod
    def of(cls, levels: AbsorbedLevels, kept: DenseCovariance) -> "AbsorbedCovariance":
        df = AbsorbedDegreesOfFreedom(levels=levels, kept=kept) if kept.df.varies else kept.df
        return cls(levels, kept, df=df)

    def times(self, columns: Array) -> Array:
        levels, joint = self.levels, self.levels.joint
        to_effects = levels.to_effects[: levels.size]
        on_effects = to_effects.T @ columns
        moves = self.kept.times(columns[levels.kept] - joint.response.T @ on_effects)
        given = joint.loadings @ joint.curvature.solve(joint.loadings.T @ on_effects)
        product = to_effects @ (given - joint.response @ moves)
        product[levels.kept] = moves
        return product

    @cached_property
    def _diagonal(self) -> Array:
        identity = scipy.sparse.eye_array(self.levels.size, format="csr")
        return self.bilinear(identity, identity)

    def diagonal(self) -> Array:
        return self._diagonal

    def bilinear(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """The rows may go on to weights on the group effects."""
        pairs, joint = zip(self.levels.split(left), self.levels.split(right), strict=True), self.levels.joint
        return np.concatenate([self.kept.paired(a[0], b[0]) + joint.between(a[1], b[1]) for a, b in pairs])


@dataclass(frozen=True)
class AbsorbedEstimate(Estimate):
    """An estimate with absorbed levels. Its covariance holds the joint effects, so its `joint` is None."""

    covariance: AbsorbedCovariance

    def draws(self, count: int = 1, rng: np.random.Generator | None = None) -> Draws:
        draws = super().draws(count, rng)
        if rng is None:
            return draws
        levels, constants = self.covariance.levels, len(self.model.parameter_table.constants)
        moves = rng.standard_normal((count, len(levels.kept))) @ covariance_root(self.covariance.kept.matrix).T
        moves[:, len(levels.kept) - constants :] = 0  # far from normal where they matter
        effects, flat = levels.joint.draws(moves, rng), slice(len(self.groups), None)
        shifts = [each - group.modes for each, group in zip(effects[flat], levels.joint.groups[flat], strict=True)]
        draws.parameters[:, levels.kept] += moves
        of_levels = np.hstack([each.reshape(count, -1) for each in shifts])
        draws.parameters[:, levels.positions] += of_levels * levels.estimated
        return draws._replace(effects=effects[: len(self.groups)])

    @cached_property
    def coefficient_df(self) -> Array:
        positions = self.model.parameter_table.positions
        df = self.covariance.df
        return df.each(self.basis.matrix()[positions].T) if df.varies else df.at(positions)
