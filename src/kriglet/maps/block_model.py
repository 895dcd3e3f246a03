"""A block model on its way from its extent, or a table of centres, to a dataset or a file."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kriglet.arguments import check_number
from kriglet.arrays import Floats
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.domains.continuous.spaces import Sphere, longitude_first
from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.io.exports import check_table_writable
from kriglet.io.file_names import GEOTIFF, NETCDF
from kriglet.io.naming import listing, plain_index
from kriglet.io.tables.cells import is_flat
from kriglet.io.writing import atomic_path, check_writable
from kriglet.maps.prediction_files import write_predictions
from kriglet.prediction.averages.blocks import block_averages
from kriglet.prediction.outcomes.outcome import COLUMNS
from kriglet.prediction.table import Predictor, check_threshold
from kriglet.runtime.memory import memory_budget

if TYPE_CHECKING:
    import xarray as xr

_VARIABLES = (*COLUMNS, "exceedance")
_MEANINGS = ("mean of", "standard error of", "lower 95% limit of", "upper 95% limit of", "chance of a higher")
_BYTES_PER_BLOCK = 400


def block_model(
    predictor: Predictor,
    new: Any,
    size: float | Sequence[float],
    bounds: Sequence[float] | None,
    constants: Mapping[str, Any] | None,
    points: int | Sequence[int] | None,
    threshold: float | None,
    output: str | os.PathLike[str] | None,
) -> "pd.DataFrame | xr.Dataset":
    model, info = predictor.model, predictor.model.observations.info
    if model.nodes:
        raise InputError("Blocks need open space. On a mesh, a network or a lattice, use `average`.")
    if threshold is not None:
        check_threshold(threshold)
    if new is not None and bounds is not None:
        raise InputError("Give either the blocks' centres or their bounds.")
    sides = _sides(size, info.coords)
    suffix = "" if output is None else Path(output).suffix.lower()
    if suffix in GEOTIFF:
        raise InputError(f"Cannot write {output}: blocks go to NetCDF (.nc) or to a table, such as .csv.")
    is_netcdf = suffix in NETCDF
    if output is not None and is_netcdf:
        check_writable(output, new, variables=_VARIABLES)
    elif output is not None:
        check_table_writable(output, new)

    blocks = _table(model, new, sides, bounds, {} if constants is None else constants)
    centres = info.read(blocks, info.new_columns, optional=info.optional_columns)
    _check_poles(model, centres, sides)
    grid = _Grid(centres[list(info.coords)], sides) if new is None or is_netcdf else None
    found = block_averages(predictor, smoothers(model.specification.domain), centres, sides, points, threshold)
    if output is not None and not is_netcdf:
        write_predictions(model, blocks, found, output)
    if grid is None:
        return found.set_axis(plain_index(found.index))
    dataset = grid.dataset(found, info.crs)
    if output is not None and is_netcdf:
        with atomic_path(output, _VARIABLES) as draft:
            dataset.to_netcdf(draft, engine="netcdf4", encoding={name: {"zlib": True} for name in found})
    return dataset if new is None else found.set_axis(plain_index(found.index))


def _sides(size: Any, coords: Sequence[str]) -> Floats:
    sides = size if pd.api.types.is_list_like(size) else [size]
    if not is_flat(sides) or len(sides) not in (1, len(coords)):
        raise InputError(f"size must be one number, or a block's side along each of {listing(coords)}; got {size!r}.")
    for side in sides:
        check_number("A block's size", side, 0, strictly=True)
    return np.broadcast_to(np.array(sides, dtype=float), len(coords))


def _table(model: Model, new: Any, sides: Floats, bounds: Any, constants: Mapping[str, Any]) -> pd.DataFrame:
    info = model.observations.info
    if not isinstance(constants, Mapping) or any(map(pd.api.types.is_list_like, constants.values())):
        raise InputError("Give each constant the name of its column and one value, as in {'year': 1995}.")
    info.check_supplied(list(constants))
    table = _covering(model, sides, bounds) if new is None else info.whole_table(new, supplied=constants)
    if clashing := [name for name in constants if name in table]:
        raise InputError(f"The blocks have a column {clashing[0]!r}, so it cannot also be a constant.")
    if new is None and (lacking := [name for name in info.new_columns if name not in (*table, *constants)]):
        raise InputError(
            f"The model needs {listing(map(repr, lacking))}. Give constants, or a table of the blocks' centres."
        )
    return table.assign(**constants)


def _covering(model: Model, sides: Floats, bounds: Any) -> pd.DataFrame:
    """The centres of blocks that fill the bounds from their lowest corner on, or else hold all the data."""
    coords, sites = model.observations.info.coords, model.frame.observations.coordinates
    if bounds is None:
        low, high = np.floor(sites.min(axis=0) / sides) * sides, sites.max(axis=0)
    else:
        if not is_flat(bounds) or len(bounds) != 2 * len(coords):
            raise InputError(f"bounds must hold the least {listing(coords)}, and then the greatest; got {bounds!r}.")
        for each in bounds:
            check_number("Each of the bounds", each)
        low, high = np.array(bounds, dtype=float).reshape(2, -1)
        if (high <= low).any():
            raise InputError(f"The bounds of {coords[np.argmax(high <= low)]} must rise: all lower ones come first.")
    counts = np.ceil((high - low) / sides - 1e-9).clip(1)
    _check_size(counts)
    centres = low + sides * (np.indices(counts.astype(int)[::-1]).reshape(len(sides), -1)[::-1].T + 0.5)
    return pd.DataFrame(centres, columns=list(coords))


def _check_poles(model: Model, centres: pd.DataFrame, sides: Floats) -> None:
    domain, coords = model.specification.domain, model.observations.info.coords
    if not isinstance(domain, Sphere):
        return
    axis = longitude_first(coords[:2])[1]
    reach, pole = centres[coords[axis]].abs().max() + sides[axis] / 2, 90 / domain.degrees_per_unit
    if reach > pole * (1 + 1e-9):
        raise InputError(
            f"Some blocks reach beyond a pole, to {reach:g} in {coords[axis]!r}. Their size there is {sides[axis]:g}, "
            f"and must be in the unit of that column. Choose one that divides {pole:g}, or give bounds."
        )


def _check_size(counts: Floats) -> None:
    if _BYTES_PER_BLOCK * math.prod(counts.tolist()) > memory_budget():
        shape = " by ".join(f"{each:,.0f}" for each in counts)
        raise InputError(f"A grid of {shape} blocks does not fit into memory. Is size in the units of the coordinates?")


class _Grid:
    """Where each block lies in the smallest grid that holds them all."""

    def __init__(self, centres: pd.DataFrame, sides: Floats) -> None:
        self._names, self._sides, places = list(centres), sides, centres.to_numpy(dtype=float)
        self._low = places.min(axis=0, initial=np.inf)
        steps = (places - self._low) / sides
        if not len(steps) or not (np.abs(steps - steps.round()) < 0.01).all() or centres.duplicated().any():
            raise InputError("NetCDF needs distinct blocks on one grid, whose step is their size. Write a table.")
        _check_size(steps.max(axis=0) + 1)
        self._cells = steps.round().astype(np.intp)

    def dataset(self, found: pd.DataFrame, crs: str | None) -> "xr.Dataset":
        import xarray as xr

        counts = self._cells.max(axis=0) + 1
        axes = zip(self._names, self._low, self._sides, counts, strict=True)
        coordinates = {
            name: (name, low + side * np.arange(count), {"block_size": side}) for name, low, side, count in axes
        }
        dataset = xr.Dataset(coords=coordinates, attrs=found.attrs | ({"crs": crs} if crs else {}))
        for name, meaning in zip(found, _MEANINGS, strict=False):
            values = np.full(counts[::-1], np.nan)
            values[tuple(self._cells.T[::-1])] = found[name]
            dataset[name] = (
                self._names[::-1],
                values,
                {"long_name": f"{meaning} block average of {found.attrs['scale']}"},
            )
        return dataset
