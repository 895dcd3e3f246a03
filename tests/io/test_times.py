from datetime import UTC, datetime

import pandas as pd
import pytest

from kriglet.errors import InputError
from kriglet.io.tables.times import as_times, holds_dates

MOMENTS = [datetime(1999, 12, 31, tzinfo=UTC), datetime(2000, 2, 3, tzinfo=UTC), datetime(2001, 9, 25, tzinfo=UTC)]


def days(*moments):
    return [moment.timestamp() / 86400 for moment in moments]


def read(cells):
    column = pd.Series(cells, name="t")
    return as_times(column, holds_dates(column)).tolist()


@pytest.mark.parametrize(
    "style",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"),
        *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_one_style(style):
    assert read([moment.strftime(style) for moment in MOMENTS]) == days(*MOMENTS)


@pytest.mark.parametrize(
    "cells",
    [
        ["1999-12-31", "3rd of Feb. 2000", "25/9/2001"],
        ["31/12/99", "3/2/2000", "Sept 25, 2001"],
        ["12/31/1999", "2/3/2000", "25.09.2001"],
        ["1999-12-31T01:00+01:00", "2000-02-02 19:00:00-0500", "25 Sep 2001 00:00 UTC"],
        [19991231, 20000203.0, 20010925],
    ],
)
def test_mixed_styles(cells):
    assert read(cells) == days(*MOMENTS)


@pytest.mark.parametrize("cells", [["1999-12", "2000-01"], ["Dec 1999", "01/2000"], [199912, 200001]])
def test_a_month_is_its_first_day(cells):
    assert read(cells) == days(datetime(1999, 12, 1, tzinfo=UTC), datetime(2000, 1, 1, tzinfo=UTC))


def test_other_numbers_stay_numbers():
    assert read([1999, 2000.5, 20000203]) == [1999, 2000.5, 20000203]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "'01/02/2024' in row 1.*the day or the month"),
        (["25.01.2024", "01/02/2024"], "the day or the month"),
        (["21/01/03", "21/01/26"], "first"),
        (["25-01-21", "26-01-21"], "the year last or first"),
        (["25/12/55", "25/12/85"], "either century"),
        (["25/01/2024", "01/26/2024"], "row 1, which is neither"),
        (["2024-01-31", "2023-02-29"], "row 1, which is neither"),
        (["2024-01-31", "2024-02-01", "45000"], "row 2, which is neither"),
        (["2024-01-31", "today"], "row 1, which is neither"),
        (["Jan-24"], "neither"),
        (["1", "2", "3?"], "must hold numbers.*row 2"),
    ],
)
def test_what_would_be_a_guess_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)
