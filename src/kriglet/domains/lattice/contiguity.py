"""Which polygons touch, and where their middles are."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.geometry.polylines import Polylines, as_points
from kriglet.domains.geometry.segments import cross, split_where_touched
from kriglet.domains.geometry.topology import distinct_edges, weld
from kriglet.domains.layout import extent

Rule = Literal["queen", "rook"]

_SAME_VERTEX = 1e-9  # of the extent


class Areas:
    def __init__(self, rings: Polylines, area: Integers, is_hole: Mask) -> None:
        self._rings, self._area, self._is_hole = rings, area, is_hole

    @classmethod
    def of(cls, polygons: Sequence[tuple[int, list[Floats]]]) -> Self:
        """From each polygon's area, and its outline followed by its holes."""
        return cls(
            Polylines.of([ring for _, rings in polygons for ring in rings]).closed(),
            np.array([area for area, rings in polygons for _ in rings]),
            np.array([i > 0 for _, rings in polygons for i in range(len(rings))]),
        )

    def to_state(self) -> dict[str, Any]:
        return {"points": self._rings.points, "ring": self._rings.line, "area": self._area, "is_hole": self._is_hole}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], count: int) -> Self:
        points = as_points(state["points"], "The corners", (2,))
        rings = Polylines(points, np.reshape(state["ring"], len(points))).split()
        area = np.reshape(state["area"], len(rings)).astype(np.intp, casting="safe")
        if not np.array_equal(np.unique(area), np.arange(count)):
            raise ValueError("its polygons do not match its areas.")
        return cls(Polylines.of(rings).closed(), area, np.reshape(state["is_hole"], len(rings)).astype(bool))

    def rings(self) -> list[list[Floats]]:
        """Each area's rings, with the area on their left."""
        segments, ring = self._rings.segments()
        swept = cross(*(self._rings.points - self._rings.points[0])[segments.T])
        backwards = (np.bincount(ring, swept, len(self._area)) < 0) != self._is_hole
        by_area: list[list[Floats]] = [[] for _ in range(self._area.max() + 1)]
        for points, area, is_backwards in zip(self._rings.split(), self._area, backwards, strict=True):
            by_area[area].append(points[::-1] if is_backwards else points)
        return by_area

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
