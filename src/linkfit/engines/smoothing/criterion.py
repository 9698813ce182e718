"""Laplace's approximation to the likelihood with group effects and coefficients integrated out, and its gradient.

With ℓ the profile, S the smooths' penalty and β̂ the penalized maximum, it is ℓ(β̂) - ½ β̂'Sβ̂ - ½ log det(F + S) +
½ log det S, less the group effects' own determinant. One solve with F + S lets β̂ follow every other parameter.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.engines.newton import Ascent, Point, Search, newton
from linkfit.engines.smoothing.profiles import Expansion, Profile
from linkfit.engines.smoothing.working import SmoothCoefficients, SpreadSlopes, WorkingModel
from linkfit.linalg.factorizations import Cholesky
from linkfit.linalg.information import Dense
from linkfit.numerics.types import Array

_COEFFICIENT_TOLERANCE = 1e-9
_UNMOVED = 1.0  # a squared distance, in standard errors, over which the determinant's slope may be kept


class ProfiledDispersion(NamedTuple):
    """A dispersion that divides the whole log-likelihood, and so is found in closed form."""

    saturated: float  # the log-likelihood of a perfect fit
    rows: float
    least: float  # what stands for 0, when the fit is perfect


@dataclass(frozen=True)
class PenalizedInformation(Dense):
    """F + S, with the expansion that gave it."""

    expansion: Expansion = field(kw_only=True)


class CriterionPoint(NamedTuple):
    """The criterion at one point, and what it was computed from."""

    parameters: Array
    value: float
    gradient: Array
    expansion: Expansion  # a negligible step before the coefficients among `parameters`
    spreads: Array
    slopes: SpreadSlopes
    determinant: Array  # the gradient of the log determinants in the fixed parameters


class Criterion:
    """The marginal likelihood by which smoothness is chosen.

    It is a function of the fixed parameters (of which only the constants count), each penalty's θ, and the spreads τ.
    """

    def __init__(
        self,
        profile: Profile,
        coefficients: SmoothCoefficients,
        first: Expansion,
        dispersion: ProfiledDispersion | None,
        check: Callable[[CriterionPoint], None],
    ):
        self.profile, self.coefficients, self.dispersion = profile, coefficients, dispersion
        self.check = check  # of each new best point: it raises an error if the search has no end
        starts = np.cumsum([len(first.fixed), *map(len, first.thetas)]).tolist()
        self.theta_spans, self.first_spread = [slice(*pair) for pair in pairwise(starts)], starts[-1]
        self.floors = np.zeros(len(coefficients.weights))  # of the spreads
        self.anchor: CriterionPoint | None = None  # the best so far, from which each search for the coefficients starts
        self.first = first  # where to start before there is one
        self.last: CriterionPoint | None = None
        self.has_many_rows = False  # then the determinant's slope is costly, and moves the maximum very little

    def unpack(self, parameters: Array) -> tuple[Array, list[Array], Array]:
        """The fixed parameters, each θ, and the spreads."""
        fixed, spreads = parameters[: len(self.first.fixed)], abs(parameters[self.first_spread :])
        return fixed, [parameters[span] for span in self.theta_spans], np.maximum(spreads, self.floors)

    def scale(self, at: Expansion, spreads: Array | None) -> float:
        """The dispersion that maximises the criterion, if it is not among the constants."""
        if self.dispersion is None:
            return 1.0
        penalty = 0.0 if spreads is None else self.coefficients.precisions(spreads) @ at.fixed**2
        return max((2 * (self.dispersion.saturated - at.value) + penalty) / self._spare_rows, self.dispersion.least)

    @property
    def _spare_rows(self) -> float:
        assert self.dispersion is not None
        return max(self.dispersion.rows - np.count_nonzero(self.coefficients.integrated & ~self.coefficients.rough), 1)

    def ascend(self, at: Expansion, spreads: Array, search: Search) -> Ascent:
        """Newton's method on the penalized profile, from an expansion that is at hand."""
        precisions = self.coefficients.precisions(spreads)

        def penalized(expansion: Expansion | None) -> Point:
            if expansion is None:
                return Point(math.nan, precisions, None)
            pull = precisions * expansion.fixed
            information = PenalizedInformation(expansion.information + np.diag(precisions), expansion=expansion)
            return Point(expansion.value - 0.5 * pull @ expansion.fixed, expansion.gradient - pull, information)

        return newton(lambda fixed: penalized(self.profile.expand(fixed, at.thetas)), at.fixed, search, penalized(at))

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            self.last = found = self._evaluate(parameters)
        if found is None or not math.isfinite(found.value):
            self.last = None
            return math.nan, parameters
        if self.anchor is None or found.value >= self.anchor.value:
            self.check(found)
            self.anchor = found
        return found.value, found.gradient

    def steering(self, parameters: Array, gradient: Array) -> Array:
        """`approximate_information` at the parameters that were last evaluated."""
        assert self.last is not None
        return self.approximate_information(self.last)

    def approximate_information(self, found: CriterionPoint) -> Array:
        """An information near enough to steer by. The spreads' part is exact but for the moving weights."""
        at, size, first = found.expansion, len(found.expansion.fixed), self.first_spread
        information, coefficients = np.zeros((len(found.parameters),) * 2), self.coefficients
        solver = Dense(at.information + np.diag(coefficients.precisions(found.spreads))).factorize(coefficients.free)
        assert solver is not None
        others = np.flatnonzero(~coefficients.free)  # the coefficients follow these, and are never steered
        columns = at.information[:, others]
        information[others[:, None], others] = columns[others] - columns.T @ solver.solve(columns)
        information[size:first, size:first] = self.profile.theta_information(at, found.gradient[:first])
        signed = np.copysign(found.spreads, found.parameters[first:])
        in_logs = found.slopes.information + np.diag(found.slopes.gradient)
        information[first:, first:] = in_logs / signed / signed[:, None]
        return information

    def _start(self, fixed: Array, thetas: Sequence[Array]) -> Expansion | None:
        """The expansion at the best coefficients so far. If only the spreads have changed, that costs no pass."""
        known = self.first if self.anchor is None else self.anchor.expansion
        fixed = np.where(self.coefficients.free, known.fixed, fixed)
        same_thetas = all(map(np.array_equal, known.thetas, thetas))
        return known if same_thetas and (fixed == known.fixed).all() else self.profile.expand(fixed, thetas)

    def _integrated(self, at: Expansion, factor: Cholesky) -> tuple[float, Array, list[Array]]:
        """`Profile.integrated`, given the factor of F + S."""
        if self.has_many_rows and at.mode is None and self.anchor is not None:
            move = at.fixed - self.anchor.expansion.fixed
            if move @ at.information @ move < _UNMOVED * self.scale(at, self.anchor.spreads):
                return at.value, self.anchor.determinant, []
        root = np.zeros((len(at.fixed), len(factor.lower)))
        root[self.coefficients.integrated] = scipy.linalg.lapack.dtrtri(factor.lower, lower=True)[0].T
        return self.profile.integrated(at, root)

    def _evaluate(self, parameters: Array) -> CriterionPoint | None:
        """Maximise over the coefficients, then add the determinants and their gradient. None if there is no maximum."""
        coefficients, (fixed, thetas, spreads) = self.coefficients, self.unpack(parameters)
        if (start := self._start(fixed, thetas)) is None:
            return None
        search = Search(coefficients.free, self.scale(start, spreads), None, _COEFFICIENT_TOLERANCE, 100, patient=True)
        ascent = self.ascend(start, spreads, search)
        if not ascent.converged or ascent.solver is None:
            return None
        at, whole = ascent.point.information.expansion, ascent.point.information.matrix
        scale, counted = self.scale(at, spreads), np.flatnonzero(coefficients.integrated)
        slopes = WorkingModel(coefficients, at.fixed, at.gradient, at.information).at(spreads, scale)
        if slopes is None or (factor := Cholesky.of(whole[counted[:, None], counted])) is None:
            return None
        value, determinant, by_theta = self._integrated(at, factor)
        adjoint, precisions = ascent.solver.solve(determinant), coefficients.precisions(spreads)
        # The expansion is from before the coefficients' last step, which is made good here.
        onward, rough = adjoint + ascent.step, coefficients.rough
        by_fixed = (at.gradient + determinant - at.information @ onward) * ~coefficients.free
        by_theta = [a + b for a, b in zip(by_theta, self.profile.following(at, onward), strict=True)]
        by_logs = slopes.gradient + 2 * slopes.shares @ (precisions * ascent.parameters * adjoint)[rough]
        value += ascent.value - at.value + determinant @ ascent.step
        if self.dispersion is not None:
            value += -ascent.value - 0.5 * self._spare_rows * math.log(scale)
        value += 0.5 * (np.log(precisions[rough]).sum() - factor.logdet())
        signed = np.copysign(spreads, parameters[self.first_spread :])
        gradient = np.concatenate([by_fixed, *by_theta, by_logs / signed])
        slopes = slopes._replace(gradient=by_logs)
        found = np.concatenate([ascent.parameters, parameters[len(fixed) :]])
        return CriterionPoint(found, value, gradient, at, spreads, slopes, determinant)
