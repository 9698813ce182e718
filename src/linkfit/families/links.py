"""Links. Each gives the mean, its logarithm and the logarithm of 1 - mean, so that tails keep their digits."""

import math
from dataclasses import dataclass
from typing import ClassVar

from linkfit.errors import OptionError
from linkfit.numerics.calculus import derivative
from linkfit.numerics.expressions import Value, arctan, exp, expm1, log, log1p, ndtri, sqrt, where, with_slope
from linkfit.numerics.special import expit, log1mexp, log_ndtr, minimum, ndtr, softplus, student_t_cdf

PROBABILITY_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")  # the usual ones that keep a mean in (0, 1)


@dataclass(frozen=True)
class Link:
    """The map from a linear predictor to a mean. A subclass needs only `mean` and `guess`."""

    name: ClassVar[str]
    reaches_zero: ClassVar[bool] = False  # the mean falls to 0 as the predictor falls without limit
    reaches_one: ClassVar[bool] = False
    has_pole: ClassVar[bool] = False  # the mean is infinite where the predictor is 0
    turns_back: ClassVar[bool] = False  # the mean rises again as the predictor falls below 0
    symmetric: ClassVar[bool] = False  # 1 - mean(η) is mean(-η)

    @property
    def latent_variance(self) -> float:
        """If `mean` is a distribution function, that distribution's variance. NaN if it has none."""
        return math.nan

    def __str__(self) -> str:
        return self.name

    def mean(self, eta: Value) -> Value:
        raise NotImplementedError

    def guess(self, mean: Value) -> Value:
        """The predictor that gives about this mean, for starting values."""
        raise NotImplementedError

    def log_mean(self, eta: Value) -> Value:
        return log(self.mean(eta))

    def log_complement(self, eta: Value) -> Value:
        return self.log_mean(-eta) if self.symmetric else log1p(-self.mean(eta))

    def complement(self, eta: Value) -> Value:
        """1 - mean."""
        return self.mean(-eta) if self.symmetric else exp(self.log_complement(eta))

    def log_slope(self, eta: Value) -> Value:
        """log |d mean / d eta| of a traced predictor, less any constant."""
        return log(abs(derivative(self.mean(eta), eta)))

    def log_between(self, low: Value, high: Value) -> Value:
        """log(mean(high) - mean(low)), worked in whichever tail is nearer."""
        upper = low + high > 0
        larger = where(upper, self.log_complement(low), self.log_mean(high))
        return larger + log1mexp(where(upper, self.log_complement(high), self.log_mean(low)) - larger)

    def barrier(self, eta: Value, at_most_one: bool = False) -> Value:
        """-inf where the predictor gives no valid mean, else 0. Families add it to their log-likelihood."""
        below = 0.0 if self.reaches_zero else where(eta < 0, -math.inf, 0.0)
        return below + (where(self.mean(eta) > 1, -math.inf, 0.0) if at_most_one and not self.reaches_one else 0.0)


class Identity(Link):
    """The mean is η."""

    name = "identity"

    def mean(self, eta: Value) -> Value:
        return eta

    def guess(self, mean: Value) -> Value:
        return mean


class Inverse(Link):
    """The mean is 1 / η."""

    name = "inverse"
    has_pole = True

    def mean(self, eta: Value) -> Value:
        return 1 / eta

    def guess(self, mean: Value) -> Value:
        return 1 / mean


class InverseSquared(Link):
    """The mean is 1 / √η."""

    name = "inverse_squared"
    has_pole = True

    def mean(self, eta: Value) -> Value:
        return 1 / sqrt(eta)

    def guess(self, mean: Value) -> Value:
        return 1 / (mean * mean)


class SquareRoot(Link):
    """The mean is η²."""

    name = "sqrt"
    turns_back = True

    def mean(self, eta: Value) -> Value:
        return eta * eta

    def guess(self, mean: Value) -> Value:
        return sqrt(mean)


class Log(Link):
    """The mean is exp(η)."""

    name = "log"
    reaches_zero = True

    def mean(self, eta: Value) -> Value:
        return exp(eta)

    def guess(self, mean: Value) -> Value:
        return log(mean)

    def log_mean(self, eta: Value) -> Value:
        return eta

    def log_complement(self, eta: Value) -> Value:
        return log1mexp(eta)

    def log_slope(self, eta: Value) -> Value:
        return eta


class ProbabilityLink(Link):
    """A link whose inverse is a distribution function."""

    reaches_zero = reaches_one = symmetric = True


class Logit(ProbabilityLink):
    """η is the log odds."""

    name = "logit"
    latent_variance = math.pi**2 / 3

    def mean(self, eta: Value) -> Value:
        return expit(eta)

    def guess(self, mean: Value) -> Value:
        return log(mean / (1 - mean))

    def log_mean(self, eta: Value) -> Value:
        return -softplus(-eta)

    def log_complement(self, eta: Value) -> Value:
        return -softplus(eta)

    def log_slope(self, eta: Value) -> Value:
        return eta - 2 * softplus(eta)


