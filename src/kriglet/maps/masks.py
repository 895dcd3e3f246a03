"""Which cells of a map to predict: those in polygons, near the data, or marked in a raster."""

import numbers
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS
from scipy import spatial

from kriglet.arguments import check_number
from kriglet.arrays import Floats, Mask
from kriglet.domains.continuous.spaces import Plane, Sphere, longitude_first
from kriglet.inference.model import Model
from kriglet.io.gridded import is_xarray, names_raster
from kriglet.io.rasters.files import Source
from kriglet.io.rasters.sampling import Sampler
from kriglet.io.sources import open_source
from kriglet.io.vectors.geometry import in_stated_system
from kriglet.prediction.averages.polygons import Polygons

Keeps = Callable[[Floats], Mask]
"""Takes the fit's first two coordinates, in the fit's order."""


def read_mask(mask: Any, model: Model, crs: CRS | None, files: ExitStack) -> Keeps:
    """`crs` is the system of the data's coordinates."""
    if isinstance(mask, numbers.Real):
        return _near_data(model, mask)
    if is_xarray(mask) or (isinstance(mask, str | os.PathLike) and names_raster(mask)):
        sample, axes = (
            Sampler(Source(mask, files).pick(), crs, crs),
            longitude_first(model.observations.info.coords[:2]),
        )
        return lambda places: pd.notna(marks := sample(*places.T[axes])) & (marks != 0)
    polygons = Polygons.read(in_stated_system(open_source(mask), crs.to_wkt() if crs else None), model, as_mask=True)
    return lambda places: np.bincount(polygons.members(places)[1], minlength=len(places)) > 0


def _near_data(model: Model, distance: Any) -> Keeps:
    """In a straight line on the map, whatever the depth, the time and the anisotropy."""
    check_number("A mask that is a distance", distance, 0, strictly=True)
    data, domain = model.frame.observations, model.specification.domain
    space = Sphere(degrees_per_unit=getattr(domain, "degrees_per_unit", 1.0)) if domain.geographic else Plane()
    embed = space.embedding(data.coordinates[:, :2], data.info.coords[:2])
    tree = spatial.KDTree(np.unique(embed(data.coordinates[:, :2]), axis=0))
    return lambda places: tree.query(embed(places), distance_upper_bound=1.001 * distance)[0] <= distance
