"""The nearest sites in a k-d tree, among those of low enough rank.

Keeping a sorted list costs a mispredicted branch for each move. So a search guesses its radius from an earlier target,
collects all that lies within, and sorts once without branches. The guess changes only the time taken.
"""

import math
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.linalg.lanes import LANES, aligned_zeros, filled, if_above, lanes_of, whole_lanes
from kriglet.runtime.compilation import compiled, compiled_part

LEAF_SIZE = 24
_DEEPEST = 64
_LEVELS_PER_OCTAVE = 4  # of rank; within a level, sites have their neighbours about equally far away
_MARGIN, _GROWTH, _GUESSES = 1.3, 2.0, 2  # on squared distances


class Tree(NamedTuple):
    """It is complete and implicit: node k has children 2k and 2k + 1, and the leaves share the sites evenly."""

    points: Floats  # each node's are consecutive
    edges: Integers  # of the leaves
    boxes: Floats
    ranks: Integers
    lowest: Integers  # of the ranks in each node


class _Room(NamedTuple):
    distances: Floats  # the candidates' squared distances; their places in the order; the distances sorted
    sites: Integers  # the candidates; how many have taken each place; the candidates sorted
    stack: Integers
    bounds: Floats
    guesses: Floats


def nearest(tree: Tree, targets: Floats, limits: Integers, count: int) -> Integers:
    """For each target, the positions of the nearest sites with a rank below its limit, padded with -1."""
    found, size = np.empty((len(targets), count), dtype=np.int32), whole_lanes(2 * count + 2 * LEAF_SIZE)
    room = _Room(
        aligned_zeros(3, size),
        np.empty((3, size), dtype=np.int32),
        np.empty(_DEEPEST, dtype=np.int64),
        np.empty(_DEEPEST),
        np.full(32 * _LEVELS_PER_OCTAVE, np.inf),
    )
    _search(tree, np.require(targets, float, ["C", "W"]), limits, room, found)
    return found


@compiled_part
def to_box(boxes: Floats, node: int, targets: Floats, target: int) -> float:
    squared = 0.0
    for axis in range(np.uint64(targets.shape[1])):
        at = targets[np.uint64(target), axis]
        outside = max(boxes[np.uint64(node), axis, 0] - at, at - boxes[np.uint64(node), axis, 1], 0.0)
        squared += outside * outside
    return squared


@compiled_part
def to_site(points: Floats, site: int, targets: Floats, target: int) -> float:
    a, b, axes = np.uint64(site), np.uint64(target), targets.shape[1]
    squared = (points[a, 0] - targets[b, 0]) ** 2  # written out: a loop this short costs more than its body
    if axes > 1:
        squared += (points[a, 1] - targets[b, 1]) ** 2
    if axes > 2:
        squared += (points[a, 2] - targets[b, 2]) ** 2
    if axes > 3:
        squared += (points[a, 3] - targets[b, 3]) ** 2
    return squared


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
    points, edges, boxes, ranks, lowest = tree
    distances, sites, stack, bounds, guesses = room
    leaves, wanted = len(edges) - 1, found.shape[1]
    for target in range(len(targets)):
        limit = limits[target]
        level = int(_LEVELS_PER_OCTAVE * math.log2(limit + 1))
        for attempt in range(_GUESSES + 1):
            radius = guesses[level] * _GROWTH**attempt if attempt < _GUESSES else np.inf
            stack[0], bounds[0], depth, count = 1, 0.0, 1, 0
            while depth:
                depth -= 1
                node = stack[np.uint64(depth)]
                is_wanted = bounds[np.uint64(depth)] < radius and lowest[np.uint64(node)] < limit
                if is_wanted and node < leaves:
                    left, right = to_box(boxes, 2 * node, targets, target), to_box(boxes, 2 * node + 1, targets, target)
                    stack[depth], bounds[depth] = 2 * node + (left <= right), max(left, right)
                    depth += max(left, right) < radius
                    stack[depth], bounds[depth] = 2 * node + (left > right), min(left, right)
                    depth += 1
                elif is_wanted:
                    for site in range(np.uint64(edges[node - leaves]), np.uint64(edges[node - leaves + 1])):
                        squared = to_site(points, site, targets, target)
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
