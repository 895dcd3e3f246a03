"""Files that store typed columns, with or without geometry: GeoJSON, GeoPackage, shapefile and Parquet."""

import io
import struct
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from kriglet.errors import InputError
from kriglet.extras import require_extra
from kriglet.io.file_names import LAYERS, PARQUET, choose_member
from kriglet.io.naming import listing
from kriglet.runtime.memory import check_memory

_BYTES_PER_CELL = 16  # as Arrow has it, and as pandas does
_UNNAMED_DASK_INDEX = "__null_dask_index__"


def require_libraries(suffix: str) -> None:
    if suffix in PARQUET:
        require_extra("parquet", "pyarrow")
    elif suffix in LAYERS:
        require_extra("geo", "geopandas", "pyogrio")


def read_parquet(path: Path) -> pd.DataFrame:
    require_libraries(".parquet")
    import pyarrow.parquet as pq

    path.stat()  # for a plain message if it is not there
    check_size_of_parquet({"It": path})
    with _reported_parquet("It"):
        is_spatial = b"geo" in (pq.read_schema(path).metadata or {})
        frame = (_geopandas() if is_spatial else pd).read_parquet(path)
    # An index that pandas stored is a column like any other.
    is_column = all(name and name != _UNNAMED_DASK_INDEX and name not in frame for name in frame.index.names)
    return frame.reset_index(drop=not is_column)


def check_size_of_parquet(files: Mapping[str, Path]) -> None:
    """Of all together. Each comes under the name that a message gives it."""
    import pyarrow.parquet as pq

    rows = columns = 0
    for name, path in files.items():
        with _reported_parquet(name):
            footer = pq.read_metadata(path)
        rows, columns = rows + footer.num_rows, max(columns, footer.num_columns)
    check_memory(_BYTES_PER_CELL * rows * columns, f"Its {rows:,} rows of {columns} columns", "Keep fewer of them.")


@contextmanager
def _reported_parquet(name: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError(f"{name} is damaged, or is not a Parquet file ({error}).") from error


def read_layer(path: Path, layer: str) -> pd.DataFrame:
    geopandas = _geopandas()
    from pyogrio.errors import DataLayerError, DataSourceError
    from shapely.errors import ShapelyError

    path.stat()  # GDAL would also take the name for an address
    try:
        layers = geopandas.list_layers(path)
        names = (layers.dropna() if len(layers.dropna()) else layers)["name"].tolist()
        if not layer and len(names) > 1:
            raise InputError(
                f"It has the layers {listing(map(repr, names))}. Choose one by ending the file's name in :{names[0]}"
            )
        return geopandas.read_file(path, layer=choose_member("layer", layer, layers["name"].tolist()) if layer else 0)
    except (DataLayerError, DataSourceError, ShapelyError, UnicodeError) as error:
        raise InputError(f"It is damaged, incomplete or of another kind ({error})") from error


def with_points(frame: pd.DataFrame, east: str, north: str, crs: Any) -> Any:
    """The frame with a geometry made of two of its columns."""
    geopandas = _geopandas()
    from pyproj.exceptions import CRSError

    try:
        points = geopandas.points_from_xy(frame[east], frame[north], crs=crs)
    except CRSError as error:
        raise InputError(f"{crs!r} is not a reference system. Give a code such as 'EPSG:28992', or WKT.") from error
    points[frame[[east, north]].isna().any(axis=1).to_numpy()] = None
    return geopandas.GeoDataFrame(frame.rename(columns={"geometry": "geometry_input"}), geometry=points)


def parquet_bytes(frame: pd.DataFrame) -> bytes:
    content = io.BytesIO()
    frame.to_parquet(content, index=False)
    return content.getvalue()


def layer_files(frame: Any, name: Path) -> dict[str, bytes]:
    """The content of each file, by suffix. It is made in memory because GDAL can overlook a full disk."""
    from pyogrio.errors import DataLayerError, DataSourceError

    suffix = name.suffix.lower()
    if LAYERS[suffix] == "GeoJSON":
        if frame.crs is None:
            raise InputError("GeoJSON needs a known reference system, or it is read as degrees. Use .gpkg or .shp.")
        if frame.crs.to_epsg(min_confidence=100) is None:  # GeoJSON can name a system only by its code.
            frame = frame.to_crs(frame.crs.to_epsg() or 4326)
    content = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            if suffix == ".shp":
                return _shapefile(frame, name)
            frame.to_file(content, driver=LAYERS[suffix], layer=name.stem, index=False)
        return {name.suffix: content.getvalue()}
    except (DataLayerError, DataSourceError) as error:
        raise InputError(f"Cannot write {name}: {error}") from error


def _shapefile(frame: Any, name: Path) -> dict[str, bytes]:
    """GDAL writes this format only to a folder, so each file is held against the length that it declares."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_file(Path(folder, "draft.shp"), index=False, encoding="utf-8")
        files = {file.suffix: file.read_bytes() for file in sorted(Path(folder).iterdir())}
    rows, header, record = struct.unpack_from("<4xIHH", files[".dbf"].ljust(12))
    declared = header + rows * record + 1, 2 * int.from_bytes(files[".shp"][24:28]), 100 + 8 * len(frame)
    if declared != tuple(len(files[each]) for each in (".dbf", ".shp", ".shx")) or not all(files.values()):
        raise InputError(f"Cannot write {name}: its draft in {tempfile.gettempdir()} is incomplete. Is that disk full?")
    return {name.suffix if each == ".shp" else each: content for each, content in files.items()}


def _geopandas() -> Any:
    require_libraries(".gpkg")
    import geopandas

    return geopandas
