from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import linkfit as lf
from linkfit.design.design import Batch, Design
from linkfit.design.matrix import Matrix, Piece
from linkfit.design.sets import SetBatch, set_kernel

FORMULA = "y ~ x + f + strata(set)"


def matched(sets=80, seed=1, largest=7, single=False):
    """Sets of several sizes and risks, with their rows scattered."""
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(sets), rng.integers(2, largest + 1, sets))
    data = pd.DataFrame({"set": codes, "x": rng.normal(size=len(codes)), "f": rng.choice(list("abc"), len(codes))})
    eta = 0.8 * data["x"] + 0.5 * (data["f"] == "b")
    if single:
        noisy = eta + rng.gumbel(size=len(codes))
        data["y"] = 1 * (noisy == noisy.groupby(codes).transform("max"))
    else:
        data["y"] = 1 * (rng.random(len(codes)) < scipy.special.expit(eta + rng.normal(size=sets)[codes]))
    return data.assign(clinic=codes // 5, age=rng.normal(50, 10, sets)[codes]).sample(frac=1, random_state=seed)


def fit(data, formula=FORMULA, **options):
    return lf.fit(formula, data, "binomial", **options)


def one_set(x, y, parameters):
    rows = Batch(Design([Matrix(len(y), map(Piece, x.T.copy()))]), (y, 1.0, 1.0))
    return SetBatch.of(rows, np.zeros(len(y), np.int32)).sums(set_kernel(2), parameters)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), min_size=2, max_size=9), st.sampled_from([0.0, 1.0, 30.0]), st.integers(0, 99))
def test_a_set_gives_the_sums_over_all_its_subsets(outcomes, size, seed):
    rng, y = np.random.default_rng(seed), np.array(outcomes, float)
    x, parameters = rng.normal(size=(len(y), 2)), size * rng.normal(size=2)
    totals = np.array([x[list(rows)].sum(axis=0) for rows in combinations(range(len(y)), int(y.sum()))])
    chances = scipy.special.softmax(totals @ parameters)
    gaps, found = totals - chances @ totals, one_set(x, y, parameters)
    assert_allclose(found.totals[0], y @ x @ parameters - scipy.special.logsumexp(totals @ parameters), atol=1e-11)
    assert_allclose(found.vector, y @ x - chances @ totals, atol=1e-11)
    assert_allclose(found.matrix.matrix, gaps.T * chances @ gaps, atol=1e-11)


@pytest.mark.parametrize("events", [2, 30, 500, 999])
@pytest.mark.parametrize("slope", [0.0, 2.0, 400.0])
def test_a_set_of_a_thousand_rows_agrees_with_the_recursion_over_its_rows(events, slope):
    x, y = np.random.default_rng(1).normal(size=1000), 1.0 * (np.arange(1000) < events)
    sums = np.append(0.0, np.full(events, -np.inf))
    for eta in slope * x:
        sums[1:] = np.logaddexp(sums[1:], sums[:-1] + eta)
    assert_allclose(one_set(x[:, None], y, np.array([slope])).totals[0], slope * y @ x - sums[-1], rtol=1e-11)


def test_one_event_in_each_set_is_a_poisson_model_with_a_level_for_each():
    data = matched(single=True)
    conditional, poisson = (fit(data, "y ~ x * f + strata(set)"), lf.fit("y ~ x * f + C(set)", data, "poisson"))
    names = conditional.coef.index
    assert_allclose(conditional.tidy()[["estimate", "se"]], poisson.tidy().loc[names, ["estimate", "se"]], rtol=1e-6)
    assert_allclose(conditional.predict(), poisson.predict(), rtol=1e-6)
    assert_allclose(conditional.residuals("response"), poisson.residuals("response"), atol=1e-7)
    assert_allclose(conditional.drop1()["statistic"], poisson.drop1().loc[["x:f"], "statistic"], rtol=1e-6)
    assert_allclose(conditional.confint(method="profile"), poisson.confint(method="profile", names=names), atol=1e-4)
    clustered = fit(data, cluster="clinic"), lf.fit("y ~ x + f + C(set)", data, "poisson", cluster="clinic")
    assert_allclose(clustered[0].se, clustered[1].se[clustered[0].se.index], rtol=1e-6)


