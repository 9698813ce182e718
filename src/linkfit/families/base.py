"""The contract of a family: the mathematics of one row, in a few linear predictors.

A family writes its log-likelihood once, in traceable arithmetic (`numerics.expressions`). Every derivative
that an engine needs is derived from it. Throughout, `y` is the row's outcome columns as `encode` made them,
and `eta` its predictors in the order of `predictors`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

from linkfit.data.columns import Label
from linkfit.errors import DataError, OptionError, listing
from linkfit.families.links import LINKS, Link
from linkfit.families.outcome import Form, Outcome, Survey
from linkfit.numerics.expressions import Value, exp, sqrt, where
from linkfit.numerics.types import Array

Values = Sequence[Value]


class Linear(NamedTuple):
    """A predictor with coefficients. `label` is the first half of their names, if they come in pairs.

    A "mean" takes the formula's terms, offsets and group effects. A "side" has a formula of its own.
    A "cutpoint" is minus an intercept plus the terms that are `freed`, all of which leave the mean.
    """

    label: Label = None
    role: Literal["mean", "side", "cutpoint"] = "mean"
    formula: str = ""


class Auxiliary(NamedTuple):
    """One of the family's own parameters: a predictor that is the same in every row, usually a logarithm."""

    name: str
    kind: Literal["scale", "shape", "tails", "real", "coefficient"] = "shape"  # decides its default prior
    limit: str = ""  # the model that it becomes at infinity, if the maximum may lie there
    is_dispersion: bool = False  # a single-level fit leaves it out of the search, as R's glm does
    weak: str = ""  # advice, if a flat likelihood in it must be refused
    vanishing: str = ""  # advice, if the search runs toward a value of 0


class Bound(NamedTuple):
    """In the rows marked 1, the likelihood vanishes if this signed sum of predictors falls without limit.

    Separation is a direction that breaks no bound. A bound whose `margin` (by default the sum itself)
    is still small at the maximum is not one that separates.
    """

    signs: Mapping[int, float]
    rows: Value = 1.0
    margin: Value = None


