"""NetCDF files: read through xarray, and written through netCDF4, which can write a tile at a time."""

import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import xarray as xr

from kriglet.errors import InputError
from kriglet.io.rasters.cf import GRID_MAPPING, skeleton
from kriglet.io.rasters.grid import TILE
from kriglet.io.rasters.raster import Layout, Tiles

with warnings.catch_warnings():  # NumPy's own filter for this harmless notice is lost under -W error
    warnings.filterwarnings("ignore", "numpy.ndarray size changed")
    import netCDF4


def open_netcdf(path: Path, files: ExitStack) -> xr.Dataset:
    try:
        dataset = files.enter_context(xr.open_dataset(path, engine="netcdf4", decode_times=False, cache=False))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF: {getattr(error, 'strerror', error)}.") from error
    with suppress(ValueError):  # Times such as "months since 2000" stay numbers.
        dataset = xr.decode_cf(dataset, decode_timedelta=False)
    return dataset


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
            for (rows, columns), values in tiles:
                for variable, stack in zip(variables, layout.stored(values), strict=True):
                    variable[..., rows, columns] = stack if layout.layers is not None else stack[0]
    except RuntimeError as error:  # how netCDF4 reports a full disk
        raise OSError(str(error)) from error
