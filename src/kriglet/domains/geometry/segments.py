"""How straight segments in the plane lie relative to points and to each other."""

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.geometry.topology import runs, within


def cross(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def crossings_at(segments: Floats, heights: Floats) -> tuple[Integers, Floats]:
    """Where segments cross the horizontal lines at these increasing heights: the line, and x."""
    first, last = np.searchsorted(heights, np.sort(segments[:, :, 1], axis=1)).T
    segment, place = runs(last - first)
    row = first[segment] + place
    (x0, y0), (x1, y1) = segments[segment].transpose(1, 2, 0)
    return row, x0 + (heights[row] - y0) / (y1 - y0) * (x1 - x0)


def encloses(segments: Floats, points: Floats) -> Mask:
    """Whether each point lies behind an odd number of the segments."""
    order = np.argsort(points[:, 1])
    row, x = crossings_at(segments, points[order, 1])
    return np.bincount(order[row[x < points[order[row], 0]]], minlength=len(points)) % 2 == 1


def crossing_pairs(segments: Floats) -> Integers:
    """The pairs that cross, as opposed to merely touching."""
    starts, ends = segments.transpose(1, 0, 2)
    middles, steps = (starts + ends) / 2, ends - starts
    one, other = within(middles, middles, np.linalg.norm(steps, axis=1))

    def straddles(a: Integers, b: Integers) -> Mask:
        return cross(steps[a], starts[b] - starts[a]) * cross(steps[a], ends[b] - starts[a]) < 0

    return np.column_stack([one, other])[straddles(one, other) & straddles(other, one)]


def projections(points: Floats, starts: Floats, ends: Floats) -> Floats:
    """How far along each segment's line its point lies, as a fraction of the segment."""
    return np.vecdot(points - starts, ends - starts) / np.vecdot(ends - starts, ends - starts)


def spread_along(segments: Floats, count: int) -> tuple[Floats, Floats]:
    """Points at even distances along the segments, which may have any number of axes, and the direction at each."""
    steps = segments[:, 1] - segments[:, 0]
    lengths = np.linalg.norm(steps, axis=1)
    ends = np.cumsum(lengths)
    wanted = (np.arange(count) + 0.5) * ends[-1] / count
    segment = np.searchsorted(ends, wanted)
    directions = steps[segment] / lengths[segment, None]
    return segments[segment, 1] - (ends[segment] - wanted)[:, None] * directions, directions


def split_where_touched(vertices: Floats, edges: Integers, tolerance: float) -> tuple[Integers, Integers]:
    """Cut the edges where one ends in the middle of another. Also returns the edge that each part came from."""
    used = np.unique(edges)
    starts, ends = vertices[edges.T]
    edge, near = within(vertices[used], (starts + ends) / 2, np.linalg.norm(ends - starts, axis=1) / 2)
    start, end, point = starts[edge], ends[edge], vertices[used[near]]
    along = projections(point, start, end)
    touches = (along > 0) & (along < 1)
    touches &= np.linalg.norm(start + along[:, None] * (end - start) - point, axis=1) <= tolerance

    source = np.r_[np.arange(len(edges)).repeat(2), edge[touches]]
    order = np.lexsort((np.r_[np.tile([0, 1], len(edges)), along[touches]], source))
    stops, source = np.r_[edges.ravel(), used[near[touches]]][order], source[order]
    same = source[1:] == source[:-1]
    return np.column_stack([stops[:-1], stops[1:]])[same], source[1:][same]
