"""Tricube-weighted sums over the sites nearest to each node, without a list of those sites."""

import math

import numpy as np

from kriglet.arrays import Floats
from kriglet.linalg.lanes import LANES, aligned_zeros, lanes_of
from kriglet.runtime.compilation import compiled, compiled_part
from kriglet.runtime.threads import parallel_map, spans

_PAIRS_AT_ONCE = 2_000_000


class Windows:
    """Each holds `size` of the points. These come in spatial order, so that a block of them fills a small box."""

    def __init__(self, points: Floats, values: Floats, nodes: Floats, size: int) -> None:
        self._dimension, self._block = points.shape[1], 1 + math.isqrt(len(points)) // 2
        self.level = float(np.median(values))
        """What `moments` takes off the values."""
        self._sites, self._nodes = aligned_zeros(len(points), LANES), aligned_zeros(len(nodes), LANES)
        self._sites[:, : self._dimension + 2] = np.column_stack([np.ones(len(points)), points, values - self.level])
        self._nodes[:, 1 : self._dimension + 1] = nodes
        starts = np.arange(0, len(points), self._block)
        self._boxes = np.stack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)], axis=-1)
        self._pieces = spans(len(nodes), 1 + _PAIRS_AT_ONCE // max(size, 4 * self._block))

        self._squared_radii = np.empty(len(nodes))
        parallel_map(
            lambda some: _find_radii(
                self._sites, self._boxes, self._block, self._nodes[some], size, self._squared_radii[some]
            ),
            self._pieces,
        )
        self.radii = np.sqrt(self._squared_radii)

    def moments(self, trust: Floats) -> Floats:
        """For each node, the sums of (1, offset from the node) times (1, offset, value)."""
        sums = aligned_zeros(len(self._nodes), self._dimension + 1, LANES)
        parallel_map(
            lambda some: _add_moments(
                self._sites, self._boxes, self._block, self._nodes[some], self._squared_radii[some], trust, sums[some]
            ),
            self._pieces,
        )
        return sums[..., : self._dimension + 2]


@compiled_part
def _squared_distance(sites: Floats, site: int, nodes: Floats, node: int, dimension: int) -> float:
    total = 0.0
    for axis in range(1, dimension + 1):
        total += (sites[site, axis] - nodes[node, axis]) ** 2
    return total


@compiled_part
def _squared_reach(boxes: Floats, box: int, nodes: Floats, node: int) -> tuple[float, float]:
    """To the nearest point of the box, and to the farthest."""
    near = far = 0.0
    for axis in range(boxes.shape[1]):
        below, above = boxes[box, axis, 0] - nodes[node, axis + 1], nodes[node, axis + 1] - boxes[box, axis, 1]
        near, far = near + max(below, above, 0.0) ** 2, far + min(below, above) ** 2
    return near, far


@compiled
def _find_radii(sites: Floats, boxes: Floats, block: int, nodes: Floats, size: int, squared_radii: Floats) -> None:
    near, far, found = np.empty(len(boxes)), np.empty(len(boxes)), np.empty(len(sites))
    enough = min(size // block + 1, len(boxes) - 1)  # the last block may be short
    for node in range(len(nodes)):
        for box in range(len(boxes)):
            near[box], far[box] = _squared_reach(boxes, box, nodes, node)
        bound, count = np.partition(far, enough)[enough], 0
        for box in range(len(boxes)):
            if near[box] <= bound:
                for site in range(box * block, min((box + 1) * block, len(sites))):
                    found[count] = _squared_distance(sites, site, nodes, node, boxes.shape[1])
                    count += found[count] <= bound
        squared_radii[node] = np.partition(found[:count], size - 1)[size - 1]


@compiled
def _add_moments(
    sites: Floats, boxes: Floats, block: int, nodes: Floats, squared_radii: Floats, trust: Floats, sums: Floats
) -> None:
    dimension, rows, totals = boxes.shape[1], lanes_of(sites), lanes_of(sums)
    for node in range(len(nodes)):
        edge, origin = max(squared_radii[node], 1e-300), lanes_of(nodes)[node]
        for box in range(len(boxes)):
            if _squared_reach(boxes, box, nodes, node)[0] >= edge:
                continue
            for site in range(box * block, min((box + 1) * block, len(sites))):
                share = _squared_distance(sites, site, nodes, node, dimension) / edge
                if share < 1:
                    terms = (rows[site] - origin) * ((1 - share * np.sqrt(share)) ** 3 * trust[site])
                    for row in range(dimension + 1):
                        totals[node * (dimension + 1) + row] += terms * (sites[site, row] - nodes[node, row])
