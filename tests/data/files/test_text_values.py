from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from linkfit.data.files import File, read
from linkfit.data.files.cells import ANY, Decimals, narrowed
from linkfit.errors import DataError, LinkfitError

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def column(write):
    """Read cells as the column x, beside one that holds `other`."""

    def column(*cells, between=",", other="1", **options):
        rows = "".join(f'"{other}"{between}"{cell}"\n' for cell in cells)
        return read(write(f"other{between}x\n{rows}"), columns=["x"], **options)["x"]

    return column


@pytest.mark.parametrize("mark", ["", "NA", ".", "#N/A", "n/a", "NaN", " NA "])
def test_usual_marks_are_missing_numbers_and_are_counted(column, write, mark):
    # Far enough down that the first rows give no hint of it.
    values = column(*["1.5"] * 400, mark, mark)
    np.testing.assert_array_equal(values, [1.5] * 400 + [np.nan] * 2)
    frame = read(write("x,n\n" + "1.5,1\n" * 400 + f"{mark},1\n" * 2))
    assert frame.attrs == ({"missing_marks": {"x": {mark.strip(): 2}}} if mark else {})


def test_none_is_a_level_and_a_bare_na_is_missing_unless_told_otherwise(write):
    path = write('x,n\nNone,1\nNA,2\n"NA",1\n.,1\n,1\n NA ,1\nunknown,1\n')
    frame = read(path)
    assert frame["x"].fillna("?").tolist() == ["None", "?", "NA", ".", "?", "?", "unknown"]
    assert frame.attrs == {"missing_marks": {"x": {"NA": 2}}}
    assert read(path, na="unknown")["x"].fillna("?").tolist() == ["None", "NA", "NA", ".", "?", "NA", "?"]


def test_a_bare_na_among_codes_needs_the_option_unless_they_are_quoted(write):
    with pytest.raises(DataError, match=r"'country'.*'ZA'.*na=\[\]"):
        read(path := write("country,n\nZA,1\nNA,2\nBW,1\n"))
    assert [read(path, na=na)["country"].count() for na in ([], ["NA"])] == [3, 2]
    assert read(write('country,n\n"ZA",1\nNA,2\n"BW",1\n'))["country"].count() == 2


def test_stated_marks_join_the_usual_ones_in_numbers(column):
    np.testing.assert_array_equal(column(*["1.5"] * 400, "-99", na=[-99])[-2:], [1.5, np.nan])
    np.testing.assert_array_equal(column("2", "NA", na=[]), [2, np.nan])


