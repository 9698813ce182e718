"""A normal approximation to the posterior, at its mode.

A model with group effects has no joint mode, so this takes the mode of the other parameters' marginal
posterior (by Laplace's approximation), and then the effects' conditional modes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.mcmc.evidence import Evidence, gather_evidence
from linkfit.engines.mcmc.unconstrained import UnconstrainedSpace
from linkfit.engines.newton import Point, Search, newton, objective_of
from linkfit.engines.quasi_newton import measured_information, positive, secant_ascent
from linkfit.engines.single_level.maximum import feasible_start
from linkfit.errors import FitError
from linkfit.linalg.factorizations import Cholesky
from linkfit.linalg.information import Dense, as_array
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array
from linkfit.terms.grouping import GroupColumns

# Newton's decrements.
_AT_MODE = 1e-6
_CLOSE = 0.1  # enough for a start, where each step needs the group effects' modes


class Approximation(NamedTuple):
    """A normal distribution near the posterior, and what the rows say of the group effects there."""

    centre: Array  # unconstrained
    root: Array  # of the covariance
    fixed: Array  # every position, in natural terms
    evidence: Evidence


class LogPosterior:
    """The log posterior of the unconstrained parameters, with any group effects integrated out."""

    def __init__(self, problem: Problem, groups: Sequence[GroupColumns], space: UnconstrainedSpace):
        self.problem, self.space = problem, space
        self.marginal = None
        if groups:  # rows in sets are taken as independent, which is near enough to start from
            rows = problem.batches.part.independent(np.zeros(problem.parameter_table.size))
            self.marginal = Marginal(problem.likelihood.by_row, rows, groups)
        kernel = problem.likelihood.derivatives(problem.likelihood.predictors, 2)
        self.without_groups = objective_of(problem.batches, kernel)
        size = problem.parameter_table.size
        self.free = np.append(space.positions, size + np.arange(space.size - len(space.positions)))
        self.length = size + space.size - len(space.positions)
        self.in_likelihood = self.length - len(space.smooths.spreads)  # how many parameters the likelihood depends on

    def natural(self, z: Array) -> tuple[Array, float]:
        *values, prior = self.space.forward(*z)
        natural = np.zeros(self.length)
        natural[self.free] = values
        return natural, float(prior)

    def __call__(self, z: Array, informed: bool = True) -> Point:
        natural, prior = self.natural(z)
        information: Any = None
        if self.marginal is None:
            value, slopes, found = self.without_groups(natural[: self.in_likelihood])
            information = as_array(found)
        else:
            value, slopes = self.marginal(natural[: self.in_likelihood])
            if informed and self.marginal.last is not None and np.isfinite(slopes).all():
                information = self.marginal.approximate_information(self.marginal.last, slopes)
        if not math.isfinite(value + prior + slopes.sum()):
            return Point(math.nan, z, None)
        padding = (0, self.length - self.in_likelihood)
        gradient = np.array(self.space.backward(*z, *np.pad(slopes, padding)[self.free]))
        if information is not None:
            information = Dense(self.space.information(z, np.pad(information, padding)[np.ix_(self.free, self.free)]))
        return Point(value + prior, gradient, information)

    def start(self) -> Array:
        starts = (each for each in (self.space.smooths.fixed, self.problem.identified.solution) if each is not None)
        fixed = feasible_start(self.problem, self.without_groups, starts)[0]
        if self.marginal is None:
            return self.space.start(fixed, [])
        pairs = zip(self.marginal.moderate_spreads(fixed), self.marginal.groups, strict=True)
        spreads = [sds * abs(group.whitened()[1].diagonal()) for sds, group in pairs]
        return self.space.start(fixed, self.marginal.first_thetas(fixed, spreads))


def approximate(surface: LogPosterior, exactly: bool) -> Approximation:
    """Find the mode and its curvature: only roughly unless `exactly`, since a sampler that adapts mends the rest."""
    space, table, marginal = surface.space, surface.problem.parameter_table, surface.marginal
    everything = np.ones(space.size, bool)
    logarithms = np.flatnonzero(surface.free >= table.size - len(table.constants))
    tolerance, iterations = (_AT_MODE, 200) if marginal is None else (_CLOSE, 30)
    search = Search(everything, logarithms=logarithms, tolerance=tolerance, patient=True, finishes=False)
    ascent = newton(surface, surface.start(), replace(search, iterations=iterations))
    if ascent.point.information is None:
        raise _no_mode()
    information = ascent.point.information.matrix
    if marginal is not None and (exactly or not ascent.decrement < 1):

        def slopes(z: Array) -> tuple[float, Array]:
            return surface(z, informed=False)[:2]

        guess = positive(information, everything)
        ascent = secant_ascent(slopes, ascent.parameters, guess, replace(search, tolerance=_AT_MODE), ascent.point)
        information = measured_information(slopes, ascent.parameters, ascent.point.gradient, guess, everything, False)
    if not ascent.decrement < 10 or not np.isfinite(information).all():
        raise _no_mode()
    if (factor := Cholesky.of(positive(information, everything))) is None:
        raise _no_mode()
    natural = surface.natural(ascent.parameters)[0]
    evidence = Evidence()
    if marginal is not None:
        if (mode := marginal.mode(*marginal.unpack(natural))) is None:
            raise _no_mode()
        evidence = gather_evidence(marginal, mode, space.positions)
    return Approximation(ascent.parameters, np.linalg.inv(factor.lower).T, natural[: table.size], evidence)


def _no_mode() -> FitError:
    return FitError(
        "The posterior has no mode from which to start, so it may be improper. "
        "Use the default priors, or proper ones; or use the family's default link."
    )
