"""Large fits start from a sample, which saves passes and changes no answer."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from families_and_links import CASES
from splitting import as_dask, as_parquet, passes, same_fit

import linkfit as lf
from linkfit.data import sampling, streams
from linkfit.data.sources import open_data

ROWS = 24_000
CUTS = [0, 5_000, 17_000]


@pytest.fixture(autouse=True)
def sampled(monkeypatch):
    monkeypatch.setattr(sampling, "_WORTHWHILE_ROWS", 1_000)
    monkeypatch.setattr(sampling, "_LARGEST_SHARE", 0.25)


@pytest.mark.parametrize("name", ["binomial-logit", "poisson-log", "ordinal-logit", "gamma-log"])
@pytest.mark.parametrize("order", ["y", "f"])
def test_sorted_files_need_few_passes(name, order, tmp_path):
    case = CASES[name]
    frame = case.simulate(ROWS).sort_values(order).assign(w=[0.5, 2.0] * (ROWS // 2))
    fit = case.fit(as_parquet(tmp_path, frame, CUTS), weights="w", cov="model", stream=True)
    # The first pass and Newton's; the gamma adds one each for its dispersion and its expected information.
    assert passes(fit) <= 1 + 4 + 2 * (name == "gamma-log")
    same_fit(fit, case.fit(frame, weights="w", cov="model"))


def test_every_row_has_the_same_chance_of_a_place_in_a_bounded_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_NUMBERS", 2_000)
    monkeypatch.setattr(streams, "_MOST_ROWS", 1_000)
    frame = pd.DataFrame({"position": np.arange(ROWS)})
    for data in (as_parquet(tmp_path, frame), as_dask(frame, CUTS)):
        rows, sample = sampling.reduce_and_sample(
            open_data(data).tables(["position"], stream=True), lambda table: table.rows
        )
        positions = np.concatenate([table["position"] for table in sample])
        quarters = np.histogram(positions, 4, (0, ROWS))[0]
        assert rows == ROWS
        assert 1_800 < len(positions) < 2_700
        assert abs(quarters - quarters.mean()).max() < 4 * np.sqrt(quarters.mean())


def test_what_a_sample_is_likely_to_miss_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_LARGEST_SHARE", 0.04)
    frame = CASES["gaussian-identity"].simulate(ROWS).assign(event=0, rare="usual")
    frame.loc[[7, 9_000, 20_000], "event"] = 1
    frame.loc[[11, 12], "rare"] = "odd"
    frame["claim"] = frame["y"].where(frame.index != 5, 1e9)
    folder = as_parquet(tmp_path, frame, CUTS)
    for formula, family in [("event ~ z", "binomial"), ("y ~ x + rare", "gaussian"), ("claim ~ x", "gaussian")]:
        same_fit(lf.fit(formula, folder, family, stream=True), lf.fit(formula, frame, family))


def test_a_fault_that_the_sample_meets_is_placed_in_the_data(tmp_path):
    frame = CASES["poisson-log"].simulate(ROWS).astype({"y": float})
    frame.loc[17_003:, "y"] = 0.5
    for data, place in [(as_parquet(tmp_path, frame, CUTS), r"row 4 of .*part\.3"), (as_dask(frame, CUTS), "row 3 of")]:
        with pytest.raises(lf.DataError, match=place):
            lf.fit("y ~ x", data, "poisson", stream=True)


def test_a_block_is_freed_without_waiting_for_the_garbage_collector(tmp_path, monkeypatch):
    blocks, read = [], streams.FileStream._tables

    def watched(self, rows):
        for table in read(self, rows):
            blocks.append(weakref.ref(table["x"]))
            yield table

    monkeypatch.setattr(streams.FileStream, "_tables", watched)
    folder = as_parquet(tmp_path, CASES["poisson-log"].simulate(ROWS), CUTS)
    gc.disable()
    try:
        lf.fit("y ~ x + f", folder, "poisson", cov="HC1", stream=True).summary()
        assert len(blocks) > 10
        assert not any(block() is not None for block in blocks)
    finally:
        gc.enable()