def test_a_frequency_repeats_its_whole_set():
    data = matched().eval("times = 1 + set % 3")
    copies = pd.concat([data[data["times"] > copy].eval(f"set = set + {1000 * copy}") for copy in range(3)])
    short, long = fit(data, frequencies="times"), fit(copies)
    assert_frame_equal(short.tidy(), long.tidy(), rtol=1e-7)
    assert short.set_counts == long.set_counts
    assert_allclose([short.loglik, short.log_score(data)], [long.loglik, long.log_score(copies)])


def test_a_column_that_was_matched_on_is_aliased_and_a_far_origin_costs_no_digits():
    data = matched()
    plain, other = fit(data), fit(data, "y ~ I(x + 1e9) + f + age + strata(set)")
    assert other.aliased == ["age"]
    assert_allclose(other.coef.dropna(), plain.coef, rtol=1e-5)
    with pytest.warns(lf.LinkfitWarning, match="differ in a term that was not estimated"):
        assert other.predict(data.assign(age=data["x"])).isna().all()


def test_nearly_collinear_columns_keep_their_sets():
    data = matched().assign(z=lambda rows: np.random.default_rng(2).normal(size=len(rows)))
    apart, near = fit(data, "y ~ x + z + strata(set)"), fit(data, "y ~ x + I(x + z / 1e5) + strata(set)")
    assert_allclose([near.loglik, near.coef.iloc[1] / 1e5], [apart.loglik, apart.coef["z"]], rtol=1e-6)


@pytest.mark.parametrize("options", [{"single": True}, {}, {"sets": 3, "largest": 300}], ids=str)
def test_a_separated_level_leaves_the_fit_of_the_other_rows(options):
    data = matched(**options)
    data = data.assign(f=data["f"].where((data["y"] == 1) | (data["x"] < 0.5), "never"))
    with pytest.warns(lf.SeparationWarning, match="never.*use lf.sample"):
        separated = fit(data)
    others = fit(data[data["f"] != "never"])
    assert separated.coef["f[T.never]"] == -np.inf
    assert_allclose(separated.tidy().iloc[:3, :2], others.tidy().iloc[:, :2], rtol=1e-6)
    assert_allclose(separated.loglik, others.loglik)
    with pytest.warns(lf.SeparationWarning):
        assert (separated.predict()[(data["f"] == "never") & data["set"].isin(others_sets(data))] == 0).all()


def others_sets(data):
    return data.loc[data["f"] != "never", "set"]


def test_events_that_top_every_set_are_separated_though_no_one_threshold_parts_them():
    data = matched().assign(y=lambda rows: 1 * (rows["x"] > rows.groupby("set")["x"].transform("median")))
    with pytest.warns(lf.SeparationWarning):
        assert fit(data, "y ~ x + strata(set)").coef["x"] == np.inf


def test_a_streamed_fit_joins_the_sets_that_its_blocks_split(tmp_path):
    data = matched(sets=20).sort_values("set", ignore_index=True)
    for part, rows in enumerate(np.split(data.index.to_numpy(), [1, 2, 3, 20, 21, 60])):
        data.loc[rows].to_parquet(tmp_path / f"{part:02}.parquet")
    streamed, whole = fit(tmp_path, stream=True, cluster="clinic"), fit(data, cluster="clinic")
    assert_frame_equal(streamed.tidy(), whole.tidy(), rtol=1e-8)
    assert_allclose(streamed.predict(), whole.predict())
    data.head(1).to_parquet(tmp_path / "99.parquet")
    with pytest.raises(lf.DataError, match="scattered"):
        fit(tmp_path, stream=True)


def test_the_interval_of_a_share_in_a_pair_is_that_of_its_log_odds():
    result, pair = fit(matched()), pd.DataFrame({"x": [1.0, 0.0, 3.0], "f": ["b", "a", "a"], "set": [1, 1, 2]})
    expected = scipy.special.expit(result.contrast("x + f[T.b]")[["estimate", "lower", "upper"]].astype(float))
    assert_allclose(result.predict(pair, interval="confidence").iloc[[0, 2]], [expected, [1, 1, 1]])


def test_simulations_keep_each_total_and_give_each_row_its_chance():
    data = matched(sets=25)
    result = fit(data)
    outcomes = result.simulate(1500, seed=1)
    assert outcomes.groupby(data["set"]).sum().eq(data.groupby("set")["y"].sum(), axis=0).all(axis=None)
    assert_allclose(outcomes.mean(axis=1), data["y"] - result.residuals("response"), atol=0.05)


