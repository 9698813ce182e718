"""Whether counts vary more than a fit allows, and how many of them should be 0.

Pearson's X² is χ² only if the expected counts are large. So the default test sums, over rows and categories,

    [(y - m)² - (1 - 2p)(y - m) - m(1 - p)] / (m + 1),

for a count y with expectation m and chance p (0 for a Poisson count). The bracket has mean 0 and is uncorrelated
with y, so that fitting the means hardly changes its distribution. With large counts the sum is X² less its degrees
of freedom, and with small ones it is the score for a variance that exceeds the model's. Its first three cumulants are
known, and it is referred to the shifted and scaled χ² that has them.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from linkfit.design.design import Batch
from linkfit.design.kernel import Kernel, Outputs
from linkfit.engines.covariances import Covariance, leverages
from linkfit.errors import FitError
from linkfit.families.base import Family
from linkfit.families.counts import Poisson
from linkfit.families.proportions import Binomial
from linkfit.inference.estimators.single_level import SingleLevelSolution
from linkfit.inference.estimators.solution import Solution, Statistics
from linkfit.inference.testing.hypotheses import Test, chi_squared
from linkfit.model.likelihood import Likelihood, Row, kernel
from linkfit.numerics.expressions import Value, exp, indicator, log, maximum, total
from linkfit.numerics.floats import TINY
from linkfit.numerics.types import Array

PEARSON = "Pearson's chi-squared"
_SCORE = "score test with exact moments"
_SCALED = "Pearson's, with its variance taken from the rows"
# With fewer parameters than this times the root of the rows, their average leverage can stand for each row's own.
_FEW_PARAMETERS = 0.25
_SYMMETRIC = 1e-4  # a skewness below which the reference is normal
_LEAST_LEVERAGE, _LEAST_LEFT = 1e-8, 1e-12  # keep a leverage inside (0, 1)


class Verdict(NamedTuple):
    """The p-value of a test of overdispersion, and its method. It needs the rows, so a model file keeps it."""

    pvalue: float
    method: str


def shows_spread(family: Family, statistics: Statistics) -> bool:
    """Whether the family fixes a variance that these rows could contradict."""
    if not (family.discrete and family.has_trials):
        return family.discrete
    return family.form.counts and (statistics.grouped_trials or family.estimates_dispersion)


def check_testable(family: Family, statistics: Statistics) -> None:
    if not family.discrete:
        raise FitError(
            f"The {family.name} family estimates its own spread, so it cannot be overdispersed. "
            "To see whether the spread follows the model, use plot('residuals')."
        )
    if not shows_spread(family, statistics):
        raise FitError(
            "Rows of one trial each cannot show overdispersion. If they come in clusters, add a group-level "
            "term such as (1 | g), or sum them into counts with cbind(...)."
        )
    if statistics.df_resid <= 0:
        raise FitError("The model has no residual degrees of freedom, so overdispersion cannot be seen.")


def overdispersion_test(statistics: Statistics, verdict: Verdict | None = None) -> Test:
    """Pearson's statistic and ratio, with the verdict's p-value or else the textbook's."""
    pearson = chi_squared("Overdispersion", statistics.pearson, statistics.df_resid)
    pvalue, method = verdict or (pearson.pvalue, PEARSON)
    return Test(pearson.name, pearson.statistic, pearson.df, pvalue, None, pearson.statistic / pearson.df, method)


def judge_overdispersion(solution: Solution) -> Verdict | None:
    """The test that holds its level for this fit, or None if the rows cannot show overdispersion."""
    problem, statistics = solution.problem, solution.statistics
    if not shows_spread(problem.family, statistics) or statistics.df_resid <= 0:
        return None
    is_surveyed = problem.model.spec.roles.sampling_weights is not None
    inverse = _inverse_for_leverages(solution)
    if not _has_exact_moments(solution) or (inverse is not None and not inverse.has_diagonal):
        return Verdict(_scaled_pearson_pvalue(solution, is_surveyed), _SCALED)
    average = min(statistics.parameters / statistics.nobs, 1.0)
    scores, parameters = _score_kernel(problem.likelihood, is_surveyed), solution.estimate.parameters
    sums = solution.batches.reduce(partial(_with_leverages, scores, problem.likelihood, parameters, inverse, average))
    return Verdict(_three_cumulant_pvalue(*sums), _SCORE)


def _has_exact_moments(solution: Solution) -> bool:
    """Whether each row holds Poisson, binomial or multinomial counts. A weighted quasi-Poisson outcome is a rate."""
    family, statistics = solution.problem.family, solution.statistics
    if isinstance(family, Poisson):
        return not (family.is_quasi and solution.problem.likelihood.weighted)
    is_plain_binomial = isinstance(family, Binomial) and family.classical and not family.constants
    return (is_plain_binomial or family.is_categorical) and statistics.grouped_trials


