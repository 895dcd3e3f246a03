"""Where the cells of a raster lie."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import xarray as xr
from pyproj import CRS
from rasterio import Affine

from kriglet.arrays import Floats, Integers
from kriglet.errors import InputError
from kriglet.io.rasters.crs import wrapped_in

TILE = 512
_MOST_CELLS = 4e9
_ROUNDING = 1e-6  # of a cell
UNEVENNESS = 0.01  # This much of a cell is put down to coordinates that were stored in single precision.

Window = tuple[slice, slice]
"""Rows, then columns."""


@dataclass(frozen=True, eq=False)
class Axis:
    centres: Floats
    """Rising or falling, in the units of the reference system."""
    lone_step: float = 1.0
    """The signed width of the cell, if there is only one."""
    coordinate: xr.Variable | None = None
    """The axis as its source stated it, if that was in the CF manner."""
    bounds: Floats | None = None
    """Where each cell starts and ends, in the axis's direction, if its source said so. The shape is (cells, 2)."""

    @classmethod
    def regular(cls, edge: float, step: float, count: int) -> "Axis":
        return cls(edge + step * (np.arange(count) + 0.5), step)

    @property
    def is_even(self) -> bool:
        even = np.linspace(self.centres[0], self.centres[-1], len(self.centres))
        return bool(np.abs(self.centres - even).max() * (len(even) - 1) <= UNEVENNESS * np.ptp(even))

    @property
    def edges(self) -> Floats:
        """Where each cell starts, and the last one ends. Without bounds, cells meet halfway between their centres."""
        if self.bounds is not None:
            return np.r_[self.bounds[:, 0], self.bounds[-1, 1]]
        steps = np.diff(self.centres) if len(self.centres) > 1 else np.array([self.lone_step])
        return np.r_[self.centres - np.r_[steps[0], steps][: len(self.centres)] / 2, self.centres[-1] + steps[-1] / 2]

    def cells(self, positions: Floats) -> Integers:
        """The cell that holds each position, or -1. As in GDAL, a shared edge belongs to the later cell."""
        edges = self.edges
        sign = np.sign(edges[-1] - edges[0])
        found = np.searchsorted(sign * edges[:-1], sign * positions, side="right") - 1
        inside = sign * positions <= sign * edges[-1]
        if self.bounds is not None:  # Bounds may leave gaps between cells.
            starts, ends = self.bounds[found].T
            inside &= sign * positions <= sign * (ends + UNEVENNESS * (ends - starts))
        return np.where(inside, found, -1)


@dataclass(frozen=True, eq=False)
class Grid:
    x: Axis
    y: Axis
    crs: CRS | None
    transform: Affine | None = None
    """From column and row to the outer corner of that cell, if the grid was defined so."""

    @classmethod
    def from_transform(cls, transform: Affine, height: int, width: int, crs: CRS | None) -> "Grid":
        x, y = Axis.regular(transform.c, transform.a, width), Axis.regular(transform.f, transform.e, height)
        return cls(x, y, crs, transform)

    @classmethod
    def covering(cls, bounds: tuple[float, ...], resolution: float, crs: CRS | None) -> "Grid":
        """Square cells, north up, from the north-west corner of (west, south, east, north)."""
        west, south, east, north = bounds
        height, width = (max(1, math.ceil(side / resolution - _ROUNDING)) for side in (north - south, east - west))
        if height * width > _MOST_CELLS:
            raise InputError(
                f"A resolution of {resolution:g} gives {width:,} by {height:,} cells. "
                f"It is in the units of the coordinates, which span {east - west:g} by {north - south:g}."
            )
        return cls.from_transform(Affine(resolution, 0, west, 0, -resolution, north), height, width, crs)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y.centres), len(self.x.centres)

    @property
    def is_geographic(self) -> bool:
        return self.crs is not None and self.crs.is_geographic

    @property
    def whole(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def tiles(self) -> Iterator[Window]:
        rows, columns = (
            [slice(start, min(start + TILE, size)) for start in range(0, size, TILE)] for size in self.shape
        )
        return product(rows, columns)

    def cells(self, x: Floats, y: Floats) -> tuple[Integers, Integers]:
        """The row and column of each point; at least one is -1 outside the grid."""
        if self.crs and self.is_geographic:
            x = wrapped_in(self.crs, x, west=self.x.edges.min())
        return self.y.cells(y), self.x.cells(x)

    def describe(self) -> str:
        spans = (f"{axis.edges.min():.7g} to {axis.edges.max():.7g}" for axis in (self.x, self.y))
        return " by ".join(spans) + (f" in {self.crs.name!r}" if self.crs else ", with no reference system")
