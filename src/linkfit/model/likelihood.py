"""A family's row function and its derivatives, as the kernels that engines run."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, wraps
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from linkfit.design.kernel import Kernel, Outputs
from linkfit.families.base import Bound, Family, Values
from linkfit.numerics.calculus import jacobian
from linkfit.numerics.expressions import Expr, Value, frozen, indicator, inputs, total
from linkfit.numerics.special import times

Pairs = dict[tuple[int, int], Value]
Count = int | Callable[..., int]  # a number, or a function of the likelihood and a kernel's options

# At a maximum, a bound that separates has all but reached certainty, which puts its margin above this in every link.
SEPARATING_MARGIN = 2.0


class Row(NamedTuple):
    """The symbols that stand for one row while a kernel is traced."""

    eta: list[Expr]
    y: Values
    weight: Value
    frequency: Value
    extra: Values  # further predictors and data columns, for the kernels that ask for them


def kernel(columns: Count = 0, predictors: Count = 0) -> Callable[[Callable[..., Outputs]], Callable[..., Kernel]]:
    """Turn a function of (likelihood, row, *options) into one of (likelihood, *options) that returns its kernel.

    The kernel is traced once for each choice of the options. The counts are those of `Likelihood.trace`.
    """

    def decorate(function: Callable[..., Outputs]) -> Callable[..., Kernel]:
        @wraps(function)
        def traced(likelihood: "Likelihood", *options: Any) -> Kernel:
            if (key := (function, options)) not in likelihood.kernels:
                counts = [count(likelihood, *options) if callable(count) else count for count in (columns, predictors)]
                likelihood.kernels[key] = likelihood.trace(lambda row: function(likelihood, row, *options), *counts)
            return likelihood.kernels[key]

        return traced

    return decorate


class Likelihood:
    """A family's log-likelihood, as kernels that read a batch's outcome, prior weight and frequency."""

    def __init__(self, family: Family, columns: int, weighted: bool, repeated: bool):
        self.family, self.columns, self.weighted, self.repeated = family, columns, weighted, repeated
        self.kernels: dict[Any, Kernel] = {}
        # The numbers of all the predictors, of those that a single-level fit varies, and of those with coefficients.
        self.predictors = tuple(range(len(family.parameters)))
        numbered = list(enumerate(family.parameters))
        self.searched = tuple([j for j, each in numbered if not each.is_dispersion])
        self.coefficients = tuple([j for j, each in numbered if not each.is_constant or each.kind == "coefficient"])

    def __reduce__(self) -> tuple[Any, ...]:
        return likelihood_of, (self.family, self.columns, self.weighted, self.repeated, type(self))

    @property
    def by_row(self) -> "Likelihood":
        """The likelihood of the same rows, each taken alone."""
        return self

    def trace(self, function: Callable[[Row], Outputs], columns: int = 0, predictors: int = 0) -> Kernel:
        """A kernel with this many data columns and predictors beyond the family's, which come as `row.extra`."""
        count = len(self.predictors)

        def outputs(eta: list[Expr], data: list[Expr]) -> Outputs:
            y, (weight, frequency, *more) = data[: self.columns], data[self.columns :]
            scales = (weight if self.weighted else 1.0, frequency if self.repeated else 1.0)
            return function(Row(eta[:count], y, *scales, [*eta[count:], *more]))

        return Kernel(outputs, count + predictors, self.columns + 2 + columns)

    def value(self, row: Row) -> Value:
        return row.frequency * self.family.weighted(row.y, row.eta, row.weight)

    def slopes(self, row: Row, value: Value, active: Sequence[int]) -> dict[int, Value]:
        return dict(zip(active, jacobian([value], [row.eta[j] for j in active])[0], strict=True))

    def curvatures(self, row: Row, slopes: dict[int, Value]) -> Pairs:
        """Minus the second derivatives."""
        active = list(slopes)
        second = jacobian(list(slopes.values()), [row.eta[j] for j in active])
        return {(active[a], active[b]): -second[a][b] for a, b in combinations_with_replacement(range(len(active)), 2)}

    def _taylor_terms(self, row: Row, value: Value, active: Sequence[int], order: int) -> Outputs:
        slopes = self.slopes(row, value, active) if order else {}
        return Outputs([value], slopes, self.curvatures(row, slopes) if order == 2 else {})

    @kernel()
    def derivatives(self, row: Row, active: tuple[int, ...], order: int) -> Outputs:
        """The log-likelihood less its constant and, up to this order, its gradient and observed information."""
        return self._taylor_terms(row, self.value(row), active, order)

    @cached_property
    def newton_kernel(self) -> Kernel:
        """What each step of a single-level fit sums."""
        return self.derivatives(self.searched, 2)

    @kernel(columns=1)
    def with_barrier(self, row: Row, active: tuple[int, ...]) -> Outputs:
        """As `derivatives`, with the outcome moved off the edge of its range by the extra column."""
        y = self.family.off_edge(row.y, row.extra[0])
        return self._taylor_terms(row, self.value(row._replace(y=y or row.y)), active, 2)

    @cached_property
    def has_edge(self) -> bool:
        """Whether a maximum can lie where a mean is at the end of its range."""
        return self.family.off_edge([1.0] * self.columns, 0.0) is not None

    @kernel(columns=lambda _, has_barrier: 1 + has_barrier)
    def firth(self, row: Row, has_barrier: bool) -> Outputs:
        """With the leverages (the first extra column) held still, this has the gradient of Firth's adjusted score."""
        adjustment = times(row.extra[0], 0.5 * self.family.curve.log_slope(row.eta[0]))
        y = self.family.off_edge(row.y, row.extra[1]) if has_barrier else None
        return self._taylor_terms(row, self.value(row._replace(y=y or row.y)) + adjustment, (0,), 2)

    @property
    def inferred(self) -> tuple[int, ...]:
        """The predictors that the covariance covers."""
        return self.coefficients if self.family.classical else self.predictors

    @property
    def uses_expected(self) -> bool:
        """Whether the covariance is from an expected information that differs from the observed, as R's glm has it."""
        return self.family.classical and self.family.curve.name != self.family.canonical

    @property
    def reuses_last_step(self) -> bool:
        """Whether the information that Newton's method last used is the one that the covariance needs."""
        return self.inferred == self.searched and not self.uses_expected

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether a fit varies one predictor, whose value the information does not depend on."""
        return self.searched == (0,) and not self.information().tape.reads[0] and self.reuses_last_step

    def information_weights(self, row: Row) -> Pairs:
        """A row's weights in the information: expected for the families of R's glm, and otherwise observed."""
        if self.uses_expected:
            row = row._replace(y=[frozen(value) for value in self.family.expected(row.y, row.eta)])
        return self.curvatures(row, self.slopes(row, self.value(row), self.inferred))

    @kernel()
    def information(self, row: Row) -> Outputs:
        return Outputs(matrix=self.information_weights(row))

    @kernel()
    def weights_by_row(self, row: Row) -> Outputs:
        """`information_weights` for one occurrence of each row, in the order of `pairs(inferred)`."""
        return Outputs(rows=list(self.information_weights(row._replace(frequency=1.0)).values()))

    @kernel()
    def scores_by_row(self, row: Row) -> Outputs:
        return Outputs(rows=list(self.slopes(row, self.value(row), self.inferred).values()))

    @kernel(columns=1)
    def score_products(self, row: Row) -> Outputs:
        """The meat of a sandwich, with each row scaled by the extra column."""
        products: Pairs = dict.fromkeys(pairs(self.inferred), 0.0)
        for count, y in self.family.observations(row.y):
            scores = self.slopes(row, self.value(row._replace(y=y, frequency=1.0)), self.inferred)
            scale = count * row.frequency * row.extra[0]
            products = {(j, k): value + scale * scores[j] * scores[k] for (j, k), value in products.items()}
        return Outputs(matrix=products)

    def pointwise(self, row: Row) -> Value:
        """The whole log-likelihood of one occurrence of the row."""
        return self.family.weighted(row.y, row.eta, row.weight) + self.family.constant(row.y, row.weight)

    @kernel()
    def loglik(self, row: Row) -> Outputs:
        return Outputs([row.frequency * self.pointwise(row)])

    @kernel()
    def glm_loglik(self, row: Row) -> Outputs:
        """The log-likelihood as R's glm reports it."""
        if self.family.reports_weights_as_rows:
            return Outputs([row.frequency * row.weight * self.pointwise(row._replace(weight=1.0))])
        return Outputs([row.frequency * self.pointwise(row)])

    @kernel()
    def loglik_by_row(self, row: Row) -> Outputs:
        return Outputs(rows=[self.pointwise(row)])

    @kernel()
    def constant(self, row: Row) -> Outputs:
        return Outputs([row.frequency * self.family.constant(row.y, row.weight)])

    @kernel()
    def fit_statistics(self, row: Row) -> Outputs:
        """The deviance, Pearson's statistic, and the number of rows that have more than one trial."""
        pearson = total([value * value for value in self.family.pearson_residuals(row.y, row.eta)])
        deviance = row.frequency * self.family.weighted_deviance(row.y, row.eta, row.weight)
        weight, several = row.frequency * row.weight, indicator(self.family.trials(row.y) > 1.5)
        return Outputs([deviance, weight * pearson, row.frequency * several])

    @kernel()
    def moments(self, row: Row) -> Outputs:
        """The total weight, then the weighted totals of the family's moments."""
        return Outputs([row.frequency * row.weight * value for value in (1.0, *self.family.moments(row.y))])

    @kernel(columns=lambda self, *_: len(self.family.moments([1.0] * self.columns)))
    def least_squares(self, row: Row, flat: bool, repeated: bool) -> Outputs:
        """At parameters of 0: the normal equations that fit the family's guesses, and so the design's Gram matrix.

        The extra columns are the averages of the moments. With `flat`, the target is just 1 in every row.
        With `repeated`, a row counts as often as it occurred.
        """
        family = self.family
        vector: dict[int, Value] = dict.fromkeys(self.predictors, 0.0)
        matrix: Pairs = {}
        guesses = [*family.guess(row.y, row.extra)]
        guesses += [0.0] * (len(family.equations) - len(guesses))
        for equation, guess, weight in zip(family.equations, guesses, family.informs(row.y), strict=True):
            weight = weight * row.frequency if repeated else weight
            gap = 1.0 if flat else guess - total([row.eta[j] for j in equation])
            vector.update({j: vector[j] + weight * gap for j in equation})
            matrix.update({pair: matrix.get(pair, 0.0) + weight for pair in pairs(equation)})
        return Outputs(vector=vector, matrix=matrix)

    @cached_property
    def bounded(self) -> frozenset[int]:
        """The predictors that the family's bounds speak of, which alone can be separated."""
        bounds = self.family.all_bounds(inputs(self.columns), inputs(len(self.predictors)))
        return frozenset(j for bound in bounds for j in bound.signs)

    @kernel()
    def firm_bounds(self, row: Row) -> Outputs:
        """The Gram matrix of the bounds that cannot be separating, given that the parameters are at a maximum."""
        parts: dict[tuple[int, int], list[Value]] = {}
        for bound in self.family.all_bounds(row.y, row.eta):
            firm = bound.rows * (1 - is_loose(bound, row.eta))
            for j, k in pairs(sorted(bound.signs)):
                parts.setdefault((j, k), []).append(bound.signs[j] * bound.signs[k] * firm)
        return Outputs(matrix={pair: total(values) for pair, values in parts.items()})


def pairs(items: Sequence[int]) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(items, 2))


def is_loose(bound: Bound, eta: Values) -> Value:
    margin = total([sign * eta[j] for j, sign in bound.signs.items()]) if bound.margin is None else bound.margin
    return indicator(margin > SEPARATING_MARGIN)


@lru_cache(maxsize=64)
def likelihood_of(
    family: Family, columns: int, weighted: bool, repeated: bool, kind: type[Likelihood] = Likelihood
) -> Likelihood:
    return kind(family, columns, weighted, repeated)
