"""Writing CSV and TSV, with every digit of each number and no text that a spreadsheet would run as a formula."""

import gzip
import os
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from kriglet.arrays import Floats
from kriglet.io.file_names import text_suffix
from kriglet.io.tables.cells import is_number
from kriglet.io.writing import atomic_write

DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", "": ","}
_ROWS_PER_BLOCK = 50_000
_FORMULA_START = re.compile(r"\s*[-+=@].|[\t\r]", re.DOTALL)
# Cells joined by nulls, of which none needs `_escaped`: those without spaces that start with no sign, or are numbers.
_HARMLESS_CELL = r'(?:[^-+=@",;\s\0][^",;\s\0]*+|-\d++(?:\.\d++)?+(?:e[-+]?\d++)?+)?+'
_HARMLESS = re.compile(rf"{_HARMLESS_CELL}(?:\0{_HARMLESS_CELL})*+")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ ')


def write_delimited(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns, without the index, as UTF-8 CSV or TSV; gzipped if the name ends in .gz."""
    blocks = _text_blocks(frame, DELIMITERS[text_suffix(path)])
    with atomic_write(path) as file:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=1, mtime=0) as compressed:
                compressed.writelines(blocks)
        else:
            file.writelines(blocks)


def _text_blocks(frame: pd.DataFrame, delimiter: str) -> Iterator[bytes]:
    yield (delimiter.join(_escaped(str(name)) for name in frame.columns) + "\n").encode()
    for start in range(0, len(frame), _ROWS_PER_BLOCK):
        columns: list[list[str]] = []
        block = (column for _, column in frame.iloc[start : start + _ROWS_PER_BLOCK].items())
        for are_floats, run in groupby(block, _is_plain_float):
            alike = list(run)
            columns += [_float_rows(np.column_stack(alike), delimiter)] if are_floats else map(_cells, alike)
        lines = (line or '""' for line in map(delimiter.join, zip(*columns, strict=True)))
        yield ("\n".join(lines) + "\n").encode()


def _is_plain_float(column: pd.Series) -> bool:
    """orjson would write an infinity as it does NaN."""
    return column.dtype == np.float64 and not np.isinf(column).any()


def _float_rows(values: Floats, delimiter: str) -> list[str]:
    """orjson finds the shortest exact digits many times faster than `repr`."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].decode()
    text = text.replace("null", "") if np.isnan(values).any() else text
    return text.replace(",", delimiter).split(f"]{delimiter}[")


def _cells(column: pd.Series) -> list[str]:
    cells = list(map(str, column.tolist()))
    if column.dtype.kind not in "biuf" and not _are_harmless(cells):
        cells = list(map(_escaped, cells))
    for position in np.flatnonzero(column.isna()):
        cells[position] = ""
    return cells


def _are_harmless(cells: list[str]) -> bool:
    """One match for a whole column is several times faster than two for each cell."""
    joined = "\0".join(cells)
    return joined.count("\0") < len(cells) and bool(_HARMLESS.fullmatch(joined))


def _escaped(text: str) -> str:
    if _FORMULA_START.match(text) and not is_number(text.strip(" ")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
