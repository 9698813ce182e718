"""Ordered categories."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from linkfit.data.labels import Label, as_label
from linkfit.errors import DataError, OptionError, check_choice, listing
from linkfit.families.base import Bound, Family, Values
from linkfit.families.categories import LEAST_SHARE, Categorical, find_category
from linkfit.families.ordinal_kinds import KINDS, OrdinalKind
from linkfit.families.outcome import OutcomeSummary
from linkfit.families.parameters import Cutpoint, Limit, Location, Parameter
from linkfit.numerics.expressions import Value, exp, indicator, total
from linkfit.numerics.special import log1mexp

_SCALE = Parameter(
    "scale",
    limits=(
        Limit(1, "two-category", "Some rows have only the lowest and the highest category"),
        Limit(-1, "deterministic", "Some rows have no spread"),
    ),
    has_intercept=False,
)


@dataclass(frozen=True)
class Ordinal(Categorical):
    """Ordered categories: link(P(y ≤ k)) = cutpoint k − Xβ.

    The outcome is a label, or `cbind` of counts from lowest to highest. `order` lists the labels from lowest
    to highest; text needs it unless it is an ordered categorical. `nonparallel` lists the terms that get
    a slope for each cutpoint, or is True for all of them. With `kind="sequential"` the link is of
    P(y = k | y ≥ k), and with `kind="adjacent"` the right side is log(P(y = k) / P(y = k + 1)).

    >>> lf.fit("apply ~ pared + gpa", data, lf.Ordinal(order=["unlikely", "somewhat likely", "very likely"]))
    """

    name = "ordinal"
    title = "Ordinal"
    ordered = True
    links = OrdinalKind.links
    ratios = {"logit": "odds ratio"}

    order: Sequence[Label] | None = None
    nonparallel: Sequence[str] | bool | None = None
    kind: Literal["cumulative", "sequential", "adjacent"] = "cumulative"

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        super().__post_init__()
        if self.curve.name not in self.comparison.links:
            raise OptionError(f"kind={self.kind!r} takes only the logit link, not {self.curve}.")
        self._override(has_rising_cutpoints=self.kind == "cumulative")
        if self.dispersion is not None:  # then exp(coefficient) is a ratio of odds only where the scale is 1
            self._override(ratios={})
        if self.order is not None:
            order = tuple(map(as_label, self.order)) if isinstance(self.order, Iterable) else None
            if order is None or isinstance(self.order, str) or len(set(order)) < len(order):
                raise OptionError(f"order must list each category once, lowest first, not {self.order!r}.")
            object.__setattr__(self, "order", order)
        if self.nonparallel is not None and not isinstance(self.nonparallel, bool):
            terms = [self.nonparallel] if isinstance(self.nonparallel, str) else self.nonparallel
            if not isinstance(terms, Iterable):
                raise OptionError(f"nonparallel takes True, a term or a list of terms, not {terms!r}.")
            object.__setattr__(self, "nonparallel", tuple(terms))

    @property
    def comparison(self) -> OrdinalKind:
        return KINDS[self.kind]

    def arranged(self, summary: OutcomeSummary) -> Sequence[Label]:
        if self.order is not None:
            complaint = "{!r} holds {!r}, which order= does not list."
            as_read = {find_category(x, self.order, complaint.format(summary.name, x)): x for x in summary.labels}
            return [as_read.get(label, label) for label in self.order]
        if summary.ordered or summary.counts:
            return summary.declared
        if any(isinstance(label, str) for label in summary.labels):
            raise DataError(
                f"{summary.name!r} holds text ({listing(summary.labels)}) with no stated order. Give the labels from "
                "lowest to highest in Ordinal(order=[...]) or --order, or make the column an ordered categorical."
            )
        return sorted(summary.declared or summary.labels)

    @property
    def main_parameters(self) -> tuple[Parameter, ...]:
        return (*(Cutpoint(f"{low}|{high}") for low, high in pairwise(self.form.categories)), Location())

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        """The scale is 1 unless it has a formula, since the cutpoints and slopes could make up for any other."""
        return () if self.dispersion is None else (_SCALE,)

    @property
    def equations(self) -> Sequence[tuple[int, ...]]:
        location = len(self.form.categories) - 1
        return [*((k, location) for k in range(location)), *[(location + 1,)] * len(self.auxiliary)]

    @property
    def nonparallel_terms(self) -> tuple[str, ...] | bool:
        return self.nonparallel if isinstance(self.nonparallel, bool) else tuple(self.nonparallel or ())

    def _scaled(self, value: Value, eta: Values) -> Value:
        return value if self.dispersion is None else value * exp(-self.log_spread(eta))

    def _cuts(self, eta: Values) -> Values:
        *cutpoints, location = eta[: len(self.form.categories)]
        return [self._scaled(-(cutpoint + location), eta) for cutpoint in cutpoints]

    def log_chances(self, eta: Values) -> Values:
        link, cuts = self.curve, self._cuts(eta)
        if not (self.has_rising_cutpoints and link.name == "logit"):
            return self.comparison.log_chances(link, cuts)
        # A difference of logistic curves factors, and its last factor is often the same in every row.
        gaps = [log1mexp(self._scaled(high - low, eta)) for low, high in pairwise(eta[: len(cuts)])]
        middle = [link.log_mean(b) + link.log_complement(a) + g for (a, b), g in zip(pairwise(cuts), gaps, strict=True)]
        return [link.log_mean(cuts[0]), *middle, link.log_complement(cuts[-1])]

    def mean(self, eta: Values) -> Values:
        return self.comparison.chances(self.curve, self._cuts(eta))

    def guess(self, y: Values, averages: Values) -> Values:
        events = self.comparison.events([average + LEAST_SHARE for average in averages])
        return [*(-self.curve.guess(event) for event in events), *[0.0] * len(self.auxiliary)]

    def informs(self, y: Values) -> Values:
        if self.kind != "sequential" or not self.nonparallel:
            return super().informs(y)
        counts = self.counts(y)
        return [*(indicator(total(counts[k:]) > 0) for k in range(len(counts) - 1)), *[1.0] * len(self.auxiliary)]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        present, cuts = [indicator(count > 0) for count in self.counts(y)], self._cuts(eta)
        bounds = []
        for span, sign, rows in self.comparison.bounds(present, parallel=not self.nonparallel):
            signs = dict.fromkeys(span, sign) | {len(cuts): sign * len(span)}
            bounds.append(Bound(signs, rows, margin=-sign * total([cuts[k] for k in span])))
        return bounds

    def contains(self, other: Family) -> bool:
        return isinstance(other, Ordinal) and self.kind == other.kind and super().contains(other)

    def describe(self) -> list[str]:
        order = " < ".join(map(repr, self.form.categories))
        lines = [f"The order is {order}; a positive coefficient favours the higher."]
        if not self.has_rising_cutpoints:
            lines.append(f"The model is {self.kind}: the link is of {self.comparison.event.format(y='y')}.")
        return [*lines, *super().describe()]
