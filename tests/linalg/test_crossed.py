"""Several huge factors. With the thresholds lowered, small fits take that path, and must equal the dense one."""

import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES, EVERY_FAMILY
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.linalg.crossed import CrossedSolver

TERMS = "x + f + C(a) + C(b) + C(c)"


@contextmanager
def all_factors_huge():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("linkfit.design.crossed.is_huge", lambda levels, size: True)
        patch.setattr("linkfit.design.crossed._CROSSED_FROM", 1)
        patch.setattr("linkfit.design.crossed._FEWEST_LEVELS", 4)
        patch.setattr("linkfit.design.design._EXPANDED_NUMBERS", -1)
        yield


def both_ways(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.SeparationWarning)
        dense = lf.fit(*arguments, **options)
        with all_factors_huge():
            crossed = lf.fit(*arguments, **options)
            crossed.summary()
    assert isinstance(crossed.estimate.covariance.solver, CrossedSolver)
    return dense, crossed


def with_factors(data, seed=0):
    rng = np.random.default_rng(seed)
    return data.assign(
        **{name: rng.integers(size, size=len(data)) for name, size in zip("abc", (9, 6, 5), strict=True)}
    )


def trade(countries=7, years=5, kept=0.9, mean=8.0, seed=0):
    """Exporter-year, importer-year and pair effects, which lose a column for each country twice and each year."""
    rng = np.random.default_rng(seed)
    i, j, t = np.indices((countries, countries, years)).reshape(3, -1)
    data = pd.DataFrame({"a": i * years + t, "b": j * years + t, "c": i * countries + j, "i": i, "t": t})[i != j]
    data = data.sample(frac=kept, random_state=seed)
    return data.assign(x=rng.normal(size=len(data)), y=rng.poisson(mean, len(data)))


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_every_family_gives_the_dense_fit(case):
    dense, crossed = both_ways(f"{case.outcome} ~ {TERMS}", with_factors(case.simulate(rows=500)), case.family)
    assert_allclose(crossed.coef, dense.coef, rtol=1e-6, atol=1e-7)
    assert_allclose(crossed.se, dense.se, rtol=1e-5)
    assert_allclose(crossed.confint(names=[case.slope_name]), dense.confint(names=[case.slope_name]), rtol=1e-5)


def test_predictors_may_have_different_factors():
    data = with_factors(CASES["hurdle-negbin"].simulate(rows=900))
    dense, crossed = both_ways("y ~ x + C(b) + C(c)", data, lf.Hurdle("negbin", zero="z + C(a) + C(c)"))
    assert_allclose(crossed.tidy()[["estimate", "se"]], dense.tidy()[["estimate", "se"]], rtol=1e-5, atol=1e-7)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0.55, 0.7, 1.0]), st.sampled_from(["a b", "a c", "a b c"]))
def test_aliasing_is_exact_however_the_levels_are_linked(seed, kept, factors):
    data = trade(kept=kept, seed=seed).eval("of_levels = 0.3 * i + 1e-3 * t * t")
    formula = f"y ~ {' + '.join(f'C({name})' for name in factors.split())} + x + of_levels"
    dense, crossed = both_ways(formula, data, "gaussian")
    assert crossed.df_resid == dense.df_resid
    assert "of_levels" in crossed.aliased
    assert "Intercept" not in crossed.aliased
    assert_allclose(crossed.predict(), dense.predict(), atol=1e-8)
    assert_allclose(crossed.tidy().loc["x"], dense.tidy().loc["x"], rtol=1e-7)


@pytest.mark.parametrize("name", ["gaussian-identity", "negbin-log", "multinomial-logit"])
def test_workers_who_never_change_firm_still_count(name):
    data, rng = CASES[name].simulate(rows=1_200), np.random.default_rng(0)
    data["a"] = np.arange(1_200) // 30
    data["b"] = np.where(data["a"] % 3 == 1, rng.integers(8, size=1_200), data["a"] % 8)
    dense, crossed = both_ways("y ~ x + f + C(a) + C(b)", data, CASES[name].family)
    assert_allclose(crossed.coef, dense.coef, rtol=1e-6, atol=1e-7)
    slope = [CASES[name].slope_name]
    assert_allclose(crossed.tidy(names=slope), dense.tidy(names=slope), rtol=1e-6)


