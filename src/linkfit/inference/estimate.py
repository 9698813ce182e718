"""What a fit or a sampler found. Neither form holds any rows, so both can be saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import scipy

from linkfit import limits
from linkfit.engines.covariances import Covariance, DenseCovariance
from linkfit.engines.separation import Separation, cancelled, signs
from linkfit.inference.estimability import find_null_direction
from linkfit.inference.spread_correction import SpreadCorrection
from linkfit.inference.wald import critical_value, two_sided_pvalues
from linkfit.linalg.factorizations import Factorization, unit_columns
from linkfit.model.identification import Basis
from linkfit.model.model import Model
from linkfit.model.parameter_table import Name
from linkfit.model.problem import Problem
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import AnyMatrix, Array

_FEW_ERRORS = 1_000  # that are worth a solve each, where all of them take a factorization

Held = TypeVar("Held")


class Deferred(Generic[Held]):
    """A dataclass field that may be given as a function of no arguments, which is called when it is first read.

    That suits results which cost more than the fit did. Its default is None.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: Any, value: Held | Callable[[], Held]) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: Any, owner: type | None = None) -> Held:
        value: Any = None if instance is None else vars(instance)[self._name]
        if callable(value):
            vars(instance)[self._name] = value = value()
        return value


class Draws(NamedTuple):
    """Values of every unknown, along the first axis. A point estimate is one draw."""

    parameters: Array  # (draws, positions)
    effects: Sequence[Array] = ()  # for each grouping factor: (draws, effects, levels)
    roots: Sequence[Array] = ()  # (draws, effects, effects): a root of the effects' covariance
    spreads: Sequence[Array] = ()  # (draws, parameters): those of each factor's penalty, as reported

    def take(self, chosen: Array | slice) -> "Draws":
        return Draws(self.parameters[chosen], *([each[chosen] for each in by_factor] for by_factor in self[1:]))

    def mean(self) -> "Draws":
        """The one draw that is their average."""
        return Draws(self.parameters.mean(axis=0)[None], *([x.mean(axis=0)[None] for x in each] for each in self[1:]))

    def thinned(self, count: int) -> "Draws":
        total = len(self.parameters)
        return self if total <= count else self.take(np.linspace(0, total - 1, count).astype(int))


@dataclass(frozen=True)
class BaseEstimate:
    """A model with values for its unknowns, and no rows: what a fit's `Estimate` and a `SampledEstimate` share.

    Parameters are in the engines' basis, and `estimated` marks the positions that the data determine.
    """

    model: Model
    basis: Basis
    estimated: Array
    separation: Separation | None
    # With aliased columns, a move of the parameters that changes no fitted row. A row that it changes has no estimate.
    null_direction: Array | None = field(default=None, kw_only=True)

    def draws(self, count: int = 1, rng: np.random.Generator | None = None) -> Draws:
        """The values to predict from or, given a generator, this many draws that reflect the uncertainty."""
        raise NotImplementedError

    def gradient(self, weights: Array) -> Array:
        """Turn weights on the coefficients (a column for each sum) into weights on the parameters."""
        spread = np.zeros((self.model.parameter_table.size, *weights.shape[1:]))
        spread[self.model.parameter_table.positions] = weights
        return self.basis.internal(spread)


@dataclass(frozen=True)
class SampledEstimate(BaseEstimate):
    """A posterior, as its draws."""

    values: Draws  # chain after chain
    chains: int
    smoothness: Array | None = None  # (draws, spreads): those of each curve in turn

    def draws(self, count: int = 1, rng: np.random.Generator | None = None) -> Draws:
        total = len(self.values.parameters)
        return self.values if rng is None else self.values.take(rng.choice(total, count, replace=count > total))


