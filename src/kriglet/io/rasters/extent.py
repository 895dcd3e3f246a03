"""The grid of a map that is given by its resolution."""

import math
import numbers
from collections.abc import Sequence

import numpy as np
from pyproj import CRS

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.io.rasters.crs import full_turn, wrapped_in
from kriglet.io.rasters.grid import Grid

_FINEST = 1e-15  # of the largest coordinate
_NEGLIGIBLE_GAP = 1 / 12  # Data that circle the globe but for this much of it keep their own longitudes.


def grid_around(x: Floats, y: Floats, resolution: object, bounds: Sequence[float] | None, crs: CRS | None) -> Grid:
    """Without bounds, the cells hold all the points, and their edges are multiples of the resolution."""
    if not isinstance(resolution, numbers.Real) or not 0 < (step := float(resolution)) < math.inf:
        raise InputError(f"resolution must be a positive number, in the units of the coordinates; got {resolution!r}.")
    if step < _FINEST * np.abs(np.r_[x, y] if bounds is None else _checked(bounds)).max():
        raise InputError(f"A resolution of {step:g} is finer than the coordinates have digits for.")
    if bounds is not None:
        return Grid.covering(_checked(bounds), step, crs)
    if crs and crs.is_geographic:
        x = _on_shortest_arc(x, crs)
    west, south = (math.floor(axis.min() / step) * step for axis in (x, y))
    east, north = (math.ceil(axis.max() / step) * step for axis in (x, y))
    if crs and crs.is_geographic:
        turn = full_turn(crs)
        east, south, north = min(east, west + turn), max(south, -turn / 4), min(north, turn / 4)
    return Grid.covering((west, south, east, north), step, crs)


def _on_shortest_arc(longitudes: Floats, crs: CRS) -> Floats:
    """Sites on both sides of the meridian where their longitudes jump must not get a map of the whole globe."""
    turn = full_turn(crs)
    ordered = np.unique(wrapped_in(crs, longitudes, -turn / 2))
    gaps = np.diff(ordered, prepend=ordered[-1] - turn)
    if np.ptp(longitudes) <= turn - gaps.max() + _NEGLIGIBLE_GAP * turn:
        return longitudes
    return wrapped_in(crs, longitudes, ordered[gaps.argmax()] - gaps.max() / 2)


def _checked(bounds: Sequence[float]) -> tuple[float, ...]:
    try:
        west, south, east, north = map(float, bounds)
        if 0 < east - west < math.inf and 0 < north - south < math.inf:
            return west, south, east, north
    except (TypeError, ValueError):
        pass
    raise InputError(f"bounds must be west, south, east and north, with west < east and south < north; got {bounds!r}.")
