"""The log-likelihood as a function of the fixed parameters alone, with any group effects at their mode.

With F its information and S the smooths' penalty, integrating the coefficients out adds -½ log det(F + S). That moves
with each row's weights in proportion to the variance of the row's predictors, which one pass gives.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linkfit.data.partitions import Partitions, Whole
from linkfit.design.design import Batch, Design
from linkfit.design.kernel import Outputs
from linkfit.design.matrix import Picker
from linkfit.engines.covariances import DenseCovariance
from linkfit.engines.laplace import boundaries
from linkfit.engines.laplace.kernels import row_loglik, through_both
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.newton import objective_of
from linkfit.engines.quasi_newton import Differentiable
from linkfit.engines.separation import Separation
from linkfit.engines.single_level.maximum import feasible_start
from linkfit.linalg.information import as_array
from linkfit.model.likelihood import Likelihood, Row, kernel, pairs
from linkfit.model.problem import Problem, sum_kernel
from linkfit.numerics.covariances import dot
from linkfit.numerics.slices import slices
from linkfit.numerics.threads import in_parallel
from linkfit.numerics.types import Array

_BESIDE_BOUNDARY = 0.1  # a squared distance, in standard errors, within which a boundary is tried
_MANY_LEVELS = 100  # beyond these, a row reads its few entries of the covariance rather than all of its loadings
_BLOCK_NUMBERS = 400_000  # of the rows' loadings at a time, which then stay in cache


class Expansion(NamedTuple):
    """The profile at some fixed parameters, to second order."""

    fixed: Array
    value: float
    gradient: Array
    information: Array
    mode: Mode | None = None
    crossed: Array = np.empty((0, 0))  # Z'WX
    response: Array = np.empty((0, 0))  # -dû/dβ

    @property
    def thetas(self) -> Sequence[Array]:
        """Each group-level penalty's θ."""
        return () if self.mode is None else self.mode.thetas


@dataclass(frozen=True)
class Profile:
    """The log-likelihood in the fixed parameters, as a sum over rows. `active` are the predictors that vary."""

    likelihood: Likelihood
    batches: Partitions[Batch]
    active: tuple[int, ...]

    def expand(self, fixed: Array, thetas: Sequence[Array]) -> Expansion | None:
        """The expansion at these parameters, or None where they are impossible."""
        sums = sum_kernel(self.batches, self.likelihood.derivatives(self.active, 2), fixed)
        if not math.isfinite(sums.totals[0] + sums.vector.sum()):
            return None
        return Expansion(fixed, float(sums.totals[0]), sums.vector, as_array(sums.matrix))

    def start(self, problem: Problem, guesses: Sequence[Array]) -> Expansion | None:
        """The expansion from which to search: at the first of these fixed parameters that is possible, if any is."""
        return self.expand(guesses[0], []) or self.expand(self._possible(problem, guesses), [])

    def _possible(self, problem: Problem, guesses: Sequence[Array]) -> Array:
        objective = objective_of(self.batches, self.likelihood.derivatives(self.active, 0))
        return feasible_start(problem, objective, guesses)[0]

    def integrated(self, at: Expansion, root: Array) -> tuple[float, Array, list[Array]]:
        """The likelihood with any group effects integrated out, and the gradients of all the log determinants.

        Those are in the fixed parameters and in each θ. `root` is an L for which LL' is (F + S)⁻¹.
        """
        if not _variance_slopes(self.likelihood, (), self.active).vector:  # the weights are constant
            return at.value, np.zeros(len(root)), []
        return at.value, self.batches.reduce(partial(_batch_slopes, self.likelihood, self.active, at.fixed, root)), []

    def following(self, at: Expansion, direction: Array) -> list[Array]:
        """How the slope in each θ changes as the fixed parameters move in this direction."""
        return []

    def conditional(self, at: Expansion) -> Partitions[Batch]:
        """The rows, with any group effects among their offsets."""
        return self.batches

    def at_limit(self, separation: Separation) -> "Profile":
        return replace(self, batches=self.batches.map(separation.limit))

    def expected(self, at: Expansion) -> Expansion:
        """The expansion with the expected information in place of the observed."""
        sums = sum_kernel(self.batches, self.likelihood.information(), at.fixed)
        return at._replace(information=as_array(sums.matrix))

    def theta_information(self, at: Expansion, gradient: Array) -> Array:
        """An information in θ to steer by, given the criterion's gradient in the fixed parameters and θ."""
        return np.empty((0, 0))

    def past_idle_series(self, function: Differentiable, parameters: Array, free: Array) -> tuple[Array, Array] | None:
        """Where to climb from next and what to vary, if a search has stopped where a series does nothing."""
        return None

    def on_boundaries(
        self, function: Differentiable, parameters: Array, free: Array, steering: Callable[[], Array], least: float
    ) -> tuple[Array, Array]:
        """The parameters with each θ on those of its boundaries that keep the value above `least`, and what is free."""
        return parameters, free


