"""The levels of a factor or of the replicates, recognised however a file spells them."""

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Integers
from kriglet.errors import InputError
from kriglet.io.naming import describe_rows
from kriglet.io.tables.cells import TRUTH

Level = bool | int | float | str

_WHOLE_NUMBER = re.compile(r"([-+]?\d{1,100})([.,]0*)?")
_FRACTION = re.compile(r"[-+]?\d{0,100}[.,]\d+")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:")
# The zeros of 1.0 and 1,0 say nothing, but those of 1,000 may.
_IDLE_ZEROS = re.compile(r"(\.|,(?!000$))0*$")
_INVISIBLE = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
_SHORT_WORDS = ("no", "on", "off", "all")


def find_levels(column: pd.Series, listed: Collection[Level] = ()) -> list[Level]:
    """The levels in use: sorted, or in a categorical column's own order.

    Words that differ only in letter case or outer spaces, such as 'Clay' and 'clay', are one level under their
    commonest spelling, unless they are `listed` as levels.
    """
    if column.dtype == "category":
        return list(dict.fromkeys(map(_plain, column.cat.remove_unused_categories().cat.categories.tolist())))
    counts: Counter[Level] = Counter()
    for value, count in column.value_counts().items():
        counts[_plain(value)] += count
    meanings = {_meaning(level) for level in counts}
    # Plots 1.1 and 1.10 are different labels, while 1 and 1.0 are the same one.
    spellings = {_IDLE_ZEROS.sub("", str(level)).lower() for level in counts}
    if len(meanings) == len(spellings) and not any(isinstance(meaning, str) for meaning in meanings):
        return sorted(meanings)
    rarest_first = sorted(counts, key=lambda level: (level in listed, counts[level], str(level)))
    commonest = {_wording(str(level)): level for level in rarest_first}
    return sorted({*commonest.values(), *(level for level in counts if level in listed)}, key=str)


def refuse_lookalikes(column: pd.Series, levels: Sequence[Level]) -> None:
    """Codes that differ only in case may be a slip, as A and a, or may differ, as the genotypes AA and Aa."""
    if column.dtype == "category":
        return
    seen: dict[str, Level] = {}
    for level in levels:
        if (twin := seen.setdefault(_wording(str(level)).lower(), level)) != level:
            codes = level_codes(column, [twin, level])
            first, second = (describe_rows(column.index, np.argmax(codes == code)) for code in (0, 1))
            raise InputError(
                f"Column {column.name!r} has {twin!r} in {first} and {level!r} in {second}. If they mean the same, "
                "spell them alike. If not, make the column categorical, or list a factor's levels in "
                f"C({column.name}, levels=[...])."
            )


def other_spellings(column: pd.Series, levels: Sequence[Level]) -> dict[str, Level]:
    """The labels in the column that count as a level which is spelt otherwise, each with that level."""
    labels = [label for label in column.dropna().unique().tolist() if isinstance(label, str)]
    pairs = zip(labels, level_positions(labels, levels), strict=True)
    return {label: levels[i] for label, i in pairs if i >= 0 and isinstance(levels[i], str) and levels[i] != label}


def respelt(table: pd.DataFrame, spellings: Mapping[str, Mapping[str, Level]]) -> pd.DataFrame:
    """The table with the given labels of each column replaced by their levels."""
    for name in spellings.keys() & set(table.columns):
        codes, labels = pd.factorize(table[name], use_na_sentinel=False)
        levels = np.array([spellings[name].get(label, label) for label in labels.tolist()], dtype=object)
        table = table.copy(deep=False)
        table[name] = levels[codes]
    return table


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
    if _MOMENT.match(level):
        with suppress(ValueError):
            level = str(_plain(datetime.datetime.fromisoformat(level)))
    return TRUTH.get(level.lower(), _wording(level))


def _wording(label: str) -> str:
    """A label without its outer spaces, and without its letter case if it is words and not a code."""
    text = label.strip(_INVISIBLE).strip()
    words = re.findall(r"[^\W\d_]+", text)
    letters = "".join(words).lower()
    is_prose = len(set(letters)) > 2 and all(word in (word.lower(), word.upper(), word.title()) for word in words)
    # casefold() would do more than change the case: it makes Maße and Masse one word.
    return text.lower() if is_prose or letters in _SHORT_WORDS else text
