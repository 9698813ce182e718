"""However the rows are split, the answers are those of the fit in memory."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from families_and_links import CASES, EVERY_FAMILY
from hypothesis import given, settings
from hypothesis import strategies as st
from splitting import as_dask, as_parquet, close, passes, same_fit, same_table

import linkfit as lf
from linkfit.data.partitions import Whole
from linkfit.design import assembly
from linkfit.linalg.information import Bordered

POISSON, LOGIT = CASES["poisson-log"], CASES["binomial-logit"]


def both(case, frame, data, *arguments, **options):
    found = case.fit(data, *arguments, stream=True, **options)
    assert not isinstance(found.problem.rows, Whole)
    return found, case.fit(frame, *arguments, **options)


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_every_family_streams_to_the_fit_in_memory(case, tmp_path):
    frame = case.simulate(300)
    frame.loc[100:119, "x"] = np.nan
    folder = as_parquet(tmp_path, frame, [0, 100, 120])
    found, expected = both(case, frame, folder)
    same_fit(found, expected)
    same_table(found.predict(), expected.predict())
    for options in ({"cov": "HC1"}, {"cluster": "g"}):
        close(*(fit.vcov for fit in both(case, frame, folder, **options)))


@pytest.mark.parametrize("case", EVERY_FAMILY, ids=str)
def test_every_family_gives_the_fit_in_memory_on_dask(case):
    frame = case.simulate(300)
    same_fit(*both(case, frame, as_dask(frame, [0, 110]), cluster="g"))


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    case=st.sampled_from(EVERY_FAMILY),
    cuts=st.lists(st.integers(0, 300), max_size=4).map(sorted),
    order=st.sampled_from(["x", "f", "g"]),
)
def test_no_split_changes_a_fit(tmp_path_factory, case, cuts, order):
    frame = case.simulate(300).sort_values(order)
    same_fit(*both(case, frame, as_parquet(tmp_path_factory.mktemp("rows"), frame, cuts)))


def test_tests_and_tables_are_those_of_the_fit_in_memory(split):
    frame = POISSON.simulate()
    data = split(frame)
    found, expected = both(POISSON, frame, data)
    assert str(found.summary()) == str(expected.summary())
    close(found.overdispersion().statistic, expected.overdispersion().statistic)
    same_table(found.drop1(), expected.drop1())
    small, small_expected = both(POISSON, frame, data, "x")
    close(lf.anova(small, found).statistic, lf.anova(small_expected, expected).statistic)
    same_table(found.marginal_effects(by="f"), expected.marginal_effects(by="f"))
    same_table(found.influence(), expected.influence())
    close(found.log_score(data), expected.log_score(frame))
    same_table(found.check(n=20), expected.check(n=20))


def test_fits_are_compared_by_their_rows_and_not_by_how_those_are_split(split):
    frame = POISSON.simulate()
    large, expected = both(POISSON, frame, split(frame))
    small = POISSON.fit(frame, "x")
    close(lf.anova(small, large).statistic, lf.anova(small, expected).statistic)
    other_name = POISSON.fit(as_dask(frame.assign(u=frame["x"]), [0, 33]), "u")
    close(lf.anova(other_name, large).statistic, lf.anova(small, expected).statistic)
    with pytest.raises(lf.FitError, match="nested"):
        lf.anova(POISSON.fit(frame.assign(x=frame["z"]), "x"), large)
    frame = frame.assign(y=frame["y"] + (frame.index == 150))
    with pytest.raises(lf.FitError, match="different rows"):
        lf.anova(POISSON.fit(frame, "x"), large)


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cov": "HC3"}, {"method": "firth"}], ids=str)
def test_estimates_that_need_leverages_or_scores_are_those_in_memory(split, options):
    frame = LOGIT.simulate()
    same_fit(*both(LOGIT, frame, split(frame, [70]), **options))


def test_results_by_row_are_labelled_by_position_in_the_whole(split):
    frame = POISSON.simulate()
    frame.loc[[3, 70, 199], "x"] = np.nan
    data = split(frame)
    found, expected = both(POISSON, frame, data)
    same_table(found.residuals(), expected.residuals())
    blocks = list(found.predict_blocks(interval="confidence"))
    assert max(map(len, blocks)) <= 70
    same_table(pd.concat(blocks), expected.predict(interval="confidence"))
    same_table(expected.predict(data), expected.predict(frame))


@pytest.mark.parametrize("terms", ["bs(x, df=5) + scale(z)", "ns(x, df=3) + poly(z, 2)"])
def test_transforms_learn_from_all_the_rows(split, terms):
    frame = POISSON.simulate().sort_values("x").assign(times=[1, 3, 0, 2] * 50)
    same_fit(*both(POISSON, frame, split(frame, [0, 70]), terms, frequencies="times"))


def test_weights_and_exposure_are_summed_over_blocks(split):
    frame = POISSON.simulate().assign(w=[0.5, 2, 0, 1] * 50, t=np.linspace(1, 3, 200))
    same_fit(*both(POISSON, frame, split(frame), weights="w", exposure="t"))


def test_a_block_may_have_no_value_in_any_column(split):
    frame = POISSON.simulate().assign(flag=lambda rows: (rows["z"] > 0).astype("boolean"))
    frame.loc[:69, ["y", "x", "f", "flag"]] = None
    found, expected = both(POISSON, frame, split(frame), "x + flag + I(f == 'b')")
    same_fit(found, expected)
    same_table(found.predict(), expected.predict())
    same_table(found.marginal_effects(), expected.marginal_effects())


def test_the_reference_level_may_come_only_in_the_last_block(split):
    frame = POISSON.simulate()
    frame.loc[190:, "f"] = "_first"
    found, expected = both(POISSON, frame, split(frame))
    assert "f[T.a]" in found.coef
    same_fit(found, expected)


@pytest.mark.parametrize("name", ["binomial-logit", "ordinal-logit", "multinomial-logit"])
def test_blocks_may_each_hold_one_outcome(split, name):
    frame = CASES[name].simulate().sort_values("y")
    same_fit(*both(CASES[name], frame, split(frame)))


def test_files_with_their_own_categories_have_one_reference_loaded_or_streamed(tmp_path):
    frame = POISSON.simulate().sort_values("f", ascending=False)
    for number, part in enumerate([frame[:100], frame[100:]]):
        part.astype({"f": "category"}).to_parquet(tmp_path / f"{number}.parquet")
    for stream in (True, False):
        same_fit(POISSON.fit(tmp_path, stream=stream), POISSON.fit(frame))


def test_a_polars_categorical_has_its_first_level_in_sorted_order_as_the_reference(tmp_path, small_blocks):
    frame = POISSON.simulate().sort_values("f", ascending=False)
    pl.from_pandas(frame).cast({"f": pl.Categorical}).write_parquet(path := tmp_path / "rows.parquet")
    for data, stream in [(path, True), (path, False), (pl.scan_parquet(path), None)]:
        same_fit(POISSON.fit(data, stream=stream), POISSON.fit(frame))


def test_separation_is_found_across_blocks(split):
    frame = LOGIT.simulate()
    frame.loc[frame["f"] == "c", "y"] = 0
    with pytest.warns(lf.SeparationWarning):
        found, expected = both(LOGIT, frame, split(frame, [0, 70]))
    assert found.separated == ["f[T.c]"]
    same_fit(found, expected)


def test_aliased_and_ill_conditioned_columns_are_found_across_blocks(split):
    frame = POISSON.simulate().assign(year=lambda rows: 2000 + rows["g"])
    found, expected = both(POISSON, frame, split(frame), "x + z + I(x - 2 * z) + year + I(year ^ 2)")
    assert found.aliased == ["I(x - 2 * z)"]
    same_fit(found, expected)


@pytest.mark.parametrize("name", ["poisson-log", "negbin-log", "multinomial-logit-counts"])
@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cluster": "f"}], ids=str)
def test_a_huge_factor_across_files_gives_the_dense_fit(name, options, tmp_path, monkeypatch):
    case, terms = CASES[name], "x + f + C(g)"
    frame = case.simulate(4_200, groups=210).sort_values("g")
    expected = case.fit(frame, terms, **options)
    monkeypatch.setattr(assembly, "_DENSE_UP_TO", 200)
    found = case.fit(as_parquet(tmp_path, frame, [0, 10, 2_333]), terms, stream=True, **options)
    assert isinstance(found.solution("").maximum.ascent.point.information, Bordered)
    same_fit(found, expected)


def test_a_huge_factor_has_its_separated_levels_found_across_files(tmp_path, monkeypatch):
    frame = POISSON.simulate(4_200, groups=210)
    frame.loc[frame["g"].isin([4, 17]), "y"] = 0
    with pytest.warns(lf.SeparationWarning):
        expected = POISSON.fit(frame, "x + C(g)")
        monkeypatch.setattr(assembly, "_DENSE_UP_TO", 200)
        found = POISSON.fit(as_parquet(tmp_path, frame, [10, 2_333]), "x + C(g)", stream=True)
    assert found.separated == ["C(g)[T.4]", "C(g)[T.17]"]
    same_fit(found, expected)


def test_group_level_terms_load_the_columns_used(split):
    frame = POISSON.simulate(group_sd=0.5)
    found, expected = (POISSON.fit(data, "x + f + (1 | g)") for data in (split(frame), frame))
    same_fit(found, expected)


def test_a_model_with_no_predictor_still_counts_the_rows(split):
    frame = POISSON.simulate()
    data = split(frame)
    found, expected = both(POISSON, frame, data, "1")
    same_table(found.predict(data), expected.predict())


def test_a_pickled_fit_still_reaches_its_rows(split):
    frame = POISSON.simulate()
    found, expected = both(POISSON, frame, split(frame))
    found = pickle.loads(pickle.dumps(found))
    same_fit(found, expected)
    same_table(found.residuals(), expected.residuals())


def test_the_statistics_of_a_fit_cost_one_pass_in_all(tmp_path):
    fit = POISSON.fit(as_parquet(tmp_path, POISSON.simulate()), stream=True)
    before = passes(fit)
    _ = fit.deviance, fit.loglik, fit.aic, fit.overdispersion(test="pearson")
    assert passes(fit) == before + 1
