"""What the names of coordinate columns say about them, and how longitudes are written."""

import re
from collections.abc import Sequence

import numpy as np

from kriglet.arrays import Floats
from kriglet.errors import InputError

_LONGITUDE = re.compile(r"(.*[\W_]|decimal)?(lon|long|lng|longitude)([\W_].*|dd|deg)?", re.IGNORECASE)
_LATITUDE = re.compile(r"(.*[\W_]|decimal)?(lat|latitude)([\W_].*|dd|deg)?", re.IGNORECASE)
_EASTING = re.compile(r"(.*[\W_])?(x|east|easting)([\W_].*)?", re.IGNORECASE)
_NORTHING = re.compile(r"(.*[\W_])?(y|north|northing)([\W_].*)?", re.IGNORECASE)


def names_degrees(names: Sequence[str]) -> bool:
    return all(any(map(pattern.fullmatch, names)) for pattern in (_LONGITUDE, _LATITUDE))


def east_and_north(names: Sequence[str]) -> tuple[str, str]:
    """Two coordinates in the order given, unless their names show that north comes first."""
    if len(names) != 2:
        raise InputError(f"A raster needs two coordinates, east and north; got {', '.join(names)}.")
    first, second = names
    if _LATITUDE.fullmatch(first) or _LONGITUDE.fullmatch(second):
        return second, first
    return (second, first) if _NORTHING.fullmatch(first) and _EASTING.fullmatch(second) else (first, second)


def wrapped(longitudes: Floats, west: float) -> Floats:
    """The same meridians, within 360 degrees east of `west`. Those already there keep every digit."""
    return longitudes - 360 * np.floor((longitudes - west) / 360)
