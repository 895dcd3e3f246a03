"""The values of rasters at points."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS

from kriglet.arrays import Floats
from kriglet.errors import InputError, KrigletWarning
from kriglet.io.axes import east_and_north, names_degrees
from kriglet.io.gridded import grid_crs, in_form_of, is_xarray
from kriglet.io.naming import describe_rows
from kriglet.io.rasters.crs import LONGITUDE_LATITUDE, differ, parse_crs, projection
from kriglet.io.rasters.decoding import decoded
from kriglet.io.rasters.files import Source
from kriglet.io.rasters.grid import TILE
from kriglet.io.rasters.placement import check_system
from kriglet.io.rasters.raster import Raster
from kriglet.io.sources import as_table, coordinate_names, open_source
from kriglet.io.tables.cells import as_numbers
from kriglet.io.vectors.geometry import reference_system


class Sampler:
    """Gives the value of the cell that holds each point. Nothing is interpolated, so categories stay whole."""

    def __init__(self, raster: Raster, crs: CRS | None, otherwise: CRS | None = None) -> None:
        """Points come in `crs`. A raster that does not state its system is taken to be in `otherwise`."""
        if raster.depth > 1:
            raise InputError(f"{raster.origin} has {raster.depth} layers. Choose one, as FILE.tif:BAND or with sel().")
        if bounds := raster.clues.lost_bounds:
            raise InputError(f"{raster.origin} has uneven cells, and lacks their bounds {bounds!r}. Pass the dataset.")
        check_system(raster, (crs if raster.grid.crs else otherwise) or crs)
        self._raster, self._project, self._overlapped = raster, projection(crs, raster.grid.crs or otherwise), False

    def __call__(self, x: Floats, y: Floats) -> np.ndarray:
        rows, columns = self._raster.grid.cells(*self._project(x, y))
        inside = np.flatnonzero((rows >= 0) & (columns >= 0))
        self._overlapped |= bool(len(inside))
        values = np.full(len(x), np.nan)
        # Tile by tile, because scattered points may span a raster that does not fit in memory.
        tiles = rows[inside] // TILE * self._raster.grid.shape[1] + columns[inside] // TILE
        for positions in pd.Series(tiles).groupby(tiles).indices.values():
            some = inside[positions]
            top, left = int(rows[some].min()), int(columns[some].min())
            [block] = self._raster.read((slice(top, rows[some].max() + 1), slice(left, columns[some].max() + 1)))
            values = values.astype(np.result_type(values, block), copy=False)
            values[some] = block[rows[some] - top, columns[some] - left]
        return values

    def check_overlap(self, name: str, place: str) -> None:
        """Refuse a raster that held none of the points so far, which lay in `place`."""
        if not self._overlapped:
            raise InputError(
                f"{self._raster.origin}, given for {name!r}, does not overlap {place}. It covers "
                f"{self._raster.grid.describe()}. If the systems differ, state that of your coordinates with crs."
            )


def open_named(sources: Mapping[str, Any], files: ExitStack) -> dict[str, Raster]:
    if not isinstance(sources, Mapping):
        raise InputError("Give each raster the name of its column, as in {'elevation': 'dem.tif'}.")
    return {name: Source(source, files).pick(name) for name, source in sources.items()}


def crs_of_sites(known: Any, stated: Any, in_degrees: bool, rasters: Sequence[Raster]) -> CRS | None:
    """The system that the sites came with or that the user states; or else WGS 84 or that of the rasters."""
    known, stated = parse_crs(known), parse_crs(stated)
    if known and stated and differ(known, stated):
        raise InputError(f"The sites are known to be in {known.name!r}, but crs says {stated.name!r}. Leave it out.")
    if known or stated or in_degrees:
        return known or stated or LONGITUDE_LATITUDE
    placed = [(raster.origin, raster.grid.crs) for raster in rasters if raster.grid.crs]
    for origin, crs in placed[1:]:
        if differ(crs, placed[0][1]):
            raise InputError(
                f"{placed[0][0]} is in {placed[0][1].name!r} and {origin} is in {crs.name!r}. "
                "State the system of the data's coordinates with crs, and the rasters will be converted."
            )
    return placed[0][1] if placed else None


def sample_rasters(sites: Any, rasters: Mapping[str, Any], coords: Sequence[str] | None, crs: Any) -> Any:
    sites = open_source(sites)
    names = east_and_north(coordinate_names(coords, sites))
    table = as_table(sites, names, keep_others=True)
    x, y = (as_numbers(table[name]) for name in names)
    if isinstance(sites, pd.DataFrame):
        table = sites.copy()
    with ExitStack() as files:
        opened = open_named(rasters, files)
        known = reference_system(sites, names) or grid_crs(sites, names)
        crs = crs_of_sites(known, crs, names_degrees(names), list(opened.values()))
        for name, raster in opened.items():
            if name in table or (is_xarray(sites) and name in decoded(sites)):
                raise InputError(f"The table already has a column {name!r}. Give the raster another name.")
            sampler = Sampler(raster, crs)
            table[name] = sampler(x, y)
            sampler.check_overlap(name, f"the sites, which span {_span(x)} by {_span(y)}")
            if (empty := table[name].isna().to_numpy()).any():
                message = f"The raster for {name!r} has no value at {describe_rows(table.index, empty)}."
                warnings.warn(message, KrigletWarning, stacklevel=3)
    if not is_xarray(sites):
        return table
    shaped = in_form_of(sites, table[list(opened)])
    return decoded(sites).assign({name: shaped[name].variable for name in opened})


def _span(values: Floats) -> str:
    return f"{pd.Series(values).min():.7g} to {pd.Series(values).max():.7g}"
