"""What text files and workbooks share: a header somewhere near the top, and typed-in cells below it."""

from collections.abc import Mapping, Sequence

import pandas as pd

from kriglet.io.naming import listing
from kriglet.io.tables.cells import clean_labels, interpret_text, is_text, split_limits
from kriglet.io.tables.request import Request
from kriglet.io.tables.totals import without_totals

HEADER_SEARCH_ROWS = 200


def named_columns(
    body: pd.DataFrame, header: Sequence[str], positions: Mapping[str, int], decimal: str | None, request: Request
) -> pd.DataFrame:
    """The columns at `positions`, interpreted. The body has a column for each cell of the header, by position."""
    reading = request.reading
    reading.check_columns(header)
    body, table, notes = without_totals(body, positions.values(), decimal), {}, []
    for name, position in positions.items():
        column = written = request.without_codes(body[position], name)
        if name in request.labels:
            column = clean_labels(column, reading.marks(name))
        elif is_text(column):
            column = interpret_text(column, reading.marks(name), decimal)
        is_labels = is_text(column) and not split_limits(column)
        if is_labels and (marks := sorted({*written[column.isna()].dropna().astype(str).str.strip()} - {""})):
            notes.append(
                f"In column {name!r}, {listing(map(repr, marks))} was read as a missing value. "
                "If it is a label, pass missing=[] (--missing '')."
            )
        table[position] = column
    if request.keep_others:
        for position, name in enumerate(header):
            if position not in table and (name or body[position].notna().any()):
                table[position] = body[position].where(body[position].notna(), "").rename(name)
        table = dict(sorted(table.items()))
    whole = pd.concat(table.values(), axis=1) if table else body[[]]
    whole.attrs = {} if request.keep_others else {"notes": notes}
    return whole