@dataclass(frozen=True)
class GroupedProfile(Profile):
    """The same with the group effects at their mode. A row's columns x then act as x - R'Λ'z, for the response R."""

    marginal: Marginal  # in whitened effects

    def expand(self, fixed: Array, thetas: Sequence[Array]) -> Expansion | None:
        if (mode := self.marginal.mode(fixed, thetas)) is None:
            return None
        self.marginal.anchor = mode
        gradient = self.marginal.conditional(mode).sums(self.likelihood.derivatives(self.active, 1), fixed).vector
        information, _, crossed, response = self.marginal.fixed_curvature(mode)
        return Expansion(fixed, mode.value, gradient, information, mode, crossed, response)

    def start(self, problem: Problem, guesses: Sequence[Array]) -> Expansion | None:
        fixed = self._possible(problem, guesses)
        return self.expand(fixed, self.marginal.first_thetas(fixed))

    def integrated(self, at: Expansion, root: Array) -> tuple[float, Array, list[Array]]:
        marginal, mode, response = self.marginal, _mode(at), at.response @ root
        parameters = np.concatenate([at.fixed, mode.effects])
        loadings = np.vstack([root, -mode.system.scaled(mode.roots, response)])
        joint = Batch(marginal.joint, marginal.batch.data)
        further = _batch_slopes(self.likelihood, self.active, parameters, loadings, joint, marginal.random)
        value, by_fixed, by_theta = marginal.differentiated(mode, further)
        direct = mode.product_slopes(self._unexplained(at, root), -0.5 * response, response)
        return value, by_fixed - at.gradient, [a + b for a, b in zip(by_theta, direct, strict=True)]

    def following(self, at: Expansion, direction: Array) -> list[Array]:
        mode = _mode(at)
        by_effects = -np.column_stack([self._unexplained(at, direction), mode.slopes])
        right = np.column_stack([mode.u, at.response @ direction])
        return mode.product_slopes(by_effects, np.column_stack([0 * mode.u, mode.u]), right)

    def _unexplained(self, at: Expansion, directions: Array) -> Array:
        """Z'W(X - ZΛR) times these."""
        mode = _mode(at)
        moved = mode.system.scaled(mode.roots, at.response @ directions)
        return at.crossed @ directions - mode.system.curvature_times(mode.stacks, moved)

    def conditional(self, at: Expansion) -> Partitions[Batch]:
        return Whole(self.marginal.conditional(_mode(at)))

    def at_limit(self, separation: Separation) -> Profile:
        batches = self.batches.map(separation.limit)
        return replace(self, batches=batches, marginal=self.marginal.on(batches.part))

    def expected(self, at: Expansion) -> Expansion:
        """The weights are linear in the outcome, so they are summed with its expectation in its place."""
        mode, batch = _mode(at), self.batches.part
        outcome = self.conditional(at).part.sums(_expected_outcome(self.likelihood), at.fixed).rows
        marginal = self.marginal.on(Batch(batch.design, (*outcome, *batch.data[len(outcome) :])))
        system = marginal.system
        stacks = system.evaluate(mode.effects, batch.design.predictors(at.fixed), marginal.batch.data)[2]
        factor = system.factorize(mode.roots, stacks, 0.0, mode.precisions)
        assert factor is not None
        mode = replace(mode, system=system, stacks=stacks, factor=factor)
        information, _, crossed, response = marginal.fixed_curvature(mode)
        return at._replace(information=information, mode=mode, crossed=crossed, response=response)

    def theta_information(self, at: Expansion, gradient: Array) -> Array:
        marginal, mode = self.marginal, _mode(at)
        if mode.precisions:  # the rows of linked levels are differences of the marginal's own gradient
            gradient = marginal(marginal.pack(at.fixed, mode.thetas))[1]
        return marginal.approximate_information(mode, gradient)[marginal.fixed_size :, marginal.fixed_size :]

    def past_idle_series(self, function: Differentiable, parameters: Array, free: Array) -> tuple[Array, Array] | None:
        return boundaries.past_idle_series(self.marginal, function, parameters, free)

    def on_boundaries(
        self, function: Differentiable, parameters: Array, free: Array, steering: Callable[[], Array], least: float
    ) -> tuple[Array, Array]:
        return boundaries.on_boundaries(self.marginal, function, parameters, free, steering(), _BESIDE_BOUNDARY, least)


