"""Polygons with holes, on the plane or on the globe."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.geometry.polylines import Polylines, as_points
from kriglet.domains.geometry.segments import cross, crossing_pairs, encloses, split_where_touched
from kriglet.domains.geometry.space import Space
from kriglet.domains.geometry.topology import distinct_edges, weld
from kriglet.domains.layout import extent
from kriglet.domains.mesh.charts import Shift, Stereographic
from kriglet.domains.mesh.mesher import UnresolvedBorder, triangulate
from kriglet.domains.mesh.triangulation import EDGE_TOLERANCE, boundary_nodes
from kriglet.errors import InputError
from kriglet.io.naming import listing

_SAME_VERTEX = 1e-6  # of the extent; Qhull cannot separate points that are much closer
_STEP_DEGREES = 0.5


class Region:
    dimension, has_boundary = 2, True

    def __init__(self, rings: Sequence[Any], is_hole: Any, geographic: bool | None) -> None:
        self._is_hole = np.array(is_hole, dtype=bool).reshape(len(rings))
        checked = [as_points(ring, self._name(i).capitalize(), (2,)) for i, ring in enumerate(rings)]
        self._rings = Polylines.of(checked).closed()
        self.space = Space(self._rings.points, geographic)
        self._drawn = self._rings.densified(_STEP_DEGREES) if geographic else self._rings
        points = self.space.place(self._drawn.points)
        self._chart = Stereographic(points) if geographic else Shift(points)
        self._flat = self._chart.flatten(points)
        self.tolerance = EDGE_TOLERANCE * extent(points)

        self._closeness = _SAME_VERTEX * extent(self._flat)
        self._vertices, vertex_of = weld(self._flat, self._closeness)
        self._point_of = np.unique(vertex_of, return_index=True)[1]
        segments, ring = self._drawn.segments()
        empty = np.equal(*vertex_of[segments.T])
        edges, source = split_where_touched(self._vertices, vertex_of[segments[~empty]], self._closeness / 2)
        # A side that two rings share has the region on both sides of it, or on neither.
        distinct, _, uses = distinct_edges(edges)
        self._border = distinct[uses % 2 == 1]
        self._check_no_crossing()
        self._check_nesting(edges, ring[~empty][source])

        enclosed = np.abs(np.bincount(ring, self._chart.swept_areas(*self._flat[segments.T])))
        self.size = float(enclosed @ np.where(self._is_hole, -1, 1))
        repairs = []
        if empty.any():
            repairs.append(
                f"Sides without length were dropped from {listing(map(self._name, np.unique(ring[empty])))}."
            )
        if shared := np.count_nonzero(uses > 1):
            repairs.append(f"Rings that share a side were joined there ({shared:,} in all).")
        self.repairs = tuple(repairs)

    def elements(self, edge: float) -> Elements:
        used, border = np.unique(self._border, return_inverse=True)
        try:
            nodes, cells = triangulate(self._vertices[used], border.reshape(-1, 2), edge)
        except UnresolvedBorder as error:
            raise InputError(f"The polygon is too intricate to mesh near {self._near(error.place)}.") from error
        return Elements(self._chart.restore(nodes), cells, boundary_nodes(cells, len(nodes)))

    def outline(self) -> Floats:
        return self._drawn.points[self._point_of[self._border]]

    def describe(self) -> str:
        outlines, holes = np.bincount(self._is_hole, minlength=2)
        polygons = "a polygon" if outlines == 1 else f"{outlines:,} polygons"
        return polygons + {0: "", 1: " with a hole"}.get(holes, f" with {holes:,} holes")

    def to_state(self) -> dict[str, Any]:
        return {"shape": "polygon", "points": self._rings.points, "ring": self._rings.line, "is_hole": self._is_hole}

    def _name(self, ring: int) -> str:
        number = np.count_nonzero(self._is_hole[:ring] == self._is_hole[ring])
        return f"{'hole' if self._is_hole[ring] else 'outline'} {number}"

    def _near(self, place: Floats) -> str:
        nearest = int(np.linalg.norm(self._flat - place, axis=1).argmin())
        x, y = self._drawn.points[nearest]
        return f"({x:.8g}, {y:.8g}) on {self._name(self._drawn.line[nearest])}"

    def _check_no_crossing(self) -> None:
        if len(crossing := crossing_pairs(self._vertices[self._border])):
            first, second = map(self._near, self._vertices[self._border[crossing[0], 0]])
            raise InputError(
                f"The side from {first} crosses the side from {second}. Rings may touch but not cross; "
                "shapely's make_valid, union and difference can mend them."
            )

    def _check_nesting(self, edges: Integers, ring: Integers) -> None:
        """Just inside an outline must be region, and just inside a hole must not."""
        areas = np.bincount(ring, cross(*self._vertices[edges.T]), len(self._is_hole)) / 2
        if len(flat := np.flatnonzero(np.abs(areas) <= self._closeness**2)):
            raise InputError(f"{self._name(flat[0]).capitalize()} encloses no area.")
        _, which, uses = distinct_edges(edges)
        # Walked with the region on the left, two rings that share a side must pass along it in opposite directions.
        sense = (np.sign(areas) * np.where(self._is_hole, -1, 1))[ring] * np.sign(edges[:, 1] - edges[:, 0])
        doubled = ring[np.abs(np.bincount(which, sense))[which] > 1]

        alone = np.flatnonzero(uses[which] == 1)
        rings, first = np.unique(ring[alone], return_index=True)
        starts, ends = self._vertices[edges[alone[first]].T]
        left = (ends - starts) @ [[0, 1], [-1, 0]] / np.linalg.norm(ends - starts, axis=1, keepdims=True)
        probes = (starts + ends) / 2 + left * np.sign(areas[rings, None]) * self._closeness / 10
        misplaced = rings[encloses(self._vertices[self._border], probes) == self._is_hole[rings]]
        if len(wrong := np.r_[doubled, misplaced]) or not len(self._border):
            culprit = wrong.max() if len(wrong) else len(areas) - 1
            problem = "is not inside the polygon" if self._is_hole[culprit] else "overlaps another polygon"
            raise InputError(f"{self._name(culprit).capitalize()} {problem}.")
