"""Nested Python values as strict JSON plus named arrays, and back without loss."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The value as JSON; its arrays are added to `arrays`. Every JSON object in the result is a one-key tag."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return {"dict": [[pack(key, arrays), pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [pack(item, arrays) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, int | float | str | None):
        return value
    raise TypeError(f"A saved model cannot hold a {type(value).__name__}.")


def unpack(packed: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match packed:
        case {"array": str(name)} if arrays[name].dtype.kind in "biuf":
            return arrays[name]
        case {"dict": list(pairs)}:
            return {unpack(key, arrays): unpack(item, arrays) for key, item in pairs}
        case {"float": "nan" | "inf" | "-inf" as spelling}:
            return float(spelling)
        case list():
            return [unpack(item, arrays) for item in packed]
        case int() | float() | str() | None:
            return packed
    raise ValueError("an entry has an unknown form")


def checked_array(value: Any, *shape: int | None) -> np.ndarray:
    """An array from a transform's state, as finite floats of this shape. None stands for any length but zero."""
    array = np.ascontiguousarray(value, dtype=float)
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    if not (fits and array.size and np.isfinite(array).all()):
        raise ValueError("its saved state is damaged.")
    return array
