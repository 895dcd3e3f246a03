"""A column of times as numbers. Dates and durations become days."""

import re

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.io.naming import describe_rows
from kriglet.io.tables.calendars import YEAR_FIRST, date_in_calendar, days_in_calendar
from kriglet.io.tables.cells import as_numbers, distinct_texts, interpret_text, is_mostly_numbers, is_text
from kriglet.io.tables.dates import parse_dates

_YEAR, _MONTH, _DAY = r"(?:1[89]|2[01])\d\d", r"(?:0[1-9]|1[012])", r"(?:0[1-9]|[12]\d|3[01])"
# These are 202401, 20240131, 20240131.5 and 2024013113, to the second; and a year and its day, as in 2024031.
_COMPACT = re.compile(
    rf"{_YEAR}({_MONTH}({_DAY}(\.\d+|([01]\d|2[0-4])([0-5]\d){{0,2}})?)?|(?!000)([012]\d\d|3[0-5]\d|36[0-6]))"
)
_YEAR_LAST = re.compile(rf"([1-9]|[12]\d|3[01])({_DAY})(19[5-9]\d|20[0-4]\d)")
_SHORT_YEAR, _FEWEST_TELLING = re.compile(rf"\d\d{_MONTH}{_DAY}"), 5
_FORMATS = {6: "%Y%m", 7: "%Y%j", 8: "%Y%m%d"}
_ONE_DAY, _MOST_INSPECTED = pd.Timedelta(days=1), 1000


def holds_dates(column: pd.Series) -> bool:
    """Numbers such as 20240131 and 2024013113 are dates too: as numbers, they would leap at each new month."""
    column = _interpreted(column)
    if column.dtype.kind in "iuf":
        distinct = column.drop_duplicates()
        digits = _digits(distinct.iloc[:: 1 + len(distinct) // _MOST_INSPECTED])
        if _are_compact(digits) or digits.str.fullmatch(_YEAR_LAST).all():
            return True
        if len(digits) >= _FEWEST_TELLING and digits.str.fullmatch(_SHORT_YEAR).all() and digits.str[:4].nunique() > 1:
            raise InputError(
                f"Column {column.name!r} has numbers such as {digits.iloc[0]}, which look like dates without a "
                "century. Write dates as 2024-01-31. If they are plain numbers, subtract the smallest from them."
            )
        return False
    return column.dtype.kind not in "bm" and not (is_text(column) and is_mostly_numbers(column))


def as_times(column: pd.Series, dates: bool, calendar: str | None = None) -> Floats:
    """`dates` says whether the fit's times were dates, and `calendar` in which, if not the usual one."""
    if not dates or not len(column):
        return as_numbers(column / _ONE_DAY if column.dtype.kind == "m" else column)
    column = _interpreted(column)
    if calendar is None:
        return ((_moments(column) - pd.Timestamp(0, tz="UTC")) / _ONE_DAY).to_numpy(dtype=float)
    if not all(map(YEAR_FIRST.fullmatch, distinct_texts(column)[1])):
        column = _moments(column).dt.tz_localize(None)
    return days_in_calendar(column, calendar)


def spelt_time(time: float, dates: bool, calendar: str | None = None) -> str:
    """One of the numbers that `as_times` gives, as a person would write it."""
    if not dates:
        return f"{time:.10g}"
    seconds = round(time * _ONE_DAY.total_seconds())
    moment = pd.Timestamp(seconds, unit="s") if calendar is None else date_in_calendar(seconds, calendar)
    return moment.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")


def _moments(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biufm":
        if not holds_dates(column):
            raise InputError(f"Column {column.name!r} must hold dates, as it did in the fit.")
        distinct = column.drop_duplicates()
        return _from_digits(_digits(distinct)).take(pd.factorize(column)[0]).set_axis(column.index)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    return pd.to_datetime(column, utc=True) if column.dtype.kind == "M" else parse_dates(column.astype(str))


def _are_compact(digits: pd.Series) -> bool:
    """One mistyped date must not turn the others into plain numbers. Of a count of seconds, far fewer match."""
    matches = digits.str.fullmatch(_COMPACT)
    return bool(matches.all() or (matches.sum() > 2 and matches.mean() >= 0.75))


def _from_digits(digits: pd.Series) -> pd.Series:
    if not _are_compact(digits):
        return parse_dates(digits.str.replace(_YEAR_LAST, r"\1/\2/\3", regex=True))
    texts = digits.reset_index(drop=True)
    dates, rest = texts.str[:8].where(texts.str.fullmatch(_COMPACT), ""), texts.str[8:]
    days = pd.concat(
        pd.to_datetime(some, format=_FORMATS.get(length, "%Y"), errors="coerce", utc=True)
        for length, some in dates.groupby(dates.str.len())
    ).sort_index()
    if (invalid := days.isna().to_numpy()).any():
        raise InputError(
            f"Column {digits.name!r} has {digits[invalid].iloc[0]} in {describe_rows(digits.index, np.argmax(invalid))}"
            ", which is no date, though the other numbers are. Write dates as 2024-01-31."
        )
    # As a duration, the hour may be 24, with which weather records end a day.
    is_fraction = rest.str.startswith(".")
    clocks, fractions = rest.mask(is_fraction, "").str.ljust(6, "0"), rest.where(is_fraction, "0").astype(float)
    return days + fractions * _ONE_DAY + pd.to_timedelta(clocks.str[:2] + ":" + clocks.str[2:4] + ":" + clocks.str[4:])


def _interpreted(column: pd.Series) -> pd.Series:
    return interpret_text(column) if column.dtype == "category" or is_text(column) else column


def _digits(numbers: pd.Series) -> pd.Series:
    return numbers.astype(str).str.removesuffix(".0")
