"""Triangles from the files that meshio reads."""

import io
import os
from pathlib import Path

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.errors import InputError
from kriglet.extras import require_extra

_TRIANGLES_OF = {"triangle": [[0, 1, 2]], "quad": [[0, 1, 2], [0, 2, 3]]}


def read_triangles(source: str | os.PathLike[str]) -> tuple[Floats, Integers]:
    """The vertices and triangles in a mesh file. Quadrilaterals are halved, and a flat mesh loses its height."""
    require_extra("mesh", "meshio")
    import meshio

    path = Path(source).expanduser()
    try:
        with np.errstate(over="ignore"):  # it first takes an STL file's text for a count
            mesh = meshio.read(_bare_obj(path), "obj") if path.suffix.lower() == ".obj" else meshio.read(path)
    except (Exception, SystemExit) as error:  # its readers raise anything, and it exits when none succeeds
        reason = "it is not a valid mesh file" if isinstance(error, SystemExit) else error
        raise InputError(f"Cannot read {path}: {reason}") from error
    faces = [block for block in mesh.cells if block.dim == 2]
    if not faces:
        raise InputError(f"{path} holds no triangles or quadrilaterals.")
    if others := [block for block in faces if block.type not in _TRIANGLES_OF]:
        raise InputError(
            f"{path} has faces with more than four vertices ({sum(map(len, others)):,}, the first at vertex "
            f"{others[0].data[0][0]}, counting from 0). Export the mesh as plain triangles."
        )
    triangles = np.concatenate([block.data[:, _TRIANGLES_OF[block.type]].reshape(-1, 3) for block in faces])
    return mesh.points if mesh.points[:, 2:].any() else mesh.points[:, :2], triangles


def _bare_obj(path: Path) -> io.StringIO:
    """Only positions and faces. meshio takes colours for coordinates, and wants one normal for each vertex."""
    rows = map(str.split, path.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    kept = (row[:4] if row[0] == "v" else row for row in rows if row and row[0] in ("v", "f"))
    return io.StringIO("\n".join(map(" ".join, kept)))
