"""What a prediction depends on, as one vector, and the uncertainty of anything with a gradient in it.

The parameters come first. What follows depends on what stands for the group effects: under "conditional" each
factor's flattened (effects, levels), under "average" its flattened covariance matrix, and under "zero" nothing.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import scipy

from linkfit.engines.degrees_of_freedom import welch_df
from linkfit.errors import check_choice
from linkfit.inference.absorbed import AbsorbedEstimate
from linkfit.inference.estimate import BaseEstimate, Draws, Estimate
from linkfit.inference.predictions.mean_function import MeanFunction
from linkfit.model.model import Model
from linkfit.numerics.slices import slices
from linkfit.numerics.types import AnyMatrix, Array

GROUPS = ("conditional", "zero", "average")
_DENSE_NUMBERS = 2_000_000


def unknown_starts(model: Model, groups: str) -> list[int]:
    """Where each grouping factor's part begins, and lastly the vector's length."""
    check_choice("groups", groups, GROUPS)
    counts = [(len(grouping.effects), len(grouping.levels)) for grouping in model.groupings]
    widths = [effects * {"conditional": levels, "average": effects, "zero": 0}[groups] for effects, levels in counts]
    return list(accumulate(widths, initial=model.parameter_table.size))


def covariances(estimate: Estimate, groups: str, left: AnyMatrix, right: AnyMatrix) -> Array:
    """By the delta method, the covariance of the two quantities whose gradients are each row of these matrices."""
    size = len(estimate.parameters)
    if left.shape[1] == size:
        return estimate.covariance.bilinear(left, right)
    if groups == "average":
        return _through_spreads(estimate, left, right)
    correction = _from_correction(estimate, left, right)
    if isinstance(estimate, AbsorbedEstimate):
        return estimate.covariance.bilinear(left, right) + correction
    pairs = zip(_in_parameters(estimate, groups, left), _in_parameters(estimate, groups, right), strict=True)
    found = np.concatenate([estimate.covariance.paired(a, b) for a, b in pairs])
    return found + correction + estimate.joint.between(left[:, size:], right[:, size:]) if estimate.joint else found


def degrees_of_freedom(estimate: Estimate, groups: str, gradients: AnyMatrix, variances: Array) -> Array | float:
    """The degrees of freedom of the quantities with these gradients (rows) and variances."""
    df = estimate.covariance.df
    if not df.varies:
        return df.value if df.unmeasured is None else df.each(gradients[:, : len(estimate.parameters)].T)
    if isinstance(estimate, AbsorbedEstimate):
        return df.each((gradients if groups == "conditional" else gradients[:, : len(estimate.parameters)]).T)
    blocks = (np.nan_to_num(block) for block in _in_parameters(estimate, groups, gradients))
    found, fixed = np.hstack([[df.each(b.T), estimate.covariance.paired(b, b)] for b in blocks])
    if groups != "conditional" or not estimate.joint:
        return found
    of_effects = variances - fixed
    effects_df = min((group.correction.df for group in estimate.groups if group.correction), default=df.value)
    return np.where(of_effects > 0, welch_df((fixed, found), (of_effects, effects_df)), found)


def _from_correction(estimate: Estimate, left: AnyMatrix, right: AnyMatrix) -> Array:
    """What estimating the spreads adds to `covariances`, for gradients in the parameters and the effects."""
    found = np.zeros(left.shape[0])
    for group, span in zip(estimate.groups, pairwise(unknown_starts(estimate.model, "conditional")), strict=True):
        if group.correction:
            found += group.correction.between(left[:, slice(*span)], right[:, slice(*span)])
    return found


def _in_parameters(estimate: Estimate, groups: str, gradients: AnyMatrix) -> Iterator[Array]:
    """Dense runs of gradients in the parameters alone, with the groups' modes following those."""
    size, joint = len(estimate.parameters), estimate.joint if groups == "conditional" else None
    for block in (gradients[run] for run in slices(gradients.shape[0], _DENSE_NUMBERS // max(size, 1) + 1)):
        yield block[:, :size].toarray() - block[:, size:] @ joint.response if joint else block[:, :size].toarray()


def _through_spreads(estimate: Estimate, left: AnyMatrix, right: AnyMatrix) -> Array:
    """`covariances` for gradients in the parameters and each ΛΛ'. An older model file takes the spreads as known."""
    size = len(estimate.parameters)
    found = estimate.covariance.bilinear(left[:, :size], right[:, :size])
    if not (left[:, size:].count_nonzero() or right[:, size:].count_nonzero()):
        return found
    if (joint := estimate.root_covariance) is None:
        return found
    first, second, across = _in_roots(estimate, left), _in_roots(estimate, right), joint[:, :size].T
    found += (first * (right[:, :size] @ across + second @ joint[:, size:].T)).sum(axis=1)
    return found + (second * (left[:, :size] @ across)).sum(axis=1)


def _in_roots(estimate: Estimate, gradients: AnyMatrix) -> Array:
    """Turn gradients in the entries of each ΛΛ' into gradients in those of each Λ."""
    parts = []
    for group, start in zip(estimate.groups, unknown_starts(estimate.model, "average"), strict=False):
        square = gradients[:, start : start + group.root.size].toarray().reshape(-1, *group.root.shape)
        parts.append(((square + square.swapaxes(1, 2)) @ group.root).reshape(-1, group.root.size))
    return np.hstack(parts)


class Unknowns:
    """A model's unknowns with the parameters in the basis of the formula's own columns, where terms are apart."""

    def __init__(self, estimate: BaseEstimate, groups: str, most_draws: int | None = None):
        self.estimate, self.model, self.groups = estimate, estimate.model, groups
        self.size = unknown_starts(self.model, groups)[-1]
        draws = estimate.draws() if most_draws is None else estimate.draws().thinned(most_draws)
        self.draws = draws._replace(parameters=estimate.basis.reported(draws.parameters.T).T)

    @cached_property
    def mean_function(self) -> MeanFunction:
        return MeanFunction.of(self.model, self.groups)

    @cached_property
    def null_direction(self) -> Draws | None:
        """A move of aliased coefficients that changes no fitted row. Whatever it changes has no estimate."""
        return self._as_draw(self.estimate.null_direction)

    @cached_property
    def separating_direction(self) -> Draws | None:
        separation = self.estimate.separation
        return self._as_draw(None if separation is None else separation.direction)

    def _as_draw(self, direction: Array | None) -> Draws | None:
        return None if direction is None else Draws(self.estimate.basis.reported(direction)[None])

    def uncertainty(self, gradients: AnyMatrix) -> tuple[Array, Array | float]:
        """A fit's variances and degrees of freedom for the quantities with these gradients (rows)."""
        assert isinstance(self.estimate, Estimate)
        internal = self.internal(gradients)
        variances = covariances(self.estimate, self.groups, internal, internal)
        df = degrees_of_freedom(self.estimate, self.groups, internal, variances)
        return np.where(np.isnan(gradients.sum(axis=1)), np.nan, variances), df

    def internal(self, gradients: AnyMatrix) -> AnyMatrix:
        """The same gradients in the engines' basis."""
        basis = self.estimate.basis
        if not len(basis.replaced):
            return gradients
        others = scipy.sparse.eye_array(self.size - len(basis.changes))
        return scipy.sparse.csr_array(gradients @ scipy.sparse.block_diag([basis.matrix(), others], "csr"))
