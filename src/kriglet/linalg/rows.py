"""Moving whole rows of an array. NumPy's general indexing is several times slower on short rows."""

import math
from typing import Any

import numpy as np

from kriglet.arrays import Integers


def take_rows(values: np.ndarray, rows: Integers) -> Any:
    """`values[rows]`, in C order."""
    return values.take(rows, axis=0) if values.flags.c_contiguous else np.ascontiguousarray(values[rows])


def put_rows(out: np.ndarray, rows: Integers, values: np.ndarray) -> None:
    """`out[rows] = values`, for values of the same type and of that very shape."""
    if not (out.flags.c_contiguous and values.size and values.dtype == out.dtype):
        out[rows] = values
        return
    row = np.dtype((np.void, out.itemsize * math.prod(out.shape[1:])))
    out.reshape(-1).view(row).put(rows, np.ascontiguousarray(values).reshape(-1).view(row))
