"""Prior distributions. Each gives its log density, less a constant, in traceable arithmetic."""

import math
from dataclasses import dataclass, fields
from typing import ClassVar

from linkfit.errors import OptionError
from linkfit.families.links import check_positive
from linkfit.numerics.expressions import Value, log, log1p


@dataclass(frozen=True, repr=False)
class Prior:
    """A distribution for a parameter, whose fields are its own parameters."""

    positive: ClassVar[bool] = False  # it can only be put on a parameter that is above 0
    is_flat: ClassVar[bool] = False  # it is improper, so the data must make the posterior proper

    def __post_init__(self) -> None:
        for field in fields(self):
            option, value = f"{type(self).__name__}'s {field.name}", getattr(self, field.name)
            if field.name != "loc":
                check_positive(option, value)
            elif isinstance(value, str) or not hasattr(value, "__float__") or not math.isfinite(value):
                raise OptionError(f"{option} must be a finite number, not {value!r}.")
            object.__setattr__(self, field.name, float(value))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{getattr(self, field.name):.4g}' for field in fields(self))})"

    def log_density(self, x: Value) -> Value:
        raise NotImplementedError


def _squared(x: Value) -> Value:
    return x * x


def _student(df: float, z: Value) -> Value:
    return -0.5 * (df + 1) * log1p(z * z / df)


class Flat(Prior):
    """Uniform on the parameter as reported. It is improper, so the data must make the posterior proper."""

    is_flat = True

    def log_density(self, x: Value) -> Value:
        return 0.0


class FlatVariance(Prior):
    """Uniform on the square of a standard deviation."""

    positive = is_flat = True

    def log_density(self, x: Value) -> Value:
        return log(x)


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    """Normal, with a mean and a standard deviation. On a positive parameter it is cut off at 0."""

    loc: float = 0.0
    scale: float = 1.0

    def log_density(self, x: Value) -> Value:
        return -0.5 * _squared((x - self.loc) / self.scale)


@dataclass(frozen=True, repr=False)
class StudentTPrior(Prior):
    """Student's t. (`lf.StudentT` is the family of robust regression.)"""

    df: float
    loc: float = 0.0
    scale: float = 1.0

    def log_density(self, x: Value) -> Value:
        return _student(self.df, (x - self.loc) / self.scale)


@dataclass(frozen=True, repr=False)
class Cauchy(Prior):
    """Student's t with one degree of freedom."""

    loc: float = 0.0
    scale: float = 1.0

    def log_density(self, x: Value) -> Value:
        return _student(1.0, (x - self.loc) / self.scale)


@dataclass(frozen=True, repr=False)
class HalfNormal(Prior):
    """The positive half of a normal with mean 0."""

    positive = True
    scale: float = 1.0

    def log_density(self, x: Value) -> Value:
        return -0.5 * _squared(x / self.scale)


@dataclass(frozen=True, repr=False)
class HalfStudentT(Prior):
    """The positive half of Student's t."""

    positive = True
    df: float
    scale: float = 1.0

    def log_density(self, x: Value) -> Value:
        return _student(self.df, x / self.scale)


@dataclass(frozen=True, repr=False)
class HalfCauchy(Prior):
    """The positive half of a Cauchy."""

    positive = True
    scale: float = 1.0

    def log_density(self, x: Value) -> Value:
        return _student(1.0, x / self.scale)


@dataclass(frozen=True, repr=False)
class Exponential(Prior):
    """Exponential, by its rate: the mean is 1 / rate."""

    positive = True
    rate: float = 1.0

    def log_density(self, x: Value) -> Value:
        return -self.rate * x


@dataclass(frozen=True, repr=False)
class GammaPrior(Prior):
    """Gamma, by its shape and rate. (`lf.Gamma` is the family.)"""

    positive = True
    shape: float
    rate: float

    def log_density(self, x: Value) -> Value:
        return (self.shape - 1) * log(x) - self.rate * x


@dataclass(frozen=True, repr=False)
class LogNormal(Prior):
    """The logarithm is normal, with this mean and standard deviation."""

    positive = True
    loc: float = 0.0
    scale: float = 1.0

    def log_density(self, x: Value) -> Value:
        return -0.5 * _squared((log(x) - self.loc) / self.scale) - log(x)


@dataclass(frozen=True, repr=False)
class LKJ(Prior):
    """A prior for a correlation matrix: its determinant to the power eta - 1. 1 is uniform, and more favours 0."""

    eta: float = 1.0


PRIORS: dict[str, type[Prior]] = {kind.__name__: kind for kind in Prior.__subclasses__()}  # all of those above
