"""The maximum likelihood of a single-level model, wherever it lies: inside, on an edge or at infinity."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.engines.newton import Ascent, Objective, Point, Search, newton, objective_of
from linkfit.engines.separation import Separation, at_limit, find_separation
from linkfit.engines.single_level.edges import BARRIER_HEIGHTS, follow_barrier, highest_barrier
from linkfit.engines.single_level.mixtures import highest_peak
from linkfit.engines.warm_start import warm_start, with_resolution
from linkfit.errors import FitError, listing
from linkfit.families.base import SATURATED, Family
from linkfit.families.parameters import INFINITE
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_STALLED = 1e-6  # a decrement below which the likelihood is at its supremum, attained or not
_JAMMED_AFTER = 30  # iterations, where the means have an edge to jam against
_INSIDE = 1e-9  # a decrement that shows a maximum near the edge to be an ordinary one
_NO_LOSS, _ROUNDING = 1e-8, 1e-14  # of log-likelihood: in units, and against its size
_FAR_ALONG = 5.0  # a constant's predictor from which its limit is worth trying
_VANISHING = 8.0  # a fall of a logarithm from its guess that shows it on its way to 0
_STILL = 1e-4  # a predictor's relative change in the last step


@dataclass(frozen=True)
class Maximum:
    """The highest point of a single-level likelihood, and the search that found it."""

    ascent: Ascent
    search: Search
    batches: Partitions[Batch]  # with separated rows at their limit
    separation: Separation | None = None
    on_edge: bool = False  # some fitted mean is at the end of its range

    @property
    def parameters(self) -> Array:
        return self.ascent.parameters


def first_search(problem: Problem) -> tuple[Search, Array]:
    """What to vary and from where. A dispersion is held at 1, since the coefficients do not depend on it."""
    family, constants, identified = problem.family, problem.parameter_table.constants, problem.identified
    free, start = identified.free.copy(), identified.solution.copy()
    for position, parameter in problem.parameter_table.constant_parameters.items():
        if parameter.is_dispersion:
            free[position], start[position] = False, 0.0
    weight, averages = problem.moments
    return Search(free, objective_unit(family, weight / problem.data_summary.rows, averages), constants), start


def objective_unit(family: Family, weight: float, averages: Sequence[float]) -> float:
    """The size of one row's log-likelihood, from the average weight and moments, so that tolerances have no units."""
    if family.estimates_dispersion:
        return weight * float(family.dispersion_unit(averages))
    return 1.0 if family.precision_weights else weight  # a spread that is fitted makes up for the precisions' size


def maximize(problem: Problem, held: Array | None = None) -> Maximum:
    """The maximum likelihood, with the family's constants at any values given as `held`."""
    likelihood, batches = problem.likelihood, problem.batches
    search, guess = first_search(problem)
    if held is not None:
        search.free[problem.parameter_table.constants], guess[problem.parameter_table.constants] = False, held
    if separated := _at_known_separation(problem, search, guess):
        return separated
    objective = objective_of(batches, likelihood.newton_kernel)
    first = replace(search, iterations=_JAMMED_AFTER)
    if not likelihood.has_edge:
        first = with_resolution(problem, replace(search, strides=True, is_quadratic=likelihood.is_quadratic))
    start, point = feasible_start(problem, objective, _starts(problem, first, guess))
    ascent = newton(objective, start, first, point)
    if problem.family.mixing_predictor is not None:
        ascent = highest_peak(problem, ascent, guess, search)
    if ascent.converged and not _nearing_limits(problem, ascent.parameters, search.free, SATURATED):
        return Maximum(ascent, search, batches)
    on_edge = not ascent.decrement < _STALLED and likelihood.has_edge
    if on_edge:
        ascent, on_edge = _on_or_near_the_edge(problem, start, search)
    if not ascent.decrement < _STALLED:
        raise no_convergence(problem, ascent)
    return _in_the_limit(problem, ascent, search, on_edge)


