"""The special functions and their derivatives, against SciPy's, far into the tails."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from linkfit.numerics import special
from linkfit.numerics.calculus import gradient
from linkfit.numerics.expressions import inputs
from linkfit.numerics.tape import Tape

sp, stats = scipy.special, scipy.stats
POSITIVE = np.geomspace(1e-9, 1e12, 85)
REAL = np.concatenate([-np.geomspace(1e-9, 35, 60), np.geomspace(1e-9, 35, 60)])
FAR = np.concatenate([REAL, [-700.0, -300.0, 300.0, 700.0]])

# Each function, where to try it, its value and its slope.
FUNCTIONS = {
    "expit": (special.expit, FAR, sp.expit, stats.logistic.pdf),
    "softplus": (special.softplus, FAR, lambda x: np.logaddexp(0, x), sp.expit),
    "log1mexp": (special.log1mexp, -FAR[FAR > 0], lambda x: stats.expon.logcdf(-x), lambda x: -1 / np.expm1(-x)),
    "ndtr": (special.ndtr, REAL, sp.ndtr, stats.norm.pdf),
    "log_ndtr": (special.log_ndtr, REAL, sp.log_ndtr, lambda x: np.exp(stats.norm.logpdf(x) - sp.log_ndtr(x))),
    "student_t_cdf": (lambda x: special.student_t_cdf(4.0, x), FAR, stats.t(4).cdf, stats.t(4).pdf),
    "lgamma": (special.lgamma, POSITIVE, sp.gammaln, sp.digamma),
}


def value_and_slope(function, x):
    symbols = inputs(1)
    value = function(symbols[0])
    return Tape(symbols, [value, *gradient(value, symbols)])(x)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_and_slope_keep_their_digits(name):
    function, x, value, slope = FUNCTIONS[name]
    found = value_and_slope(function, x)
    floor = 1e-14 * (name == "lgamma")  # it and its slope cross 0
    assert_allclose(found[0], value(x), rtol=1e-12, atol=floor)
    assert_allclose(found[1], slope(x), rtol=1e-11, atol=floor)


@pytest.mark.parametrize("count", [0, 1, 7, 250])
def test_a_rising_factorial_does_not_cancel_as_its_start_grows(count):
    steps = np.arange(count)[:, None]
    value, slope = value_and_slope(lambda start: special.log_rising(start, float(count)), POSITIVE)
    assert_allclose(value, np.log1p(steps / POSITIVE).sum(axis=0), rtol=1e-12, atol=1e-13 * (count + 1))
    in_logarithm = -(steps / (steps + POSITIVE)).sum(axis=0)
    assert_allclose(slope * POSITIVE, in_logarithm, rtol=1e-10, atol=1e-13 * (count + 1))


def test_logsumexp_does_not_overflow():
    value, slope = value_and_slope(lambda x: special.logsumexp([x, 2 * x, 0.0]), 10 * FAR)
    terms = np.multiply.outer([1, 2, 0], 10 * FAR)
    assert_allclose(value, sp.logsumexp(terms, axis=0), rtol=1e-14, atol=1e-15)
    assert_allclose(slope, [1, 2, 0] @ sp.softmax(terms, axis=0), rtol=1e-13, atol=1e-300)
