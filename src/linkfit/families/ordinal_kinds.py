"""Three ways to model ordered categories. Each applies its link to one probability for each cutpoint.

Throughout, `cuts` holds each cutpoint less Xβ, over any scale, and `present` marks the categories that a row has.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise, permutations
from typing import ClassVar

from linkfit.families.base import Values
from linkfit.families.links import PROBABILITY_LINKS, Link
from linkfit.numerics.expressions import Value, exp, indicator, total, where
from linkfit.numerics.special import logsumexp

# In the rows marked 1, the likelihood vanishes if the sum of these cuts goes to infinity with this sign.
CutBound = tuple[range, int, Value]


class OrdinalKind:
    """Which probability the link is applied to."""

    name: ClassVar[str]
    event: ClassVar[str]  # that probability, for an outcome {y}
    odds: ClassVar[str]  # what exp(coefficient) multiplies under the logit link, and {of} the outcome
    links: ClassVar[tuple[str, ...]] = PROBABILITY_LINKS

    def log_chances(self, link: Link, cuts: Values) -> Values:
        raise NotImplementedError

    def chances(self, link: Link, cuts: Values) -> Values:
        return [exp(value) for value in self.log_chances(link, cuts)]

    def events(self, shares: Values) -> Values:
        """The probability at each cutpoint, given that of each category."""
        raise NotImplementedError

    def bounds(self, present: Values, parallel: bool) -> Iterator[CutBound]:
        """A category is squeezed by the cuts on either side of it."""
        for k in range(len(present) - 1):
            yield range(k, k + 1), -1, present[k]
            yield range(k, k + 1), 1, present[k + 1]


class Cumulative(OrdinalKind):
    """A latent variable falls between two cutpoints, which must therefore be in order."""

    name = "cumulative"
    event = "P({y} ≤ k)"
    odds = "odds of a higher category{of}"

    def log_chances(self, link: Link, cuts: Values) -> Values:
        middle = [link.log_between(low, high) for low, high in pairwise(cuts)]
        return [link.log_mean(cuts[0]), *middle, link.log_complement(cuts[-1])]

    def chances(self, link: Link, cuts: Values) -> Values:
        """The chances as plain differences, so that curves that cross show as a negative number."""
        return [high - low for low, high in pairwise([0.0, *map(link.mean, cuts), 1.0])]

    def events(self, shares: Values) -> Values:
        return [below / total(shares) for below in accumulate(shares[:-1])]


class Sequential(OrdinalKind):
    """Each category is reached only by passing those below it, as with stages or periods survived."""

    name = "sequential"
    event = "P({y} = k | {y} ≥ k)"
    odds = "odds of going beyond any category{of} that is reached"

    def log_chances(self, link: Link, cuts: Values) -> Values:
        reached = [0.0, *accumulate(map(link.log_complement, cuts))]
        return [*(before + link.log_mean(cut) for before, cut in zip(reached, cuts, strict=False)), reached[-1]]

    def events(self, shares: Values) -> Values:
        return [share / total(shares[k:]) for k, share in enumerate(shares[:-1])]

    def bounds(self, present: Values, parallel: bool) -> Iterator[CutBound]:
        for k in range(len(present) - 1):
            yield range(k, k + 1), -1, present[k]
            yield range(k, k + 1), 1, indicator(total(present[k + 1 :]) > 0)


class Adjacent(OrdinalKind):
    """Each category is compared with the next: a multinomial logit whose slopes rise in equal steps."""

    name = "adjacent"
    event = "P({y} = k | {y} is k or k + 1)"
    odds = "odds of each category{of} against the one below"
    links = ("logit",)

    def log_chances(self, link: Link, cuts: Values) -> Values:
        # A cut at its limit is drawn in, so that the finite ones are not lost in the sums.
        steps = [where(abs(cut) < 1e20, -cut, where(cut < 0, 1e5, -1e5)) for cut in cuts]
        utilities = [0.0, *accumulate(steps)]
        normaliser = logsumexp(utilities)
        return [utility - normaliser for utility in utilities]

    def events(self, shares: Values) -> Values:
        return [low / (low + high) for low, high in pairwise(shares)]

    def bounds(self, present: Values, parallel: bool) -> Iterator[CutBound]:
        if parallel:  # then a category that keeps up with its neighbours keeps up with all
            yield from super().bounds(present, parallel)
            return
        for k, rival in permutations(range(len(present)), 2):
            yield range(min(k, rival), max(k, rival)), -1 if k < rival else 1, present[k]


KINDS: dict[str, OrdinalKind] = {kind.name: kind() for kind in (Cumulative, Sequential, Adjacent)}
