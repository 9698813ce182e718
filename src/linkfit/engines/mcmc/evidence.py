"""What the rows say of the group effects, as a normal likelihood taken at the mode.

The sampler standardizes each level's effects by it. The factor with most levels is standardized given all the
others, which keeps nested and crossed factors from pulling against each other; the rest are standardized
with it integrated out. A series is always standardized given the others, and the longest takes that place.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.laplace.system import sandwiched
from linkfit.linalg import blocks
from linkfit.linalg.factorizations import Elimination
from linkfit.numerics.types import Array

_DENSE_UP_TO = 400  # effects of the smaller factors
_NEGATIVE = 1e-9  # an eigenvalue below 0 by more than rounding, against the largest precision


class FactorEvidence(NamedTuple):
    """Each level's likelihood is exp(h'b - b'Gb / 2), with h = shift - coupling @ (fixed parameters - their mode)."""

    number: int
    precision: Array  # G: (effects, effects, levels)
    shift: Array  # (effects, levels)
    coupling: Array  # (effects, levels, free fixed parameters)


class Evidence(NamedTuple):
    """What the rows say of every factor's effects."""

    factors: Sequence[FactorEvidence] = ()  # the largest last
    # The last factor's h also loses values * (another factor's effect): (its entry, that effect's place, values).
    crossing: tuple[Array, Array, Array] = (np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    root: Array = np.empty((0, 0))  # of the covariance that is left among the first standardized effects


def gather_evidence(marginal: Marginal, mode: Mode, positions: Array) -> Evidence:
    """The normal likelihood of each factor's effects at this mode. `positions` are the free fixed parameters."""
    system, factors, standardizers = mode.system, [], []
    _, _, crossed, response = marginal.fixed_curvature(mode)
    modes, responses = system.split(mode.u), system.split(response[:, positions])
    last = max(system.linked, key=lambda f: system.places[f].size, default=system.leader)
    penalized = system.split(system.penalized(mode.precisions, mode.u))
    for f in sorted(range(len(modes)), key=lambda f: (f == last, system.spans[f].start)):
        root, inverse = mode.roots[f], np.linalg.inv(mode.roots[f])
        if is_conditional := f == last or f in system.linked:
            precision = system.level_curvature(mode.stacks, f)
        else:
            # A level's marginal precision of u, less the prior's, is what all the rows say of it.
            whole = np.linalg.inv(system.level_inverse(mode.inverse, f).T)
            precision = sandwiched(inverse.T, whole.T - np.eye(len(root))[:, :, None], inverse.T)
            standardizers.append(blocks.as_sparse(np.linalg.cholesky(whole).T))
        # A likelihood that is not concave can curve the wrong way; such a level is taken to say nothing.
        precision = precision * (np.linalg.eigvalsh(precision.T)[:, 0] >= -_NEGATIVE * abs(precision).max())
        # At the mode h = Λ⁻ᵀQû + Gb, and with independent levels this maps u to that.
        through = blocks.multiply(precision, root[:, :, None]) + inverse.T[:, :, None]
        coupling = crossed[system.places[f]][..., positions] if is_conditional else blocks.apply(through, responses[f])
        shift = blocks.apply(through, modes[f]) + inverse.T @ (penalized[f] - modes[f])
        factors.append(FactorEvidence(f, precision, shift, coupling))
    evidence = Evidence(factors)
    if len(factors) > 1 and last is not None:
        rows, places, values = crossing = _crossing(mode, last)
        shift = factors[-1].shift
        shift += np.bincount(rows, values * mode.effects[places], shift.size).reshape(shift.shape)
        evidence = evidence._replace(crossing=crossing)
    if not standardizers or not isinstance(factor := mode.factorization(), Elimination):
        return evidence
    if isinstance(left := factor.rest.inverse, np.ndarray) and len(left) <= _DENSE_UP_TO:
        standardizer = scipy.sparse.block_diag(standardizers)
        evidence = evidence._replace(root=np.linalg.cholesky(standardizer @ left @ standardizer.T))
    return evidence


def _crossing(mode: Mode, last: int) -> tuple[Array, Array, Array]:
    """The entries of Z'WZ between the last factor and the others."""
    system, found = mode.system, []
    for coupling, stack in zip(system.couplings, mode.stacks, strict=True):
        if (coupling.first == last) != (coupling.second == last):
            cells = np.flatnonzero(stack.any(axis=(0, 1)))
            side = int(coupling.second == last)
            of_last, other = (coupling.cells.levels[s][cells] for s in (side, 1 - side))
            places, levels = system.places[(coupling.second, coupling.first)[side]], coupling.cells.shape[side]
            for pair in np.ndindex(stack.shape[:2]):
                found.append((pair[side] * levels + of_last, places[pair[1 - side], other], stack[pair][cells]))
    rows, places, values = map(np.concatenate, zip(*found, strict=True))
    return rows, places, values