def maximize_constants(problem: Problem, batches: Partitions[Batch], start: Array, **options: Any) -> Ascent:
    """Vary only the family's constants. The options are those of `Search`."""
    likelihood, constants = problem.likelihood, problem.parameter_table.constants
    objective = objective_of(batches, likelihood.derivatives(likelihood.predictors[-len(constants) :], 2))
    return newton(objective, start, Search(np.isin(np.arange(len(start)), constants), logarithms=constants, **options))


def _in_the_limit(problem: Problem, ascent: Ascent, search: Search, on_edge: bool) -> Maximum:
    """Send to infinity whatever is running off, once the likelihood has all but stopped rising, and finish."""
    likelihood = problem.likelihood
    separation, free = separate(problem, problem.batches, ascent.parameters, search.free)
    batches = at_limit(problem.batches, separation)
    if on_edge:
        objective = objective_of(batches, likelihood.with_barrier(likelihood.searched), BARRIER_HEIGHTS[-1])
    else:
        objective = objective_of(batches, likelihood.newton_kernel)
    parameters, free = at_limits(problem, objective, ascent, replace(search, free=free), above=-math.inf)
    search = replace(search, free=free, patient=True)
    # An outcome that is nearly separated has a maximum so flat that only the tightest tolerance finds it.
    for tolerance in (search.tolerance, 0.0):
        ascent = newton(objective, parameters, replace(search, tolerance=tolerance))
        if ascent.converged and not (ascent.linear and batches.reduce(partial(_is_moving, ascent))):
            return Maximum(ascent, search, batches, separation, on_edge)
    raise no_convergence(problem, ascent)


def separate(
    problem: Problem, batches: Partitions[Batch], parameters: Array, free: Array
) -> tuple[Separation | None, Array]:
    """Any separation at a point where the ascent stalled, and what is then left to vary."""
    candidates = problem.candidates
    constants = enumerate(problem.parameter_table.constants, len(problem.family.modelled))
    unbounded = [position for j, position in constants if j not in problem.likelihood.bounded]
    order = candidates[free[candidates] & ~np.isin(candidates, unbounded)]
    if (found := find_separation(problem.likelihood, batches, parameters, order, problem.identified)) is None:
        return None, free
    separation, held = found
    return separation, free & ~np.isin(np.arange(len(free)), held)


def _at_known_separation(problem: Problem, search: Search, guess: Array) -> Maximum | None:
    """The maximum at the limit of a separation that the problem knows of, if nothing else is separated."""
    if (known := problem.known_separation()) is None:
        return None
    separation = Separation(known.direction, known.edges)
    batches, search = problem.batches.map(separation.limit), replace(search, free=search.free & ~known.held)
    objective = objective_of(batches, problem.likelihood.newton_kernel)
    point = objective(guess)
    if not known.determines(point.information, search.free):
        return None
    ascent = newton(objective, guess, search, point)
    return Maximum(ascent, search, batches, separation) if ascent.converged else None


def _starts(problem: Problem, search: Search, guess: Array) -> Iterator[Array]:
    if (near := warm_start(problem, search, guess)) is not None:
        yield near
    yield guess


def feasible_start(problem: Problem, objective: Objective, starts: Iterable[Array]) -> tuple[Array, Point]:
    """The first of these starts that is possible, or else a model with one mean for every row."""
    for start in starts:
        if math.isfinite((point := objective(start)).value):
            return start, point
    sums = problem.batches.reduce(problem.normal_equations(flat=True))
    constant = sums.matrix.factorize(problem.identified.free).solve(sums.vector)
    family, constants = problem.family, problem.parameter_table.constants
    averages = problem.moments[1]
    level = family.guess(averages[: problem.likelihood.columns], averages)[0]
    for multiple in (1, 2, 0.5, 4, 16, 256):  # an offset may call for a mean further from the edge
        flat = multiple * level * constant
        flat[constants] = start[constants]
        if math.isfinite((point := objective(flat)).value):
            return flat, point
    raise FitError(
        f"No coefficients were found that give every row a possible mean under the {family.curve} link. "
        "Add an intercept, or use the family's default link."
    )


