"""xarray objects as tables with a row for each cell, and back."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import CRS

from kriglet.errors import InputError
from kriglet.io.axes import east_and_north, names_degrees
from kriglet.io.naming import locate_columns
from kriglet.io.rasters import coordinates
from kriglet.io.rasters.coordinates import Labelled, Pair, counts_cells, in_degrees, spatial_dimensions
from kriglet.io.rasters.crs import LONGITUDE_LATITUDE
from kriglet.io.rasters.decoding import decoded, valid_values
from kriglet.io.rasters.grid_mapping import declared_crs, mapping_name, mappings_in


def names_in(source: Labelled) -> list[Hashable]:
    """Those of the variables, coordinates and dimensions, each of which can be a column."""
    dataset = decoded(source) if isinstance(source, xr.DataArray) else source
    return list(dict.fromkeys([*dataset.variables, *dataset.dims]))


def as_frame(source: Labelled, columns: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    """The named variables and coordinates, broadcast against each other. The index holds each cell's position."""
    dataset = decoded(source)
    header = names_in(dataset)
    arrays = {name: dataset[header[i]] for name, i in locate_columns(header, columns, optional).items()}
    for array in arrays.values():
        if array.name not in dataset.variables and in_degrees(array):
            raise InputError(f"The dimension {array.name!r} has no coordinate, so its cells have numbers, not degrees.")
    sizes = {dim: dataset.sizes[dim] for dim in _ordered_dimensions(dataset, list(arrays.values()))}
    if not sizes:
        raise InputError("The xarray object has no dimensions. Select with a list, as in sel(x=[1.5]), to keep one.")
    cells = pd.MultiIndex.from_product([range(size) for size in sizes.values()], names=list(sizes))
    variables = {name: xr.Variable(array.dims, valid_values(array)) for name, array in arrays.items()}
    return pd.DataFrame({name: each.set_dims(sizes).values.ravel() for name, each in variables.items()}, index=cells)


def shaped_like(source: Labelled, table: pd.DataFrame) -> xr.Dataset:
    """A table on the index that `as_frame` made, with the source's coordinates, bounds and grid mapping."""
    dataset, dims = decoded(source), list(table.index.names)
    mappings, axes = mappings_in(dataset), spatial_dimensions(dataset)
    places = [name for pair in coordinates.longitudes_and_latitudes(dataset) for name in pair]
    described = dataset.set_coords([*mappings, *places]).coords
    coords = {name: each.variable for name, each in described.items() if set(each.dims) <= set(dims)}
    bounds = [name for name in map(coordinates.bounds_name, coords.values()) if name in dataset.variables]
    mapping = mapping_name(dataset, axes[0] if axes else None)
    shape, encoding = [dataset.sizes[dim] for dim in dims], {"grid_mapping": mapping} if mapping else {}
    return xr.Dataset(
        {name: xr.Variable(dims, np.array(table[name]).reshape(shape), encoding=encoding) for name in table},
        coords | {name: dataset.variables[name] for name in bounds},
        table.attrs,
    )


def default_coordinates(source: Labelled) -> Pair | None:
    """The east and north dimensions, unless the longitude and latitude of each cell say better where it lies."""
    dataset = decoded(source)
    axes, pairs = spatial_dimensions(dataset), coordinates.longitudes_and_latitudes(dataset)
    if axes and not (pairs and _are_nominal(dataset, axes)):
        return axes
    if axes and len(pairs) > 1:
        pairs = [pair for pair in pairs if set(axes) <= {*dataset[pair[0]].dims, *dataset[pair[1]].dims}]
    return pairs[0] if len(pairs) == 1 else None


def crs_of_coordinates(source: Labelled, coords: Sequence[str]) -> CRS | None:
    """The reference system of two coordinates, by its code if it has one."""
    dataset = decoded(source)
    axes, pairs = spatial_dimensions(dataset), coordinates.longitudes_and_latitudes(dataset)
    header = names_in(dataset)
    names = [header[i] for i in locate_columns(header, (), coords).values()]
    if not (pair := next((each for each in (axes, *pairs) if each and set(each) == set(names)), None)):
        return None
    crs = declared_crs(dataset, pair) if pair == axes else None
    if pair == axes and pairs and _are_nominal(dataset, pair):
        if in_degrees(dataset[pair[0]]):
            better = tuple(map(str, pairs[0]))
            raise InputError(f"The grid is curved, so its axes do not say where a cell lies. Use coords={better}.")
        return None
    if crs is None and not names_degrees(coords) and all(in_degrees(dataset[name]) for name in pair):
        crs = LONGITUDE_LATITUDE
    if crs and names[list(coords).index(east_and_north(coords)[0])] != pair[0]:
        raise InputError(f"Name the coordinate that runs east first, as in coords={tuple(map(str, pair))}.")
    return crs and CRS(crs.to_string())


def _are_nominal(dataset: xr.Dataset, axes: Pair) -> bool:
    """Whether axes beside a longitude and a latitude for each cell only number the cells, or give rough degrees."""
    x, y = (dataset[axis] for axis in axes)
    pairs = coordinates.longitudes_and_latitudes(dataset)
    if not any(set(axes) <= {*dataset[east].dims, *dataset[north].dims} for east, north in pairs):
        return False
    if in_degrees(x) and in_degrees(y) and set(axes) <= set(dataset.coords):
        return all(coordinates.with_straight_axes(dataset, pair) is None for pair in pairs) or (
            counts_cells(x) and counts_cells(y)
        )
    return counts_cells(x) and counts_cells(y)


def _ordered_dimensions(dataset: xr.Dataset, arrays: Sequence[xr.DataArray]) -> list[Hashable]:
    """The arrays' dimensions, in the order of the variable that has most of them, or else in the dataset's."""
    needed = {dim for array in arrays for dim in array.dims}
    variables = [each for each in (*arrays, *dataset.values()) if len(needed & set(each.dims)) > 1]
    variables.sort(key=lambda each: -len(needed & set(each.dims)))
    order = dict.fromkeys(dim for each in variables for dim in each.dims)
    return [dim for dim in (*(dim for dim in dataset.dims if dim not in order), *order) if dim in needed]
