"""Data that are damaged, that change, or that do not fit in memory."""

import os
from types import SimpleNamespace

import numpy as np
import polars as pl
import psutil
import pytest
from families_and_links import CASES
from splitting import as_dask, as_parquet, same_fit

import linkfit as lf
from linkfit.data import sources
from linkfit.data.partitions import Streamed, Whole

POISSON = CASES["poisson-log"]


@pytest.fixture
def frame():
    return POISSON.simulate()


@pytest.fixture
def folder(tmp_path, frame):
    return as_parquet(tmp_path / "rows", frame, [80, 160])


def test_only_large_files_stream_unless_asked(folder, monkeypatch):
    def kind(columns, stream=None):
        return type(sources.open_data(folder / "*.parquet").tables(columns, stream=stream))

    monkeypatch.setattr(sources, "LARGE_BYTES", 200 * 8 * 2)
    assert [kind(["x"]), kind(["x"], True)] == [Whole, Streamed]
    assert [kind(["x", "y", "z"]), kind(["x", "y", "z"], False)] == [Streamed, Whole]
    with pytest.raises(lf.OptionError, match="stream='yes'"):
        kind(["x"], "yes")


def test_a_bad_value_is_placed_in_its_file_or_partition(tmp_path, frame, small_blocks):
    frame.loc[175, "y"] = -1
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for data, place in [
        (as_parquet(tmp_path / "rows", frame, [80]), r"row 96 of .*part\.1\.parquet"),
        (tmp_path / "rows.csv", r"line 177 of .*rows\.csv"),
        (pl.from_pandas(frame).lazy(), "row 175 "),
        (as_dask(frame, [80]), "row 95 of partition 1"),
    ]:
        with pytest.raises(lf.DataError, match=place):
            POISSON.fit(data, stream=True)


@pytest.mark.parametrize("damage", [lambda good: good[:-40], lambda good: good[:4] + b"\xff" * 900 + good[904:]])
def test_a_damaged_file_is_named(folder, damage):
    path = folder / "part.1.parquet"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(lf.DataError, match=r"part\.1\.parquet is damaged"):
        POISSON.fit(folder, stream=True)
    with pytest.raises(lf.DataError, match="LazyFrame cannot be run"):
        POISSON.fit(pl.scan_parquet(folder))


@pytest.mark.parametrize("change", [lambda rows: rows.drop(columns="x"), lambda rows: rows.assign(x="many")])
def test_a_file_with_other_columns_is_named(folder, frame, change):
    change(frame).to_parquet(folder / "part.3.parquet")
    with pytest.raises(lf.DataError, match=r"part\.3\.parquet"):
        POISSON.fit(folder, stream=True)


def test_a_file_added_after_the_fit_began_is_not_read(folder, frame):
    fit = POISSON.fit(folder, stream=True)
    frame.to_parquet(folder / "part.3.parquet")
    same_fit(fit, POISSON.fit(frame))


def test_data_with_no_rows_are_refused(frame, tmp_path):
    folder = as_parquet(tmp_path, frame[:0], [0])
    for data in (folder, pl.scan_parquet(folder), as_dask(frame[:0], [0])):
        with pytest.raises(lf.DataError, match="No rows are left"):
            POISSON.fit(data, stream=True)


@pytest.mark.parametrize("change", [lambda path, rows: rows.to_parquet(path), lambda path, rows: path.unlink()])
def test_a_file_that_changes_before_a_statistic_is_named(folder, frame, change):
    fit = POISSON.fit(folder, stream=True)
    change(folder / "part.2.parquet", frame)
    with pytest.raises(lf.DataError, match=r"part\.2\.parquet has changed"):
        _ = fit.deviance


def test_a_file_that_changes_within_a_pass_is_named(folder, frame):
    blocks = POISSON.fit(folder, stream=True).predict_blocks()
    next(blocks)
    frame.to_parquet(folder / "part.0.parquet")
    with pytest.raises(lf.DataError, match=r"part\.0\.parquet has changed"):
        list(blocks)


def test_a_change_that_keeps_the_size_and_time_is_caught(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("y,x\n1,1\n2,2\n5,3\n3,4\n")
    fit, status = lf.fit("y ~ x", path, "poisson", stream=True), path.stat()
    path.write_text("y,x\n2,1\n1,2\n5,3\n3,4\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(lf.DataError, match=r"rows\.csv has changed"):
        _ = fit.deviance


def test_a_change_under_a_lazy_frame_is_caught(folder, frame):
    import dask.dataframe as dd

    fits = [POISSON.fit(data) for data in (pl.scan_parquet(folder), dd.read_parquet(folder))]
    frame[160:].assign(y=lambda rows: rows["y"].to_numpy()[::-1]).to_parquet(folder / "part.2.parquet", index=False)
    for fit in fits:
        with pytest.raises(lf.DataError, match=r"other rows|cannot be run"):
            _ = fit.deviance


def test_a_query_that_varies_from_run_to_run_is_refused(frame):
    rng = np.random.default_rng(0)
    noise = pl.col("x").map_batches(lambda x: x + rng.normal(size=len(x)), pl.Float64)
    with pytest.raises(lf.DataError, match="varies from run to run"):
        POISSON.fit(pl.from_pandas(frame).lazy().with_columns(noise))


def test_a_query_may_give_its_rows_in_any_order(frame, small_blocks):
    rng = np.random.default_rng(0)
    shuffled = pl.from_pandas(frame).lazy().map_batches(lambda rows: rows[rng.permutation(len(rows))])
    same_fit(POISSON.fit(shuffled), POISSON.fit(frame))


def test_columns_that_do_not_fit_in_memory_are_refused_before_loading(split, frame, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 1_000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2_000))
    data = split(frame)
    with pytest.raises(lf.DataError, match="GB is free"):
        POISSON.fit(data, "x + (1 | g)")
    assert POISSON.fit(data, "x + g").nobs == 200
