"""What text files and workbooks share: a header somewhere near the top, and typed-in cells below it."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import pandas as pd

from kriglet.errors import KrigletWarning
from kriglet.io.naming import describe_rows, folded
from kriglet.io.tables.cells import MISSING_MARKS, clean_labels, interpret_text, is_text

HEADER_SEARCH_ROWS = 200
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|min|max|sd|count):?")
_MOST_SUMMARY_ROWS = 8


def header_merit(cells: Sequence[str], columns: Sequence[str], optional: Sequence[str]) -> tuple[bool, int, int]:
    """Whether a row has all required names; how many wanted ones it has; and its width, if it lacks some."""
    names, required = set(map(folded, cells)), _folded_names(*columns)
    complete = bool(columns) and required <= names
    return complete, len(names & _folded_names(*columns, *optional)), 0 if complete else len(names)


@lru_cache(2)
def _folded_names(*names: str) -> set[str]:
    return set(map(folded, names))


def named_columns(
    body: pd.DataFrame,
    header: Sequence[str],
    positions: Mapping[str, int],
    labels: Collection[str],
    decimal: str | None,
    keep_others: bool,
) -> pd.DataFrame:
    """The columns at `positions`, interpreted. The body has a column for each cell of the header, by position."""
    body, table = _without_totals(body), {}
    for name, position in positions.items():
        column = body[position].rename(name)
        if name in labels:
            column = clean_labels(column, MISSING_MARKS)
        elif is_text(column):
            column = interpret_text(column, MISSING_MARKS, decimal)
        table[position] = column
    if keep_others:
        for position, name in enumerate(header):
            if position not in table and (name or body[position].notna().any()):
                table[position] = body[position].where(body[position].notna(), "").rename(name)
        table = dict(sorted(table.items()))
    return pd.concat(table.values(), axis=1) if table else body[[]]


def _without_totals(body: pd.DataFrame) -> pd.DataFrame:
    """A row of sums under the data would be fitted as one more site, far from the others."""
    words: dict[int, str] = {}
    end = len(body)
    while end > max(1, len(body) - _MOST_SUMMARY_ROWS):
        filled = body.iloc[end - 1].dropna()
        if filled.empty or not _SUMMARY.fullmatch(folded(filled.iloc[0])):
            break
        words[filled.index[0]], end = filled.iloc[0], end - 1
    # Where such words also label rows of the data, they are a factor's levels.
    if not words or any(_SUMMARY.fullmatch(folded(cell)) for i in words for cell in body[i].iloc[:end].unique()):
        return body
    place = describe_rows(body.index, range(end, len(body)))
    warnings.warn(f"Left out {place} ({', '.join(words.values())}) as a summary of the data.", KrigletWarning, 2)
    return body.iloc[:end]
