"""A column of times as numbers. Dates become days."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from kriglet.arrays import Floats
from kriglet.data.cells import as_numbers, interpret_text
from kriglet.data.naming import describe_rows
from kriglet.errors import InputError


def holds_dates(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = interpret_text(column)
    return column.dtype.kind not in "biuf"


def as_times(column: pd.Series, dates: bool) -> Floats:
    """`dates` says whether the fit's times were dates."""
    if len(column) and holds_dates(column) != dates:
        raise InputError(f"Column {column.name!r} must hold {'dates' if dates else 'numbers'}, as it did in the fit.")
    if not dates or not len(column):
        return as_numbers(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    moments = pd.to_datetime(column, utc=True) if column.dtype.kind == "M" else _parse(column.astype(str))
    return ((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(dtype=float)


def _parse(texts: pd.Series) -> pd.Series:
    spellings = ["ISO8601"]
    if not texts.iloc[0][:4].isdigit():  # when the year leads, the month follows
        with warnings.catch_warnings(action="ignore"):
            spellings += filter(None, (guess_datetime_format(texts.iloc[0], dayfirst=each) for each in (True, False)))
    readings = [pd.to_datetime(texts, format=each, errors="coerce", utc=True) for each in dict.fromkeys(spellings)]
    whole = [each for each in readings if each.notna().all()]
    if len(whole) == 1 or (whole and (whole[0] == whole[1]).all()):
        return whole[0]
    doubtful = int(np.argmax(whole[0] != whole[1] if whole else max(readings, key=pd.Series.count).isna()))
    problem = "could have the day or the month first" if whole else "is neither a number nor a date like the others"
    raise InputError(
        f"Column {texts.name!r} has {texts.iloc[doubtful][:40]!r} in {describe_rows(texts.index, doubtful)}, "
        f"which {problem}. Write dates as 2024-01-31."
    )