def _inverse_for_leverages(solution: Solution) -> Covariance | None:
    """The inverse information, if there are so many parameters that each row's own leverage matters."""
    few = _FEW_PARAMETERS * solution.problem.data_summary.nobs**0.5
    return solution.inverse if isinstance(solution, SingleLevelSolution) and solution.covered > few else None


def _with_leverages(
    summed: Kernel, likelihood: Likelihood, parameters: Array, inverse: Covariance | None, average: float, batch: Batch
) -> Array:
    """The totals of a kernel whose extra column is the leverage."""
    hats = average if inverse is None else np.clip(leverages(likelihood, batch, parameters, inverse), 0, None)
    return batch.sums(summed, parameters, (hats,)).totals


def _weight_and_repeats(row: Row, is_surveyed: bool) -> tuple[Value, Value]:
    """A row's weight and frequency. Sampling weights come as frequencies, but make no row occur more often."""
    return (row.weight * row.frequency, 1.0) if is_surveyed else (row.weight, row.frequency)


class _Moments(NamedTuple):
    """A row's term in the statistic, and its cumulants if the means were known."""

    value: Value
    size: Value  # the expectation of its weighted squared residuals
    variance: Value
    smooth_third: Value  # the part of the third cumulant that a χ² variable has too
    lumpy_third: Value  # the part that comes from the counts being few
    count_variance: Value  # of the one count that decides the row, or infinite if there are several


def _power(base: Value, exponent: int) -> Value:
    return math.prod([base] * exponent)


def _poisson_moments(count: Value, mean: Value) -> _Moments:
    weight, gap = 1 / (mean + 1), count - mean
    size = weight * mean
    square = _power(size, 2)
    return _Moments(weight * (gap * gap - count), size, 2 * square, 8 * _power(size, 3), 4 * weight * square, mean)


def _multinomial_moments(shares: Sequence[Value], chances: Sequence[Value], trials: Value) -> _Moments:
    """The term is a sum over ordered pairs of trials, of k = a[x] (x == x') - b[x] - b[x'] for their categories."""
    a = [1 / (trials * p + 1) for p in chances]
    gaps = [trials * (share - p) for share, p in zip(shares, chances, strict=True)]

    def moment(power_of_a: int, power_of_p: int) -> Value:
        return total([_power(weight, power_of_a) * _power(p, power_of_p) for weight, p in zip(a, chances, strict=True)])

    b = [weight * p - moment(1, 2) / 2 for weight, p in zip(a, chances, strict=True)]
    b1, b2, b3 = (total([p * _power(each, power) for each, p in zip(b, chances, strict=True)]) for power in (1, 2, 3))
    categories = zip(a, b, chances, strict=True)
    alike = total([p * p * (_power(w - 2 * each, 3) + 8 * _power(each, 3)) for w, each, p in categories])
    square = moment(2, 2) - 2 * moment(2, 3) + _power(moment(1, 2), 2)
    triangle = moment(3, 3) - 3 * moment(3, 4) + 3 * moment(1, 2) * moment(2, 3) - _power(moment(1, 2), 3)
    terms = zip(a, gaps, chances, strict=True)
    pairs = trials * maximum(trials - 1, 0.0)
    return _Moments(
        value=total([weight * (gap * gap - (1 - 2 * p) * gap - trials * p * (1 - p)) for weight, gap, p in terms]),
        size=trials * (moment(1, 1) - moment(1, 2)),
        variance=2 * pairs * square,
        smooth_third=8 * pairs * (trials - 2) * triangle,
        lumpy_third=4 * pairs * (alike - 2 * b3 - 6 * b1 * b2),
        count_variance=trials * chances[0] * chances[1] if len(chances) == 2 else math.inf,
    )


