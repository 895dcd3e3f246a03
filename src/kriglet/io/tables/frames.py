"""Tables that are already in memory: pandas and polars frames, and mappings of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kriglet.errors import InputError
from kriglet.io.tables.calendars import calendar_of
from kriglet.io.tables.cells import clean_labels, interpret_text, is_text, refuse_rounded_ids
from kriglet.io.tables.request import Request


def frame_columns(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The columns that were asked for, interpreted, and on request the others as they are."""
    positions, table = request.locate(list(frame.columns)), {}
    for name, position in positions.items():
        column, is_label = request.without_codes(frame.iloc[:, position], name), name in request.labels
        if is_label:
            refuse_rounded_ids(column)
        if is_text(column) and (is_label or not calendar_of(column)):
            column = clean_labels(column) if is_label else interpret_text(column)
        table[name] = column.array
    if not request.keep_others:
        return pd.DataFrame(table, index=frame.index)
    whole = pd.DataFrame(frame).copy()
    names = {position: name for name, position in positions.items()}
    whole.columns = [names.get(i, name) for i, name in enumerate(frame.columns)]
    for name, values in table.items():
        whole[name] = values
    return whole


def as_pandas(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if hasattr(source, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in source.get_columns()})
    if not isinstance(source, Mapping):
        raise InputError(
            f"The data must be a pandas or polars frame, a mapping of columns or a path, not {type(source).__name__}."
        )
    try:
        return pd.DataFrame({name: _with_whole_ids(values) for name, values in source.items()})
    except (TypeError, ValueError) as error:
        raise InputError(f"The columns must be sequences of one length ({error}).") from error


def _with_whole_ids(values: Any) -> Any:
    """Beside a missing value pandas would turn integers into floats, which round long ids."""
    is_long = isinstance(values, list | tuple) and any(isinstance(each, int) and abs(each) >= 2**53 for each in values)
    return np.array(values, dtype=object) if is_long else values


def _from_polars(column: Any) -> Any:
    # polars' own to_pandas needs pyarrow.
    kind = type(column.dtype).__name__
    if kind in ("Enum", "Categorical"):
        return pd.Categorical(
            column.to_list(), categories=column.dtype.categories.to_list() if kind == "Enum" else None
        )
    if kind in ("Array", "Struct", "Int128", "UInt128"):
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_integer() and column.null_count():
        return _with_whole_ids(column.to_list())
    return column.to_numpy()