def _mode(at: Expansion) -> Mode:
    assert at.mode is not None
    return at.mode


@kernel()
def _expected_outcome(likelihood: Likelihood, row: Row) -> Outputs:
    return Outputs(rows=likelihood.family.expected(row.y, row.eta))


@kernel(
    columns=lambda likelihood, *_: len(pairs(likelihood.family.modelled)),
    predictors=lambda _, random, active: len(random),
)
def _variance_slopes(likelihood: Likelihood, row: Row, random: tuple[int, ...], active: tuple[int, ...]) -> Outputs:
    """The kernel of `_batch_slopes`. Its design is X and then each Z, and its last data are the rows' covariances."""
    modelled = range(len(likelihood.family.modelled))
    value = row_loglik(likelihood, random, row)
    weights = likelihood.curvatures(row, likelihood.slopes(row, value, modelled))
    slopes = likelihood.slopes(row, -0.5 * dot(list(weights.values()), row.extra[len(random) :]), active)
    return Outputs(vector=through_both(likelihood, random, slopes))


def _batch_slopes(
    likelihood: Likelihood,
    active: tuple[int, ...],
    parameters: Array,
    loadings: Array,
    batch: Batch,
    random: tuple[int, ...] = (),
) -> Array:
    """The gradient of -½ Σ tr(row's weights × its predictors' covariance), where the parameters' is LL'."""
    design, modelled = batch.design, range(len(likelihood.family.modelled))
    owners = [*likelihood.predictors, *random]  # the predictor that each of the design's matrices adds to
    covariances = np.empty((len(pairs(modelled)), design.rows))

    def fill(span: slice) -> None:
        part = design if span.stop - span.start >= design.rows else design.take(Picker(span))
        rows = [_loadings_of(part, loadings, [m for m, owner in enumerate(owners) if owner == j]) for j in modelled]
        for covariance, (j, k) in zip(covariances, pairs(modelled), strict=True):
            covariance[span] = (1 + (j != k)) * np.einsum("ci,ci->i", rows[j], rows[k])

    if not random and sum(slot.size for matrix in design.working for slot in matrix.slots) > _MANY_LEVELS:
        whole = DenseCovariance(loadings @ loadings.T)
        covariances[:] = [(1 + (j != k)) * whole.between(design, j, k) for j, k in pairs(modelled)]
    else:
        in_parallel(fill, slices(design.rows, max(_BLOCK_NUMBERS // loadings.shape[1], 256)))
    return design.sums(_variance_slopes(likelihood, random, active), parameters, (*batch.data, *covariances)).vector


def _loadings_of(design: Design, loadings: Array, matrices: Sequence[int]) -> Array:
    parts = [design.working[m].times_each(loadings[design.starts[m] : design.starts[m + 1]].T) for m in matrices]
    return sum(parts[1:], parts[0])
