"""Reading CSV and its relatives as people and spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from kriglet.errors import InputError, KrigletWarning
from kriglet.io.naming import LINE, file_index, folded
from kriglet.io.tables.cells import MISSING_MARKS, is_number, is_text, proven_decimal_mark
from kriglet.io.tables.decoding import read_as_utf8
from kriglet.io.tables.request import Request
from kriglet.io.tables.sheets import HEADER_SEARCH_ROWS, named_columns

_DELIMITERS = (",", ";", "\t", "|", " ")
_SAMPLE_ROWS = 100
_COMMENT = re.compile(rb"^[#%]+(?:[ \t].*)?$", re.MULTILINE)
# From pandas 3.1 the default parser rounds correctly, and the option is deprecated.
_EXACT_FLOATS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: list[str]
    header_line: int
    """The header's last line, counted from 1."""
    has_comments: bool = False


def read_delimited(path: Path, request: Request) -> pd.DataFrame:
    content, notes = read_as_utf8(path, request.reading)
    layout = _geo_eas_header(content, request) or _find_header(content, request)
    if layout.has_comments:
        content = _COMMENT.sub(b"", content)
    try:
        positions = request.locate(layout.header)
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from error
    others = [i for i in range(len(layout.header)) if i not in positions.values()] if request.keep_others else []
    words = _columns_with_words(content, layout)
    as_text = [
        *others,
        *(position for name, position in positions.items() if name in request.labels or position in words),
    ]
    decimal = _decimal_mark(content, layout)
    body = _parse_body(content, layout, decimal, as_text)
    # A column whose first label comes late is read again, because NA may be a label too.
    if worded := [i for i in positions.values() if i not in as_text and body[i].hasnans and is_text(body[i])]:
        body = _parse_body(content, layout, decimal, [*as_text, *worded])
    table = named_columns(body, layout.header, positions, decimal, request)
    if not request.keep_others:
        table.attrs["notes"] += notes
    elif notes:  # Its text is copied to a result that has no summary to say so.
        warnings.warn(notes[0], KrigletWarning, stacklevel=2)
    return table


def _columns_with_words(content: bytes, layout: _Layout) -> set[int]:
    sample = islice(_records(content, layout.delimiter, layout.header_line), _SAMPLE_ROWS)
    return {i for _, cells in sample for i, cell in enumerate(cells) if cell.isalpha() and cell not in MISSING_MARKS}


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


def _find_header(content: bytes, request: Request) -> _Layout:
    """The first line, and its delimiter, that has the most of the wanted names."""
    candidates = []
    for delimiter in _DELIMITERS:
        records = list(islice(_records(content, delimiter), HEADER_SEARCH_ROWS))
        filled = [(line, cells) for line, cells in records if any(cells)]
        for (line, cells), (_, below) in zip(filled, [*filled[1:], (0, [])], strict=False):
            # Split at spaces, a title such as "zinc by x and y" has the names too, but no numbers under them.
            if delimiter == " " and not (len(below) - len(cells) in (0, 1) and any(map(is_number, below))):
                continue
            complete, found, width = request.header_merit(cells)
            candidates.append(
                ((complete, complete and delimiter != " ", found, width), _Layout(delimiter, cells, line))
            )
            if complete:
                break
    if commented := _commented_header(content, request):
        complete, found, width = request.header_merit(commented.header)
        candidates.insert(0, ((complete, complete, found, width), commented))
    if not candidates:
        raise InputError("The file has no header.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _geo_eas_header(content: bytes, request: Request) -> _Layout | None:
    """GSLIB's format: a title, the number of columns, a line for each column's name, and then rows of numbers."""
    lines = (line.decode().strip() for line in io.BytesIO(content))
    next(lines)
    if not (count := re.fullmatch(r"(\d{1,4})(\s.*)?", next(lines, ""))):
        return None
    names, first_row = list(islice(lines, int(count[1]))), next(filter(None, lines), "")
    delimiter = _delimiter_of(first_row, len(names))
    if not delimiter or not all(names) or any(is_number(name.split()[0]) for name in names):
        return None
    # A unit or a description may follow the name, so the first word alone will also do.
    asked = request.folded_names - set(map(folded, names))
    header = [word if folded(word := name.split()[0].rstrip(",:;")) in asked else name for name in names]
    return _Layout(delimiter, header, 2 + len(names))


def _commented_header(content: bytes, request: Request) -> _Layout | None:
    """As numpy.savetxt writes it: names in a comment at the top, which need not be separated as the numbers are."""
    comments, first_row = [], ""
    for number, line in enumerate(islice(io.BytesIO(content), HEADER_SEARCH_ROWS), 1):
        if line.startswith((b"#", b"%")):
            comments.append((number, line.lstrip(b"#%").strip()))
        elif first_row := line.decode().strip():
            break
    layouts = [
        _Layout(delimiter, names, number, has_comments=True)
        for number, comment in reversed(comments)
        for separator in _DELIMITERS
        for _, names in _records(comment, separator)
        if all(names) and (delimiter := _delimiter_of(first_row, len(names)))
    ]
    return max(layouts, key=lambda layout: request.header_merit(layout.header), default=None)


def _delimiter_of(row: str, width: int) -> str | None:
    """The one that splits a row of data, which has some number in it, into this many cells."""
    splits = ((each, cells) for each in _DELIMITERS for _, cells in _records(row.encode(), each))
    fitting = [each for each, cells in splits if len(cells) == width and any(map(is_number, cells))]
    # In "1,5;2,5" a comma is a decimal mark, and in "1, 2" the space is no delimiter.
    return min(fitting, key=";\t|, ".index, default=None)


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
    body.index = file_index(LINE, _line_numbers(content, layout, len(body)))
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


def _line_numbers(content: bytes, layout: _Layout, rows: int) -> range | np.ndarray:
    """The line on which each of the rows that pandas read begins."""
    first, blank = layout.header_line + 1, b" \n" if layout.delimiter == "\t" else b" \t\n"
    if content.rstrip(blank).count(b"\n") + 1 == layout.header_line + rows:
        return range(first, first + rows)
    filled = np.flatnonzero([bool(line.strip(blank)) for line in io.BytesIO(content)]) + 1
    starts = filled[filled >= first]
    if len(starts) != rows:  # Some quoted cell spans several lines.
        ends = [line for line, _ in _records(content, layout.delimiter, layout.header_line)]
        starts = np.intersect1d(starts, np.add([layout.header_line, *ends], 1))
    return starts if len(starts) == rows else range(first, first + rows)
