import numpy as np
import pandas as pd
import pytest
import scipy
from families_and_links import EVERY_LIKELIHOOD
from numpy.testing import assert_allclose

import linkfit as lf

HERDS = "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)"


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_the_size_of_precision_weights_changes_no_coefficient(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=25), "w": rng.uniform(0.5, 2, 25)})
    data["y"] = rng.gamma(20 * data["w"], np.exp(0.3 * data["x"]) / (20 * data["w"]))
    small, large = (
        lf.sample("y ~ x", data.assign(w=data["w"] * size), family, weights="w", seed=1) for size in (1, 1e7)
    )
    assert_allclose(large.se, small.se, rtol=0.08)
    assert_allclose(large.coef, small.coef, atol=0.1 * small.se.max())


def test_draws_from_the_prior_follow_the_priors_that_were_stated():
    priors = {"Intercept": lf.Normal(-1, 0.5), "C(period)": lf.Normal(2, 0.25), "sd": lf.HalfNormal(1)}
    prior = lf.sample(HERDS, lf.datasets.load("cbpp"), "binomial", priors=priors, prior_only=True, seed=1)
    expected = {
        "Intercept": scipy.stats.norm(-1, 0.5),
        "C(period)[T.3]": scipy.stats.norm(2, 0.25),
        "sd(herd: Intercept)": scipy.stats.halfnorm(),
    }
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    for name, distribution in expected.items():
        assert_allclose(distribution.cdf(np.quantile(prior.draws[name], levels)), levels, atol=0.03)
    assert_allclose(np.std(prior.draws["herd[3]"] / prior.draws["sd(herd: Intercept)"]), 1, atol=0.05)
    assert "on the prior alone" in str(prior.summary())
    with pytest.raises(lf.FitError, match="from the prior"):
        prior.loo()


@pytest.mark.filterwarnings("ignore::linkfit.ConvergenceWarning")
@pytest.mark.parametrize("case", [case for case in EVERY_LIKELIHOOD if case.family.link is None], ids=str)
def test_every_family_can_simulate_from_its_prior(case):
    data = case.simulate(rows=60)
    prior = lf.sample(case.formula, data, case.family, prior_only=True, chains=2, draws=100, seed=1)
    assert (prior.se > 2 * lf.sample(case.formula, case.simulate(rows=400), case.family, chains=2, draws=100).se).all()
    assert len(prior.simulate(3, seed=1)) == 60


def test_a_flat_prior_cannot_be_drawn_from():
    with pytest.raises(lf.OptionError, match="flat prior of 'Intercept'"):
        lf.sample("y ~ 1", {"y": [1.0, 2.0, 4.0]}, priors="flat", prior_only=True)


def test_a_coefficient_s_own_prior_wins_over_its_term_s_and_that_over_its_class():
    priors = {"coef": lf.Normal(0, 1), "C(period)": lf.Normal(0, 2), "C(period)[T.4]": lf.Normal(0, 3)}
    formula = "cbind(incidence, size - incidence) ~ C(period) + size"
    posterior = lf.sample(formula, lf.datasets.load("cbpp"), "binomial", priors=priors, seed=1)
    given = dict(posterior.sampling.priors)
    assert [given[name] for name in ("size", "C(period)[T.2]", "C(period)[T.4]")] == [
        f"Normal(0, {scale})" for scale in (1, 2, 3)
    ]
