"""The hand-written functions of the compiled interpreter, against NumPy's and SciPy's."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp

from linkfit.design.compiled.plan import CompiledPass
from linkfit.design.kernel import Kernel, Outputs
from linkfit.design.matrix import Matrix
from linkfit.numerics import expressions

RNG = np.random.default_rng(0)
POSITIVE = np.concatenate([2.0 ** RNG.uniform(-1074, 1024, 20_000), RNG.uniform(0.5, 2, 20_000)])
TINY = 10.0 ** RNG.uniform(-300, 0, 10_000) * RNG.choice([-1, 1], 10_000)
EXPONENTS = np.concatenate([RNG.uniform(-745, 709.7, 20_000), RNG.uniform(-1, 1, 20_000), TINY])
ARGUMENTS = {"exp": EXPONENTS, "expm1": EXPONENTS, "log": POSITIVE, "log1p": np.concatenate([POSITIVE, TINY])}


def compiled(name, x):
    kernel = Kernel(lambda _, data: Outputs(rows=[getattr(expressions, name)(data[0])]), 1, 1)
    return CompiledPass(kernel, [Matrix(len(x))], [])(np.empty(0), [0.0], [x])[1][0]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_they_are_right_to_the_last_few_bits_over_the_whole_range(name):
    x = ARGUMENTS[name]
    assert_array_max_ulp(compiled(name, x), getattr(np, name)(x), maxulp=4)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_they_overflow_underflow_and_pass_on_nan_as_numpy_does(name):
    x = np.array([0.0, np.inf, -np.inf, np.nan, -1e300, -800.0])
    x = np.append(x, [710.0, 1e300] if name.startswith("exp") else [-1.0, -2.0])
    with np.errstate(all="ignore"):
        assert_array_equal(compiled(name, x), getattr(np, name)(x))


def test_erfcx_has_fifteen_digits_from_0_to_infinity():
    x = np.concatenate([POSITIVE[POSITIVE < 1e300], RNG.uniform(0, 30, 20_000), [0.0, np.inf, np.nan]])
    assert_allclose(compiled("erfcx", x), scipy.special.erfcx(x), rtol=5e-15)
