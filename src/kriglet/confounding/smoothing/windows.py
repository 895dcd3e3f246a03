"""Tricube-weighted sums over the sites nearest to each node, without a list of those sites."""

import math

import numpy as np

from kriglet.arrays import Floats
from kriglet.linalg.lanes import LANES, advance, aligned_zeros, clamp, filled, lanes_of, root, whole_lanes
from kriglet.runtime.compilation import compiled, compiled_part
from kriglet.runtime.threads import parallel_map, spans

_PAIRS_AT_ONCE = 2_000_000
_NOWHERE = 1e100  # where padding lies


class Windows:
    """Each holds `size` of the points. These come in spatial order, so that a block of them fills a small box."""

    def __init__(self, points: Floats, nodes: Floats, size: int) -> None:
        self._nodes, self._block = nodes, whole_lanes(1 + math.isqrt(len(points)) // 2)
        starts = np.arange(0, len(points), self._block)
        self._boxes = np.stack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)], axis=-1)
        self._points = self._in_blocks(points, _NOWHERE)
        self._pieces = spans(len(nodes), 1 + _PAIRS_AT_ONCE // max(size, 4 * self._block))
        radii = parallel_map(lambda some: _squared_radii(self._points, self._boxes, nodes[some], size), self._pieces)
        self.squared_radii = np.concatenate(radii)

    def moments(self, values: Floats, trust: Floats) -> Floats:
        """For each node, the sums of (1, offset from the node) times (1, offset, value)."""
        measured, dimension = self._in_blocks(np.column_stack([values, trust]), 0.0), self._nodes.shape[1]

        def add_up(some: slice) -> Floats:
            nodes, terms = self._nodes[some], aligned_zeros(dimension + 2, LANES)
            sums = aligned_zeros(len(nodes), dimension + 1, dimension + 2, LANES)
            _add_moments(self._points, measured, self._boxes, nodes, self.squared_radii[some], terms, sums)
            return sums.sum(axis=-1)

        return np.concatenate(parallel_map(add_up, self._pieces))

    def _in_blocks(self, rows: Floats, padding: float) -> Floats:
        """As (columns, blocks, sites)."""
        blocks = aligned_zeros(rows.shape[1], len(self._boxes) * self._block)
        blocks[:, : len(rows)], blocks[:, len(rows) :] = rows.T, padding
        return blocks.reshape(len(blocks), -1, self._block)


@compiled_part
def _squared_reach(boxes: Floats, box: int, nodes: Floats, node: int) -> tuple[float, float]:
    """To the nearest point of the box, and to the farthest."""
    near = far = 0.0
    for axis in range(boxes.shape[1]):
        below, above = boxes[box, axis, 0] - nodes[node, axis], nodes[node, axis] - boxes[box, axis, 1]
        near, far = near + max(below, above, 0.0) ** 2, far + min(below, above) ** 2
    return near, far


@compiled_part
def _select(values: Floats, count: int, rank: int) -> float:
    """The value of this rank among the first `count`, which it reorders. `np.partition` takes seconds to compile."""
    low, high = 0, count - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high
    return values[rank]


@compiled
def _squared_radii(points: Floats, boxes: Floats, nodes: Floats, size: int) -> Floats:
    """The boxes bound a window's radius from both sides, so only the sites in a ring are looked at."""
    dimension, count, block = points.shape
    near, far, ring, radii = np.empty(count), np.empty(count), np.empty(count * block), np.empty(len(nodes))
    spare = np.empty((2, count))
    too_few, enough = (size - 1) // block, min(size // block + 1, count - 1)  # the last block may be short
    for node in range(len(nodes)):
        for box in range(count):
            near[box], far[box] = _squared_reach(boxes, box, nodes, node)
            spare[0, box], spare[1, box] = near[box], far[box]
        least, most = _select(spare[0], count, too_few), _select(spare[1], count, enough)
        inside = found = 0
        for box in range(count):
            if far[box] < least and box < count - 1:
                inside += block
            elif near[box] <= most:
                for site in range(block):
                    squared = 0.0
                    for axis in range(dimension):
                        squared += (points[axis, box, site] - nodes[node, axis]) ** 2
                    ring[found] = squared
                    inside, found = inside + (squared < least), found + ((least <= squared) & (squared <= most))
        radii[node] = _select(ring, found, size - 1 - inside)
    return radii


@compiled
def _add_moments(
    points: Floats, measured: Floats, boxes: Floats, nodes: Floats, squared_radii: Floats, room: Floats, sums: Floats
) -> None:
    dimension, count, block = points.shape
    each, stride, terms = block // LANES, count * block // LANES, lanes_of(room)
    terms[0] = filled(1.0)
    for node in range(len(nodes)):
        edge = max(squared_radii[node], 1e-300)
        totals = advance(lanes_of(sums), node * (dimension + 1) * (dimension + 2))
        for box in range(count):
            if _squared_reach(boxes, box, nodes, node)[0] >= edge:
                continue
            for some in range(box * each, (box + 1) * each):
                squared = filled(0.0)
                for axis in range(dimension):
                    terms[axis + 1] = offset = lanes_of(points)[axis * stride + some] - nodes[node, axis]
                    squared += offset * offset
                terms[dimension + 1] = lanes_of(measured)[some]
                share = clamp(squared / edge, 0.0, 1.0)
                closeness = 1.0 - share * root(share)
                weight = closeness * closeness * closeness * lanes_of(measured)[stride + some]
                for row in range(dimension + 1):
                    weighted = weight * terms[row]
                    for column in range(dimension + 2):
                        totals[row * (dimension + 2) + column] += weighted * terms[column]
