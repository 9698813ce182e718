"""What the rows say of the group effects, as a normal likelihood taken at the mode.

The sampler standardizes each level's effects by it. The factor with most levels is standardized given all the
others, which keeps nested and crossed factors from pulling against each other; the rest are standardized
with it integrated out. A series is always standardized given the others, and the longest takes that place.
Where all factors are nested, each is standardized given those around it, so that their spreads can trade off freely.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.engines.laplace.factoring import NestedFactoring
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.mode import Mode
from linkfit.engines.laplace.system import sandwiched
from linkfit.linalg import blocks
from linkfit.linalg.factorizations import Elimination
from linkfit.numerics.types import Array

_DENSE_UP_TO = 400  # effects of the smaller factors
_NEGATIVE = 1e-9  # an eigenvalue below 0 by more than rounding, against the largest precision


class Crossing(NamedTuple):
    """Entries of Z'WZ between one factor's effects and those of factors that are standardized before it."""

    rows: Array  # among the factor's own effects
    places: Array  # of the other effects
    values: Array


NO_CROSSING = Crossing(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class FactorEvidence(NamedTuple):
    """What the rows say of one factor: each level's likelihood is exp(h'b - b'Gb / 2).

    Here h = shift - coupling @ (fixed parameters - their mode) - crossing @ (earlier factors' effects).
    """

    number: int
    precision: Array  # G: (effects, effects, levels)
    shift: Array  # (effects, levels)
    coupling: Array  # (effects, levels, free fixed parameters)
    crossing: Crossing


class Evidence(NamedTuple):
    """What the rows say of every factor's effects."""

    factors: Sequence[FactorEvidence] = ()  # the largest last
    root: Array = np.empty((0, 0))  # of the covariance that is left among the first standardized effects


def gather_evidence(marginal: Marginal, mode: Mode, positions: Array) -> Evidence:
    """The normal likelihood of each factor's effects at this mode. `positions` are the free fixed parameters."""
    system, factors, standardizers = mode.system, [], []
    _, _, crossed, response = marginal.fixed_curvature(mode)
    crossed, responses = crossed[:, positions], system.split(response[:, positions])
    if isinstance(system.factoring, NestedFactoring) and len(responses) > 1 and not system.linked:
        return Evidence(list(_from_the_inside_out(mode, crossed))[::-1])
    last = max(system.linked, key=lambda f: system.places[f].size, default=system.leader)
    for f in sorted(range(len(responses)), key=lambda f: (f == last, system.spans[f].start)):
        if f == last or f in system.linked:
            precision, coupling = _concave(system.level_curvature(mode.stacks, f)), crossed[system.places[f]]
        else:
            # A level's marginal precision of u, less the prior's, is what all the rows say of it.
            root, inverse = mode.roots[f], np.linalg.inv(mode.roots[f])
            whole = np.linalg.inv(system.level_inverse(mode.inverse, f).T)
            precision = _concave(sandwiched(inverse.T, whole.T - np.eye(len(root))[:, :, None], inverse.T))
            standardizers.append(blocks.as_sparse(np.linalg.cholesky(whole).T))
            # With independent levels, this maps u at the mode to h.
            through = blocks.multiply(precision, root[:, :, None]) + inverse.T[:, :, None]
            coupling = blocks.apply(through, responses[f])
        crossing = _crossing(mode, f) if f == last and len(responses) > 1 else NO_CROSSING
        factors.append(_peaking_at(mode, f, precision, coupling, crossing))
    if not standardizers or not isinstance(factor := mode.factorization(), Elimination):
        return Evidence(factors)
    if isinstance(left := factor.rest.inverse, np.ndarray) and len(left) <= _DENSE_UP_TO:
        standardizer = scipy.sparse.block_diag(standardizers)
        return Evidence(factors, np.linalg.cholesky(standardizer @ left @ standardizer.T))
    return Evidence(factors)


def _from_the_inside_out(mode: Mode, crossed: Array) -> Iterator[FactorEvidence]:
    """For nested factors: each one's evidence given those around it, with those inside it integrated out."""
    system = mode.system
    curvature, is_outer = scipy.sparse.csr_array(system.curvature_matrix(mode.stacks)), np.ones(system.size)
    for f in system.factoring.order:
        place = system.places[f]
        is_outer[place] = 0
        precision = np.array([[curvature[rows, columns] for columns in place] for rows in place])
        between = curvature[place.ravel()] @ scipy.sparse.diags_array(is_outer)
        yield _peaking_at(mode, f, _concave(precision), crossed[place], Crossing(*scipy.sparse.find(between)))
        prior = np.linalg.inv(mode.roots[f] @ mode.roots[f].T)
        passed_on = between.T @ blocks.as_sparse(np.linalg.inv(precision.T + prior).T)
        curvature, crossed = curvature - passed_on @ between, crossed - passed_on @ crossed[place.ravel()]


def _concave(precision: Array) -> Array:
    """The precisions, with 0 for a level whose likelihood curves the wrong way."""
    return precision * (np.linalg.eigvalsh(precision.T)[:, 0] >= -_NEGATIVE * abs(precision).max())


def _peaking_at(mode: Mode, f: int, precision: Array, coupling: Array, crossing: Crossing) -> FactorEvidence:
    """The evidence whose shift puts a factor's effects at their mode, where h = Λ⁻ᵀQû + Gb."""
    system, (rows, places, values) = mode.system, crossing
    penalized = system.split(system.penalized(mode.precisions, mode.u))[f]
    shift = np.linalg.solve(mode.roots[f].T, penalized) + blocks.apply(precision, mode.effects[system.places[f]])
    shift += np.bincount(rows, values * mode.effects[places], shift.size).reshape(shift.shape)
    return FactorEvidence(f, precision, shift, coupling, crossing)


def _crossing(mode: Mode, last: int) -> Crossing:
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
    return Crossing(*map(np.concatenate, zip(*found, strict=True)))
