"""The marginal likelihood of a linear normal model, for which the rows are summed only once.

The search is over the relative roots T = Λ / σ alone, with β and σ profiled out (`least_squares`).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linkfit.design.design import Batch
from linkfit.engines.laplace.absorption import Absorption
from linkfit.engines.laplace.least_squares import CrossProducts, LeastSquares
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import FixedCurvature, Mode
from linkfit.engines.laplace.system import sandwiched
from linkfit.families.base import Family
from linkfit.linalg import blocks
from linkfit.linalg.factorizations import Cholesky, Factorization
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.grouping import GroupColumns
from linkfit.terms.unstructured import Unstructured

_LARGEST_LOG_SCALE = 350.0  # beyond it, a float cannot hold σ²
_SWEEPS = 12
_SETTLED = 0.5  # a sweep's change in a variance, in standard errors
_SHRINKS_TO = 0.04  # the least share of a variance that one sweep leaves
_SAME = 1e-14  # the relative change in T that multiplying and dividing by σ can make
_INSIDE = 0.3  # the distance from 0, in standard errors, beyond which an entry on T's diagonal is clear of it
_NO_INFORMATION = 1e-9  # keeps a step finite where the rows say nothing of a variance

# Ratios of signal to noise: one that may be on its way to infinity, one from which that is judged, one that stands
# for infinity, and one at which the sums have no digits left.
_SUSPICIOUS, _RELIABLE, _NOISELESS, _NO_DIGITS = 1e2, 1e4, 1e6, 1e9
_NO_LOSS, _LEVELLED = 1e-6, 1.0  # gains of log-likelihood


def has_closed_form(family: Family, groups: Sequence[GroupColumns]) -> bool:
    """Whether these sums serve the model: it is linear and normal with one σ, and each Λ is any triangular matrix."""
    return family.is_linear_normal and all(type(group.penalty) is Unstructured for group in groups)


@dataclass(frozen=True)
class _ScaledMode(Mode):
    """A mode whose H was made from T and the unscaled sums, which gives it other last digits."""

    fit: LeastSquares

    def factorization(self) -> Factorization:
        return self.system.factorization(self.factor, self.fit.roots, self.fit.sums.stacks, {})

    def matrix(self) -> AnyMatrix:
        return self.system.matrix(self.fit.roots, self.fit.sums.stacks)


class GaussianMarginal(Marginal):
    """The same function as `Marginal` or, if restricted, as `RestrictedMarginal`, with no further pass over the rows.

    Coefficients that are not `free` stay at `origin`, a first fit about which the sums are taken.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        batch: Batch,
        groups: Sequence[GroupColumns],
        origin: Array,
        free: Array,
        restricted: bool,
        absorption: Absorption | None = None,
    ):
        self.is_restricted, self.has_scale = restricted, likelihood.family.estimates_sigma
        super().__init__(likelihood, batch, groups, absorption)
        self.coefficients = free & (np.arange(len(free)) < batch.design.starts[1])
        self.exact = np.pad(self.coefficients, (0, self.theta_spans[-1].stop - len(free)))
        self.penalties = [group.penalty for group in groups if isinstance(group.penalty, Unstructured)]
        self.root_changes = [group.penalty.root_slopes(np.zeros(group.penalty.size)) for group in groups]
        self.origin = origin.copy()
        self.origin[batch.design.starts[1] :] = 0  # σ = 1
        self.sums = self._cross_products()
        self._solved: tuple[Array, LeastSquares | None] = np.full(1, np.nan), None

    def _cross_products(self) -> CrossProducts:
        system, at, size = self.system, np.flatnonzero(self.coefficients), self.fixed_size
        zeros, data = np.zeros(system.design.size), self.batch.data
        value, slopes, curvature = self.joint_curvature(self.origin, zeros, (0,), with_slopes=True)
        stacks = system.evaluate(zeros, system.design.offsets, data)[2]
        bordered = np.empty((len(curvature), len(at) + 1))
        bordered[:, :-1], bordered[:, -1] = curvature[:, at], slopes
        products = np.vstack([bordered[at], np.append(slopes[at], -2 * value)])
        rows = self.batch.count_observations()
        gram = system.curvature_matrix(stacks)
        return CrossProducts(system, stacks, gram, bordered[size:], products, rows, self.is_restricted, self.has_scale)

    def solve(self, relative: Array) -> LeastSquares | None:
        """The least-squares fit at these entries of every T. The last one is kept."""
        if not (abs(relative - self._solved[0]) <= _SAME * abs(relative)).all():
            self._solved = relative, None  # a large factorization is let go before the next is made
            thetas = self.unpack(np.concatenate([self.origin, relative]))[1]
            roots = [group.penalty.root(theta) for group, theta in zip(self.groups, thetas, strict=True)]
            self._solved = relative, self.sums.solve(roots)
        return self._solved[1]

    def parameters_at(self, relative: Array) -> Array:
        """All the parameters, with the best β and σ for these entries of T."""
        fit, fixed = self.solve(relative), self.origin.copy()
        assert fit is not None
        fixed[self.coefficients] += fit.coefficients
        if self.has_scale:
            fixed[-1] = 0.5 * math.log(fit.variance)
        return np.concatenate([fixed, relative * self.scale(fixed)])

    def scale(self, fixed: Array) -> float:
        """σ at these fixed parameters."""
        return math.exp(fixed[-1]) if self.has_scale else 1.0

    def in_thetas(self, by_root: Sequence[Array]) -> list[Array]:
        """The entries of each of these matrices that are in its penalty's θ."""
        return [slope[penalty.entries] for slope, penalty in zip(by_root, self.penalties, strict=False)]

    @property
    def cost(self) -> float:
        return 250 + 0.03 * self.sums.crossed.size + self.system.factoring.cost

    def at(self, fixed: Array, thetas: Sequence[Array]) -> tuple[float, Array, Sequence[Array]]:
        if self.has_scale and not abs(fixed[-1]) < _LARGEST_LOG_SCALE:  # a line search has gone far astray
            return math.nan, fixed, thetas
        scale, shift = self.scale(fixed), (fixed - self.origin)[self.coefficients]
        if (fit := self.solve(relative := np.concatenate(thetas) / scale)) is None:
            return math.nan, fixed, thetas
        squares, by_relative = fit.squares_at(shift), self.in_thetas(fit.root_slopes(shift, scale**2))
        by_fixed = np.zeros(len(fixed))
        by_fixed[self.coefficients] = fit.products[:-1, :-1] @ (fit.coefficients - shift) / scale**2
        if self.has_scale:
            by_fixed[-1] = squares / scale**2 - self.sums.df - relative @ np.concatenate(by_relative)
        return fit.loglik(squares, scale**2), by_fixed, [slope / scale for slope in by_relative]

    def value_and_mode(self, parameters: Array) -> tuple[float, Mode]:
        """The value and the mode alone, which unlike the gradient need no inverse of H."""
        fixed, thetas = self.unpack(parameters)
        mode, fit = self.mode(fixed, thetas), self._solved[1]
        assert mode is not None
        assert fit is not None
        return fit.loglik(fit.squares_at((fixed - self.origin)[self.coefficients]), self.scale(fixed) ** 2), mode

    def mode(self, fixed: Array, thetas: Sequence[Array]) -> Mode | None:
        scale, shift = self.scale(fixed), (fixed - self.origin)[self.coefficients]
        if (fit := self.solve(np.concatenate(thetas) / scale)) is None:
            return None
        combination, roots = np.append(-shift, 1.0), [scale * root for root in fit.roots]
        u, slopes = fit.response @ combination / scale, fit.unexplained @ combination / scale**2
        value = -0.5 * fit.squares_at(shift) / scale**2 - self.sums.rows * math.log(scale)
        stacks = [stack / scale**2 for stack in self.sums.stacks]
        return _ScaledMode(self.system, fixed, thetas, roots, {}, u, value, slopes, stacks, fit.factor, 0 * u, fit)

    def fixed_curvature(self, mode: Mode) -> FixedCurvature:
        """σ is left out, since its expected curvature with the coefficients and the effects is 0."""
        scale, size, at = self.scale(mode.fixed), len(mode.fixed), np.flatnonzero(self.coefficients)
        fit = self.solve(np.concatenate(mode.thetas) / scale)
        assert fit is not None
        squares, tall = np.zeros((2, size, size)), np.zeros((2, self.system.size, size))
        squares[:, at[:, None], at] = fit.products[:-1, :-1], self.sums.products[:-1, :-1]
        tall[0][:, at], tall[1][:, at] = self.sums.crossed[:, :-1] / scale**2, fit.response[:, :-1] / scale
        return FixedCurvature(*squares / scale**2, *tall)

    def steering(self, parameters: Array, gradient: Array) -> Array:
        size, scale = self.fixed_size, self.scale(parameters[: self.fixed_size])
        profiled = ProfiledGaussian(self).steering(parameters[size:] / scale, gradient[size:] * scale)
        return self.extended(parameters, profiled)

    def extended(self, parameters: Array, profiled: Array) -> Array:
        """An information in T, carried to Λ = σT, beside the coefficients' own and σ's."""
        size, scale = self.fixed_size, self.scale(parameters[: self.fixed_size])
        fit = self.solve(relative := parameters[size:] / scale)
        assert fit is not None
        moves = np.zeros((len(relative), len(parameters)))
        moves[:, size:] = np.eye(len(relative)) / scale
        if self.has_scale:
            moves[:, size - 1] = -relative
        information = moves.T @ profiled @ moves
        information[np.ix_(*[np.flatnonzero(self.coefficients)] * 2)] = fit.products[:-1, :-1] / scale**2
        if self.has_scale:
            information[size - 1, size - 1] += 2 * self.sums.df
        return information


