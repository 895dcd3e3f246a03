"""Which polygons are neighbours."""

from typing import Literal

import numpy as np

from kriglet.arrays import Integers, Mask
from kriglet.domains.geometry.topology import weld
from kriglet.domains.layout import extent

Rule = Literal["queen", "rook"]

_ROUNDING = 1e-9  # Points that are closer than this share of the extent count as one.


def touching(polygons: np.ndarray, rule: Rule) -> Integers:
    """The pairs of shapely polygons that share a point (queen) or a stretch of border (rook). Overlaps count too."""
    import shapely

    corners = shapely.get_coordinates(polygons)
    vertices, vertex_of = weld(corners, closeness := _ROUNDING * extent(corners))
    polygons = shapely.set_coordinates(shapely.force_2d(polygons), vertices[vertex_of])
    pairs = shapely.STRtree(polygons).query(polygons, "dwithin", closeness).T
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return pairs if rule == "queen" else pairs[_share_border(polygons, pairs, closeness)]


def _share_border(polygons: np.ndarray, pairs: Integers, closeness: float) -> Mask:
    import shapely

    borders = shapely.boundary(polygons)[pairs]
    shared = shapely.relate_pattern(*borders.T, "1********")
    # Like bricks in a wall, neighbours need not have the same corners. Rounding moves one off the other's side.
    one, other = borders[~shared].T
    one = shapely.snap(one, other, closeness)
    shared[~shared] = shapely.relate_pattern(one, shapely.snap(other, one, closeness), "1********")
    overlap = shapely.intersection(*shapely.make_valid(polygons)[pairs[~shared]].T)
    shared[~shared] = shapely.length(overlap) > closeness
    return shared
