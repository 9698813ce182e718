"""The curvature of the group effects, H = Q + Λ'Z'WZΛ, kept as blocks.

Each factor's effects are b = Λu, where u has the precision Q: the identity, unless its penalty links the levels.
`factoring` chooses how it is factorized.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import MappingProxyType
from typing import NamedTuple, cast

import numpy as np
import scipy

from linkfit.design.design import Design
from linkfit.design.kernel import Kernel
from linkfit.design.matrix import Column, Matrix, Piece, Slot
from linkfit.engines.laplace.factoring import Coupling, CurvatureEntries, Factoring
from linkfit.engines.laplace.factoring_choice import choose_factoring
from linkfit.linalg.factorizations import Determinant, Factorization
from linkfit.linalg.information import raised
from linkfit.linalg.sparse_cholesky import inverse_entries
from linkfit.linalg.stochastic import StochasticFactorization
from linkfit.numerics.types import AnyMatrix, Array
from linkfit.terms.flat import FlatPenalty
from linkfit.terms.grouping import GroupColumns, group_matrices
from linkfit.terms.markov import Markov, Precision

_DENSE_UP_TO = 200  # effects
_FIRST_ROWS = 5_000  # which nearly always show that two factors are crossed

Precisions = Mapping[int, Precision]  # by the number of each factor whose levels are linked
_NO_LINKS: Precisions = MappingProxyType({})


class CouplingEntry(NamedTuple):
    """One product of a pass: the curvature between an effect of one factor and an effect of another."""

    product: int
    effects: tuple[int, int]
    predictors: tuple[int, int]
    slots: tuple[Slot, Slot]
    share: float  # a half for an effect with itself, since a matrix is its couplings plus their transposes


class FactorGivenLevels:
    """H with the levels of huge factors, which are solved for with the group effects but are not integrated out."""

    def __init__(self, joint: Determinant, factorize_random: Callable[[], Determinant]):
        self.joint, self._factorize_random = joint, factorize_random

    @cached_property
    def random(self) -> Determinant:
        """H with those levels cut loose."""
        return self._factorize_random()

    def solve(self, right: Array) -> Array:
        return self.joint.solve(right)

    def logdet(self) -> float:
        return self.random.logdet()


class SelectedInverse(Sequence[Array]):
    """The entries of H⁻¹ on each coupling's cells, each found when it is first read. `fixed` factors have none."""

    def __init__(self, factoring: Factoring, factor: Determinant, fixed: Sequence[int] = ()):
        self.factoring, self.factor, self.fixed = factoring, factor, fixed
        self._stacks = dict[int, Array]()

    def __len__(self) -> int:
        return len(self.factoring.couplings)

    def __getitem__(self, c: int) -> Array:  # type: ignore[override]
        if not 0 <= c < len(self):
            raise IndexError(c)
        if c not in self._stacks:
            is_fixed = any(f in self.fixed for f in self.factoring.couplings[c][:2])
            self._stacks[c] = (
                np.zeros(self.factoring.stack_shape(c)) if is_fixed else self.factoring.inverse(self.factor, c)
            )
        return self._stacks[c]


