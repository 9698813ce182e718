import bz2
import gzip
import io
import lzma
import multiprocessing
import pickle
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from linkfit.data.files import File, read
from linkfit.errors import DataError, OptionError

CLEAN = "town,deaths,rate\nLe Mans,12,1.5\nKöln,7,2.25\nBath,30,0.5\n"
EXPECTED = pd.DataFrame({"town": ["Le Mans", "Köln", "Bath"], "deaths": [12, 7, 30], "rate": [1.5, 2.25, 0.5]})
R_TABLE = '"town" "deaths" "rate"\n"1" "Le Mans" 12 1.5\n"2" "Köln" 7 2.25\n"3" "Bath" 30 0.5\n'
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": '\ufeff"town"' + CLEAN[4:],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Deaths by town\n" + CLEAN,
    "title and CRLF": ("Deaths by town\n\n\n" + CLEAN).replace("\n", "\r\n"),
    "padded title": "Deaths by town,,\n,,\n" + CLEAN,
    "title with commas": "Deaths by town, age, and sex\n\n" + CLEAN,
    "title on two lines": '"Deaths\nby town",,\n' + CLEAN,
    "comments": "# Exported: 2024-01-01\n# town, count, rate\n" + CLEAN,
    "export details": "Year,2024\nSource,registry\n" + CLEAN,
    "group names above the header": "Place,Outcomes,\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of spaces and delimiters": CLEAN.replace("Bath", ",,\n  \nBath") + ",,\n , ,\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "space before a quote": 'deaths, town, rate\n12, "Le Mans", 1.5\n7, "Köln", 2.25\n30, "Bath", 0.5\n',
    "delimiter ends every line": CLEAN.replace("\n", ",\n"),
    "delimiter ends the header": CLEAN.replace("\n", ",\n", 1),
    "delimiter ends the rows": CLEAN.replace("5\n", "5,\n"),
    "aligned columns": '  town      deaths  rate\n"Le Mans"\t12   1.5\n  Köln   7 2.25 \nBath 30 0.5\n',
    "no-break spaces between columns": R_TABLE.replace('" "', '"\u00a0"'),
    "R's write.table": R_TABLE,
    "R's write.table with tabs": R_TABLE.replace(" ", "\t").replace("Le\t", "Le "),
    "R's write.csv": '"",' + R_TABLE.replace(" ", ",").replace("Le,", "Le "),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(write, form):
    file = File(write(FORMS[form]))
    assert sorted(file.columns) == sorted(EXPECTED)
    assert_frame_equal(file.load().frame, EXPECTED, check_like=True)
    assert_frame_equal(file.load(["rate"]).frame, EXPECTED[["rate"]])
    batches = [batch.frame for batch in file.batches(list(EXPECTED), 2)]
    assert_frame_equal(pd.concat(batches, ignore_index=True), EXPECTED)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("dose\n5 mg\n10 mg\n", {"dose": ["5 mg", "10 mg"]}),
        ("full name\nAda King\nJo March\n", {"full name": ["Ada King", "Jo March"]}),
        ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("age,2019,2020\nold,1,2\n", {"age": ["old"], "2019": [1], "2020": [2]}),
        ("#,n\n1,2\n", {"#": [1], "n": [2]}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": [1, 2], "tags": ["a;b", "c;d"]}),
        ("weight, kg;n\n1,5;2\n", {"weight, kg": [1.5], "n": [2]}),
        ("colour,n\n#f00,1\n#0f0,2\n", {"colour": ["#f00", "#0f0"], "n": [1, 2]}),
    ],
)
def test_tables_that_resemble_another_layout_keep_their_own(write, text, expected):
    assert read(write(text)).to_dict("list") == expected


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data.csv", data)
    return buffer.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_are_read_unless_cut_short(tmp_path, suffix):
    path = tmp_path / f"DATA.CSV.{suffix.upper()}"
    path.write_bytes(COMPRESSORS[suffix](CLEAN.encode()))
    assert_frame_equal(read(path), EXPECTED)
    path.write_bytes(COMPRESSORS[suffix](("a,b\n" + "".join(f"{n},1\n" for n in range(90_000))).encode())[:-30])
    with pytest.raises(DataError, match=r"DATA\.CSV.* is damaged"):
        read(path)


def test_standard_input_can_be_loaded_again_and_pickled(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    file = File("-")
    assert file.load(["rate"]).locate(1) == "line 3 of standard input"
    assert_frame_equal(pickle.loads(pickle.dumps(file)).load().frame, EXPECTED)
    assert (file.paths, file.reader.streams) == ([], False)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option_that_the_error_names(write, encoding):
    path = write("Title\n" + CLEAN, encoding=encoding)
    with pytest.raises(DataError, match="encoding="):
        read(path)
    assert_frame_equal(read(path, encoding=encoding), EXPECTED)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("3.5,Köln\n", "is not utf-8"),
        ("3.5,a,b\n", "Line 5002 of .* should have 2 cells but has 3"),
        ("3.5\n", "Line 5002 of .* but has 1"),
        ('3.5,"a\n4.5,b\n', "quote on line 5002"),
        ('3.5,"a\n4.5,"b\n5.5,c\n', "quote on line 5002"),
        ("Total,7500\n", "line 5002 of .* 'Total'"),
    ],
)
def test_a_fault_far_down_is_named_by_load_and_batches(write, last, message):
    file = File(write("x,town\n" + "1.5,Bath\n" * 5000 + last, encoding="cp1252"))
    with pytest.raises(DataError, match=message):
        file.load(["x", "town"])
    with pytest.raises(DataError, match=message):
        list(file.batches(["x", "town"], 999))


