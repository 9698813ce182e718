"""A model's predictors and means in any rows, for a point estimate or for many draws at once."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache

import numpy as np
import scipy

from linkfit.design.design import Design
from linkfit.design.kernel import Kernel, Outputs
from linkfit.design.matrix import Column, Matrix, Picker
from linkfit.engines.laplace.quadrature import normal_rule
from linkfit.errors import check_choice
from linkfit.families.base import Family
from linkfit.inference.estimability import undetermined
from linkfit.inference.estimate import Draws, Estimate, Findings
from linkfit.model.likelihood import pairs
from linkfit.model.rows import Rows
from linkfit.numerics.calculus import jacobian
from linkfit.numerics.covariances import cholesky, dot
from linkfit.numerics.expressions import Value, inputs
from linkfit.numerics.tape import Tape
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.grouping import Grouped

GROUPS = ("conditional", "zero", "average")
_BLOCK_NUMBERS = 250_000


class Forecast:
    """Values are arrays that broadcast to (draws, rows).

    `groups` says what stands for the group effects: their estimates (0 for a new group), 0, or an average
    over their distribution.
    """

    def __init__(self, findings: Findings, design: Design, grouped: Sequence[Grouped], groups: str):
        self.findings, self.family, self.grouped, self.groups = findings, findings.model.family, grouped, groups
        self.unshifted = design
        self.design = design if findings.separation is None else design.shifted(findings.separation.shifts(design))
        self.rows = design.rows

    @classmethod
    def of(cls, findings: Findings, rows: Rows, groups: str = "conditional") -> "Forecast":
        check_choice("groups", groups, GROUPS)
        model = findings.model
        design = findings.basis.applied(model.design(rows))
        return cls(findings, design, model.grouped(rows) if model.groupings else [], groups)

    def take(self, rows: Array | slice) -> "Forecast":
        pick = Picker(rows)
        grouped = [group.take(pick) for group in self.grouped]
        return Forecast(self.findings, self.unshifted.take(pick), grouped, self.groups)

    def spans(self, draws: int) -> list[slice]:
        """Runs of rows few enough to hold for this many draws."""
        step = max(_BLOCK_NUMBERS // (draws * len(self.family.linear)), 16)
        return [slice(at, at + step) for at in range(0, max(self.rows, 1), step)]

    def blocks(self, draws: int) -> Iterator[tuple[slice, "Forecast"]]:
        spans = self.spans(draws)
        return ((span, self.take(span) if len(spans) > 1 else self) for span in spans)

    def eta(self, draws: Draws) -> list[Value]:
        design = self.design
        if len(draws.parameters) == 1:
            eta: list[Value] = [np.atleast_2d(column) for column in design.predictors(draws.parameters[0])]
        else:
            parts = zip(design.matrices, design.starts, design.offsets, strict=False)
            eta = [
                _times(matrix, draws.parameters[:, start : start + matrix.width]) + offset
                for matrix, start, offset in parts
            ]
        return self.with_effects(eta, draws.effects, draws.spreads) if self.groups == "conditional" else eta

    def with_effects(self, eta: Sequence[Value], effects: Sequence[Array], spreads: Sequence[Array]) -> list[Value]:
        eta = list(eta)
        for group, by_level, parameters in zip(self.grouped, effects, spreads, strict=True):
            for j, by_row in group.times(by_level, parameters):
                eta[j] = eta[j] + by_row
        return eta

    def unknown_covariance(self, draws: Draws, everywhere: bool) -> dict[tuple[int, int], Value]:
        """Between predictors, from the effects of new groups or, if `everywhere`, of all."""
        covariance: dict[tuple[int, int], Value] = {}
        for group, root, spreads in zip(self.grouped, draws.roots, draws.spreads, strict=True):
            own, count = root @ root.swapaxes(1, 2), group.unknown_share(spreads, everywhere)
            for a, b in np.ndindex(own.shape[1:]):
                pair = (group.predictors[a], group.predictors[b])
                covariance[pair] = covariance.get(pair, 0.0) + own[:, a, b, None] * (
                    group.values[a] * group.values[b] * count
                )
        return covariance

    def scenarios(self, draws: Draws) -> Iterator[tuple[float, list[Value]]]:
        """Weights, and shifts of the predictors, whose average stands for the group effects."""
        size = len(self.family.predictors)
        if self.groups != "average" or not self.grouped:
            yield 1.0, [0.0] * size
            return
        covariance = self.unknown_covariance(draws, everywhere=True)
        random = sorted({j for j, _ in covariance})
        root = cholesky(
            [[covariance[j, k] * (1 + 1e-10 * (j == k)) + 1e-30 * (j == k) for k in random] for j in random]
        )
        for node, weight in zip(*_averaging_rule(len(random)), strict=True):
            shifts = dict(zip(random, (dot(row, node) for row in root), strict=True))
            yield weight, [shifts.get(j, 0.0) for j in range(size)]

    def evaluate(self, tape: Tape, eta: Sequence[Value], draws: Draws) -> list[Array]:
        """A function of the predictors, averaged over the scenarios."""
        totals = [0.0] * len(tape.outputs)
        for weight, shifts in self.scenarios(draws):
            moved = (e if np.isscalar(shift) and not shift else e + shift for e, shift in zip(eta, shifts, strict=True))
            values = tape(*moved)
            totals = values if weight == 1 else [t + weight * value for t, value in zip(totals, values, strict=True)]
        return [np.broadcast_to(total, (len(draws.parameters), self.rows)) for total in totals]

    def means(self, draws: Draws) -> Array:
        """(columns, draws, rows)."""
        if len(draws.parameters) == 1 and not self.grouped:  # then one pass does it all
            return np.array(self.design.sums(_mean_kernel(self.family), draws.parameters[0]).rows)[:, None]
        return np.array(self.evaluate(mean_tape(self.family), self.eta(draws), draws))

    def average(self, weights: Column) -> tuple[Array, Array | None]:
        """The weighted total of each column's means by draw and, for a point estimate, its gradient.

        That is in the parameters and then, if the groups are conditional, in their effects.
        """
        findings, draws = self.findings, self.findings.draws()
        if not isinstance(findings, Estimate):
            draws = draws.thinned(max(400, 40_000_000 // max(self.rows, 1)))
            spread = np.broadcast_to(weights, self.rows)
            parts = [part.means(draws) @ spread[span] for span, part in self.blocks(len(draws.parameters))]
            return np.sum(parts, axis=0), None
        offsets = self.design.offsets
        if self.groups == "conditional" and self.grouped:
            offsets = tuple(_column(offset) for offset in self.with_effects(offsets, draws.effects, draws.spreads))
        kernels = [total_kernel(self.family, c) for c in range(len(mean_tape(self.family).outputs))]
        totals, gradients = np.zeros((len(kernels), 1)), np.zeros((len(kernels), self.design.size))
        for weight, shifts in self.scenarios(draws):
            moved = [
                _column(offset + shift) if np.ndim(shift) else offset
                for offset, shift in zip(offsets, shifts, strict=True)
            ]
            for c, kernel in enumerate(kernels):
                sums = self.design.sums(kernel, findings.parameters, [weights], moved)
                totals[c], gradients[c] = totals[c] + weight * sums.totals, gradients[c] + weight * sums.vector
        if self.groups == "conditional" and self.grouped:
            slopes = self.slopes(self.eta(draws), draws) * weights
            gradients = np.hstack([gradients, sum(slopes[:, j] @ own for j, own in self._effect_matrices.items())])
        return totals, gradients

    @cached_property
    def undetermined(self) -> Array:
        """Marks the (predictors, rows) that aliased coefficients leave without an estimate."""
        if self.findings.unseen is None:
            return np.zeros((len(self.family.predictors), self.rows), bool)
        return undetermined(self.family, self.unshifted, self.findings.unseen)

    def undetermined_means(self) -> Array:
        """The same for each row's means. Where a zero is certain, the count part does not matter."""
        marked = np.logical_or.reduce(self.undetermined)
        if marked.any() and self.family.side_formulas:
            marked &= self.undetermined[1] | (self.means(self.findings.draws().thinned(1))[0, 0] != 0)
        return marked

    def slopes(self, eta: Sequence[Value], draws: Draws) -> Array:
        """Of the means in the predictors: (columns, predictors, rows)."""
        slopes = np.array(self.evaluate(mean_tape(self.family, True), eta, draws))
        return slopes.reshape(len(slopes) // len(eta), len(eta), self.rows)

    def along(self, slopes: Array) -> tuple[Array, Array]:
        """The variance of a function with these slopes in the predictors, and each predictor's covariance with it."""
        covariances = np.zeros(slopes.shape)
        slopes = np.where(np.isfinite(slopes), slopes, np.nan)  # an infinite mean has no interval
        for j, k in pairs(np.flatnonzero(np.nan_to_num(slopes).any(axis=1)).tolist()):
            between = self.covariance(j, k)
            covariances[j] += between * slopes[k]
            covariances[k] += between * slopes[j] * (j != k)
        return np.maximum((covariances * slopes).sum(axis=0), 0), covariances

    def covariance(self, first: int, second: int) -> Array:
        """Of two estimated predictors, in each row."""
        estimate = self.findings
        assert isinstance(estimate, Estimate)
        if self.groups != "conditional" or not self.grouped:
            return estimate.covariance.between(self.design, first, second)
        variance = np.einsum("ij,ji->i", self._gradients[first], estimate.covariance.times(self._gradients[second].T))
        if estimate.joint and {first, second} <= self._effect_matrices.keys():
            variance += estimate.joint.between(self._effect_matrices[first], self._effect_matrices[second])
        return variance

    @cached_property
    def _effect_matrices(self) -> dict[int, AnyMatrix]:
        """For each predictor that has group effects, a sparse column for every one of them."""
        pairs = list(zip(self.grouped, self.findings.draws().spreads, strict=True))
        return {
            j: scipy.sparse.hstack([group.sparse(j, spreads) for group, spreads in pairs], format="csr")
            for j in {j for group in self.grouped for j in group.predictors}
        }

    @cached_property
    def _gradients(self) -> list[Array]:
        """Of each predictor in the parameters, with the groups' modes following them."""
        assert isinstance(self.findings, Estimate)
        fixed = [self.design.sparse(j).toarray().T for j in range(len(self.design.matrices))]
        responses = [-group.response.transpose(2, 0, 1) for group in self.findings.groups]
        return [gradient.T for gradient in self.with_effects(fixed, responses, self.findings.draws().spreads)]


def _column(values: Value) -> Column:
    """The one draw of some values, as a column."""
    if np.ndim(values) == 1:
        return values
    return values[0] if np.size(values) > 1 else float(np.ravel(values)[0])


def _times(matrix: Matrix, coefficients: Array) -> Array:
    panel = matrix.panel
    product = coefficients[:, panel.positions] @ (
        np.array(panel.columns)[:, None] if matrix.is_uniform else panel.array
    )
    for slot in matrix.slots:
        product += coefficients[:, slot.start + slot.codes] * slot.values
    return product


@cache
def _averaging_rule(dimensions: int) -> tuple[Array, Array]:
    if dimensions > 3:
        nodes = scipy.stats.qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=0).random(2048)
        return nodes, np.full(len(nodes), 1 / len(nodes))
    return normal_rule({1: 61, 2: 21, 3: 11}[dimensions], dimensions)


@lru_cache(maxsize=64)
def _mean_kernel(family: Family) -> Kernel:
    return Kernel(lambda eta, _: Outputs(rows=family.mean(eta)), len(family.predictors))


@lru_cache(maxsize=64)
def mean_tape(family: Family, slopes: bool = False) -> Tape:
    """The means or, with `slopes`, the derivative of each in each predictor."""
    eta = inputs(len(family.predictors))
    means = family.mean(eta)
    return Tape(eta, [slope for row in jacobian(means, eta) for slope in row] if slopes else means)


@lru_cache(maxsize=512)
def total_kernel(family: Family, column: int) -> Kernel:
    def outputs(eta: Sequence[Value], data: Sequence[Value]) -> Outputs:
        value = data[0] * family.mean(eta)[column]
        return Outputs([value], dict(enumerate(jacobian([value], eta)[0])))

    return Kernel(outputs, len(family.predictors), 1)
