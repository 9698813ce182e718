"""R-hat, effective sizes and Pareto smoothing, against ArviZ."""

import numpy as np
import pytest
import scipy
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from linkfit.inference.checking.loo import smoothed
from linkfit.inference.checking.mixing import mixing


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(-0.5, 0.9), st.floats(0, 0.1), st.integers(300, 700), st.booleans())
def test_rhat_and_ess_agree_with_arviz(memory, offset, length, ties):
    noise = np.random.default_rng(length).standard_t(3, (4, length))
    draws = scipy.signal.lfilter([1], [1, -memory], noise) + offset * np.arange(4)[:, None]
    draws = draws.round(1) if ties else draws
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    rhat, *sizes = mixing(draws[None])[0]
    assert rhat == pytest.approx(array_stats.rhat(draws), rel=1e-6)
    assert_allclose(sizes, [array_stats.ess(draws), tail], rtol=0.01)


def test_pareto_smoothing_agrees_with_arviz():
    # With a square number of draws, programs do not differ in how they round the tail's length.
    logliks = -0.5 * (np.random.default_rng(0).normal(size=(6, 45**2)) * np.linspace(0.1, 1, 6)[:, None] + 1) ** 2
    log_weights, k = array_stats.psislw(logliks)
    held_out, own_k, _ = smoothed(logliks)
    assert_allclose(own_k, k, atol=1e-6)
    assert_allclose(held_out, scipy.special.logsumexp(log_weights + logliks, axis=1), rtol=1e-6)
