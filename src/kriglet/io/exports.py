"""Writing a table, with any geometry, in the format that the file's name asks for."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from kriglet.errors import InputError
from kriglet.io.file_names import LAYERS, PARQUET, text_suffix
from kriglet.io.naming import LINE
from kriglet.io.tables.cells import MISSING_MARKS, is_text
from kriglet.io.tables.delimited_writing import DELIMITERS, write_delimited
from kriglet.io.tables.workbooks import workbook_bytes
from kriglet.io.vectors import layers
from kriglet.io.vectors.geometry import has_geometry, point_columns
from kriglet.io.writing import check_writable, reported, write_files

# Not 007, and no more digits than a float holds unless they are decimals.
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+(e[-+]?\d+)?|e[-+]\d+)?"
_SHAPEFILE_SIDECARS = (".prj", ".cpg", ".qix", ".sbn", ".sbx")


def check_table_writable(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that `write_table` would refuse after it."""
    suffix = Path(path).suffix.lower()
    if text_suffix(path) not in DELIMITERS and suffix not in (".xlsx", *PARQUET, *LAYERS):
        raise InputError(
            f"Cannot write {path}: end the name in .csv or .tsv (with .gz to compress it), "
            ".xlsx, .parquet, .geojson, .gpkg or .shp."
        )
    layers.require_libraries(suffix)
    check_writable(path)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns without the index. A format that has no geometry gets the sites' x and y instead."""
    check_table_writable(path)
    target = Path(path).expanduser()
    suffix = target.suffix.lower()
    if has_geometry(frame) and suffix not in (*LAYERS, *PARQUET):
        frame = pd.DataFrame(frame).drop(columns=frame.geometry.name).assign(**point_columns(frame))
    if text_suffix(path) in DELIMITERS:
        write_delimited(frame, path)
        return
    with reported(path):
        files = _files(frame, target)
    write_files({target.with_suffix(each): content for each, content in files.items()})
    if suffix == ".shp":  # An earlier file's system or index would be taken for this one's.
        with reported(path):
            for stale in set(_SHAPEFILE_SIDECARS) - set(files):
                target.with_suffix(stale).unlink(missing_ok=True)


def _files(frame: pd.DataFrame, target: Path) -> dict[str, bytes]:
    suffix, frame = target.suffix.lower(), frame.copy()
    for position, (_, column) in enumerate(frame.items()):
        if is_text(column):
            typed = _typed(column, from_text=frame.index.name == LINE)
            frame.isetitem(position, typed if suffix == ".xlsx" else _of_one_type(typed))
    if suffix == ".xlsx":
        return {target.suffix: workbook_bytes(frame)}
    frame.columns = _distinct([str(name) or "unnamed" for name in frame.columns])
    if suffix in PARQUET:
        return {target.suffix: layers.parquet_bytes(frame)}
    if not has_geometry(frame):
        raise InputError(f"Cannot write {target}: the table has no geometry. Use .csv, .xlsx or .parquet.")
    return layers.layer_files(frame, target)


def _typed(column: pd.Series, from_text: bool) -> Any:
    """Cells copied from a text file become numbers, if that loses nothing."""
    column = column.mask(column == "")
    if from_text:
        filled = column[column.notna() & ~column.isin(MISSING_MARKS)].astype(str)
        if len(filled) and filled.str.fullmatch(_PLAIN_NUMBER).all():
            numbers = filled.astype(float).convert_dtypes()
            if numbers.nunique() == filled.nunique():
                return numbers.reindex(column.index)
    return column


def _of_one_type(column: pd.Series) -> pd.Series:
    """A sheet's column can mix text, numbers and dates."""
    kinds = set(column.dropna().map(type))
    if len(kinds) > 1 and not kinds <= {int, float}:
        return column.map(str, na_action="ignore")
    return column.infer_objects()


def _distinct(names: list[str]) -> list[str]:
    """Typed formats refuse a repeated name, and some ignore letter case. The last of the namesakes keeps it."""
    taken: dict[str, str] = {}
    for name in reversed(names):
        while name.lower() in taken:
            name += "_"
        taken[name.lower()] = name
    return list(reversed(taken.values()))
