"""A table as a new workbook of one sheet."""

import datetime
import io
import math
import re
from typing import Any

import pandas as pd

from kriglet.errors import InputError

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
_SHEET_NAME = re.compile(r"(?!')[^][:*?/\\\x00-\x1f]{1,31}(?<!')")


def check_sheet_name(name: str) -> None:
    if not _SHEET_NAME.fullmatch(name):
        raise InputError(
            f"A sheet cannot be called {name!r}. Use at most 31 characters, none of []:*?/\\ and no outer apostrophe."
        )


def workbook_bytes(frame: pd.DataFrame, name: str, counts_from_1904: bool = False) -> bytes:
    """Text is always stored as text, and so never runs as a formula."""
    import xlsxwriter

    if len(frame) >= _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise InputError(f"A sheet cannot hold {len(frame):,} rows of {frame.shape[1]:,} columns. Use CSV or Parquet.")
    content, first_year = io.BytesIO(), 1904 if counts_from_1904 else 1900
    with xlsxwriter.Workbook(content, {"in_memory": True, "date_1904": counts_from_1904}) as book:
        sheet = book.add_worksheet(name)
        day, moment = (book.add_format({"num_format": each}) for each in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, frame.shape[1] - 1, 18)  # In narrower columns, dates show as ####.
        for position, (heading, column) in enumerate(frame.items()):
            for row, cell in enumerate([str(heading), *column.astype(object).where(column.notna(), "").tolist()]):
                if isinstance(cell, int | float) and math.isfinite(cell) and not _is_long_code(cell):
                    sheet.write(row, position, cell)
                elif isinstance(cell, datetime.date) and cell.year > first_year and not getattr(cell, "tzinfo", None):
                    sheet.write_datetime(row, position, cell, moment if isinstance(cell, datetime.datetime) else day)
                elif len(text := str(cell)) > _LONGEST_TEXT:
                    raise InputError(f"Column {heading!r} has text that is too long for a sheet. Use CSV or Parquet.")
                elif text:
                    _write_text(sheet, row, position, text)
    return content.getvalue()


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take this for its own markup.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)


def _is_long_code(number: float) -> bool:
    """A spreadsheet would round an integer of more than 15 digits."""
    return isinstance(number, int) and abs(number) >= 10**15
