"""Firth's mean bias reduction, which also keeps estimates finite under separation."""

from dataclasses import replace
from functools import partial

import numpy as np

from linkfit.design.design import Batch
from linkfit.design.kernel import Sums
from linkfit.engines.covariances import Covariance, inverse_of, leverages
from linkfit.engines.newton import Ascent, Point, Search, newton, objective_of
from linkfit.engines.single_level.edges import highest_barrier
from linkfit.engines.single_level.maximum import Maximum, feasible_start, first_search, no_convergence
from linkfit.errors import OptionError
from linkfit.families.base import Family
from linkfit.model.problem import Problem, sum_kernel
from linkfit.numerics.types import Array

_ROUNDS = 500
_ROUNDS_INSIDE = 30  # where the means have an edge to jam against
_BARRIER_HEIGHTS = tuple(10.0**-power for power in range(1, 8))
_SOLVED = 1e-19  # a decrement
_SOLVED_BY_BARRIER = 1e-4  # a decrement, against the barrier's height
_MEMORY = 6  # of Anderson's acceleration


def takes_firth(family: Family) -> bool:
    """Whether the family is one of R's glm with no parameter beside its mean."""
    return family.classical and not (family.estimates_dispersion or family.constants)


def reduce_bias(problem: Problem) -> Maximum:
    """The root of Firth's adjusted score equations."""
    family = problem.family
    if not takes_firth(family):
        raise OptionError(
            f"method='firth' is for the binomial and Poisson families, and NegBin with a fixed theta, not "
            f"{family.name}. For finite estimates in any family, use lf.sample with its default priors."
        )
    search, guess = first_search(problem)
    objective = objective_of(problem.batches, problem.likelihood.derivatives((0,), 0))
    start = feasible_start(problem, objective, [guess])[0]
    has_edge = problem.likelihood.has_edge
    ascent = adjusted_ascent(problem, start, search, rounds=_ROUNDS_INSIDE if has_edge else _ROUNDS)
    if on_edge := has_edge and not ascent.converged:
        ascent, on_edge = _on_or_near_the_edge(problem, start, search)
    if not ascent.converged:
        raise no_convergence(problem, ascent)
    return Maximum(ascent, search, problem.batches, on_edge=on_edge)


def _on_or_near_the_edge(problem: Problem, start: Array, search: Search) -> tuple[Ascent, bool]:
    """The adjustment does not keep a mean inside its range, so lower a barrier there as `edges` does."""
    start = feasible_start(problem, highest_barrier(problem.likelihood, problem.batches), [start])[0]
    for amount in _BARRIER_HEIGHTS:
        at_barrier = adjusted_ascent(problem, start, replace(search, unit=amount * search.unit), barrier=amount)
        start = at_barrier.parameters
    inside = adjusted_ascent(problem, start, search, rounds=_ROUNDS_INSIDE)
    return (inside, False) if inside.converged else (at_barrier, True)


def adjusted_ascent(
    problem: Problem, parameters: Array, search: Search, rounds: int = _ROUNDS, barrier: float = 0.0
) -> Ascent:
    """Solve the adjusted score equations. The value is the log-likelihood with Jeffreys' penalty.

    Each round is one Newton step with the leverages held still. That converges only linearly, so the rounds
    are extrapolated.
    """
    likelihood, batches = problem.likelihood, problem.batches
    history: list[tuple[Array, Array]] = []
    ascent = None
    for _ in range(rounds):
        information = sum_kernel(batches, likelihood.information(), parameters).matrix
        trial = None
        if (solver := information.factorize(search.free)) is not None:
            objective = partial(_adjusted, problem, inverse_of(solver), parameters, barrier)
            trial = newton(objective, parameters, replace(search, iterations=1))
        if ascent is not None and len(history) > 1 and not (trial and trial.decrement < 2 * ascent.decrement):
            parameters, history = ascent.parameters, []  # the extrapolation overshot
            continue
        if trial is None or not np.isfinite(trial.decrement):
            break
        ascent = trial
        if ascent.decrement < (_SOLVED_BY_BARRIER if barrier else _SOLVED):
            value = objective_of(batches, likelihood.derivatives((0,), 0))(parameters).value
            return ascent._replace(value=value + 0.5 * solver.logdet(), converged=True)
        history = [*history[-_MEMORY:], (ascent.parameters, ascent.step)] if ascent.decrement < 0.1 else []
        parameters = _extrapolated(history, problem.identified.norms) if len(history) > 1 else ascent.parameters
    if ascent is not None:
        return ascent._replace(converged=False)
    return Ascent.at(parameters, converged=False)


def _adjusted(problem: Problem, covariance: Covariance, held: Array, barrier: float, parameters: Array) -> Point:
    likelihood = problem.likelihood  # `sums` may go to a worker, so it must not hold the problem's rows

    def sums(batch: Batch) -> Sums:
        hats = leverages(likelihood, batch, held, covariance) * batch.frequencies
        return batch.sums(likelihood.firth(barrier > 0), parameters, (hats, barrier) if barrier else (hats,))

    totals, gradient, information, _ = problem.batches.reduce(sums)
    return Point(float(totals[0]), gradient, information)


def _extrapolated(history: list[tuple[Array, Array]], norms: Array) -> Array:
    points, steps = (np.diff(each, axis=0) for each in zip(*history, strict=True))
    weights = np.linalg.lstsq((steps * norms).T, history[-1][1] * norms)[0]
    return history[-1][0] - weights @ points
