"""Whether new sites stand for the whole of each polygon."""

import warnings

import numpy as np
from scipy import spatial

from kriglet.arrays import Floats, Integers
from kriglet.errors import KrigletWarning
from kriglet.inference.model import Model
from kriglet.io.naming import listing
from kriglet.prediction.averages.polygons import Polygons

_PROBES, _MOST_SITES = 100, 2000
# So many times the usual hole's radius reaches 98% of the ground among random sites, and all of it on a grid.
_REACH, _ENOUGH = 1.5, 0.85


def warn_if_partly_covered(model: Model, polygons: Polygons, coordinates: Floats, holding: Integers, noun: str) -> None:
    """`holding` lists the polygons that hold a site. The others have no result, and are reported as such."""
    from kriglet.prediction.averages.polygon_points import PolygonPoints  # it needs shapely

    if not len(holding) or len(model.observations.info.coords) != 2:
        return
    sites = np.unique(coordinates[:, polygons.axes], axis=0)
    tree, probes, partial = spatial.KDTree(sites), PolygonPoints(model), {}
    reach = _REACH * _usual_hole(tree, model.specification.domain.is_linear)
    for number in np.unique(holding):
        x, y, weight = probes(polygons.shapes[number], _PROBES).T
        turns = (0, -360, 360) if polygons.on_sphere else (0,)
        distances = np.min([tree.query(np.column_stack([x + turn, y]))[0] for turn in turns], axis=0)
        if len(weight) and (share := np.average(distances <= reach, weights=weight)) < _ENOUGH:
            partial[polygons.index[number]] = share
    if partial:
        named = listing(f"{name} ({_roughly(share)})" for name, share in partial.items())
        warnings.warn(
            f"The sites cover only part of polygon{'s' * (len(partial) > 1)} {named}, and the {noun} is that of the "
            "covered part. Sites that lack a covariate do not count.",
            KrigletWarning,
            stacklevel=6,
        )


def _roughly(share: float) -> str:
    return "under 5%" if share < 0.05 else f"about {5 * round(20 * share)}%"


def _usual_hole(tree: spatial.KDTree, on_lines: bool) -> float:
    """The median radius of the empty circles between sites, which on a grid is half a cell's diagonal."""
    if tree.n < 2:
        return np.inf
    patch = tree.data[np.atleast_1d(tree.query(np.median(tree.data, axis=0), min(tree.n, _MOST_SITES))[1])]
    if on_lines or np.linalg.matrix_rank(patch - patch[0], rtol=1e-6) < 2:
        return float(np.median(tree.query(patch, min(tree.n, 3))[0][:, -1]))
    corners = patch[spatial.Delaunay(patch - patch[0]).simplices]
    sides = corners - np.roll(corners, 1, axis=1)
    doubled = np.abs(sides[:, 0, 0] * sides[:, 1, 1] - sides[:, 0, 1] * sides[:, 1, 0])
    with np.errstate(divide="ignore"):
        return float(np.median(np.linalg.norm(sides, axis=2).prod(axis=1) / (2 * doubled)))
