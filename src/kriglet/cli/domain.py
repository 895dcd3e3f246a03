"""The options that choose a domain."""

from collections.abc import Sequence
from typing import Any

import kriglet as kg
from kriglet.cli.options import take

_POLYGON_FILES = (".geojson", ".json", ".gpkg", ".shp", ".fgb")
_KINDS = ("domain", "mesh", "polygon", "interval", "globe", "network", "lattice")
_TAKEN_BY = {
    "resolution": ("mesh", "polygon", "interval", "globe", "network"),
    "boundary": ("mesh", "polygon", "interval", "network"),
    "tolerance": ("mesh", "polygon", "interval", "network", "lattice"),
    "geographic": ("mesh", "polygon", "network"),
    "ids": ("lattice",),
    "positions": ("lattice",),
    "rule": ("lattice",),
}


def take_domain(options: dict[str, Any], coords: Sequence[str]) -> Any:
    """Take these options out, and return `fit`'s argument."""
    given, settings = take(options, *_KINDS), take(options, *_TAKEN_BY)
    if len(given) > 1:
        raise kg.InputError(f"There is one domain, so give only one of {' and '.join('--' + kind for kind in given)}.")
    kind, source = next(iter(given.items()), ("domain", None))
    for name in settings:
        if kind not in _TAKEN_BY[name]:
            raise kg.InputError(f"--{name} needs {' or '.join('--' + each for each in _TAKEN_BY[name])}.")
    match kind, source:
        case "mesh", str(path):
            return kg.Mesh.read(path, **settings)
        case "polygon", str(path):
            return kg.Mesh.polygon(path, **settings)
        case "interval", (start, end):
            return kg.Mesh.interval(start, end, **settings)
        case "globe", _:
            return kg.Mesh.sphere(**settings)
        case "network", str(path):
            return kg.Network(path, **settings)
        case "lattice", str(path):
            return _lattice(path, coords[0] if coords else None, options["missing"], options["encoding"], **settings)
    return source


def _lattice(
    path: str,
    column: str | None,
    missing: Any,
    encoding: str | None,
    ids: str | None = None,
    positions: Sequence[str] = (),
    rule: Any = None,
    tolerance: float | None = None,
) -> Any:
    from kriglet.domains.lattice.neighbour_files import names_neighbour_file
    from kriglet.io.file_names import split_member
    from kriglet.io.sources import as_table
    from kriglet.io.tables.reading import Reading

    if split_member(path)[0].suffix.lower() in _POLYGON_FILES:
        if ids or positions:
            raise kg.InputError("--ids and --positions go with pairs of neighbours. Polygons have their own.")
        return kg.Lattice.from_polygons(path, column, rule or "queen", tolerance)
    if rule or tolerance is not None:
        raise kg.InputError(
            f"--{'rule' if rule else 'tolerance'} needs --lattice with polygons, not with pairs of neighbours."
        )
    # The codes may name columns of the data that these tables do not have.
    reading, pairs = Reading(encoding=encoding, of_fit=Reading.of(missing, encoding)), path
    if (encoding or missing) and not names_neighbour_file(path):
        ends = ["from", "to"]
        pairs = as_table(path, [], optional=ends, labels=ends, keep_others=True, reading=reading).replace("", None)
    if not ids and not positions:
        return kg.Lattice(pairs, encoding=encoding)
    if not ids or not column:
        raise kg.InputError("Give the table of all areas with --ids, and name its column of ids with --coords.")
    # The table may be the data, in which an area can have many rows.
    areas = as_table(ids, [column, *positions], labels=[column], reading=reading)
    areas = areas.dropna(subset=column).drop_duplicates(column)
    return kg.Lattice(pairs, areas[column], positions=areas[list(positions)] if positions else None, encoding=encoding)
