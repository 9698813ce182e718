import copy
import dataclasses
import pickle
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families_and_links import EVERY_FAMILY_AND_LINK
from saved_results import (
    KINDS,
    answers,
    assert_same,
    fitted,
    games,
    huge_from_few,
    people,
    questions,
    questions_of_rows,
)

import linkfit as lf
from linkfit.families import FAMILIES
from linkfit.storage.schema import FamilyRecord

CLUSTERED = ("huge_few_clusters", "huge_many_clusters")
# A file holds the sums of these kinds' terms by cluster or by game, so they are added in another order.
RESUMMED = (*CLUSTERED, "huge_league")
# A file holds the players' precision and not its factor, so their variances may differ in the last digit.
REFACTORED = {"paired_hierarchy": 1e-13}


def everything(result, data):
    return answers(questions(result, data) | questions_of_rows(result))


@cache
def expected(kind):
    return everything(*fitted(kind))


def reloaded(result, folder, data=False):
    return lf.load(result.save(folder / "model.lf", data=data))


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_without_its_rows_answers_as_the_original_did(kind, tmp_path):
    result, data = fitted(kind)
    loaded = reloaded(reloaded(result, tmp_path), tmp_path)
    found = answers(questions(loaded, data))
    assert type(loaded) is type(result)
    assert not any(isinstance(found[name], Exception) for name in ("summary", "tidy", "mean", "link", "strangers"))
    assert_same(found, {name: expected(kind)[name] for name in found}, REFACTORED.get(kind, 1e-9 * (kind in RESUMMED)))
    for name, answer in answers(questions_of_rows(loaded)).items():
        assert isinstance(answer, lf.FitError) and "data=True" in str(answer), name


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_with_its_rows_does_all_that_the_original_did(kind, tmp_path):
    result, data = fitted(kind)
    loaded = reloaded(result, tmp_path, data=True)
    from_rows, from_estimates = answers(questions_of_rows(loaded)), answers(questions(loaded, data))
    assert_same(from_rows, {name: expected(kind)[name] for name in from_rows}, 1e-9)  # these may refit
    rtol = REFACTORED.get(kind, 1e-9 * (kind == "huge_league"))
    assert_same(from_estimates, {name: expected(kind)[name] for name in from_estimates}, rtol)


@pytest.mark.parametrize("case", EVERY_FAMILY_AND_LINK, ids=str)
def test_every_family_and_link_comes_back(case, tmp_path):
    data = case.simulate()
    result = case.fit(data)
    loaded = reloaded(result, tmp_path)
    assert loaded.family == result.family
    assert_same(loaded.predict(data, interval="confidence"), result.predict(data, interval="confidence"))


@pytest.mark.parametrize("kind", KINDS)
def test_results_survive_copy_deepcopy_and_pickle(kind):
    result, data = fitted(kind)
    wanted = expected(kind)  # which also fills the result's caches
    assert_same(everything(pickle.loads(pickle.dumps(copy.deepcopy(copy.copy(result)))), data), wanted, 1e-9)


def test_small_and_compiled_results_work_in_another_process(tmp_path):
    data = people(rows=60_000)
    results = {kind: fitted(kind) for kind in ("single_level", "multilevel", "posterior")}
    results["compiled"] = lf.fit("count ~ x + kind", data, "poisson"), data
    wanted = {kind: everything(*pair) for kind, pair in results.items()}
    script = (
        "import pickle, sys; from saved_results import *; results = pickle.load(sys.stdin.buffer);"
        "found = {k: answers(questions(*pair) | questions_of_rows(pair[0])) for k, pair in results.items()};"
        "pickle.dump(found, sys.stdout.buffer)"
    )
    tests = Path(__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(results), capture_output=True, cwd=tests)
    assert run.returncode == 0, run.stderr.decode()
    assert_same(pickle.loads(run.stdout), wanted, 1e-9)


def test_loaded_fits_with_rows_can_be_tested_against_others(tmp_path):
    small, large = (lf.fit(formula, people(), "poisson") for formula in ("count ~ x", "count ~ x + kind"))
    assert lf.anova(reloaded(small, tmp_path, data=True), large) == lf.anova(small, large)


def test_a_streamed_fit_keeps_its_rows_after_the_file_is_gone(tmp_path):
    people().to_csv(source := tmp_path / "people.csv")
    result = lf.fit("amount ~ stamp + x + kind", source, stream=True)
    wanted = answers(questions_of_rows(result))
    result.save(tmp_path / "model.lf", data=True)
    source.unlink()
    found = answers(questions_of_rows(lf.load(tmp_path / "model.lf")))
    assert_same(found, wanted, 1e-6)


def test_streamed_and_loaded_results_survive_pickle(tmp_path):
    people().to_csv(source := tmp_path / "people.csv")
    streamed = lf.fit("amount ~ x + kind", source, stream=True)
    for result in (streamed, reloaded(streamed, tmp_path, data=True)):
        duplicate = pickle.loads(pickle.dumps(copy.deepcopy(result)))
        assert_same(answers(questions_of_rows(duplicate)), answers(questions_of_rows(result)), 1e-9)