@pytest.mark.parametrize(
    ("cells", "setting", "expected"),
    [
        (["1,234.5", "12"], {}, [1234.5, 12]),
        (["1,234,567", "1,234"], {}, [1234567, 1234]),
        (["12,34,567"], {}, [1234567]),
        (["1.234,5", "1.000"], {"between": ";"}, [1234.5, 1000]),
        (["1\u00a0234,5", "0,125"], {"between": ";"}, [1234.5, 0.125]),
        (["1'234", "5"], {}, [1234, 5]),
        (["−1.5", "+2", "1E3", "Inf"], {}, [-1.5, 2, 1000, np.inf]),
        (["1.234"], {}, [1.234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1,234"], {"other": "0.5"}, [1234]),
        (["1,234"], {"other": "0,5", "between": ";"}, [1.234]),
        (["1.234"], {"other": "0,5", "between": ";"}, [1234]),
        (["1.234"], {"other": "0.5", "between": ";"}, [1.234]),
    ],
)
def test_numbers_are_read_as_their_writer_meant(column, cells, setting, expected):
    assert column(*cells, **setting).tolist() == expected


@pytest.mark.parametrize(("cell", "between"), [("1,234", ","), ("1,234", "\t"), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_number_is_refused_with_its_line(column, cell, between):
    with pytest.raises(DataError, match=f"'x' holds '{cell}' on line 3 .*decimal="):
        column("12", cell, between=between)


def test_an_ambiguous_column_that_nobody_named_stays_text(write):
    assert read(write('x,y\n"1,234",5\n')).to_dict("list") == {"x": ["1,234"], "y": [5]}


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5"] * 400 + ["1.2x"],
        ["7"] * 400 + ["007"],
        ["9007199254740992", "9007199254740993"],
        ["-9007199254740992", "-9007199254740993"],
        ["0x10", "16"],
        ["1,5", "2.5"],
        ["01/02/2024", "03/04/2024"],
        ["2024-02-30"],
        ["T", "F"],
    ],
    ids=lambda cells: cells[-1],
)
def test_cells_that_conversion_would_harm_stay_text(column, cells):
    assert column(*cells).tolist() == cells


def test_true_and_false_are_booleans(column):
    assert column("TRUE", "false", "True").to_numpy().dtype == bool
    assert column("TRUE", "NA", "false").tolist() == [True, pd.NA, False]


@pytest.mark.parametrize(
    "cell",
    ["2024-03-25", "2024/03/25", "25/03/2024", "3/25/2024", "25.03.2024", "25 Mar 2024", "2024-03-25T01:00+01:00"],
)
def test_dates_are_dates(column, cell):
    assert column(cell, "").tolist() == [pd.Timestamp("2024-03-25"), pd.NaT]


def test_floats_come_back_exactly_in_arrays_of_their_own(column):
    numbers = np.random.default_rng(1).normal(size=500)
    values = column(*numbers.tolist()).to_numpy()
    np.testing.assert_array_equal(values, numbers)
    assert values.flags.c_contiguous


def test_a_frame_that_was_read_can_be_edited(write):
    frame = read(write("a,b,c,d\n1.5,2,2024-01-31,true\n2.5,3,2024-02-01,false\n"))
    frame.iloc[0] = frame.iloc[1]
    assert frame.duplicated().tolist() == [False, True]


@pytest.mark.parametrize("last", ["1.2x", "007", "0,5", "NA", "2.5"])
def test_the_last_row_of_a_long_file_types_the_first_batch(write, last):
    file = File(write("x;padding\n" + f"7;{'p' * 500}\n" * 5000 + f"{last};p\n"))
    batches = list(file.batches(["x"], 2000))
    assert [len(batch.frame) for batch in batches] == [2000, 2000, 1001]
    assert_frame_equal(pd.concat([batch.frame for batch in batches], ignore_index=True), file.load(["x"]).frame)


AWKWARD = ["", "NA", "7", "-7", "007", "1.5", "1,5", "1,234", "1.234", "1 234", "1e3", "Nan", "true", "13/01/2024", "x"]


@seeded
@given(st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=4), st.booleans())
def test_a_column_means_the_same_however_its_rows_are_split(cells, commas_likely):
    decimals, cells = (
        Decimals(comma_is_likely=commas_likely),
        [cell for cell in cells if cell not in ("", "NA")] or ["7"],
    )
    apart = reduce(lambda possible, cell: narrowed(possible, pa.chunked_array([[cell]]))[0], cells, ANY)
    assert decimals.notation(apart) == decimals.notation(narrowed(ANY, pa.chunked_array([cells]))[0])


@seeded
@given(st.lists(st.sampled_from([*AWKWARD, *',,,,;\t"# \n\n\n\r', "a,b\n", "1,2.5\n"]), max_size=20).map("".join))
def test_any_text_gives_one_table_or_a_clear_error(write, text):
    try:
        file = File(write(text))
        whole = file.load(file.columns).frame
    except LinkfitError as error:
        assert "data.csv" in str(error)
        return
    batches = [batch.frame for batch in file.batches(file.columns, 2)]
    assert_frame_equal(pd.concat(batches, ignore_index=True), whole, check_dtype=False)


@pytest.mark.parametrize("late", ["NA", ".", ""])
def test_marks_are_counted_apart_and_a_row_of_them_is_kept(write, late):
    file = File(write("x,y\nNA,NA\n" + "1.5,2.5\n" * 400 + f"{late},2.5\n"))
    expected = {"NA": {"NA": 2}, ".": {"NA": 1, ".": 1}, "": {"NA": 1}}[late]
    for loaded in (*file.batches(["x"], 1000), file.load(["x"])):
        assert (loaded.marks, len(loaded.frame)) == ({"x": expected}, 402)