@kernel(columns=1)
def _score_kernel(likelihood: Likelihood, row: Row, is_surveyed: bool) -> Outputs:
    """The statistic less its mean, its variance, and the two parts of its third cumulant.

    The allowances for fitting are exact for equal rows that share a coefficient, given their total count.
    """
    family = likelihood.family
    seen, means, trials = list(family.observed(row.y)), list(family.mean(row.eta)), family.trials(row.y)
    if family.is_binomial:
        seen, means = [seen[0], 1 - seen[0]], [means[0], 1 - means[0]]
    moments = _multinomial_moments(seen, means, trials) if family.has_trials else _poisson_moments(*seen, *means)
    left = maximum(1 - row.extra[0] / max(len(means) - 1, 1), 0.0)
    # One trial's share in the estimate. Two rows of two trials are the fewest that can show anything.
    share = -maximum((left - 1) / maximum(trials, 1.0), -0.25) if family.has_trials else 0.0
    few_events = maximum(1 - (1 - left) * (1 - share) / maximum(moments.count_variance, TINY), 0.0)
    kept = left * few_events / (_power(1 - share, 2) * (1 - 2 * share) * (1 - 3 * share))
    centred = (moments.value - moments.size * (left / (1 - share) - 1)) * indicator(kept * moments.variance > 0)
    weight, repeats = _weight_and_repeats(row, is_surveyed)
    thirds = [_power(weight, 3) * kept * third for third in (moments.smooth_third, moments.lumpy_third)]
    variance = _power(weight, 2) * kept * moments.variance
    return Outputs([repeats * each for each in (weight * centred, variance, *thirds)])


def _three_cumulant_pvalue(excess: float, variance: float, smooth_third: float, lumpy_third: float) -> float:
    if not variance > 0:
        return 1.0
    # Where events are so rare that the statistic moves in a few jumps, go back by up to half of one.
    jump = max(lumpy_third, 0.0) / variance
    score = (excess - 0.5 * jump * jump**2 / (jump**2 + variance)) / math.sqrt(variance)
    if (skewness := (smooth_third + lumpy_third) / variance**1.5) < _SYMMETRIC:
        return float(scipy.special.ndtr(-score))
    df = 8 / skewness**2
    return float(scipy.special.chdtrc(df, max(df + score * math.sqrt(2 * df), 0.0)))


@kernel()
def _pearson_kernel(likelihood: Likelihood, row: Row, is_surveyed: bool) -> Outputs:
    """The sum of the rows' squared departures from their expected shares of X²."""
    family = likelihood.family
    squares = [value * value for value in family.pearson_residuals(row.y, row.eta)]
    expected = max(len(squares) - 1, 1)
    weight, repeats = _weight_and_repeats(row._replace(weight=1.0), is_surveyed)
    return Outputs([repeats * _power(weight * (row.weight * total(squares) - expected), 2)])


def _scaled_pearson_pvalue(solution: Solution, is_surveyed: bool) -> float:
    """X² against the scaled χ² that has its variance as the rows show it. Large residuals make that cautious."""
    statistics = solution.statistics
    pearson, df = statistics.pearson, statistics.df_resid
    squares = float(solution.total(_pearson_kernel(solution.problem.likelihood, is_surveyed))[0])
    scale = max((squares - (pearson - df) ** 2 / statistics.nobs) / (2 * df), 1.0)
    return float(scipy.special.chdtrc(df / scale, pearson / scale))


def zeros_given_estimates(solution: Solution, level: float = 0.95) -> list[float] | None:
    """The number of zeros, its expectation, its central interval and a two-sided p-value; None with few parameters.

    With many parameters each count pulls its own fitted mean toward itself, so the data have fewer zeros than
    simulations from the fit do. This takes each row's chance of a zero given the estimates instead.
    """
    problem, inverse = solution.problem, _inverse_for_leverages(solution)
    if inverse is None or not inverse.has_diagonal or len(problem.family.modelled) > 1:
        return None
    if not problem.family.mean_follows_link:  # a truncated count has no zeros
        return None
    likelihood, parameters = problem.likelihood, solution.estimate.parameters
    sums = partial(_with_leverages, _zeros_kernel(likelihood), likelihood, parameters, inverse, 0.0)
    observed, expected, variance = solution.batches.reduce(sums).tolist()
    sd = math.sqrt(variance) + TINY
    reach = -float(scipy.special.ndtri((1 - level) / 2)) * sd
    pvalue = 2 * float(scipy.special.ndtr(-max(abs(observed - expected) - 0.5, 0.0) / sd))
    return [observed, expected, max(expected - reach, 0.0), expected + reach, pvalue]


@kernel(columns=1)
def _zeros_kernel(likelihood: Likelihood, row: Row) -> Outputs:
    """The zeros, their mean and variance. For equal Poisson rows of leverage h and total N, P(0) is (1 - h) ** N."""
    family = likelihood.family
    trials = family.trials(row.y)
    log_chance = likelihood.pointwise(row._replace(y=[0.0, trials][: len(row.y)], weight=1.0))
    hat = maximum(row.extra[0], _LEAST_LEVERAGE)
    stretch = -log(maximum(1 - hat, _LEAST_LEFT)) / hat - 1
    chance = exp(log_chance * (1 + stretch * (1 - 1 / trials if family.has_trials else 1.0)))
    return Outputs([row.frequency * each for each in (1 - indicator(row.y[0] > 0), chance, chance * (1 - chance))])
