"""Rasters as xarray objects that follow the Climate and Forecast conventions."""

import re
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS
from pyproj.exceptions import ProjError

from kriglet.errors import InputError, KrigletWarning
from kriglet.io.naming import listing
from kriglet.io.rasters.crs import LONGITUDE_LATITUDE
from kriglet.io.rasters.grid import Axis, Grid, Window
from kriglet.io.rasters.raster import Layout, Raster, Tiles, as_exact_floats

GRID_MAPPING = "spatial_ref"  # the name that rioxarray looks for
_UNWRITTEN = 9.969209968386869e36  # what NetCDF puts in floats that were never written
_DESCRIPTIVE = ("long_name", "standard_name", "units")
_IN_DEGREES = {
    "X": re.compile(r"lon|long|longitude|degrees?_?e(ast)?", re.IGNORECASE),
    "Y": re.compile(r"lat|latitude|degrees?_?n(orth)?", re.IGNORECASE),
}
_IN_ANY_UNIT = {
    "X": re.compile(r"x|easting|projection_x_coordinate|grid_longitude", re.IGNORECASE),
    "Y": re.compile(r"y|northing|projection_y_coordinate|grid_latitude", re.IGNORECASE),
}


def decoded(source: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """A dataset with fill values masked and packed values unpacked, lazily, unless that was already done."""
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name="value" if source.name in (None, *source.coords) else source.name)
    return xr.decode_cf(source, decode_times=False, decode_timedelta=False)


def valid_values(array: xr.DataArray) -> np.ndarray:
    """The values of a decoded array, with NaN for those that the conventions call missing but xarray keeps."""
    values, attrs, packing = array.to_numpy(), array.attrs, array.encoding
    if values.dtype.kind not in "iuf":
        return values
    limits = np.array(attrs.get("valid_range", [attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)]))
    stated = [np.asarray(attrs[key]) for key in ("valid_range", "valid_min", "valid_max") if key in attrs]
    # Limits should be in packed units. Where they are floats beside packed integers, they are not.
    if stated and stated[0].dtype.kind in "iu" and np.dtype(packing.get("dtype", values.dtype)).kind in "iu":
        if str(packing.get("_Unsigned")).lower() == "true" and limits.dtype.kind == "i":
            limits = limits.astype(f"u{np.dtype(packing['dtype']).itemsize}")
        limits = np.sort((limits + np.array([-0.5, 0.5])) * packing.get("scale_factor", 1))
        limits += packing.get("add_offset", 0)
    invalid = (values < limits[0]) | (values > limits[1]) | np.isinf(values) | (values == _UNWRITTEN)
    return np.where(invalid, np.nan, values) if invalid.any() else values


def spatial_dimensions(source: xr.Dataset | xr.DataArray) -> tuple[Hashable, Hashable] | None:
    """The dimensions that run east and north, if their names or attributes tell."""
    x, y = ([dim for dim in source.dims if _is(source[dim], _IN_DEGREES[k], _IN_ANY_UNIT[k])] for k in "XY")
    return (x[0], y[0]) if len(x) == len(y) == 1 else None


def declared_crs(dataset: xr.Dataset) -> CRS | None:
    """The system of the first grid mapping that a variable names."""
    named = (each.attrs.get("grid_mapping") or each.encoding.get("grid_mapping") for each in dataset.values())
    name = next(filter(None, named), GRID_MAPPING).partition(":")[0]
    if name not in dataset.variables:
        if name != GRID_MAPPING:
            warnings.warn(
                f"The grid mapping {name!r} is missing, so the reference system is unknown. "
                "Pass the whole dataset, or open it with decode_coords='all'.",
                KrigletWarning,
                stacklevel=2,
            )
        return None
    attrs = dataset[name].attrs
    try:
        return CRS.from_cf(attrs) if {"crs_wkt", "spatial_ref", "grid_mapping_name"} & set(attrs) else None
    except (KeyError, ProjError) as error:
        raise InputError(f"The grid mapping {name!r} does not define a reference system: {error}") from error


def unit_factor(coordinate: xr.DataArray, crs: CRS) -> float:
    """What takes a projected coordinate to its system's unit: CF allows km beside a system in metres."""
    in_km = re.fullmatch("km|kilomet(er|re)s?", str(coordinate.attrs.get("units")))
    return 1000 / crs.axis_info[0].unit_conversion_factor if in_km else 1.0


def rasters_in(source: xr.Dataset | xr.DataArray) -> dict[Hashable, xr.Dataset]:
    """Each variable that lies on the grid, with its coordinates and grid mapping."""
    dataset = decoded(source)
    dataset = dataset.set_coords([name for name, each in dataset.items() if not each.ndim])
    dims = set(spatial_dimensions(dataset) or ())
    return {name: dataset[[name]] for name, each in dataset.items() if each.ndim >= 2 and dims <= set(each.dims)}


