"""Predictions on a raster, a tile at a time."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.data.axes import east_and_north, wrapped
from kriglet.data.naming import listing
from kriglet.data.rasters.cf import as_dataset
from kriglet.data.rasters.crs import Projection, projection
from kriglet.data.rasters.extent import grid_around
from kriglet.data.rasters.files import Source, check_raster_writable, write_raster
from kriglet.data.rasters.grid import Grid, Window
from kriglet.data.rasters.raster import Layout, Raster, Tiles
from kriglet.data.rasters.sampling import Sampler, crs_of_sites, open_named
from kriglet.data.recipe import Recipe
from kriglet.domains.discretised import Discretised
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.estimation.model import Model
from kriglet.prediction.relatedness import Relatedness
from kriglet.prediction.table import COLUMNS, Predictor
from kriglet.runtime.progress import progress

if TYPE_CHECKING:
    import xarray as xr
    from pyproj import CRS

_MOST_CELLS_IN_MEMORY = 100_000_000
_MEANINGS = ("predicted", "standard error of", "lower 95% limit of", "upper 95% limit of")


def predict_raster(
    predictor: Predictor,
    template: Any,
    resolution: float | None,
    bounds: Sequence[float] | None,
    crs: Any,
    covariates: Mapping[str, Any],
    constants: Mapping[str, Any],
    output: str | os.PathLike[str] | None,
) -> "xr.Dataset | None":
    observations = predictor.model.observations
    recipe, on_sphere = observations.recipe, predictor.model.specification.domain.geographic
    if recipe.areas:
        raise InputError("A lattice has areas and no coordinates, so it cannot be mapped on a raster.")
    axes = east_and_north(recipe.coords[:2])
    if (template is None) == (resolution is None) or (template is not None and bounds is not None):
        raise InputError("Give either a template raster, or a resolution with optional bounds.")

    with ExitStack() as files:
        rasters, outline = open_named(covariates, files), None
        if output is not None:
            check_raster_writable(output, template, *covariates.values())
        if not isinstance(constants, Mapping):
            raise InputError("Give each constant the name of its column, as in {'year': 1995}.")
        if template is not None:
            source = Source(template, files)
            offered = [
                name for name in recipe.suppliable_columns if name in source and name not in (*rasters, *constants)
            ]
            rasters |= {name: source.pick(name) for name in offered}
            outline = source.pick(next(iter(offered or source), None))
        _check_supplied(recipe, list(rasters), constants)
        crs = crs_of_sites(recipe.crs, crs, on_sphere, [*filter(None, [outline]), *rasters.values()])
        x = observations.coordinates[:, recipe.coords.index(axes[0])]
        grid = outline.grid if outline else grid_around(*_to_cover(predictor.model, axes), resolution, bounds, crs)
        grid = replace(grid, crs=grid.crs or crs)

        samplers = {name: Sampler(raster, grid.crs, otherwise=crs) for name, raster in rasters.items()}
        cells = _Cells(grid, outline, _to_data(grid.crs, crs, x), axes, samplers, constants)
        meanings = zip(COLUMNS, _MEANINGS, strict=True)
        variables = {name: {"long_name": f"{meaning} {predictor.quantity}"} for name, meaning in meanings}
        if output is not None:
            write_raster(output, Layout(grid, variables, np.dtype(np.float32)), _tiles(predictor, cells))
            return None
        if math.prod(grid.shape) > _MOST_CELLS_IN_MEMORY:
            raise InputError(f"A map of {grid.shape[1]:,} by {grid.shape[0]:,} cells needs an output file.")
        dataset = as_dataset(Layout(grid, variables, np.dtype(np.float64)), _tiles(predictor, cells))
        return dataset.assign_attrs(scale=predictor.quantity)


@dataclass(frozen=True, eq=False)
class _Cells:
    """A map's cells as tables of new sites."""

    grid: Grid
    outline: Raster | None
    to_data: Projection
    axes: tuple[str, str]
    samplers: Mapping[str, Sampler]
    constants: Mapping[str, Any]

    def table(self, window: Window) -> pd.DataFrame:
        """The cells of a window where the template has data, indexed by row and column."""
        top, left = window[0].start, window[1].start
        wanted = np.ones((window[0].stop - top, window[1].stop - left), dtype=bool)
        if self.outline:
            wanted = pd.notna(self.outline.read(window)).any(axis=0)
        rows, columns = np.nonzero(wanted) + np.array([[top], [left]])
        x, y = self.grid.x.centres[columns], self.grid.y.centres[rows]
        values = dict(zip(self.axes, self.to_data(x, y), strict=True))
        values |= {name: sample(x, y) for name, sample in self.samplers.items()}
        cells = pd.MultiIndex([range(size) for size in self.grid.shape], [rows, columns])
        return pd.DataFrame({**values, **self.constants}, index=cells)

    def on_domain(self, table: pd.DataFrame, nodes: Nodal, coords: Sequence[str]) -> pd.DataFrame:
        rows, columns = np.array(table.index.codes, dtype=int)
        corner = dict(zip(self.axes, self.to_data(self.grid.x.edges[columns], self.grid.y.edges[rows]), strict=True))
        centres, corners = (each[list(coords)].to_numpy(dtype=float) for each in (table, table.assign(**corner)))
        known = np.isfinite(centres + corners).all(axis=1)
        return table[known][nodes.covers(centres[known], coords, corners[known])]


