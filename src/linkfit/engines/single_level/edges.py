"""Maxima on the edge of the possible means, as under the binomial's log link or the Poisson's identity link.

Newton's steps jam against such an edge. Moving every outcome a little off the end of its range (`Family.off_edge`)
raises a barrier there, and the barrier is then lowered.
"""

import math
from dataclasses import replace

from linkfit.data.partitions import Partitions
from linkfit.design.design import Batch
from linkfit.engines.newton import Ascent, Objective, Search, newton, objective_of
from linkfit.model.likelihood import Likelihood
from linkfit.numerics.types import Array

BARRIER_HEIGHTS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9)
_ON_THE_PATH = 1e-6  # Newton's decrement for each barrier, against its height
_WALKING = 1e-2  # and at each point of a walk inside


def highest_barrier(likelihood: Likelihood, batches: Partitions[Batch]) -> Objective:
    """The likelihood with its highest barrier, whose maximum is well inside."""
    return objective_of(batches, likelihood.with_barrier(likelihood.searched), BARRIER_HEIGHTS[0])


def follow_barrier(likelihood: Likelihood, batches: Partitions[Batch], start: Array, search: Search) -> Ascent:
    """The maximum under the lowest barrier, from a start inside."""
    information = None
    for amount in BARRIER_HEIGHTS:
        objective = objective_of(batches, likelihood.with_barrier(likelihood.searched), amount)
        point = objective(start)
        # A first step with the last barrier's curvature follows the path, where the new one's would overshoot.
        point = point._replace(information=information or point.information)
        ascent = newton(objective, start, replace(search, unit=amount * search.unit, tolerance=_ON_THE_PATH), point)
        start, information = ascent.parameters, ascent.point.information
    return ascent._replace(decrement=ascent.decrement * amount)


def walk_inside(objective: Objective, start: Array, search: Search, target: float) -> Array | None:
    """A possible point at which `search.normal @ parameters` is the target, by steps along the barrier's maxima."""
    normal = search.normal
    assert normal is not None
    for _ in range(12):
        ascent = newton(objective, start, replace(search, tolerance=_WALKING, iterations=15, finishes=False))
        if ascent.solver is None:
            break
        tangent = ascent.solver.solve(normal)
        step = tangent * (target - normal @ ascent.parameters) / (normal @ tangent)
        shares = (0.5**halvings for halvings in range(12))
        share = next((share for share in shares if math.isfinite(objective(ascent.parameters + share * step).value)), 0)
        start = ascent.parameters + share * step
        if share in (0, 1):
            return start if share else None
    return None
