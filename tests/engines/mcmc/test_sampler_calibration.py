"""Simulation-based calibration: a parameter drawn from its prior has a uniform rank among its posterior's draws."""

import numpy as np
import pandas as pd
import pytest
import scipy

import linkfit as lf

REPLICATES = 150
pytestmark = pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")


def poisson(rng):
    truth = {"Intercept": rng.normal(0.5, 0.7), "x": rng.normal(0, 0.5)}
    x = np.linspace(0, 2, 8)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(truth["Intercept"] + truth["x"] * x))})
    return truth, ("y ~ x", data, "poisson"), {"Intercept": lf.Normal(0.5, 0.7), "x": lf.Normal(0, 0.5)}


def ordinal(rng):
    x, y = np.linspace(-1, 2, 20), np.zeros(1)
    while len(set(y)) < 3:  # choosing by the data alone leaves the posterior as it is
        cuts, slope = np.sort(rng.normal(0, 1.5, 2)), rng.normal(0, 1)
        y = np.searchsorted(cuts, slope * x + rng.logistic(size=len(x)))
    truth = {"0|1": cuts[0], "1|2": cuts[1], "x": slope}
    priors = {"cutpoints": lf.Normal(0, 1.5), "coef": lf.Normal(0, 1)}
    return truth, ("y ~ x", pd.DataFrame({"x": x, "y": y}), "ordinal"), priors


def correlated_groups(rng):
    means, sds, correlation = rng.normal(0, 0.7, 2), abs(rng.normal(0, 0.8, 2)), 2 * rng.beta(2, 2) - 1
    effects = rng.multivariate_normal([0, 0], np.outer(sds, sds) * [[1, correlation], [correlation, 1]], 8)
    g, x = np.repeat(np.arange(8), 3), np.tile([-1.0, 0.0, 1.0], 8)
    own = (means + effects)[g]
    data = pd.DataFrame({"g": g, "x": x, "y": rng.binomial(15, scipy.special.expit(own[:, 0] + own[:, 1] * x))})
    names = ["Intercept", "x", "sd(g: Intercept)", "sd(g: x)", "cor(g: Intercept, x)", "g[0]: x"]
    truth = dict(zip(names, [*means, *sds, correlation, effects[0, 1]], strict=True))
    priors = {"Intercept": lf.Normal(0, 0.7), "coef": lf.Normal(0, 0.7), "sd": lf.HalfNormal(0.8), "cor": lf.LKJ(2)}
    return truth, ("cbind(y, 15 - y) ~ x + (1 + x | g)", data, "binomial"), priors


def smallest_pvalue(simulate, distort=lambda priors: priors):
    rng, ranks = np.random.default_rng(7), []
    for seed in range(REPLICATES):
        truth, model, priors = simulate(rng)
        posterior = lf.sample(*model, priors=distort(priors), chains=1, draws=200, target_accept=0.9, seed=seed)
        ranks.append([(posterior.draws[name] < value).sum() for name, value in truth.items()])
    uniform = (np.array(ranks) + rng.random(np.shape(ranks))) / 201
    # Folding makes the test see a posterior that is too wide or too narrow, as well as a shifted one.
    return min(scipy.stats.kstest(each, "uniform").pvalue for each in (*uniform.T, *abs(2 * uniform.T - 1)))


@pytest.mark.parametrize("simulate", [poisson, ordinal, correlated_groups])
def test_ranks_of_the_true_parameters_are_uniform(simulate):
    assert smallest_pvalue(simulate) > 0.001


def test_calibration_notices_the_wrong_prior():
    assert smallest_pvalue(poisson, lambda priors: priors | {"x": lf.Normal(0, 0.15)}) < 0.001
