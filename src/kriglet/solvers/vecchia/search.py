"""The nearest sites in a k-d tree, among those of low enough rank.

Keeping a sorted list costs a mispredicted branch for each move. So a search guesses its radius from an earlier target,
collects all that lies within, and sorts once without branches. The guess changes only the time taken.
"""

import math
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.linalg.lanes import LANES, aligned_zeros, filled, if_above, lanes_of, square, whole_lanes
from kriglet.linalg.row_lanes import load
from kriglet.runtime.compilation import compiled, compiled_part

LEAF_SIZE = 3 * LANES
_DEEPEST = 64
_LEVELS_PER_OCTAVE = 4  # of rank; within a level, sites have their neighbours about equally far away
_MARGIN, _GROWTH, _GUESSES = 1.3, 2.0, 2  # on squared distances


class Tree(NamedTuple):
    """It is complete and implicit: node k has children 2k and 2k + 1, and the leaves share the sites evenly."""

    coordinates: Floats  # as (axes, sites + LEAF_SIZE), so that any leaf fills whole lanes; a node's are consecutive
    edges: Integers  # of the leaves
    boxes: Floats
    ranks: Integers
    lowest: Integers  # of the ranks in each node

    @property
    def points(self) -> Floats:
        return self.coordinates.T[: len(self.ranks)]


class _Room(NamedTuple):
    distances: Floats  # the candidates' squared distances; their places in the order; the distances sorted
    sites: Integers  # the candidates; how many have taken each place; the candidates sorted
    in_leaf: Floats
    stack: Integers
    bounds: Floats
    guesses: Floats


def nearest(tree: Tree, targets: Floats, limits: Integers, count: int) -> Integers:
    """For each target, the positions of the nearest sites with a rank below its limit, padded with -1."""
    found, size = np.empty((len(targets), count), dtype=np.int32), whole_lanes(2 * count + 2 * LEAF_SIZE)
    room = _Room(
        aligned_zeros(3, size),
        np.empty((3, size), dtype=np.int32),
        aligned_zeros(LEAF_SIZE),
        np.empty(_DEEPEST, dtype=np.int64),
        np.empty(_DEEPEST),
        np.full(32 * _LEVELS_PER_OCTAVE, np.inf),
    )
    _search(tree, np.require(targets, float, ["C", "W"]), limits, room, found)
    return found


@compiled_part
def to_boxes(boxes: Floats, parent: int, target: Floats) -> tuple[float, float]:
    """The squared distances to a node's two children."""
    left, right, first, second = 0.0, 0.0, np.uint64(2 * parent), np.uint64(2 * parent + 1)
    for axis in range(np.uint64(len(target))):
        at = target[axis]
        left += max(boxes[first, axis, 0] - at, at - boxes[first, axis, 1], 0.0) ** 2
        right += max(boxes[second, axis, 0] - at, at - boxes[second, axis, 1], 0.0) ** 2
    return left, right


@compiled_part
def to_leaf(coordinates: Floats, first: np.int64, target: Floats, out: Floats) -> None:
    """The squared distances to LEAF_SIZE sites, from the `first` on."""
    a = b = c = filled(0.0)
    for axis in range(len(target)):
        at = filled(target[axis])
        da, db = load(coordinates, axis, first) - at, load(coordinates, axis, first + LANES) - at
        dc = load(coordinates, axis, first + 2 * LANES) - at
        a, b, c = a + square(da), b + square(db), c + square(dc)
    lanes_of(out)[0], lanes_of(out)[1], lanes_of(out)[2] = a, b, c


@compiled_part
def _keep_nearest(room: _Room, count: int, wanted: int) -> None:
    """Sort the candidates by counting those that are nearer. Of two as near, the one found first wins."""
    distances, sites = room.distances, room.sites
    for block in range((count + LANES - 1) // LANES):
        own, nearer = lanes_of(distances)[block], filled(0.0)
        for other in range(np.uint64(count)):
            nearer += if_above(own, distances[0, other], 1.0)
        lanes_of(distances)[distances.shape[1] // LANES + block] = nearer
    for k in range(np.uint64(count)):
        sites[1, k] = 0
    for k in range(np.uint64(count)):
        first = np.uint64(np.int64(distances[1, k]))
        place = first + np.uint64(sites[1, first])
        sites[1, first] += 1
        distances[2, place], sites[2, place] = distances[0, k], sites[0, k]
    for k in range(np.uint64(min(count, wanted))):
        distances[0, k], sites[0, k] = distances[2, k], sites[2, k]


@compiled
def _search(tree: Tree, targets: Floats, limits: Integers, room: _Room, found: Integers) -> None:
    """Depth first, nearer child first, skipping nodes that are too far or hold no site of low enough rank."""
    coordinates, edges, boxes, ranks, lowest = tree
    distances, sites, in_leaf, stack, bounds, guesses = room
    leaves, wanted = len(edges) - 1, found.shape[1]
    for target in range(len(targets)):
        limit, place = limits[target], targets[target]
        level = int(_LEVELS_PER_OCTAVE * math.log2(limit + 1))
        for attempt in range(_GUESSES + 1):
            radius = guesses[level] * _GROWTH**attempt if attempt < _GUESSES else np.inf
            stack[0], bounds[0], depth, count = 1, 0.0, 1, 0
            while depth:
                depth -= 1
                node = stack[np.uint64(depth)]
                is_wanted = bounds[np.uint64(depth)] < radius and lowest[np.uint64(node)] < limit
                while is_wanted and node < leaves:
                    left, right = to_boxes(boxes, node, place)
                    if left <= right:
                        node, stack[np.uint64(depth)], near, far = 2 * node, 2 * node + 1, left, right
                    else:
                        node, stack[np.uint64(depth)], near, far = 2 * node + 1, 2 * node, right, left
                    bounds[np.uint64(depth)] = far
                    depth += far < radius
                    is_wanted = near < radius and lowest[np.uint64(node)] < limit
                if is_wanted:
                    first = np.uint64(edges[node - leaves])
                    to_leaf(coordinates, np.int64(first), place, in_leaf)
                    for site in range(first, np.uint64(edges[node - leaves + 1])):
                        squared = in_leaf[site - first]
                        distances[0, np.uint64(count)], sites[0, np.uint64(count)] = squared, site
                        count += (squared < radius) & (ranks[site] < limit)
                if not depth or count >= 2 * wanted + LEAF_SIZE:
                    _keep_nearest(room, count, wanted)
                    if count >= wanted:
                        count, radius = wanted, distances[0, wanted - 1]
            if count == wanted or radius == np.inf:
                break
        guesses[level] = _MARGIN * radius + 1
        for k in range(wanted):
            found[target, k] = sites[0, k] if k < count else -1
