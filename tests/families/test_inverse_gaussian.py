"""The inverse Gaussian family gives the numbers of R's glm."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linkfit as lf

TREES = Path(__file__).parents[1] / "reference" / "data" / "trees.csv"
# glm(Height ~ log(Girth), inverse.gaussian(link), trees, weights = rep(c(1, 2, 0.5), length = 31), epsilon = 1e-14):
# the slope, its standard error, the deviance, the dispersion and AIC.
FROM_R = {
    "log": (0.1888859268, 0.06095199571, 0.002719783953, 9.125155406e-05, 233.2430007),
    "inverse_squared": (-6.477324102e-05, 2.112609823e-05, 0.002731930153, 9.183695857e-05, 233.4034141),
    "inverse": (-0.002473401927, 0.0008037758835, 0.002726296193, 9.156161257e-05, 233.329096),
    "identity": (14.42111177, 4.603772927, 0.002712377175, 9.090489858e-05, 233.1448283),
}


@pytest.mark.parametrize("link", lf.InverseGaussian.links)
def test_a_weighted_fit_is_that_of_r(link):
    trees = lf.read(TREES).assign(w=np.resize([1, 2, 0.5], 31))
    fit = lf.fit("Height ~ log(Girth)", trees, "inverse_gaussian", link, weights="w")
    assert_allclose((fit.coef.iloc[1], fit.se.iloc[1], fit.deviance, fit.dispersion, fit.aic), FROM_R[link], rtol=1e-6)


def test_the_default_priors_follow_the_outcomes_units():
    feet, inches = (lf.sample(f"I({k} * Height) ~ Girth", TREES, "inverse_gaussian", seed=1) for k in (1, 12))
    assert_allclose(feet.coef["Girth"], inches.coef["Girth"], rtol=0.05)
    assert_allclose(feet.draws["sigma"].mean(), inches.draws["sigma"].mean() * np.sqrt(12), rtol=0.02)


def test_flat_priors_are_refused_where_the_likelihood_levels_off():
    with pytest.raises(lf.FitError, match="improper: as the mean grows"):
        lf.sample("Height ~ Girth", TREES, "inverse_gaussian", priors="flat")


def test_an_outcome_of_zero_is_refused():
    with pytest.raises(lf.DataError, match="must be above 0"):
        lf.fit("y ~ 1", {"y": [1.0, 0.0, 2.0]}, "inverse_gaussian")


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_weights_are_precisions_with_group_terms_too(family):
    rng = np.random.default_rng(0)
    x, g, claims = rng.normal(size=200), np.arange(200) % 10, rng.integers(5, 60, 200)
    mean = np.exp(0.3 * x + rng.normal(0, 0.3, 10)[g])
    data = {"x": x, "g": g, "claims": claims, "more": 100 * claims, "y": rng.gamma(claims, mean / claims)}
    fit, scaled = (lf.fit("y ~ x + (1 | g)", data, family, weights=name) for name in ("claims", "more"))
    assert_allclose(scaled.se, fit.se, rtol=1e-4)
    assert fit.se["x"] == pytest.approx(lf.fit("y ~ x + C(g)", data, family, weights="claims").se["x"], rel=0.1)
