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
            return kg.Lattice(path)
    return source