def as_raster(dataset: xr.Dataset, origin: str) -> Raster:
    """The only variable of a decoded dataset."""
    [array] = dataset.values()
    x, y = spatial_dimensions(array) or (array.dims[-1], array.dims[-2])
    if not array.size:
        raise InputError(f"{origin} has no cells.")
    if not {x, y} <= set(array.coords) and any(each.ndim > 1 for each in array.coords.values()):
        raise InputError(f"{origin} has a curved grid. Use kriglet.fit and predict, which take any coordinates.")
    others = [dim for dim in array.dims if dim not in (x, y)]
    long = [dim for dim in others if array.sizes[dim] > 1]
    if len(long) > 1:
        raise InputError(f"{origin} varies along {listing(map(repr, long))}. Select values of all but one of them.")
    stacked = (long or others)[:1]
    array = array.squeeze([dim for dim in others if dim not in stacked]).transpose(*stacked, y, x)

    crs = declared_crs(dataset)
    if crs is None and _is(array[x], _IN_DEGREES["X"]) and _is(array[y], _IN_DEGREES["Y"]):
        crs = LONGITUDE_LATITUDE if x in array.coords and np.abs(array[y]).max() <= 90 else None
    grid = Grid(_axis(array[x], crs, origin), _axis(array[y], crs, origin), crs)

    def read(window: Window) -> np.ndarray:
        try:
            values = valid_values(array.isel({y: window[0], x: window[1]}))
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot read {origin}: {error}") from error
        values = values.astype(object) if values.dtype.kind in "OUT" else as_exact_floats(values, origin)
        return values.reshape(-1, *values.shape[-2:])

    layers = _without_bounds(array[stacked[0]]) if stacked else None
    nodata = np.ravel(array.encoding.get("_FillValue", array.encoding.get("missing_value", np.nan)))[0]
    attrs = {key: str(array.attrs[key]) for key in _DESCRIPTIVE if key in array.attrs}
    return Raster(str(array.name), origin, grid, read, layers, nodata, attrs)


def skeleton(layout: Layout) -> tuple[xr.Dataset, tuple[str, ...]]:
    """A dataset of the coordinates and the grid mapping alone, and the dimensions of a variable in it."""
    grid = layout.grid
    described = {each.get("axis"): each for each in grid.crs.cs_to_cf()} if grid.crs else {}
    names = ("lat", "lon") if grid.is_geographic else ("y", "x")
    axes = [] if layout.layers is None else [layout.layers]
    for axis, name, kind in zip((grid.y, grid.x), names, "YX", strict=True):
        stated = xr.Variable(name, axis.centres) if axis.coordinate is None else axis.coordinate
        attrs = {"axis": kind} | described.get(kind, {}) | stated.attrs
        axes.append(xr.Variable(stated.dims, stated.values, attrs, {"_FillValue": None}))
    coords = {str(axis.dims[0]): axis for axis in axes}
    dims = tuple(coords)
    if grid.crs:
        with warnings.catch_warnings(action="ignore"):  # of parameters that only the WKT among them can hold
            coords[GRID_MAPPING] = xr.Variable((), np.int32(0), grid.crs.to_cf())
    return xr.Dataset(coords=coords, attrs={"Conventions": "CF-1.8"}), dims


def as_dataset(layout: Layout, tiles: Tiles) -> xr.Dataset:
    dataset, dims = skeleton(layout)
    values = np.empty((len(layout.variables), *(dataset.sizes[dim] for dim in dims)), layout.dtype)
    for (rows, columns), tile in tiles:
        values[..., rows, columns] = tile if layout.layers is not None else tile[:, 0]
    encoding: dict[str, Any] = {"_FillValue": layout.nodata}
    if layout.grid.crs:
        encoding["grid_mapping"] = GRID_MAPPING
    variables = zip(layout.variables.items(), values, strict=True)
    return dataset.assign({name: xr.Variable(dims, each, attrs, encoding) for (name, attrs), each in variables})


def _is(coordinate: xr.DataArray, *patterns: re.Pattern[str]) -> bool:
    clues = coordinate.name, *map(coordinate.attrs.get, ("axis", "standard_name", "units"))
    return any(pattern.fullmatch(str(clue)) for pattern in patterns for clue in clues)


def _axis(coordinate: xr.DataArray, crs: CRS | None, origin: str) -> Axis:
    centres = coordinate.to_numpy().astype(float) if coordinate.dtype.kind in "iuf" else np.array([np.nan])
    if crs and crs.is_geographic:
        centres = np.unwrap(centres, period=360) if np.abs(np.diff(centres)).max(initial=0) > 180 else centres
    elif crs:
        centres *= unit_factor(coordinate, crs)
    steps = np.diff(centres)
    if not np.isfinite(centres).all() or not ((steps > 0).all() or (steps < 0).all()):
        raise InputError(f"The coordinate {coordinate.name!r} of {origin} must be numbers that only rise or only fall.")
    return Axis(centres, coordinate=_without_bounds(coordinate))


def _without_bounds(coordinate: xr.DataArray) -> xr.Variable:
    attrs = {key: value for key, value in coordinate.attrs.items() if key != "bounds"}
    calendar = {key: value for key, value in coordinate.encoding.items() if key in ("units", "calendar", "dtype")}
    return xr.Variable(coordinate.dims, coordinate.values, attrs, calendar if "units" in calendar else {})