@pytest.mark.parametrize("terms", ["C(a) + C(b)", "C(a) + C(b) + C(c)"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_few_moves_give_the_dense_fit_from_a_complement_written_out(family, terms):
    rng, workers = np.random.default_rng(0), np.arange(3_000) // 10
    moved = {
        name: np.where(rng.random(3_000) < 0.02, rng.integers(n, size=3_000), workers % n)
        for name, n in (("b", 7), ("c", 5))
    }
    data = pd.DataFrame({"a": workers, **moved, "x": rng.normal(size=3_000), "y": rng.poisson(3, 3_000)})
    dense, crossed = both_ways(f"y ~ x + {terms}", data, family, cluster="b")
    assert crossed.estimate.covariance.solver._written_out is not None
    assert_allclose(crossed.coef, dense.coef, rtol=1e-6, atol=1e-7)
    assert_allclose(crossed.tidy(names=["x"]), dense.tidy(names=["x"]), rtol=1e-6)


def test_age_period_and_cohort_lose_the_trend_that_no_two_of_them_share():
    data = pd.DataFrame(np.indices((8, 6)).reshape(2, -1).T, columns=["a", "b"]).eval("c = b - a")
    dense, crossed = both_ways("y ~ C(a) + C(b) + C(c)", data.assign(y=np.sin(np.arange(48))))
    assert len(crossed.aliased) == len(dense.aliased) == 1
    assert_allclose(crossed.predict(), dense.predict(), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:The predictions for:linkfit.SeparationWarning")
def test_separation_is_exact(seed):
    data = trade(mean=0.7, seed=seed)
    data["ban"] = 1.0 * ((data["y"] == 0) & (data["x"] > 1))
    dense, crossed = both_ways("y ~ C(a) + C(b) + C(c) + x + ban", data, "poisson")
    assert "ban" in crossed.separated
    assert_array_equal(crossed.predict() == 0, dense.predict() == 0)
    assert_allclose(crossed.tidy().loc["x"], dense.tidy().loc["x"], rtol=1e-6)


@pytest.mark.parametrize("with_rows", [False, True])
@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"cov": "HC3"}, {"method": "firth"}], ids=str)
def test_sandwiches_intervals_and_files(options, with_rows, tmp_path):
    data = with_factors(CASES["poisson-log"].simulate(rows=300))
    dense, crossed = both_ways(f"y ~ {TERMS}", data, "poisson", **options)
    with all_factors_huge():
        for fit in (crossed, lf.load(crossed.save(tmp_path / "model.lf", data=with_rows))):
            assert_allclose(fit.tidy(), dense.tidy(), rtol=1e-6, atol=1e-8)
            for rows in (data[:3], data):
                assert_allclose(fit.predict(rows, interval="confidence"), dense.predict(rows, interval="confidence"))


def test_a_large_sandwich_is_saved_for_the_slopes_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("linkfit.storage.covariances._FACTORIZED_UP_TO", 5)
    data = with_factors(CASES["poisson-log"].simulate(rows=300))
    dense, crossed = both_ways(f"y ~ {TERMS}", data, "poisson", cluster="g")
    loaded = lf.load(crossed.save(tmp_path / "model.lf"))
    assert_allclose(loaded.se[["x", "f[T.b]"]], dense.se[["x", "f[T.b]"]])
    assert_allclose(loaded.contrast("x - f[T.b]"), dense.contrast("x - f[T.b]"))
    assert_allclose(loaded.predict(data), dense.predict())
    assert loaded.se.filter(like="C(").isna().all()


def test_past_the_dense_limit_errors_come_one_at_a_time(monkeypatch):
    dense, crossed = both_ways(f"y ~ {TERMS}", with_factors(CASES["poisson-log"].simulate(rows=300)), "poisson")
    monkeypatch.setattr("linkfit.limits.DENSE_COEFFICIENTS", 5)
    assert_allclose(crossed.confint(names="C(b)[T.2]"), dense.confint(names="C(b)[T.2]"))
    with pytest.warns(lf.LinkfitWarning, match="levels' errors are NaN"):
        assert crossed.se["x"] == pytest.approx(dense.se["x"])


def test_blocks_of_rows_add_up_to_the_same_fit(tmp_path):
    data = trade()
    data.to_parquet(tmp_path / "trade.parquet", row_group_size=30)
    whole = lf.fit("y ~ x + C(a) + C(b) + C(c)", data, "poisson")
    with all_factors_huge(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("linkfit.data.streams._MOST_ROWS", 30)
        streamed = lf.fit(whole.formula, tmp_path / "trade.parquet", "poisson", stream=True)
        assert len(list(streamed.problem.batches)) > 3
        assert_allclose(streamed.tidy().loc["x"], whole.tidy().loc["x"])
