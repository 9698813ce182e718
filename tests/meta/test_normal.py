import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from linkfit.meta.clustered import ClusteredModel
from linkfit.meta.normal import NormalModel

each_model = settings(max_examples=30, derandomize=True, deadline=None)


@st.composite
def models(draw):
    """Errors over several powers of ten and effects with heavy tails, which together make several peaks."""
    rng, count = np.random.default_rng(draw(st.integers(0, 2**32 - 1))), draw(st.integers(4, 15))
    variances = 10 ** rng.uniform(-4, 1, count)
    columns = np.vstack([np.ones(count), rng.normal(size=(draw(st.integers(0, 2)), count))])
    return NormalModel(np.sqrt(variances) * rng.standard_t(1.5, count), variances, columns)


def dense_loglik(model, covariance, restricted):
    x, y, precision = model.columns.T, model.effects, np.linalg.inv(covariance)
    information = x.T @ precision @ x
    residuals = y - x @ np.linalg.solve(information, x.T @ precision @ y)
    value = scipy.stats.multivariate_normal(cov=covariance).logpdf(residuals)
    return value + restricted * 0.5 * (len(information) * np.log(2 * np.pi) - np.linalg.slogdet(information)[1])


@each_model
@given(models(), st.booleans())
def test_no_spread_has_a_higher_likelihood_than_the_one_found(model, restricted):
    grid = np.append(0, np.geomspace(1e-8, 1e6, 1500))
    assert model.loglik(model.maximum(restricted), restricted) >= model.loglik(grid, restricted).max() - 1e-9


@each_model
@given(models(), st.booleans())
def test_the_likelihoods_are_those_of_the_dense_covariance(model, restricted):
    clusters = np.arange(len(model.effects)) % 3
    within = np.diag(model.variances + 0.2)
    assert model.loglik(0.2, restricted) == pytest.approx(dense_loglik(model, within, restricted))
    shared = within + 0.7 * np.equal.outer(clusters, clusters)
    clustered = ClusteredModel(model, clusters, restricted)
    assert clustered.loglik(0.7, 0.2) == pytest.approx(dense_loglik(model, shared, restricted))


@each_model
@given(models(), st.sampled_from(["reml", "ml", "dl", "pm"]))
def test_a_change_of_unit_only_rescales_the_spread(model, method):
    scaled = NormalModel(1e5 * model.effects, 1e10 * model.variances, model.columns)
    assert scaled.tau2(method) == pytest.approx(1e10 * model.tau2(method), rel=1e-6)


@each_model
@given(models())
def test_the_q_profile_holds_paule_and_mandels_estimate(model):
    lower, upper = model.q_profile(0.95)
    assert lower <= model.tau2("pm") <= upper
    if upper:
        assert model.project(upper).q == pytest.approx(scipy.stats.chi2.ppf(0.025, model.df))


def test_the_limits_of_the_total_variance_are_where_its_profile_falls_by_half_of_chi_squared():
    rng, clusters = np.random.default_rng(1), np.arange(40) // 4
    studies = NormalModel.plain(rng.normal(rng.normal(size=10)[clusters], 0.6), np.full(40, 0.1))
    model = ClusteredModel(studies, clusters, restricted=True)
    top = scipy.optimize.minimize(lambda x: -model.loglik(*x**2), [1, 1], tol=1e-10)
    shares = np.linspace(0, 1, 400)
    drops = [
        -top.fun - max(model.loglik(share * total, (1 - share) * total) for share in shares)
        for total in model.total_limits(*top.x**2, 0.95)
    ]
    assert_allclose(drops, scipy.stats.chi2.ppf(0.95, 1) / 2, rtol=2e-3)
