"""Any source of data as a pandas table of the columns that were asked for."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kriglet.errors import InputError
from kriglet.io.file_names import LAYERS, PARQUET, WORKBOOKS, split_member, text_suffix
from kriglet.io.gridded import grid_axes, is_xarray, names_raster
from kriglet.io.naming import listing, locate_columns
from kriglet.io.tables.cells import is_text
from kriglet.io.tables.decoding import IF_LETTERS_LOOK_WRONG
from kriglet.io.tables.delimited import read_delimited
from kriglet.io.tables.frames import as_pandas, frame_columns
from kriglet.io.tables.missing_codes import refuse_undeclared_codes
from kriglet.io.tables.partitions import read_folder
from kriglet.io.tables.reading import AS_USUAL, Reading
from kriglet.io.tables.request import Request
from kriglet.io.tables.workbooks import read_workbook
from kriglet.io.vectors.geometry import GEOMETRY_COLUMNS, GEOMETRY_Z, has_geometry, point_columns
from kriglet.io.vectors.layers import read_layer, read_parquet

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".prn", ".xyz", ".out", ".gslib", ".gsl", ".geoeas", ".eas", "")
_SHAPEFILE_NOTE = "kriglet_encoding"


def open_source(source: Any, reading: Reading = AS_USUAL) -> Any:
    """A file with typed columns as a frame, so that its geometry can be seen. Any other source is left as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    path, layer = split_member(source)
    with reported_reading(path):
        if path.is_dir():
            return read_folder(path)
        if path.suffix.lower() in PARQUET:
            return read_parquet(path)
        if path.suffix.lower() == ".shp":
            return _read_shapefile(path, reading)
        return read_layer(path, layer) if path.suffix.lower() in LAYERS else source


def _read_shapefile(path: Path, reading: Reading) -> pd.DataFrame:
    """Of the typed formats, only this one may be in any encoding, which a .cpg file beside it should name."""
    is_stated = any(path.with_suffix(suffix).exists() for suffix in (".cpg", ".CPG"))
    encoding = reading.encoding or (None if is_stated else reading.encoding_of_fit)
    frame = read_layer(path, "", encoding=encoding)
    texts = (column.dropna().astype(str) for _, column in frame.items() if is_text(column))
    if not (encoding or is_stated or all("".join(column).isascii() for column in texts)):
        frame.attrs[_SHAPEFILE_NOTE] = (
            f"{path.name} has no .cpg file, so its encoding was assumed to be ISO 8859-1 unless its table names "
            f"another. {IF_LETTERS_LOOK_WRONG}"
        )
    return frame


def as_table(
    source: Any,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    keep_others: bool = False,
    labels: Collection[str] = (),
    reading: Reading = AS_USUAL,
) -> pd.DataFrame:
    """The named columns of a frame, a mapping or a file, under the spelling that was asked for.

    A frame keeps its index, and a file's rows are numbered as pandas would. Text that spells numbers becomes numbers,
    except in the columns named in `labels`. `keep_others` adds the remaining columns untouched, all in the source's
    order. Without it, ``attrs["notes"]`` says what had to be assumed of a file.
    """
    source, request = open_source(source, reading), Request(columns, optional, labels, keep_others, reading)
    if isinstance(source, str | os.PathLike):
        return _read_file(*split_member(source), request)
    if is_xarray(source):
        from kriglet.io.rasters.tabular import as_frame, names_in

        frame, header = as_frame(source, columns, optional), names_in(source)
    else:
        frame = as_pandas(source)
        header = [*frame.columns, *(*GEOMETRY_COLUMNS, GEOMETRY_Z) * has_geometry(frame)]
    reading.check_columns(header)
    note = frame.attrs.get(_SHAPEFILE_NOTE)
    if {*GEOMETRY_COLUMNS, GEOMETRY_Z} & set(columns) and has_geometry(frame):
        frame = pd.DataFrame(frame).assign(**point_columns(frame))
    table = frame_columns(frame, request)
    if not keep_others:
        table.attrs = {"notes": [note]} if note else {}
    return table


def _read_file(path: Path, sheet: str, request: Request) -> pd.DataFrame:
    if names_raster(path):
        raise InputError(f"{path} is a raster, not a table. In Python, open it with kriglet.read_raster.")
    with reported_reading(path):
        if path.suffix.lower() in WORKBOOKS:
            return read_workbook(path, sheet, request)
        if text_suffix(path) in _TEXT:
            return read_delimited(path, request)
        raise InputError("Use CSV or TSV (also gzipped), xlsx, Parquet, GeoJSON, GeoPackage or a shapefile's .shp.")


@contextmanager
def reported_reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def coordinate_names(coords: Any, source: Any) -> tuple[str, ...]:
    coords = (grid_axes(source) or None) if coords is None else coords
    if coords is None:
        if not has_geometry(source):
            raise InputError(
                "Name the coordinate columns, as in coords=('x', 'y') or --coords x y: the data has no geometry."
            )
        return GEOMETRY_COLUMNS
    names = tuple(coords) if isinstance(coords, list | tuple | pd.Index | np.ndarray) else (coords,)
    if not 1 <= len(names) <= 3 or not all(isinstance(name, str) for name in names):
        raise InputError("coords must be the names of one to three columns, as in coords=('x', 'y').")
    if len(set(names)) < len(names):
        raise InputError(f"coords names the same column twice: {listing(map(repr, names))}.")
    return tuple(map(str, names))


def whole_sites(source: Any, coords: Any, reading: Reading) -> Any:
    """A table of sites with all its columns, and with missing values in place of codes in its coordinates."""
    source = open_source(source, reading)
    if is_xarray(source) or (has_geometry(source) and coords is None):
        return source
    names = coordinate_names(coords, source)
    table = as_table(source, names, keep_others=True, reading=reading)
    refuse_undeclared_codes(table[list(names)], (), reading)
    if not isinstance(source, pd.DataFrame):
        return table
    # A frame keeps its kind, and the spelling of its columns' names.
    positions = locate_columns(list(source.columns), (), [name for name in names if reading.codes(name)])
    source = source.copy()
    for name, position in positions.items():
        source.isetitem(position, table[name].array)
    return source
