"""Which polygons touch, and where their middles are."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import extent
from kriglet.domains.polylines import Polylines
from kriglet.domains.segments import cross, split_where_touched
from kriglet.domains.topology import distinct_edges, weld

Rule = Literal["queen", "rook"]

_SAME_VERTEX = 1e-9  # of the extent


class Areas:
    def __init__(self, polygons: Sequence[tuple[int, list[Floats]]]) -> None:
        """From each polygon's area, and its outline followed by its holes."""
        self._rings = Polylines.of([ring for _, rings in polygons for ring in rings]).closed()
        self._area = np.array([area for area, rings in polygons for _ in rings])
        self._is_hole = np.array([i > 0 for _, rings in polygons for i in range(len(rings))])

    def touching(self, rule: Rule) -> Integers:
        """The pairs of areas that share a point (queen) or a stretch of border (rook)."""
        closeness = _SAME_VERTEX * extent(self._rings.points)
        vertices, vertex_of = weld(self._rings.points, closeness)
        segments, ring = self._rings.segments()
        real = np.not_equal(*vertex_of[segments.T])
        edges, area = vertex_of[segments[real]], self._area[ring[real]]

        # Like bricks in a wall, neighbours need not have their corners in the same places.
        _, which, uses = distinct_edges(edges)
        alone = uses[which] == 1
        parts, source = split_where_touched(vertices, edges[alone], closeness)
        edges, area = np.vstack([edges[~alone], parts]), np.r_[area[~alone], area[alone][source]]

        contacts = (area.repeat(2), edges.ravel()) if rule == "queen" else (area, distinct_edges(edges)[1])
        incidence = sparse.csr_array((np.ones(len(contacts[0])), contacts))
        return np.column_stack(sparse.triu(incidence @ incidence.T, k=1).nonzero())

    def centroids(self) -> Floats:
        segments, ring = self._rings.segments()
        area = self._area[ring]
        origins = self._rings.points[np.unique(self._area[self._rings.line], return_index=True)[1]]
        starts, ends = self._rings.points[segments.T] - origins[area]
        swept = cross(starts, ends)
        swept *= np.sign(np.bincount(ring, swept))[ring] * np.where(self._is_hole[ring], -1, 1)
        total = np.bincount(area, swept, len(origins))[:, None]
        moments = np.column_stack([np.bincount(area, swept * axis / 3, len(origins)) for axis in (starts + ends).T])
        return origins + np.divide(moments, total, out=np.zeros_like(moments), where=total > 0)
