"""A column of times as numbers. Dates become days."""

import pandas as pd

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.io.tables.cells import as_numbers, interpret_text, is_mostly_numbers, is_text
from kriglet.io.tables.dates import parse_dates

_COMPACT = r"(1[89]|20)\d\d(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])?"


def holds_dates(column: pd.Series) -> bool:
    """Numbers such as 20240131 and 202401 are dates too: as numbers, they would leap at each new year."""
    column = _interpreted(column)
    if column.dtype.kind in "biuf":
        return _digits(column.head(1)).str.fullmatch(_COMPACT).all() and _digits(column).str.fullmatch(_COMPACT).all()
    return not (is_text(column) and is_mostly_numbers(column))


def as_times(column: pd.Series, dates: bool) -> Floats:
    """`dates` says whether the fit's times were dates."""
    if not dates or not len(column):
        return as_numbers(column)
    column = _interpreted(column)
    if column.dtype.kind in "biuf":
        if not holds_dates(column):
            raise InputError(f"Column {column.name!r} must hold dates, as it did in the fit.")
        column = _digits(column).str.replace(r"^(\d{4})(\d\d)$", r"\1-\2", regex=True)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    moments = pd.to_datetime(column, utc=True) if column.dtype.kind == "M" else parse_dates(column.astype(str))
    return ((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(dtype=float)


def _interpreted(column: pd.Series) -> pd.Series:
    return interpret_text(column) if column.dtype == "category" or is_text(column) else column


def _digits(numbers: pd.Series) -> pd.Series:
    return numbers.astype(str).str.removesuffix(".0")
