"""Elements along winding lines, whose lengths and nearest points are those of the lines and not of the chords."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from kriglet.arrays import Floats, Integers
from kriglet.domains.finite_elements.elements import DescribeRows, Elements, Located
from kriglet.domains.geometry.topology import pieces, runs

# In edges: a stretch this short is shrunk to a node, unless that node would then stand for more than that length.
_SHORT, _MOST_SHRUNK = 1 / 20, 1 / 4


class LinearReference:
    """A network's segments laid end to end, stretch by stretch, so that one distance names any place on it.

    A stretch runs from one junction or dead end to the next, or round a loop that has neither.
    """

    def __init__(self, vertices: Floats, segments: Integers) -> None:
        degree = np.bincount(segments.ravel(), minlength=len(vertices))
        directed, first = _walk(segments, degree)
        self.segments = Elements(vertices, directed, degree == 1)
        self.distance = np.r_[0, np.cumsum(self.segments.sizes)]
        after = np.r_[first[1:], len(directed)]
        self._stretches = np.column_stack([directed[first, 0], directed[after - 1, 1]])
        self._starts, self._lengths = self.distance[first], self.distance[after] - self.distance[first]

    def points_at(self, distances: Floats) -> Floats:
        segment, fraction = _interval_of(distances, self.distance)
        starts, ends = self.segments.nodes[self.segments.cells[segment].T]
        return starts + fraction[:, None] * (ends - starts)

    def elements(self, edge: float) -> "ReferencedElements":
        """Each stretch cut into equal cells, no longer than `edge`."""
        junctions, ends = np.unique(self._stretches, return_inverse=True)
        ends = ends.reshape(-1, 2)
        node_of = _shrink_short(ends, self._lengths / edge, len(junctions))
        kept = junctions[np.unique(node_of, return_index=True)[1]]
        counts = np.maximum(np.ceil(self._lengths / edge - 1e-9), 1).astype(np.intp)
        stretch, place = runs(counts)
        breaks = self._starts[stretch] + self._lengths[stretch] * place / counts[stretch]
        inner = place > 0
        start = np.where(inner, len(kept) + np.cumsum(inner) - 1, node_of[ends[stretch, 0]])
        end = np.where(np.roll(inner, -1), np.roll(start, -1), node_of[ends[stretch, 1]])

        nodes = np.vstack([self.segments.nodes[kept], self.points_at(breaks[inner])])
        boundary = np.isin(np.arange(len(nodes)), node_of[self.segments.boundary[junctions]])
        return ReferencedElements(
            nodes, np.column_stack([start, end]), boundary, self, np.r_[breaks, self.distance[-1]]
        )


@dataclass(frozen=True, eq=False)
class ReferencedElements(Elements):
    """A cell that starts and ends at one node adds its length to that node's mass, and has no stiffness."""

    reference: LinearReference
    breaks: Floats
    """Cell k covers the distances from breaks[k] to breaks[k + 1]."""

    def locate(self, points: Floats, describe: DescribeRows) -> Located:
        snapped = self.reference.segments.locate(points, describe)
        start, end = self.reference.distance[snapped.cell], self.reference.distance[snapped.cell + 1]
        # The very end of a stretch is also the start of the next, which may lie anywhere.
        cell, fraction = _interval_of(
            np.minimum(start + snapped.weights[:, 1] * (end - start), np.nextafter(end, 0)), self.breaks
        )
        return replace(snapped, cell=cell, weights=np.column_stack([1 - fraction, fraction]))

    @cached_property
    def _edge_lengths(self) -> Floats:
        return np.diff(self.breaks)


def _interval_of(values: Floats, breaks: Floats) -> tuple[Integers, Floats]:
    interval = np.searchsorted(breaks, values, side="right") - 1
    return interval, (values - breaks[interval]) / (breaks[interval + 1] - breaks[interval])


def _walk(segments: Integers, degree: Integers) -> tuple[Integers, Integers]:
    """The segments in the order and direction of travel, and the positions at which a stretch begins."""
    # End 2s + k is end k of segment s; where just two segments meet, each end leads on to the other.
    vertex = segments.ravel()
    plain = np.flatnonzero(degree[vertex] == 2)
    meeting = plain[np.argsort(vertex[plain], kind="stable")].reshape(-1, 2)
    leads_to = np.full(len(vertex), -1)
    leads_to[meeting] = meeting[:, ::-1]

    onward, seen = leads_to.tolist(), [False] * len(segments)
    route: list[int] = []
    first = []
    for end in np.argsort(leads_to >= 0, kind="stable").tolist():
        if not seen[end // 2]:
            first.append(len(route))
        while end >= 0 and not seen[end // 2]:
            seen[end // 2] = True
            route.append(end)
            end = onward[end ^ 1]
    return vertex[np.array(route)[:, None] ^ [0, 1]], np.array(first)


def _shrink_short(stretches: Integers, lengths: Floats, count: int) -> Integers:
    """Each junction's node. A very short cell would be so stiff that its neighbours' terms drown in rounding."""
    short = np.flatnonzero(lengths < _SHORT)
    clusters, shrunk, joined = DisjointSet(stretches[short].ravel().tolist()), np.zeros(count), []
    for stretch in short[np.argsort(lengths[short], kind="stable")]:
        a, b = (clusters[end] for end in stretches[stretch].tolist())
        if (total := shrunk[a] + shrunk[b] + lengths[stretch]) <= _MOST_SHRUNK and clusters.merge(a, b):
            shrunk[clusters[a]] = total
            joined.append(stretch)
    return pieces(stretches[joined], count)
