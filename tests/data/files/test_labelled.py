import sys
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from linkfit.data.files import File, read
from linkfit.errors import DataError


@pytest.fixture(params=["dta", "sav"])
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
    getattr(pyreadstat, f"write_{request.param}")(frame, str(path), variable_value_labels=labels)
    return path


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
    assert (frame["town"].dtype, frame["day"].dtype.kind) == ("str", "M")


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
