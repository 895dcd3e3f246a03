"""An image, or a stack of images, with its gaps filled: from the raster read to the raster written."""

import os
import warnings
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats, Mask
from kriglet.errors import InputError, KrigletWarning
from kriglet.io.rasters.cf import as_dataset
from kriglet.io.rasters.crs import LONGITUDE_LATITUDE, full_turn
from kriglet.io.rasters.files import Source, check_raster_writable, write_raster
from kriglet.io.rasters.grid import Axis, Grid
from kriglet.io.rasters.raster import Layout, Raster, Tile
from kriglet.io.rasters.sampling import Sampler
from kriglet.io.tables.missing_codes import refuse_undeclared_codes, without_codes
from kriglet.io.tables.reading import Missing, Reading
from kriglet.io.tables.times import as_times, holds_dates
from kriglet.prediction.image_gaps import krige_gaps
from kriglet.runtime.threads import single_threaded_blas

if TYPE_CHECKING:
    import xarray as xr


@single_threaded_blas()
def fill(
    raster: Any, output: str | os.PathLike[str] | None, mask: Any, independent: bool, missing: Missing
) -> "xr.Dataset":
    if output is not None:
        check_raster_writable(output, ("filled", "se"), raster, mask)
    with ExitStack() as files:
        image = Source(raster, files).pick()
        filled = _pixels(image, Reading.of(missing, None))
        gaps = pd.isna(filled)
        if gaps.all():
            raise InputError(f"{image.origin} has no data in any pixel, so there is nothing to fill from.")
        if filled.dtype == object or (np.size(image.classes) and np.isin(filled[~gaps], image.classes).all()):
            raise InputError(f"{image.origin} holds labels or codes of classes, and only measurements can be kriged.")
        se = np.where(gaps, np.nan, 0).astype(filled.dtype)
        if mask is not None:
            gaps &= _to_fill(Source(mask, files).pick(), image)

    if not gaps.any():
        message = f"{image.origin} has no gaps to fill. If a code such as 0 marks them, pass it as missing (--missing)."
        warnings.warn(message, KrigletWarning, stacklevel=4)
    times = np.zeros(1) if independent else _times(image)
    grid, models = _in_degrees(image.grid), []
    for part in [slice(k, k + 1) for k in range(image.depth)] if independent else [slice(None)]:
        if (wanted := gaps[part]).any():
            try:
                filled[part][wanted], se[part][wanted], model = krige_gaps(filled[part], wanted, grid, times)
            except InputError as error:
                layer = f", layer {part.stop}" if independent else ""
                raise InputError(f"{image.origin}{layer}: {error}") from error
            models.append(model)

    values = np.stack([filled, se])
    units = {key: value for key, value in image.attrs.items() if key == "units"}
    variables = {
        "filled": {"long_name": image.name, **image.attrs, "comment": "\n".join(models) or "There were no gaps."},
        "se": {"long_name": f"standard error of {image.name}", **units},
    }
    layout = Layout(image.grid, variables, values.dtype, image.layers, _free_nodata(image.nodata, values))
    tiles = [Tile(window, values[:, :, *window]) for window in image.grid.tiles()]
    if output is not None:
        write_raster(output, layout, tiles)
    return as_dataset(layout, tiles)


def _pixels(image: Raster, reading: Reading) -> np.ndarray:
    """The image with gaps in place of the stated codes for missing values. It is refused if it holds others."""
    reading.check_columns([image.name])
    values = image.read(image.grid.whole)
    cells = pd.MultiIndex.from_product([range(size) for size in values.shape])
    column = without_codes(pd.Series(values.ravel(), cells, name=image.name), reading.codes(image.name), is_label=False)
    try:
        refuse_undeclared_codes(column.to_frame(), (), reading)
    except InputError as error:
        raise InputError(f"{image.origin}: {error}") from error
    return column.to_numpy(values.dtype, copy=True).reshape(values.shape)


def _to_fill(mask: Raster, image: Raster) -> Mask:
    grid, sampler = image.grid, Sampler(mask, image.grid.crs)
    wanted = np.empty(grid.shape, dtype=bool)
    for rows, columns in grid.tiles():
        x, y = np.meshgrid(grid.x.centres[columns], grid.y.centres[rows])
        marks = sampler(x.ravel(), y.ravel()).reshape(x.shape)
        wanted[rows, columns] = pd.notna(marks) & (marks != 0)
    sampler.check_overlap("mask", f"the image, which covers {grid.describe()}")
    return wanted


def _in_degrees(grid: Grid) -> Grid:
    """The grid's centres as the sphere takes them, if they are angles in another unit, such as grads."""
    if not (grid.crs and grid.is_geographic):
        return grid
    degrees = 360 / full_turn(grid.crs)
    return Grid(Axis(degrees * grid.x.centres), Axis(degrees * grid.y.centres), LONGITUDE_LATITUDE)


def _times(image: Raster) -> Floats:
    """Days for dates, in any calendar or written as 20240131. Layers that have only names are one unit apart."""
    labels = np.zeros(1) if image.layers is None else image.layers.to_numpy()
    if labels.dtype.kind in "Mm" or hasattr(labels[0], "calendar"):
        labels = (pd.to_timedelta(labels - labels[0]) / pd.Timedelta(days=1)).to_numpy()
    times = labels.astype(float) if labels.dtype.kind in "iuf" else np.arange(len(labels), dtype=float)
    if not np.isfinite(times).all():
        raise InputError(f"A layer of {image.origin} has no time.")
    return as_times(column := pd.Series(times, name="time"), holds_dates(column))


def _free_nodata(nodata: float, values: np.ndarray) -> float:
    """The input's no-data value, unless a result could be taken for it, as a standard error of 0 could."""
    if np.isclose(values, values.dtype.type(nodata), rtol=1e-6, atol=0).any():
        return np.nan
    return float(values.dtype.type(nodata))
