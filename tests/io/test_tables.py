import gzip
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kriglet as kg
from kriglet.errors import InputError
from kriglet.io.naming import describe_rows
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


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("1,a\n2,b\n3,c\n\n", "4, 5 and 6"),
        ('1,"two\n\nlines"\n\n2,\n3,c', "4, 8 and 9"),
        ("\n1,a\n  \n,\n2,b\n\t\n3,c\n,\n", "5, 8 and 10"),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_rows_are_indexed_as_by_pandas_and_messages_give_lines(body, lines, delimiter, saved):
    path = saved(f"Title\n\nx,note\n{body}".replace(",", delimiter))
    table = as_table(path, ["x"])
    assert table["x"].to_dict() == pd.read_csv(path, sep=delimiter, skiprows=2)["x"].dropna().to_dict()
    assert describe_rows(table.index, [0, 1, 2]) == f"lines {lines}"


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


@pytest.mark.parametrize("encoding", [None, "utf-8"])
def test_a_byte_order_mark_alone_is_an_empty_file(encoding, saved):
    with pytest.raises(InputError, match="is empty"):
        kg.fit("zinc ~ 1", saved(b"\xef\xbb\xbf\r\n"), coords="x", encoding=encoding)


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


NUMBERS = np.array([[1, 52.5, 4.25, 11.5], [2, 53, -4, 12]])


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize(
    "header", ["id, lat, lon, temp", "id lat lon temp", "Survey of 2020\nid,lat,lon,temp", "id lat lon temp\n- N E C"]
)
def test_what_numpy_saves(header, delimiter, tmp_path):
    np.savetxt(tmp_path / "a.txt", NUMBERS, delimiter=delimiter, header=header, footer="The end")
    np.testing.assert_array_equal(as_table(tmp_path / "a.txt", ["id", "lat", "lon", "temp"]), NUMBERS)
    np.testing.assert_array_equal(as_table(tmp_path / "a.txt", ["lon"]), NUMBERS[:, [2]])


def test_a_hash_can_also_begin_a_name_and_an_id(saved):
    assert as_table(saved("#id,x\n#1,5\n#2,6\n"), ["#id", "x"]).to_numpy().tolist() == [["#1", 5], ["#2", 6]]
    assert as_table(saved("# well,x\n# 1,5\n# 2,6\n"), ["x"])["x"].tolist() == [5, 6]


@pytest.mark.parametrize("name", ["a.dat", "a.out", "a.gslib"])
@pytest.mark.parametrize(("title", "count"), [("x y and grade", "4"), ("", "  4  50 50 1")])
def test_gslib(title, count, name, saved):
    path = saved(f"{title}\n{count}\nHole id\nY   m\nX\ngrade, in ppm\n 1 52.5  4.25 11.5\n 2\t53 -4 12\n", name)
    table = as_table(path, ["Hole id", "y", "x", "grade"])
    np.testing.assert_array_equal(table, NUMBERS)
    assert describe_rows(table.index, 1) == "line 8"
    with pytest.raises(InputError, match="Did you mean 'Hole id'"):
        as_table(path, ["hole_id"])


@pytest.mark.parametrize(
    ("last", "rows"),
    [
        ("Total,21,210", 6),
        ("Gesamt,21,210", 6),
        (",21,210", 6),
        ("Mean,3.5,35\nSD,1.87,18.7", 6),
        ("SD,4,25", 7),
        ("Max,2,60\nTotal,23,270", 7),
    ],
)
def test_a_last_row_goes_only_if_it_sums_up_the_others(last, rows, saved):
    path = saved("site,x,z\n" + "".join(f"s{i},{i},{10 * i}\n" for i in range(1, 7)) + last)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert len(as_table(path, ["x", "z"])) == rows
    assert len(caught) == (rows < 7 + last.count("\n"))


def test_a_total_that_does_not_add_up_is_refused(saved):
    with pytest.raises(InputError, match="line 4 is 'Total', but"):
        as_table(saved("site,x,z\na,1,10\nb,2,20\nTotal,9,50\n"), ["x", "z"])


def test_long_ids_beside_a_missing_one_stay_whole(saved, tmp_path):
    ids = [2**53 + 1, 2**53 + 3, None]
    for key in (*ids[:2], "__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / f"parts/id={key}").mkdir(parents=True)
        pd.DataFrame({"x": [1]}).to_parquet(tmp_path / f"parts/id={key}/0.parquet")
    text = saved(f"id,x\n{ids[0]},1\n{ids[1]},1\n,1\n")
    for source in ({"id": ids}, pl.DataFrame({"id": ids}), {"id": pd.array(ids)}, text, tmp_path / "parts"):
        assert list(map(int, as_table(source, ["id"], labels=["id"])["id"].dropna())) == ids[:2]
    with pytest.raises(InputError, match="lost their last digits"):
        as_table(pd.DataFrame({"id": ids}), ["id"], labels=["id"])
