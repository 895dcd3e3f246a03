"""Reading CSV and its relatives as people and spreadsheets save them."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from kriglet.errors import InputError
from kriglet.io.naming import LINE, locate_columns
from kriglet.io.tables.cells import MISSING_MARKS, is_number, proven_decimal_mark
from kriglet.io.tables.sheets import HEADER_SEARCH_ROWS, header_merit, named_columns

_DELIMITERS = (",", ";", "\t", "|", " ")
_SAMPLE_ROWS = 100
# From pandas 3.1 the default parser rounds correctly, and the option is deprecated.
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: list[str]
    header_line: int
    """The header's last line, counted from 1."""


def read_delimited(
    path: Path, columns: Sequence[str], optional: Sequence[str], labels: Collection[str], keep_others: bool
) -> pd.DataFrame:
    """The named columns, indexed by line number."""
    content = _read_as_utf8(path)
    layout = _find_header(content, columns, optional)
    positions = locate_columns(layout.header, columns, optional)
    others = [i for i in range(len(layout.header)) if i not in positions.values()] if keep_others else []
    as_text = [*others, *(position for name, position in positions.items() if name in labels)]
    decimal = _decimal_mark(content, layout)
    body = _parse_body(content, layout, decimal, as_text)

    return named_columns(body, layout.header, positions, labels, decimal, keep_others)


def _read_as_utf8(path: Path) -> bytes:
    from bs4.dammit import UnicodeDammit

    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        try:
            content = gzip.decompress(content)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"It is not a whole gzip file ({error}).") from error
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup if content else ""
    if not text or text.isspace():
        raise InputError("The file is empty.")
    if "\0" in text:
        raise InputError("The file is not plain text. Save it as CSV in UTF-8.")
    content = text.encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _records(content: bytes, delimiter: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each record's last line number and its cells. Too slow for a whole file, unless that is irregular."""
    lines = (line.decode() for line in islice(io.BytesIO(content), skip, None))
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield skip + reader.line_num, [cell.strip() for cell in cells]
    except csv.Error:
        return  # An unclosed quote: this is the wrong delimiter, or pandas will report it.


def _find_header(content: bytes, columns: Sequence[str], optional: Sequence[str]) -> _Layout:
    """The first line, and its delimiter, that has the most of the wanted names."""
    candidates = []
    for delimiter in _DELIMITERS:
        records = list(islice(_records(content, delimiter), HEADER_SEARCH_ROWS))
        filled = [(line, cells) for line, cells in records if any(cells)]
        for (line, cells), (_, below) in zip(filled, [*filled[1:], (0, [])], strict=False):
            # Split at spaces, a title such as "zinc by x and y" has the names too, but no numbers under them.
            if delimiter == " " and not (len(below) - len(cells) in (0, 1) and any(map(is_number, below))):
                continue
            complete, found, width = header_merit(cells, columns, optional)
            candidates.append(
                ((complete, complete and delimiter != " ", found, width), _Layout(delimiter, cells, line))
            )
            if complete:
                break
    if not candidates:
        raise InputError("The file has no header.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _decimal_mark(content: bytes, layout: _Layout) -> str | None:
    sample = islice(_records(content, layout.delimiter, layout.header_line), _SAMPLE_ROWS)
    cells = {cell for _, record in sample for cell in record}
    if proven := proven_decimal_mark(cells):
        return proven
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    return "," if layout.delimiter == ";" and any("," in cell and is_number(cell) for cell in cells) else None


def _parse_body(content: bytes, layout: _Layout, decimal: str | None, as_text: Collection[int]) -> pd.DataFrame:
    """All columns by position, without the empty rows."""
    width = len(layout.header)
    # One spare column catches a cell too many, which pandas would drop or make the index.
    first_rows = islice(_records(content, layout.delimiter, layout.header_line), _SAMPLE_ROWS)
    names = range(max([width, *(len(cells) for _, cells in first_rows)]) + 1)
    stream = io.BytesIO(content)
    for _ in range(layout.header_line):
        stream.readline()
    try:
        body = pd.read_csv(
            stream,
            sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
            header=None,
            names=names,
            dtype=dict.fromkeys(as_text, object),
            decimal="," if decimal == "," and layout.delimiter != "," else ".",
            na_values={i: [""] if i in as_text else list(MISSING_MARKS) for i in names},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,  # Or a column could be numbers in one stretch of rows and text in the next.
            **_EXACT_FLOATS,
        )
    except pd.errors.ParserError as error:
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            line = layout.header_line + int(unclosed[1]) + 1
            raise InputError(f"A quote that opens near line {line} is never closed.") from error
        _check_row_lengths(content, layout)
        raise InputError(f"The rows have different numbers of cells ({str(error).strip()}).") from error
    if body.iloc[:, width:].notna().any(axis=None) or (layout.delimiter == " " and body[width - 1].hasnans):
        _check_row_lengths(content, layout)
    body.index = _line_numbers(content, layout, len(body))
    body = body.iloc[:, :width]
    return body.dropna(how="all") if body[0].hasnans else body


def _check_row_lengths(content: bytes, layout: _Layout) -> None:
    width = len(layout.header)
    for line, cells in _records(content, layout.delimiter, layout.header_line):
        if any(cells[width:]) or (layout.delimiter == " " and 0 < len(cells) < width):
            raise InputError(
                f"Line {line} has {len(cells)} cells, but the header has {width}. Name every column, "
                f"put quotes around text that contains {layout.delimiter!r}, and write NA for a missing value."
            )


def _line_numbers(content: bytes, layout: _Layout, rows: int) -> pd.Index:
    first = layout.header_line + 1
    if content.count(b"\n") + (not content.endswith(b"\n")) != layout.header_line + rows:
        # Some quoted cell spans several lines.
        ends = [line for line, _ in _records(content, layout.delimiter, layout.header_line)]
        if len(ends) == rows:
            return pd.Index([first, *(end + 1 for end in ends)][:rows], name=LINE)
    return pd.RangeIndex(first, first + rows, name=LINE)