def test_the_posterior_is_the_conditional_likelihood_times_the_prior():
    data = matched(sets=15).eval("times = 1 + set % 2")
    posterior = lf.sample(
        "y ~ x + strata(set)", data, "binomial", frequencies="times", priors={"x": lf.Normal(0, 1)}, seed=1
    )
    grid, batch = np.linspace(-2, 4, 300), posterior.problem.batches.part
    density = scipy.special.softmax([batch.sums(set_kernel(0), np.array([b])).totals[0] - b * b / 2 for b in grid])
    mean = density @ grid
    assert_allclose([posterior.coef["x"], posterior.se["x"]], [mean, np.sqrt(density @ (grid - mean) ** 2)], atol=0.025)
    assert_allclose(posterior.predict().groupby(data["set"]).sum(), 1)
    assert len(posterior.loo().pointwise) == (data.groupby("set")["y"].nunique() == 2).sum()
    assert_allclose(posterior.residuals("response").groupby(data["set"]).sum(), 0, atol=1e-12)


def test_slopes_may_vary_by_group_in_a_posterior():
    data = matched(sets=200, single=True)
    posterior = lf.sample("y ~ x + (0 + x | clinic) + strata(set)", data, "binomial", seed=1)
    assert_allclose(posterior.coef["x"], fit(data, "y ~ x + strata(set)").coef["x"], atol=0.1)
    assert posterior.varcomp.iloc[0] < 0.4


def test_imputations_are_pooled_and_still_predict_shares():
    data = matched()
    fits = [fit(data.assign(x=data["x"] + np.random.default_rng(seed).normal(0, 0.2, len(data)))) for seed in range(3)]
    pooled = lf.pool(fits)
    assert_allclose(pooled.coef, np.mean([each.coef for each in fits], axis=0))
    assert_allclose(pooled.predict(data).groupby(data["set"]).sum(), 1)
    assert "conditional likelihood" in str(pooled.summary())


@pytest.mark.parametrize("verb", [lf.fit, lambda *given: lf.sample(*given, seed=1)], ids=["fit", "sample"])
def test_a_result_is_saved_without_its_sets_labels_and_reported(verb, tmp_path):
    data = matched().assign(set=lambda rows: "patient-" + rows["set"].astype(str))
    result = verb(FORMULA, data, "binomial")
    loaded, with_rows = lf.load(result.save(tmp_path / "a.lf")), lf.load(result.save(tmp_path / "b.lf", data=True))
    assert b"patient" not in (tmp_path / "a.lf").read_bytes()
    assert str(loaded.summary()) == str(result.summary())
    assert_frame_equal(loaded.predict(data, interval="confidence"), result.predict(interval="confidence"))
    assert_series_equal(with_rows.residuals(), result.residuals())
    assert "The odds ratio for x is" in result.report(tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda data: fit(data.eval("w = 1 + y"), frequencies="w"), "'w' differs within the set"),
        (lambda data: fit(data, cluster="f"), "'f' differs within the set"),
        (lambda data: fit(data, cov="HC0"), "cluster='set'"),
        (lambda data: fit(data, method="firth"), "exact likelihood"),
        (lambda data: fit(data, penalty=lf.ElasticNet(0.1)), "strata"),
        (lambda data: lf.fit_each(FORMULA, data, "binomial", by="clinic"), "strata"),
        (lambda data: fit(data, link="probit"), "logit link"),
        (lambda data: fit(data, "y ~ x + (1 | clinic) + strata(set)"), "not both"),
        (lambda data: fit(data, "y ~ x:strata(set)"), "can only be added"),
        (lambda data: fit(data, "cbind(y, 2 - y) ~ x + strata(set)"), "one trial in each row"),
        (lambda data: fit(data).marginal_effects(), "no mean of its own"),
        (lambda data: fit(data.assign(set=range(len(data)))), "nothing to compare"),
        (lambda data: lf.compare(fit(data), fit(data, "y ~ x + f")), "the same strata"),
        (lambda data: lf.compare(fit(data), fit(data, "y ~ x + strata(clinic)")), "the same strata"),
        (lambda data: lf.sample("y ~ x + (x | clinic) + strata(set)", data, "binomial"), "'Intercept' of 'clinic'"),
        (lambda data: fit(data).influence(), "independent rows"),
    ],
)
def test_what_would_take_the_rows_as_independent_is_refused(call, words):
    with pytest.raises(lf.LinkfitError, match=words):
        call(matched())
