"""A model's linear predictors in any rows, for a point estimate or for many draws at once, and their covariances."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
import scipy

from linkfit.design.design import Design
from linkfit.design.kernel import Kernel, Outputs
from linkfit.design.matrix import Picker
from linkfit.engines.covariances import DenseCovariance
from linkfit.families.base import Family
from linkfit.inference.estimability import undetermined
from linkfit.inference.estimate import BaseEstimate, Draws, Estimate
from linkfit.inference.predictions.linear_maps import (
    EffectBlock,
    LinearMap,
    VarianceBlock,
    fixed_blocks,
    group_blocks,
    rows_scaled,
)
from linkfit.inference.predictions.mean_function import MeanFunction
from linkfit.inference.predictions.unknowns import covariances, degrees_of_freedom, unknown_starts
from linkfit.inference.wald import critical_value
from linkfit.model.likelihood import pairs
from linkfit.model.rows import Rows
from linkfit.numerics.expressions import Value
from linkfit.numerics.slices import slices
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.grouping import GroupColumns

_BLOCK_NUMBERS = 250_000
_FEW_PREDICTORS = 4  # with more, one product with the whole covariance is quicker than one for each pair


class LinearPredictors:
    """Xβ + Zb in some rows. Values are arrays that broadcast to (draws, rows), with separated rows at their limit.

    `groups` says what stands for the group effects b: their estimates (0 for a new group), 0, or an average
    over their distribution.
    """

    def __init__(
        self,
        estimate: BaseEstimate,
        design: Design,
        grouped: Sequence[GroupColumns],
        groups: str,
        direction: Array | None = None,  # in which separated coefficients go to infinity, if not the fit's own
    ):
        self.estimate, self.family, self.grouped, self.groups = estimate, estimate.model.family, grouped, groups
        self.unshifted, self.rows, self.mean_function = design, design.rows, MeanFunction.of(estimate.model, groups)
        self.shifts = estimate.separation.shifts(design, direction) if estimate.separation else []
        self.design = design.shifted(self.shifts) if self.shifts else design
        self._starts = unknown_starts(estimate.model, groups)
        self._group_blocks = group_blocks(dict(enumerate(grouped)), groups, self._starts, self.mean_function)
        self._covariances: dict[tuple[int, int], Array] = {}

    @classmethod
    def of(cls, estimate: BaseEstimate, rows: Rows, groups: str = "conditional") -> "LinearPredictors":
        model = estimate.model
        design = estimate.basis.applied(model.design(rows))
        return cls(estimate, design, model.grouped(rows), groups)

    def take(self, rows: Array | slice) -> "LinearPredictors":
        pick = Picker(rows)
        grouped = [group.take(pick) for group in self.grouped]
        return LinearPredictors(self.estimate, self.unshifted.take(pick), grouped, self.groups)

    def spans(self, draws: int) -> list[slice]:
        """Runs of rows few enough to hold for this many draws."""
        return slices(self.rows, max(_BLOCK_NUMBERS // (draws * len(self.family.modelled)), 16))

    def blocks(self, draws: int) -> Iterator[tuple[slice, "LinearPredictors"]]:
        spans = self.spans(draws)
        return ((span, self.take(span) if len(spans) > 1 else self) for span in spans)

    # Values

    def inputs(self, draws: Draws) -> list[Value]:
        """What the mean takes: the predictors and then, to average over groups, their noise's covariances."""
        design = self.design
        if len(draws.parameters) == 1:
            linear = LinearMap(self._group_blocks, dict(enumerate(design.predictors(draws.parameters[0]))))
        else:
            linear = LinearMap(fixed_blocks(design) + self._group_blocks, dict(enumerate(design.offsets)))
        found = linear(draws)
        if len(draws.parameters) > 1 and self._has_unknown_rivals:
            noise = np.random.default_rng(0).standard_normal((len(draws.parameters), 1))
            found[0] = found[0] + noise * np.sqrt(self.unknown_variance(draws, 0))
        return [np.atleast_2d(found.get(m, 0.0)) for m in range(self.mean_function.size)]

    @cached_property
    def _has_unknown_rivals(self) -> bool:
        """Whether some rows set effects against each other that were not estimated, such as a newcomer's ability.

        Such a row is about those very effects, and not about a typical group, so their variance is part of its error.
        """
        signed = [(group.codes, group.against) for group in self.grouped if group.against is not None]
        return self.groups == "conditional" and any(codes.min(initial=0) < 0 for both in signed for codes in both)

    def eta(self, draws: Draws) -> list[Value]:
        return self.inputs(draws)[: len(self.family.parameters)]

    def group_effects(self, draws: Draws) -> dict[int, Value]:
        """Zb, by predictor."""
        return LinearMap([block for block in self._group_blocks if isinstance(block, EffectBlock)])(draws)

    def unknown_variance(self, draws: Draws, predictor: int) -> Value:
        """What a predictor owes to effects that are not known: of new groups or, under "average", of all."""
        if self.groups == "zero":
            return 0.0
        places, everywhere = {(predictor, predictor): 0}, self.groups == "average"
        blocks = [VarianceBlock(f, 0, g, g.values, places, everywhere) for f, g in enumerate(self.grouped)]
        return LinearMap(blocks)(draws).get(0, 0.0)

    def means(self, draws: Draws) -> Array:
        """The means on the response scale, as (columns, draws, rows)."""
        if len(draws.parameters) == 1 and not self._group_blocks:  # then one pass does it all
            return np.array(self.design.sums(_mean_kernel(self.family), draws.parameters[0]).rows)[:, None]
        shape = len(draws.parameters), self.rows
        return np.array([np.broadcast_to(column, shape) for column in self.mean_function(self.inputs(draws)).values])

    @cached_property
    def undetermined(self) -> Array:
        """Marks the (predictors, rows) that aliased coefficients leave without an estimate."""
        if self.estimate.null_direction is None:
            return np.zeros((len(self.family.parameters), self.rows), bool)
        moves = self.unshifted.predictors(self.estimate.null_direction, offsets=False)
        return undetermined(self.family, moves, self.rows)

    # A fit's uncertainty

    @property
    def point_estimate(self) -> Estimate:
        assert isinstance(self.estimate, Estimate)
        return self.estimate

    def covariance(self, first: int, second: int) -> Array:
        """The covariance of two of the estimated inputs, in each row."""
        if (key := (first, second)) not in self._covariances:
            if self._group_blocks:
                found = covariances(self.point_estimate, self.groups, self._gradients[first], self._gradients[second])
            else:
                found = self.point_estimate.covariance.between(self.design, first, second)
            if key == (0, 0) and self._has_unknown_rivals:
                found = found + np.ravel(self.unknown_variance(self.estimate.draws(), 0))
            self._covariances[key] = found
        return self._covariances[key]

    def along(self, slopes: Mapping[int, Value]) -> tuple[Array, dict[int, Array]]:
        """The variance of a function with these slopes in the inputs, and each of those inputs' covariance with it."""
        by_row = {m: self._by_row(slope) for m, slope in sorted(slopes.items())}
        covariance = self.point_estimate.covariance
        if len(by_row) > _FEW_PREDICTORS and isinstance(covariance, DenseCovariance) and not self._group_blocks:
            spread = self._gradient(by_row) @ covariance.matrix
            between = {m: (self._gradients[m] * spread).sum(axis=1) for m in by_row}
        else:
            between = {m: np.zeros(self.rows) for m in by_row}
            for m, n in pairs([m for m, slope in by_row.items() if slope.any()]):
                between[m] += self.covariance(m, n) * by_row[n]
                between[n] += self.covariance(m, n) * by_row[m] * (m != n)
        return covariance.checked(sum([between[m] * by_row[m] for m in by_row], np.zeros(self.rows))), between

    def half_width(self, level: float, slopes: Mapping[int, Value]) -> Array:
        """How far the interval of a function with these slopes extends on either side."""
        df: Array | float = self.point_estimate.covariance.df.value
        variances = self.along(slopes)[0]
        if self.point_estimate.covariance.df.varies:
            gradient = self._gradient({m: self._by_row(slope) for m, slope in slopes.items()})
            df = degrees_of_freedom(self.point_estimate, self.groups, gradient, variances)
        return critical_value(level, df) * np.sqrt(variances)

    def _by_row(self, slope: Value) -> Array:
        """A slope for each row: NaN where it is not finite, since an infinite mean has no interval."""
        return np.broadcast_to(np.where(np.isfinite(slope), slope, np.nan), (1, self.rows))[0]

    def _gradient(self, slopes: Mapping[int, Array]) -> AnyMatrix:
        parts = [rows_scaled(self._gradients[m], slope) for m, slope in slopes.items()]
        while len(parts) > 1:  # adding in pairs copies each entry only a few times
            parts = [*(a + b for a, b in zip(parts[::2], parts[1::2], strict=False)), *parts[len(parts) // 2 * 2 :]]
        return parts[0]

    @cached_property
    def _gradients(self) -> dict[int, AnyMatrix]:
        linear = LinearMap(fixed_blocks(self.design) + self._group_blocks)
        size = self._starts[-1] if self._group_blocks else self.design.size
        found = linear.gradients(self.estimate.draws(), size)
        missing = [m for m in range(self.mean_function.size) if m not in found]
        return found | {m: scipy.sparse.csr_array((self.rows, size)) for m in missing}


@lru_cache(maxsize=64)
def _mean_kernel(family: Family) -> Kernel:
    return Kernel(lambda eta, _: Outputs(rows=family.mean(eta)), len(family.parameters))
