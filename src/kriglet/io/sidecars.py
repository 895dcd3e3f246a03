"""The files beside a file that other programs read as a part of it."""

import os
from pathlib import Path

from kriglet.io.file_names import GEOTIFF

_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".qpj", ".cpg", ".qix", ".sbn", ".sbx", ".idm", ".ind", ".ain", ".aih")
_RASTER_ENDINGS = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr", ".aux", ".vat.dbf", ".vat.cpg")
JOURNAL_ENDINGS = ("-wal", "-shm", "-journal")
_OTHER_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".jp2", ".img")


def sidecars(path: Path) -> list[Path]:
    """Every name that a sidecar could have. If `path` is a link, they can lie at either end of it."""
    found = []
    for file in {path, Path(os.path.realpath(path))}:
        endings, suffixes = [*_RASTER_ENDINGS, *JOURNAL_ENDINGS], _own_suffixes(file)
        found += [file.with_name(file.name + each) for ending in endings for each in {ending, ending.upper()}]
        found += [file.with_suffix(each) for suffix in suffixes for each in {suffix, suffix.upper()} - {file.suffix}]
    return found


def _own_suffixes(file: Path) -> tuple[str, ...]:
    suffix = file.suffix.lower()
    if suffix not in GEOTIFF:
        return {".shp": _SHAPEFILE, ".csv": (".csvt",)}.get(suffix, ())
    world_files = (".tfw", suffix + "w")
    if any(file.with_suffix(each).exists() for each in _OTHER_IMAGES):
        return world_files  # The remaining names would not say to which of the images they belong.
    return *world_files, ".wld", *(each for each in (".aux", ".rrd") if _holds_overviews(file.with_suffix(each)))


def _holds_overviews(file: Path) -> bool:
    """LaTeX also has files that end in .aux."""
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(15) == b"EHFA_HEADER_TAG"