@dataclass(frozen=True)
class Family:
    """The base of every family. A subclass of your own can be passed as `family=`; see docs/adding-a-family.md."""

    name: ClassVar[str]
    title: ClassVar[str] = ""  # in a report's heading
    notation: ClassVar[str] = "has mean μ"  # follows the outcome's name in a report; {0} is the family
    links: ClassVar[tuple[str, ...]]  # the default first
    canonical: ClassVar[str] = ""  # the link, if any, under which observed and expected information agree
    # As in R's glm: expected information for the coefficients alone, and a deviance.
    classical: ClassVar[bool] = False
    estimates_dispersion: ClassVar[bool] = False  # from Pearson's statistic, with t and F tests
    instead: ClassVar[str] = ""  # for a quasi-likelihood, the family to use where a likelihood is needed
    is_binomial: ClassVar[bool] = False  # the outcome is an event or not, or counts of both
    is_categorical: ClassVar[bool] = False  # it is one of several categories, or counts of each
    ordered: ClassVar[bool] = False  # the categories lie between cutpoints
    # For counts: the families to try if they vary more than this one allows, and the one if less.
    wider: ClassVar[tuple[str, ...] | None] = None
    narrower: ClassVar[str] = ""
    separation_cure: ClassVar[str] = ""  # in place of the usual advice
    discrete: ClassVar[bool] = False
    # Whether `bounds` depend on the outcome alone, so that group effects cannot change what is separated.
    has_fixed_bounds: ClassVar[bool] = True
    ratios: ClassVar[Mapping[str, str]] = {"log": "ratio of means"}  # what exp(coefficient) is, by link

    link: str | Link | None = field(default=None, kw_only=True)
    form: Form = field(default=Form(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        name = self.link.name if isinstance(self.link, Link) else self.link
        if name is not None and name not in self.links:
            raise OptionError(f"The {self.name} family has no link {name!r}. Its links are {listing(self.links, 9)}.")

    @cached_property
    def curve(self) -> Link:
        """The link itself."""
        return self.link if isinstance(self.link, Link) else LINKS[self.link or self.links[0]]

    # Reading the outcome

    @property
    def has_trials(self) -> bool:
        """Whether the model is of probabilities, so that its outcome may be labels."""
        return self.is_binomial or self.is_categorical

    def settled(self, survey: Survey) -> Self:
        """This family, knowing the form of its outcome."""
        if survey.counts:
            raise DataError(
                f"The {self.name} family takes one outcome column, not {survey.name}. "
                "For successes and failures, use family='binomial'."
            )
        return self

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        """The checked columns `y`, and the prior weights unless they have become part of them."""
        return list(outcome.columns.values()), outcome.weights

    # The predictors

    @property
    def linear(self) -> tuple[Linear, ...]:
        return (Linear(),)

    @property
    def auxiliary(self) -> tuple[Auxiliary, ...]:
        return ()

    @cached_property
    def predictors(self) -> tuple[Linear | Auxiliary, ...]:
        return self.linear + self.auxiliary

    @property
    def equations(self) -> Sequence[tuple[int, ...]]:
        """The sums of predictors through which the coefficients reach the likelihood."""
        return [(j,) for j in range(len(self.predictors))]

    @property
    def side_formulas(self) -> tuple[str, ...]:
        return ()

    @property
    def compared_with(self) -> Label:
        """The category that each linear predictor sets its own against, if there is one."""
        return None

    @property
    def way_out(self) -> str:
        """Of a quasi-likelihood: what to do where a likelihood is needed."""
        return f"Use family={self.instead!r}."

    @property
    def wider_form(self) -> str:
        """A family for overdispersed counts that has no name to list in `wider`, as it is written in Python."""
        return ""

    @property
    def freed(self) -> tuple[str, ...] | bool:
        return ()

    def own_parameters(self, eta: Values) -> dict[str, Value]:
        """The family's parameters as reported, fixed ones included."""
        return {own.name: exp(value) for own, value in zip(self.auxiliary, eta[len(self.linear) :], strict=True)}

    # The likelihood

    def loglik(self, y: Values, eta: Values) -> Value:
        """The log-likelihood, less `constant`."""
        raise NotImplementedError

    def constant(self, y: Values, weight: Value) -> Value:
        """The part that is free of parameters, so that it is summed once and not at every step."""
        return 0.0

    def weighted(self, y: Values, eta: Values, weight: Value) -> Value:
        return weight * self.loglik(y, eta)

    def moments(self, y: Values) -> Values:
        """The functions of the outcome whose averages `guess` needs."""
        return y

    def guess(self, y: Values, averages: Values) -> Values:
        """A rough value of each equation for this row. Least squares on these gives the starting point."""
        return [self.curve.guess(0.5 * (y[0] + averages[0]))]

    def informs(self, y: Values) -> Values:
        """For each equation, 0 in the rows that say nothing of it."""
        return [1.0] * len(self.equations)

    def bounds(self, y: Values, eta: Values) -> list[Bound]:
        return [Bound({0: 1}), Bound({0: -1})]

    @property
    def plateau(self) -> str:
        """Where, if anywhere, the likelihood levels off above 0 whatever the data, so that priors must be proper."""
        return ""

    def softened(self, y: Values, amount: Value) -> Values | None:
        """The outcome moved this far from the edge of its range, if a maximum can lie on that edge."""
        return None

    def log_linear(self) -> Sequence[Sequence[float]] | None:
        """If each category's log odds are a sum of predictors, their multiples: the model has a Poisson form."""
        return None

    def boundary(self, infinite: Mapping[Any, float]) -> str:
        """If these infinite coefficients mean a simpler model rather than separation, what to tell the user."""
        return ""

    # The fitted distribution

    def mean(self, eta: Values) -> Values:
        """The prediction on the response scale: one column, or one for each category."""
        return [self.curve.mean(eta[0])]

    def observed(self, y: Values) -> Values:
        """The outcome on the scale of `mean`."""
        return y

    def trials(self, y: Values) -> Value:
        return 1.0

    def variance(self, eta: Values, trials: Value) -> Values:
        """The variance of `observed`, before any dispersion and weight."""
        raise NotImplementedError

    def distribution(self, eta: Values, trials: Value, weight: Value) -> Any:
        """The outcome's distribution, for arrays of predictors, with SciPy's `rvs`, `cdf` and `ppf`."""
        raise NotImplementedError

    def discount(self, y: Values, eta: Values) -> Value:
        """The weight that a robust model gives the row, or None."""
        return None

    def pearson_residuals(self, y: Values, eta: Values) -> Values:
        parts = zip(self.observed(y), self.mean(eta), self.variance(eta, self.trials(y)), strict=True)
        return [where(variance > 0, (seen - mean) / sqrt(variance), 0.0) for seen, mean, variance in parts]

    # What R's glm adds

    def deviance(self, y: Values, eta: Values) -> Value:
        """Twice the log-likelihood lost against a perfect fit. A family that has none gives -2 log-likelihood."""
        return -2 * (self.loglik(y, eta) + self.constant(y, 1.0))

    def misfit(self, y: Values, eta: Values) -> Value:
        """The square of the deviance residual."""
        return self.deviance(y, eta)

    def expected(self, y: Values, eta: Values) -> Values:
        """The expectation of `y`, which turns the observed information into the expected."""
        return self.mean(eta)

    def dispersion_unit(self, averages: Values) -> float:
        """The likely size of an estimated dispersion, so that a fit stops alike in any units."""
        return 1.0

    def dispersion_predictor(self, dispersion: float) -> float:
        """The value of the `is_dispersion` predictor that goes with a dispersion."""
        raise NotImplementedError

    def dispersion_from_deviance(self, deviance: float, rows: float, weight: float) -> float:
        """The dispersion at which R reports the log-likelihood."""
        return deviance / rows

    # How it relates to other families

    def contains(self, other: "Family") -> bool:
        """Whether the other family is this one, perhaps with some parameters fixed."""
        fixed, theirs = self.fixed_parameters, other.fixed_parameters
        is_limit = any(own.limit.lower() == other.name for own in self.auxiliary) and not fixed
        alike = (
            type(self) is type(other)
            and fixed.items() <= theirs.items()
            and len(self.auxiliary) >= len(other.auxiliary)
        )
        return self.curve == other.curve and (is_limit or alike)

    def borders(self, other: "Family") -> bool:
        """Whether a family that this one contains lies on the boundary of its parameters."""
        return type(self) is not type(other)

    @property
    def fixed_parameters(self) -> dict[str, float]:
        """Those of its own parameters that the user gave."""
        names = {own.name for own in self.auxiliary}
        reported = self.own_parameters([0.0] * len(self.predictors))
        return {name: value for name, value in reported.items() if name not in names}

    @property
    def is_linear_normal(self) -> bool:
        """Whether the outcome is its predictor plus a normal error, which makes REML and t intervals exact."""
        return False

    @property
    def ratio(self) -> str | None:
        return self.ratios.get(self.curve.name)

    def describe(self) -> list[str]:
        """Sentences for the summary about how the outcome was read."""
        return []
