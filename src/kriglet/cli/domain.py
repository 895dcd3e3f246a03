"""The options that choose a domain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import kriglet as kg

_POLYGON_FILES = (".geojson", ".json", ".gpkg", ".shp", ".fgb")


def take_domain(options: dict[str, Any], coords: Sequence[str]) -> Any:
    """Take these options out, and return `fit`'s argument."""
    kinds = ("domain", "mesh", "polygon", "network", "lattice")
    given = {kind: value for kind in kinds if (value := options.pop(kind)) is not None}
    settings = {name: value for name in ("resolution", "boundary") if (value := options.pop(name)) is not None}
    if len(given) > 1:
        raise kg.InputError(f"There is one domain, so give only one of {' and '.join('--' + kind for kind in given)}.")
    kind, source = next(iter(given.items()), ("domain", None))
    if settings and kind in ("domain", "lattice"):
        raise kg.InputError(f"--{next(iter(settings))} needs --mesh, --polygon or --network.")
    ids = options.pop("ids")
    if ids is not None and (kind != "lattice" or Path(str(source)).suffix.lower() in _POLYGON_FILES or not coords):
        raise kg.InputError("--ids needs --lattice with pairs of neighbours, and --coords to name the column of ids.")
    match kind, source:
        case "mesh", str(path):
            return kg.Mesh.read(path, **settings)
        case "polygon", str(path):
            return kg.Mesh.polygon(path, **settings)
        case "network", str(path):
            return kg.Network(path, **settings)
        case "lattice", str(path) if Path(path).suffix.lower() in _POLYGON_FILES:
            return kg.Lattice.from_polygons(path, coords[0] if coords else None)
        case "lattice", str(path):
            return kg.Lattice(path, None if ids is None else _read_ids(ids, coords[0]))
    return source


def _read_ids(path: str, column: str) -> Any:
    """The table may be the data, in which an area can have many rows."""
    from kriglet.data.tables import as_table

    return as_table(path, [column], labels=[column])[column].dropna().unique()
