"""Group effects under a link that lets the mean leave its range, such as the identity for a count.

Laplace's approximation needs each effect's mode inside the range. A search can stray to where one is not, though
the maximum is; it then starts again behind a barrier, as a single-level fit does (`single_level.edges`).
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from linkfit.design.design import Batch
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.laplace.search import climb, is_close
from linkfit.engines.newton import Ascent, Search
from linkfit.engines.quasi_newton import approach
from linkfit.errors import FitError, listing
from linkfit.model.likelihood import likelihood_of
from linkfit.model.problem import Problem
from linkfit.numerics.types import Array

_BARRIER_HEIGHTS = (1e-1, 1e-2, 1e-3, 1e-4)
_ON_THE_PATH = 1e-3  # Newton's decrement, for each barrier
_FAILURES = 6  # points without a mode, after which a search is taken to be jammed
_REACH = 6.0  # conditional standard deviations, beyond which quadrature's nodes weigh nothing


class _EdgeWatch:
    """A marginal likelihood that ends a search which keeps running into the edge."""

    def __init__(self, marginal: Marginal):
        self.marginal, self.steering, self.failures = marginal, marginal.steering, 0

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        value, gradient = self.marginal(parameters)
        self.failures += not np.isfinite(value)
        if self.failures > _FAILURES:
            raise FitError("The group effects have no mode inside the range of the means.")
        return value, gradient


def climb_inside(problem: Problem, marginal: Marginal, start: Array, search: Search) -> tuple[Ascent, Search]:
    """As `climb`, but a maximum that needs means outside their range is refused for that reason."""
    for needs_barrier in (False, True):
        start = _follow_barrier(marginal, start, search) if needs_barrier else start
        with suppress(FitError):
            if is_close(ascent := approach(_EdgeWatch(marginal), start, search), 0.0):
                return climb(problem, marginal, ascent.parameters, search)
    raise FitError(
        f"Under the {problem.family.curve} link, the effects of {listing([g.name for g in problem.model.groupings])} "
        "take some fitted means to the end of their range, where normal effects cannot be integrated out. Use the "
        "default link, with marginal_effects() for differences or ratios on the outcome's scale, or use lf.sample."
    )


def _follow_barrier(marginal: Marginal, start: Array, search: Search) -> Array:
    """The maximum under the lowest barrier that has one."""
    likelihood, batch = marginal.likelihood, marginal.batch
    search = replace(search, tolerance=_ON_THE_PATH, finishes=False)
    for amount in _BARRIER_HEIGHTS:
        outcome = likelihood.family.off_edge(batch.outcome, amount)
        assert outcome is not None
        moved = likelihood_of(likelihood.family, len(outcome), likelihood.weighted, likelihood.repeated)
        behind = Marginal(moved, Batch(batch.design, (*outcome, batch.weights, batch.frequencies)), marginal.groups)
        with suppress(FitError):
            start = approach(_EdgeWatch(behind), start, search).parameters
    return start


def is_clear_of_edges(marginal: Marginal, mode: Mode) -> bool:
    """Whether every level's mean stays possible wherever its one effect may lie. An edge would make quadrature jump."""
    system, offsets = marginal.system, marginal.batch.design.predictors(mode.fixed)
    reach = _REACH * abs(mode.roots[0][0, 0]) * np.sqrt(system.level_inverse(mode.inverse, 0)[0, 0])
    values = (system.evaluate(mode.effects + side * reach, offsets, marginal.batch.data)[0] for side in (-1, 1))
    return all(np.isfinite(value) for value in values)