class GroupSystem:
    """The group effects of some rows: their order in H, the passes that give it, and its factorization."""

    def __init__(
        self, groups: Sequence[GroupColumns], rows: int, predictors: int, kernel: Kernel, restricted: bool = False
    ):
        """`kernel` gives the log-likelihood with its gradient and curvature in the predictors that have groups.

        If `restricted`, any flat effects are integrated out like the others.
        """
        self.groups, self.kernel = groups, kernel
        matrices, self.places = group_matrices(groups, rows, range(predictors))
        self.design = Design(matrices, expand=False)
        self.shapes = [place.shape for place in self.places]
        self.linked = {f: group.penalty for f, group in enumerate(groups) if isinstance(group.penalty, Markov)}
        self.couplings, self._entries = self._list_couplings()
        links = {f: penalty.links.parents for f, penalty in self.linked.items()}
        self.factoring = choose_factoring(
            self.shapes, self.couplings, links, lambda f, g: parents_of(groups[f], groups[g])
        )
        self.spans, self.size = self.factoring.spans, self.factoring.size
        self.noise = self.factoring.noise  # the decrement below which a stochastic log determinant cannot steer
        self.flat = [f for f, group in enumerate(groups) if isinstance(group.penalty, FlatPenalty)]
        self.is_restricted, self.prior = restricted, np.ones(self.size)  # Q's diagonal, but for linked levels
        for group, span in zip(groups, self.spans, strict=True):
            if isinstance(group.penalty, FlatPenalty):
                self.prior[span] = ~group.penalty.estimated.ravel()
        self.absorbed = self.size - int(np.count_nonzero(self.prior)) if self.flat else 0  # how many are estimated

    @property
    def leader(self) -> int | None:
        """The largest factor whose levels share no row."""
        return next((f for f in self.factoring.order if self.groups[f].against is None), None)

    def _list_couplings(self) -> tuple[list[Coupling], list[list[CouplingEntry]]]:
        """The pairs of factors that meet in the rows, and for each the products of a pass that fill its stack."""
        owner = {int(row[0]): (f, a) for f, place in enumerate(self.places) for a, row in enumerate(place)}
        couplings, entries = dict[int, Coupling](), dict[int, list[CouplingEntry]]()
        for p, (_, left, right, cells) in enumerate(self.design.prepared(self.kernel).products):
            if cells is not None and isinstance(left.part, Slot) and isinstance(right.part, Slot):
                f, a = owner[self.design.starts[left.predictor] + left.part.start]
                g, b = owner[self.design.starts[right.predictor] + right.part.start]
                predictors, share = (left.predictor, right.predictor), 0.5 if left is right else 1.0
                couplings.setdefault(id(cells), Coupling(f, g, cells))
                entry = CouplingEntry(p, (a, b), predictors, (left.part, right.part), share)
                entries.setdefault(id(cells), []).append(entry)
        return list(couplings.values()), list(entries.values())

    # Vectors of effects

    def split(self, vector: Array) -> list[Array]:
        """A vector (or matrix) in H's order, as (effects, levels, ...) for each factor."""
        return [
            vector[span].reshape(*shape, *vector.shape[1:]) for span, shape in zip(self.spans, self.shapes, strict=True)
        ]

    def join(self, parts: Sequence[Array]) -> Array:
        flattened = [parts[f].reshape(self.places[f].size, *parts[f].shape[2:]) for f in self.factoring.order]
        return np.concatenate(flattened)

    def scaled(self, roots: Sequence[Array], vector: Array) -> Array:
        """Λu, in the order of the design's parameters."""
        effects = np.empty((self.design.size, *vector.shape[1:]))
        for root, part, place in zip(roots, self.split(vector), self.places, strict=True):
            effects[place] = (root @ part.reshape(len(root), -1)).reshape(part.shape)
        return effects

    def pulled(self, roots: Sequence[Array], gradient: Array) -> Array:
        """Λ'g, in H's order, for g in the order of the design's parameters."""
        parts = [gradient[place] for place in self.places]
        pulled = [(root.T @ g.reshape(len(root), -1)).reshape(g.shape) for root, g in zip(roots, parts, strict=True)]
        return self.join(pulled)

    def precisions(self, thetas: Sequence[Array]) -> Precisions:
        return {f: penalty.precision(thetas[f]) for f, penalty in self.linked.items()}

    def penalized(self, precisions: Precisions, u: Array) -> Array:
        """Qu, for a vector or for columns."""
        product = (self.prior * u.T).T if precisions or self.flat else u
        for f, precision in precisions.items():
            product[self.spans[f]] = np.apply_along_axis(precision.times, 0, u[self.spans[f]])
        return product

    def root_slopes(self, left: Array, right: Array) -> list[Array]:
        """The gradient in each Λ of tr(left' Λ right), for `left` in the design's order and `right` in H's."""
        parts = zip(self.places, self.split(right), strict=True)
        return [left[place].reshape(len(place), -1) @ part.reshape(len(place), -1).T for place, part in parts]

    # The curvature

    def evaluate(
        self, effects: Array, offsets: Sequence[Column], data: Sequence[Column]
    ) -> tuple[float, Array, list[Array]]:
        """The log-likelihood, Z'g, and Z'WZ as a stack for each coupling."""
        _, run, places = self.design.prepared(self.kernel)
        values, gradient = run(effects, offsets, data)[0], np.zeros(self.design.size)
        for at, value in zip(places, values[1:], strict=False):
            gradient[at] += value
        stacks = []
        for (first, second, cells), entries in zip(self.couplings, self._entries, strict=True):
            stack = np.zeros((self.shapes[first][0], self.shapes[second][0], cells.count))
            for entry in entries:
                stack[entry.effects] += values[entry.product] if entry.share == 1 else 0.5 * values[entry.product]
            stacks.append(stack)
        return float(values[0]), gradient, stacks

    def level_curvature(self, stacks: Sequence[Array], factor: int) -> Array:
        """Each level's own block of Z'WZ."""
        return self.factoring.level_blocks(stacks, factor)

    def curvature_times(self, stacks: Sequence[Array], effects: Array) -> Array:
        """Z'WZ times a vector or matrix in the design's order."""
        half = scipy.sparse.coo_array(self._listed(stacks), shape=(self.size, self.size))
        return half @ effects + half.T @ effects

    def curvature_matrix(self, stacks: Sequence[Array]) -> AnyMatrix:
        """Z'WZ in the design's order, for when it is multiplied by many times."""
        values, (rows, columns) = self._listed(stacks)
        if self.size > _DENSE_UP_TO:
            half = scipy.sparse.csr_array((values, (rows, columns)), shape=(self.size, self.size))
        else:
            half = np.bincount(rows * self.size + columns, values, self.size**2).reshape(self.size, self.size)
        return half + half.T

    def _listed(self, stacks: Sequence[Array]) -> tuple[Array, tuple[Array, Array]]:
        """The couplings' entries, with their rows and columns in the design's order."""
        starts = [place[:, 0] for place in self.places]
        rows, columns = np.hstack([self.factoring.coordinates(c, starts) for c in range(len(stacks))])
        return np.concatenate([stack.ravel() for stack in stacks]), (rows, columns)

    def _values(self, roots: Sequence[Array], stacks: Sequence[Array], precisions: Precisions) -> CurvatureEntries:
        pairs = zip(self.couplings, stacks, strict=True)
        scaled = [sandwiched(roots[c.first].T, stack, roots[c.second].T) for c, stack in pairs]
        diagonal, links = self.prior.copy() if precisions else self.prior, []
        for f, precision in precisions.items():
            diagonal[self.spans[f]], between = precision.entries()
            links.append(between)
        return CurvatureEntries(scaled, links, diagonal)

    def factorize(
        self, roots: Sequence[Array], stacks: Sequence[Array], ridge: float = 0.0, precisions: Precisions = _NO_LINKS
    ) -> Determinant | None:
        """Factorize H with its diagonal raised by `ridge` times its size, or give None if that is indefinite."""
        values = self._values(roots, stacks, precisions)
        if ridge:
            extra = raised(Curvature(self, roots, stacks, precisions).diagonal(), ridge)
            values = values._replace(diagonal=values.diagonal + extra)
        factor = self.factoring.factorize(values)
        if factor is None or not self.flat or self.is_restricted:
            return factor
        return FactorGivenLevels(factor, partial(self.random_factor, roots, stacks, precisions))

    def random_factor(self, roots: Sequence[Array], stacks: Sequence[Array], precisions: Precisions) -> Determinant:
        """Factorize an H that is known to be positive definite, with any flat effects held still."""
        values = self._values([root * (f not in self.flat) for f, root in enumerate(roots)], stacks, precisions)
        factor = self.factoring.factorize(values._replace(diagonal=np.where(self.prior, values.diagonal, 1.0)))
        assert factor is not None
        return factor

    def factorization(
        self, factor: Determinant, roots: Sequence[Array], stacks: Sequence[Array], precisions: Precisions
    ) -> Factorization:
        """The factor of this H in a form that serves predictions and draws too."""
        if (general := self.factoring.general) is not self.factoring:
            return cast(Factorization, general.factorize(self._values(roots, stacks, precisions)))
        return cast(Factorization, factor.joint if isinstance(factor, FactorGivenLevels) else factor)

    def matrix(self, roots: Sequence[Array], stacks: Sequence[Array], precisions: Precisions = _NO_LINKS) -> AnyMatrix:
        """H itself, as a sparse matrix."""
        return self.factoring.matrix(self._values(roots, stacks, precisions))

    def inverse(self, factor: Determinant) -> Sequence[Array]:
        if isinstance(factor, FactorGivenLevels):
            return SelectedInverse(self.factoring, factor.random, self.flat)
        return SelectedInverse(self.factoring, factor)

    def logdet_error(self, factor: Determinant) -> float:
        """The standard error of a stochastic log determinant, and otherwise 0."""
        counted = factor.random if isinstance(factor, FactorGivenLevels) else factor
        return counted.probed.error if isinstance(counted, StochasticFactorization) else 0.0

    def level_inverse(self, inverse: Sequence[Array], factor: int) -> Array:
        """Each level's own block of H⁻¹."""
        return next(inverse[c] for c, each in enumerate(self.couplings) if each.is_diagonal and each.first == factor)

    def logdet_root_slopes(
        self, roots: Sequence[Array], stacks: Sequence[Array], inverse: Sequence[Array]
    ) -> list[Array]:
        """The gradient in each Λ of ½ log det H, with W held still."""
        if self.noise:  # Λ'Z'WZΛH⁻¹ is I - H⁻¹, which needs only the entries that are best estimated
            removed = [
                levels * np.eye(size) - self.level_inverse(inverse, f).sum(axis=2)
                for f, (size, levels) in enumerate(self.shapes)
            ]
            return [np.linalg.pinv(root.T) @ each for root, each in zip(roots, removed, strict=True)]
        slopes = [np.zeros_like(root) for root in roots]
        for coupling, curvature, stack in zip(self.couplings, stacks, inverse, strict=True):
            f, g = coupling.first, coupling.second
            products = np.inner(curvature, stack)  # (a, b, c, d)
            if products.size == 1:
                slopes[f] += products[0, 0] * roots[g]
                slopes[g] += products[0, 0] * roots[f]
            else:
                slopes[f] += np.einsum("abcd,bd->ac", products, roots[g])
                slopes[g] += np.einsum("abcd,ac->bd", products, roots[f])
        return slopes

    def logdet_link_slopes(self, factor: Determinant, f: int, precision: Precision) -> Array:
        """The gradient of ½ (log det H - log det Q) in one linked factor's θ, through Q."""
        levels = np.arange(self.spans[f].start, self.spans[f].stop)
        factor = factor.random if isinstance(factor, FactorGivenLevels) else factor
        entries = (inverse_entries(factor, levels, others) for others in (levels, levels[precision.parents]))
        return 0.5 * (precision.trace_slopes(*entries) - precision.logdet_slopes())

    def spread_matrices(self, pairs: Sequence[tuple[int, int]]) -> list[Matrix]:
        """For each pair of predictors, the matrix that turns `spread_parameters` into each row's z'Σz.

        A pair of different predictors gets twice its covariance.
        """
        pieces = ([_pair_piece(self.couplings[c], entry) for c, entry in self._by_pair(pair)] for pair in pairs)
        return [Matrix(self.design.rows, each) for each in pieces]

    def spread_parameters(self, pairs: Sequence[tuple[int, int]], covariance: Sequence[Array]) -> list[Array]:
        return [2 * entry.share * covariance[c][entry.effects] for pair in pairs for c, entry in self._by_pair(pair)]

    def _by_pair(self, pair: tuple[int, int]) -> list[tuple[int, CouplingEntry]]:
        """The entries between these two predictors, each with its coupling's number."""
        return [
            (c, e) for c, entries in enumerate(self._entries) for e in entries if tuple(sorted(e.predictors)) == pair
        ]


