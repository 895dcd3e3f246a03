"""Writing a table, with any geometry, in the format that the file's name asks for."""

import io
import os
from itertools import count
from typing import Any

import pandas as pd

from kriglet.errors import InputError
from kriglet.io.containers import default_member, members
from kriglet.io.file_names import LAYERS, PARQUET, split_member, text_suffix
from kriglet.io.naming import LINE
from kriglet.io.tables.cells import MISSING_MARKS, is_text
from kriglet.io.tables.delimited_writing import DELIMITERS, write_delimited
from kriglet.io.tables.workbook_editing import put_sheet
from kriglet.io.tables.workbook_writing import check_sheet_name, workbook_bytes
from kriglet.io.vectors.geometry import has_geometry, point_columns
from kriglet.io.vectors.layer_writing import layer_bytes, put_layer, write_shapefile
from kriglet.io.vectors.layers import require_libraries
from kriglet.io.writing import atomic_edit, atomic_path, check_writable

# Not 007, and no more digits than a float holds unless they are decimals.
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+(e[-+]?\d+)?|e[-+]\d+)?"
_SHAPEFILE_NAME_BYTES = 10


def check_table_writable(path: str | os.PathLike[str], *inputs: object) -> None:
    """`check_writable`, for a name that must also be that of a table's format."""
    target, member = split_member(path)
    suffix = target.suffix.lower()
    if text_suffix(target) not in DELIMITERS and suffix not in (".xlsx", *PARQUET, *LAYERS):
        raise InputError(
            f"Cannot write {path}: end the name in .csv or .tsv (with .gz to compress it), "
            ".xlsx, .parquet, .geojson, .gpkg or .shp."
        )
    if suffix == ".xlsx" and member:
        check_sheet_name(member)
    require_libraries(suffix)
    check_writable(path, *inputs)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns without the index. A format that has no geometry gets the sites' x and y instead."""
    check_table_writable(path)
    target, member = split_member(path)
    suffix = target.suffix.lower()
    if has_geometry(frame) and suffix not in (*LAYERS, *PARQUET):
        frame = pd.DataFrame(frame).drop(columns=frame.geometry.name).assign(**point_columns(frame))
    if text_suffix(target) in DELIMITERS:
        write_delimited(frame, path)
        return
    frame = _with_typed_columns(frame, suffix)
    if suffix in LAYERS and not has_geometry(frame) and not member:
        raise InputError(f"Cannot write {target}: the table has no geometry. Use .csv, .xlsx or .parquet.")
    if suffix == ".shp":
        write_shapefile(frame, target)
        return
    with atomic_edit(path) if member else atomic_path(path) as draft:
        held = members(target) if member else []
        # Both formats ignore letter case in the names of their members.
        member = next((each for each in held if each.lower() == member.lower()), member or default_member(target))
        if held:
            (put_sheet if suffix == ".xlsx" else put_layer)(frame, member, target, draft)
        elif suffix == ".xlsx":
            draft.write_bytes(workbook_bytes(frame, member))
        elif suffix in PARQUET:
            frame.to_parquet(content := io.BytesIO(), index=False)
            draft.write_bytes(content.getbuffer())
        else:
            draft.write_bytes(layer_bytes(frame, member, target))


def _with_typed_columns(frame: pd.DataFrame, suffix: str) -> pd.DataFrame:
    frame = frame.copy()
    for position, (name, column) in enumerate(frame.items()):
        if is_text(column):
            typed = _typed(column, from_text=frame.index.name == LINE)
            frame.isetitem(position, typed if suffix == ".xlsx" else _of_one_type(typed))
        elif suffix in LAYERS and not (has_geometry(frame) and name == frame.geometry.name):
            frame.isetitem(position, _of_a_layers_type(column))
    if suffix != ".xlsx":
        names = [str(name) or "unnamed" for name in frame.columns]
        geometry = frame.geometry.name if has_geometry(frame) else None
        frame.columns = _distinct(names, geometry, _SHAPEFILE_NAME_BYTES if suffix == ".shp" else None)
    return frame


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
    if kinds == {int} and column.hasnans:  # As floats, those above 2**53 would be rounded.
        return column.astype("Int64") if column.dropna().abs().max() < 2**63 else column.map(str, na_action="ignore")
    return column.infer_objects()


def _of_a_layers_type(column: pd.Series) -> pd.Series:
    """A layer has one geometry, and no type for durations, periods or intervals. Those become text."""
    if column.dtype.name == "geometry":
        return column.to_wkt(rounding_precision=-1)
    if column.dtype.kind in "mc" or isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
        return column.astype("string")
    return column.astype("float32") if column.dtype == "float16" else column


def _distinct(names: list[str], geometry: str | None, most_bytes: int | None) -> list[str]:
    """Typed formats refuse a repeated name, and some ignore letter case or limit the length.

    Names that fit come before those that must be cut. Among namesakes the last keeps the name, as results come last.
    """

    def cut(name: str, ending: str = "") -> str:
        if most_bytes is None or name == geometry:
            return name + ending
        return name.encode()[: most_bytes - len(ending)].decode(errors="ignore").rstrip() + ending

    given, taken = list(names), set()
    for i in sorted(range(len(names)), key=lambda i: (names[i] != geometry, cut(names[i]) != names[i], -i)):
        endings = (f"_{number}" if most_bytes and number else "_" * number for number in count())
        given[i] = next(name for ending in endings if (name := cut(names[i], ending)).lower() not in taken)
        taken.add(given[i].lower())
    return given
