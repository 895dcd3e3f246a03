"""Writing files so that a failure leaves the earlier file whole."""

import errno
import gzip
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
import pandas as pd

from kriglet.arrays import Floats
from kriglet.data.cells import is_number
from kriglet.data.file_names import split_member, text_suffix
from kriglet.errors import InputError

DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", "": ","}
_ROWS_PER_BLOCK = 50_000
_FORMULA_START = re.compile(r"\s*[-+=@].|[\t\r]", re.DOTALL)
# Cells joined by nulls, of which none needs `_escaped`: those without spaces that start with no sign, or are numbers.
_HARMLESS_CELL = r'(?:[^-+=@",;\s\0][^",;\s\0]*+|-\d++(?:\.\d++)?+(?:e[-+]?\d++)?+)?+'
_HARMLESS = re.compile(rf"{_HARMLESS_CELL}(?:\0{_HARMLESS_CELL})*+")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ ')


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that `atomic_write` would refuse after it."""
    target = Path(path).expanduser()
    with reported(path):
        if target.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        if _is_stream(target):
            return
        folder = Path(os.path.realpath(target)).parent
        if not folder.is_dir():
            raise InputError(f"Cannot write {path}: the folder {folder} does not exist.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, f"the folder {folder} is read-only")


def refuse_to_overwrite(output: str | os.PathLike[str], *inputs: object) -> None:
    target = Path(output).expanduser()
    for source in (split_member(each)[0] for each in inputs if isinstance(each, str | os.PathLike)):
        if target.is_file() and source.exists() and target.samefile(source):
            raise InputError(f"{output} is an input of this command. Choose another name for the output.")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The name of a draft that takes the place of `path` only once the block has finished."""
    check_writable(path)
    target = Path(path).expanduser()
    with reported(path):
        if _is_stream(target):
            yield target
            return
        target = Path(os.path.realpath(target))
        draft = _draft_of(target)
        try:
            draft.touch(exist_ok=False)
            with suppress(OSError):  # There may be no earlier file, or no permissions on this file system.
                shutil.copymode(target, draft)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft folder that becomes `path` only once the block has finished. It never replaces files."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    with reported(path):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"Cannot write a folder {path}: it exists. Remove it, or choose another name.")
        draft = _draft_of(target)
        draft.mkdir()
        try:
            yield draft
            if target.exists():
                target.rmdir()
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The draft of `atomic_path`, open for writing bytes."""
    with atomic_path(path) as draft, draft.open("wb") as file:
        yield file


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Files that belong together. None takes its place until all are on the disk."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            with drafts.enter_context(atomic_path(path)).open("wb") as file:
                file.write(content)
                file.flush()
                if not _is_stream(path):
                    os.fsync(file.fileno())


def write_delimited(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns, without the index, as UTF-8 CSV or TSV; gzipped if the name ends in .gz."""
    blocks = _text_blocks(frame, DELIMITERS[text_suffix(path)])
    with atomic_write(path) as file:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=1, mtime=0) as compressed:
                compressed.writelines(blocks)
        else:
            file.writelines(blocks)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which must be written to and never replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def reported(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _text_blocks(frame: pd.DataFrame, delimiter: str) -> Iterator[bytes]:
    yield (delimiter.join(_escaped(str(name)) for name in frame.columns) + "\n").encode()
    for start in range(0, len(frame), _ROWS_PER_BLOCK):
        columns: list[list[str]] = []
        block = (column for _, column in frame.iloc[start : start + _ROWS_PER_BLOCK].items())
        for are_floats, run in groupby(block, _is_plain_float):
            alike = list(run)
            columns += [_float_rows(np.column_stack(alike), delimiter)] if are_floats else map(_cells, alike)
        lines = (line or '""' for line in map(delimiter.join, zip(*columns, strict=True)))
        yield ("\n".join(lines) + "\n").encode()


def _is_plain_float(column: pd.Series) -> bool:
    return column.dtype == np.float64 and not np.isinf(column).any()


def _float_rows(values: Floats, delimiter: str) -> list[str]:
    """orjson finds the shortest exact digits many times faster than `repr`."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].decode()
    text = text.replace("null", "") if np.isnan(values).any() else text
    return text.replace(",", delimiter).split(f"]{delimiter}[")


def _cells(column: pd.Series) -> list[str]:
    cells = list(map(str, column.tolist()))
    if column.dtype.kind not in "biuf" and not _are_harmless(cells):
        cells = list(map(_escaped, cells))
    for position in np.flatnonzero(column.isna()):
        cells[position] = ""
    return cells


def _are_harmless(cells: list[str]) -> bool:
    joined = "\0".join(cells)
    return joined.count("\0") < len(cells) and bool(_HARMLESS.fullmatch(joined))


def _escaped(text: str) -> str:
    if _FORMULA_START.match(text) and not is_number(text.strip(" ")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