@dataclass(frozen=True)
class GroupEstimate:
    """One group-level term at the maximum."""

    root: Array
    spreads: Array  # its penalty's parameters, as reported
    modes: Array  # (effects, levels)
    response: Array  # (effects, levels, positions): minus the modes' derivative in the parameters
    variances: Deferred[Array] = Deferred()  # (effects, effects, levels), given the parameters
    spread_se: Deferred[Array] = Deferred()
    correction: Deferred[SpreadCorrection | None] = Deferred()  # without it, predictions take the spreads as known


@dataclass(frozen=True)
class JointEffects:
    """The covariance ΛH⁻¹Λ' of all the group effects, given the parameters.

    Effects are listed factor by factor, each as its flattened (effects, levels).
    """

    factorize: Callable[[], Factorization]  # H; a loaded model does that only when it first needs to
    precision: Callable[[], AnyMatrix]  # H itself, which is sparse
    places: Array  # of each effect in H
    groups: Sequence[GroupEstimate]

    @cached_property
    def curvature(self) -> Factorization:
        return self.factorize()

    @cached_property
    def loadings(self) -> AnyMatrix:
        """Λ, from H's order."""
        roots = [scipy.sparse.kron(g.root, scipy.sparse.eye_array(g.modes.shape[1]), "coo") for g in self.groups]
        reordering = scipy.sparse.eye_array(len(self.places), format="csr")[self.places]
        return scipy.sparse.block_diag(roots, "csr") @ reordering

    @cached_property
    def response(self) -> Array:
        return np.concatenate([g.response.reshape(g.modes.size, -1) for g in self.groups])

    def between(self, left: AnyMatrix, right: AnyMatrix) -> Array:
        """The covariance of the two weighted sums of effects that each row of these sparse matrices gives."""
        return self.curvature.between(left @ self.loadings, right @ self.loadings)

    def draws(self, moves: Array, rng: np.random.Generator) -> list[Array]:
        """Draws of each factor's effects, as (draws, effects, levels), where the parameters have made these moves."""
        noise = self.loadings @ self.curvature.scatter(rng.standard_normal((len(self.places), len(moves))))
        parts = np.split(noise - self.response @ moves.T, np.cumsum([g.modes.size for g in self.groups]))
        return [g.modes + part.T.reshape(-1, *g.modes.shape) for g, part in zip(self.groups, parts, strict=False)]


