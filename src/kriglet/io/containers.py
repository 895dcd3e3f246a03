"""Which layers a GeoPackage holds, and which sheets a workbook."""

import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from kriglet.errors import InputError
from kriglet.io.file_names import WORKBOOKS
from kriglet.io.sidecars import JOURNAL_ENDINGS

MEMBER_NOUNS = {".gpkg": "layer", ".xlsx": "sheet"}
"""The formats in which one member can be written beside others."""

_SIGNATURES = (b"SQLi", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # SQLite, zip, and an old or encrypted workbook
_USER_TABLES = """
    SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND (name IN (SELECT table_name FROM gpkg_contents)
    OR NOT (name GLOB 'gpkg_*' OR name GLOB 'rtree_*' OR name GLOB 'sqlite_*' OR name = 'ogr_empty_table'))
"""
_SECONDS_FOR_A_LOCK = 0.5


def default_member(path: Path) -> str:
    """The layer or sheet that is written if the name gives none."""
    return path.stem if path.suffix.lower() == ".gpkg" else "Sheet1"


def members(path: Path, for_writing: bool = False) -> list[str]:
    """The names of the layers or sheets. There are none in a file of another kind, or in one that does not exist."""
    if path.suffix.lower() not in (".gpkg", *WORKBOOKS) or not path.is_file():
        return []
    with path.open("rb") as file:
        if file.read(4) not in _SIGNATURES:
            return []
    try:
        return _layers(path, for_writing) if path.suffix.lower() == ".gpkg" else _sheets(path)
    except (sqlite3.Error, zipfile.BadZipFile, KeyError, ElementTree.ParseError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise InputError("it is open in another program. Close it there, or choose another name.") from error
        raise InputError(
            "what it holds cannot be told. It is damaged, has a password, or is of another kind. Choose another name."
        ) from error


def _layers(path: Path, for_writing: bool) -> list[str]:
    """Before a write, SQLite moves what a journal holds into the file itself, provided that nobody else has it open."""
    path = path.resolve()
    has_journal = any(Path(f"{path}{ending}").exists() for ending in JOURNAL_ENDINGS)
    # A connection that may only read neither empties a journal nor removes one that it has made itself.
    address = f"{path.as_uri()}?mode={'ro' if has_journal and not for_writing else 'rw'}"
    with closing(sqlite3.connect(address, _SECONDS_FOR_A_LOCK, uri=True)) as database:
        if for_writing:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
        return [name for (name,) in database.execute(_USER_TABLES)]


def _sheets(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    return [sheet.attrib["name"] for sheet in book.iterfind("{*}sheets/{*}sheet")]
