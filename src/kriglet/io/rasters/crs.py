"""Coordinate reference systems. Points are always (east, north), whatever order a system declares."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.io.axes import wrapped

LONGITUDE_LATITUDE = CRS("EPSG:4326")

Projection = Callable[[Floats, Floats], tuple[Floats, Floats]]


def parse_crs(given: Any) -> CRS | None:
    try:
        return None if given is None else CRS.from_user_input(given)
    except ProjError as error:
        raise InputError(f"{given!r} is not a reference system. Give a code such as 'EPSG:28992', or WKT.") from error


def differ(one: CRS | None, other: CRS | None) -> bool:
    """An unknown system is taken to be the same as the other."""
    return one is not None and other is not None and not one.equals(other, ignore_axis_order=True)


def full_turn(crs: CRS) -> float:
    """The whole circle in a geographic system's unit: 360 in degrees, and 400 in grads."""
    return round(math.tau / crs.axis_info[0].unit_conversion_factor, 9)


def wrapped_in(crs: CRS, longitudes: Floats, west: float) -> Floats:
    """The same meridians, within one turn east of `west`, in a geographic system's unit."""
    return wrapped(longitudes, west, full_turn(crs))


def projection(source: CRS | None, target: CRS | None) -> Projection:
    """The map from one system to the other. A point that has no image becomes NaN."""
    if source is None or target is None or not differ(source, target):
        return lambda x, y: (x, y)
    try:
        transformer = Transformer.from_crs(source, target, always_xy=True)
    except ProjError as error:
        raise InputError(f"Coordinates in {source.name!r} cannot be converted to {target.name!r}.") from error

    def project(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        points = np.array(transformer.transform(x, y))
        points[:, ~np.isfinite(points).all(axis=0)] = np.nan
        return points[0], points[1]

    return project
