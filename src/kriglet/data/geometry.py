"""The points of a GeoDataFrame, read without importing geopandas."""

from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.data.naming import describe_rows
from kriglet.errors import InputError

GEOMETRY_COLUMNS = ("geometry.x", "geometry.y")
"""The names under which the points' coordinates appear as columns."""


def has_geometry(source: object) -> bool:
    return isinstance(source, pd.DataFrame) and hasattr(getattr(source, "geometry", None), "geom_type")


def reference_system(source: Any) -> Any:
    """The frame's CRS, or None."""
    return source.crs if has_geometry(source) else None


def point_columns(source: Any) -> dict[str, Floats]:
    """The coordinates, NaN where the geometry is missing or empty."""
    geometry = source.geometry
    kinds = pd.Series(geometry.geom_type)
    if (other := (kinds.notna() & (kinds != "Point")).to_numpy(dtype=bool)).any():
        raise InputError(
            f"The geometry must be points, but {describe_rows(source.index, np.argmax(other))} holds a "
            f"{kinds[other].iloc[0]}. Use the centroids, or name coordinate columns with coords."
        )
    axes = (np.asarray(geometry.x, dtype=float), np.asarray(geometry.y, dtype=float))
    return dict(zip(GEOMETRY_COLUMNS, axes, strict=True))
