"""Nested dissection (George 1973) by straight cuts: an order of elimination that keeps a Cholesky factor sparse.

Each part of a graph is split in two by a small set of vertices, which is eliminated after both halves.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled

_LARGEST_UNCUT = 64  # below this size, a dense block is faster than the calls for its pieces
_SMALLEST_SHARE = 0.2  # of a part, on either side of a cut
_LANDMARKS = 3


def dissect(size: int, rows: Integers, columns: Integers, points: Floats | None) -> Sequence[Integers]:
    """Groups of vertices in their order of elimination. `points` only guide the cuts: any give a valid order.

    A vertex whose point is NaN has no place of its own. It stands just before its first neighbour in every direction,
    so that a cut through its neighbours takes this one vertex into the separator, and not all of them.
    """
    graph = sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=(size, size))
    graph = graph + graph.T
    heights = _along_axes_and_diagonals(landmark_distances(graph) if points is None else points)
    heights = np.argsort(heights, kind="stable").argsort().astype(np.int32)  # without ties, any quick sort will do
    if points is not None and (has_no_place := np.isnan(points[:, 0])).any():
        around = graph[has_no_place].tocoo()
        for own in heights:
            first = np.full(around.shape[0], size, dtype=np.int32)
            np.minimum.at(first, around.row, own[around.col])
            own *= 2
            own[has_no_place] = 2 * first - 1
        heights = np.argsort(heights, kind="stable").argsort().astype(np.int32)
    starts, neighbours = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
    ranks = np.full((size, len(heights)), -1, dtype=np.int32)

    groups, parts = [], [np.arange(size)]
    while parts:
        part = parts.pop()
        if len(part) > _LARGEST_UNCUT:
            orders = np.argsort(heights.take(part, axis=1))
            side = _best_cut(starts, neighbours, part, orders, ranks)
            parts += part[side < 0], part[side > 0]
            part = part[side == 0]
        if len(part):
            groups.append(part)
    return groups[::-1]


def _along_axes_and_diagonals(points: Floats) -> Floats:
    diagonals = [first + sign * second for first, second in combinations(points.T, 2) for sign in (1, -1)]
    return np.array([*points.T, *diagonals])


def landmark_distances(graph: sparse.csr_array) -> Floats:
    """Stand-ins for coordinates: the steps from a few vertices that lie far apart in each connected component."""
    from scipy.sparse import csgraph

    component = csgraph.connected_components(graph)[1]
    last_of_component = np.cumsum(np.bincount(component)) - 1
    distances, remoteness = [], np.zeros(len(component))
    for _ in range(_LANDMARKS + 1):  # the first round starts anywhere, and only finds the rim
        landmarks = np.lexsort((remoteness, component))[last_of_component]
        distances.append(csgraph.dijkstra(graph, indices=landmarks, unweighted=True, min_only=True))
        remoteness = np.min(distances[1:] or distances, axis=0)
    return np.transpose(distances[1:]) + len(component) * component[:, None].astype(float)


@compiled
def _best_cut(starts: Integers, neighbours: Integers, part: Integers, orders: Integers, ranks: Integers) -> Integers:
    """For each vertex of `part`: -1 before the cut, 1 after it, or 0 if it is before it with a neighbour after it.

    Every place in each of the `orders` is tried. `ranks` is scratch space, and holds -1 between calls.
    """
    directions, size = orders.shape
    for direction in range(directions):
        for rank in range(size):
            ranks[part[orders[direction, rank]], direction] = rank

    reach = np.empty((directions, size), dtype=np.int32)
    for index, vertex in enumerate(part):
        around = neighbours[starts[vertex] : starts[vertex + 1]]
        for direction in range(directions):
            farthest = ranks[vertex, direction]
            for neighbour in around:
                farthest = max(farthest, ranks[np.uint32(neighbour), direction])
            reach[direction, index] = farthest

    least_cost, best_direction, best_cut = np.inf, 0, size // 2
    for direction in range(directions):
        ending, crossing = np.zeros(size, dtype=np.int32), 0
        for cut in range(1, int((1 - _SMALLEST_SHARE) * size)):
            ending[reach[direction, orders[direction, cut - 1]]] += 1
            crossing += 1 - ending[cut - 1]
            cost = (crossing + 1) / ((cut - crossing + 1) * (size - cut))
            if cut >= _SMALLEST_SHARE * size and cost < least_cost:
                least_cost, best_direction, best_cut = cost, direction, cut

    side = np.ones(size, dtype=np.int8)
    for index, vertex in enumerate(part):
        if ranks[vertex, best_direction] < best_cut:
            side[index] = -1 if reach[best_direction, index] < best_cut else 0
        for direction in range(directions):
            ranks[vertex, direction] = -1
    return side