def _on_or_near_the_edge(problem: Problem, start: Array, search: Search) -> tuple[Ascent, bool]:
    """The maximum, found by lowering a barrier, and whether it lies on the edge."""
    likelihood, batches = problem.likelihood, problem.batches
    start, _ = feasible_start(problem, highest_barrier(likelihood, batches), [start])
    at_barrier = follow_barrier(likelihood, batches, start, search)
    plain = objective_of(batches, likelihood.newton_kernel)
    inside = newton(plain, at_barrier.parameters, replace(search, iterations=3))
    return (inside, False) if inside.decrement < _INSIDE and inside.solver else (at_barrier, True)


def at_limits(
    problem: Problem, objective: Callable[[Array], tuple], ascent: Ascent, search: Search, above: float = _FAR_ALONG
) -> tuple[Array, Array]:
    """Put at its limit, and hold there, each constant that has gone `above` this toward it and does no worse there."""
    parameters, free = ascent.parameters, search.free.copy()
    least = ascent.value - _NO_LOSS * search.unit - _ROUNDING * abs(ascent.value)
    for position, side in _nearing_limits(problem, parameters, search.free, above):
        trial = parameters.copy()
        trial[position] = side * INFINITE
        if free[position] and objective(trial)[0] >= least:
            parameters, free[position] = trial, False
    return parameters, free


def _nearing_limits(problem: Problem, parameters: Array, free: Array, above: float) -> list[tuple[int, int]]:
    """The position and side of each free constant whose predictor has gone further than this toward a limit."""
    return [
        (position, limit.side)
        for position, parameter in problem.parameter_table.constant_parameters.items()
        for limit in parameter.limits
        if free[position] and limit.side * parameters[position] > above
    ]


def _is_moving(ascent: Ascent, batch: Batch) -> bool:
    """Whether the last step made a difference to a predictor that is not already at its limit."""
    design = batch.design
    pairs = zip(design.predictors(ascent.step, offsets=False), design.predictors(ascent.parameters), strict=True)
    return any(np.any(np.abs(move) > _STILL * (1 + np.abs(value))) for move, value in pairs)


def no_convergence(problem: Problem, ascent: Ascent) -> FitError:
    """The error for a search that failed, which names what was still moving and the likeliest way out."""
    table, family = problem.parameter_table, problem.family
    names = dict(zip(table.positions.tolist(), table.names, strict=True))
    names |= {position: each.name for position, each in table.constant_parameters.items()}
    moves = np.nan_to_num(abs(ascent.step[: table.size]) * problem.identified.norms)
    moving = [names[p] for p in np.argsort(-moves)[:4].tolist() if p in names and moves[p] > 0.1 * moves.max()]
    changes = (ascent.parameters[: table.size] - problem.identified.solution)[table.constants]
    drifts = zip(family.constants, changes, strict=True)
    particular = (each.vanishing if change < -_VANISHING and each.vanishing else each.weak for each, change in drifts)
    general = "The likelihood may have no finite maximum: try fewer terms, another family or link, or lf.sample."
    if family.dispersion is not None:
        general = (
            f"Where few rows inform it, {family.auxiliary[0].name} can run to 0 or infinity, as in a level whose mean "
            "fits its only row exactly. Use fewer terms in dispersion=, merge rare levels, or use lf.sample."
        )
    if sides := [name for name, side in problem.model.spec.sides.items() if side.bars]:
        general = (
            f"The groups may be too few or too small for a spread in the {sides[0]} part. "
            "Drop that group-level term, or use lf.sample."
        )
    advice = next(filter(None, particular), general)
    return FitError(f"The fit did not converge{f': {listing(moving)} would not settle' if moving else ''}. {advice}")
