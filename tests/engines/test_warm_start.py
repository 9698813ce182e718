"""A large fit steers by gradients, sums its information once, and loses no digit for it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linkfit as lf
from linkfit.design.design import Design


def simulated(rows, columns, categories):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    utilities = x @ rng.normal(0, 0.7 / np.sqrt(columns), (columns, categories)) + rng.gumbel(size=(rows, categories))
    return pd.DataFrame(x).add_prefix("x").assign(y=utilities.argmax(axis=1))


def plain_newton(monkeypatch, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr("linkfit.engines.warm_start.is_large", lambda problem: False)
        patch.setattr("linkfit.model.problem._SAMPLE_ROWS", 10**9)
        return lf.fit(*arguments)


@pytest.mark.parametrize(
    ("family", "shape", "passes"),
    [("binomial", (7_000, 400, 2), 2), ("multinomial", (50_000, 7, 12), 2), ("binomial", (160_000, 60, 2), 1)],
    ids=["by the Gram matrix", "by a thin sample", "by the sample's fit"],
)
def test_the_information_of_all_the_rows_is_summed_once_beside_any_gram_matrix(monkeypatch, family, shape, passes):
    data, sums, summed = simulated(*shape), Design.sums, []
    expected = plain_newton(monkeypatch, "y ~ .", data, family)

    def counted(design, kernel, *arguments, **options):
        summed.append(kernel.has_matrix and design.rows == len(data))
        return sums(design, kernel, *arguments, **options)

    monkeypatch.setattr(Design, "sums", counted)
    fit = lf.fit("y ~ .", data, family)
    assert sum(summed) == passes
    assert_allclose(fit.coef, expected.coef, rtol=1e-9, atol=1e-12)
    assert_allclose(fit.se, expected.se, rtol=2e-8)


def test_steering_by_gradients_does_not_hide_separation(monkeypatch):
    data = simulated(7_000, 400, 2)
    data["x0"] = 1.0 * (data.index.isin(data.index[data["y"] == 1][:3]))
    with pytest.warns(lf.SeparationWarning):
        fit, expected = lf.fit("y ~ .", data, "binomial"), plain_newton(monkeypatch, "y ~ .", data, "binomial")
    assert fit.separated == ["x0"]
    assert_allclose(fit.coef, expected.coef, atol=1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_large_linear_model_takes_one_step(monkeypatch, weights):
    data, rng = simulated(160_000, 8, 2), np.random.default_rng(1)
    data = data.assign(y=1e4 + data["x0"] + rng.normal(size=len(data)), w=rng.lognormal(size=len(data)))
    sums, passes = Design.sums, []

    def counted(design, kernel, *arguments, **options):
        passes.append(bool(kernel.vector) and design.rows == len(data))
        return sums(design, kernel, *arguments, **options)

    monkeypatch.setattr(Design, "sums", counted)
    fit = lf.fit("y ~ . - w", data, weights=weights)
    root = np.sqrt(data[weights].to_numpy() if weights else np.ones(len(data)))
    x = np.column_stack([np.ones(len(data)), data.filter(like="x")]) * root[:, None]
    assert sum(passes) == 1
    assert_allclose(fit.coef, np.linalg.lstsq(x, data["y"] * root)[0], rtol=1e-12, atol=1e-10)