@dataclass(frozen=True)
class Estimate(BaseEstimate):
    """A point estimate, with its covariance and any group effects."""

    parameters: Array
    covariance: Covariance
    groups: Sequence[GroupEstimate] = ()
    joint: JointEffects | None = None
    # Of the flattened entries of every group's root (rows), with the parameters and then with those entries.
    root_covariance: Deferred[Array | None] = Deferred()

    @classmethod
    def of(cls, problem: Problem, separation: Separation | None, *found: Any) -> Self:
        """The estimate of a problem's model. `found` are this class's own fields, from `parameters` on."""
        basis, free = problem.identified.basis, problem.identified.free
        return cls(problem.model, basis, free, separation, *found, null_direction=find_null_direction(problem))

    def draws(self, count: int = 1, rng: np.random.Generator | None = None) -> Draws:
        of_groups = [(g.modes[None], g.root[None], g.spreads[None]) for g in self.groups]
        centre = Draws(self.parameters[None], *zip(*of_groups, strict=True))
        if rng is None:
            return centre
        moves = np.zeros((count, len(self.parameters)))
        if isinstance(self.covariance, DenseCovariance):
            moves = rng.standard_normal(moves.shape) @ covariance_root(np.nan_to_num(self.covariance.matrix)).T
            moves[:, self.model.parameter_table.constants] = 0  # far from normal where they matter
        effects = self.joint.draws(moves, rng) if self.joint else []
        roots, spreads = ([np.broadcast_to(x, (count, *x.shape[1:])) for x in each] for each in centre[2:])
        return Draws(self.parameters + moves, effects, roots, spreads)

    def limits(self, weights: Array | None = None) -> Array:
        """For each coefficient, or each weighted sum of them (columns): 0 if finite, else its infinite limit or NaN."""
        table = self.model.parameter_table
        if self.separation is None:
            return np.zeros(len(table.names) if weights is None else weights.shape[1])
        rises = scipy.sparse.csr_array(self.separation.edges)
        if len(self.basis.replaced):
            rises = cancelled(self.basis.matrix(), rises)
        rises = rises[table.positions]
        return signs(rises if weights is None else cancelled(scipy.sparse.csr_array(weights.T), rises))

    @property
    def separated(self) -> list[Name]:
        """The coefficients that have no finite estimate."""
        return [self.model.parameter_table.names[i] for i in np.flatnonzero(self.limits() != 0)]

    @cached_property
    def finite(self) -> Array:
        """The coefficients, with arbitrary finite values for those that have none."""
        return self.basis.reported(self.parameters)[self.model.parameter_table.positions]

    @cached_property
    def coefficients(self) -> Array:
        values = self.finite if self.separation is None else self.finite + self.limits()
        return np.where(self.estimated[self.model.parameter_table.positions], values, np.nan)

    @cached_property
    def standard_errors(self) -> Array:
        variances, (replaced, changes) = self.covariance.diagonal(), (self.basis.replaced, self.basis.changes)
        if len(replaced):
            columns = self.covariance.times(unit_columns(len(variances), replaced))
            variances = variances + ((2 * columns + changes @ columns[replaced]) * changes).sum(axis=1)
        variances, known = variances[self.model.parameter_table.positions], np.isfinite(self.coefficients)
        if self.covariance.df.unmeasured is not None:  # a sandwich that is 0 by construction is no error
            known &= (variances > 0) | ~self.covariance.df.unmeasured[self.model.parameter_table.positions]
        return np.where(known, np.sqrt(self.covariance.checked(variances)), np.nan)

    def errors_of(self, numbers: Array) -> Array:
        """Some standard errors. With many thousands of levels, a few can be had where all cannot."""
        if self.covariance.has_diagonal or not 0 < len(numbers) <= _FEW_ERRORS:
            return self.standard_errors[numbers] if len(numbers) else np.empty(0)
        gradients = self.gradient(unit_columns(len(self.finite), numbers))
        variances = self.covariance.checked(self.covariance.quadratic(gradients).diagonal())
        return np.where(np.isfinite(self.coefficients[numbers]), np.sqrt(variances), np.nan)

    def coefficient_covariance(self) -> Array:
        limits.check_dense(len(self.finite))
        known, positions = np.isfinite(self.coefficients), self.model.parameter_table.positions
        matrix = self.basis.reported(self.basis.reported(self.covariance.as_array(len(self.parameters))).T)
        return np.where(known[:, None] & known, matrix.take(positions, 0).take(positions, 1), np.nan)

    @cached_property
    def coefficient_df(self) -> Array:
        """The degrees of freedom of each coefficient's test."""
        df, positions = self.covariance.df, self.model.parameter_table.positions
        return df.each(self.gradient(np.eye(len(positions)))) if df.varies else df.at(positions)

    def critical_value(self, level: float, df: Array | None = None) -> Any:
        """How many standard errors a Wald interval extends. `df` is that of each, such as `coefficient_df`."""
        return critical_value(level, self.covariance.df.value if df is None else df)

    def half_widths(self, numbers: Array, level: float) -> Array:
        """How far these coefficients' Wald intervals extend on either side."""
        return self.critical_value(level, self.coefficient_df[numbers]) * self.errors_of(numbers)

    def pvalues(self, statistics: Array, df: Array | None = None) -> Array:
        return two_sided_pvalues(statistics, self.covariance.df.value if df is None else df)


def covariance_root(covariances: Array) -> Array:
    """An R with R R' equal to each of one or several covariances, which may be singular."""
    scale = np.sqrt(abs(covariances.diagonal(axis1=-2, axis2=-1)))[..., None] + TINY
    values, vectors = np.linalg.eigh(covariances / scale / scale.swapaxes(-1, -2))
    return scale * vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
