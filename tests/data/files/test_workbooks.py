from datetime import date

import openpyxl
import pandas as pd
import pytest
import xlwt

from linkfit.data.files import File, read
from linkfit.errors import DataError, OptionError


@pytest.fixture
def path(tmp_path):
    sheets = {
        "Notes": [["Exported from the registry"], ["Not for release"]],
        "Deaths": [
            ["Deaths by town"],
            [],
            [None, "town ", "rate", "day", "smokes", "code"],
            [None, "None", 1.234, date(2024, 1, 2), True, "007"],
            [],
            [None, " Bath", "NA", date(2024, 1, 3), False, "7"],
        ],
        "2020": [["a", "b"], [1, "1,234"]],
    }
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "BOOK.XLSX")
    return tmp_path / "BOOK.XLSX"


@pytest.mark.parametrize("decimal", [None, ","])
def test_the_first_table_is_found_past_notes_and_titles(path, decimal):
    days = pd.to_datetime(["2024-01-02", "2024-01-03"]).as_unit("us")
    expected = {"town": ["None", "Bath"], "rate": [1.234, None], "day": days, "smokes": [True, False]}
    pd.testing.assert_frame_equal(read(path, decimal=decimal), pd.DataFrame(expected | {"code": ["007", "7"]}))


def test_rows_have_the_sheets_own_numbers(path):
    loaded = File(path).load(["rate"])
    assert loaded.locate(1) == f"row 6 of sheet 'Deaths' of {path}"
    assert loaded.marks == {"rate": {"NA": 1}}


@pytest.mark.parametrize("sheet", ["2020", 2020, 2, "2"])
def test_a_sheet_is_chosen_by_name_or_position(path, sheet):
    assert list(read(path, sheet=sheet)) == ["a", "b"]


def test_an_unknown_sheet_gets_the_nearest_name(path):
    with pytest.raises(OptionError, match="Did you mean 'Deaths'"):
        read(path, sheet="death")


def test_a_number_stored_as_text_can_be_ambiguous(path):
    with pytest.raises(DataError, match="'1,234' on row 2 of sheet '2020'"):
        read(path, sheet="2020", columns=["b"])


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_cell_merged_down_a_column_labels_each_row(tmp_path, suffix):
    index = pd.MultiIndex.from_product([["North", "South", "East"], ["F", "M"]], names=["region", "sex"])
    frame = pd.DataFrame({"deaths": [1, 2, 3, 4, 5, 6]}, index)
    frame.to_excel(
        path := tmp_path / f"a.{suffix}", merge_cells=True, engine={"xlsx": "openpyxl", "ods": "odf"}[suffix]
    )
    pd.testing.assert_frame_equal(read(path), frame.reset_index())


def test_the_first_visible_sheet_of_an_old_workbook_is_read(tmp_path):
    book = xlwt.Workbook()
    hidden, shown = book.add_sheet("draft"), book.add_sheet("final")
    hidden.visibility = 1
    for sheet, rows in ((hidden, [["a", "b"], [0, 0]]), (shown, [["town", "rate"], [None, 1.5], [None, 2]])):
        for top, row in enumerate(rows):
            for left, cell in enumerate(row):
                if cell is not None:
                    sheet.write(top, left, cell)
    shown.write_merge(1, 2, 0, 0, "Bath")
    book.save(tmp_path / "a.xls")
    assert read(tmp_path / "a.xls").to_dict("list") == {"town": ["Bath", "Bath"], "rate": [1.5, 2]}


def test_beside_decimal_commas_a_point_in_a_text_cell_needs_the_option(tmp_path):
    frame = pd.DataFrame({"dose": ["2,48", "8,03"], "income": ["4.303", "5.187"], "ratio": [1.234, 2.345]})
    frame.to_excel(path := tmp_path / "a.xlsx", index=False)
    assert read(path, columns=["dose", "ratio"]).to_dict("list") == {"dose": [2.48, 8.03], "ratio": [1.234, 2.345]}
    with pytest.raises(DataError, match="decimal="):
        read(path, columns=["income"])
    frame.assign(code=["1.1", "1.10"]).to_excel(tmp_path / "b.xlsx", index=False)
    with pytest.raises(DataError, match="decimal="):
        read(tmp_path / "b.xlsx", columns=["income"])
    assert read(path, decimal=",")["income"].tolist() == [4303, 5187]
