"""From standardized effects ε to one term's effects b, and the gradient's way back.

With the evidence (h, G) of the rows, u = Λ⁻¹b is about normal with precision H = Q + Λ'GΛ and mean H⁻¹Λ'h,
and ε is u standardized by those. So a level with few data is non-centred, one with many is centred, and
neither makes a funnel. The change of variables is exact, however rough the evidence.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from linkfit.engines.mcmc.compiled import links
from linkfit.engines.mcmc.compiled.density import ADD, COPY, PULL_BACK, STANDARDIZE
from linkfit.engines.mcmc.stages import Move, Stage
from linkfit.numerics.calculus import gradient, jacobian
from linkfit.numerics.covariances import cholesky, dot, outer, solve_lower, solve_transposed, transposed
from linkfit.numerics.expressions import inputs, log, product
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import Array
from linkfit.terms.markov import Gap, Markov
from linkfit.terms.penalty import Penalty


class Ports(NamedTuple):
    """The arrays that one term's stages read and write, each with a row of levels for every effect or entry of θ."""

    epsilon: Array
    shift: Array  # h
    precision: Array  # G, with its two axes of effects as one
    theta: Array
    effects: Sequence[Array]
    density: Array  # its first number gains the log density
    by_epsilon: Array
    by_shift: Array
    by_theta: Sequence[Array]  # the first number of each gains the slope
    by_effects: Sequence[Array]


def standardizing_stages(penalty: Penalty, ports: Ports) -> tuple[Stage, Stage]:
    """The way there, and the way back."""
    return _linked(penalty, ports) if isinstance(penalty, Markov) else _independent(penalty, ports)


def _independent(penalty: Penalty, ports: Ports) -> tuple[Stage, Stage]:
    (size, levels), given = ports.epsilon.shape, [*ports.epsilon, *ports.shift, *ports.precision, *ports.theta]
    there, back = _level_tapes(penalty, size)
    forward = [*(Move(COPY, a, row) for a, row in enumerate(ports.effects)), Move(ADD, size, ports.density)]
    backward = [Move(COPY, i, row) for i, row in enumerate([*ports.by_epsilon, *ports.by_shift])]
    backward += [Move(ADD, i, target) for i, target in enumerate(ports.by_theta, 2 * size)]
    return Stage(there, levels, given, forward), Stage(back, levels, [*given, *ports.by_effects], backward)


@lru_cache(maxsize=32)
def _level_tapes(penalty: Penalty, size: int) -> tuple[Tape, Tape]:
    """One level's tapes: from ε to its effects and log density, and from the slopes in its effects back."""
    epsilon, shift, precision, theta, slopes = map(inputs, (size, size, size * size, penalty.size, size))
    root = penalty.loadings(*penalty.values(theta))
    columns = transposed(root)
    inner = outer(outer(columns, [precision[a * size : (a + 1) * size] for a in range(size)]), columns)
    lower = cholesky([[value + float(a == b) for b, value in enumerate(row)] for a, row in enumerate(inner)])
    mean = solve_lower(lower, [dot(column, shift) for column in columns])
    u = solve_transposed(lower, [m + e for m, e in zip(mean, epsilon, strict=True)])
    effects = [dot(row, u) for row in root]
    density = -0.5 * dot(u, u) - log(product([lower[a][a] for a in range(size)]))
    given = [*epsilon, *shift, *precision, *theta]
    backward = gradient(density + dot(slopes, effects), [*epsilon, *shift, *theta])
    return Tape(given, [*effects, density]), Tape([*given, *slopes], backward)


def _linked(penalty: Markov, ports: Ports) -> tuple[Stage, Stage]:
    """Tapes give each level's Λ, c and s, and carry the slopes in those back to θ. Loops do the rest."""
    theta, (follows, *gap), slopes = inputs(penalty.size), inputs(3), inputs(3)
    values = penalty.values(theta)
    outputs = [penalty.loadings(*values)[0][0], *penalty.transition(follows, Gap(*gap), values)]
    there = Tape([*theta, follows, *gap], outputs)
    back = Tape([*theta, follows, *gap, *slopes], [dot(slopes, row) for row in transposed(jacobian(outputs, theta))])
    levels, given = ports.epsilon.shape[1], [*ports.theta, *penalty.level_columns]
    memory = np.zeros((links.ROWS, levels))
    memory[links.PRECISION] = ports.precision[0]
    order = np.concatenate([penalty.links.order, penalty.links.parents]).astype(np.int32)
    forward = [
        *(Move(COPY, i, memory[row]) for i, row in enumerate((links.ROOT, links.CARRIED, links.NOISE))),
        Move(COPY, ports.epsilon[0], memory[links.EPSILON]),
        Move(COPY, ports.shift[0], memory[links.SHIFT]),
        Move(STANDARDIZE, memory, order),
        Move(COPY, memory[links.EFFECT], ports.effects[0]),
        Move(ADD, memory[links.DENSITY], ports.density),
    ]
    before = [
        Move(COPY, ports.by_effects[0], memory[links.BY_EFFECT]),
        Move(PULL_BACK, memory, order),
        Move(COPY, memory[links.BY_EPSILON], ports.by_epsilon[0]),
        Move(COPY, memory[links.BY_SHIFT], ports.by_shift[0]),
    ]
    by_outputs = [memory[row] for row in (links.BY_ROOT, links.BY_CARRIED, links.BY_NOISE)]
    backward = [Move(ADD, i, target) for i, target in enumerate(ports.by_theta)]
    return Stage(there, levels, given, forward), Stage(back, levels, [*given, *by_outputs], backward, before)
