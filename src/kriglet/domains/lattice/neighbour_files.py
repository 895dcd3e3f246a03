"""GAL and GWT files, as GeoDa, spdep and PySAL write them. Weights are ignored."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kriglet.errors import InputError
from kriglet.io.sources import reported_reading
from kriglet.io.tables.decoding import read_as_utf8
from kriglet.io.tables.reading import Reading

Lines = Iterator[tuple[int, list[str]]]
"""The number and the words of each line that is not blank."""


def names_neighbour_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".gal", ".gwt")


def read_neighbours(source: str | os.PathLike[str], reading: Reading) -> tuple[pd.DataFrame, list[str] | None, int]:
    """The pairs, the ids of all areas if the file lists them, and the number of areas that it states."""
    path = Path(source).expanduser()
    with reported_reading(path):
        text = read_as_utf8(path, reading)[0].decode()
        lines = ((number, words) for number, line in enumerate(text.split("\n"), 1) if (words := line.split()))
        header = next(lines)[1]
        count = header[1] if header[0] == "0" and len(header) > 1 else header[0] if len(header) == 1 else ""
        if not count.isdecimal():
            raise InputError("The first line must be the number of areas, or '0 NUMBER LAYER ID_COLUMN'.")
        pairs, ids = (_gwt(lines), None) if path.suffix.lower() == ".gwt" else _gal(lines, int(count))
    return pairs, ids, int(count)


def _gal(lines: Lines, count: int) -> tuple[pd.DataFrame, list[str]]:
    ids, starts, ends = list[str](), list[str](), list[str]()
    for number, words in lines:
        if len(words) != 2 or not words[1].isdecimal():
            raise InputError(f"Line {number} must hold an area's id and its number of neighbours.")
        ids.append(words[0])
        neighbours = next(lines, (0, []))[1] if int(words[1]) else []
        if len(neighbours) != int(words[1]):
            raise InputError(
                f"Line {number} gives area {words[0]} {words[1]} neighbours, but {len(neighbours)} follow."
            )
        starts += words[:1] * len(neighbours)
        ends += neighbours
    if len(ids) != count:
        raise InputError(f"The first line says {count:,} areas, but {len(ids):,} follow.")
    if unknown := set(ends).difference(ids):
        raise InputError(f"{min(unknown)} is named as a neighbour, but is not among the areas.")
    return _pairs(starts, ends), ids


def _gwt(lines: Lines) -> pd.DataFrame:
    starts, ends = [], []
    for number, words in lines:
        if len(words) != 3:
            raise InputError(f"Line {number} must hold two ids and a weight.")
        # The weight may be a distance, so even a zero marks neighbours.
        starts.append(words[0])
        ends.append(words[1])
    return _pairs(starts, ends)


def _pairs(starts: list[str], ends: list[str]) -> pd.DataFrame:
    return pd.DataFrame({"from": starts, "to": ends}, dtype=object)
