import io
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.data.partitions import Streamed

PREDICT = "predict model.lf cbpp.csv"


@pytest.fixture
def fit():
    fit = lf.fit("cbind(incidence, size - incidence) ~ period + (1 | herd)", "cbpp.csv", "binomial")
    fit.save("model.lf")
    return fit


def read(text):
    return pd.read_csv(io.StringIO(text), float_precision="round_trip")


def stream(monkeypatch, blocks):
    monkeypatch.setattr(lf.Fit, "_predictions", lambda *_: Streamed(blocks))


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--type link --threads 1", {"type": "link"}),
        ("--groups average", {"groups": "average"}),
        ("--interval confidence --level 0.8", {"interval": "confidence", "level": 0.8}),
    ],
)
def test_predictions_are_pythons(shell, fit, flags, options):
    table = read(shell.output(f"{PREDICT} {flags}"))
    assert list(table) == ["estimate", "lower", "upper"][: 3 if "interval" in options else 1]
    assert_allclose(table.squeeze(), fit.predict("cbpp.csv", **options), rtol=1e-12)


def test_a_row_with_a_missing_value_keeps_its_place(shell, fit):
    Path("new.csv").write_text("herd,period\n1,1\n1,\n1,3\n")
    assert read(shell.output("predict model.lf new.csv"))["estimate"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(("name", "reader"), [("out.csv", pd.read_csv), ("out.PARQUET", pd.read_parquet)])
def test_blocks_make_one_table(shell, fit, monkeypatch, name, reader):
    stream(monkeypatch, lambda: (pd.Series(values, dtype=float) for values in ([np.nan], [], [1.5, -np.inf])))
    assert shell.output(f"{PREDICT} --output {name}") == ""
    assert_array_equal(reader(name)["estimate"], [np.nan, 1.5, -np.inf])


def test_a_failure_in_a_later_block_leaves_the_old_file(shell, fit, folder, monkeypatch):
    def blocks():
        yield pd.Series([0.5])
        raise lf.DataError("A bad row.")

    stream(monkeypatch, blocks)
    Path("out.csv").write_text("old")
    before = set(folder.iterdir())
    assert "A bad row." in shell.error(f"{PREDICT} --output out.csv")
    assert (Path("out.csv").read_text(), set(folder.iterdir())) == ("old", before)


def test_category_names_stay_text_in_a_spreadsheet(shell):
    pd.DataFrame({"y": ["=1+1", "a,b", "c\x1b[2J"] * 2, "id": range(6)}).to_csv("labels.csv", index=False)
    shell.output("fit 'y ~ 1' labels.csv --family multinomial --save labels.lf")
    table = read(shell.output("predict labels.lf labels.csv"))
    assert list(table) == ["'=1+1", "a,b", r"c\x1b[2J"]
    assert_allclose(table, np.full((6, 3), 1 / 3))
    assert "lower / a,b" in read(shell.output("predict labels.lf labels.csv --interval confidence"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{PREDICT} --output cbpp.csv", "overwrite the input"),
        (f"{PREDICT} --output model.lf", "overwrite the input"),
        (f"{PREDICT} --output out.xlsx", ".csv or .parquet"),
        (f"{PREDICT} --level 0.9", "Add --interval"),
        ("predict model.lf wells.csv", "no column 'period'"),
        ("predict missing.lf cbpp.csv", "missing.lf"),
        ("predict cbpp.csv model.lf", "cbpp.csv"),
    ],
)
def test_a_mistake_changes_no_file(shell, fit, folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in shell.error(line)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


QUOTES = 'policy,brand,note\n007,1.10,"a, ""b"""\n,,\n-A1,Z,NA\n1.50,1.1,=1+1\n'


@pytest.mark.parametrize("stream", [False, True])
def test_every_row_keeps_its_place_and_its_columns_as_written(shell, monkeypatch, stream):
    lf.fit("y ~ 0 + C(brand)", {"brand": ["1.1", "1.10"] * 2, "y": [0, 6, 2, 10]}).save("model.lf")
    Path("new.csv").write_text(QUOTES)
    if stream:
        monkeypatch.setattr("linkfit.data.sources.LARGE_BYTES", 0)
        monkeypatch.setattr("linkfit.data.streams._MOST_ROWS", 3)
        monkeypatch.setattr("linkfit.cli.predict._KEPT_ROWS", 2)
    status, out, err = shell("predict model.lf new.csv --keep policy brand note --unknown missing")
    assert (status, err) == (0, "linkfit: warning: 1 row has a level that the fit never saw, and no prediction.\n")
    kept, estimates = zip(*(line.rsplit(",", 1) for line in out.splitlines()), strict=True)
    assert list(kept) == QUOTES.replace("=", "'=").splitlines()
    assert_allclose(read("\n".join(estimates))["estimate"], [8, np.nan, np.nan, 1])


def test_a_terminated_command_leaves_no_partial_file(shell, fit, monkeypatch):
    def blocks():
        yield pd.Series([1.0])
        signal.raise_signal(signal.SIGTERM)

    stream(monkeypatch, blocks)
    before = set(Path().iterdir())
    with pytest.raises(SystemExit, match="143"):
        shell(f"{PREDICT} --output out.csv")
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("kind", ["parquet", "dta"])
def test_long_identifiers_are_kept_in_full(shell, kind):
    lf.fit("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]}).save("model.lf")
    frame = pd.DataFrame({"id": [123456789012, None], "x": [1, 2], "town": pd.Categorical(["a", "b"])})
    frame.to_parquet("new.parquet") if kind == "parquet" else frame.to_stata("new.dta")
    assert shell.output(f"predict model.lf new.{kind} --keep id").splitlines()[1].startswith("123456789012,")
    shell.output(f"predict model.lf new.{kind} --keep town --output out.parquet")
    assert pd.read_parquet("out.parquet")["town"].tolist() == ["a", "b"]
