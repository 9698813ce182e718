"""Firth's method under links whose means have an edge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linkfit as lf


def test_a_group_of_only_events_has_a_risk_of_one_under_the_log_link():
    data = {"f": ["a", "b"], "k": [3, 10], "n": [10, 10]}
    with pytest.warns(lf.BoundaryWarning, match="edge"):
        fit = lf.fit("cbind(k, n - k) ~ f", data, "binomial", "log", method="firth")
    # A saturated row has leverage 1, and the log link's adjustment adds half an event to it.
    assert_allclose(fit.predict(), [3.5 / 10.5, 1], atol=1e-6)


def test_the_identity_link_has_no_bias_to_reduce_even_on_the_edge():
    x = np.linspace(0, 1, 40)
    data = {"x": x, "y": np.random.default_rng(0).poisson(6 * x**3)}
    with pytest.warns(lf.BoundaryWarning, match="edge"):
        firth, plain = (lf.fit("y ~ x", data, "poisson", "identity", method=name) for name in ("firth", "ml"))
    assert_allclose(firth.coef, plain.coef, atol=1e-5)
