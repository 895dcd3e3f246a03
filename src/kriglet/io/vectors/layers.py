"""Reading files that store typed columns, with or without geometry: GeoJSON, GeoPackage, shapefile and Parquet."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kriglet.errors import InputError
from kriglet.extras import require_extra
from kriglet.io.file_names import LAYERS, PARQUET, choose_member
from kriglet.io.naming import listing
from kriglet.runtime.memory import check_memory

_BYTES_PER_CELL = 16  # A number is held twice, by Arrow and by pandas.
_UNNAMED_DASK_INDEX = "__null_dask_index__"


def require_libraries(suffix: str) -> None:
    if suffix in PARQUET:
        require_extra("parquet", "pyarrow")
    elif suffix in LAYERS:
        require_extra("geo", "geopandas", "pyogrio")


def read_parquet(path: Path) -> pd.DataFrame:
    require_libraries(".parquet")
    import pyarrow as pa
    import pyarrow.parquet as pq

    path.stat()  # A file that is not there gets a plain message this way.
    check_size_of_parquet({"It": path})
    with _reported_parquet("It"):
        schema = pq.read_schema(path)
        frame = (_geopandas() if b"geo" in (schema.metadata or {}) else pd).read_parquet(path)
    # An index that pandas stored stays, so that results line up with its table. If it has a name, it is a column too.
    is_column = all(name and name != _UNNAMED_DASK_INDEX and name not in frame for name in frame.index.names)
    frame = frame.reset_index(drop=not is_column).set_axis(frame.index.set_names([None] * frame.index.nlevels))
    # pandas makes floats of integers beside a null, which rounds those above 2**53.
    floats = set(frame.columns[[dtype.kind == "f" for dtype in frame.dtypes]])
    for field in (field for field in schema if pa.types.is_integer(field.type) and field.name in floats):
        with pq.ParquetFile(path) as file:
            column = file.read([field.name])[field.name]
        frame[field.name] = pd.arrays.IntegerArray(column.fill_null(0).to_numpy().copy(), column.is_null().to_numpy())
    return frame


def check_size_of_parquet(files: Mapping[str, Path]) -> None:
    """Refuse files that would not fit in memory together. Each comes under the name that a message gives it."""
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


def read_layer(path: Path | bytes, layer: str, **options: Any) -> pd.DataFrame:
    """From a file or from its content. The options are pyogrio's."""
    require_libraries(".gpkg")
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError
    from shapely.errors import ShapelyError

    if isinstance(path, Path):
        path.stat()  # GDAL would also take the name for an address.
    try:
        layers = pd.DataFrame(pyogrio.list_layers(path), columns=["name", "geometry"])
        names = (layers.dropna() if len(layers.dropna()) else layers)["name"].tolist()
        if not layer and len(names) > 1:
            raise InputError(
                f"It has the layers {listing(map(repr, names))}. Choose one by ending the file's name in :{names[0]}"
            )
        chosen: str | int = 0  # Content has no file to name its layer after, so that name changes with each call.
        if layer or len(layers) > 1:
            chosen = choose_member("layer", layer or names[0], layers["name"].tolist())
        with warnings.catch_warnings():
            # GeoJSON may mix numbers with text such as "<0.5". The column then comes as text, which is as it should be.
            warnings.filterwarnings("ignore", "Could not parse column", UserWarning)
            frame = pyogrio.read_dataframe(path, layer=chosen, **options)
        _restore_integers(frame, path, chosen)
        return frame
    except (DataLayerError, DataSourceError, ShapelyError, UnicodeError) as error:
        raise InputError(f"It is damaged, incomplete or of another kind ({error})") from error


def _restore_integers(frame: pd.DataFrame, path: Path | bytes, layer: str | int) -> None:
    """pyogrio makes floats of integers beside a null, and GDAL of a shapefile's longest. Those above 2**53 suffer."""
    import pyogrio

    floats = {name: column.to_numpy() for name, column in frame.items() if column.dtype.kind == "f"}
    long = {name for name, values in floats.items() if (np.abs(values) >= 2**53).any()}
    doubtful = {
        name for name, values in floats.items() if np.isnan(values).any() and not (np.floor(values) < values).any()
    }
    if not (long or doubtful):
        return
    source: dict[str, Any] = {"layer": layer}
    if isinstance(path, Path) and path.suffix.lower() == ".shp":
        source["ADJUST_TYPE"] = "YES"
    info = pyogrio.read_info(path, **source)
    source |= {"read_geometry": False, "fid_as_index": True}
    for name, dtype in zip(info["fields"], info["dtypes"], strict=True):
        if name not in long | doubtful or not dtype.startswith("int"):
            continue
        is_null = np.isnan(floats[name])
        exact = np.zeros(len(frame), np.int64)
        if name in long:
            quoted = name.replace('"', '""')
            present = pyogrio.read_dataframe(path, columns=[name], where=f'"{quoted}" IS NOT NULL', **source)[name]
            # A database that has an index on the column returns the rows in the order of that index.
            exact[~is_null] = present.sort_index() if info["driver"] == "GPKG" else present
        else:
            exact[~is_null] = floats[name][~is_null]
        frame[name] = pd.arrays.IntegerArray(exact, is_null)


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


def _geopandas() -> Any:
    require_libraries(".gpkg")
    import geopandas

    return geopandas
