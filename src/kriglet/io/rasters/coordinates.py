"""Which variables of an xarray object say where its cells lie."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from kriglet.arrays import Floats
from kriglet.io.rasters.decoding import source_file, valid_values

Labelled = xr.Dataset | xr.DataArray
Pair = tuple[Hashable, Hashable]
"""The names for east and north."""

_IN_DEGREES = {
    "X": re.compile(r"(nav_|geo|x)?(lon|long|longitude)(_rho)?|degrees?_?e(ast)?", re.IGNORECASE),
    "Y": re.compile(r"(nav_|geo|x)?(lat|latitude)(_rho)?|degrees?_?n(orth)?", re.IGNORECASE),
}
_IN_ANY_UNIT = {
    "X": re.compile(r"xc?|east(ing)?|west_east|rlon|projection_x_(angular_)?coordinate|grid_longitude", re.IGNORECASE),
    "Y": re.compile(
        r"yc?|north(ing)?|south_north|rlat|projection_y_(angular_)?coordinate|grid_latitude", re.IGNORECASE
    ),
}
_ROTATED = re.compile(r"rlon|rlat|grid_longitude|grid_latitude", re.IGNORECASE)
_LANDMARKS_PER_SIDE = 5


def spatial_dimensions(source: Labelled) -> Pair | None:
    """The dimensions that run east and north, if their names or attributes tell."""
    x, y = ([dim for dim in source.dims if _is(source[dim], _IN_DEGREES[k], _IN_ANY_UNIT[k])] for k in "XY")
    return (x[0], y[0]) if len(x) == len(y) == 1 else None


def in_degrees(coordinate: xr.DataArray) -> bool:
    """Whether it is called a true longitude or latitude."""
    return _is(coordinate, *_IN_DEGREES.values()) and not is_rotated(coordinate)


def is_rotated(coordinate: xr.DataArray) -> bool:
    return _is(coordinate, _ROTATED)


def counts_cells(coordinate: xr.DataArray) -> bool:
    """Whether a dimension has no coordinate, or one that only numbers its cells."""
    if coordinate.name not in coordinate.coords:
        return True
    if coordinate.dtype.kind not in "iuf" or str(coordinate.attrs.get("units", "")) not in ("", "1"):
        return False
    return bool((np.abs(np.diff(coordinate.to_numpy().astype(float))) == 1).all())


def longitudes_and_latitudes(dataset: xr.Dataset) -> list[Pair]:
    """Pairs of variables, other than dimensions and their bounds, that give each cell's place on the globe."""
    bounds = set(map(bounds_name, dataset.variables.values()))
    names = [
        name
        for name, each in dataset.variables.items()
        if each.ndim and each.dtype.kind in "iuf" and name not in (*dataset.dims, *bounds)
    ]
    east, north = ([name for name in names if _is(dataset[name], _IN_DEGREES[k])] for k in "XY")
    dims = {name: set(dataset[name].dims) for name in (*east, *north)}
    return [(x, y) for x in east for y in north if dims[x] == dims[y] or len(dims[x]) == len(dims[y]) == 1]


def with_straight_axes(dataset: xr.Dataset, pair: Pair) -> xr.Dataset | None:
    """The dataset with a longitude and a latitude as its dimensions, if each varies along one dimension only."""
    axes = {}
    for name in pair:
        coordinate = dataset[name].reset_coords(drop=True)
        for dim in coordinate.dims:
            if coordinate.ndim > 1 and (coordinate == (first := coordinate.isel({dim: 0}, drop=True))).all():
                coordinate = first
        if coordinate.ndim > 1:
            return None
        axes[name] = coordinate.variable
    swapped = {axis.dims[0]: name for name, axis in axes.items()}
    if len(swapped) < 2:
        return None
    return dataset.assign_coords(axes).swap_dims(swapped).drop_vars(list(swapped), errors="ignore")


def landmarks(dataset: xr.Dataset, pair: Pair, x: Hashable, y: Hashable) -> Floats:
    """Row, column, longitude and latitude of some cells from all over the grid. The shape is (4, cells)."""
    rows, columns = (np.linspace(0, dataset.sizes[dim] - 1, _LANDMARKS_PER_SIDE).astype(int) for dim in (y, x))
    some = dataset[list(pair)].isel({y: np.unique(rows), x: np.unique(columns)})
    some = some.isel({dim: 0 for dim in some.dims if dim not in (x, y)})
    degrees = [valid_values(each.transpose(y, x)) for each in xr.broadcast(*(some[name] for name in pair))]
    return np.reshape([*np.meshgrid(np.unique(rows), np.unique(columns), indexing="ij"), *degrees], (4, -1))


def bounds_name(coordinate: xr.DataArray | xr.Variable) -> str | None:
    return coordinate.attrs.get("bounds") or coordinate.encoding.get("bounds")


def side_names(axis: Hashable) -> tuple[str, str]:
    """The two coordinates that stand for an axis's bounds in an array, which cannot hold a dimension for them."""
    return f"{axis}_start", f"{axis}_end"


def cell_bounds(dataset: xr.Dataset, axis: Hashable) -> Floats | None:
    """The two sides of each cell along an axis, with the shape (cells, 2), if they are stated and can be found."""
    if set(side_names(axis)) <= set(dataset.coords):
        return np.column_stack([dataset[name] for name in side_names(axis)]).astype(float)
    if not (name := bounds_name(dataset[axis])):
        return None
    if name not in dataset.variables:
        # Taking one variable from a dataset leaves the bounds behind.
        with source_file(dataset[axis]) as file:
            return _sides(file[name].sel({axis: dataset[axis].to_numpy()}), axis)
        return None
    return _sides(dataset[name], axis)


def _sides(bounds: xr.DataArray, axis: Hashable) -> Floats | None:
    if axis not in bounds.dims or bounds.size // bounds.sizes[axis] < 2:
        return None
    # Joining files along time gives the bounds a leading dimension, along which they repeat.
    repeated = [dim for dim in bounds.dims if dim != axis][:-1]
    return bounds.isel(dict.fromkeys(repeated, 0)).transpose(axis, ...).to_numpy().astype(float)[:, [0, -1]]


def _is(coordinate: xr.DataArray, *patterns: re.Pattern[str]) -> bool:
    clues = coordinate.name, *map(coordinate.attrs.get, ("axis", "standard_name", "units"))
    return any(pattern.fullmatch(str(clue)) for pattern in patterns for clue in clues)
