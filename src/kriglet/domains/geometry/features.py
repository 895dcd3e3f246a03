"""Lines and polygons from GeoJSON, GIS files, GeoDataFrames and shapely."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.domains.geometry.polylines import as_points
from kriglet.domains.geometry.space import DEGREE_LIMITS
from kriglet.errors import InputError
from kriglet.io.file_names import split_member
from kriglet.io.vectors.geometry import has_geometry
from kriglet.io.vectors.layers import read_layer

_DEGREE_SYSTEMS = re.compile(r"CRS:?(84|83|27)|\D(4326|4269|4267|4258|4283|4979)$")


@dataclass(frozen=True, eq=False)
class Features:
    geometries: list[Any]
    """GeoJSON's mappings, or None."""
    properties: pd.DataFrame
    geographic: bool | None
    """None where the source does not say."""
    is_presumed: bool = False
    """Whether only GeoJSON's standard speaks for degrees."""

    def lines(self) -> list[Floats]:
        return [_points(line, number) for number, line in self._parts("LineString")]

    def polygons(self) -> list[tuple[int, list[Floats]]]:
        """Each polygon's feature, and its outline followed by its holes."""
        return [(number, [_points(ring, number) for ring in rings]) for number, rings in self._parts("Polygon")]

    def _parts(self, kind: Literal["LineString", "Polygon"]) -> Iterator[tuple[int, Any]]:
        if not self.geometries:
            raise InputError(f"There are no features; a {kind} is needed.")
        for number, geometry in enumerate(self.geometries):
            match geometry:
                case {"type": found, "coordinates": [_, *_] as coordinates} if found in (kind, f"Multi{kind}"):
                    yield from ((number, part) for part in ([coordinates] if found == kind else coordinates))
                case {"type": found} if found not in (kind, f"Multi{kind}"):
                    raise InputError(f"Feature {number} (counting from 0) is a {found}, not a {kind}.")
                case _:
                    raise InputError(f"Feature {number} (counting from 0) has no geometry.")


def holds_features(source: Any) -> bool:
    """As opposed to arrays of coordinates."""
    if isinstance(source, list | tuple | np.ndarray) and len(source):
        source = source[0]
    return isinstance(source, str | os.PathLike | Mapping) or hasattr(type(source), "__geo_interface__")


def read_features(source: Any) -> Features:
    if isinstance(source, str | os.PathLike):
        return _read_file(*split_member(source))
    if isinstance(source, Mapping):
        return _from_geojson(source)
    if not holds_features(source):
        raise InputError(
            f"Expected GeoJSON, a GeoDataFrame, shapely geometries or a path, not {type(source).__name__}."
        )
    properties = pd.DataFrame(source) if has_geometry(source) else pd.DataFrame()
    shapes = getattr(source, "geometry", source)
    shapes = shapes if isinstance(shapes, list | tuple | np.ndarray | pd.Series) else [shapes]
    crs = getattr(source, "crs", None)
    geometries = [getattr(shape, "__geo_interface__", shape) for shape in shapes]
    return Features(geometries, properties, None if crs is None else bool(crs.is_geographic))


def _points(coordinates: Any, feature: int) -> Floats:
    return as_points(coordinates, f"The coordinates of feature {feature}", (2, 3, 4))[:, :2]


def _read_file(path: Path, layer: str) -> Features:
    if path.suffix.lower() not in (".geojson", ".json"):
        return _read_with_gdal(path, layer)
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}.") from error
    return _from_geojson(document)


def _from_geojson(document: Any) -> Features:
    match document:
        case {"features": [*features]} if all(isinstance(feature, Mapping) for feature in features):
            pass
        case {"geometry": _}:
            features = [document]
        case {"coordinates": _}:
            features = [{"geometry": document}]
        case _:
            raise InputError("This is not GeoJSON: it has no features, geometry or coordinates.")
    geometries = [feature.get("geometry") for feature in features]
    properties = pd.DataFrame([{"id": each.get("id"), **(each.get("properties") or {})} for each in features])
    match document:
        case {"crs": {"properties": {"name": str(name)}}}:
            return Features(geometries, properties, bool(_DEGREE_SYSTEMS.search(name)) or None)
    # The standard prescribes degrees, but projected coordinates are common.
    in_degrees = _within_degrees(geometries)
    return Features(geometries, properties, in_degrees, is_presumed=in_degrees)


def _within_degrees(nested: Any) -> bool:
    match nested:
        case [float() | int() as x, float() | int() as y, *_]:
            return abs(x) <= DEGREE_LIMITS[0] and abs(y) <= DEGREE_LIMITS[1]
        case {"coordinates": [*parts]} | [*parts]:
            return all(map(_within_degrees, parts))
    return True


def _read_with_gdal(path: Path, layer: str) -> Features:
    if not path.exists():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        frame = read_layer(path, layer)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not has_geometry(frame):
        raise InputError(f"{path} holds no geometry.")
    return read_features(frame)
