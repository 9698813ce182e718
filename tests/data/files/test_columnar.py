import pickle
from datetime import date
from decimal import Decimal
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from pyarrow import feather, ipc, parquet

from linkfit.data.files import File, read
from linkfit.errors import DataError

FRAME = pd.DataFrame(
    {
        "x": [1.5, np.nan, 2.5],
        "country": ["NA", None, "FR"],
        "dose": pd.Categorical(["high", "low", "high"], ["low", "medium", "high"], ordered=True),
        "id": pd.array([2**60, None, 2**60 + 1], "Int64"),
    }
)


def write_stream(table, path):
    with ipc.new_stream(path, table.schema) as writer:
        writer.write(table)


def write_parts(folder, *parts):
    for number, part in enumerate(parts, 9):
        parquet.write_table(pa.table(part), folder / f"part.{number}.parquet")


def joined(file, columns, rows=2):
    return pd.concat([batch.frame for batch in file.batches(columns, rows)], ignore_index=True)


@pytest.mark.parametrize(
    ("name", "save"), [("A.PARQUET", parquet.write_table), ("a.arrow", feather.write_feather), ("a.ipc", write_stream)]
)
def test_types_and_the_order_of_levels_survive(tmp_path, name, save):
    save(pa.table(FRAME.set_axis([5, 3, 9])), tmp_path / name)
    file = pickle.loads(pickle.dumps(File(tmp_path / name)))
    assert_frame_equal(file.load().frame, FRAME)
    assert_frame_equal(joined(file, list(FRAME)), FRAME)


def test_stated_marks_apply_to_text_and_categories(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    frame = read(tmp_path / "a.parquet", na=["NA", "low"])
    assert frame.attrs["missing_marks"] == {"country": {"NA": 1}, "dose": {"low": 1}}
    assert frame[["country", "dose"]].count().tolist() == [1, 2]


def test_stated_marks_apply_to_numbers(tmp_path):
    write_parts(tmp_path, {"n": [-99, 0, 4], "x": pa.array([-9.9, 0, 1], pa.float32())})
    assert read(tmp_path, na=[-99, "-9.9", "0"]).attrs["missing_marks"] == {"n": {"-99": 1, "0": 1}, "x": ANY}
    assert read(tmp_path, na=[-99, "-9.9"]).count().tolist() == [2, 2]


def test_a_part_with_no_extension_is_read(tmp_path):
    write_parts(tmp_path, {"x": [1]})
    parquet.write_table(pa.table({"x": [0]}), tmp_path / "000000_0")
    (tmp_path / "README").write_text("notes")
    assert read(tmp_path)["x"].tolist() == [0, 1]


def test_folders_named_by_codes_stay_apart(tmp_path):
    pd.DataFrame({"x": [1, 2], "code": ["1.1", "1.10"]}).to_parquet(tmp_path, partition_cols=["code"])
    assert sorted(read(tmp_path)["code"]) == ["1.1", "1.10"]


def test_database_types_become_numbers_and_dates(tmp_path):
    write_parts(tmp_path, {" paid ": [Decimal("1.10")], "n": [Decimal(3)], "day": [date(2024, 1, 2)]})
    assert read(tmp_path).to_dict("list") == {"paid": [1.1], "n": [3], "day": [pd.Timestamp("2024-01-02")]}


@pytest.mark.parametrize("pattern", ["", "*.parquet"])
def test_parts_are_one_table_in_the_order_of_their_numbers(tmp_path, pattern):
    empty = pa.table({"x": [1], "g": ["a"]})[:0]
    write_parts(
        tmp_path, {"x": [1, 2], "g": [None, None]}, empty, {"g": pa.array(["b"]).dictionary_encode(), "x": [0.5]}
    )
    (tmp_path / "_SUCCESS").touch()
    file = File(tmp_path / pattern)
    loaded = file.load()
    assert_frame_equal(loaded.frame, pd.DataFrame({"x": [1, 2, 0.5], "g": [None, None, "b"]}))
    assert_frame_equal(joined(file, ["x", "g"]), loaded.frame)
    assert [path.name for path in file.paths] == ["part.9.parquet", "part.10.parquet", "part.11.parquet"]
    assert loaded.locate(2) == list(file.batches(["x"], 1))[2].locate(0) == f"row 1 of {file.paths[2]}"


def test_folder_names_are_columns(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "year": [2020, 2021, 2021], "town": ["Le Mans", "NA", "NA"]})
    frame.to_parquet(tmp_path, partition_cols=["year", "town"])
    assert_frame_equal(read(tmp_path), frame)
    assert_frame_equal(joined(File(tmp_path), ["year"]), frame[["year"]])


@pytest.mark.parametrize(
    ("other", "message"),
    [({"Y": [1]}, r"part\.10\.parquet has no column 'y'"), ({"y": ["a"]}, r"string in .*part\.10\.parquet")],
)
def test_a_part_with_other_columns_is_named_if_they_are_used(tmp_path, other, message):
    write_parts(tmp_path, {"x": [1], "y": [1]}, {"x": [2]} | other)
    assert read(tmp_path, columns=["x"])["x"].tolist() == [1, 2]
    with pytest.raises(DataError, match=message):
        next(File(tmp_path).batches(["y"], 10))


def test_a_damaged_part_is_named(tmp_path):
    write_parts(tmp_path, {"x": [1]}, {"x": range(1000)})
    path = tmp_path / "part.10.parquet"
    path.write_bytes(b"PAR1" + bytes(100) + path.read_bytes()[104:])
    with pytest.raises(DataError, match=r"part\.10\.parquet is damaged"):
        joined(File(tmp_path), ["x"])


def test_lists_are_refused_only_if_used(tmp_path):
    write_parts(tmp_path, {"x": [1], "tags": [["a"]]})
    assert list(read(tmp_path)) == ["x", "tags"]
    with pytest.raises(DataError, match="not numbers or text"):
        read(tmp_path, columns=["tags"])


def test_a_folder_without_parquet_files_is_refused(tmp_path):
    with pytest.raises(DataError, match="No Parquet file"):
        read(tmp_path)


def test_one_large_row_group_is_never_held_whole(tmp_path):
    x = np.random.default_rng(1).normal(size=3_000_000)
    parquet.write_table(pa.table({"x": x}), tmp_path / "a.parquet", row_group_size=len(x))
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in File(tmp_path).batches(["x"], 10_000)]
    assert len(held) == 300
    assert max(held) < x.nbytes / 4
