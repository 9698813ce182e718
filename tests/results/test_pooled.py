"""Rubin's rules."""

import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES
from numpy.testing import assert_allclose

import linkfit as lf


def copies(case):
    data, rng = case.simulate(group_sd=0.6), np.random.default_rng(0)
    return [data.assign(x=data["x"].where(data.index % 4 > 0, rng.uniform(-1.5, 1.5, len(data)))) for _ in range(4)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gaussian-identity", {"terms": "I(x + 1e5) + f"}),
        ("gaussian-identity", {"terms": "x + f + (1 | g)"}),
        ("negbin-log", {"cluster": "g"}),
        ("ordinal-logit", {}),
        ("multinomial-logit", {}),
    ],
)
def test_the_variance_is_that_within_the_imputations_plus_that_between(name, options):
    fits = [CASES[name].fit(data, **options) for data in copies(CASES[name])]
    pooled, estimates = lf.pool(fits), pd.DataFrame([fit.coef for fit in fits])
    assert_allclose(pooled.coef, estimates.mean())
    assert_allclose(pooled.se**2, np.mean([fit.se**2 for fit in fits], axis=0) + 1.25 * estimates.var(), rtol=1e-5)
    assert (pooled.df < np.minimum(np.mean([fit.df for fit in fits], axis=0), fits[0].df_resid)).all()
    assert pooled.tidy()["fmi"].between(0, 1).all()
    assert "4 imputations" in pooled.summary()
    assert "AIC" not in str(lf.table(pooled))


def test_pooled_means_are_the_means_of_the_fits():
    case = CASES["gaussian-identity"]
    stacked = pd.concat(copies(case), keys=range(4), names=["copy"]).reset_index("copy")
    pooled = lf.pool(lf.fit_each("y ~ x + f", stacked, by="copy"))
    expected = np.mean([fit.means("f", at={"x": 0.5})["estimate"] for fit in pooled.fits], axis=0)
    assert_allclose(pooled.means("f", at={"x": 0.5})["estimate"], expected)


@pytest.mark.parametrize(
    ("terms", "rows", "message"),
    [(["x", "z"], 200, "formula"), (["x", "x"], 150, "number of rows"), (["ns(x, df=3)"] * 2, 200, "knots=")],
)
def test_fits_of_different_things_are_refused(terms, rows, message):
    case = CASES["poisson-log"]
    first, second, *_ = copies(case)
    with pytest.raises(lf.FitError, match=message):
        lf.pool([case.fit(first, terms[0]), case.fit(second[:rows], terms[1])])


@pytest.mark.filterwarnings("ignore::linkfit.BoundaryWarning")
def test_a_correlation_is_pooled_over_the_imputations_that_have_one():
    rng, time, g = np.random.default_rng(0), np.tile(np.arange(10), 20), np.repeat(np.arange(20), 10)
    outcomes = [rng.poisson(np.exp(2 + np.sin(time / 2 + g))), rng.binomial(10, 0.7, 200)]
    fits = [lf.fit("y ~ ar1(time | g)", {"y": y, "time": time, "g": g}, "poisson") for y in outcomes]
    assert fits[1].varcomp.isna().tolist() == [False, True]
    pooled = lf.pool(fits)
    assert_allclose(pooled.varcomp, fits[0].varcomp * [0.5, 1])
    assert np.isfinite(pooled.predict({"time": [3], "g": [2]})).all()


def test_pooled_estimates_are_saved_and_reported(tmp_path):
    case = CASES["negbin-log"]
    pooled = lf.pool([case.fit(data) for data in copies(case)])
    loaded = lf.load(pooled.save(tmp_path / "pooled.lf"))
    assert_allclose(loaded.tidy(), pooled.tidy())
    assert "pooled over 4 imputations" in loaded.report(tmp_path / "page.html").read_text("utf-8")
