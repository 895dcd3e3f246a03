"""Polygons to average over: reading them, finding the sites inside, and making sites that cover them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats, Integers
from kriglet.domains.continuous.spaces import longitude_first
from kriglet.errors import InputError
from kriglet.extras import require_extra
from kriglet.inference.model import Model
from kriglet.io.naming import listing
from kriglet.io.sources import as_table, open_source

# Points must be denser than the data, or they would miss detail that the data reveal.
_FEWEST_POINTS, _POINTS_PER_STATION = 500, 8


@dataclass(frozen=True)
class Polygons:
    shapes: list[Any]
    attributes: pd.DataFrame
    on_sphere: bool
    axes: list[int]  # which of the fit's coordinates are the polygons' x and y

    @classmethod
    def read(cls, source: Any, model: Model, as_mask: bool = False) -> "Polygons":
        """A mask holds at every depth."""
        info, on_sphere = model.observations.info, model.specification.domain.geographic
        if info.areas:
            raise InputError("On a lattice, average over areas: give them as `new`, and group them with `by`.")
        if len(info.coords) != 2 and not as_mask:
            raise InputError(f"Polygons need a fit with two coordinates, but this one has {listing(info.coords)}.")
        source = open_source(source)
        if (crs := getattr(source, "crs", None)) and (info.crs or (on_sphere and not crs.is_geographic)):
            source = source.to_crs(info.crs or "EPSG:4326")
        elif crs and crs.is_geographic and not on_sphere and np.abs(model.observations.coordinates).max() > 720:
            raise InputError(
                "The polygons are in degrees, but the fit's coordinates are projected, in a system that it does not "
                "know. Convert the polygons to that system."
            )
        geometries, attributes = _features(source)
        if not geometries:
            raise InputError("There are no polygons.")
        shapes = [_polygon(each, name) for each, name in zip(geometries, attributes.index, strict=True)]
        return cls(shapes, attributes, on_sphere, longitude_first(info.coords[:2]))

    @property
    def index(self) -> pd.Index:
        return self.attributes.index

    def members(self, coordinates: Floats) -> tuple[Integers, Integers]:
        """Pairs of a polygon and a site in it or on its boundary."""
        x, y = coordinates.T[self.axes]
        order, inside = np.argsort(y), []
        northings = y[order]
        for shape in self.shapes:
            west, south, _, north = shape.bounds
            band = order[np.searchsorted(northings, south) : np.searchsorted(northings, north, side="right")]
            turns = np.floor((x[band] - west) / 360) if self.on_sphere else 0
            inside.append(band[_shapely().intersects_xy(shape, x[band] - 360 * turns, y[band])])
        return np.repeat(np.arange(len(inside)), list(map(len, inside))), np.concatenate(inside)

    def fill(self, model: Model) -> tuple[pd.DataFrame, Integers, Floats]:
        """New sites that cover the polygons and inherit their attributes; each one's polygon; and its weight."""
        from kriglet.prediction.averages.polygon_points import PolygonPoints  # it needs shapely

        info = model.observations.info
        try:
            attributes = as_table(
                self.attributes,
                [name for name in info.new_columns if name not in info.coords],
                optional=info.group_columns,
                labels=info.label_columns,
            )
        except InputError as error:
            raise InputError(
                f"The polygons lack what the model needs. {error} Give `new`, a grid with those columns."
            ) from error
        stations = model.observations.coordinates[np.unique(model.stations.of_row, return_index=True)[1]]
        inside = np.bincount(self.members(stations)[0], minlength=len(self.shapes))
        cells = list(map(PolygonPoints(model), self.shapes, np.maximum(_FEWEST_POINTS, _POINTS_PER_STATION * inside)))
        polygon, (x, y, weight) = np.repeat(np.arange(len(cells)), list(map(len, cells))), np.vstack(cells).T
        if not len(polygon):
            raise InputError("No polygon overlaps the domain. Are they in the same coordinates?")
        places = {info.coords[axis]: values for axis, values in zip(self.axes, (x, y), strict=True)}
        return attributes.iloc[polygon].assign(**places), polygon, weight


def _shapely() -> Any:
    require_extra("geo", "shapely")
    import shapely

    return shapely


def _features(source: Any) -> tuple[list[Any], pd.DataFrame]:
    """The geometries, and a table of their attributes whose index names them."""
    if isinstance(source, pd.DataFrame | pd.Series):
        geometries = source if isinstance(source, pd.Series) else getattr(source, "geometry", None)
        if geometries is None:
            raise InputError("The table given for the polygons has no geometry column.")
        return list(geometries), source if isinstance(source, pd.DataFrame) else pd.DataFrame(index=source.index)
    if isinstance(source, Mapping) and not isinstance(source.get("type"), str):
        return list(source.values()), pd.DataFrame(index=list(source))
    if isinstance(source, Mapping) and source["type"] == "FeatureCollection":
        source = source.get("features") or []
    items = list(source) if isinstance(source, Iterable) and not isinstance(source, Mapping | str) else [source]
    if not any(isinstance(item, Mapping) and "geometry" in item for item in items):
        return items, pd.DataFrame(index=range(len(items)))
    require_extra("geo", "geopandas")
    import geopandas

    try:
        frame = geopandas.GeoDataFrame.from_features(items)
        return _features(frame.set_axis([item.get("id", place) for place, item in enumerate(items)]))
    except (AttributeError, LookupError, TypeError, ValueError, _shapely().errors.ShapelyError) as error:
        raise InputError(f"The GeoJSON features cannot be read ({error!r}).") from error


def _polygon(geometry: Any, name: object) -> Any:
    shapely = _shapely()
    try:
        shape = shapely.geometry.shape(geometry)
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        raise InputError(
            f"Polygon {name!r} cannot be read. Give shapely geometries, a GeoDataFrame or a GeoJSON mapping."
        ) from None
    if shape.is_empty or shape.geom_type not in ("Polygon", "MultiPolygon"):
        kind = "empty" if shape.is_empty else f"a {shape.geom_type}"
        raise InputError(f"Polygon {name!r} has no area: it is {kind}.")
    if not shape.is_valid:
        raise InputError(f"Polygon {name!r} is invalid: {shapely.is_valid_reason(shape)}. Try shapely.make_valid.")
    shapely.prepare(shape)
    return shape