class Curvature(NamedTuple):
    """H, in the form that Newton's method takes."""

    system: GroupSystem
    roots: Sequence[Array]
    stacks: Sequence[Array]
    precisions: Precisions

    def factorize(self, free: Array, ridge: float = 0.0) -> Determinant | None:
        return self.system.factorize(self.roots, self.stacks, ridge, self.precisions)

    def diagonal(self) -> Array:
        parts = []
        for f, root in enumerate(self.roots):
            from_rows = sandwiched(root.T, self.system.level_curvature(self.stacks, f), root.T).diagonal().T
            prior = self.precisions[f].entries()[0] if f in self.precisions else self.system.prior[self.system.spans[f]]
            parts.append(from_rows + prior.reshape(from_rows.shape))
        return self.system.join(parts)


def sandwiched(left: Array, stack: Array, right: Array) -> Array:
    """left @ M @ right.T for each matrix M of a stack."""
    if left.size == right.size == 1:
        return stack * (left[0, 0] * right[0, 0])
    return right @ (left @ stack.reshape(len(stack), -1)).reshape(len(left), *stack.shape[1:])


def parents_of(inner: GroupColumns, outer: GroupColumns) -> Array | None:
    """The level of one factor with which each level of another occurs, if that is only one."""
    if inner.against is not None or outer.against is not None:
        return None
    parents = np.zeros(inner.levels, outer.codes.dtype)
    for rows in (slice(_FIRST_ROWS), slice(_FIRST_ROWS, None)):
        parents[inner.codes[rows]] = outer.codes[rows]
        if not np.array_equal(parents[inner.codes[: rows.stop]], outer.codes[: rows.stop]):
            return None
    return parents


def _pair_piece(coupling: Coupling, entry: CouplingEntry) -> Piece:
    first, second = entry.slots
    factor = (first.factor, second.factor)
    return Piece(first.values * second.values, coupling.cells.codes, coupling.cells.count, factor=factor)
