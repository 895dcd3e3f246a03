"""Good triangles inside a border, by Ruppert's Delaunay refinement done in batches.

The interior starts as an equilateral lattice. Each round triangulates all points, splits the border's segments that
are missing or crowded, and otherwise adds the circumcentres of triangles that are too large or too thin.
"""

import math

import numpy as np
from scipy import sparse, spatial
from scipy.sparse import csgraph

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.finite_elements.element_domain import check_node_count
from kriglet.domains.geometry.segments import cross, crossings_at, encloses, projections
from kriglet.domains.geometry.topology import edge_keys, pieces, runs, sides, within

# Bounds on a triangle's circumradius.
_LARGEST = 0.72  # in edges; the lattice has 0.58
_THINNEST = 1 / (2 * math.sin(math.radians(25)))  # in its shortest sides
_SMALLEST = 1 / 16  # in edges; below this any shape will do, so that sharp corners are not refined for ever

_CLEARANCE, _BAND = 0.65, 4  # in edges from the border: where the lattice starts, and how deep refinement reaches
_MOST_ROUNDS = 200


class UnresolvedBorder(Exception):
    def __init__(self, place: Floats) -> None:
        self.place = place


def triangulate(vertices: Floats, border: Integers, edge: float) -> tuple[Floats, Integers]:
    """Nodes and triangles for what lies behind an odd number of the border's segments, which must not cross."""
    lattice = _lattice(vertices[border], edge)
    draft = _Draft(vertices, border, edge)
    depth = spatial.KDTree(draft.points).query(lattice, distance_upper_bound=_BAND * edge)[0]
    deep = np.isinf(depth)
    draft.add(lattice[~deep & (depth > _CLEARANCE * edge)], on_lattice=True)
    # The deep interior needs no work, so it stays out of the rounds until the rest is done.
    if deep.any():
        draft.refine(hollow=True)
        draft.add(lattice[deep], on_lattice=True)
    triangles = draft.refine(hollow=False)
    used, cells = np.unique(triangles, return_inverse=True)
    return draft.points[used], cells.reshape(-1, 3)


def _lattice(segments: Floats, edge: float) -> Floats:
    rise = edge * math.sin(math.pi / 3)
    heights = np.arange(segments[..., 1].min() + rise / 2, segments[..., 1].max(), rise)
    row, x = crossings_at(segments, heights)
    order = np.lexsort((x, row))
    row, shift = row[order[::2]], row[order[::2]] % 2 / 2
    first, last = np.ceil(x[order].reshape(-1, 2).T / edge - shift).astype(np.intp)
    stretch, place = runs(last - first)
    return np.column_stack([(first[stretch] + place + shift[stretch]) * edge, heights[row[stretch]]])