def _to_cover(model: Model, axes: tuple[str, str]) -> tuple[Floats, Floats]:
    """East and north of the data, or of the domain's outline if it has one."""
    coords, places = model.observations.recipe.coords, model.observations.coordinates
    if isinstance(model.nodes, Discretised) and len(outline := model.nodes.geometry.outline(coords)):
        places = outline.reshape(-1, len(coords))
    return places[:, coords.index(axes[0])], places[:, coords.index(axes[1])]


def _tiles(predictor: Predictor, cells: _Cells) -> Tiles:
    recipe, transforms = predictor.model.observations.recipe, smoothers(predictor.model.specification.domain)
    outlined, covered, predicted, relatedness = 0, 0, 0, Relatedness(predictor.model)
    with progress("mapping", "cells", total=math.prod(cells.grid.shape)) as advance, _each_warning_once():
        for rows, columns in cells.grid.tiles():
            table = cells.table((rows, columns))
            tile = np.full((len(COLUMNS), 1, rows.stop - rows.start, columns.stop - columns.start), np.nan)
            outlined += len(table)
            if nodes := predictor.model.nodes:
                table = cells.on_domain(table, nodes, recipe.coords)
            covered += len(table)
            if table[list(recipe.new_columns)].notna().all(axis=1).any():
                sites, (row, column) = recipe.new_sites(table, transforms), np.array(table.index.codes, dtype=int)
                tile[:, 0, row - rows.start, column - columns.start] = predictor(sites).to_numpy().T
                relatedness.add(sites)
                predicted += len(sites.design)
            yield (rows, columns), tile
            advance(tile[0].size)
    if not outlined:
        raise InputError("The template has no data in any cell, and only cells that have are predicted.")
    if not covered:
        raise InputError(f"No cell of the map, which covers {cells.grid.describe()}, has its centre on the domain.")
    if not predicted:
        for name, sampler in cells.samplers.items():
            sampler.check_overlap(name, f"the map, which covers {cells.grid.describe()}")
        raise InputError(f"No cell of the map has values for all of {listing(map(repr, recipe.new_columns), 12)}.")
    relatedness.warn()


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """What one tile warns of, such as an extrapolated spline, most others would repeat."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for each in {(each.filename, each.lineno): each for each in reversed(caught or [])}.values():
        warnings.warn(each.message, stacklevel=2)


def _to_data(source: "CRS | None", crs: "CRS | None", data_x: Floats) -> Projection:
    project, west = projection(source, crs), (data_x.min() + data_x.max()) / 2 - 180

    def convert(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        x, y = project(x, y)
        # A trend or a plane tells -170 from 190 degrees, so longitudes must be written as the data's are.
        return (wrapped(x, west) if crs and crs.is_geographic else x), y

    return convert


def _check_supplied(recipe: Recipe, sampled: Sequence[str], constants: Mapping[str, Any]) -> None:
    recipe.check_supplied([*sampled, *constants])
    for name, value in constants.items():
        if not pd.api.types.is_scalar(value):
            raise InputError(f"The constant {name!r} must be a single number, date or label; got {value!r}.")
    if lacking := [name for name in recipe.new_columns if name not in (*recipe.coords[:2], *sampled, *constants)]:
        raise InputError(f"The map needs {listing(map(repr, lacking), 12)}. Give each as a covariate or a constant.")