class ProfiledGaussian:
    """A Gaussian marginal likelihood as a function of the entries of every T, at the best β and σ."""

    def __init__(self, marginal: GaussianMarginal):
        self.marginal, self.groups, self.system = marginal, marginal.groups, marginal.system
        first = self.system.level_curvature(marginal.sums.stacks, 0)[0, 0]
        self._precision = float(first.sum()) / marginal.sums.rows  # of a typical row

    def __call__(self, relative: Array) -> tuple[float, Array]:
        if not self.signal_to_noise(relative) < _NO_DIGITS or (fit := self.marginal.solve(relative)) is None:
            return math.nan, relative
        slopes = self.marginal.in_thetas(fit.root_slopes(fit.coefficients, fit.variance))
        return fit.loglik(fit.squares, fit.variance), np.concatenate(slopes)

    def steering(self, relative: Array, gradient: Array) -> Array:
        """The average information, and the curvature of TT' itself, which is all that is left near a variance of 0."""
        fit = self.marginal.solve(relative)
        assert fit is not None
        information = fit.average_information(self.marginal.root_changes)
        for root, penalty, span in zip(fit.roots, self.marginal.penalties, self.marginal.theta_spans, strict=False):
            at = np.arange(span.start, span.stop) - self.marginal.fixed_size
            # The gradient in T is 2ST, where S is that in TT'. Only its diagonal in the columns of T is taken.
            slopes, pivots = gradient[at][penalty.entries[0] == penalty.entries[1]], root.diagonal()
            bends = np.divide(slopes, pivots, out=np.zeros(len(root)), where=pivots != 0)
            information[at, at] += np.where(bends < 0, -bends, 0.3 * bends)[penalty.entries[0]]
        return information

    def signal_to_noise(self, relative: Array) -> float:
        """The variance of a row's group effects over σ², near enough: the columns are whitened."""
        return float(relative @ relative) * self._precision

    def without_noise(self, relative: Array) -> Array | None:
        """T where σ is all but 0, if the likelihood levels off toward there without falling.

        That can happen where no group has more rows than effects. Replicates would make it fall, or rise steeply.
        """
        if not (self.marginal.has_scale and (ratio := self.signal_to_noise(relative)) > _SUSPICIOUS):
            return None
        before, trial = (relative * math.sqrt(target / ratio) for target in (min(ratio, _RELIABLE), _NOISELESS))
        return trial if -_NO_LOSS < self(trial)[0] - self(before)[0] < _LEVELLED else None

    def is_inside(self, relative: Array, information: Array) -> bool:
        """Whether every T is clearly of full rank, so that this point is neither a boundary nor a saddle."""
        if (factor := Cholesky.of(information)) is None:
            return False
        diagonal = np.concatenate([np.equal(*penalty.entries) for penalty in self.marginal.penalties])
        return bool((relative**2 > _INSIDE**2 * factor.inverse.diagonal())[diagonal].all())

    def start(self) -> Array:
        """Entries of T by backfitting: each factor in turn takes a scoring step as if its levels stood alone."""
        sums, system = self.marginal.sums, self.system
        curvatures = [system.level_curvature(sums.stacks, f) for f in range(len(self.groups))]
        roots = [np.eye(len(each)) for each in curvatures]
        for f in range(len(self.marginal.penalties)):
            roots[f] *= np.sqrt(sums.rows / curvatures[f].sum(axis=2).diagonal())
        totals = scores = sums.crossed[:, -1]
        effects, used = np.zeros(len(totals)), np.zeros(len(roots))
        order = np.argsort([group.levels for group in self.groups])  # an outer factor takes its share first
        for _ in range(_SWEEPS):
            moved = 0.0
            for f in order:
                place, root, identity = system.places[f], roots[f], np.eye(len(roots[f]))[:, :, None]
                prior = identity * system.prior[system.spans[f]].reshape(place.shape) if system.flat else identity
                half = blocks.inverse_root(prior + sandwiched(root.T, curvatures[f], root.T))
                assert half is not None
                remaining = blocks.multiply(blocks.transpose(half), half)
                u = blocks.apply(remaining, root.T @ (scores[place] + blocks.apply(curvatures[f], effects[place])))
                effects[place], removed = root @ u, identity - remaining * (f not in system.flat)
                scores, used[f] = totals - sums.gram @ effects, removed.trace().sum()
                squares = sums.products[-1, -1] - effects @ (totals + scores)
                spare_rows = sums.df + self.marginal.is_restricted * system.absorbed - used.sum()
                variance = squares / max(spare_rows, 0.1 * sums.df) if sums.has_scale else 1.0
                if variance > 0 and f not in system.flat:
                    roots[f], change = _scored(root, self.marginal.penalties[f], u @ u.T / variance, removed)
                    moved = max(moved, change)
            if moved < _SETTLED:
                break
        relative = np.concatenate(self.marginal.in_thetas(roots))
        if 2 * system.size > sums.rows:  # backfitting can then lose σ, and land where the likelihood is flat
            relative *= math.sqrt(min(_SUSPICIOUS / self.signal_to_noise(relative), 1.0))
        return relative


def _scored(root: Array, penalty: Unstructured, squares: Array, removed: Array) -> tuple[Array, float]:
    """A root after one step of Fisher's scoring in TT', and the step's length in standard errors.

    `squares` is Σ uu', and `removed` the share of each level's prior variance that its rows remove.
    """
    shares, identity = removed.diagonal(), np.eye(len(root))
    information = shares.T @ shares + _NO_INFORMATION
    step = (squares - removed.sum(axis=2)) / information * np.equal.outer(penalty.blocks, penalty.blocks)
    values, vectors = np.linalg.eigh(identity + step)
    ratio = (vectors * np.maximum(values, _SHRINKS_TO)) @ vectors.T
    return root @ np.linalg.cholesky(ratio), float(np.sqrt(0.5 * information * (ratio - identity) ** 2).max())