class Probit(ProbabilityLink):
    """The mean is the standard normal distribution function at η."""

    name = "probit"
    latent_variance = 1.0

    def mean(self, eta: Value) -> Value:
        return ndtr(eta)

    def guess(self, mean: Value) -> Value:
        return ndtri(mean)

    def log_mean(self, eta: Value) -> Value:
        return log_ndtr(eta)

    def log_slope(self, eta: Value) -> Value:
        return -0.5 * eta * eta


def _hazard(eta: Value) -> Value:
    return exp(minimum(eta, 200.0))  # capped, so that its products stay finite


@with_slope(lambda eta: _cloglog_slope(eta) * (1 - _hazard(eta) - _cloglog_slope(eta)))
def _cloglog_slope(eta: Value) -> Value:
    return where(eta < -40, 1.0, _hazard(eta) / expm1(_hazard(eta)))


@with_slope(_cloglog_slope)
def _log_cloglog(eta: Value) -> Value:
    return where(eta < -40, eta, log1mexp(-_hazard(eta)))


class ComplementaryLogLog(ProbabilityLink):
    """The mean is 1 - exp(-exp(η)), the chance of an event whose cumulative hazard is exp(η)."""

    name = "cloglog"
    latent_variance = math.pi**2 / 6
    symmetric = False

    def mean(self, eta: Value) -> Value:
        return -expm1(-_hazard(eta))

    def guess(self, mean: Value) -> Value:
        return log(-log1p(-mean))

    def log_mean(self, eta: Value) -> Value:
        return _log_cloglog(eta)

    def log_complement(self, eta: Value) -> Value:
        return -_hazard(eta)

    def log_slope(self, eta: Value) -> Value:
        return eta - _hazard(eta)


class LogLog(ProbabilityLink):
    """The mirror image of the complementary log-log: the mean is exp(-exp(-η))."""

    name = "loglog"
    latent_variance = math.pi**2 / 6
    symmetric = False

    def mean(self, eta: Value) -> Value:
        return exp(-_hazard(-eta))

    def guess(self, mean: Value) -> Value:
        return -log(-log(mean))

    def log_mean(self, eta: Value) -> Value:
        return -_hazard(-eta)

    def log_complement(self, eta: Value) -> Value:
        return _log_cloglog(-eta)

    def log_slope(self, eta: Value) -> Value:
        return -eta - _hazard(-eta)


@with_slope(lambda eta: 1 / (math.pi * (1 + eta * eta)))
def _cauchy_cdf(eta: Value) -> Value:
    tail = arctan(1 / abs(eta)) / math.pi
    return where(eta < 0, tail, 1 - tail)


class Cauchit(ProbabilityLink):
    """The mean is the Cauchy distribution function at η."""

    name = "cauchit"

    def mean(self, eta: Value) -> Value:
        return _cauchy_cdf(eta)

    def guess(self, mean: Value) -> Value:
        return (mean - 0.5) / (math.pi * mean * (1 - mean))


@dataclass(frozen=True)
class Robit(ProbabilityLink):
    """The link of robust binary regression: the distribution function of Student's t, with scale 1.

    Its heavy tails let a few mislabelled rows stay unexplained instead of bending the fit.

    >>> lf.fit("switch ~ dist", wells, family="binomial", link=lf.Robit(df=4))
    """

    name = "robit"
    df: float = 4

    @property
    def latent_variance(self) -> float:
        return self.df / (self.df - 2) if self.df > 2 else math.nan

    def __post_init__(self) -> None:
        check_positive("Robit's df", self.df)

    def __str__(self) -> str:
        return f"robit with {self.df:g} degrees of freedom"

    def mean(self, eta: Value) -> Value:
        return student_t_cdf(self.df, eta)

    def guess(self, mean: Value) -> Value:
        return ndtri(mean)

    def weight(self, eta: Value) -> Value:
        """The expected precision of a success's latent t variable, which is 1 before the outcome is seen."""
        return student_t_cdf(self.df + 2, eta * math.sqrt(1 + 2 / self.df)) / self.mean(eta)


def check_positive(option: str, value: object) -> None:
    if isinstance(value, bool | str) or not hasattr(value, "__float__") or not 0 < float(value) < math.inf:
        raise OptionError(f"{option} must be a finite number above 0, not {value!r}.")


_FOR_AMOUNTS = Identity, Inverse, InverseSquared, SquareRoot, Log
_FOR_PROBABILITIES = Logit, Probit, ComplementaryLogLog, LogLog, Cauchit, Robit
LINKS: dict[str, Link] = {kind.name: kind() for kind in _FOR_AMOUNTS + _FOR_PROBABILITIES}
