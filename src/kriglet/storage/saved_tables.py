"""A data frame as a part of a saved model, and back."""

import math
from typing import Any

import numpy as np
import pandas as pd

from kriglet.io.naming import plain_index
from kriglet.storage import schema


def saved_table(table: pd.DataFrame) -> schema.Table:
    return schema.Table(_saved(plain_index(table.index)), [_saved(column) for _, column in table.items()])


def loaded_table(saved: schema.Table) -> pd.DataFrame:
    index = pd.Index(_loaded(saved.index), name=saved.index.name)
    return pd.DataFrame({column.name: _loaded(column) for column in saved.columns}, index=index)


def as_label(value: object) -> schema.Label:
    """Whatever JSON cannot hold, such as a date, becomes text."""
    return value if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else str(value)


def _saved(values: pd.Series | pd.Index) -> schema.Column:
    """Numbers as an array; anything else as codes into a list of labels."""
    name = None if values.name is None else str(values.name)
    if categorical := isinstance(values.dtype, pd.CategoricalDtype):
        codes, labels = values.array.codes, values.array.categories
    elif np.asarray(values).dtype.kind in "biuf":
        return schema.Column(name, np.asarray(values))
    else:
        codes, labels = pd.factorize(values, use_na_sentinel=False)
    return schema.Column(name, codes, [as_label(label) for label in labels.tolist()], categorical)


def _loaded(saved: schema.Column) -> Any:
    if saved.labels is None:
        return saved.values
    if saved.categorical:
        return pd.Categorical.from_codes(saved.values, saved.labels)
    return [saved.labels[code] for code in saved.values.tolist()] or np.empty(0, dtype=object)
