"""What the families that are built on another one share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

from linkfit.errors import OptionError, listing
from linkfit.families.base import Family, Values
from linkfit.families.links import Link
from linkfit.families.outcome import Outcome, OutcomeSummary
from linkfit.families.parameters import Parameter
from linkfit.numerics.expressions import Value
from linkfit.numerics.types import Array


@dataclass(frozen=True)
class Wrapper(Family):
    """A family that changes the chances of another, `family`. It has that one's link and auxiliary parameters."""

    wraps: ClassVar[tuple[type[Family], ...]]
    has_fixed_bounds = False

    family: Family | str = "poisson"

    def __post_init__(self) -> None:
        inner = self.inner
        if type(inner) not in self.wraps:
            raise self._cannot_wrap()
        if not inner.curve.reaches_zero or (inner.is_binomial and not inner.curve.reaches_one):
            raise OptionError(
                f"{type(self).__name__} cannot take the {inner.curve} link, whose mean can leave its range. "
                f"Use the {inner.links[0]} link."
            )
        self._override(links=inner.links, discrete=inner.discrete, is_binomial=inner.is_binomial)
        super().__post_init__()

    def _cannot_wrap(self) -> OptionError:
        names = listing([kind.name for kind in self.wraps], len(self.wraps))
        return OptionError(f"{type(self).__name__} takes one of {names}, not {self.family!r}.")

    @cached_property
    def inner(self) -> Family:
        """The wrapped family, with this one's link, dispersion formula and form of outcome."""
        by_name = {kind.name: kind for kind in self.wraps}
        inner = by_name[self.family]() if isinstance(self.family, str) and self.family in by_name else self.family
        if not isinstance(inner, Family):
            raise self._cannot_wrap()
        if inner.dispersion is not None:
            raise OptionError(f"Give dispersion= to lf.fit or lf.sample, not to the family in {type(self).__name__}.")
        return replace(inner.with_link(self.link), form=self.form, dispersion=self.dispersion)

    @cached_property
    def curve(self) -> Link:
        return self.inner.curve

    def inner_predictors(self, eta: Values) -> Values:
        return [eta[0], *eta[len(self.main_parameters) :]]

    def settled(self, summary: OutcomeSummary) -> Self:
        return replace(self, form=self.inner.settled(summary).form)

    def encode(self, outcome: Outcome) -> tuple[list[Array], Array | None]:
        return self.inner.encode(outcome)

    @property
    def auxiliary(self) -> tuple[Parameter, ...]:
        return tuple([replace(parameter, is_dispersion=False) for parameter in self.inner.auxiliary])

    def auxiliary_values(self, eta: Values) -> dict[str, Value]:
        return self.inner.auxiliary_values(self.inner_predictors(eta))

    def constant(self, y: Values, weight: Value) -> Value:
        return weight * self.inner.constant(y, 1.0)

    @property
    def mean_follows_link(self) -> bool:
        return False

    def observed(self, y: Values) -> Values:
        return self.inner.observed(y)

    def trials(self, y: Values) -> Value:
        return self.inner.trials(y)

    def contains(self, other: Family) -> bool:
        return isinstance(other, type(self)) and self.inner.contains(other.inner)

    def borders(self, other: Family) -> bool:
        return not isinstance(other, Wrapper) or self.inner.borders(other.inner)
