"""The contract of a family: the mathematics of one row, in a few linear predictors.

A family writes its log-likelihood once, in traceable arithmetic (`numerics.expressions`). Every derivative
that an engine needs is derived from it. Throughout, `y` is the row's outcome columns as `encode` made them,
and `eta` its predictors in the order of `parameters`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from linkfit.errors import DataError, OptionError, listing
from linkfit.families.conventions import GlmConventions
from linkfit.families.links import LINKS, Link
from linkfit.families.outcome import Outcome, OutcomeForm, OutcomeSummary
from linkfit.families.parameters import INFINITE, Location, Parameter
from linkfit.families.wording import Wording
from linkfit.numerics.calculus import sparse_jacobian
from linkfit.numerics.expressions import Value, exp, indicator, inputs, maximum, sqrt, where
from linkfit.numerics.special import minimum
from linkfit.numerics.types import Array

Values = Sequence[Value]

SATURATED = 12.0  # a logarithm or log odds past which a fit has all but reached the end of the range


class Bound(NamedTuple):
    """In the rows marked 1, the likelihood vanishes if this signed sum of predictors falls without limit.

    Separation is a direction that breaks no bound. A bound whose `margin` (by default the sum itself)
    is still small at the maximum is not one that separates.
    """

    signs: Mapping[int, float]
    rows: Value = 1.0
    margin: Value = None

    def only_in(self, rows: Value) -> "Bound":
        return self._replace(rows=self.rows * rows)


@dataclass(frozen=True)
class Family(GlmConventions, Wording):
    """The base of every family. A subclass of your own can be passed as `family=`; see docs/adding-a-family.md."""

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]  # the default first
    discrete: ClassVar[bool] = False
    has_zero_mass: ClassVar[bool] = False  # the outcome is continuous, but can be exactly 0
    is_binomial: ClassVar[bool] = False  # the outcome is an event or not, or counts of both
    is_categorical: ClassVar[bool] = False  # it is one of several categories, or counts of each
    ordered: ClassVar[bool] = False  # the categories lie between cutpoints
    has_rising_cutpoints: ClassVar[bool] = False  # and a category's chance is the gap between two of them
    precision_weights: ClassVar[bool] = False  # a prior weight divides the variance, rather than repeats the row
    # Whether `bounds` depend on the outcome alone, so that group effects cannot change what is separated.
    has_fixed_bounds: ClassVar[bool] = True
    mixing_predictor: ClassVar[int | None] = None  # that of a mixture's share, along which there may be several peaks

    link: str | Link | None = field(default=None, kw_only=True)
    form: OutcomeForm = field(default=OutcomeForm(), kw_only=True, repr=False)
    dispersion: str | None = field(default=None, kw_only=True, repr=False)  # a formula for the first of `auxiliary`

    def __post_init__(self) -> None:
        name = self.link.name if isinstance(self.link, Link) else self.link
        if name is not None and name not in self.links:
            raise OptionError(f"The {self.name} family has no link {name!r}. Its links are {listing(self.links, 9)}.")
        if self.dispersion is not None:
            self._check_has_spread()
            self._override(classical=False, estimates_dispersion=False, reports_weights_as_rows=False)
            if self.auxiliary[0].limits:
                self._override(has_fixed_bounds=False)

    def _override(self, **traits: Any) -> None:
        """Set, for this one family, traits of the class that its options change."""
        for name, value in traits.items():
            object.__setattr__(self, name, value)

    def _check_has_spread(self) -> None:
        if not isinstance(self.dispersion, str):
            raise OptionError(
                f"dispersion= takes the right side of a formula, such as 'x + g', not {self.dispersion!r}."
            )
        if self.is_quasi:
            raise OptionError(
                f"The {self.name} family has no likelihood, which dispersion= needs. {self.likelihood_advice}"
            )
        if not self.auxiliary or (self.is_categorical and not self.ordered):
            other = f"Use family={self.wider[0]!r}" if self.wider else "Fit it without that option"
            cure = "Use it with no fixed value" if self.fixed_parameters else other
            raise OptionError(f"The {self.name} family here has no spread for dispersion= to model. {cure}.")

    def with_link(self, link: str | Link | None) -> Self:
        """This family with a link that was given apart from it."""
        if link is None:
            return self
        linked = replace(self, link=link)
        if self.link is not None and linked.curve != self.curve:
            raise OptionError(f"The link is given twice: {self.curve} in the family, and {linked.curve} as link=.")
        return linked

    @cached_property
    def curve(self) -> Link:
        """The link as a `Link`, whether the field `link` holds one, its name, or None for the default."""
        return self.link if isinstance(self.link, Link) else LINKS[self.link or self.links[0]]

    # Reading the outcome

    @property
    def has_trials(self) -> bool:
        """Whether the model is of probabilities, so that its outcome may be labels."""
        return self.is_binomial or self.is_categorical

    @property
    def has_single_trials(self) -> bool:
        """Whether each row's outcome is one label, rather than counts or a number."""
        return self.has_trials and not self.form.counts

    @cached_property
    def locations(self) -> list[int]:
        """The numbers of the predictors that follow the main formula."""
        return [j for j, parameter in enumerate(self.parameters) if isinstance(parameter, Location)]

    def settled(self, summary: OutcomeSummary) -> Self:
        """This family, knowing the form of its outcome."""
        if summary.counts:
            raise DataError(
                f"The {self.name} family takes one outcome column, not {summary.name}. "
                "For successes and failures, use family='binomial'."
            )
        return self

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        """The checked columns `y`, and the prior weights unless they have become part of them."""
        return list(outcome.columns.values()), outcome.weights

    # The parameters

    @property
    def main_parameters(self) -> tuple[Parameter, ...]:
        """The parameters that always have coefficients."""
        return (Location(),)

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        """The other parameters, such as a spread, which `aux` reports. `dispersion=` gives the first a formula."""
        return ()

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The main and auxiliary parameters, in the order of `eta`."""
        if self.dispersion is None or not self.auxiliary:
            return self.main_parameters + self.auxiliary
        first, *others = self.auxiliary
        return (*self.main_parameters, replace(first, formula=self.dispersion, is_dispersion=False), *others)

    @cached_property
    def modelled(self) -> tuple[Parameter, ...]:
        """The parameters that have coefficients. They come before the constants."""
        return tuple([parameter for parameter in self.parameters if not parameter.is_constant])

    @cached_property
    def constants(self) -> tuple[Parameter, ...]:
        """The parameters that are the same in every row."""
        return self.parameters[len(self.modelled) :]

    @property
    def formulas(self) -> dict[str, str]:
        """The formulas beside the main one, by the name of their parameter."""
        return {str(each.name): each.formula for each in self.parameters if each.formula is not None}

    @property
    def equations(self) -> Sequence[tuple[int, ...]]:
        """The sums of predictors through which the coefficients reach the likelihood."""
        return [(j,) for j in range(len(self.parameters))]

    @property
    def nonparallel_terms(self) -> tuple[str, ...] | bool:
        """The terms that have a slope for each cutpoint, or True for all."""
        return ()

    def auxiliary_values(self, eta: Values) -> dict[str, Value]:
        """The auxiliary parameters on their own scales, fixed ones included."""
        pairs = zip(self.auxiliary, eta[len(self.main_parameters) :], strict=True)
        return {str(each.name): each.link.mean(value) for each, value in pairs if each.kind != "coefficient"}

    def report_constants(self, constants: Values) -> dict[str, Value]:
        """The entries of `aux`, from the predictors of the constants."""
        values = self.auxiliary_values([*[0.0] * len(self.modelled), *constants])
        return {name: value for name, value in values.items() if name not in self.formulas}

    def log_spread(self, eta: Values) -> Value:
        """The first auxiliary predictor. One with coefficients can run off to a limit, and is stopped there."""
        value = eta[len(self.main_parameters)]
        return value if self.dispersion is None else maximum(minimum(value, INFINITE), -INFINITE)

    # The likelihood

    def loglik(self, y: Values, eta: Values) -> Value:
        """The log-likelihood, less `constant`."""
        raise NotImplementedError

    def constant(self, y: Values, weight: Value) -> Value:
        """The part that is free of parameters, so that it is summed once and not at every step."""
        return 0.0

    def weighted(self, y: Values, eta: Values, weight: Value) -> Value:
        """`loglik` for a row with a prior weight."""
        return weight * self.loglik(y, eta)

    def observations(self, y: Values) -> Sequence[tuple[Value, Values]]:
        """What a sandwich takes as independent in a row: each outcome, with how often it occurred."""
        return [(1.0, y)]

    def moments(self, y: Values) -> Values:
        """The functions of the outcome whose averages `guess` needs."""
        return y

    def guess(self, y: Values, averages: Values) -> Values:
        """A rough value of each equation for this row. Least squares on these gives the starting point.

        Any equations that are left off the end start at 0.
        """
        return [self.curve.guess(0.5 * (y[0] + averages[0]))]

    def informs(self, y: Values) -> Values:
        """For each equation, 0 in the rows that say nothing of it."""
        return [1.0] * len(self.equations)

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        """The bounds on the main parameters, which say what separation means for this family."""
        return [Bound({0: 1}), Bound({0: -1})]

    def spread_bounds(self, y: Values, eta: Values, uncertain: Value) -> list[Bound]:
        """The bounds on the first auxiliary predictor, which a row lifts once it has all but reached a limit.

        The rows not marked `uncertain` have a probability of 1, and bound the spread only if they owe that to it.
        """
        j, limits = len(self.main_parameters), self.auxiliary[0].limits if self.dispersion else ()
        if not limits:
            return [Bound({j: side}, margin=0.0) for side in (1, -1)]
        reached = {1: 0.0, -1: 0.0} | {limit.side: indicator(limit.side * eta[j] > SATURATED) for limit in limits}
        bounds = [Bound({j: side}, uncertain * (1 - reached[-side]), SATURATED * reached[side]) for side in (1, -1)]
        away = -limits[0].side
        return [*bounds, Bound({j: away}, (1 - uncertain) * indicator(away * eta[j] > 2))]

    def all_bounds(self, y: Values, eta: Values) -> list[Bound]:
        """The bounds on every predictor that can run off to infinity."""
        if self.dispersion is None:
            return self.bounds(y, eta)
        log_chance = self.loglik(y, eta) + self.constant(y, 1.0)
        uncertain = indicator(log_chance < -math.exp(-SATURATED)) if self.discrete else 1.0
        return [*self.bounds(y, eta), *self.spread_bounds(y, eta, uncertain)]

    @property
    def plateau(self) -> str:
        """Where, if anywhere, the likelihood levels off above 0 whatever the data, so that priors must be proper."""
        return ""

    def off_edge(self, y: Values, amount: Value) -> Values | None:
        """The outcome moved this far from the edge of its range, if a maximum can lie on that edge."""
        return None

    def log_linear(self) -> Sequence[Sequence[float]] | None:
        """If each category's log odds are a sum of predictors, their multiples: the model has a Poisson form."""
        return None

    # The fitted distribution

    def mean(self, eta: Values) -> Values:
        """The prediction on the response scale: one column, or one for each category."""
        return [self.curve.mean(eta[0])]

    @property
    def mean_follows_link(self) -> bool:
        """Whether the mean is the first predictor through the link, whatever the others are."""
        return len(self.main_parameters) == 1

    @cached_property
    def spread_moves_mean(self) -> bool:
        """Whether the mean depends on a parameter that `dispersion=` models, as a truncated count's does."""
        if self.dispersion is None:
            return False
        eta = inputs(len(self.parameters))
        return any(sparse_jacobian(self.mean(eta), [eta[len(self.main_parameters)]]))

    def observed(self, y: Values) -> Values:
        """The outcome on the scale of `mean`."""
        return y

    def trials(self, y: Values) -> Value:
        return 1.0

    def variance(self, eta: Values, trials: Value) -> Values:
        """The variance of `observed`, before any dispersion and weight."""
        raise NotImplementedError

    def full_variance(self, eta: Values, trials: Value) -> Values:
        """`variance` times any dispersion."""
        return [variance * self._dispersion_at(eta) for variance in self.variance(eta, trials)]

    def relative_variance(self, eta: Values, trials: Value) -> Values:
        """The variance for Pearson's residuals. As in R, it leaves out a dispersion that is the same in every row."""
        return self.variance(eta, trials) if self.dispersion is None else self.full_variance(eta, trials)

    def _dispersion_at(self, eta: Values) -> Value:
        if not (self.auxiliary and self.auxiliary[0].is_dispersion):
            return 1.0
        return exp(eta[len(self.main_parameters)] / self.dispersion_slope)

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        """The outcome's distribution at these predictors, with SciPy's `rvs`, `cdf` and (but for counts) `ppf`."""
        raise NotImplementedError

    def discount(self, y: Values, eta: Values) -> Value:
        """The weight that a robust model gives the row, or None."""
        return None

    @property
    def is_robust(self) -> bool:
        return self.discount([1.0], [0.0] * len(self.parameters)) is not None

    def pearson_residuals(self, y: Values, eta: Values) -> Values:
        parts = zip(self.observed(y), self.mean(eta), self.relative_variance(eta, self.trials(y)), strict=True)
        return [(seen - mean) / sqrt(where(variance > 0, variance, math.inf)) for seen, mean, variance in parts]

    # Deviance and expected information

    def deviance(self, y: Values, eta: Values) -> Value:
        """Twice the log-likelihood lost against a perfect fit. A family that has none gives -2 log-likelihood."""
        return -2 * (self.loglik(y, eta) + self.constant(y, 1.0))

    def weighted_deviance(self, y: Values, eta: Values, weight: Value) -> Value:
        """A row's share of the fit's deviance. Deviances at different spreads do not add, so then it is -2 loglik."""
        if self.dispersion is None or self.is_categorical:
            return weight * self.deviance(y, eta)
        return -2 * (self.weighted(y, eta, weight) + self.constant(y, weight))

    def misfit(self, y: Values, eta: Values) -> Value:
        """The square of the deviance residual, before any dispersion and weight."""
        return self.deviance(y, eta)

    def full_misfit(self, y: Values, eta: Values) -> Value:
        """`misfit` over any dispersion."""
        return self.misfit(y, eta) / self._dispersion_at(eta)

    def expected(self, y: Values, eta: Values) -> Values:
        """The expectation of `y`, which turns the observed information into the expected."""
        return self.mean(eta)

    # How it relates to other families

    def contains(self, other: "Family") -> bool:
        """Whether the other family is this one, perhaps with some parameters fixed."""
        fixed, theirs = self.fixed_parameters, other.fixed_parameters
        is_limit = any(limit.family.lower() == other.name for each in self.auxiliary for limit in each.limits)
        fixes_less = fixed.items() <= theirs.items() and len(self.auxiliary) >= len(other.auxiliary)
        return self.curve == other.curve and ((is_limit and not fixed) or (type(self) is type(other) and fixes_less))

    def borders(self, other: "Family") -> bool:
        """Whether a family that this one contains lies on the boundary of its parameters."""
        return type(self) is not type(other)

    @property
    def fixed_parameters(self) -> dict[str, float]:
        """The auxiliary parameters whose values the user gave."""
        names = {parameter.name for parameter in self.auxiliary}
        reported = self.auxiliary_values([0.0] * len(self.parameters))
        return {name: value for name, value in reported.items() if name not in names}

    @property
    def is_linear_normal(self) -> bool:
        """Whether the outcome is its predictor plus a normal error, which makes REML and t intervals exact."""
        return False

    @property
    def estimates_sigma(self) -> bool:
        """Whether it is linear and normal, and the error's spread is not known as it is in a meta-analysis."""
        return self.is_linear_normal and bool(self.constants)

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is called, if under this link it is a ratio."""
        return self.ratios.get(self.curve.name)
