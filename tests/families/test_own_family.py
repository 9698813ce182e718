"""A family written outside linkfit needs only what its mathematics needs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy

import linkfit as lf
from linkfit.families.parameters import Parameter
from linkfit.numerics.expressions import exp, log
from linkfit.numerics.special import lgamma


@dataclass(frozen=True)
class Weibull(lf.Family):
    """Its first predictor is the log of the scale, and it has no guess of its own."""

    name = "weibull"
    links = ("log",)
    auxiliary = (Parameter("shape", "shape"),)
    mean_follows_link = False

    def loglik(self, y, eta):
        z = exp(eta[1]) * (log(y[0]) - eta[0])
        return eta[1] + z - exp(z) - log(y[0])

    def mean(self, eta):
        return [exp(eta[0] + lgamma(1 + exp(-eta[1])))]

    def variance(self, eta, trials):
        return [exp(2 * eta[0] + lgamma(1 + 2 * exp(-eta[1]))) - self.mean(eta)[0] * self.mean(eta)[0]]


def test_an_auxiliary_parameter_needs_no_guess():
    times = 500 * np.random.default_rng(0).weibull(2, 200)
    fit = lf.fit("time ~ 1", pd.DataFrame({"time": times}), Weibull())
    shape, _, scale = scipy.stats.weibull_min.fit(times, floc=0)
    assert [fit.aux["shape"], np.exp(fit.coef["Intercept"])] == pytest.approx([shape, scale], rel=1e-4)
    centre, lower, upper = fit.predict(interval="confidence").iloc[0]
    assert lower < centre < upper
    assert centre == pytest.approx(scipy.stats.weibull_min.mean(shape, scale=scale), rel=1e-4)
