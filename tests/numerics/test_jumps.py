"""The compound Poisson series, in NumPy and compiled, from one jump to many millions."""

import itertools

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from linkfit.design.compiled.plan import CompiledPass
from linkfit.design.design import Design
from linkfit.design.kernel import Kernel, Outputs
from linkfit.design.matrix import Matrix, Piece
from linkfit.numerics.calculus import derivative
from linkfit.numerics.expressions import inputs
from linkfit.numerics.jump_density import log_jump_density
from linkfit.numerics.tape import Tape

POWERS = [1.001, 1.02, 1.3, 1.5, 1.9, 1.999]
LOG_RATES = np.log([1e-30, 1e-3, 0.4, 1.0, 2.5, 17.0, 120.0, 400.0, 3e3, 2e5])


def log_shape_of(power):
    return np.log((2 - power) / (power - 1))


def derivatives(variables):
    """The density and each of its derivatives up to the third, by the variables that they are in."""
    found = {(): log_jump_density(*variables)}
    for order in (1, 2, 3):
        for key in itertools.combinations_with_replacement((0, 1), order):
            found[key] = derivative(found[key[:-1]], variables[key[-1]])
    return found


@pytest.mark.parametrize("power", POWERS)
def test_the_density_is_the_sum_over_every_number_of_jumps(power):
    shape = np.exp(log_shape_of(power))
    for rate in np.exp(LOG_RATES):
        j, mean = np.arange(max(int(rate - 12 * rate**0.5), 1), rate + 12 * rate**0.5 + 60), rate * shape
        terms = scipy.stats.poisson.logpmf(j, rate) + scipy.stats.gamma.logpdf(mean, j * shape)
        tolerance = 3e-9 if rate * (1 + shape) > 1e4 else 1e-13 + 1e-14 * rate * (1 + shape)
        found = log_jump_density(np.log(rate), log_shape_of(power))
        assert found == pytest.approx(
            scipy.special.logsumexp(terms) + np.log(mean), abs=tolerance + 1e-14 * rate * shape, rel=1e-13
        )


@pytest.mark.parametrize("power", POWERS[1:])
def test_each_derivative_is_the_slope_of_the_one_before(power):
    variables = inputs(2)
    found = derivatives(variables)
    tape, at = Tape(variables, list(found.values())), (LOG_RATES[:8], log_shape_of(power))
    centre = dict(zip(found, tape(*at), strict=True))
    for k, step in enumerate(1e-5 * np.eye(2)):
        above, below = (dict(zip(found, tape(at[0] + s[0], at[1] + s[1]), strict=True)) for s in (step, -step))
        for key in (key for key in found if len(key) < 3):
            assert_allclose((above[key] - below[key]) / 2e-5, centre[tuple(sorted((*key, k)))], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("power", POWERS)
def test_the_series_meets_its_normal_limit(power):
    log_shape = log_shape_of(power)
    border = max(np.log(1e4) - np.logaddexp(0, log_shape), np.log(2) + np.logaddexp(0, log_shape))
    below, above = log_jump_density(border + np.array([-1e-10, 1e-10]), log_shape)
    assert above == pytest.approx(below, abs=3e-9)


@pytest.mark.parametrize("shapes", [*map(log_shape_of, POWERS), np.linspace(-3, 3, len(LOG_RATES) + 1)], ids=range(7))
def test_compiled_and_numpy_series_agree(shapes, monkeypatch):
    kernel = Kernel(lambda _, columns: Outputs(rows=list(derivatives(columns).values())), 1, 2)
    columns = [np.append(LOG_RATES[:-1], [-np.inf, 1.0]), shapes if np.ndim(shapes) else float(shapes)]

    def run():
        return np.array(Design([Matrix(len(columns[0]), [Piece()])]).sums(kernel, np.zeros(1), columns).rows)

    plain = run()
    monkeypatch.setattr(Design, "_runner", lambda *_: CompiledPass)
    # A third derivative is a small difference of averages as large as this.
    sizes = (np.exp(columns[0]) * (1 + np.exp(shapes))) ** 1.5 + 1e-4 * (
        abs(np.nan_to_num(columns[0], neginf=0)) * np.exp(shapes)
    ) ** 3
    for found, expected, size in zip(run().T, plain.T, sizes, strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9 + 1e-11 * size)
