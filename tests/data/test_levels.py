"""A level is its own value as it was written, whatever its neighbours, its block or its file's format."""

import re
import unicodedata

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from splitting import as_dask, as_parquet

import linkfit as lf
from linkfit.data.columns import categorized
from linkfit.data.files import textfile
from linkfit.data.labels import in_display_order, united
from linkfit.storage.frames import _zone_name

CODES = [
    "1.1",
    "1.10",
    "3.0",
    "3",
    "007",
    "7",
    "1e3",
    "1000",
    "V20",
    "-0",
    "0",
    "12345678901234567891",
    "12345678901234567892",
]
TIMES = pd.to_datetime(["2024-01-01", "2024-01-01 12:00", "2024-01-02", "2024-01-02 00:00:00.5"], format="ISO8601")


def rows_of(levels):
    """Two rows for each level, whose mean is its position."""
    return pd.DataFrame(
        {"g": pd.Series(levels).repeat(2).array, "y": np.arange(len(levels)).repeat(2) + [0.25, -0.25] * len(levels)}
    )


def means(data, **options):
    return {name[5:-1]: round(value, 6) for name, value in lf.fit("y ~ 0 + C(g)", data, **options).coef.items()}


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.sampled_from(CODES), min_size=2, max_size=5, unique=True), st.integers(1, 3), st.integers(1, 40))
def test_no_format_or_split_changes_a_level(tmp_path_factory, levels, cut, run_bytes):
    folder, frame, expected = (
        tmp_path_factory.mktemp("levels"),
        rows_of(levels),
        {level: at for at, level in enumerate(levels)},
    )
    frame.to_csv(folder / "rows.csv", index=False)
    frame.to_excel(folder / "rows.xlsx", index=False)
    frame[-1:].to_csv(folder / "last.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(textfile, "_RUN_BYTES", run_bytes)
        patch.setattr("linkfit.data.streams._MOST_ROWS", cut)
        for data in (
            frame,
            pl.from_pandas(frame),
            folder / "rows.csv",
            folder / "rows.xlsx",
            as_parquet(folder / "parts", frame, [cut]),
        ):
            assert means(data) == means(data, stream=True) == expected
            assert_allclose(lf.fit("y ~ C(g)", data).predict(folder / "last.csv"), len(levels) - 1)


@pytest.mark.parametrize(
    "levels", [TIMES, TIMES.tz_localize("Asia/Tokyo"), (TIMES - TIMES[0]) * 9], ids=["naive", "zoned", "durations"]
)
def test_a_time_is_one_level_in_any_company(tmp_path, levels):
    frame = rows_of(levels)
    assert list(means(as_parquet(tmp_path / "parts", frame, [1, 2, 5]), stream=True).items()) == list(
        means(frame).items()
    )
    assert_allclose(lf.fit("y ~ C(g)", frame).predict(frame[4:5]), 2)


@pytest.mark.parametrize("zone", [dateutil.tz.tzoffset("X", 3600), dateutil.tz.tzutc()])
def test_groups_in_any_time_zone_are_saved_with_their_rows(tmp_path, zone):
    fit = lf.fit("y ~ (1 | g)", rows_of(TIMES.tz_localize(zone)))
    assert_allclose(lf.load(fit.save(tmp_path / "m.lf", data=True)).predict(), fit.predict())


def test_a_zone_of_dateutils_in_an_older_file_is_known_by_its_name():
    assert _zone_name("tzfile('/usr/share/zoneinfo/Europe/Paris')") == "Europe/Paris"
    assert _zone_name("tzfile('/etc/localtime')") == "UTC"


def test_a_nested_group_is_found_by_the_values_of_its_parts():
    frame = rows_of(TIMES.tz_localize("UTC")).assign(dose="2.0")
    fit = lf.fit("y ~ (1 | dose:g)", frame)
    assert_allclose(fit.predict(frame.assign(dose=2, g=frame["g"].dt.tz_convert("Asia/Tokyo"))), fit.predict())


def test_labels_that_are_all_numbers_keep_numeric_order_and_serve_as_numbers(tmp_path):
    rows_of(["10.0", "2.0", "0.5"]).to_csv(path := tmp_path / "rows.csv", index=False)
    assert list(means(path)) == ["0.5", "2.0", "10.0"]
    fit = lf.fit("y ~ g + C(g, reference=2)", path)
    assert_allclose(lf.load(fit.save(tmp_path / "m.lf", data=True)).predict(), fit.predict())
    assert_allclose(fit.predict({"g": [10, 2]}), [0, 1], atol=1e-9)


def test_streamed_codes_can_be_saved_with_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "_RUN_BYTES", 10)
    monkeypatch.setattr("linkfit.data.streams._MOST_ROWS", 1)
    pd.concat([rows_of(["1.1", "1.10", "3"])] * 2).to_csv(path := tmp_path / "rows.csv", index=False)
    fit = lf.fit("y ~ 1", path, cluster="g", stream=True)
    loaded = lf.load(fit.save(tmp_path / "m.lf", data=True))
    assert loaded.problem.rows.part.table.factor("g").used() == ["1.1", "1.10", "3"]


