"""A k-d tree for the two searches that SciPy's lacks: max-min order, and neighbours among earlier sites.

The tree is complete and implicit: node k has children 2k and 2k + 1, and the leaves share the sites evenly.
"""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled, compiled_part
from kriglet.runtime.threads import parallel_map, spans

_LEAF_SIZE = 24
_DEEPEST = 64
_QUERIES_AT_ONCE = 2048


class SiteTree:
    def __init__(self, points: Floats) -> None:
        count, dimension = points.shape
        leaves = 1 << max(0, int(np.ceil(np.log2(count / _LEAF_SIZE))))
        self._points = np.array(points, order="C")
        self._rows = np.arange(count, dtype=np.int32)
        self._edges = np.arange(leaves + 1) * count // leaves
        self._boxes = np.empty((2 * leaves, dimension, 2))
        _build(self._points, self._rows, self._edges, self._boxes)

    def max_min_ranks(self) -> Integers:
        """Each site's place in the order that always takes the site farthest from those already taken."""
        first = int(np.square(self._points - self._boxes[1].mean(axis=1)).sum(axis=1).argmin())
        gaps, widest = np.full(len(self._rows), np.inf), np.full(len(self._boxes), np.inf)
        ranks, stack = np.empty_like(self._rows), np.empty(len(self._boxes) + 1, dtype=np.int64)
        for some in spans(len(ranks), 100_000):  # returns to Python now and then, to notice Ctrl-C
            first = _take_farthest(
                self._points, self._edges, self._boxes, gaps, widest, stack, first, some.start, some.stop, ranks
            )
        by_row = np.empty_like(ranks)
        by_row[self._rows] = ranks
        return by_row

    def nearest(self, targets: Floats, out: Integers, ranks: Integers | None = None) -> None:
        """Fill each row of `out` with a target's nearest sites, nearest first, padded with -1.

        With `ranks`, the targets are the sites themselves, and only sites of lower rank count.
        """
        site_ranks = np.zeros_like(self._rows) if ranks is None else ranks[self._rows]
        limits = np.ones(len(targets), dtype=np.int32) if ranks is None else ranks
        levels = [np.minimum.reduceat(site_ranks, self._edges[:-1])]
        while len(levels[0]) > 1:
            levels.insert(0, levels[0].reshape(-1, 2).min(axis=1))
        lowest = np.concatenate([levels[0], *levels])

        def search(some: slice) -> None:
            found = np.empty(out[some].shape, dtype=np.int32)
            room = np.empty(out.shape[1]), np.empty(_DEEPEST, dtype=np.int64), np.empty(_DEEPEST)
            queries = np.ascontiguousarray(targets[some])
            _search(self._points, self._edges, self._boxes, site_ranks, lowest, queries, limits[some], found, *room)
            out[some] = np.where(found < 0, -1, self._rows[found])

        parallel_map(search, spans(len(targets), _QUERIES_AT_ONCE))