@pytest.mark.parametrize("label", ["Summe", "All sites", ""])
@pytest.mark.parametrize("at", [0, 12])
def test_a_row_of_totals_is_found_by_its_sums(write, label, at):
    rows = [f"site {i},{3 + 2 * i},{8.3 + i / 1000:.1f}\n" for i in range(12)]
    rows.insert(at, f"{label},168,99.7\n")
    file = File(write("site,n,share\n" + "".join(rows)))
    for column in ("n", "share"):
        with pytest.raises(DataError, match=f"line {at + 2} .* sum of the others in '{column}'"):
            list(file.batches([column], 5))
    assert len(file.load(["n"], every_row=True).frame) == 13


def test_a_few_sums_among_many_sparse_columns_are_chance(write):
    rows = [["1"] * 2 + ["0"] * 28] * 4 + [["4"] * 2 + ["1"] * 28]
    assert read(write("\n".join(map(",".join, [[f"gene{i}" for i in range(30)], *rows])))).shape == (5, 30)


def test_doubled_doses_are_no_totals(write):
    assert len(read(write("dose,y\n0,0\n1,1\n1,0\n2,0\n4,0\n8,0\n16,1\n"))) == 7


def test_a_stray_quote_in_a_column_that_is_not_read_swallows_no_rows(write):
    with pytest.raises(DataError, match="quote on line 402"):
        read(write("x,note,y\n" + "1,a,2\n" * 400 + '1,"b,2\n1,a,2\n1,"c,2\n'), columns=["x", "y"])


def test_total_is_an_ordinary_level_where_it_recurs(write):
    assert len(read(write("resection,n\nTotal,1\nPartial,2\nTotal,3\n"))) == 3


def test_line_numbers_count_titles_empty_rows_and_cells_of_several_lines(write):
    file = File(write('Title\n\na,b,c\n1,"x\ny",1\n\n,,\n,z,\n3,w,3\n'))
    expected = [f"line {number} of {file.name}" for number in (4, 8, 9)]
    assert [file.load(["a"]).locate(row) for row in range(3)] == expected
    assert [batch.locate(0) for batch in file.batches(["a"], 1)] == expected


def test_quoted_line_ends_survive_the_edges_of_blocks(write):
    note = "1.5,\n" * 2000
    frame = read(write("x,note\n" + "2.5,a\n" * 400 + f'0.5,"{note}"\n' * 900))
    assert frame["x"].value_counts().to_dict() == {0.5: 900, 2.5: 400}


def test_duplicate_headers_matter_only_if_used(write):
    path = write("x,y,x\n1,2,3\n")
    assert read(path, columns=["y"]).to_dict("list") == {"y": [2]}
    assert list(read(path)) == ["x", "y", "x"]
    with pytest.raises(DataError, match="2 columns named 'x'"):
        read(path, columns=["x"])


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "is empty"), ("\n,,\n", "is empty"), ("a,b\n", "no rows"), ("1,2.5\n3,4.5\n", "no header")],
)
def test_a_file_without_a_table_is_refused(write, text, message):
    with pytest.raises(DataError, match=message):
        read(write(text))


def test_mistyped_names_get_the_nearest(write):
    path = write(CLEAN, "deaths.csv")
    with pytest.raises(DataError, match=r"Did you mean 'deaths\.csv'"):
        read(path.with_name("death.csv"))
    with pytest.raises(DataError, match="Did you mean 'rate'"):
        read(path, columns=["Rate"])


@pytest.mark.parametrize("option", [{"decimal": ";"}, {"delimiter": "::"}, {"encoding": "ansi-9"}, {"sheet": 1}])
def test_an_impossible_option_is_named(write, option):
    with pytest.raises(OptionError, match=f"{next(iter(option))}="):
        read(write(CLEAN), **option)


def test_an_unusual_delimiter_is_an_option(write):
    assert_frame_equal(read(write(CLEAN.replace(",", "~")), delimiter="~"), EXPECTED)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_reads_after_its_parent(write):
    paths = [write(CLEAN), write("", "data.parquet")]
    read(paths[0]).to_parquet(paths[1])
    read(paths[1])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for frame in pool.map_async(read, paths).get(timeout=120):
            assert_frame_equal(frame, EXPECTED)


def test_a_quote_left_open_on_the_last_line_is_refused(write):
    with pytest.raises(DataError, match="quote on line 2"):
        read(write('a,b\n1,"x'))
