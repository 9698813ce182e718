"""Each family's likelihood is the one it claims, and every derivative of it is exact."""

import numpy as np
import pytest
import scipy
from families_and_links import EVERY_FAMILY, EVERY_FAMILY_AND_LINK, EVERY_LIKELIHOOD
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.data.sources import open_data
from linkfit.engines.laplace.fitting import groups_of
from linkfit.engines.laplace.marginal import Marginal
from linkfit.engines.laplace.restricted import RestrictedMarginal
from linkfit.families.parameters import Location
from linkfit.model.problem import Problem
from linkfit.model.specification import Roles, Specification
from linkfit.numerics.calculus import derivative
from linkfit.numerics.expressions import inputs
from linkfit.numerics.tape import Tape

# Beyond these, a probability underflows.
SHORTER_TAILS = {"multinomial-probit": 4, "betabinomial-probit-counts": 15, "beta-probit": 10}
WITH_DISTRIBUTION = [case for case in EVERY_FAMILY_AND_LINK if case.has_likelihood and not case.is_categorical]


@pytest.mark.parametrize("case", EVERY_FAMILY_AND_LINK, ids=str)
def test_each_derivative_is_the_slope_of_the_one_before(case):
    fit = case.fit(case.simulate(rows=100))
    (batch,) = fit.problem.batches
    y, fitted = batch.data[:-2], batch.design.predictors(fit.estimate.parameters)
    family, curve = fit.family, fit.family.curve
    eta, outcome = inputs(len(fitted)), inputs(len(y))
    tapes = []
    for variable in eta:
        chain = [family.loglik(outcome, eta)]
        for _ in range(3):
            chain.append(derivative(chain[-1], variable))
        tapes.append(Tape([*eta, *outcome], chain))
    has_edge = not curve.reaches_zero or fit.problem.likelihood.has_edge
    reach = 0.01 if has_edge else 4 if "loglog" in curve.name else SHORTER_TAILS.get(str(case), 30)
    last_mean = max(j for j, part in enumerate(family.modelled) if isinstance(part, Location))

    @settings(max_examples=12, derandomize=True, deadline=None, database=None)
    @given(st.floats(-reach, reach))
    def check(shift):
        at = [value + shift * (j == last_mean) for j, value in enumerate(fitted)]
        for j, tape in enumerate(tapes):
            with np.errstate(all="ignore"):
                below, centre, above = (
                    np.array(np.broadcast_arrays(*tape(*at[:j], at[j] + step, *at[j + 1 :], *y)))
                    for step in (-1e-5, 0, 1e-5)
                )
            rounding = 1e-9 * (1 + abs(centre[:-1]))
            assert (abs((above - below)[:-1] / 2e-5 - centre[1:]) <= 1e-4 * abs(centre[1:]) + 100 * rounding).all()

    check()


@pytest.mark.parametrize("case", WITH_DISTRIBUTION, ids=str)
def test_the_log_likelihood_is_that_of_scipys_distribution(case):
    data = case.simulate()
    fit = case.fit(data)
    (batch,) = fit.problem.batches
    eta = batch.design.predictors(fit.estimate.parameters)
    own = fit.family.distribution(eta, fit.family.trials(batch.data[:-2]), 1.0)
    y, family = data["y"].to_numpy(), fit.family
    if family.has_zero_mass:
        logs = np.log(
            np.where(y > 0, (own.cdf(y * (1 + 1e-5)) - own.cdf(y * (1 - 1e-5))) / (2e-5 * y + (y == 0)), own.cdf(y))
        )
    else:
        logs = np.log(own.cdf(y) - own.cdf(y - 1)) if family.discrete else own.logpdf(y)
    assert fit.log_score(data) == pytest.approx(logs.mean(), rel=1e-7)


def test_a_weighted_zero_inflated_fit_with_offsets_is_the_maximum_of_its_likelihood():
    case = next(case for case in EVERY_FAMILY if str(case) == "zero_inflated-negbin")
    data = case.simulate(400).assign(o=lambda d: d["z"] / 5, w=lambda d: 1 + d["g"] % 3)
    fit = lf.fit("y ~ x + offset(o)", data, lf.ZeroInflated("negbin", zero="x + offset(o)"), weights="w")

    def loglik(b):
        mean, theta = np.exp(b[0] + b[1] * data["x"] + data["o"]), np.exp(b[4])
        zero = scipy.special.expit(b[2] + b[3] * data["x"] + data["o"])
        counted = scipy.stats.nbinom.pmf(data["y"], theta, theta / (theta + mean))
        return data["w"] @ np.log(zero * (data["y"] == 0) + (1 - zero) * counted)

    found = np.append(fit.coef, np.log(fit.aux["theta"]))
    steps = 1e-4 * np.eye(5)
    hessian = [[(slopes(loglik, found + a) - slopes(loglik, found - a)) / 2e-4] for a in steps]
    assert fit.loglik == pytest.approx(loglik(found))
    assert_allclose(slopes(loglik, found), 0, atol=1e-4)
    assert_allclose(fit.se, np.sqrt(np.linalg.inv(-np.squeeze(hessian)).diagonal()[:4]), rtol=1e-3)


def slopes(function, at, step=1e-5):
    return np.array([(function(at + move) - function(at - move)) / (2 * step) for move in step * np.eye(len(at))])


def assert_gradient_is_exact(case, terms, points=1, restricted=False):
    data = case.simulate(rows=120, group_sd=0.6, groups=8).assign(h=np.arange(120) % 5)
    problem = problem_of(case, f"x + {terms}", data)
    parts = (problem.likelihood, problem.batches.part, groups_of(problem))
    marginal = RestrictedMarginal(*parts, None, np.arange(2)) if restricted else Marginal(*parts)
    marginal.use_points(points)
    marginal.tolerance = 1e-18  # of the modes, whose error the differences would magnify
    entries = np.random.default_rng(0).uniform(0.1, 0.4, sum(group.penalty.size for group in marginal.groups))
    at = np.append(problem.identified.solution, entries)
    assert_allclose(marginal(at)[1], slopes(lambda x: marginal(x)[0], at, 1e-4), rtol=1e-4, atol=1e-4)


def problem_of(case, terms, data):
    spec = Specification.read(f"{case.outcome} ~ {terms}", case.family, Roles(), list(data))
    return Problem.read(spec, open_data(data).tables(spec.columns()))


@pytest.mark.parametrize(("terms", "points"), [("(1 + x | g) + (1 | h)", 1), ("(1 | g)", 5), ("(1 + x | g)", 3)])
@pytest.mark.parametrize("case", EVERY_LIKELIHOOD, ids=str)
def test_the_multilevel_gradient_equals_finite_differences(case, terms, points):
    assert_gradient_is_exact(case, terms, points)


def test_the_restricted_gradient_equals_finite_differences():
    assert_gradient_is_exact(EVERY_FAMILY[0], "(1 + x | g) + (1 | h)", restricted=True)