class _Draft:
    def __init__(self, vertices: Floats, border: Integers, edge: float) -> None:
        # Four distant points keep the border off the convex hull, where collinear points make flat triangles.
        frame = 2 * np.abs(vertices).max() * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        self.points, self._border, self._edge = np.vstack([frame, vertices]), border + len(frame), edge
        self._on_lattice = np.zeros(len(self.points), dtype=bool)
        check_node_count(self._lengths().sum() / edge)
        while (long := (parts := np.ceil(self._lengths() / edge - 1e-6)) > 1).any():
            self._split(np.flatnonzero(long), (parts // 2 / parts)[long])

    def add(self, points: Floats, on_lattice: bool = False) -> None:
        self.points = np.vstack([self.points, points])
        self._on_lattice = np.r_[self._on_lattice, np.full(len(points), on_lattice)]
        check_node_count(len(self.points))

    def refine(self, hollow: bool) -> Integers:
        for _ in range(_MOST_ROUNDS):
            delaunay = spatial.Delaunay(self.points)
            if len(delaunay.coplanar):
                raise UnresolvedBorder(self.points[delaunay.coplanar[0, 0]])
            keys = edge_keys(sides(delaunay.simplices))
            if len(missing := np.flatnonzero(~np.isin(edge_keys(self._border), keys))):
                self._split_facing(missing)
                continue
            triangles = delaunay.simplices[_inside(delaunay, np.isin(keys, edge_keys(self._border)))]
            if not self._improve(triangles, hollow):
                return triangles
        raise UnresolvedBorder(self.points[-1])

    def _improve(self, triangles: Integers, hollow: bool) -> bool:
        """Add points where the triangles are poor; say whether any were added."""
        corners, count = self.points[triangles], len(self.points)
        centres, radii = _circumcircles(corners)
        squares = np.square(np.roll(corners, -1, axis=1) - np.roll(corners, 1, axis=1)).sum(axis=2)
        sizeable = radii > _SMALLEST * self._edge
        obtuse = (2 * squares > (1 + 1e-6) * squares.sum(axis=1, keepdims=True)) & sizeable[:, None]
        crowded = np.isin(edge_keys(self._border), edge_keys(sides(triangles)[obtuse.ravel()]))

        poor = sizeable & (radii > np.minimum(_LARGEST * self._edge, _THINNEST * np.sqrt(squares.min(axis=1))))
        poor &= ~(hollow & self._on_lattice[triangles].all(axis=1))
        centres, radii = centres[poor], radii[poor]
        segment, intruder = within(centres, self.points[self._border].mean(axis=1), self._lengths() / 2)
        free = encloses(self.points[self._border], centres)
        free[intruder] = False
        # A centre that comes too near the border splits the border instead.
        segment = np.unique(segment)
        segment = segment[~crowded[segment] & (self._lengths()[segment] > _SMALLEST * self._edge)]
        self._split_facing(np.flatnonzero(crowded))
        self._split(segment, np.full(len(segment), 0.5))
        self.add(_spread_out(centres[free], radii[free]))
        return len(self.points) > count

    def _lengths(self) -> Floats:
        starts, ends = self.points[self._border.T]
        return np.linalg.norm(ends - starts, axis=1)

    def _split_facing(self, segments: Integers) -> None:
        """Split opposite the intruding point, so that the two banks of a thin hole or channel come to match."""
        starts, ends = self.points[self._border[segments].T]
        intruders = self.points[spatial.KDTree(self.points).query((starts + ends) / 2)[1]]
        along = projections(intruders, starts, ends)
        self._split(segments, np.where(np.abs(along - 0.5) < 0.499, along, 0.5))

    def _split(self, segments: Integers, fractions: Floats) -> None:
        start, end = self._border[segments].T
        new = len(self.points) + np.arange(len(segments))
        self.add(self.points[start] + fractions[:, None] * (self.points[end] - self.points[start]))
        self._border[segments, 1] = new
        self._border = np.vstack([self._border, np.column_stack([new, end])])


def _inside(delaunay: spatial.Delaunay, on_border: Mask) -> Mask:
    """The triangles that are an odd number of crossings of the border from the frame."""
    count = len(delaunay.simplices)
    neighbors = np.column_stack([np.arange(count).repeat(3), delaunay.neighbors.ravel()])
    piece = pieces(neighbors[~on_border & (neighbors[:, 1] >= 0)], count)
    across = np.unique(piece[neighbors[on_border]], axis=0).astype(np.int32)
    graph = sparse.csr_array((np.ones(len(across)), tuple(across.T)), shape=(piece.max() + 1,) * 2)
    return csgraph.dijkstra(graph, indices=piece[delaunay.vertex_to_simplex[0]])[piece] % 2 == 1


def _circumcircles(corners: Floats) -> tuple[Floats, Floats]:
    a, b = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    turned = (b * np.vecdot(a, a)[:, None] - a * np.vecdot(b, b)[:, None]) / (2 * cross(a, b)[:, None])
    return corners[:, 0] + turned[:, ::-1] * [1, -1], np.linalg.norm(turned, axis=1)


def _spread_out(centres: Floats, radii: Floats) -> Floats:
    """The centres that would still be wanted if they were added one by one, largest circle first."""
    tree, free, chosen = spatial.KDTree(centres), np.ones(len(centres), dtype=bool), []
    for i in np.argsort(-radii, kind="stable"):
        if free[i]:
            chosen.append(i)
            near = np.array(tree.query_ball_point(centres[i], radii[i]))
            free[near[np.linalg.norm(centres[near] - centres[i], axis=1) < radii[near]]] = False
    return centres[chosen]