def test_read_keeps_codes_when_told_and_a_factor_of_merged_ones_is_refused(tmp_path):
    rows_of(["1.1", "1.10", "1.2"]).to_csv(path := tmp_path / "rows.csv", index=False)
    assert lf.fit("y ~ g", lf.read(path)).df_resid == 4
    with pytest.raises(lf.DataError, match=r"1\.1 and 1\.10 .*labels=\['g'\]"):
        means(lf.read(path))
    assert means(lf.read(path, labels=["g"])) == {"1.1": 0, "1.10": 1, "1.2": 2}


@pytest.mark.parametrize(
    "kind", [pa.table, pl.DataFrame, lambda rows: pl.DataFrame(rows, {"g": pl.Int128, "y": pl.Float64})]
)
def test_long_identifiers_stay_apart_beside_a_null(kind):
    assert len(means(kind({"g": [None, *[2**62, 2**62 + 1] * 2], "y": [0.0, 1.0, 2.0, 4.0, 7.0]}))) == 2


def test_truth_values_with_gaps_in_one_partition_are_one_factor():
    frame = pd.DataFrame({"g": pd.Series([True, False, True, False, None], dtype=object), "y": [1, 2, 3, 5, 0]})
    parts = as_dask(frame, [2]).map_partitions(lambda part: part.infer_objects(), enforce_metadata=False)
    assert means(parts) == means(frame)


def test_ordered_categories_take_the_one_order_that_all_parts_allow():
    assert united([["low", "high"], ["mid"], ["low", "mid"], ["mid", "high"]], ordered=True) == ["low", "mid", "high"]
    for parts in ([["low", "mid"], ["high"]], [["a", "b"], ["b", "a"]]):
        with pytest.raises(lf.DataError, match="one order"):
            united(parts, ordered=True)


def test_levels_are_shown_in_natural_order_after_the_reference():
    assert in_display_order(["B10", "B11", "B2", "B3"]) == ["B10", "B2", "B3", "B11"]
    assert in_display_order(["a", "z10", "z9", "b"]) == ["a", "z10", "z9", "b"]
    assert in_display_order(bands := ["(-inf, -10]", "(-10, -5]", "(-5, 0.25]", "(0.25, 0.5]", "(0.5, inf]"]) == bands
    fit = lf.fit("y ~ g", rows_of(["B1", "B2", "B10"]))
    assert list(fit.coef.index) == ["Intercept", "g[T.B10]", "g[T.B2]"]
    for text in (str(fit.summary()), lf.table(fit).to_csv()):
        assert re.findall(r"(B2|B10)\W+([\d.]+)", text)[0][0] == "B2"
        assert round(float(re.findall(r"B10\W+([\d.]+)", text)[0])) == 2


def test_a_name_is_found_in_either_unicode_form():
    assert_allclose(lf.fit("y ~ g", rows_of(["Bath", "K\u00f6ln"])).predict({"g": ["Ko\u0308ln"]}), 1)


def test_series_are_matched_by_their_indexes():
    frame = rows_of([1.0, 5.0, 2.0])
    shuffled = {"y": frame["y"], "g": frame["g"].sort_values()}
    assert_allclose(lf.fit("y ~ g", shuffled).coef, lf.fit("y ~ g", frame).coef)
    with pytest.raises(lf.DataError, match="different indexes"):
        lf.fit("y ~ g + z", shuffled | {"z": np.arange(6)})


@pytest.mark.parametrize(
    ("codes", "layout"),
    [
        (["1001.1001", "1001.10010", "1001.2"] * 4, {}),
        (["1", "2"] * 200 + ["1.1", "1.10"], {}),
        (["1E5", "1E05", "2E3"], {}),
        (["1,1", "1,10", "1,2"], {"sep": ";", "decimal": ","}),
    ],
    ids=["long", "late", "exponent", "comma"],
)
def test_no_spelling_of_codes_is_merged_in_silence(tmp_path, codes, layout):
    rows_of(codes).to_csv(path := tmp_path / "rows.csv", index=False, **layout)
    with pytest.raises(lf.DataError, match=r"for one number.*labels=\['g'\]"):
        lf.fit("y ~ (1 | g)", lf.read(path))


@pytest.mark.parametrize("stream", [False, True])
def test_the_reference_level_does_not_depend_on_how_accents_are_stored(tmp_path, monkeypatch, stream):
    monkeypatch.setattr("linkfit.data.streams._MOST_ROWS", 2)
    coefficients = []
    for form in ("NFC", "NFD"):
        places = [unicodedata.normalize(form, place) for place in ["Évora", "Faro", "Guarda"] * 3]
        pd.DataFrame({"place": places, "y": np.arange(9.0) ** 2}).to_parquet(path := tmp_path / f"{form}.parquet")
        coefficients.append(lf.fit("y ~ place", path, stream=stream).coef.to_numpy())
    assert_allclose(*coefficients)


@pytest.mark.parametrize(("kind", "first"), [("int8", -128), ("int32", 0), ("int64", 2**62), ("int64", -(2**63))])
def test_many_whole_numbers_get_the_levels_that_hashing_gives(kind, first):
    numbers = pd.Series(first + 5 * np.random.default_rng(0).integers(52, size=20_000), dtype=kind)
    found, hashed = categorized(numbers), categorized(numbers.convert_dtypes())
    assert found.levels == hashed.levels
    assert found.codes.dtype == np.int32
    assert_allclose(found.codes, hashed.codes)
