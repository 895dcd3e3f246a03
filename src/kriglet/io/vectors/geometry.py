"""The sites of a GeoDataFrame: its points, or its polygons' centroids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.io.axes import east_and_north, names_degrees
from kriglet.io.naming import describe_rows, locate_columns

GEOMETRY_COLUMNS = ("geometry.x", "geometry.y")
"""The names under which the sites' coordinates appear as columns."""
GEOMETRY_Z = "geometry.z"

_AREAS = ("Polygon", "MultiPolygon")


def has_geometry(source: object) -> bool:
    return isinstance(source, pd.DataFrame) and hasattr(getattr(source, "geometry", None), "geom_type")


def has_polygons(source: Any) -> bool:
    return has_geometry(source) and bool(source.geometry.geom_type.isin(_AREAS).any())


def reference_system(source: Any, coords: Sequence[str] = GEOMETRY_COLUMNS) -> Any:
    """The frame's CRS, if it has one and `coords` are its geometry or columns that repeat it."""
    if has_geometry(source) and (tuple(coords[:2]) == GEOMETRY_COLUMNS or _repeats_geometry(source, coords)):
        return source.crs
    return None


def point_columns(source: Any) -> dict[str, Floats]:
    """The coordinates, NaN where the geometry is missing or empty. Points with a Z value have a third."""
    import shapely

    shapes = source.geometry.to_numpy().copy()
    if (other := ~_has_one_site(source)).any():
        raise InputError(
            f"The geometry must be points or polygons, but {describe_rows(source.index, np.argmax(other))} holds a "
            f"{shapes[other][0].geom_type}. Name coordinate columns with coords."
        )
    if source.crs and source.crs.is_geographic:
        west, _, east, _ = shapely.bounds(shapes).T
        turn = 360 / degrees_per_unit(source.crs)
        # A shape that crosses the date line would have its centroid on the far side of the globe.
        for i in np.flatnonzero((east - west > turn / 2) & (east - west <= turn)):
            turned = shapely.transform(shapes[i], lambda xy: np.column_stack([xy[:, 0] % turn, xy[:, 1]]))
            shapes[i] = min(shapes[i], turned, key=lambda shape: shape.length + shape.bounds[2] - shape.bounds[0])
    columns = dict(zip(GEOMETRY_COLUMNS, shapely.bounds(shapely.centroid(shapes)).T[:2], strict=True))
    heights = _heights(source)
    return columns if np.isnan(heights).all() else columns | {GEOMETRY_Z: heights}


def refuse_unused_heights(source: Any) -> None:
    """Z may be a third coordinate, as in a borehole, or only the height of the ground. The data cannot tell."""
    if not has_geometry(source):
        return
    heights = _heights(source)
    if len(heights := heights[np.isfinite(heights)]) and np.ptp(heights):
        raise InputError(
            f"The points have a Z value that varies, from {heights.min():g} to {heights.max():g}. Which is meant? If "
            "the field lies on a surface, pass coords=('geometry.x', 'geometry.y') (--coords geometry.x geometry.y); "
            "a formula can still use geometry.z. If it is a third coordinate, as in boreholes, add 'geometry.z'."
        )


def degrees_per_unit(crs: Any) -> float:
    """0.9 for a geographic system in grads. It is 1 for degrees, and where the coordinates are no angles."""
    if not crs or not crs.is_geographic:
        return 1.0
    return float(f"{np.degrees(crs.axis_info[0].unit_conversion_factor):.12g}")


def in_system_of_fit(source: Any, coords: Sequence[str], crs: str | None) -> Any:
    """New sites, with their geometry converted to the fit's system and offered under the fit's coordinate names."""
    if not has_geometry(source) or len(coords) < 2:
        return source
    names = east_and_north(coords[:2])
    present = locate_columns(list(source.columns), (), names)
    if names != GEOMETRY_COLUMNS:
        crs = crs or ("EPSG:4326" if names_degrees(names) and not present else None)
        if present and not (crs and reference_system(source, names)):
            return source  # Nothing shows that these columns are in another system than the fit's.
    if (crs is None) != (source.crs is None) or not (crs or names == GEOMETRY_COLUMNS):
        raise InputError(_unknown_system(names, crs))
    points = point_columns(_converted(source, crs) if crs else source)
    others = pd.DataFrame(source).drop(columns=[source.geometry.name, *source.columns[list(present.values())]])
    return others.assign(**points | {name: points[axis] for name, axis in zip(names, GEOMETRY_COLUMNS, strict=True)})


def in_stated_system(source: Any, crs: str | None) -> Any:
    """A frame with its geometry converted to `crs`, if both systems are known."""
    return _converted(source, crs) if crs and has_geometry(source) and source.crs else source


def _heights(source: Any) -> Floats:
    import shapely

    shapes, heights = source.geometry.to_numpy(), np.full(len(source), np.nan)
    if (has_z := shapely.has_z(shapes)).any():
        lone = has_z & (shapely.get_num_coordinates(shapes) == 1)
        heights[lone] = shapely.get_coordinates(shapes[lone], include_z=True)[:, 2]
    return heights


def _has_one_site(source: Any) -> np.ndarray:
    geometry = source.geometry
    kinds = geometry.geom_type
    lone_point = (kinds == "MultiPoint") & (geometry.count_geometries() == 1)
    return (kinds.isna() | geometry.is_empty | kinds.isin(["Point", *_AREAS]) | lone_point).to_numpy(dtype=bool)


def _repeats_geometry(source: Any, coords: Sequence[str]) -> bool:
    if len(coords) != 2 or not _has_one_site(source).all():
        return False
    positions = locate_columns(list(source.columns), (), east_and_north(coords))
    columns = [pd.to_numeric(source.iloc[:, i], errors="coerce").astype(float) for i in positions.values()]
    if len(columns) < 2:
        return False
    given, points = np.array(columns), np.array(list(point_columns(source).values())[:2])
    known = np.isfinite(given + points)
    # The columns may hold the coordinates rounded.
    return bool(known.any()) and np.allclose(given[known], points[known], rtol=1e-5, atol=1e-4)


def _converted(source: Any, crs: str) -> Any:
    from pyproj.exceptions import ProjError

    try:
        converted = source.to_crs(crs)
    except ProjError as error:
        raise InputError(f"Sites in {source.crs.name!r} cannot be converted to the fit's system.") from error
    if (lost := np.isinf(converted.bounds.to_numpy()).any(axis=1)).any():
        raise InputError(
            f"The geometry in {describe_rows(source.index, lost)} cannot be converted to {converted.crs.name!r}, "
            f"the fit's system. Is it really in {source.crs.name!r}?"
        )
    return converted


def _unknown_system(names: Sequence[str], crs: str | None) -> str:
    if crs:
        return "The fit has a reference system, but the new sites state none. Give them one: set_crs(), or a .prj file."
    return (
        "The fit's coordinates have no known reference system, so the new sites' geometry cannot be matched to them. "
        f"Fit to data that states its system, or give the new sites as a plain table with {names[0]} and {names[1]}."
    )
