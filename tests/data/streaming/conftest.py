import pytest
from splitting import as_dask, as_parquet

from linkfit.data import streams


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "_MOST_ROWS", 70)


@pytest.fixture(params=["parquet", "csv", "lazy", "dask"])
def split(request, tmp_path, small_blocks):
    """Turns a frame into each kind of data that is fitted in blocks, cut at these rows where the kind allows."""

    def make(frame, cuts=(0, 70, 70, 71, 140)):
        if request.param == "dask":
            return as_dask(frame, cuts)
        if request.param == "lazy":  # before pandas 3, an empty part's text would have no type, which Polars refuses
            frame = frame.astype({name: "string" for name, kind in frame.dtypes.items() if kind == "object"})
        if request.param == "csv":
            frame.to_csv(tmp_path / "rows.csv", index=False)
            return tmp_path / "rows.csv"
        folder = as_parquet(tmp_path / "rows", frame, cuts)
        if request.param == "parquet":
            return folder
        import polars as pl

        return pl.scan_parquet(sorted(folder.iterdir()))

    return make
