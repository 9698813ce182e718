import sys
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from linkfit.data.files import File, read
from linkfit.errors import DataError


def saved(frame, path, labels):
    write = {
        ".dta": pyreadstat.write_dta,
        ".sav": pyreadstat.write_sav,
        ".zsav": partial(pyreadstat.write_sav, compress=True),
    }
    write[path.suffix](frame, str(path), variable_value_labels=labels)
    return path


@pytest.fixture(params=["dta", "sav", "zsav"])
def path(request, tmp_path):
    frame = pd.DataFrame(
        {
            "dose": [3, 1, np.nan],
            "twice": [1, 2, 7],
            "age": [30.5, 40, 50],
            "town": ["NA", "", "Köln"],
            "day": [date(2024, 1, 2)] * 3,
        }
    )
    labels = {"dose": {1: "low", 2: "medium", 3: "high"}, "twice": {1: "yes", 2: "yes"}, "age": {99: "refused"}}
    path = tmp_path / f"survey.{request.param}"
    return saved(frame, path, labels)


def test_labels_are_categories_in_the_order_of_their_codes(path):
    dose = read(path, columns=["dose"])["dose"]
    assert list(dose.cat.categories) == ["low", "medium", "high"]
    assert dose.cat.codes.tolist() == [2, 0, -1]


def test_codes_with_one_label_or_none_stay_apart(path):
    assert read(path)["twice"].tolist() == ["yes (1)", "yes (2)", "7"]


def test_other_columns_keep_their_kind(path):
    frame = read(path)
    assert frame["age"].tolist() == [30.5, 40, 50]
    assert frame["town"].fillna("?").tolist() == ["NA", "?", "Köln"]
    assert frame["day"].dtype.kind == "M"


def test_a_measurement_with_one_labelled_value_stays_a_number(path):
    ages = pd.DataFrame({"age": [99, *range(60, 90)]})
    assert read(saved(ages, path, {"age": {89: "89 or older"}}))["age"].max() == 99
    with pytest.raises(DataError, match=r"99 is labelled 'refused'.*na=\['99'\]"):
        read(saved(ages, path, {"age": {99: "refused"}}), columns=["age"])
    assert [read(path, na=na)["age"].max() for na in (["99"], ["refused"], [])] == [89, 89, 99]


def test_batches_name_rows_of_the_file(path):
    last = list(File(path).batches(["age"], 2))[-1]
    assert (last.frame["age"].tolist(), last.locate(0)) == ([50], f"row 3 of {path}")


def test_a_missing_extra_is_named_with_its_command(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r"pip install 'linkfit\[spss\]'"):
        read(write("", "survey.sav"))


@pytest.mark.parametrize("suffix", ["dta", "sav", "xlsx", "parquet", "arrow"])
@pytest.mark.parametrize("text", ["", "a,b\n1,2\n"])
def test_a_file_that_is_not_what_its_name_says_is_refused(write, suffix, text):
    with pytest.raises(DataError, match=f"data.{suffix} is damaged or is not"):
        read(write(text, f"data.{suffix}"))


@pytest.mark.parametrize(("name", "text"), [("a.jsonl", "{}\n\n{}\n"), ("a.json", "[{},\n{}]")])
def test_json_records_are_rows_whatever_is_nested_in_them(write, name, text):
    path = write(text.format('{"a": "3.0", "id": 4611686018427387905, "log": [1]}', '{"a": 7, "log": {"b": 2}}'), name)
    frame = read(path)
    assert (frame["a"].tolist(), frame["id"].tolist()) == (["3.0", "7"], [2**62 + 1, pd.NA])


@pytest.mark.parametrize("text", ["", "[]", "{}\n"])
def test_json_without_a_value_is_called_empty(write, text):
    with pytest.raises(DataError, match="is empty"):
        read(write(text, "a.json"))
