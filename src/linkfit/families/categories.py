"""What the families for three or more categories share. `y` is a category's code, or a count for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from linkfit import limits
from linkfit.data.labels import Label, positions_of
from linkfit.errors import DataError, listing, suggestion
from linkfit.families.base import Family, Values
from linkfit.families.outcome import Outcome, OutcomeForm, OutcomeSummary
from linkfit.numerics.expressions import Value, equal, exp, indicator, log, total, where
from linkfit.numerics.special import log_multinomial, times
from linkfit.numerics.types import Array

LEAST_SHARE = 1e-9  # gives an empty category a finite start


@dataclass(frozen=True)
class Categorical(Family):
    """An outcome that is one of several categories, or a count for each. A subclass gives `log_chances`."""

    is_categorical = True
    discrete = True

    max_categories: int = field(default=limits.CATEGORIES, kw_only=True, repr=False)

    def log_chances(self, eta: Values) -> Values:
        """The log probability of each category."""
        raise NotImplementedError

    def arranged(self, summary: OutcomeSummary) -> Sequence[Label]:
        """The categories in the model's order, unused ones included."""
        return summary.declared or summary.labels

    def settled(self, summary: OutcomeSummary) -> Self:
        if len(summary.labels) > self.max_categories:
            raise DataError(
                f"{summary.name!r} has more than {self.max_categories} categories, so it looks like a measurement. "
                f"Use another family, or raise the limit with {type(self).__name__}(max_categories=...)."
            )
        if len(summary.labels) < 2:
            raise DataError(f"{summary.name!r} needs at least two categories, but has only {listing(summary.labels)}.")
        arranged, used = self.arranged(summary), set(summary.labels)
        categories = tuple(label for label in arranged if label in used)
        unused = tuple(label for label in arranged if label not in used)
        return replace(self, form=OutcomeForm(categories, bool(summary.counts), unused))

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        if not self.form.counts:
            return [outcome.codes(self.form.categories)], outcome.weights
        counts = {name: outcome.counts(name) for name in outcome.columns}
        return [counts[name] for name in self.form.categories], outcome.weights

    def counts(self, y: Values) -> Values:
        return y if self.form.counts else [indicator(equal(y[0], k)) for k in range(len(self.form.categories))]

    def pick(self, y: Values, values: Values) -> Value:
        """The value of the row's category, or the sum over its counts."""
        if self.form.counts:
            return total([times(count, value) for count, value in zip(y, values, strict=True)])
        return value_at(y[0], values)

    def loglik(self, y: Values, eta: Values) -> Value:
        return self.pick(y, self.log_chances(eta))

    def constant(self, y: Values, weight: Value) -> Value:
        return weight * log_multinomial(y) if self.form.counts else 0.0

    def moments(self, y: Values) -> Values:
        return self.counts(y)

    def mean(self, eta: Values) -> Values:
        return [exp(value) for value in self.log_chances(eta)]

    def trials(self, y: Values) -> Value:
        return total(y) if self.form.counts else 1.0

    def observed(self, y: Values) -> Values:
        return [count / self.trials(y) for count in self.counts(y)]

    def variance(self, eta: Values, trials: Value) -> Values:
        return [chance / trials for chance in self.mean(eta)]  # as Pearson's statistic for a table has it

    def deviance(self, y: Values, eta: Values) -> Value:
        perfect = self.pick(y, [log(share) for share in self.observed(y)]) if self.form.counts else 0.0
        return 2 * (perfect - self.loglik(y, eta))

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        chances = np.stack(np.broadcast_arrays(*self.mean(eta)), axis=-1)
        return CategoryDistribution(chances, trials if self.form.counts else None)

    def describe(self) -> list[str]:
        return [f"Categories with no rows were dropped: {listing(self.form.unused)}."] if self.form.unused else []


def find_category(label: Label, known: Sequence[Label], complaint: str) -> Label:
    """The known category that a label means. On the command line, 3 is "3"."""
    if (position := positions_of([label], known)[0]) is not None:
        return known[position]
    raise DataError(f"{complaint} {suggestion(label, known)}")


@dataclass(frozen=True)
class CategoryDistribution:
    """A category's code for each row or, with trials, a count for each category (the last axis)."""

    chances: Array
    trials: Value

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        if self.trials is None:
            return self.ppf(random_state.random(size))
        chances = np.clip(self.chances / self.chances.sum(axis=-1, keepdims=True), 0, 1)
        return random_state.multinomial(np.broadcast_to(np.rint(self.trials).astype(np.int64), size), chances)

    def cdf(self, codes: Array) -> Array:
        return (self.chances * (np.arange(self.chances.shape[-1]) <= codes[..., None])).sum(axis=-1)

    def ppf(self, level: Value) -> Array:
        return (self.chances.cumsum(axis=-1)[..., :-1] < np.asarray(level)[..., None]).sum(axis=-1)


def value_at(code: Value, values: Values) -> Value:
    """`values[code]`, for a code that differs from row to row."""
    return total([where(equal(code, k), value, 0.0) for k, value in enumerate(values)])
