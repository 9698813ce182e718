"""A path given to a verb, where a misread would change the model rather than just the frame."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linkfit as lf
from linkfit.data.files import textfile

AGES = pd.DataFrame({"age": np.arange(1, 41), "y": np.arange(40) % 7})


def test_padded_numbers_are_no_factor_unless_asked(tmp_path):
    AGES.assign(age=AGES["age"].map("{:02}".format)).to_csv(path := tmp_path / "ages.csv", index=False)
    with pytest.raises(lf.DataError, match=r"'01' in line 2.*as\.numeric\(age\).*C\(age\)"):
        lf.fit("y ~ age", path)
    assert_allclose(lf.fit("y ~ as.numeric(age)", path).coef, lf.fit("y ~ age", AGES).coef)


@pytest.mark.parametrize("gap", ["", '""'])
@pytest.mark.parametrize("first", ["1", "1.5"])
def test_a_missing_value_in_a_lone_column_keeps_its_row(tmp_path, first, gap):
    (path := tmp_path / "new.csv").write_text(f"age\n{first}\n{gap}\n3\n")
    assert lf.fit("y ~ age", AGES).predict(path).isna().tolist() == [False, True, False]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_parsed_in_many_runs_is_the_same_file(tmp_path, monkeypatch, ending):
    frame = AGES.assign(x=np.linspace(0.25, 9, 40), g=["a", "b, c"] * 20)
    (path := tmp_path / "rows.csv").write_text(
        "A title" + ending + frame.to_csv(index=False, lineterminator=ending), newline=""
    )
    monkeypatch.setattr(textfile, "_RUN_BYTES", 50)
    assert_array_equal(lf.read(path), frame)
