import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kriglet.errors import InputError
from kriglet.io.sources import as_table
from kriglet.io.tables.cells import as_numbers

CLEAN = "x,höhe,soil\n1.5,1200.25,clay\n-2,,sandy loam\n3e-2,7,clay\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons": SEMICOLONS.encode(),
    "Excel's hint": f"sep=;\n{SEMICOLONS}".encode(),
    "grouped thousands": SEMICOLONS.replace("1200", "1.200").encode(),
    "quoted thousands": CLEAN.replace("1200.25", '"1,200.25"').encode(),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').encode(),
    "titles": f"x höhe soil of 2020\nx,by site\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "capitals": CLEAN.replace("x,höhe,soil", "X,HÖHE,Soil").encode(),
    "trailing delimiters": CLEAN.replace("clay\n", "clay,,\n").encode(),
    "empty first column": ("," + CLEAN.replace("\n", "\n,")).encode(),
    "typographic minus": CLEAN.replace("-2,", "\N{MINUS SIGN}2,").encode(),
    "full-width digits": CLEAN.replace("1.5", "\uff11\uff0e\uff15").encode(),
    "aligned": 'x    höhe  soil\n1.5 1200.25 clay\n -2  NA  "sandy loam"\n3e-2 7 clay'.encode(),
    **{mark: CLEAN.replace(",,", f",{mark},").encode() for mark in ("NA", "N/A", "#N/A", "NULL", ".", "-", "None")},
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="sites.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def assert_is_the_clean_table(table):
    assert list(table) == ["x", "höhe", "soil"]
    np.testing.assert_array_equal(table[["x", "höhe"]].to_numpy(float), [[1.5, 1200.25], [-2, np.nan], [0.03, 7]])
    assert table["soil"].tolist() == ["clay", "sandy loam", "clay"]


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form, saved):
    assert_is_the_clean_table(as_table(saved(FORMS[form]), ["x", "höhe", "soil"]))


def test_gzip(saved):
    assert_is_the_clean_table(as_table(saved(gzip.compress(CLEAN.encode()), "a.CSV.gz"), ["x", "höhe", "soil"]))


def test_the_index_is_the_line_in_the_file(saved):
    assert as_table(saved('Title\n\nx,note\n1,"two\nlines"\n\n2,\n3,c'), ["x"]).index.tolist() == [4, 7, 8]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (b"PK\x03\x04\0\0", "not plain text"),
        ("x,zink\n1,2\n", "no column 'zinc'. Did you mean 'zink'"),
        ("x,zinc,zinc\n1,2,3\n", "Columns 2 and 3 are each named 'zinc'"),
        ("x,zinc\n1,2\n1,5,3\n", "Line 3 has 3 cells"),
        ("x,zinc\n1,2,3,4,5\n1,5\n", "Line 2 has 5 cells"),
        ("x,zinc\n" + "1,2\n" * 150 + "1,2,3,4,5\n", "Line 152 has 5 cells"),
        ("x zinc lead\n1 2 3\n4 6\n", "Line 3 has 2 cells"),
        ('x,zinc\n1,2\n"3,4\n5,6\n', "line 3 is never closed"),
        ("x;zinc\n0,5;640\n1,5;1.022\n", "'zinc' has '1.022' in line 3, which could mean 1.022 or 1022"),
        ('x,zinc\n1,"1,022"\n', "'zinc' has '1,022' in line 2"),
        ("x\tzinc\n1\t1,022\n", "'zinc' has '1,022' in line 2"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_that_are_refused(content, message, saved):
    with pytest.raises(InputError, match=message):
        as_table(saved(content), ["x", "zinc"])


def test_paths_that_are_refused(saved, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "Cannot read"),
        (tmp_path, "Its file .* is not a Parquet file"),
        (saved("x", "a.docx"), "Use CSV"),
        (saved(gzip.compress(CLEAN.encode())[:-9], "a.csv.gz"), "not a whole gzip"),
    ]:
        with pytest.raises(InputError, match=message):
            as_table(path, ["x"])


def test_the_stray_cell_is_named_and_not_its_neighbours(saved):
    table = as_table(saved("x;zinc\n1;0,7\n2;-\n3;<0,5\n"), ["zinc"])
    with pytest.raises(InputError, match=r"'zinc' must hold numbers, but has '<0,5' in line 4"):
        as_numbers(table["zinc"])


def test_other_columns_and_labels_stay_as_written(saved):
    path = saved("id,X,plot,note\n00123,1.50,1.10,NA\n00124,2,1.1,\n")
    table = as_table(path, ["x", "plot"], optional=["absent"], keep_others=True, labels=["plot"])
    expected = {"id": ["00123", "00124"], "x": [1.5, 2], "plot": ["1.10", "1.1"], "note": ["NA", ""]}
    assert table.to_dict("list") == expected
    assert list(table) == list(expected)


def test_words_that_only_look_missing_are_levels(saved):
    table = as_table(saved("dose,sign\nNone,+\nlow,-\n"), ["dose", "sign"])
    assert table.to_dict("list") == {"dose": ["None", "low"], "sign": ["+", "-"]}


def test_names_that_differ_only_in_case_stay_apart():
    assert as_table({"x": [1], "X": [2]}, ["X", "x"]).to_numpy().tolist() == [[2, 1]]
    with pytest.raises(InputError, match="no column 'X'"):
        as_table({"x": [1]}, ["X", "x"])


@pytest.mark.parametrize("keep_others", [False, True])
def test_a_frame_keeps_its_index_and_is_left_alone(keep_others):
    frame = pd.DataFrame({"X ": ["1", " 2.5", "NA"], "other": [1, 2, 3]}, index=[7, 7, 3])
    before = frame.copy()
    table = as_table(frame, ["x"], keep_others=keep_others)
    pd.testing.assert_series_equal(table["x"], pd.Series([1, 2.5, np.nan], index=[7, 7, 3], name="x"))
    table.iloc[0] = 99
    pd.testing.assert_frame_equal(frame, before)


def test_polars():
    frame = pl.DataFrame(
        {
            "count": [1, None],
            "flag": [True, None],
            "text": ["a", None],
            "grade": pl.Series(["low", "high"], dtype=pl.Enum(["low", "high"])),
            "unused": [[1], [2, 3]],
        }
    )
    table = as_table(frame, ["count", "flag", "text", "grade"])
    assert table.iloc[0].tolist() == [1, True, "a", "low"]
    assert table.iloc[1].isna().tolist() == [True, True, True, False]
    assert table["grade"].cat.categories.tolist() == ["low", "high"]


@pytest.mark.parametrize("source", [None, np.ones((3, 2)), {"x": [1, 2], "y": [1]}, {"x": [[1], [2]]}])
def test_other_sources_are_refused(source):
    with pytest.raises(InputError):
        as_table(source, ["x"])
