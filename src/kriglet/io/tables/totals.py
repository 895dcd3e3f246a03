"""Rows of sums or means under the data, which would be fitted as further sites."""

import re
import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from kriglet.errors import InputError, KrigletWarning
from kriglet.io.naming import describe_rows, folded
from kriglet.io.tables.cells import is_text, parse_number

_STATISTICS = {"total": "sum", "totals": "sum", "sum": "sum", "mean": "mean", "average": "mean", "avg": "mean"}
# These also name places, as SD does South Dakota.
_AMBIGUOUS = {"median": "median", "min": "min", "max": "max", "sd": "std", "stdev": "std", "count": "count"}
_LABEL = re.compile(rf"(?:grand )?({'|'.join(_STATISTICS | _AMBIGUOUS)}):?")
_MOST_SUMMARY_ROWS, _FEWEST_SUMMED = 8, 5


def without_totals(body: pd.DataFrame, used: Collection[int], decimal: str | None) -> pd.DataFrame:
    """A last row goes only if its numbers, in the columns that are `used`, show that it sums up the rows above."""
    labels = _last_labels(body)
    end = len(body) - len(labels)
    if not labels:
        return _without(body, -1, ["sums"]) if _ends_in_sums(body, used) else body
    numbers = pd.DataFrame({i: _numbers(body[i], decimal or ".") for i in used}, body.index)
    for row, (position, word) in enumerate(labels, end):
        cells, statistic = numbers.iloc[row].dropna(), (_STATISTICS | _AMBIGUOUS)[word]
        agree = [_rounds_to(numbers[i].iloc[:end].agg(statistic), cell, statistic) for i, cell in cells.items()]
        if 2 * sum(agree) > len(agree):
            continue
        is_level = any(_LABEL.fullmatch(folded(cell)) for cell in body[position].iloc[:end].unique())
        if is_level or (word in _AMBIGUOUS and row == end):
            end = row + 1
        elif len(cells) == numbers.iloc[:end].notna().any().sum():
            raise InputError(
                f"The label in {describe_rows(body.index, row)} is {body[position].iloc[row]!r}, but its numbers do "
                "not sum up the rows above. If it is a summary, delete it. If it is a site, give it another label."
            )
    words = [
        body[position].iloc[row] for row, (position, _) in enumerate(labels, len(body) - len(labels)) if row >= end
    ]
    return _without(body, end, words) if words else body


def _last_labels(body: pd.DataFrame) -> list[tuple[int, str]]:
    """For each of the last rows that starts with the name of a statistic, that cell's column and the name."""
    labels: list[tuple[int, str]] = []
    while len(labels) < min(len(body) - 1, _MOST_SUMMARY_ROWS):
        filled = body.iloc[-1 - len(labels)].dropna()
        if filled.empty or not (match := _LABEL.fullmatch(folded(filled.iloc[0]))):
            break
        labels.insert(0, (filled.index[0], match[1]))
    return labels


def _ends_in_sums(body: pd.DataFrame, used: Collection[int]) -> bool:
    """Whatever the row is called, in any language. Sums that could be ordinary values prove nothing."""
    if len(body) <= _FEWEST_SUMMED:
        return False
    telling = 0
    for i in used:
        if body[i].dtype.kind in "iuf" and np.isfinite(last := float(body[i].iloc[-1])):
            above = body[i].iloc[:-1]
            if not _rounds_to(above.sum(), last, "sum"):
                return False
            telling += abs(last) > 2 * above.abs().max()
    return telling > 1


def _rounds_to(exact: float, shown: float, statistic: str) -> bool:
    """A sum may also have been taken before its terms were rounded."""
    decimals = len(np.format_float_positional(shown, trim="-").partition(".")[2])
    return abs(exact - shown) <= 0.5 * 10.0**-decimals + abs(shown) * (1e-3 if statistic == "sum" else 1e-9)


def _numbers(column: pd.Series, decimal: str) -> pd.Series:
    if is_text(column):
        column = column.map(lambda cell: parse_number(str(cell).strip(), decimal))
    return column.astype(float).replace([np.inf, -np.inf], np.nan)


def _without(body: pd.DataFrame, end: int, words: list[str]) -> pd.DataFrame:
    place = describe_rows(body.index, range(len(body))[end:])
    warnings.warn(f"Left out {place} ({', '.join(words)}) as a summary of the data.", KrigletWarning, 2)
    return body.iloc[:end]
