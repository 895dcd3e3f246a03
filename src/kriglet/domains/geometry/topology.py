"""Which vertices and edges are the same, and what is connected to what."""

from itertools import chain

import numpy as np
from scipy import sparse, spatial
from scipy.sparse import csgraph

from kriglet.arrays import Floats, Integers


def sides(cells: Integers) -> Integers:
    """A segment itself, or a triangle's three sides, each in the place of the opposite corner."""
    return cells if cells.shape[1] == 2 else cells[:, [[1, 2], [2, 0], [0, 1]]].reshape(-1, 2)


def edge_keys(edges: Integers) -> Integers:
    """One number for each edge, whichever way it runs."""
    return np.minimum(*edges.T).astype(np.int64) << 32 | np.maximum(*edges.T)


def distinct_edges(edges: Integers) -> tuple[Integers, Integers, Integers]:
    """The distinct edges, which of them each given edge is, and how often each was given."""
    _, first, which, uses = np.unique(edge_keys(edges), return_index=True, return_inverse=True, return_counts=True)
    return edges[first], which, uses


def pieces(edges: Integers, count: int) -> Integers:
    """The connected piece of each of `count` vertices. Pieces are numbered in the order of their first vertices."""
    graph = sparse.coo_array((np.ones(len(edges), dtype=bool), tuple(edges.T)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def weld(points: Floats, tolerance: float) -> tuple[Floats, Integers]:
    """One vertex for each cluster of coinciding points, and each point's vertex."""
    close = spatial.KDTree(points, balanced_tree=False).query_pairs(tolerance, output_type="ndarray")
    vertex = pieces(close, len(points))
    return points[np.unique(vertex, return_index=True)[1]], vertex


def runs(counts: Integers) -> tuple[Integers, Integers]:
    """For runs of these lengths laid end to end, each item's run and its place in it."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def within(points: Floats, centres: Floats, radii: Floats) -> tuple[Integers, Integers]:
    """Every pair of a ball and a point in it."""
    found = spatial.KDTree(points).query_ball_point(centres, radii)
    ball = np.repeat(np.arange(len(centres)), np.fromiter(map(len, found), np.intp))
    return ball, np.fromiter(chain.from_iterable(found), np.intp)
