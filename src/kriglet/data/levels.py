"""The levels of a factor or of the replicates, recognised however a file spells them."""

import datetime
import math
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Integers
from kriglet.data.cells import TRUTH
from kriglet.data.naming import folded
from kriglet.errors import KrigletWarning

Level = bool | int | float | str

_WHOLE_NUMBER = re.compile(r"([-+]?\d{1,100})([.,]0*)?")
_FRACTION = re.compile(r"[-+]?\d{0,100}[.,]\d+")


def find_levels(column: pd.Series) -> list[Level]:
    """The levels in use: sorted, or in a categorical column's own order."""
    if column.dtype == "category":
        return list(dict.fromkeys(map(_plain, column.cat.remove_unused_categories().cat.categories.tolist())))
    levels = {_plain(value) for value in column.dropna().unique().tolist()}
    meanings = {_meaning(level) for level in levels}
    # Plots 1.1 and 1.10 are different labels, while 1 and 1.0 are the same one.
    spellings = {re.sub(r"[.,]0*$", "", str(level)).lower() for level in levels}
    if len(meanings) == len(spellings) and not any(isinstance(meaning, str) for meaning in meanings):
        return sorted(meanings)
    return sorted(levels, key=str)


def warn_of_lookalikes(column: pd.Series, levels: Sequence[Level]) -> None:
    """'Clay' beside 'clay' is usually a slip, but genotypes AA and Aa differ, so neither merge nor refuse them."""
    if column.dtype == "category":
        return
    seen: dict[str, Level] = {}
    for level in levels:
        if (twin := seen.setdefault(folded(level).rstrip("."), level)) != level:
            warnings.warn(
                f"Column {column.name!r} has both {twin!r} and {level!r}, which are taken as different labels. "
                "If they mean the same, spell them alike.",
                KrigletWarning,
                stacklevel=2,
            )
            return


def level_codes(column: pd.Series, levels: Sequence[Level]) -> Integers:
    """Each row's position among the levels, or -1."""
    codes, values = pd.factorize(column)
    return np.array([*level_positions(values.tolist(), levels), -1], dtype=np.intp)[codes]


def level_positions(values: Sequence[Any], levels: Sequence[Level]) -> list[int]:
    """Each value's position among the levels, or -1: by spelling, or else by the one level that means the same."""
    by_spelling = {level: i for i, level in enumerate(levels)}
    by_meaning: dict[Level, int] = {}
    for i, meaning in enumerate(map(_meaning, levels)):
        by_meaning[meaning] = -1 if meaning in by_meaning else i
    return [by_spelling.get(value, by_meaning.get(_meaning(value), -1)) for value in map(_plain, values)]


def _plain(value: Any) -> Level:
    """A value that JSON can hold."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    if isinstance(value, int):
        return value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(value).strip())


def _meaning(level: Level) -> Level:
    if not isinstance(level, str):
        return level
    if whole := _WHOLE_NUMBER.fullmatch(level):
        return int(whole[1])
    if _FRACTION.fullmatch(level):
        return float(level.replace(",", "."))
    return TRUTH.get(level.lower(), level)
