"""A raster to read from, and the layout of one to write, whatever their formats."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from kriglet.errors import InputError
from kriglet.io.rasters.grid import Grid, Window
from kriglet.io.rasters.placement import Clues

_LARGEST_EXACT_INTEGER = 2**53

Tiles = Iterable[tuple[Window, np.ndarray]]
"""Windows that cover a grid, each with its values by variable, layer, row and column. NaN marks no data."""


@dataclass(frozen=True, eq=False)
class Raster:
    name: str
    origin: str
    """What to call it in a message."""
    grid: Grid
    read: Callable[[Window], np.ndarray]
    """Unpacked values by layer, row and column, with NaN for no data."""
    layers: xr.Variable | None = None
    """The times or other labels of a stack."""
    nodata: float = np.nan
    attrs: Mapping[str, Any] = field(default_factory=dict)
    clues: Clues = field(default_factory=Clues)
    classes: ArrayLike = ()
    """The values that the source declares to be codes of classes."""

    @property
    def depth(self) -> int:
        return 1 if self.layers is None else self.layers.size


@dataclass(frozen=True, eq=False)
class Layout:
    grid: Grid
    variables: Mapping[str, Mapping[str, Any]]
    """Each variable's attributes, by its name."""
    dtype: np.dtype
    layers: xr.Variable | None = None
    nodata: float = np.nan

    def stored(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.nodata, values).astype(self.dtype)


def as_exact_floats(values: np.ndarray, origin: str) -> np.ndarray:
    """Floats of the smallest usual type that holds every value."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{origin} must hold real numbers, not {values.dtype}.")
    if values.dtype.kind in "iu" and max(int(values.max()), -int(values.min())) > _LARGEST_EXACT_INTEGER:
        raise InputError(f"{origin} holds integers beyond 2^53, which floating-point numbers would round.")
    return values.astype(np.result_type(values.dtype, np.float32))