@compiled
def _build(points: Floats, rows: Integers, edges: Integers, boxes: Floats) -> None:
    """Reorder the points so that each node's are consecutive, split at the median of its longest side."""
    leaves = len(edges) - 1
    level_start = 1
    for node in range(1, 2 * leaves):
        if node == 2 * level_start:
            level_start = node
        span = leaves // level_start
        first_leaf = (node - level_start) * span
        low, high = edges[first_leaf], edges[first_leaf + span] - 1
        longest = 0
        for axis in range(points.shape[1]):
            least = most = points[low, axis]
            for i in range(low, high + 1):
                least, most = min(least, points[i, axis]), max(most, points[i, axis])
            boxes[node, axis, 0], boxes[node, axis, 1] = least, most
            if most - least > boxes[node, longest, 1] - boxes[node, longest, 0]:
                longest = axis

        median = edges[first_leaf + span // 2]
        while span > 1 and low < high:  # Hoare's selection
            pivot, i, j = points[median, longest], low, high
            while i <= j:
                while points[i, longest] < pivot:
                    i += 1
                while points[j, longest] > pivot:
                    j -= 1
                if i <= j:
                    rows[i], rows[j] = rows[j], rows[i]
                    for axis in range(points.shape[1]):
                        points[i, axis], points[j, axis] = points[j, axis], points[i, axis]
                    i, j = i + 1, j - 1
            if j < median:
                low = i
            if median < i:
                high = j


@compiled_part
def _to_box(boxes: Floats, node: int, targets: Floats, target: int) -> float:
    squared = 0.0
    for axis in range(targets.shape[1]):
        outside = max(boxes[node, axis, 0] - targets[target, axis], targets[target, axis] - boxes[node, axis, 1], 0.0)
        squared += outside * outside
    return squared


@compiled_part
def _to_site(points: Floats, site: int, targets: Floats, target: int) -> float:
    squared = 0.0
    for axis in range(targets.shape[1]):
        difference = points[site, axis] - targets[target, axis]
        squared += difference * difference
    return squared


@compiled
def _take_farthest(
    points: Floats,
    edges: Integers,
    boxes: Floats,
    gaps: Floats,
    widest: Floats,
    visited: Integers,
    site: int,
    first_rank: int,
    end_rank: int,
    ranks: Integers,
) -> int:
    """`gaps` is each site's squared distance to those taken (-1 once taken); `widest` is each node's largest."""
    leaves = len(edges) - 1
    for rank in range(first_rank, end_rank):
        ranks[site], gaps[site] = rank, -1.0
        # The taken site's own leaf must be refreshed even when nothing else can come closer.
        own_leaf = leaves + ((site + 1) * leaves - 1) // len(points)
        visited[0], count, position = 1, 1, 0
        while position < count:
            node = visited[position]
            position += 1
            if node < leaves:
                for child in (2 * node, 2 * node + 1):
                    if _to_box(boxes, child, points, site) < widest[child]:
                        visited[count] = child
                        count += 1
        visited[count] = own_leaf
        for position in range(count, -1, -1):
            node = visited[position]
            if node >= leaves:
                largest = -1.0
                for i in range(edges[node - leaves], edges[node - leaves + 1]):
                    gaps[i] = min(gaps[i], _to_site(points, i, points, site))
                    largest = max(largest, gaps[i])
                while node and widest[node] != largest:
                    widest[node] = largest
                    largest = max(largest, widest[node ^ 1])
                    node >>= 1

        node = 1
        while node < leaves:
            node = 2 * node + (widest[2 * node + 1] > widest[2 * node])
        site = edges[node - leaves]
        while gaps[site] < widest[node]:
            site += 1
    return site


@compiled
def _search(
    points: Floats,
    edges: Integers,
    boxes: Floats,
    ranks: Integers,
    lowest: Integers,
    targets: Floats,
    limits: Integers,
    found: Integers,
    distances: Floats,
    stack: Integers,
    bounds: Floats,
) -> None:
    """Depth first, nearer child first, skipping nodes that are too far or hold no site of low enough rank."""
    leaves, last = len(edges) - 1, found.shape[1] - 1
    for target in range(len(targets)):
        for k in range(last + 1):
            found[target, k], distances[k] = -1, np.inf
        stack[0], bounds[0], depth, filled = 1, 0.0, 1, 0
        while depth:
            depth -= 1
            node = stack[depth]
            if bounds[depth] >= distances[last] or lowest[node] >= limits[target]:
                continue
            if node < leaves:
                left, right = _to_box(boxes, 2 * node, targets, target), _to_box(boxes, 2 * node + 1, targets, target)
                stack[depth], bounds[depth] = 2 * node + (left <= right), max(left, right)
                stack[depth + 1], bounds[depth + 1] = 2 * node + (left > right), min(left, right)
                depth += 2
                continue
            for site in range(edges[node - leaves], edges[node - leaves + 1]):
                squared = _to_site(points, site, targets, target)
                if (squared < distances[last]) & (ranks[site] < limits[target]):
                    k = filled
                    filled = min(filled + 1, last)
                    while k and distances[k - 1] > squared:
                        distances[k], found[target, k] = distances[k - 1], found[target, k - 1]
                        k -= 1
                    distances[k], found[target, k] = squared, site
