"""Refusing a raster whose axes are not in the reference system that they would be taken to be in."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pyproj import CRS, Geod

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.io.rasters.crs import LONGITUDE_LATITUDE, differ, full_turn, projection
from kriglet.io.rasters.grid import Grid

if TYPE_CHECKING:
    from kriglet.io.rasters.raster import Raster

CURVED = (
    "has a curved grid: its axes do not give the longitudes and latitudes of its cells. "
    "Resample it, as gdalwarp does, or use kriglet.fit and predict, which take any coordinates."
)
_ROUNDING_METRES = 5  # Longitudes are often stored in single precision.


@dataclass(frozen=True, eq=False)
class Clues:
    """What a raster says about its place, apart from its grid."""

    landmarks: Floats | None = None
    """Row, column, stated longitude and stated latitude of some cells."""
    unplaced: str = ""
    """Why the axes cannot be taken to be in any known system, and the remedy."""
    is_projected: bool = False
    """Whether the axes are lengths."""
    lost_bounds: str = ""
    """The name of bounds that an uneven axis refers to, if they cannot be found."""


def check_system(raster: "Raster", sites: CRS | None) -> None:
    """Refuse a raster that cannot be matched to coordinates in the system `sites`."""
    clues, own = raster.clues, raster.grid.crs
    if sites is None or (own and not sites.is_geographic and not differ(own, sites)):
        return
    if clues.unplaced:
        raise InputError(f"{raster.origin} cannot be placed in {sites.name!r}: it {clues.unplaced}.")
    if clues.is_projected and sites.is_geographic:
        raise InputError(f"{raster.origin} has projected axes but no grid mapping, so degrees cannot be placed on it.")
    if clues.landmarks is not None and not _agree(raster.grid, own or sites, clues.landmarks):
        raise InputError(f"{raster.origin}, taken in {(own or sites).name!r}, {CURVED}")


def _agree(grid: Grid, crs: CRS, landmarks: Floats) -> bool:
    """Whether the axes put each landmark within a cell of its stated place, on the system's own datum or on WGS 84."""
    known = landmarks[:, np.isfinite(landmarks).all(axis=0)]
    (rows, columns), stated = known[:2].astype(int), known[2:]
    base = crs.source_crs if crs.is_derived else crs.geodetic_crs
    distance = Geod(ellps="WGS84").inv
    for datum in (LONGITUDE_LATITUDE, *([base] if base and base.is_geographic and full_turn(base) == 360 else [])):
        project = projection(crs, datum)
        centres = project(grid.x.centres[columns], grid.y.centres[rows])
        corners = project(grid.x.edges[columns], grid.y.edges[rows])
        # A corner beyond the pole, or off a satellite's disc, gives no measure of the cell.
        diagonal = 2 * np.fmax.reduce(distance(*centres, *corners)[2], initial=0)
        if (distance(*centres, *stated)[2] <= diagonal + _ROUNDING_METRES).all():
            return True
    return False
