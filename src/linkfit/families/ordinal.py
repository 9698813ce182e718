"""Ordered categories, by a cumulative link."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from linkfit.data.columns import Label, as_label
from linkfit.errors import DataError, OptionError, listing
from linkfit.families.base import Bound, Values
from linkfit.families.categories import Categorical, find_category
from linkfit.families.outcome import Survey
from linkfit.families.parameters import Cutpoint, Location, Parameter
from linkfit.numerics.expressions import Value, indicator
from linkfit.numerics.special import log1mexp


@dataclass(frozen=True)
class Ordinal(Categorical):
    """Ordered categories: link(P(y ≤ k)) = cutpoint k − Xβ.

    The outcome is a label, or `cbind` of counts from lowest to highest. `order` lists the labels from lowest
    to highest; text needs it unless it is an ordered categorical. `nonparallel` lists the terms that get
    a slope for each cutpoint, or is True for all of them.

    >>> lf.fit("apply ~ pared + gpa", data, lf.Ordinal(order=["unlikely", "somewhat likely", "very likely"]))
    """

    name = "ordinal"
    title = "Ordinal"
    ordered = True
    links = ("logit", "probit", "cloglog")
    ratios = {"logit": "odds ratio"}

    order: Sequence[Label] | None = None
    nonparallel: Sequence[str] | bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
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

    def arranged(self, survey: Survey) -> Sequence[Label]:
        if self.order is not None:
            complaint = "{!r} holds {!r}, which order= does not list."
            own = {find_category(x, self.order, complaint.format(survey.name, x)): x for x in survey.labels}
            return [own.get(label, label) for label in self.order]
        if survey.ordered or survey.counts:
            return survey.declared
        if any(isinstance(label, str) for label in survey.labels):
            raise DataError(
                f"{survey.name!r} holds text ({listing(survey.labels)}) with no stated order. Give the labels from "
                "lowest to highest in Ordinal(order=[...]) or --order, or make the column an ordered categorical."
            )
        return sorted(survey.declared or survey.labels)

    @property
    def main_parameters(self) -> tuple[Parameter, ...]:
        return (*(Cutpoint(f"{low}|{high}") for low, high in pairwise(self.form.categories)), Location())

    @property
    def equations(self) -> Sequence[tuple[int, ...]]:
        location = len(self.form.categories) - 1
        return [(k, location) for k in range(location)]

    @property
    def nonparallel_terms(self) -> tuple[str, ...] | bool:
        return self.nonparallel if isinstance(self.nonparallel, bool) else tuple(self.nonparallel or ())

    def log_chances(self, eta: Values) -> Values:
        link, cuts = self.curve, [-(cut + eta[-1]) for cut in eta[:-1]]
        if link.name == "logit":  # this factors, and the last factor is the same in every row
            gaps = [log1mexp(high - low) for low, high in pairwise(eta[:-1])]
            middle = [
                link.log_mean(b) + link.log_complement(a) + g for (a, b), g in zip(pairwise(cuts), gaps, strict=True)
            ]
        else:
            middle = [link.log_between(low, high) for low, high in pairwise(cuts)]
        return [link.log_mean(cuts[0]), *middle, link.log_complement(cuts[-1])]

    def mean(self, eta: Values) -> Values:
        """Plain differences, so that curves that cross show as a negative number."""
        link, cuts = self.curve, [-(cut + eta[-1]) for cut in eta[:-1]]
        return [high - low for low, high in pairwise([0.0, *map(link.mean, cuts), 1.0])]

    def guess(self, y: Values, averages: Values) -> Values:
        shares: list[Value] = list(accumulate(average + 1e-9 for average in averages))
        return [-self.curve.guess(share / shares[-1]) for share in shares[:-1]]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        counts, last = self.counts(y), len(eta) - 1
        below = [Bound({k: -1, last: -1}, indicator(counts[k] > 0)) for k in range(last)]
        return below + [Bound({k: 1, last: 1}, indicator(counts[k + 1] > 0)) for k in range(last)]

    def describe(self) -> list[str]:
        order = " < ".join(map(repr, self.form.categories))
        return [f"The order is {order}; a positive coefficient favours the higher.", *super().describe()]
