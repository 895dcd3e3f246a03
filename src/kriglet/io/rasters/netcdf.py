"""NetCDF files: read through xarray, and written through netCDF4, which can write a tile at a time."""

from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import xarray as xr

from kriglet.errors import InputError
from kriglet.io.rasters.cf import skeleton
from kriglet.io.rasters.coordinates import bounds_name
from kriglet.io.rasters.decoding import decoded, netCDF4
from kriglet.io.rasters.grid import TILE
from kriglet.io.rasters.grid_mapping import GRID_MAPPING, mappings_in
from kriglet.io.rasters.raster import Layout, Tiles

_NOT_NETCDF = -51  # This is the library's NC_ENOTNC, for a file in some other format.


def open_netcdf(path: Path, files: ExitStack) -> xr.Dataset:
    try:
        dataset = decoded(files.enter_context(xr.open_dataset(path, engine="netcdf4", decode_cf=False, cache=False)))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {getattr(error, 'strerror', error)}.") from error
    for variable in dataset.variables.values():  # Nothing was changed or left behind, so there is no need to look back.
        variable.encoding.pop("source", None)
    with suppress(ValueError):  # Times such as "months since 2000" stay numbers.
        dataset = xr.decode_cf(dataset, decode_timedelta=False)
    return dataset


def other_contents(path: Path, variables: Collection[str]) -> list[str]:
    """The variables and groups that a NetCDF file would lose if it were replaced by one that holds `variables`."""
    try:
        with netCDF4.Dataset(path) as file:
            groups = list(file.groups)
        with xr.open_dataset(path, engine="netcdf4", decode_cf=False) as dataset:
            describing = {*dataset.dims, *mappings_in(dataset), *map(bounds_name, dataset.variables.values())}
            return [str(name) for name in dataset.variables if name not in (*variables, *describing)] + groups
    except OSError as error:
        if error.errno == _NOT_NETCDF:
            return []
        raise InputError(f"Cannot write {path}: it exists, and what it holds cannot be read: {error}.") from error


def write_netcdf(path: Path, layout: Layout, tiles: Tiles) -> None:
    coordinates, dims = skeleton(layout)
    chunks = [1] * (len(dims) - 2) + [min(TILE, size) for size in layout.grid.shape]
    storage: dict[str, Any] = {"fill_value": layout.nodata, "chunksizes": chunks, "zlib": True, "complevel": 1}
    try:
        coordinates.reset_coords().to_netcdf(path, engine="netcdf4")
        with netCDF4.Dataset(path, "a") as file:
            variables = [file.createVariable(name, layout.dtype, dims, **storage) for name in layout.variables]
            for variable, attrs in zip(variables, layout.variables.values(), strict=True):
                variable.setncatts({**attrs, **({"grid_mapping": GRID_MAPPING} if layout.grid.crs else {})})
            for (rows, columns), values, first in tiles:
                for variable, stack in zip(variables, layout.stored(values), strict=True):
                    if layout.layers is None:
                        variable[rows, columns] = stack[0]
                    else:
                        variable[first : first + len(stack), rows, columns] = stack
    except RuntimeError as error:  # This is how netCDF4 reports a full disk.
        raise OSError(str(error)) from error
