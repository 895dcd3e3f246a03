"""Workbooks are made and checked with openpyxl, which kriglet itself does not use."""

from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from kriglet.errors import InputError, KrigletWarning
from kriglet.io.exports import write_table
from kriglet.io.sources import as_table
from kriglet.io.tables.cells import as_numbers
from kriglet.io.tables.times import as_times

HEADER, ROWS = ["x", "zinc", "plot"], [[1.125, 1200, 7], [-2, None, 7], [3, 0.5, "b"]]
SHEETS = {
    "clean": [HEADER, *ROWS],
    "titles and gaps": [["zinc by plot"], [], [None, " X", "Zinc ", "PLOT"], [], *([None, *row] for row in ROWS)],
    "numbers as text": [HEADER, ["1.125", "1,200.0", "7"], ["-2", "n/a", 7], [" 3", ".5", "b"]],
    "some with decimal commas": [HEADER, [1.125, 1200, 7], [-2, "#N/A", 7], ["3,0", "0,5", "b"]],
}


@pytest.fixture
def saved(tmp_path):
    def save(merged=None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
        book.save(tmp_path / "survey.xlsx")
        return tmp_path / "survey.xlsx"

    return save


def assert_is_the_clean_table(path):
    table = as_table(path, HEADER, labels=["plot"])
    np.testing.assert_array_equal(table[["x", "zinc"]], [[1.125, 1200], [-2, np.nan], [3, 0.5]])
    assert table["plot"].tolist() == ["7", "7", "b"]


@pytest.mark.parametrize("form", SHEETS)
def test_sheets_as_people_fill_them(form, saved):
    assert_is_the_clean_table(saved(notes=[["x", "is the easting"]], data=SHEETS[form]))


def test_a_merged_cell_holds_for_all_its_rows(saved):
    assert_is_the_clean_table(saved(data=[HEADER, *ROWS], merged="C2:C3"))


def test_a_row_of_totals_is_no_site(saved, tmp_path):
    with pytest.warns(KrigletWarning, match=r"row 5 \(Total\)"):
        assert_is_the_clean_table(saved(data=[["id", *HEADER], *(["a", *row] for row in ROWS), ["Total", 2, 1200, 1]]))
    (tmp_path / "levels.csv").write_text("dose,z\nmin,1\nlow,2\nmax,3\n")
    assert len(as_table(tmp_path / "levels.csv", ["z"])) == 3


def test_one_of_several_sheets_must_be_chosen(saved):
    path = saved(old=[HEADER, [0, 0, 0]], new=[HEADER, *ROWS])
    assert_is_the_clean_table(f"{path}:New")
    with pytest.raises(InputError, match=r"'old' and 'new' all have these columns.*:old"):
        as_table(path, HEADER)
    with pytest.raises(InputError, match="no sheet 'newer'"):
        as_table(f"{path}:newer", HEADER)


@pytest.mark.parametrize("cell", ["#DIV/0!", "<0.5", date(2024, 5, 1)])
def test_a_stray_cell_is_named_by_its_row(cell, saved):
    with pytest.raises(InputError, match=f"'{cell}' in row 6"):
        as_numbers(as_table(saved(data=[["Title"], HEADER, *ROWS, [cell, 1, 1]]), ["x"])["x"])


def test_dates(saved):
    table = as_table(saved(data=[["t"], [date(1970, 1, 14)], [datetime(1970, 1, 2, 12)], ["21/01/1970"]]), ["t"])
    assert as_times(table["t"], dates=True).tolist() == [13, 1.5, 20]
    with pytest.raises(InputError, match="swapped"):
        as_table(saved(data=[["t"], [date(2024, 3, 2)], ["25/02/2024"]]), ["t"])


def test_files_that_are_refused(saved):
    path = saved(data=[HEADER, *ROWS])
    with pytest.raises(InputError, match="Did you mean 'zinc'"):
        as_table(path, ["x", "zink"])
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        as_table(path, HEADER)


def test_text_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "{=A1}", "@a", "https://example.org", "007"]
    write_table(pd.DataFrame({"=name": texts, "v": [0.1, np.nan, -2, np.inf, 1e-300]}), tmp_path / "a.xlsx")
    text, numbers = openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in text] == [(each, "s") for each in ["=name", *texts]]
    assert [cell.value for cell in numbers] == ["v", 0.1, None, -2, "inf", 1e-300]


def test_columns_copied_from_text_become_numbers_unless_they_are_codes(tmp_path):
    (tmp_path / "in.csv").write_text("x,id,plot,depth\n1,007,1.1,2.5\n2,8,1.10,NA\n")
    write_table(as_table(tmp_path / "in.csv", ["x"], keep_others=True), tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert rows[1:] == [(1, "007", "1.1", 2.5), (2, "8", "1.10", None)]
