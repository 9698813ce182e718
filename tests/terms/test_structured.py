"""A covariance among a group's effects is one class, which formulas, engines and model files then know."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.numerics.expressions import sqrt
from linkfit.terms.penalty import Correlation, Spread
from linkfit.terms.structured import StructuredPenalty


class Twins(StructuredPenalty):
    """Two correlated effects with one spread. The root is symmetric, so it is not triangular."""

    function = "twins"

    @classmethod
    def declare(cls, label, effects):
        return Spread(f"sd({label})"), Correlation(f"cor({label})")

    def loadings(self, sd, rho):
        along, across = sd * sqrt(1 + rho) / 2, sd * sqrt(1 - rho) / 2
        return [[along + across, along - across], [along - across, along + across]]


FORMULA = "y ~ x + (1 | g) + twins(0 + x + z | g)"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"g": np.repeat(range(30), 8), "x": rng.normal(size=240), "z": rng.normal(size=240)})
    slopes = rng.normal(size=(30, 2)) + rng.normal(size=(30, 1))
    noise = rng.normal(size=30)[rows["g"]] + rng.normal(size=240)
    return rows.assign(y=(slopes[rows["g"]] * rows[["x", "z"]]).sum(axis=1) + noise)


def test_the_fit_is_the_maximum_of_the_dense_normal_likelihood(data):
    fit, columns = lf.fit(FORMULA, data, method="ml"), data[["x", "z"]].to_numpy()
    together = np.equal.outer(data["g"].to_numpy(), data["g"].to_numpy())

    def loglik(intercept, slope, sd_intercept, sd, rho, sigma):
        slopes = sd**2 * columns @ np.array([[1, rho], [rho, 1]]) @ columns.T
        covariance = together * (sd_intercept**2 + slopes) + sigma**2 * np.eye(len(data))
        root = np.linalg.cholesky(covariance)
        whitened = np.linalg.solve(root, data["y"] - intercept - slope * data["x"])
        return scipy.stats.norm.logpdf(whitened).sum() - np.log(root.diagonal()).sum()

    found = np.array([*fit.coef, *fit.varcomp, fit.aux["sigma"]])
    assert list(fit.varcomp.index) == ["sd(g: Intercept)", "sd(g: twins)", "cor(g: twins)"]
    assert loglik(*found) == pytest.approx(fit.loglik, abs=1e-8)
    assert all(loglik(*found + sign * move) < fit.loglik for move in 1e-3 * np.eye(6) for sign in (-1, 1))


def test_a_loaded_model_predicts_the_same_for_old_and_new_groups(data, tmp_path):
    fit, new = lf.fit(FORMULA, data), pd.DataFrame({"g": [0, 99], "x": 1.0, "z": 2.0})
    loaded = lf.load(fit.save(tmp_path / "twins.lf"))
    assert list(loaded.ranef) == ["g", "twins(g)"]
    assert_allclose(loaded.predict(new, interval="prediction"), fit.predict(new, interval="prediction"))


def test_the_report_takes_no_correlation_for_a_standard_deviation(data):
    sentences = lf.fit(FORMULA, data).presenter().story().sentences
    told = [sentence.partition(" varies by ")[0] for sentence in sentences if "standard deviation of" in sentence]
    assert told == ["The baseline", "The coefficient of x"]


def test_a_dot_leaves_out_the_group(data):
    assert list(lf.fit("y ~ . + twins(0 + x + z | g)", data).coef.index) == ["Intercept", "x", "z"]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("twins(x)", "not a group-level term"),
        ("x:twins(z | g)", "can only be added"),
        ("twins(x + z | g)", "covariance of 2 effects, but .* 'Intercept', 'x'"),
        ("twins(x | g) + twins(z | g)", "two twins"),
    ],
)
def test_a_term_that_is_miswritten_is_explained(data, terms, message):
    with pytest.raises(lf.FormulaError, match=message):
        lf.fit(f"y ~ {terms}", data)
