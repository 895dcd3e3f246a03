"""Dates in the calendars of climate models, which xarray holds as cftime objects."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.extras import require_extra
from kriglet.io.naming import describe_rows
from kriglet.io.tables.cells import distinct_texts

CALENDARS = ("360_day", "noleap", "all_leap", "julian", "standard", "proleptic_gregorian", "tai")
YEAR_FIRST = re.compile(r"(-?\d{4,})-(\d\d)-(\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d)(?:\.(\d{6}))?)?)?")


def calendar_of(column: pd.Series) -> str | None:
    if column.dtype != object:
        return None
    calendar = getattr(next((cell for cell in column if cell is not None and cell == cell), None), "calendar", None)
    return calendar if calendar in CALENDARS else None


def days_in_calendar(column: pd.Series, calendar: str) -> Floats:
    """Days since 1970 began, for dates that `YEAR_FIRST` matches. The 30th of February may be one of them."""
    require_extra("raster", "cftime")
    import cftime

    positions, texts = distinct_texts(column)
    start, days = cftime.datetime(1970, 1, 1, calendar=calendar), np.empty(len(texts))
    for i, text in enumerate(texts):
        try:
            [fields] = YEAR_FIRST.findall(text)
            year, month, day, hour, minute, second, microsecond = (int(field or 0) for field in fields)
            moment = cftime.datetime(year, month, day, hour, minute, second, microsecond, calendar=calendar)
        except ValueError:
            raise InputError(
                f"Column {column.name!r} has {text!r} in {describe_rows(column.index, np.argmax(positions == i))}, "
                f"which is no date in the fit's calendar, {calendar}."
            ) from None
        days[i] = (moment - start).total_seconds() / 86400
    return days[positions]


def date_in_calendar(seconds: int, calendar: str) -> Any:
    """The moment that lies so long after 1970 began."""
    require_extra("raster", "cftime")
    import cftime

    return cftime.datetime(1970, 1, 1, calendar=calendar) + timedelta(seconds=seconds)