DAYS = pd.Series(pd.date_range("2020-03-27", periods=3).repeat(8))
COLUMNS = {
    "float32": np.float32([0.1, 0.2, 0.7]).repeat(8),
    "nullable": pd.array([1, 2, None] * 8, "Int64"),
    "long identifiers": np.array([2**62, 2**62 + 1, 5]).repeat(8),
    "unsigned": np.array([2**63, 2**63 + 1, 5], np.uint64).repeat(8),
    "truth": [True, False] * 12,
    "truth with gaps": [True, False, None] * 8,
    "mixed": ["a", 1, 2.5] * 8,
    "infinite": [np.inf, 1.0, 2.5] * 8,
    "ordered": pd.Categorical(["z", "a", None] * 8, ["z", "unused", "a"], ordered=True),
    "intervals": pd.cut(np.arange(24), 3),
    "arrow": pd.array(["é", "", None] * 8, "string[pyarrow]"),
    "dates": DAYS,
    "zoned": DAYS.dt.tz_localize("Europe/Oslo"),
    "offset": DAYS.dt.tz_localize("+02:00"),
    "date objects": DAYS.dt.date,
    "durations": DAYS - DAYS[0],
    "periods": DAYS.dt.to_period("D"),
}


@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
def test_a_column_of_any_type_gives_the_same_levels_after_loading(values, tmp_path):
    data = pd.DataFrame({"y": np.sin(np.arange(24)), "two\nlines": values})
    result = lf.fit("y ~ C(`two\nlines`)", data)
    loaded = reloaded(result, tmp_path, data=True)
    assert_same(loaded.predict(), result.predict())
    assert_same(loaded.predict(data), result.predict(data))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(24) * 7, name="id"),
        pd.MultiIndex.from_product([["a", "b"], range(12)], names=["arm", None]),
        pd.DatetimeIndex(DAYS).tz_localize("Europe/Oslo"),
    ],
)
def test_row_labels_come_back_with_the_rows(index, tmp_path):
    result = lf.fit("y ~ x", pd.DataFrame({"y": np.sin(np.arange(24)), "x": np.arange(24)}, index))
    assert_same(reloaded(result, tmp_path, data=True).residuals(), result.residuals())


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("kind", ["sandwich", "multilevel", "huge_many_clusters", "posterior"])
def test_by_default_a_file_holds_no_value_or_label_of_a_row(kind, tmp_path):
    result, data = fitted(kind)
    secrets = [b"patient-17", *(value.tobytes() for value in data["x"].dropna().to_numpy()[:50])]
    without, with_rows = (contents(result.save(tmp_path / "model.lf", data=wanted)) for wanted in (False, True))
    assert not any(secret in without for secret in secrets)
    assert all(secret in with_rows for secret in secrets)


@pytest.mark.parametrize("kind", CLUSTERED)
def test_by_default_a_file_holds_no_cluster_s_score(kind, tmp_path):
    result, _ = fitted(kind)
    scores = [value.tobytes() for value in result.estimate.covariance.meat.scores.data[:200] if value]
    without, with_rows = (contents(result.save(tmp_path / "model.lf", data=wanted)) for wanted in (False, True))
    assert not any(score in without for score in scores)
    assert all(score in with_rows for score in scores)


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cluster": "home"}], ids=str)
def test_a_large_league_s_sandwich_is_saved_by_pair_only_with_the_rows(options, tmp_path):
    with huge_from_few():
        result = lf.paired(games(players=205, rows=2_500), "home", "away", "result", **options)
    for with_rows in (False, True):
        assert_same(reloaded(result, tmp_path, with_rows).ability_se, result.ability_se, 1e-8)
        assert (b'"meat"' in contents(tmp_path / "model.lf")) == with_rows


def test_a_file_names_neither_its_source_nor_unused_columns(tmp_path):
    people().to_csv(source := tmp_path / "confidential.csv")
    saved = contents(lf.fit("amount ~ x", source).save(tmp_path / "model.lf", data=True))
    assert not any(word in saved for word in (b"confidential", tmp_path.name.encode(), b"grade", b"patient"))


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "year"}, {"cluster": "row"}], ids=str)
def test_a_huge_factor_s_file_grows_with_its_levels_and_not_their_square(options, tmp_path):
    result = lf.fit("amount ~ x + C(place)", people(rows=7_500, places=2_500), **options)
    assert len(contents(result.save(tmp_path / "model.lf"))) < 250 * len(result.coef)


@pytest.mark.parametrize("kind", FAMILIES.values())
def test_the_format_has_a_place_for_every_option_of_a_family(kind):
    options = {field.name for field in dataclasses.fields(kind)} - {"form"}
    assert options <= FamilyRecord.model_fields.keys()


def test_a_family_of_the_user_s_own_is_refused_rather_than_saved_as_its_parent(tmp_path):
    class Mine(lf.Poisson):
        pass

    with pytest.raises(lf.OptionError, match="your own Mine"):
        lf.fit("count ~ x", people(), Mine()).save(tmp_path / "model.lf")
    assert not list(tmp_path.iterdir())


def test_sparse_columns_are_saved_with_the_rows(tmp_path):
    data = pd.DataFrame({"x": [0.0, 0, 1, 2, 0, 3], "y": [0, 1, 0, 4, 2, 5]})
    fit = lf.fit("y ~ x", data.apply(pd.arrays.SparseArray, fill_value=0), "poisson")
    assert_same(lf.load(fit.save(tmp_path / "m.lf", data=True)).residuals(), fit.residuals())
