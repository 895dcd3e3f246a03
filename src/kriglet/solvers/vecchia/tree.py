"""A k-d tree for the two searches that SciPy's lacks: max-min order, and neighbours among earlier sites."""

from functools import cached_property

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.linalg.lanes import aligned_zeros
from kriglet.runtime.compilation import compiled, compiled_part
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.vecchia.search import LEAF_SIZE, Tree, nearest, to_boxes, to_leaf

QUERIES_AT_ONCE = 2048


class SiteTree:
    def __init__(self, points: Floats, leaf_size: int = LEAF_SIZE) -> None:
        count, dimension = points.shape
        leaves = 1 << max(0, int(np.ceil(np.log2(count / leaf_size))))
        points = np.array(points, dtype=float, order="C")
        self.rows = np.arange(count, dtype=np.int32)
        """The site at each of the tree's positions."""
        self.edges = np.arange(leaves + 1) * count // leaves
        """The position at which each leaf starts."""
        self._boxes = np.empty((2 * leaves, dimension, 2))
        _build(points, self.rows, self.edges, self._boxes)
        self._coordinates = np.zeros((dimension, count + LEAF_SIZE))
        self._coordinates[:, :count] = points.T

    @cached_property
    def max_min(self) -> Tree:
        """With each site's place in the order that always takes the site farthest from those already taken."""
        first = int(np.square(self._unranked.points - self._boxes[1].mean(axis=1)).sum(axis=1).argmin())
        gaps, widest = np.full(len(self.rows), np.inf), np.full(len(self._boxes), np.inf)
        ranks, stack = np.empty_like(self.rows), np.empty(len(self._boxes) + 1, dtype=np.int64)
        room = np.empty(len(self._coordinates)), aligned_zeros(LEAF_SIZE), stack
        for some in spans(len(ranks), 100_000):  # returns to Python now and then, to notice Ctrl-C
            first = _take_farthest(
                self._coordinates, self.edges, self._boxes, gaps, widest, room, first, some.start, some.stop, ranks
            )
        return self.ranked(ranks)

    def ranked(self, ranks: Integers) -> Tree:
        """With these places in an order, one for each of the tree's positions."""
        levels = [np.minimum.reduceat(ranks, self.edges[:-1])]
        while len(levels[0]) > 1:
            levels.insert(0, levels[0].reshape(-1, 2).min(axis=1))
        return Tree(self._coordinates, self.edges, self._boxes, ranks, np.concatenate([levels[0], *levels]))

    @cached_property
    def _unranked(self) -> Tree:
        return Tree(
            self._coordinates, self.edges, self._boxes, *(np.zeros(len(a), np.int32) for a in (self.rows, self._boxes))
        )

    def nearest(self, targets: Floats, count: int) -> Integers:
        """Each target's nearest sites, nearest first, padded with -1."""
        tree, sites = self._unranked, np.empty((len(targets), count), dtype=np.int32)

        def search(some: slice) -> None:
            found = nearest(tree, targets[some], np.ones(some.stop - some.start, dtype=np.int32), count)
            sites[some] = np.where(found < 0, -1, self.rows.take(found))

        parallel_map(search, spans(len(targets), QUERIES_AT_ONCE))
        return sites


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
def _tie_breaker(site: int) -> float:
    """A hair above 1, as if at random. Taken in turn, a grid's sites would form long chains across the shards."""
    scrambled = np.uint64(site) * np.uint64(site) * np.uint64(0x9E3779B97F4A7C15)
    return 1 + 2.0**-62 * np.int64(scrambled >> np.uint64(32))


@compiled
def _take_farthest(
    coordinates: Floats,
    edges: Integers,
    boxes: Floats,
    gaps: Floats,
    widest: Floats,
    room: tuple[Floats, Floats, Integers],
    site: int,
    first_rank: int,
    end_rank: int,
    ranks: Integers,
) -> int:
    """`gaps` is each site's squared distance to those taken (-1 once taken); `widest` is each node's largest."""
    leaves, (place, in_leaf, visited) = len(edges) - 1, room
    for rank in range(first_rank, end_rank):
        ranks[site], gaps[site] = rank, -1.0
        for axis in range(len(place)):
            place[axis] = coordinates[axis, site]
        # The taken site's own leaf must be refreshed even when nothing else can come closer.
        own_leaf = leaves + ((site + 1) * leaves - 1) // len(gaps)
        visited[0], count, position = 1, 1, 0
        while position < count:
            node = visited[position]
            position += 1
            if node < leaves:
                left, right = to_boxes(boxes, node, place)
                visited[count] = 2 * node
                count += left < widest[2 * node]
                visited[count] = 2 * node + 1
                count += right < widest[2 * node + 1]
        visited[count] = own_leaf
        for position in range(count, -1, -1):
            node = visited[position]
            if node >= leaves:
                largest, first = -1.0, np.uint64(edges[node - leaves])
                to_leaf(coordinates, np.int64(first), place, in_leaf)
                for i in range(first, np.uint64(edges[node - leaves + 1])):
                    gaps[i] = min(gaps[i], in_leaf[i - first] * _tie_breaker(i))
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
