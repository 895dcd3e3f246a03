"""xarray objects as tables with a row for each cell, and back."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import CRS

from kriglet.errors import InputError
from kriglet.io.naming import locate_columns
from kriglet.io.rasters import cf

Labelled = xr.Dataset | xr.DataArray


def as_frame(source: Labelled, columns: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    """The named variables and coordinates, broadcast against each other. The index holds each cell's position."""
    dataset = cf.decoded(source)
    header = list(dict.fromkeys([*dataset.variables, *dataset.dims]))
    arrays = {name: dataset[header[i]] for name, i in locate_columns(header, columns, optional).items()}
    widest_first = sorted(arrays.values(), key=lambda array: -array.ndim)
    sizes = {dim: size for array in widest_first for dim, size in array.sizes.items()}
    if not sizes:
        raise InputError("The xarray object has no dimensions. Select with a list, as in sel(x=[1.5]), to keep one.")
    cells = pd.MultiIndex.from_product([range(size) for size in sizes.values()], names=list(sizes))
    variables = {name: xr.Variable(array.dims, cf.valid_values(array)) for name, array in arrays.items()}
    return pd.DataFrame({name: each.set_dims(sizes).values.ravel() for name, each in variables.items()}, index=cells)


def shaped_like(source: Labelled, table: pd.DataFrame) -> xr.Dataset:
    """A table on the index that `as_frame` made, with the source's coordinates and grid mapping."""
    dataset, dims = cf.decoded(source), list(table.index.names)
    mappings = [name for name, each in dataset.variables.items() if {"crs_wkt", "grid_mapping_name"} & set(each.attrs)]
    coords = {name: each.variable for name, each in dataset.set_coords(mappings).coords.items()}
    shape, encoding = [dataset.sizes[dim] for dim in dims], {"grid_mapping": mappings[0]} if mappings else {}
    return xr.Dataset(
        {name: xr.Variable(dims, np.array(table[name]).reshape(shape), encoding=encoding) for name in table},
        {name: each for name, each in coords.items() if set(each.dims) <= set(dims)},
        table.attrs,
    )


def crs_of_axis(source: Labelled, axis: str) -> CRS | None:
    """The declared reference system, by its code if it has one, unless the axis is in other units."""
    crs = cf.declared_crs(cf.decoded(source))
    return CRS(crs.to_string()) if crs and cf.unit_factor(source[axis], crs) == 1 else None
