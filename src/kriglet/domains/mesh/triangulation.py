"""A surface or flat region that the user has triangulated."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import spatial

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.finite_elements.element_domain import check_node_count
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.geometry.polylines import as_points, numbered
from kriglet.domains.geometry.space import Space, onto_globe
from kriglet.domains.geometry.topology import distinct_edges, sides, weld
from kriglet.domains.layout import extent
from kriglet.errors import InputError

EDGE_TOLERANCE = 0.005  # of the extent: how far beyond the edge of a flat domain a site may lie
_SURFACE_TOLERANCE = 0.05
_SAME_VERTEX = 1e-10
_FLATTEST = 1e-8  # a triangle's height over its base


def boundary_nodes(triangles: Integers, count: int) -> Mask:
    edges, _, uses = distinct_edges(sides(triangles))
    return np.isin(np.arange(count), edges[uses == 1])


class Triangulation:
    dimension = 2

    def __init__(self, vertices: Any, triangles: Any, geographic: bool | None) -> None:
        self.space = Space(as_points(vertices, "The vertices", (2, 3)), geographic)
        self._triangles = _as_triangles(triangles, len(self.space.vertices))
        self.given, self.repairs = _repaired(self.space.place(self.space.vertices), self._triangles)
        self.size, self.has_boundary = float(self.given.sizes.sum()), bool(self.given.boundary.any())
        width = extent(self.given.nodes)
        # Flat triangles cut the corners of a curved surface.
        off_surface = min(self.given.typical_edge, _SURFACE_TOLERANCE * width) * (self.space.vertices.shape[1] == 3)
        self.tolerance = max(EDGE_TOLERANCE * width, off_surface)

    def elements(self, edge: float) -> Elements:
        halvings = max(0, math.ceil(math.log2(min(self.given.typical_edge / edge, 1e100)) - 1e-9))
        if halvings:
            check_node_count(len(self.given.cells) / 2 * 4.0**halvings)
        elements = self.given
        for _ in range(halvings):
            elements = elements.refined()
        return replace(elements, nodes=onto_globe(elements.nodes)) if halvings and self.space.geographic else elements

    def outline(self) -> Floats:
        edges, _, uses = distinct_edges(sides(self.given.cells))
        ends = self.given.nodes[edges[(uses == 1) & self.given.boundary[edges].all(axis=1)]]
        return self.space.vertices[spatial.KDTree(self.space.place(self.space.vertices)).query(ends)[1]]

    def describe(self) -> str:
        return f"a mesh of {len(self.given.nodes):,} vertices and {len(self.given.cells):,} triangles"

    def to_state(self) -> dict[str, Any]:
        return {"shape": "triangles", "vertices": self.space.vertices, "triangles": self._triangles}


def _as_triangles(values: Any, count: int) -> Integers:
    triangles = as_points(values, "The triangles", (3,))
    if (wrong := ((triangles < 0) | (triangles >= count) | (triangles % 1 != 0)).any(axis=1)).any():
        hint = " They seem to count from 1: subtract 1." if (triangles.min(), triangles.max()) == (1, count) else ""
        raise InputError(
            f"A triangle is three vertex numbers from 0 to {count - 1}, unlike "
            f"{numbered('triangle', np.flatnonzero(wrong))} (counting from 0).{hint}"
        )
    return triangles.astype(np.intp)


def _repaired(points: Floats, triangles: Integers) -> tuple[Elements, tuple[str, ...]]:
    nodes, node_of = weld(points, _SAME_VERTEX * extent(points))
    cells = node_of[triangles]
    ordered = np.sort(cells, axis=1)
    repeated, pinched = _repeats(ordered), (np.diff(ordered, axis=1) == 0).any(axis=1)
    # Taken before flat triangles go, so that the gaps they leave do not count as boundary.
    whole = Elements(nodes, cells, boundary_nodes(cells[~repeated & ~pinched], len(nodes)))
    flat = 2 * whole.sizes <= _FLATTEST * np.square(np.diff(nodes[sides(cells)], axis=1)).sum(2).reshape(-1, 3).max(1)
    kept = cells[~flat & ~repeated]
    if not len(kept):
        raise InputError("None of the triangles has any area.")
    used = np.isin(np.arange(len(nodes)), kept)
    faults = {
        "Vertices at the place of an earlier one were merged with it": _repeats(node_of),
        "Triangles without area were dropped": flat,
        "Triangles that repeat an earlier one were dropped": repeated & ~flat,
        "Vertices in no triangle were dropped": ~used[node_of],
    }
    repairs = [f"{what}: {numbered('number', np.flatnonzero(bad))}." for what, bad in faults.items() if bad.any()]
    return Elements(nodes[used], (np.cumsum(used) - 1)[kept], whole.boundary[used]), tuple(repairs)


def _repeats(rows: Integers) -> Mask:
    return ~np.isin(np.arange(len(rows)), np.unique(rows, axis=0, return_index=True)[1])
