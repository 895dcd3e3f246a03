"""The grid of a map that is given by its resolution."""

import math
import numbers
from collections.abc import Sequence

import numpy as np
from pyproj import CRS

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.io.axes import wrapped
from kriglet.io.rasters.grid import Grid

_FINEST = 1e-15  # of the largest coordinate
_NEGLIGIBLE_GAP = 30  # degrees: data that circle the globe keep their own longitudes


def grid_around(x: Floats, y: Floats, resolution: object, bounds: Sequence[float] | None, crs: CRS | None) -> Grid:
    """Without bounds, the cells hold all the points, and their edges are multiples of the resolution."""
    if not isinstance(resolution, numbers.Real) or not 0 < (step := float(resolution)) < math.inf:
        raise InputError(f"resolution must be a positive number, in the units of the coordinates; got {resolution!r}.")
    if step < _FINEST * np.abs(np.r_[x, y] if bounds is None else _checked(bounds)).max():
        raise InputError(f"A resolution of {step:g} is finer than the coordinates have digits for.")
    if bounds is not None:
        return Grid.covering(_checked(bounds), step, crs)
    geographic = crs is not None and crs.is_geographic
    if geographic:
        x = _on_shortest_arc(x)
    west, south = (math.floor(axis.min() / step) * step for axis in (x, y))
    east, north = (math.ceil(axis.max() / step) * step for axis in (x, y))
    if geographic:
        east, south, north = min(east, west + 360), max(south, -90), min(north, 90)
    return Grid.covering((west, south, east, north), step, crs)


def _on_shortest_arc(longitudes: Floats) -> Floats:
    """Sites on both sides of the meridian where their longitudes jump must not get a map of the whole globe."""
    ordered = np.unique(wrapped(longitudes, -180))
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    if np.ptp(longitudes) <= 360 - gaps.max() + _NEGLIGIBLE_GAP:
        return longitudes
    return wrapped(longitudes, ordered[gaps.argmax()] - gaps.max() / 2)


def _checked(bounds: Sequence[float]) -> tuple[float, ...]:
    try:
        west, south, east, north = map(float, bounds)
        if 0 < east - west < math.inf and 0 < north - south < math.inf:
            return west, south, east, north
    except (TypeError, ValueError):
        pass
    raise InputError(f"bounds must be west, south, east and north, with west < east and south < north; got {bounds!r}.")
