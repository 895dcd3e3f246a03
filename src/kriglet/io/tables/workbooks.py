"""Reading spreadsheets."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kriglet.errors import InputError
from kriglet.io.file_names import choose_member
from kriglet.io.naming import describe_rows, file_index, listing
from kriglet.io.tables.cells import interpret_text, proven_decimal_mark, refuse_rounded_ids, split_limits
from kriglet.io.tables.request import Request
from kriglet.io.tables.sheets import HEADER_SEARCH_ROWS, named_columns

_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d\d")


def read_workbook(path: Path, sheet: str, request: Request) -> pd.DataFrame:
    """The named columns, from the sheet that is named or else the one that has them."""
    from python_calamine import CalamineError, CalamineWorkbook

    with_merges = path.suffix.lower() != ".ods"  # The library cannot find merged cells there.
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            found, header_row = _find_header(_sheets(book, sheet, with_merges), request)
    except CalamineError as error:
        raise InputError(f"It is damaged, has a password, or is not a workbook ({error}).") from error
    rows = found.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    header = _texts(rows[header_row])
    positions = request.locate(header)
    for (top, left), (bottom, _) in found.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if top > header_row and left < len(header) else ():
            row[left] = rows[top][left]
    cells = [list(map(_value, row)) for row in rows[header_row + 1 :]]
    index = file_index("row", range(header_row + 2, len(rows) + 1))
    body = pd.DataFrame(cells, index, range(len(header)), dtype=object).dropna(how="all")

    decimal = proven_decimal_mark({cell for i in positions.values() for cell in body[i] if isinstance(cell, str)})
    for name, position in positions.items():
        _check_dates_are_whole(body[position].rename(name))
        column = request.without_codes(body[position], name)
        if name in request.labels:
            refuse_rounded_ids(column[column.map(type).isin([float])].astype(float))
        body[position] = _spelt(column) if name in request.labels else _numbers_or_text(column, decimal)
    return named_columns(body, header, positions, decimal, request)


def _sheets(book: Any, wanted: str, with_merges: bool) -> Iterator[Any]:
    """The sheet that is named, or else all that are visible."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
    for name in [choose_member("sheet", wanted, book.sheet_names)] if wanted else names:
        yield book.get_sheet_by_name(name, load_merged_cells=with_merges)


def _find_header(sheets: Iterable[Any], request: Request) -> tuple[Any, int]:
    candidates = []
    for each in sheets:
        top = each.to_python(skip_empty_area=False, nrows=HEADER_SEARCH_ROWS)
        if merits := [request.header_merit(_texts(row)) for row in top]:
            candidates.append((max(merits), each, merits.index(max(merits))))
    if not candidates:
        raise InputError("There is nothing in it.")
    if len(suitable := [each.name for (complete, *_), each, _ in candidates if complete]) > 1:
        raise InputError(
            f"The sheets {listing(map(repr, suitable))} all have these columns. "
            f"Choose one by ending the file's name in :{suitable[0]}"
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _value(cell: Any) -> Any:
    """A workbook has only floats, and errors such as #DIV/0! are what they show."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    if isinstance(cell, str):
        return cell if cell.strip() else None
    return getattr(cell, "value", cell)


def _texts(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in map(_value, row)]


def _spelt(column: pd.Series) -> pd.Series:
    return column.map(str, na_action="ignore").astype(object)


def _numbers_or_text(column: pd.Series, decimal: str | None) -> pd.Series:
    """Only numbers stored as text have a decimal mark to be found; the others are exact already."""
    typed_in = column.notna() & ~column.map(type).isin([int, float])
    numbers = column.mask(typed_in).astype(float)
    if not typed_in.any():
        return numbers
    rest = interpret_text(_spelt(column[typed_in]), decimal=decimal)
    if rest.dtype == float:
        return numbers.fillna(rest)
    if limits := split_limits(rest):
        column = column.mask(typed_in, limits[1] + _spelt(limits[0]))
    return _spelt(column)


def _check_dates_are_whole(column: pd.Series) -> None:
    """A spreadsheet that expects the month first turns 03/02 into March 2, and leaves 25/02 as text."""
    days = [cell.day for cell in column if isinstance(cell, datetime.date)]
    if not days or max(days) > 12:
        return
    for position, cell in enumerate(column):
        if isinstance(cell, str) and (match := _DAY_AND_MONTH.match(cell)) and max(map(int, match.groups())) > 12:
            raise InputError(
                f"Column {column.name!r} has the text {cell!r} in {describe_rows(column.index, position)} among dates "
                "whose days are all 12 or less. The spreadsheet has probably swapped their days and months."
            )
