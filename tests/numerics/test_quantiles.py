import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from linkfit.numerics.quantiles import quantiles

SIZES = np.array([0.02, 0.7, 3, 250, 1e7])
KINDS = {
    "gamma": (stats.gamma, 0.0),
    "t": (lambda size: stats.t(0.5 + size), -np.inf),
    "poisson": (stats.poisson, 0.0),
    "negbin": (lambda size: stats.nbinom(0.1, 0.1 / (0.1 + size)), 0.0),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("level", "start", "spread"), [(0.025, 1e5, 1e-3), (0.5, 1, 1), (0.999, -30, np.nan)])
def test_quantiles_are_found_from_any_start(kind, level, start, spread):
    family, least = KINDS[kind]
    discrete = kind in ("poisson", "negbin")
    found = quantiles(
        lambda y, at: family(SIZES[at]).cdf(y), level, np.full(5, start), spread, least=least, discrete=discrete
    )
    assert_allclose(found, family(SIZES).ppf(level), rtol=1e-8, atol=1e-15)


def test_a_near_start_needs_few_values_and_a_missing_one_none():
    asked = []

    def cdf(values, which):
        asked.append(which)
        return stats.gamma(3).cdf(values)

    exact = stats.gamma(3).ppf(0.975)
    assert_allclose(quantiles(cdf, 0.975, np.array([np.nan, 1.001 * exact]), 1.7, least=0.0), [np.nan, exact])
    assert len(asked) <= 6
    assert all(list(which) == [1] for which in asked)
