"""Which z tests of a multilevel fit rest on too few groups to hold their level.

A coefficient that compares groups has about as many observations as there are groups. With G of them and k such
coefficients, maximum likelihood shrinks its variance by (G - k) / G, and its statistic is nearer t on G - k than z.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.inference.estimators.multilevel import MultilevelSolution
from linkfit.linalg.factorizations import unit_columns
from linkfit.linalg.information import Dense

_LEVEL, _TOLERATED = 0.05, 0.075  # a test's nominal rate of false alarms, and the highest that passes
_MANY = 200  # levels, which are enough for any likely number of coefficients
_BETWEEN = 4.0  # how much its variance grows if the groups' effects are fixed, for a coefficient that compares groups
_RIDGE = 1e-6


class FewGroups(NamedTuple):
    """A grouping factor, the numbers of the coefficients that compare its levels, and their tests' real level."""

    factor: int
    coefficients: list[int]
    false_alarms: float


def few_groups(solution: MultilevelSolution) -> Iterator[FewGroups]:
    """The factors that have too few levels. Only the design counts: a spread estimated as 0 is no comfort."""
    system, estimate = solution.marginal.system, solution.estimate
    suspects = [f for f, group in enumerate(system.groups) if group.levels < _MANY and group.against is None]
    suspects = [f for f in suspects if f not in system.linked and f not in system.flat]
    if not suspects or solution.problem.family.is_linear_normal:
        return
    curvature, kept = solution.curvature, solution.absorption.kept
    is_kept = np.isin(solution.problem.parameter_table.positions, kept)
    numbers = np.flatnonzero(np.isfinite(estimate.coefficients) & is_kept)
    gradients = estimate.gradient(unit_columns(len(estimate.finite), numbers))[kept]
    for f in suspects:
        crossed = curvature.crossed[system.places[f]]
        inverses = np.linalg.pinv(system.level_curvature(solution.mode.stacks, f).transpose(2, 0, 1), hermitian=True)
        between = np.tensordot(crossed, np.einsum("lab,blj->alj", inverses, crossed), ([0, 1], [0, 1]))
        pooled = Dense(curvature.conditional).factorize(solution.coefficients)
        within = Dense((1 + _RIDGE) * curvature.conditional - between).factorize(solution.coefficients)
        if pooled is None or within is None:
            continue
        narrow, wide = (np.einsum("ij,ij->j", gradients, each.solve(gradients)) for each in (pooled, within))
        chosen, levels = numbers[wide > _BETWEEN * narrow].tolist(), system.groups[f].levels
        # Each of a level's effects has its own G observations.
        df = max(levels - np.count_nonzero(wide > narrow / np.sqrt(_RIDGE)) / len(crossed), 1.0)
        rate = 2 * scipy.special.stdtr(df, scipy.special.ndtri(_LEVEL / 2) * np.sqrt(df / levels))
        if chosen and rate > _TOLERATED:
            yield FewGroups(f, chosen, float(rate))
