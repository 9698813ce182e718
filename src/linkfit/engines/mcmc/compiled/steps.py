"""The samplers' transitions: multinomial NUTS, and a random walk. Both assume an identity metric."""

import math
from typing import NamedTuple

import numba

from linkfit.engines.mcmc.compiled.density import Density, add_multiple, clear, log_density, place
from linkfit.numerics.compiled.jit import entry, inner, summing
from linkfit.numerics.compiled.vectors import dot
from linkfit.numerics.types import Array

DEPTH = 10  # at most 2 ** DEPTH - 1 steps to a trajectory
_DIVERGENT = 1000.0  # an error in the energy past which the integrator has failed
X, GRADIENT, MOMENTUM = range(3)
FIRST, LAST, TOTAL = range(3)
ACCEPTANCE, DIVERGED, LEAPFROGS, LOG_DENSITY, ENERGY, LOG_STEP = range(6)


class Chain(NamedTuple):
    """One Markov chain's state, its tuning, and the working memory of a trajectory."""

    state: Array  # (2, size): the point and its gradient
    tuning: Array  # the log of the step size, the acceptance to aim for, and how many draws have tuned it
    random: Array  # one unsigned integer
    walled: bool  # the model has impossible parameters, and meeting them only ends a trajectory
    ends: Array  # (2, 3, size): each end of the trajectory
    candidate: Array  # (2, size)
    # (DEPTH + 2, 3, size): for each finished piece of the trajectory, its end momenta and their total.
    pieces: Array


@inner
def _uniform(random: Array) -> float:
    """SplitMix64. A trajectory needs an unknown number of these, so they cannot be drawn beforehand."""
    random[0] += numba.uint64(0x9E3779B97F4A7C15)
    z = random[0]
    z = (z ^ (z >> numba.uint64(30))) * numba.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> numba.uint64(27))) * numba.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> numba.uint64(31))) >> numba.uint64(11)) * 2.0**-53


@inner
def _assign(target: Array, source: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@summing
def _merge(earlier: Array, later: Array) -> bool:
    """Join two adjacent pieces into the first. True if the whole turns back on itself, or does across the seam."""
    whole_a = whole_b = near_a = near_b = far_a = far_b = 0.0
    for i in range(earlier.shape[1]):
        a, b, c, d = earlier[FIRST, i], earlier[LAST, i], later[FIRST, i], later[LAST, i]
        whole, near, far = earlier[TOTAL, i] + later[TOTAL, i], earlier[TOTAL, i] + c, later[TOTAL, i] + b
        whole_a, whole_b, near_a, near_b = (
            whole_a + a * whole,
            whole_b + d * whole,
            near_a + a * near,
            near_b + c * near,
        )
        far_a, far_b = far_a + b * far, far_b + d * far
    add_multiple(earlier[TOTAL], 1.0, later[TOTAL])
    _assign(earlier[LAST], later[LAST])
    return min(whole_a, whole_b, near_a, near_b, far_a, far_b) <= 0


@inner
def _leapfrog(density: Density, end: Array, step: float) -> float:
    add_multiple(end[MOMENTUM], 0.5 * step, end[GRADIENT])
    add_multiple(end[X], step, end[MOMENTUM])
    value = log_density(density, end[X], end[GRADIENT])
    add_multiple(end[MOMENTUM], 0.5 * step, end[GRADIENT])
    return value


@inner
def _nuts(density: Density, chain: Chain, momentum: Array, value: float, report: Array) -> float:
    """Double a trajectory until it turns, and move to one of its points. Returns the log density there."""
    ends, pieces, step = chain.ends, chain.pieces, math.exp(chain.tuning[0])
    for side in range(2):
        for part in range(3):
            _assign(ends[side, part], momentum if part == MOMENTUM else chain.state[part])
            _assign(pieces[0, part], momentum)
    energy, weight, facing, stopped = 0.5 * dot(momentum, momentum) - value, 1.0, 1, False
    report[ENERGY] = energy
    for depth in range(DEPTH):
        side = int(_uniform(chain.random) < 0.5)
        if side != facing:
            _assign(pieces[0, FIRST], ends[1 - side, MOMENTUM])
            _assign(pieces[0, LAST], ends[side, MOMENTUM])
        facing, end, top, added, chosen = side, ends[side], 0, 0.0, value
        for leaf in range(1, 2**depth + 1):
            here = _leapfrog(density, end, step if side else -step)
            gain = energy + here - 0.5 * dot(end[MOMENTUM], end[MOMENTUM])
            report[LEAPFROGS] += 1
            if not -_DIVERGENT < gain < math.inf:
                report[DIVERGED], stopped = math.isfinite(here) or not chain.walled, True
                break
            share = math.exp(min(gain, 600.0))
            report[ACCEPTANCE] += min(share, 1.0)
            added += share
            if _uniform(chain.random) * added <= share:
                chosen = here
                for part in range(2):
                    _assign(chain.candidate[part], end[part])
            top += 1
            for part in range(3):
                _assign(pieces[top, part], end[MOMENTUM])
            count = leaf
            while count % 2 == 0 and not stopped:  # each trailing 0 of the count completes a piece
                stopped, top, count = _merge(pieces[top - 1], pieces[top]), top - 1, count // 2
            if stopped:
                break
        if stopped:
            break
        if _uniform(chain.random) * weight < added:  # favouring the new half moves further, and is still exact
            value = chosen
            for part in range(2):
                _assign(chain.state[part], chain.candidate[part])
        weight += added
        if _merge(pieces[0], pieces[1]):
            break
    report[ACCEPTANCE] /= report[LEAPFROGS]
    return value


@inner
def _walk(density: Density, chain: Chain, jump: Array, value: float, report: Array) -> float:
    trial = chain.candidate[X]
    _assign(trial, chain.state[X])
    add_multiple(trial, math.exp(chain.tuning[0]), jump)
    there = log_density(density, trial, trial[:0])
    if not math.log(_uniform(chain.random)) < there - value < math.inf:
        return value
    report[ACCEPTANCE] = 1.0
    _assign(chain.state[X], trial)
    return there


@entry
def advance(
    density: Density, chain: Chain, walks: bool, normals: Array, reports: Array, visited: Array, draws: Array
) -> float:
    """Take a transition for each row of `normals`, and return the log density at the end.

    While tuning, `visited` gets each point and gradient; otherwise `draws` gets the model's parameters.
    """
    value, tuning = log_density(density, chain.state[X], chain.state[GRADIENT]), chain.tuning
    for i in range(len(normals)):
        report = reports[i]
        clear(report)
        value = (
            _walk(density, chain, normals[i], value, report)
            if walks
            else _nuts(density, chain, normals[i], value, report)
        )
        report[LOG_DENSITY], report[LOG_STEP] = value, tuning[0]
        if len(visited):
            tuning[2] += 1
            tuning[0] += 1.5 * (report[ACCEPTANCE] - tuning[1]) / tuning[2] ** 0.6  # Robbins and Monro's rule
            for part in range(2):
                _assign(visited[i, part], chain.state[part])
        if len(draws):
            place(density, chain.state[X])
            _assign(draws[i], density.natural)
    return value
