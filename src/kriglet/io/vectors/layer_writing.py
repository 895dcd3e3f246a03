"""Writing GeoJSON, GeoPackages and shapefiles. GDAL can overlook a full disk, so what it puts there is checked."""

import io
import shutil
import sqlite3
import struct
import tempfile
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kriglet.errors import InputError
from kriglet.io.containers import members
from kriglet.io.file_names import LAYERS
from kriglet.io.vectors.geometry import has_geometry
from kriglet.io.writing import reported, write_files

_SHAPEFILE_TEXT_BYTES = 254
_SHAPEFILE_MAGNITUDES = 1e-9, 1e23  # It has 24 characters for a number, of which 15 are decimals.
_MAY_BE_NEGLIGIBLE = ("se", "exceedance")


def layer_bytes(frame: Any, layer: str, target: Path) -> bytes:
    """A GeoJSON file, or a GeoPackage with this one layer."""
    content = io.BytesIO()
    if LAYERS[target.suffix.lower()] == "GPKG":
        _write(frame, content, target, layer=layer, layer_options=_own_columns(frame))
    else:
        options = {"RFC7946": "YES", "COORDINATE_PRECISION": "15"}
        _write(_in_wgs84(frame), content, target, layer=layer, layer_options=options)
    return content.getvalue()


def put_layer(frame: Any, layer: str, target: Path, draft: Path) -> None:
    """Make `draft` a copy of the GeoPackage `target`, with this layer added or replaced."""
    shutil.copyfile(target, draft)
    _write(frame, draft, target, layer=layer, layer_options=(own := _own_columns(frame)))
    # The spatial index is the last thing that GDAL writes.
    expected = members(target) + [f"rtree_{layer}_{own['GEOMETRY_NAME']}"] * has_geometry(frame)
    quoted = '"' + layer.replace('"', '""') + '"'
    try:
        with closing(sqlite3.connect(draft)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            [(rows,)] = database.execute(f"SELECT count(*) FROM {quoted}")
            [(verdict,), *_] = database.execute("PRAGMA quick_check")
    except sqlite3.Error as error:
        raise InputError(f"Cannot write {target}: {error}. Is the disk full?") from error
    if rows != len(frame) or verdict != "ok" or not tables.issuperset(expected):
        raise InputError(f"Cannot write {target}: its draft is incomplete. Is the file damaged, or the disk full?")


def write_shapefile(frame: Any, target: Path) -> None:
    """GDAL writes this format only to a folder, so each file is held against the length that it declares."""
    _check_fits_shapefile(frame, target)
    with reported(target), tempfile.TemporaryDirectory() as folder:
        _write(frame, Path(folder, "draft.shp"), target, encoding="utf-8")
        files = {file.suffix: file.read_bytes() for file in sorted(Path(folder).iterdir())}
    rows, header, record = struct.unpack_from("<4xIHH", files[".dbf"].ljust(12))
    declared = header + rows * record + 1, 2 * int.from_bytes(files[".shp"][24:28]), 100 + 8 * len(frame)
    if declared != tuple(len(files[each]) for each in (".dbf", ".shp", ".shx")) or not all(files.values()):
        raise InputError(
            f"Cannot write {target}: its draft in {tempfile.gettempdir()} is incomplete. Is that disk full?"
        )
    if target.is_symlink() and not all(target.with_suffix(each).is_symlink() for each in (".dbf", ".shx")):
        raise InputError(
            f"Cannot write {target}: it is a link, but its .dbf or .shx is not. Write to {target.resolve()}."
        )
    write_files({target if each == ".shp" else target.with_suffix(each): content for each, content in files.items()})


def _write(frame: Any, destination: Path | io.BytesIO, target: Path, **options: Any) -> None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    # Longer integers would come back as floats, or not at all.
    limit = 10**17 if target.suffix.lower() == ".shp" else 2**63
    for name, column in frame.items():
        if column.dtype.kind in "iu" and column.count() and max(int(column.max()), -int(column.min())) >= limit:
            frame = frame.assign(**{name: column.astype("string")})
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided|.*(file|filename) extension")
            pyogrio.write_dataframe(frame, destination, driver=LAYERS[target.suffix.lower()], **options)
    except (DataLayerError, DataSourceError) as error:
        raise InputError(f"Cannot write {target}: {error}") from error


def _own_columns(frame: pd.DataFrame) -> dict[str, str]:
    """Free names for a GeoPackage's key and geometry. A column called as the key would decide the rows' order."""
    taken, names = set(frame.columns.str.lower()), {"FID": "fid", "GEOMETRY_NAME": "geom"}
    for option in names:
        while names[option] in taken:
            names[option] += "_"
    return names


def _in_wgs84(frame: Any) -> Any:
    """RFC 7946 allows GeoJSON no other system."""
    from pyproj.exceptions import ProjError

    if frame.crs is None:
        raise InputError("GeoJSON needs a known reference system, or it is read as degrees. Use .gpkg or .shp.")
    refusal = f"GeoJSON is in WGS 84, and these sites cannot be converted from {frame.crs.name!r}. Use .gpkg or .shp."
    try:
        converted = frame.to_crs(4326)
    except ProjError as error:
        raise InputError(refusal) from error
    if np.isinf(converted.bounds.to_numpy()).any():
        raise InputError(refusal)
    return converted


def _check_fits_shapefile(frame: Any, target: Path) -> None:
    least, most = _SHAPEFILE_MAGNITUDES
    for name, column in frame.drop(columns=frame.geometry.name).items():
        values, problem = column.dropna(), ""
        if column.dtype.kind == "f" and len(values := values[np.isfinite(values)]):
            if (largest := values.abs().max()) >= most or (0 < largest < least and name not in _MAY_BE_NEGLIGIBLE):
                problem = f"numbers of the size {largest:.0e}"
        elif column.dtype.kind == "O" and any(len(str(text).encode()) > _SHAPEFILE_TEXT_BYTES for text in values):
            problem = f"text of more than {_SHAPEFILE_TEXT_BYTES} bytes"
        if problem:
            raise InputError(f"Cannot write {target}: a shapefile cannot hold {problem}, as in {name!r}. Use .gpkg.")
