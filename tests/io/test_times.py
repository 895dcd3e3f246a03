from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import kriglet as kg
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


@pytest.mark.parametrize("style", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%j", "%d%m%Y", "%m%d%Y"])
def test_dates_written_as_one_number(style):
    moments = [moment.replace(hour=13 * ("%H" in style)) for moment in MOMENTS]
    assert read([int(moment.strftime(style)) for moment in moments]) == pytest.approx(days(*moments), abs=1e-9)


def test_the_hour_24_ends_a_day():
    assert read([1999123024]) == days(MOMENTS[0])


def test_one_mistyped_date_does_not_make_numbers_of_the_rest():
    with pytest.raises(InputError, match="20241301 in row 3, which is no date"):
        read([20241030, 20241031, 20241101, 20241301])


def test_seconds_since_1970_and_durations_are_no_dates():
    seconds = list(range(1_801_000_000, 1_803_000_000, 3600))
    assert read(seconds) == seconds
    assert read(pd.to_timedelta([12, 48], unit="h")) == [0.5, 2]


@pytest.mark.parametrize(("calendar", "gap"), [("360_day", 3), ("noleap", 1), ("all_leap", 2)])
def test_the_calendars_of_climate_models(calendar, gap, tmp_path):
    dates = xr.date_range("2000-02-26", periods=6, calendar=calendar, use_cftime=True)
    values = np.random.default_rng(0).normal(size=(6, 3, 3))
    grid = xr.Dataset({"v": (("t", "y", "x"), values)}, {"t": dates, "y": [0.0, 1, 2], "x": [0.0, 1, 2]})
    counted = grid.assign_coords(t=np.arange(6.0))
    known = kg.Matern(variance=1, range=1, smoothness=0.5, time_range=2)
    found, expected = (
        kg.fit("v ~ 1", each, time="t", covariance=known, nugget=0.1, check_scales=False) for each in (grid, counted)
    )
    assert found.loglik == pytest.approx(expected.loglik)
    found.save(tmp_path / "model")
    model, place = kg.load(tmp_path / "model"), {"x": [0.5], "y": [0.5]}
    np.testing.assert_allclose(model.predict(grid)["mean"], expected.predict(counted)["mean"])
    title = model.plot("data", Figure().add_subplot()).axes[0].get_title()
    assert title == f"v (t = {dates[-1].strftime('%Y-%m-%d')})"
    for march in ("2000-03-01", "1 March 2000", pd.Timestamp("2000-03-01")):
        np.testing.assert_allclose(model.predict(place | {"t": [march]}), expected.predict(place | {"t": [2 + gap]}))
    with pytest.raises(InputError, match=f"no date in the fit's calendar, {calendar}"):
        model.predict(place | {"t": ["2000-02-31"]})


def test_a_date_in_one_number_may_have_a_fraction_of_a_day():
    column = pd.Series([20240131.5, 20240201.0, 20240201.25], name="t")
    assert np.diff(as_times(column, holds_dates(column))).tolist() == [0.5, 0.25]


def test_dates_in_one_number_without_a_century_are_refused():
    with pytest.raises(InputError, match="without a century"):
        holds_dates(pd.Series([240129, 240130, 240131, 240201, 240202], name="t"))
    assert not holds_dates(pd.Series(range(240129, 240203), name="t"))
