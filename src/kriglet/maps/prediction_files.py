"""Predictions in a file, beside the columns and geometry of the new sites."""

import os
from typing import Any

import pandas as pd

from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.io.axes import east_and_north
from kriglet.io.exports import check_table_writable, write_table
from kriglet.io.file_names import LAYERS, split_member
from kriglet.io.gridded import is_xarray
from kriglet.io.naming import folded
from kriglet.io.vectors.geometry import has_geometry
from kriglet.io.vectors.layers import with_points


def sites_to_write(model: Model, new: Any, path: str | os.PathLike[str]) -> pd.DataFrame:
    """The new sites with all their columns, once it is clear that they can go to `path`."""
    if is_xarray(new):
        raise InputError("For a grid, use predict_raster, or write the dataset that predict returns.")
    check_table_writable(path, new)
    return model.observations.info.whole_table(new)


def write_predictions(
    model: Model, sites: pd.DataFrame, predicted: pd.DataFrame, path: str | os.PathLike[str], crs: Any = None
) -> None:
    """`crs` is the system of the coordinates, if the fit does not know it."""
    info, table = model.observations.info, sites
    if split_member(path)[0].suffix.lower() in LAYERS and not has_geometry(table):
        if info.areas:
            raise InputError(f"Cannot write {path}: ids have no geometry. Give the polygons as the new sites.")
        if len(info.coords) < 2:
            raise InputError(f"Cannot write {path}: points need two coordinates. Use .csv, .xlsx or .parquet.")
        on_sphere = model.specification.domain.geographic
        crs = info.crs or crs or ("EPSG:4326" if on_sphere else None)
        table = with_points(table, *east_and_north(info.coords[:2]), crs)
    for name in [name for name in table if folded(name) in predicted]:
        free = f"{name}_input"
        while free in table:
            free += "_"
        table = table.rename(columns={name: free})
    write_table(pd.concat([table, predicted.set_axis(table.index)], axis=1), path)
