"""Unordered categories: the multinomial logit and probit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Literal, Self

import numpy as np

from linkfit import limits
from linkfit.data.labels import Label
from linkfit.errors import DataError, OptionError, check_choice
from linkfit.families.base import Bound, Values
from linkfit.families.categories import LEAST_SHARE, Categorical, find_category, value_at
from linkfit.families.links import LINKS
from linkfit.families.outcome import OutcomeSummary
from linkfit.families.parameters import Location, Parameter
from linkfit.numerics.covariances import TracedMatrix, correlation_root, outer
from linkfit.numerics.expressions import Value, equal, exp, frozen, indicator, log, maximum, product, total, where
from linkfit.numerics.orthants import normal_cdf
from linkfit.numerics.special import logsumexp, ndtr, normal_density

_FLAT = (
    "A free probit covariance is identified only by the curvature of strong, continuous predictors in large samples. "
    "Use covariance='independent', or the logit link."
)


@dataclass(frozen=True)
class Multinomial(Categorical):
    """Unordered categories, each compared with a `reference` (by default the first).

    The outcome is a label, or `cbind` of counts. Under `link="probit"` the utilities have independent standard
    normal errors or, with `covariance="free"`, an estimated covariance of their differences from the
    reference. The first difference keeps the variance 2 that it has under independence.

    >>> lf.fit("prog ~ ses + write", hsb, lf.Multinomial(reference="academic"))
    """

    name = "multinomial"
    title = "Multinomial"
    links = ("logit", "probit")
    ratios = {"logit": "relative risk ratio"}

    reference: Label = None
    covariance: Literal["independent", "free"] = "independent"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("covariance", self.covariance, limits.PROBIT_CATEGORIES)

    def settled(self, summary: OutcomeSummary) -> Self:
        family = super().settled(summary)
        categories = family.form.categories
        if self.curve.name == "logit" and self.covariance == "free":
            raise OptionError("covariance='free' is for the probit. Add link='probit'.")
        if self.curve.name == "probit" and len(categories) > (most := limits.PROBIT_CATEGORIES[self.covariance]):
            raise DataError(
                f"{summary.name!r} has {len(categories)} categories, and a probit with covariance={self.covariance!r} "
                f"takes at most {most}. Merge some, or use the logit link."
            )
        wanted = categories[0] if self.reference is None else self.reference
        complaint = f"No row of {summary.name!r} is in the reference category {wanted!r}."
        return replace(family, reference=find_category(wanted, categories, complaint))

    @property
    def main_parameters(self) -> tuple[Parameter, ...]:
        return tuple(Location(label) for label in self.form.categories if label != self.reference)

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        if self.covariance == "independent":
            return ()
        labels = [part.name for part in self.main_parameters]
        spreads = [Parameter(f"sd({label})", "scale", weak=_FLAT) for label in labels[1:]]
        pairs = [(labels[b], labels[a]) for a in range(len(labels)) for b in range(a)]
        return (*spreads, *(Parameter(f"cor({a}, {b})", "real", weak=_FLAT, link=LINKS["identity"]) for a, b in pairs))

    def auxiliary_values(self, eta: Values) -> dict[str, Value]:
        if not self.auxiliary:
            return {}
        spreads, root = self._differences(eta)
        correlations = [row[b] for a, row in enumerate(outer(root, root)) for b in range(a)]
        names = [str(parameter.name) for parameter in self.auxiliary]
        return dict(zip(names, [*spreads[1:], *correlations], strict=True))

    @property
    def compared_with(self) -> Label:
        return self.reference

    def _with_reference(self, values: Values, zero: Value = 0.0) -> list[Value]:
        """One entry for each category, from one for each but the reference."""
        at = self.form.categories.index(self.reference)
        return [*values[:at], zero, *values[at : len(self.form.categories) - 1]]

    def log_chances(self, eta: Values) -> Values:
        if self.curve.name == "probit":
            return [log(chance) for chance in self.mean(eta)]
        utilities = self._with_reference(eta)
        normaliser = logsumexp(utilities)
        return [utility - normaliser for utility in utilities]

    def mean(self, eta: Values) -> Values:
        if self.curve.name == "probit":
            return [self._probit(np.float64(k), eta) for k in range(len(self.form.categories))]
        return super().mean(eta)

    def loglik(self, y: Values, eta: Values) -> Value:
        if self.curve.name == "probit":
            return super().loglik(y, eta) if self.form.counts else log(self._probit(y[0], eta))
        utilities = self._with_reference(eta)
        return self.pick(y, utilities) - self.trials(y) * logsumexp(utilities)

    def _probit(self, code: Value, eta: Values) -> Value:
        """The chance that this category has the greatest utility."""
        utilities = self._with_reference(eta)
        if self.auxiliary:
            return self._correlated(code, utilities, eta)
        # Integrate over the winner's utility, at nodes around its mean.
        gaps = [frozen(value_at(code, utilities)) - utility for utility in utilities]
        nodes, weights = np.polynomial.hermite_e.hermegauss(28 + 4 * len(utilities))
        parts = []
        for node, weight in zip(nodes, weights * np.exp(0.5 * nodes**2), strict=True):
            if -6.5 < node < 11:
                terms = [where(equal(code, k), normal_density(node + g), ndtr(node + g)) for k, g in enumerate(gaps)]
                parts.append(weight * product(terms))
        return total(parts)

    def _differences(self, eta: Values) -> tuple[Values, TracedMatrix]:
        """The standard deviations of the utilities less the reference's, and the root of their correlations."""
        size = len(self.main_parameters)
        return [math.sqrt(2), *map(exp, eta[size : 2 * size - 1])], correlation_root(size, eta[2 * size - 1 :])

    def _correlated(self, code: Value, utilities: Values, eta: Values) -> Value:
        spreads, root = self._differences(eta)
        loads = [[spread * value for value in row] for spread, row in zip(spreads, root, strict=True)]
        loads = self._with_reference(loads, [0.0] * len(root))
        leads, covariances = [], []
        for k, winner in enumerate(loads):
            rivals = [j for j in range(len(loads)) if j != k]
            leads.append([utilities[k] - utilities[j] for j in rivals])
            contrasts = [[a - b for a, b in zip(loads[j], winner, strict=True)] for j in rivals]
            covariances.append(outer(contrasts, contrasts))
        size = range(len(root))
        covariance = [[value_at(code, [each[a][b] for each in covariances]) for b in size] for a in size]
        return maximum(normal_cdf([value_at(code, [each[a] for each in leads]) for a in size], covariance), 0.0)

    def guess(self, y: Values, averages: Values) -> Values:
        shares = dict(zip(self.form.categories, averages, strict=True))
        scale = 1.0 if self.curve.name == "logit" else 0.75
        of_reference = shares[self.reference] + LEAST_SHARE
        odds = [scale * log((shares[part.name] + LEAST_SHARE) / of_reference) for part in self.main_parameters]
        independent = [0.5 * math.log(2)] * (len(odds) - 1)
        independent += [math.atanh(1 / (b + 2)) for a in range(len(odds)) for b in range(a)]
        return [*odds, *independent][: len(self.parameters)]

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        signs = self._with_reference([{j: 1.0} for j in range(len(self.main_parameters))], {})
        present = [indicator(count > 0) for count in self.counts(y)]
        pairs = permutations(range(len(signs)), 2)
        return [Bound(signs[k] | dict.fromkeys(signs[rival], -1.0), present[k]) for k, rival in pairs]

    def log_linear(self) -> Sequence[Sequence[float]] | None:
        size = len(self.main_parameters)
        return self._with_reference(np.eye(size).tolist(), [0.0] * size) if self.curve.name == "logit" else None

    def describe(self) -> list[str]:
        return [f"Each category is compared with {self.reference!r}.", *super().describe()]
